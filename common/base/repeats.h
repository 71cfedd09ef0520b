/* Sifts hashes for those that may occur more than once, so that the rest need no sorting. */
#pragma once

#include "common/base/memory.h"

struct repeats {
    uint8_t *uses;
    size_t places;
};

/* For about so many hashes. */
static inline struct repeats repeats_new(size_t count)
{
    return (struct repeats){memory_zeroed(8 * count + 1, 1), 8 * count + 1};
}

static inline void repeats_add(struct repeats *repeats, uint64_t hash)
{
    uint8_t *uses = &repeats->uses[hash % repeats->places];
    *uses += *uses < 2;
}

static inline bool repeats_may_have(const struct repeats *repeats, uint64_t hash)
{
    return repeats->uses[hash % repeats->places] > 1;
}

static inline void repeats_clear(struct repeats *repeats)
{
    free(repeats->uses);
}
