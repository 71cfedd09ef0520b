#include "aggregator/analysis/diagnosis/services.h"

#include <math.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/memory.h"

/* What a real cost is: requests under way, seconds a second, and packets a second. An interface
 * that was never brought up drops every broadcast, so one that takes nothing needs more. */
#define LEAST_IN_FLIGHT 0.25
#define LEAST_WAIT 0.1
#define LEAST_DROPS 10
#define LEAST_DROPS_IF_DOWN 100
#define LEAST_REMOTE_BYTES 0x1p30
#define LEAST_REMOTE_CORES 0.5

/* A disk that does this much a second is working, and the guest's own queue makes it slow. */
#define BUSY_REQUESTS 1000
#define BUSY_BYTES 50e6

/* The figure is their quotient. It is zero without a real cost, and NaN if it is not known. */
struct sample {
    double amount;
    double extent;
};

static const struct sample calm = {0, 1};

static double known(const struct key *key, enum figure figure, int step)
{
    return fmax(row_figure(key->row, figure, step), 0);
}

double key_bytes(const struct key *key, int step)
{
    return known(key, FIGURE_BYTES, step);
}

static double key_drops(const struct key *key, int step)
{
    return known(key, FIGURE_DROPS, step);
}

double key_waited(const struct key *key, int step)
{
    return fmax(key_seconds(key, step) - known(key, FIGURE_CPU_NS, step) / NS_PER_SECOND, 0);
}

double key_watched(const struct accounts *accounts, const struct key *key, int step)
{
    return known(key, FIGURE_VCPU_SECONDS, step) / account_at(accounts, step)->vcpus;
}

static double mean_seconds(const struct key *key, int step)
{
    return known(key, FIGURE_MEAN_NS, step) / NS_PER_SECOND;
}

struct traffic traffic_of(const struct subject_guest *guest, enum event event, int step)
{
    struct traffic sum = {0};
    array_each(key, guest->keys)
        if (key->event == event) {
            sum.requests += key_count(key, step);
            sum.bytes += key_bytes(key, step);
            sum.seconds += key_seconds(key, step);
        }
    return sum;
}

/* Nothing says which device serves which disk, and RBD and NFS reach none. So the devices must have
 * moved all that the other disks did, and half of this one's bytes. */
bool disk_is_held_back(const struct subject_guest *guest, const struct key *disk, int step)
{
    struct traffic devices = traffic_of(guest, EVENT_BLOCK, step);
    double own = key_bytes(disk, step);
    return disk->event == EVENT_DISK && own > 0 &&
           0.9 * devices.bytes >= traffic_of(guest, EVENT_DISK, step).bytes - own / 2 &&
           devices.seconds < key_seconds(disk, step) / 4;
}

/* The guest does not wait for what the host writes back from its page cache. */
static bool is_felt(const struct subject_guest *guest, const struct key *device, double seconds,
                    int step)
{
    bool has_disks = false;
    array_each(disk, guest->keys) {
        if (disk->event != EVENT_DISK)
            continue;
        has_disks |= !isnan(row_figure(disk->row, FIGURE_COUNT, step));
        if (key_seconds(disk, step) >= LEAST_IN_FLIGHT * seconds &&
            key_seconds(disk, step) >= mean_seconds(device, step) / 4 * key_count(disk, step))
            return true;
    }
    return !has_disks;
}

/* In milliseconds. */
static struct sample sample_latency(const struct subject_guest *guest, const struct key *key,
                                    double seconds, int step)
{
    double requests = key_count(key, step);
    if (key_seconds(key, step) < LEAST_IN_FLIGHT * seconds)
        return calm;
    if (!requests || !mean_seconds(key, step))
        return (struct sample){NAN, 1};
    bool is_busy = requests / BUSY_REQUESTS + key_bytes(key, step) / BUSY_BYTES >= seconds;
    if ((is_busy && !disk_is_held_back(guest, key, step)) ||
        (key->event == EVENT_BLOCK && !is_felt(guest, key, seconds, step)))
        return calm;
    return (struct sample){1000 * mean_seconds(key, step) * requests, requests};
}

/* The time of the requests that did not end. Those that are merely under way at a step's edges
 * have up to the mean each. */
