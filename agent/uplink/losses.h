/* The intervals that the spool gave up, until the aggregator has acknowledged hearing of them.
 *
 * A loss is a stretch of consecutive intervals of one run. It travels as an interval with no
 * probes and a SPOOL_DROPPED gap, which has the first one's sequence number and the run
 * `run ^ LOSS_RUN_MASK`. So it never takes the place of real data, and declaring it twice changes
 * nothing. For the same reason a loss may grow only as long as it has never been sent. */
#pragma once

#include "agent/uplink/segment.h"
#include "common/model/builder.h"

#define LOSS_RUN_MASK UINT64_C(0x6c6f73746c6f7374)

struct loss {
    Wire__Host *host;
    struct entry stretch; /* the first interval's identity, and the times of all */
    uint64_t count;
    bool may_grow;
};

/* It starts as zeros. */
struct losses {
    struct loss *list;
    bool changed; /* since the owner last saved it */
    struct builder *builder;
};

void losses_add(struct losses *losses, const Wire__Host *host, const struct entry *entry);
bool losses_cover(const struct losses *losses, const struct entry *entry);

/* Marks the next waiting loss as sent. The interval is valid until the next call. */
bool losses_take(struct losses *losses, uint64_t now_ns, struct interval *interval);
/* Forgets the sent ones in the range, and returns how many they were. */
size_t losses_acknowledge(struct losses *losses, const Wire__Acknowledgement *range);

/* As a file, they are a stream of their intervals. The caller frees the buffer. */
uint8_t *losses_encode(struct losses *losses);
void losses_decode(struct losses *losses, struct salvage *file);
void losses_clear(struct losses *losses);
