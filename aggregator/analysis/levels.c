#include "aggregator/analysis/levels.h"

#include <math.h>

#include "common/base/memory.h"

/* Hoare's selection. Sorting would take a good part of a large fleet's report. */
static double select_rank(double *values, ptrdiff_t count, ptrdiff_t rank)
{
    for (ptrdiff_t first = 0, last = count - 1; first < last;) {
        double pivot = values[first + (last - first) / 2];
        ptrdiff_t left = first;
        ptrdiff_t right = last;
        while (left <= right) {
            while (values[left] < pivot)
                left++;
            while (values[right] > pivot)
                right--;
            if (left > right)
                break;
            double swapped = values[left];
            values[left++] = values[right];
            values[right--] = swapped;
        }
        first = rank > right ? left : first;
        last = rank < left ? right : last;
    }
    return values[rank];
}

double levels_quantile(const double *values, size_t count, double share)
{
    SCOPED(scoped_free) double *known = memory_zeroed(count + 1, sizeof *known);
    ptrdiff_t size = 0;
    for (size_t index = 0; index < count; index++)
        if (!isnan(values[index]))
            known[size++] = values[index];
    return size ? select_rank(known, size, (ptrdiff_t)fmax(ceil(share * (double)size) - 1, 0))
                : NAN;
}

double levels_median(const double *values, size_t count)
{
    return (levels_quantile(values, count, 0.5) + levels_quantile(values, count, 0.5 + 1e-9)) / 2;
}

struct levels levels_of(const double *values, size_t count)
{
    double sum = 0;
    double known = 0;
    double peak = -INFINITY;
    for (size_t index = 0; index < count; index++) {
        if (isnan(values[index]))
            continue;
        sum += values[index];
        known++;
        peak = values[index] > peak ? values[index] : peak;
    }
    if (known == 0)
        return (struct levels){NAN, NAN, NAN};
    return (struct levels){sum / known, levels_quantile(values, count, 0.95), peak};
}
