#include "aggregator/store/day_sum.h"

#include "common/model/message.h"
#include <string.h>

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

static bool is_continued_by(struct day_sum *sum, struct unpacked day)
{
    const struct interval *own = &sum->rollup.interval;
    if (!day.interval->probes || day.interval->gap_count || !dates_all_guests(day))
        return false;
    return !own->host || (llabs(day.interval->start_ns - interval_end_ns(own)) <= DRIFT_NS &&
                          find_host_gauges(day.contents) == sum->host_gauges &&
                          rollup_make_room(&sum->rollup, day));
}

/* A guest's tuning may change without ending the sum. */
static Wire__Guest bare_guest(const Wire__Guest *guest)
{
    Wire__Guest bare = *guest;
    bare.idles_in_guest = guest_hides_idling(guest);
    bare.setup = NULL;
    bare.tuning = NULL;
    return bare;
}

bool day_sum_offer(struct day_sum *sum, struct unpacked day, bool only_follows)
{
    struct interval bare = *day.interval;
    SCOPED(scoped_free) Wire__Guest *guests = memory_zeroed(bare.guest_count + 1, sizeof *guests);
    SCOPED(scoped_array) const Wire__Guest **list = NULL;
    for (size_t index = 0; index < bare.guest_count; index++) {
        guests[index] = bare_guest(bare.guests[index]);
        arrput(list, &guests[index]);
    }
    bare.guests = list;
    day.interval = &bare;
    if (!is_continued_by(sum, day))
        return false;
    sum->rollup.tier = TIER_DAY;
    sum->rollup.length_ns = INT64_MAX; /* the caller knows the bucket */
    sum->host_gauges = find_host_gauges(day.contents);
    if (!only_follows)
        rollup_add(&sum->rollup, day);
    return true;
}

enum { TOTAL_VALUES = sizeof(struct guest_total) / sizeof(uint64_t) };

bool day_sum_pack(struct day_sum *sum, struct stored_day_sum *stored, struct columns *columns)
{
    /* A rollup cannot say when a vCPU was away in between. */
    struct unpacked whole = rollup_view(&sum->rollup);
    array_each(vcpu, whole.contents->vcpus)
        if (vcpu->absent_ns > vcpu->late_ns + vcpu->early_ns)
            return false;
    SCOPED(scoped_array) struct guest_total *totals = NULL;
    if (guest_totals_find(whole, &totals)) {
        Wire__GuestTotals message = WIRE__GUEST_TOTALS__INIT;
        message.values = (uint64_t *)totals;
        message.n_values = arrlenu(totals) * TOTAL_VALUES;
        stored->totals = message_seal(&message);
    }
    stored->rollup.layer_of_loads = DEPTH_DETAIL;
    stored_rollup_pack(&stored->rollup, &sum->rollup, columns);
    return stored->rollup.extent.measured;
}

void stored_day_sum_clear(struct stored_day_sum *stored)
{
    stored_rollup_clear(&stored->rollup);
    arrfree(stored->totals);
}

bool day_sum_read_totals(struct bytes sealed, struct guest_total **totals)
{
    SCOPED(scoped_message)
    Wire__GuestTotals *message =
        message_unseal(&wire__guest_totals__descriptor, sealed, &(struct error){0});
    size_t count = message ? message->n_values / TOTAL_VALUES : 0;
    array_reset(*totals);
    if (count)
        memcpy(arraddnptr(*totals, count), message->values, count * sizeof **totals);
    return message;
}

void day_sum_clear(struct day_sum *sum)
{
    rollup_clear(&sum->rollup);
}
