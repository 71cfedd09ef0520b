/* Reads the archive. A scan lists its blocks first and then fetches them one by one, which is
 * sound because a block never changes. One long transaction would keep the write-ahead log from
 * being reset, and viewers that take turns would make it grow without end. */
#include <inttypes.h>
#include <sys/param.h>

#include "aggregator/store/sqlite_store.h"
#include "common/base/log.h"
#include "common/model/message.h"

enum { LIMIT_SCAN_BLOCKS = 2 << 20, FACTS_BUDGET = 8 << 20 };

struct listed_block {
    int64_t start_ns;
    int64_t payload;
};

struct store_view {
    struct database database;
    struct block_codec codec;
    struct stored_host *hosts;
    struct catalog damage_logged;
};

struct store_view *store_view_open(const struct store *store, struct error *error)
{
    struct store_view *view = NEW(struct store_view);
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

void store_view_close(struct store_view *view)
{
    if (!view)
        return;
    forget_hosts(view);
    catalog_clear(&view->damage_logged);
    block_codec_clear(&view->codec);
    database_clear(&view->database);
    free(view);
}

static bool check_reading(struct store_view *view, struct error *error)
{
    return database_check(&view->database, error) || FAIL_CONTEXT(error, "cannot read the archive");
}

/* From a row that begins with a host's name and facts. Damaged facts leave the name. */
static Wire__Host *read_facts(sqlite3_stmt *row)
{
    struct error error;
    Wire__Host *facts = message_unpack(&wire__host__descriptor, database_column_bytes(row, 1),
                                       FACTS_BUDGET, &error);
    if (!facts)
        facts = message_copy(&(Wire__Host)WIRE__HOST__INIT);
    message_set_text(&facts->name, (const char *)sqlite3_column_text(row, 0));
    return facts;
}

bool store_view_hosts(struct store_view *view, const struct stored_host **hosts,
                      struct error *error)
{
    forget_hosts(view);
    static const char sql[] =
        "SELECT name, facts, first_ns, last_ns, has_agent FROM hosts ORDER BY name";
    sqlite3_stmt *rows = database_prepare(&view->database, sql, NULL, 0);
    while (database_next(&view->database, rows)) {
        struct stored_host host = {read_facts(rows), sqlite3_column_int64(rows, 2),
                                   sqlite3_column_int64(rows, 3), sqlite3_column_int(rows, 4)};
        arrput(view->hosts, host);
    }
    *hosts = view->hosts;
    return check_reading(view, error);
}

bool store_view_guests(struct store_view *view, const char *wanted, guest_visitor *visit,
                       void *context, struct error *error)
{
    static const char all[] = "SELECT name, uuid FROM guests";
    static const char some[] = "SELECT name, uuid FROM guests WHERE name = ?1 OR uuid = ?1";
    sqlite3_stmt *rows = database_prepare(&view->database, wanted ? some : all, NULL, 0);
    if (wanted)
        sqlite3_bind_text(rows, 1, wanted, -1, SQLITE_STATIC);
    while (database_next(&view->database, rows)) {
        Wire__Guest guest = WIRE__GUEST__INIT;
        guest.name = (char *)sqlite3_column_text(rows, 0);
        guest.uuid = (char *)sqlite3_column_text(rows, 1);
        visit(context, &guest);
    }
    return check_reading(view, error);
}

enum payload_state payload_read(struct database *database, struct block_codec *codec, int64_t id,
                                struct bytes *stream, struct error *error)
{
    sqlite3_stmt *row = DATABASE_PREPARE(database, "SELECT data FROM payloads WHERE id = ?1", id);
    if (database_next(database, row)) {
        bool whole = block_unpack(codec, database_column_bytes(row, 0), stream, error);
        sqlite3_reset(row);
        return whole ? PAYLOAD_WHOLE : PAYLOAD_DAMAGED;
    }
    int failure = database->failure;
    if (database_check(database, error))
        error_set(error, "it is missing");
    return !failure || failure == SQLITE_CORRUPT || failure == SQLITE_IOERR ? PAYLOAD_DAMAGED
                                                                            : PAYLOAD_FAILED;
}

/* Lists the blocks of one host, or with NULL those of all. */
static bool list_blocks(struct store_view *view, const struct store_scan *scan, const char *host,
                        struct listed_block **blocks, struct error *error)
{
    static const char of_all[] = "SELECT start_ns, payload" BLOCKS_IN_WINDOW("blocks_by_time");
    static const char of_one[] = "SELECT start_ns, payload" BLOCKS_IN_WINDOW(
        "blocks_by_host") " AND host = (SELECT id FROM hosts WHERE name = ?3)";
    sqlite3_stmt *rows = DATABASE_PREPARE(&view->database, host ? of_one : of_all,
                                          MAX(scan->since_ns, 0), scan->until_ns);
    if (host)
        sqlite3_bind_text(rows, 3, host, -1, SQLITE_STATIC);
    bool going = true;
    while (going && database_next(&view->database, rows)) {
        struct listed_block block = {sqlite3_column_int64(rows, 0), sqlite3_column_int64(rows, 1)};
        arrput(*blocks, block);
        going = arrlen(*blocks) <= LIMIT_SCAN_BLOCKS
                    ? scan->may_go_on(scan->context, error)
                    : FAIL(error,
                           "the window holds more than the limit of %d blocks; ask for a shorter "
                           "one, or for fewer hosts",
                           LIMIT_SCAN_BLOCKS);
    }
    sqlite3_reset(rows);
    return check_reading(view, error) && going;
}

static int compare_blocks(const void *left_block, const void *right_block)
{
    const struct listed_block *left = left_block;
    const struct listed_block *right = right_block;
    if (left->start_ns != right->start_ns)
        return left->start_ns < right->start_ns ? -1 : 1;
    return (left->payload > right->payload) - (left->payload < right->payload);
}

static bool visit_if_inside(void *context, const struct interval *interval, struct error *error)
{
    const struct store_scan *scan = context;
    return interval->start_ns >= scan->until_ns || interval_end_ns(interval) <= scan->since_ns ||
           scan->visit(scan->context, interval, error);
}

/* On entry the error says what is wrong with the block. */
static bool visit_damage(struct store_view *view, const struct store_scan *scan, int64_t payload,
                         struct error *error)
{
    static const char sql[] = "SELECT name, facts, run, first, last, start_ns, end_ns"
                              " FROM blocks JOIN hosts ON hosts.id = host WHERE payload = ?1";
    sqlite3_stmt *row = DATABASE_PREPARE(&view->database, sql, payload);
    if (!database_next(&view->database, row))
        return check_reading(view, error) && FAIL(error, "the archive's index is damaged");
    SCOPED(scoped_message) Wire__Host *host = read_facts(row);
    Wire__Gap gap = WIRE__GAP__INIT;
    gap.kind = WIRE__GAP__KIND__DAMAGED;
    gap.count = sqlite3_column_int64(row, 4) - sqlite3_column_int64(row, 3) + 1;
    struct interval interval = {
        .host = host,
        .run = sqlite3_column_int64(row, 2),
        .sequence = sqlite3_column_int64(row, 3),
        .start_ns = sqlite3_column_int64(row, 5),
        .duration_ns = sqlite3_column_int64(row, 6) - sqlite3_column_int64(row, 5),
        .gaps = (Wire__Gap *[]){&gap},
        .gap_count = 1,
    };
    sqlite3_reset(row);

