#include "common/stream/reader.h"

#include <inttypes.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/model/message.h"

enum { RECORD_EXPANSION = 8, RECORD_BASE_BUDGET = 8 << 20 };

/* Up to the year 2116, so that times and their differences never overflow. */
#define LATEST_NS (INT64_C(1) << 62)
#define LONGEST_NS (400 * 86400 * NS_PER_SECOND)

static void forget_names(struct stream_reader *reader)
{
    array_each(record, reader->name_records)
        message_free(*record);
    arrfree(reader->name_records);
    arrfree(reader->hosts);
    arrfree(reader->guests);
    arrfree(reader->keys);
    reader->names_bytes = 0;
}

void stream_reader_clear(struct stream_reader *reader)
{
    forget_names(reader);
    message_free(reader->record);
    arrfree(reader->input);
    arrfree(reader->interval_guests);
    arrfree(reader->interval_keys);
    *reader = (struct stream_reader){.frame_limit = reader->frame_limit};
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

/* Checks every plain string of a message, so that a field added later is covered too. */
static bool check_texts(const ProtobufCMessage *message, struct error *error)
{
    for (unsigned index = 0; index < message->descriptor->n_fields; index++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[index];
        if (field->type != PROTOBUF_C_TYPE_STRING || field->label == PROTOBUF_C_LABEL_REPEATED)
            continue;
        const char *text = *(char *const *)((const char *)message + field->offset);
        if (strlen(text) > LIMIT_TEXT_BYTES)
            return FAIL(error, "a %s's %s is longer than the limit of %d bytes",
                        message->descriptor->short_name, field->name, LIMIT_TEXT_BYTES);
    }
    return true;
}

static bool check_facts(const ProtobufCMessage *facts, Wire__Label **labels, size_t label_count,
                        struct error *error)
{
    if (label_count > LIMIT_LABELS)
        return FAIL(error, "%zu labels are over the limit of %d", label_count, LIMIT_LABELS);
    for (size_t index = 0; index < label_count; index++)
        if (!check_texts(&labels[index]->base, error))
            return false;
    return check_texts(facts, error);
}

static bool learn_keys(struct stream_reader *reader, const Wire__Keys *keys, struct error *error)
{
    for (size_t index = 0; index < keys->n_texts; index++) {
        if (strlen(keys->texts[index]) > LIMIT_KEY_BYTES)
            return FAIL(error, "a key is longer than the limit of %d bytes", LIMIT_KEY_BYTES);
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
    if (reader->names_bytes > LIMIT_NAMES_BYTES ||
        arrlen(reader->name_records) + arrlen(reader->keys) > LIMIT_NAMES)
        return FAIL(error, "the stream is over the limit of %d names or %d bytes of them",
                    LIMIT_NAMES, LIMIT_NAMES_BYTES);

    if (record->kind_case == WIRE__RECORD__KIND_HOST) {
        arrput(reader->hosts, record->host);
        return check_facts(&record->host->base, record->host->labels, record->host->n_labels,
                           error);
    }
    if (record->kind_case == WIRE__RECORD__KIND_GUEST) {
        arrput(reader->guests, record->guest);
        const Wire__Guest *guest = record->guest;
        return check_facts(&guest->base, guest->labels, guest->n_labels, error) &&
               (!guest->setup || check_texts(&guest->setup->base, error));
    }
    return learn_keys(reader, record->keys, error);
}

static bool check_interval(const Wire__Interval *message, struct error *error)
{
    if (message->n_guests > LIMIT_INTERVAL_GUESTS || message->n_keys > LIMIT_INTERVAL_KEYS ||
        message->n_gaps > LIMIT_INTERVAL_GAPS)
        return FAIL(error, "an interval is over the limit of %d guests, %d keys or %d gaps",
                    LIMIT_INTERVAL_GUESTS, LIMIT_INTERVAL_KEYS, LIMIT_INTERVAL_GAPS);
    if (message->start_ns < 0 || message->start_ns > LATEST_NS || !message->duration_ns ||
        message->duration_ns > LONGEST_NS || message->sequence > LATEST_NS)
        return FAIL(error, "an interval has an impossible start, duration or sequence number");
    const Wire__Rollup *rollup = message->rollup;
    if (rollup && (!rollup->tier || rollup->tier >= TIER_COUNT ||
                   rollup->further > LATEST_NS - message->sequence || !rollup->longest_ns ||
                   rollup->longest_ns > message->duration_ns))
        return FAIL(error, "a rollup has an unknown tier, or an impossible range or length");
    for (size_t index = 0; index < message->n_gaps; index++) {
        const Wire__Gap *gap = message->gaps[index];
        if (gap->start_ns < 0 || gap->start_ns > gap->end_ns ||
            gap->end_ns > LATEST_NS + LONGEST_NS)
            return FAIL(error, "a gap has an impossible start or end");
    }
    return true;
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
    return true;
}

/* Leaves the item as it is if the caller has no use for the record. */
static bool read_record(struct stream_reader *reader, struct bytes payload,
                        struct stream_item *item, struct error *error)
{
    message_free(reader->record);
    size_t budget = RECORD_BASE_BUDGET + RECORD_EXPANSION * payload.size;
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
        item->kind = STREAM_INTERVAL;
        return check_interval(record->interval, error) &&
               resolve_interval(reader, record->interval, &item->interval, error);
    default:
        *item = (struct stream_item){.kind = STREAM_RECORD, .record = record};
        return record->kind_case != WIRE__RECORD__KIND_HOST ||
               learn_names(reader, payload.size, error);
    }
}

bool stream_read(struct stream_reader *reader, struct stream_item *item, struct error *error)
{
    item->kind = STREAM_NEEDS_MORE;
    size_t limit = reader->frame_limit ? reader->frame_limit : LIMIT_FRAME_BYTES;
    while (item->kind == STREAM_NEEDS_MORE && stream_pending(reader)) {
        struct bytes rest = {reader->input + reader->consumed, stream_pending(reader)};
        if (reader->offset == 0 && !frame_is_signature(rest))
            return FAIL(error, "this is not a kvmfleet stream");

        struct frame frame;
        if (!frame_parse(rest, limit, &frame, error) ||
            (frame.kind == FRAME_RECORD && !read_record(reader, frame.payload, item, error)))
            return FAIL_CONTEXT(error, "at offset %" PRIu64, reader->offset);
        if (frame.kind == FRAME_PARTIAL)
            break;
        if (frame.kind == FRAME_SIGNATURE)
            forget_names(reader);
        reader->consumed += frame.size;
        reader->offset += frame.size;
    }
    return true;
}
