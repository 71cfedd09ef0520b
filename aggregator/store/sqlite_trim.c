/* Drops old data. Moving a tier's horizon hides what is before it at once, and the blocks are then
 * deleted a few at a time. The ranges of what was received stay, so nothing that was dropped can
 * come in again and count twice in a coarser tier. */
#include <inttypes.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "aggregator/store/sqlite_store.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"

enum {
    BLOCKS_AT_ONCE = 512,
    SPARE_BYTES = 64 << 20,
    LOG_BYTES = 256 << 20,
    /* Dropping starts below the cap, so that what arrives meanwhile has room. */
    FULL_PERCENT = 90,
    FRESH_PERCENT = 25,
};

#define QUIET_NS (3600 * NS_PER_SECOND)

static int64_t ask(struct database *database, sqlite3_stmt *statement)
{
    int64_t value = 0;
    database_first(database, statement, &value);
    return value;
}
#define ASK(database, sql) ask(database, database_prepare(database, sql, NULL, 0))

/* Counting from the newest interval keeps a clock that jumps ahead from emptying the archive. */
static int64_t find_present_ns(struct database *database, int64_t now_ns)
{
    int64_t newest_ns = ASK(database, "SELECT max(last_ns) FROM hosts");
    return MIN(newest_ns, now_ns);
}

int64_t store_oldest_kept_ns(struct store *store)
{
    int64_t horizon_ns = ASK(&store->database, "SELECT min(horizon_ns) FROM tiers");
    int64_t present_ns = find_present_ns(&store->database, INT64_MAX);
    return MAX(horizon_ns, retention_cutoff_ns(&store->retention, TIER_HOUR, present_ns));
}

/* Of the blocks that start first in each reach. Zero if the tier is empty. */
static int64_t earliest_end_ns(struct database *database, enum tier tier)
{
    static const char sql[] = "SELECT min((SELECT end_ns FROM blocks WHERE tier = ?1"
                              " AND reach = seconds ORDER BY start_ns LIMIT 1)) FROM reaches";
    return ask(database, DATABASE_PREPARE(database, sql, tier));
}

static void move_horizon(struct database *database, enum tier tier, int64_t horizon_ns, bool capped)
{
    DATABASE_RUN(
        database,
        "UPDATE tiers SET horizon_ns = ?2, capped = ?3 WHERE tier <= ?1 AND horizon_ns < ?2",
        tier == TIER_HOUR ? TIER_DAY : tier, horizon_ns, capped);
    if (tier == TIER_HOUR && sqlite3_changes(database->connection))
        DATABASE_RUN(database, "DELETE FROM guests WHERE last_ns <= ?1", horizon_ns);
}

/* A horizon moves only to drop something, so that a longer retention can still take older data. */
static void apply_retention(struct store *store, int64_t present_ns)
{
    for (enum tier tier = TIER_SECOND; tier <= TIER_HOUR; tier++) {
        int64_t end_ns = earliest_end_ns(&store->database, tier);
        if (end_ns && end_ns <= retention_cutoff_ns(&store->retention, tier, present_ns))
            move_horizon(&store->database, tier,
                         retention_cutoff_ns(&store->retention, tier, present_ns), false);
    }
}

static bool delete_hidden(struct database *database)
{
    static const char sql[] =
        "DELETE FROM blocks WHERE payload IN (SELECT payload" BLOCKS_IN_WINDOW(
            "blocks_by_time") " AND end_ns <= ?2 LIMIT ?4)";
    struct horizons horizons;
    horizons_read(database, &horizons);
    bool any = false;
    for (enum tier tier = TIER_SECOND; tier < TIER_COUNT; tier++) {
        DATABASE_RUN(database, sql, 0, horizons.of_ns[tier], tier, BLOCKS_AT_ONCE);
        any |= sqlite3_changes(database->connection) > 0;
    }
    return any;
}

static void tell_of_cap(struct store *store, enum tier tier, int64_t horizon_ns, int64_t now_ns)
{
    if (now_ns < store->quiet_until_ns[tier])
        return;
    store->quiet_until_ns[tier] = now_ns + QUIET_NS;
    SCOPED(scoped_free) char *moment = clock_describe(horizon_ns);
    if (tier == TIER_DAY)
        log_warning("the archive does not fit into --max-disk, and has nothing left to drop");
    else
        log_warning("the archive is at --max-disk (%" PRIu64 " MiB): dropping its oldest %ss, "
                    "starting with those before %s",
                    store->retention.disk_bytes >> 20, tier_kinds[tier].name, moment);
}

/* The present hour's minutes and the present day's hours always stay. */
static bool drop_oldest(struct store *store, int64_t host, enum tier tier, int64_t present_ns,
                        int64_t now_ns)
{
    if (host)
        return shares_drop_oldest(store, host, tier, present_ns, now_ns);
    int64_t end_ns = earliest_end_ns(&store->database, tier);
    int64_t horizon_ns = tier_ceiling(tier + 1, end_ns);
    if (!end_ns || (tier != TIER_SECOND && horizon_ns >= present_ns))
        return false;
    move_horizon(&store->database, tier, horizon_ns, true);
    tell_of_cap(store, tier, horizon_ns, now_ns);
    return true;
}

struct usage {
    uint64_t used_bytes;
    uint64_t free_bytes;
};

