/* Adds one interval to a table: first who existed, then the rows, then the gauges. Where a detail
 * interval comes after its pulses, the table takes each part of a measure from one of the two. */
#include "aggregator/query/fold.h"

static bool is_too_coarse(const struct table *table, const struct interval *interval,
                          enum event event)
{
    return interval->rolled.tier > table_coarsest_tier(table, event);
}

static unsigned parts_to_take(const struct table *table, const struct delivery *delivery)
{
    if (delivery->detail == DETAIL_WHOLE)
        return MEASURE_ALL;
    return delivery->interval->pulse_number ? MEASURE_ALL & ~table->pulses_lack
                                            : table->pulses_lack;
}

static unsigned interval_traits(const struct table *table, const struct delivery *delivery,
                                unsigned parts)
{
    const struct interval *interval = delivery->interval;
    enum event event = table->selection->event;
    const struct event_kind *kind = &event_kinds[event];
    unsigned traits = host_traits(interval->host) | MEASURED;
    if (!interval_measures(interval, EVENT_STATE, event_kinds[EVENT_STATE].timed_by) ||
        is_too_coarse(table, interval, EVENT_STATE))
        traits |= LEDGER_OFF;
    else if (interval->events_missing & 1U << EVENT_USERSPACE)
        traits |= VMM_UNKNOWN;
    if (!interval_measures(interval, event, kind->counted_by) ||
        is_too_coarse(table, interval, event))
        return traits;
    if (!(parts & MEASURE_TIMES))
        return traits | COUNTED | (delivery->detail == DETAIL_CUT ? UNTIMED | CPU_UNTIMED : 0);
    return traits | COUNTED |
           (interval_measures(interval, event, kind->timed_by) ? TIMED : UNTIMED) |
           (interval_measures(interval, event, kind->cpu_timed_by) ? CPU_TIMED : CPU_UNTIMED);
}

static void add_gauge(struct fold *fold, const struct gauge *gauge)
{
    if (gauge->kind >= GAUGE_COUNT)
        return;
    bool has_scope =
        gauge->guest == NONE ? fold->host_has_scope : !(fold->table->dimensions & BY_VCPU);
    /* A rollup has the sums of its guests' gauges too, as the host's. */
    if (fold->interval->rolled.tier && gauge_kinds[gauge->kind].is_of_guest &&
        (gauge->guest == NONE) != fold->takes_whole_host)
        return;
    bool has_left = member_of(fold, gauge->guest)->has_left &&
                    !(fold->table->dimensions & BY_GUEST) && !fold->delivery->digest;
    if (!has_scope || !passes(fold, gauge->guest, NONE))
        return;
    const struct member *member = fold_enter_scope(fold, gauge->guest, NONE);
    for (size_t layer = 0; layer < fold->layers; layer++)
        cell_add_gauge(cell_of(fold, member, layer), gauge, fold->delivery, has_left);
}

/* They are of all exits and all vCPUs. */
static void add_peaks(struct fold *fold)
{
    const struct table *table = fold->table;
    const struct delivery *delivery = fold->delivery;
    if (table->dimensions & BY_WITHIN_SCOPE || table_coarsest_tier(table, EVENT_VMEXIT) < TIER_DAY)
        return;
    SCOPED(scoped_array) struct peak *peaks = NULL;
    peaks_find(fold->interval, delivery->contents, &peaks);
    array_each(peak, peaks) {
        if ((peak->guest == NONE) != fold->takes_whole_host || !passes(fold, peak->guest, NONE))
            continue;
        uint64_t source = delivery->host;
        if (peak->guest != NONE)
            source ^= table->roster->guests[delivery->guests[peak->guest]].incarnation;
        const struct member *member = fold_enter_scope(fold, peak->guest, NONE);
        for (size_t layer = 0; layer < fold->layers; layer++)
            scope_add_peak(scope_of(fold, member, layer), source, fold->interval, peak);
    }
}

static void add_coverage(const struct fold *fold, struct host_coverage *coverage)
{
    const struct interval *interval = fold->interval;
    struct range span = {interval->start_ns, interval_end_ns(interval), 0};
    uint64_t running_ns = interval->probes ? interval_covered_ns(interval) : 0;
    coverage->running_ns = saturating_add(coverage->running_ns, running_ns);
    coverage->covered_ns = saturating_add(coverage->covered_ns, fold->covered_ns);
    coverage->uncovered_ns =
        saturating_add(coverage->uncovered_ns, interval->duration_ns - fold->covered_ns);
    enum event event = fold->table->selection->event;
    bool was_counted = interval_measures(interval, event, event_kinds[event].counted_by);
    if (!(fold->traits & COUNTED) && (interval->probes || !interval->gap_count))
        ranges_add(was_counted ? &coverage->rolled_up : &coverage->uncounted, span, JITTER_NS);
    if (interval->probes)
        coverage->probes_off |= ~interval->probes;
    if (interval->probes && span.end > coverage->latest_ns) {
        coverage->latest_ns = span.end;
        coverage->latest_running_ns = running_ns;
        coverage->latest_covered_ns = fold->covered_ns;
    }
}

