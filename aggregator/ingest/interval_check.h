/* What an interval costs the aggregator. A few bytes on the wire can refer to many names and unpack
 * to many rows, so the wire is no measure of that. */
#pragma once

#include "common/model/columns.h"

/* With what a block holds before it, this stays within the limits of a stream. */
enum { LIMIT_STORED_BYTES = 14 << 20 };

/* The host and guests that passed last. It starts as zeros. */
struct checked_cast {
    int64_t cast;
    size_t bytes;
};

/* Unpacks the interval, and fails also if it could not be read back from a block. Either way it
 * adds the work that the interval makes to `*work_bytes`. */
const struct contents *interval_check(const struct interval *interval, struct columns *columns,
                                      struct checked_cast *checked, uint64_t *work_bytes,
                                      struct error *error);

enum {
    RECEIVED_BYTE_WORK_BYTES = 8,
    FRAME_WORK_BYTES = 4 << 10,
    INTERVAL_WORK_BYTES = 16 << 10,
    BLOCK_WORK_BYTES = 128 << 10, /* it is indexed, and may become three rollups */
    SURVEY_WORK_BYTES = 1 << 10,  /* for each host, to tell a query how it stands */
};
