/* The questions of a plan, from cheap to costly: the hosts, their load by step, the guests of the
 * domains that need moves, and then the series and waits of only those guests that matter. */
#include <string.h>
#include <sys/param.h>

#include "aggregator/analysis/question.h"
#include "aggregator/cli/fleet_window.h"
#include "aggregator/cli/history/step.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/rebalance/plan.h"
#include "aggregator/query/label.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/model/load.h"
#include "common/model/message.h"
#include "common/samples/culprit.h"

enum {
    /* An aggregator holds all rows and steps of a question, so it gets a few hosts at a time. */
    CELLS_A_QUESTION = 200000,
    MOST_HOSTS_A_QUESTION = 1000,
    GUESTS_A_HOST = 500, /* a guess, before they are known */
};
enum { METRIC_GUEST, METRIC_EXITS, METRIC_WAIT, METRIC_COUNT };

#define DEFAULT_SPAN_NS (7 * NS_PER_DAY)
#define LATE_NS NS_PER_MINUTE
#define DEFAULT_DOMAIN "cluster"
#define FIGURES(...) SELECTION(__VA_ARGS__, .without_percentiles = true)

struct survey {
    struct rebalance_plan *plan;
    struct fleet_window fleet;
    struct intern_table names; /* of the plan's hosts, in their order */
    int64_t guests_end_ns;
    bool *needs_moves; /* for each domain */
};

struct question {
    enum { ASKS_LOAD, ASKS_GUESTS, ASKS_SERIES, ASKS_WAITS } kind;
    Wire__Selection selection;
    double from; /* the shares of the work that are done before and after it */
    double until;
    void (*take)(struct survey *survey, const Wire__Answer *answer, struct plan_host *host,
                 Wire__Row *row);
};

static void survey_clear(struct survey *survey)
{
    fleet_window_clear(&survey->fleet);
    intern_table_clear(&survey->names);
    free(survey->needs_moves);
}

static struct plan_host *host_named(const struct survey *survey, const char *name)
{
    uint32_t number = name ? intern_table_find(&survey->names, name, strlen(name)) : NONE;
    return number == NONE ? NULL : &survey->plan->hosts[number];
}

static bool check_label(const Wire__Table *hosts, const char *name, struct error *error)
{
    repeated_each(row, hosts, rows)
        if (row->facts && label_value(row->facts, NULL, label_name(name)))
            return true;
    return FAIL_WRONG_CALL(error,
                           "rebalance goes by the labels of hosts, and none has '%s'; "
                           "`kvmfleet host NAME` shows them",
                           name);
}

static uint32_t domain_of(struct rebalance_plan *plan, const Wire__Host *facts)
{
    SCOPED(scoped_free) char *name = NULL;
    array_each(by, plan->by)
        text_join(&name, ",", "%s=%s", label_name(*by),
                  label_value(facts, NULL, label_name(*by)) ?: "");
    return intern_table_add_text(&plan->domains, name);
}

static bool add_hosts(struct survey *survey, const Wire__Table *hosts, struct error *error)
{
    struct rebalance_plan *plan = survey->plan;
    array_each(by, plan->by)
        if (!check_label(hosts, *by, error))
            return false;
    repeated_each(label, &plan->options.filter, labels)
        if (!check_label(hosts, label->name, error))
            return false;
    if (!plan->by)
        arrput(plan->by, text_copy(DEFAULT_DOMAIN));
    repeated_each(row, hosts, rows)
        if (row->host && row->facts &&
            (int64_t)row->last_report_ns > survey->fleet.window.start_ns &&
            filter_passes_guest(survey->fleet.filter, row->facts, NULL) &&
            intern_table_add_text(&survey->names, row->host) == arrlenu(plan->hosts))
            arrput(plan->hosts, ((struct plan_host){.row = row}));
    return true;
}

static bool find_hosts(struct survey *survey, struct error *error)
{
    struct rebalance_plan *plan = survey->plan;
    struct fleet_window *fleet = &survey->fleet;
    Wire__Query query = plan->options.query;
    query.default_span_ns = DEFAULT_SPAN_NS;
    if (!fleet_window_open(fleet, &plan->options.source, &query, error))
        return false;
    if (!query.since)
        fleet->window.start_ns =
            MAX(fleet->window.start_ns, fleet->window.end_ns - DEFAULT_SPAN_NS);
    arrput(plan->answers, fleet->hosts);
    fleet->hosts = NULL;
    return add_hosts(survey, arrlast(plan->answers)->tables[0], error);
}

