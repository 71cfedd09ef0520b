/* A pulse is a measured interval with fewer figures: all that a live screen needs, in a fifth of
 * the bytes. The rest comes with the detail interval that adds several of them up.
 *
 * The table of events says how finely a pulse has each one's counts and times. Where the two differ
 * they are in rows of their own, which add up like any others. Histograms are there twice, and a
 * reader takes one kind: by guest, without halts and without a key; or by key, without a guest. */
#pragma once

#include <string.h>

#include "common/model/columns.h"

/* Adds to the last of the rows if it has this key, and else to a new one. They own their
 * histograms. */
static inline void rows_append(struct row **rows, const struct row_key *key,
                               const struct measure *measure)
{
    if (arrlen(*rows) && memcmp(&arrlast(*rows).key, key, sizeof *key) == 0) {
        measure_merge(&arrlast(*rows).measure, measure);
        return;
    }
    struct row *row = arraddnptr(*rows, 1);
    row->key = *key;
    row->measure = *measure;
    row->measure.histogram = (struct histogram){0};
    if (measure->histogram.length)
        histogram_merge(&row->measure.histogram, &measure->histogram);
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
