#include "aggregator/query/query.h"

#include <string.h>
#include <sys/param.h>

#include "aggregator/query/answer.h"
#include "aggregator/query/cost.h"
#include "aggregator/query/label.h"
#include "aggregator/query/parts.h"
#include "common/base/text.h"
#include "common/model/message.h"

enum {
    LIMIT_TABLES = 32, /* `explain` asks for one of each event, and seven more */
    LIMIT_STEPS = 25000,
};

#define LONGEST_STEP_NS (3660 * 86400 * NS_PER_SECOND)

bool query_needs_clock(const Wire__Query *request)
{
    for (size_t index = 0; index < request->n_tables; index++)
        if (request->tables[index]->series_seconds)
            return true;
    return (request->since && request->since->relative) ||
           (request->until && request->until->relative) || (request->at && request->at->relative) ||
           (request->default_span_ns && !request->since && !request->until && !request->at);
}

static bool count_steps(struct steps *steps, struct span span, struct error *error)
{
    if (!steps->length_ns || span.end_ns <= span.start_ns)
        return true;
    steps->first = steps_number(steps, span.start_ns);
    steps->count = steps_number(steps, span.end_ns - 1) + 1 - steps->first;
    return steps->count <= LIMIT_STEPS ||
           FAIL_WRONG_CALL(error,
                           "the window holds %zu steps, over the limit of %d; lengthen --step",
                           steps->count, LIMIT_STEPS);
}

static bool lay_out_steps(const Wire__Query *request, struct roster *roster, struct error *error)
{
    if (!request->step_ns)
        return true;
    if (request->step_ns > (uint64_t)LONGEST_STEP_NS)
        return FAIL_WRONG_CALL(error, "--step is over the limit of ten years");
    struct steps *steps = &roster->steps;
    struct span *window = &roster->window;
    steps->length_ns = (int64_t)request->step_ns;
    steps->origin_ns = request->step_origin_ns % steps->length_ns;
    steps->origin_ns -= steps->origin_ns > 0 ? steps->length_ns : 0;
    if (!request->at && (!request->since || request->since->relative))
        window->start_ns =
            MAX(steps_span(steps, steps_number(steps, window->start_ns)).start_ns, 0);
    struct steps trial = *steps;
    return !window->start_ns || window->end_ns == INT64_MAX || count_steps(&trial, *window, error);
}

static bool add_table(struct query *query, const Wire__Selection *selection, struct error *error)
{
    struct table table = {.selection = selection,
                          .roster = &query->roster,
                          .filter = query->filter,
                          .ignores_key_pattern = selection == &query->totals};
    arrput(query->tables, table);
    return table_prepare(&arrlast(query->tables), error);
}

static bool add_redactor(struct query *query, const Wire__Redaction *redaction, struct error *error)
{
    if (!redaction)
        return true;
    for (size_t index = 0; index < query->request->n_tables; index++)
        if (query->request->tables[index]->load)
            return FAIL(error, "this needs the load of whole hosts, which %s",
                        query->request->scope ? "an identity with a scope may not see"
                                              : "--redact hides");
    query->roster.is_redacted = true;
    arrput(query->redactors, redactor_new(redaction, error));
    return arrlast(query->redactors);
}

static bool prepare(struct query *query, int64_t now_ns, struct error *error)
{
    const Wire__Query *request = query->request;
    if (request->n_tables > LIMIT_TABLES)
        return FAIL(error, "the query is over the limit of %d tables", LIMIT_TABLES);
    query->roster.now_ns = now_ns;
    query->filter = filter_new(request->filter, error);
    if (!query->filter || !window_find(request, now_ns, &query->roster.window, error) ||
        !lay_out_steps(request, &query->roster, error))
        return false;
    if (!add_redactor(query, request->scope, error) ||
        !add_redactor(query, request->redaction, error))
        return false;
    query->asked = query->roster.window;
    query->passed = (struct span){-1, INT64_MAX};
    for (size_t index = 0; index < request->n_tables; index++)
        if (!add_table(query, request->tables[index], error))
            return false;
    query->roster.keeps_only_names = !request->marks;
    array_each(table, query->tables)
        query->roster.keeps_only_names &= !table->wants_facts;
    wire__selection__init(&query->totals);
    query->totals.ledger = true;
    return !request->totals || add_table(query, &query->totals, error);
}

struct query *query_new(const Wire__Query *request, int64_t now_ns, struct error *error)
{
    struct query *query = NEW(struct query);
    query->request = message_copy(request);
    query->columns = columns_new();
    query->extent.start_ns = INT64_MAX;
    query->roster.memory_limit = SIZE_MAX;
    if (prepare(query, now_ns, error))
        return query;
    query_free(query);
    return NULL;
}

