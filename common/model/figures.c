#include "common/model/figures.h"

#include <endian.h>
#include <limits.h>
#include <string.h>
#include <sys/param.h>

#include "common/model/varints.h"

enum { FIELD_BITS = 7, COUNT_BITS = 24, WIDTH_BITS = 6, WORD_BITS = 56, BLOCK = 16 };
/* More than a block and a word. So a block is read or written without a look at the end. */
enum { BLOCK_ROOM = 8 * BLOCK + 32 };

/* Says that blocks follow. As the head of a column in Golomb codes, it is past every limit. */
static const uint8_t mark[] = {0xff, 0xff, 0xff, 0xff};

static unsigned length_of(uint64_t value)
{
    return 64 - __builtin_clzll(value | 1) - !value;
}

static uint64_t low_bits(uint64_t value, unsigned bits)
{
    return value & ((UINT64_C(1) << bits) - 1);
}

struct writer {
    uint8_t *next;
    uint64_t pending;
    unsigned pending_bits;
};

/* The value fits its bits, and those are at most WORD_BITS. It stores a whole word. */
static inline void put(struct writer *writer, uint64_t value, unsigned bits)
{
    writer->pending |= value << writer->pending_bits;
    writer->pending_bits += bits;
    uint64_t word = htole64(writer->pending);
    memcpy(writer->next, &word, sizeof word);
    writer->next += writer->pending_bits / 8;
    writer->pending >>= writer->pending_bits / 8 * 8;
    writer->pending_bits %= 8;
}

/* Every value of a block has its low bits, and those that need them have high bits too. */
struct widths {
    unsigned low;
    unsigned high;
    unsigned bits; /* of the whole block */
};

static struct widths choose_widths(const uint64_t *values, unsigned count)
{
    uint8_t of_length[64 + 1] = {0};
    uint64_t any = 0;
    for (unsigned index = 0; index < count; index++) {
        of_length[length_of(values[index])]++;
        any |= values[index];
    }
    unsigned longest = length_of(any);
    struct widths best = {longest, 0, longest > WORD_BITS ? UINT_MAX : count * longest};
    /* Once all values are longer, fewer low bits save nothing. */
    for (unsigned high = 1, longer = 0;
         high <= MIN(longest, WORD_BITS) && (longer < count || best.bits == UINT_MAX); high++) {
        unsigned low = longest - high;
        longer += of_length[low + 1];
        unsigned bits = WIDTH_BITS + count + count * low + longer * high;
        if (low <= WORD_BITS && bits < best.bits)
            best = (struct widths){low, high, bits};
    }
    return best;
}

static void put_block(struct writer *writer, const uint64_t *values, unsigned count, uint64_t last)
{
    uint64_t differences[BLOCK];
    for (unsigned index = 0; index < count; last = values[index++])
        differences[index] = zigzag(values[index] - last);
    struct widths widths = choose_widths(values, count);
    struct widths of_differences = widths.bits ? choose_widths(differences, count) : widths;
    bool is_differenced = of_differences.bits < widths.bits;
    if (is_differenced) {
        widths = of_differences;
        values = differences;
    }
    put(writer, is_differenced | (widths.high > 0) << 1 | widths.low << 2, 2 + WIDTH_BITS);
    unsigned longer = 0;
    for (unsigned index = 0; index < count; index++) {
        put(writer, low_bits(values[index], widths.low), widths.low);
        longer |= (unsigned)(values[index] >> widths.low > 0) << index;
    }
    if (widths.high)
        put(writer, widths.high | longer << WIDTH_BITS, WIDTH_BITS + count);
    for (; longer; longer &= longer - 1)
        put(writer, values[__builtin_ctz(longer)] >> widths.low, widths.high);
}

void figures_pack(uint8_t **buffer, unsigned field, const uint64_t *values, size_t count)
{
    size_t coded = count;
    while (coded && !values[coded - 1])
        coded--;
    if (!arrlen(*buffer))
        buffer_append(buffer, mark, sizeof mark);
    size_t room = (coded / BLOCK + 2) * BLOCK_ROOM;
    struct writer writer = {arraddnptr(*buffer, room), 0, 0};
    put(&writer, field, FIELD_BITS + 1);
    put(&writer, count, COUNT_BITS);
    put(&writer, coded, length_of(count));
    for (size_t first = 0; first < coded; first += BLOCK)
        put_block(&writer, values + first, MIN(coded - first, BLOCK),
                  first ? values[first - 1] : 0);
    size_t size = writer.next - *buffer + (writer.pending_bits > 0);
    arrsetlen(*buffer, size);
}

