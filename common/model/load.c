#include "common/model/load.h"

#include <math.h>

#include "common/base/clock.h"
#include "common/model/peaks.h"

#define BILLION 1e9

/* All but bytes are stored in billionths. */
static const struct source {
    enum peak_kind figure;
    uint32_t factor;
    bool is_captured; /* it is known only while capture runs */
} sources[] = {
    [LOAD_BUSY_CORES] = {PEAK_BUSY_NS, 1, false},
    [LOAD_MEMORY_USED_BYTES] = {PEAK_MEMORY_USED_BYTES, 1, false},
    [LOAD_WAIT_CORES] = {PEAK_WAIT_NS, 1, true},
    [LOAD_VCPUS] = {PEAK_VCPUS, BILLION, false},
    [LOAD_GUEST_CORES] = {PEAK_GUEST_NS, 1, true},
    [LOAD_EXIT_CORES] = {PEAK_EXIT_CPU_NS, 1, true},
};

static void find_own(const struct interval *interval, const struct contents *contents,
                     uint32_t hour, struct load **loads)
{
    SCOPED(scoped_array) struct peak *figures = NULL;
    peaks_find_own(interval, contents, &figures);
    array_each(figure, figures)
        for (enum load_kind kind = 0; figure->guest == NONE && kind < LENGTH(sources); kind++) {
            const struct source *source = &sources[kind];
            uint64_t known_ns =
                source->is_captured ? interval_covered_ns(interval) : interval->duration_ns;
            if (source->figure == figure->kind)
                arrput(*loads,
                       ((struct load){hour, kind, figure->value * source->factor, known_ns}));
        }
}

/* A rollup has the sum of its guests' sizes as a gauge of the host. */
static bool find_allocated(const struct interval *interval, const struct contents *contents,
                           uint64_t *bytes)
{
    bool is_known = !interval->guest_count;
    *bytes = 0;
    array_each(gauge, contents->gauges)
        if (gauge->kind == GAUGE_MEMORY_BYTES &&
            (gauge->guest == NONE) == (interval->rolled.tier > 0)) {
            uint64_t known_ns = interval->duration_ns - gauge->absent_ns;
            *bytes = saturating_add(*bytes, (unsigned __int128)gauge->value * known_ns /
                                                interval->duration_ns);
            is_known = true;
        }
    return is_known;
}

/* A rollup without that load gives its mean to each hour in which its vCPUs are known. */
static void add_allocated(const struct interval *interval, const struct contents *contents,
                          struct load **loads)
{
    array_each(load, *loads)
        if (load->kind == LOAD_ALLOCATED_BYTES)
            return;
    uint64_t bytes;
    size_t count = find_allocated(interval, contents, &bytes) ? arrlenu(*loads) : 0;
    for (size_t index = 0; index < count; index++) {
        struct load vcpus = (*loads)[index];
        if (vcpus.kind == LOAD_VCPUS)
            arrput(*loads,
                   ((struct load){vcpus.hour, LOAD_ALLOCATED_BYTES, bytes, vcpus.known_ns}));
    }
}

void loads_find(const struct interval *interval, const struct contents *contents,
                struct load **loads)
{
    array_reset(*loads);
    uint32_t hour = interval_middle_ns(interval) / NS_PER_HOUR - interval->start_ns / NS_PER_HOUR;
    if (interval_is_sum(interval)) {
        array_each(load, contents->loads)
            if (load->kind < LOAD_COUNT)
                arrput(*loads, ((struct load){interval->rolled.tier ? load->hour : hour, load->kind,
                                              load->mean, load->known_ns}));
    } else {
        find_own(interval, contents, hour, loads);
    }
    add_allocated(interval, contents, loads);
}

int64_t load_time_ns(const struct load *load, const struct interval *interval)
{
    if (interval->rolled.tier <= TIER_HOUR)
        return interval_middle_ns(interval);
    return (interval->start_ns / NS_PER_HOUR + load->hour) * NS_PER_HOUR + NS_PER_HOUR / 2;
}

void load_sum_store(const struct load_sum *sum, struct load *load)
{
    double mean = sum->known_ns ? sum->weighted / (double)sum->known_ns + 0.5 : 0;
    load->mean = mean < 0x1p64 ? (uint64_t)mean : UINT64_MAX;
    load->known_ns = sum->known_ns;
}
