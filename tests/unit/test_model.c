/* Histograms, rows, columns and the builder. */
#include <zstd.h>

#include "common/base/text.h"
#include "common/model/builder.h"
#include "common/model/figures.h"
#include "common/model/message.h"
#include "common/model/varints.h"
#include "tests/unit/sample.h"

struct fixture {
    struct builder *builder;
    struct columns *columns;
    struct interval interval;
    struct error error;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = NEW(struct fixture);
    fixture->builder = builder_new();
    fixture->columns = columns_new();
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    builder_free(fixture->builder);
    columns_free(fixture->columns);
    free(fixture);
    return 0;
}

static uint32_t add_guest(struct builder *builder, uint32_t pid)
{
    Wire__Guest guest = WIRE__GUEST__INIT;
    guest.pid = pid;
    return builder_guest(builder, &guest);
}

static const struct contents *finish(struct fixture *fixture)
{
    builder_finish(fixture->builder, &fixture->interval);
    const struct contents *contents =
        columns_unpack(fixture->columns, &fixture->interval, &fixture->error);
    assert_non_null(contents);
    return contents;
}

static uint64_t any_magnitude(uint64_t *seed)
{
    uint64_t high = sample_below(seed, UINT32_MAX);
    uint64_t bits = high << 32 | sample_below(seed, UINT32_MAX);
    return bits >> sample_below(seed, 64);
}

static void bucket_edges_are_those_of_the_format(void **state)
{
    (void)state;
    for (uint32_t bucket = 1; bucket < HISTOGRAM_BUCKETS; bucket++) {
        assert_int_equal(histogram_bucket(histogram_bucket_start(bucket)), bucket);
        assert_int_equal(histogram_bucket(histogram_bucket_start(bucket) - 1), bucket - 1);
    }
    assert_int_equal(histogram_bucket_start(37), 1280);
    assert_int_equal(histogram_bucket(UINT64_MAX), HISTOGRAM_BUCKETS - 1);
}

static int compare_values(const void *left, const void *right)
{
    return (*(const uint64_t *)left > *(const uint64_t *)right) -
           (*(const uint64_t *)left < *(const uint64_t *)right);
}

static void merged_percentiles_are_within_an_eighth(void **state)
{
    (void)state;
    for (uint64_t round = 1; round <= 50; round++) {
        uint64_t seed = round;
        uint64_t values[200];
        struct measure halves[2] = {0};
        for (size_t index = 0; index < LENGTH(values); index++) {
            values[index] = any_magnitude(&seed);
            measure_complete(&halves[sample_below(&seed, 2)], values[index]);
        }
        measure_merge(&halves[0], &halves[1]);
        qsort(values, LENGTH(values), sizeof *values, compare_values);
        assert_int_equal(halves[0].min_ns, values[0]);
        assert_int_equal(halves[0].max_ns, values[199]);
        for (unsigned percent = 1; percent <= 100; percent++) {
            uint64_t truth = values[2 * percent - 1];
            uint64_t found;
            assert_true(measure_percentile(&halves[0], percent, &found));
            assert_true((found > truth ? found - truth : truth - found) <= truth / 8);
        }
        measure_clear(&halves[0]);
        measure_clear(&halves[1]);
    }
}

static void sums_stick_and_partial_histograms_give_no_percentile(void **state)
{
    (void)state;
    SCOPED(measure_clear) struct measure sum = {.count = UINT64_MAX - 1};
    measure_complete(&sum, 10);
    measure_merge(&sum, &(struct measure){.count = 5, .completed = 1, .min_ns = 7, .max_ns = 7});
    assert_int_equal(sum.count, UINT64_MAX);
    assert_int_equal(sum.min_ns, 7);
    assert_false(measure_percentile(&sum, 50, &(uint64_t){0}));
}

