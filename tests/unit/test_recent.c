/* Seeded fleets deliver late, twice and out of order. Each second's answers from the digests must
 * be those from the archive's intervals. */
#include <math.h>
#include <stdio.h>
#include <unistd.h>

#include "aggregator/ingest/intake.h"
#include "aggregator/planner/retrieval.h"
#include "aggregator/query/column.h"
#include "aggregator/recent/recent.h"
#include "aggregator/store/sqlite/sqlite.h"
#include "common/base/text.h"
#include "common/model/builder.h"
#include "common/model/message.h"
#include "common/samples/recording.h"
#include "tests/unit/sample.h"

enum { HOSTS = 9, GUESTS = 3, SECONDS = 150, ASKED_EVERY = 17 };

#define START_NS (1700000000 * NS_PER_SECOND)

struct machine {
    char name[8];
    Wire__Host facts;
    Wire__Guest guests[GUESTS];
    struct interval next;
    struct intake_sender sender;
    uint8_t **held; /* streams of one interval each, to be sent later */
};

struct world {
    uint64_t seed;
    int64_t now_ns;
    bool is_calm;
    bool churns;
    char folder[32];
    struct store *store;
    struct store_view *view;
    struct intake intake;
    struct columns *columns;
    struct builder *builder;
    struct stream_writer acknowledgements;
    struct machine machines[HOSTS];
    struct machine *sending;
    uint64_t import;
    struct query *query;
    size_t intervals_read;
    size_t guests_pooled;
    size_t shortlists_failed;
    bool has_stopped[HOSTS];
    struct error error;
};

static uint32_t below(struct world *world, uint32_t bound)
{
    return sample_below(&world->seed, bound);
}

static bool mishap(struct world *world, uint32_t one_in)
{
    return !world->is_calm && !below(world, one_in);
}

static void draw_vcpu(struct world *world, uint32_t guest, uint32_t vcpu)
{
    static const struct {
        const char *key;
        enum row_class row_class;
    } reasons[] = {
        {"HLT", CLASS_HALT}, {"npf", CLASS_MMIO}, {"npf", CLASS_MEMORY_FAULT}, {"msr", CLASS_MSR}};
    struct builder *builder = world->builder;
    builder_vcpu(builder, guest, vcpu);
    for (uint32_t left = below(world, 6); left; left--) {
        size_t index = below(world, LENGTH(reasons));
        struct row_key key =
            row_key_of(EVENT_VMEXIT, guest, vcpu, builder_key(builder, reasons[index].key));
        key.row_class = reasons[index].row_class;
        struct measure *measure = builder_row(builder, key);
        uint64_t length_ns = 1 + below(world, 1U << (8 + below(world, 12)));
        measure->count += below(world, 8) != 0;
        measure->time_ns += length_ns;
        measure->cpu_ns += length_ns / 2;
        measure_complete(measure, length_ns);
    }
    uint32_t state = builder_key(builder, state_names[below(world, STATE_COUNT)]);
    builder_row(builder, row_key_of(EVENT_STATE, guest, vcpu, state))->time_ns =
        below(world, 99999);
}

static void draw_guest(struct world *world, Wire__Guest *facts)
{
    struct builder *builder = world->builder;
    facts->pid += mishap(world, 200) || (world->churns && !below(world, 4)) ? GUESTS : 0;
    if (mishap(world, 100))
        facts->name = *facts->name ? "" : "renamed";
    if (mishap(world, 100))
        return;
    uint32_t guest = builder_guest(builder, facts);
    uint32_t vcpus = mishap(world, 100) ? below(world, 4) : 1 + facts->pid % 2;
    for (uint32_t vcpu = 0; vcpu < vcpus; vcpu++)
        draw_vcpu(world, guest, vcpu);
    builder_gauge(builder, (struct gauge){guest, GAUGE_MAJOR_FAULTS, below(world, 9), 0});
    if (below(world, 2))
        builder_gauge(builder, (struct gauge){guest, GAUGE_RESIDENT_BYTES, below(world, 99), 0});
    /* A digest cannot hold a row of the host's own. */
    if (mishap(world, 2000))
        builder_row(builder, row_key_of(EVENT_VMEXIT, NONE, NONE, NONE))->count = 1;
}

