#include "tests/fuzz/mutation.h"

#include <string.h>
#include <zstd.h>

#include "common/model/message.h"
#include "common/stream/frame.h"
#include "tests/fuzz/frames.h"
#include "tests/fuzz/target.h"

enum { VARINT = 0, FIXED_64 = 1, DELIMITED = 2, GROWTH_BYTES = 64, PLAIN_BYTES = 1 << 20 };

static size_t below(unsigned *seed, size_t bound)
{
    return bound ? (size_t)rand_r(seed) % bound : 0;
}

static bool one_in(unsigned *seed, size_t chances)
{
    return below(seed, chances) == 0;
}

static void append(uint8_t **output, struct bytes bytes)
{
    buffer_append(output, bytes.data, bytes.size);
}

static void mutate_bytes(struct bytes input, uint8_t **output)
{
    size_t start = arraddnindex(*output, input.size + GROWTH_BYTES);
    if (input.size)
        memcpy(*output + start, input.data, input.size);
    size_t size = LLVMFuzzerMutate(*output + start, input.size, input.size + GROWTH_BYTES);
    arrsetlen(*output, start + size);
}

static void append_varint(uint8_t **output, uint64_t value)
{
    for (; value >= 0x80; value >>= 7)
        arrput(*output, value | 0x80);
    arrput(*output, value);
}

static uint64_t take_varint(struct bytes *input)
{
    uint64_t value = 0;
    for (unsigned shift = 0; input->size && shift < 64; shift += 7) {
        uint8_t byte = take_bytes(input, 1).data[0];
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            break;
    }
    return value;
}

static uint64_t other_number(uint64_t value, unsigned *seed)
{
    static const uint64_t spans_ns[] = {1000000000, 60000000000, 3600000000000, 86400000000000};
    uint64_t span_ns = spans_ns[below(seed, LENGTH(spans_ns))] << below(seed, 10);
    uint64_t nudge = below(seed, 3) - 1;
    uint64_t choices[] = {below(seed, 16),
                          value + nudge,
                          (UINT64_C(1) << below(seed, 64)) + nudge,
                          UINT64_MAX - below(seed, 2),
                          value + span_ns,
                          value - span_ns,
                          span_ns};
    return choices[below(seed, LENGTH(choices))];
}

static void mutate_numbers(struct bytes input, uint8_t **output, unsigned *seed)
{
    size_t chosen = below(seed, input.size);
    bool all = one_in(seed, 4);
    uint64_t same = other_number(0, seed);
    for (size_t size = input.size; input.size;) {
        bool is_before = size - input.size <= chosen;
        uint64_t value = take_varint(&input);
        bool is_chosen = is_before && size - input.size > chosen;
        append_varint(output, all ? same : is_chosen ? other_number(value, seed) : value);
    }
    if (!arrlen(*output))
        append_varint(output, same);
}

/* No message contains itself, so the schemas bound the depth.
 * NOLINTBEGIN(misc-no-recursion) */

static void mutate_columns(struct bytes input, uint8_t **output, unsigned *seed)
{
    mutate_message(&wire__columns__descriptor, input, output, seed);
}

static void append_changed_field(const ProtobufCFieldDescriptor *field, struct bytes old,
                                 uint8_t **output, unsigned *seed)
{
    SCOPED(scoped_array) uint8_t *value = NULL;
    unsigned wire_type = DELIMITED;
    if (field->type == PROTOBUF_C_TYPE_MESSAGE) {
        mutate_message(field->descriptor, old, &value, seed);
    } else if (field->type == PROTOBUF_C_TYPE_BYTES) {
        mutate_compressed(mutate_columns, old, &value, seed);
    } else if (field->type == PROTOBUF_C_TYPE_STRING) {
        mutate_bytes(old, &value);
    } else if (field->type == PROTOBUF_C_TYPE_FIXED64) {
        wire_type = FIXED_64;
        buffer_append(&value, &(uint64_t){other_number(0, seed)}, sizeof(uint64_t));
    } else {
        wire_type = field->label == PROTOBUF_C_LABEL_REPEATED ? DELIMITED : VARINT;
        mutate_numbers(old, &value, seed);
    }
    append_varint(output, field->id << 3 | wire_type);
    if (wire_type == DELIMITED)
        append_varint(output, arrlenu(value));
    append(output, buffer_bytes(value));
}

/* A field of a message, or a frame. */
struct part {
    struct bytes whole;
    struct bytes content;
    const ProtobufCFieldDescriptor *field;
};

