/* Copies another archive in, tier by tier. The seconds come last, so that an aggregator that is
 * running finds only those fresh that were so before. */
#include <inttypes.h>
#include <sys/param.h>

#include "aggregator/store/clickhouse/parts.h"
#include "common/base/log.h"

struct mover {
    struct writer writer;
    struct store_view *from;
    const struct stored_host *host;
    enum tier tier;
    uint64_t counts[TIER_COUNT];
};

static bool is_named(void *name, const char *host)
{
    return strcmp(name, host) == 0;
}

static bool go_on(void *context, double done, struct error *error)
{
    (void)context, (void)done, (void)error;
    return true;
}

static bool copy_interval(void *context, const struct interval *interval, struct error *error)
{
    struct mover *mover = context;
    mover->counts[mover->tier]++;
    /* The gap that stands in for a damaged rollup must stay one of its tier. */
    struct interval copy = *interval;
    if (mover->tier && !copy.rolled.tier)
        copy.rolled = (struct rolled){mover->tier, .longest_ns = copy.duration_ns};
    return writer_add(&mover->writer, &copy,
                      (struct filing){mover->tier, .imported = !mover->host->has_agent}, error);
}

/* The horizons stay the host's own, so that they hide nothing of the other hosts. Hours and days
 * need none: before theirs, there is nothing coarser to read instead. */
static bool copy_tier(struct mover *mover, struct horizons horizons, struct error *error)
{
    char *name = mover->host->facts->name;
    if (!store_view_narrow(mover->from, is_named, name, &horizons, error))
        return false;
    if (mover->tier <= TIER_MINUTE && horizons.of_ns[mover->tier] > 0)
        writer_note_horizon(&mover->writer, name, mover->tier, horizons.of_ns[mover->tier]);
    const struct segment segments[] = {{mover->tier, false, horizons.of_ns[mover->tier], INT64_MAX},
                                       {TIER_SECOND, true, 0, INT64_MAX}};
    struct store_scan scan = {(const char *const *)&mover->host->facts->name,
                              1,
                              segments,
                              mover->tier ? 1 : 2,
                              .visit = copy_interval,
                              .may_go_on = go_on,
                              .context = mover};
    return store_view_scan(mover->from, &scan, error);
}

/* What an agent had sent to both would be in rollups of both, which cannot be taken apart. */
static bool check_hosts(const struct stored_host *moved, const struct stored_host *present,
                        struct error *error)
{
    const struct stored_host *other = present;
    array_each(host, moved) {
        while (other < present + arrlen(present) &&
               strcmp(other->facts->name, host->facts->name) < 0)
            other++;
        if (other < present + arrlen(present) &&
            strcmp(other->facts->name, host->facts->name) == 0 &&
            (other->first_ns != host->first_ns || other->last_ns != host->last_ns))
            return FAIL(error,
                        "ClickHouse has other data of host %s already; an archive must move in "
                        "before its agents do, so name a new database",
                        host->facts->name);
    }
    return true;
}

static bool move(struct mover *mover, struct error *error)
{
    struct store_view *view = mover->writer.view;
    struct horizons horizons;
    const struct stored_host *hosts;
    const struct stored_host *present;
    if (!store_view_begin(mover->from, &horizons, error) ||
        !store_view_hosts(mover->from, NULL, &hosts, error) || !view_refresh(view, error) ||
        !store_view_hosts(view, NULL, &present, error) ||
        (present && !check_hosts(hosts, present, error)))
        return false;
    array_each(host, hosts)
        writer_note_host(&mover->writer, host);
    if (!store_view_guests(mover->from, NULL, writer_note_guest, &mover->writer, error))
        return false;
    for (mover->tier = TIER_COUNT; mover->tier-- > TIER_SECOND;) {
        array_each(host, hosts) {
            mover->host = host;
            if (!copy_tier(mover, horizons, error))
                return false;
        }
        if (!writer_flush(&mover->writer, error))
            return false;
        log_line("copied the %ss of %zu hosts: %" PRIu64 " intervals", tier_kinds[mover->tier].name,
                 arrlenu(hosts), mover->counts[mover->tier]);
    }
    return true;
}

bool clickhouse_move_in(struct store *store, struct store *from, struct error *error)
{
    struct mover mover = {{.view = store->committing}, .from = store_view_open(from, error)};
    bool moved = mover.from && move(&mover, error);
    store_view_close(mover.from);
    writer_clear(&mover.writer);
    return moved;
}
