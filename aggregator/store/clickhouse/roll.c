/* Rolls fresh seconds up, round after round, for the hosts of this aggregator's slots.
 *
 * A rollup only grows at its end, and the longer version replaces the shorter. So if two
 * aggregators roll one host at once, at worst their new rollups overlap. Readers then take one, the
 * next round withdraws the other, and what that leaves uncovered is fresh again.
 *
 * The mark `rolled` spares everybody a look at old seconds. It passes a moment only when rounds
 * have found nothing older to roll for SETTLING_SECONDS. A merge may put an earlier copy from the
 * same partition in a fresh second's place, so the last of those rounds looks at whole partitions.
 *
 * Listing a host's rows costs ClickHouse far more than a digest of them. So a host that had nothing
 * to roll is passed over until its due seconds change, but for the first and last of those rounds.
 */
#include <errno.h>
#include <inttypes.h>
#include <sys/param.h>

#include "aggregator/store/clickhouse/parts.h"
#include "aggregator/store/roller.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/model/message.h"
#include "common/stream/reader.h"

enum { HOSTS_AT_ONCE = 32, HOST_BYTES = 4 << 20, ROW_OVERHEAD_BYTES = 4 << 10 };

/* A round that finds nothing still takes time, so it is followed by a rest some times as long.
 * Until the next minute is due only late data can come, so rests also grow while none does. */
enum { REST_FACTOR = 10 };
#define LONGEST_REST_NS (15 * NS_PER_SECOND)
/* A second that was stored while the clock was so far ahead would hold the mark back till then. */
#define FAR_AHEAD_NS (2 * NS_PER_DAY)

struct job {
    unsigned tiers;          /* bit N: tier N lacks these seconds */
    struct listed **seconds; /* a growable array */
    uint64_t bytes;
};

struct batch {
    struct store_view *view;
    struct listing listing;
    struct listed *rows[TIER_COUNT]; /* chosen, tier by tier */
    struct job jobs[HOSTS_AT_ONCE];  /* numbered as the listing's hosts */
    struct listed **to_fetch;
    struct writer writer;

    /* While one host is rolled. */
    const struct listed *second;
    struct roller roller;
    struct stream_reader neighbour;
    struct stream_item item;
    struct block_codec codec;
};

static void batch_clear(struct batch *batch)
{
    listing_clear(&batch->listing);
    for (enum tier tier = TIER_SECOND; tier < TIER_COUNT; tier++)
        arrfree(batch->rows[tier]);
    for (size_t index = 0; index < HOSTS_AT_ONCE; index++)
        arrfree(batch->jobs[index].seconds);
    arrfree(batch->to_fetch);
    writer_clear(&batch->writer);
    stream_reader_clear(&batch->neighbour);
    block_codec_clear(&batch->codec);
}

static struct listed *find_predecessor(const struct batch *batch, enum tier tier, uint32_t host,
                                       uint64_t run, uint64_t sequence)
{
    struct block_extent before = {run, sequence - 1, .last = sequence - 1};
    struct listed *row = sequence ? cover_find(batch->rows[tier], host, &before) : NULL;
    return row && !row->is_part && row->extent.last == before.last ? row : NULL;
}

/* Whether chosen rows have any of a row's numbers. To a firm row, only firm ones count. */
static bool is_covered(const struct listed *rows, const struct listed *row)
{
    for (uint64_t first = row->extent.first; first <= row->extent.last;) {
        struct block_extent numbers = {row->extent.run, first, .last = row->extent.last};
        const struct listed *cover = cover_find(rows, row->host, &numbers);
        if (cover && (cover->is_firm || !row->is_firm))
            return true;
        first = numbers.last + 1;
    }
    return false;
}

/* Into parts that each tier has either all or nothing of. */
static void split_gaps(struct batch *batch)
{
    struct listed *parts = NULL;
    array_each(row, batch->rows[TIER_SECOND])
        for (uint64_t first = row->extent.first; first <= row->extent.last;) {
            struct block_extent numbers = {row->extent.run, first, .last = row->extent.last};
            for (enum tier tier = TIER_MINUTE; !row->is_firm && tier < TIER_COUNT; tier++)
                cover_find(batch->rows[tier], row->host, &numbers);
            arrput(parts, cover_cut(row, &numbers));
            first = numbers.last + 1;
        }
    arrfree(batch->rows[TIER_SECOND]);
    batch->rows[TIER_SECOND] = parts;
}

