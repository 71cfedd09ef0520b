/* Commits changes. Exactly-once rests on the table of received ranges, which changes in the same
 * transaction as the blocks. Nothing is cached, so a rollback leaves nothing to undo.
 *
 * A block is usually all new, and goes in as it is. Any other is placed interval by interval. */
#include <libdeflate.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/store/import.h"
#include "aggregator/store/sqlite/parts.h"
#include "common/base/clock.h"
#include "common/base/text.h"

#define EXTENT_VALUES(extent)                                                                      \
    (int64_t)(extent)->run, (int64_t)(extent)->first, (int64_t)(extent)->last, (extent)->start_ns, \
        (extent)->end_ns, (extent)->measured

/* Where blocks go. */
struct target {
    struct store *store;
    const char *name;
    bool imported;
    int64_t host;
    bool has_imports;
    int64_t guests_checksum;
    int64_t former_end_ns;
};

static void find_host(struct target *target)
{
    struct database *database = &target->store->database;
    int64_t found[4] = {0};
    sqlite3_stmt *statement = database_prepare(
        database, "SELECT id, has_imports, guests_checksum, last_ns FROM hosts WHERE name = ?1",
        NULL, 0);
    sqlite3_bind_text(statement, 1, target->name, -1, SQLITE_STATIC);
    if (!database_first(database, statement, found)) {
        statement = DATABASE_PREPARE(
            database, "INSERT INTO hosts VALUES(NULL, ?2, NULL, ?1, 0, 0, 0, 0)", INT64_MAX);
        sqlite3_bind_text(statement, 2, target->name, -1, SQLITE_STATIC);
        database_run(database, statement);
        found[0] = sqlite3_last_insert_rowid(database->connection);
    }
    target->host = found[0];
    target->has_imports = found[1];
    target->guests_checksum = found[2];
    target->former_end_ns = found[3];
}

/* The received range with the greatest start that is not after `sequence`. */
static bool find_range(struct target *target, uint64_t run, uint64_t sequence, int64_t range[2])
{
    struct database *database = &target->store->database;
    static const char sql[] = "SELECT first, last FROM received WHERE host = ?1 AND run = ?2"
                              " AND first <= ?3 ORDER BY first DESC LIMIT 1";
    return database_first(database, DATABASE_PREPARE(database, sql, target->host, run, sequence),
                          range);
}

/* Adds a range that is all new, joined to the neighbours that it touches. */
static void note_received(void *context, const struct block_extent *extent)
{
    struct target *target = context;
    struct database *database = &target->store->database;
    int64_t first = (int64_t)extent->first;
    int64_t last = (int64_t)extent->last;
    int64_t range[2];
    bool found = find_range(target, extent->run, last + 1, range);
    if (found && range[0] == last + 1) {
        DATABASE_RUN(database, "DELETE FROM received WHERE host = ?1 AND run = ?2 AND first = ?3",
                     target->host, extent->run, range[0]);
        last = range[1];
        found = find_range(target, extent->run, first, range);
    }
    if (found && range[1] == first - 1)
        first = range[0];
    DATABASE_RUN(database, "REPLACE INTO received VALUES(?1, ?2, ?3, ?4)", target->host,
                 extent->run, first, last);
}

static void find_known(void *target, const struct block_extent *extent, struct range **known)
{
    int64_t range[2];
    for (int64_t last = (int64_t)extent->last;
         last >= (int64_t)extent->first && find_range(target, extent->run, last, range);
         last = range[0] - 1)
        ranges_add(known, (struct range){range[0], range[1] + 1, 0}, 0);
}

static bool overlaps(void *context, const struct block_extent *extent, int64_t *overlap_ns)
{
    const struct target *target = context;
    if (!target->imported && !target->has_imports)
        return false;
    struct database *database = &target->store->database;
    static const char sql[] = "SELECT max(start_ns, ?1)" BLOCKS_IN_WINDOW(
        "blocks_by_host") " AND host = ?4 AND run != ?5 AND measured AND (imported OR ?6) LIMIT 1";
    /* No tier outlasts the days. */
    static const int64_t tiers[] = {TIER_FRESH, TIER_DAY};
    for (size_t index = 0; index < LENGTH(tiers); index++) {
        sqlite3_stmt *statement =
            DATABASE_PREPARE(database, sql, extent->start_ns, extent->end_ns, tiers[index],
                             target->host, extent->run, target->imported);
        if (database_first(database, statement, overlap_ns))
            return true;
    }
    return false;
}

static int64_t write_payload(struct store *store, const struct block *block)
{
    struct database *database = &store->database;
    sqlite3_stmt *statement =
        database_prepare(database, "INSERT INTO payloads VALUES(NULL, ?1, NULL)", NULL, 0);
    database_bind_bytes(statement, 1, block_pack(&store->codec, block));
    database_run(database, statement);
    return sqlite3_last_insert_rowid(database->connection);
}

