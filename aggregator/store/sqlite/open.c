/* Opens the archive: takes the folder's lock, checks the format, and creates the tables. */
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "aggregator/store/sqlite/parts.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"

/* Version 2 has the same tables. Its blocks may hold what version 1 would misread, so an archive
 * gets that number with the first write. */
enum { APPLICATION_ID = 0x4b564d46 /* KVMF */, ARCHIVE_VERSION = 2 };

/* Payloads stand apart so that index rows are small, and an import is published without a copy.
 * Summaries stand apart so that they are read without the rest. The indexes of blocks hold all that
 * it takes to weigh and list them. */
static const char schema[] =
    "CREATE TABLE hosts(id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, facts BLOB,"
    "  first_ns INTEGER, last_ns INTEGER, has_agent INTEGER, has_imports INTEGER,"
    "  guests_checksum INTEGER);"
    "CREATE TABLE guests(host INTEGER, incarnation INTEGER, name TEXT, uuid TEXT COLLATE NOCASE,"
    "  first_ns INTEGER, last_ns INTEGER, PRIMARY KEY(host, incarnation, name, uuid)) WITHOUT "
    "ROWID;"
    "CREATE INDEX guests_by_name ON guests(name);"
    "CREATE INDEX guests_by_uuid ON guests(uuid);"
    "CREATE TABLE received(host INTEGER, run INTEGER, first INTEGER, last INTEGER,"
    "  PRIMARY KEY(host, run, first)) WITHOUT ROWID;"
    "CREATE TABLE tiers(tier INTEGER PRIMARY KEY, horizon_ns INTEGER, capped INTEGER);"
    "INSERT INTO tiers VALUES(0, 0, 0), (1, 0, 0), (2, 0, 0), (3, 0, 0);"
    "CREATE TABLE payloads(id INTEGER PRIMARY KEY AUTOINCREMENT, data BLOB, detail BLOB);"
    "CREATE TABLE summaries(payload INTEGER PRIMARY KEY, cast_id INTEGER, data BLOB);"
    "CREATE TABLE casts(id INTEGER PRIMARY KEY, checksum BLOB, uses INTEGER, data BLOB);"
    "CREATE INDEX casts_by_checksum ON casts(checksum);"
    "CREATE TABLE blocks(payload INTEGER PRIMARY KEY, run INTEGER, first INTEGER, last INTEGER,"
    "  start_ns INTEGER, end_ns INTEGER, measured INTEGER, host INTEGER, imported INTEGER,"
    "  tier INTEGER, bytes INTEGER, reach INTEGER);"
    "CREATE INDEX blocks_by_time ON blocks(tier, reach, start_ns, end_ns, host, bytes);"
    "CREATE INDEX blocks_by_host ON blocks(tier, host, reach, start_ns, end_ns, bytes);"
    "CREATE TRIGGER block_dropped AFTER DELETE ON blocks BEGIN"
    "  DELETE FROM payloads WHERE id = old.payload;"
    "  DELETE FROM summaries WHERE payload = old.payload; END;"
    "CREATE TRIGGER summary_dropped AFTER DELETE ON summaries BEGIN"
    "  UPDATE casts SET uses = uses - 1 WHERE id = old.cast_id;"
    "  DELETE FROM casts WHERE id = old.cast_id AND uses = 0; END;"
    "CREATE TABLE reaches(seconds INTEGER PRIMARY KEY);"
    "WITH RECURSIVE powers(seconds) AS (SELECT 2 UNION SELECT seconds * 8 FROM powers LIMIT 10)"
    "  INSERT INTO reaches SELECT seconds FROM powers;"
    "CREATE TABLE staged(payload INTEGER PRIMARY KEY, run INTEGER, first INTEGER, last INTEGER,"
    "  start_ns INTEGER, end_ns INTEGER, measured INTEGER, import INTEGER, host TEXT, facts BLOB,"
    "  guests BLOB);";

/* Only this connection checkpoints. Setting auto_vacuum is always a commit, and so syncs what a
 * killed process left in the log, before that can be acknowledged as known. */