static void draw_interval(struct world *world, struct machine *machine)
{
    struct builder *builder = world->builder;
    struct interval *next = &machine->next;
    next->probes = mishap(world, 80) ? PROBES_EXITS * below(world, 2) : PROBES_DEFAULT;
    next->run += mishap(world, 200);
    uint32_t first = below(world, GUESTS);
    for (uint32_t turn = 0; turn < GUESTS && next->probes; turn++)
        draw_guest(world, &machine->guests[(first + turn) % GUESTS]);
    builder_gauge(builder, (struct gauge){NONE, GAUGE_CPU_BUSY_NS, below(world, 1 << 30), 0});
    if (below(world, 2))
        builder_gauge(builder,
                      (struct gauge){NONE, GAUGE_MEMORY_AVAILABLE_BYTES, below(world, 9999), 0});
    if (mishap(world, 20))
        builder_gap(builder,
                    below(world, 2) ? WIRE__GAP__KIND__THROTTLED : WIRE__GAP__KIND__LOST_EVENTS,
                    1 + below(world, 1 << 29));
    builder_finish(builder, next);
}

static bool receive(void *context, const struct interval *interval, struct error *error)
{
    struct world *world = context;
    struct intake_sender *sender = &world->sending->sender;
    intake_add(&world->intake, sender, 0, interval, NULL);
    intake_digest(&world->intake, sender, interval, columns_unpack(world->columns, interval, error),
                  world->now_ns);
    return true;
}

static void import(struct world *world, struct machine *machine)
{
    struct intake_sender *sender = &machine->sender;
    struct interval recorded = machine->next;
    recorded.run = UINT64_MAX - ++world->import;
    sender->open = NULL;
    intake_add(&world->intake, sender, world->import, &recorded, NULL);
    intake_end_import(&world->intake, sender, world->import, CHANGE_PUBLISH);
}

static void live_a_second(struct world *world, struct machine *machine)
{
    world->sending = machine;
    draw_interval(world, machine);
    bool is_late = mishap(world, 15);
    if (mishap(world, 600))
        import(world, machine);
    else if (!is_late)
        receive(world, &machine->next, &world->error);
    if (is_late || mishap(world, 15)) {
        struct stream_writer writer = {0};
        stream_write_interval(&writer, &machine->next);
        stream_writer_restart(&writer);
        arrput(machine->held, writer.output);
    }
    while (arrlen(machine->held) && !below(world, 8)) {
        SCOPED(scoped_array) uint8_t *stream = arrpop(machine->held);
        assert_true(block_walk(buffer_bytes(stream), receive, world, &world->error));
    }
    machine->next.sequence++;
    machine->next.start_ns += mishap(world, 300) ? -2 * NS_PER_SECOND : NS_PER_SECOND;
}

static void ignore(void *context, const char *refusal)
{
    (void)context, (void)refusal;
}

static void commit(struct world *world)
{
    struct intake *intake = &world->intake;
    if (!intake_start_batch(intake))
        return;
    assert_true(store_commit(world->store, intake->batch, arrlenu(intake->batch), &world->error));
    intake_settle_batch(intake, ignore);
    recent_sweep(intake->recent, world->now_ns);
}

static bool read_interval(void *context, const struct interval *interval, struct error *error)
{
    struct world *world = context;
    world->intervals_read++;
    return query_add(world->query, interval, error);
}

static bool go_on(void *context, double done, struct error *error)
{
    (void)context, (void)done, (void)error;
    return true;
}

