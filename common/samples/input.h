/* Buffered, blocking reads from a file or a pipe, with a look ahead. */
#pragma once

#include "common/base/error.h"
#include "common/base/memory.h"

struct input {
    int descriptor;
    const int *stop; /* a descriptor that ends the input once it can be read, or NULL */
    uint64_t offset; /* of the first byte that was not taken */
    uint8_t *buffer;
    size_t taken;

    /* Only while it is mapped. The places are in the file. */
    const uint8_t *window;
    uint64_t window_place;
    uint64_t base; /* of offset zero */
    uint64_t size; /* from there */
};

/* Shows the bytes that were read and not taken, after waiting until there are `wanted` of them.
 * Fewer than that mean the end of the input. They are valid until the next input_peek(). */
bool input_peek(struct input *input, size_t wanted, struct bytes *bytes, struct error *error);
void input_take(struct input *input, size_t size);
/* Goes on at an offset of a regular file, whose offset zero is at `base`. Up to the offset `size`
 * it is mapped, where that works. */
bool input_move(struct input *input, uint64_t base, uint64_t offset, uint64_t size,
                struct error *error);
/* Takes all that is left, and puts it into a temporary file, which the caller closes. */
bool input_copy_to_file(struct input *input, int *descriptor, struct error *error);
/* Closes the descriptor too. */
void input_clear(struct input *input);
