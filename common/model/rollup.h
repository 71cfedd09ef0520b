/* Merges consecutive intervals into one that is longer. It does no I/O.
 *
 * A rollup ends wherever an interval could not go on: at a silence, a restart, a change of probes,
 * of the host's facts or of a guest's name, and at the edge of its tier's bucket. So gaps, coverage
 * and facts are as exact in every tier as they were in the seconds. */
#pragma once

#include "common/model/load.h"
#include "common/model/peaks.h"
#include "common/model/reducer.h"

/* An interval with its contents, both borrowed. */
struct unpacked {
    const struct interval *interval;
    const struct contents *contents;
};

/* The owner sets the tier, and leaves the rest as zeros. With TIER_SECOND it is a detail interval,
 * which keeps every row, and the owner sets the length of its bucket too. */
struct rollup {
    enum tier tier;
    int64_t length_ns;
    struct interval interval; /* without a host while it is empty */
    struct reducer sums;
    struct reducer host_sums; /* its rows are the host rows */
    struct contents view;

    uint8_t *host_encoding;
    struct intern_table guest_encodings;
    struct stay *stays; /* beside the vCPUs */
    /* Each numbers one array of the contents, and the sums beside it. */
    struct intern_table gauge_numbers;
    struct gauge_total *gauge_totals;
    struct intern_table peak_numbers;
    struct summit *summits;
    struct intern_table load_numbers;
    struct load_sum *load_sums;
    /* Where to look first. */
    uint32_t last_row;
    uint32_t last_histogram;
    uint32_t last_host_row;
};

/* Whether the interval goes on where the rollup ends. Any does if that is empty. */
bool rollup_continues(const struct rollup *rollup, const struct interval *interval);
/* Whether it does, and fits. For that the rollup may fold its rare keys. */
bool rollup_make_room(struct rollup *rollup, struct unpacked added);
void rollup_fold_rare_keys(struct rollup *rollup);
/* The interval may itself be a rollup, with all its layers. */
void rollup_add(struct rollup *rollup, struct unpacked added);
/* All that was added, with no key folded but for room. It is valid until the rollup changes. */
struct unpacked rollup_view(struct rollup *rollup);
/* Empties it, and keeps the tier. */
void rollup_clear(struct rollup *rollup);