static void any_row_survives_packing(void **state)
{
    struct fixture *fixture = *state;
    uint64_t seed = 1;
    struct measure expected[300] = {0};
    uint32_t guest = add_guest(fixture->builder, 7);
    for (uint32_t vcpu = 0; vcpu < LENGTH(expected); vcpu++) {
        struct measure *measure = &expected[vcpu];
        measure->count = any_magnitude(&seed) | 1;
        measure->time_ns = any_magnitude(&seed);
        measure->cpu_ns = measure->time_ns >> sample_below(&seed, 64);
        for (uint32_t spans = sample_below(&seed, 4); spans; spans--)
            measure_complete(measure, any_magnitude(&seed));
        struct row_key key = {EVENT_VMEXIT, guest, vcpu, NONE, CLASS_MSR, vcpu + 1, guest};
        measure_merge(builder_row(fixture->builder, key), measure);
    }
    builder_vcpu(fixture->builder, guest, NONE);
    builder_gauge(fixture->builder, (struct gauge){NONE, GAUGE_CPU_BUSY_NS, UINT64_MAX, 0});

    const struct contents *contents = finish(fixture);
    assert_int_equal(arrlen(contents->rows), LENGTH(expected));
    array_each(row, contents->rows) {
        struct measure *measure = &expected[row->key.vcpu];
        struct row_key key = {EVENT_VMEXIT,      0, row->key.vcpu, NONE, CLASS_MSR,
                              row->key.vcpu + 1, 0};
        assert_memory_equal(&row->key, &key, sizeof key);
        assert_memory_equal(&row->measure, measure, offsetof(struct measure, histogram));
        assert_int_equal(row->measure.histogram.first, measure->histogram.first);
        assert_int_equal(row->measure.histogram.length, measure->histogram.length);
        assert_memory_equal(row->measure.histogram.counts, measure->histogram.counts,
                            measure->histogram.length * sizeof(uint64_t));
        measure_clear(measure);
    }
    assert_int_equal(contents->vcpus[0].vcpu, NONE);
    assert_int_equal(contents->gauges[0].guest, NONE);
    assert_int_equal(contents->gauges[0].value, UINT64_MAX);
    contents = finish(fixture);
    assert_int_equal(arrlen(contents->rows), 0);
}

static void assert_refused(struct fixture *fixture, const Wire__Columns *message,
                           const char *reason)
{
    SCOPED(scoped_array) uint8_t *plain = NULL;
    message_pack(message, &plain);
    uint8_t packed[256];
    size_t size = ZSTD_compress(packed, sizeof packed, plain, arrlenu(plain), 1);
    struct interval interval = {.guest_count = 1, .key_count = 1, .columns = {packed, size}};
    assert_null(columns_unpack(fixture->columns, &interval, &fixture->error));
    assert_contains(fixture->error.message, reason);
}
#define COLUMNS(...)                                                                               \
    (&(Wire__Columns){.base = PROTOBUF_C_MESSAGE_INIT(&wire__columns__descriptor), __VA_ARGS__})
#define ONE(field, value)                                                                          \
    .n_##field = 1, .field = (void *)&(__typeof__(*COLUMNS()->field))                              \
    {                                                                                              \
        value                                                                                      \
    }

static void unsound_columns_are_refused(void **state)
{
    const char *range = "row 0 has a value out of range";
    assert_refused(*state, COLUMNS(.rows = LIMIT_INTERVAL_ROWS + 1), "over the limit");
    assert_refused(*state, COLUMNS(.rows = 2, ONE(count, 1)), "1 values for 2 rows");
    assert_refused(*state, COLUMNS(.rows = 1, ONE(guest, 2)), range);
    assert_refused(*state, COLUMNS(.rows = 1, ONE(peer, 2)), range);
    assert_refused(*state, COLUMNS(.rows = 1, ONE(key, 2)), range);
    assert_refused(*state, COLUMNS(.rows = 1, ONE(off_cpu_ns, 1)), range);
    assert_refused(*state, COLUMNS(.rows = 1, ONE(bucket_count, 1)), range);
    assert_refused(
        *state, COLUMNS(.rows = 1, ONE(first_bucket, 252), ONE(bucket_count, 1), ONE(buckets, 1)),
        range);
    assert_refused(*state, COLUMNS(ONE(present_guest, 1), ONE(present_vcpu, 0)), "unknown guest");
    assert_refused(*state, COLUMNS(ONE(gauge_guest, 0)), "bad length");
}

