#include "common/stream/reader.h"

#include <inttypes.h>
#include <sys/param.h>

#include "common/model/message.h"
#include "common/model/soundness.h"

/* In memory, where a field of two bytes can take a hundred. */
enum {
    RECORD_EXPANSION = 8,
    RECORD_BASE_BUDGET = 8 << 20,
    LIMIT_RECORD_MEMORY = 32 << 20,
    NAMES_EXPANSION = 4,
    KEPT_INPUT_BYTES = 1 << 20,
};

static void forget_pulses(struct stream_reader *reader)
{
    array_each(pulse, reader->pulses) {
        scoped_array(&pulse->guests);
        scoped_array(&pulse->keys);
    }
    array_each(record, reader->pulse_records)
        message_free(*record);
    arrfree(reader->pulses);
    arrfree(reader->pulse_records);
    reader->pulses_bytes = 0;
    reader->are_pulses_spent = false;
}

static void forget_names(struct stream_reader *reader)
{
    forget_pulses(reader);
    array_each(record, reader->name_records)
        message_free(*record);
    arrfree(reader->name_records);
    arrfree(reader->hosts);
    arrfree(reader->guests);
    arrfree(reader->keys);
    arrfree(reader->cast_numbers);
    reader->names_bytes = reader->names_memory = 0;
}

void stream_reader_clear(struct stream_reader *reader)
{
    forget_names(reader);
    message_free(reader->record);
    arrfree(reader->input);
    arrfree(reader->interval_guests);
    arrfree(reader->interval_keys);
    *reader = (struct stream_reader){reader->frame_limit, .shows_pulses = reader->shows_pulses,
                                     .tells_casts = reader->tells_casts};
}

void stream_feed(struct stream_reader *reader, struct bytes bytes)
{
    if (reader->consumed)
        arrdeln(reader->input, 0, reader->consumed);
    reader->consumed = 0;
    buffer_append(&reader->input, bytes.data, bytes.size);
}

size_t stream_pending(const struct stream_reader *reader)
{
    return arrlenu(reader->input) - reader->consumed;
}

static size_t frame_limit(const struct stream_reader *reader)
{
    return reader->frame_limit ? reader->frame_limit : LIMIT_FRAME_BYTES;
}

static bool learn_keys(struct stream_reader *reader, const Wire__Keys *keys, struct error *error)
{
    for (size_t index = 0; index < keys->n_texts; index++) {
        if (!soundness_check_key(keys->texts[index], error))
            return false;
        arrput(reader->keys, keys->texts[index]);
    }
    return true;
}

/* Keeps the current record, which is a host, a guest or keys, until the next signature. */
static bool learn_names(struct stream_reader *reader, size_t size, struct error *error)
{
    Wire__Record *record = reader->record;
    reader->record = NULL;
    arrput(reader->name_records, record);
    reader->names_bytes += size;
    size_t limit = MIN(frame_limit(reader), LIMIT_NAMES_BYTES);
    size_t added = record->kind_case == WIRE__RECORD__KIND_KEYS ? record->keys->n_texts : 0;
    if (reader->names_bytes > limit ||
        arrlenu(reader->name_records) + arrlenu(reader->keys) + added > LIMIT_NAMES)
        return FAIL(error, "the stream is over the limit of %d names or %zu bytes of them",
                    LIMIT_NAMES, limit);
    reader->names_memory += message_footprint(record);
    if (reader->names_memory > NAMES_EXPANSION * limit)
        return FAIL(error, "the stream's names take more than the limit of %zu bytes of memory",
                    NAMES_EXPANSION * limit);

    if (record->kind_case == WIRE__RECORD__KIND_HOST) {
        arrput(reader->hosts, record->host);
        return soundness_check_host(record->host, error);
    }
    if (record->kind_case == WIRE__RECORD__KIND_GUEST) {
        arrput(reader->guests, record->guest);
        return soundness_check_guest(record->guest, error);
    }
    return learn_keys(reader, record->keys, error);
}

/* No two readers give the same number, and none that an archive does. */
static int64_t find_cast(struct stream_reader *reader, const Wire__Interval *message)
{
    static _Atomic int64_t last_cast = INT64_MAX / 2;
    size_t count = message->n_guests;
    size_t size = count * sizeof *message->guests;
    if (arrlenu(reader->cast_numbers) == count + 1 &&
        arrlast(reader->cast_numbers) == message->host &&
        (!count || memcmp(reader->cast_numbers, message->guests, size) == 0))
        return reader->cast;
    arrsetlen(reader->cast_numbers, count + 1);
    if (count)
        memcpy(reader->cast_numbers, message->guests, size);
    arrlast(reader->cast_numbers) = message->host;
    return reader->cast = ++last_cast;
}

static bool resolve_interval(struct stream_reader *reader, const Wire__Interval *message,
                             struct interval *interval, struct error *error)
{
    if (message->host >= arrlenu(reader->hosts))
        return FAIL(error, "an interval refers to a host that was not described");
    array_reset(reader->interval_guests);
    for (size_t index = 0; index < message->n_guests; index++) {
        if (message->guests[index] >= arrlenu(reader->guests))
            return FAIL(error, "an interval refers to a guest that was not named");
        arrput(reader->interval_guests, reader->guests[message->guests[index]]);
    }
    array_reset(reader->interval_keys);
    for (size_t index = 0; index < message->n_keys; index++) {
        if (message->keys[index] >= arrlenu(reader->keys))
            return FAIL(error, "an interval refers to a key that was not named");
        arrput(reader->interval_keys, reader->keys[message->keys[index]]);
    }
    *interval = interval_of_message(message);
    interval->host = reader->hosts[message->host];
    interval->guests = reader->interval_guests;
    interval->guest_count = message->n_guests;
    interval->keys = reader->interval_keys;
    interval->key_count = message->n_keys;
    interval->cast = reader->tells_casts ? find_cast(reader, message) : 0;
    return true;
}

