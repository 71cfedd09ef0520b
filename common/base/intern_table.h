/* Numbers distinct byte strings 0, 1, 2, ... in order of arrival. Beside an array that the
 * numbers index, it is the project's hash table. A struct used as a key must have no padding. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct intern_table {
    struct intern_table_slot *slots;
    size_t slot_count;
    struct intern_table_entry **entries;
    uint64_t **shelves; /* the entries lie on these */
    size_t free_words;  /* of the last */
    uint32_t next;      /* one more than intern_table_add() last returned */
};

#define INTERN_TABLE_MISSING UINT32_MAX

/* Returns the key's number. A new key is copied, and gets the former intern_table_size(). */
uint32_t intern_table_add(struct intern_table *table, const void *key, size_t size);
uint32_t intern_table_add_text(struct intern_table *table, const char *text);
/* Returns the key's number, or INTERN_TABLE_MISSING. */
uint32_t intern_table_find(const struct intern_table *table, const void *key, size_t size);

static inline bool intern_table_has(const struct intern_table *table, const void *key, size_t size)
{
    return intern_table_find(table, key, size) != INTERN_TABLE_MISSING;
}

bool intern_table_has_text(const struct intern_table *table, const char *text);
/* Adds the key, and returns whether it was new. */
bool intern_table_insert(struct intern_table *table, const void *key, size_t size);
/* Says that the key will soon be looked up, in a table too large for the CPU's cache. */
void intern_table_prefetch(const struct intern_table *table, const void *key, size_t size);
/* The intern table's copy of a key: aligned, followed by a zero byte, valid until
 * intern_table_clear. */
const void *intern_table_key(const struct intern_table *table, uint32_t number);
uint32_t intern_table_size(const struct intern_table *table);
void intern_table_clear(struct intern_table *table);
