/* The archive on a real SQLite file: exactly-once, windows and imports. */
#include <sqlite3.h>
#include <unistd.h>

#include "aggregator/store/sqlite/sqlite.h"
#include "common/base/text.h"
#include "tests/unit/sample.h"

enum { SECONDS = 400 };

static const struct retention keep_all = {{INT64_MAX, INT64_MAX, INT64_MAX}, 0, 0};

struct fixture {
    char folder[32];
    struct store *store;
    struct error error;
    unsigned seen[SECONDS]; /* by the last scan, for each sequence number */
    unsigned seen_count;
};

static int set_up(void **state)
{
    struct fixture *fixture = *state = NEW(struct fixture);
    *fixture = (struct fixture){.folder = "/tmp/kvmfleet-store-XXXXXX"};
    assert_non_null(mkdtemp(fixture->folder));
    fixture->store = store_open(fixture->folder, &keep_all, &fixture->error);
    return !fixture->store;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    store_close(fixture->store);
    SCOPED(scoped_free) char *path = text_format("%s/archive.db", fixture->folder);
    int status = unlink(path) || rmdir(fixture->folder);
    free(fixture);
    return status;
}

static void commit(struct fixture *fixture, struct change *change)
{
    if (!store_commit(fixture->store, &change, 1, &fixture->error))
        fail_msg("%s", fixture->error.message);
}

/* An import of zero is an agent's data. */
static void put(struct fixture *fixture, uint64_t import, const char *name, uint64_t run,
                uint64_t first, uint64_t last)
{
    SCOPED(change_clear)
    struct change change = {.kind = import ? CHANGE_STAGE : CHANGE_ADD, .import = import};
    Wire__Host host = sample_host(name);
    host.memory_bytes = last;
    for (uint64_t sequence = first; sequence <= last; sequence++) {
        struct interval interval = sample_interval(&host, run, sequence);
        assert_true(block_accepts(&change.block, &interval));
        block_add(&change.block, &interval);
    }
    commit(fixture, &change);
}

static bool note(void *context, const struct interval *interval, struct error *error)
{
    (void)error;
    struct fixture *fixture = context;
    fixture->seen[interval->sequence]++;
    fixture->seen_count++;
    return true;
}

static bool always(void *context, double done, struct error *error)
{
    (void)context, (void)done, (void)error;
    return true;
}

/* Counts the intervals of one host, or with NULL of all. */
static unsigned scan(struct fixture *fixture, const char *host, int64_t since, int64_t until)
{
    memset(fixture->seen, 0, sizeof fixture->seen);
    fixture->seen_count = 0;
    struct store_view *view = store_view_open(fixture->store, &fixture->error);
    struct segment fresh = {TIER_SECOND, true, since * NS_PER_SECOND, until * NS_PER_SECOND};
    struct store_scan wanted = {.hosts = host ? &host : NULL,
                                .host_count = 1,
                                .segments = &fresh,
                                .segment_count = 1,
                                .overlapping = true,
                                .in_order = true,
                                .visit = note,
                                .may_go_on = always,
                                .context = fixture};
    assert_true(store_view_scan(view, &wanted, &fixture->error));
    store_view_close(view);
    return fixture->seen_count;
}

static bool until_half(void *context, double done, struct error *error)
{
    (void)context;
    return done < 0.5 || FAIL(error, "enough");
}

static void a_scan_says_how_far_it_is_and_can_be_stopped(void **state)
{
    struct fixture *fixture = *state;
    for (uint64_t second = 0; second < 10; second++)
        put(fixture, 0, "a", 1, second, second);
    struct store_view *view = store_view_open(fixture->store, &fixture->error);
    struct store_scan wanted = {.segments = &(struct segment){TIER_SECOND, true, 0, INT64_MAX},
                                .segment_count = 1,
                                .visit = note,
                                .may_go_on = until_half,
                                .context = fixture};
    assert_false(store_view_scan(view, &wanted, &fixture->error));
    store_view_close(view);
    assert_string_equal(fixture->error.message, "enough");
    assert_int_equal(fixture->seen_count, 5);
}

static void a_block_that_does_not_parse_is_refused_and_its_batch_goes_on(void **state)
{
    struct fixture *fixture = *state;
    put(fixture, 0, "a", 1, 0, 0);
    SCOPED(change_clear) struct change bad = {.kind = CHANGE_ADD};
    SCOPED(change_clear) struct change good = {.kind = CHANGE_ADD};
    Wire__Host hosts[] = {sample_host("a"), sample_host("b")};
    for (uint64_t sequence = 0; sequence < 3; sequence++) {
        struct interval interval = sample_interval(&hosts[0], 1, sequence);
        block_add(&bad.block, &interval);
        interval.host = &hosts[1];
        block_add(&good.block, &interval);
    }
    arrlast(bad.block.stream.output) ^= 1;
    assert_true(store_commit(fixture->store, (struct change *[]){&bad, &good}, 2, &fixture->error));
    assert_non_null(strstr(bad.refusal, "a block of a cannot be read back"));
    assert_null(good.refusal);
    assert_int_equal(scan(fixture, "a", 0, SECONDS), 1);
    assert_int_equal(scan(fixture, "b", 0, SECONDS), 3);
}

static int count_rows(const struct fixture *fixture, const char *table)
{
    SCOPED(scoped_free) char *path = text_format("%s/archive.db", fixture->folder);
    SCOPED(scoped_free) char *sql = text_format("SELECT * FROM %s", table);
    sqlite3 *connection;
    char **cells;
    int rows;
    sqlite3_open_v2(path, &connection, SQLITE_OPEN_READONLY, NULL);
    assert_int_equal(sqlite3_get_table(connection, sql, &cells, &rows, NULL, NULL), SQLITE_OK);
    sqlite3_free_table(cells);
    sqlite3_close(connection);
    return rows;
}

