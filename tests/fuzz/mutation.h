/* Changes an input beneath its lengths, checksums and compression, and mends those afterwards. So
 * the fuzzer reaches the logic, and what it finds is a file that the real programs read. One
 * change in a few is to the raw bytes, so that the framing is tested too. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/base/memory.h"

/* Appends the changed input to a buffer. */
typedef void mutation(struct bytes input, uint8_t **output, unsigned *seed);

void mutate_message(const ProtobufCMessageDescriptor *type, struct bytes input, uint8_t **output,
                    unsigned *seed);
/* The first frame holds one type of message, and the rest another. */
void mutate_frames(const ProtobufCMessageDescriptor *first, const ProtobufCMessageDescriptor *rest,
                   struct bytes input, uint8_t **output, unsigned *seed);
void mutate_stream(struct bytes input, uint8_t **output, unsigned *seed);
/* Changes what the zstd frame at the front holds, or what follows it. */
void mutate_compressed(mutation *inner, struct bytes input, uint8_t **output, unsigned *seed);

/* The body of an LLVMFuzzerCustomMutator(). */
size_t mutate_in_place(mutation *change, uint8_t *data, size_t size, size_t room, unsigned seed);
