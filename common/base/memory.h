/* Allocation, growable arrays and the one cleanup convention.
 *
 * Running out of memory ends the process: all stored state survives a crash, and inputs are
 * bounded before they are allocated for. So nothing here returns NULL.
 *
 * `object_new` or `object_open` pairs with `object_free` or `object_close`, which accept NULL.
 * A struct that lives in its owner starts as zeros and ends with `object_clear`. A local that
 * must be released on every path is declared SCOPED. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

void *memory_zeroed(size_t count, size_t size) __attribute__((returns_nonnull));
void *memory_resize(void *memory, size_t size) __attribute__((returns_nonnull));
#define NEW(type) ((type *)memory_zeroed(1, sizeof(type)))

/* Arrays are stb_ds's: a plain pointer that starts as NULL, with arrput, arrlenu and arrfree. */
#define STBDS_REALLOC(context, memory, size) memory_resize(memory, size)
#define STBDS_FREE(context, memory) free(memory)
#include <stb/stb_ds.h>

/* Points `item` at each element of a growable array. */
#define array_each(item, array)                                                                    \
    for (__typeof__(*(array)) *(item) = (array); (item) && (item) < (array) + arrlen(array);       \
         (item)++)
/* Empties a growable array and keeps its memory. */
#define array_reset(array) ((array) ? (void)(stbds_header(array)->length = 0) : (void)0)

#define LENGTH(fixed_array) (sizeof(fixed_array) / sizeof((fixed_array)[0]))

/* Calls `release` with the variable's address when it goes out of scope. */
#define SCOPED(release) __attribute__((cleanup(release)))
void scoped_free(void *pointer_address);
void scoped_array(void *array_address);

/* Bytes that someone else owns. */
struct bytes {
    const uint8_t *data;
    size_t size;
};

/* A buffer is a growable array of uint8_t. */
void buffer_append(uint8_t **buffer, const void *data, size_t size);
struct bytes buffer_bytes(const uint8_t *buffer);
