/* Adds closed spans to a slot's table. */
#pragma once

#include "agent/bpf/bucket.bpf.h"
#include "agent/bpf/slots.bpf.h"

enum { PROBED_CELLS = 16, LINES = 256 / LINE_BUCKETS };

/* The agent advances it at each boundary. */
__u32 epoch;

struct region {
    __u32 first;
    __u32 size;
};

static __always_inline struct region region_of(__u32 table)
{
    if (table == TABLE_EXIT)
        return (struct region){EXIT_CELLS_FIRST, EXIT_CELLS};
    if (table == TABLE_WAIT)
        return (struct region){WAIT_CELLS_FIRST, WAIT_CELLS};
    return (struct region){ACCESS_CELLS_FIRST, ACCESS_CELLS};
}

/* A key lives in its home cell or in one of those that follow. The homes of its histogram's lines
 * come right after its own, and all of it lies inside its region. */
struct address {
    __u64 key;
    __u64 home;
};

static __always_inline struct address address_of(__u32 table, __u64 key)
{
    struct region region = region_of(table);
    __u64 hash = key * 0x9e3779b97f4a7c15ULL >> 48;
    barrier_var(hash); /* in this form the verifier sees that the home is in range */
    return (struct address){key,
                            region.first + (hash * (region.size - LINES - PROBED_CELLS + 1) >> 16)};
}

/* Finds or claims a key's cell near its home. Returns SLOT_CELLS if there is no room. */
__noinline __u32 cell_search(__u32 slot_index, __u64 key, __u64 home)
{
    struct slot *slot = slot_at(slot_index);
    if (!slot || home > SLOT_CELLS - PROBED_CELLS)
        return SLOT_CELLS;
    __u64 *keys = &slot->keys[home];
#pragma unroll
    for (int step = 1; step < PROBED_CELLS; step++)
        if (keys[step] == key)
            return home + step;
#pragma nounroll
    for (int step = 0; step < PROBED_CELLS; step++)
        if (!keys[step]) {
            publish(&keys[step], key);
            return home + step;
        }
    return SLOT_CELLS;
}

static __always_inline union cell *cell_find(struct slot *slot, __u64 key, __u64 home)
{
    __u64 cell = home;
    if (!LIKELY(slot->keys[cell] == key)) {
        cell = cell_search(slot->header.index, key, cell);
        barrier_var(cell);
        if (cell >= SLOT_CELLS)
            return NULL;
    }
    union cell *found = &slot->cells[cell];
    __builtin_assume(found != NULL);
    return found;
}

/* A key without room becomes its table's overflow key, which always has a cell. */
static __always_inline struct counters *counters_find(struct slot *slot, __u32 table,
                                                      struct address *address)
{
    union cell *cell = cell_find(slot, address->key, address->home);
    if (!LIKELY(cell)) {
        *address = address_of(table, KEY_OF(table, KEY_OVERFLOW));
        publish(&slot->keys[table], address->key);
        cell = &slot->cells[table];
    }
    barrier_var(cell); /* or the compiler works the address out again for each field */
    return &cell->counters;
}

/* Eight octaves up, the buckets repeat. A table also spares branches that nothing can predict. */
static __always_inline __u64 quick_bucket_of(__u64 length_ns)
{
    if (length_ns < sizeof settings.buckets)
        return settings.buckets[length_ns];
    __u64 scaled = length_ns >> 8;
    barrier_var(scaled);
    if (LIKELY(scaled < sizeof settings.buckets))
        return settings.buckets[scaled] + 4 * 8;
    return bucket_of(length_ns);
}

static __always_inline void extremes_add(struct counters *counters, int side, __u32 now,
                                         __u64 length_ns)
{
    struct extremes *extremes = &counters->extremes[side];
    if (!LIKELY(counters->epochs[side] == now)) {
        extremes->min_ns = extremes->max_ns = length_ns;
        barrier();
        counters->epochs[side] = now;
    } else if (!LIKELY(length_ns >= extremes->min_ns)) {
        extremes->min_ns = length_ns;
    } else if (!LIKELY(length_ns <= extremes->max_ns)) {
        extremes->max_ns = length_ns;
    }
}

/* The counters are written before the histogram, and the agent reads them in the other order. So
 * whatever it finds in a histogram already has its time and its extremes. */
static __always_inline void counters_complete(struct slot *slot, struct address address,
                                              struct counters *counters, __u64 length_ns)
{
    __u32 now = *(volatile __u32 *)&epoch;
    counters->completed_ns += length_ns;
    if (now & 1)
        extremes_add(counters, 1, now, length_ns);
    else
        extremes_add(counters, 0, now, length_ns);
    slot_order_stores(slot);

    __u64 bucket = quick_bucket_of(length_ns);
    __u64 line = bucket / LINE_BUCKETS + 1;
    barrier_var(line);
    union cell *cell = cell_find(slot, address.key | line << KEY_LINE_SHIFT, address.home + line);
    if (LIKELY(cell))
        cell->buckets[bucket % LINE_BUCKETS]++;
    else
        counters->unbucketed++;
}
