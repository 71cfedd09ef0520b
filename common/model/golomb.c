#include "common/model/golomb.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

#include "common/model/varints.h"

enum { FIELD_BITS = 7, COUNT_BITS = 24, PART_BITS = 32 };

static unsigned length_of(uint64_t value)
{
    return value ? 64 - __builtin_clzll(value) : 0;
}

/* `mean` is four times a running mean of the lengths, so the order stays below 64. */
static unsigned order_of(unsigned mean)
{
    return mean < 2 ? 0 : (mean - 2) / 4;
}

static unsigned follow(unsigned mean, unsigned length)
{
    return mean / 2 + 2 * length;
}

struct writer {
    uint8_t *bytes;
    uint64_t pending;
    unsigned pending_bits;
};

static void put(struct writer *writer, uint64_t value, unsigned bits)
{
    for (unsigned part; bits; bits -= part, value >>= part) {
        part = MIN(bits, PART_BITS);
        writer->pending |= (value & ((UINT64_C(1) << part) - 1)) << writer->pending_bits;
        for (writer->pending_bits += part; writer->pending_bits >= 8; writer->pending_bits -= 8) {
            arrput(writer->bytes, (uint8_t)writer->pending);
            writer->pending >>= 8;
        }
    }
}

static uint8_t *pack_one_way(unsigned field, bool differenced, const uint64_t *values, size_t count)
{
    size_t coded = count;
    while (coded && !values[coded - 1])
        coded--;
    struct writer writer = {0};
    put(&writer, field, FIELD_BITS);
    put(&writer, differenced, 1);
    put(&writer, count, COUNT_BITS);
    put(&writer, coded, length_of(count));
    unsigned mean = 0;
    for (size_t index = 0; index < coded; index++) {
        uint64_t value =
            differenced ? zigzag(values[index] - (index ? values[index - 1] : 0)) : values[index];
        unsigned order = order_of(mean);
        unsigned length = length_of(value);
        put(&writer, 0, length > order ? length - order : 0);
        put(&writer, 1, 1);
        put(&writer, value, length > order ? length - 1 : order);
        mean = follow(mean, length);
    }
    put(&writer, 0, -writer.pending_bits % 8);
    return writer.bytes;
}

void golomb_pack(uint8_t **buffer, unsigned field, const uint64_t *values, size_t count)
{
    SCOPED(scoped_array) uint8_t *plain = pack_one_way(field, false, values, count);
    SCOPED(scoped_array) uint8_t *differenced = pack_one_way(field, true, values, count);
    const uint8_t *shorter = arrlenu(differenced) < arrlenu(plain) ? differenced : plain;
    buffer_append(buffer, shorter, arrlenu(shorter));
}

struct reader {
    struct bytes bytes;
    size_t bit;
};

/* At least 57 bits. Past the end they are zeros. */
static inline uint64_t peek(const struct reader *reader)
{
    uint64_t word = 0;
    size_t at = reader->bit / 8;
    if (at + sizeof word <= reader->bytes.size)
        memcpy(&word, reader->bytes.data + at, sizeof word);
    else if (at < reader->bytes.size)
        memcpy(&word, reader->bytes.data + at, reader->bytes.size - at);
    return le64toh(word) >> reader->bit % 8;
}

static inline uint64_t take_part(struct reader *reader, unsigned bits)
{
    uint64_t value = peek(reader) & ((UINT64_C(1) << bits) - 1);
    reader->bit += bits;
    return value;
}

static inline bool take_value(struct reader *reader, unsigned order, uint64_t *value)
{
    unsigned zeros = 0;
    uint64_t word;
    for (; !(uint32_t)(word = peek(reader)) && zeros <= 64; zeros += PART_BITS)
        reader->bit += PART_BITS;
    unsigned more = __builtin_ctzll(word | UINT64_C(1) << PART_BITS);
    reader->bit += more + 1;
    zeros += more;
    if (order + zeros > 64)
        return false;
    unsigned bits = order + zeros - (zeros > 0);
    *value = (uint64_t)(zeros > 0) << bits | take_part(reader, MIN(bits, PART_BITS));
    if (bits > PART_BITS)
        *value |= take_part(reader, bits - PART_BITS) << PART_BITS;
    return true;
}

static bool take_values(struct reader *reader, bool differenced, uint64_t *values, size_t count)
{
    struct reader own = *reader; /* so that it stays in registers */
    unsigned mean = 0;
    uint64_t sum = 0;
    for (size_t index = 0; index < count; index++) {
        uint64_t value;
        if (!take_value(&own, order_of(mean), &value))
            return false;
        mean = follow(mean, length_of(value));
        sum += unzigzag(value);
        values[index] = differenced ? sum : value;
    }
    *reader = own;
    return true;
}

bool golomb_unpack(struct bytes packed, uint64_t **fields, size_t count, size_t limit,
                   size_t *total, struct error *error)
{
    SCOPED(scoped_array) uint64_t *skipped = NULL;
    for (struct reader reader = {packed, 0}; reader.bit < 8 * packed.size;
         reader.bit += -reader.bit % 8) {
        size_t field = take_part(&reader, FIELD_BITS);
        bool differenced = take_part(&reader, 1);
        size_t length = take_part(&reader, COUNT_BITS);
        size_t coded = take_part(&reader, length_of(length));
        *total += length;
        if (*total > limit)
            return FAIL(error, "there are more than the limit of %zu values", limit);
        uint64_t **values = field < count ? &fields[field] : &skipped;
        arrsetlen(*values, length);
        if (coded > length || !take_values(&reader, differenced, *values, coded) ||
            reader.bit > 8 * packed.size)
            return FAIL(error, "a column of figures is cut off or malformed");
        if (coded < length)
            memset(*values + coded, 0, (length - coded) * sizeof **values);
    }
    return true;
}
