#include "aggregator/query/table.h"

#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "aggregator/query/label.h"
#include "common/base/text.h"
#include "common/model/pulse.h"

enum {
    LIMIT_GROUPS = 250000,
    LIMIT_CELLS = 2000000,
    LIMIT_METRICS = 32,
    LIMIT_STEP_CELLS = 3000000,
    LIMIT_SERIES_SECONDS = 600,
    LIMIT_SERIES_VALUES = 16 << 20,
};

enum { CHAINED_KEYS = 16 }; /* most groups have no more, and a short chain beats a hash */

static const struct dimension_row {
    const char *name;
    unsigned dimensions;
} dimension_rows[] = {
    {"key", BY_KEY},
    {"class", BY_CLASS},
    {"host", BY_HOST | HOSTS_APART},
    {"guest", BY_HOST | BY_GUEST},
    {"pid", BY_HOST | BY_GUEST | INCARNATIONS_APART},
    {"vcpu", BY_HOST | BY_GUEST | BY_VCPU},
    {"cpu", BY_CPU},
};

static bool add_dimension(struct table *table, const char *name, struct error *error)
{
    for (size_t index = 0; index < LENGTH(dimension_rows); index++)
        if (strcasecmp(name, dimension_rows[index].name) == 0) {
            table->dimensions |= dimension_rows[index].dimensions;
            return true;
        }
    if (column_named(name))
        return FAIL_WRONG_CALL(error, "cannot group by the column %s; for a label, write label:%s",
                               name, name);
    if (arrlen(table->labels) == LIMIT_GROUPING_LABELS)
        return FAIL_WRONG_CALL(error, "--by is over the limit of %d labels", LIMIT_GROUPING_LABELS);
    arrput(table->labels, label_name(name));
    return true;
}

static bool choose_sort(struct table *table, struct error *error)
{
    const char *name = table->selection->sort;
    if (!*name)
        name = event_kinds[table->selection->event].has_only_time ? "time_ns" : "count";
    const struct column *column = column_typed(name, error);
    table->sort = column ? *column : column_of_label(name);
    array_each(label, table->labels)
        if (strcmp(*label, label_name(name)) == 0)
            return true;
    for (size_t index = 0; table->selection->facts && label_automatic(index); index++)
        if (strcmp(label_automatic(index), name) == 0)
            return true;
    return column || FAIL_CONTEXT(error, "--sort");
}

static void provide_for(struct table *table, const struct column *column)
{
    table->wants_ledger |= column->need == NEEDS_LEDGER;
    table->wants_peaks |= column->need == NEEDS_PEAKS;
    table->wants_facts |= column->need == NEEDS_FACTS;
    table->wants_leading_key |= column->need == NEEDS_LEADING_KEY;
}

static bool choose_metrics(struct table *table, struct error *error)
{
    const Wire__Selection *selection = table->selection;
    if (selection->n_metrics > LIMIT_METRICS)
        return FAIL_WRONG_CALL(error, "--metric is over the limit of %d columns", LIMIT_METRICS);
    if (selection->n_metrics && !table->roster->steps.length_ns)
        return FAIL(error, "a query with metrics needs a step");
    for (size_t index = 0; index < selection->n_metrics; index++) {
        const struct column *column = column_typed(selection->metrics[index], error);
        if (!column)
            return FAIL_CONTEXT(error, "--metric");
        if (!column_is_figure(column) || unit_kinds[column->unit].is_moment)
            return FAIL_WRONG_CALL(error, "--metric: %s is not a figure", column->name);
        arrput(table->metrics, *column);
        provide_for(table, column);
        table->wants_step_percentiles |=
            column == column_named("p50_ns") || column == column_named("p99_ns");
    }
    return true;
}

static bool may_part_guests(const struct table *table)
{
    return table->dimensions & BY_GUEST || table->labels || table->pin.incarnation ||
           table->roster->is_redacted || filter_may_part_guests(table->filter);
}

static bool tells_keys_apart(const struct table *table)
{
    return table->dimensions & BY_WITHIN_SCOPE || *table->pin.key || *table->pin.row_class ||
           (!table->ignores_key_pattern && filter_names_keys(table->filter));
}

