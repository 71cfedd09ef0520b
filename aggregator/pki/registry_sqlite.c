/* The registry is a file of its own, so that it never waits for the archive's commits. */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "aggregator/pki/registry_journal.h"
#include "aggregator/store/sqlite/database.h"
#include "common/base/file.h"
#include "common/base/message_literal.h"
#include "common/base/text.h"
#include "common/model/message.h"

#define REGISTRY_NAME "registry.db"

enum { APPLICATION_ID = 0x4b564d52 /* KVMR */, REGISTRY_VERSION = 1, STRAYS_KEPT = 16384 };

static const char schema[] =
    "CREATE TABLE keys(role TEXT, name TEXT, key BLOB, expires_ns INTEGER, state INTEGER,"
    "  awaited INTEGER, PRIMARY KEY(role, name, key)) WITHOUT ROWID;"
    "CREATE INDEX keys_by_name ON keys(role, name COLLATE NOCASE);"
    "CREATE TABLE tokens(fingerprint BLOB PRIMARY KEY, expires_ns INTEGER, uses_left INTEGER,"
    "  revoked INTEGER, replaces TEXT, maker TEXT, maker_key BLOB) WITHOUT ROWID;"
    "CREATE TABLE strays(id INTEGER PRIMARY KEY, host TEXT, number INTEGER, UNIQUE(host, number));";

/* It is only shown: a scope counts as the certificate gives it. So a file may lack the table. */
static const char scopes_schema[] =
    "CREATE TABLE IF NOT EXISTS scopes(key BLOB PRIMARY KEY, scope TEXT) WITHOUT ROWID";

struct registry {
    char *path;
    struct database database;
    struct journal journal;
    int copied_changes; /* of a reader in memory: how many the original had made */
};

static bool check_format(struct database *database, bool *is_new, struct error *error)
{
    enum { APPLICATION, VERSION, TABLES, COLUMNS };
    int64_t found[COLUMNS] = {0};
    static const char sql[] = "SELECT application_id, user_version, (SELECT count(*) FROM"
                              " sqlite_schema) FROM pragma_application_id, pragma_user_version";
    database_first(database, database_prepare(database, sql, NULL, 0), found);
    if (!database_check(database, error))
        return FAIL(error, "%s; restore it from a backup", error->message);
    *is_new = !found[APPLICATION] && !found[TABLES];
    if (!*is_new && found[APPLICATION] != APPLICATION_ID)
        return FAIL(error, "this is not a kvmfleet registry; restore it from a backup");
    return *is_new || found[VERSION] == REGISTRY_VERSION ||
           FAIL(error,
                "the registry has format version %" PRId64
                " and this program reads version %d; upgrade kvmfleet here",
                found[VERSION], REGISTRY_VERSION);
}

static bool prepare(struct database *database, const char *path, struct error *error)
{
    bool is_new;
    if (!database_open(database, path, SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE, error) ||
        !check_format(database, &is_new, error))
        return false;
    database_execute(database, "PRAGMA journal_mode = WAL; PRAGMA wal_autocheckpoint = 64");
    SCOPED(scoped_free)
    char *create =
        text_format("BEGIN; PRAGMA application_id = %d; PRAGMA user_version = %d; %s COMMIT;",
                    APPLICATION_ID, REGISTRY_VERSION, schema);
    if (is_new)
        database_execute(database, create);
    database_execute(database, scopes_schema);
    return database_check(database, error);
}

struct registry *registry_open(const char *folder, struct error *error)
{
    struct registry *registry = NEW(struct registry);
    registry->path = text_format("%s/" REGISTRY_NAME, folder);
    if (prepare(&registry->database, registry->path, error))
        return registry;
    error_add_context(error, "%s", registry->path);
    registry_close(registry);
    return NULL;
}

struct registry *registry_open_shared(const struct store *store, struct error *error)
{
    struct registry *registry = NEW(struct registry);
    struct journal *journal = &registry->journal;
    *journal = (struct journal){store_sharing(store), .view = store_view_open(store, error)};
    if (journal->view && prepare(&registry->database, ":memory:", error) &&
        journal_replay(journal, registry, error))
        return registry;
    registry_close(registry);
    return NULL;
}

