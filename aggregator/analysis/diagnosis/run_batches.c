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
#include "aggregator/analysis/diagnosis/presence.h"
#include "aggregator/analysis/diagnosis/run_state.h"
#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/model/message.h"

enum { BATCH_GUESTS = 200, BATCH_VCPUS = 1000 };
/* A week of a host holds every guest that it ran, so the past is read a few hosts at a time. */
enum { PAST_HOSTS = 16 };

struct examination batches_examination(struct diagnosis_run *run, const struct survey *survey,
                                       const struct screened *screened)
{
    return (struct examination){run->options.thresholds, &run->diagnosis, survey,
                                survey_find(survey, screened->guest->row),
                                .baseline = screened->baseline};
}

static struct suspicion screen(struct diagnosis_run *run, const struct screened *screened)
{
    const struct thresholds *thresholds = run->options.thresholds;
    struct examination examination = batches_examination(run, &run->screening, screened);
    return examination_screen(&examination,
                              course_least_part(thresholds, run->window, run->step_ns),
                              course_least_part(thresholds, run->window, services_step_ns(run)));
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

/* Without anyone to ask about, only the onsets are left. */
static void ask_in_steps(struct diagnosis_run *run, const struct party *party, int64_t step_ns,
                         next_step *take, next_step *skip)
{
    struct survey_plan plan = {.tells_vcpus_apart = true,
                               .events = run->events & ~SERVICE_EVENTS,
                               .step_ns = step_ns,
                               .filter = run_filter(run, party)};
    if (party->hosts)
        run_ask(run, plan, take, skip);
    else
        onsets_trace(run);
}

static void look_closer(struct diagnosis_run *run);

static void take_closer_look(struct diagnosis_run *run)
{
    culprits_identify(&run->latest, &run->screening, &run->hosts);
    bool is_closer =
        run_choose_step((struct span){0}, run->latest.answer->resolution_ns) <= run->closer_step_ns;
    array_each(asked, run->asked) {
        struct examination examination = batches_examination(run, &run->latest, *asked);
        if (examination.guest && is_closer)
            examination_look_closer(&examination, &run->hosts);
    }
    look_closer(run);
}

static void look_closer(struct diagnosis_run *run)
{
    SCOPED(party_clear) struct party party = {0};
    array_reset(run->asked);
    uint64_t vcpus = 0;
    while (arrlen(run->wanted) && arrlen(party.pids) < BATCH_GUESTS / CLOSER &&
           vcpus < BATCH_VCPUS / CLOSER) {
        struct screened *next = arrpop(run->wanted);
        party_add(&party, next->guest->row);
        vcpus += next->guest->row->vcpus;
        arrput(run->asked, next);
    }
    ask_in_steps(run, &party, run->closer_step_ns, take_closer_look, look_closer);
}

/* The answer may also have a guest of another host that shares a suspect's pid, and does not pass
 * the user's filter. The screening lacks that one. */
static void take_steps(struct diagnosis_run *run)
{
    culprits_identify(&run->latest, &run->screening, &run->hosts);
    array_each(screened, run->screened) {
        struct examination examination = batches_examination(run, &run->latest, screened);
        if (examination.guest && examination_run(&examination, &run->hosts, run->closer_step_ns))
            arrput(run->wanted, screened);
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
    array_each(screened, run->screened)
        if (screened->suspicion.of_vcpus)
            party_add(&party, screened->guest->row);
    ask_in_steps(run, &party, run->step_ns, take_steps, batches_failure_step(run));
}

static void ask_for_past(struct diagnosis_run *run);

static void take_past(struct diagnosis_run *run)
{
    array_each(asked, run->asked) {
        (*asked)->baseline = baseline_of_guest(&run->latest, (*asked)->guest->row);
        (*asked)->suspicion.of_vcpus |= screen(run, *asked).of_past;
    }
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
    array_reset(run->asked);
    for (ptrdiff_t index = arrlen(run->wanted) - 1; index >= 0 && arrlen(party.hosts) < PAST_HOSTS;
         index--) {
        const Wire__Row *guest = run->wanted[index]->guest->row;
        if (guest->uuid ? party.pids != NULL : party.uuids != NULL)
            continue;
        (guest->uuid ? party_add_all_runs : party_add)(&party, guest);
        arrput(run->asked, run->wanted[index]);
        arrdelswap(run->wanted, index);
    }
    if (party.hosts)
        run_ask(run,
                (struct survey_plan){.window = baseline_past_window(run->window),
                                     .step_ns = NS_PER_HOUR,
                                     .filter = party_filter(&party, NULL)},
                take_past, skip_past);
    else
        services_examine(run);
}

static void take_screening(struct diagnosis_run *run)
{
    run_keep_latest(run, &run->screening);
    culprits_identify(&run->screening, &run->screening, &run->hosts);
    array_reset(run->screened);
    array_each(guest, run->screening.subjects) {
        run->diagnosis.booting_guests +=
            presence_is_boot(run->options.thresholds, guest->row, run->window.end_ns);
        /* One that passes against no exits at all needs no past. */
        struct suspicion suspicion = screen(run, &(struct screened){guest, .baseline = 0});
        arrput(run->screened, ((struct screened){guest, NAN, suspicion}));
    }
    array_each(screened, run->screened)
        if (screened->suspicion.of_past &&
            baseline_may_exist(screened->guest->row, baseline_past_window(run->window)))
            arrput(run->wanted, screened);
    ask_for_past(run);
}

/* A batch may be small enough to be read from seconds, at several times the cost. Where the fleet
 * was read from whole minutes, it is screened by those, as a larger batch is. */
static uint64_t screening_resolution_ns(const struct diagnosis_run *run)
{
    bool is_of_minutes = run->diagnosis.scope->resolution_ns == NS_PER_MINUTE &&
                         run->window.start_ns % NS_PER_MINUTE == 0 &&
                         run->window.end_ns % NS_PER_MINUTE == 0 && run->step_ns < NS_PER_HOUR;
    return is_of_minutes ? NS_PER_MINUTE : 0;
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
                                     .resolution_ns = screening_resolution_ns(run),
                                     .filter = filter},
                take_screening, batches_failure_step(run));
}