static void find_what_pulses_lack(struct table *table)
{
    const Wire__Selection *selection = table->selection;
    if (selection->without_figures)
        return;
    table->pulses_lack = pulse_lacks(selection->event, table_tells_vcpus_apart(table),
                                     !selection->without_percentiles && tells_keys_apart(table) &&
                                         may_part_guests(table));
    table->is_all_of_detail =
        table->pulses_lack & MEASURE_COUNT || (table->pulses_lack && table->wants_step_percentiles);
    array_each(metric, table->metrics)
        table->is_all_of_detail |= table->pulses_lack & MEASURE_TIMES &&
                                   metric->need == NEEDS_NOTHING &&
                                   (metric->unit == UNIT_NS || metric->unit == UNIT_CORES);
}

bool table_prepare(struct table *table, struct error *error)
{
    const Wire__Selection *selection = table->selection;
    if (selection->event >= EVENT_COUNT)
        return FAIL(error, "this version does not know event %u; upgrade it", selection->event);
    if (selection->series_seconds > LIMIT_SERIES_SECONDS)
        return FAIL(error, "a series is over the limit of %d seconds", LIMIT_SERIES_SECONDS);
    table->pin = selection->pin ? *selection->pin : (Wire__Pin)WIRE__PIN__INIT;
    if (table->pin.n_vcpus > 1)
        return FAIL(error, "a pin names at most one vCPU");
    for (size_t index = 0; index < selection->n_by; index++)
        if (!add_dimension(table, selection->by[index], error))
            return false;
    if (selection->load && (!table->roster->steps.length_ns || !(table->dimensions & BY_HOST) ||
                            table->dimensions & (BY_GUEST | BY_WITHIN_SCOPE)))
        return FAIL(error, "the load needs steps, and a row for each host");
    table->wants_ledger = selection->ledger;
    table->wants_facts = selection->facts;
    table->wants_peaks = selection->peaks;
    table->wants_leading_key = selection->leading_key;
    if (!choose_sort(table, error) || !choose_metrics(table, error))
        return false;
    provide_for(table, &table->sort);
    find_what_pulses_lack(table);
    int64_t end_ns = MIN(table->roster->window.end_ns, table->roster->now_ns);
    table->series_start_ns = (end_ns / NS_PER_SECOND - selection->series_seconds) * NS_PER_SECOND;
    return true;
}

static void scope_clear(struct scope *scope)
{
    free(scope->gauges);
    free(scope->peaks);
    free(scope->seconds_covered);
    arrfree(scope->slots);
    arrfree(scope->load_slots);
}

void group_clear(struct group *group)
{
    measure_clear(&group->work);
    measure_clear(&group->halts);
    measure_clear(&group->delays);
    free(group->series);
    arrfree(group->slots);
}

static void cells_free(struct cell *cells)
{
    array_each(cell, cells) {
        free(cell->gauges);
        arrfree(cell->slots);
    }
    arrfree(cells);
}

static void sums_clear(struct sums *sums)
{
    array_each(coverage, sums->coverages) {
        arrfree(coverage->uncounted);
        arrfree(coverage->rolled_up);
        arrfree(coverage->silences);
        arrfree(coverage->ran);
        arrfree(coverage->rollups);
        arrfree(coverage->vacant);
        for (enum basis basis = 0; basis < BASES; basis++)
            arrfree(coverage->times[basis]);
        arrfree(coverage->slots);
    }
    array_each(scope, sums->scopes)
        scope_clear(scope);
    array_each(group, sums->groups)
        group_clear(group);
    arrfree(sums->coverages);
    arrfree(sums->scopes);
    arrfree(sums->groups);
    cells_free(sums->scope_cells);
    cells_free(sums->group_cells);
}

