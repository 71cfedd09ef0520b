/* The one kind of measurement. Rows merge in any order, so vCPU to guest to fleet and second to
 * hour are the same operation. */
#pragma once

#include "common/model/event.h"
#include "common/model/histogram.h"

/* In a row_key: this row is not about any one guest, vCPU, key, CPU or peer. */
#define NONE UINT32_MAX

/* `guest` and `peer` index the interval's guests, and `key` its keys. */
struct row_key {
    uint32_t event;
    uint32_t guest;
    uint32_t vcpu;
    uint32_t key;
    uint32_t row_class;
    uint32_t cpu;
    uint32_t peer;
};

/* A key with no class, CPU or peer. */
struct row_key row_key_of(enum event event, uint32_t guest, uint32_t vcpu, uint32_t key);

/* A span, such as the handling of an exit, is counted in the interval where it begins, charges
 * its time to every interval that it covers, and is completed in the one where it ends. */
struct measure {
    uint64_t count;
    uint64_t time_ns;
    uint64_t cpu_ns; /* the part of time_ns spent on a CPU */

    /* About the whole lengths of the completed spans. */
    uint64_t completed;
    uint64_t completed_ns;
    uint64_t min_ns;
    uint64_t max_ns;
    /* Percentiles are known only if it holds exactly `completed` spans. It may have been moved to
     * a row without a vCPU, which then holds nothing else. */
    struct histogram histogram;
};

struct row {
    struct row_key key;
    struct measure measure;
};

enum measure_part {
    MEASURE_COUNT = 1 << 0,
    MEASURE_TIMES = 1 << 1, /* all that is neither of the others */
    MEASURE_HISTOGRAM = 1 << 2,
    MEASURE_ALL = MEASURE_COUNT | MEASURE_TIMES | MEASURE_HISTOGRAM,
};

/* The other parts are zeros. It borrows the histogram. */
static inline struct measure measure_only(const struct measure *measure, unsigned parts)
{
    struct measure only = parts & MEASURE_TIMES ? *measure : (struct measure){0};
    only.count = parts & MEASURE_COUNT ? measure->count : 0;
    only.histogram = parts & MEASURE_HISTOGRAM ? measure->histogram : (struct histogram){0};
    return only;
}

/* Notes the end of a span. It leaves count, time_ns and cpu_ns alone. */
void measure_complete(struct measure *measure, uint64_t length_ns);
void measure_merge(struct measure *into, const struct measure *from);

static inline bool measure_is_empty(const struct measure *measure)
{
    return !measure->count && !measure->time_ns && !measure->completed &&
           !measure->histogram.length;
}

/* Returns false if it is not known. The result lies between min_ns and max_ns. */
bool measure_percentile(const struct measure *measure, unsigned percent, uint64_t *value_ns);
void measure_clear(struct measure *measure);

/* An empty row does not, but for a tracepoint's without a guest: "watched, and did not fire". */
bool row_says_something(const struct row *row);
/* Orders a growable array so that like rows are side by side, which compresses best. Exits come
 * first. */
void rows_sort(struct row *rows);
