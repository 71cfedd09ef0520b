/* One table of a query, while intervals are added to it. Private to the engine.
 *
 * A scope is what the grouping tells apart among things that exist whether or not they do anything:
 * hosts, guests, vCPUs and label values. It holds vCPU time, the ledger and gauges. A group is a
 * scope with a key, class and CPU, and becomes a row. Each has a cell for every host that feeds
 * it, because rates are worked out host by host. In a history, all of these exist once more for
 * each step in which they had data, so that a step's figures come from the same code. */
#pragma once

#include "aggregator/query/column.h"
#include "aggregator/query/filter.h"
#include "common/model/load.h"
#include "common/model/peaks.h"

enum { LIMIT_GROUPING_LABELS = 8 };

enum dimension {
    BY_HOST = 1 << 0,
    BY_GUEST = 1 << 1,
    BY_VCPU = 1 << 2,
    BY_KEY = 1 << 3,
    BY_CLASS = 1 << 4,
    BY_CPU = 1 << 5,
    /* Incarnations of one guest stay apart: those on different hosts, or all. */
    HOSTS_APART = 1 << 6,
    INCARNATIONS_APART = 1 << 7,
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
    CURRENT = 1 << 11,          /* a host that is not silent counted in its latest interval */
    ALIVE = 1 << 12,            /* a host is not silent */
    VMM_UNKNOWN = 1 << 13,      /* the ledger has the VMM's time under the kernel's */
    MEASURED_IN_PART = 1 << 14, /* some of a guest's event bypasses the probes */
    HIDES_IDLING = 1 << 20,     /* a guest idles without an exit, so that counts as its work */
};

/* What a rate is taken over: the time in which the table's event was counted or, for the ledger and
 * the gauges, that in which capture ran. Where pulses lack the table's times, those have their own.
 */
enum basis { COUNTING, RUNNING, TIMING, BASES };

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

/* Where the sums of one step are. Each of the whole window's sums has a sorted array of these. */
struct slot {
    int64_t step;
    uint32_t number;
};

struct gauge_sum {
    uint64_t total;
    uint64_t duration_ns;
    uint64_t latest;
    int64_t latest_ns;
};

/* A gauge's figure, added up over some hosts. */
struct gauge_figure {
    double sum;
    uint32_t hosts;
};

struct scope_peaks {
    uint64_t source; /* the host or guest that they are of */
    bool is_mixed;   /* there was more than one */
    struct summit summits[PEAK_COUNT];
};

struct scope {
    unsigned traits;
    uint32_t first_cell; /* plus one, as is `next` */
    uint32_t unmeasured; /* plus one: a text of the roster, which says why some of the event is */
    double vcpu_seconds;
    double unmeasured_vcpu_seconds; /* of those, in which none of a guest's event was measured */
    uint64_t guests;
    uint64_t vcpus;
    uint64_t state_ns[STATE_COUNT];
    bool *seconds_covered;
    struct slot *slots;
    struct scope_peaks *peaks;
    struct slot *load_slots; /* into the table's step_loads */
    double weights[BASES];   /* its part of the table's time; see weights.c */
    double presence;
    /* Summed from the cells at the end. Means are weighted, and yet to be divided by its weight. */
    uint64_t current_guests;
    uint64_t current_vcpus;
    double guest_cores;
    double wait_cores;
    double memory_used_bytes;
    double mean_resident_bytes;
    double poll_cores;
    double current_poll_cores;
    double covered_ns;
    double uncovered_ns;
    struct gauge_figure *gauges; /* GAUGE_COUNT of them, or NULL */
    bool shows_current;          /* see Selection.current_members */
    bool is_absorbed;            /* by a later incarnation's */
    bool is_pool;                /* see pool.h */
};

/* One of the weighted sums of the scope or its groups, as the mean over the scope's time. */
static inline double scope_mean(const struct scope *scope, enum basis basis, double sum)
{
    return scope->weights[basis] > 0 ? sum / scope->weights[basis] : 0;
}