static double hung_seconds(const struct key *key, double seconds, int step)
{
    double in_flight = key_seconds(key, step) / seconds;
    return key_seconds(key, step) - (key_count(key, step) + in_flight) * mean_seconds(key, step);
}

static struct sample sample_hang(const struct subject_guest *guest, const struct key *key,
                                 double seconds, int step)
{
    (void)guest;
    return (struct sample){fmin(fmax(hung_seconds(key, seconds, step), 0), seconds), seconds};
}

static bool does_io(const struct subject_guest *guest, int step)
{
    array_each(key, guest->keys)
        if (event_kinds[key->event].moves_bytes &&
            key_count(key, step) + key_seconds(key, step) + key_drops(key, step) > 0)
            return true;
    return false;
}

/* A VMM's main thread and its workers have other jobs too, for which the guest does not wait. */
static struct sample sample_waiting(const struct subject_guest *guest, const struct key *key,
                                    double seconds, int step)
{
    bool is_for_io = strcmp(key->text, "io") == 0 || strcmp(key->text, "vhost") == 0;
    if (key_waited(key, step) < LEAST_WAIT * seconds || !(is_for_io || does_io(guest, step)))
        return calm;
    return (struct sample){key_waited(key, step), key_seconds(key, step)};
}

static struct sample sample_drops(const struct subject_guest *guest, const struct key *key,
                                  double seconds, int step)
{
    (void)guest;
    double drops = key_drops(key, step);
    double passed = key_count(key, step);
    if (drops < (passed ? LEAST_DROPS : LEAST_DROPS_IF_DOWN) * seconds)
        return calm;
    return (struct sample){drops, drops + passed};
}

static struct sample sample_memory_stall(const struct subject_guest *guest, const struct key *key,
                                         double seconds, int step)
{
    (void)key;
    return (struct sample){row_figure(guest->row, FIGURE_MEMORY_STALL, step) * seconds, seconds};
}

/* They stand in for the time that is lost, where the host does not measure that. */
static struct sample sample_swap_ins(const struct subject_guest *guest, const struct key *key,
                                     double seconds, int step)
{
    (void)key;
    if (!isnan(row_figure(guest->row, FIGURE_MEMORY_STALL, step)))
        return calm;
    return (struct sample){row_figure(guest->row, FIGURE_MAJOR_FAULTS, step), seconds};
}

static struct sample sample_remote(const struct subject_guest *guest, const struct key *key,
                                   double seconds, int step)
{
    (void)key;
    double share = 1 - row_figure(guest->row, FIGURE_LOCAL_SHARE, step);
    if (share * (double)guest->row->resident_bytes < LEAST_REMOTE_BYTES ||
        row_figure(guest->row, FIGURE_GUEST_CORES, step) < LEAST_REMOTE_CORES)
        return calm;
    return (struct sample){share * seconds, seconds};
}

static struct sample sample_time(const struct subject_guest *guest, const struct key *key,
                                 double seconds, int step)
{
    (void)guest;
    return (struct sample){fmin(key_seconds(key, step), seconds), seconds};
}

static struct sample (*const samplers[LEVEL_KINDS])(const struct subject_guest *guest,
                                                    const struct key *key, double seconds,
                                                    int step) = {
    [LEVEL_LATENCY] = sample_latency,
    [LEVEL_HANGING] = sample_hang,
    [LEVEL_THREAD_WAIT] = sample_waiting,
    [LEVEL_DROPS] = sample_drops,
    [LEVEL_MEMORY_STALL] = sample_memory_stall,
    [LEVEL_SWAP_INS] = sample_swap_ins,
    [LEVEL_REMOTE] = sample_remote,
    [LEVEL_MIGRATING] = sample_time,
};

static struct reading read_key(const struct meter *meter, const struct key *key, int step)
{
    double seconds =
        key ? key_watched(meter->accounts, key, step) : account_at(meter->accounts, step)->seconds;
    if (!seconds)
        return (struct reading){0};
    enum level level = meter->rule->level;
    struct sample sample = samplers[level](meter->accounts->subject, key, seconds, step);
    if (isnan(sample.amount))
        return (struct reading){0};
    return (struct reading){seconds, sample.amount, sample.extent,
                            level == LEVEL_MEMORY_STALL ? sample.amount : NAN, .worst_vcpu = -1};
}