bool registry_is_shared(const struct registry *registry)
{
    return registry->journal.view;
}

/* A file's readers do not wait for its writer. Those of a database in memory would, so they have a
 * copy. */
struct registry *registry_open_reader(struct registry *registry, struct error *error)
{
    struct registry *reader = NEW(struct registry);
    if (!prepare(&reader->database, registry->path ? registry->path : ":memory:", error)) {
        registry_close(reader);
        return NULL;
    }
    registry_update_reader(reader, registry);
    return reader;
}

void registry_update_reader(struct registry *reader, struct registry *registry)
{
    sqlite3 *original = registry->database.connection;
    if (registry->path || reader->copied_changes == sqlite3_total_changes(original))
        return;
    sqlite3_backup *copying =
        sqlite3_backup_init(reader->database.connection, "main", original, "main");
    if (!copying || sqlite3_backup_step(copying, -1) != SQLITE_DONE)
        abort(); /* out of memory */
    sqlite3_backup_finish(copying);
    reader->copied_changes = sqlite3_total_changes(original);
}

bool registry_catch_up(struct registry *registry, struct error *error)
{
    return !registry->journal.view || journal_replay(&registry->journal, registry, error);
}

bool registry_has_changed(struct registry *registry)
{
    bool has_changed = registry->journal.has_replayed;
    registry->journal.has_replayed = false;
    return has_changed;
}

void registry_close(struct registry *registry)
{
    if (!registry)
        return;
    database_clear(&registry->database);
    store_view_close(registry->journal.view);
    free(registry->path);
    free(registry);
}

void registry_begin(struct registry *registry, enum registry_access access)
{
    static const char *const openings[] = {
        [REGISTRY_READ] = "BEGIN",
        [REGISTRY_NOTE] = "PRAGMA synchronous = NORMAL; BEGIN IMMEDIATE",
        [REGISTRY_WRITE] = "PRAGMA synchronous = FULL; BEGIN IMMEDIATE",
    };
    if (access != REGISTRY_READ)
        journal_open(&registry->journal, registry, access == REGISTRY_WRITE);
    database_execute(&registry->database, openings[access]);
}

bool registry_end(struct registry *registry, bool keep, struct error *error)
{
    struct database *database = &registry->database;
    keep = journal_close(&registry->journal, keep, error);
    if (keep)
        database_execute(database, "COMMIT");
    bool is_sound = database_check(database, error);
    if (!is_sound || !keep)
        sqlite3_exec(database->connection, "ROLLBACK", NULL, NULL, NULL);
    return is_sound ? keep : FAIL_CONTEXT(error, "the aggregator cannot use its " REGISTRY_NAME);
}

static void bind_text(sqlite3_stmt *statement, int position, const char *text)
{
    sqlite3_bind_text(statement, position, text, -1, SQLITE_STATIC);
}

static void bind_fingerprint(sqlite3_stmt *statement, int position, const struct fingerprint *value)
{
    database_bind_bytes(statement, position, (struct bytes){value->bytes, sizeof value->bytes});
}

/* The target starts as zeros. */
static void read_column(sqlite3_stmt *statement, int column, void *target, size_t room)
{
    struct bytes stored = database_column_bytes(statement, column);
    if (stored.size)
        memcpy(target, stored.data, MIN(stored.size, room));
}

#define SELECT_KEYS                                                                                \
    "SELECT name, key, expires_ns, state, awaited, scope FROM keys LEFT JOIN scopes USING(key)"    \
    " WHERE role = ?1"

