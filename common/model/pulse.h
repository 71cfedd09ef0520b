/* A pulse is a measured interval with fewer figures: all that a live screen needs, in a fifth of
 * the bytes. The rest comes with the detail interval that adds several of them up.
 *
 * The table of events says how finely a pulse has each one's counts and times. Where the two differ
 * they are in rows of their own, which add up like any others. Histograms are there twice, and a
 * reader takes one kind: by guest, without halts and without a key; or by key, without a guest. */
#pragma once

#include <string.h>

#include "common/model/columns.h"

/* Adds these parts of a measure to the last of the rows if it has this key, and else to a new one.
 * They own their histograms. */
__attribute__((always_inline)) static inline void rows_append(struct row **rows,
                                                              const struct row_key *key,
                                                              const struct measure *measure,
                                                              unsigned parts)
{
    struct row *last = arrlen(*rows) ? &arrlast(*rows) : NULL;
    if (!last || last->key.vcpu != key->vcpu || memcmp(&last->key, key, sizeof *key) != 0) {
        last = arraddnptr(*rows, 1);
        last->key = *key;
        last->measure = measure_only(measure, parts & ~MEASURE_HISTOGRAM);
        parts &= MEASURE_HISTOGRAM;
    }
    if (parts & MEASURE_TIMES) {
        struct measure only = measure_only(measure, parts);
        measure_merge(&last->measure, &only);
        return;
    }
    if (parts & MEASURE_COUNT)
        last->measure.count = saturating_add(last->measure.count, measure->count);
    if (parts & MEASURE_HISTOGRAM && measure->histogram.length)
        histogram_merge(&last->measure.histogram, &measure->histogram);
}

/* Takes rows in the order of rows_sort(). Returns a growable array that owns its histograms. */
struct row *pulse_rows(const struct row *rows, size_t guest_count);

/* Turns a pulse whose detail interval will never come into an interval that stands alone. It keeps
 * the counts, the sums of times and the gauges, and borrows the gap, which it fills in, and the
 * columns' result. Fails if the pulse is malformed. */
bool pulse_stand_alone(struct interval *pulse, struct columns *columns, Wire__Gap **gap,
                       struct error *error);

/* The parts of an event's measures that pulses lack, for one who tells these things apart. */
unsigned pulse_lacks(uint32_t event, bool by_vcpu, bool by_guest_and_key);

/* Which of the two kinds the histogram of a pulse's row is. */
static inline bool pulse_histogram_is_by_key(const struct row *row)
{
    return row->key.key != NONE;
}
