/* Builds sums of 4, 16 and 64 days, and finds and reads them in place of their days.
 *
 * A sum stands for all of a host's day blocks whose middles lie from its `first_ns` up to its
 * `next_ns`, which is the middle of the one that follows. Triggers drop it in the transaction that
 * adds or drops any such block, so it is never out of date.
 *
 * Each new day block also marks its buckets as stale. A day after a bucket is over, the thread that
 * rolls builds it anew, when it has nothing to roll. If the days change meanwhile, it stays stale.
 *
 * A query cannot write. So it only notes a sum that it finds damaged, and the thread that rolls
 * drops that and marks its bucket as stale.
 */
#include <string.h>

#include "aggregator/store/day_sum.h"
#include "aggregator/store/sqlite/parts.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/model/message.h"

enum {
    FEWEST_BLOCKS = 3, /* two, and the one that follows */
    MOST_BLOCKS = 512, /* of a bucket; a host that restarts more often gains little */
    BUCKETS_AT_ONCE = 128,
    BYTES_AT_ONCE = 8 << 20,
};
/* By then the day that follows is rolled up, as a rule. */
#define SETTLING_NS (NS_PER_DAY + 10 * NS_PER_MINUTE)

#define MIDDLE(row) "(" row "start_ns + (" row "end_ns - " row "start_ns) / 2)"
#define SUM_BYTES(row)                                                                             \
    "(128 + length(" row ".totals) + length(" row ".cast_data) + length(" row ".summary)"          \
    " + length(" row ".guests) + length(" row ".loads))"
/* A day's own buckets, and those of the day before. The view is what says so. */
#define MARK_STALE "INSERT OR IGNORE INTO stale_day_sums SELECT due_ns, days, host FROM day_buckets"
#define DROP_SUMS(row)                                                                             \
    " DELETE FROM day_sums WHERE host = " row "host AND next_ns >= " MIDDLE(                       \
        row) " AND first_ns BETWEEN " MIDDLE(row) " - 66 * %1$lld AND " MIDDLE(row) ";"

/* Buckets are counted from the Unix epoch, and known by their ends. */
/* clang-format off */
#define SCHEMA                                                                                     \
    "BEGIN;"                                                                                       \
    "CREATE TABLE day_sums(id INTEGER PRIMARY KEY, host INTEGER, days INTEGER, first_ns INTEGER,"  \
    "  next_ns INTEGER, totals BLOB, cast_data BLOB, summary BLOB, guests BLOB, loads BLOB);"      \
    "CREATE INDEX day_sums_by_host ON day_sums(host, first_ns, next_ns DESC, days);"               \
    "CREATE TABLE stale_day_sums(due_ns INTEGER, days INTEGER, host INTEGER,"                      \
    "  PRIMARY KEY(due_ns, days, host)) WITHOUT ROWID;"                                            \
    "CREATE VIEW day_buckets AS SELECT payload, host, days,"                                       \
    "  ((" MIDDLE("") " / %1$lld - earlier) / days + 1) * days * %1$lld AS due_ns"                 \
    "  FROM blocks, (SELECT 0 AS earlier UNION ALL SELECT 1),"                                     \
    "  (SELECT 4 AS days UNION ALL SELECT 16 UNION ALL SELECT 64) WHERE tier = %2$d;"              \
    MARK_STALE ";"                                                                                 \
    "CREATE TRIGGER day_inserted AFTER INSERT ON blocks WHEN new.tier = %2$d BEGIN"                \
    DROP_SUMS("new.") MARK_STALE " WHERE payload = new.payload; END;"                              \
    "CREATE TRIGGER day_deleted AFTER DELETE ON blocks WHEN old.tier = %2$d BEGIN"                 \
    DROP_SUMS("old.") " END;"                                                                      \
    "CREATE TRIGGER day_sum_replaced AFTER DELETE ON stale_day_sums BEGIN"                         \
    "  DELETE FROM day_sums WHERE host = old.host AND days = old.days"                             \
    "  AND first_ns >= old.due_ns - old.days * %1$lld AND first_ns < old.due_ns; END;"             \
    "CREATE TRIGGER day_sum_charged AFTER INSERT ON day_sums BEGIN"                                \
    CHARGE("new", "+ " SUM_BYTES("new")) " END;"                                                   \
    "CREATE TRIGGER day_sum_refunded AFTER DELETE ON day_sums BEGIN"                               \
    CHARGE("old", "- " SUM_BYTES("old")) " END;"                                                   \
    "COMMIT;"
