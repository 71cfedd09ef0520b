/* Turns untrusted bytes into intervals and other records. It does no I/O: the caller feeds it
 * pieces of any size and takes what is whole. A reader starts as zeros.
 *
 * It fails on a foreign or newer stream, a damaged or oversized frame, a malformed record, a
 * reference to a name or a pulse that was not sent, and anything past the format's limits. After a
 * failure nothing more can be read. An interval's columns are checked only when they are unpacked.
 */
#pragma once

#include "common/model/interval.h"
#include "common/stream/frame.h"

struct stream_reader {
    size_t frame_limit; /* LIMIT_FRAME_BYTES unless set lower; all names must fit in it too */
    bool shows_pulses;  /* one by one as they come, and not only with their detail interval */
    bool tells_casts;   /* only if nobody changes an interval's guests; see struct interval */
    uint64_t offset;    /* of the next frame */
    uint64_t frames;    /* before it, signatures included */
    uint64_t
        resolved; /* intervals and pulses whose names were all known, even if they then failed */

    uint8_t *input;
    size_t consumed;
    Wire__Record *record;
    Wire__Record **name_records;
    size_t names_bytes;
    size_t names_memory;
    const Wire__Host **hosts;
    const Wire__Guest **guests;
    const char **keys;
    const Wire__Guest **interval_guests;
    const char **interval_keys;
    uint32_t *cast_numbers; /* of the last interval's guests, and then of its host */
    int64_t cast;
    /* Those since the last first one. Each owns its lists, and borrows from the record beside it.
     */
    struct interval *pulses;
    Wire__Record **pulse_records;
    size_t pulses_bytes;
    bool are_pulses_spent;
};

enum stream_item_kind {
    STREAM_NEEDS_MORE,
    STREAM_INTERVAL,
    STREAM_PULSE,
    STREAM_RECORD, /* any other record that this version knows, but for guests and keys */
};

/* Valid until the next stream_read(). */
struct stream_item {
    enum stream_item_kind kind;
    struct interval interval;
    const Wire__Record *record;
};

void stream_feed(struct stream_reader *reader, struct bytes bytes);
/* An error names the offset of the frame at fault. */
bool stream_read(struct stream_reader *reader, struct stream_item *item, struct error *error);
/* Bytes fed but not read. If any are left when the input ends, it was cut off. */
size_t stream_pending(const struct stream_reader *reader);
/* Makes the reader ready for another stream. */
void stream_reader_clear(struct stream_reader *reader);