void table_clear(struct table *table)
{
    sums_clear(&table->whole);
    sums_clear(&table->steps);
    scope_clear(&table->total_scope);
    group_clear(&table->total_group);
    array_each(stays, table->stays)
        arrfree(stays->earlier);
    arrfree(table->stays);
    for (enum basis basis = 0; basis < BASES; basis++)
        arrfree(table->times[basis]);
    arrfree(table->ranks);
    arrfree(table->labels);
    arrfree(table->metrics);
    arrfree(table->step_loads);
    arrfree(table->key_counts);
    arrfree(table->pair_counts);
    intern_table_clear(&table->scope_keys);
    intern_table_clear(&table->scope_cell_keys);
    intern_table_clear(&table->group_keys);
    intern_table_clear(&table->group_cell_keys);
    intern_table_clear(&table->members);
    arrfree(table->known_members);
    intern_table_clear(&table->key_pairs);
}

struct table table_start_over(struct table *table)
{
    struct table former = {0};
#define MOVE(field) (former.field = table->field, memset(&table->field, 0, sizeof table->field))
    MOVE(whole);
    MOVE(steps);
    MOVE(scope_keys);
    MOVE(scope_cell_keys);
    MOVE(group_keys);
    MOVE(group_cell_keys);
    MOVE(stays);
    MOVE(known_members);
    MOVE(members);
    MOVE(key_pairs);
    MOVE(pair_counts);
    MOVE(key_counts);
    MOVE(last_key_count);
    MOVE(histogram_bytes);
#undef MOVE
    table->whole.coverages = former.whole.coverages;
    table->steps.coverages = former.steps.coverages;
    former.whole.coverages = former.steps.coverages = NULL;
    return former;
}

struct size {
    size_t points;
    size_t rows;
    size_t rows_limit;
    size_t cells;
};

static struct size size_of(const struct table *table)
{
    const struct sums *whole = &table->whole;
    size_t cells = arrlenu(whole->group_cells) + arrlenu(table->key_counts);
    return (struct size){
        .points = arrlenu(table->steps.scope_cells) + arrlenu(table->steps.group_cells) +
                  arrlenu(table->step_loads),
        .rows = MAX(arrlenu(whole->groups), arrlenu(whole->scopes)),
        .rows_limit =
            MIN(LIMIT_GROUPS, LIMIT_SERIES_VALUES / MAX(table->selection->series_seconds, 1)),
        .cells = MAX(cells, intern_table_size(&table->members))};
}

bool table_check_size(const struct table *table, struct error *error)
{
    struct size size = size_of(table);
    if (size.points > LIMIT_STEP_CELLS)
        return FAIL(error,
                    "the history is over the limit of %d points across its hosts; "
                    "lengthen --step, add a filter or group by fewer columns",
                    LIMIT_STEP_CELLS);
    if (size.rows <= size.rows_limit && size.cells <= LIMIT_CELLS)
        return true;
    return FAIL(error,
                "the query is over the limit of %zu rows, or of %d across its hosts; "
                "add a filter, shorten the window or group by fewer columns",
                size.rows_limit, LIMIT_CELLS);
}

double table_strain(const struct table *table)
{
    struct size size = size_of(table);
    return (double)size.points / LIMIT_STEP_CELLS + (double)size.rows / (double)size.rows_limit +
           (double)size.cells / LIMIT_CELLS;
}

bool table_covers_host(const struct table *table, const Wire__Host *host)
{
    return filter_admits_host(table->filter, host) &&
           (!*table->pin.host || strcmp(table->pin.host, host_name(host)) == 0);
}

bool table_tells_vcpus_apart(const struct table *table)
{
    return table->dimensions & BY_VCPU || table->pin.n_vcpus ||
           !filter_passes_vcpu(table->filter, NONE);
}

enum tier table_coarsest_tier(const struct table *table, uint32_t event)
{
    if (table->dimensions & BY_CPU && event_kinds[event].has_cpus)
        return TIER_SECOND;
    return table_tells_vcpus_apart(table) ? event_kinds[event].vcpus_until : TIER_DAY;
}

bool table_parts_guests(const struct table *table, const struct interval *interval)
{
    array_each(label, table->labels) {
        if (label_value(interval->host, NULL, *label))
            continue;
        for (size_t index = 0; index < interval->guest_count; index++)
            if (label_value(interval->host, interval->guests[index], *label))
                return true;
    }
    return table->dimensions & BY_GUEST;
}

