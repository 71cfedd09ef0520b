/* The reader against slots that are filled in by hand, for the moments that a real kernel hits only
 * by chance. tests/lab checks it against the probes themselves. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/param.h>

#include <cmocka.h>

#include "agent/capture/bpf/slot_reader.h"

#define MS UINT64_C(1000000)
#define HALT KEY_OF(TABLE_EXIT, 0x78)
#define FAULT KEY_OF(TABLE_EXIT, 0x400)

enum { CELL = EXIT_CELLS_FIRST, SECOND_CELL };

struct rig {
    struct slot slot;
    struct slot_reading reading;
    struct slot_reader reader;
    struct measure sum;
};

static int set_up(void **state)
{
    struct rig *rig = aligned_alloc(_Alignof(struct rig), sizeof *rig);
    *rig = (struct rig){.slot.header.epoch = FIRST_EPOCH};
    *state = rig;
    return 0;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    slot_reader_clear(&rig->reader);
    slot_reading_clear(&rig->reading);
    measure_clear(&rig->sum);
    free(rig);
    return 0;
}

static bool is_fault(const void *context, uint32_t code)
{
    (void)context;
    return KEY_OF(TABLE_EXIT, code) == FAULT;
}

static void read_at(struct rig *rig, uint64_t now_ns)
{
    struct slot_moment moment = {{.now_ns = now_ns}, true, true, is_fault, NULL};
    assert_true(slot_read(&rig->reader, &rig->slot, moment, &rig->reading));
}

/* The sum of the key's measures, which is valid until the next call. */
static struct measure measure_of(struct rig *rig, uint64_t key)
{
    measure_clear(&rig->sum);
    array_each(keyed, rig->reading.measures)
        if (keyed->key == key)
            measure_merge(&rig->sum, &keyed->measure);
    return rig->sum;
}

static void enter_state(struct rig *rig, enum state state, uint64_t now_ns)
{
    struct slot_header *header = &rig->slot.header;
    if (header->state == STATE_KERNEL && state == STATE_GUEST)
        header->plain_ns += now_ns - header->since_ns;
    else if (header->state != STATE_GUEST)
        header->ledger_ns[header->state] += now_ns - header->since_ns;
    if (header->state >= STATE_IDLE)
        header->off_cpu_ns += now_ns - header->since_ns;
    else
        header->resumes = header->state;
    header->state = state;
    header->since_ns = now_ns;
    header->sequence += 2;
}

static void exit_guest(struct rig *rig, uint64_t key, uint64_t now_ns)
{
    enter_state(rig, key == HALT ? STATE_POLL : STATE_KERNEL, now_ns);
    rig->slot.header.off_cpu_ns = 0;
    rig->slot.header.spans[TABLE_EXIT] = (struct span){key, now_ns};
}

static struct line *line_of(struct slot *slot, size_t index, uint32_t number)
{
    uint8_t unlinked = 0;
    uint8_t *link = number < CELL_LINKS ? &slot->cells[index].links[number] : &unlinked;
    for (size_t line = 0; !*link; line++)
        if (!slot->line_owners[line]) {
            slot->line_owners[line] = LINE_OWNER(index, number);
            *link = FIRST_LINK + line;
        }
    return &slot->lines[*link - FIRST_LINK];
}

static size_t lines_in_use(const struct slot *slot)
{
    size_t count = 0;
    for (size_t line = 0; line < SLOT_LINES; line++)
        count += slot->line_owners[line] != 0;
    return count;
}

/* Closes the open exit into the cell at `index`. */
static void enter_guest(struct rig *rig, size_t index, uint64_t now_ns)
{
    enter_state(rig, STATE_GUEST, now_ns);
    struct slot *slot = &rig->slot;
    struct span *span = &slot->header.spans[TABLE_EXIT];
    uint64_t length_ns = now_ns - span->since_ns;
    struct cell *cell = &slot->cells[index];
    if (!cell->key)
        cell->key = span->key;
    span->key = 0;
    cell->sums.completed_ns += length_ns - slot->header.off_cpu_ns;
    cell->sums.part_ns += slot->header.off_cpu_ns;
    if (cell->epoch != slot->header.epoch) {
        bool follows = cell->epoch + 1 == slot->header.epoch;
        slot->former[index] = follows ? cell->extremes : (struct extremes){0};
        cell->epoch = slot->header.epoch;
        cell->extremes = (struct extremes){length_ns, length_ns};
    }
    cell->extremes.min_ns = MIN(cell->extremes.min_ns, length_ns);
    cell->extremes.max_ns = MAX(cell->extremes.max_ns, length_ns);
    uint32_t bucket = histogram_bucket(length_ns);
    line_of(slot, index, bucket / LINE_BUCKETS)->buckets[bucket % LINE_BUCKETS]++;
}

