/* Adds intervals to a query: finds out whether each is wanted and new, unpacks it, and gives it to
 * every table.
 *
 * A detail interval goes in as one, unless the query needs its seconds apart. Then its pulses go in
 * one by one, and it follows them only for the tables that need more than pulses have. For a query
 * that needs detail, it counts where its middle is, pulses and all, so that its counts and times
 * are of the same seconds. For any other, each pulse counts where its own middle is. */
#include <sys/param.h>

#include "aggregator/query/label.h"
#include "aggregator/query/parts.h"

/* A boundary is a moment late. No pulse that is cut by less has its middle on the other side. */
#define LATENESS_NS (25 * NS_PER_MS)

/* Those who name a resolution of seconds want their edges, and can do without some times. */
static bool is_exact(const struct query *query)
{
    uint64_t resolution_ns = query->request->resolution_ns;
    return resolution_ns && resolution_ns < (uint64_t)tier_kinds[TIER_MINUTE].length_ns;
}

static unsigned find_lacking(const struct query *query)
{
    unsigned lacking = 0;
    array_each(table, query->tables)
        lacking |= table->pulses_lack;
    return lacking;
}

bool query_needs_detail(const struct query *query)
{
    unsigned lacking = query->request->recording ? 0 : find_lacking(query);
    return query->request->waits_for_detail ||
           lacking & (is_exact(query) ? MEASURE_COUNT : MEASURE_TIMES);
}

bool query_needs_pulses(const void *context, int64_t start_ns, int64_t end_ns)
{
    const struct query *query = context;
    const struct roster *roster = &query->roster;
    if (query->request->at)
        return !query_needs_detail(query);
    array_each(table, query->tables)
        if (table->selection->series_seconds && end_ns > table->series_start_ns)
            return true;
    start_ns += LATENESS_NS;
    end_ns = MAX(end_ns - LATENESS_NS, start_ns);
    return start_ns < roster->window.start_ns || end_ns > roster->window.end_ns ||
           (roster->steps.length_ns &&
            steps_number(&roster->steps, start_ns) != steps_number(&roster->steps, end_ns));
}

void query_widen(const struct query *query, struct span *wide, struct span asked,
                 const struct interval *interval)
{
    if (!interval->pulses || query_needs_detail(query)) {
        window_widen(wide, query->request, asked, interval);
        return;
    }
    for (size_t index = 0; index < interval_pulse_count(interval); index++) {
        struct interval pulse = interval_pulse(interval, index);
        window_widen(wide, query->request, asked, &pulse);
    }
}

static bool is_in_window(const struct query *query, const struct interval *interval)
{
    struct span window = query->roster.window;
    int64_t middle_ns = interval_middle_ns(interval);
    if (query->request->at)
        return interval->start_ns <= window.start_ns && window.start_ns < interval_end_ns(interval);
    return window.start_ns <= middle_ns && middle_ns < window.end_ns;
}

static bool take_into_window(struct query *query, const struct interval *interval)
{
    int64_t middle_ns = interval_middle_ns(interval);
    if (is_in_window(query, interval))
        return true;
    if (!query->request->at && middle_ns < query->roster.window.start_ns)
        query->passed.start_ns = MAX(query->passed.start_ns, middle_ns);
    else if (!query->request->at)
        query->passed.end_ns = MIN(query->passed.end_ns, middle_ns);
    return false;
}

/* An answer's resolution is that of its first table, and of any history. */
static void note_detail(struct query *query, const struct interval *interval)
{
    if (interval->rolled.tier || !interval_is_sum(interval) || !find_lacking(query))
        return;
    query->detail_resolution_ns = MAX(query->detail_resolution_ns, interval->duration_ns);
    array_each(table, query->tables)
        if (table->is_all_of_detail && (table == query->tables || table->metrics) &&
            !query->request->waits_for_detail)
            query->resolution_ns = MAX(query->resolution_ns, interval->duration_ns);
}