static void blocks_in_any_order_and_overlap_count_once(void **state)
{
    struct fixture *fixture = *state;
    for (uint64_t run = 1; run <= 4; run++) {
        SCOPED(scoped_free) char *name = text_format("host-%d", (int)run);
        int ranges = count_rows(fixture, "received");
        bool sent[SECONDS] = {0};
        uint64_t seed = run;
        for (int round = 0; round < 60; round++) {
            uint32_t first = sample_below(&seed, SECONDS - 12);
            uint32_t last = first + sample_below(&seed, 12);
            put(fixture, 0, name, -run, first, last);
            memset(sent + first, true, last - first + 1);
        }
        scan(fixture, name, 0, SECONDS);
        for (int second = 0; second < SECONDS; second++) {
            assert_int_equal(fixture->seen[second], sent[second]);
            ranges += sent[second] && (!second || !sent[second - 1]);
        }
        assert_int_equal(count_rows(fixture, "received"), ranges);
    }
}

static void a_window_finds_blocks_of_any_length(void **state)
{
    struct fixture *fixture = *state;
    put(fixture, 0, "a", 1, 0, 63);
    put(fixture, 0, "b", 1, 60, 60);
    SCOPED(change_clear) struct change change = {.kind = CHANGE_ADD};
    Wire__Host host = sample_host("c");
    struct interval longest = sample_interval(&host, 1, 1);
    longest.duration_ns = 400 * 86400 * NS_PER_SECOND;
    block_add(&change.block, &longest);
    commit(fixture, &change);

    assert_int_equal(scan(fixture, NULL, 60, 61), 3);
    assert_int_equal(scan(fixture, NULL, 0, 1), 1);
    assert_int_equal(scan(fixture, "a", 61, 100), 3);
    assert_int_equal(scan(fixture, "b", 61, 100), 0);
    assert_int_equal(scan(fixture, "unknown", 0, 100), 0);
    assert_int_equal(scan(fixture, NULL, 400 * 86400, 500 * 86400), 1);
}

static void late_data_does_not_replace_the_latest_facts(void **state)
{
    struct fixture *fixture = *state;
    put(fixture, 0, "a", 1, 20, 29);
    put(fixture, 0, "a", 1, 5, 9);
    struct store_view *view = store_view_open(fixture->store, &fixture->error);
    const struct stored_host *hosts;
    assert_true(store_view_hosts(view, NULL, &hosts, &fixture->error));
    assert_int_equal(arrlen(hosts), 1);
    assert_int_equal(hosts->facts->memory_bytes, 29);
    assert_int_equal(hosts->first_ns, 5 * NS_PER_SECOND);
    assert_int_equal(hosts->last_ns, 30 * NS_PER_SECOND);
    assert_true(hosts->has_agent);
    store_view_close(view);
}

static void an_import_shows_only_once_it_is_published(void **state)
{
    struct fixture *fixture = *state;
    put(fixture, 0, "a", 1, 4, 5);
    put(fixture, 1, "a", 1, 0, 9);
    put(fixture, 1, "a", 1, 10, 19);
    put(fixture, 1, "a", 1, 10, 19);
    put(fixture, 2, "b", 1, 0, 9);
    assert_int_equal(scan(fixture, NULL, 0, SECONDS), 2);

    SCOPED(change_clear) struct change publish = {.kind = CHANGE_PUBLISH, .import = 1};
    commit(fixture, &publish);
    assert_null(publish.refusal);
    assert_int_equal(publish.hosts[0]->added, 18);
    assert_int_equal(publish.hosts[0]->known, 12);

    store_close(fixture->store);
    fixture->store = store_open(fixture->folder, &keep_all, &fixture->error);
    assert_int_equal(scan(fixture, NULL, 0, SECONDS), 20);
    assert_int_equal(count_rows(fixture, "staged"), 0);
    assert_int_equal(count_rows(fixture, "payloads"), count_rows(fixture, "blocks"));
}

static void an_overlapping_import_leaves_no_trace(void **state)
{
    struct fixture *fixture = *state;
    put(fixture, 0, "b", 1, 19, 29);
    put(fixture, 1, "a", 2, 0, 9);
    put(fixture, 1, "b", 2, 0, 19);
    SCOPED(change_clear) struct change publish = {.kind = CHANGE_PUBLISH, .import = 1};
    commit(fixture, &publish);
    assert_contains(publish.refusal, "host b at 1970-01-01 00:00:19 UTC");
    static const char *const tables[] = {"hosts", "received", "blocks", "payloads"};
    for (size_t index = 0; index < LENGTH(tables); index++)
        assert_int_equal(count_rows(fixture, tables[index]), 1);
}

static void a_backlog_leaves_out_the_time_that_an_import_covers(void **state)
{
    struct fixture *fixture = *state;
    put(fixture, 1, "a", 2, 5, 9);
    SCOPED(change_clear) struct change publish = {.kind = CHANGE_PUBLISH, .import = 1};
    commit(fixture, &publish);
    put(fixture, 0, "a", 1, 0, 19);
    assert_int_equal(scan(fixture, "a", 0, SECONDS), 20);
    assert_int_equal(fixture->seen[5], 1);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(blocks_in_any_order_and_overlap_count_once),
        TEST(a_window_finds_blocks_of_any_length),
        TEST(a_block_that_does_not_parse_is_refused_and_its_batch_goes_on),
        TEST(a_scan_says_how_far_it_is_and_can_be_stopped),
        TEST(late_data_does_not_replace_the_latest_facts),
        TEST(an_import_shows_only_once_it_is_published),
        TEST(an_overlapping_import_leaves_no_trace),
        TEST(a_backlog_leaves_out_the_time_that_an_import_covers),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
