/* Takes the daily and weekly cycle out of an hourly series: each hour is a level that moves slowly,
 * times a factor for its hour of the week. NaN is a gap. */
#pragma once

#include <stddef.h>

enum { HOURS_A_DAY = 24, DAYS_A_WEEK = 7, HOURS_A_WEEK = HOURS_A_DAY * DAYS_A_WEEK };

/* Takes `days` times 24 hours, and sets each day's level, or NaN if it lacks most of its hours.
 * Returns the 95th percentile of a recent week's hours, as a multiple of its level. */
double cycle_remove(const double *hours, size_t days, double *levels);
