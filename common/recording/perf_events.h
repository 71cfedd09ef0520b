/* The events of a perf.data recording, in time order. */
#pragma once

#include "common/recording/perf_file.h"

/* It starts as zeros. */
struct perf_events {
    struct perf_file file;
    const struct kallsyms *kallsyms; /* borrowed; may be NULL */
    /* From the first event on. */
    struct decoder *decoder;
    uint32_t probes;
    bool formats_borrowed;

    bool follows_tasks;
    size_t some_cpus; /* how many were recorded; zero if all were */
    bool ended;
    uint64_t round_end_ns; /* the latest time that was seen when the last round ended */
    uint64_t safe_ns;      /* nothing earlier is still to come */
    uint64_t whole_ns;     /* once it has ended: before this time, a cut took nothing away */
};

/* The input must outlive the events. Clear them whether or not this succeeds. */
bool perf_events_open(struct perf_events *events, struct input *input, struct error *error);
void perf_events_clear(struct perf_events *events);

/* Points `*event` at the next, valid until the next call, or at NULL at the end. */
bool perf_events_next(struct perf_events *events, const struct trace_event **event,
                      struct error *error);

/* Says that there are no KVM events, why, and how to record some. Returns false. */
bool perf_events_fail_for_none(const struct perf_events *events, struct error *error);
/* After the end: what the user should know, or NULL. The caller frees it. */
char *perf_events_warning(const struct perf_events *events);
