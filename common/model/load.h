/* A host's load, hour by hour: what a rollup keeps of the daily cycle that its sums smooth over.
 * With it, a capacity plan reads one rollup a day in place of twenty-four. */
#pragma once

#include "common/model/columns.h"

/* Their numbers are part of the stream format. */
enum load_kind {
    LOAD_BUSY_CORES,
    LOAD_MEMORY_USED_BYTES,
    LOAD_WAIT_CORES,
    LOAD_VCPUS,
    LOAD_GUEST_CORES,
    LOAD_EXIT_CORES,
    LOAD_ALLOCATED_BYTES,
    LOAD_COUNT
};

/* Replaces a growable array's content by a rollup's loads, or by another interval's own. */
void loads_find(const struct interval *interval, const struct contents *contents,
                struct load **loads);
/* The moment that stands for it, as its middle does for an interval. */
int64_t load_time_ns(const struct load *load, const struct interval *interval);

/* Loads of one kind, weighted by time. It starts as zeros. */
struct load_sum {
    double weighted;
    uint64_t known_ns;
};

static inline void load_sum_add(struct load_sum *sum, const struct load *load)
{
    sum->weighted += (double)load->mean * (double)load->known_ns;
    sum->known_ns = saturating_add(sum->known_ns, load->known_ns);
}

/* Sets the load's mean and time. */
void load_sum_store(const struct load_sum *sum, struct load *load);
/* In cores, bytes or vCPUs; NaN if nothing was added. */
static inline double load_sum_mean(const struct load_sum *sum, enum load_kind kind)
{
    double unit = kind == LOAD_MEMORY_USED_BYTES || kind == LOAD_ALLOCATED_BYTES ? 1 : 1e9;
    return sum->weighted / (double)sum->known_ns / unit;
}
