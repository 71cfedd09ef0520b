/* Packs arrays of figures bit by bit. The low bits of a sum are noise, which zstd cannot shrink;
 * this wastes less around them than varints do. Values go in blocks that share a width, so that
 * none has to be decoded to find the next. docs/internals/formats.md gives the layout. */
#pragma once

#include "common/base/error.h"
#include "common/base/memory.h"

/* Appends fewer than 2^24 values to a buffer, as those of a field whose number is below 128. The
 * buffer holds nothing but figures. */
void figures_pack(uint8_t **buffer, unsigned field, const uint64_t *values, size_t count);

/* `fields` has `count` growable arrays, indexed by field number. Those that were packed get their
 * values in place of their former ones, and higher numbers are skipped. Fails on malformed bytes,
 * or once `*total`, to which it adds its values, is over `limit`. */
bool figures_unpack(struct bytes packed, uint64_t **fields, size_t count, size_t limit,
                    size_t *total, struct error *error);
