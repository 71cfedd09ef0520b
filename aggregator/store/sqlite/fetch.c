/* Turns one stored block into its intervals. */
#include <inttypes.h>
#include <sys/param.h>

#include "aggregator/store/sqlite/parts.h"
#include "common/base/log.h"
#include "common/model/message.h"

/* For a row that should have been there. */
static enum payload_state judge_absence(struct database *database, struct error *error)
{
    int failure = database->failure;
    if (database_check(database, error))
        error_set(error, "it is missing");
    return !failure || failure == SQLITE_CORRUPT || failure == SQLITE_IOERR ? PAYLOAD_DAMAGED
                                                                            : PAYLOAD_FAILED;
}

static enum payload_state finish_row(sqlite3_stmt *row, bool whole)
{
    sqlite3_reset(row);
    return whole ? PAYLOAD_WHOLE : PAYLOAD_DAMAGED;
}

enum payload_state payload_read(struct database *database, struct block_codec *codec, int64_t id,
                                struct bytes *stream, struct error *error)
{
    sqlite3_stmt *row = DATABASE_PREPARE(database, "SELECT data FROM payloads WHERE id = ?1", id);
    if (!database_next(database, row))
        return judge_absence(database, error);
    return finish_row(row, block_unpack(codec, database_column_bytes(row, 0), stream, error));
}

static enum payload_state read_cast(struct database *database, struct cached_cast *cached,
                                    int64_t id, struct error *error)
{
    if (cached->cast && cached->id == id)
        return PAYLOAD_WHOLE;
    sqlite3_stmt *row = DATABASE_PREPARE(database, "SELECT data FROM casts WHERE id = ?1", id);
    if (!database_next(database, row))
        return judge_absence(database, error);
    message_free(cached->cast);
    *cached = (struct cached_cast){id, cast_unpack(database_column_bytes(row, 0), error)};
    return finish_row(row, cached->cast);
}

static enum payload_state read_summary(struct store_view *view, const struct listed_block *block,
                                       struct error *error)
{
    enum { CACHED_CASTS = 1 << 14 };
    struct database *database = &view->database;
    sqlite3_stmt *row = DATABASE_PREPARE(
        database, "SELECT cast_id, data FROM summaries WHERE payload = ?1", block->payload);
    if (!database_next(database, row))
        return judge_absence(database, error);
    size_t place = (uint64_t)block->host % CACHED_CASTS;
    while (arrlenu(view->casts) <= place)
        arrput(view->casts, (struct cached_cast){0});
    enum payload_state state =
        read_cast(database, &view->casts[place], sqlite3_column_int64(row, 0), error);
    if (state == PAYLOAD_WHOLE &&
        !stored_rollup_read_summary(&view->stored_rollup, view->casts[place].cast,
                                    database_column_bytes(row, 1), error))
        state = PAYLOAD_DAMAGED;
    view->stored_rollup.interval.cast = view->casts[place].id;
    sqlite3_reset(row);
    return state;
}

enum payload_state view_read_stored_rollup(struct store_view *view, const struct store_scan *scan,
                                           const struct listed_block *block, struct error *error)
{
    static const char *const selections[] = {
        [DEPTH_GUESTS] = "SELECT data FROM payloads WHERE id = ?1",
        [DEPTH_DETAIL] = "SELECT data, detail FROM payloads WHERE id = ?1",
    };
    enum payload_state state = read_summary(view, block, error);
    if (state != PAYLOAD_WHOLE)
        return state;
    enum depth depth =
        scan->depth ? scan->depth(scan->context, &view->stored_rollup.interval) : DEPTH_DETAIL;
    if (depth == DEPTH_SUMMARY)
        return PAYLOAD_WHOLE;
    sqlite3_stmt *row = DATABASE_PREPARE(&view->database, selections[depth], block->payload);
    if (!database_next(&view->database, row))
        return judge_absence(&view->database, error);
    bool whole = true;
    for (enum depth layer = DEPTH_GUESTS; whole && layer <= depth; layer++)
        whole =
            stored_rollup_read_layer(&view->stored_rollup, layer,
                                     database_column_bytes(row, (int)layer - DEPTH_GUESTS), error);
    return finish_row(row, whole);
}