static bool ask_of_hosts(struct survey *survey, const struct question *question, char **names,
                         struct error *error)
{
    Wire__Filter filter = WIRE__FILTER__INIT;
    SET_REPEATED(&filter, hosts, names);
    Wire__Query query = survey->plan->options.query;
    query.filter = &filter;
    bool has_steps = question->kind == ASKS_LOAD || question->kind == ASKS_SERIES;
    query.step_ns = has_steps ? survey->plan->step_ns : 0;
    Wire__Selection selection = question->selection;
    Wire__Answer *answer =
        fleet_window_ask(&survey->fleet, query, survey->fleet.window, &selection, error);
    if (!answer)
        return false;
    arrput(survey->plan->answers, answer);
    conversation_tell_notices(survey->fleet.conversation, answer);
    repeated_each(row, answer->tables[0], rows) {
        struct plan_host *host = host_named(survey, row->host);
        if (host && (row->facts || !question->selection.facts))
            question->take(survey, answer, host, row);
    }
    return true;
}

/* About how many sums the host takes; zero if it is not asked about. A name in --keep or --apart is
 * checked against all guests. */
static size_t weigh(const struct survey *survey, const struct question *question,
                    const struct plan_host *host)
{
    const struct rebalance_plan *plan = survey->plan;
    size_t stays = arrlenu(host->stays);
    if (question->kind == ASKS_LOAD)
        return plan->step_count;
    if (question->kind == ASKS_GUESTS)
        return survey->needs_moves[host->domain] || plan->keep || plan->apart ? GUESTS_A_HOST : 0;
    return question->kind == ASKS_SERIES
               ? (host->needs_series && !host->has_series) * stays * plan->step_count
               : host->is_crowded * stays * MIN(stays + 8, 100);
}

static bool ask_in_batches(struct survey *survey, const struct question *question,
                           struct error *error)
{
    const struct plan_host *hosts = survey->plan->hosts;
    double from = question->from;
    double share = (question->until - from) / (double)arrlen(hosts);
    SCOPED(scoped_array) char **names = NULL;
    for (size_t next = 0; next < arrlenu(hosts);) {
        size_t first = next;
        array_reset(names);
        for (size_t cells = 0; next < arrlenu(hosts) && cells < CELLS_A_QUESTION &&
                               arrlen(names) < MOST_HOSTS_A_QUESTION;
             next++) {
            size_t weight = weigh(survey, question, &hosts[next]);
            if (weight)
                arrput(names, hosts[next].row->host);
            cells += weight;
        }
        conversation_set_part(survey->fleet.conversation, from + share * (double)first,
                              from + share * (double)next);
        if (arrlen(names) && !ask_of_hosts(survey, question, names, error))
            return false;
    }
    return true;
}

/* The sum of some histories, on the plan's steps. The caller frees it. */
static double *series_of(const struct rebalance_plan *plan, const Wire__Answer *answer,
                         const Wire__History *history, const Wire__History *more)
{
    double *series = memory_zeroed(plan->step_count, sizeof *series);
    int64_t offset = (plan->first_step_ns - answer->first_step_ns) / plan->step_ns;
    for (size_t step = 0; step < plan->step_count; step++) {
        size_t place = step + offset;
        series[step] = place < history->n_values ? history->values[place] : NAN;
        if (more)
            series[step] += place < more->n_values ? more->values[place] : NAN;
    }
    return series;
}

static void take_load(struct survey *survey, const Wire__Answer *answer, struct plan_host *host,
                      Wire__Row *row)
{
    const struct rebalance_plan *plan = survey->plan;
    if (row->n_load < LOAD_COUNT)
        return;
    free(host->demand);
    free(host->steal);
    free(host->measured_bytes);
    host->row = row;
    host->demand = series_of(plan, answer, row->load[LOAD_BUSY_CORES], row->load[LOAD_WAIT_CORES]);
    host->steal = series_of(plan, answer, row->load[LOAD_WAIT_CORES], NULL);
    host->measured_bytes = series_of(plan, answer, row->load[LOAD_MEMORY_USED_BYTES], NULL);
    while (row->n_load)
        message_free(row->load[--row->n_load]);
}

/* An archive may widen the window to whole days, of which only the plan's steps are used. */
static void settle_window(struct survey *survey, Wire__Answer *answer)
{
    const struct rebalance_plan *plan = survey->plan;
    int64_t end_ns = plan->first_step_ns + (int64_t)plan->step_count * plan->step_ns;
    answer->start_ns =
        MAX(answer->start_ns, MAX(plan->first_step_ns, survey->fleet.with_data.start_ns));
    answer->end_ns = MIN(answer->end_ns, MIN(end_ns, survey->fleet.with_data.end_ns));
    answer->is_widened = answer->start_ns < survey->fleet.window.start_ns ||
                         answer->end_ns > survey->fleet.window.end_ns;
}

