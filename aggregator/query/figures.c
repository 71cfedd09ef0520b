/* Turns sums into a row's figures. A figure is set only where it is known. */
#include <sys/param.h>

#include "aggregator/query/table.h"

#define SET(row, field, value) ((row)->has_##field = true, (row)->field = (value))
/* A sum that stuck at the maximum is not known. */
#define SET_SUM(row, field, sum)                                                                   \
    ((row)->field = (sum), (row)->has_##field = (row)->field != UINT64_MAX)

/* The part of its guests' time in which their event was measured. */
static double measured_part(const struct scope *scope)
{
    if (!scope->unmeasured_vcpu_seconds)
        return 1;
    double part = 1 - scope->unmeasured_vcpu_seconds / scope->vcpu_seconds;
    return part > 1e-9 ? part : 0;
}

/* One guest's rate is that of the time in which it was measured. A rate of several is the sum of
 * what was measured, since one says nothing of another. */
static double mean_while_measured(const struct scope *scope, enum basis basis, double sum)
{
    return scope_mean(scope, basis, sum) / (scope->guests == 1 ? measured_part(scope) : 1);
}

static void set_ledger(Wire__Row *row, const struct scope *scope)
{
    if (!(scope->traits & MEASURED) || scope->traits & LEDGER_OFF)
        return;
    SET(row, guest_cores, scope_mean(scope, RUNNING, scope->guest_cores));
    SET(row, wait_cores, scope_mean(scope, RUNNING, scope->wait_cores));
    SET(row, poll_cores, scope_mean(scope, RUNNING, scope->poll_cores));
    if (scope->traits & ALIVE)
        SET(row, current_poll_cores, scope->current_poll_cores);
    uint64_t whole_ns = 0;
    for (size_t state = 0; state < STATE_COUNT; state++)
        whole_ns = saturating_add(whole_ns, scope->state_ns[state]);
    for (const struct column *column = column_table;
         column->name && whole_ns && whole_ns != UINT64_MAX; column++)
        if (column->source == FROM_STATE &&
            (column->source_kind != STATE_VMM || !(scope->traits & VMM_UNKNOWN)))
            column_set(column, row,
                       (double)scope->state_ns[column->source_kind] / (double)whole_ns);
    uint64_t wanted_ns = whole_ns - scope->state_ns[STATE_IDLE] - scope->state_ns[STATE_BLOCKED];
    if (whole_ns && whole_ns != UINT64_MAX)
        SET(row, steal_share,
            wanted_ns ? (double)scope->state_ns[STATE_WAIT] / (double)wanted_ns : 0);
    if (scope->traits & HIDES_IDLING && scope->guests <= 1)
        row->has_guest_cores = row->has_guest_share = row->has_idle_share = false;
}

static void set_scope_figures(const struct table *table, Wire__Row *row, const struct scope *scope)
{
    if (table->wants_ledger)
        set_ledger(row, scope);
    row_set_gauges(row, scope);
    row_set_peaks(row, scope);
    if (scope->covered_ns + scope->uncovered_ns > 0)
        SET(row, coverage,
            measured_part(scope) * scope->covered_ns / (scope->covered_ns + scope->uncovered_ns));
    if (scope->presence > 0)
        SET(row, presence, scope->presence);
    if (scope->traits & MEASURED)
        SET(row, guests, scope->shows_current ? scope->current_guests : scope->guests);
    if (scope->traits & ALIVE)
        SET(row, current_guests, scope->current_guests);
    if (scope->traits & VCPUS_UNKNOWN)
        return;
    if (scope->traits & MEASURED)
        SET(row, vcpus, scope->shows_current ? scope->current_vcpus : scope->vcpus);
    if (scope->traits & COUNTED)
        SET(row, vcpu_seconds, measured_part(scope) * scope->vcpu_seconds);
    if (scope->traits & ALIVE)
        SET(row, current_vcpus, scope->current_vcpus);
}

static void set_counts(Wire__Row *row, const struct scope *scope, const struct group *group,
                       uint64_t count)
{
    SET_SUM(row, count, count);
    if (!row->has_count)
        return;
    SET(row, rate, mean_while_measured(scope, COUNTING, group->rate));
    if (scope->vcpu_seconds > 0 && !(scope->traits & VCPUS_UNKNOWN))
        SET(row, rate_per_vcpu, (double)count / (measured_part(scope) * scope->vcpu_seconds));
    if (scope->traits & CURRENT)
        SET(row, current_rate, group->current_rate);
}

static void set_times(Wire__Row *row, const struct measure *shown, uint64_t unbinned,
                      const struct group *group)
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
    struct measure binned = *shown;
    binned.completed -= unbinned;
    row->has_p50_ns = measure_percentile(&binned, 50, &row->p50_ns);
    row->has_p99_ns = measure_percentile(&binned, 99, &row->p99_ns);
}