static void fault_for(struct rig *rig, uint64_t from_ns, uint64_t length_ns)
{
    exit_guest(rig, FAULT, from_ns);
    enter_guest(rig, CELL, from_ns + length_ns);
}

static void a_long_halt_is_counted_once_and_fills_each_interval(void **state)
{
    struct rig *rig = *state;
    exit_guest(rig, HALT, 400 * MS);
    enter_state(rig, STATE_IDLE, 401 * MS);

    read_at(rig, 1000 * MS);
    assert_int_equal(measure_of(rig, HALT).count, 1);
    assert_int_equal(measure_of(rig, HALT).time_ns, 600 * MS);
    assert_int_equal(measure_of(rig, HALT).cpu_ns, 1 * MS);
    assert_int_equal(rig->reading.ledger_ns[STATE_GUEST], 400 * MS);
    assert_int_equal(rig->reading.ledger_ns[STATE_IDLE], 599 * MS);

    read_at(rig, 2000 * MS);
    assert_int_equal(measure_of(rig, HALT).count, 0);
    assert_int_equal(measure_of(rig, HALT).time_ns, 1000 * MS);
    assert_int_equal(rig->reading.ledger_ns[STATE_IDLE], 1000 * MS);

    enter_state(rig, STATE_POLL, 2298 * MS);
    enter_guest(rig, CELL, 2300 * MS);
    read_at(rig, 3000 * MS);
    struct measure last = measure_of(rig, HALT);
    assert_int_equal(last.count, 0);
    assert_int_equal(last.time_ns, 300 * MS);
    assert_int_equal(last.cpu_ns, 2 * MS);
    assert_int_equal(last.completed, 1);
    assert_int_equal(last.completed_ns, 1900 * MS);
    assert_int_equal(last.max_ns, 1900 * MS);
}

static void a_fault_that_turns_out_to_be_mmio_counts_as_mmio_alone(void **state)
{
    struct rig *rig = *state;
    exit_guest(rig, FAULT, 999 * MS);
    read_at(rig, 1000 * MS);
    assert_int_equal(measure_of(rig, FAULT).count, 0);

    rig->slot.header.spans[TABLE_EXIT].key |= KEY_FLAG;
    enter_guest(rig, CELL, 1001 * MS);
    read_at(rig, 2000 * MS);
    assert_int_equal(measure_of(rig, FAULT).count, 0);
    assert_int_equal(measure_of(rig, FAULT | KEY_FLAG).count, 1);
    assert_int_equal(measure_of(rig, FAULT | KEY_FLAG).time_ns, 2 * MS);
}

static void a_stalled_fault_is_not_counted_again_as_mmio(void **state)
{
    struct rig *rig = *state;
    exit_guest(rig, FAULT, 500 * MS);
    read_at(rig, 1000 * MS);
    read_at(rig, 2000 * MS);
    assert_int_equal(measure_of(rig, FAULT).count, 1);
    assert_int_equal(measure_of(rig, FAULT).time_ns, 1500 * MS);

    rig->slot.header.spans[TABLE_EXIT].key |= KEY_FLAG;
    enter_guest(rig, CELL, 2100 * MS);
    read_at(rig, 3000 * MS);
    assert_int_equal(measure_of(rig, FAULT | KEY_FLAG).count, 0);
    assert_int_equal(measure_of(rig, FAULT | KEY_FLAG).time_ns, 100 * MS);
}