/* clang-format on */

void day_sums_create(struct database *database)
{
    if (DATABASE_ASK(database, "SELECT 1 FROM sqlite_schema WHERE name = 'day_sums'"))
        return;
    SCOPED(scoped_free) char *sql = text_format(SCHEMA, (long long)NS_PER_DAY, TIER_DAY);
    database_execute(database, sql);
}

struct day {
    int64_t payload;
    int64_t middle_ns;
    int64_t bytes;
};

struct built {
    int64_t first_ns;
    int64_t next_ns;
    struct stored_day_sum stored;
};

struct bucket {
    int64_t due_ns;
    int64_t days;
    int64_t host;
    struct day *blocks;
    struct built *built;
};

static void buckets_clear(struct bucket **buckets)
{
    array_each(bucket, *buckets) {
        array_each(built, bucket->built)
            stored_day_sum_clear(&built->stored);
        arrfree(bucket->built);
        arrfree(bucket->blocks);
    }
    arrfree(*buckets);
}

/* Returns a growable array, up to the first block of the next bucket. */
static struct day *list_bucket(struct database *database, const struct bucket *bucket)
{
    static const char sql[] = "SELECT payload, " MIDDLE("") " AS middle, bytes" BLOCKS_IN_WINDOW(
        "blocks_by_host") " AND host = ?4 AND middle >= ?1 ORDER BY middle, payload LIMIT ?5";
    sqlite3_stmt *rows =
        DATABASE_PREPARE(database, sql, bucket->due_ns - bucket->days * NS_PER_DAY,
                         bucket->due_ns + NS_PER_DAY, TIER_DAY, bucket->host, MOST_BLOCKS);
    struct day *days = NULL;
    while ((!days || arrlast(days).middle_ns < bucket->due_ns) && database_next(database, rows))
        arrput(days, ((struct day){sqlite3_column_int64(rows, 0), sqlite3_column_int64(rows, 1),
                                   sqlite3_column_int64(rows, 2)}));
    sqlite3_reset(rows);
    return days;
}

/* Adds all but the last of the days. Returns how many of them continue each other. */
static size_t add_days(struct store_view *view, int64_t host, struct day_sum *sum,
                       const struct day *days, size_t count)
{
    for (size_t index = 0; index < count; index++) {
        struct unpacked day =
            view_unpack_guests(view, &(struct listed_block){days[index].payload, host, TIER_DAY});
        if (!day.contents || !day_sum_offer(sum, day, index + 1 == count))
            return index;
    }
    return count;
}

/* Of as many of the days as continue the first. Returns how many those are. */
static size_t build_one(struct store_view *view, struct bucket *bucket, size_t first)
{
    const struct day *days = bucket->blocks + first;
    size_t count =
        first && days[-1].middle_ns == days->middle_ns ? 0 : arrlenu(bucket->blocks) - first;
    SCOPED(day_sum_clear) struct day_sum sum = {0};
    for (size_t found; (found = add_days(view, bucket->host, &sum, days, count)) < count;) {
        day_sum_clear(&sum);
        count = found;
    }
    struct stored_day_sum stored = {0};
    if (count >= FEWEST_BLOCKS && day_sum_pack(&sum, &stored, view->columns))
        arrput(bucket->built, ((struct built){days->middle_ns, days[count - 1].middle_ns, stored}));
    else
        stored_day_sum_clear(&stored);
    return count;
}

