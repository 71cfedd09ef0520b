/* Finds the blocks of a scan's segments, and visits them. */
#include <string.h>
#include <sys/param.h>

#include "aggregator/store/sqlite/parts.h"
#include "common/base/excess.h"

enum {
    LIMIT_SCAN_BLOCKS = 2 << 20,
    BLOCK_OVERHEAD_BYTES = 512,
    /* A query's sums for this many hosts stay in the CPU's cache, and their blocks share pages. */
    HOSTS_TOGETHER = 16,
};

struct found_block {
    struct listed_block block;
    int64_t turn;
    int64_t start_ns;
    const struct segment *segment;
};

/* Goes through the blocks of every segment and host. It starts with the first two fields. */
struct cursor {
    struct database *database;
    const struct store_scan *scan;
    size_t ranges_opened;
    sqlite3_stmt *rows;
    struct found_block found;
    uint64_t bytes;
};

static bool holds(const struct store_scan *scan, const struct segment *segment, int64_t start_ns,
                  int64_t end_ns)
{
    int64_t middle_ns = start_ns + (end_ns - start_ns) / 2;
    return scan->overlapping ? start_ns < segment->until_ns && end_ns > segment->since_ns
                             : segment->since_ns <= middle_ns && middle_ns < segment->until_ns;
}

static bool open_range(struct cursor *cursor)
{
#define LISTED "SELECT payload, host, tier, start_ns, end_ns, bytes"
#define OF_ALL LISTED BLOCKS_IN_WINDOW("blocks_by_time")
#define OF_ONE                                                                                     \
    LISTED BLOCKS_IN_WINDOW("blocks_by_host") " AND host = (SELECT id FROM hosts WHERE name = ?4)"
/* A rollup is alone in its block, unless it was imported. Measured intervals share theirs. */
#define LONG " AND (imported OR end_ns - start_ns > ?5 + (tier <= 0) * (last - first) * 1000000000)"
    static const char *const statements[2][2] = {{OF_ALL, OF_ALL LONG}, {OF_ONE, OF_ONE LONG}};
    const struct store_scan *scan = cursor->scan;
    size_t host_count = scan->hosts ? scan->host_count : 1;
    size_t range = cursor->ranges_opened++;
    if (range >= host_count * scan->segment_count)
        return false;
    const struct segment *segment = cursor->found.segment = &scan->segments[range / host_count];
    cursor->rows =
        DATABASE_PREPARE(cursor->database, statements[scan->hosts != NULL][scan->longer_ns != NULL],
                         MAX(segment->since_ns, 0), segment->until_ns,
                         segment->fresh ? TIER_FRESH : (int)segment->tier);
    if (scan->hosts)
        sqlite3_bind_text(cursor->rows, 4, scan->hosts[range % host_count], -1, SQLITE_STATIC);
    if (scan->longer_ns)
        sqlite3_bind_int64(cursor->rows, 5, scan->longer_ns[segment->tier]);
    return true;
}

static bool cursor_next(struct cursor *cursor)
{
    for (;;) {
        while (!cursor->rows || !database_next(cursor->database, cursor->rows))
            if (!open_range(cursor))
                return false;
        struct found_block *found = &cursor->found;
        sqlite3_stmt *row = cursor->rows;
        found->block =
            (struct listed_block){sqlite3_column_int64(row, 0), sqlite3_column_int64(row, 1),
                                  sqlite3_column_int64(row, 2)};
        int64_t together = cursor->scan->takes_day_sum ? 1 : HOSTS_TOGETHER;
        found->turn = cursor->scan->in_order ? 0 : found->block.host / together;
        found->start_ns = sqlite3_column_int64(row, 3);
        cursor->bytes = sqlite3_column_int64(row, 5);
        if (found->block.tier <= TIER_SECOND ||
            holds(cursor->scan, found->segment, found->start_ns, sqlite3_column_int64(row, 4)))
            return true;
    }
}

static void cursor_clear(struct cursor *cursor)
{
    sqlite3_reset(cursor->rows);
}

uint64_t sqlite_view_weigh(struct store_view *view, const struct store_scan *scan, enum depth depth,
                           uint64_t limit)
{
    SCOPED(cursor_clear) struct cursor cursor = {.database = &view->database, .scan = scan};
    uint64_t bytes = 0;
    while (bytes <= limit && cursor_next(&cursor))
        bytes +=
            BLOCK_OVERHEAD_BYTES +
            cursor.bytes * (cursor.found.block.tier > TIER_SECOND ? depth_quarters(depth) : 4) / 4;
    return bytes;
}

