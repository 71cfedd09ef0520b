/* Consecutive intervals of one host, summed in memory and never packed. It is a rollup of exits and
 * the ledger with less in it: a guest's exits have only counts by key, and their times are in two
 * rows without a key, one for halts and one for the rest. It also has what no rollup does: the
 * counts of each interval, for series. A guest whose facts changed is in it once for each. */
#pragma once

#include "common/model/columns.h"
#include "common/model/state.h"

/* In place of absent_ns: the interval lists no vCPU of the guest, not even an unknown one. */
#define PRESENCE_NOT_LISTED UINT64_MAX

/* One of the intervals. */
struct beat {
    int64_t start_ns;
    uint64_t duration_ns;
    uint64_t covered_ns;
};

struct last_reading {
    uint64_t value;
    int64_t end_ns;          /* of its interval */
    double resident_byte_ns; /* for resident memory: all readings, times how long each held */
};

/* What a digest's first guest stands for, if it is its host's pool. It then has one vCPU. */
struct pooled {
    uint32_t guests;
    uint32_t vcpus;
};

/* Of a guest's exits; the times leave halts out. */
struct exit_sums {
    uint64_t count;
    uint64_t time_ns;
    uint64_t cpu_ns;
    uint64_t covered_ns;
};

/* What guests are ranked by. */
struct guest_sums {
    struct exit_sums whole;
    struct exit_sums latest; /* of its host's last interval */
    uint64_t state_ns[STATE_COUNT];
    uint32_t vcpus;
};

struct digest_view {
    struct pooled pooled;
    struct interval interval;
    struct contents contents;
    struct last_reading *last_readings; /* beside the gauges */
    const struct beat *beats;
    size_t beat_count;
    /* Beside the rows and the host rows: NULL, or a count for each beat. All of a guest's are
     * beside one of its rows without a key. */
    const uint32_t **row_counts;
    const uint32_t **host_row_counts;
};