static const char settings[] = "PRAGMA synchronous = FULL;"
                               "PRAGMA auto_vacuum = INCREMENTAL;"
                               "PRAGMA journal_mode = WAL;"
                               "PRAGMA secure_delete = OFF;"
                               "PRAGMA cache_size = -32768;";

static const char forget_imports[] =
    "BEGIN;"
    "DELETE FROM payloads WHERE id IN (SELECT payload FROM staged);"
    "DELETE FROM staged WHERE true;"
    "COMMIT;";

/* SQLite falls back to reading, and reports only what fails after that. */
static bool check_writable(const char *what, const char *path, struct error *error)
{
    return eaccess(path, W_OK) == 0 || errno == ENOENT ||
           FAIL_ERRNO(error, "cannot write to %s %s", what, path);
}

/* SQLite syncs the folder's entries, but not the folder's own entry in its parent. */
bool archive_create_folder(const char *folder, struct error *error)
{
    if (mkdir(folder, 0750) != 0)
        return errno == EEXIST ? check_writable("the data folder", folder, error)
                               : FAIL_ERRNO(error, "cannot create the data folder %s", folder);
    SCOPED(scoped_free) char *path = text_format("%s/..", folder);
    SCOPED(scoped_close) int parent = open(path, O_RDONLY | O_CLOEXEC);
    return (parent >= 0 && fsync(parent) == 0) || FAIL_ERRNO(error, "cannot sync %s", path);
}