static bool follows_pulses(const struct stream_reader *reader, const struct interval *interval,
                           uint64_t first, size_t count)
{
    return arrlenu(reader->pulses) == count &&
           (!count || (reader->pulses->run == interval->run && reader->pulses->sequence == first &&
                       reader->pulses->probes == interval->probes &&
                       reader->pulses->events_missing == interval->events_missing));
}

/* Keeps the current record, and the lists of its names. */
static bool keep_pulse(struct stream_reader *reader, const struct interval *pulse,
                       struct error *error)
{
    if (pulse->pulse_number == 1)
        forget_pulses(reader);
    size_t before = pulse->pulse_number - 1;
    if (!follows_pulses(reader, pulse, pulse->sequence - before, before))
        return FAIL(error, "a pulse does not follow the one before");
    reader->pulses_bytes += message_footprint(reader->record) +
                            sizeof(void *) * (pulse->guest_count + pulse->key_count);
    if (reader->pulses_bytes > MIN(frame_limit(reader), LIMIT_PULSES_BYTES))
        return FAIL(error, "the pulses of an interval are over the limit of %d bytes",
                    LIMIT_PULSES_BYTES);
    arrput(reader->pulses, *pulse);
    arrput(reader->pulse_records, reader->record);
    reader->record = NULL;
    reader->interval_guests = NULL;
    reader->interval_keys = NULL;
    return true;
}

static bool adopt_pulses(struct stream_reader *reader, struct interval *interval,
                         struct error *error)
{
    uint64_t duration_ns = 0;
    array_each(pulse, reader->pulses)
        duration_ns += pulse->duration_ns;
    interval->pulses = reader->pulses;
    return (follows_pulses(reader, interval, interval->sequence, interval->rolled.further + 1) &&
            duration_ns == interval->duration_ns) ||
           FAIL(error, "a detail interval does not follow its pulses");
}

static bool read_interval(struct stream_reader *reader, const Wire__Interval *message,
                          bool is_pulse, struct stream_item *item, struct error *error)
{
    if (is_pulse != (message->pulse_number != 0))
        return FAIL(error, "a pulse has no number, or an interval has one");
    if (!soundness_check_interval(message, error) ||
        !resolve_interval(reader, message, &item->interval, error))
        return false;
    reader->resolved++;
    if (is_pulse) {
        item->kind = reader->shows_pulses ? STREAM_PULSE : STREAM_NEEDS_MORE;
        return keep_pulse(reader, &item->interval, error);
    }
    item->kind = STREAM_INTERVAL;
    reader->are_pulses_spent = true;
    return !message->has_pulses || adopt_pulses(reader, &item->interval, error);
}

/* Leaves the item as it is if the caller has no use for the record. */
static bool read_record(struct stream_reader *reader, struct bytes payload,
                        struct stream_item *item, struct error *error)
{
    message_free(reader->record);
    size_t budget = MIN(RECORD_BASE_BUDGET + RECORD_EXPANSION * payload.size, LIMIT_RECORD_MEMORY);
    const Wire__Record *record = reader->record =
        message_unpack(&wire__record__descriptor, payload, budget, error);
    if (!record)
        return false;

    switch (record->kind_case) {
    case WIRE__RECORD__KIND__NOT_SET:
        return true;
    case WIRE__RECORD__KIND_GUEST:
    case WIRE__RECORD__KIND_KEYS:
        return learn_names(reader, payload.size, error);
    case WIRE__RECORD__KIND_INTERVAL:
        return read_interval(reader, record->interval, false, item, error);
    case WIRE__RECORD__KIND_PULSE:
        return read_interval(reader, record->pulse, true, item, error);
    default:
        *item = (struct stream_item){.kind = STREAM_RECORD, .record = record};
        return record->kind_case != WIRE__RECORD__KIND_HOST ||
               learn_names(reader, payload.size, error);
    }
}

/* A connection that once carried a large frame does not hold on to its memory. */
static void let_go(struct stream_reader *reader)
{
    message_free(reader->record);
    reader->record = NULL;
    if (!stream_pending(reader) && arrcap(reader->input) > KEPT_INPUT_BYTES) {
        arrfree(reader->input);
        reader->consumed = 0;
    }
}

bool stream_read(struct stream_reader *reader, struct stream_item *item, struct error *error)
{
    if (reader->are_pulses_spent)
        forget_pulses(reader);
    item->kind = STREAM_NEEDS_MORE;
    while (item->kind == STREAM_NEEDS_MORE && stream_pending(reader)) {
        struct bytes rest = {reader->input + reader->consumed, stream_pending(reader)};
        if (reader->offset == 0 && !frame_is_signature(rest))
            return FAIL(error, "this is not a kvmfleet stream");

        struct frame frame;
        if (!frame_parse(rest, frame_limit(reader), &frame, error) ||
            (frame.kind == FRAME_RECORD && !read_record(reader, frame.payload, item, error)))
            return FAIL_CONTEXT(error, "at offset %" PRIu64, reader->offset);
        if (frame.kind == FRAME_PARTIAL)
            break;
        if (frame.kind == FRAME_SIGNATURE)
            forget_names(reader);
        reader->consumed += frame.size;
        reader->offset += frame.size;
        reader->frames++;
    }
    if (item->kind == STREAM_NEEDS_MORE)
        let_go(reader);
    return true;
}
