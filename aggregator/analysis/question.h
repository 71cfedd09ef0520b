/* The parts of a query, written as values. Each lives to the end of the block that it stands in,
 * so message_copy() one that must last longer. */
#pragma once

#include "common/base/memory.h"
#include "common/base/message_literal.h"
#include "proto/query.pb-c.h"

/* For example QUERY(.since = MOMENT_AT(start_ns), .totals = true). */
#define QUERY(...) (*MESSAGE(Query, query, __VA_ARGS__))

#define MOMENT_AT(time_ns) MESSAGE(Moment, moment, .ns = (time_ns))
/* By the clock of whoever holds the data. */
#define MOMENT_NOW MESSAGE(Moment, moment, .relative = true)

/* For example SELECTION("count", BY("host", "guest"), .limit = 3). An empty sort is the default. */
#define SELECTION(sort_column, ...)                                                                \
    (*MESSAGE(Selection, selection, .sort = (sort_column), __VA_ARGS__))
#define BY(...) .by = (char *[]){__VA_ARGS__}, .n_by = LENGTH(((char *[]){__VA_ARGS__}))
