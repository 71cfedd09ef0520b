/* Rolls fresh blocks up. A view reads them, and the roller works out the stored rollups, while
 * commits go on. One transaction then stores the stored rollups, drops those that they replace and
 * moves the blocks to the second tier, so after a crash all of that has happened or none of it.
 * Nothing else changes stored rollups or fresh blocks in between: trimming is done by the same
 * thread. */
#include <sys/param.h>

#include "aggregator/store/roller.h"
#include "aggregator/store/sqlite/parts.h"
#include "common/base/clock.h"

enum { HOSTS_AT_ONCE = 32, BYTES_AT_ONCE = 8 << 20, BLOCK_OVERHEAD_BYTES = 8 << 10 };
/* Each round repacks the stored rollups that it extends, so one goes on to the end of its minute.
 */
enum { MINUTE_BYTES = 64 << 20 };
/* Real columns unpack to less than this many times their size. */
enum { USUAL_EXPANSION = 32 };

struct job {
    struct store_view *view;
    int64_t host;
    uint64_t most_bytes;
    bool imported; /* the block that is being read */
    int64_t *rolled;
    uint64_t unpacked_bytes;
    struct roller roller;
};

static void jobs_clear(struct job **jobs)
{
    array_each(job, *jobs) {
        arrfree(job->rolled);
        roller_clear(&job->roller);
    }
    arrfree(*jobs);
}

static bool find_neighbour(void *context, enum tier tier, const struct interval *interval,
                           enum side side, struct neighbour *found)
{
    static const char sql[] = "SELECT payload, imported" BLOCKS_IN_WINDOW(
        "blocks_by_host") " AND host = ?4 AND run = ?5 AND iif(?6, last + 1, first - 1) = ?7"
                          " AND start_ns + (end_ns - start_ns) / 2 BETWEEN ?8 AND ?9 LIMIT 1";
    const struct job *job = context;
    struct database *database = &job->view->database;
    bool before = side == SIDE_BEFORE;
    int64_t edge_ns = before ? interval->start_ns : interval_end_ns(interval);
    int64_t bucket_ns = tier_floor(tier, interval_middle_ns(interval));
    sqlite3_stmt *statement = DATABASE_PREPARE(
        database, sql, edge_ns - NS_PER_SECOND, edge_ns + NS_PER_SECOND, tier, job->host,
        interval->run, before, before ? interval->sequence : interval_last_sequence(interval),
        bucket_ns, bucket_ns + tier_kinds[tier].length_ns - 1);
    int64_t row[2];
    if (!database_first(database, statement, row))
        return false;
    *found = (struct neighbour){row[0], row[1], &job->view->stored_rollup.interval};
    /* One that cannot be read stays as it is, beside the new one. */
    struct error error;
    return view_read_stored_rollup(job->view, &(struct store_scan){0},
                                   &(struct listed_block){row[0], job->host, tier},
                                   &error) == PAYLOAD_WHOLE;
}

static bool add_interval(void *context, const struct interval *interval, struct error *error)
{
    (void)error;
    struct job *job = context;
    roller_add(&job->roller, interval, job->imported);
    job->unpacked_bytes += columns_unpacked_bytes(job->roller.columns);
    return true;
}

static bool work_out(struct job *job, int64_t due_ns, uint64_t *bytes, struct error *error)
{
    static const char sql[] =
        "SELECT payload, imported, bytes, (start_ns + (end_ns - start_ns) / 2) / "
        "?5" BLOCKS_IN_WINDOW(
            "blocks_by_host") " AND end_ns <= ?2 AND host = ?4 ORDER BY run, first";
    struct database *database = &job->view->database;
    struct store_scan scan = {.visit = add_interval, .context = job};
    sqlite3_stmt *rows =
        DATABASE_PREPARE(database, sql, 0, due_ns, TIER_FRESH, job->host, NS_PER_MINUTE);
    bool read = true;
    int64_t minute = 0;
    for (uint64_t own = 0; read && database_next(database, rows);) {
        bool is_same_minute = minute == sqlite3_column_int64(rows, 3);
        if (own >=
            (is_same_minute && job->most_bytes == BYTES_AT_ONCE ? MINUTE_BYTES : job->most_bytes))
            break;
        minute = sqlite3_column_int64(rows, 3);
        struct listed_block block = {sqlite3_column_int64(rows, 0), job->host, TIER_FRESH};
        job->imported = sqlite3_column_int(rows, 1);
        job->unpacked_bytes = 0;
        read = view_visit_block(job->view, &scan, &block, error);
        uint64_t weight = BLOCK_OVERHEAD_BYTES + MAX((uint64_t)sqlite3_column_int64(rows, 2),
                                                     job->unpacked_bytes / USUAL_EXPANSION);
        own += weight;
        *bytes += weight;
        arrput(job->rolled, block.payload);
    }
    sqlite3_reset(rows);
    roller_finish(&job->roller);
    return read && view_check(job->view, error);
}

