/* How `capacity` and `rebalance` begin: it opens the source, lists every host, and finds the part
 * of the window that has data. It fails if the source does, or if no part has. */
#pragma once

#include "aggregator/cli/query_options.h"
#include "aggregator/cli/source/conversation.h"
#include "aggregator/query/filter.h"

/* It starts as zeros. */
struct fleet_window {
    struct conversation *conversation;
    struct filter *filter;
    bool is_remote;
    Wire__Answer *hosts;   /* each with its latest facts, whatever its labels */
    struct span with_data; /* from their first interval to their last */
    struct span window;    /* the part of that which was asked for */
    int64_t asked_end_ns;
    size_t covered_rows;
};

/* Fails unless the options choose a window, and whole hosts. */
bool fleet_window_check(const struct query_options *options, const char *command,
                        struct error *error);
/* `query` has the times and the filter. The source's options must outlive the window. */
bool fleet_window_open(struct fleet_window *fleet, const struct source_options *source,
                       const Wire__Query *query, struct error *error);
void fleet_window_clear(struct fleet_window *fleet);

/* Asks about a span, whose end is the present if it is INT64_MAX. Without a selection, the query
 * has its own. The caller frees the answer. */
Wire__Answer *fleet_window_ask(const struct fleet_window *fleet, Wire__Query query,
                               struct span span, Wire__Selection *selection, struct error *error);

/* Adds up the gaps and coverage of answers about different hosts. `sum` borrows the gaps, in a
 * growable array. */
void fleet_window_add_gaps(struct fleet_window *fleet, Wire__Table *sum, const Wire__Table *table);
