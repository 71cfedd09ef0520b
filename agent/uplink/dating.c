#include "agent/uplink/dating.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/clock.h"
#include "common/stream/writer.h"

/* The two clocks are read one after the other, so they never differ by quite the same. */
#define LEAST_STEP_NS (50 * NS_PER_MS)
/* What is known of the fleet's time stands until it is further off, so that dates do not waver. */
#define DRIFT_NS (250 * NS_PER_MS)
/* A guest's start is known to the second, and so is the shift. */
#define GUEST_START_BLUR_NS (2 * NS_PER_SECOND)

static int64_t shift_between(int64_t from_ns, int64_t to_ns)
{
    int64_t distance_ns = llabs(to_ns - from_ns);
    if (distance_ns < NS_PER_SECOND)
        return 0;
    int64_t seconds = (distance_ns + NS_PER_SECOND / 2) / NS_PER_SECOND;
    return (to_ns < from_ns ? -seconds : seconds) * NS_PER_SECOND;
}

static int64_t own_boot_ns(const struct dating *dating)
{
    return dating->own_count ? dating->own_ns[dating->own_count - 1] : 0;
}

void dating_read_clock(struct dating *dating, uint64_t uptime_ns, int64_t wall_ns)
{
    int64_t boot_ns = wall_ns - (int64_t)uptime_ns;
    if (dating->own_count && llabs(boot_ns - own_boot_ns(dating)) < LEAST_STEP_NS)
        return;
    dating->own_count = MIN(dating->own_count + 1, DATING_STEPS);
    dating->own_ns[dating->own_count - 1] = boot_ns;
}

/* The time was read between the question and the answer, however slow either was. The wall clock
 * gets the benefit of that doubt. */
void dating_hear(struct dating *dating, const Wire__FleetTime *time, uint64_t uptime_ns)
{
    if (time->time_ns <= 0 || time->time_ns >= LATEST_NS || time->uptime_ns > uptime_ns)
        return;
    int64_t earliest_ns = time->time_ns - (int64_t)uptime_ns;
    int64_t latest_ns = time->time_ns - (int64_t)time->uptime_ns;
    if (dating->knows_fleet && dating->fleet_ns >= earliest_ns - DRIFT_NS &&
        dating->fleet_ns <= latest_ns + DRIFT_NS)
        return;
    dating->knows_fleet = true;
    dating->fleet_ns = MIN(MAX(own_boot_ns(dating), earliest_ns), latest_ns);
}

int64_t dating_shift_ns(const struct dating *dating)
{
    return dating->knows_fleet ? shift_between(own_boot_ns(dating), dating->fleet_ns) : 0;
}

/* An interval that began before a step has the earlier clock's date. */
struct timebase dating_find_timebase(struct dating *dating, const struct interval *interval,
                                     uint64_t uptime_ns)
{
    if (!dating->boot || !dating->own_count)
        return (struct timebase){0};
    int64_t about_ns = interval_end_ns(interval) - (int64_t)uptime_ns;
    size_t nearest = 0;
    for (size_t index = 1; index < dating->own_count; index++)
        if (llabs(dating->own_ns[index] - about_ns) < llabs(dating->own_ns[nearest] - about_ns))
            nearest = index;
    dating->own_count -= nearest;
    memmove(dating->own_ns, dating->own_ns + nearest, dating->own_count * sizeof *dating->own_ns);
    return (struct timebase){dating->boot, dating->own_ns[0]};
}

/* A guest's start was dated when the guest was found, by the wall clock of that moment. */
static void place_listed(struct dating *dating, size_t first, struct interval *interval,
                         int64_t boot_ns)
{
    for (size_t index = 0; index < interval->guest_count; index++) {
        Wire__Guest *guest = &dating->guests[first + index];
        *guest = *interval->guests[index];
        dating->guest_list[first + index] = guest;
        if (guest->started_ns <= 0 || guest->start_ns >= LATEST_NS)
            continue;
        int64_t started_ns = MAX(boot_ns + (int64_t)guest->start_ns, 0);
        if (llabs(guest->started_ns - started_ns) > GUEST_START_BLUR_NS)
            guest->started_ns = started_ns - started_ns % NS_PER_SECOND;
    }
    interval->guests = dating->guest_list + first;
}

static void place_guests(struct dating *dating, struct interval *interval, int64_t boot_ns)
{
    size_t count = interval->guest_count;
    array_reset(dating->pulses);
    for (size_t index = 0; index < interval_pulse_count(interval); index++) {
        arrput(dating->pulses, interval->pulses[index]);
        count += interval->pulses[index].guest_count;
    }
    arrsetlen(dating->guests, count + 1);
    arrsetlen(dating->guest_list, count + 1);
    place_listed(dating, 0, interval, boot_ns);
    size_t first = interval->guest_count;
    array_each(pulse, dating->pulses) {
        place_listed(dating, first, pulse, boot_ns);
        first += pulse->guest_count;
    }
    if (interval->pulses)
        interval->pulses = dating->pulses;
}

void dating_place(struct dating *dating, struct interval *interval, struct timebase *base)
{
    if (!dating->knows_fleet || !base->boot || base->boot != dating->boot)
        return;
    int64_t shift_ns = shift_between(base->boot_ns, dating->fleet_ns);
    if (shift_ns < -interval->start_ns || shift_ns >= LATEST_NS - interval->start_ns)
        return;
    interval->start_ns += shift_ns;
    base->boot_ns += shift_ns;
    if (interval->host->origin == WIRE__ORIGIN__MEASURED)
        place_guests(dating, interval, base->boot_ns);
}

void dating_place_report(const struct dating *dating, Wire__TraceReport *report)
{
    int64_t shift_ns = dating_shift_ns(dating);
    report->start_ns += shift_ns;
    report->end_ns += shift_ns;
    for (size_t index = 0; index < report->n_events; index++)
        report->events[index]->start_ns += shift_ns;
    for (size_t index = 0; index < report->n_gaps; index++) {
        report->gaps[index]->start_ns += shift_ns;
        report->gaps[index]->end_ns += shift_ns;
    }
}

void dating_clear(struct dating *dating)
{
    arrfree(dating->guests);
    arrfree(dating->guest_list);
    arrfree(dating->pulses);
}

bool timebases_match(struct timebase one, struct timebase other)
{
    return one.boot == other.boot && one.boot_ns == other.boot_ns;
}

void timebase_write(struct stream_writer *writer, struct timebase base)
{
    Wire__Timebase message = WIRE__TIMEBASE__INIT;
    message.boot = base.boot;
    message.boot_ns = base.boot_ns;
    if (base.boot)
        stream_write_record(writer, WIRE_RECORD(TIMEBASE, timebase, &message));
}

struct timebase timebase_of_message(const Wire__Timebase *message)
{
    bool is_sound = message->boot_ns > -LATEST_NS / 2 && message->boot_ns < LATEST_NS;
    return is_sound ? (struct timebase){message->boot, message->boot_ns} : (struct timebase){0};
}
