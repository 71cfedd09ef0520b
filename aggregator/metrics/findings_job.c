/* When a run is due, the loop copies the settings and the hosts' status. The thread then answers
 * the diagnosis's questions about the last five minutes, and the loop takes over the result.
 *
 * Hosts that cannot be read are left out of the findings. A run that fails leaves none, not the
 * former ones. Both are counted and logged, and the next run tries again. */
#include "aggregator/metrics/findings_job.h"

#include <math.h>
#include <sys/param.h>

#include "aggregator/analysis/diagnosis/bulletin.h"
#include "aggregator/analysis/diagnosis/diagnosis_run.h"
#include "aggregator/analysis/question.h"
#include "aggregator/planner/query_job.h"
#include "aggregator/query/answer.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/model/message.h"
#include "common/service/job.h"

/* Each run is followed by a rest of at least so many times its length, however large the fleet. */
enum { REST_FACTOR = 4, SCREENS_REST_FACTOR = 10, TICK_MS = 250, FAILURES_PER_LOG_LINE = 60 };

#define WINDOW_NS (300 * NS_PER_SECOND)
#define SCREENS_EVERY_NS (10 * NS_PER_SECOND)
/* So long after the full minute, it is rolled up. */
#define ROLLED_NS (12 * NS_PER_SECOND)
#define LONGEST_RUN_NS (600 * NS_PER_SECOND)

/* All of it belongs to the thread while that works, but for `question.abandoned`. */
struct run {
    struct thresholds thresholds;
    struct guest_choice choice;
    struct query_job query_job;
    int64_t until_ns; /* or zero, for the present */
    bool has_succeeded;
    size_t lapses;
    struct error error; /* of the run, or else of its first lapse */
    struct verdict verdict;
    uint8_t *frames;
};

struct findings_job {
    const struct metrics_settings *settings;
    surveyor *survey;
    void *context;
    struct store_view *view;
    struct job *job;
    struct run run;

    uint64_t began_ns;
    int64_t began_wall_ns;
    uint64_t took_ns;
    uint64_t watched_until_ns;
    uint8_t *frames; /* of the last run's bulletin or failure */
    uint8_t *stand_in;
    uint64_t failures_in_a_row;
    struct verdict verdict;
    struct diagnosis_run_figures figures;
};

static void append_frame(void *frames, const Wire__Record *record)
{
    frame_append_record(frames, record);
}

static void work(void *context)
{
    struct findings_job *findings = context;
    struct run *run = &findings->run;
    Wire__Query request = QUERY(.until = run->until_ns ? MOMENT_AT(run->until_ns) : NULL,
                                .default_span_ns = WINDOW_NS);
    struct diagnosis_run *diagnosis_run =
        diagnosis_run_new(&request, (struct diagnosis_run_options){.thresholds = &run->thresholds});
    run->has_succeeded = true;
    while (run->has_succeeded && diagnosis_run_question(diagnosis_run)) {
        run->query_job.request = (Wire__Query *)diagnosis_run_question(diagnosis_run);
        Wire__Answer *answer = query_job_work_out(&run->query_job, findings->view, &run->error);
        run->has_succeeded = answer || diagnosis_run_survive(diagnosis_run, &run->error);
        if (answer)
            diagnosis_run_answer(diagnosis_run, answer);
    }
    SCOPED(diagnosis_clear) struct diagnosis diagnosis = diagnosis_run_finish(diagnosis_run);
    diagnosis_run_free(diagnosis_run);
    SCOPED(scoped_message)
    Wire__Answer *answer =
        run->has_succeeded ? bulletin_write(&diagnosis) : answer_of_error(&run->error);
    answer_split(answer, append_frame, &run->frames);
    if (!run->has_succeeded)
        return;
    run->verdict = verdict_of(&diagnosis, &run->choice);
    run->lapses = arrlenu(diagnosis.lapses);
    if (run->lapses)
        error_set(&run->error, "%s: %s", diagnosis.lapses->host, diagnosis.lapses->why);
}

static void on_done(void *context)
{
    struct findings_job *findings = context;
    struct run *run = &findings->run;
    uint64_t now_ns = clock_monotonic_ns();
    job_start_in(findings->job, 0);
    findings->took_ns = now_ns - findings->began_ns;
    findings->figures.duration_seconds = (double)findings->took_ns / NS_PER_SECOND;
    arrfree(findings->frames);
    findings->frames = run->frames;
    run->frames = NULL;
    verdict_clear(&findings->verdict);
    findings->verdict = run->verdict;
    run->verdict = (struct verdict){0};
    guest_choice_clear(&run->choice);
    host_statuses_clear(&run->query_job.host_statuses);
    if (run->has_succeeded)
        findings->figures.succeeded_seconds = (double)clock_wall_ns() / NS_PER_SECOND;
    if (run->has_succeeded && !run->lapses) {
        findings->failures_in_a_row = 0;
        return;
    }
    findings->figures.failures++;
    if (findings->failures_in_a_row++ % FAILURES_PER_LOG_LINE != 0)
        return;
    if (run->has_succeeded)
        log_line("/metrics and screens lack the findings of %zu of the hosts, such as %s",
                 run->lapses, run->error.message);
    else
        log_line("cannot work out the findings, and will try again: %s", run->error.message);
}

