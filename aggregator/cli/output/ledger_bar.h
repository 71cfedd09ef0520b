/* A row's vCPU time ledger as a stacked bar. The parts stand in the order of `enum state`, and
 * their glyphs are ASCII, so the bar reads without colour and in any locale. */
#pragma once

#include "aggregator/query/column.h"
#include "common/model/state.h"

/* Shares `width` cells out among the states, each within one cell of its exact part. Returns
 * false, with no cells, if the row has no ledger. */
bool ledger_bar_cells(const Wire__Row *row, unsigned width, unsigned cells[STATE_COUNT]);
extern const char ledger_bar_glyphs[STATE_COUNT];

/* The caller frees these. */

/* "######kkv...ww", or "-" if the row has no ledger. */
char *ledger_bar_text(const Wire__Row *row, unsigned width);
/* "# guest  k kernel  v vmm  p poll  . idle  b blocked  w wait" */
char *ledger_bar_legend(void);