static bool build_due(struct store_view *view, int64_t now_ns, struct bucket **buckets,
                      struct error *error)
{
    static const char sql[] =
        "SELECT due_ns, days, host FROM stale_day_sums"
        " WHERE due_ns <= min(?1, (SELECT max(last_ns) FROM hosts)) - ?2 LIMIT ?3";
    struct horizons horizons;
    if (!store_view_begin(view, &horizons, error))
        return false;
    int64_t bytes_left = (int64_t)disk_affords(view->store, BYTES_AT_ONCE, 1);
    sqlite3_stmt *rows =
        DATABASE_PREPARE(&view->database, sql, now_ns, SETTLING_NS, BUCKETS_AT_ONCE);
    while (bytes_left > 0 && database_next(&view->database, rows)) {
        struct bucket bucket = {sqlite3_column_int64(rows, 0), sqlite3_column_int64(rows, 1),
                                .host = sqlite3_column_int64(rows, 2)};
        bucket.blocks = list_bucket(&view->database, &bucket);
        array_each(day, bucket.blocks)
            bytes_left -= day->bytes;
        for (size_t first = 0; first + FEWEST_BLOCKS <= arrlenu(bucket.blocks);)
            first += build_one(view, &bucket, first) ?: 1;
        arrput(*buckets, bucket);
    }
    sqlite3_reset(rows);
    return view_check(view, error);
}

static void write_buckets(struct store *store, void *buckets)
{
    static const char insert[] =
        "INSERT INTO day_sums VALUES(NULL, ?1, ?2, ?3, ?4, ifnull(?5, x''), ?6, ?7, ?8, ?9)";
    struct database *database = &store->database;
    array_each(bucket, (const struct bucket *)buckets) {
        SCOPED(scoped_array) struct day *days = list_bucket(database, bucket);
        if (arrlen(days) != arrlen(bucket->blocks) ||
            (days && memcmp(days, bucket->blocks, arrlenu(days) * sizeof *days) != 0))
            continue;
        DATABASE_RUN(database,
                     "DELETE FROM stale_day_sums WHERE due_ns = ?1 AND days = ?2 AND host = ?3",
                     bucket->due_ns, bucket->days, bucket->host);
        array_each(built, bucket->built) {
            sqlite3_stmt *statement = DATABASE_PREPARE(database, insert, bucket->host, bucket->days,
                                                       built->first_ns, built->next_ns);
            database_bind_bytes(statement, 5, buffer_bytes(built->stored.totals));
            database_bind_bytes(statement, 6, buffer_bytes(built->stored.rollup.cast));
            for (int layer = 0; layer < STORED_ROLLUP_LAYERS; layer++)
                database_bind_bytes(statement, 7 + layer,
                                    buffer_bytes(built->stored.rollup.layers[layer]));
            database_run(database, statement);
        }
    }
}

static void drop_sums(struct store *store, void *ids)
{
    static const char mark[] =
        "INSERT OR IGNORE INTO stale_day_sums SELECT (first_ns / ?2 / days + 1) * days * ?2, days,"
        " host FROM day_sums WHERE id = ?1";
    array_each(id, (const int64_t *)ids) {
        DATABASE_RUN(&store->database, mark, *id, NS_PER_DAY);
        DATABASE_RUN(&store->database, "DELETE FROM day_sums WHERE id = ?1", *id);
    }
}

/* After a failure they are forgotten, so that one on a damaged page does not hold all building up.
 */
static bool drop_damaged(struct store *store, struct error *error)
{
    pthread_mutex_lock(&store->damaged_sums.mutex);
    SCOPED(scoped_array) int64_t *ids = store->damaged_sums.ids;
    store->damaged_sums.ids = NULL;
    pthread_mutex_unlock(&store->damaged_sums.mutex);
    return !ids || store_write_deleting(store, drop_sums, ids, error);
}

bool day_sums_build(struct store *store, struct store_view *view, int64_t now_ns, bool *more,
                    struct error *error)
{
    SCOPED(buckets_clear) struct bucket *buckets = NULL;
    bool built = drop_damaged(store, error) &&
                 (store->space.is_short || build_due(view, now_ns, &buckets, error));
    store_view_end(view);
    built = built && (!buckets || store_write_deleting(store, write_buckets, buckets, error));
    *more = built && buckets;
    return built;
}

