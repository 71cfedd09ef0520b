/* Goes through a repeated field of a message, as in `repeated_each(row, table, rows)`. */
#pragma once

#define repeated_each(item, message, field)                                                        \
    for (__typeof__ (*(message)->field)(item) = NULL, *item##_at = (message)->field;               \
         item##_at && item##_at < (message)->field + (message)->n_##field &&                       \
         ((item) = *item##_at);                                                                    \
         item##_at++)
