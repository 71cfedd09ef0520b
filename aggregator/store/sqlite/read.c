/* Views, and what they know of hosts and guests. */
#include "aggregator/store/sqlite/parts.h"
#include "common/model/message.h"
#include "common/model/soundness.h"

enum { FACTS_BUDGET = 8 << 20 };

#define GUESTS                                                                                     \
    "SELECT hosts.name, incarnation, guests.name, uuid, guests.first_ns, guests.last_ns"           \
    " FROM guests JOIN hosts ON id = host"

struct store_view *sqlite_view_open(const struct store *store, struct error *error)
{
    struct store_view *view = NEW(struct store_view);
    view->kind = store->kind;
    view->store = store;
    view->columns = columns_new();
    if (database_open(&view->database, store->path, SQLITE_OPEN_READONLY, error))
        return view;
    error_add_context(error, "%s", store->path);
    store_view_close(view);
    return NULL;
}

static void forget_hosts(struct store_view *view)
{
    array_each(host, view->hosts)
        message_free(host->facts);
    arrfree(view->hosts);
}

void sqlite_view_close(struct store_view *view)
{
    if (!view)
        return;
    store_view_end(view);
    forget_hosts(view);
    stored_rollup_reader_clear(&view->stored_rollup);
    intern_table_clear(&view->damage_logged);
    block_codec_clear(&view->codec);
    columns_free(view->columns);
    database_clear(&view->database);
    free(view);
}

bool view_check(struct store_view *view, struct error *error)
{
    return database_check(&view->database, error) || FAIL_CONTEXT(error, "cannot read the archive");
}

void horizons_read(struct database *database, struct horizons *horizons)
{
    *horizons = (struct horizons){0};
    sqlite3_stmt *rows =
        DATABASE_PREPARE(database, "SELECT * FROM tiers WHERE tier BETWEEN 0 AND ?1", TIER_DAY);
    while (database_next(database, rows)) {
        horizons->of_ns[sqlite3_column_int(rows, 0)] = sqlite3_column_int64(rows, 1);
        horizons->capped[sqlite3_column_int(rows, 0)] = sqlite3_column_int(rows, 2);
    }
}

bool sqlite_view_begin(struct store_view *view, struct horizons *horizons, struct error *error)
{
    database_roll_back(&view->database);
    database_execute(&view->database, "BEGIN");
    horizons_read(&view->database, horizons);
    return view_check(view, error);
}

void sqlite_view_end(struct store_view *view)
{
    array_each(cast, view->casts)
        message_free(cast->cast);
    arrfree(view->casts);
    message_free(view->day_sum_cast);
    view->day_sum_cast = NULL;
    database_roll_back(&view->database);
}

Wire__Host *host_read_facts(sqlite3_stmt *row)
{
    struct error error;
    Wire__Host *facts = message_unpack(&wire__host__descriptor, database_column_bytes(row, 1),
                                       FACTS_BUDGET, &error);
    if (!facts || !soundness_check_host(facts, &error)) {
        message_free(facts);
        facts = message_copy(&(Wire__Host)WIRE__HOST__INIT);
    }
    message_set_text(&facts->name, (const char *)sqlite3_column_text(row, 0));
    return facts;
}

bool sqlite_view_hosts(struct store_view *view, const char *const *names,
                       const struct stored_host **hosts, struct error *error)
{
#define HOSTS                                                                                      \
    "SELECT name, facts, first_ns, ifnull(end_ns, last_ns), has_agent FROM hosts"                  \
    " LEFT JOIN last_reports ON host = id AND last_ns > ?1"                                        \
    " WHERE last_ns > (SELECT min(horizon_ns) FROM tiers)"
    static const char *const statements[] = {HOSTS " ORDER BY name", HOSTS " AND name = ?2"};
    forget_hosts(view);
    for (size_t index = 0; index < (names ? arrlenu(names) : 1); index++) {
        sqlite3_stmt *rows =
            DATABASE_PREPARE(&view->database, statements[names != NULL], view->store->latest_ns);
        if (names)
            sqlite3_bind_text(rows, 2, names[index], -1, SQLITE_STATIC);
        while (database_next(&view->database, rows)) {
            struct stored_host host = {host_read_facts(rows), sqlite3_column_int64(rows, 2),
                                       sqlite3_column_int64(rows, 3), sqlite3_column_int(rows, 4)};
            arrput(view->hosts, host);
        }
    }
    *hosts = view->hosts;
    return view_check(view, error);
}

bool sqlite_view_guests(struct store_view *view, const char *wanted, guest_visitor *visit,
                        void *context, struct error *error)
{
    static const char all[] = GUESTS;
    static const char some[] =
        GUESTS " WHERE (host, incarnation) IN (SELECT host, incarnation FROM guests"
               " WHERE name = ?1 OR uuid = ?1"
               " OR uuid IN (SELECT uuid FROM guests WHERE name = ?1 AND trim(uuid, '0-') != ''))"
               " ORDER BY guests.first_ns";
    sqlite3_stmt *rows = database_prepare(&view->database, wanted ? some : all, NULL, 0);
    if (wanted)
        sqlite3_bind_text(rows, 1, wanted, -1, SQLITE_STATIC);
    while (database_next(&view->database, rows))
        visit(context,
              &(struct stored_guest){(const char *)sqlite3_column_text(rows, 0),
                                     sqlite3_column_int64(rows, 1),
                                     (const char *)sqlite3_column_text(rows, 2),
                                     (const char *)sqlite3_column_text(rows, 3),
                                     sqlite3_column_int64(rows, 4), sqlite3_column_int64(rows, 5)});
    return view_check(view, error);
}