static void a_fault_that_waits_long_for_a_cpu_still_counts_as_mmio(void **state)
{
    struct rig *rig = *state;
    exit_guest(rig, FAULT, 500 * MS);
    enter_state(rig, STATE_WAIT, 501 * MS);
    read_at(rig, 1000 * MS);
    read_at(rig, 2000 * MS);
    assert_int_equal(measure_of(rig, FAULT).count, 0);
    assert_int_equal(measure_of(rig, FAULT).time_ns, 0);
    assert_int_equal(rig->reading.ledger_ns[STATE_WAIT], 1000 * MS);

    enter_state(rig, STATE_KERNEL, 2099 * MS);
    rig->slot.header.spans[TABLE_EXIT].key |= KEY_FLAG;
    enter_guest(rig, CELL, 2100 * MS);
    read_at(rig, 3000 * MS);
    assert_int_equal(measure_of(rig, FAULT | KEY_FLAG).count, 1);
    assert_int_equal(measure_of(rig, FAULT | KEY_FLAG).time_ns, 1600 * MS);
    assert_int_equal(measure_of(rig, FAULT | KEY_FLAG).cpu_ns, 2 * MS);
}

static void the_last_exit_of_a_thread_counts_and_takes_no_time(void **state)
{
    struct rig *rig = *state;
    exit_guest(rig, FAULT, 100 * MS);
    enter_state(rig, STATE_BLOCKED, 300 * MS);
    rig->slot.header.ended = true;
    read_at(rig, 1000 * MS);
    assert_int_equal(measure_of(rig, FAULT).count, 1);
    assert_int_equal(measure_of(rig, FAULT).time_ns, 0);
    assert_int_equal(rig->reading.ledger_ns[STATE_BLOCKED], 0);
}

static void a_late_reading_keeps_time_past_the_boundary_for_the_next(void **state)
{
    struct rig *rig = *state;
    exit_guest(rig, FAULT, 1000 * MS);
    enter_guest(rig, CELL, 1250 * MS);
    read_at(rig, 1000 * MS);
    assert_int_equal(rig->reading.ledger_ns[STATE_GUEST], 800 * MS);
    assert_int_equal(rig->reading.ledger_ns[STATE_KERNEL], 200 * MS);
    read_at(rig, 2000 * MS);
    assert_int_equal(rig->reading.ledger_ns[STATE_GUEST], 950 * MS);
    assert_int_equal(rig->reading.ledger_ns[STATE_KERNEL], 50 * MS);
}

static void a_write_that_races_with_retirement_is_not_lost(void **state)
{
    struct rig *rig = *state;
    exit_guest(rig, FAULT, 100 * MS);
    enter_guest(rig, CELL, 101 * MS);
    read_at(rig, 1000 * MS);
    read_at(rig, 2000 * MS);
    assert_int_equal(rig->slot.cells[CELL].key, FAULT | KEY_RETIRED);

    exit_guest(rig, FAULT, 2100 * MS);
    enter_guest(rig, CELL, 2101 * MS);
    exit_guest(rig, FAULT, 2200 * MS);
    enter_guest(rig, SECOND_CELL, 2205 * MS);
    read_at(rig, 3000 * MS);
    struct measure both = measure_of(rig, FAULT);
    assert_int_equal(both.count, 2);
    assert_int_equal(both.min_ns, 1 * MS);
    assert_int_equal(both.max_ns, 5 * MS);
    assert_int_equal(rig->slot.cells[CELL].key, 0);
    assert_memory_equal(&rig->slot.cells[CELL], &(struct cell){0}, sizeof(struct cell));
    assert_int_equal(lines_in_use(&rig->slot), 1);
    assert_int_equal(rig->slot.cells[SECOND_CELL].key, FAULT);
}

static void a_count_survives_its_wrap(void **state)
{
    struct rig *rig = *state;
    rig->slot.cells[CELL].key = FAULT;
    rig->slot.cells[CELL].untimed = UINT32_MAX - 1;
    read_at(rig, 1000 * MS);
    rig->slot.cells[CELL].untimed += 5;
    read_at(rig, 2000 * MS);
    assert_int_equal(measure_of(rig, FAULT).count, 5);
}

static void a_histogram_is_whole_whatever_the_order_of_its_lines(void **state)
{
    struct rig *rig = *state;
    const uint64_t lengths_ns[] = {MS, 100, 20000 * MS, 5000, 20000 * MS, 5000};
    for (size_t index = 0; index < LENGTH(lengths_ns); index++)
        fault_for(rig, index * 30000 * MS, lengths_ns[index]);
    read_at(rig, 200000 * MS);
    struct histogram found = measure_of(rig, FAULT).histogram;
    assert_int_equal(histogram_total(&found), 6);
    assert_int_equal(found.first, histogram_bucket(100));
    assert_int_equal(found.counts[histogram_bucket(5000) - found.first], 2);
    assert_int_equal(found.counts[histogram_bucket(MS) - found.first], 1);
    assert_int_equal(found.first + found.length - 1, histogram_bucket(20000 * MS));
    assert_int_equal(found.counts[found.length - 1], 2);
}

