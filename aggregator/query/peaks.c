/* The worst second of a host or a guest. Peaks do not add up, so a scope that several hosts or
 * guests feed has none. */
#include "common/model/peaks.h"
#include "aggregator/query/table.h"

#define AT(field) offsetof(Wire__Row, field)
static const struct peak_column {
    size_t offset; /* of its column's field */
    double unit;
    size_t time_offset;
} peak_columns[PEAK_COUNT] = {
    [PEAK_EXITS] = {AT(peak_rate), 1, AT(peak_rate_at_ns)},
    [PEAK_WAIT_NS] = {AT(peak_wait_ns), 1, AT(peak_wait_at_ns)},
    [PEAK_BLOCKED_NS] = {AT(peak_blocked_ns), 1, AT(peak_blocked_at_ns)},
    [PEAK_GUEST_NS] = {AT(peak_guest_cores), NS_PER_SECOND, 0},
    [PEAK_EXIT_CPU_NS] = {AT(peak_cores), NS_PER_SECOND, 0},
    [PEAK_BUSY_NS] = {AT(peak_busy_cores), NS_PER_SECOND, 0},
    [PEAK_MEMORY_USED_BYTES] = {AT(peak_memory_used_bytes), 1, 0},
    [PEAK_VCPUS] = {AT(peak_vcpus), 1, 0},
};

static struct scope_peaks *peaks_from(struct scope *scope, uint64_t source)
{
    if (!scope->peaks) {
        scope->peaks = NEW(struct scope_peaks);
        scope->peaks->source = source;
    }
    scope->peaks->is_mixed |= scope->peaks->source != source;
    return scope->peaks;
}

void scope_add_peak(struct scope *scope, uint64_t source, const struct interval *interval,
                    const struct peak *peak)
{
    summit_merge(&peaks_from(scope, source)->summits[peak->kind], summit_of(interval, peak));
}

void scope_merge_peaks(struct scope *into, const struct scope *from)
{
    if (!from->peaks)
        return;
    struct scope_peaks *peaks = peaks_from(into, from->peaks->source);
    peaks->is_mixed |= from->peaks->is_mixed;
    for (size_t kind = 0; kind < PEAK_COUNT; kind++)
        summit_merge(&peaks->summits[kind], from->peaks->summits[kind]);
}

void scope_yield_peaks(struct scope *earlier, const struct scope *later)
{
    if (earlier->peaks && later->peaks)
        earlier->peaks->source = later->peaks->source;
}

static const struct column *column_at(size_t offset)
{
    const struct column *column = column_table;
    while (column->offset != offset)
        column++;
    return column;
}

void row_set_peaks(Wire__Row *row, const struct scope *scope)
{
    for (size_t kind = 0; scope->peaks && !scope->peaks->is_mixed && kind < PEAK_COUNT; kind++) {
        const struct peak_column *peak = &peak_columns[kind];
        const struct summit *summit = &scope->peaks->summits[kind];
        if (summit->known)
            column_set(column_at(peak->offset), row, (double)summit->value / peak->unit);
        if (!summit->value || !peak->time_offset)
            continue;
        /* A double is too short for such a time. */
        column_set(column_at(peak->time_offset), row, 0);
        *(uint64_t *)((char *)row + peak->time_offset) = summit->at_ns;
    }
}