static const struct question {
    enum event event;
    char *by[2];
    char *key_pattern;
    char *pinned_host;
    unsigned hosts_read; /* from the archive, when all is calm */
    bool picks_guests;
    char *sort; /* with a limit, so that guests are pooled */
} questions[] = {
    {EVENT_VMEXIT, {"guest"}, "", "", 0, false, NULL},
    {EVENT_VMEXIT, {"host"}, "", "", 0, false, NULL},
    {EVENT_VMEXIT, {"host"}, "", "", 0, true, NULL},
    {EVENT_VMEXIT, {"key", "class"}, "", "", 0, false, NULL},
    {EVENT_VMEXIT, {"host"}, "^n", "", 0, false, NULL},
    {EVENT_STATE, {"guest", "key"}, "", "", 0, false, NULL},
    {EVENT_VMEXIT, {"vcpu"}, "", "h2", 1, false, NULL},
    {EVENT_VMEXIT, {"guest"}, "^n", "", HOSTS, false, NULL},
    {EVENT_VMEXIT, {"guest", "key"}, "", "", HOSTS, false, NULL},
    {EVENT_VMEXIT, {"guest"}, "", "", 0, false, "count"},
    {EVENT_VMEXIT, {"guest"}, "", "", 0, false, "rate"},
    {EVENT_VMEXIT, {"guest"}, "", "", 0, false, "rate_per_vcpu"},
    {EVENT_VMEXIT, {"guest"}, "", "", 0, false, "current_rate"},
    {EVENT_VMEXIT, {"guest"}, "", "", 0, false, "time_ns"},
    {EVENT_VMEXIT, {"guest"}, "", "", 0, false, "cores"},
    {EVENT_VMEXIT, {"guest"}, "", "", 0, false, "current_cores"},
    {EVENT_VMEXIT, {"guest"}, "", "", 0, false, "wait_share"},
    {EVENT_VMEXIT, {"guest"}, "", "", 0, false, "steal_share"},
    {EVENT_VMEXIT, {"guest"}, "", "", 0, false, "p99_ns"},
    {EVENT_STATE, {"guest"}, "", "", 0, false, "idle_share"},
};

/* With a start, it is answered from the archive alone. */
static Wire__Answer *ask(struct world *world, const struct question *question, int64_t start_ns,
                         bool may_pool)
{
    Wire__Pin pin = WIRE__PIN__INIT;
    pin.host = question->pinned_host;
    Wire__Selection selection = WIRE__SELECTION__INIT;
    selection.event = question->event;
    selection.by = (char **)question->by;
    selection.n_by = question->by[1] ? 2 : 1;
    selection.pin = &pin;
    selection.ledger = selection.leading_key = true;
    selection.facts = !question->sort;
    selection.sort = question->sort ?: "";
    selection.limit = question->sort ? 2 : 0;
    selection.series_seconds = 60;
    Wire__Filter filter = WIRE__FILTER__INIT;
    filter.key_pattern = question->key_pattern;
    filter.pids = (uint32_t[]){1, 5, 8, 20};
    filter.n_pids = question->picks_guests ? 4 : 0;
    Wire__Moment since = WIRE__MOMENT__INIT;
    since.ns = start_ns;
    Wire__Query request = WIRE__QUERY__INIT;
    request.since = start_ns ? &since : NULL;
    request.default_span_ns = RECENT_SPAN_NS;
    request.filter = &filter;
    request.tables = (Wire__Selection *[]){&selection};
    request.n_tables = 1;
    request.totals = true;

    world->query = query_new(&request, world->now_ns, &world->error);
    if (may_pool)
        query_allow_shortlist(world->query);
    SCOPED(retrieval_clear)
    struct retrieval retrieval = {
        world->view,   &request, world->query, world->now_ns,
        read_interval, go_on,    world,        .recent = start_ns ? NULL : world->intake.recent};
    assert_true(retrieval_prepare(&retrieval, &world->error));
    array_each(host, retrieval.hosts)
        query_note_host(world->query, &(struct known_host){host->facts, host->first_ns,
                                                           .last_ns = host->last_ns});
    world->intervals_read = 0;
    assert_true(retrieval_run(&retrieval, &world->error));
    Wire__Answer *answer = query_finish(world->query, &world->error);
    for (size_t index = 0; question->sort && index < retrieval.digested.guests_fed; index++)
        world->guests_pooled += retrieval.digested.is_pooled[index];
    assert_true(answer || query_shortlist_has_failed(world->query));
    query_free(world->query);
    return answer;
}

