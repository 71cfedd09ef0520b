/* Drops old data. Moving a tier's horizon hides what is before it at once. Its partitions go some
 * time later, when no query can be reading them. One aggregator does this for all.
 *
 * Marks only rise. So if a wrong clock has left one in the future, a new generation of them begins,
 * in which all seconds that are still there are fresh again. */
#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

#include "aggregator/store/clickhouse/parts.h"
#include "common/base/log.h"
#include "common/base/text.h"

#define PAUSE_NS (5 * NS_PER_SECOND)

enum { GUESTS_AT_ONCE = 4000 }; /* a statement may be 256 KiB long */

static struct retention copy_retention(struct store *store)
{
    pthread_mutex_lock(&store->mutex);
    struct retention retention = store->retention;
    pthread_mutex_unlock(&store->mutex);
    return retention;
}

/* Each mark of the clock is a version above whole seconds, so that the latest is the highest. */
static uint32_t clock_version(const struct store_view *view)
{
    return view->clock_marks[0] >> 32;
}

static struct retention_clock load_clock(const struct store_view *view)
{
    if (!clock_version(view))
        return retention_clock_start(view->store->newest_at_start_ns);
    struct retention_clock clock = {0};
    const uint64_t *marks = view->clock_marks;
    for (enum tier tier = TIER_SECOND; tier <= TIER_HOUR; tier++, marks += 3)
        clock.tiers[tier] = (struct tier_clock){(uint32_t)marks[0] * NS_PER_SECOND,
                                                (int32_t)marks[1] * NS_PER_SECOND,
                                                (uint32_t)marks[2] * NS_PER_SECOND};
    return clock;
}

/* Another aggregator may have had this job meanwhile. */
static bool advance_clock(struct store_view *view, const struct retention *retention,
                          struct trim_time now, struct error *error)
{
    struct store *store = view->store;
    if (!store->clock.last.wall_ns || clock_version(view) > store->clock_version) {
        store->clock = load_clock(view);
        store->clock_version = clock_version(view);
    }
    if (!retention_clock_advance(&store->clock, retention, now))
        return true;
    uint64_t version = (uint64_t)++store->clock_version << 32;
    SCOPED(scoped_array) uint8_t *marks = NULL;
    for (enum tier tier = TIER_SECOND; tier <= TIER_HOUR; tier++) {
        const struct tier_clock *clock = &store->clock.tiers[tier];
        const int64_t seconds[] = {clock->believed_ns / NS_PER_SECOND,
                                   MAX(MIN(clock->step_ns / NS_PER_SECOND, INT32_MAX), INT32_MIN),
                                   clock->lasted_ns / NS_PER_SECOND};
        for (uint32_t field = 0; field < LENGTH(seconds); field++)
            put_mark(&marks, "clock", 3 * tier + field, version | (uint32_t)seconds[field]);
    }
    if (!marks_raise(view, marks, error))
        return false;
    retention_clock_note_stored(&store->clock);
    return true;
}

int64_t trim_oldest_kept_ns(const struct store_view *view, int64_t newest_ns)
{
    struct retention retention = copy_retention(view->store);
    struct retention_clock clock = load_clock(view);
    int64_t cutoff_ns = retention_horizon_ns(&retention, &clock, TIER_HOUR, newest_ns);
    return MAX(view->horizons.of_ns[TIER_DAY], cutoff_ns);
}

uint8_t trim_last_rank(const struct store_view *view)
{
    return MIN(1 + view->generation, (uint32_t)UINT8_MAX);
}

bool trim_find_newest(struct store_view *view, int64_t *newest_ns, struct error *error)
{
    SCOPED(reply_clear) struct reply reply = {0};
    bool read = client_ask(&view->client, &reply, error, "SELECT max(time_ns) FROM hosts");
    *newest_ns = read ? (int64_t)take_number(&reply, 8) : 0;
    return read;
}

/* Seconds that are written now would count as rolled up. */
static bool has_rolled_ahead(const struct store_view *view)
{
    for (size_t slot = 0; slot < SLOTS; slot++)
        if (view->rolled[slot] > view->began)
            return true;
    return false;
}