/* Steps that are shorter than the data's intervals would be empty, and pass for gaps. */
static bool survey_load(struct survey *survey, struct error *error)
{
    struct rebalance_plan *plan = survey->plan;
    struct question question = {ASKS_LOAD, FIGURES("host", BY("host"), .facts = true, .load = true),
                                0, 0.2, take_load};
    struct span window = survey->fleet.window;
    int64_t step_ns = step_for_load(window.end_ns - window.start_ns);
    size_t first;
    uint64_t resolution_ns;
    do {
        plan->step_ns = step_ns;
        plan->first_step_ns = window.start_ns - window.start_ns % step_ns;
        plan->step_count = (window.end_ns - 1 - plan->first_step_ns) / step_ns + 1;
        first = arrlenu(plan->answers);
        if (!ask_in_batches(survey, &question, error))
            return false;
        resolution_ns = 0;
        for (size_t index = first; index < arrlenu(plan->answers); index++)
            resolution_ns = MAX(resolution_ns, plan->answers[index]->resolution_ns);
        step_ns = step_at_least((int64_t)resolution_ns / 10 * 9);
    } while (step_ns > plan->step_ns);
    if (!resolution_ns)
        return FAIL(error, "no host that passes the filter has data in the window");
    for (size_t index = first; index < arrlenu(plan->answers); index++) {
        const Wire__Table *table = plan->answers[index]->tables[0];
        fleet_window_add_gaps(&survey->fleet, &plan->gaps, table);
        plan->origin = plan->origin ?: table->total->origin;
    }
    plan->window = plan->answers[first];
    settle_window(survey, plan->window);
    plan->window->resolution_ns = MAX(resolution_ns, (uint64_t)plan->step_ns);
    return true;
}

/* Drops those that have no data in the window. */
static void judge_hosts(struct survey *survey)
{
    struct rebalance_plan *plan = survey->plan;
    struct plan_host *judged = NULL;
    intern_table_clear(&survey->names);
    survey->needs_moves = memory_zeroed(arrlenu(plan->hosts), sizeof(bool));
    array_each(host, plan->hosts) {
        if (!host->demand)
            continue;
        SCOPED(replay_clear)
        struct replay replay = replay_of(host->row->facts->cpus_online, host->demand, host->steal,
                                         plan->step_count, plan->rules.steal);
        struct strain strain = replay_strain(&replay, host->demand, NULL, 0);
        host->has_steal = strain.is_sustained || strain.has_other_steal;
        host->needs_series = host->is_crowded = strain.is_sustained && !plan->drain;
        /* The engine does not miss a host whose recording has ended. */
        host->is_silent = !host->row->has_current_guests ||
                          (int64_t)host->row->last_report_ns + MAX(plan->step_ns, LATE_NS) <
                              survey->fleet.window.end_ns;
        host->domain = domain_of(plan, host->row->facts);
        survey->needs_moves[host->domain] |= host->is_crowded;
        intern_table_add_text(&survey->names, host->row->host);
        arrput(judged, *host);
    }
    arrfree(plan->hosts);
    plan->hosts = judged;
}

static bool find_drained(struct survey *survey, struct error *error)
{
    array_each(name, survey->plan->drain) {
        struct plan_host *host = host_named(survey, *name);
        if (!host)
            return FAIL(error,
                        "--drain: no host '%s' passes the filter and has data in the window; "
                        "`kvmfleet hosts` lists them",
                        *name);
        if (host->is_silent)
            return FAIL(error,
                        "--drain: %s is silent, so its guests are not known; "
                        "use --until for a time when it reported",
                        *name);
        host->is_drained = host->needs_series = survey->needs_moves[host->domain] = true;
    }
    return true;
}

/* A host's load needs to be put together anew only if a guest came or went. */
static void take_guest(struct survey *survey, const Wire__Answer *answer, struct plan_host *host,
                       Wire__Row *row)
{
    survey->guests_end_ns = MAX(survey->guests_end_ns, answer->end_ns);
    struct stay stay = {.row = row,
                        .is_current = row->current_vcpus && !row->is_pool && !host->is_silent};
    if (survey->needs_moves[host->domain] && (row_is_partial(row) || !stay.is_current))
        *(survey->plan->drain ? &host->is_estimated : &host->needs_series) = true;
    arrput(host->stays, stay);
}

static struct stay *stay_of(const struct plan_host *host, const Wire__Row *row)
{
    array_each(stay, host->stays)
        if (stay->row->incarnation == row->incarnation)
            return stay;
    return NULL;
}