/* A host's guests seldom change. With a checksum, each is noted once a minute and not each second.
 */
static void note_guests(struct target *target, struct bytes guests,
                        const struct block_extent *extent)
{
    static const char sql[] =
        "INSERT INTO guests VALUES(?1, ?2, ?5, ?6, ?3, ?4) ON CONFLICT DO UPDATE"
        " SET first_ns = min(first_ns, ?3), last_ns = max(last_ns, ?4)";
    struct database *database = &target->store->database;
    int64_t checksum = (int64_t)libdeflate_crc32(0, guests.data, guests.size) ^
                       tier_ceiling(TIER_MINUTE, extent->end_ns);
    if (checksum == target->guests_checksum)
        return;
    target->guests_checksum = checksum;
    for (struct stored_guest guest; block_next_guest(&guests, &guest);) {
        sqlite3_stmt *statement = DATABASE_PREPARE(database, sql, target->host, guest.incarnation,
                                                   extent->start_ns, extent->end_ns);
        sqlite3_bind_text(statement, 5, guest.name, -1, SQLITE_STATIC);
        sqlite3_bind_text(statement, 6, guest.uuid, -1, SQLITE_STATIC);
        database_run(database, statement);
    }
}

void block_insert(struct database *database, int64_t payload, const struct block_extent *extent,
                  int64_t host, bool imported, int64_t tier)
{
    DATABASE_RUN(database,
                 "INSERT INTO blocks VALUES(?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10,"
                 " (SELECT length(data) + ifnull(length(detail), 0) FROM payloads WHERE id = ?1)"
                 " + ifnull((SELECT length(data) FROM summaries WHERE payload = ?1), 0),"
                 " (SELECT min(seconds) FROM reaches WHERE seconds > (?6 - ?5) / 1000000000))",
                 payload, EXTENT_VALUES(extent), host, imported, tier);
}

/* What a host sent while the clock was far ahead does not stay its latest. Returns whether this
 * block takes that place. */
static bool correct_last_report(const struct target *target, int64_t end_ns)
{
    if (target->imported || target->former_end_ns <= target->store->latest_ns)
        return false;
    static const char sql[] = "INSERT INTO last_reports VALUES(?1, ?2) ON CONFLICT DO UPDATE"
                              " SET end_ns = ?2 WHERE end_ns <= ?2 RETURNING 1";
    struct database *database = &target->store->database;
    return database_integer(database, DATABASE_PREPARE(database, sql, target->host, end_ns));
}

static void index_block(struct target *target, int64_t payload, const struct block_extent *extent,
                        struct bytes facts, struct bytes guests)
{
    struct database *database = &target->store->database;
    block_insert(database, payload, extent, target->host, target->imported, TIER_FRESH);
    note_received(target, extent);
    note_guests(target, guests, extent);
    bool is_latest = correct_last_report(target, extent->end_ns);
    sqlite3_stmt *statement =
        DATABASE_PREPARE(database,
                         "UPDATE hosts SET facts = iif(?3 >= last_ns OR ?6, ?7, facts), first_ns = "
                         "min(first_ns, ?2),"
                         " last_ns = max(last_ns, ?3), has_agent = has_agent OR NOT ?4,"
                         " has_imports = has_imports OR ?4, guests_checksum = ?5 WHERE id = ?1",
                         target->host, extent->start_ns, extent->end_ns, target->imported,
                         target->guests_checksum, is_latest);
    database_bind_bytes(statement, 7, facts);
    database_run(database, statement);
}

static void write_block(struct target *target, const struct block *block)
{
    index_block(target, write_payload(target->store, block), &block->extent,
                buffer_bytes(block->facts), buffer_bytes(block->guests));
}

static bool write_interval(void *target, const struct interval *interval, struct error *error)
{
    (void)error;
    SCOPED(block_clear) struct block single = {0};
    block_add(&single, interval);
    write_block(target, &single);
    return true;
}

static const struct placement_calls calls = {find_known, overlaps, write_interval, note_received};

static bool skip_interval(void *context, const struct interval *interval, struct error *error)
{
    (void)context, (void)interval, (void)error;
    return true;
}

/* Places all of a block's intervals, or none and returns why. Another try would fail as well, so
 * that is no failure of the batch. */
static char *place_each(struct placement *placement, const char *host, struct bytes stream)
{
    struct error error;
    bool placed = block_walk(stream, skip_interval, NULL, &error) &&
                  block_walk(stream, placement_add, placement, &error);
    return placed ? NULL
                  : text_format("a block of %s cannot be read back: %s", host, error.message);
}

