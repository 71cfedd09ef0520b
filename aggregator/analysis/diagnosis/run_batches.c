/* The guests, a batch of hosts at a time, so that no answer grows with the fleet: a screening over
 * the whole window, the past of those that exit a lot, the services (run_services.c), the steps of
 * the suspects alone, and shorter steps for those whose loss came in a burst.
 *
 * If a question about a batch fails, its hosts are asked about one by one, and one that fails alone
 * is a lapse. The other questions only add detail, and the diagnosis run goes on without it. */
#include <math.h>

#include "aggregator/analysis/diagnosis/baseline.h"
#include "aggregator/analysis/diagnosis/course.h"
#include "aggregator/analysis/diagnosis/culprits.h"
#include "aggregator/analysis/diagnosis/examination.h"
#include "aggregator/analysis/diagnosis/presence.h"
#include "aggregator/analysis/diagnosis/run_state.h"
#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/model/message.h"

enum { BATCH_GUESTS = 200, BATCH_VCPUS = 1000 };
/* A week of a host holds every guest that it ran, so the past is read a few hosts at a time. */
enum { PAST_HOSTS = 16 };

static struct examination examination_of(struct diagnosis_run *run,
                                         const struct subject_guest *screened)
{
    return (struct examination){run->options.thresholds, &run->diagnosis, &run->screening, screened,
                                .baseline = run->baselines[screened - run->screening.subjects]};
}

static bool is_suspect(const struct diagnosis_run *run, const struct examination *examination,
                       const struct rule *only)
{
    return examination_suspects(
        examination, only, course_least_part(run->options.thresholds, run->window, run->step_ns));
}

static void note_lapse(struct diagnosis_run *run)
{
    const Wire__Row *host = run->diagnosis.scope->tables[0]->rows[run->hosts_done - 1];
    struct lapse lapse = {text_copy(host->host), text_copy(run->failure.message)};
    arrput(run->diagnosis.lapses, lapse);
    batches_go_on(run);
}

/* A question without tables costs nothing. If that fails too, no host is to blame. */
void batches_take_failure(struct diagnosis_run *run)
{
    run->diagnosis.booting_guests = run->booting_before_batch;
    symptoms_drop_from(&run->diagnosis.symptoms, run->first_symptom);
    if (run->hosts_done - run->batch_start > 1) {
        run->alone_until = run->hosts_done;
        run->hosts_done = run->batch_start;
        batches_go_on(run);
        return;
    }
    run->question = message_copy(&(Wire__Query)WIRE__QUERY__INIT);
    run->take = note_lapse;
    run->skip = NULL;
}

static void ask_in_steps(struct diagnosis_run *run, const struct party *party, int64_t step_ns,
                         next_step *take, next_step *skip)
{
    Wire__Filter filter = run_filter(run, party);
    run_ask(run,
            (struct survey_plan){.tells_vcpus_apart = true,
                                 .events = run->events & ~SERVICE_EVENTS,
                                 .step_ns = step_ns,
                                 .filter = &filter},
            take, skip);
}

/* By the latest answer, in which the guest may be missing. */
static struct examination examination_in_steps(struct diagnosis_run *run,
                                               const struct subject_guest *screened)
{
    struct examination examination = examination_of(run, screened);
    examination.survey = &run->latest;
    examination.guest = survey_find(&run->latest, screened->row);
    return examination;
}

static void look_closer(struct diagnosis_run *run);

static void take_closer_look(struct diagnosis_run *run)
{
    culprits_identify(&run->latest, &run->screening, &run->hosts);
    bool is_closer =
        run_choose_step((struct span){0}, run->latest.answer->resolution_ns) <= run->closer_step_ns;
    array_each(place, run->closer_asked) {
        struct examination examination =
            examination_in_steps(run, &run->screening.subjects[*place]);
        if (examination.guest && is_closer)
            examination_look_closer(&examination, &run->hosts);
    }
    look_closer(run);
}

static void look_closer(struct diagnosis_run *run)
{
    SCOPED(party_clear) struct party party = {0};
    array_reset(run->closer_asked);
    uint64_t vcpus = 0;
    while (arrlen(run->closer_wanted) && arrlen(party.pids) < BATCH_GUESTS / CLOSER &&
           vcpus < BATCH_VCPUS / CLOSER) {
        size_t place = arrpop(run->closer_wanted);
        party_add(&party, run->screening.subjects[place].row);
        vcpus += run->screening.subjects[place].row->vcpus;
        arrput(run->closer_asked, place);
    }
    if (party.hosts)
        ask_in_steps(run, &party, run->closer_step_ns, take_closer_look, look_closer);
    else
        onsets_trace(run);
}

/* The answer may also have a guest of another host that shares a suspect's pid, and does not pass
 * the user's filter. The screening lacks that one. */
