/* Finds rows of `intervals`, and fetches their large columns. */
#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

#include "aggregator/store/clickhouse/parts.h"
#include "common/base/text.h"

enum { LIMIT_ROWS = 2 << 20, ROW_OVERHEAD_BYTES = 512, HOST_GROUPS = 16 };

#define MIDDLE "start_ns + intDiv(end_ns - start_ns, 2)"

int64_t listed_middle_ns(const struct listed *row)
{
    return row->extent.start_ns + (row->extent.end_ns - row->extent.start_ns) / 2;
}

static bool may_go_on(void *context, struct error *error)
{
    const struct store_scan *scan = context;
    return scan->may_go_on(scan->context, 0, error);
}

static bool run(struct store_view *view, const struct store_scan *scan, struct statement statement,
                struct reply *reply, struct error *error)
{
    statement.may_go_on = scan && scan->may_go_on ? may_go_on : NULL;
    statement.context = (void *)scan;
    return client_run(&view->client, &statement, reply, error);
}

/* A host whose clock is ahead holds back only its own slot. */
static void describe_freshness(char **sql, const uint32_t since[SLOTS])
{
    uint32_t earliest = UINT32_MAX;
    for (size_t slot = 0; slot < SLOTS; slot++)
        earliest = MIN(earliest, since[slot]);
    text_append(sql, " AND shelf >= %" PRIu32 " AND written >= %" PRIu32,
                partition_of(TIER_SECOND, earliest), earliest);
    if (memcmp(since, since + 1, (SLOTS - 1) * sizeof *since) == 0)
        return;
    text_append(sql, " AND written >= %" PRIu32 " + arrayElement(", earliest);
    for (size_t slot = 0; slot < SLOTS; slot++)
        text_append(sql, "%c%" PRIu32, slot ? ',' : '[', since[slot] - earliest);
    text_append(sql, "], cityHash64(host) %% %d + 1)", SLOTS);
}

static void describe_segment(char **sql, const struct segment *segment,
                             const struct store_scan *scan, const uint32_t *fresh_since)
{
    text_append(sql, " OR (tier = '%s'", tier_kinds[segment->tier].name);
    if (segment->fresh)
        describe_freshness(sql, fresh_since);
    /* The middle of a long interval lies within a day of any of its moments. */
    int64_t day_ns = tier_kinds[TIER_DAY].length_ns;
    if (scan->longer_ns)
        text_append(sql,
                    PERIODS " AND end_ns - start_ns > %" PRId64
                            " + (tier = 'second') * measured * (1 - is_rollup) * "
                            "toInt64(last_sequence - first_sequence) * 1000000000",
                    period_of(segment->tier, segment->since_ns - day_ns),
                    period_of(segment->tier, segment->until_ns + day_ns),
                    scan->longer_ns[segment->tier]);
    if (scan->overlapping)
        text_append(sql, " AND end_ns > %" PRId64 " AND start_ns < %" PRId64 ")", segment->since_ns,
                    segment->until_ns);
    else
        text_append(sql, PERIODS " AND " MIDDLE " >= %" PRId64 " AND " MIDDLE " < %" PRId64 ")",
                    period_of(segment->tier, segment->since_ns),
                    period_of(segment->tier, segment->until_ns), segment->since_ns,
                    segment->until_ns);
}

/* `beyond` compares the middle with the edge. A detail interval is at most a minute long. */
static void describe_edge(char **sql, const struct segment *segment, int64_t edge_ns,
                          const char *beyond, const uint32_t *fresh_since)
{
    int64_t minute_ns = tier_kinds[TIER_MINUTE].length_ns;
    text_append(sql, " OR (tier = 'second'");
    if (segment->fresh)
        describe_freshness(sql, fresh_since);
    text_append(sql,
                PERIODS " AND measured = 1 AND is_rollup = 0 AND last_sequence > first_sequence"
                        " AND start_ns < %" PRId64 " AND end_ns > %" PRId64 " AND " MIDDLE
                        " %s %" PRId64 ")",
                period_of(TIER_SECOND, edge_ns - minute_ns),
                period_of(TIER_SECOND, edge_ns + minute_ns), edge_ns, edge_ns, beyond, edge_ns);
}

