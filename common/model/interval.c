#include "common/model/interval.h"

#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "common/base/fnv.h"
#include "common/model/message.h"

struct interval interval_pulse(const struct interval *interval, size_t index)
{
    struct interval pulse = interval->pulses[index];
    pulse.host = interval->host;
    pulse.run = interval->run;
    pulse.sequence = interval->sequence + index;
    pulse.start_ns = interval->start_ns;
    while (index--)
        pulse.start_ns += (int64_t)interval->pulses[index].duration_ns;
    return pulse;
}

size_t interval_packed_bytes(const struct interval *interval)
{
    size_t bytes = interval->columns.size;
    for (size_t index = 0; index < interval_pulse_count(interval); index++)
        bytes += interval->pulses[index].columns.size;
    return bytes;
}

uint64_t interval_covered_ns(const struct interval *interval)
{
    uint64_t covered_ns = interval->duration_ns;
    for (size_t index = 0; index < interval->gap_count; index++)
        if (interval->gaps[index]->kind == WIRE__GAP__KIND__THROTTLED)
            covered_ns -= MIN(covered_ns, interval->gaps[index]->count);
    return covered_ns;
}

bool interval_measures(const struct interval *interval, uint32_t event, uint32_t needed)
{
    return needed && (interval->probes & needed) == needed &&
           !(interval->events_missing & 1U << event);
}

struct interval interval_as_gap(const struct interval *interval, Wire__Gap **gap)
{
    return (struct interval){.host = interval->host,
                             .run = interval->run,
                             .sequence = interval->sequence,
                             .start_ns = interval->start_ns,
                             .duration_ns = interval->duration_ns,
                             .gaps = gap,
                             .gap_count = 1,
                             .rolled = {.tier = interval->rolled.tier,
                                        .further = interval->rolled.further,
                                        .longest_ns = interval->rolled.longest_ns}};
}

struct interval interval_of_message(const Wire__Interval *message)
{
    struct interval interval = {
        .run = message->run,
        .sequence = message->sequence,
        .start_ns = message->start_ns,
        .duration_ns = message->duration_ns,
        .probes = message->probes,
        .events_missing = message->events_missing,
        .gaps = message->gaps,
        .gap_count = message->n_gaps,
        .columns = {message->columns.data, message->columns.len},
        .rolled.further = message->further,
        .pulse_number = message->pulse_number,
    };
    const Wire__Rollup *rollup = message->rollup;
    if (rollup)
        interval.rolled = (struct rolled){rollup->tier,
                                          rollup->further,
                                          rollup->longest_ns,
                                          {rollup->summary.data, rollup->summary.len},
                                          {rollup->detail.data, rollup->detail.len}};
    return interval;
}

void interval_to_message(const struct interval *interval, Wire__Interval *message,
                         Wire__Rollup *rollup)
{
    wire__interval__init(message);
    message->run = interval->run;
    message->sequence = interval->sequence;
    message->start_ns = interval->start_ns;
    message->duration_ns = interval->duration_ns;
    message->probes = interval->probes;
    message->events_missing = interval->events_missing;
    message->gaps = interval->gaps;
    message->n_gaps = interval->gap_count;
    message->columns = message_bytes(interval->columns);
    message->rollup = interval->rolled.tier ? rollup : NULL;
    message->further = interval->rolled.tier ? 0 : interval->rolled.further;
    message->has_pulses = interval->pulses != NULL;
    message->pulse_number = interval->pulse_number;
    wire__rollup__init(rollup);
    rollup->tier = interval->rolled.tier;
    rollup->further = interval->rolled.further;
    rollup->longest_ns = interval->rolled.longest_ns;
    rollup->summary = message_bytes(interval->rolled.summary);
    rollup->detail = message_bytes(interval->rolled.detail);
}

uint64_t host_boot_hash(const char *host_name, const Wire__Host *host)
{
    return fnv_add_text(fnv_add_text(FNV_START, host_name), host->boot_id);
}

uint64_t guest_incarnation_in(uint64_t boot_hash, const Wire__Guest *guest)
{
    return fnv_add_number(fnv_add_number(boot_hash, guest->pid), guest->start_ns) | 1;
}

uint64_t guest_incarnation(const char *host_name, const Wire__Host *host, const Wire__Guest *guest)
{
    return guest_incarnation_in(host_boot_hash(host_name, host), guest);
}

uint64_t guest_uuid_hash(const char *uuid)
{
    char lower[64];
    size_t length = strnlen(uuid, sizeof lower);
    bool is_nil = true; /* as a VMM reports when it was given none */
    for (size_t index = 0; index < length; index++) {
        is_nil &= uuid[index] == '0' || uuid[index] == '-';
        lower[index] = (char)(uuid[index] | ('a' ^ 'A'));
    }
    return is_nil ? 0 : XXH3_64bits(lower, length) ?: 1;
}

bool guest_hides_idling(const Wire__Guest *guest)
{
    return guest->idles_in_guest || (guest->setup && guest->setup->cpu_pm == WIRE__SWITCH__ON);
}