static bool is_due(const struct findings_job *findings, uint64_t every_ns, unsigned rest_factor)
{
    return !findings->began_ns || clock_monotonic_ns() - findings->began_ns >=
                                      MAX(every_ns, (rest_factor + 1) * findings->took_ns);
}

/* Runs that are whole minutes apart keep to the moment at which rollups hold all they read. */
static uint64_t next_scraped_after_ns(const struct findings_job *findings)
{
    uint64_t every_ns = findings->settings->findings_every_ns;
    uint64_t late_ns = (uint64_t)(findings->began_wall_ns - ROLLED_NS) % NS_PER_MINUTE;
    return every_ns % NS_PER_MINUTE ? every_ns : every_ns - late_ns;
}

/* It looks often, since a reload or a screen may change how often it runs. */
static bool prepare(void *context)
{
    struct findings_job *findings = context;
    const struct metrics_settings *settings = findings->settings;
    uint64_t now_ns = clock_monotonic_ns();
    bool is_scraped = settings->findings_every_ns && *settings->listen.text;
    bool is_watched = settings->findings_every_ns && now_ns < findings->watched_until_ns;
    if (!is_scraped && !is_watched) {
        verdict_clear(&findings->verdict);
        arrfree(findings->frames);
        findings->began_ns = 0;
    }
    if (!(is_scraped && is_due(findings, next_scraped_after_ns(findings), REST_FACTOR)) &&
        !(is_watched && is_due(findings, SCREENS_EVERY_NS, SCREENS_REST_FACTOR))) {
        job_start_in(findings->job, TICK_MS);
        return false;
    }
    bool keeps_to_minutes =
        !is_watched && findings->began_ns && settings->findings_every_ns % NS_PER_MINUTE == 0;
    findings->began_ns = now_ns;
    findings->began_wall_ns = clock_wall_ns();
    findings->run.thresholds = settings->thresholds;
    findings->run.choice = guest_choice_copy(&settings->guests);
    findings->run.query_job.deadline_ns = now_ns + LONGEST_RUN_NS;
    findings->survey(findings->context, &findings->run.query_job.host_statuses);
    int64_t present_ns = host_statuses_now_ns(&findings->run.query_job.host_statuses);
    findings->run.until_ns =
        keeps_to_minutes ? tier_floor(TIER_MINUTE, present_ns - ROLLED_NS / 2) : 0;
    return true;
}

struct findings_job *findings_job_open(uv_loop_t *loop, const struct store *store,
                                       const struct metrics_settings *settings, surveyor *survey,
                                       void *context, struct error *error)
{
    struct store_view *view = store_view_open(store, error);
    if (!view)
        return NULL;
    struct findings_job *findings = NEW(struct findings_job);
    findings->settings = settings;
    findings->survey = survey;
    findings->context = context;
    findings->view = view;
    findings->job =
        job_new(loop, (struct job_steps){prepare, work, on_done, .is_background = true}, findings);
    findings->figures.duration_seconds = NAN;
    job_start_in(findings->job, 0);
    return findings;
}

void findings_job_close(struct findings_job *findings)
{
    if (!findings)
        return;
    findings->run.query_job.abandoned = true;
    job_close(findings->job);
    store_view_close(findings->view);
    guest_choice_clear(&findings->run.choice);
    host_statuses_clear(&findings->run.query_job.host_statuses);
    verdict_clear(&findings->run.verdict);
    verdict_clear(&findings->verdict);
    arrfree(findings->run.frames);
    arrfree(findings->frames);
    arrfree(findings->stand_in);
    free(findings);
}

struct bytes findings_job_ask(struct findings_job *findings)
{
    findings->watched_until_ns = clock_monotonic_ns() + 3 * SCREENS_EVERY_NS;
    if (findings->frames)
        return buffer_bytes(findings->frames);
    Wire__Bulletin unready = WIRE__BULLETIN__INIT;
    Wire__Answer answer = WIRE__ANSWER__INIT;
    answer.bulletin = findings->settings->findings_every_ns ? &unready : NULL;
    array_reset(findings->stand_in);
    answer_split(&answer, append_frame, &findings->stand_in);
    return buffer_bytes(findings->stand_in);
}

const struct verdict *findings_job_verdict(const struct findings_job *findings)
{
    return &findings->verdict;
}

struct diagnosis_run_figures findings_job_figures(const struct findings_job *findings)
{
    return findings->settings->findings_every_ns ? findings->figures
                                                 : (struct diagnosis_run_figures){NAN, NAN, NAN};
}
