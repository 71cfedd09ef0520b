/* Turns a table's sums into rows. A figure is set only where it is known. */
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/query/table.h"

#define SET(row, field, value) ((row)->has_##field = true, (row)->field = (value))
/* A sum that stuck at the maximum is not known. */
#define SET_SUM(row, field, sum)                                                                   \
    ((row)->field = (sum), (row)->has_##field = (row)->field != UINT64_MAX)

static double ratio(uint64_t part, uint64_t whole)
{
    return whole ? (double)part / (double)whole : 0;
}

static double per_second(uint64_t count, uint64_t duration_ns)
{
    return duration_ns ? (double)count / ((double)duration_ns / NS_PER_SECOND) : 0;
}

static bool is_alive(const struct table *table, uint32_t number)
{
    const struct host *host = &table->roster->hosts[number];
    return host->latest_ns && !host_is_silent(table->roster, host);
}

/* The cell's part of its host's latest interval, which is nothing if the host is silent. */
static struct tally current_tally(const struct table *table, const struct cell *cell)
{
    bool is_current = is_alive(table, cell->host) &&
                      cell->latest_ns == table->roster->hosts[cell->host].latest_ns;
    return is_current ? cell->latest : (struct tally){0};
}

static void sum_cells(struct table *table)
{
    array_each(cell, table->scope_cells) {
        const struct supply *supply = &table->supplies[cell->host];
        struct scope *scope = &table->scopes[cell->owner];
        struct tally current = current_tally(table, cell);
        if (is_alive(table, cell->host))
            scope->traits |= ALIVE | (supply->latest_covered_ns ? CURRENT : 0);
        scope->current_guests += current.guests;
        scope->current_vcpus += current.vcpus;
        scope->poll_cores += ratio(cell->whole.cpu_ns, supply->running_ns);
        scope->current_poll_cores += ratio(current.cpu_ns, supply->latest_running_ns);
    }
    array_each(cell, table->group_cells) {
        const struct supply *supply = &table->supplies[cell->host];
        struct group *group = &table->groups[cell->owner];
        struct tally current = current_tally(table, cell);
        group->rate += per_second(cell->whole.count, supply->covered_ns);
        group->cores += ratio(cell->whole.cpu_ns, supply->covered_ns);
        group->current_rate += per_second(current.count, supply->latest_covered_ns);
        group->current_cores += ratio(current.cpu_ns, supply->latest_covered_ns);
    }
}

static void choose_leading_keys(struct table *table)
{
    const struct catalog *texts = &table->roster->texts;
    for (size_t number = 0; number < arrlenu(table->key_counts); number++) {
        const uint32_t *pair = catalog_key(&table->key_pairs, number);
        struct group *group = &table->groups[pair[0]];
        uint64_t count = table->key_counts[number];
        if (count > group->leading_count ||
            (count == group->leading_count &&
             strcmp(catalog_key(texts, pair[1]), catalog_key(texts, group->leading_key)) < 0)) {
            group->leading_count = count;
            group->leading_key = pair[1];
        }
    }
}

/* A host that said nothing still has its row, of nulls. */
static void add_silent_hosts(struct table *table)
{
    for (size_t number = 0; number < arrlenu(table->supplies); number++) {
        const Wire__Host *facts = table->roster->hosts[number].facts;
        if (!table->supplies[number].relevant || table->supplies[number].seen ||
            table->dimensions & BY_GUEST)
            continue;
        uint32_t scope = table_scope_cell(table, number, facts, NONE, NULL, NONE)->owner;
        table->scopes[scope].traits |= host_traits(facts);
    }
}

/* The series ends where every host that still reports has been heard. */
static size_t series_length(const struct table *table)
{
    int64_t seconds = table->selection->series_seconds;
    for (size_t number = 0; number < arrlenu(table->supplies); number++) {
        const struct host *host = &table->roster->hosts[number];
        if (!table->supplies[number].relevant || !is_alive(table, number) || host->recording_end_ns)
            continue;
        int64_t heard_ns = host->latest_ns - table->series_start_ns + NS_PER_SECOND / 2 - 1;
        seconds = MIN(seconds, MAX(heard_ns, 0) / NS_PER_SECOND);
    }
    return seconds;
}

static void set_series(Wire__Row *row, const struct scope *scope, const struct group *group,
                       size_t length)
{
    row->n_series = length;
    row->series = length ? memory_zeroed(length, sizeof(double)) : NULL;
    for (size_t second = 0; second < length; second++)
        if (!scope->seconds_covered || !scope->seconds_covered[second])
            row->series[second] = NAN;
        else if (group->series)
            row->series[second] = group->series[second];
}

static void set_ledger(Wire__Row *row, const struct scope *scope)
{
    if (!(scope->traits & MEASURED) || scope->traits & LEDGER_OFF)
        return;
    SET(row, poll_cores, scope->poll_cores);
    if (scope->traits & ALIVE)
        SET(row, current_poll_cores, scope->current_poll_cores);
    uint64_t whole_ns = 0;
    for (size_t state = 0; state < STATE_COUNT; state++)
        whole_ns = saturating_add(whole_ns, scope->state_ns[state]);
    for (size_t state = 0; state < STATE_COUNT && whole_ns && whole_ns != UINT64_MAX; state++) {
        const struct column *column = column_of_state(state);
        *(double *)((char *)row + column->offset) = ratio(scope->state_ns[state], whole_ns);
        *(protobuf_c_boolean *)((char *)row + column->has_offset) = true;
    }
}

static void set_scope_figures(const struct table *table, Wire__Row *row, const struct scope *scope)
{
    if (table->wants_ledger)
        set_ledger(row, scope);
    if (scope->traits & MEASURED)
        SET(row, guests, scope->guests);
    if (scope->traits & ALIVE)
        SET(row, current_guests, scope->current_guests);
    if (scope->traits & VCPUS_UNKNOWN)
        return;
    if (scope->traits & MEASURED)
        SET(row, vcpus, scope->vcpus);
    if (scope->traits & ALIVE)
        SET(row, current_vcpus, scope->current_vcpus);
}

static void set_counts(Wire__Row *row, const struct scope *scope, const struct group *group,
                       uint64_t count)
{
    SET_SUM(row, count, count);
    if (!row->has_count)
        return;
    SET(row, rate, group->rate);
    if (scope->vcpu_seconds > 0 && !(scope->traits & VCPUS_UNKNOWN))
        SET(row, rate_per_vcpu, (double)count / scope->vcpu_seconds);
    if (scope->traits & CURRENT)
        SET(row, current_rate, group->current_rate);
}

static void set_times(Wire__Row *row, const struct measure *shown, const struct group *group)
{
    SET_SUM(row, time_ns, shown->time_ns);
    SET_SUM(row, halt_ns, group->halts.time_ns);
    if (group->delays.completed) {
        SET_SUM(row, latency_count, group->delays.completed);
        SET(row, latency_mean_ns, group->delays.completed_ns / group->delays.completed);
        SET(row, latency_max_ns, group->delays.max_ns);
    }
    if (!shown->completed)
        return;
    SET(row, min_ns, shown->min_ns);
    SET(row, max_ns, shown->max_ns);
    if (shown->completed_ns != UINT64_MAX)
        SET(row, mean_ns, shown->completed_ns / shown->completed);
    row->has_p50_ns = measure_percentile(shown, 50, &row->p50_ns);
    row->has_p99_ns = measure_percentile(shown, 99, &row->p99_ns);
}

/* Halts and delays are shown as a row's own times only where nothing else can be mixed in. */
static Wire__Row *make_row(const struct table *table, const struct scope *scope,
                           const struct group *group, bool is_total)
{
    bool one_class = !is_total && (table->dimensions & BY_CLASS || *table->pin.row_class);
    bool one_key = !is_total && (table->dimensions & BY_KEY || *table->pin.key);
    SCOPED(measure_clear) struct measure shown = {0};
    measure_merge(&shown, &group->work);
    if (one_class)
        measure_merge(&shown, &group->delays);
    uint64_t count = saturating_add(shown.count, group->halts.count);
    if (one_class || one_key)
        measure_merge(&shown, &group->halts);

    Wire__Row *row = NEW(Wire__Row);
    wire__row__init(row);
    set_scope_figures(table, row, scope);
    if (scope->traits & COUNTED && table->selection->event != EVENT_STATE)
        set_counts(row, scope, group, count);
    if (scope->traits & TIMED && !(group->traits & UNTIMED))
        set_times(row, &shown, group);
    if (scope->traits & CPU_TIMED && !(group->traits & CPU_UNTIMED)) {
        SET_SUM(row, cpu_ns, shown.cpu_ns);
        SET(row, cores, group->cores);
        if (scope->traits & CURRENT)
            SET(row, current_cores, group->current_cores);
    }
    return row;
}

static void merge_scope(const struct table *table, struct scope *into, const struct scope *from)
{
    into->traits |= from->traits;
    into->vcpu_seconds += from->vcpu_seconds;
    into->guests += from->guests;
    into->vcpus += from->vcpus;
    into->current_guests += from->current_guests;
    into->current_vcpus += from->current_vcpus;
    into->poll_cores += from->poll_cores;
    into->current_poll_cores += from->current_poll_cores;
    for (size_t state = 0; state < STATE_COUNT; state++)
        into->state_ns[state] = saturating_add(into->state_ns[state], from->state_ns[state]);
    for (size_t at = 0; from->seconds_covered && at < table->selection->series_seconds; at++)
        into->seconds_covered[at] |= from->seconds_covered[at];
}

static void merge_group(const struct table *table, struct group *into, const struct group *from)
{
    into->traits |= from->traits;
    measure_merge(&into->work, &from->work);
    measure_merge(&into->halts, &from->halts);
    measure_merge(&into->delays, &from->delays);
    into->rate += from->rate;
    into->cores += from->cores;
    into->current_rate += from->current_rate;
    into->current_cores += from->current_cores;
    for (size_t second = 0; from->series && second < table->selection->series_seconds; second++)
        into->series[second] += from->series[second];
}

/* Children repeat their parents, and a delay repeats the work that it came before. */
static bool repeats_others(const struct group_key *key)
{
    return key->parent != NONE || key->row_class == CLASS_LATENCY;
}

static Wire__Row *make_total(const struct table *table, size_t seconds)
{
    size_t room = table->selection->series_seconds + 1;
    SCOPED(scoped_free) bool *seconds_covered = memory_zeroed(room, sizeof(bool));
    SCOPED(scoped_free) double *series = memory_zeroed(room, sizeof(double));
    struct scope scope = {.seconds_covered = seconds_covered};
    struct group group = {.series = series};
    array_each(one, table->scopes)
        merge_scope(table, &scope, one);
    for (size_t number = 0; number < arrlenu(table->groups); number++)
        if (!repeats_others(catalog_key(&table->group_keys, number)))
            merge_group(table, &group, &table->groups[number]);

    Wire__Row *row = make_row(table, &scope, &group, true);
    set_series(row, &scope, &group, seconds);
    row_set_origin(row, scope.traits);
    /* A guest is in the scope of each of its vCPUs, so its count does not add up. */
    if (table->dimensions & BY_VCPU)
        row->has_guests = row->has_current_guests = false;
    measure_clear(&group.work);
    measure_clear(&group.halts);
    measure_clear(&group.delays);
    return row;
}

static void set_shares(const struct table *table, Wire__Table *result)
{
    double whole_ns = 0;
    for (size_t number = 0; number < result->n_rows; number++)
        if (!repeats_others(catalog_key(&table->group_keys, number)))
            whole_ns += (double)result->rows[number]->time_ns;
    for (size_t number = 0; number < result->n_rows; number++) {
        const struct group_key *key = catalog_key(&table->group_keys, number);
        Wire__Row *row = result->rows[number];
        if (key->row_class == CLASS_LATENCY)
            continue;
        if (row->has_count && result->total->has_count && result->total->count)
            SET(row, share, ratio(row->count, result->total->count));
        if (row->has_time_ns && result->total->has_time_ns && whole_ns > 0)
            SET(row, time_share, (double)row->time_ns / whole_ns);
    }
}

Wire__Table *table_finish(struct table *table)
{
    Wire__Table *result = NEW(Wire__Table);
    wire__table__init(result);
    table_find_gaps(table, result);
    add_silent_hosts(table);
    sum_cells(table);
    choose_leading_keys(table);

    size_t seconds = series_length(table);
    if (table->selection->series_seconds)
        SET(result, series_end_ns, table->series_start_ns + (int64_t)seconds * NS_PER_SECOND);
    result->row_count = result->n_rows = arrlenu(table->groups);
    result->rows = memory_zeroed(result->n_rows + 1, sizeof *result->rows);
    for (size_t number = 0; number < result->n_rows; number++) {
        const struct group_key *key = catalog_key(&table->group_keys, number);
        const struct scope *scope = &table->scopes[key->scope];
        Wire__Row *row = result->rows[number] =
            make_row(table, scope, &table->groups[number], false);
        set_series(row, scope, &table->groups[number], seconds);
        table_name_row(table, number, row);
    }
    result->total = make_total(table, seconds);
    set_shares(table, result);
    table_order(table, result);
    return result;
}