static bool fail_for_number(struct store_view *view, const struct store_scan *scan,
                            const struct found_block *blocks, struct error *error)
{
    error_set(error,
              "the window holds more than the limit of %d blocks; ask for a shorter one, "
              "for longer steps or for fewer hosts",
              LIMIT_SCAN_BLOCKS);
    struct intern_table hosts = {0};
    SCOPED(scoped_array) uint32_t *counts = NULL;
    array_each(found, blocks) {
        uint32_t number = intern_table_add(&hosts, &found->block.host, sizeof found->block.host);
        while (arrlenu(counts) <= number)
            arrput(counts, 0);
        counts[number]++;
    }
    struct uses uses = {0};
    array_each(count, counts)
        uses_add(&uses, count - counts, *count);
    int64_t host;
    memcpy(&host, intern_table_key(&hosts, uses.largest_host), sizeof host);
    intern_table_clear(&hosts);

    sqlite3_stmt *row =
        DATABASE_PREPARE(&view->database, "SELECT name FROM hosts WHERE id = ?1", host);
    if (uses_have_excess(&uses, LIMIT_SCAN_BLOCKS) && database_next(&view->database, row)) {
        const char *name = (const char *)sqlite3_column_text(row, 0);
        error_add_context(error, "host %s takes the most", name);
        if (scan->blame)
            scan->blame(scan->context, name);
    }
    sqlite3_reset(row);
    return false;
}

static bool list_blocks(struct store_view *view, const struct store_scan *scan,
                        struct found_block **blocks, struct error *error)
{
    SCOPED(cursor_clear) struct cursor cursor = {.database = &view->database, .scan = scan};
    while (cursor_next(&cursor)) {
        arrput(*blocks, cursor.found);
        if (arrlen(*blocks) > LIMIT_SCAN_BLOCKS)
            return fail_for_number(view, scan, *blocks, error);
        if (!scan->may_go_on(scan->context, 0, error))
            return false;
    }
    return view_check(view, error);
}

static int compare_blocks(const void *left_block, const void *right_block)
{
    const struct found_block *left = left_block;
    const struct found_block *right = right_block;
    if (left->turn != right->turn)
        return left->turn < right->turn ? -1 : 1;
    if (left->start_ns != right->start_ns)
        return left->start_ns < right->start_ns ? -1 : 1;
    return (left->block.payload > right->block.payload) -
           (left->block.payload < right->block.payload);
}

struct sieve {
    const struct store_scan *scan;
    const struct segment *segment;
};

static bool reaches_in(const struct store_scan *scan, const struct interval *interval)
{
    int64_t middle_ns = interval_middle_ns(interval);
    return interval->pulses &&
           ((middle_ns < scan->first_edge_ns && scan->first_edge_ns < interval_end_ns(interval)) ||
            (interval->start_ns < scan->last_edge_ns && scan->last_edge_ns <= middle_ns));
}

static bool visit_if_inside(void *context, const struct interval *interval, struct error *error)
{
    const struct sieve *sieve = context;
    bool is_wanted =
        holds(sieve->scan, sieve->segment, interval->start_ns, interval_end_ns(interval)) ||
        reaches_in(sieve->scan, interval);
    return !is_wanted || sieve->scan->visit(sieve->scan->context, interval, error);
}

static enum depth ask_depth(void *context, const struct interval *summary)
{
    const struct store_scan *scan = ((const struct sieve *)context)->scan;
    return scan->depth ? scan->depth(scan->context, summary) : DEPTH_DETAIL;
}

bool sqlite_view_scan(struct store_view *view, const struct store_scan *scan, struct error *error)
{
    SCOPED(scoped_array) struct found_block *blocks = NULL;
    if (!list_blocks(view, scan, &blocks, error))
        return false;
    if (blocks)
        qsort(blocks, arrlenu(blocks), sizeof *blocks, compare_blocks);
    struct sieve sieve = {.scan = scan};
    struct store_scan sieved = {.depth = ask_depth, .visit = visit_if_inside, .context = &sieve};
    size_t count = arrlenu(blocks);
    SCOPED(scoped_array) int64_t *payloads = NULL;
    for (size_t index = 0; scan->takes_day_sum && index < count; index++)
        arrput(payloads, blocks[index].block.payload);
    for (size_t index = 0, days = 0; index < count; index += MAX(days, 1)) {
        const struct found_block *found = &blocks[index];
        if (!scan->may_go_on(scan->context, (double)index / (double)count, error))
            return false;
        days = payloads && found->block.tier == TIER_DAY
                   ? view_read_fortnight(view, scan, payloads + index, count - index)
                   : 0;
        sieve.segment = found->segment;
        if (days ? !scan->visit(scan->context, &view->stored_rollup.interval, error)
                 : !view_visit_block(view, &sieved, &found->block, error))
            return false;
    }
    return true;
}
