/* Has ClickHouse group the intervals' rows and merge their histograms, as grain.h allows.
 *
 * Intervals that a query treats alike are a bundle, and all their rows of one key come back as one.
 * It has counts and times for each place: an interval that stands alone, or the one that takes
 * those of all the others. */
#include <inttypes.h>
#include <sys/param.h>

#include "aggregator/store/clickhouse/parts.h"
#include "common/base/text.h"

struct bundle {
    uint32_t first;  /* the indexes of two of its intervals */
    uint32_t common; /* or NONE, if all stand alone */
    struct intern_table key_numbers;
    const char **keys;
};

struct place {
    uint32_t bundle;
    struct row *rows;
    struct row *host_rows;
};

static int64_t step_of(const struct grain *grain, const struct listed *row)
{
    return grain->step_ns ? (listed_middle_ns(row) - grain->step_origin_ns) / grain->step_ns : 0;
}

/* For each row, when the last interval of its host and step ends. The caller frees the array. */
static int64_t *find_ends(const struct grain *grain, struct listed *const *rows)
{
    SCOPED(intern_table_clear) struct intern_table steps = {0};
    SCOPED(scoped_free) int64_t *latest_ns = memory_zeroed(arrlenu(rows) + 1, sizeof *latest_ns);
    int64_t *found = memory_zeroed(arrlenu(rows) + 1, sizeof *found);
    for (size_t index = 0; index < arrlenu(rows); index++) {
        int64_t key[] = {rows[index]->host, step_of(grain, rows[index])};
        found[index] = intern_table_add(&steps, key, sizeof key);
        if (rows[index]->extent.measured)
            latest_ns[found[index]] = MAX(latest_ns[found[index]], rows[index]->extent.end_ns);
    }
    for (size_t index = 0; index < arrlenu(rows); index++)
        found[index] = latest_ns[found[index]];
    return found;
}

static void make_bundles(struct sums *sums, const struct listing *listing,
                         const struct grain *grain, struct listed *const *rows,
                         struct choice *choice)
{
    SCOPED(intern_table_clear) struct intern_table numbers = {0};
    SCOPED(scoped_free) int64_t *ends_ns = find_ends(grain, rows);
    for (uint32_t index = 0; index < arrlenu(rows); index++) {
        const struct listed *row = rows[index];
        uint64_t key[] = {row->host, row->facts_hash, step_of(grain, row)};
        uint32_t number = intern_table_add(&numbers, key, sizeof key);
        if (number == arrlenu(sums->bundles))
            arrput(sums->bundles, ((struct bundle){index, .common = NONE}));
        struct bundle *bundle = &sums->bundles[number];
        bool is_alone = row->extent.end_ns >= MIN(ends_ns[index], grain->alone_since_ns) ||
                        (grain->are_seconds_alone && !row->is_rollup);
        if (!is_alone && bundle->common == NONE)
            bundle->common = index;
        arrput(sums->places, (struct place){.bundle = number});
        choice_add(choice, listing, row, number, is_alone ? index : bundle->common);
    }
}

#define GROUPS "bundle, event, class, of_host, peer_number, has_key, key"

static char *describe_sums(const struct grain *grain, bool is_ranked)
{
    SCOPED(scoped_free)
    char *names = text_format("event class of_host peer_number has_key key count time_ns cpu_ns"
                              " completed completed_ns min_ns max_ns%s%s%s",
                              grain->tells_guests_apart ? " guest_number" : "",
                              grain->needs_histograms ? " buckets counts" : "",
                              is_ranked ? " incarnation" : "");
    SCOPED(scoped_free) char *measures = schema_measures(names);
    return text_format(
        "SELECT " GROUPS "%s, sum(completed), sum(completed_ns),"
        " minIf(min_ns, completed > 0), maxIf(max_ns, completed > 0)%s,"
        " sumMap([place], [count], [time_ns], [cpu_ns])"
        " FROM intervals ARRAY JOIN %s GLOBAL ALL INNER JOIN"
        " (SELECT wanted_id, bundle, place FROM wanted) AS bundles ON id = wanted_id",
        grain->tells_guests_apart ? ", min(guest_number)" : "",
        grain->needs_histograms ? ", sumMap(buckets, counts)" : "", measures);
}

