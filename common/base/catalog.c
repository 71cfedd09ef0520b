#include "common/base/catalog.h"

#include <string.h>

#include "common/base/memory.h"

#define uthash_malloc(size) memory_resize(NULL, size)
#include <uthash.h>

struct catalog_entry {
    UT_hash_handle hh;
    uint32_t number;
    _Alignas(uint64_t) uint8_t key[];
};

uint32_t catalog_find(const struct catalog *catalog, const void *key, size_t size)
{
    struct catalog_entry *entry;
    HASH_FIND(hh, catalog->table, key, size, entry);
    return entry ? entry->number : CATALOG_MISSING;
}

uint32_t catalog_add(struct catalog *catalog, const void *key, size_t size)
{
    uint32_t number = catalog_find(catalog, key, size);
    if (number != CATALOG_MISSING)
        return number;

    struct catalog_entry *entry = memory_zeroed(1, sizeof *entry + size + 1);
    entry->number = catalog_size(catalog);
    memcpy(entry->key, key, size);
    HASH_ADD(hh, catalog->table, key, size, entry);
    arrput(catalog->entries, entry);
    return entry->number;
}

uint32_t catalog_add_text(struct catalog *catalog, const char *text)
{
    return catalog_add(catalog, text, strlen(text));
}

const void *catalog_key(const struct catalog *catalog, uint32_t number)
{
    return catalog->entries[number]->key;
}

uint32_t catalog_size(const struct catalog *catalog)
{
    return arrlenu(catalog->entries);
}

void catalog_clear(struct catalog *catalog)
{
    HASH_CLEAR(hh, catalog->table);
    array_each(entry, catalog->entries)
        free(*entry);
    arrfree(catalog->entries);
}