static void note_extent(struct query *query, const struct interval *interval, bool is_digest)
{
    enum tier tier =
        MIN(interval->rolled.tier, query_steps_only_hourly_loads(query) ? TIER_HOUR : TIER_DAY);
    uint64_t bucket_ns = tier && !is_digest ? tier_kinds[tier].length_ns : 0;
    if (interval->probes)
        query->resolution_ns =
            MAX(query->resolution_ns, MAX(bucket_ns, interval_longest_ns(interval)));
    query->extent.start_ns = MIN(query->extent.start_ns, interval->start_ns);
    query->extent.end_ns = MAX(query->extent.end_ns, interval_end_ns(interval));
}

static bool takes_pulses(const struct query *query)
{
    array_each(table, query->tables)
        if (!(table->pulses_lack & MEASURE_COUNT))
            return true;
    return false;
}

/* The delivery comes without contents and guests. */
static bool deliver(struct query *query, struct delivery delivery, struct error *error)
{
    const struct interval *interval = delivery.interval;
    struct host *host = &query->roster.hosts[delivery.host];
    delivery.contents = interval->contents ?: columns_unpack(query->columns, interval, error);
    if (!delivery.contents)
        return FAIL_CONTEXT(error, "an interval of %s is damaged", host_name(interval->host));
    roster_guests(&query->roster, delivery.host, interval, delivery.contents, delivery.digest);
    delivery.guests = host->guests;
    host->is_being_read = true;
    bool has_own_counts = interval->pulse_number || delivery.detail == DETAIL_WHOLE;
    if (query_marks_life(query) && (has_own_counts || !takes_pulses(query)))
        life_marks_add(&query->life_marks, query->tables, &delivery);
    bool fits = true;
    for (size_t index = 0; fits && index < arrlenu(query->tables); index++) {
        table_add(&query->tables[index], &delivery);
        fits = query_check_memory(query, error);
    }
    if (fits)
        pooling_sweep_if_due(&query->pooling, &query->roster, query->tables);
    double before = query->strain;
    query->strain = query_strain(query);
    host->strain += query->strain - before;
    if (!fits || !query_check_limits(query, error))
        return query_blame(query, error);
    return filter_check_cost(query->filter, error);
}

/* Sets the delivery's host, and returns whether its interval is wanted and new. `judged` is what
 * must be in the window. */
static bool admit(struct query *query, struct delivery *delivery, const struct interval *judged)
{
    const struct interval *interval = delivery->interval;
    bool wanted =
        query_wants_host(query, host_name(interval->host)) && take_into_window(query, judged);
    delivery->host = roster_host(&query->roster, interval->host, interval->cast,
                                 wanted ? interval_end_ns(interval) : 0);
    struct host *host = &query->roster.hosts[delivery->host];
    host->first_ns = MIN(host->first_ns, interval->start_ns);
    /* What a wrong clock has left in the future is not the host's last report. */
    if (wanted || query->roster.now_ns == QUERY_NO_CLOCK ||
        interval->start_ns < query->roster.now_ns)
        host->last_ns = MAX(host->last_ns, interval_end_ns(interval));
    if (!interval_has_cast(interval, host->cast)) {
        filter_note_host(query->filter, interval->host);
        for (size_t index = 0; index < interval->guest_count; index++)
            filter_note_guest(query->filter, interval->guests[index]);
    }
    if (judged != interval)
        host->overhang_ns = MAX(host->overhang_ns, (int64_t)judged->duration_ns / 2);
    if (!wanted || !host_note_interval(&query->roster, host, interval))
        return false;
    if (query->request->marks && interval->probes)
        host_note_era(&query->roster, host, interval);
    note_extent(query, interval, delivery->digest);
    return true;
}

static bool record(struct query *query, const struct interval *interval, struct error *error)
{
    return !query->request->recording ||
           excerpt_add(&query->excerpt, query->filter, interval, error);
}

static bool add_whole(struct query *query, struct delivery delivery, struct error *error)
{
    if (!admit(query, &delivery, delivery.interval))
        return true;
    note_detail(query, delivery.interval);
    return deliver(query, delivery, error) && record(query, delivery.interval, error);
}