bool view_find_day_sum(struct store_view *view, const char *host, struct segment *span,
                       struct listed_block *sum)
{
    static const char sql[] =
        "SELECT id, host, first_ns, next_ns FROM day_sums"
        " WHERE host = (SELECT id FROM hosts WHERE name = ?3) AND first_ns >= ?1"
        " AND first_ns < ?2 AND next_ns < ?2 ORDER BY first_ns, next_ns DESC LIMIT 1";
    sqlite3_stmt *row = DATABASE_PREPARE(&view->database, sql, span->since_ns, span->until_ns);
    sqlite3_bind_text(row, 3, host, -1, SQLITE_STATIC);
    int64_t found[4];
    if (!database_first(&view->database, row, found) || found[3] <= found[2])
        return false;
    *sum = (struct listed_block){found[0], found[1], TIER_DAY_SUM};
    *span = (struct segment){TIER_DAY, false, found[2], found[3]};
    return true;
}

#define SELECT(columns) "SELECT " columns " FROM day_sums WHERE id = ?1"

static void scoped_reset(sqlite3_stmt **row)
{
    sqlite3_reset(*row);
}

/* A row that cannot be read has empty columns, which count as damaged. */
static sqlite3_stmt *read_row(struct store_view *view, const char *sql, int64_t id)
{
    sqlite3_stmt *row = DATABASE_PREPARE(&view->database, sql, id);
    if (!database_next(&view->database, row))
        database_check(&view->database, &(struct error){0});
    return row;
}

/* Returns false. */
static bool note_damage(struct store_view *view, int64_t id)
{
    struct store *store = (struct store *)view->store;
    bool is_news = true;
    pthread_mutex_lock(&store->damaged_sums.mutex);
    array_each(known, store->damaged_sums.ids)
        is_news &= *known != id;
    if (is_news)
        arrput(store->damaged_sums.ids, id);
    pthread_mutex_unlock(&store->damaged_sums.mutex);
    SCOPED(scoped_reset)
    sqlite3_stmt *row =
        read_row(view, SELECT("(SELECT name FROM hosts WHERE id = host), days"), id);
    if (is_news)
        log_warning("a sum of %d days of host %s is damaged, and will be built again",
                    sqlite3_column_int(row, 1), (const char *)sqlite3_column_text(row, 0) ?: "?");
    return false;
}

static bool read_layer(struct store_view *view, const char *sql, int64_t id, enum depth layer)
{
    SCOPED(scoped_reset) sqlite3_stmt *row = read_row(view, sql, id);
    return stored_rollup_read_layer(&view->stored_rollup, layer, database_column_bytes(row, 0),
                                    &(struct error){0}) ||
           note_damage(view, id);
}

bool view_read_day_sum(struct store_view *view, const struct store_scan *scan, int64_t id)
{
    SCOPED(scoped_reset) sqlite3_stmt *row = read_row(view, SELECT("cast_data, summary"), id);
    struct stored_rollup_reader *reader = &view->stored_rollup;
    struct error error;
    message_free(view->day_sum_cast);
    view->day_sum_cast = cast_unpack(database_column_bytes(row, 0), &error);
    if (!view->day_sum_cast || !stored_rollup_read_summary(reader, view->day_sum_cast,
                                                           database_column_bytes(row, 1), &error))
        return note_damage(view, id);
    /* No cast in the table of casts has such a number. */
    reader->interval.cast = INT64_MAX - id;
    return scan->takes_day_sum(scan->context, &reader->interval) &&
           (scan->depth(scan->context, &reader->interval) == DEPTH_SUMMARY ||
            read_layer(view, SELECT("guests"), id, DEPTH_GUESTS)) &&
           (!scan->needs_loads || read_layer(view, SELECT("loads"), id, DEPTH_DETAIL));
}

bool view_read_totals(struct store_view *view, const struct listed_block *block,
                      struct guest_total **totals)
{
    if (block->tier == TIER_DAY_SUM) {
        SCOPED(scoped_reset) sqlite3_stmt *row = read_row(view, SELECT("totals"), block->payload);
        struct bytes sealed = database_column_bytes(row, 0); /* none if it cannot be ranked */
        return sealed.size &&
               (day_sum_read_totals(sealed, totals) || note_damage(view, block->payload));
    }
    struct unpacked rollup = view_unpack_guests(view, block);
    return rollup.contents && guest_totals_find(rollup, totals);
}