/* Rows that have only a histogram stay apart, since some tables have no place for them. The guests
 * of a rollup that do not lead come as one of them, since the query pools them all. */
static char *describe_groups(const struct grain *grain, bool is_ranked)
{
    const char *guests = is_ranked
                             ? ", if(is_rollup AND guest_number > 0 AND incarnation GLOBAL NOT IN"
                               " (SELECT leader FROM leaders), -1, guest_number)"
                         : grain->tells_guests_apart ? ", guest_number"
                                                     : "";
    char *events = text_format("%d", EVENT_TALLY);
    for (int event = 0; event < EVENT_COUNT; event++)
        if (grain->events & 1U << event)
            text_append(&events, ", %d", event);
    SCOPED(scoped_free)
    char *summaries = text_format(" AND (of_host = is_rollup OR event = %d)", EVENT_TALLY);
    char *sql = text_format("AND event IN (%s)%s GROUP BY " GROUPS
                            "%s, count = 0 AND time_ns = 0 AND completed = 0",
                            events, grain->needs_only_summaries ? summaries : "", guests);
    free(events);
    return sql;
}

static uint32_t take_key(struct bundle *bundle, struct reply *reply)
{
    bool has_key = take_number(reply, 1);
    const char *text = take_text(reply);
    uint32_t number = has_key ? intern_table_add_text(&bundle->key_numbers, text) : NONE;
    if (number == arrlenu(bundle->keys))
        arrput(bundle->keys, intern_table_key(&bundle->key_numbers, number));
    return number;
}

static void take_histogram(struct histogram *histogram, struct reply *reply)
{
    struct bytes buckets = take_bytes(reply);
    reply->is_malformed |= take_length(reply) != buckets.size;
    for (size_t index = 0; index < buckets.size && !reply->is_malformed; index++) {
        reply->is_malformed = buckets.data[index] >= HISTOGRAM_BUCKETS;
        if (!reply->is_malformed)
            histogram_add(histogram, buckets.data[index], take_number(reply, 8));
    }
}

/* A growable array: the places, then as many counts, times and CPU times. */
static size_t take_figures(uint64_t **figures, struct reply *reply)
{
    array_reset(*figures);
    size_t count = 0;
    for (int column = 0; column < 4; column++) {
        size_t length = take_length(reply);
        reply->is_malformed |= column && length != count;
        for (count = 0; count < length; count++)
            arrput(*figures, take_number(reply, column ? 8 : 4));
    }
    return reply->is_malformed ? 0 : count;
}

/* Returns how many intervals it tells of, if it is a tally. */
static uint64_t take_group(struct sums *sums, const struct grain *grain, struct reply *reply,
                           uint64_t **figures)
{
    uint32_t number = take_number(reply, 4);
    reply->is_malformed |= number >= arrlenu(sums->bundles);
    if (reply->is_malformed)
        return 0;
    struct row row = {.key = {.event = take_number(reply, 1), .vcpu = NONE, .cpu = NONE}};
    row.key.row_class = take_number(reply, 1);
    bool is_of_host = take_number(reply, 1);
    row.key.peer = take_number(reply, 2) - 1;
    row.key.key = take_key(&sums->bundles[number], reply);
    row.key.guest = grain->tells_guests_apart ? take_number(reply, 2) - 1 : NONE;
    row.measure.completed = take_number(reply, 8);
    row.measure.completed_ns = take_number(reply, 8);
    row.measure.min_ns = take_number(reply, 8);
    row.measure.max_ns = take_number(reply, 8);
    if (grain->needs_histograms)
        take_histogram(&row.measure.histogram, reply);

    /* Places that have only zeros are left out. The first takes what belongs to the whole bundle.
     */
    size_t count = take_figures(figures, reply);
    uint64_t tally = 0;
    for (size_t at = 0; at < MAX(count, 1); at++) {
        uint64_t index = count ? (*figures)[at] : sums->bundles[number].first;
        if (count) {
            row.measure.count = (*figures)[count + at];
            row.measure.time_ns = (*figures)[2 * count + at];
            row.measure.cpu_ns = (*figures)[3 * count + at];
        }
        reply->is_malformed |=
            index >= arrlenu(sums->places) || sums->places[index].bundle != number;
        if (reply->is_malformed || row.key.event == EVENT_TALLY) {
            tally += row.measure.count;
            measure_clear(&row.measure);
            continue;
        }
        struct row **rows = is_of_host ? &sums->places[index].host_rows : &sums->places[index].rows;
        arrput(*rows, row);
        row.measure = (struct measure){0};
    }
    return tally;
}

