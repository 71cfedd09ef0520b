/* The first question finds the window, the hosts and what was measured, and the second is about the
 * hosts (run_scope.c). Then the guests are taken a batch of hosts at a time (run_batches.c). Last
 * for each batch, symptoms that are older than the window are traced back (run_onsets.c). This file
 * passes the questions out, and the answers back to the stage that asked. */
#include "aggregator/analysis/diagnosis/diagnosis_run.h"

#include <string.h>
#include <sys/param.h>

#include "aggregator/analysis/diagnosis/run_state.h"
#include "aggregator/analysis/question.h"
#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/model/message.h"

enum { MOST_STEPS = 30 };

Wire__Filter run_filter(const struct diagnosis_run *run, const struct party *party)
{
    return party_filter(party, run->request->filter);
}

void run_ask(struct diagnosis_run *run, struct survey_plan plan, next_step *take, next_step *skip)
{
    if (!plan.window.end_ns) {
        plan.window = run->window;
        plan.resolution_ns = run->request->resolution_ns ?: plan.resolution_ns;
    }
    run->question = survey_question(&plan);
    run->take = take;
    run->skip = skip;
}

void run_keep_latest(struct diagnosis_run *run, struct survey *place)
{
    survey_clear(place);
    *place = run->latest;
    run->latest = (struct survey){0};
}

int64_t run_choose_step(struct span window, uint64_t resolution_ns)
{
    static const int64_t seconds[] = {1,      2,        5,        10,       20,       30,
                                      MINUTE, 120,      300,      600,      1200,     1800,
                                      HOUR,   2 * HOUR, 3 * HOUR, 6 * HOUR, 12 * HOUR};
    /* An interval is a little longer or shorter than it is meant to be. */
    int64_t least_ns =
        MAX((window.end_ns - window.start_ns) / MOST_STEPS, (int64_t)(resolution_ns / 10 * 9));
    for (size_t index = 0; index < LENGTH(seconds); index++)
        if (seconds[index] * NS_PER_SECOND >= least_ns)
            return seconds[index] * NS_PER_SECOND;
    return roundup(least_ns, NS_PER_DAY);
}

struct diagnosis_run *diagnosis_run_new(const Wire__Query *request,
                                        struct diagnosis_run_options options)
{
    struct diagnosis_run *run = NEW(struct diagnosis_run);
    run->options = options;
    Wire__Filter filter = request->filter ? *request->filter : (Wire__Filter)WIRE__FILTER__INIT;
    filter.key_pattern = "";
    run->request = message_copy(
        &QUERY(.since = request->since, .until = request->until, .at = request->at,
               .default_span_ns = request->default_span_ns, .resolution_ns = request->resolution_ns,
               .waits_for_detail = true, .filter = &filter));

    run->question = scope_question(run);
    return run;
}

void diagnosis_run_free(struct diagnosis_run *run)
{
    if (!run)
        return;
    message_free(run->request);
    message_free(run->question);
    diagnosis_clear(&run->diagnosis);
    survey_clear(&run->latest);
    survey_clear(&run->hosts);
    survey_clear(&run->screening);
    survey_clear(&run->served);
    survey_clear(&run->sharers);
    arrfree(run->screened);
    arrfree(run->wanted);
    arrfree(run->asked);
    free(run);
}

const Wire__Query *diagnosis_run_question(const struct diagnosis_run *run)
{
    return run->question;
}

bool diagnosis_run_survive(struct diagnosis_run *run, const struct error *failure)
{
    message_free(run->question);
    run->question = NULL;
    run->failure = *failure;
    if (!run->skip)
        return false;
    run->skip(run);
    return true;
}

/* An aggregator leaves out a host that is too much for a query. Alone it may fit. */
static bool leaves_out_a_host(const Wire__Answer *answer)
{
    for (size_t index = 0; answer->n_tables && index < answer->tables[0]->n_gaps; index++)
        if (strcmp(answer->tables[0]->gaps[index]->kind, "left-out") == 0)
            return true;
    return false;
}

void diagnosis_run_answer(struct diagnosis_run *run, Wire__Answer *answer)
{
    SCOPED(scoped_message) Wire__Query *question = run->question;
    run->question = NULL;
    if (!run->take) {
        scope_take(run, question, answer);
        return;
    }
    if (!question->n_tables) {
        message_free(answer);
        run->take(run);
        return;
    }
    survey_take(&run->latest, question, answer);
    bool is_partial = run->skip == batches_take_failure && leaves_out_a_host(answer);
    (is_partial ? run->skip : run->take)(run);
}

double diagnosis_run_progress(const struct diagnosis_run *run)
{
    const Wire__Answer *scope = run->diagnosis.scope;
    return scope ? (double)run->hosts_done / (double)(scope->tables[0]->n_rows + 1) : 0;
}

static bool is_unmeasured(const struct diagnosis_run *run, const struct diagnosis *diagnosis,
                          const struct rule *rule)
{
    bool has_devices = rule->level == LEVEL_HANGING && run->measured_events & 1U << EVENT_BLOCK;
    enum event event = rule->signals[0].event;
    return diagnosis->unmeasured[event] && !(run->measured_events & 1U << event) && !has_devices;
}

struct diagnosis diagnosis_run_finish(struct diagnosis_run *run)
{
    struct diagnosis diagnosis = run->diagnosis;
    run->diagnosis = (struct diagnosis){0};
    diagnosis_drop_explained(&diagnosis);
    if (run->lacks_past)
        diagnosis.checks[rule_against_past() - rules].why_not =
            "the past of some guests could not be read";
    rules_each(rule) {
        struct check *check = &diagnosis.checks[rule - rules];
        size_t reported = run->reported[rule - rules];
        if (rule_is_of_services(rule) && !rule_has_signals(rule) && !check->why_not) {
            check->coverage *= (double)reported / (double)MAX(run->screened_guests, 1);
            check->why_not = reported ? NULL : "no agent reported those figures of memory";
        }
        if (!check->why_not && is_unmeasured(run, &diagnosis, rule))
            *check = (struct check){"it cannot be measured for these guests", 0};
        if (diagnosis.lapses && !rule_is_of_hosts(rule))
            check->coverage *= 1 - (double)arrlenu(diagnosis.lapses) / (double)diagnosis.hosts;
    }
    return diagnosis;
}
