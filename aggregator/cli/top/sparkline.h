/* A row's rate over time, as one line of bars that rise from zero to the row's own peak. */
#pragma once

#include "common/base/text.h"

/* Draws the last `width` cells of `per_cell` rates each, with the newest at the right. A cell is
 * the mean of its rates, and blank if any is missing. The caller frees the text. */
char *sparkline(const double *series, size_t length, size_t width, size_t per_cell,
                enum repertoire repertoire);
