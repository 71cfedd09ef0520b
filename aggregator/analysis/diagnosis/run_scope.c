/* The start of a diagnosis run: its window and steps, which rules the data allows, and the rules
 * about hosts. */
#include <math.h>
#include <sys/param.h>

#include "aggregator/analysis/diagnosis/baseline.h"
#include "aggregator/analysis/diagnosis/run_state.h"
#include "aggregator/analysis/question.h"
#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/model/message.h"

static double threshold_of(const struct diagnosis_run *run, const struct rule *rule)
{
    return run->options.thresholds->levels[rule - rules];
}

static bool is_checked(const struct diagnosis_run *run, const struct rule *rule)
{
    return !run->diagnosis.checks[rule - rules].why_not;
}

static bool is_about_guests(const Wire__Filter *filter)
{
    return filter->n_guests || filter->n_pids || filter->n_vcpus;
}

/* A stall fills at least one step that is a third as long, wherever it begins. */
static int64_t choose_closer_step(const struct diagnosis_run *run, uint64_t resolution_ns)
{
    struct span part = {0, (run->window.end_ns - run->window.start_ns) / CLOSER};
    int64_t step_ns =
        run_choose_step(part, MAX(resolution_ns, run->options.thresholds->stall_ns / 3));
    return step_ns < run->step_ns ? step_ns : 0;
}

static void examine_host(struct diagnosis_run *run, const struct rule *rule,
                         const struct subject_guest *host, const Wire__Row *peer, bool *could_check)
{
    bool needs_peer = rule_has_baseline(rule);
    if (needs_peer && !peer)
        return;
    SCOPED(accounts_clear) struct accounts accounts = accounts_new(&run->hosts, host);
    SCOPED(meter_clear) struct meter meter = meter_new(rule, &accounts, NULL, 0);
    meter.baseline = needs_peer ? baseline_of_host(peer) : 0;
    *could_check |= meter_read(&meter, WHOLE_WINDOW).seconds > 0;
    struct symptom symptom;
    if (!symptom_find(&symptom, &meter, &run->hosts, run->options.thresholds))
        return;
    symptom.peer = needs_peer ? message_copy(peer->facts) : NULL;
    arrput(run->diagnosis.symptoms, symptom);
}

static void skip_hosts(struct diagnosis_run *run)
{
    rules_each(rule)
        if (rule_is_of_hosts(rule) && is_checked(run, rule))
            run->diagnosis.checks[rule - rules].why_not = "the hosts' figures could not be read";
    batches_go_on(run);
}

static void take_hosts(struct diagnosis_run *run)
{
    run_keep_latest(run, &run->hosts);
    const Wire__Table *scope = run->diagnosis.scope->tables[0];
    SCOPED(scoped_free) const Wire__Row **peers = baseline_peers(&run->hosts);
    onsets_reset(run);
    rules_each(rule) {
        if (!rule_is_of_hosts(rule) || !is_checked(run, rule))
            continue;
        bool could_check = false;
        for (size_t index = 0; index < scope->n_rows; index++) {
            const struct subject_guest *host = survey_find(&run->hosts, scope->rows[index]);
            if (host && scope->rows[index]->has_count)
                examine_host(run, rule, host, peers[host - run->hosts.subjects], &could_check);
        }
        if (!could_check)
            run->diagnosis.checks[rule - rules].why_not = rule_has_baseline(rule)
                                                              ? "it needs 4 hosts of one CPU model"
                                                              : "no host reported its pressure";
    }
    onsets_trace(run);
}

static const char *why_not_measured(enum event event)
{
    uint32_t set = event_kinds[event].counted_by;
    return set == PROBES_EXITS ? "there is no data" : probes_off_text(set);
}

