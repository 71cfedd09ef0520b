/* Turns measured intervals into pulses, and adds them up into a detail interval. It does no I/O.
 *
 * A detail interval ends on a multiple of its length, and early wherever a rollup would end. Some
 * intervals are no pulses, and go as they are: the first of a run, so that a new host is in the
 * archive at once, and those with gaps or close-up probe sets, which keep their own times. */
#pragma once

#include "common/model/rollup.h"

/* It starts as zeros, and its owner sets the first field. With zero it takes nothing. */
struct pulser {
    int64_t length_ns; /* of a detail interval; it divides a minute */

    struct rollup sums;
    struct interval *pulses; /* a growable array, which owns their lists and columns */
    size_t bytes;
    int64_t cast; /* of the last pulse */
    struct columns *columns;
};

static inline bool pulser_is_empty(const struct pulser *pulser)
{
    return !arrlen(pulser->pulses);
}

/* Whether an interval, which must have its contents, can be the next pulse. If not, finish what
 * there is, and ask again. */
bool pulser_takes(struct pulser *pulser, const struct interval *interval);
void pulser_add(struct pulser *pulser, const struct interval *interval);
/* Whether the last pulse ends the detail interval. */
bool pulser_is_due(const struct pulser *pulser);

/* Each returns the detail interval so far, with its pulses, until the pulser changes. The first
 * has no columns. After the second, only pulser_empty() may follow. */
struct interval pulser_view(const struct pulser *pulser);
struct interval pulser_finish(struct pulser *pulser);
void pulser_empty(struct pulser *pulser);

/* Gives an interval that is no pulse its columns, which are valid until the next call. */
void pulser_pack_whole(struct pulser *pulser, struct interval *interval);
void pulser_clear(struct pulser *pulser);
