/* Sorting. A comparison by several things is a chain: `COMPARE(...) ?: COMPARE(...)`. */
#pragma once

#include <stdlib.h>

#include "common/base/memory.h"

/* -1, 0 or 1. To put the largest first, swap the two. */
#define COMPARE(left, right) (((left) > (right)) - ((left) < (right)))

/* Sorts a growable array, which may be NULL. */
#define array_sort(array, compare)                                                                 \
    ((array) ? qsort(array, arrlenu(array), sizeof *(array), compare) : (void)0)