struct key_entry *registry_keys(struct registry *registry, enum role role, const char *name)
{
    sqlite3_stmt *rows =
        database_prepare(&registry->database,
                         name ? SELECT_KEYS " AND name = ?2 COLLATE NOCASE ORDER BY +name, key"
                              : SELECT_KEYS " ORDER BY name, key",
                         NULL, 0);
    bind_text(rows, 1, role_names[role]);
    if (name)
        bind_text(rows, 2, name);
    struct key_entry *found = NULL;
    while (database_next(&registry->database, rows)) {
        uint64_t state = sqlite3_column_int64(rows, 3);
        struct key_entry entry = {{.role = role, .expires_ns = sqlite3_column_int64(rows, 2)},
                                  state < KEY_STATES ? state : KEY_REVOKED,
                                  sqlite3_column_int64(rows, 4)};
        read_column(rows, 0, entry.subject.name, LIMIT_NAME_BYTES);
        read_column(rows, 1, &entry.subject.key, sizeof entry.subject.key);
        read_column(rows, 5, entry.subject.scope, LIMIT_SCOPE_BYTES);
        arrput(found, entry);
    }
    return found;
}

struct token_entry *registry_tokens(struct registry *registry, const struct fingerprint *wanted)
{
    sqlite3_stmt *rows = database_prepare(&registry->database,
                                          wanted ? "SELECT * FROM tokens WHERE fingerprint = ?1"
                                                 : "SELECT * FROM tokens ORDER BY expires_ns",
                                          NULL, 0);
    if (wanted)
        bind_fingerprint(rows, 1, wanted);
    struct token_entry *found = NULL;
    while (database_next(&registry->database, rows)) {
        struct token_entry entry = {.expires_ns = sqlite3_column_int64(rows, 1),
                                    .uses_left = sqlite3_column_int64(rows, 2),
                                    .is_revoked = sqlite3_column_int64(rows, 3),
                                    .maker.role = ROLE_OPERATOR};
        read_column(rows, 0, &entry.fingerprint, sizeof entry.fingerprint);
        read_column(rows, 4, entry.replaces, LIMIT_NAME_BYTES);
        read_column(rows, 5, entry.maker.name, LIMIT_NAME_BYTES);
        read_column(rows, 6, &entry.maker.key, sizeof entry.maker.key);
        arrput(found, entry);
    }
    return found;
}

uint64_t *registry_strays(struct registry *registry, const char *host)
{
    sqlite3_stmt *rows =
        database_prepare(&registry->database, "SELECT number FROM strays WHERE host = ?1", NULL, 0);
    bind_text(rows, 1, host);
    uint64_t *found = NULL;
    while (database_next(&registry->database, rows))
        arrput(found, sqlite3_column_int64(rows, 0));
    return found;
}

/* One of the wrong length is zeros. */
static struct fingerprint fingerprint_in(ProtobufCBinaryData bytes)
{
    struct fingerprint fingerprint = {0};
    if (bytes.len == sizeof fingerprint.bytes)
        memcpy(fingerprint.bytes, bytes.data, bytes.len);
    return fingerprint;
}

#define KIND(name) WIRE__REGISTRY_CHANGE__KIND__##name

/* The parameters are the fields of the change. */
static const char *const writes[][2] = {
    [KIND(KEY)] = {"REPLACE INTO keys VALUES(:role, :name, :key, :expires_ns, :state, :is_awaited)",
                   "REPLACE INTO scopes SELECT :key, :scope WHERE :scope != ''"},
    [KIND(TOKEN)] = {"REPLACE INTO tokens"
                     " VALUES(:fingerprint, :expires_ns, :number, :state, :replaces, :name, :key)"},
    [KIND(DROP_TOKENS)] = {"DELETE FROM tokens WHERE expires_ns < :expires_ns"},
    [KIND(STRAY)] = {"INSERT OR IGNORE INTO strays(number, host) VALUES(:number, :name)",
                     "DELETE FROM strays WHERE id = (SELECT min(id) FROM strays"
                     " WHERE host = :name HAVING count(*) > :strays_kept)"},
};