static bool list_batch(struct batch *batch, struct round *round, size_t most_hosts,
                       struct error *error)
{
    const char *hosts[HOSTS_AT_ONCE];
    struct segment segments[TIER_COUNT] = {{TIER_SECOND, true, 0, INT64_MAX}};
    struct store_scan scan = {hosts, .segments = segments, .segment_count = 1};
    struct listing *listing = &batch->listing;
    while (scan.host_count < most_hosts && round->done < intern_table_size(&round->hosts))
        hosts[scan.host_count++] = intern_table_key(&round->hosts, round->done++);
    if (!listing_read(listing, batch->view, &scan, round->since, error))
        return false;

    int64_t first_ns = INT64_MAX;
    int64_t last_ns = 0;
    array_each(row, listing->rows) {
        first_ns = MIN(first_ns, row->extent.start_ns);
        last_ns = MAX(last_ns, row->extent.end_ns);
    }
    for (enum tier tier = TIER_MINUTE; tier < TIER_COUNT; tier++)
        segments[tier - 1] = (struct segment){tier, false, tier_floor(tier, first_ns),
                                              tier_ceiling(tier, last_ns + 1)};
    scan.segment_count = arrlen(listing->rows) ? TIER_COUNT - 1 : 0;
    if (!listing_read(listing, batch->view, &scan, round->since, error))
        return false;
    if (intern_table_size(&listing->hosts) > HOSTS_AT_ONCE)
        return FAIL(error, "ClickHouse lists hosts that were not asked for");

    SCOPED(scoped_array) struct listed *overlapping = NULL;
    array_each(row, listing->rows)
        arrput(batch->rows[row->tier], *row);
    for (enum tier tier = TIER_SECOND; tier < TIER_COUNT; tier++)
        cover_choose(&batch->rows[tier], tier ? &overlapping : NULL);
    split_gaps(batch);
    array_each(row, overlapping)
        writer_withdraw(&batch->writer, intern_table_key(&listing->hosts, row->host), row);
    return true;
}

static unsigned tiers_that_lack(const struct batch *batch, const struct listed *second)
{
    unsigned tiers = 0;
    for (enum tier tier = TIER_MINUTE; tier < TIER_COUNT; tier++)
        if (listed_middle_ns(second) >= batch->view->horizons.of_ns[tier] &&
            !is_covered(batch->rows[tier], second))
            tiers |= 1U << tier;
    return tiers;
}

/* Tiers differ in what they lack only at a horizon, or after an INSERT that was done in part. */
static void plan_jobs(struct batch *batch, struct round *round)
{
    array_each(second, batch->rows[TIER_SECOND]) {
        unsigned tiers = tiers_that_lack(batch, second);
        if (tiers)
            round->clean = MIN(round->clean, second->written);
        int64_t early_ns = second->extent.end_ns - round->due_ns;
        if (!tiers || (early_ns > 0 && early_ns < FAR_AHEAD_NS))
            continue;
        struct job *job = &batch->jobs[second->host];
        if (job->seconds && (job->tiers != tiers || job->bytes >= HOST_BYTES)) {
            round->has_left_some = true;
            continue;
        }
        job->tiers = tiers;
        job->bytes += second->bytes + ROW_OVERHEAD_BYTES;
        arrput(job->seconds, second);
        arrput(batch->to_fetch, second);
        for (enum tier tier = TIER_MINUTE; tier < TIER_COUNT; tier++) {
            struct listed *before = find_predecessor(batch, tier, second->host, second->extent.run,
                                                     second->extent.first);
            if (before && tiers & 1U << tier)
                arrput(batch->to_fetch, before);
        }
    }
}

static bool find_neighbour(void *context, enum tier tier, const struct interval *interval,
                           enum side side, struct neighbour *found)
{
    struct batch *batch = context;
    const struct listed *row =
        find_predecessor(batch, tier, batch->second->host, interval->run, interval->sequence);
    struct bytes stream;
    struct error error;
    if (side != SIDE_BEFORE || !row || !block_unpack(&batch->codec, row->fetched, &stream, &error))
        return false;
    stream_reader_clear(&batch->neighbour);
    stream_feed(&batch->neighbour, stream);
    do {
        if (!stream_read(&batch->neighbour, &batch->item, &error))
            return false;
    } while (batch->item.kind == STREAM_RECORD);
    *found = (struct neighbour){(int64_t)row->id, row->imported, &batch->item.interval};
    return batch->item.kind == STREAM_INTERVAL;
}

static bool add_second(void *context, const struct interval *interval, struct error *error)
{
    (void)error;
    struct batch *batch = context;
    roller_add(&batch->roller, interval, batch->second->imported);
    return true;
}

struct output {
    struct writer *writer;
    struct filing filing;
};