static bool is_near(double got, double wanted)
{
    return isnan(wanted) ? isnan(got) : fabs(got - wanted) <= 1e-9 * fabs(wanted);
}

static void compare_rows(const Wire__Row *got, const Wire__Row *wanted)
{
    for (const struct column *column = column_table; column->name; column++) {
        struct value one = column_value(column, got);
        struct value other = column_value(column, wanted);
        if (one.kind != other.kind || (one.kind == VALUE_REAL && !is_near(one.real, other.real)) ||
            (one.kind == VALUE_INTEGER && one.integer != other.integer) ||
            (one.kind == VALUE_TEXT && strcmp(one.text, other.text) != 0))
            fail_msg("%s of %s is %.17g, not %.17g", column->name, got->host, one.real, other.real);
    }
    assert_int_equal(got->n_series, wanted->n_series);
    for (size_t second = 0; second < got->n_series; second++)
        assert_true(is_near(got->series[second], wanted->series[second]));
}

/* Returns how many intervals the digests spared. */
static size_t check(struct world *world, const struct question *question)
{
    SCOPED(scoped_message) Wire__Answer *got = ask(world, question, 0, true);
    world->shortlists_failed += !got;
    got = got ?: ask(world, question, 0, false);
    if (!got)
        abort();
    size_t read = world->intervals_read;
    assert_in_range(world->now_ns - got->start_ns, RECENT_SPAN_NS,
                    RECENT_SPAN_NS + RECENT_GRAIN_NS);
    SCOPED(scoped_message) Wire__Answer *wanted = ask(world, question, got->start_ns, false);
    if (world->is_calm)
        assert_int_equal(read, world->intervals_read / HOSTS * question->hosts_read);

    const Wire__Table *table = got->tables[0];
    const Wire__Table *truth = wanted->tables[0];
    assert_int_equal(got->resolution_ns, wanted->resolution_ns);
    assert_int_equal(got->n_notices, wanted->n_notices);
    assert_int_equal(table->n_rows, truth->n_rows);
    assert_int_equal(table->row_count, truth->row_count);
    for (size_t row = 0; row < table->n_rows; row++)
        compare_rows(table->rows[row], truth->rows[row]);
    compare_rows(table->total, truth->total);
    compare_rows(got->totals->row, wanted->totals->row);
    assert_int_equal(table->n_gaps, truth->n_gaps);
    for (size_t index = 0; index < table->n_gaps; index++) {
        const Wire__Hole *gap = table->gaps[index];
        assert_string_equal(gap->kind, truth->gaps[index]->kind);
        assert_int_equal(gap->start_ns, truth->gaps[index]->start_ns);
        assert_int_equal(gap->end_ns, truth->gaps[index]->end_ns);
        assert_int_equal(gap->count, truth->gaps[index]->count);
    }
    return world->intervals_read - read;
}

static int set_up(void **state)
{
    struct world *world = *state = NEW(struct world);
    strcpy(world->folder, "/tmp/kvmfleet-recent-XXXXXX");
    assert_non_null(mkdtemp(world->folder));
    struct retention retention = {.keep_ns = {INT64_MAX, INT64_MAX, INT64_MAX}};
    world->store = store_open(world->folder, &retention, &world->error);
    world->view = store_view_open(world->store, &world->error);
    world->columns = columns_new();
    world->builder = builder_new();
    for (size_t number = 0; number < HOSTS; number++) {
        struct machine *machine = &world->machines[number];
        snprintf(machine->name, sizeof machine->name, "h%zu", number);
        machine->facts = sample_host(machine->name);
        machine->next = sample_interval(&machine->facts, 1, START_NS / NS_PER_SECOND);
        machine->sender.output = &world->acknowledgements;
        for (uint32_t index = 0; index < GUESTS; index++) {
            wire__guest__init(&machine->guests[index]);
            machine->guests[index].pid = index + 1;
        }
    }
    world->now_ns = START_NS + 400 * NS_PER_MS;
    return 0;
}