static struct part take_field(const ProtobufCMessageDescriptor *type, struct bytes *input)
{
    struct part part = {.whole = *input};
    uint64_t tag = take_varint(input);
    part.field = protobuf_c_message_descriptor_get_field(type, tag >> 3);
    struct bytes rest = *input;
    uint64_t size = (tag & 7) == FIXED_64 ? sizeof(uint64_t) : take_varint(&rest);
    if ((tag & 7) == DELIMITED)
        *input = rest;
    part.content = take_bytes(input, (tag & 7) == VARINT ? input->size - rest.size : size);
    part.whole.size -= input->size;
    return part;
}

/* Half of the time by size, since most of the logic is behind the largest parts. */
static const struct part *choose(const struct part *parts, struct bytes input, unsigned *seed)
{
    const uint8_t *place = input.data + below(seed, input.size);
    if (one_in(seed, 2))
        array_each(part, parts)
            if (place < part->whole.data + part->whole.size)
                return part;
    return parts ? &parts[below(seed, arrlenu(parts))] : NULL;
}

/* Drops the part or keeps it beside its changed copy, now and then. Returns whether to change it.
 */
static bool keep_or_drop(const struct part *part, uint8_t **output, unsigned *seed)
{
    if (one_in(seed, 12))
        append(output, part->whole);
    return !one_in(seed, 16);
}

void mutate_message(const ProtobufCMessageDescriptor *type, struct bytes input, uint8_t **output,
                    unsigned *seed)
{
    if (!type->n_fields || one_in(seed, 32)) {
        mutate_bytes(input, output);
        return;
    }
    SCOPED(scoped_array) struct part *parts = NULL;
    for (struct bytes rest = input; rest.size;)
        arrput(parts, take_field(type, &rest));
    const struct part *chosen = one_in(seed, 8) ? NULL : choose(parts, input, seed);
    array_each(part, parts) {
        if (part != chosen)
            append(output, part->whole);
        else if (part->field && keep_or_drop(part, output, seed))
            append_changed_field(part->field, part->content, output, seed);
    }
    if (!chosen)
        append_changed_field(&type->fields[below(seed, type->n_fields)], (struct bytes){0}, output,
                             seed);
}

/* NOLINTEND(misc-no-recursion) */

void mutate_frames(const ProtobufCMessageDescriptor *first, const ProtobufCMessageDescriptor *rest,
                   struct bytes input, uint8_t **output, unsigned *seed)
{
    SCOPED(scoped_array) struct part *parts = NULL;
    struct bytes tail = input;
    for (struct part part = {0}; take_frame(&tail, &part.whole);) {
        part.content = part.whole;
        take_bytes(&part.content, FRAME_HEADER_BYTES);
        arrput(parts, part);
    }
    if (!parts || one_in(seed, 16)) {
        mutate_bytes(input, output);
        return;
    }
    const struct part *chosen = choose(parts, input, seed);
    array_each(part, parts) {
        SCOPED(scoped_array) uint8_t *payload = NULL;
        if (part != chosen || !part->content.size) {
            append(output, part->whole);
        } else if (keep_or_drop(part, output, seed)) {
            mutate_message(part == parts ? first : rest, part->content, &payload, seed);
            append_frame(output, buffer_bytes(payload));
        }
    }
    append(output, tail);
}

void mutate_stream(struct bytes input, uint8_t **output, unsigned *seed)
{
    mutate_frames(&wire__record__descriptor, &wire__record__descriptor, input, output, seed);
}

void mutate_compressed(mutation *inner, struct bytes input, uint8_t **output, unsigned *seed)
{
    static uint8_t plain[PLAIN_BYTES];
    struct bytes after = input;
    struct bytes frame = take_bytes(&after, ZSTD_findFrameCompressedSize(input.data, input.size));
    size_t size = ZSTD_decompress(plain, sizeof plain, frame.data, frame.size);
    if (ZSTD_isError(size) || one_in(seed, 32)) {
        mutate_bytes(input, output);
        return;
    }
    if (after.size && one_in(seed, 2)) {
        append(output, frame);
        mutate_bytes(after, output);
        return;
    }
    SCOPED(scoped_array) uint8_t *old = NULL;
    SCOPED(scoped_array) uint8_t *changed = NULL;
    buffer_append(&old, plain, size);
    inner(buffer_bytes(old), &changed, seed);
    size = ZSTD_compress(plain, sizeof plain, changed, arrlenu(changed), 1);
    buffer_append(output, plain, ZSTD_isError(size) ? 0 : size);
    append(output, after);
}

size_t mutate_in_place(mutation *change, uint8_t *data, size_t size, size_t room, unsigned seed)
{
    SCOPED(scoped_array) uint8_t *output = NULL;
    change((struct bytes){data, size}, &output, &seed);
    if (!arrlen(output) || arrlenu(output) > room)
        return LLVMFuzzerMutate(data, size, room);
    memcpy(data, output, arrlenu(output));
    return arrlenu(output);
}
