/* One interval's measures, by raw key, for the fold's own files. Keys are spelled, and guests and
 * vCPUs looked up, only once an interval. */
#pragma once

#include "common/base/intern_table.h"
#include "common/model/builder.h"
#include "common/samples/culprit.h"
#include "common/samples/decoder.h"
#include "common/samples/keys.h"

struct process;
struct thread;

/* What ran while a vCPU waited. With the pid NONE the name is a key, or empty if it is not known.
 */
struct culprit {
    uint32_t pid;
    char name[sizeof KEY_THROTTLING];
};

struct cell_key {
    const struct thread *thread; /* NULL for the idle task and tasks outside the pid namespace */
    uint64_t value;              /* or the number of a tracepoint, a state or a culprit */
    uint32_t vcpu;               /* NONE: the number that the thread turns out to have */
    uint8_t event;
    uint8_t flag; /* as in trace_event.h */
    bool saw_mmio;
    bool overflowed;
};

struct cell {
    struct cell_key key;
    struct measure measure;
};

enum { RECENT_CELL_BITS = 12 };

/* It starts as zeros. */
struct cells {
    struct cell *all;
    struct intern_table numbers;
    uint32_t recent[1 << RECENT_CELL_BITS]; /* guesses at numbers, which spare most lookups */
    struct intern_table guest_keys;
    struct intern_table allowances;
    uint32_t *keys_used; /* beside the allowances */
    struct intern_table culprits;
    struct measure homeless;
};

/* The measure to add to, valid until the next call. Past a guest's bound on keys it is that of
 * KEY_OTHER, and past the bound on all rows one that becomes a gap. */
struct measure *cells_look_up(struct cells *cells, struct cell_key key, uint32_t *number);

/* The same, mostly without a call. The key was just written field by field, and reading it as whole
 * words would stall the CPU. memcmp() does that, and so does the compiler for a row of `!=`. */
static inline struct measure *cells_measure(struct cells *cells, const struct cell_key *key)
{
    uint64_t mixed =
        ((uintptr_t)key->thread + key->event) * GOLDEN_RATIO + key->value * 2 + key->flag;
    uint32_t *guess = &cells->recent[mixed * GOLDEN_RATIO >> (64 - RECENT_CELL_BITS)];
    if (UNLIKELY(*guess >= arrlenu(cells->all)))
        return cells_look_up(cells, *key, guess);
    struct cell *cell = &cells->all[*guess];
    if (UNLIKELY(cell->key.thread != key->thread || cell->key.value != key->value ||
                 (cell->key.vcpu ^ key->vcpu) | (cell->key.event ^ key->event) |
                     (cell->key.flag ^ key->flag) | (cell->key.saw_mmio ^ key->saw_mmio) |
                     cell->key.overflowed))
        return cells_look_up(cells, *key, guess);
    return &cell->measure;
}

/* The value of this interval's keys for a culprit. Its process may be NULL. */
uint64_t cells_culprit(struct cells *cells, const struct process *process,
                       const struct culprit *culprit);

/* The key of its row, which may be the culprit's own name, shortened. */
const char *cells_culprit_key(const struct process *process, struct culprit *culprit);

/* Moves everything into the builder. */
void cells_write(struct cells *cells, struct trace_keys *keys, const struct decoder *decoder,
                 struct builder *builder);
void cells_clear(struct cells *cells);