static int tear_down(void **state)
{
    struct world *world = *state;
    for (struct machine *machine = world->machines; machine < world->machines + HOSTS; machine++) {
        array_each(stream, machine->held)
            arrfree(*stream);
        arrfree(machine->held);
    }
    recent_free(world->intake.recent);
    intake_clear(&world->intake);
    stream_writer_clear(&world->acknowledgements);
    builder_free(world->builder);
    columns_free(world->columns);
    store_view_close(world->view);
    store_close(world->store);
    static const char *const files[] = {"archive.db", "archive.db-wal", "archive.db-shm", ""};
    for (size_t index = 0; index < LENGTH(files); index++) {
        SCOPED(scoped_free) char *path = text_format("%s/%s", world->folder, files[index]);
        remove(path);
    }
    free(world);
    return 0;
}

/* Returns how many intervals the digests spared. */
static size_t live(struct world *world, size_t seconds)
{
    size_t spared = 0;
    for (size_t second = 1; second <= seconds; second++) {
        world->now_ns += NS_PER_SECOND;
        for (size_t number = 0; number < HOSTS; number++)
            if (!world->has_stopped[number])
                live_a_second(world, &world->machines[number]);
        if (second % ASKED_EVERY && below(world, 3))
            continue;
        commit(world);
        for (size_t index = 0; second % ASKED_EVERY == 0 && index < LENGTH(questions); index++)
            spared += check(world, &questions[index]);
    }
    commit(world);
    return spared;
}

static void a_calm_fleet_is_never_read_from_the_archive_and_is_forgotten_when_it_stops(void **state)
{
    struct world *world = *state;
    world->is_calm = true;
    world->intake.recent = recent_new(SIZE_MAX);
    assert_true(live(world, 80));
    assert_true(world->guests_pooled > 500);
    assert_int_equal(world->shortlists_failed, 0);
    assert_true(world->intake.recent->bytes);
    recent_sweep(world->intake.recent, world->now_ns + 2 * RECENT_SPAN_NS);
    assert_int_equal(world->intake.recent->bytes, 0);
}

static void guests_that_come_and_go_keep_no_digests_apart(void **state)
{
    struct world *world = *state;
    world->is_calm = true;
    world->intake.recent = recent_new(SIZE_MAX);
    live(world, 80);
    size_t calm_bytes = world->intake.recent->bytes;
    world->churns = true;
    live(world, 80);
    assert_in_range(world->intake.recent->bytes, calm_bytes, 5 * calm_bytes / 2);
}

static void leaders_whose_hosts_fell_silent_give_way_to_guests_that_were_pooled(void **state)
{
    struct world *world = *state;
    world->is_calm = true;
    world->intake.recent = recent_new(SIZE_MAX);
    live(world, 70);
    for (size_t number = 1; number < HOSTS; number++)
        world->has_stopped[number] = true;
    world->is_calm = false;
    live(world, 2 * (size_t)ASKED_EVERY);
    assert_true(world->shortlists_failed);
}