/* BLOCK_ROOM zeros follow its bytes. */
struct reader {
    const uint8_t *bytes;
    size_t bit;
    size_t end_bit;
};

/* At most WORD_BITS. */
static inline uint64_t take(struct reader *reader, unsigned bits)
{
    uint64_t word;
    memcpy(&word, reader->bytes + reader->bit / 8, sizeof word);
    word = le64toh(word) >> reader->bit % 8;
    reader->bit += bits;
    return low_bits(word, bits);
}

static inline bool take_block(struct reader *reader, uint64_t *values, unsigned count,
                              uint64_t last)
{
    unsigned head = take(reader, 2 + WIDTH_BITS);
    unsigned low = head >> 2;
#pragma GCC unroll 16
    for (unsigned index = 0; index < count; index++)
        values[index] = take(reader, low);
    unsigned high = head & 2 ? take(reader, WIDTH_BITS) : 0;
    if (MAX(low, high) > WORD_BITS || low + high > 64)
        return false;
    for (unsigned longer = head & 2 ? take(reader, count) : 0; longer; longer &= longer - 1)
        values[__builtin_ctz(longer)] |= take(reader, high) << low;
    for (unsigned index = 0; head & 1 && index < count; index++)
        values[index] = last += unzigzag(values[index]);
    return reader->bit <= reader->end_bit;
}

static bool take_blocks(struct reader *reader, uint64_t *values, size_t count)
{
    struct reader own = *reader; /* so that it stays in registers */
    size_t first = 0;
    for (; first + BLOCK <= count; first += BLOCK)
        if (!take_block(&own, values + first, BLOCK, first ? values[first - 1] : 0))
            return false;
    *reader = own;
    return first == count ||
           take_block(reader, values + first, count - first, first ? values[first - 1] : 0);
}

/* Rollups of archive 1 have exponential Golomb codes, whose order follows the lengths before. */
static bool take_golomb_codes(struct reader *reader, bool is_differenced, uint64_t *values,
                              size_t count)
{
    unsigned mean = 0; /* four times a running mean of the lengths */
    uint64_t sum = 0;
    for (size_t index = 0; index < count; index++) {
        unsigned order = mean < 2 ? 0 : (mean - 2) / 4;
        unsigned zeros = 0;
        for (unsigned more = WORD_BITS; more == WORD_BITS && zeros <= 64; zeros += more) {
            more = __builtin_ctzll(take(reader, WORD_BITS) | UINT64_C(1) << WORD_BITS);
            reader->bit -= more < WORD_BITS ? WORD_BITS - more - 1 : 0;
        }
        if (order + zeros > 64 || reader->bit > reader->end_bit)
            return false;
        unsigned bits = order + zeros - (zeros > 0);
        uint64_t value = (uint64_t)(zeros > 0) << bits | take(reader, MIN(bits, WORD_BITS));
        if (bits > WORD_BITS)
            value |= take(reader, bits - WORD_BITS) << WORD_BITS;
        mean = mean / 2 + 2 * length_of(value);
        sum += unzigzag(value);
        values[index] = is_differenced ? sum : value;
    }
    return true;
}

bool figures_unpack(struct bytes packed, uint64_t **fields, size_t count, size_t limit,
                    size_t *total, struct error *error)
{
    if (!packed.size)
        return true;
    SCOPED(scoped_free) uint8_t *padded = memory_resize(NULL, packed.size + BLOCK_ROOM);
    memset(mempcpy(padded, packed.data, packed.size), 0, BLOCK_ROOM);
    bool has_blocks = memcmp(padded, mark, sizeof mark) == 0;
    SCOPED(scoped_array) uint64_t *skipped = NULL;
    for (struct reader reader = {padded, has_blocks ? 8 * sizeof mark : 0, 8 * packed.size};
         reader.bit < reader.end_bit; reader.bit += -reader.bit % 8) {
        size_t field = take(&reader, FIELD_BITS);
        bool is_differenced = take(&reader, 1);
        size_t length = take(&reader, COUNT_BITS);
        size_t coded = take(&reader, length_of(length));
        *total += length;
        if (*total > limit)
            return FAIL(error, "there are more than the limit of %zu values", limit);
        uint64_t **values = field < count ? &fields[field] : &skipped;
        arrsetlen(*values, length);
        if (!*values && !coded)
            continue;
        if (!*values || coded > length ||
            !(has_blocks ? take_blocks(&reader, *values, coded)
                         : take_golomb_codes(&reader, is_differenced, *values, coded)) ||
            reader.bit > reader.end_bit)
            return FAIL(error, "a column of figures is cut off or malformed");
        if (coded < length)
            memset(*values + coded, 0, (length - coded) * sizeof **values);
    }
    return true;
}