static void take_steps(struct diagnosis_run *run)
{
    culprits_identify(&run->latest, &run->screening, &run->hosts);
    array_each(screened, run->screening.subjects) {
        struct examination examination = examination_in_steps(run, screened);
        if (examination.guest && examination_run(&examination, &run->hosts, run->closer_step_ns))
            arrput(run->closer_wanted, screened - run->screening.subjects);
    }
    look_closer(run);
}

next_step *batches_failure_step(const struct diagnosis_run *run)
{
    bool can_part = !run->request->filter->n_guests && run->diagnosis.hosts > 1;
    return can_part ? batches_take_failure : NULL;
}

void batches_examine_vcpus(struct diagnosis_run *run)
{
    SCOPED(party_clear) struct party party = {0};
    array_each(guest, run->screening.subjects) {
        struct examination examination = examination_of(run, guest);
        if (is_suspect(run, &examination, NULL))
            party_add(&party, guest->row);
    }
    if (party.hosts)
        ask_in_steps(run, &party, run->step_ns, take_steps, batches_failure_step(run));
    else
        onsets_trace(run);
}

static void ask_for_past(struct diagnosis_run *run);

static void take_past(struct diagnosis_run *run)
{
    array_each(place, run->past_asked)
        run->baselines[*place] =
            baseline_of_guest(&run->latest, run->screening.subjects[*place].row);
    ask_for_past(run);
}

static void skip_past(struct diagnosis_run *run)
{
    run->lacks_past = true;
    ask_for_past(run);
}

/* It names the guests, so that the answer does not grow with all that their hosts ever ran. */
static void ask_for_past(struct diagnosis_run *run)
{
    SCOPED(party_clear) struct party party = {0};
    array_reset(run->past_asked);
    for (ptrdiff_t index = arrlen(run->past_wanted) - 1;
         index >= 0 && arrlen(party.hosts) < PAST_HOSTS; index--) {
        const Wire__Row *guest = run->screening.subjects[run->past_wanted[index]].row;
        if (guest->uuid ? party.pids != NULL : party.uuids != NULL)
            continue;
        (guest->uuid ? party_add_all_runs : party_add)(&party, guest);
        arrput(run->past_asked, run->past_wanted[index]);
        arrdelswap(run->past_wanted, index);
    }
    Wire__Filter filter = party_filter(&party, NULL);
    if (party.hosts)
        run_ask(run,
                (struct survey_plan){.window = baseline_past_window(run->window),
                                     .step_ns = NS_PER_HOUR,
                                     .filter = &filter},
                take_past, skip_past);
    else
        services_examine(run);
}

static void take_screening(struct diagnosis_run *run)
{
    run_keep_latest(run, &run->screening);
    culprits_identify(&run->screening, &run->screening, &run->hosts);
    array_reset(run->baselines);
    array_each(guest, run->screening.subjects) {
        run->diagnosis.booting_guests +=
            presence_is_boot(run->options.thresholds, guest->row, run->window.end_ns);
        arrput(run->baselines, NAN);
        struct examination examination = examination_of(run, guest);
        examination.baseline = 0;
        if (baseline_may_exist(guest->row, baseline_past_window(run->window)) &&
            is_suspect(run, &examination, rule_against_past()))
            arrput(run->past_wanted, guest - run->screening.subjects);
    }
    ask_for_past(run);
}

void batches_go_on(struct diagnosis_run *run)
{
    const Wire__Table *scope = run->diagnosis.scope->tables[0];
    onsets_reset(run);
    SCOPED(party_clear) struct party party = {0};
    uint64_t guests = 0;
    uint64_t vcpus = 0;
    while (run->hosts_done < scope->n_rows) {
        bool is_full = guests >= BATCH_GUESTS || vcpus >= BATCH_VCPUS ||
                       (party.hosts && run->batch_start < run->alone_until);
        /* A named guest must be found on the hosts that a question names. */
        if (is_full && !run->request->filter->n_guests)
            break;
        if (!party.hosts)
            run->batch_start = run->hosts_done;
        const Wire__Row *host = scope->rows[run->hosts_done++];
        if (!host->host || !host->guests)
            continue;
        party_add(&party, host);
        guests += host->guests;
        vcpus += host->vcpus;
    }
    run->booting_before_batch = run->diagnosis.booting_guests;
    Wire__Filter filter = *run->request->filter;
    if (!filter.n_guests) {
        filter.hosts = party.hosts;
        filter.n_hosts = arrlenu(party.hosts);
    }
    if (party.hosts)
        run_ask(run,
                (struct survey_plan){.is_screening = true,
                                     .events = run->events,
                                     .step_ns = run->step_ns,
                                     .filter = &filter},
                take_screening, batches_failure_step(run));
}