static bool add(struct store *store, struct change *change, struct error *error)
{
    (void)error;
    const struct block *block = &change->block;
    struct target target = {.store = store, .name = block->host};
    find_host(&target);
    free(change->refusal);
    change->refusal = disk_quota_refusal(store, target.host, block->host);
    struct placement placement = {&calls, .store = &target};
    if (!change->refusal && placement_takes_whole(&placement, &block->extent))
        write_block(&target, block);
    else if (!change->refusal)
        change->refusal = place_each(&placement, block->host, buffer_bytes(block->stream.output));
    change->added = placement.placed.added;
    change->former_end_ns = target.former_end_ns;
    import_warn_of_left_out(block->host, placement.placed.overlapping);
    return true;
}

static bool stage(struct store *store, struct change *change, struct error *error)
{
    (void)error;
    const struct block *block = &change->block;
    int64_t payload = write_payload(store, block);
    sqlite3_stmt *statement = DATABASE_PREPARE(
        &store->database, "INSERT INTO staged VALUES(?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11)",
        payload, EXTENT_VALUES(&block->extent), change->import);
    sqlite3_bind_text(statement, 9, block->host, -1, SQLITE_STATIC);
    database_bind_bytes(statement, 10, buffer_bytes(block->facts));
    database_bind_bytes(statement, 11, buffer_bytes(block->guests));
    database_run(&store->database, statement);
    return true;
}

static bool discard(struct store *store, struct change *change, struct error *error)
{
    (void)error;
    DATABASE_RUN(&store->database,
                 "DELETE FROM payloads WHERE id IN (SELECT payload FROM staged WHERE import = ?1"
                 " AND NOT EXISTS (SELECT 1 FROM blocks WHERE blocks.payload = staged.payload))",
                 change->import);
    DATABASE_RUN(&store->database, "DELETE FROM staged WHERE import = ?1", change->import);
    return true;
}

static bool publish_block(struct store *store, struct change *change, sqlite3_stmt *row,
                          struct error *error)
{
    int64_t payload = sqlite3_column_int64(row, 0);
    struct block_extent extent = {sqlite3_column_int64(row, 1), sqlite3_column_int64(row, 2),
                                  sqlite3_column_int64(row, 3), sqlite3_column_int64(row, 4),
                                  sqlite3_column_int64(row, 5), sqlite3_column_int(row, 6)};
    struct target target = {
        .store = store, .name = (const char *)sqlite3_column_text(row, 8), .imported = true};
    find_host(&target);
    struct placement placement = {&calls, .store = &target};
    if (placement_takes_whole(&placement, &extent)) {
        index_block(&target, payload, &extent, database_column_bytes(row, 9),
                    database_column_bytes(row, 10));
    } else {
        struct bytes stream;
        if (payload_read(&store->database, &store->codec, payload, &stream, error) != PAYLOAD_WHOLE)
            return false;
        change->refusal = place_each(&placement, target.name, stream);
    }
    import_check(change, target.name, &extent, &placement.placed, store_oldest_kept_ns(store));
    import_tally(change, target.name, &extent, &placement.placed);
    return true;
}

static bool publish(struct store *store, struct change *change, struct error *error)
{
    struct database *database = &store->database;
    change_forget_results(change);
    database_execute(database, "SAVEPOINT import");
    sqlite3_stmt *rows = DATABASE_PREPARE(
        database, "SELECT * FROM staged WHERE import = ?1 ORDER BY host, payload", change->import);
    bool sound = true;
    while (sound && !change->refusal && database_next(database, rows))
        sound = publish_block(store, change, rows, error);
    sqlite3_reset(rows);
    database_execute(database,
                     change->refusal ? "ROLLBACK TO import; RELEASE import" : "RELEASE import");
    return sound && discard(store, change, error);
}

static bool (*const appliers[])(struct store *store, struct change *change, struct error *error) = {
    [CHANGE_ADD] = add,
    [CHANGE_STAGE] = stage,
    [CHANGE_PUBLISH] = publish,
    [CHANGE_DISCARD] = discard,
};

/* An import that is given up makes room, so its batch always goes in. */
static bool has_room(struct store *store, struct change *const *changes, size_t count,
                     struct error *error)
{
    uint64_t bytes = 0;
    for (size_t index = 0; index < count; index++) {
        if (changes[index]->kind == CHANGE_DISCARD)
            return true;
        bytes += arrlenu(changes[index]->block.stream.output);
    }
    return disk_admit(store, bytes, error);
}

bool sqlite_commit(struct store *store, struct change *const *changes, size_t count,
                   struct error *error)
{
    store_begin_writing(store);
    bool applied = has_room(store, changes, count, error);
    for (size_t index = 0; applied && !store->database.failure && index < count; index++)
        applied = appliers[changes[index]->kind](store, changes[index], error);
    return store_end_writing(store, applied, error);
}
