/* The worst second: what a rollup keeps of the moments that its sums smooth over. */
#pragma once

#include "common/model/columns.h"

/* Their numbers are part of the stream format. Counts and times are those of one second. */
enum peak_kind {
    /* Of a guest, and of the host. */
    PEAK_EXITS,
    PEAK_WAIT_NS,
    PEAK_BLOCKED_NS,
    PEAK_GUEST_NS,
    /* Of the host alone. */
    PEAK_EXIT_CPU_NS,
    PEAK_BUSY_NS,
    PEAK_MEMORY_USED_BYTES,
    PEAK_VCPUS,
    PEAK_COUNT
};

/* Replaces a growable array's content by a rollup's peaks, or by another interval's own figures.
 * An interval of less than half a second has none, since a burst would pass for a whole second. */
void peaks_find(const struct interval *interval, const struct contents *contents,
                struct peak **peaks);
/* Appends the figures of an interval that is no rollup, however short it is. */
void peaks_find_own(const struct interval *interval, const struct contents *contents,
                    struct peak **peaks);

/* A peak with its own time. It starts as zeros. */
struct summit {
    bool known;
    uint64_t value;
    int64_t at_ns;
};

struct summit summit_of(const struct interval *interval, const struct peak *peak);
/* Of equal ones the earliest stays, so the order in which they come makes no difference. */
void summit_merge(struct summit *into, struct summit from);