void query_free(struct query *query)
{
    if (!query)
        return;
    array_each(table, query->tables)
        table_clear(table);
    arrfree(query->tables);
    pooling_clear(&query->pooling);
    shortlist_clear(&query->shortlist);
    life_marks_clear(&query->life_marks);
    roster_clear(&query->roster);
    filter_free(query->filter);
    array_each(redactor, query->redactors)
        redactor_free(*redactor);
    arrfree(query->redactors);
    columns_free(query->columns);
    stream_writer_clear(&query->excerpt.writer);
    intern_table_clear(&query->left_out);
    message_free(query->request);
    free(query);
}

void query_allow_pooling(struct query *query, struct intern_table *spared)
{
    query->pooling.spared = query->tables ? spared : NULL;
}

bool query_settle(struct query *query)
{
    /* What has gone to the sink cannot be taken back, and does not depend on who was pooled. */
    return query->request->recording ||
           pooling_settle(&query->pooling, &query->roster, query->tables);
}

void query_set_sink(struct query *query, struct recording_sink sink)
{
    query->excerpt.sink = sink;
}

struct span query_window(const struct query *query)
{
    return query->roster.window;
}

bool query_needs_loads(const struct query *query)
{
    array_each(table, query->tables)
        if (table->selection->load)
            return true;
    return false;
}

/* Every tier has the load by the hour, or finer. */
bool query_steps_only_hourly_loads(const struct query *query)
{
    const struct steps *steps = &query->roster.steps;
    int64_t hour_ns = tier_kinds[TIER_HOUR].length_ns;
    array_each(table, query->tables)
        if (table->metrics)
            return false;
    return query_needs_loads(query) && steps->length_ns % hour_ns == 0 &&
           steps->origin_ns % hour_ns == 0;
}

int64_t query_step_ns(const struct query *query)
{
    return query_steps_only_hourly_loads(query) ? 0 : query->roster.steps.length_ns;
}

enum tier query_coarsest_tier(const struct query *query)
{
    const struct span *window = &query->roster.window;
    enum tier coarsest = TIER_SECOND;
    array_each(table, query->tables) {
        int64_t series_ns = table->selection->series_seconds * NS_PER_SECOND;
        if (query->request->recording || window->end_ns - window->start_ns <= 2 * series_ns)
            return TIER_SECOND;
        if (table->selection != &query->totals || table == query->tables)
            coarsest = MAX(coarsest, table_coarsest_tier(table, table->selection->event));
    }
    return coarsest;
}

/* For a whole fleet they would cost each chart the detail of every rollup. */
bool query_marks_life(const struct query *query)
{
    const Wire__Query *request = query->request;
    return request->marks && request->n_tables &&
           (request->tables[0]->event == EVENT_LIFE ||
            (request->filter && (request->filter->n_guests || request->filter->n_pids)));
}

enum depth query_depth(const struct query *query, const struct interval *interval)
{
    bool needs_all = query->request->recording || query_marks_life(query);
    enum depth depth = needs_all ? DEPTH_DETAIL : DEPTH_SUMMARY;
    array_each(table, query->tables)
        depth = MAX(depth, table_depth(table, interval));
    return query->redactors ? MAX(depth, DEPTH_GUESTS) : depth;
}

bool query_takes_day_sum(const struct query *query, const struct interval *names)
{
    array_each(table, query->tables)
        if (!table_takes_day_sum(table, names))
            return false;
    return !query->request->at && !query->request->recording && !query->redactors &&
           !query_marks_life(query);
}

bool query_grain(const struct query *query, struct grain *grain)
{
    *grain = (struct grain){.needs_only_summaries = true,
                            .alone_since_ns = INT64_MAX,
                            .needs_pulses = query_needs_pulses,
                            .context = query};
    array_each(table, query->tables)
        if (!table_refine_grain(table, grain))
            return false;
    return !query->request->recording && !query->redactors && !query_marks_life(query);
}

void query_set_window(struct query *query, struct span window)
{
    query->roster.window = window;
    query->is_window_set = true;
}

bool query_has_passed_some(const struct query *query)
{
    struct span window = query->roster.window;
    return query->passed.start_ns >= window.start_ns || query->passed.end_ns < window.end_ns;
}

void query_note_skipped_part(struct query *query)
{
    query->roster.has_skipped_part = true;
}

static bool is_left_out(const struct query *query, const char *name)
{
    return intern_table_size(&query->left_out) && intern_table_has_text(&query->left_out, name);
}