static bool has_leader(const struct ranking *ranking, const struct interval *interval)
{
    uint64_t boot_hash = host_boot_hash(host_name(interval->host), interval->host);
    for (size_t index = 0; index < interval->guest_count; index++)
        if (ranking_has(ranking, guest_incarnation_in(boot_hash, interval->guests[index])))
            return true;
    return false;
}

bool table_takes_whole_host(const struct table *table, const struct interval *interval)
{
    if (table_is_ranked(table))
        return interval->is_ranked && !interval->contents && interval->guest_count &&
               !has_leader(&table->roster->ranking, interval);
    return !interval->host->is_redacted && !table_parts_guests(table, interval) &&
           !table->pin.incarnation && !table->pin.n_vcpus &&
           filter_passes_guest(table->filter, interval->host, NULL);
}

enum depth table_depth(const struct table *table, const struct interval *interval)
{
    if (table->selection->without_figures || !table_covers_host(table, interval->host))
        return DEPTH_SUMMARY;
    if (!event_kind(table->selection->event)->is_summarized)
        return DEPTH_DETAIL;
    return table_takes_whole_host(table, interval) ? DEPTH_SUMMARY : DEPTH_GUESTS;
}

bool table_refine_grain(const struct table *table, struct grain *grain)
{
    const Wire__Selection *selection = table->selection;
    if (selection->without_figures)
        return true;
    /* A second's peaks and loads are worked out from its rows. */
    bool needs_moments = table->wants_peaks || selection->load;
    grain->events |= 1U << selection->event |
                     (table->wants_ledger || needs_moments) << EVENT_STATE |
                     needs_moments << EVENT_VMEXIT;
    if (selection->event == EVENT_TRACEPOINT)
        grain->events |= 1U << EVENT_VMEXIT | 1U << EVENT_USERSPACE;
    grain->tells_guests_apart |= may_part_guests(table);
    grain->needs_only_summaries &=
        !grain->tells_guests_apart && event_kind(selection->event)->is_summarized;
    grain->needs_histograms |= !selection->without_percentiles;
    grain->are_seconds_alone |= needs_moments;
    if (selection->series_seconds)
        grain->alone_since_ns = MIN(grain->alone_since_ns, table->series_start_ns);
    if (table->metrics) {
        grain->step_ns = table->roster->steps.length_ns;
        grain->step_origin_ns = table->roster->steps.origin_ns;
    }
    return table_coarsest_tier(table, EVENT_VMEXIT) == TIER_DAY && !(table->dimensions & BY_CPU);
}

bool table_takes_day_sum(const struct table *table, const struct interval *names)
{
    if (table->metrics || table->selection->series_seconds ||
        !event_kind(table->selection->event)->is_summarized)
        return false;
    /* A guest's gauges are those of its own last day. */
    if (table->dimensions & BY_GUEST)
        return !table->wants_facts;
    /* On a day when no guest has a label, the host is not parted by it. */
    return !names || (table->wants_facts ? table_takes_whole_host(table, names)
                                         : !table_parts_guests(table, names));
}

bool table_takes_digest(const struct table *table, const struct interval *names)
{
    /* The hosts that a pin leaves out still count towards the totals. */
    if (names ? !table_covers_host(table, names->host) : *table->pin.host)
        return true;
    uint32_t event = table->selection->event;
    if (!event_kind(event)->is_summarized || table->wants_peaks || table->dimensions & BY_CPU ||
        table_coarsest_tier(table, event) < TIER_DAY)
        return false;
    if (event != EVENT_VMEXIT || !tells_keys_apart(table))
        return true;
    return names ? table_takes_whole_host(table, names) : !(table->dimensions & BY_GUEST);
}

struct host_coverage *table_host_coverage(struct table *table, uint32_t host)
{
    while (arrlenu(table->whole.coverages) <= host)
        arrput(table->whole.coverages, (struct host_coverage){0});
    return &table->whole.coverages[host];
}

uint32_t table_group(struct table *table, struct group_key key)
{
    uint32_t number = intern_table_add(&table->group_keys, &key, sizeof key);
    if (number == arrlenu(table->whole.groups))
        arrput(table->whole.groups, ((struct group){.leading_key = NONE}));
    return number;
}