/* Each turn another host comes first, so that one with an endless backlog holds nobody up. */
static bool work_out_all(struct store_view *view, int64_t due_ns, size_t turn, struct job **jobs,
                         struct error *error)
{
    static const char sql[] =
        "SELECT DISTINCT host" BLOCKS_IN_WINDOW("blocks_by_time") " AND end_ns <= ?2 LIMIT ?4";
    struct horizons horizons;
    if (!store_view_begin(view, &horizons, error))
        return false;
    sqlite3_stmt *rows =
        DATABASE_PREPARE(&view->database, sql, 0, due_ns, TIER_FRESH, HOSTS_AT_ONCE);
    while (database_next(&view->database, rows))
        arrput(*jobs, ((struct job){.view = view, .host = sqlite3_column_int64(rows, 0)}));

    struct columns *columns = columns_new();
    bool done = view_check(view, error);
    uint64_t most_bytes = view->store->roll_bytes;
    uint64_t bytes = 0;
    for (size_t index = 0; done && index < arrlenu(*jobs) && bytes < most_bytes; index++) {
        struct job *job = &(*jobs)[(turn + index) % arrlenu(*jobs)];
        job->most_bytes = most_bytes;
        job->roller = (struct roller){.horizons_ns = horizons.of_ns,
                                      .find = find_neighbour,
                                      .context = job,
                                      .columns = columns};
        done = work_out(job, due_ns, &bytes, error);
    }
    columns_free(columns);
    return done;
}

static int64_t write_cast(struct database *database, struct bytes cast)
{
    static const char reuse[] = "UPDATE casts SET uses = uses + 1"
                                " WHERE checksum = substr(?1, 1, 4) AND data = ?1 RETURNING id";
    static const char insert[] =
        "INSERT INTO casts VALUES(NULL, substr(?1, 1, 4), 1, ?1) RETURNING id";
    const char *const attempts[] = {reuse, insert};
    int64_t id = 0;
    for (size_t index = 0; !id && index < LENGTH(attempts); index++) {
        sqlite3_stmt *statement = database_prepare(database, attempts[index], NULL, 0);
        database_bind_bytes(statement, 1, cast);
        database_first(database, statement, &id);
    }
    return id;
}

static void write_stored_rollup(struct database *database, int64_t host,
                                const struct stored_rollup *stored_rollup)
{
    sqlite3_stmt *statement =
        database_prepare(database, "INSERT INTO payloads VALUES(NULL, ?1, ?2)", NULL, 0);
    database_bind_bytes(statement, 1, buffer_bytes(stored_rollup->layers[DEPTH_GUESTS]));
    database_bind_bytes(statement, 2, buffer_bytes(stored_rollup->layers[DEPTH_DETAIL]));
    database_run(database, statement);
    int64_t payload = sqlite3_last_insert_rowid(database->connection);

    int64_t cast = write_cast(database, buffer_bytes(stored_rollup->cast));
    statement =
        DATABASE_PREPARE(database, "INSERT INTO summaries VALUES(?1, ?2, ?3)", payload, cast);
    database_bind_bytes(statement, 3, buffer_bytes(stored_rollup->layers[DEPTH_SUMMARY]));
    database_run(database, statement);
    block_insert(database, payload, &stored_rollup->extent, host, stored_rollup->imported,
                 stored_rollup->tier);
}

static void write_job(struct database *database, const struct job *job)
{
    array_each(stored_rollup, job->roller.stored_rollups)
        write_stored_rollup(database, job->host, stored_rollup);
    array_each(payload, job->roller.replaced)
        DATABASE_RUN(database, "DELETE FROM blocks WHERE payload = ?1", *payload);
    array_each(payload, job->rolled)
        DATABASE_RUN(database, "UPDATE blocks SET tier = ?2 WHERE payload = ?1", *payload,
                     TIER_SECOND);
}

static void write_jobs(struct store *store, void *jobs)
{
    array_each(job, (const struct job *)jobs)
        write_job(&store->database, job);
}

bool sqlite_roll(struct store *store, struct store_view *view, int64_t now_ns, bool *more,
                 struct error *error)
{
    int64_t due_ns = store->rolls_early ? INT64_MAX : roller_due_ns(now_ns);
    /* A second goes into three tiers, and those into the log and the file. */
    store->roll_bytes =
        MIN(store->roll_bytes ?: BYTES_AT_ONCE, disk_affords(store, BYTES_AT_ONCE, 8));
    SCOPED(jobs_clear) struct job *jobs = NULL;
    bool rolled = work_out_all(view, due_ns, store->turns++, &jobs, error);
    store_view_end(view);
    *more = rolled && jobs;
    rolled = rolled && (!jobs || store_write_deleting(store, write_jobs, jobs, error));
    /* If the disk has no room for so much, it may have for one block. */
    store->cannot_roll = !rolled && store->roll_bytes <= BLOCK_OVERHEAD_BYTES;
    store->roll_bytes = rolled ? 2 * store->roll_bytes : BLOCK_OVERHEAD_BYTES;
    return rolled && (jobs || day_sums_build(store, view, now_ns, more, error));
}
