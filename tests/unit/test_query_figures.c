/* The query engine: known rows go in, and the figures must be those worked out by hand. */
#include <math.h>

#include "aggregator/query/column.h"
#include "aggregator/query/query.h"
#include "common/model/builder.h"
#include "common/model/message.h"
#include "tests/unit/sample.h"

#define START_NS (1700000000 * NS_PER_SECOND)
#define US UINT64_C(1000)
#define MS UINT64_C(1000000)

#define assert_near(figure, expected) assert_true(fabs((figure) - (expected)) < 1e-9)
#define assert_figure(row, field, expected)                                                        \
    do {                                                                                           \
        if (!(row)->has_##field || !(fabs((double)(row)->field - (expected)) < 1e-9))              \
            fail_msg(#field " is %g%s, not %g", (double)(row)->field,                              \
                     (row)->has_##field ? "" : " (null)", (double)(expected));                     \
    } while (0)

/* Sets a repeated field of a request. */
#define SET_LIST(message, field, type, ...)                                                        \
    ((message).field = (type[]){__VA_ARGS__},                                                      \
     (message).n_##field = sizeof(type[]){__VA_ARGS__} / sizeof(type))
#define GROUP_BY(rig, ...) SET_LIST((rig)->selection, by, char *, __VA_ARGS__)

/* In each second, `count` spans of `each_ns`, all on a CPU unless they are halts. */
struct activity {
    const char *guest;
    size_t vcpu;
    const char *key;
    enum row_class row_class;
    uint32_t count;
    uint64_t each_ns;
    enum event event;
};

/* What one host reports in each of the seconds from `first` up to `end`. */
struct report {
    const char *host;
    unsigned first;
    unsigned end;
    const struct activity *activities; /* the last has no guest */
    uint32_t probes;                   /* zero is the default */
    uint64_t lost_events;
    uint64_t gauges[GAUGE_COUNT]; /* of the host; zero is none */
};
#define EACH_SECOND(...) ((const struct activity[]){__VA_ARGS__, {0}})

struct rig {
    Wire__Query request;
    Wire__Selection selection;
    Wire__Filter filter;
    struct report *reports;
    Wire__Answer *answer;
    struct error error;
};

static int set_up(void **state)
{
    struct rig *rig = *state = NEW(struct rig);
    *rig = (struct rig){WIRE__QUERY__INIT, WIRE__SELECTION__INIT, .filter = WIRE__FILTER__INIT};
    return 0;
}

static int tear_down(void **state)
{
    struct rig *rig = *state;
    message_free(rig->answer);
    arrfree(rig->reports);
    free(rig);
    return 0;
}

/* A guest's pid and UUID follow from its first letter. */
static void add_activity(struct builder *builder, const struct activity *activity)
{
    Wire__Guest facts = WIRE__GUEST__INIT;
    facts.name = (char *)activity->guest;
    facts.pid = (uint8_t)activity->guest[0];
    facts.uuid = (char[]){'1', '-', activity->guest[0], 0};
    uint32_t guest = builder_guest(builder, &facts);
    builder_vcpu(builder, guest, activity->vcpu);
    struct row_key key =
        row_key_of(activity->event, guest, activity->vcpu, builder_key(builder, activity->key));
    key.row_class = activity->row_class;
    struct measure *measure = builder_row(builder, key);
    measure->time_ns += activity->count * activity->each_ns;
    if (activity->event == EVENT_STATE)
        return;
    measure->count += activity->count;
    measure->cpu_ns += activity->row_class == CLASS_HALT ? 0 : activity->count * activity->each_ns;
    for (uint64_t span = 0; span < activity->count; span++)
        measure_complete(measure, activity->each_ns);
}

static void add_second(struct query *query, const struct report *report, unsigned second)
{
    /* Each host is in a rack that is named as its first letter. */
    Wire__Label rack = WIRE__LABEL__INIT;
    rack.name = "rack";
    rack.value = (char[]){report->host[0], 0};
    Wire__Host host = sample_host(report->host);
    SET_LIST(host, labels, Wire__Label *, &rack);

    struct builder *builder = builder_new();
    for (const struct activity *activity = report->activities; activity->guest; activity++)
        add_activity(builder, activity);
    for (uint32_t kind = 0; kind < GAUGE_COUNT; kind++)
        if (report->gauges[kind])
            builder_gauge(builder, (struct gauge){NONE, kind, report->gauges[kind], 0});
    builder_gap(builder, WIRE__GAP__KIND__LOST_EVENTS, report->lost_events);
    struct interval interval = sample_interval(&host, 1, START_NS / NS_PER_SECOND + second);
    interval.probes = report->probes ?: PROBES_DEFAULT;
    builder_finish(builder, &interval);
    assert_true(query_add(query, &interval, &(struct error){0}));
    builder_free(builder);
}

#define REPORT(rig, ...) arrput((rig)->reports, ((struct report){__VA_ARGS__}))

static Wire__Moment moment_at(unsigned second)
{
    Wire__Moment moment = WIRE__MOMENT__INIT;
    moment.ns = START_NS + second * NS_PER_SECOND;
    return moment;
}

/* Asks, long afterwards, about the seconds from `first` up to `end`. NULL is a refusal. */
static const Wire__Table *try_window(struct rig *rig, unsigned first, unsigned end)
{
    Wire__Moment since = moment_at(first);
    Wire__Moment until = moment_at(end);
    Wire__Query request = rig->request;
    request.since = &since;
    request.until = &until;
    request.filter = &rig->filter;
    SET_LIST(request, tables, Wire__Selection *, &rig->selection);
    struct query *query = query_new(&request, moment_at(3600).ns, &rig->error);
    if (!query)
        return NULL;
    array_each(report, rig->reports)
        for (unsigned second = report->first; second < report->end; second++)
            add_second(query, report, second);
    message_free(rig->answer);
    rig->answer = query_finish(query, &rig->error);
    query_free(query);
    return rig->answer ? rig->answer->tables[0] : NULL;
}

/* The first ten seconds, which must give that many rows. */
static const Wire__Table *ask(struct rig *rig, size_t rows)
{
    const Wire__Table *table = try_window(rig, 0, 10);
    if (!table) {
        fail_msg("%s", rig->error.message);
        abort();
    }
    assert_int_equal(table->n_rows, rows);
    return table;
}

/* Each second: 1,000 exits, of which web has 360, db 40 and mail 600. */
static struct rig *with_fleet(void **state)
{
    static const struct activity of_a[] = {{"web", 0, "CPUID", CLASS_CPUID, 100, .each_ns = 2 * US},
                                           {"web", 1, "CPUID", CLASS_CPUID, 200, .each_ns = 2 * US},
                                           {"web", 1, "HLT", CLASS_HALT, 60, .each_ns = 10 * MS},
                                           {"db", 0, "IO", CLASS_PORT_IO, 40, .each_ns = 100 * US},
                                           {0}};
    static const struct activity of_b[] = {
        {"mail", 0, "cpuid", CLASS_CPUID, 600, .each_ns = 4 * US}, {0}};
    struct rig *rig = *state;
    REPORT(rig, "a", 0, 10, .activities = of_a);
    REPORT(rig, "b", 0, 10, .activities = of_b);
    return rig;
}

static const struct activity hundred_a_second[] = {
    {"web", 0, "CPUID", CLASS_CPUID, 100, .each_ns = MS}, {0}};

static void assert_gap(const Wire__Table *table, const char *kind, unsigned first, unsigned end)
{
    assert_int_equal(table->n_gaps, 1);
    assert_string_equal(table->gaps[0]->kind, kind);
    assert_int_equal(table->gaps[0]->start_ns, moment_at(first).ns);
    assert_int_equal(table->gaps[0]->end_ns, moment_at(end).ns);
}

/* Grouping. */

static void without_a_grouping_there_is_one_row(void **state)
{
    const Wire__Row *row = ask(with_fleet(state), 1)->rows[0];
    assert_figure(row, count, 10000);
    assert_figure(row, rate, 1000);
    assert_figure(row, guests, 3);
    assert_figure(row, vcpus, 4);
    assert_figure(row, rate_per_vcpu, 250);
    assert_figure(row, cores, 0.007);
    assert_figure(row, coverage, 1);
}

static void keys_keep_their_spelling_and_classes_join_vendors(void **state)
{
    struct rig *rig = with_fleet(state);
    GROUP_BY(rig, "key");
    Wire__Row **rows = ask(rig, 4)->rows;
    assert_string_equal(rows[0]->key, "cpuid");
    assert_figure(rows[0], count, 6000);
    assert_string_equal(rows[1]->key, "CPUID");
    assert_figure(rows[1], share, 0.3);

    GROUP_BY(rig, "class");
    rows = ask(rig, 3)->rows;
    assert_string_equal(rows[0]->row_class, "cpuid");
    assert_figure(rows[0], count, 9000);
    assert_figure(rows[0], time_ns, 30 * MS);
    assert_figure(rows[0], min_ns, 2 * US);
    assert_figure(rows[0], max_ns, 4 * US);
    assert_figure(rows[0], mean_ns, 3333);
}

static void guests_vcpus_and_labels_divide_the_count(void **state)
{
    struct rig *rig = with_fleet(state);
    GROUP_BY(rig, "guest");
    const Wire__Row *row = ask(rig, 3)->rows[1];
    assert_string_equal(row->guest, "web");
    assert_string_equal(row->host, "a");
    assert_figure(row, count, 3600);
    assert_figure(row, rate_per_vcpu, 180);

    GROUP_BY(rig, "vcpu");
    row = ask(rig, 4)->rows[1];
    assert_string_equal(row->guest, "web");
    assert_figure(row, vcpu, 1);
    assert_figure(row, count, 2600);

    GROUP_BY(rig, "rack");
    row = ask(rig, 2)->rows[1];
    assert_string_equal(row->labels[0]->value, "a");
    assert_figure(row, count, 4000);
}

static void halts_are_counted_but_are_no_cost(void **state)
{
    struct rig *rig = with_fleet(state);
    GROUP_BY(rig, "guest");
    const Wire__Row *web = ask(rig, 3)->rows[1];
    assert_figure(web, time_ns, 6 * MS);
    assert_figure(web, max_ns, 2 * US);
    assert_figure(web, halt_ns, 6000 * MS);

    GROUP_BY(rig, "key");
    const Wire__Row *halts = ask(rig, 4)->rows[2];
    assert_figure(halts, time_ns, 6000 * MS);
    assert_figure(halts, cores, 0);
}

static void the_ledger_divides_the_time_of_the_vcpus(void **state)
{
    struct rig *rig = *state;
    REPORT(rig, "a", 0, 10,
           .activities =
               EACH_SECOND({"web", 0, "guest", CLASS_NONE, 1, .each_ns = 600 * MS, EVENT_STATE},
                           {"web", 0, "wait", CLASS_NONE, 1, .each_ns = 400 * MS, EVENT_STATE},
                           {"web", 1, "idle", CLASS_NONE, 1, .each_ns = 900 * MS, EVENT_STATE},
                           {"web", 1, "poll", CLASS_NONE, 1, .each_ns = 100 * MS, EVENT_STATE}));
    rig->selection.event = EVENT_STATE;
    rig->selection.ledger = true;
    const Wire__Row *row = ask(rig, 1)->rows[0];
    assert_false(row->has_count);
    assert_figure(row, guest_share, 0.3);
    assert_figure(row, wait_share, 0.2);
    assert_figure(row, idle_share, 0.45);
    assert_figure(row, poll_share, 0.05);
    assert_figure(row, blocked_share, 0);
    assert_figure(row, wait_cores, 0.4);
}

static void gauges_add_up_or_are_averaged_as_their_rows_say(void **state)
{
    struct rig *rig = *state;
    REPORT(rig, "a", 0, 5, hundred_a_second,
           .gauges = {[GAUGE_CPU_BUSY_NS] = 1000 * MS,
                      [GAUGE_CPU_PRESSURE_NS] = 100 * MS,
                      [GAUGE_MEMORY_AVAILABLE_BYTES] = 900});
    REPORT(rig, "a", 5, 10, hundred_a_second,
           .gauges = {[GAUGE_CPU_BUSY_NS] = 3000 * MS,
                      [GAUGE_CPU_PRESSURE_NS] = 300 * MS,
                      [GAUGE_MEMORY_AVAILABLE_BYTES] = 500});
    REPORT(rig, "b", 0, 10, EACH_SECOND({0}),
           .gauges = {[GAUGE_CPU_BUSY_NS] = 4000 * MS,
                      [GAUGE_CPU_PRESSURE_NS] = 400 * MS,
                      [GAUGE_MEMORY_AVAILABLE_BYTES] = 70});
    rig->selection.facts = true;
    const Wire__Row *row = ask(rig, 1)->rows[0];
    assert_figure(row, busy_cores, 2 + 4);
    assert_figure(row, cpu_pressure, (0.2 + 0.4) / 2);
    assert_figure(row, memory_available_bytes, 500 + 70);
    assert_false(row->has_io_pressure);
}

/* Rates and gaps. */

static void only_the_window_counts(void **state)
{
    const Wire__Table *table = try_window(with_fleet(state), 2, 5);
    assert_figure(table->total, count, 3000);
    assert_figure(table->total, rate, 1000);
    assert_int_equal(table->n_gaps, 0);
}

static void an_interval_that_comes_twice_counts_once(void **state)
{
    struct rig *rig = *state;
    REPORT(rig, "a", 0, 7, .activities = hundred_a_second);
    REPORT(rig, "a", 3, 10, .activities = hundred_a_second);
    assert_figure(ask(rig, 1)->total, count, 1000);
}

static void silence_is_a_gap_and_does_not_lower_the_rate(void **state)
{
    struct rig *rig = *state;
    REPORT(rig, "a", 0, 3, .activities = hundred_a_second);
    REPORT(rig, "a", 7, 10, .activities = hundred_a_second);
    const Wire__Table *table = ask(rig, 1);
    assert_figure(table->total, count, 600);
    assert_figure(table->total, rate, 100);
    assert_figure(table->total, cores, 0.1);
    assert_figure(table, coverage, 0.6);
    assert_gap(table, "silent", 3, 7);
}

static void a_hosts_own_mean_stands_in_for_its_gap(void **state)
{
    struct rig *rig = *state;
    REPORT(rig, "a", 0, 3, .activities = hundred_a_second);
    REPORT(rig, "a", 7, 10, .activities = hundred_a_second);
    REPORT(rig, "b", 0, 10,
           .activities = EACH_SECOND({"db", 0, "IO", CLASS_PORT_IO, 30, .each_ns = US}));
    const Wire__Table *table = ask(rig, 1);
    assert_figure(table->total, count, 900);
    assert_figure(table->total, rate, 130);
    assert_figure(table, coverage, 0.8);
}

static void idle_seconds_lower_the_rate(void **state)
{
    struct rig *rig = *state;
    REPORT(rig, "a", 0, 4, .activities = hundred_a_second);
    REPORT(rig, "a", 4, 10,
           .activities = EACH_SECOND({"web", 0, "CPUID", CLASS_CPUID, .count = 0}));
    const Wire__Table *table = ask(rig, 1);
    assert_figure(table->total, rate, 40);
    assert_figure(table, coverage, 1);
}

static void a_guest_that_migrates_counts_on_one_host_at_a_time(void **state)
{
    struct rig *rig = *state;
    REPORT(rig, "a", 0, 4, .activities = hundred_a_second);
    REPORT(rig, "a", 4, 10, .activities = EACH_SECOND({0}));
    REPORT(rig, "b", 0, 4, .activities = EACH_SECOND({0}));
    REPORT(rig, "b", 4, 10, .activities = hundred_a_second);
    GROUP_BY(rig, "guest");
    const Wire__Row *row = ask(rig, 1)->rows[0];
    assert_string_equal(row->host, "b");
    assert_figure(row, rate, 100);

    GROUP_BY(rig, "host", "guest");
    Wire__Row **rows = ask(rig, 2)->rows;
    assert_figure(rows[0], rate, 60);
    assert_figure(rows[0], presence, 0.6);
    assert_figure(rows[1], rate, 40);
    assert_figure(rows[1], presence, 0.4);
}

static void what_was_not_measured_is_null(void **state)
{
    struct rig *rig = *state;
    REPORT(rig, "a", 0, 10, EACH_SECOND({"web", 0, "CPUID", CLASS_CPUID, .count = 100}),
           .probes = PROBES_EXITS);
    const Wire__Row *total = ask(rig, 1)->total;
    assert_figure(total, count, 1000);
    assert_false(total->has_time_ns || total->has_cores || total->has_p50_ns);

    rig->selection.event = EVENT_IOPORT;
    const Wire__Table *table = try_window(rig, 0, 10);
    assert_false(table->total->has_count || table->total->has_rate);
    assert_figure(table, coverage, 0);
    assert_gap(table, "probes-off", 0, 10);
}

static void lost_events_are_listed_with_their_count(void **state)
{
    struct rig *rig = *state;
    REPORT(rig, "a", 0, 8, .activities = hundred_a_second);
    REPORT(rig, "a", 8, 10, hundred_a_second, .lost_events = 7);
    const Wire__Table *table = ask(rig, 1);
    assert_gap(table, "lost-events", 8, 10);
    assert_int_equal(table->gaps[0]->count, 14);
}

/* Percentiles. */

static void percentiles_are_of_all_spans_and_within_an_eighth(void **state)
{
    struct rig *rig = *state;
    REPORT(rig, "a", 0, 10,
           .activities = EACH_SECOND({"web", 0, "IO", CLASS_PORT_IO, 40, .each_ns = 3 * US},
                                     {"web", 0, "IO", CLASS_PORT_IO, 55, .each_ns = 50 * US}));
    REPORT(rig, "b", 0, 1,
           .activities = EACH_SECOND({"db", 0, "IO", CLASS_PORT_IO, 45, .each_ns = 7 * MS},
                                     {"db", 0, "IO", CLASS_PORT_IO, 5, .each_ns = 90 * MS}));
    const Wire__Row *total = ask(rig, 1)->total;
    assert_in_range(total->p50_ns, 50 * US * 7 / 8, 50 * US * 9 / 8);
    assert_in_range(total->p99_ns, 7 * MS * 7 / 8, 7 * MS * 9 / 8);
    assert_figure(total, max_ns, 90 * MS);

    rig->selection.without_percentiles = true;
    total = ask(rig, 1)->total;
    assert_false(total->has_p50_ns || total->has_p99_ns);
    assert_figure(total, mean_ns, 793700);
}

static void percentiles_stay_between_the_shortest_and_the_longest(void **state)
{
    struct rig *rig = *state;
    REPORT(rig, "a", 0, 10, .activities = hundred_a_second);
    const Wire__Row *total = ask(rig, 1)->total;
    assert_figure(total, p50_ns, MS);
    assert_figure(total, p99_ns, MS);
}

/* Order and limits. */

static void a_limit_keeps_the_first_rows_and_the_whole_total(void **state)
{
    struct rig *rig = with_fleet(state);
    GROUP_BY(rig, "guest");
    rig->selection.limit = 1;
    const Wire__Table *table = ask(rig, 1);
    assert_string_equal(table->rows[0]->guest, "mail");
    assert_figure(table->rows[0], share, 0.6);
    assert_int_equal(table->row_count, 3);
    assert_figure(table->total, count, 10000);

    rig->selection.sort = "cores";
    assert_string_equal(ask(rig, 1)->rows[0]->guest, "db");
    rig->selection.reverse = true;
    assert_string_equal(ask(rig, 1)->rows[0]->guest, "web");
}

static void names_break_ties_and_nulls_come_last(void **state)
{
    struct rig *rig = *state;
    REPORT(rig, "a1", 0, 10, hundred_a_second, .probes = PROBES_EXITS);
    REPORT(rig, "a10", 0, 10, .activities = hundred_a_second);
    REPORT(rig, "a9", 0, 10, .activities = hundred_a_second);
    GROUP_BY(rig, "host");
    rig->selection.sort = "time";
    for (int reverse = 0; reverse < 2; reverse++) {
        rig->selection.reverse = reverse;
        Wire__Row **rows = ask(rig, 3)->rows;
        assert_string_equal(rows[0]->host, "a9");
        assert_string_equal(rows[1]->host, "a10");
        assert_string_equal(rows[2]->host, "a1");
    }
}

/* Filters. */

static void a_list_takes_any_entry_and_all_fields_must_match(void **state)
{
    struct rig *rig = with_fleet(state);
    SET_LIST(rig->filter, guests, char *, "web", "mail");
    assert_figure(ask(rig, 1)->total, count, 9600);
    SET_LIST(rig->filter, hosts, char *, "a");
    assert_figure(ask(rig, 1)->total, count, 3600);
    SET_LIST(rig->filter, vcpus, uint32_t, 1);
    assert_figure(ask(rig, 1)->total, count, 2600);
    rig->filter.key_pattern = "^H.T$";
    assert_figure(ask(rig, 1)->total, count, 600);
}

static void a_label_a_pid_and_a_uuid_choose_too(void **state)
{
    struct rig *rig = with_fleet(state);
    Wire__Label rack = WIRE__LABEL__INIT;
    rack.name = "rack";
    rack.value = "b";
    SET_LIST(rig->filter, labels, Wire__Label *, &rack);
    assert_figure(ask(rig, 1)->total, count, 6000);

    wire__filter__init(&rig->filter);
    SET_LIST(rig->filter, pids, uint32_t, 'd');
    assert_figure(ask(rig, 1)->total, count, 400);

    wire__filter__init(&rig->filter);
    SET_LIST(rig->filter, guests, char *, "1-w");
    assert_figure(ask(rig, 1)->total, count, 3600);
}

static void a_pin_narrows_its_table_and_leaves_the_totals(void **state)
{
    struct rig *rig = with_fleet(state);
    Wire__Pin pin = WIRE__PIN__INIT;
    pin.host = "a";
    pin.key = "CPUID";
    rig->selection.pin = &pin;
    rig->request.totals = true;
    assert_figure(ask(rig, 1)->total, count, 3000);
    assert_figure(rig->answer->totals->row, count, 10000);
}

static void a_mistyped_name_is_an_error_and_no_empty_table(void **state)
{
    struct rig *rig = with_fleet(state);
    SET_LIST(rig->filter, guests, char *, "maill");
    assert_null(try_window(rig, 0, 10));
    assert_contains(rig->error.message, "'mail'");

    wire__filter__init(&rig->filter);
    rig->selection.sort = "coers";
    assert_null(try_window(rig, 0, 10));
    assert_contains(rig->error.message, "'cores'");
}

/* Steps. */

static void assert_history(const Wire__History *history, const double expected[static 5])
{
    assert_int_equal(history->n_values, 5);
    for (size_t step = 0; step < 5; step++)
        if (isnan(expected[step]))
            assert_true(isnan(history->values[step]));
        else
            assert_near(history->values[step], expected[step]);
}

static void each_step_has_its_own_figures_and_a_gap_has_none(void **state)
{
    struct rig *rig = *state;
    REPORT(rig, "a", 0, 3, .activities = hundred_a_second);
    REPORT(rig, "a", 3, 4,
           .activities = EACH_SECOND({"web", 0, "CPUID", CLASS_CPUID, 300, .each_ns = 2 * MS}));
    REPORT(rig, "a", 7, 8, .activities = hundred_a_second);
    REPORT(rig, "a", 8, 10,
           .activities = EACH_SECOND({"web", 0, "CPUID", CLASS_CPUID, .count = 0}));
    rig->request.step_ns = 2 * NS_PER_SECOND;
    SET_LIST(rig->selection, metrics, char *, "count", "rate", "max_ns");
    const Wire__Row *row = ask(rig, 1)->rows[0];
    assert_int_equal(rig->answer->first_step_ns, START_NS);
    assert_history(row->histories[0], (double[]){200, 400, NAN, 100, 0});
    assert_history(row->histories[1], (double[]){100, 200, NAN, 100, 0});
    assert_history(row->histories[2], (double[]){MS, 2 * MS, NAN, MS, NAN});
    assert_figure(row, count, 700);
}

static void steps_start_from_their_origin(void **state)
{
    struct rig *rig = with_fleet(state);
    rig->request.step_ns = 2 * NS_PER_SECOND;
    rig->request.step_origin_ns = NS_PER_SECOND;
    SET_LIST(rig->selection, metrics, char *, "count");
    GROUP_BY(rig, "host");
    const Wire__Table *table = try_window(rig, 0, 9);
    assert_int_equal(rig->answer->first_step_ns, START_NS - NS_PER_SECOND);
    assert_history(table->rows[0]->histories[0], (double[]){600, 1200, 1200, 1200, 1200});
    assert_history(table->rows[1]->histories[0], (double[]){400, 800, 800, 800, 800});
}

/* Otherwise it would show the bits of a double as a number, or the other way round. */
static void each_column_has_a_field_of_its_units_type(void **state)
{
    (void)state;
    for (const struct column *column = column_table; column->name; column++) {
        const ProtobufCFieldDescriptor *field = wire__row__descriptor.fields;
        while (field->offset != column->offset)
            field++;
        bool is_integer =
            field->type == PROTOBUF_C_TYPE_UINT64 || field->type == PROTOBUF_C_TYPE_INT64;
        if (column->unit == UNIT_TEXT          ? field->type != PROTOBUF_C_TYPE_STRING
            : unit_kinds[column->unit].is_real ? field->type != PROTOBUF_C_TYPE_DOUBLE
                                               : !is_integer)
            fail_msg("the field of the column %s does not have its unit's type", column->name);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(without_a_grouping_there_is_one_row),
        TEST(keys_keep_their_spelling_and_classes_join_vendors),
        TEST(guests_vcpus_and_labels_divide_the_count),
        TEST(halts_are_counted_but_are_no_cost),
        TEST(the_ledger_divides_the_time_of_the_vcpus),
        TEST(gauges_add_up_or_are_averaged_as_their_rows_say),
        TEST(only_the_window_counts),
        TEST(an_interval_that_comes_twice_counts_once),
        TEST(silence_is_a_gap_and_does_not_lower_the_rate),
        TEST(a_hosts_own_mean_stands_in_for_its_gap),
        TEST(idle_seconds_lower_the_rate),
        TEST(a_guest_that_migrates_counts_on_one_host_at_a_time),
        TEST(what_was_not_measured_is_null),
        TEST(lost_events_are_listed_with_their_count),
        TEST(percentiles_are_of_all_spans_and_within_an_eighth),
        TEST(percentiles_stay_between_the_shortest_and_the_longest),
        TEST(a_limit_keeps_the_first_rows_and_the_whole_total),
        TEST(names_break_ties_and_nulls_come_last),
        TEST(a_list_takes_any_entry_and_all_fields_must_match),
        TEST(a_label_a_pid_and_a_uuid_choose_too),
        TEST(a_pin_narrows_its_table_and_leaves_the_totals),
        TEST(a_mistyped_name_is_an_error_and_no_empty_table),
        TEST(each_step_has_its_own_figures_and_a_gap_has_none),
        TEST(steps_start_from_their_origin),
        TEST(each_column_has_a_field_of_its_units_type),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