bool sums_fetch(struct sums *sums, const struct listing *listing, struct store_view *view,
                const struct store_scan *scan, struct listed **rows, struct error *error)
{
    SCOPED(choice_clear) struct choice choice = {0};
    make_bundles(sums, listing, scan->grain, rows, &choice);
    bool is_ranked = ranking_is_made(scan->ranking);
    for (uint32_t number = 0; is_ranked && number < intern_table_size(&scan->ranking->leaders);
         number++)
        put_number(&choice.leaders,
                   *(const uint64_t *)intern_table_key(&scan->ranking->leaders, number), 8);
    SCOPED(scoped_free) char *select = describe_sums(scan->grain, is_ranked);
    SCOPED(scoped_free) char *groups = describe_groups(scan->grain, is_ranked);
    SCOPED(reply_clear) struct reply reply = {0};
    if (!choice_run(&choice, view, scan, select, groups, &reply, error))
        return false;
    SCOPED(scoped_array) uint64_t *figures = NULL;
    uint64_t summed = 0;
    while (reply_has_more(&reply))
        summed += take_group(sums, scan->grain, &reply, &figures);
    return reply_check(&reply, error) && (summed == arrlenu(rows) || fail_as_replaced(error));
}

static bool find_runs(struct row *rows, size_t guest_count, struct row_run **runs)
{
    rows_sort(rows);
    rows_find_runs(rows, 0, runs);
    array_each(row, rows)
        if (row->key.guest + 1 > guest_count || row->key.peer + 1 > guest_count)
            return false;
    return true;
}

struct filling {
    const struct place *place;
    const struct bundle *bundle;
    struct columns *columns;
    const struct store_scan *scan;
};

static bool fill_header(void *context, const struct interval *header, struct error *error)
{
    const struct filling *filling = context;
    SCOPED(scoped_array) struct row_run *runs = NULL;
    SCOPED(scoped_array) struct row_run *host_runs = NULL;
    const struct contents *unpacked = columns_unpack(filling->columns, header, error);
    if (!unpacked || !find_runs(filling->place->rows, header->guest_count, &runs) ||
        !find_runs(filling->place->host_rows, header->guest_count, &host_runs))
        return FAIL(error, "an interval of %s is damaged", header->host->name);
    struct contents contents = *unpacked;
    contents.rows = filling->place->rows;
    contents.host_rows = filling->place->host_rows;
    contents.runs = runs;
    contents.host_runs = host_runs;
    struct interval interval = *header;
    interval.keys = filling->bundle->keys;
    interval.key_count = arrlenu(interval.keys);
    interval.contents = &contents;
    interval.is_ranked = filling->scan->ranking && header->rolled.tier;
    return filling->scan->visit(filling->scan->context, &interval, error);
}

bool sums_visit(const struct sums *sums, size_t index, struct store_view *view,
                const struct store_scan *scan, const struct listed *row, struct error *error)
{
    const struct place *place = &sums->places[index];
    return block_walk(row->fetched, fill_header,
                      &(struct filling){place, &sums->bundles[place->bundle], view->columns, scan},
                      error);
}

void sums_clear(struct sums *sums)
{
    array_each(bundle, sums->bundles) {
        intern_table_clear(&bundle->key_numbers);
        arrfree(bundle->keys);
    }
    array_each(place, sums->places)
        contents_clear(&(struct contents){.rows = place->rows, .host_rows = place->host_rows});
    arrfree(sums->bundles);
    arrfree(sums->places);
}
