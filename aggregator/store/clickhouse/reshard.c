/* Keeps the views right after a shard was added.
 *
 * Most hosts then move, so a row and its later version can lie on two shards, where no merge or
 * FINAL brings them together. This program's readers do not mind, but the views would count both.
 * So every node is given a withdrawal whose version lies between the two: it replaces the row that
 * has lost, and is replaced by the one that stays. */
#include <inttypes.h>
#include <sys/param.h>

#include "aggregator/store/clickhouse/parts.h"
#include "common/base/text.h"

#define KEY "tier, period, host, run, first_sequence, firm"

bool reshard_note(struct store_view *view, struct error *error)
{
    uint32_t markers = view->store->markers;
    return markers < 2 || markers <= view->markers ||
           client_ask(&view->client, NULL, error,
                      "INSERT INTO marks SELECT 'grown', toUInt32(%" PRIu32 "), toUInt64(now())",
                      markers);
}

static bool find_withdrawals(struct store_view *view, const struct listing *listing,
                             int64_t first_ns, int64_t last_ns, struct reply *rows,
                             struct error *error)
{
    SCOPED(scoped_array) uint8_t *hosts = NULL;
    for (uint32_t host = 0; host < intern_table_size(&listing->hosts); host++)
        put_text(&hosts, intern_table_key(&listing->hosts, host));
    SCOPED(scoped_free)
    char *sql =
        text_copy("SELECT " KEY ", argMax(last_sequence, version), argMax(start_ns, version),"
                  " argMax(end_ns, version), toUInt64(max(version) - toUInt64(argMax(withdrawn, "
                  "version) = 0)),"
                  " max(written), max(shelf), toUInt8(1) FROM intervals FINAL WHERE (");
    for (enum tier tier = TIER_SECOND; tier < TIER_COUNT; tier++)
        text_append(&sql, "%s(tier = '%s'" PERIODS ")", tier ? " OR " : "", tier_kinds[tier].name,
                    period_of(tier, first_ns), period_of(tier, last_ns));
    text_append(&sql,
                ")" HOSTS " GROUP BY " KEY
                " HAVING min(withdrawn) = 0 AND minIf(version, withdrawn = 0) < max(version)");
    struct statement statement = {sql, .tables = {{"wanted_hosts", "wanted_host String", hosts}}};
    return client_run(&view->client, &statement, rows, error);
}

/* A node that is away is a replica, and gets the rows from its twin. */
bool reshard_withdraw(struct store_view *view, const struct listing *listing, struct error *error)
{
    int64_t first_ns = INT64_MAX;
    int64_t last_ns = 0;
    array_each(row, listing->rows)
        if (row->tier == TIER_SECOND) {
            first_ns = MIN(first_ns, row->extent.start_ns);
            last_ns = MAX(last_ns, row->extent.end_ns);
        }
    /* Only a day that had begun can have rows from before. */
    if (!view->grown || !last_ns ||
        tier_floor(TIER_DAY, first_ns) / NS_PER_SECOND > view->grown + SETTLING_SECONDS)
        return true;
    SCOPED(reply_clear) struct reply rows = {0};
    if (!find_withdrawals(view, listing, first_ns, last_ns, &rows, error))
        return false;
    static const char insert[] = "INSERT INTO intervals_local (" KEY ", last_sequence, start_ns,"
                                 " end_ns, version, written, shelf, withdrawn) FORMAT RowBinary";
    return !arrlen(rows.buffer) || client_run_everywhere(&view->client, insert, rows.buffer, error);
}
