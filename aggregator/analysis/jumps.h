/* Finds the sudden changes in a daily series, so that they are not taken for growth. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* `scales` are the sizes against which each day's noise is measured. The days of a passing spike or
 * dip become NaN. Sets `is_step` for the days on which the level moved for good, and returns the
 * number of such steps. Where steps are many, they are how the series grows, and none is marked. */
unsigned jumps_find(double *levels, const double *scales, size_t days, bool *is_step);
