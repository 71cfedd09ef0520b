#include "common/model/message.h"

#include <string.h>

#include "common/base/text.h"

enum { ALLOCATION_OVERHEAD = 16 };

struct allowance {
    size_t left;
    bool exceeded;
};

static void *allocate_within(void *context, size_t size)
{
    struct allowance *allowance = context;
    if (size >= allowance->left || size + ALLOCATION_OVERHEAD > allowance->left) {
        allowance->exceeded = true;
        return NULL;
    }
    allowance->left -= size + ALLOCATION_OVERHEAD;
    return memory_resize(NULL, size);
}

static void release(void *context, void *memory)
{
    (void)context;
    free(memory);
}

void message_pack(const void *message, uint8_t **buffer)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    if (size)
        protobuf_c_message_pack(message, arraddnptr(*buffer, size));
}

void *message_unpack(const ProtobufCMessageDescriptor *type, struct bytes bytes, size_t budget,
                     struct error *error)
{
    struct allowance allowance = {budget, false};
    ProtobufCAllocator allocator = {allocate_within, release, &allowance};
    void *message = protobuf_c_message_unpack(type, &allocator, bytes.size, bytes.data);
    if (!message && allowance.exceeded)
        error_set(error, "a %s message needs more than the limit of %zu bytes of memory",
                  type->short_name, budget);
    else if (!message)
        error_set(error, "malformed %s message", type->short_name);
    return message;
}

/* No message contains itself, so the schemas bound the depth.
 * NOLINTBEGIN(misc-no-recursion) */

/* Besides the value's own place in a message or an array. */
static size_t value_footprint(ProtobufCType type, const void *value)
{
    if (type == PROTOBUF_C_TYPE_BYTES)
        return ALLOCATION_OVERHEAD + ((const ProtobufCBinaryData *)value)->len;
    const void *target = *(void *const *)value;
    if (!target || target == protobuf_c_empty_string)
        return 0;
    return type == PROTOBUF_C_TYPE_STRING ? ALLOCATION_OVERHEAD + strlen(target) + 1
                                          : message_footprint(target);
}

static size_t field_footprint(const ProtobufCFieldDescriptor *field, const char *message)
{
    enum { LONGEST_NUMBER = 10 };
    bool is_number = field->type < PROTOBUF_C_TYPE_STRING;
    const void *quantifier = message + field->quantifier_offset;
    const char *value = message + field->offset;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF && *(const uint32_t *)quantifier != field->id)
        return 0;
    if (field->label != PROTOBUF_C_LABEL_REPEATED)
        return is_number ? 0 : value_footprint(field->type, value);
    size_t count = *(const size_t *)quantifier;
    size_t stride =
        field->type == PROTOBUF_C_TYPE_BYTES ? sizeof(ProtobufCBinaryData) : sizeof value;
    size_t bytes = count * (is_number ? LONGEST_NUMBER : stride);
    for (size_t index = 0; !is_number && index < count; index++)
        bytes += value_footprint(field->type, *(char *const *)value + index * stride);
    return bytes;
}

size_t message_footprint(const void *message)
{
    const ProtobufCMessage *base = message;
    size_t bytes = ALLOCATION_OVERHEAD + base->descriptor->sizeof_message;
    for (unsigned index = 0; index < base->descriptor->n_fields; index++)
        bytes += field_footprint(&base->descriptor->fields[index], message);
    for (unsigned index = 0; index < base->n_unknown_fields; index++)
        bytes +=
            sizeof *base->unknown_fields + ALLOCATION_OVERHEAD + base->unknown_fields[index].len;
    return bytes;
}

/* NOLINTEND(misc-no-recursion) */

void *message_copy(const void *message)
{
    SCOPED(scoped_array) uint8_t *packed = NULL;
    message_pack(message, &packed);
    struct error error;
    const ProtobufCMessage *base = message;
    return message_unpack(base->descriptor, buffer_bytes(packed), SIZE_MAX, &error);
}

void message_set_text(char **field, const char *text)
{
    char *copy = text_copy(text);
    if (*field != protobuf_c_empty_string)
        free(*field);
    *field = copy;
}

void message_free(void *message)
{
    protobuf_c_message_free_unpacked(message, NULL);
}

void scoped_message(void *message_address)
{
    void *message;
    memcpy(&message, message_address, sizeof message);
    message_free(message);
}
