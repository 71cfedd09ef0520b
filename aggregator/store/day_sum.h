/* Adds up a host's days, so that a long window reads fewer rollups. It does no I/O.
 *
 * A day sum is a rollup of the day tier that spans several. It has no detail, and of the guests'
 * facts only their names and labels. It takes only days of which the sum says all that they say
 * apart, and ends only where one more such day follows. So a query gets gaps and the latest figures
 * from the days themselves. */
#pragma once

#include "aggregator/store/stored_rollup.h"
#include "common/model/ranking.h"

/* It starts as zeros. */
struct day_sum {
    struct rollup rollup;
    uint64_t host_gauges; /* a bit for each kind that its days have */
};

/* Returns whether the day continues the sum, and then adds it unless it only follows. The day
 * comes without its detail. */
bool day_sum_offer(struct day_sum *sum, struct unpacked day, bool only_follows);
void day_sum_clear(struct day_sum *sum);

/* The loads take the place of the detail, since few queries need them. */
struct stored_day_sum {
    struct stored_rollup rollup;
    uint8_t *totals; /* sealed, or NULL if its guests cannot be ranked */
};

/* Returns false if the sum would hide something. Clear `stored` in any case. */
bool day_sum_pack(struct day_sum *sum, struct stored_day_sum *stored, struct columns *columns);
void stored_day_sum_clear(struct stored_day_sum *stored);
/* Replaces a growable array's content. Returns false if they are damaged. */
bool day_sum_read_totals(struct bytes sealed, struct guest_total **totals);