/* SQLite ignores a parameter that the statement lacks. */
static void write_change(struct database *database, const char *sql,
                         const Wire__RegistryChange *change)
{
#define NAMED(name) statement, sqlite3_bind_parameter_index(statement, name)
    sqlite3_stmt *statement = database_prepare(database, sql, NULL, 0);
    struct fingerprint key = fingerprint_in(change->key);
    struct fingerprint token = fingerprint_in(change->fingerprint);
    bind_fingerprint(NAMED(":key"), &key);
    bind_fingerprint(NAMED(":fingerprint"), &token);
    bind_text(NAMED(":role"), change->role);
    bind_text(NAMED(":name"), change->name);
    bind_text(NAMED(":scope"), change->scope);
    bind_text(NAMED(":replaces"), change->replaces);
    sqlite3_bind_int64(NAMED(":expires_ns"), change->expires_ns);
    sqlite3_bind_int64(NAMED(":state"), change->state);
    sqlite3_bind_int64(NAMED(":is_awaited"), change->is_awaited);
    sqlite3_bind_int64(NAMED(":number"), (int64_t)change->number);
    sqlite3_bind_int64(NAMED(":strays_kept"), STRAYS_KEPT);
    database_run(database, statement);
}

void registry_apply(struct registry *registry, const Wire__RegistryChange *change)
{
    bool has_role = change->kind == KIND(KEY) || change->kind == KIND(TOKEN);
    if ((size_t)change->kind >= LENGTH(writes) ||
        (has_role && role_find(change->role) == ROLE_COUNT))
        return;
    journal_note(&registry->journal, change);
    for (size_t index = 0; index < LENGTH(writes[0]) && writes[change->kind][index]; index++)
        write_change(&registry->database, writes[change->kind][index], change);
}

#define CHANGE(name, ...) MESSAGE(RegistryChange, registry_change, .kind = KIND(name), __VA_ARGS__)
#define BYTES(of) message_bytes((struct bytes){(of).bytes, sizeof(of).bytes})
#define HOLDER(subject)                                                                            \
    .role = (char *)role_names[(subject).role], .name = (char *)(subject).name,                    \
    .key = BYTES((subject).key)

void registry_put_key(struct registry *registry, const struct key_entry *entry)
{
    registry_apply(registry,
                   CHANGE(KEY, HOLDER(entry->subject), .expires_ns = entry->subject.expires_ns,
                          .state = entry->state, .is_awaited = entry->is_awaited,
                          .scope = (char *)entry->subject.scope));
}

void registry_put_token(struct registry *registry, const struct token_entry *entry)
{
    registry_apply(registry,
                   CHANGE(TOKEN, HOLDER(entry->maker), .expires_ns = entry->expires_ns,
                          .state = entry->is_revoked, .fingerprint = BYTES(entry->fingerprint),
                          .number = entry->uses_left, .replaces = (char *)entry->replaces));
}

void registry_drop_tokens(struct registry *registry, int64_t expired_before_ns)
{
    registry_apply(registry, CHANGE(DROP_TOKENS, .expires_ns = expired_before_ns));
}

void registry_put_stray(struct registry *registry, const char *host, uint64_t number)
{
    registry_apply(registry, CHANGE(STRAY, .name = (char *)host, .number = number));
}

bool registry_back_up(const char *from, const char *to, struct error *error)
{
    SCOPED(scoped_free) char *source = text_format("%s/" REGISTRY_NAME, from);
    SCOPED(scoped_free) char *target = text_format("%s/" REGISTRY_NAME, to);
    if (access(source, F_OK) != 0)
        return true;
    SCOPED(database_clear) struct database database = {0};
    bool is_new;
    if (!database_open(&database, source, SQLITE_OPEN_READONLY, error) ||
        !check_format(&database, &is_new, error))
        return FAIL_CONTEXT(error, "%s", source);
    database_execute(&database, "BEGIN; SELECT count(*) FROM sqlite_schema");
    sqlite3_int64 size;
    uint8_t *image = sqlite3_serialize(database.connection, "main", &size, 0);
    bool copied = image ? file_publish(target, (struct bytes){image, size}, 0640, false, error)
                        : FAIL(error, "cannot read %s", source);
    sqlite3_free(image);
    return copied;
}
