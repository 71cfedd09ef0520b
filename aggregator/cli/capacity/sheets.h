/* A plan's tables for people, which the terminal and the page both show. */
#pragma once

#include "aggregator/cli/capacity/plan.h"

/* Its texts are untrusted. */
struct sheet {
    char *title;
    char *note;
    size_t columns;
    size_t name_columns; /* these come first, and the others hold figures */
    char **cells;        /* a growable array, row by row, from the row of titles */
    size_t left_out;     /* rows past the limit */
};

/* Returns a growable array of those that have rows. */
struct sheet *sheets_make(const struct capacity_plan *plan);
void sheets_free(struct sheet **sheets);
