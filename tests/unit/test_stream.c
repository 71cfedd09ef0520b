/* The stream's writer against its reader, and the reader against bad input. */
#include <sys/param.h>

#include "common/base/text.h"
#include "common/model/pulser.h"
#include "common/stream/reader.h"
#include "common/stream/writer.h"
#include "tests/unit/sample.h"

/* Every part of the interval follows from its sequence number. */
static void write_numbered(struct stream_writer *writer, uint32_t sequence, int name_width)
{
    SCOPED(scoped_free) char *name = text_format("%0*u", name_width, sequence / 2);
    Wire__Host host = sample_host("a");
    Wire__Guest guest = WIRE__GUEST__INIT;
    guest.name = name;
    struct interval interval = sample_interval(&host, UINT64_MAX, sequence);
    interval.guests = (const Wire__Guest *[]){&guest};
    interval.guest_count = 1;
    interval.keys = (const char *[]){name, "HLT"};
    interval.key_count = 2;
    interval.columns = (struct bytes){(const uint8_t *)&sequence, sizeof sequence};
    stream_write_interval(writer, &interval);
}

static void check_numbered(const struct interval *interval, uint32_t sequence)
{
    assert_int_equal(interval->run, UINT64_MAX);
    assert_int_equal(interval->sequence, sequence);
    assert_int_equal(interval_end_ns(interval), (sequence + 1) * NS_PER_SECOND);
    assert_string_equal(interval->host->name, "a");
    assert_int_equal(strtoul(interval->guests[0]->name, NULL, 10), sequence / 2);
    assert_string_equal(interval->keys[0], interval->guests[0]->name);
    assert_string_equal(interval->keys[1], "HLT");
    assert_memory_equal(interval->columns.data, &sequence, sizeof sequence);
}

/* Returns how many intervals were whole. The error's message is empty unless reading failed. */
static uint32_t read_numbered(struct bytes stream, size_t piece, struct error *error)
{
    SCOPED(stream_reader_clear) struct stream_reader reader = {0};
    *error = (struct error){0};
    uint32_t count = 0;
    for (size_t at = 0; at < stream.size; at += piece) {
        stream_feed(&reader, (struct bytes){stream.data + at, MIN(piece, stream.size - at)});
        struct stream_item item;
        do {
            if (!stream_read(&reader, &item, error))
                return count;
            if (item.kind == STREAM_INTERVAL)
                check_numbered(&item.interval, count++);
        } while (item.kind != STREAM_NEEDS_MORE);
    }
    return count;
}

static void assert_refused(const struct stream_writer *writer, const char *reason)
{
    struct error error;
    assert_int_equal(read_numbered(buffer_bytes(writer->output), 1 << 20, &error), 0);
    assert_contains(error.message, reason);
}

static void pieces_of_any_size_and_joined_streams_read_the_same(void **state)
{
    (void)state;
    SCOPED(stream_writer_clear) struct stream_writer writer = {0};
    for (uint32_t sequence = 0; sequence < 10; sequence++) {
        if (sequence == 5)
            stream_writer_restart(&writer);
        write_numbered(&writer, sequence, 1);
    }
    struct error error;
    for (size_t piece = 1; piece <= arrlenu(writer.output); piece++)
        assert_int_equal(read_numbered(buffer_bytes(writer.output), piece, &error), 10);
}

static void a_name_is_sent_once(void **state)
{
    (void)state;
    SCOPED(stream_writer_clear) struct stream_writer writer = {0};
    write_numbered(&writer, 0, 1000);
    array_reset(writer.output);
    write_numbered(&writer, 1, 1000);
    assert_in_range(arrlen(writer.output), 1, 100);
}