/* A label or a guest that is known only elsewhere is no mistake. */
bool query_needs_only_named_hosts(const struct query *query)
{
    array_each(table, query->tables)
        if (table->labels)
            return false;
    const Wire__Filter *filter = query->request->filter;
    return filter && filter->n_hosts && !filter->n_guests && !filter->n_labels && !query->redactors;
}

bool query_wants_host(const struct query *query, const char *name)
{
    return query->tables && filter_passes_name(query->filter, name) && !is_left_out(query, name);
}

void query_leave_out(struct query *query, const char *name)
{
    intern_table_add_text(&query->left_out, name);
}

void query_note_host(struct query *query, const struct known_host *known)
{
    const Wire__Host *facts = known->facts;
    array_each(redactor, query->redactors)
        facts = redactor_host(*redactor, facts);
    /* Facts from an interval of the window are the better ones, being those of the time. */
    uint32_t number = roster_host(&query->roster, facts, 0, 0);
    struct host *host = &query->roster.hosts[number];
    filter_note_host(query->filter, query->request->scope ? facts : known->facts);
    if (known->last_ns)
        host->first_ns = MIN(host->first_ns, known->first_ns);
    host->last_ns = MAX(host->last_ns, known->last_ns);
    host->recording_end_ns = MAX(host->recording_end_ns, known->recording_end_ns);
    host->connected |= known->connected;
    host->has_host_status = known->host_status;
    if (known->host_status)
        host->host_status = *known->host_status;
    if (host->host_status.is_elsewhere || query->request->waits_for_detail)
        host->delay_ns = host->host_status.detail_interval_ns;
    host->noted = true;
    host->is_left_out = is_left_out(query, host_name(known->facts));
}

void query_note_guest(struct query *query, const Wire__Guest *guest)
{
    /* Past the limit, the query fails when it is finished. */
    if (filter_held_bytes(query->filter) <= query->roster.memory_limit)
        filter_note_guest(query->filter, guest);
}

void query_follow_guest(struct query *query, size_t index, uint64_t incarnation)
{
    filter_follow_guest(query->filter, index, incarnation);
    array_each(redactor, query->redactors)
        redactor_follow_guest(*redactor, query->request->filter->guests[index], incarnation);
}

static void describe_window(const struct query *query, Wire__Answer *answer)
{
    const struct roster *roster = &query->roster;
    struct span shown = roster->window;
    bool has_data = query->extent.end_ns > 0;
    if (query->request->at && has_data)
        shown = query->extent;
    int64_t earliest_ns = INT64_MAX;
    array_each(host, roster->hosts)
        if (filter_passes_name(query->filter, host_name(host->facts)))
            earliest_ns = MIN(earliest_ns, host->first_ns);
    answer->has_earliest_ns = earliest_ns != INT64_MAX;
    answer->earliest_ns = earliest_ns;
    if (!shown.start_ns)
        shown.start_ns = has_data ? query->extent.start_ns : MIN(earliest_ns, shown.end_ns);
    if (shown.end_ns == INT64_MAX)
        shown.end_ns = MAX(roster->now_ns, shown.start_ns);
    answer->has_start_ns = answer->has_end_ns = shown.start_ns != INT64_MAX;
    answer->start_ns = shown.start_ns;
    answer->end_ns = shown.end_ns;
    answer->has_is_widened = answer->is_widened =
        !query->request->at && (roster->window.start_ns < query->asked.start_ns ||
                                roster->window.end_ns > query->asked.end_ns);
    answer->now_ns = roster->now_ns;
    answer->has_now_ns = roster->now_ns != QUERY_NO_CLOCK;
    answer->resolution_ns = query->resolution_ns;
    answer->has_resolution_ns = answer->resolution_ns > 0;
    answer->detail_resolution_ns = query->detail_resolution_ns;
    answer->has_detail_resolution_ns = answer->detail_resolution_ns > 0;
    answer->detail_end_ns = query->detail_end_ns;
    answer->has_detail_end_ns = answer->detail_end_ns > 0;
}

static Wire__Totals *finish_totals(struct table *table, struct error *error)
{
    SCOPED(scoped_message) Wire__Table *result = table_finish(table, error);
    if (!result)
        return NULL;
    Wire__Totals *totals = NEW(Wire__Totals);
    wire__totals__init(totals);
    totals->row = message_copy(result->total);
    for (size_t number = 0; number < arrlenu(table->whole.coverages); number++) {
        const struct host_coverage *coverage = &table->whole.coverages[number];
        const struct host *host = &table->roster->hosts[number];
        bool is_silent = host_is_silent(table->roster, host);
        /* A recording reports only within its span. An empty window says nothing against it. */
        bool is_over = host->recording_end_ns && !coverage->seen &&
                       table->roster->window.start_ns < table->roster->window.end_ns;
        totals->hosts_silent += coverage->relevant && is_silent;
        totals->hosts_reporting += coverage->relevant && !is_silent && !is_over;
    }
    return totals;
}

