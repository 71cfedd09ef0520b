/* What one host measured during one span of time. */
#pragma once

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/model/tier.h"
#include "proto/interval.pb-c.h"

/* Limits of the format, each far above real use. */
enum {
    LIMIT_TEXT_BYTES = 1024, /* a name, a fact or a label */
    LIMIT_KEY_BYTES = 8192,  /* a key may be a call chain */
    LIMIT_LABELS = 64,
    LIMIT_INTERVAL_GUESTS = 16384,
    LIMIT_INTERVAL_KEYS = 65536,
    LIMIT_INTERVAL_GAPS = 64,
    LIMIT_INTERVAL_ROWS = 262144,
    LIMIT_ROLLUP_ROWS = 393216,
    LIMIT_VALUES = 12 << 20,        /* in all columns of one interval */
    LIMIT_COLUMNS_BYTES = 16 << 20, /* decompressed */
    LIMIT_PULSES = 64,              /* of one detail interval */
    LIMIT_PULSES_BYTES = 8 << 20,
};

/* What a rolled-up interval has besides; see Rollup in interval.proto. Whoever reads one for a
 * query may leave out the layers that the query does not need. */
struct rolled {
    enum tier tier;   /* TIER_SECOND if the interval is as it was measured */
    uint64_t further; /* also of a detail interval, and of a gap that stands for several */
    uint64_t longest_ns;
    struct bytes summary;
    struct bytes detail;
};

/* How many of a rolled-up interval's layers are read. */
enum depth { DEPTH_SUMMARY, DEPTH_GUESTS, DEPTH_DETAIL };

/* A view: whoever hands one out owns all that it points to, and says for how long. To keep an
 * interval, write it to a stream. The rows stay packed until columns_unpack(), so passing an
 * interval on costs next to nothing. */
struct interval {
    const Wire__Host *host;
    uint64_t run;
    uint64_t sequence;
    int64_t start_ns;
    uint64_t duration_ns;
    uint32_t probes; /* none: nothing was measured, and the interval only declares its gaps */
    uint32_t events_missing; /* bit N: `enum event` N is unknown although its probe set was on */
    const Wire__Guest *const *guests;
    size_t guest_count;
    const char *const *keys;
    size_t key_count;
    Wire__Gap **gaps;
    size_t gap_count;
    struct bytes columns;
    struct rolled rolled;
    /* If set, it takes the place of the columns: a capture has not packed them yet, or an archive
     * has added rows up as grain.h says. Such an interval cannot be written to a stream. */
    const struct contents *contents;
    /* A detail interval has one for each sequence number; see pulse.h. Take them with
     * interval_pulse(). It is NULL where an archive has left them out. */
    const struct interval *pulses;
    uint32_t pulse_number; /* of a pulse: its place among those, from one */
    /* If it is not zero, intervals of one source with the same cast have the same facts and guests,
     * in the same order. It is not part of the format. */
    int64_t cast;
    bool is_ranked; /* its store has counted it in the query's ranking; see ranking.h */
};

static inline int64_t interval_end_ns(const struct interval *interval)
{
    return interval->start_ns + (int64_t)interval->duration_ns;
}

/* Up to the year 2116, so that times and their differences never overflow. */
#define LATEST_NS (INT64_C(1) << 62)
/* An interval that has not arrived so long after its end is late. */
#define DELIVERY_NS (3 * NS_PER_SECOND)

/* Starts are on the wall clock and durations on the monotonic one, so neighbours do not quite meet.
 */
#define SEAM_NS (200 * NS_PER_MS)

static inline bool intervals_touch(int64_t end_ns, int64_t next_start_ns)
{
    return llabs(next_start_ns - end_ns) <= SEAM_NS;
}

/* An interval belongs to the window, and to the minute, hour and day, that hold its middle. */
static inline int64_t interval_middle_ns(const struct interval *interval)
{
    return interval->start_ns + (int64_t)(interval->duration_ns / 2);
}

static inline uint64_t interval_last_sequence(const struct interval *interval)
{
    return interval->sequence + interval->rolled.further;
}

/* Whether it adds up several that were measured: as a rollup, or as a detail interval. */
static inline bool interval_is_sum(const struct interval *interval)
{
    return interval->rolled.tier || (interval->probes && interval->rolled.further);
}

static inline size_t interval_pulse_count(const struct interval *interval)
{
    return interval->pulses ? interval->rolled.further + 1 : 0;
}

/* The length of the longest interval that was measured for it. Pulses are taken to be alike. */
static inline uint64_t interval_longest_ns(const struct interval *interval)
{
    if (interval->rolled.tier)
        return interval->rolled.longest_ns;
    return (interval->duration_ns - 1) / (interval->probes ? interval->rolled.further + 1 : 1) + 1;
}

static inline bool interval_has_cast(const struct interval *interval, int64_t cast)
{
    return cast && interval->cast == cast;
}

/* It has the host and the dates of the interval, which may have changed since it was made. */
struct interval interval_pulse(const struct interval *interval, size_t index);
/* The bytes of its columns and of its pulses'. */
size_t interval_packed_bytes(const struct interval *interval);

/* The time in which its capture ran. */
uint64_t interval_covered_ns(const struct interval *interval);
/* Whether a part of the event was measured; `needed` is one of the masks of its event_kind. */
bool interval_measures(const struct interval *interval, uint32_t event, uint32_t needed);
/* The same span and identity, with nothing measured and one gap, which it borrows. */
struct interval interval_as_gap(const struct interval *interval, Wire__Gap **gap);

/* Each sets all but the host, guests and keys, and borrows from its source. */
struct interval interval_of_message(const Wire__Interval *message);
void interval_to_message(const struct interval *interval, Wire__Interval *message,
                         Wire__Rollup *rollup);

/* Tells one life of a guest from every other in the fleet. It is stored in archives, and not 0. */
uint64_t guest_incarnation(const char *host_name, const Wire__Host *host, const Wire__Guest *guest);
/* The same in two steps, for many guests of one host. */
uint64_t host_boot_hash(const char *host_name, const Wire__Host *host);
uint64_t guest_incarnation_in(uint64_t boot_hash, const Wire__Guest *guest);
/* Blind to letter case. It is zero if the UUID links nothing. Equal hashes must cost only time. */
uint64_t guest_uuid_hash(const char *uuid);
/* Whether it idles without an exit, so that nothing tells its idle time from its work. */
bool guest_hides_idling(const Wire__Guest *guest);
