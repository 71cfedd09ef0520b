/* All that the programs do with an interval that a parser let through: they query it, store it,
 * roll it up, and query the rollups. What they stored must read back. */
#pragma once

#include "aggregator/query/query.h"
#include "aggregator/store/roller.h"

/* It starts as zeros. */
struct downstream {
    int64_t now_ns;
    uint32_t event;
    struct query **queries;
    struct roller roller;
    size_t intervals;
};

/* An interval_visitor. It fails once it has had enough for one run. */
bool downstream_add(void *context, const struct interval *interval, struct error *error);
void downstream_finish(struct downstream *downstream);

/* Finishes the query, sends its answer through a connection's records, and frees both. */
void answer_and_free(struct query *query);
