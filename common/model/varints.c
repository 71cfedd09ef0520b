#include "common/model/varints.h"

#include <endian.h>
#include <string.h>

enum wire_type { VARINT = 0, FIXED_64 = 1, DELIMITED = 2, FIXED_32 = 5 };
enum { MORE = 0x80, KEPT_VALUES = 1 << 18 };

static inline bool read_varint(const uint8_t **at, const uint8_t *end, uint64_t *value)
{
    *value = 0;
    for (unsigned shift = 0; shift < 64 && *at < end; shift += 7) {
        uint8_t byte = *(*at)++;
        *value |= (uint64_t)(byte & ~MORE) << shift;
        if (byte < MORE)
            return true;
    }
    return false;
}

/* Steps over a field's value, and says where its content begins. */
static bool read_field(const uint8_t **at, const uint8_t *end, uint64_t type, const uint8_t **start)
{
    *start = *at;
    uint64_t size = type == FIXED_64 ? 8 : 4;
    if (type == VARINT)
        return read_varint(at, end, &size);
    if (type == DELIMITED ? !read_varint(at, end, &size) : type != FIXED_64 && type != FIXED_32)
        return false;
    if (size > (uint64_t)(end - *at))
        return false;
    *start = *at;
    *at += size;
    return true;
}

static bool append_values(const uint8_t *at, const uint8_t *end, uint64_t **values)
{
    if (at == end)
        return true;
    /* No value is shorter than a byte. */
    uint64_t *next = arraddnptr(*values, end - at);
    bool whole = true;
    while (whole && at < end) {
        /* Most columns are of single bytes. */
        uint64_t word = UINT64_MAX;
        if (end - at >= 8)
            memcpy(&word, at, sizeof word);
        if (word & UINT64_MAX / 0xff * MORE) {
            whole = read_varint(&at, end, next++);
            continue;
        }
#pragma GCC unroll 8
        for (unsigned shift = 0; shift < 64; shift += 8)
            *next++ = (uint8_t)(le64toh(word) >> shift);
        at += sizeof word;
    }
    stbds_header(*values)->length = next - *values;
    return whole;
}

bool varints_unpack(struct bytes message, uint64_t **fields, size_t count, size_t limit,
                    size_t *total, struct error *error)
{
    for (size_t number = 0; number < count; number++) {
        if (arrcap(fields[number]) > KEPT_VALUES)
            arrfree(fields[number]);
        array_reset(fields[number]);
    }
    if (!message.size)
        return true;
    for (const uint8_t *at = message.data, *end = at + message.size; at < end;) {
        uint64_t tag;
        const uint8_t *start;
        if (!read_varint(&at, end, &tag) || tag < 8 || !read_field(&at, end, tag & 7, &start))
            return FAIL(error, "a field is cut off or of an unknown type");
        if (tag >> 3 >= count)
            continue;
        uint64_t **values = &fields[tag >> 3];
        *total -= arrlenu(*values);
        bool whole =
            ((tag & 7) == VARINT || (tag & 7) == DELIMITED) && append_values(start, at, values);
        *total += arrlenu(*values);
        if (!whole)
            return FAIL(error, "a field does not hold whole numbers");
        if (*total > limit)
            return FAIL(error, "there are more than the limit of %zu values", limit);
    }
    return true;
}