static bool write_rollup(void *context, const struct interval *interval, struct error *error)
{
    const struct output *output = context;
    return writer_add(output->writer, interval, output->filing, error);
}

/* A gap that stands for damaged seconds is as firm as they are, or they would be rolled for ever.
 */
static bool write_stored_rollup(struct batch *batch, uint32_t host,
                                const struct stored_rollup *stored_rollup, struct error *error)
{
    struct listed row = {host, stored_rollup->tier, stored_rollup->extent, .is_rollup = true,
                         .is_firm = true};
    bool is_firm = is_covered(batch->rows[TIER_SECOND], &row) ||
                   is_covered(batch->rows[stored_rollup->tier], &row);
    struct output output = {&batch->writer,
                            {stored_rollup->tier, stored_rollup->imported, is_firm}};
    SCOPED(scoped_message) Wire__Cast *cast = cast_unpack(buffer_bytes(stored_rollup->cast), error);
    SCOPED(stored_rollup_reader_clear) struct stored_rollup_reader reader = {0};
    if (cast && stored_rollup_read_whole(&reader, cast, stored_rollup, error))
        return write_rollup(&output, &reader.interval, error);
    return visit_as_damaged(intern_table_key(&batch->listing.hosts, host), &row, write_rollup,
                            &output, error);
}

static bool do_job(struct batch *batch, const struct job *job, struct error *error)
{
    int64_t horizons_ns[TIER_COUNT];
    for (enum tier tier = TIER_SECOND; tier < TIER_COUNT; tier++)
        horizons_ns[tier] = job->tiers & 1U << tier ? 0 : INT64_MAX;
    batch->roller =
        (struct roller){horizons_ns, find_neighbour, batch, .columns = batch->view->columns};
    bool done = true;
    for (size_t index = 0; done && index < arrlenu(job->seconds); index++) {
        batch->second = job->seconds[index];
        done = visit_packed(&batch->listing, batch->view, batch->second, add_second, batch, error);
    }
    roller_finish(&batch->roller);
    array_each(stored_rollup, batch->roller.stored_rollups)
        done = done && write_stored_rollup(batch, batch->second->host, stored_rollup, error);
    roller_clear(&batch->roller);
    batch->roller = (struct roller){0};
    return done;
}

/* A host that was rolled is listed once more, in case another aggregator has rolled it too. */
static void note_settled(const struct batch *batch, struct round *round, uint32_t first)
{
    for (uint32_t index = first; index < round->done; index++) {
        const char *name = intern_table_key(&round->hosts, index);
        uint32_t host = intern_table_find(&batch->listing.hosts, name, strlen(name));
        if (host != INTERN_TABLE_MISSING && batch->jobs[host].seconds)
            round->busy_ns = clock_monotonic_ns();
        else
            intern_table_add(&round->settled, &round->digests[index], sizeof *round->digests);
    }
}

static bool roll_batch(struct store_view *view, struct round *round, struct error *error)
{
    SCOPED(batch_clear) struct batch batch = {view, .writer.view = view};
    SCOPED(reply_clear) struct reply reply = {0};
    uint32_t first = round->done;
    if (!list_batch(&batch, round, HOSTS_AT_ONCE, error)) {
        if (error->code != E2BIG)
            return false;
        /* Backlogs that are too long to list together are taken one by one. */
        round->done = first;
        listing_clear(&batch.listing);
        if (!list_batch(&batch, round, 1, error))
            return false;
    }
    plan_jobs(&batch, round);
    if (!listing_fetch(&batch.listing, view, NULL, batch.to_fetch, "packed", &reply, error)) {
        round->has_left_some = true;
        return error->code == EAGAIN;
    }
    for (size_t index = 0; index < HOSTS_AT_ONCE; index++)
        if (!do_job(&batch, &batch.jobs[index], error))
            return false;
    if (!writer_flush(&batch.writer, error) || !reshard_withdraw(view, &batch.listing, error))
        return false;
    note_settled(&batch, round, first);
    return true;
}

/* A replica that is behind may yet get old seconds, so the watch then starts over. */
static bool may_mark(struct store_view *view, struct round *round)
{
    if (round->began < round->watched + SETTLING_SECONDS)
        return false;
    struct statement probe = {"SELECT id FROM intervals WHERE tier = 'second' AND shelf = 0",
                              .parameters = ONLY_CURRENT_REPLICAS};
    struct error error;
    if (client_run(&view->client, &probe, NULL, &error))
        return true;
    log_warning("seconds are kept until a replica of every shard is up to date: %s", error.message);
    round->watched = round->clean = round->began;
    return false;
}

