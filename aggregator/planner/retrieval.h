/* Finds in the archive what one query needs: its hosts, its tiers and then its intervals. All of it
 * is read from one moment of the archive. The pulses that the archive lacked just before that
 * moment come last. */
#pragma once

#include "aggregator/planner/digested.h"
#include "aggregator/planner/host_statuses.h"
#include "aggregator/planner/plan.h"
#include "aggregator/planner/scope_index.h"
#include "aggregator/recent/live.h"

/* The owner sets the first seven fields. */
struct retrieval {
    struct store_view *view;
    const Wire__Query *request;
    struct query *query;
    int64_t now_ns;
    interval_visitor *visit;
    bool (*may_go_on)(void *context, double done, struct error *error);
    void *context;
    struct recent *recent; /* may be set too; then finish the query before clearing this */
    const struct host_statuses *host_statuses; /* may be set too */
    struct live *live;                         /* may be set too */

    const struct stored_host *hosts; /* all in the scope, up to their last pulses */
    bool has_only_named_hosts;       /* in place of all */
    struct plan plan;
    size_t wanted_count;
    char *excess_host; /* after a failure, if it has too many of the blocks */

    struct scope_index scope_index;
    struct intern_table hosts_of_guests;
    const char **wanted;
    enum depth depth;
    size_t live_hosts;        /* of those that are wanted */
    int64_t digests_since_ns; /* or zero */
    struct digested digested;
    struct live_view pulses;
    struct stored_host *heard_hosts;
};

/* Sets the hosts and the plan, and tells the query of its guests and its window. */
bool retrieval_prepare(struct retrieval *retrieval, struct error *error);
/* Visits each host's intervals roughly in order of time; for an excerpt, all hosts' together. */
bool retrieval_run(struct retrieval *retrieval, struct error *error);
void retrieval_clear(struct retrieval *retrieval);
