/* The framing of a stream. It opens with a signature: "KVMFLT" and the format's version in two
 * bytes. Each record follows as its length, its CRC-32 and its protobuf encoding. The numbers are
 * big-endian. A signature may stand again wherever a record could, and all names are then
 * forgotten, so streams can be joined end to end. */
#pragma once

#include "common/base/error.h"
#include "common/base/memory.h"
#include "proto/stream.pb-c.h"

enum {
    STREAM_VERSION = 1,
    FRAME_HEADER_BYTES = 8, /* a signature is as long */
    LIMIT_FRAME_BYTES = 16 << 20,
    /* The encoded hosts, guests and keys that may follow one signature, and their number. */
    LIMIT_NAMES_BYTES = 16 << 20,
    LIMIT_NAMES = 131072,
};

enum frame_kind { FRAME_PARTIAL, FRAME_SIGNATURE, FRAME_RECORD };

struct frame {
    enum frame_kind kind;
    size_t size; /* header included */
    struct bytes payload;
};

void frame_append_signature(uint8_t **buffer);
void frame_append_record(uint8_t **buffer, const Wire__Record *record);

/* Whether the bytes could be the beginning of a signature, of any version. */
bool frame_is_signature(struct bytes bytes);
/* Finds the frame at the front. An oversized one fails as soon as its header is there. */
bool frame_parse(struct bytes bytes, size_t limit, struct frame *frame, struct error *error);
