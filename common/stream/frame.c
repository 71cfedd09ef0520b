#include "common/stream/frame.h"

#include <endian.h>
#include <libdeflate.h>
#include <string.h>
#include <sys/param.h>

#include "common/model/message.h"

/* Read as a length, its first four bytes are far over the limit, so no record looks like it. */
static const uint8_t magic[] = {'K', 'V', 'M', 'F', 'L', 'T'};

void frame_append_signature(uint8_t **buffer)
{
    uint16_t version = htobe16(STREAM_VERSION);
    buffer_append(buffer, magic, sizeof magic);
    buffer_append(buffer, &version, sizeof version);
}

void frame_append_record(uint8_t **buffer, const Wire__Record *record)
{
    size_t start = arraddnindex(*buffer, FRAME_HEADER_BYTES);
    message_pack(record, buffer);
    const uint8_t *payload = *buffer + start + FRAME_HEADER_BYTES;
    uint32_t size = arrlenu(*buffer) - start - FRAME_HEADER_BYTES;
    uint32_t header[] = {htobe32(size), htobe32(libdeflate_crc32(0, payload, size))};
    memcpy(*buffer + start, header, sizeof header);
}

bool frame_is_signature(struct bytes bytes)
{
    return !bytes.size || memcmp(bytes.data, magic, MIN(bytes.size, sizeof magic)) == 0;
}

bool frame_parse(struct bytes bytes, size_t limit, struct frame *frame, struct error *error)
{
    *frame = (struct frame){.kind = FRAME_PARTIAL};
    uint32_t header[2];
    if (bytes.size < sizeof header)
        return true;
    memcpy(header, bytes.data, sizeof header);

    if (frame_is_signature(bytes)) {
        unsigned version = be32toh(header[1]) & 0xffff;
        if (version != STREAM_VERSION)
            return FAIL(error,
                        "the stream has format version %u and this program reads version %d; "
                        "upgrade kvmfleet here",
                        version, STREAM_VERSION);
        *frame = (struct frame){.kind = FRAME_SIGNATURE, .size = sizeof header};
        return true;
    }

    struct bytes payload = {bytes.data + sizeof header, be32toh(header[0])};
    if (payload.size > limit)
        return FAIL(error, "a frame of %zu bytes is over the limit of %zu", payload.size, limit);
    if (bytes.size - sizeof header < payload.size)
        return true;
    if (libdeflate_crc32(0, payload.data, payload.size) != be32toh(header[1]))
        return FAIL(error, "a frame is damaged: its checksum does not match");
    *frame = (struct frame){FRAME_RECORD, sizeof header + payload.size, payload};
    return true;
}
