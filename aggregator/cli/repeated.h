/* The repeated fields of messages. */
#pragma once

#include "common/base/memory.h"

/* Lends it a growable array. */
#define SET_REPEATED(message, field, array)                                                        \
    ((message)->field = (array), (message)->n_##field = arrlenu((message)->field))

/* Takes each of its pointers, as in `repeated_each(row, table, rows)`. */
#define repeated_each(item, message, field)                                                        \
    for (__typeof__ (*(message)->field)(item) = NULL, *item##_at = (message)->field;               \
         item##_at && item##_at < (message)->field + (message)->n_##field &&                       \
         ((item) = *item##_at);                                                                    \
         item##_at++)
