/* Single events from perf.data files and pipes. A thread reads, so that Ctrl-C is heard. */
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/cli/trace/timeline.h"
#include "aggregator/query/label.h"
#include "common/base/text.h"
#include "common/samples/recording.h"
#include "common/samples/single_events.h"

struct reading {
    struct timeline *timeline;
    const Wire__EventChoice *choice;
    struct outcome *outcome;
    struct recording *recording;
    uint64_t deadline_ns;
    atomic_bool is_interrupted;
    bool has_met_guest;
    bool has_succeeded;
    struct error *error;
};

/* A pipe has named its host only by its first event. */
static bool is_wanted(const struct reading *reading)
{
    return filter_passes_name(reading->timeline->filter,
                              host_name(recording_host(reading->recording)));
}

static void on_report(void *context, Wire__TraceReport *report)
{
    const struct reading *reading = context;
    if (is_wanted(reading))
        timeline_add(reading->timeline, host_name(recording_host(reading->recording)), report);
}

static bool goes_on(const struct reading *reading)
{
    return !reading->is_interrupted && !reading->timeline->is_full &&
           clock_monotonic_ns() < reading->deadline_ns;
}

static void note_interval(struct reading *reading, const struct interval *interval)
{
    struct outcome *outcome = reading->outcome;
    const char *host = host_name(interval->host);
    struct span span = {interval->start_ns, interval_end_ns(interval)};
    uint32_t number = intern_table_find(&outcome->hosts, host, strlen(host));
    if (number != INTERN_TABLE_MISSING)
        span = (struct span){MIN(span.start_ns, outcome->spans[number].start_ns),
                             MAX(span.end_ns, outcome->spans[number].end_ns)};
    outcome_note_span(outcome, host, span);
    for (size_t index = 0; index < interval->guest_count; index++)
        reading->has_met_guest |=
            single_events_name_guest(reading->choice, interval->guests[index]);
}

static bool read_recording(struct reading *reading, const char *path, struct error *error)
{
    SCOPED(single_events_clear)
    struct single_events events = {
        .choice = reading->choice, .room = UINT64_MAX, .send = on_report, .context = reading};
    recording_use_kallsyms(reading->recording, reading->timeline->options->source.kallsyms);
    if (!recording_observe(reading->recording, single_events_observer(&events)))
        return FAIL(error,
                    "%s holds only intervals, which are sums, and no single events; for those use "
                    "--local, an aggregator, or a perf.data or trace.dat file",
                    strcmp(path, "-") == 0 ? "standard input" : path);
    const struct interval *interval;
    do {
        if (!recording_next(reading->recording, &interval, error))
            return false;
        if (!is_wanted(reading))
            return true;
        if (interval) {
            single_events_flush(&events, interval);
            note_interval(reading, interval);
        }
    } while (interval && goes_on(reading));
    if (recording_warning(reading->recording))
        arrput(reading->outcome->notices, text_copy(recording_warning(reading->recording)));
    return true;
}

static void read_all(uv_work_t *work)
{
    struct reading *reading = work->data;
    array_each(path, reading->timeline->options->source.inputs) {
        reading->recording = recording_open(*path, reading->error);
        reading->has_succeeded =
            reading->recording && read_recording(reading, *path, reading->error);
        recording_close(reading->recording);
        if (!reading->has_succeeded || !goes_on(reading))
            return;
    }
}

static void interrupt(void *context)
{
    struct reading *reading = context;
    reading->is_interrupted = true;
}

/* A relative time counts back from the data's end. While that is zero, it sets no bound. */
static void bound(int64_t *edge_ns, const Wire__Moment *moment, int64_t end_ns)
{
    if (moment && (!moment->relative || end_ns))
        *edge_ns = moment->relative ? MAX(end_ns - moment->ns, 0) : moment->ns;
}

static void set_window(struct timeline *timeline, int64_t end_ns)
{
    bound(&timeline->window.start_ns, timeline->options->query.since, end_ns);
    bound(&timeline->window.end_ns, timeline->options->query.until, end_ns);
}

bool timeline_read_files(struct timeline *timeline, const Wire__EventChoice *choice,
                         struct outcome *outcome, struct error *error)
{
    uint64_t for_ns = timeline->options->source.for_ns;
    uint64_t deadline_ns = for_ns ? saturating_add(clock_monotonic_ns(), for_ns) : UINT64_MAX;
    struct reading reading = {timeline, choice, outcome, .deadline_ns = deadline_ns,
                              .error = error};
    struct wait_loop wait_loop = {.interrupt = interrupt, .context = &reading};
    uv_work_t work = {.data = &reading};
    if (!wait_loop_open(&wait_loop, error))
        return false;
    set_window(timeline, 0);
    uv_queue_work(&wait_loop.loop, &work, read_all, NULL);
    wait_loop_run(&wait_loop);
    if (!reading.has_succeeded)
        return false;
    if (!outcome->spans)
        return FAIL(error, "no recording is of that host; `kvmfleet hosts -i FILE` names it");
    if (choice->n_guests && !reading.has_met_guest)
        return FAIL(error, "unknown guest '%s'; `kvmfleet report -i FILE --by guest` lists them",
                    choice->guests[0]);
    set_window(timeline, outcome_window(outcome).end_ns);
    return timeline->window.start_ns <= timeline->window.end_ns ||
           FAIL_WRONG_CALL(error, "--since is later than --until");
}