static bool find_unsettled(struct store_view *view, struct round *round, uint32_t since,
                           struct error *error)
{
    SCOPED(scoped_free) char *slots = NULL;
    for (int slot = 0; slot < SLOTS; slot++)
        if (round->slots[slot])
            text_join(&slots, ",", "%d", slot);
    SCOPED(reply_clear) struct reply reply = {0};
    if (!client_ask(&view->client, &reply, error,
                    "SELECT host, cityHash64(host, sumIf(id, start_ns <= %" PRId64
                    " OR end_ns >= %" PRId64 ")) FROM intervals WHERE tier = 'second'"
                    " AND shelf >= %" PRIu32 " AND written >= %" PRIu32
                    " AND cityHash64(host) %% %d IN (%s) GROUP BY host",
                    round->due_ns, round->due_ns + FAR_AHEAD_NS, partition_of(TIER_SECOND, since),
                    since, SLOTS, slots))
        return false;
    while (reply_has_more(&reply)) {
        const char *host = take_text(&reply);
        uint64_t digest = take_number(&reply, 8);
        if (!intern_table_has(&round->settled, &digest, sizeof digest) &&
            intern_table_add_text(&round->hosts, host) == arrlenu(round->digests))
            arrput(round->digests, digest);
    }
    return reply_check(&reply, error);
}

static bool begin_round(struct store_view *view, struct round *round, int64_t due_ns,
                        struct error *error)
{
    if (!view_refresh(view, error))
        return false;
    round->began = view->began;
    round->began_ns = view->began_ns;
    round->has_left_some = false;
    if (!round->watched || round->watched > round->began || round->generation != view->generation)
        round->watched = round->clean = round->began;
    round->generation = view->generation;
    uint32_t since = view_rolled(view, round->slots);
    bool is_last = may_mark(view, round);
    if (is_last)
        since = partition_of(TIER_SECOND, since);
    if (is_last || round->watched == round->began || round->due_ns != due_ns)
        intern_table_clear(&round->settled);
    round->due_ns = due_ns;
    for (int slot = 0; slot < SLOTS; slot++)
        round->since[slot] = since;
    return find_unsettled(view, round, since, error);
}

static bool end_round(struct store_view *view, struct round *round, struct error *error)
{
    uint64_t now_ns = clock_monotonic_ns();
    uint64_t rest_ns = MIN(REST_FACTOR * (now_ns - round->began_ns), (uint64_t)LONGEST_REST_NS);
    uint64_t idle_ns = MIN((now_ns - round->busy_ns) / 2, (uint64_t)LONGEST_REST_NS);
    round->next_ns = round->has_left_some ? 0 : now_ns + rest_ns;
    round->idle_until_ns = round->has_left_some ? 0 : now_ns + idle_ns;
    if (!may_mark(view, round))
        return true;
    SCOPED(scoped_array) uint8_t *marks = NULL;
    for (int slot = 0; slot < SLOTS; slot++)
        if (round->slots[slot])
            put_timed_mark(&marks, "rolled", view->generation, slot, round->clean);
    round->watched = 0;
    return marks_raise(view, marks, error);
}

static void abandon_round(struct round *round)
{
    intern_table_clear(&round->hosts);
    arrfree(round->digests);
    round->done = 0;
}

void round_clear(struct round *round)
{
    abandon_round(round);
    intern_table_clear(&round->settled);
}

static bool is_resting(const struct round *round, int64_t due_ns)
{
    uint64_t now_ns = clock_monotonic_ns();
    return now_ns < round->next_ns || (now_ns < round->idle_until_ns && round->due_ns == due_ns);
}

bool clickhouse_roll(struct store *store, struct store_view *view, int64_t now_ns, bool *more,
                     struct error *error)
{
    struct round *round = &store->round;
    bool slots[SLOTS];
    find_own_slots(store, slots);
    if (memcmp(slots, round->slots, sizeof slots) != 0) {
        round_clear(round);
        *round = (struct round){.busy_ns = clock_monotonic_ns()};
        memcpy(round->slots, slots, sizeof slots);
    }
    *more = false;
    int64_t due_ns = roller_due_ns(now_ns);
    if (!memchr(slots, true, sizeof slots) || (!round->done && is_resting(round, due_ns)))
        return true;
    bool done = (round->done || begin_round(view, round, due_ns, error)) &&
                (!intern_table_size(&round->hosts) || roll_batch(view, round, error));
    *more = done && round->done < intern_table_size(&round->hosts);
    if (*more)
        return true;
    abandon_round(round);
    done = done && end_round(view, round, error);
    *more = done && round->has_left_some;
    return done;
}
