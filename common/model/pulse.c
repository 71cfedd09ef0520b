#include "common/model/pulse.h"

#include <string.h>

/* Rows are sorted, so those that become one are side by side. */
__attribute__((always_inline)) static inline void
add_part(struct row **pulse, const struct row *rows, const struct row_run *runs,
         enum measure_part part, enum pulse_level wanted)
{
    array_each(run, runs) {
        const struct event_kind *kind = event_kind(rows[run->first].key.event);
        if ((part == MEASURE_COUNT ? kind->pulse_counts : kind->pulse_times) != wanted)
            continue;
        for (const struct row *row = rows + run->first, *end = rows + run->end; row < end; row++) {
            const struct measure *measure = &row->measure;
            struct row_key key = row->key;
            key.vcpu = wanted == PULSE_BY_VCPU ? key.vcpu : NONE;
            if (part == MEASURE_COUNT ? measure->count : measure->time_ns || measure->completed)
                rows_append(pulse, &key, measure, part);
        }
    }
}

static void add_histograms(struct row **pulse, const struct row *rows, size_t guest_count)
{
    SCOPED(scoped_free) struct measure *guests = memory_zeroed(guest_count + 1, sizeof *guests);
    array_each(row, rows) {
        if (row->key.event != EVENT_VMEXIT || !row->measure.histogram.length)
            continue;
        struct row_key key = row->key;
        if (key.guest != NONE && key.row_class != CLASS_HALT)
            histogram_merge(&guests[key.guest].histogram, &row->measure.histogram);
        key.guest = key.vcpu = NONE;
        if (key.key != NONE)
            rows_append(pulse, &key, &row->measure, MEASURE_HISTOGRAM);
    }
    for (uint32_t guest = 0; guest < guest_count; guest++)
        if (guests[guest].histogram.length)
            arrput(*pulse,
                   ((struct row){row_key_of(EVENT_VMEXIT, guest, NONE, NONE), guests[guest]}));
}

/* Rows with the most figures come first, since zeros at the end of a column take no room. */
struct row *pulse_rows(const struct row *rows, size_t guest_count)
{
    SCOPED(scoped_array) struct row_run *runs = NULL;
    rows_find_runs(rows, 0, &runs);
    struct row *pulse = NULL;
    add_part(&pulse, rows, runs, MEASURE_TIMES, PULSE_BY_GUEST);
    add_part(&pulse, rows, runs, MEASURE_TIMES, PULSE_BY_VCPU);
    add_part(&pulse, rows, runs, MEASURE_COUNT, PULSE_BY_VCPU);
    add_part(&pulse, rows, runs, MEASURE_COUNT, PULSE_BY_GUEST);
    add_histograms(&pulse, rows, guest_count);
    return pulse;
}

/* Lengths would need histograms by guest and key, or no percentile of that day would be known. */
bool pulse_stand_alone(struct interval *pulse, struct columns *columns, Wire__Gap **gap,
                       struct error *error)
{
    const struct contents *contents = columns_unpack(columns, pulse, error);
    if (!contents)
        return false;
    SCOPED(scoped_array) struct row *rows = NULL;
    array_each(row, contents->rows) {
        const struct measure *all = &row->measure;
        struct row sums = {row->key, {all->count, all->time_ns, .cpu_ns = all->cpu_ns}};
        if (!measure_is_empty(&sums.measure))
            arrput(rows, sums);
    }
    rows_sort(rows);
    struct contents kept = *contents;
    kept.rows = rows;
    pulse->columns = columns_pack_layer(columns, &kept);
    pulse->pulse_number = 0;
    for (uint32_t event = 0; event < EVENT_COUNT; event++)
        if (!event_kinds[event].pulse_counts && pulse->probes & event_kinds[event].counted_by)
            pulse->events_missing |= 1U << event;
    wire__gap__init(*gap);
    (*gap)->kind = WIRE__GAP__KIND__DETAIL_LOST;
    (*gap)->count = 1;
    pulse->gaps = gap;
    pulse->gap_count = 1;
    return true;
}

unsigned pulse_lacks(uint32_t event, bool by_vcpu, bool by_guest_and_key)
{
    const struct event_kind *kind = event_kind(event);
    enum pulse_level needed = by_vcpu ? PULSE_BY_VCPU : PULSE_BY_GUEST;
    if (kind->pulse_counts < needed)
        return MEASURE_ALL;
    if (kind->pulse_times < needed)
        return MEASURE_TIMES | MEASURE_HISTOGRAM;
    return event == EVENT_VMEXIT && by_guest_and_key ? MEASURE_HISTOGRAM : 0;
}