static bool find_host_ahead(struct store_view *view, bool *found, struct error *error)
{
    SCOPED(reply_clear) struct reply reply = {0};
    bool read =
        client_ask(&view->client, &reply, error,
                   "SELECT max(if(is_last = %d, time_ns, 0)) FROM hosts", trim_last_rank(view));
    *found = read && trim_last_rank(view) < UINT8_MAX &&
             (int64_t)take_number(&reply, 8) > retention_clock_latest_ns(&view->store->clock);
    return read;
}

static bool repair(struct store_view *view, const struct retention *retention, struct error *error)
{
    struct store *store = view->store;
    bool has_host_ahead;
    if (!find_host_ahead(view, &has_host_ahead, error))
        return false;
    if (has_rolled_ahead(view))
        log_warning("ClickHouse's clock has gone back; looking again for seconds to roll up");
    else if (!has_host_ahead && !retention_needs_repair(&store->clock, &view->horizons))
        return true;
    SCOPED(reply_clear) struct reply reply = {0};
    if (!client_ask(&view->client, &reply, error,
                    "SELECT max(end_ns) FROM intervals WHERE tier = 'hour' AND start_ns < %" PRId64,
                    store->clock.last.wall_ns))
        return false;
    struct horizons horizons = view->horizons;
    retention_repair(retention, &store->clock, (int64_t)take_number(&reply, 8), &horizons);
    SCOPED(scoped_array) uint8_t *marks = NULL;
    put_mark(&marks, "generation", 0, view->generation + 1);
    for (enum tier tier = TIER_SECOND; tier < TIER_COUNT; tier++)
        put_timed_mark(&marks, "horizon", view->generation + 1, tier, horizons.of_ns[tier]);
    return marks_raise(view, marks, error) && view_refresh(view, error);
}

/* A horizon moves only past something, so that a longer retention can still take older data. After
 * a repair, that may be something that only the hours have. */
static bool move_horizon(struct store_view *view, enum tier tier, int64_t cutoff_ns,
                         struct error *error)
{
    if (cutoff_ns <= view->horizons.of_ns[tier])
        return true;
    SCOPED(reply_clear) struct reply reply = {0};
    if (!client_ask(&view->client, &reply, error,
                    "SELECT end_ns FROM intervals WHERE tier IN ('%s', 'hour')"
                    " AND period <= toDateTime(%" PRIu32 ") AND end_ns <= %" PRId64 " LIMIT 1",
                    tier_kinds[tier].name, period_of(tier, cutoff_ns), cutoff_ns))
        return false;
    SCOPED(scoped_array) uint8_t *mark = NULL;
    if (reply_has_more(&reply))
        put_timed_mark(&mark, "horizon", view->generation, tier == TIER_HOUR ? TIER_DAY : tier,
                       cutoff_ns);
    return marks_raise(view, mark, error);
}

/* The statement lists the ids of partitions, which ClickHouse makes of digits and dashes. It is
 * freed. */
static bool drop_partitions(struct store_view *view, const char *table, char *listing,
                            struct error *error)
{
    SCOPED(reply_clear) struct reply reply = {0};
    bool done = client_ask_node(&view->client, listing, &reply, error);
    while (done && reply_has_more(&reply)) {
        const char *id = take_text(&reply);
        char *sql =
            text_format("ALTER TABLE %s%s DROP PARTITION ID '%.*s'", table,
                        schema_local_suffix(view->store), (int)strspn(id, "0123456789-"), id);
        done = client_ask_node(&view->client, sql, NULL, error);
    }
    return done;
}

/* Seconds stay until they are rolled up, whatever their age. */
static bool drop_old_intervals(struct store_view *view, const struct horizons *hidden,
                               struct error *error)
{
    char *sql = text_format("SELECT concat(toString(toInt8(tier)), '-', toString(shelf))"
                            " FROM intervals%s WHERE (tier = 'second' AND shelf < %" PRId64 ")",
                            schema_local_suffix(view->store),
                            MAX((int64_t)view_rolled(view, NULL) -
                                    2 * (int64_t)tier_layouts[TIER_SECOND].partition_seconds,
                                0));
    for (enum tier tier = TIER_MINUTE; tier < TIER_COUNT; tier++)
        text_append(
            &sql, " OR (tier = '%s' AND shelf < %" PRId64 ")", tier_kinds[tier].name,
            MAX(hidden->of_ns[tier] / NS_PER_SECOND - tier_layouts[tier].partition_seconds + 1, 0));
    text_append(&sql,
                " GROUP BY tier, shelf HAVING tier != 'second'"
                " OR max(start_ns + intDiv(end_ns - start_ns, 2)) < %" PRId64,
                hidden->of_ns[TIER_SECOND]);
    return drop_partitions(view, "intervals", sql, error);
}

