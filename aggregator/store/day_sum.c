#include "aggregator/store/day_sum.h"

/* A rollup counts its times from its start, so a step of the clock would move them. */
#define DRIFT_NS NS_PER_MS

_Static_assert(GAUGE_COUNT <= 64, "a set of gauges is a uint64_t");

static uint64_t find_host_gauges(const struct contents *contents)
{
    uint64_t kinds = 0;
    array_each(gauge, contents->gauges)
        if (gauge->guest == NONE && gauge->kind < GAUGE_COUNT)
            kinds |= UINT64_C(1) << gauge->kind;
    return kinds;
}

/* A guest without vCPUs counts as there for the whole rollup. */
static bool dates_all_guests(struct unpacked day)
{
    SCOPED(scoped_free) bool *is_dated = memory_zeroed(day.interval->guest_count + 1, sizeof(bool));
    size_t dated = 0;
    array_each(vcpu, day.contents->vcpus) {
        dated += !is_dated[vcpu->guest];
        is_dated[vcpu->guest] = true;
    }
    return dated == day.interval->guest_count;
}

bool day_sum_is_continued_by(struct day_sum *sum, struct unpacked day)
{
    const struct interval *own = &sum->rollup.interval;
    if (!day.interval->probes || day.interval->gap_count || !dates_all_guests(day))
        return false;
    return !own->host || (llabs(day.interval->start_ns - interval_end_ns(own)) <= DRIFT_NS &&
                          find_host_gauges(day.contents) == sum->host_gauges &&
                          rollup_make_room(&sum->rollup, day));
}

void day_sum_add(struct day_sum *sum, struct unpacked day)
{
    sum->rollup.tier = TIER_DAY;
    sum->rollup.length_ns = INT64_MAX; /* the caller knows the bucket */
    sum->host_gauges = find_host_gauges(day.contents);
    rollup_add(&sum->rollup, day);
}

bool day_sum_pack(struct day_sum *sum, struct stored_rollup *stored,
                    struct columns *columns)
{
    /* A rollup cannot say when a vCPU was away in between. */
    const struct contents *contents = rollup_view(&sum->rollup).contents;
    array_each(vcpu, contents->vcpus)
        if (vcpu->absent_ns > vcpu->late_ns + vcpu->early_ns)
            return false;
    stored->layer_of_loads = DEPTH_DETAIL;
    stored_rollup_pack(stored, &sum->rollup, columns);
    return stored->extent.measured;
}

void day_sum_clear(struct day_sum *sum)
{
    rollup_clear(&sum->rollup);
}
