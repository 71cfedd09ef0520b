/* One guest at one boundary, as each reader of its resources sees it. */
#pragma once

#include "agent/guests/guests.h"

struct thread_times {
    uint64_t cpu_ns;
    uint64_t wait_ns;
};

/* A quicker way to a vCPU thread's times than its schedstat file. It may be all zeros, or fail. */
struct vcpu_timer {
    bool (*read)(void *context, uint32_t pid, uint32_t thread_id, struct thread_times *times);
    void *context;
};

struct subject {
    const struct guest *guest;
    struct builder *builder;
    uint32_t index;     /* the builder's */
    bool is_running;    /* its pid is still its own */
    bool is_young;      /* its process began in this interval, so its counters began at zero */
    uint64_t length_ns; /* of the interval */
    struct vcpu_timer timer;
};

static inline struct measure *subject_row(const struct subject *subject, enum event event,
                                          const char *name, enum row_class row_class)
{
    struct row_key key =
        row_key_of(event, subject->index, NONE, builder_key(subject->builder, name));
    key.row_class = row_class;
    return builder_row(subject->builder, key);
}

/* None of the event was measured in this interval. See builder_unmeasured(). */
static inline void subject_unmeasured(const struct subject *subject, enum event event,
                                      const char *reason)
{
    builder_unmeasured(subject->builder, subject->index, event, reason, subject->length_ns);
}

/* Why nothing is known of a guest that is not running. */
static inline const char *subject_absence(const struct subject *subject)
{
    return subject->guest->is_hidden ? "outside the agent's pid namespace" : "ended too soon";
}

static inline void subject_gauge(const struct subject *subject, enum gauge_kind kind,
                                 uint64_t value)
{
    builder_gauge(subject->builder, (struct gauge){subject->index, kind, value, 0});
}

/* Gauges ride in every pulse, so times are whole steps. The rest is kept for the next interval. */
static inline void subject_time_gauge(const struct subject *subject, enum gauge_kind kind,
                                      uint64_t time_ns, uint64_t *rest_ns)
{
    enum { STEP_NS = 100000 };
    time_ns += *rest_ns;
    *rest_ns = time_ns % STEP_NS;
    subject_gauge(subject, kind, time_ns - *rest_ns);
}
