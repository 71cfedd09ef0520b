/* When one host takes too much of something that all hosts share. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* It takes more than both a part of the limit and a multiple of the others' mean. */
enum { EXCESS_LIMIT_PARTS = 10, EXCESS_MEAN_MULTIPLE = 4 };

/* Add each host's use to it. It starts as zeros. */
struct uses {
    double largest;
    size_t largest_host;
    double sum;
    size_t hosts;
};

static inline void uses_add(struct uses *uses, size_t host, double use)
{
    uses->sum += use;
    uses->hosts += use > 0;
    if (use > uses->largest) {
        uses->largest = use;
        uses->largest_host = host;
    }
}

static inline bool uses_have_excess(const struct uses *uses, double limit)
{
    return uses->largest * EXCESS_LIMIT_PARTS > limit &&
           uses->largest * (double)(uses->hosts - 1) >=
               EXCESS_MEAN_MULTIPLE * (uses->sum - uses->largest);
}