static void each_pulse_has_its_own_guests(void **state)
{
    (void)state;
    const uint32_t pids[] = {7, 7, 8, 8, 7};
    SCOPED(stream_writer_clear) struct stream_writer writer = {0};
    SCOPED(pulser_clear) struct pulser pulser = {.length_ns = 10 * NS_PER_SECOND};
    Wire__Host host = sample_host("a");
    for (size_t index = 0; index < LENGTH(pids); index++) {
        Wire__Guest guest = WIRE__GUEST__INIT;
        guest.pid = pids[index];
        struct interval interval = sample_interval(&host, 1, index + 1);
        interval.probes = PROBES_EXITS;
        interval.guests = (const Wire__Guest *[]){&guest};
        interval.guest_count = 1;
        interval.contents = &(struct contents){0};
        assert_true(pulser_takes(&pulser, &interval));
        pulser_add(&pulser, &interval);
        struct interval so_far = pulser_view(&pulser);
        stream_write_pulses(&writer, &so_far);
    }
    SCOPED(stream_reader_clear) struct stream_reader reader = {.shows_pulses = true};
    stream_feed(&reader, buffer_bytes(writer.output));
    for (size_t index = 0; index < LENGTH(pids);) {
        struct stream_item item;
        assert_true(stream_read(&reader, &item, &(struct error){0}));
        assert_int_not_equal(item.kind, STREAM_NEEDS_MORE);
        if (item.kind != STREAM_RECORD)
            assert_int_equal(item.interval.guests[0]->pid, pids[index++]);
    }
}

static void endless_new_names_never_reach_the_limit(void **state)
{
    (void)state;
    enum { INTERVALS = 20000 };
    SCOPED(stream_writer_clear) struct stream_writer writer = {0};
    for (uint32_t sequence = 0; sequence < INTERVALS; sequence++)
        write_numbered(&writer, sequence, 1000);
    assert_true(arrlen(writer.output) > LIMIT_NAMES_BYTES);
    assert_int_equal(read_numbered(buffer_bytes(writer.output), 65536, &(struct error){0}),
                     INTERVALS);
}

static void no_flipped_bit_gives_a_wrong_interval(void **state)
{
    (void)state;
    SCOPED(stream_writer_clear) struct stream_writer writer = {0};
    for (uint32_t sequence = 0; sequence < 3; sequence++)
        write_numbered(&writer, sequence, 1);
    for (size_t bit = 0; bit < 8 * arrlenu(writer.output); bit++) {
        writer.output[bit / 8] ^= 1 << bit % 8;
        assert_true(read_numbered(buffer_bytes(writer.output), 4096, &(struct error){0}) < 3);
        writer.output[bit / 8] ^= 1 << bit % 8;
    }
}

static void bad_openings_are_named(void **state)
{
    (void)state;
    static const struct {
        const char bytes[17];
        const char *reason;
    } cases[] = {
        {"GET / HTTP/1.1\r\n", "not a kvmfleet stream"},
        {"KVMFLT\0\2", "format version 2"},
        {"KVMFLT\0\1\1\0\0\1", "at offset 8: a frame of 16777217 bytes is over the limit"},
    };
    for (size_t index = 0; index < LENGTH(cases); index++) {
        struct error error;
        read_numbered((struct bytes){(const uint8_t *)cases[index].bytes, 16}, 16, &error);
        assert_contains(error.message, cases[index].reason);
    }
}

static void unknown_records_are_skipped(void **state)
{
    (void)state;
    SCOPED(stream_writer_clear) struct stream_writer writer = {0};
    Wire__Record record = WIRE__RECORD__INIT;
    record.base.n_unknown_fields = 1;
    record.base.unknown_fields = &(ProtobufCMessageUnknownField){
        999, PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED, 2, (uint8_t[]){1, 'x'}};
    stream_write_record(&writer, &record);
    write_numbered(&writer, 0, 1);
    assert_int_equal(read_numbered(buffer_bytes(writer.output), 7, &(struct error){0}), 1);
}

static void assert_interval_refused(const Wire__Interval *message, const char *reason)
{
    SCOPED(stream_writer_clear) struct stream_writer writer = {0};
    Wire__Host host = sample_host("a");
    stream_write_host(&writer, &host);
    stream_write_record(&writer, WIRE_RECORD(INTERVAL, interval, message));
    assert_refused(&writer, reason);
}
#define INTERVAL(...)                                                                              \
    (&(Wire__Interval){.base = PROTOBUF_C_MESSAGE_INIT(&wire__interval__descriptor), __VA_ARGS__})

