/* One table of a query, while intervals are added to it. Private to the engine.
 *
 * A scope is what the grouping tells apart among things that exist whether or not they do anything:
 * hosts, guests, vCPUs and label values. It holds vCPU time, the ledger and gauges. A group is a
 * scope with a key, class and CPU, and becomes a row. Each has a cell for every host that feeds
 * it, because rates are worked out host by host. */
#pragma once

#include "aggregator/query/column.h"
#include "aggregator/query/filter.h"
#include "common/model/columns.h"

enum { LIMIT_GROUPING_LABELS = 8 };

enum dimension {
    BY_HOST = 1 << 0,
    BY_GUEST = 1 << 1,
    BY_VCPU = 1 << 2,
    BY_KEY = 1 << 3,
    BY_CLASS = 1 << 4,
    BY_CPU = 1 << 5,
    BY_WITHIN_SCOPE = BY_KEY | BY_CLASS | BY_CPU,
};

/* What the intervals behind a scope or a group were like. They add up with `|`. */
enum trait {
    COUNTED = 1 << 0,
    TIMED = 1 << 1,
    CPU_TIMED = 1 << 2,
    UNTIMED = 1 << 3,
    CPU_UNTIMED = 1 << 4,
    LEDGER_OFF = 1 << 5,
    REPLAYED = 1 << 6,
    GENERATED = 1 << 7,
    NOT_X86 = 1 << 8,
    MEASURED = 1 << 9,
    VCPUS_UNKNOWN = 1 << 10,
    CURRENT = 1 << 11, /* a host that is not silent counted in its latest interval */
    ALIVE = 1 << 12,   /* a host is not silent */
};

/* Numbers of the roster, or NONE. */
struct scope_key {
    uint32_t host;
    uint32_t guest;
    uint32_t vcpu;
    uint32_t labels[LIMIT_GROUPING_LABELS];
};

struct group_key {
    uint32_t scope;
    uint32_t key;
    uint32_t row_class;
    uint32_t cpu;
    uint32_t peer;
    uint32_t parent; /* the key of the tracepoint that this is a part of */
};

struct gauge_sum {
    uint64_t total;
    uint64_t duration_ns;
    uint64_t latest;
    int64_t latest_ns;
};

struct scope {
    unsigned traits;
    double vcpu_seconds;
    uint64_t guests;
    uint64_t vcpus;
    uint64_t state_ns[STATE_COUNT];
    struct gauge_sum *gauges; /* GAUGE_COUNT of them, or NULL */
    bool *seconds_covered;
    /* Summed from the cells at the end. */
    uint64_t current_guests;
    uint64_t current_vcpus;
    double poll_cores;
    double current_poll_cores;
};

struct group {
    unsigned traits;
    struct measure work;
    struct measure halts;
    struct measure delays;
    double *series;
    /* Summed from the cells at the end. */
    double rate;
    double cores;
    double current_rate;
    double current_cores;
    uint32_t leading_key;
    uint64_t leading_count;
};

/* A scope's cell keeps halt polling in cpu_ns. */
struct tally {
    uint64_t count;
    uint64_t cpu_ns;
    uint64_t guests;
    uint64_t vcpus;
};

struct cell {
    uint32_t owner;
    uint32_t host;
    struct tally whole;
    struct tally latest;
    int64_t latest_ns;
};

/* What one host gave this table. */
struct supply {
    bool seen;           /* it has intervals in the window */
    bool relevant;       /* something on it passed the filter */
    uint64_t running_ns; /* capture ran */
    uint64_t covered_ns; /* and the event was counted */
    uint64_t uncovered_ns;
    struct stretch *probes_off;
    int64_t latest_ns;
    uint64_t latest_running_ns;
    uint64_t latest_covered_ns;
};

struct table {
    const Wire__Selection *selection;
    Wire__Pin pin;
    struct roster *roster;
    struct filter *filter;
    bool ignores_key_pattern;
    unsigned dimensions;
    const char **labels;
    struct column sort;
    bool wants_ledger;
    bool wants_facts;
    bool wants_leading_key;
    int64_t series_start_ns;

    struct supply *supplies; /* by host */
    struct catalog scope_keys;
    struct scope *scopes;
    struct catalog scope_cell_keys;
    struct cell *scope_cells;
    struct catalog group_keys;
    struct group *groups;
    struct catalog group_cell_keys;
    struct cell *group_cells;
    struct catalog members;   /* the guests and vCPUs of each scope */
    struct catalog key_pairs; /* group and key */
    uint64_t *key_counts;
};

/* An interval that was unpacked, with its host and guests numbered as in the roster. */
struct delivery {
    const struct interval *interval;
    const struct contents *contents;
    uint32_t host;
    const uint32_t *guests;
};

/* table.c. The caller sets selection, roster and filter first. */
bool table_prepare(struct table *table, struct error *error);
void table_clear(struct table *table);
bool table_check_size(const struct table *table, struct error *error);
bool table_covers_host(const struct table *table, const Wire__Host *host);
struct supply *table_supply(struct table *table, uint32_t host);
/* Each finds or makes one. `guest` indexes the roster, and is NONE where `facts` is NULL. */
struct cell *table_scope_cell(struct table *table, uint32_t host, const Wire__Host *host_facts,
                              uint32_t guest, const Wire__Guest *facts, uint32_t vcpu);
struct cell *table_group_cell(struct table *table, struct group_key key, uint32_t host);
unsigned host_traits(const Wire__Host *host);

/* fold.c */
void table_add(struct table *table, const struct delivery *delivery);

/* gaps.c. Sets gaps and coverage, and settles which hosts are relevant. */
void table_find_gaps(struct table *table, Wire__Table *result);

/* figures.c. The caller frees the result with message_free(). */
Wire__Table *table_finish(struct table *table);

/* names.c. Sets what the row stands for, its origin and its facts. */
void table_name_row(const struct table *table, uint32_t group, Wire__Row *row);
void row_set_origin(Wire__Row *row, unsigned traits);

/* order.c. Sorts the rows and applies the limit. */
void table_order(const struct table *table, Wire__Table *result);
