/* Adds rows up by their keys, and numbers the guests, keys and vCPUs that they speak of. Capture
 * builds each interval with one, and the archive each rollup. It starts as zeros. */
#pragma once

#include "common/base/intern_table.h"
#include "common/model/columns.h"

struct reducer {
    /* Growable arrays, of what it owns. */
    Wire__Guest **guests;
    const char **keys;
    Wire__Gap **gaps;
    struct contents contents;

    size_t key_bytes;
    struct intern_table guest_numbers;
    struct intern_table key_numbers;
    struct intern_table row_numbers;
    struct intern_table vcpu_numbers;
};

/* Each returns a number for the keys of its rows. The first mention is copied. */
uint32_t reducer_guest(struct reducer *reducer, const Wire__Guest *guest);
uint32_t reducer_key(struct reducer *reducer, const char *text);
/* Each returns NONE if it was never mentioned. */
uint32_t reducer_find_guest(const struct reducer *reducer, const Wire__Guest *guest);
uint32_t reducer_find_key(const struct reducer *reducer, const char *text);

/* The row's measure so far, to add to. It is valid until the next call. Rows that come in the same
 * order each time need no lookup, if `hint` is kept from one call to the next. It starts as zero.
 */
struct measure *reducer_row(struct reducer *reducer, const struct row_key *key, uint32_t *hint);
const struct measure *reducer_find_row(const struct reducer *reducer, const struct row_key *key,
                                       uint32_t *hint);
/* Call it after changing the array of rows. */
void reducer_reindex_rows(struct reducer *reducer);
/* Returns its place among the contents' vCPUs. */
uint32_t reducer_vcpu(struct reducer *reducer, uint32_t guest, uint32_t vcpu);
/* Gaps of one kind add up. */
void reducer_gap(struct reducer *reducer, const Wire__Gap *gap);

/* Points an interval at its guests, keys and gaps, until it changes. */
void reducer_lend_names(const struct reducer *reducer, struct interval *interval);
/* Frees the contents, and keeps those names. */
void reducer_drop_contents(struct reducer *reducer);
void reducer_clear(struct reducer *reducer);

/* An interval's indexes of guests and keys, as a reducer's numbers. Both are growable arrays. */
struct numbering {
    uint32_t *guests;
    uint32_t *keys;
};

void numbering_clear(struct numbering *numbering);

static inline uint32_t renumber(const uint32_t *numbers, uint32_t index)
{
    return index < arrlenu(numbers) ? numbers[index] : NONE;
}

static inline struct row_key numbering_apply(const struct numbering *numbering, struct row_key key)
{
    key.guest = renumber(numbering->guests, key.guest);
    key.peer = renumber(numbering->guests, key.peer);
    key.key = renumber(numbering->keys, key.key);
    return key;
}
