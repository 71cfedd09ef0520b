/* The services of a batch's guests. The screening names the suspects. Their steps hold no exits, so
 * a busy disk that had one slow request costs little to clear. Where a device is slow, one more
 * question finds who else uses it. */
#include <math.h>
#include <sys/param.h>

#include "aggregator/analysis/diagnosis/culprits.h"
#include "aggregator/analysis/diagnosis/run_state.h"
#include "aggregator/analysis/diagnosis/services.h"
#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/text.h"

/* They come with the detail intervals, so shorter steps would be empty. */
int64_t services_step_ns(const struct diagnosis_run *run)
{
    return MAX(run->step_ns,
               run_choose_step((struct span){0}, run->screening.answer->detail_resolution_ns));
}

static void examine_suspects(struct diagnosis_run *run)
{
    culprits_identify_sharers(&run->served, &run->sharers);
    array_each(screened, run->screened) {
        struct examination examination = batches_examination(run, &run->served, screened);
        examination.is_of_services = true;
        if (examination.guest)
            examination_run_services(&examination, &run->hosts);
    }
    batches_examine_vcpus(run);
}

static void take_sharers(struct diagnosis_run *run)
{
    run_keep_latest(run, &run->sharers);
    examine_suspects(run);
}

static bool has_slow_device(const struct diagnosis_run *run, const struct subject_guest *guest)
{
    double least_ms = INFINITY;
    rules_each(rule)
        if (rule->level == LEVEL_LATENCY)
            least_ms = fmin(least_ms, run->options.thresholds->levels[rule - rules]);
    array_each(key, guest->keys)
        for (int step = 0; key->event == EVENT_BLOCK && step < survey_steps(&run->served); step++)
            if (row_figure(key->row, FIGURE_MEAN_NS, step) >= least_ms * NS_PER_MS / 2)
                return true;
    return false;
}

/* The user's filter may leave out the very guest that overloads a device. */
static void take_steps(struct diagnosis_run *run)
{
    run_keep_latest(run, &run->served);
    SCOPED(party_clear) struct party party = {0};
    array_each(guest, run->served.subjects)
        if (has_slow_device(run, guest))
            party_add(&party, guest->row);
    struct survey_plan plan = {.events = 1U << EVENT_BLOCK,
                               .step_ns = services_step_ns(run),
                               .filter = party_filter(&(struct party){.hosts = party.hosts}, NULL)};
    if (party.hosts)
        run_ask(run, plan, take_sharers, examine_suspects);
    else
        examine_suspects(run);
}

static void count_reports(struct diagnosis_run *run)
{
    run->screened_guests += arrlenu(run->screening.subjects);
    for (enum event event = 0; event < EVENT_COUNT; event++) {
        const Wire__Table *table = run->screening.tables[event];
        if (table && table->total->vcpu_seconds > 0)
            run->measured_events |= 1U << event;
        if (table && table->total->unmeasured && !run->diagnosis.unmeasured[event])
            run->diagnosis.unmeasured[event] = text_copy(table->total->unmeasured);
    }
    rules_each(rule)
        if (rule_is_of_services(rule) && !rule_has_signals(rule))
            array_each(guest, run->screening.subjects)
                run->reported[rule - rules] += services_are_reported(rule, guest->row);
}

void services_examine(struct diagnosis_run *run)
{
    survey_clear(&run->served);
    survey_clear(&run->sharers);
    count_reports(run);
    SCOPED(party_clear) struct party party = {0};
    array_each(screened, run->screened)
        if (screened->suspicion.of_services)
            party_add(&party, screened->guest->row);
    if (party.hosts)
        run_ask(run,
                (struct survey_plan){.of_services = true,
                                     .events = run->events & (SERVICE_EVENTS | 1U << EVENT_LIFE),
                                     .step_ns = services_step_ns(run),
                                     .filter = run_filter(run, &party)},
                take_steps, batches_failure_step(run));
    else
        batches_examine_vcpus(run);
}
