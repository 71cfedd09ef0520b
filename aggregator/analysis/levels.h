/* Figures of a series in which NaN is a gap. Each is NaN if the series holds nothing else. */
#pragma once

#include <stddef.h>

struct levels {
    double mean;
    double p95;
    double peak;
};

struct levels levels_of(const double *values, size_t count);
/* The least value that is no lower than that share of the values. */
double levels_quantile(const double *values, size_t count, double share);
/* For an even count, the mean of the middle two. */
double levels_median(const double *values, size_t count);