    uint32_t fresh = catalog_size(&view->damage_logged);
    if (catalog_add(&view->damage_logged, &payload, sizeof payload) == fresh)
        log_warning("block %" PRId64 " of host %s is damaged, and shows as a gap: %s", payload,
                    host->name, error->message);
    return scan->visit(scan->context, &interval, error);
}

static bool visit_block(struct store_view *view, const struct store_scan *scan, int64_t payload,
                        struct error *error)
{
    struct bytes stream;
    switch (payload_read(&view->database, &view->codec, payload, &stream, error)) {
    case PAYLOAD_WHOLE:
        return block_walk(stream, visit_if_inside, (void *)scan, error);
    case PAYLOAD_DAMAGED:
        return visit_damage(view, scan, payload, error);
    default:
        return FAIL_CONTEXT(error, "cannot read the archive");
    }
}

bool store_view_scan(struct store_view *view, const struct store_scan *scan, struct error *error)
{
    SCOPED(scoped_array) struct listed_block *blocks = NULL;
    for (size_t index = 0; index < (scan->hosts ? scan->host_count : 1); index++)
        if (!list_blocks(view, scan, scan->hosts ? scan->hosts[index] : NULL, &blocks, error))
            return false;
    if (blocks)
        qsort(blocks, arrlenu(blocks), sizeof *blocks, compare_blocks);
    array_each(block, blocks)
        if (!scan->may_go_on(scan->context, error) ||
            !visit_block(view, scan, block->payload, error))
            return false;
    return true;
}