/* Its source lingers, and so is there all the time. */
static void a_guest_that_migrates_is_one_row_whatever_its_rank(void **state)
{
    struct world *world = *state;
    world->is_calm = true;
    world->intake.recent = recent_new(SIZE_MAX);
    static char *const uuids[] = {"a1", "a2", "a3", "a4", "a5", "a6"};
    for (size_t index = 0; index < LENGTH(uuids); index++)
        world->machines[1 + index].guests[0].uuid = uuids[index];
    live(world, 70);
    for (size_t index = 0; index < LENGTH(uuids); index++) {
        Wire__Guest *arrived =
            &world->machines[index < GUESTS ? 0 : HOSTS - 1].guests[index % GUESTS];
        arrived->pid += GUESTS;
        arrived->uuid = uuids[index];
    }
    live(world, 2 * (size_t)ASKED_EVERY);
    assert_true(world->guests_pooled);
}

static void mishaps_and_a_restart_change_no_figure(void **state)
{
    struct world *world = *state;
    world->machines[0].next.start_ns += 2 * NS_PER_SECOND;
    world->machines[1].next.start_ns += 20 * NS_PER_SECOND;
    for (int life = 0; life < 2; life++) {
        recent_free(world->intake.recent);
        world->intake.recent = recent_new(SIZE_MAX);
        assert_true(live(world, SECONDS) > 4000);
    }
}

static void a_loss_whose_first_interval_had_arrived_shows_as_in_the_archive(void **state)
{
    struct world *world = *state;
    world->is_calm = true;
    world->intake.recent = recent_new(SIZE_MAX);
    live(world, 70);
    struct machine *machine = world->sending = &world->machines[0];
    Wire__Gap gap = WIRE__GAP__INIT;
    gap.kind = WIRE__GAP__KIND__SPOOL_DROPPED;
    gap.count = 10;
    struct interval loss = interval_as_gap(&machine->next, (Wire__Gap *[]){&gap});
    loss.sequence--;
    loss.start_ns -= NS_PER_SECOND;
    loss.duration_ns = 10 * NS_PER_SECOND;
    loss.rolled.further = 9;
    machine->next.sequence += 9;
    machine->next.start_ns += 9 * NS_PER_SECOND;
    world->now_ns += 9 * NS_PER_SECOND;
    live(world, 3);
    world->sending = machine;
    receive(world, &loss, &world->error);
    commit(world);
    world->is_calm = false;
    check(world, questions);
}

static void hosts_that_do_not_fit_are_read_from_the_archive(void **state)
{
    enum { BYTES = 200 << 10 };
    struct world *world = *state;
    world->intake.recent = recent_new(BYTES);
    live(world, 80);
    assert_in_range(world->intake.recent->bytes, 1, BYTES);
    assert_in_range(check(world, questions), 60, 60 * (HOSTS - 2));
}

static void what_real_hosts_recorded_has_digests(void **state)
{
    struct world *world = *state;
    static const char *const hosts[] = {"amd-1", "amd-2", "arm-1", "intel-1"};
    for (size_t index = 0; index < LENGTH(hosts); index++) {
        SCOPED(scoped_free) char *path = text_format("../../deploy/samples/%s.kvmf", hosts[index]);
        struct recording *recording = recording_open(path, &world->error);
        size_t count = 0;
        for (const struct interval *interval;
             recording_next(recording, &interval, &world->error) && interval; count++) {
            struct digest *digest =
                digest_new(interval, columns_unpack(world->columns, interval, &world->error), NULL);
            assert_non_null(digest);
            digest_release(digest);
        }
        assert_true(count);
        recording_close(recording);
    }
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_calm_fleet_is_never_read_from_the_archive_and_is_forgotten_when_it_stops),
        TEST(guests_that_come_and_go_keep_no_digests_apart),
        TEST(leaders_whose_hosts_fell_silent_give_way_to_guests_that_were_pooled),
        TEST(a_guest_that_migrates_is_one_row_whatever_its_rank),
        TEST(mishaps_and_a_restart_change_no_figure),
        TEST(a_loss_whose_first_interval_had_arrived_shows_as_in_the_archive),
        TEST(hosts_that_do_not_fit_are_read_from_the_archive),
        TEST(what_real_hosts_recorded_has_digests),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
