/* Open addressing, with the hashes in the slots. A query looks up several keys for each row, and
 * with chained buckets half of its time went into following them. */
#include "common/base/intern_table.h"

#include <string.h>
#include <sys/param.h>
#define XXH_INLINE_ALL
#include <xxhash.h>

#include "common/base/memory.h"

enum { FEWEST_SLOTS = 16, LARGEST_SHELF_WORDS = 8192 };

struct intern_table_entry {
    size_t size;
    uint64_t key[];
};

struct intern_table_slot {
    uint32_t hash;
    uint32_t number; /* plus one; zero is a free slot */
};

/* Peers choose keys, and must not be able to make them collide. So the seed is an address, which is
 * another in each process. */
static uint32_t hash_of(const void *key, size_t size)
{
    return (uint32_t)XXH3_64bits_withSeed(key, size, (uintptr_t)&hash_of);
}

static bool holds(const struct intern_table_entry *entry, const void *key, size_t size)
{
    return entry->size == size && (!size || memcmp(entry->key, key, size) == 0);
}

/* The key's slot, or the free one where it belongs. At most half of them are taken. */
static struct intern_table_slot *probe(const struct intern_table *table, const void *key,
                                       size_t size, uint32_t hash)
{
    for (size_t place = hash;; place++) {
        struct intern_table_slot *slot = &table->slots[place & (table->slot_count - 1)];
        if (!slot->number ||
            (slot->hash == hash && holds(table->entries[slot->number - 1], key, size)))
            return slot;
    }
}

static void grow(struct intern_table *table)
{
    size_t count = table->slot_count ? 2 * table->slot_count : FEWEST_SLOTS;
    struct intern_table_slot *slots = memory_zeroed(count, sizeof *slots);
    for (size_t index = 0; index < table->slot_count; index++) {
        struct intern_table_slot moved = table->slots[index];
        size_t place = moved.hash & (count - 1);
        while (moved.number && slots[place].number)
            place = (place + 1) & (count - 1);
        if (moved.number)
            slots[place] = moved;
    }
    free(table->slots);
    table->slots = slots;
    table->slot_count = count;
}

uint32_t intern_table_find(const struct intern_table *table, const void *key, size_t size)
{
    return table->slots ? probe(table, key, size, hash_of(key, size))->number - 1
                        : INTERN_TABLE_MISSING;
}

void intern_table_prefetch(const struct intern_table *table, const void *key, size_t size)
{
    if (table->slots)
        __builtin_prefetch(&table->slots[hash_of(key, size) & (table->slot_count - 1)]);
}

/* Zeroed room for an entry. Allocating each on its own took longer than all the rest. */
static void *shelve(struct intern_table *table, size_t size)
{
    size_t words = (size + sizeof(uint64_t) - 1) / sizeof(uint64_t);
    if (words > table->free_words) {
        size_t wanted = MIN(4 * arrlenu(table->entries), LARGEST_SHELF_WORDS);
        table->free_words = MAX(words, wanted);
        arrput(table->shelves, memory_zeroed(table->free_words, sizeof(uint64_t)));
    }
    table->free_words -= words;
    return arrlast(table->shelves) + table->free_words;
}

uint32_t intern_table_add(struct intern_table *table, const void *key, size_t size)
{
    /* Each interval brings its keys in much the same order, and a probe often waits for memory. */
    if (table->next < arrlenu(table->entries) && holds(table->entries[table->next], key, size))
        return table->next++;
    if (2 * arrlenu(table->entries) >= table->slot_count)
        grow(table);
    uint32_t hash = hash_of(key, size);
    struct intern_table_slot *slot = probe(table, key, size, hash);
    if (!slot->number) {
        struct intern_table_entry *entry = shelve(table, sizeof *entry + size + 1);
        entry->size = size;
        if (size)
            memcpy(entry->key, key, size);
        arrput(table->entries, entry);
        *slot = (struct intern_table_slot){hash, intern_table_size(table)};
    }
    table->next = slot->number;
    return slot->number - 1;
}

uint32_t intern_table_add_text(struct intern_table *table, const char *text)
{
    return intern_table_add(table, text, strlen(text));
}

bool intern_table_has_text(const struct intern_table *table, const char *text)
{
    return intern_table_has(table, text, strlen(text));
}

bool intern_table_insert(struct intern_table *table, const void *key, size_t size)
{
    uint32_t fresh = intern_table_size(table);
    return intern_table_add(table, key, size) == fresh;
}

const void *intern_table_key(const struct intern_table *table, uint32_t number)
{
    return table->entries[number]->key;
}

uint32_t intern_table_size(const struct intern_table *table)
{
    return arrlenu(table->entries);
}

void intern_table_clear(struct intern_table *table)
{
    array_each(shelf, table->shelves)
        free(*shelf);
    arrfree(table->shelves);
    arrfree(table->entries);
    free(table->slots);
    *table = (struct intern_table){0};
}