static bool select_in_scan(struct store_view *view, const struct store_scan *scan,
                           const uint32_t *fresh_since, const char *opening, const char *closing,
                           struct reply *reply, struct error *error)
{
    if (!scan->segment_count)
        return true;
    SCOPED(scoped_free) char *segments = NULL;
    for (size_t index = 0; index < scan->segment_count; index++) {
        const struct segment *segment = &scan->segments[index];
        describe_segment(&segments, segment, scan, fresh_since);
        if (!segment->tier && scan->first_edge_ns && segment->since_ns == scan->first_edge_ns)
            describe_edge(&segments, segment, segment->since_ns, "<", fresh_since);
        if (!segment->tier && scan->last_edge_ns && segment->until_ns == scan->last_edge_ns)
            describe_edge(&segments, segment, segment->until_ns, ">=", fresh_since);
    }
    SCOPED(scoped_array) uint8_t *hosts = NULL;
    for (size_t index = 0; scan->hosts && index < scan->host_count; index++)
        put_text(&hosts, scan->hosts[index]);
    SCOPED(scoped_free)
    char *sql = text_format("%s FROM intervals WHERE (%s)%s %s", opening, segments + strlen(" OR "),
                            hosts ? HOSTS : "", closing);
    return run(view, scan,
               (struct statement){
                   sql, .tables = {{hosts ? "wanted_hosts" : NULL, "wanted_host String", hosts}}},
               reply, error);
}

/* After a failure the listing will fail too, and say why. */
uint64_t clickhouse_view_weigh(struct store_view *view, const struct store_scan *scan,
                               enum depth depth, uint64_t limit)
{
    SCOPED(scoped_free)
    char *opening =
        text_format("SELECT sum(toUInt64(%d + intDiv(bytes * if(tier = 'second', 4, %u),"
                    " 4))) FROM (SELECT tier, host, run, first_sequence, bytes",
                    ROW_OVERHEAD_BYTES, depth_quarters(depth));
    SCOPED(scoped_free)
    char *closing = text_format("LIMIT 1 BY tier, host, run, first_sequence LIMIT %" PRIu64 ")",
                                limit / ROW_OVERHEAD_BYTES + 1);
    SCOPED(reply_clear) struct reply reply = {0};
    struct error error;
    return select_in_scan(view, scan, view->rolled, opening, closing, &reply, &error)
               ? take_number(&reply, 8)
               : 0;
}

static struct listed take_row(struct listing *listing, struct reply *reply)
{
    struct listed row = {.host = intern_table_add_text(&listing->hosts, take_text(reply))};
    row.tier = take_number(reply, 1) % TIER_COUNT;
    row.extent.run = take_number(reply, 8);
    row.extent.first = take_number(reply, 8);
    row.extent.last = take_number(reply, 8);
    row.extent.start_ns = (int64_t)take_number(reply, 8);
    row.extent.end_ns = (int64_t)take_number(reply, 8);
    row.extent.measured = take_number(reply, 1);
    row.imported = take_number(reply, 1);
    row.is_rollup = take_number(reply, 1);
    row.is_withdrawn = take_number(reply, 1);
    row.is_firm = take_number(reply, 1);
    row.period = take_number(reply, 4);
    row.version = take_number(reply, 8);
    row.written = take_number(reply, 4);
    row.bytes = take_number(reply, 4);
    row.id = take_number(reply, 8);
    row.facts_hash = take_number(reply, 8);
    return row;
}

static bool check_size(const struct listed *rows, struct error *error)
{
    if (arrlen(rows) <= LIMIT_ROWS)
        return true;
    error_set(error,
              "the window holds more than the limit of %d intervals; ask for a shorter one, "
              "for longer steps or for fewer hosts",
              LIMIT_ROWS);
    error->code = E2BIG;
    return false;
}

static bool read_where(struct listing *listing, struct store_view *view,
                       const struct store_scan *scan, const uint32_t *fresh_since,
                       const char *condition, struct error *error)
{
    SCOPED(scoped_free) char *closing = text_format("%s LIMIT %d", condition, LIMIT_ROWS + 1);
    SCOPED(reply_clear) struct reply reply = {0};
    if (!select_in_scan(view, scan, fresh_since,
                        "SELECT host, tier, run, first_sequence, last_sequence, start_ns, end_ns,"
                        " measured, imported, is_rollup, withdrawn, firm, period, version, written,"
                        " bytes, id, likeness",
                        closing, &reply, error))
        return false;
    while (reply_has_more(&reply)) {
        struct listed row = take_row(listing, &reply);
        arrput(listing->rows, row);
    }
    if (!reply_check(&reply, error) || !check_size(listing->rows, error))
        return false;
    cover_keep_latest(&listing->rows);
    return true;
}

bool listing_read(struct listing *listing, struct store_view *view, const struct store_scan *scan,
                  const uint32_t fresh_since[SLOTS], struct error *error)
{
    return read_where(listing, view, scan, fresh_since, "", error);
}