static bool check_names(const struct query *query, Wire__Answer *answer, struct error *error)
{
    /* The labels of a guest that has no data in the window are not known. */
    bool names_guests = query->request->filter && query->request->filter->n_guests;
    array_each(table, query->tables)
        array_each(label, table->labels)
            if ((!names_guests || table->whole.scopes) &&
                !filter_check_label(query->filter, &query->roster, *label, error))
                return FAIL_CONTEXT(
                    error, "--by takes key, class, host, guest, pid, vcpu, cpu or a label");
    return filter_check_names(query->filter, &query->roster, answer, error);
}

static void note_redaction(const struct query *query, Wire__Answer *answer)
{
    bool has_redacted_host = false;
    array_each(host, query->roster.hosts)
        has_redacted_host |= host->facts->is_redacted;
    answer->has_is_redacted = answer->is_redacted = has_redacted_host || query->redactors;
    const struct table *first = query->tables;
    if (has_redacted_host && first && first->dimensions & BY_HOST &&
        !(first->dimensions & BY_GUEST) && !filter_may_part_guests(query->filter))
        answer_add_notice(answer, "other guests are hidden, so a host's figures are the sums of "
                                  "the guests that you can see");
}

static bool fill_answer(struct query *query, Wire__Answer *answer, struct error *error)
{
    struct roster *roster = &query->roster;
    if (roster->now_ns == QUERY_NO_CLOCK)
        array_each(host, roster->hosts)
            roster->now_ns = MAX(roster->now_ns, host->last_ns);
    roster->held_bytes += cost_of_sums(roster, query->tables);
    roster_link(roster);
    describe_window(query, answer);
    if (!count_steps(&roster->steps, (struct span){answer->start_ns, answer->end_ns}, error))
        return false;
    answer->has_first_step_ns = answer->has_step_count = roster->steps.count > 0;
    answer->first_step_ns = steps_span(&roster->steps, roster->steps.first).start_ns;
    answer->step_count = roster->steps.count;

    bool hides_folded_keys = false;
    answer->tables = memory_zeroed(query->request->n_tables + 1, sizeof *answer->tables);
    for (size_t index = 0; index < query->request->n_tables; index++, answer->n_tables++) {
        answer->tables[index] = table_finish(&query->tables[index], error);
        if (!answer->tables[index])
            return query_blame(query, error);
        query->shortlist.has_failed =
            !shortlist_holds(&query->tables[index], answer->tables[index]);
        if (query->shortlist.has_failed) {
            answer->n_tables++;
            return FAIL(error, "a guest that was pooled may have a row");
        }
        hides_folded_keys |= query->tables[index].hides_folded_keys;
    }
    for (uint32_t number = 0; number < intern_table_size(&query->left_out); number++) {
        SCOPED(scoped_free)
        char *notice = text_format("host %s is left out: it takes far more than its share of the "
                                   "query's limits; ask for it alone with --host",
                                   (const char *)intern_table_key(&query->left_out, number));
        answer_add_notice(answer, notice);
    }
    tables_advise(query->tables, answer);
    note_redaction(query, answer);
    if (hides_folded_keys)
        answer_add_notice(answer, "rolled-up data counts each guest's rare keys as 'other', so the "
                                  "figures of a single key may be too low");
    if (roster->has_skipped_part)
        answer_add_notice(answer, "rolled-up inputs overlap in part, and cannot be taken apart; "
                                  "what only the one that was left out holds shows as a gap");
    if (query->request->recording)
        excerpt_finish(&query->excerpt, answer);
    if (query->request->totals)
        answer->totals = finish_totals(&arrlast(query->tables), error);
    if (query->request->totals && !answer->totals)
        return query_blame(query, error);
    if (query->request->marks && answer->n_tables)
        table_find_marks(&query->tables[0], &query->life_marks, answer);
    return true;
}

Wire__Answer *query_finish(struct query *query, struct error *error)
{
    Wire__Answer *answer = NEW(Wire__Answer);
    wire__answer__init(answer);
    if (query_check_memory(query, error) && check_names(query, answer, error) &&
        fill_answer(query, answer, error))
        return answer;
    message_free(answer);
    return NULL;
}
