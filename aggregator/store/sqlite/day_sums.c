/* Builds fortnights from the days, and reads them in their place.
 *
 * A fortnight lists the blocks that it was made of, and the one that follows them. A block never
 * changes, and its number is never used again. A scan takes a fortnight only if it has found just
 * those blocks, so one that is out of date or damaged costs time and changes no answer.
 *
 * Each new day block marks its bucket as stale, in the same transaction. A day after the bucket is
 * over, the thread that rolls builds it anew, when it has nothing to roll. */
#include <string.h>

#include "aggregator/store/day_sum.h"
#include "aggregator/store/sqlite/parts.h"
#include "common/base/text.h"
#include "common/model/message.h"

enum {
    FEWEST_BLOCKS = 3, /* two, and the one that follows */
    MOST_BLOCKS = 256, /* of a bucket; a host that restarts more often gains little */
    BUCKETS_AT_ONCE = 32,
    BYTES_AT_ONCE = 8 << 20,
};

#define DAY_NS (86400 * NS_PER_SECOND)
/* By then the day that follows is rolled up, as a rule. */
#define SETTLING_NS (DAY_NS + 600 * NS_PER_SECOND)

#define MIDDLE "(start_ns + (end_ns - start_ns) / 2)"
#define FORTNIGHT_BYTES(row)                                                                       \
    "(64 + length(" row ".blocks) + length(" row ".cast_data) + length(" row ".summary)"           \
    " + length(" row ".guests) + length(" row ".loads))"
/* A day's own bucket, and that of the day before. The view is what says so. */
#define MARK_STALE                                                                                 \
    "INSERT OR IGNORE INTO stale_fortnights SELECT bucket_ns, host FROM buckets_of_days"

/* clang-format off */
#define SCHEMA                                                                                     \
    "BEGIN;"                                                                                       \
    "CREATE TABLE fortnights(first_block INTEGER PRIMARY KEY, host INTEGER, bucket_ns INTEGER,"    \
    "  blocks BLOB, cast_data BLOB, summary BLOB, guests BLOB, loads BLOB);"                       \
    "CREATE INDEX fortnights_by_host ON fortnights(host, bucket_ns);"                              \
    "CREATE TABLE stale_fortnights(bucket_ns INTEGER, host INTEGER,"                               \
    "  PRIMARY KEY(bucket_ns, host)) WITHOUT ROWID;"                                               \
    "CREATE VIEW buckets_of_days AS SELECT payload, host,"                                         \
    "  (" MIDDLE " - earlier_ns) / %1$lld * %1$lld AS bucket_ns"                                   \
    "  FROM blocks, (SELECT 0 AS earlier_ns UNION ALL SELECT %2$lld) WHERE tier = %3$d;"           \
    MARK_STALE ";"                                                                                 \
    "CREATE TRIGGER day_added AFTER INSERT ON blocks WHEN new.tier = %3$d BEGIN "                  \
    MARK_STALE " WHERE payload = new.payload; END;"                                                \
    "CREATE TRIGGER day_dropped AFTER DELETE ON blocks WHEN old.tier = %3$d BEGIN"                 \
    "  DELETE FROM fortnights WHERE first_block = old.payload; END;"                               \
    "CREATE TRIGGER fortnight_replaced AFTER DELETE ON stale_fortnights BEGIN"                     \
    "  DELETE FROM fortnights WHERE host = old.host AND bucket_ns = old.bucket_ns; END;"           \
    "CREATE TRIGGER fortnight_charged AFTER INSERT ON fortnights BEGIN"                            \
    CHARGE("new", "+ " FORTNIGHT_BYTES("new")) " END;"                                             \
    "CREATE TRIGGER fortnight_refunded AFTER DELETE ON fortnights BEGIN"                           \
    CHARGE("old", "- " FORTNIGHT_BYTES("old")) " END;"                                             \
    "COMMIT;"
/* clang-format on */

void day_sums_create(struct database *database)
{
    if (DATABASE_ASK(database, "SELECT 1 FROM sqlite_schema WHERE name = 'fortnights'"))
        return;
    SCOPED(scoped_free)
    char *sql = text_format(SCHEMA, (long long)FORTNIGHT_NS, (long long)DAY_NS, TIER_DAY);
    database_execute(database, sql);
}