static bool drop_days(struct store_view *view, const char *table, struct error *error)
{
    char *sql = text_format("SELECT toString(toYYYYMMDD(written, 'UTC')) AS day FROM %s%s"
                            " GROUP BY day HAVING max(written) < now() - 86400",
                            table, schema_local_suffix(view->store));
    return drop_partitions(view, table, sql, error);
}

/* Names go with the last of the hours. Sets `*left` if there may be more. */
static bool drop_guests(struct store_view *view, int64_t horizon_ns, bool *left,
                        struct error *error)
{
    const char *suffix = schema_local_suffix(view->store);
    SCOPED(reply_clear) struct reply reply = {0};
    if (!client_ask(&view->client, &reply, error,
                    "SELECT incarnation FROM guests GROUP BY incarnation"
                    " HAVING max(time_ns) <= %" PRId64 " LIMIT %d",
                    horizon_ns, GUESTS_AT_ONCE))
        return false;
    SCOPED(scoped_free)
    char *sql =
        text_format("ALTER TABLE guests%s DELETE WHERE time_ns <= %" PRId64 " AND incarnation IN (",
                    suffix, horizon_ns);
    size_t count = 0;
    while (reply_has_more(&reply))
        text_append(&sql, "%s%" PRIu64, count++ ? "," : "", take_number(&reply, 8));
    text_append(&sql, ")");
    *left = count == GUESTS_AT_ONCE;
    return !count || client_run_everywhere(&view->client, sql, NULL, error);
}

/* A node that is away is a replica, or the statements before would have failed. */
static bool drop_everywhere(struct store_view *view, struct error *error)
{
    for (size_t node = 0; node < arrlenu(view->store->location.nodes); node++) {
        view->client.node = node;
        if (!(drop_old_intervals(view, &view->store->hidden, error) &&
              drop_days(view, "members", error) && drop_days(view, "letters", error)) &&
            error->code != ECONNREFUSED)
            return false;
    }
    return true;
}

bool clickhouse_trim(struct store *store, struct trim_time now, bool *more, struct error *error)
{
    *more = false;
    bool slots[SLOTS];
    find_own_slots(store, slots);
    if (!slots[0] || now.since_boot_ns < store->next_trim_ns)
        return true;
    store->next_trim_ns = now.since_boot_ns + PAUSE_NS;
    struct store_view *view = store->trimming;
    struct retention retention = copy_retention(store);
    int64_t newest_ns;
    if (!view_refresh(view, error) || !advance_clock(view, &retention, now, error) ||
        !repair(view, &retention, error) || !trim_find_newest(view, &newest_ns, error))
        return false;
    for (enum tier tier = TIER_SECOND; tier <= TIER_HOUR; tier++) {
        int64_t cutoff_ns =
            retention_horizon_ns(&retention, &store->clock, tier, MIN(newest_ns, now.wall_ns));
        if (!move_horizon(view, tier, cutoff_ns, error))
            return false;
        /* It may have been moved back since. */
        store->hidden.of_ns[tier] = MIN(store->hidden.of_ns[tier], view->horizons.of_ns[tier]);
    }
    store->hidden.of_ns[TIER_DAY] = store->hidden.of_ns[TIER_HOUR];
    if (now.since_boot_ns < store->hidden_since_ns + SETTLING_SECONDS * NS_PER_SECOND)
        return true;
    bool dropped = drop_everywhere(view, error);
    int64_t horizon_ns = store->hidden.of_ns[TIER_DAY];
    if (dropped && horizon_ns != store->guests_dropped_ns) {
        bool left = false;
        dropped = drop_guests(view, horizon_ns, &left, error);
        store->guests_dropped_ns = dropped && !left ? horizon_ns : 0;
    }
    store->hidden = view->horizons;
    store->hidden_since_ns = now.since_boot_ns;
    return dropped;
}
