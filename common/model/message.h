/* Protobuf messages: packing, copying, and unpacking within a budget. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "common/base/error.h"
#include "common/base/memory.h"

/* Appends the message's encoding to a buffer. */
void message_pack(const void *message, uint8_t **buffer);

/* Unpacks untrusted bytes. It refuses a message that would take more than `budget` bytes of
 * memory, since a small one can ask for a great deal. Free the result with message_free(). */
void *message_unpack(const ProtobufCMessageDescriptor *type, struct bytes bytes, size_t budget,
                     struct error *error);

/* About the memory that an unpacked copy takes, which is no less than its encoding. */
size_t message_footprint(const void *message);

/* A deep copy, unknown fields included. Its strings come from malloc, but for empty ones. */
void *message_copy(const void *message);
/* Replaces a string field of an unpacked or copied message by a copy of `text`. */
void message_set_text(char **field, const char *text);
void message_free(void *message);
void scoped_message(void *message_address);

/* The value of a `bytes` field, for a message that is only packed. */
static inline ProtobufCBinaryData message_bytes(struct bytes bytes)
{
    return (ProtobufCBinaryData){bytes.size, (uint8_t *)bytes.data};
}