static struct check plan_check(const struct diagnosis_run *run, const struct rule *rule,
                               const double *coverages)
{
    enum event event = rule_main_event(rule);
    /* Only a stop shows in the ledger alone. */
    enum event own = rule->signals[0].event;
    if (rule->level != LEVEL_STOPPED && coverages[own] < coverages[event])
        event = own;
    if (rule->level == LEVEL_HANGING && coverages[EVENT_BLOCK] > coverages[event])
        event = EVENT_BLOCK;
    if (rule->needs_devices && coverages[EVENT_BLOCK] < coverages[event])
        event = EVENT_BLOCK;
    struct span past = baseline_past_window(run->window);
    struct check check = {.coverage = fmin(coverages[EVENT_VMEXIT], coverages[event])};
    if (isinf(threshold_of(run, rule)))
        check.why_not = "it is turned off";
    else if (!check.coverage)
        check.why_not = why_not_measured(coverages[EVENT_VMEXIT] ? event : EVENT_VMEXIT);
    else if (rule_is_of_hosts(rule) && run->diagnosis.scope->is_redacted)
        check.why_not = "the hosts' own figures are hidden";
    else if (rule->level == LEVEL_AGAINST_PEERS && is_about_guests(run->request->filter))
        check.why_not = "the question is about guests";
    else if (rule->level == LEVEL_AGAINST_PAST &&
             (run->options.stays_in_window ||
              past.end_ns - run->diagnosis.scope->earliest_ns < LEAST_PAST_HOURS * NS_PER_HOUR))
        check.why_not = "it needs 12 hours of data before the window";
    return check;
}

void scope_take(struct diagnosis_run *run, const Wire__Query *question, Wire__Answer *answer)
{
    struct diagnosis *diagnosis = &run->diagnosis;
    diagnosis->scope = answer;
    diagnosis->guests = answer->tables[0]->total->guests;
    run->window = (struct span){answer->start_ns, answer->end_ns};
    double coverages[EVENT_COUNT] = {0};
    for (size_t place = 0; place < question->n_tables; place++)
        coverages[question->tables[place]->event] = answer->tables[place]->coverage;
    rules_each(rule) {
        diagnosis->checks[rule - rules] = plan_check(run, rule, coverages);
        run->events |= is_checked(run, rule) ? rule_events(rule) : 0;
    }
    for (enum event event = 0; event < EVENT_COUNT; event++)
        if (!coverages[event] && (SERVICE_EVENTS >> event & 1 || event == EVENT_LIFE))
            run->events &= ~(1U << event);

    SCOPED(party_clear) struct party party = {0};
    for (size_t index = 0; index < answer->tables[0]->n_rows; index++) {
        const Wire__Row *host = answer->tables[0]->rows[index];
        diagnosis->hosts += host->has_count;
        if (host->host && is_about_guests(run->request->filter))
            party_add(&party, host);
    }
    if (!diagnosis->hosts || run->window.end_ns <= run->window.start_ns)
        return;
    run->step_ns = run_choose_step(run->window, answer->resolution_ns);
    run->closer_step_ns = choose_closer_step(run, answer->resolution_ns);
    if (answer->is_redacted) {
        batches_go_on(run);
        return;
    }
    /* Without a filter, since a host's peers are all over the fleet. */
    run_ask(run,
            (struct survey_plan){
                .of_hosts = true, .step_ns = run->step_ns, .filter = run_filter(run, &party)},
            take_hosts, skip_hosts);
}

/* The hosts, and an empty table for each other event, to learn its coverage. */
Wire__Query *scope_question(const struct diagnosis_run *run)
{
    uint32_t events = 0;
    rules_each(rule)
        events |= isinf(threshold_of(run, rule)) ? 0 : rule_events(rule);
    if (run->options.skips_optional)
        events &= events_counted_by(PROBES_DEFAULT);
    Wire__Selection selections[EVENT_COUNT];
    Wire__Selection *tables[EVENT_COUNT];
    Wire__Query query = *run->request;
    query.tables = tables;
    for (uint32_t event = 0; event < EVENT_COUNT; event++) {
        selections[event] =
            SELECTION("", .event = event, .without_percentiles = true, .without_figures = true);
        if (event == EVENT_VMEXIT || events >> event & 1)
            tables[query.n_tables++] = &selections[event];
    }
    selections[EVENT_VMEXIT] = SELECTION("host", BY("host"), .without_percentiles = true);
    return message_copy(&query);
}
