/* The tests that tell apart the causes of a slow disk, of drops and of the like. */
#include <math.h>
#include <string.h>

#include "aggregator/analysis/diagnosis/services.h"
#include "aggregator/analysis/diagnosis/signs.h"
#include "common/base/memory.h"

static const struct key *worst_key(const struct look *look)
{
    const struct key *worst;
    services_read(look->meter, look->step, &worst);
    return worst;
}

/* Seconds a second. Threads that merely run a lot also wait a little. */
static double starvation_of(const struct look *look, const char *role)
{
    const struct key *key = subject_key(look->guest, EVENT_THREAD, role);
    if (!key || !key_waited(key, look->step) ||
        key_waited(key, look->step) < 0.4 * key_seconds(key, look->step))
        return 0;
    return key_waited(key, look->step) / key_watched(look->meter->accounts, key, look->step);
}

/* A request waits for a thread only while that waits for a CPU. */
static bool threads_explain(const struct look *look, const struct key *disk)
{
    double in_flight =
        key_seconds(disk, look->step) / key_watched(look->meter->accounts, disk, look->step);
    double starved =
        starvation_of(look, "io") + starvation_of(look, "main") + starvation_of(look, "worker");
    return starved >= 0.4 * fmin(in_flight, 1);
}

bool is_held_before_device(const struct look *look)
{
    const struct key *disk = worst_key(look);
    return disk && disk_is_held_back(look->guest, disk, look->step) && !threads_explain(look, disk);
}

/* Neither a starved thread, nor the guest's own long queue at a device. */
bool has_no_other_cause(const struct look *look)
{
    const struct key *disk = worst_key(look);
    double own = 0;
    array_each(key, look->guest->keys)
        if (key->event == EVENT_BLOCK && key->culprit == CULPRIT_ITSELF)
            own += key_seconds(key, look->step);
    return disk && 2 * own < key_seconds(disk, look->step) && !threads_explain(look, disk);
}

/* A guest that gets any CPU at all takes some packets, unless it does not want to. */
bool host_starves_network(const struct look *look)
{
    const struct subject_guest *guest = look->guest;
    const char *role = subject_key(guest, EVENT_THREAD, "vhost") ? "vhost" : "main";
    double lost = fmax(row_figure(guest->row, FIGURE_WAIT_SHARE, look->step) +
                           row_figure(guest->row, FIGURE_BLOCKED_SHARE, look->step),
                       0) *
                  look->account->vcpus;
    double ran = fmax(row_figure(guest->row, FIGURE_GUEST_CORES, look->step), 0);
    double starved = fmax(starvation_of(look, role), 3 * lost >= ran ? lost : 0);
    bool is_total = starvation_of(look, role) >= 0.9 || (lost >= 0.9 && lost >= 9 * ran);
    return is_not_paused(look) && (takes_no_packets(look) ? is_total : starved >= 0.1);
}

bool is_not_paused(const struct look *look)
{
    return !look->account->paused;
}

bool has_swapped_memory(const struct look *look)
{
    return row_figure(look->guest->row, FIGURE_SWAPPED_BYTES, look->step) > 0;
}

/* Even a gigabit link sends all of the memory once in that time. QEMU holds the vCPUs back, by a
 * fifth at first, only when it has found that they outrun it. */
bool fails_to_converge(const struct look *look)
{
    const double bytes_a_second = 100e6;
    const double least_seconds = 120;
    const struct subject_guest *guest = look->guest;
    const struct key *migrating = subject_key(guest, EVENT_LIFE, "migrating");
    if (!migrating || subject_key(guest, EVENT_LIFE, "migrated"))
        return false;
    double seconds = key_seconds(migrating, WHOLE_WINDOW);
    return seconds >= least_seconds &&
           (row_figure(guest->row, FIGURE_BLOCKED_SHARE, look->step) >= 0.15 ||
            (guest->row->has_resident_bytes &&
             seconds >= (double)guest->row->resident_bytes / bytes_a_second));
}

static bool lacks(const struct look *look, enum event event)
{
    return !survey_has_for(look->meter->accounts->survey, event, look->guest->row, look->step);
}

bool lacks_disk_probes(const struct look *look)
{
    return lacks(look, EVENT_DISK);
}

bool lacks_block_probes(const struct look *look)
{
    return lacks(look, EVENT_BLOCK);
}

bool reaches_no_device(const struct look *look)
{
    struct traffic devices = traffic_of(look->guest, EVENT_BLOCK, look->step);
    return !lacks_block_probes(look) && !devices.requests && !devices.seconds;
}

bool vhost_is_saturated(const struct look *look)
{
    const struct key *key = subject_key(look->guest, EVENT_THREAD, "vhost");
    return key && key_seconds(key, look->step) - key_waited(key, look->step) >=
                      0.9 * look->reading->seconds;
}

bool takes_no_packets(const struct look *look)
{
    const struct key *interface = worst_key(look);
    return interface && !key_count(interface, look->step);
}