static struct usage measure_usage(struct database *database)
{
    uint64_t page_bytes = ASK(database, "SELECT * FROM pragma_page_size");
    uint64_t pages = ASK(database, "SELECT * FROM pragma_page_count");
    uint64_t free_pages = ASK(database, "SELECT * FROM pragma_freelist_count");
    return (struct usage){(pages - free_pages) * page_bytes, free_pages * page_bytes};
}

/* Out of one host's data or, with zero, out of all. Returns false if there is none to take. */
static bool make_room(struct store *store, int64_t host, uint64_t rolled_bytes, int64_t present_ns,
                      int64_t now_ns)
{
    if (drop_oldest(store, host, TIER_SECOND, present_ns, now_ns) || store->rolls_early)
        return true;
    if (rolled_bytes <= (FULL_PERCENT - FRESH_PERCENT / 2) * (store->retention.disk_bytes / 100))
        return store->rolls_early = true;
    return drop_oldest(store, host, TIER_MINUTE, present_ns, now_ns) ||
           drop_oldest(store, host, TIER_HOUR, present_ns, now_ns);
}

/* Neither a backlog nor an import may push history out before it has shrunk into its own. */
static bool apply_cap(struct store *store, int64_t present_ns, int64_t now_ns)
{
    struct database *database = &store->database;
    uint64_t percent = store->retention.disk_bytes / 100;
    uint64_t used_bytes = measure_usage(database).used_bytes;
    uint64_t staged_bytes =
        ASK(database, "SELECT sum(length(data)) FROM staged JOIN payloads ON id = payload");
    used_bytes -= MIN(staged_bytes + staged_bytes / 8, used_bytes);
    store->rolls_early = false;
    if (used_bytes <= FULL_PERCENT * percent) {
        store->crowded = false;
        store->full_host = 0;
        return false;
    }
    uint64_t fresh_bytes = ask(
        database, DATABASE_PREPARE(database, "SELECT sum(bytes + 128) FROM blocks WHERE tier = ?1",
                                   TIER_FRESH));
    store->rolls_early = fresh_bytes > FRESH_PERCENT * percent;
    store->crowded = store->rolls_early && used_bytes > store->retention.disk_bytes;
    uint64_t rolled_bytes = used_bytes - MIN(fresh_bytes, used_bytes);
    int64_t host = shares_find_excess(store);
    if (host && make_room(store, host, rolled_bytes, present_ns, now_ns))
        return true;
    if (shares_refuse(store, host))
        return false;
    if (make_room(store, 0, rolled_bytes, present_ns, now_ns))
        return true;
    tell_of_cap(store, TIER_DAY, 0, now_ns);
    return false;
}

/* Free pages are used again, so some are left. */
static bool shrink_file(struct store *store)
{
    struct usage usage = measure_usage(&store->database);
    uint64_t cap = store->retention.disk_bytes;
    bool is_loose = usage.free_bytes > SPARE_BYTES + usage.used_bytes / 4 ||
                    (cap && usage.free_bytes && usage.used_bytes + usage.free_bytes > cap);
    if (is_loose)
        database_execute(&store->database, "PRAGMA incremental_vacuum(1024)");
    return is_loose;
}

/* The write-ahead log starts over only when nobody reads it, which with overlapping queries may be
 * never. So past a size, commits wait for the running queries; if one is too slow, not again until
 * the log has grown as much once more. */
static void restart_log(struct store *store, bool is_shrinking)
{
    SCOPED(scoped_free) char *path = text_format("%s-wal", store->path);
    struct stat status;
    uint64_t bytes = stat(path, &status) == 0 ? status.st_size : 0;
    store->log_bytes_tolerated = MIN(store->log_bytes_tolerated, bytes);
    bool is_long = bytes > store->log_bytes_tolerated + LOG_BYTES;
    if (!is_long && !is_shrinking)
        return;
    pthread_mutex_lock(&store->writing);
    sqlite3_wal_checkpoint_v2(store->database.connection, NULL,
                              is_long ? SQLITE_CHECKPOINT_TRUNCATE : SQLITE_CHECKPOINT_PASSIVE,
                              NULL, NULL);
    pthread_mutex_unlock(&store->writing);
    store->log_bytes_tolerated = is_long ? bytes : store->log_bytes_tolerated;
}

struct trimming {
    int64_t now_ns;
    bool is_shrinking;
    bool more;
};

static void trim(struct store *store, void *context)
{
    struct trimming *trimming = context;
    struct database *database = &store->database;
    store->retention = store->next_retention;
    if (!store->retention.disk_bytes) {
        store->crowded = store->rolls_early = false;
        store->full_host = 0;
    }
    int64_t present_ns = find_present_ns(database, trimming->now_ns);
    apply_retention(store, present_ns);
    bool is_dropping = delete_hidden(database) || (store->retention.disk_bytes &&
                                                   apply_cap(store, present_ns, trimming->now_ns));
    trimming->is_shrinking = !is_dropping && shrink_file(store);
    trimming->more = is_dropping || trimming->is_shrinking;
}

bool sqlite_trim(struct store *store, int64_t now_ns, bool *more, struct error *error)
{
    struct trimming trimming = {.now_ns = now_ns};
    bool written = store_write_deleting(store, trim, &trimming, error);
    *more = trimming.more;
    if (written)
        restart_log(store, trimming.is_shrinking);
    return written;
}

void sqlite_set_retention(struct store *store, const struct retention *retention)
{
    pthread_mutex_lock(&store->writing);
    store->next_retention = *retention;
    pthread_mutex_unlock(&store->writing);
}

bool sqlite_is_crowded(const struct store *store)
{
    return store->crowded;
}
