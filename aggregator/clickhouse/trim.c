/* Drops old data. Moving a tier's horizon hides what is before it at once. Its shelves go some time
 * later, when no query can be reading them. One aggregator does this for all. */
#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

#include "aggregator/clickhouse/parts.h"
#include "common/base/text.h"

#define PAUSE_NS (5 * NS_PER_SECOND)

int64_t trim_cutoff_ns(struct store *store, enum tier tier, int64_t present_ns)
{
    pthread_mutex_lock(&store->mutex);
    int64_t cutoff_ns = retention_cutoff_ns(&store->retention, tier, present_ns);
    pthread_mutex_unlock(&store->mutex);
    return cutoff_ns;
}

bool trim_find_newest(struct store_view *view, int64_t *newest_ns, struct error *error)
{
    SCOPED(reply_clear) struct reply reply = {0};
    bool read = client_ask(&view->client, &reply, error, "SELECT max(time_ns) FROM hosts");
    *newest_ns = read ? (int64_t)take_number(&reply, 8) : 0;
    return read;
}

/* A horizon moves only to drop something, so that a longer retention can still take older data. */
static bool move_horizon(struct store_view *view, enum tier tier, int64_t present_ns,
                         struct error *error)
{
    int64_t former_ns = view->horizons.of_ns[tier];
    int64_t cutoff_ns = trim_cutoff_ns(view->store, tier, present_ns);
    if (cutoff_ns <= former_ns)
        return true;
    SCOPED(reply_clear) struct reply reply = {0};
    if (!client_ask(
            &view->client, &reply, error,
            "SELECT end_ns FROM intervals WHERE tier = '%s' AND period <= toDateTime(%" PRIu32
            ") AND end_ns <= %" PRId64 " LIMIT 1",
            tier_kinds[tier].name, period_of(tier, cutoff_ns), cutoff_ns))
        return false;
    SCOPED(scoped_array) uint8_t *mark = NULL;
    if (reply_has_more(&reply))
        put_mark(&mark, "horizon", tier == TIER_HOUR ? TIER_DAY : tier, cutoff_ns);
    return marks_raise(view, mark, error);
}

/* The statement lists the ids of partitions, which ClickHouse makes of digits and dashes. */
static bool drop_partitions(struct store_view *view, const char *table, const char *listing,
                            struct error *error)
{
    SCOPED(reply_clear) struct reply reply = {0};
    bool done = client_run(&view->client, &(struct statement){listing, .is_for_one_node = true},
                           &reply, error);
    while (done && reply_has_more(&reply)) {
        const char *id = take_text(&reply);
        SCOPED(scoped_free)
        char *sql =
            text_format("ALTER TABLE %s%s DROP PARTITION ID '%.*s'", table,
                        schema_local_suffix(view->store), (int)strspn(id, "0123456789-"), id);
        done = client_run(&view->client, &(struct statement){sql, .is_for_one_node = true}, NULL,
                          error);
    }
    return done;
}

/* Seconds stay until they are rolled up, whatever their age. */
static bool drop_shelves(struct store_view *view, const struct horizons *hidden,
                         struct error *error)
{
    SCOPED(scoped_free)
    char *sql = text_format(
        "SELECT concat(toString(toInt8(tier)), '-', toString(shelf))"
        " FROM intervals%s WHERE (tier = 'second' AND shelf < %" PRId64 ")",
        schema_local_suffix(view->store),
        MAX((int64_t)view_rolled(view, NULL) - 2 * (int64_t)tier_layouts[TIER_SECOND].shelf_seconds,
            0));
    for (enum tier tier = TIER_MINUTE; tier < TIER_COUNT; tier++)
        text_append(
            &sql, " OR (tier = '%s' AND shelf < %" PRId64 ")", tier_kinds[tier].name,
            MAX(hidden->of_ns[tier] / NS_PER_SECOND - tier_layouts[tier].shelf_seconds + 1, 0));
    text_append(&sql,
                " GROUP BY tier, shelf HAVING tier != 'second'"
                " OR max(start_ns + intDiv(end_ns - start_ns, 2)) < %" PRId64,
                hidden->of_ns[TIER_SECOND]);
    return drop_partitions(view, "intervals", sql, error);
}

static bool drop_days(struct store_view *view, const char *table, struct error *error)
{
    SCOPED(scoped_free)
    char *sql = text_format("SELECT toString(toYYYYMMDD(written, 'UTC')) AS day FROM %s%s"
                            " GROUP BY day HAVING max(written) < now() - 86400",
                            table, schema_local_suffix(view->store));
    return drop_partitions(view, table, sql, error);
}

/* A node that is away is a replica, or the statements before would have failed. */
static bool drop_everywhere(struct store_view *view, struct error *error)
{
    for (size_t node = 0; node < arrlenu(view->store->location.nodes); node++) {
        view->client.node = node;
        if (!(drop_shelves(view, &view->store->hidden, error) &&
              drop_days(view, "members", error) && drop_days(view, "letters", error)) &&
            error->code != ECONNREFUSED)
            return false;
    }
    return true;
}

bool clickhouse_trim(struct store *store, int64_t now_ns, bool *more, struct error *error)
{
    *more = false;
    bool slots[SLOTS];
    find_own_slots(store, slots);
    if (!slots[0] || clock_monotonic_ns() < store->next_trim_ns)
        return true;
    store->next_trim_ns = clock_monotonic_ns() + PAUSE_NS;
    struct store_view *view = store->trimming;
    int64_t newest_ns;
    if (!view_refresh(view, error) || !trim_find_newest(view, &newest_ns, error))
        return false;
    for (enum tier tier = TIER_SECOND; tier <= TIER_HOUR; tier++)
        if (!move_horizon(view, tier, MIN(newest_ns, now_ns), error))
            return false;
    if (view->began < store->hidden_since + SETTLING_SECONDS)
        return true;
    bool dropped = drop_everywhere(view, error);
    store->hidden = view->horizons;
    store->hidden_since = view->began;
    return dropped;
}