static void varints_take_every_encoding_that_protobuf_allows(void **state)
{
    struct fixture *fixture = *state;
    /* Field 1 packed, fields 9 to 11 of three unknown types, field 1 unpacked, field 2 empty. */
    static const char valid[] = "\x0a\x03\x01\xac\x02\x4a\x01\xff\x51........\x5d....\x08\x07\x12";
    uint64_t *fields[3] = {0};
    struct bytes message = {(const uint8_t *)valid, sizeof valid};
    assert_true(varints_unpack(message, fields, LENGTH(fields), 3, &(size_t){0}, &fixture->error));
    assert_int_equal(arrlen(fields[1]), 3);
    assert_memory_equal(fields[1], ((uint64_t[]){1, 300, 7}), 3 * sizeof(uint64_t));
    assert_false(varints_unpack(message, fields, LENGTH(fields), 2, &(size_t){0}, &fixture->error));

    static const char *const malformed[] = {
        "\x08",         "\x08\x80",     "\x0a\x02\x01",
        "\x0a\x01\x80", "\x0d....",     "\x4b",
        "\x51...",      "\x02\x01\x01", "\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"};
    for (size_t index = 0; index < LENGTH(malformed); index++) {
        message = (struct bytes){(const uint8_t *)malformed[index], strlen(malformed[index])};
        assert_false(
            varints_unpack(message, fields, LENGTH(fields), 100, &(size_t){0}, &fixture->error));
    }
    arrfree(fields[1]);
}

static void sharing_histograms_keeps_every_total(void **state)
{
    struct fixture *fixture = *state;
    uint32_t guest = add_guest(fixture->builder, 7);
    uint32_t key = builder_key(fixture->builder, "HLT");
    for (uint32_t vcpu = 0; vcpu < 2; vcpu++) {
        builder_vcpu(fixture->builder, guest, vcpu);
        struct measure *measure =
            builder_row(fixture->builder, row_key_of(EVENT_VMEXIT, guest, vcpu, key));
        measure->count = 1;
        measure_complete(measure, 1000 << vcpu);
    }
    builder_gap(fixture->builder, WIRE__GAP__KIND__LOST_EVENTS, 3);
    finish(fixture);

    struct builder *sharer = builder_new();
    struct interval shared = fixture->interval;
    builder_add_interval(sharer, &shared,
                         columns_unpack(fixture->columns, &shared, &fixture->error));
    builder_share_histograms(sharer);
    builder_finish(sharer, &shared);
    SCOPED(measure_clear) struct measure total = {0};
    const struct contents *contents = columns_unpack(fixture->columns, &shared, &fixture->error);
    array_each(row, contents->rows) {
        assert_int_equal(histogram_total(&row->measure.histogram), row->key.vcpu == NONE ? 2 : 0);
        measure_merge(&total, &row->measure);
    }
    assert_int_equal(total.count, 2);
    assert_int_equal(total.completed_ns, 3000);
    assert_true(measure_percentile(&total, 50, &(uint64_t){0}));
    assert_int_equal(shared.gaps[0]->count, 3);
    builder_free(sharer);
}

static void shared_histograms_stay_apart_by_class(void **state)
{
    struct fixture *fixture = *state;
    struct builder *builder = fixture->builder;
    struct row_key key =
        row_key_of(EVENT_VMEXIT, add_guest(builder, 7), NONE, builder_key(builder, "NPF"));
    const uint32_t vcpus[] = {NONE, 1, 0};
    for (uint32_t step = 0; step < 2 * LENGTH(vcpus); step++) {
        key.vcpu = vcpus[step / 2];
        key.row_class = step % 2 ? CLASS_MMIO : CLASS_OTHER;
        builder_vcpu(builder, key.guest, step % 2);
        SCOPED(measure_clear) struct measure measure = {.count = 1};
        measure_complete(&measure, key.row_class == CLASS_MMIO ? 1000 : 8000);
        builder_add_row(builder, &key, &measure);
    }
    builder_share_histograms(builder);
    const struct contents *contents = finish(fixture);
    assert_int_equal(arrlen(contents->rows), 6);
    array_each(row, contents->rows) {
        const struct histogram *histogram = &row->measure.histogram;
        assert_int_equal(row->key.vcpu, vcpus[2 - (row - contents->rows) / 2]);
        assert_int_equal(row->measure.count, 1);
        assert_int_equal(histogram_total(histogram), row->key.vcpu == NONE ? 3 : 0);
        assert_int_equal(histogram->length, row->key.vcpu == NONE);
    }
}