struct cell *table_scope_cell(struct table *table, uint32_t host, const Wire__Host *host_facts,
                              uint32_t guest, const Wire__Guest *facts, uint32_t vcpu)
{
    struct scope_key key = {.host = table->dimensions & BY_HOST ? host : NONE,
                            .guest = table->dimensions & BY_GUEST ? guest : NONE,
                            .vcpu = table->dimensions & BY_VCPU ? vcpu : NONE};
    for (size_t index = 0; index < arrlenu(table->labels); index++)
        key.labels[index] =
            roster_text(table->roster, label_value(host_facts, facts, table->labels[index]));
    return table_cell_of_scope(table, &key, host);
}

struct cell *table_cell_of_scope(struct table *table, const struct scope_key *key, uint32_t host)
{
    uint32_t scope = intern_table_add(&table->scope_keys, key, sizeof *key);
    if (scope == arrlenu(table->whole.scopes)) {
        bool is_pool = key->guest != NONE && table->roster->guests[key->guest].is_pool;
        arrput(table->whole.scopes, (struct scope){.is_pool = is_pool});
        /* What exists and does nothing has a row of zeros. */
        if (!(table->dimensions & BY_WITHIN_SCOPE))
            table_group(table, (struct group_key){scope, NONE, NONE, NONE, NONE, NONE});
    }

    uint32_t pair[] = {scope, host};
    uint32_t number = intern_table_add(&table->scope_cell_keys, pair, sizeof pair);
    if (number == arrlenu(table->whole.scope_cells)) {
        uint32_t *first = &table->whole.scopes[scope].first_cell;
        arrput(table->whole.scope_cells,
               ((struct cell){.owner = scope, .coverage = host, .next = *first}));
        arrput(table->stays, (struct stays){0});
        *first = number + 1;
    }
    return &table->whole.scope_cells[number];
}

struct cell *table_group_cell(struct table *table, struct group_key key, uint32_t host)
{
    struct {
        struct group_key group;
        uint32_t host;
    } pair = {key, host};
    uint32_t number = intern_table_add(&table->group_cell_keys, &pair, sizeof pair);
    if (number == arrlenu(table->whole.group_cells)) {
        struct cell cell = {.owner = table_group(table, key), .coverage = host};
        arrput(table->whole.group_cells, cell);
    }
    return &table->whole.group_cells[number];
}

static uint32_t find_key_count(struct table *table, uint32_t group, uint32_t key)
{
    uint32_t fresh = arrlenu(table->key_counts);
    uint32_t *first = &table->whole.groups[group].first_key_count;
    size_t chained = 0;
    for (uint32_t next = *first; next; next = table->key_counts[next - 1].sibling, chained++)
        if (table->key_counts[next - 1].key == key)
            return next - 1;
    if (chained < CHAINED_KEYS) {
        arrput(table->key_counts, ((struct key_count){group, key, .sibling = *first}));
        *first = fresh + 1;
        return fresh;
    }
    uint32_t pair =
        intern_table_add(&table->key_pairs, (uint32_t[]){group, key}, 2 * sizeof(uint32_t));
    if (pair == arrlenu(table->pair_counts)) {
        arrput(table->key_counts, ((struct key_count){group, .key = key}));
        arrput(table->pair_counts, fresh);
    }
    return table->pair_counts[pair];
}

/* A host's rows come in the same order each time, which spares nearly all lookups. */
void table_count_key(struct table *table, uint32_t group, uint32_t key, uint64_t count)
{
    uint32_t last = table->last_key_count;
    uint32_t number = last ? table->key_counts[last - 1].next : 0;
    if (!last || table->key_counts[number].group != group || table->key_counts[number].key != key)
        number = find_key_count(table, group, key);
    if (last)
        table->key_counts[last - 1].next = number;
    table->last_key_count = number + 1;
    table->key_counts[number].count = saturating_add(table->key_counts[number].count, count);
}

unsigned host_traits(const Wire__Host *host)
{
    return (host->origin == WIRE__ORIGIN__REPLAYED ? REPLAYED : 0) |
           (host->origin == WIRE__ORIGIN__GENERATED ? GENERATED : 0) |
           (*host->architecture && !strstr(host->architecture, "86") ? NOT_X86 : 0);
}
