#include "tests/fuzz/downstream.h"

#include "aggregator/query/answer.h"
#include "aggregator/recent/digest.h"
#include "common/base/clock.h"
#include "common/model/message.h"
#include "tests/fuzz/target.h"

enum { MOST_INTERVALS = 32 };

#define LIST(message, field, ...)                                                                  \
    static char *message##_##field[] = {__VA_ARGS__};                                              \
    (message).field = message##_##field;                                                           \
    (message).n_##field = LENGTH(message##_##field)

static bool discard(void *context, struct bytes part, struct error *error)
{
    (void)context, (void)part, (void)error;
    return true;
}

static void add_query(struct downstream *downstream, const Wire__Query *request)
{
    struct error error;
    struct query *query = query_new(request, downstream->now_ns, &error);
    REQUIRE(query);
    query_set_sink(query, (struct recording_sink){discard, NULL});
    arrput(downstream->queries, query);
}

/* Like `top` and `guest`, and like `history` and `capacity`. */
static void start_queries(struct downstream *downstream)
{
    Wire__Selection guests = WIRE__SELECTION__INIT;
    LIST(guests, by, "guest");
    guests.series_seconds = 5;
    guests.leading_key = guests.ledger = guests.facts = guests.peaks = true;
    Wire__Selection keys = WIRE__SELECTION__INIT;
    LIST(keys, by, "vcpu", "key", "class", "cpu");
    keys.event = downstream->event;
    Wire__Query present = WIRE__QUERY__INIT;
    present.tables = (Wire__Selection *[]){&guests, &keys};
    present.n_tables = 2;
    present.totals = present.marks = present.recording = true;
    add_query(downstream, &present);

    present.marks = present.recording = false;
    add_query(downstream, &present);

    Wire__Selection hosts = WIRE__SELECTION__INIT;
    LIST(hosts, by, "host");
    LIST(hosts, metrics, "rate", "p99_ns", "wait_share", "peak_rate");
    hosts.load = hosts.facts = true;
    Wire__Query past = WIRE__QUERY__INIT;
    past.tables = (Wire__Selection *[]){&hosts};
    past.n_tables = 1;
    past.step_ns = tier_kinds[TIER_HOUR].length_ns;
    past.default_span_ns = 3 * past.step_ns;
    add_query(downstream, &past);
}

static void join_answer(void *pieces, const Wire__Record *record)
{
    struct error error;
    SCOPED(scoped_message) Wire__Answer *answer = NULL;
    REQUIRE(answer_join(pieces, record->answer, &answer, &error));
}

void answer_and_free(struct query *query)
{
    struct error error;
    SCOPED(scoped_message) Wire__Answer *answer = query_finish(query, &error);
    SCOPED(scoped_array) uint8_t *pieces = NULL;
    if (answer)
        answer_split(answer, join_answer, &pieces);
    query_free(query);
}

static void feed_queries(struct downstream *downstream, const struct interval *interval)
{
    if (!downstream->queries)
        start_queries(downstream);
    struct error error;
    array_each(query, downstream->queries)
        if (*query && !query_add(*query, interval, &error)) {
            query_free(*query);
            *query = NULL;
        }
}

static void finish_queries(struct downstream *downstream)
{
    array_each(query, downstream->queries)
        if (*query)
            answer_and_free(*query);
    arrfree(downstream->queries);
}

static bool count_interval(void *count, const struct interval *interval, struct error *error)
{
    (void)interval, (void)error;
    ++*(size_t *)count;
    return true;
}

/* A block that did not read would fail every query that met it. */
static void store_block(const struct interval *interval)
{
    SCOPED(block_clear) struct block block = {0};
    block_add(&block, interval);
    size_t count = 0;
    struct error error;
    REQUIRE(block_walk(buffer_bytes(block.stream.output), count_interval, &count, &error));
    REQUIRE(count == 1);
}

