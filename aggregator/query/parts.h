/* A query's state. Private to the engine: query.c sets it up and answers, and feed.c adds to it. */
#pragma once

#include "aggregator/query/excerpt.h"
#include "aggregator/query/life_marks.h"
#include "aggregator/query/pool.h"
#include "aggregator/query/redactor.h"
#include "aggregator/query/shortlist.h"

struct query {
    Wire__Query *request;
    Wire__Selection totals;
    struct roster roster;
    struct filter *filter;
    struct redactor **redactors; /* that of the scope, then that of the redaction */
    struct table *tables;        /* the request's, then that of the totals */
    struct pooling pooling;
    struct shortlist shortlist;
    struct life_marks life_marks;
    struct columns *columns;
    struct span asked;
    bool is_window_set;
    struct span passed; /* the nearest middles of intervals before and after the window */
    struct span extent; /* of the intervals in the window */
    uint64_t resolution_ns;
    uint64_t detail_resolution_ns;
    int64_t detail_end_ns; /* or zero */
    struct excerpt excerpt;
    struct intern_table left_out;
    double strain; /* after the last interval */
    const char *excess_host;
};

/* query.c */
bool query_marks_life(const struct query *query);
bool query_steps_only_hourly_loads(const struct query *query);

/* limits.c */
bool query_check_memory(const struct query *query, struct error *error);
bool query_check_limits(const struct query *query, struct error *error);
/* The parts of its limits that it has taken, added up. */
double query_strain(const struct query *query);
/* For a query that is over a limit: names the host that is at fault. It returns false. */
bool query_blame(struct query *query, struct error *error);

/* feed.c */
bool query_needs_pulses(const void *query, int64_t start_ns, int64_t end_ns);
