/* The query engine, on generated intervals. */
#include <math.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "aggregator/query/answer.h"
#include "aggregator/query/query.h"
#include "common/base/clock.h"
#include "common/model/builder.h"
#include "common/model/message.h"

enum { HOSTS = 3, SECONDS = 20, GUESTS = 2, VCPUS = 2, SILENT_FROM = 5 };

#define START_NS (1700000000 * NS_PER_SECOND)

/* Adds an interval that depends on its number alone, and returns its count of exits. The last
 * host falls silent. */
static uint64_t add_interval(struct query *query, unsigned number)
{
    static const char *const keys[] = {"HLT", "CPUID", "MSR_WRITE"};
    unsigned second = number / HOSTS;
    if (number % HOSTS == HOSTS - 1 && second >= SILENT_FROM)
        return 0;
    Wire__Host host = WIRE__HOST__INIT;
    host.name = (char[]){(char)('a' + number % HOSTS), 0};
    host.origin = WIRE__ORIGIN__GENERATED;
    struct builder *builder = builder_new();
    unsigned seed = number;
    uint64_t count = 0;
    for (unsigned vcpu = 0; vcpu < GUESTS * VCPUS; vcpu++) {
        Wire__Guest facts = WIRE__GUEST__INIT;
        facts.pid = 1 + vcpu / VCPUS;
        uint32_t guest = builder_guest(builder, &facts);
        builder_vcpu(builder, guest, vcpu % VCPUS);
        for (int left = rand_r(&seed) % 9; left > 0; left--, count++) {
            size_t choice = rand_r(&seed) % LENGTH(keys);
            struct row_key key =
                row_key_of(EVENT_VMEXIT, guest, vcpu % VCPUS, builder_key(builder, keys[choice]));
            key.row_class = choice ? CLASS_OTHER : CLASS_HALT;
            struct measure *measure = builder_row(builder, key);
            uint64_t length_ns = 1 + rand_r(&seed) % 100000;
            measure->count++;
            measure->time_ns += length_ns;
            measure_complete(measure, length_ns);
        }
    }
    struct interval interval = {.host = &host,
                                .sequence = second,
                                .start_ns = START_NS + second * NS_PER_SECOND,
                                .duration_ns = NS_PER_SECOND,
                                .probes = PROBES_DEFAULT};
    builder_finish(builder, &interval);
    assert_true(query_add(query, &interval, &(struct error){0}));
    builder_free(builder);
    return count;
}

static Wire__Answer *ask(char *by, unsigned seed, uint64_t *count)
{
    Wire__Selection selection = WIRE__SELECTION__INIT;
    selection.by = &by;
    selection.n_by = 1;
    selection.series_seconds = SECONDS;
    Wire__Query request = WIRE__QUERY__INIT;
    request.tables = (Wire__Selection *[]){&selection};
    request.n_tables = 1;
    request.totals = true;
    struct error error;
    struct query *query = query_new(&request, START_NS + (SECONDS + 1) * NS_PER_SECOND, &error);

    unsigned order[HOSTS * SECONDS] = {0};
    for (unsigned number = 0; number < LENGTH(order); number++) {
        unsigned place = rand_r(&seed) % (number + 1);
        order[number] = order[place];
        order[place] = number;
    }
    *count = 0;
    for (unsigned number = 0; number < LENGTH(order); number++) {
        *count += add_interval(query, order[number]);
        add_interval(query, order[rand_r(&seed) % (number + 1)]);
    }
    Wire__Answer *answer = query_finish(query, &error);
    query_free(query);
    assert_non_null(answer);
    return answer;
}

static void any_order_and_grouping_give_the_same_totals(void **state)
{
    (void)state;
    static char *const groupings[] = {"key", "class", "host", "guest", "vcpu", "cpu", "kernel"};
    uint64_t count;
    SCOPED(scoped_message) Wire__Answer *first = ask("key", 0, &count);
    const Wire__Row *expected = first->tables[0]->total;
    for (unsigned seed = 1; seed <= 4 * LENGTH(groupings); seed++) {
        SCOPED(scoped_message)
        Wire__Answer *answer = ask(groupings[seed % LENGTH(groupings)], seed, &count);
        const Wire__Table *table = answer->tables[0];
        double rate = 0;
        for (size_t index = 0; index < table->n_rows; index++) {
            count -= table->rows[index]->count;
            rate += table->rows[index]->rate;
        }
        assert_int_equal(count, 0);
        assert_true(fabs(rate - expected->rate) < 1e-9);
        assert_true(fabs(table->total->current_rate - expected->current_rate) < 1e-9);
        assert_int_equal(table->total->time_ns, expected->time_ns);
        assert_int_equal(table->total->p99_ns, expected->p99_ns);
        assert_int_equal(table->n_gaps, 1);
    }
}

static void a_silent_host_has_no_current_figures(void **state)
{
    (void)state;
    uint64_t count;
    SCOPED(scoped_message) Wire__Answer *answer = ask("host", 0, &count);
    const Wire__Table *table = answer->tables[0];
    const Wire__Row *silent = table->rows[HOSTS - 1];
    assert_string_equal(silent->host, "c");
    assert_false(silent->has_current_rate);
    assert_int_equal(table->series_end_ns, START_NS + SECONDS * NS_PER_SECOND);
    assert_false(isnan(silent->series[SILENT_FROM - 2]));
    assert_true(isnan(silent->series[SILENT_FROM - 1]));
    assert_true(table->rows[0]->series[SECONDS - 2] == table->rows[0]->current_rate);
    assert_int_equal(answer->totals->hosts_silent, 1);
    assert_int_equal(answer->totals->row->current_vcpus, (HOSTS - 1) * GUESTS * VCPUS);
}

struct receiver {
    uint8_t *pieces;
    Wire__Answer *answer;
    unsigned records;
};

static void receive(void *context, const Wire__Record *record)
{
    struct receiver *receiver = context;
    receiver->records++;
    assert_true(
        answer_join(&receiver->pieces, record->answer, &receiver->answer, &(struct error){0}));
}

static void a_large_answer_travels_in_pieces(void **state)
{
    (void)state;
    uint64_t count;
    SCOPED(scoped_message) Wire__Answer *answer = ask("key", 0, &count);
    for (unsigned index = 0; index < 20000; index++)
        answer_add_notice(answer, "a notice of some length");
    struct receiver receiver = {0};
    answer_split(answer, receive, &receiver);
    assert_int_equal(receiver.records, 2);
    assert_int_equal(receiver.answer->n_notices, 20000);
    assert_int_equal(receiver.answer->tables[0]->total->count, count);
    message_free(receiver.answer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_order_and_grouping_give_the_same_totals),
        cmocka_unit_test(a_silent_host_has_no_current_figures),
        cmocka_unit_test(a_large_answer_travels_in_pieces),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