static void take_series(struct survey *survey, const Wire__Answer *answer, struct plan_host *host,
                        Wire__Row *row)
{
    struct stay *stay = stay_of(host, row);
    Wire__History **histories = row->histories;
    host->has_series = true;
    if (stay && !stay->running && row->n_histories == METRIC_COUNT) {
        stay->running =
            series_of(survey->plan, answer, histories[METRIC_GUEST], histories[METRIC_EXITS]);
        stay->waiting = series_of(survey->plan, answer, histories[METRIC_WAIT], NULL);
    }
    while (row->n_histories)
        message_free(histories[--row->n_histories]);
}

/* A restart changes the pid, and guests may share a name. */
static struct stay *peer_of(const struct plan_host *host, const Wire__Row *wait)
{
    struct stay *named = NULL;
    size_t namesakes = 0;
    array_each(stay, host->stays) {
        if (strcmp(stay->row->guest ?: "", wait->peer) != 0)
            continue;
        if (stay->row->pid == wait->peer_pid)
            return stay;
        named = stay;
        namesakes++;
    }
    return namesakes == 1 ? named : NULL;
}

/* The longest waits come first. */
static void take_wait(struct survey *survey, const Wire__Answer *answer, struct plan_host *host,
                      Wire__Row *row)
{
    (void)survey;
    (void)answer;
    struct stay *victim = stay_of(host, row);
    if (!victim)
        return;
    victim->waited_ns += (double)row->time_ns;
    if (!row->peer && strcmp(row->key ?: "", KEY_THROTTLING) == 0)
        victim->throttled_ns += (double)row->time_ns;
    struct stay *culprit = row->peer ? peer_of(host, row) : NULL;
    if (culprit && culprit != victim) {
        culprit->caused_ns += (double)row->time_ns;
        culprit->victim = culprit->victim ?: victim->row->guest;
    }
}

/* A host's load is exact once it is read, and the hosts that its guests came from. Returns whether
 * there is any such host to read. */
static bool want_shortlist(struct rebalance_plan *plan)
{
    bool is_wanted = false;
    array_each(host, plan->hosts) {
        if (!host->is_estimated || !(host->is_drained || host->planned.is_shortlisted))
            continue;
        array_each(origin, host->origins)
            (*origin)->needs_series |= (*origin)->is_estimated;
        host->is_estimated = false;
        host->needs_series = is_wanted = true;
    }
    return is_wanted;
}

static bool choose_moves(struct survey *survey, const struct question *series, struct error *error)
{
    struct rebalance_plan *plan = survey->plan;
    while (rebalance_follow_guests(plan, error)) {
        rebalance_choose_moves(plan);
        if (!want_shortlist(plan))
            return true;
        rebalance_start_over(plan);
        if (!ask_in_batches(survey, series, error))
            return false;
        plan->has_read_shortlist = true;
    }
    return false;
}

static bool survey_guests(struct survey *survey, struct error *error)
{
    char *metrics[METRIC_COUNT] = {"guest_cores", "cores", "wait_cores"};
    const struct question questions[] = {
        {ASKS_GUESTS,
         FIGURES("guest", BY("host", "guest"), .pools = true, .facts = true,
                 .ledger = survey->plan->drain != NULL),
         0.2, 0.4, take_guest},
        {ASKS_SERIES,
         FIGURES("guest", BY("host", "guest"), .pools = true, .ledger = true, .metrics = metrics,
                 .n_metrics = METRIC_COUNT),
         0.4, 0.9, take_series},
        {ASKS_WAITS,
         FIGURES("time_ns", BY("host", "guest", "key"), .pools = true, .event = EVENT_WAIT), 0.9, 1,
         take_wait}};
    for (size_t index = 0; index < LENGTH(questions); index++)
        if (!ask_in_batches(survey, &questions[index], error))
            return false;
    int64_t end_ns = MIN(survey->guests_end_ns, survey->fleet.with_data.end_ns);
    if (end_ns > survey->plan->window->end_ns + survey->plan->step_ns)
        log_warning("the guests are where they were at %s; --resolution 1h is more exact",
                    MOMENT_TEXT(end_ns));
    return choose_moves(survey, &questions[1], error);
}

bool rebalance_survey(struct rebalance_plan *plan, struct error *error)
{
    SCOPED(survey_clear) struct survey survey = {.plan = plan};
    wire__table__init(&plan->gaps);
    if (!find_hosts(&survey, error) || !survey_load(&survey, error))
        return false;
    judge_hosts(&survey);
    return find_drained(&survey, error) && survey_guests(&survey, error);
}
