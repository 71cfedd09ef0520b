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