static double figure_of(const struct reading *reading)
{
    return reading->seconds ? reading->amount / reading->extent : -1;
}

/* Rules of one level tell causes of the same trouble apart, and the first that knows it has it. */
static bool is_explained(const struct meter *meter, int step)
{
    for (const struct meter *rival = meter->rivals; rival < meter->rivals + meter->rival_count;
         rival++) {
        const struct rule *rule = rival->rule;
        if (rule->level != meter->rule->level ||
            rule->signals[0].row_class != meter->rule->signals[0].row_class)
            continue;
        struct reading reading = meter_read(rival, step);
        if (reading.amount > 0 && (!rival->is_raised || figure_of(&reading) >= rule->threshold) &&
            meter_passes(rival, rule->applies, &reading, step))
            return true;
    }
    return false;
}

struct reading services_read(const struct meter *meter, int step, const struct key **worst)
{
    struct reading highest =
        rule_has_signals(meter->rule) ? (struct reading){0} : read_key(meter, NULL, step);
    *worst = NULL;
    array_each(taken, meter->keys) {
        struct reading reading = read_key(meter, taken->key, step);
        if (figure_of(&reading) > figure_of(&highest)) {
            highest = reading;
            *worst = reading.amount > 0 ? taken->key : NULL;
        }
    }
    if (highest.amount > 0 && is_explained(meter, step))
        highest.amount = 0;
    return highest;
}

double services_figure_of(const struct meter *meter, const struct key *key, const int *steps)
{
    struct reading sum = {0};
    array_each(step, steps) {
        struct reading reading = read_key(meter, key, *step);
        if (reading.amount > 0)
            reading_add(&sum, reading);
    }
    return fmax(figure_of(&sum), 0);
}

/* A mean over the window says little of a slow spell, but the longest request bounds it. */
static bool key_may_fire(const struct meter *meter, const struct key *key, double threshold,
                         double part)
{
    double seconds = key_watched(meter->accounts, key, WHOLE_WINDOW);
    double longest = (double)key->row->max_ns / NS_PER_SECOND;
    switch (meter->rule->level) {
    case LEVEL_LATENCY:
        return 1000 * longest >= threshold * (1 - ROUNDING) &&
               key_seconds(key, WHOLE_WINDOW) >= part * LEAST_IN_FLIGHT * seconds;
    case LEVEL_HANGING:
        return longest >= 1 || hung_seconds(key, seconds, WHOLE_WINDOW) >= 1;
    case LEVEL_THREAD_WAIT:
        return key_waited(key, WHOLE_WINDOW) >= part * LEAST_WAIT * seconds;
    case LEVEL_DROPS:
        return key_drops(key, WHOLE_WINDOW) >= part * LEAST_DROPS * seconds;
    default:
        return key_seconds(key, WHOLE_WINDOW) >= part * threshold * seconds;
    }
}

bool services_may_fire(const struct meter *meter, const struct thresholds *thresholds, double part)
{
    const struct rule *rule = meter->rule;
    double threshold = thresholds->levels[rule - rules];
    array_each(taken, meter->keys)
        if (key_may_fire(meter, taken->key, threshold, part))
            return true;
    /* A screening does not know who keeps a device busy. */
    array_each(key, meter->accounts->subject->keys)
        if (rule->signals[0].culprit && key->event == EVENT_BLOCK &&
            key_may_fire(meter, key, threshold, part))
            return true;
    if (rule_has_signals(rule) || !services_are_reported(rule, meter->accounts->subject->row))
        return false;
    struct reading reading = read_key(meter, NULL, WHOLE_WINDOW);
    /* Remote memory is a level, of which the window has the last. */
    return figure_of(&reading) >= (rule->level == LEVEL_REMOTE ? 1 - ROUNDING : part) * threshold;
}

bool services_are_reported(const struct rule *rule, const Wire__Row *guest)
{
    return rule->level == LEVEL_REMOTE     ? guest->has_local_share
           : rule->level == LEVEL_SWAP_INS ? guest->has_swapped_bytes && guest->has_major_faults
                                           : guest->has_memory_stall_cores;
}