static void a_busy_key_gives_back_the_lines_of_its_outliers(void **state)
{
    struct rig *rig = *state;
    fault_for(rig, 0, 500 * MS);
    const size_t expected[] = {2, 2, 1};
    for (size_t second = 0; second < LENGTH(expected); second++) {
        fault_for(rig, (second * 1000 + 900) * MS, 1000);
        read_at(rig, (second + 1) * 1000 * MS);
        assert_int_equal(lines_in_use(&rig->slot), expected[second]);
    }
    fault_for(rig, 3000 * MS, 500 * MS);
    read_at(rig, 4000 * MS);
    assert_int_equal(measure_of(rig, FAULT).count, 1);
    assert_int_equal(measure_of(rig, FAULT).histogram.first, histogram_bucket(500 * MS));
}

static void keys_that_come_and_go_take_over_the_totals_of_the_former(void **state)
{
    struct rig *rig = *state;
    for (uint64_t second = 0; second < 300; second++) {
        uint64_t key = KEY_OF(TABLE_EXIT, 0x200 + second);
        uint64_t length_ns = 1000 << second % 16;
        exit_guest(rig, key, second * 1000 * MS);
        enter_guest(rig, CELL + second % 64, second * 1000 * MS + length_ns);
        read_at(rig, (second + 1) * 1000 * MS);
        assert_int_equal(arrlen(rig->reading.measures), 1);
        struct measure found = measure_of(rig, key);
        assert_int_equal(found.count, 1);
        assert_int_equal(found.time_ns, length_ns);
        assert_int_equal(found.histogram.first, histogram_bucket(length_ns));
    }
    /* A cell and a line each: of this key, of one that is retired, and of one that is freed. */
    assert_int_equal(rig->reader.total_count, 6);
}

static void a_span_that_closes_during_a_reading_hides_no_extreme(void **state)
{
    struct rig *rig = *state;
    fault_for(rig, 0, 9 * MS);
    rig->slot.header.epoch++; /* as the reading is about to */
    fault_for(rig, 998 * MS, 2 * MS);
    read_at(rig, 1000 * MS);
    assert_int_equal(measure_of(rig, FAULT).min_ns, 2 * MS);
    assert_int_equal(measure_of(rig, FAULT).max_ns, 9 * MS);

    fault_for(rig, 1500 * MS, 3 * MS);
    read_at(rig, 2000 * MS);
    assert_int_equal(measure_of(rig, FAULT).max_ns, 3 * MS);
}

static void a_span_without_a_line_is_counted(void **state)
{
    struct rig *rig = *state;
    fault_for(rig, 0, MS);
    rig->slot.unbucketed[CELL] = 2;
    read_at(rig, 1000 * MS);
    struct measure found = measure_of(rig, FAULT);
    assert_int_equal(found.count, 3);
    assert_int_equal(found.completed, 3);
    assert_int_equal(histogram_total(&found.histogram), 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_long_halt_is_counted_once_and_fills_each_interval),
        TEST(a_fault_that_turns_out_to_be_mmio_counts_as_mmio_alone),
        TEST(a_stalled_fault_is_not_counted_again_as_mmio),
        TEST(a_fault_that_waits_long_for_a_cpu_still_counts_as_mmio),
        TEST(the_last_exit_of_a_thread_counts_and_takes_no_time),
        TEST(a_late_reading_keeps_time_past_the_boundary_for_the_next),
        TEST(a_write_that_races_with_retirement_is_not_lost),
        TEST(a_count_survives_its_wrap),
        TEST(a_histogram_is_whole_whatever_the_order_of_its_lines),
        TEST(a_busy_key_gives_back_the_lines_of_its_outliers),
        TEST(keys_that_come_and_go_take_over_the_totals_of_the_former),
        TEST(a_span_that_closes_during_a_reading_hides_no_extreme),
        TEST(a_span_without_a_line_is_counted),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
