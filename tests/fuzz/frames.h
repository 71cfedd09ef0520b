/* Frames with any payload, and none of a reader's checks. A piece of the archive is fuzzed as four
 * of them, its cast and its layers: each is what the archive holds, behind a length. */
#pragma once

#include <endian.h>
#include <string.h>
#include <sys/param.h>
#include <zlib.h>

#include "common/stream/frame.h"

enum { FRAME_LENGTH_BYTES = 4 };

/* Takes as many as there are. */
static inline struct bytes take_bytes(struct bytes *input, size_t wanted)
{
    struct bytes front = {input->data, MIN(wanted, input->size)};
    if (front.size)
        *input = (struct bytes){input->data + front.size, input->size - front.size};
    return front;
}

/* Takes a whole frame or a signature off the front. */
static inline bool take_frame(struct bytes *input, struct bytes *frame)
{
    uint32_t length;
    if (input->size < FRAME_HEADER_BYTES)
        return false;
    memcpy(&length, input->data, sizeof length);
    size_t size = FRAME_HEADER_BYTES + (frame_is_signature(*input) ? 0 : (size_t)be32toh(length));
    if (size > input->size)
        return false;
    *frame = take_bytes(input, size);
    return true;
}

static inline void append_frame(uint8_t **output, struct bytes payload)
{
    uint32_t header[] = {htobe32(payload.size), htobe32(crc32_z(0, payload.data, payload.size))};
    buffer_append(output, header, sizeof header);
    buffer_append(output, payload.data, payload.size);
}
