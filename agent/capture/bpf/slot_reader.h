/* Turns a slot's ever-growing counters into what happened during one interval, while the kernel
 * goes on writing them. agent/bpf/slot.h describes the slot. */
#pragma once

#include "agent/bpf/slot.h"
#include "agent/capture/method.h"

/* The part of an open span that earlier intervals were already given. */
struct advance {
    struct span span;
    bool given;
    uint64_t time_ns;
    uint64_t cpu_ns;
};

struct cell_totals {
    struct sums sums;
    uint32_t untimed;
    uint32_t unbucketed;
};

union totals {
    struct cell_totals cell;
    struct line line;
    uint8_t next_free; /* a place */
};

/* What a slot held at the last reading. It starts as zeros, with the slot. */
struct slot_reader {
    uint32_t readings;
    /* A vCPU uses few of its cells and lines, and only those have totals. A place is an index of
     * `totals` plus one, or zero for none. */
    uint8_t cell_places[SLOT_CELLS];
    uint8_t line_places[SLOT_LINES];
    uint8_t first_free;
    uint8_t total_count;
    union totals *totals;
    struct advance advances[SPAN_COUNT];
    uint64_t ledger_ns[STATE_COUNT];
    uint64_t missed;
};

struct keyed_measure {
    uint64_t key; /* a cell's */
    struct measure measure;
};

/* It can be used again and again. It starts as zeros. */
struct slot_reading {
    struct slot copy; /* of its header, and of the cells and lines that are used */
    uint8_t used[SLOT_CELLS];
    size_t used_count;
    /* Each cell's lines form a list, which SLOT_LINES ends. */
    uint8_t first_lines[SLOT_CELLS];
    uint8_t next_lines[SLOT_LINES];
    struct keyed_measure *measures;                  /* a key may have several, which add up */
    uint64_t buckets[SLOT_CELLS][32 * LINE_BUCKETS]; /* of those */
    uint64_t ledger_ns[STATE_COUNT];
    uint64_t missed;
};

struct slot_moment {
    struct boundary boundary;
    bool timing;
    bool sched;
    bool (*is_undecided)(const void *context, uint32_t code); /* see trace_keys_is_undecided() */
    const void *context;
};

/* Also retires and frees idle cells and lines. Returns false, and subtracts nothing, if a probe
 * stays stuck in the middle of a write; the next reading then has it all. */
bool slot_read(struct slot_reader *reader, struct slot *slot, struct slot_moment moment,
               struct slot_reading *reading);

void slot_reader_clear(struct slot_reader *reader);
void slot_reading_clear(struct slot_reading *reading);
