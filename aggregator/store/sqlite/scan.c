/* Finds the blocks of a scan's segments, or day sums in their place, and visits them. Where there
 * are day sums, it first ranks the guests if the scan asks for that. */
#include <string.h>
#include <sys/param.h>

#include "aggregator/store/sqlite/parts.h"
#include "common/base/excess.h"
#include "common/base/order.h"
#include "common/base/text.h"

enum {
    LIMIT_SCAN_BLOCKS = 2 << 20,
    LIMIT_RANKED_GUESTS = 5 << 20,
    BLOCK_OVERHEAD_BYTES = 512,
    /* A query's sums for this many hosts stay in the CPU's cache, and their blocks share pages. */
    HOSTS_TOGETHER = 16,
};

struct found_block {
    struct listed_block block;
    int64_t turn;
    int64_t start_ns;
    struct segment segment; /* of a day sum: that of its days */
    bool is_ranked;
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
    const struct segment *segment = &scan->segments[range / host_count];
    cursor->found.segment = *segment;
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
            holds(cursor->scan, &found->segment, found->start_ns, sqlite3_column_int64(row, 4)))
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

/* Returns a growable array of copies: of all names, or of that of the host with this number. */
static char **list_names(struct store_view *view, int64_t host)
{
    char **names = NULL;
    sqlite3_stmt *rows =
        DATABASE_PREPARE(&view->database, "SELECT name FROM hosts WHERE id BETWEEN ?1 AND ?2", host,
                         host ?: INT64_MAX);
    while (database_next(&view->database, rows))
        arrput(names, text_copy((const char *)sqlite3_column_text(rows, 0)));
    return names;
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

    SCOPED(text_free_all) char **name = list_names(view, host);
    if (name && uses_have_excess(&uses, LIMIT_SCAN_BLOCKS)) {
        error_add_context(error, "host %s takes the most", *name);
        if (scan->blame)
            scan->blame(scan->context, *name);
    }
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

static bool list_part(struct store_view *view, struct store_scan scan, const char *host,
                      struct segment segment, struct found_block **blocks, struct error *error)
{
    scan.hosts = &host;
    scan.segments = &segment;
    scan.host_count = scan.segment_count = 1;
    return segment.since_ns >= segment.until_ns || list_blocks(view, &scan, blocks, error);
}

static bool list_host(struct store_view *view, const struct store_scan *scan, const char *host,
                      struct found_block **blocks, struct error *error)
{
    for (size_t index = 0; index < scan->segment_count; index++) {
        struct segment left = scan->segments[index];
        for (struct found_block sum = {.segment = left};
             left.tier == TIER_DAY && view_find_day_sum(view, host, &sum.segment, &sum.block);
             sum.segment = left) {
            struct segment before = {TIER_DAY, false, left.since_ns, sum.segment.since_ns};
            if (!list_part(view, *scan, host, before, blocks, error))
                return false;
            sum.turn = sum.block.host;
            sum.start_ns = sum.segment.since_ns;
            arrput(*blocks, sum);
            left.since_ns = sum.segment.until_ns;
        }
        if (!list_part(view, *scan, host, left, blocks, error))
            return false;
    }
    return true;
}

static bool list_with_day_sums(struct store_view *view, const struct store_scan *scan,
                               struct found_block **blocks, struct error *error)
{
    SCOPED(text_free_all) char **all = scan->hosts ? NULL : list_names(view, 0);
    for (size_t index = 0; index < (scan->hosts ? scan->host_count : arrlenu(all)); index++)
        if (!list_host(view, scan, scan->hosts ? scan->hosts[index] : all[index], blocks, error))
            return false;
    return view_check(view, error);
}

static int compare_blocks(const void *left_block, const void *right_block)
{
    const struct found_block *left = left_block;
    const struct found_block *right = right_block;
    return COMPARE(left->turn, right->turn)
               ?: COMPARE(left->start_ns, right->start_ns)
                      ?: COMPARE(left->block.payload, right->block.payload);
}

/* Other rollups have no totals, and are unpacked for it. So it pays only beside day sums. */
static bool rank(struct store_view *view, const struct store_scan *scan, struct found_block *blocks,
                 struct error *error)
{
    size_t sums = 0;
    array_each(found, blocks)
        sums += found->block.tier == TIER_DAY_SUM;
    SCOPED(contest_clear) struct contest contest = {0};
    SCOPED(scoped_array) struct guest_total *totals = NULL;
    array_each(found, blocks) {
        if (!sums || arrlen(contest.contenders) > LIMIT_RANKED_GUESTS)
            return true;
        if (!scan->may_go_on(scan->context, 0, error))
            return false;
        if (found > blocks && found[-1].block.host != found->block.host)
            contest_end_host(&contest);
        found->is_ranked =
            found->block.tier > TIER_SECOND && view_read_totals(view, &found->block, &totals);
        for (size_t index = 0; found->is_ranked && index < arrlenu(totals); index++)
            contest_add(&contest, &totals[index], scan->ranking->by);
    }
    contest_decide(&contest, scan->ranking);
    return true;
}

struct sieve {
    const struct store_scan *scan;
    const struct found_block *found;
};

static bool reaches_in(const struct store_scan *scan, const struct interval *interval)
{
    int64_t middle_ns = interval_middle_ns(interval);
    return interval->pulses &&
           ((middle_ns < scan->first_edge_ns && scan->first_edge_ns < interval_end_ns(interval)) ||
            (interval->start_ns < scan->last_edge_ns && scan->last_edge_ns <= middle_ns));
}

static struct interval mark(const struct sieve *sieve, struct interval interval)
{
    interval.is_ranked = sieve->found->is_ranked;
    return interval;
}

static bool visit_if_inside(void *context, const struct interval *interval, struct error *error)
{
    const struct sieve *sieve = context;
    struct interval marked = mark(sieve, *interval);
    bool is_wanted =
        holds(sieve->scan, &sieve->found->segment, interval->start_ns, interval_end_ns(interval)) ||
        reaches_in(sieve->scan, interval);
    return !is_wanted || sieve->scan->visit(sieve->scan->context, &marked, error);
}

static enum depth ask_depth(void *context, const struct interval *summary)
{
    const struct store_scan *scan = ((const struct sieve *)context)->scan;
    struct interval marked = mark(context, *summary);
    return scan->depth ? scan->depth(scan->context, &marked) : DEPTH_DETAIL;
}

static bool ask_for_day_sum(void *context, const struct interval *summary)
{
    const struct store_scan *scan = ((const struct sieve *)context)->scan;
    return scan->takes_day_sum(scan->context, summary);
}

/* The days stand in for a sum that is damaged or refused. */
static bool visit_found(struct store_view *view, const struct store_scan *scan,
                        const struct found_block *found, struct error *error)
{
    struct sieve sieve = {scan, found};
    struct store_scan sieved = {.depth = ask_depth,
                                .visit = visit_if_inside,
                                .takes_day_sum = ask_for_day_sum,
                                .needs_loads = scan->needs_loads,
                                .context = &sieve};
    if (found->block.tier != TIER_DAY_SUM)
        return view_visit_block(view, &sieved, &found->block, error);
    if (view_read_day_sum(view, &sieved, found->block.payload))
        return visit_if_inside(&sieve, &view->stored_rollup.interval, error);
    SCOPED(text_free_all) char **name = list_names(view, found->block.host);
    SCOPED(scoped_array) struct found_block *days = NULL;
    bool is_read = name ? list_part(view, *scan, *name, found->segment, &days, error)
                        : view_check(view, error);
    array_sort(days, compare_blocks);
    array_each(day, days)
        is_read = is_read && view_visit_block(view, &sieved, &day->block, error);
    return is_read;
}

bool sqlite_view_scan(struct store_view *view, const struct store_scan *scan, struct error *error)
{
    SCOPED(scoped_array) struct found_block *blocks = NULL;
    if (!(scan->takes_day_sum ? list_with_day_sums : list_blocks)(view, scan, &blocks, error))
        return false;
    array_sort(blocks, compare_blocks);
    if (scan->ranking && !rank(view, scan, blocks, error))
        return false;
    array_each(found, blocks)
        if (!scan->may_go_on(scan->context, (double)(found - blocks) / (double)arrlenu(blocks),
                             error) ||
            !visit_found(view, scan, found, error))
            return false;
    return true;
}
