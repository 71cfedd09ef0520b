/* perf.data as a recording: its events, folded into intervals that end on whole seconds. The first
 * begins with the first KVM event or host work, and the last ends with the last event. */
#include <sys/param.h>

#include "common/base/clock.h"
#include "common/recording/format.h"
#include "common/recording/perf_events.h"
#include "common/trace/fold.h"

struct timeline {
    struct recording_status *status;
    struct perf_events events;
    const struct trace_event *waiting; /* read, and not yet folded */
    struct fold *fold;
    struct builder *builder;
    struct interval interval;
    uint64_t run;
    uint64_t sequence;
    uint64_t start_ns; /* of the open interval; like all times here, by the recording's clock */
    uint64_t latest_ns;
    bool begun;
    bool finished;
};

static void close_perf(void *opaque)
{
    struct timeline *timeline = opaque;
    timeline->status->host = NULL;
    fold_free(timeline->fold);
    builder_free(timeline->builder);
    perf_events_clear(&timeline->events);
    free(timeline);
}

static void *open_perf(struct input *input, struct recording_status *status, struct error *error)
{
    struct timeline *timeline = NEW(struct timeline);
    timeline->status = status;
    timeline->builder = builder_new();
    if (!perf_events_open(&timeline->events, input, error)) {
        close_perf(timeline);
        return NULL;
    }
    status->host = timeline->events.file.features.host;
    status->has_single_events = true;
    return timeline;
}

/* The same for every copy of a recording, compressed, piped or cut off; and no two recordings begin
 * with the same thread in the same nanosecond. The hash is FNV-1a. */
static uint64_t run_of(const struct trace_event *first)
{
    const uint64_t facts[] = {first->time_ns, first->pid, first->tid, first->cpu, first->value};
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t index = 0; index < LENGTH(facts); index++)
        for (unsigned shift = 0; shift < 64; shift += 8)
            hash = (hash ^ (uint8_t)(facts[index] >> shift)) * UINT64_C(0x100000001b3);
    return hash;
}

static uint64_t wall_ns(const struct timeline *timeline, uint64_t time_ns)
{
    return time_ns + timeline->events.file.features.wall_offset_ns;
}

static void show(void *opaque, const struct single_event *event)
{
    const struct timeline *timeline = opaque;
    struct single_event dated = *event;
    dated.start_ns = wall_ns(timeline, event->start_ns);
    timeline->status->observer.see(timeline->status->observer.context, &dated);
}

static bool read_event(struct timeline *timeline, struct error *error)
{
    return timeline->waiting || perf_events_next(&timeline->events, &timeline->waiting, error);
}

static void fold_waiting(struct timeline *timeline)
{
    timeline->latest_ns = MAX(timeline->latest_ns, timeline->waiting->time_ns);
    fold_event(timeline->fold, timeline->waiting);
    timeline->waiting = NULL;
}

/* Follows the tasks up to the first KVM event or host work. */
static bool begin(struct timeline *timeline, struct error *error)
{
    struct perf_events *events = &timeline->events;
    events->kallsyms = timeline->status->kallsyms;
    for (;;) {
        if (!read_event(timeline, error))
            return false;
        if (!timeline->waiting)
            return perf_events_fail_for_none(events, error);
        if (!timeline->fold)
            timeline->fold = fold_new(events->file.features.formats, events->decoder,
                                      events->probes, (struct fold_facts){0});
        if (trace_event_is_kvm(timeline->waiting) || trace_event_is_host_work(timeline->waiting))
            break;
        fold_waiting(timeline);
    }
    timeline->begun = true;
    timeline->status->undated = !events->file.features.wall_offset_ns;
    if (timeline->status->observer.see)
        fold_observe(timeline->fold, (struct observer){show, timeline});
    timeline->start_ns = MAX(timeline->latest_ns, timeline->waiting->time_ns);
    timeline->run = run_of(timeline->waiting);
    if (wall_ns(timeline, timeline->start_ns) >> 62)
        return FAIL(error, "damaged: its clock data does not fit the times of its events");
    return true;
}

static void finish_interval(struct timeline *timeline, uint64_t end_ns)
{
    /* perf drains one CPU after another, so a cut may have taken events from before the last. */
    if (timeline->events.ended && end_ns > timeline->events.whole_ns)
        builder_gap(timeline->builder, WIRE__GAP__KIND__LOST_EVENTS, 1);
    fold_boundary(timeline->fold, end_ns, timeline->finished ? FOLD_ENDS : FOLD_GOES_ON,
                  timeline->builder);
    timeline->interval = (struct interval){
        .host = timeline->status->host,
        .run = timeline->run,
        .sequence = timeline->sequence++,
        .start_ns = (int64_t)wall_ns(timeline, timeline->start_ns),
        .duration_ns = end_ns - timeline->start_ns,
        .probes = fold_probes(timeline->fold),
        .events_missing = fold_events_missing(timeline->fold),
    };
    builder_finish(timeline->builder, &timeline->interval);
    timeline->start_ns = end_ns;
}

static bool next_interval(void *opaque, const struct interval **interval, struct error *error)
{
    struct timeline *timeline = opaque;
    *interval = NULL;
    if (timeline->finished)
        return true;
    if (!timeline->begun && !begin(timeline, error))
        return false;

    uint64_t end_ns =
        timeline->start_ns + NS_PER_SECOND - wall_ns(timeline, timeline->start_ns) % NS_PER_SECOND;
    for (;;) {
        if (!read_event(timeline, error))
            return false;
        if (!timeline->waiting || timeline->waiting->time_ns >= end_ns)
            break;
        fold_waiting(timeline);
    }
    if (!timeline->waiting) {
        timeline->finished = true;
        timeline->status->warning = perf_events_warning(&timeline->events);
        end_ns = MAX(timeline->latest_ns, timeline->start_ns + 1);
    }
    finish_interval(timeline, end_ns);
    *interval = &timeline->interval;
    return true;
}

const struct recording_format perf_format = {perf_file_recognizes, open_perf, next_interval,
                                             close_perf};
