/* Compares the digests with the archive and the live pulses, wherever they claim to be whole. */
#include <inttypes.h>
#include <string.h>

#include "aggregator/recent/live.h"
#include "aggregator/recent/recent.h"
#include "tests/sim/world.h"

struct sums {
    uint64_t exits;
    uint64_t declared;
};

struct archive_sums {
    struct sums sums;
    struct columns *columns;
    int64_t since_ns;
    struct intern_table seen;
};

static void add(struct sums *sums, const struct interval *interval, const struct row *rows)
{
    array_each(row, rows)
        sums->exits += row->measure.count;
    for (size_t index = 0; index < interval->gap_count; index++)
        sums->declared += interval->gaps[index]->count;
}

static bool add_digests(struct sums *sums, struct recent *recent, const char *host,
                        int64_t since_ns)
{
    SCOPED(digests_release) struct digest **digests = NULL;
    SCOPED(digest_show_clear) struct digest_show show = {0};
    bool is_whole = recent_take(recent, host, since_ns, INT64_MAX, &digests);
    for (size_t next = 0, count; is_whole && next < arrlenu(digests); next += count) {
        count = digests_summable(digests + next, arrlenu(digests) - next);
        struct digest *sum = digests_sum(digests + next, count);
        const struct digest_view *view = digest_show(&show, sum);
        add(sums, &view->interval, view->contents.rows);
        digest_release(sum);
    }
    return is_whole;
}

static bool add_one(struct archive_sums *stored, const struct interval *interval,
                    struct error *error)
{
    uint64_t identity[] = {interval->run, interval->sequence};
    uint32_t fresh = intern_table_size(&stored->seen);
    if (intern_table_add(&stored->seen, identity, sizeof identity) != fresh ||
        interval_middle_ns(interval) < stored->since_ns)
        return true;
    const struct contents *contents = columns_unpack(stored->columns, interval, error);
    if (contents)
        add(&stored->sums, interval, contents->rows);
    return contents;
}

static bool add_interval(void *stored, const struct interval *interval, struct error *error)
{
    for (size_t index = 0; index < interval_pulse_count(interval); index++) {
        struct interval pulse = interval_pulse(interval, index);
        if (!add_one(stored, &pulse, error))
            return false;
    }
    return interval->pulses || add_one(stored, interval, error);
}

static bool compare(struct centre *centre, const char *host, int64_t since_ns, struct error *error)
{
    struct sums digested = {0};
    if (!add_digests(&digested, centre->intake.recent, host, since_ns))
        return true;

    struct archive_sums stored = {.columns = centre->columns, .since_ns = since_ns};
    const struct segment segments[] = {{TIER_SECOND, false, since_ns, INT64_MAX},
                                       {TIER_SECOND, true, since_ns, INT64_MAX}};
    struct store_scan scan = {.hosts = &host,
                              .host_count = 1,
                              .segments = segments,
                              .segment_count = LENGTH(segments),
                              .visit = add_interval,
                              .may_go_on = audit_goes_on,
                              .context = &stored,
                              .first_edge_ns = since_ns};
    struct horizons horizons;
    bool read = store_view_begin(centre->view, &horizons, error) &&
                store_view_scan(centre->view, &scan, error);
    store_view_end(centre->view);
    SCOPED(live_view_close) struct live_view pulses = {0};
    live_view_open(&pulses, centre->intake.live);
    array_each(entry, pulses.entries)
        read = read && (strcmp(entry->host, host) != 0 ||
                        live_view_walk(&pulses, entry, add_interval, &stored, error));
    intern_table_clear(&stored.seen);
    if (!read || horizons.of_ns[TIER_SECOND] > since_ns)
        return read;
    return (digested.exits == stored.sums.exits && digested.declared == stored.sums.declared) ||
           FAIL(error,
                "%" PRIu64 " exits and %" PRIu64 " intervals in gaps, in place of %" PRIu64
                " and %" PRIu64,
                digested.exits, digested.declared, stored.sums.exits, stored.sums.declared);
}

void audit_digests(struct world *world)
{
    struct centre *centre = &world->centre;
    /* They are told of a batch only once it is settled. */
    if (!centre->intake.recent || centre->intake.batch)
        return;
    int64_t now_ns = world_wall_ns(world, &centre->node);
    struct error error;
    array_each(host, world->hosts)
        for (int64_t ago_ns = 0; ago_ns <= RECENT_SPAN_NS; ago_ns += 2 * RECENT_GRAIN_NS)
            if (!compare(centre, host->node.name, now_ns - now_ns % RECENT_GRAIN_NS - ago_ns,
                         &error))
                world_fail(world, "%s, in the digests: %s", host->node.name, error.message);
}
