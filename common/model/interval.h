/* What one host measured during one span of time. */
#pragma once

#include "common/base/memory.h"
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
    LIMIT_COLUMNS_BYTES = 16 << 20, /* decompressed */
};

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
};

static inline int64_t interval_end_ns(const struct interval *interval)
{
    return interval->start_ns + (int64_t)interval->duration_ns;
}