/* Takes a row that has its counts and times. */
static void set_flow(Wire__Row *row, const struct event_kind *kind, const struct scope *scope,
                     const struct group *group)
{
    if (row->has_count && kind->moves_bytes) {
        SET_SUM(row, bytes, group->flow.bytes);
        SET(row, byte_rate, mean_while_measured(scope, COUNTING, group->byte_rate));
    }
    if (row->has_count && kind->may_drop) {
        SET_SUM(row, drops, group->flow.drops);
        SET(row, drop_rate, mean_while_measured(scope, COUNTING, group->drop_rate));
    }
    if (row->has_time_ns && kind->has_requests)
        SET(row, in_flight, mean_while_measured(scope, COUNTING, group->in_flight));
    if (row->has_mean_ns && group->queued && group->queued_ns != UINT64_MAX) {
        SET(row, queue_mean_ns, MIN(group->queued_ns / group->queued, row->mean_ns));
        SET(row, device_mean_ns, row->mean_ns - row->queue_mean_ns);
    }
    if (row->has_time_ns && row->has_cpu_ns && kind->has_waiting && row->time_ns)
        SET(row, waiting_share, 1 - (double)MIN(row->cpu_ns, row->time_ns) / (double)row->time_ns);
}

static bool has_counts(const struct table *table, const struct scope *scope)
{
    return scope->traits & COUNTED && !event_kinds[table->selection->event].has_only_time;
}

static bool has_times(const struct scope *scope, const struct group *group)
{
    return scope->traits & TIMED && !(group->traits & UNTIMED);
}

static void set_shares(const struct row_sums *sums, bool shows_halts, Wire__Row *row)
{
    const struct group *total = sums->total_group;
    uint64_t count = saturating_add(total->work.count, total->halts.count);
    uint64_t time_ns = saturating_add(total->work.time_ns, shows_halts ? total->halts.time_ns : 0);
    if (row->has_count && count && count != UINT64_MAX)
        SET(row, share, (double)row->count / (double)count);
    if (row->has_time_ns && has_times(sums->total_scope, total) && time_ns && time_ns != UINT64_MAX)
        SET(row, time_share, (double)row->time_ns / (double)time_ns);
}

/* Halts and delays are shown as a row's own times only where nothing else can be mixed in. */
void row_set_figures(const struct table *table, const struct row_sums *sums, Wire__Row *row)
{
    const struct scope *scope = sums->scope;
    const struct group *group = sums->group;
    bool one_class = sums->key && (table->dimensions & BY_CLASS || *table->pin.row_class);
    bool one_key = sums->key && (table->dimensions & BY_KEY || *table->pin.key);
    SCOPED(measure_clear) struct measure shown = {0};
    measure_merge(&shown, &group->work);
    if (one_class)
        measure_merge(&shown, &group->delays);
    uint64_t count = saturating_add(shown.count, group->halts.count);
    if (one_class || one_key)
        measure_merge(&shown, &group->halts);

    set_scope_figures(table, row, scope);
    /* That nothing was seen of what cannot be measured does not make it zero. */
    if (!measured_part(scope) ||
        (scope->traits & MEASURED_IN_PART && measure_is_empty(&shown) && !group->flow.drops))
        return;
    if (has_counts(table, scope))
        set_counts(row, scope, group, count);
    if (has_times(scope, group))
        set_times(row, &shown,
                  group->unbinned_work + (one_class || one_key ? group->unbinned_halts : 0), group);
    if (scope->traits & CPU_TIMED && !(group->traits & CPU_UNTIMED)) {
        SET_SUM(row, cpu_ns, shown.cpu_ns);
        SET(row, cores, mean_while_measured(scope, table_time_basis(table), group->cores));
        if (scope->traits & CURRENT)
            SET(row, current_cores, group->current_cores);
    }
    set_flow(row, &event_kinds[table->selection->event], scope, group);
    if (sums->key && sums->key->row_class != CLASS_LATENCY)
        set_shares(sums, one_class || one_key, row);
    /* A guest is in the scope of each of its vCPUs, so its count does not add up. */
    if (!sums->key && table->dimensions & BY_VCPU)
        row->has_guests = row->has_current_guests = false;
}