static enum depth without_detail(void *context, const struct interval *summary)
{
    (void)context, (void)summary;
    return DEPTH_GUESTS;
}

struct unpacked view_unpack_guests(struct store_view *view, const struct listed_block *block)
{
    struct error error;
    struct unpacked rollup = {&view->stored_rollup.interval, NULL};
    if (view_read_stored_rollup(view, &(struct store_scan){.depth = without_detail}, block,
                                &error) == PAYLOAD_WHOLE)
        rollup.contents = columns_unpack(view->columns, rollup.interval, &error);
    return rollup;
}

/* How far a block's intervals have been visited. */
struct progress {
    const struct store_scan *scan;
    bool is_stopped; /* by the scan */
    uint64_t next_sequence;
    int64_t end_ns;
};

static bool visit_whole(void *context, const struct interval *interval, struct error *error)
{
    struct progress *progress = context;
    progress->next_sequence = interval_last_sequence(interval) + 1;
    progress->end_ns = interval_end_ns(interval);
    progress->is_stopped = !progress->scan->visit(progress->scan->context, interval, error);
    return !progress->is_stopped;
}

/* Gives a gap for the rest of the block. On entry the error says what is wrong with it. */
static bool visit_damage(struct store_view *view, const struct progress *progress, int64_t payload,
                         struct error *error)
{
    static const char sql[] = "SELECT name, facts, run, first, last, start_ns, end_ns"
                              " FROM blocks JOIN hosts ON hosts.id = host WHERE payload = ?1";
    sqlite3_stmt *row = DATABASE_PREPARE(&view->database, sql, payload);
    if (!database_next(&view->database, row))
        return view_check(view, error) && FAIL(error, "the archive's index is damaged");
    SCOPED(scoped_message) Wire__Host *host = host_read_facts(row);
    Wire__Gap gap = WIRE__GAP__INIT;
    gap.kind = WIRE__GAP__KIND__DAMAGED;
    uint64_t first = MAX((uint64_t)sqlite3_column_int64(row, 3), progress->next_sequence);
    int64_t start_ns = MAX(sqlite3_column_int64(row, 5), progress->end_ns);
    gap.count = sqlite3_column_int64(row, 4) + 1 - first;
    struct interval interval = {
        .host = host,
        .run = sqlite3_column_int64(row, 2),
        .sequence = first,
        .start_ns = start_ns,
        .duration_ns = MAX(sqlite3_column_int64(row, 6) - start_ns, 1),
        .gaps = (Wire__Gap *[]){&gap},
        .gap_count = 1,
    };
    sqlite3_reset(row);

    if (intern_table_insert(&view->damage_logged, &payload, sizeof payload))
        log_warning("block %" PRId64 " of host %s is damaged, and shows as a gap: %s", payload,
                    host->name, error->message);
    return !gap.count || progress->scan->visit(progress->scan->context, &interval, error);
}

bool view_visit_block(struct store_view *view, const struct store_scan *scan,
                      const struct listed_block *block, struct error *error)
{
    struct bytes stream;
    struct progress progress = {.scan = scan};
    bool is_stored_rollup = block->tier > TIER_SECOND;
    switch (is_stored_rollup
                ? view_read_stored_rollup(view, scan, block, error)
                : payload_read(&view->database, &view->codec, block->payload, &stream, error)) {
    case PAYLOAD_WHOLE:
        if (is_stored_rollup)
            return scan->visit(scan->context, &view->stored_rollup.interval, error);
        return block_walk(stream, visit_whole, &progress, error) ||
               (!progress.is_stopped && visit_damage(view, &progress, block->payload, error));
    case PAYLOAD_DAMAGED:
        return visit_damage(view, &progress, block->payload, error);
    default:
        return FAIL_CONTEXT(error, "cannot read the archive");
    }
}