static bool find_nothing(void *context, enum tier tier, const struct interval *interval,
                         enum side side, struct neighbour *found)
{
    (void)context, (void)tier, (void)interval, (void)side, (void)found;
    return false;
}

/* A digest of the interval and a copy that follows it, for a query like that of `top`. */
static void query_digest(struct downstream *downstream, const struct interval *interval)
{
    struct error error;
    const struct contents *contents = columns_unpack(downstream->roller.columns, interval, &error);
    struct digest *pair[] = {digest_new(interval, contents, NULL),
                             digest_new(interval, contents, NULL)};
    if (!pair[0])
        return;
    pair[1]->head.sequence++;
    pair[1]->beats[0].start_ns = pair[1]->head.start_ns = interval_end_ns(interval);
    pair[0]->cast = cast_adopt(pair[0]->cast, NULL, -1);
    pair[1]->cast = cast_adopt(pair[1]->cast, pair[0]->cast, -2);
    struct digest *sum = digests_sum(pair, digests_summable(pair, LENGTH(pair)));

    Wire__Selection guests = WIRE__SELECTION__INIT;
    LIST(guests, by, "guest");
    guests.series_seconds = 5;
    guests.limit = 1;
    guests.leading_key = guests.ledger = guests.facts = true;
    Wire__Query request = WIRE__QUERY__INIT;
    request.tables = (Wire__Selection *[]){&guests};
    request.n_tables = 1;
    request.totals = true;
    struct query *query = query_new(&request, interval_end_ns(&sum->head), &error);
    SCOPED(digest_show_clear) struct digest_show show = {0};
    REQUIRE(query && query_add_digest(query, digest_show(&show, sum), &error));
    answer_and_free(query);
    digest_release(sum);
    digest_release(pair[0]);
    digest_release(pair[1]);
}

bool downstream_add(void *context, const struct interval *interval, struct error *error)
{
    /* Hours are made as days are. */
    static const int64_t horizons_ns[TIER_COUNT] = {[TIER_HOUR] = INT64_MAX};
    struct downstream *downstream = context;
    if (!downstream->intervals++) {
        downstream->now_ns = interval_end_ns(interval) + 2 * NS_PER_SECOND;
        downstream->event = interval->columns.size % EVENT_COUNT;
        downstream->roller = (struct roller){
            .horizons_ns = horizons_ns, .find = find_nothing, .columns = columns_new()};
    }
    feed_queries(downstream, interval);
    struct interval measured = interval->pulses ? interval_pulse(interval, 0) : *interval;
    query_digest(downstream, &measured);
    store_block(interval);
    roller_add(&downstream->roller, interval, false);
    return downstream->intervals < MOST_INTERVALS || FAIL(error, "that is enough");
}

static void query_stored_rollup(struct downstream *downstream,
                                const struct stored_rollup *stored_rollup)
{
    struct error error;
    SCOPED(scoped_message)
    Wire__Cast *cast = cast_unpack(buffer_bytes(stored_rollup->cast), &error);
    SCOPED(stored_rollup_reader_clear) struct stored_rollup_reader reader = {0};
    REQUIRE(cast && stored_rollup_read_summary(&reader, cast,
                                               buffer_bytes(stored_rollup->layers[0]), &error));
    for (enum depth depth = DEPTH_GUESTS; depth <= DEPTH_DETAIL; depth++)
        REQUIRE(stored_rollup_read_layer(&reader, depth, buffer_bytes(stored_rollup->layers[depth]),
                                         &error));
    feed_queries(downstream, &reader.interval);
    store_block(&reader.interval);
}

void downstream_finish(struct downstream *downstream)
{
    if (!downstream->intervals)
        return;
    finish_queries(downstream);
    roller_finish(&downstream->roller);
    array_each(stored_rollup, downstream->roller.stored_rollups)
        query_stored_rollup(downstream, stored_rollup);
    finish_queries(downstream);
    columns_free(downstream->roller.columns);
    roller_clear(&downstream->roller);
}
