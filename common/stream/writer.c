#include "common/stream/writer.h"

#include <string.h>

#include "common/model/message.h"

/* Guests come and go for ever, so a long stream starts over once it has named this much. */
enum { RESTART_NAMES_BYTES = 256 << 10 };

void stream_write_record(struct stream_writer *writer, const Wire__Record *record)
{
    if (!writer->opened)
        frame_append_signature(&writer->output);
    writer->opened = true;
    frame_append_record(&writer->output, record);
}

/* A name is its whole encoding, so changed facts get a new number. */
static uint32_t write_name(struct stream_writer *writer, struct intern_table *known,
                           const Wire__Record *record)
{
    SCOPED(scoped_array) uint8_t *encoding = NULL;
    message_pack(record, &encoding);
    uint32_t fresh = intern_table_size(known);
    uint32_t number = intern_table_add(known, encoding, arrlenu(encoding));
    if (number == fresh) {
        writer->names_bytes += arrlenu(encoding);
        stream_write_record(writer, record);
    }
    return number;
}

uint32_t stream_write_host(struct stream_writer *writer, const Wire__Host *host)
{
    return write_name(writer, &writer->hosts, WIRE_RECORD(HOST, host, host));
}

static void write_guests(struct stream_writer *writer, const struct interval *interval)
{
    if (interval_has_cast(interval, writer->cast))
        return;
    writer->cast = interval->cast;
    array_reset(writer->guest_numbers);
    for (size_t index = 0; index < interval->guest_count; index++) {
        const Wire__Record *record = WIRE_RECORD(GUEST, guest, interval->guests[index]);
        arrput(writer->guest_numbers, write_name(writer, &writer->guests, record));
    }
}

static uint32_t *write_keys(struct stream_writer *writer, const struct interval *interval)
{
    uint32_t *numbers = NULL;
    SCOPED(scoped_array) char **texts = NULL;
    for (size_t index = 0; index < interval->key_count; index++) {
        uint32_t fresh = intern_table_size(&writer->keys);
        arrput(numbers, intern_table_add_text(&writer->keys, interval->keys[index]));
        if (arrlast(numbers) == fresh) {
            arrput(texts, (char *)interval->keys[index]);
            writer->names_bytes += strlen(interval->keys[index]) + sizeof fresh;
        }
    }
    Wire__Keys keys = WIRE__KEYS__INIT;
    keys.texts = texts;
    keys.n_texts = arrlenu(texts);
    if (keys.n_texts)
        stream_write_record(writer, WIRE_RECORD(KEYS, keys, &keys));
    return numbers;
}

static void restart_if_due(struct stream_writer *writer, const struct interval *interval)
{
    /* The second test keeps a host with very many live names from resending them each time. */
    size_t named = intern_table_size(&writer->guests) + intern_table_size(&writer->keys);
    size_t needed = interval->guest_count + interval->key_count;
    if (writer->names_bytes > RESTART_NAMES_BYTES &&
        (named > 2 * needed || named + needed > LIMIT_NAMES / 2 ||
         writer->names_bytes > LIMIT_NAMES_BYTES / 4))
        stream_writer_restart(writer);
}

static void write_one(struct stream_writer *writer, const struct interval *interval)
{
    Wire__Interval message;
    Wire__Rollup rollup;
    interval_to_message(interval, &message, &rollup);
    message.host = stream_write_host(writer, interval->host);
    write_guests(writer, interval);
    SCOPED(scoped_array) uint32_t *keys = write_keys(writer, interval);

    message.guests = writer->guest_numbers;
    message.n_guests = interval->guest_count;
    message.keys = keys;
    message.n_keys = interval->key_count;
    stream_write_record(writer, interval->pulse_number ? WIRE_RECORD(PULSE, pulse, &message)
                                                       : WIRE_RECORD(INTERVAL, interval, &message));
    writer->pulse_run = interval->run;
    writer->pulse_sequence = interval->sequence + 1 - interval->pulse_number;
    writer->pulse_count = interval->pulse_number;
}

void stream_write_pulses(struct stream_writer *writer, const struct interval *interval)
{
    bool goes_on = interval->pulses && writer->pulse_count && writer->pulse_run == interval->run &&
                   writer->pulse_sequence == interval->sequence;
    if (!goes_on)
        restart_if_due(writer, interval);
    for (size_t index = goes_on ? writer->pulse_count : 0; index < interval_pulse_count(interval);
         index++) {
        struct interval pulse = interval_pulse(interval, index);
        write_one(writer, &pulse);
    }
}

void stream_write_interval(struct stream_writer *writer, const struct interval *interval)
{
    if (interval->pulse_number <= 1)
        stream_write_pulses(writer, interval);
    write_one(writer, interval);
}

void stream_writer_restart(struct stream_writer *writer)
{
    intern_table_clear(&writer->hosts);
    intern_table_clear(&writer->guests);
    intern_table_clear(&writer->keys);
    writer->names_bytes = 0;
    writer->cast = 0;
    arrfree(writer->guest_numbers);
    writer->pulse_count = 0;
    writer->opened = false;
}

void stream_writer_clear(struct stream_writer *writer)
{
    stream_writer_restart(writer);
    arrfree(writer->output);
}
