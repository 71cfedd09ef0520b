/* Rolling up hosts so large that they reach the limits of a rollup. */
#include "aggregator/store/roller.h"
#include "common/base/text.h"
#include "common/model/builder.h"
#include "common/model/message.h"
#include "tests/unit/sample.h"

enum { DETAIL_SECONDS = 10, DISKS = 24 };

/* Adds the rows of one guest, each of which counts one. Returns how many. */
typedef uint64_t rows_adder(struct builder *builder, uint32_t guest, uint32_t guests,
                            uint32_t round);

struct crowd {
    uint32_t rounds;
    uint32_t guests;
    uint32_t replaced; /* in each round */
    rows_adder *add_rows;
};

static bool find_none(void *context, enum tier tier, const struct interval *interval,
                      enum side side, struct neighbour *found)
{
    (void)context, (void)tier, (void)interval, (void)side, (void)found;
    return false;
}

static uint64_t count_stored(const struct stored_rollup *stored, struct columns *columns)
{
    struct error error;
    SCOPED(scoped_message) Wire__Cast *cast = cast_unpack(buffer_bytes(stored->cast), &error);
    SCOPED(stored_rollup_reader_clear) struct stored_rollup_reader reader = {0};
    assert_true(stored_rollup_read_whole(&reader, cast, stored, &error));
    assert_int_equal(reader.interval.gap_count, 0);
    const struct contents *contents = columns_unpack(columns, &reader.interval, &error);
    assert_non_null(contents);
    uint64_t count = 0;
    array_each(row, contents->rows)
        count += row->measure.count;
    return count;
}

static uint64_t add_round(struct roller *roller, struct crowd crowd, uint32_t round)
{
    struct builder *builder = builder_new();
    uint64_t count = 0;
    for (uint32_t place = 0; place < crowd.guests; place++) {
        Wire__Guest guest = WIRE__GUEST__INIT;
        guest.pid = 1 + round * crowd.replaced + place;
        builder_vcpu(builder, builder_guest(builder, &guest), 0);
        count += crowd.add_rows(builder, place, crowd.guests, round);
    }
    Wire__Host host = sample_host("large");
    struct interval interval = sample_interval(&host, 1, round);
    interval.start_ns *= DETAIL_SECONDS;
    interval.duration_ns *= DETAIL_SECONDS;
    builder_finish(builder, &interval);
    assert_int_equal(interval.gap_count, 0);
    roller_add(roller, &interval, false);
    builder_free(builder);
    return count;
}

/* Every tier must have every count. Returns how many rollups each took. */
static size_t roll(struct crowd crowd)
{
    SCOPED(roller_clear)
    struct roller roller = {(int64_t[TIER_COUNT]){0}, find_none, .columns = columns_new()};
    uint64_t sent = 0;
    for (uint32_t round = 0; round < crowd.rounds; round++)
        sent += add_round(&roller, crowd, round);
    roller_finish(&roller);
    uint64_t counts[TIER_COUNT] = {0};
    array_each(stored, roller.stored_rollups)
        counts[stored->tier] += count_stored(stored, roller.columns);
    for (enum tier tier = TIER_MINUTE; tier < TIER_COUNT; tier++)
        assert_int_equal(counts[tier], sent);
    columns_free(roller.columns);
    return arrlenu(roller.stored_rollups) / (TIER_COUNT - TIER_MINUTE);
}

static struct row_key numbered_key(struct builder *builder, enum event event, uint32_t guest,
                                   uint32_t number)
{
    SCOPED(scoped_free) char *text = text_format("key-%u", number);
    return row_key_of(event, guest, NONE, builder_key(builder, text));
}

static uint64_t add_exits_and_culprits(struct builder *builder, uint32_t guest, uint32_t guests,
                                       uint32_t round)
{
    enum { REASONS = 30, CULPRITS = 25 };
    for (uint32_t number = 0; number < REASONS + CULPRITS; number++) {
        bool is_exit = number < REASONS;
        struct row_key key =
            numbered_key(builder, is_exit ? EVENT_VMEXIT : EVENT_WAIT, guest, is_exit ? number : 0);
        key.peer = is_exit ? NONE : (guest + round * CULPRITS + number) % guests;
        builder_add_row(builder, &key, &(struct measure){.count = 1, .time_ns = 1000});
    }
    return REASONS + CULPRITS;
}

static void culprits_that_will_be_folded_do_not_cut_a_minute(void **state)
{
    (void)state;
    assert_int_equal(roll((struct crowd){6, 4000, 1000, add_exits_and_culprits}), 1);
}

static uint64_t add_uneven_disks(struct builder *builder, uint32_t guest, uint32_t guests,
                                 uint32_t round)
{
    (void)guests, (void)round;
    for (uint32_t disk = 0; disk < DISKS; disk++) {
        struct measure *measure =
            builder_row(builder, numbered_key(builder, EVENT_DISK, guest, disk));
        measure->count = 1;
        measure_complete(measure, 1000);
        measure_complete(measure, 100 * NS_PER_SECOND);
    }
    return DISKS;
}

static void more_buckets_than_a_rollup_holds_go_into_another(void **state)
{
    (void)state;
    assert_int_equal(roll((struct crowd){4, 1200, 1200, add_uneven_disks}), 2);
}

static void buckets_of_the_same_rows_take_no_more_room(void **state)
{
    (void)state;
    assert_int_equal(roll((struct crowd){6, 1300, 400, add_uneven_disks}), 1);
}

static uint64_t add_disks_that_turn_slow(struct builder *builder, uint32_t guest, uint32_t guests,
                                         uint32_t round)
{
    (void)guests;
    for (uint32_t disk = 0; disk < DISKS; disk++) {
        struct measure *measure =
            builder_row(builder, numbered_key(builder, EVENT_DISK, guest, disk));
        measure->count = 1;
        measure_complete(measure, round ? 100 * NS_PER_SECOND : 1000);
    }
    return DISKS;
}

static void the_buckets_between_two_histograms_take_room(void **state)
{
    (void)state;
    assert_int_equal(roll((struct crowd){2, 5500, 0, add_disks_that_turn_slow}), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(culprits_that_will_be_folded_do_not_cut_a_minute),
        cmocka_unit_test(more_buckets_than_a_rollup_holds_go_into_another),
        cmocka_unit_test(buckets_of_the_same_rows_take_no_more_room),
        cmocka_unit_test(the_buckets_between_two_histograms_take_room),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