static void impossible_intervals_and_long_names_are_refused(void **state)
{
    (void)state;
    uint32_t zero = 0;
    assert_interval_refused(INTERVAL(.duration_ns = 1, .host = 1), "host that was not");
    assert_interval_refused(INTERVAL(.duration_ns = 1, .n_guests = 1, .guests = &zero), "guest");
    assert_interval_refused(INTERVAL(.duration_ns = 1, .n_keys = 1, .keys = &zero), "key");
    assert_interval_refused(INTERVAL(.duration_ns = 0), "impossible");
    assert_interval_refused(INTERVAL(.duration_ns = UINT64_MAX), "impossible");
    assert_interval_refused(INTERVAL(.duration_ns = 1, .start_ns = -1), "impossible");
    assert_interval_refused(INTERVAL(.duration_ns = 1, .start_ns = INT64_MAX), "impossible");
    assert_interval_refused(INTERVAL(.duration_ns = 1, .sequence = UINT64_MAX), "impossible");

    SCOPED(stream_writer_clear) struct stream_writer writer = {0};
    write_numbered(&writer, 0, LIMIT_TEXT_BYTES + 1);
    assert_refused(&writer, "a Guest's name is longer than the limit");
}

/* Two bytes on the wire, and twenty times that in memory. */
static void write_padded_guest(struct stream_writer *writer, unsigned fields)
{
    SCOPED(scoped_array) ProtobufCMessageUnknownField *unknown = NULL;
    uint8_t zero = 0;
    while (arrlenu(unknown) < fields)
        arrput(unknown,
               ((ProtobufCMessageUnknownField){15, PROTOBUF_C_WIRE_TYPE_VARINT, 1, &zero}));
    Wire__Guest guest = WIRE__GUEST__INIT;
    guest.base.n_unknown_fields = fields;
    guest.base.unknown_fields = unknown;
    stream_write_record(writer, WIRE_RECORD(GUEST, guest, &guest));
}

static void names_are_limited_by_the_memory_that_they_take(void **state)
{
    (void)state;
    SCOPED(stream_writer_clear) struct stream_writer writer = {0};
    write_padded_guest(&writer, 10000);
    assert_refused(&writer, "a Guest takes more than the limit of 262144 bytes");
    stream_writer_clear(&writer);
    for (int count = 0; count < 400; count++)
        write_padded_guest(&writer, 5000);
    assert_true(arrlen(writer.output) < LIMIT_NAMES_BYTES / 4);
    assert_refused(&writer, "names take more than the limit of 67108864 bytes of memory");
}

static void a_large_frame_is_not_held_once_it_is_read(void **state)
{
    (void)state;
    enum { BYTES = 4 << 20 };
    SCOPED(scoped_free) uint8_t *columns = memory_zeroed(BYTES, 1);
    Wire__Host host = sample_host("a");
    struct interval interval = sample_interval(&host, 1, 1);
    interval.columns = (struct bytes){columns, BYTES};
    SCOPED(stream_writer_clear) struct stream_writer writer = {0};
    stream_write_interval(&writer, &interval);
    SCOPED(stream_reader_clear) struct stream_reader reader = {0};
    stream_feed(&reader, buffer_bytes(writer.output));
    struct stream_item item;
    do
        assert_true(stream_read(&reader, &item, &(struct error){0}));
    while (item.kind != STREAM_NEEDS_MORE);
    assert_null(reader.input);
    assert_null(reader.record);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(pieces_of_any_size_and_joined_streams_read_the_same),
        cmocka_unit_test(a_name_is_sent_once),
        cmocka_unit_test(each_pulse_has_its_own_guests),
        cmocka_unit_test(endless_new_names_never_reach_the_limit),
        cmocka_unit_test(no_flipped_bit_gives_a_wrong_interval),
        cmocka_unit_test(bad_openings_are_named),
        cmocka_unit_test(unknown_records_are_skipped),
        cmocka_unit_test(impossible_intervals_and_long_names_are_refused),
        cmocka_unit_test(names_are_limited_by_the_memory_that_they_take),
        cmocka_unit_test(a_large_frame_is_not_held_once_it_is_read),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