struct built {
    int64_t *blocks;
    struct stored_rollup stored;
};

struct bucket {
    int64_t start_ns;
    int64_t host;
    struct built *built;
};

static void buckets_clear(struct bucket **buckets)
{
    array_each(bucket, *buckets) {
        array_each(built, bucket->built) {
            arrfree(built->blocks);
            stored_rollup_clear(&built->stored);
        }
        arrfree(bucket->built);
    }
    arrfree(*buckets);
}

struct building {
    struct store_view *view;
    struct columns *columns;
    struct bucket *bucket;
    uint64_t bytes; /* of the days so far */
};

static enum depth without_detail(void *context, const struct interval *summary)
{
    (void)context, (void)summary;
    return DEPTH_GUESTS;
}

/* Adds all but the last of the blocks. Returns how many of them continue each other. */
static size_t add_days(const struct building *building, struct day_sum *fortnight,
                       const int64_t *blocks, size_t count)
{
    struct store_view *view = building->view;
    for (size_t index = 0; index < count; index++) {
        struct error error;
        struct listed_block block = {blocks[index], building->bucket->host, TIER_DAY};
        struct unpacked day = {&view->stored_rollup.interval, NULL};
        if (view_read_stored_rollup(view, &(struct store_scan){.depth = without_detail}, &block,
                                    &error) == PAYLOAD_WHOLE)
            day.contents = columns_unpack(building->columns, day.interval, &error);
        if (!day.contents || !day_sum_is_continued_by(fortnight, day))
            return index;
        if (index + 1 < count)
            day_sum_add(fortnight, day);
    }
    return count;
}

/* Of as many of the blocks as continue the first. Returns how many those are. */
static size_t build_one(const struct building *building, const int64_t *blocks, size_t count)
{
    SCOPED(day_sum_clear) struct day_sum fortnight = {0};
    for (size_t found; (found = add_days(building, &fortnight, blocks, count)) < count;) {
        day_sum_clear(&fortnight);
        count = found;
    }
    struct built built = {0};
    if (count < FEWEST_BLOCKS || !day_sum_pack(&fortnight, &built.stored, building->columns)) {
        stored_rollup_clear(&built.stored);
        return count;
    }
    memcpy(arraddnptr(built.blocks, count), blocks, count * sizeof *blocks);
    arrput(building->bucket->built, built);
    return count;
}

/* The blocks come in the order of a scan, up to the first of the next bucket. */
static void build_bucket(struct building *building)
{
    static const char sql[] = "SELECT payload, bytes, " MIDDLE BLOCKS_IN_WINDOW(
        "blocks_by_host") " AND host = ?4 AND " MIDDLE " >= ?1 ORDER BY start_ns, payload LIMIT ?5";
    struct database *database = &building->view->database;
    const struct bucket *bucket = building->bucket;
    int64_t end_ns = bucket->start_ns + FORTNIGHT_NS;
    sqlite3_stmt *rows = DATABASE_PREPARE(database, sql, bucket->start_ns, end_ns + DAY_NS,
                                          TIER_DAY, bucket->host, MOST_BLOCKS);
    SCOPED(scoped_array) int64_t *blocks = NULL;
    for (bool is_inside = true; is_inside && database_next(database, rows);) {
        arrput(blocks, sqlite3_column_int64(rows, 0));
        building->bytes += sqlite3_column_int64(rows, 1);
        is_inside = sqlite3_column_int64(rows, 2) < end_ns;
    }
    sqlite3_reset(rows);
    for (size_t first = 0; first + FEWEST_BLOCKS <= arrlenu(blocks);)
        first += build_one(building, blocks + first, arrlenu(blocks) - first) ?: 1;
}