static void rows_of_either_kind_merge_into_the_usual_order(void **state)
{
    struct fixture *fixture = *state;
    struct builder *builder = fixture->builder;
    const uint32_t guests[] = {NONE, add_guest(builder, 7), add_guest(builder, 8)};
    const uint32_t keys[] = {NONE, builder_key(builder, "a"), builder_key(builder, "b")};
    const uint32_t vcpus[] = {NONE, 256, 255, 1, 0};
    enum { KINDS = 2 * 3 * 5 * 3 * 2, ROUNDS = 3 };
    for (uint32_t step = 0; step < ROUNDS * KINDS; step++) {
        uint32_t kind = step * 77 % KINDS;
        struct row_key key = row_key_of(kind % 2 ? EVENT_VMEXIT : EVENT_MSR, guests[kind / 2 % 3],
                                        vcpus[kind / 6 % 5], keys[kind / 30 % 3]);
        key.row_class = kind / 90 ? CLASS_HALT : CLASS_OTHER;
        SCOPED(measure_clear) struct measure measure = {.count = 1};
        measure_complete(&measure, 1000 << step / KINDS);
        if (step / KINDS == 1)
            measure_merge(builder_row(builder, key), &measure);
        else
            builder_add_row(builder, &key, &measure);
    }
    const struct contents *contents = finish(fixture);
    assert_int_equal(arrlen(contents->rows), KINDS);
    SCOPED(scoped_array) struct row *sorted = NULL;
    array_each(row, contents->rows)
        arrput(sorted, *row);
    rows_sort(sorted);
    array_each(row, contents->rows) {
        assert_memory_equal(&row->key, &sorted[row - contents->rows].key, sizeof row->key);
        assert_int_equal(row->measure.count, ROUNDS);
        assert_int_equal(row->measure.max_ns, 4000);
        assert_int_equal(histogram_total(&row->measure.histogram), ROUNDS);
    }
}

static void what_is_past_the_limits_is_a_gap(void **state)
{
    struct fixture *fixture = *state;
    for (uint32_t cpu = 0; cpu < LIMIT_INTERVAL_ROWS + 10; cpu++) {
        struct row_key key = {EVENT_STATE, NONE, NONE, NONE, CLASS_NONE, cpu, NONE};
        builder_row(fixture->builder, key)->time_ns = 1;
    }
    const struct contents *contents = finish(fixture);
    assert_int_equal(arrlen(contents->rows), LIMIT_INTERVAL_ROWS);
    assert_int_equal(fixture->interval.gap_count, 1);
    assert_int_equal(fixture->interval.gaps[0]->count, 10);
}

/* A reader refuses an interval whose names are over its limits, so none may be built. */
static void keys_past_the_limits_become_other(void **state)
{
    struct fixture *fixture = *state;
    static const int widths[] = {1, 8000};
    for (size_t index = 0; index < LENGTH(widths); index++) {
        for (int number = 0; number < (widths[index] == 1 ? 70000 : 3000); number++) {
            SCOPED(scoped_free) char *text = text_format("%0*d", widths[index], number);
            builder_key(fixture->builder, text);
        }
        finish(fixture);
        const struct interval *interval = &fixture->interval;
        size_t bytes = 0;
        for (size_t key = 0; key < interval->key_count; key++)
            bytes += strlen(interval->keys[key]);
        assert_in_range(interval->key_count, 100, LIMIT_INTERVAL_KEYS);
        assert_in_range(bytes, 1, 8 << 20);
        assert_string_equal(interval->keys[interval->key_count - 1], KEY_OTHER);
    }
}