static void add_times(const struct fold *fold, struct host_coverage *coverage)
{
    const struct interval *interval = fold->interval;
    struct range span = {interval->start_ns, interval_end_ns(interval), 0};
    if (interval->probes)
        ranges_add(&coverage->ran, span, JITTER_NS);
    if (interval->probes && interval->rolled.tier && !fold->delivery->digest)
        ranges_add(&coverage->rollups, span, JITTER_NS);
    if (fold->covered_ns)
        ranges_add(&coverage->times[COUNTING], span, JITTER_NS);
}

static void add_timing(const struct fold *fold, struct host_coverage *coverage)
{
    int64_t end_ns = interval_end_ns(fold->interval);
    coverage->timed_ns = saturating_add(coverage->timed_ns, fold->covered_ns);
    if (fold->interval->probes && end_ns > coverage->timed_end_ns) {
        coverage->timed_end_ns = end_ns;
        coverage->latest_timed_ns = fold->covered_ns;
    }
}

static void cover(struct fold *fold, struct host_coverage *coverage)
{
    struct table *table = fold->table;
    const struct interval *interval = fold->interval;
    struct host_coverage *layers[LAYERS] = {coverage};
    if (table->metrics) {
        fold->step = steps_number(&table->roster->steps, interval_middle_ns(interval));
        uint32_t number = step_coverage(table, fold->delivery->host, fold->step);
        layers[STEP] = &table->steps.coverages[number];
    }
    for (size_t layer = 0; layer < fold->layers; layer++) {
        if (fold->parts & MEASURE_COUNT)
            add_coverage(fold, layers[layer]);
        if (fold->parts & MEASURE_TIMES)
            add_timing(fold, layers[layer]);
    }
    if (fold->parts & MEASURE_COUNT)
        add_times(fold, coverage);
    if (fold->parts & MEASURE_TIMES && fold->covered_ns && table_time_basis(table) == TIMING)
        ranges_add(&coverage->times[TIMING],
                   (struct range){interval->start_ns, interval_end_ns(interval), 0}, JITTER_NS);
}

/* The pulses have told who existed. Whoever did nothing has times of zero. */
static void add_detail(struct fold *fold)
{
    array_each(vcpu, fold->delivery->contents->vcpus)
        if (passes(fold, vcpu->guest, vcpu->vcpu) && vcpu->vcpu != NONE)
            fold_enter_scope(fold, vcpu->guest, vcpu->vcpu)->vcpus++;
    if (passes(fold, NONE, NONE) && fold->host_has_scope)
        fold_enter_scope(fold, NONE, NONE);
    fold_add_rows(fold);
}

static void add_all(struct fold *fold, struct host_coverage *coverage)
{
    struct table *table = fold->table;
    const struct delivery *delivery = fold->delivery;
    fold_add_members(fold);
    coverage->has_host |= passes(fold, NONE, NONE);
    coverage->relevant |= coverage->has_host;
    fold_add_rows(fold);
    if (table->selection->load && !fold->interval->host->is_redacted && fold->host_has_scope &&
        passes(fold, NONE, NONE))
        scope_add_loads(table, scope_of(fold, fold_enter_scope(fold, NONE, NONE), WHOLE), delivery);
    if (table->wants_peaks)
        add_peaks(fold);
    if (table->wants_facts)
        array_each(gauge, delivery->contents->gauges)
            add_gauge(fold, gauge);
}

void table_add(struct table *table, const struct delivery *delivery)
{
    const struct interval *interval = delivery->interval;
    struct host_coverage *coverage = table_host_coverage(table, delivery->host);
    coverage->seen |= interval->probes != 0;
    unsigned parts = parts_to_take(table, delivery);
    if (!parts || !table_covers_host(table, interval->host))
        return;

    SCOPED(scoped_free)
    struct member *members = memory_zeroed(interval->guest_count + 1, sizeof *members);
    SCOPED(scoped_free) uint32_t *keys = memory_zeroed(interval->key_count + 1, sizeof *keys);
    struct fold fold = {.table = table,
                        .delivery = delivery,
                        .interval = interval,
                        .sums = {&table->whole, &table->steps},
                        .layers = table->metrics ? LAYERS : 1,
                        .traits = interval_traits(table, delivery, parts),
                        .parts = parts,
                        .takes_whole_host = table_takes_whole_host(table, interval),
                        .host_has_scope = !table_parts_guests(table, interval),
                        .is_ranked = table_is_ranked(table),
                        .members = members,
                        .keys = keys,
                        .state_key = NONE,
                        .state = STATE_COUNT};
    fold.covered_ns = fold.traits & COUNTED ? interval_covered_ns(interval) : 0;
    fold.ticks = ticks_find(table, delivery, parts & MEASURE_COUNT ? fold.covered_ns : 0);
    SCOPED(scoped_free) struct tick *ticks __attribute__((unused)) = fold.ticks.all;
    cover(&fold, coverage);
    if (!interval->probes)
        return;

    table->has_rollups |= coverage->rollups != NULL;
    table->has_pulses |= interval->pulse_number > 0;
    fold_filter_members(&fold);
    if (table->selection->without_figures)
        coverage->relevant |= fold_has_member_that_passes(&fold);
    else if (parts & MEASURE_COUNT)
        add_all(&fold, coverage);
    else
        add_detail(&fold);
}
