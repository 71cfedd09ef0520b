/* Histograms of durations, with four buckets an octave. The edges are part of the stream format:
 * buckets 0 to 3 hold those values, and bucket 4(k-1)+j starts at (4+j) * 2^(k-2). A bucket's
 * middle is within 12.5% of anything in it. */
#pragma once

#include <stdint.h>

enum { HISTOGRAM_BUCKETS = 252 };

/* Only the range that is in use takes memory. */
struct histogram {
    uint64_t *counts;
    uint32_t first;
    uint32_t length;
};

uint32_t histogram_bucket(uint64_t value_ns);
uint64_t histogram_bucket_start(uint32_t bucket);

void histogram_add(struct histogram *histogram, uint32_t bucket, uint64_t count);
void histogram_merge(struct histogram *into, const struct histogram *from);
uint64_t histogram_total(const struct histogram *histogram);
/* The middle of the bucket that holds the value of that nearest rank; 0 if there are none. */
uint64_t histogram_percentile(const struct histogram *histogram, unsigned percent);
void histogram_clear(struct histogram *histogram);

/* A sum that sticks at the maximum, so that no peer's numbers can wrap another's. */
static inline uint64_t saturating_add(uint64_t left, uint64_t right)
{
    uint64_t sum;
    return __builtin_add_overflow(left, right, &sum) ? UINT64_MAX : sum;
}
