/* What `top` needs of some consecutive intervals of one host: exits by reason for the host, and by
 * guest their counts, times and one histogram, the ledger and gauges. Its sums are exact. It does
 * no I/O.
 *
 * A query of a large fleet waits mostly for memory, so a digest is one allocation of dense arrays,
 * with counts in 32 bits. Digests that would overflow those stay apart. */
#pragma once

#include "aggregator/query/digest_view.h"
#include "aggregator/recent/cast.h"
#include "common/model/state.h"

enum { DIGEST_KEY_BYTES = 60 };

struct reason {
    struct reason_name {
        char key[DIGEST_KEY_BYTES]; /* padded with zeros */
        uint32_t row_class;
    } name;
    struct measure measure;
};

struct gauge_reading {
    uint64_t value;
    uint64_t known_ns;
    int64_t end_ns; /* of the last interval that had it */
};

/* A guest's. Its measures count nothing: that is done by reason. */
struct share {
    uint64_t state_ns[STATE_COUNT];
    struct measure work;
    struct measure halts;
    uint32_t first_beat; /* it was there from this one */
    uint32_t end_beat;
    double resident_byte_ns;
};

struct digest_shape {
    size_t guests;
    size_t reasons;
    size_t beats;
    size_t gaps;
    uint32_t guest_gauges; /* a bit for each kind that some guest has */
    uint32_t first_bucket;
    uint32_t end_bucket;
};

static inline void digest_shape_cover(struct digest_shape *shape, uint32_t first, uint32_t end)
{
    if (!shape->end_bucket || first < shape->first_bucket)
        shape->first_bucket = first;
    if (end > shape->end_bucket)
        shape->end_bucket = end;
}

/* A line is a guest or, after all of those, a reason. No measure has a histogram of its own. */
struct digest {
    atomic_uint uses;
    bool has_comings;     /* some guest was not there all the time */
    struct interval head; /* without names, gaps or columns */
    struct cast *cast;
    struct digest_shape shape;
    size_t bytes;                             /* without the cast */
    uint64_t weight;                          /* no less than any of its counts */
    struct gauge_reading gauges[GAUGE_COUNT]; /* the host's own, then the sums of its guests' */
    uint64_t last_available_bytes;            /* that gauge has the mean */
    double resident_byte_ns;                  /* its guests' resident memory, times how long */
    uint64_t state_ns[STATE_COUNT];           /* of all its guests */
    struct beat *beats;
    Wire__Gap *gaps;
    struct reason *reasons;
    struct share *shares;
    struct gauge_reading *readings; /* by kind, of those that guests have, then by guest */
    uint32_t *counts;               /* by reason, then by guest */
    uint32_t *beat_counts;          /* by line, then by beat */
    uint32_t *buckets;              /* by line, then by bucket; a guest's leave halts out */
};

static inline uint32_t *digest_buckets(const struct digest *digest, size_t line)
{
    return digest->buckets + line * (digest->shape.end_bucket - digest->shape.first_bucket);
}

/* The guests' readings of a gauge, or NULL if none has it. */
static inline struct gauge_reading *digest_readings(const struct digest *digest, uint32_t kind)
{
    uint32_t kinds = digest->shape.guest_gauges;
    size_t before = __builtin_popcount(kinds & ((1U << kind) - 1));
    return kinds & 1U << kind ? digest->readings + before * digest->shape.guests : NULL;
}

/* Returns NULL if the interval has too many reasons, stands for several, or has anything that a
 * digest would change. Contents may be NULL, and so may the cast of the host's last digest. */
struct digest *digest_new(const struct interval *interval, const struct contents *contents,
                          struct cast *last);
/* All zeros but for the head, and without a cast. */
struct digest *digest_allocate(const struct interval *head, struct digest_shape shape);
void digest_release(struct digest *digest);
/* Each of a growable array, and the array. */
void digests_release(struct digest ***digests);

/* The functions below need a cast that is adopted. */

/* How many from the front can be summed, which is at least one. */
size_t digests_summable(struct digest *const *digests, size_t count);
struct digest *digests_sum(struct digest *const *digests, size_t count);
/* The same, for digests of one cast and with no comings: each of its guests has a line of
 * `fewer`, and line zero is the pool of many. The guests' gauges are left out. */
struct digest *digests_pool(struct digest *const *digests, size_t count, struct cast *fewer,
                            const uint32_t *lines);

/* Holds a view's arrays from one digest to the next. It starts as zeros. */
struct digest_show {
    struct digest_view view;
    const char **keys;
    Wire__Gap **gaps;
    uint64_t *buckets;
};

/* The view borrows from the digest, and is valid until the next call. */
const struct digest_view *digest_show(struct digest_show *show, const struct digest *digest);
/* Only the host and the guests. */
struct interval digest_names(const struct digest *digest);
void digest_show_clear(struct digest_show *show);
