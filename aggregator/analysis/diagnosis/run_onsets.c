/* Traces symptoms that are older than the window back, in ever longer steps. */
#include <sys/param.h>

#include "aggregator/analysis/diagnosis/culprits.h"
#include "aggregator/analysis/diagnosis/run_state.h"
#include "common/base/clock.h"
#include "common/base/memory.h"

enum { STEPS_BACK = 60 };

static const int64_t seconds_back[] = {MINUTE, HOUR, DAY};

static void take_trace(struct diagnosis_run *run);

void onsets_trace(struct diagnosis_run *run)
{
    SCOPED(party_clear) struct party party = {0};
    int64_t first_start_ns = INT64_MAX;
    bool has_services = false;
    for (size_t index = run->first_symptom; index < arrlenu(run->diagnosis.symptoms); index++) {
        const struct symptom *symptom = &run->diagnosis.symptoms[index];
        if (symptom->onset != ONSET_OR_EARLIER)
            continue;
        party_add(&party, symptom->subject);
        has_services |= rule_is_of_services(symptom->rule);
        party.events |= examination_events(symptom) & run->events;
        first_start_ns = MIN(first_start_ns, symptom->subject->started_ns);
    }
    int64_t earliest_ns = MAX(run->diagnosis.scope->earliest_ns, first_start_ns);
    int64_t step_ns = run->step_back_ns;
    if (!party.hosts || run->options.stays_in_window || !step_ns ||
        run->traced_to_ns <= earliest_ns) {
        batches_go_on(run);
        return;
    }
    int64_t start_ns = MAX((run->traced_to_ns / step_ns - STEPS_BACK) * step_ns,
                           MAX(earliest_ns / step_ns * step_ns, run->diagnosis.scope->earliest_ns));
    run_ask(run,
            (struct survey_plan){.of_hosts = !party.pids,
                                 .of_services = has_services,
                                 .events = party.events,
                                 .window = {start_ns, run->traced_to_ns},
                                 .step_ns = step_ns,
                                 .filter = run_filter(run, &party)},
            take_trace, batches_go_on);
    run->tracing_to_ns = start_ns;
}

/* Zero if there is none that long. */
static int64_t step_back_of_at_least(int64_t least_ns)
{
    for (size_t index = 0; index < LENGTH(seconds_back); index++)
        if (seconds_back[index] * NS_PER_SECOND >= least_ns)
            return seconds_back[index] * NS_PER_SECOND;
    return 0;
}

static void take_trace(struct diagnosis_run *run)
{
    /* An interval counts in the step that holds its middle, so shorter steps would put the onset
     * there, and claim a precision that the data lacks. */
    int64_t fitting_ns = run_choose_step((struct span){0}, run->latest.answer->resolution_ns);
    if (fitting_ns > run->step_back_ns) {
        run->step_back_ns = fitting_ns;
        onsets_trace(run);
        return;
    }
    run->step_back_ns = step_back_of_at_least(run->step_back_ns + 1);
    run->traced_to_ns = run->tracing_to_ns;
    culprits_identify(&run->latest, &run->screening, &run->hosts);
    culprits_copy_sharers(&run->latest, &run->served);
    struct symptom *symptoms = run->diagnosis.symptoms;
    for (size_t index = run->first_symptom; index < arrlenu(symptoms); index++)
        examination_trace_back(&symptoms[index], &run->latest, run->options.thresholds);
    onsets_trace(run);
}

void onsets_reset(struct diagnosis_run *run)
{
    run->first_symptom = arrlenu(run->diagnosis.symptoms);
    run->step_back_ns = step_back_of_at_least(run->step_ns / STEPS_BACK);
    run->traced_to_ns = run->window.start_ns;
}