/* Most of what is listed may be seconds that a rollup holds, and only the rest need fit. */
static bool read_in_groups(struct listing *listing, struct store_view *view,
                           const struct store_scan *scan, struct error *error)
{
    listing_clear(listing);
    struct listed *chosen = NULL;
    bool read = true;
    for (int group = 0; read && group < HOST_GROUPS; group++) {
        SCOPED(scoped_free)
        char *condition = text_format("AND cityHash64(host) %% %d = %d", HOST_GROUPS, group);
        read = read_where(listing, view, scan, view->rolled, condition, error);
        if (!read)
            break;
        cover_choose(&listing->rows, NULL);
        array_each(row, listing->rows)
            arrput(chosen, *row);
        arrfree(listing->rows);
        read = check_size(chosen, error);
    }
    arrfree(listing->rows);
    listing->rows = chosen;
    return read;
}

bool listing_read_chosen(struct listing *listing, struct store_view *view,
                         const struct store_scan *scan, struct error *error)
{
    if (!listing_read(listing, view, scan, view->rolled, error))
        return error->code == E2BIG && read_in_groups(listing, view, scan, error);
    cover_choose(&listing->rows, NULL);
    return true;
}

void listing_clear(struct listing *listing)
{
    intern_table_clear(&listing->hosts);
    arrfree(listing->rows);
}

void choice_add(struct choice *choice, const struct listing *listing, const struct listed *row,
                uint32_t bundle, uint32_t place)
{
    put_number(&choice->ids, row->id, 8);
    put_number(&choice->ids, bundle, 4);
    put_number(&choice->ids, place, 4);
    if (choice->last_host != row->host + 1)
        put_text(&choice->hosts, intern_table_key(&listing->hosts, row->host));
    choice->last_host = row->host + 1;
    uint32_t *range = choice->periods[row->tier];
    range[0] = range[1] ? MIN(range[0], row->period) : row->period;
    range[1] = MAX(range[1], row->period + 1);
    choice->count++;
}

bool choice_run(const struct choice *choice, struct store_view *view, const struct store_scan *scan,
                const char *select_and_from, const char *rest, struct reply *reply,
                struct error *error)
{
    if (!choice->count)
        return true;
    SCOPED(scoped_free) char *tiers = NULL;
    for (enum tier tier = TIER_SECOND; tier < TIER_COUNT; tier++)
        if (choice->periods[tier][1])
            text_join(&tiers, " OR ", "(tier = '%s'" PERIODS ")", tier_kinds[tier].name,
                      choice->periods[tier][0], choice->periods[tier][1]);
    SCOPED(scoped_free)
    char *sql = text_format("%s PREWHERE id GLOBAL IN (SELECT wanted_id FROM wanted)"
                            " WHERE (%s)" HOSTS " %s",
                            select_and_from, tiers, rest);
    struct statement statement = {
        sql, .tables = {{"wanted", "wanted_id UInt64, bundle UInt32, place UInt32", choice->ids},
                        {"wanted_hosts", "wanted_host String", choice->hosts},
                        {choice->leaders ? "leaders" : NULL, "leader UInt64", choice->leaders}}};
    return run(view, scan, statement, reply, error);
}

void choice_clear(struct choice *choice)
{
    arrfree(choice->ids);
    arrfree(choice->hosts);
    arrfree(choice->leaders);
}

bool fail_as_replaced(struct error *error)
{
    error_set(error, "the archive changed while it was being read; try again");
    error->code = EAGAIN;
    return false;
}

bool listing_fetch(const struct listing *listing, struct store_view *view,
                   const struct store_scan *scan, struct listed **rows, const char *column,
                   struct reply *reply, struct error *error)
{
    SCOPED(choice_clear) struct choice choice = {0};
    array_each(row, rows)
        choice_add(&choice, listing, *row, 0, 0);
    SCOPED(scoped_free) char *select = text_format("SELECT id, %s FROM intervals", column);
    if (!choice_run(&choice, view, scan, select, "", reply, error))
        return false;
    SCOPED(intern_table_clear) struct intern_table ids = {0};
    SCOPED(scoped_array) struct bytes *values = NULL;
    while (reply_has_more(reply)) {
        uint64_t id = take_number(reply, 8);
        struct bytes value = take_bytes(reply);
        if (intern_table_add(&ids, &id, sizeof id) == arrlenu(values))
            arrput(values, value);
    }
    array_each(row, rows) {
        uint32_t number = intern_table_find(&ids, &(*row)->id, sizeof(*row)->id);
        if (number >= arrlenu(values))
            return reply_check(reply, error) && fail_as_replaced(error);
        (*row)->fetched = values[number];
    }
    return reply_check(reply, error);
}
