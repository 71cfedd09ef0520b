#include "aggregator/analysis/diagnosis/baseline.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/query/label.h"
#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/order.h"
#include "common/model/tier.h"

struct span baseline_past_window(struct span window)
{
    int64_t end_ns = tier_floor(TIER_HOUR, window.start_ns);
    return (struct span){MAX(end_ns - 7 * 24 * NS_PER_HOUR, 1), MAX(end_ns - 6 * NS_PER_HOUR, 1)};
}

/* KubeVirt may give one UUID to the guests of two tenants. */
static const char *namespace_of(const Wire__Row *guest)
{
    return label_find(guest->labels, guest->n_labels, "namespace") ?: "";
}

/* Without a UUID, nothing links it to an earlier run. */
bool baseline_may_exist(const Wire__Row *guest, struct span past)
{
    return guest->uuid || !guest->has_started_ns ||
           guest->started_ns <= past.end_ns - LEAST_PAST_HOURS * NS_PER_HOUR;
}

static bool is_same_guest(const Wire__Row *one, const Wire__Row *other)
{
    if (!one->guest || !other->guest || strcmp(one->host, other->host) != 0)
        return false;
    if (one->uuid && other->uuid)
        return strcmp(one->uuid, other->uuid) == 0 &&
               strcmp(namespace_of(one), namespace_of(other)) == 0;
    return one->incarnation == other->incarnation;
}

double baseline_of_guest(const struct survey *past, const Wire__Row *guest)
{
    double busiest = 0;
    double known_seconds = 0;
    array_each(run, past->subjects) {
        if (!is_same_guest(run->row, guest))
            continue;
        for (int step = 0; step < survey_steps(past); step++) {
            double vcpu_seconds = row_figure(run->row, FIGURE_VCPU_SECONDS, step);
            if (!(vcpu_seconds > 0))
                continue;
            known_seconds += vcpu_seconds / fmax(row_figure(run->row, FIGURE_VCPUS, step), 1);
            busiest = fmax(busiest, row_figure(run->row, FIGURE_COUNT, step) / vcpu_seconds);
        }
    }
    return known_seconds >= LEAST_PAST_HOURS * 3600 ? busiest : NAN;
}

double baseline_of_host(const Wire__Row *peer)
{
    if (!peer->has_cpu_ns || !(peer->vcpu_seconds > 0))
        return NAN;
    return (double)peer->cpu_ns / NS_PER_SECOND / peer->vcpu_seconds;
}

static int compare_models(const struct subject_guest *one, const struct subject_guest *other)
{
    return strcmp(one->row->facts->cpu_model, other->row->facts->cpu_model);
}

static int compare_hosts(const void *left, const void *right)
{
    const struct subject_guest *one = *(const struct subject_guest *const *)left;
    const struct subject_guest *other = *(const struct subject_guest *const *)right;
    return compare_models(one, other)
               ?: COMPARE(baseline_of_host(one->row), baseline_of_host(other->row));
}

const Wire__Row **baseline_peers(const struct survey *hosts)
{
    const Wire__Row **peers = memory_zeroed(arrlenu(hosts->subjects) + 1, sizeof *peers);
    SCOPED(scoped_array) const struct subject_guest **sorted = NULL;
    array_each(host, hosts->subjects)
        if (*host->row->facts->cpu_model && !isnan(baseline_of_host(host->row)))
            arrput(sorted, host);
    array_sort(sorted, compare_hosts);
    for (size_t first = 0, end = 0; first < arrlenu(sorted); first = end) {
        while (end < arrlenu(sorted) && compare_models(sorted[first], sorted[end]) == 0)
            end++;
        for (size_t place = first; place < end && end - first >= LEAST_PEERS; place++)
            peers[sorted[place] - hosts->subjects] = sorted[(first + end) / 2]->row;
    }
    return peers;
}
