/* What packing and unpacking columns share. */
#pragma once

#include <zstd.h>

#include "common/model/columns.h"

enum { LAYERS = DEPTH_DETAIL + 1 };

enum column {
    EVENT,
    GUEST,
    VCPU,
    KEY,
    ROW_CLASS,
    CPU,
    PEER,
    COUNT,
    UNFINISHED,
    TIME,
    OFF_CPU,
    UNFINISHED_TIME,
    MINIMUM,
    SPREAD,
    FIRST_BUCKET,
    BUCKET_COUNT,
    ROW_COLUMNS
};

/* The numbers of the fields of Columns. Those of the rows' columns are in the order above. */
enum field_number {
    FIELD_ROWS = 1,
    FIELD_FIRST_COLUMN,
    FIELD_BUCKETS = 18,
    FIELD_PRESENT_GUEST,
    FIELD_PRESENT_VCPU,
    FIELD_GAUGE_GUEST,
    FIELD_GAUGE_KIND,
    FIELD_GAUGE_VALUE,
    FIELD_PRESENT_ABSENT,
    FIELD_GAUGE_ABSENT,
    FIELD_PEAK_GUEST,
    FIELD_PEAK_KIND,
    FIELD_PEAK_VALUE,
    FIELD_PEAK_OFFSET,
    FIELD_PRESENT_LATE,
    FIELD_PRESENT_EARLY,
    FIELD_LOAD_HOUR,
    FIELD_LOAD_KIND,
    FIELD_LOAD_MEAN,
    FIELD_LOAD_KNOWN,
    FIELD_MARKS_COMPLETED,
    FIELD_NUMBERS
};

struct columns {
    ZSTD_CCtx *compressor;
    ZSTD_DCtx *decompressor;
    uint8_t *plain;
    uint8_t *packed;
    uint64_t *unpacked[LAYERS][FIELD_NUMBERS]; /* the unpacked rows' histograms point into it */
    uint64_t *zeros;                           /* for a column that is left out */
    struct contents contents;
    size_t plain_bytes; /* these two count all layers of the last interval */
    size_t values;
};