static bool build_due(struct store_view *view, int64_t now_ns, struct bucket **buckets,
                      struct error *error)
{
    static const char sql[] =
        "SELECT bucket_ns, host FROM stale_fortnights"
        " WHERE bucket_ns <= min(?1, (SELECT max(last_ns) FROM hosts)) - ?2 LIMIT ?3";
    struct horizons horizons;
    if (!store_view_begin(view, &horizons, error))
        return false;
    struct building building = {.view = view, .columns = columns_new()};
    uint64_t most_bytes = disk_affords(view->store, BYTES_AT_ONCE, 1);
    sqlite3_stmt *rows =
        DATABASE_PREPARE(&view->database, sql, now_ns, FORTNIGHT_NS + SETTLING_NS, BUCKETS_AT_ONCE);
    while (building.bytes < most_bytes && database_next(&view->database, rows)) {
        arrput(*buckets, ((struct bucket){.start_ns = sqlite3_column_int64(rows, 0),
                                          .host = sqlite3_column_int64(rows, 1)}));
        building.bucket = &arrlast(*buckets);
        build_bucket(&building);
    }
    sqlite3_reset(rows);
    columns_free(building.columns);
    return view_check(view, error);
}

static void write_buckets(struct store *store, void *buckets)
{
    static const char insert[] =
        "INSERT OR IGNORE INTO fortnights VALUES(?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8)";
    struct database *database = &store->database;
    array_each(bucket, (const struct bucket *)buckets) {
        DATABASE_RUN(database, "DELETE FROM stale_fortnights WHERE bucket_ns = ?1 AND host = ?2",
                     bucket->start_ns, bucket->host);
        array_each(built, bucket->built) {
            sqlite3_stmt *statement = DATABASE_PREPARE(database, insert, built->blocks[0],
                                                       bucket->host, bucket->start_ns);
            database_bind_bytes(statement, 4,
                                (struct bytes){(const uint8_t *)built->blocks,
                                               arrlenu(built->blocks) * sizeof *built->blocks});
            database_bind_bytes(statement, 5, buffer_bytes(built->stored.cast));
            for (int layer = 0; layer < STORED_ROLLUP_LAYERS; layer++)
                database_bind_bytes(statement, 6 + layer,
                                    buffer_bytes(built->stored.layers[layer]));
            database_run(database, statement);
        }
    }
}

bool day_sums_build(struct store *store, struct store_view *view, int64_t now_ns, bool *more,
                      struct error *error)
{
    SCOPED(buckets_clear) struct bucket *buckets = NULL;
    bool built = store->space.is_short || build_due(view, now_ns, &buckets, error);
    store_view_end(view);
    built = built && (!buckets || store_write_deleting(store, write_buckets, buckets, error));
    *more = built && buckets;
    return built;
}

static bool read_layers(struct store_view *view, const struct store_scan *scan, sqlite3_stmt *row)
{
    enum { CAST = 1, SUMMARY, GUESTS, LOADS };
    struct stored_rollup_reader *reader = &view->stored_rollup;
    struct error error;
    message_free(view->day_sum_cast);
    view->day_sum_cast = cast_unpack(database_column_bytes(row, CAST), &error);
    return view->day_sum_cast &&
           stored_rollup_read_summary(reader, view->day_sum_cast,
                                      database_column_bytes(row, SUMMARY), &error) &&
           scan->takes_day_sum(scan->context, &reader->interval) &&
           (scan->depth(scan->context, &reader->interval) == DEPTH_SUMMARY ||
            stored_rollup_read_layer(reader, DEPTH_GUESTS, database_column_bytes(row, GUESTS),
                                     &error)) &&
           (!scan->needs_loads ||
            stored_rollup_read_layer(reader, DEPTH_DETAIL, database_column_bytes(row, LOADS),
                                     &error));
}

size_t view_read_fortnight(struct store_view *view, const struct store_scan *scan,
                           const int64_t *blocks, size_t count)
{
    static const char sql[] = "SELECT blocks, cast_data, summary, guests, iif(?2, loads, NULL)"
                              " FROM fortnights WHERE first_block = ?1";
    sqlite3_stmt *row = DATABASE_PREPARE(&view->database, sql, blocks[0], scan->needs_loads);
    if (!database_next(&view->database, row)) {
        database_check(&view->database, &(struct error){0});
        return 0;
    }
    struct bytes listed = database_column_bytes(row, 0);
    size_t length = listed.size / sizeof *blocks;
    bool is_read = length >= FEWEST_BLOCKS && length <= count &&
                   memcmp(listed.data, blocks, length * sizeof *blocks) == 0 &&
                   read_layers(view, scan, row);
    sqlite3_reset(row);
    /* No cast in the table of casts has such a number. */
    view->stored_rollup.interval.cast = -blocks[0];
    return is_read ? length - 1 : 0;
}
