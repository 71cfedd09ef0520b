#define STB_DS_IMPLEMENTATION
#include "common/base/memory.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

static void *checked(void *memory)
{
    if (!memory) {
        fprintf(stderr, "%s: out of memory\n", program_invocation_short_name);
        abort();
    }
    return memory;
}

void *memory_zeroed(size_t count, size_t size)
{
    return checked(calloc(count ? count : 1, size));
}

void *memory_resize(void *memory, size_t size)
{
    return checked(realloc(memory, size ? size : 1));
}

void scoped_free(void *pointer_address)
{
    void *pointer;
    memcpy(&pointer, pointer_address, sizeof pointer);
    free(pointer);
}

void scoped_array(void *array_address)
{
    uint8_t *array;
    memcpy(&array, array_address, sizeof array);
    arrfree(array);
}

void buffer_append(uint8_t **buffer, const void *data, size_t size)
{
    if (size)
        memcpy(arraddnptr(*buffer, size), data, size);
}

struct bytes buffer_bytes(const uint8_t *buffer)
{
    return (struct bytes){buffer, arrlenu(buffer)};
}
