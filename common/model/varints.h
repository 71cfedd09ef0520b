/* Decodes a protobuf message whose fields are all numbers or arrays of them. Unpacking columns is
 * most of an aggregator's work, and protobuf-c scans each array twice and allocates it afresh. */
#pragma once

#include "common/base/error.h"
#include "common/base/memory.h"

/* `fields` has `count` growable arrays, indexed by field number, which get that field's values in
 * place of their former ones. Fields with higher numbers are skipped. Fails on a malformed message,
 * or once `*total`, to which it adds its values, is over `limit`. */
bool varints_unpack(struct bytes message, uint64_t **fields, size_t count, size_t limit,
                    size_t *total, struct error *error);

/* Differences of either sign become small numbers, as in protobuf. */
static inline uint64_t zigzag(uint64_t difference)
{
    return (difference << 1) ^ -(difference >> 63);
}

static inline uint64_t unzigzag(uint64_t value)
{
    return (value >> 1) ^ -(value & 1);
}