/* What a group or its cell has of requests and packets, beside their count. */
struct flow {
    uint64_t bytes;
    uint64_t drops;
    uint64_t time_ns;
};

static inline void flow_add(struct flow *into, struct flow added)
{
    into->bytes = saturating_add(into->bytes, added.bytes);
    into->drops = saturating_add(into->drops, added.drops);
    into->time_ns = saturating_add(into->time_ns, added.time_ns);
}

struct group {
    unsigned traits;
    uint32_t first_key_count; /* plus one */
    struct measure work;
    struct measure halts;
    struct measure delays;
    uint64_t queued; /* spans, and their time in a queue */
    uint64_t queued_ns;
    /* Completed in pulses, and in no histogram yet. */
    uint64_t unbinned_work;
    uint64_t unbinned_halts;
    double *series;
    struct slot *slots;
    /* Summed from the cells at the end, and weighted as those of its scope. */
    double rate;
    double cores;
    struct flow flow;
    double byte_rate;
    double drop_rate;
    double in_flight;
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

static inline void tally_add(struct tally *into, struct tally added)
{
    into->count = saturating_add(into->count, added.count);
    into->cpu_ns = saturating_add(into->cpu_ns, added.cpu_ns);
    into->guests += added.guests;
    into->vcpus += added.vcpus;
}

struct timed_tally {
    int64_t end_ns;
    uint64_t cpu_ns;
};

/* It keeps the later one, and adds up those that end alike. */
static inline void timed_tally_add(struct timed_tally *into, struct timed_tally added)
{
    if (added.end_ns == into->end_ns)
        into->cpu_ns = saturating_add(into->cpu_ns, added.cpu_ns);
    if (added.end_ns > into->end_ns)
        *into = added;
}

struct cell {
    uint32_t owner;
    uint32_t coverage; /* over the whole window, the host's number */
    uint32_t next;     /* of the same scope */
    struct tally whole;
    struct tally latest;
    int64_t latest_ns;
    struct timed_tally latest_timed; /* a group's; it may be older than `latest` */
    struct flow flow;                /* a group's */
    uint64_t guest_ns;
    uint64_t wait_ns;
    double used_byte_ns;      /* the host's memory in use, times how long */
    double resident_byte_ns;  /* likewise, the guests' */
    struct gauge_sum *gauges; /* GAUGE_COUNT of them, or NULL */
    struct slot *slots;
};

/* What one host gave this table. */
struct host_coverage {
    bool seen;            /* it has intervals in the window */
    bool relevant;        /* something on it passed the filter */
    bool is_alive;        /* it is not silent; set at the end */
    bool has_host;        /* the host itself passed it */
    bool has_folded_keys; /* some rollup has put keys that are asked for in `other` */
    bool is_outlasted;    /* other hosts went on without it; set at the end */
    uint32_t probes_off;  /* the sets that some interval lacked */
    uint64_t running_ns;  /* capture ran */
    uint64_t covered_ns;  /* and the event was counted */
    uint64_t timed_ns;    /* and its times have come */
    uint64_t uncovered_ns;
    struct range *uncounted;
    struct range *rolled_up; /* it was, but no longer in such detail */
    struct range *silences;  /* set at the end */
    struct range *rollups;
    struct range *vacant; /* set at the end, for the load */
    struct range *ran;    /* capture did */
    /* The times that it measured, and at the end those that it answers for; see weights.c. */
    struct range *times[BASES];
    double weights[BASES];
    int64_t latest_ns;
    uint64_t latest_running_ns;
    uint64_t latest_covered_ns;
    int64_t timed_end_ns;
    uint64_t latest_timed_ns;
    struct slot *slots;
};

struct sums {
    struct host_coverage *coverages;
    struct scope *scopes;
    struct cell *scope_cells;
    struct group *groups;
    struct cell *group_cells;
};

/* When anything of a scope was on a host. Most have only one such time. */
struct stays {
    struct span last;
    struct range *earlier;
};

struct key_count {
    uint32_t group;
    uint32_t key;
    uint64_t count;
    uint32_t next;    /* the one that was counted after it, the last time */
    uint32_t sibling; /* plus one: of the same group */
};

struct known_member {
    uint32_t scope;
    uint32_t vcpu_count;
    uint64_t vcpus; /* bit N is vCPU N - 1, so bit 0 is the guest itself */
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
    struct column *metrics;
    bool wants_ledger;
    bool wants_facts;
    bool wants_leading_key;
    bool wants_peaks;
    bool wants_step_percentiles;
    int64_t series_start_ns;
    unsigned pulses_lack;  /* the parts of its measures that only detail intervals have */
    bool is_all_of_detail; /* so are its counts, or one of its metrics */