static bool add_lone_pulse(struct query *query, const struct interval *pulse, struct error *error)
{
    struct delivery delivery = {pulse, .detail = DETAIL_PENDING};
    if (!admit(query, &delivery, pulse))
        return true;
    if (find_lacking(query) || query->request->recording)
        query->detail_end_ns = MIN(query->detail_end_ns ?: INT64_MAX, pulse->start_ns);
    return deliver(query, delivery, error);
}

/* A recording gets it with its last pulse, so that one export can go on where the last ended. */
static bool add_by_pulses(struct query *query, const struct interval *interval, struct error *error)
{
    size_t count = interval_pulse_count(interval);
    struct interval pulse = interval_pulse(interval, 0);
    bool starts_inside = is_in_window(query, &pulse);
    pulse = interval_pulse(interval, count - 1);
    bool counts_as_one = query_needs_detail(query);
    bool is_cut = !counts_as_one && !(starts_inside && is_in_window(query, &pulse));
    struct delivery delivery = {&pulse, .detail = is_cut ? DETAIL_CUT : DETAIL_FOLLOWS};
    bool has_new = false;
    bool is_new = false;
    for (size_t index = 0; index < count; index++) {
        pulse = interval_pulse(interval, index);
        is_new = admit(query, &delivery, counts_as_one ? interval : &pulse);
        has_new |= is_new;
        if (is_new && takes_pulses(query) && !deliver(query, delivery, error))
            return false;
    }
    if (is_new && !record(query, interval, error))
        return false;
    if (!has_new || !find_lacking(query))
        return true;
    note_detail(query, interval);
    delivery.interval = interval;
    return is_cut || deliver(query, delivery, error);
}

bool query_may_suggest_hidden(const Wire__Query *request)
{
    const Wire__Redaction *redaction = request->redaction;
    return !request->scope &&
           (!redaction || (redaction->is_lenient && !redaction->guests->n_labels));
}

static void note_hidden_guests(struct query *query, const struct interval *interval)
{
    if (!query_may_suggest_hidden(query->request))
        return;
    for (size_t index = 0; index < interval->guest_count; index++)
        filter_note_guest(query->filter, interval->guests[index]);
}

/* Only pulses tell in which second something happened. */
static bool wants_pulses_of(const struct query *query, const struct interval *interval)
{
    return query_needs_pulses(query, interval->start_ns, interval_end_ns(interval)) ||
           (query_marks_life(query) && life_marks_may_be_in(interval));
}

static bool add_visible(struct query *query, const struct interval *interval, struct error *error)
{
    if (interval->pulse_number)
        return add_lone_pulse(query, interval, error);
    if (interval->pulses && wants_pulses_of(query, interval))
        return add_by_pulses(query, interval, error);
    return add_whole(query, (struct delivery){.interval = interval}, error);
}

static bool add_redacted(struct query *query, const struct interval *interval, struct error *error)
{
    note_hidden_guests(query, interval);
    struct interval needed = *interval;
    if (!query->request->recording && !wants_pulses_of(query, interval))
        needed.pulses = NULL;
    const struct interval *visible = &needed;
    array_each(redactor, query->redactors)
        visible = visible ? redactor_interval(*redactor, visible, error) : NULL;
    return visible && add_visible(query, visible, error);
}

bool query_add(struct query *query, const struct interval *interval, struct error *error)
{
    if (query->strain == 0)
        query->strain = query_strain(query);
    if (!query->is_window_set && query_wants_host(query, host_name(interval->host)))
        query_widen(query, &query->roster.window, query->asked, interval);
    return (query->redactors ? add_redacted : add_visible)(query, interval, error);
}

bool query_takes_digest(const struct query *query, const struct interval *names)
{
    const Wire__Query *request = query->request;
    if (request->at || request->step_ns || request->marks || request->recording ||
        request->waits_for_detail || query->redactors)
        return false;
    array_each(table, query->tables)
        if (!table_takes_digest(table, names))
            return false;
    return true;
}

bool query_add_digest(struct query *query, const struct digest_view *digest, struct error *error)
{
    if (query->strain == 0)
        query->strain = query_strain(query);
    struct interval interval = digest->interval;
    interval.contents = &digest->contents;
    return add_whole(query, (struct delivery){&interval, .digest = digest}, error);
}