static bool lock_folder(struct store *store, const char *folder, struct error *error)
{
    store->lock = open(folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (store->lock < 0)
        return FAIL_ERRNO(error, "cannot open the data folder %s", folder);
    if (flock(store->lock, LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return FAIL(error, "another aggregator is using %s; stop it, or choose another --data",
                    folder);
    return FAIL_ERRNO(error, "cannot lock %s", folder);
}

/* A connection that can write would checkpoint a stranger's file as it closes. One that cannot
 * write cannot roll a journal back, which a crash during the archive's first page leaves; a file
 * of one page has no table. */
bool archive_check_format(const char *path, bool *is_new, struct error *error)
{
    struct stat status;
    *is_new = stat(path, &status) != 0;
    if (*is_new)
        return true;
    SCOPED(database_clear) struct database database = {0};
    if (!database_open(&database, path, SQLITE_OPEN_READONLY, error))
        return false;
    enum { APPLICATION, VERSION, TABLES, COLUMNS };
    int64_t found[COLUMNS] = {0};
    static const char sql[] = "SELECT application_id, user_version, (SELECT count(*) FROM"
                              " sqlite_schema) FROM pragma_application_id, pragma_user_version";
    database_first(&database, database_prepare(&database, sql, NULL, 0), found);
    *is_new = database.failure == SQLITE_READONLY && status.st_size <= PAGE_BYTES;
    if (*is_new)
        return true;
    bool is_database = database.failure != SQLITE_NOTADB;
    if (is_database && !database_check(&database, error))
        return false;

    *is_new = is_database && !found[APPLICATION] && !found[VERSION] && !found[TABLES];
    if (!*is_new && found[APPLICATION] != APPLICATION_ID)
        return FAIL(error,
                    "this is not a kvmfleet archive; move it away, or choose another --data");
    if (!*is_new && (found[VERSION] < 1 || found[VERSION] > ARCHIVE_VERSION))
        return FAIL(error,
                    "the archive has format version %" PRId64
                    " and this program reads version %d; upgrade kvmfleet here",
                    found[VERSION], ARCHIVE_VERSION);
    return true;
}

static bool open_archive(struct store *store, struct error *error)
{
    struct database *database = &store->database;
    bool is_new;
    if (!check_writable("the archive", store->path, error))
        return false;
    disk_release_spare(store);
    if (!rescue_resume(store, error) || !archive_check_format(store->path, &is_new, error) ||
        !rescue_if_stuck(store, error) ||
        !database_open(database, store->path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, error))
        return FAIL_CONTEXT(error, "%s", store->path);
    database_execute(database, settings);
    disk_configure(store);
    SCOPED(scoped_free)
    char *create =
        text_format("BEGIN; PRAGMA application_id = %d; PRAGMA user_version = %d; %s COMMIT;",
                    APPLICATION_ID, ARCHIVE_VERSION, schema);
    database_execute(database, is_new ? create : forget_imports);
    store->has_version =
        database_integer(database, database_prepare(database, "PRAGMA user_version", NULL, 0)) ==
        ARCHIVE_VERSION;
    disk_quota_create(database);
    day_sums_create(database);
    trim_load_clock(store);
    return database_check(database, error) || FAIL_CONTEXT(error, "%s", store->path);
}

static const struct store_kind kind = {
    .close = sqlite_close,
    .set_retention = sqlite_set_retention,
    .commit = sqlite_commit,
    .space = sqlite_space,
    .roll = sqlite_roll,
    .trim = sqlite_trim,
    .view_open = sqlite_view_open,
    .view_close = sqlite_view_close,
    .view_space = sqlite_view_space,
    .view_begin = sqlite_view_begin,
    .view_end = sqlite_view_end,
    .view_narrow = sqlite_view_narrow,
    .view_hosts = sqlite_view_hosts,
    .view_guests = sqlite_view_guests,
    .view_weigh = sqlite_view_weigh,
    .view_scan = sqlite_view_scan,
};

bool store_exists(const char *folder)
{
    SCOPED(scoped_free) char *path = text_format("%s/" ARCHIVE_NAME, folder);
    return access(path, F_OK) == 0;
}

struct store *store_open(const char *folder, const struct retention *retention, struct error *error)
{
    struct store *store = NEW(struct store);
    store->kind = &kind;
    store->lock = -1;
    store->retention = store->next_retention = *retention;
    pthread_mutex_init(&store->writing, NULL);
    pthread_mutex_init(&store->damaged_sums.mutex, NULL);
    store->path = text_format("%s/" ARCHIVE_NAME, folder);
    if (archive_create_folder(folder, error) && lock_folder(store, folder, error) &&
        open_archive(store, error))
        return store;
    store_close(store);
    return NULL;
}

void sqlite_close(struct store *store)
{
    if (!store)
        return;
    database_clear(&store->database);
    block_codec_clear(&store->codec);
    scoped_close(&store->lock);
    pthread_mutex_destroy(&store->writing);
    pthread_mutex_destroy(&store->damaged_sums.mutex);
    arrfree(store->damaged_sums.ids);
    free(store->path);
    free(store);
}

void store_begin_writing(struct store *store)
{
    pthread_mutex_lock(&store->writing);
    database_roll_back(&store->database);
    database_execute(&store->database, "BEGIN IMMEDIATE");
}

bool store_end_writing(struct store *store, bool keep, struct error *error)
{
    struct database *database = &store->database;
    if (keep && !store->has_version) {
        SCOPED(scoped_free) char *sql = text_format("PRAGMA user_version = %d", ARCHIVE_VERSION);
        database_execute(database, sql);
    }
    if (keep) {
        disk_allocate(store);
        database_execute(database, "COMMIT");
    }
    bool kept = database_check(database, error) && keep;
    store->has_version |= kept;
    if (!kept) {
        database_roll_back(database);
        /* This lets the log's space be used again. */
        sqlite3_wal_checkpoint(database->connection, NULL);
    }
    pthread_mutex_unlock(&store->writing);
    return kept || FAIL_CONTEXT(error, "cannot write to %s", store->path);
}

bool store_write_deleting(struct store *store, void (*work)(struct store *store, void *context),
                          void *context, struct error *error)
{
    store_begin_writing(store);
    work(store, context);
    bool met_damage = store->database.failure == SQLITE_CORRUPT;
    bool written = store_end_writing(store, true, error);
    if (!met_damage)
        return written;

    store_begin_writing(store);
    sqlite3_db_config(store->database.connection, SQLITE_DBCONFIG_ENABLE_TRIGGER, 0, NULL);
    work(store, context);
    sqlite3_db_config(store->database.connection, SQLITE_DBCONFIG_ENABLE_TRIGGER, 1, NULL);
    if (!store_end_writing(store, true, error))
        return false;
    log_warning("%s has a damaged page, so the space of some dropped blocks stays in use; check "
                "the disk",
                store->path);
    return true;
}