    struct sums whole; /* numbered as the hosts are, and by these intern tables */
    struct intern_table scope_keys;
    struct intern_table scope_cell_keys;
    struct intern_table group_keys;
    struct intern_table group_cell_keys;
    struct stays *stays; /* one for each scope cell */
    struct sums steps;
    struct step_load {
        struct load_sum of[LOAD_COUNT];
    } * step_loads;
    /* The guests and vCPUs of each scope: by guest those of its first scope, then all others. */
    struct known_member *known_members;
    struct intern_table members;
    struct intern_table key_pairs; /* group and key, of the counts that are in no chain */
    uint32_t *pair_counts;
    struct key_count *key_counts;
    uint32_t last_key_count; /* plus one */
    size_t histogram_bytes;
    size_t pooled_rows;
    /* See shortlist.h: the offered guests' ranks, and the highest figure of one that is pooled. */
    double *ranks;
    double pooled_below;
    bool has_shortlist;
    bool takes_ranking;
    bool has_rollups;
    bool has_pulses;
    bool hides_folded_keys; /* a rollup's `other` row did not pass */

    /* Set at the end: the times that any host answers for, and the sums of all rows. */
    struct range *times[BASES];
    struct span extent;
    struct scope total_scope;
    struct group total_group;
};

/* What becomes of a detail interval whose pulses are delivered one by one. */
enum detail {
    DETAIL_WHOLE,   /* they are not: this delivery has everything */
    DETAIL_FOLLOWS, /* it is delivered after them */
    DETAIL_CUT,     /* it is not, since some of them lie outside the window */
    DETAIL_PENDING, /* it has not come yet */
};

/* An interval that was unpacked, with its host and guests numbered as in the roster. */
struct delivery {
    const struct interval *interval;
    const struct contents *contents;
    uint32_t host;
    const uint32_t *guests;
    const struct digest_view *digest; /* if it is one */
    enum detail detail;               /* of a pulse, or of the interval that follows its pulses */
};

/* table.c. The caller sets selection, roster and filter first. */
bool table_prepare(struct table *table, struct error *error);
void table_clear(struct table *table);
void group_clear(struct group *group);
/* Leaves it its hosts, and no scopes or groups. Those are in the result, which the caller clears.
 */
struct table table_start_over(struct table *table);
bool table_check_size(const struct table *table, struct error *error);
/* The parts of those limits that it has taken, added up. */
double table_strain(const struct table *table);
bool table_covers_host(const struct table *table, const Wire__Host *host);
bool table_tells_vcpus_apart(const struct table *table);
/* The coarsest tier in which the event's rows are of use to the table. */
enum tier table_coarsest_tier(const struct table *table, uint32_t event);
static inline bool table_is_ranked(const struct table *table)
{
    return table->takes_ranking && ranking_is_made(&table->roster->ranking);
}

/* These three look only at the interval's host and guests. */
/* Whether it groups by guest, or by a label that only the guests carry. */
bool table_parts_guests(const struct table *table, const struct interval *interval);
/* Whether it takes the host as one, with all its guests: for the host's row, or for its pool. */
bool table_takes_whole_host(const struct table *table, const struct interval *interval);
/* How much of such a rollup it needs. */
enum depth table_depth(const struct table *table, const struct interval *interval);
/* Adds what it tells apart, or returns false if that is more than a grain can say. */
bool table_refine_grain(const struct table *table, struct grain *grain);
/* See query_takes_day_sum() and query_takes_digest(). */
bool table_takes_day_sum(const struct table *table, const struct interval *names);
bool table_takes_digest(const struct table *table, const struct interval *names);
struct host_coverage *table_host_coverage(struct table *table, uint32_t host);
/* Each finds or makes one. `guest` indexes the roster, and is NONE where `facts` is NULL. */
struct cell *table_scope_cell(struct table *table, uint32_t host, const Wire__Host *host_facts,
                              uint32_t guest, const Wire__Guest *facts, uint32_t vcpu);
struct cell *table_cell_of_scope(struct table *table, const struct scope_key *key, uint32_t host);
struct cell *table_group_cell(struct table *table, struct group_key key, uint32_t host);
uint32_t table_group(struct table *table, struct group_key key);
/* Counts towards the group's leading key. */
void table_count_key(struct table *table, uint32_t group, uint32_t key, uint64_t count);
unsigned host_traits(const Wire__Host *host);

static inline enum basis table_time_basis(const struct table *table)
{
    return table->pulses_lack == (MEASURE_TIMES | MEASURE_HISTOGRAM) ? TIMING : COUNTING;
}

/* fold.c */
void table_add(struct table *table, const struct delivery *delivery);

/* steps.c. Each finds or makes one step's counterpart, and returns its number in table->steps. */
uint32_t step_coverage(struct table *table, uint32_t host, int64_t step);
uint32_t step_scope(struct table *table, struct scope *scope, int64_t step);
uint32_t step_group(struct table *table, struct group *group, int64_t step);
uint32_t step_scope_cell(struct table *table, struct cell *cell, int64_t step);
uint32_t step_group_cell(struct table *table, struct cell *cell, int64_t step);
/* Returns NONE if there is none. */
uint32_t slot_find(const struct slot *slots, int64_t step);
/* Returns the step's number, which is `fresh` if it had none. */
uint32_t slot_claim(struct slot **slots, int64_t step, uint32_t fresh);

/* load.c. A host is vacant while it does not report, and has no guest that was not seen to leave.
 */
void table_find_vacancies(struct table *table);
void scope_add_loads(struct table *table, struct scope *scope, const struct delivery *delivery);
void row_set_load(const struct table *table, const struct scope *scope, Wire__Row *row);

/* gaps.c. Sets gaps and coverage, and settles which hosts are relevant. */
void table_find_gaps(struct table *table, Wire__Table *result);

/* advice.c. Adds a notice about a growable array of finished tables, if one is due. */
void tables_advise(const struct table *tables, Wire__Answer *answer);

/* weights.c. Hosts are weighed after the gaps are found, and rows after the totals are summed. */
void stays_add(struct stays *stays, struct span span);
void table_weigh_hosts(struct table *table);
void table_weigh_rows(struct table *table);
/* The part of a span that the set covers, between the table's first data and its last. */
double table_part_of_extent(const struct table *table, const struct range *set, struct span span);

/* sums.c. Adds the cells up into their scopes and groups, and those into the totals. */
void table_sum_cells(struct table *table);
void table_sum_rows(struct table *table);
/* Sets what a scope or group of one host would get from its cell, if the window ended here. */
void scope_sum_so_far(const struct table *table, struct scope *scope);
void group_sum_so_far(const struct table *table, struct group *group, const struct cell *cell);
/* Each adds the steps too. `from` is of the table `source`. */
void scope_merge(struct table *table, struct scope *into, const struct table *source,
                 const struct scope *from);
void group_merge(struct table *table, struct group *into, const struct table *source,
                 const struct group *from);
void group_add(struct group *into, const struct group *from);
/* Children repeat their parents, and a delay repeats the work that it came before. */
bool group_repeats_others(const struct group_key *key);

/* gauges.c */
/* A guest that has left counts for means, and not for the latest levels. */
void cell_add_gauge(struct cell *cell, const struct gauge *gauge, const struct delivery *delivery,
                    bool has_left);
/* Of two guests, whose levels add up whenever they were read. */
void cell_merge_gauges(struct cell *into, const struct cell *from);
/* A level that is no longer current is left out of the sum. */
void scope_add_gauges(struct scope *scope, const struct cell *cell,
                      const struct host_coverage *coverage, bool is_current);
void scope_merge_gauges(struct scope *into, const struct scope *from);
/* Before a merge of incarnations, whose sizes do not add up: drops those that the later has. */
void scope_yield_gauges(struct scope *earlier, const struct scope *later);
void row_set_gauges(Wire__Row *row, const struct scope *scope);

/* peaks.c. A source is a number for a host or a guest. */
void scope_add_peak(struct scope *scope, uint64_t source, const struct interval *interval,
                    const struct peak *peak);
void scope_merge_peaks(struct scope *into, const struct scope *from);
/* Before a merge of incarnations, which are one source. */
void scope_yield_peaks(struct scope *earlier, const struct scope *later);
void row_set_peaks(Wire__Row *row, const struct scope *scope);

/* link.c. Merges the rows of each guest's incarnations into those of its latest. */
void table_link_guests(struct table *table);
/* The same for guests that are outranked, and so have no rows. Raises `pooled_below` to the most
 * that one of them may have, or to infinity if they cannot be counted. */
void table_link_outranked(struct table *table);
/* After the totals: where rows are not by guest, counts a guest's incarnations as one. */
void table_recount_guests(struct table *table);

/* renumber.c. Takes a growable array with a new number for each of the roster's former guests. */
void table_renumber_guests(struct table *table, const uint32_t *numbers);

/* figures.c. The sums behind a row, over the whole window or in one step. */
struct row_sums {
    const struct group_key *key; /* NULL for the row of totals */
    const struct scope *scope;
    const struct group *group;
    const struct scope *total_scope;
    const struct group *total_group;
};
void row_set_figures(const struct table *table, const struct row_sums *sums, Wire__Row *row);

/* series.c. Sets the histories of a row, from the sums of the whole window. */
void row_set_histories(const struct table *table, const struct row_sums *sums, Wire__Row *row);
Wire__History **histories_new(size_t count, size_t steps);
/* The seconds for which there are series, and a row's. */
size_t table_series_length(const struct table *table);
void row_set_series(const struct row_sums *sums, size_t length, Wire__Row *row);

/* Where in the series a delivery goes. It has a tick for each interval that it stands for. */
struct ticks {
    struct tick *all; /* the caller frees it */
    size_t count;
    size_t seconds;
    uint64_t duration_ns;
};
struct ticks ticks_find(const struct table *table, const struct delivery *delivery,
                        uint64_t covered_ns);
void ticks_cover(const struct ticks *ticks, struct scope *scope, const struct presence *presence);
/* Without counts for each tick, there is one tick, with that count. */
void ticks_add(const struct ticks *ticks, struct group *group, const uint32_t *counts,
               uint64_t count);

/* finish.c. The caller frees the result with message_free(). */
Wire__Table *table_finish(struct table *table, struct error *error);
/* As table_order(), for the wanted groups of a table by guest that is still being filled. By a
 * rate, only those of one host are rightly ordered among each other. By a count or a time, it can
 * leave out most of those past the limit. */
struct standing {
    uint32_t group;
    double figure; /* in the sort column, or NaN */
} * table_order_so_far(struct table *table, const bool *is_wanted, bool only_leaders);

/* names.c. Sets what the row stands for, its origin and its facts. */
void table_name_row(const struct table *table, uint32_t group, Wire__Row *row);
void row_set_origin(Wire__Row *row, unsigned traits);

/* order.c. Takes a row or NULL for each group. Returns a growable array of the groups that have
 * one, in the order to show them. */
uint32_t *table_order(const struct table *table, Wire__Row *const *rows);
/* The first rows have the lowest. Rounding may make ties, but never changes the order. All tie
 * unless they are sorted by a figure. */
double table_rank(const struct table *table, const Wire__Row *row);

/* marks.c. Lists what happened to the table's hosts and guests. */
struct life_marks;
void table_find_marks(const struct table *table, struct life_marks *life, Wire__Answer *answer);
