/* Adds up a host's days, so that a long window reads fewer rollups. It does no I/O.
 *
 * A fortnight is a rollup of the day tier that spans up to 14 of them. It has no detail. It takes
 * only days of which the sum says all that they say apart, and ends only where one more such day
 * follows. So a query gets gaps and the latest figures from the days themselves. */
#pragma once

#include "aggregator/store/stored_rollup.h"
#include "common/base/clock.h"

/* Its buckets are counted from the Unix epoch. */
#define FORTNIGHT_NS (14 * 86400 * NS_PER_SECOND)

/* It starts as zeros. */
struct day_sum {
    struct rollup rollup;
    uint64_t host_gauges; /* a bit for each kind that its days have */
};

/* Whether the day may be added, or be the one that follows. */
bool day_sum_is_continued_by(struct day_sum *sum, struct unpacked day);
/* The day comes without its detail. */
void day_sum_add(struct day_sum *sum, struct unpacked day);
/* The loads take the place of the detail, since few queries need them. Returns false if the sum
 * would hide something. Clear `stored` in any case. */
bool day_sum_pack(struct day_sum *sum, struct stored_rollup *stored,
                    struct columns *columns);
void day_sum_clear(struct day_sum *sum);