static void probe_sets_bring_what_they_need(void **state)
{
    struct fixture *fixture = *state;
    uint32_t probes;
    assert_true(probes_parse("Sched, io", &probes, &fixture->error));
    assert_int_equal(probes, PROBES_KVM);
    SCOPED(scoped_free) char *list = probes_describe(probes);
    assert_string_equal(list, "exits,timing,io,sched");
    assert_false(probes_parse("exits,nope", &probes, &fixture->error));
    assert_contains(fixture->error.message, "unknown probe set 'nope'");
    assert_false(probes_parse(",", &probes, &fixture->error));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static void put_bits(uint8_t **buffer, size_t *bit, uint64_t value, unsigned count)
{
    for (unsigned index = 0; index < count; index++, ++*bit) {
        if (*bit % 8 == 0)
            arrput(*buffer, 0);
        arrlast(*buffer) |= (value >> index & 1) << *bit % 8;
    }
}

/* As archive 1 has them, by docs/internals/formats.md. If the first is odd, as differences. */
static void pack_golomb_codes(uint8_t **buffer, unsigned field, const uint64_t *values,
                              size_t count)
{
    size_t bit = 0;
    put_bits(buffer, &bit, field | (values[0] & 1) << 7 | count << 8, 32);
    put_bits(buffer, &bit, count, 64 - __builtin_clzll(count));
    unsigned mean = 0;
    for (size_t index = 0; index < count; index++) {
        uint64_t last = index ? values[index - 1] : 0;
        uint64_t value = values[0] & 1 ? zigzag(values[index] - last) : values[index];
        unsigned length = value ? 64 - __builtin_clzll(value) : 0;
        unsigned order = mean < 2 ? 0 : (mean - 2) / 4;
        put_bits(buffer, &bit, 0, length > order ? length - order : 0);
        put_bits(buffer, &bit, 1, 1);
        put_bits(buffer, &bit, value, length > order ? length - 1 : order);
        mean = mean / 2 + 2 * length;
    }
}

static void check_figures(void (*pack)(uint8_t **, unsigned, const uint64_t *, size_t))
{
    uint64_t seed = 1;
    struct error error;
    for (unsigned round = 0; round < 400; round++) {
        uint64_t values[40] = {0};
        for (size_t index = sample_below(&seed, LENGTH(values) + 1); index--;) {
            uint64_t bits = (uint64_t)sample_below(&seed, UINT32_MAX) << 33;
            bits ^= seed >> 7;
            uint64_t kinds[] = {bits >> sample_below(&seed, 64), (UINT64_C(1) << 40) + bits % 99,
                                bits & 1 ? UINT64_MAX : 0, bits | UINT64_C(1) << 63};
            values[index] = kinds[round % LENGTH(kinds)];
        }
        SCOPED(scoped_array) uint8_t *packed = NULL;
        pack(&packed, 100, values, 3);
        size_t unknown_bytes = arrlenu(packed);
        pack(&packed, 0, values, LENGTH(values));
        SCOPED(scoped_array) uint64_t *field = NULL;
        assert_true(figures_unpack(buffer_bytes(packed), &field, 1, 43, &(size_t){0}, &error));
        assert_int_equal(arrlenu(field), LENGTH(values));
        assert_memory_equal(field, values, sizeof values);

        assert_false(figures_unpack(buffer_bytes(packed), &field, 1, 42, &(size_t){0}, &error));
        for (size_t size = unknown_bytes + 1; size < arrlenu(packed); size++)
            assert_false(
                figures_unpack((struct bytes){packed, size}, &field, 1, 43, &(size_t){0}, &error));
        packed[sample_below(&seed, arrlenu(packed))] ^= 1 << round % 8;
        if (figures_unpack(buffer_bytes(packed), &field, 1, 43, &(size_t){0}, &error))
            assert_in_range(arrlenu(field), 0, 43);
    }
}

static void figures_of_every_length_survive_their_code(void **state)
{
    (void)state;
    check_figures(figures_pack);
    check_figures(pack_golomb_codes);
}

static void an_incarnation_has_the_value_that_archives_hold(void **state)
{
    (void)state;
    Wire__Host host = sample_host("east-1");
    host.boot_id = "boot";
    Wire__Guest guest = WIRE__GUEST__INIT;
    guest.pid = 4242;
    guest.start_ns = 30 * NS_PER_SECOND;
    assert_int_equal(guest_incarnation(host.name, &host, &guest), UINT64_C(0x47c469b4d84f323d));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(figures_of_every_length_survive_their_code),
        cmocka_unit_test(an_incarnation_has_the_value_that_archives_hold),
        TEST(bucket_edges_are_those_of_the_format),
        TEST(merged_percentiles_are_within_an_eighth),
        TEST(sums_stick_and_partial_histograms_give_no_percentile),
        TEST(any_row_survives_packing),
        TEST(unsound_columns_are_refused),
        TEST(varints_take_every_encoding_that_protobuf_allows),
        TEST(sharing_histograms_keeps_every_total),
        TEST(shared_histograms_stay_apart_by_class),
        TEST(rows_of_either_kind_merge_into_the_usual_order),
        TEST(what_is_past_the_limits_is_a_gap),
        TEST(keys_past_the_limits_become_other),
        TEST(probe_sets_bring_what_they_need),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
