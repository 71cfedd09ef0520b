/* A thread's exit and the accesses within it, from their beginning to the next entry, for the
 * fold's own files. A span touches its cell only when it ends or meets a boundary. */
#pragma once

#include "common/samples/fold_cells.h"
#include "common/samples/observer.h"

enum span_kind {
    SPAN_EXIT,
    SPAN_MMIO_READ,
    SPAN_MMIO_WRITE,
    SPAN_IOPORT,
    SPAN_MSR,
    SPAN_USERSPACE,
    SPAN_KINDS
};

struct span {
    struct cell_key key;
    uint64_t start_ns;
    uint64_t end_ns;     /* UINT64_MAX while it runs */
    uint64_t charged_ns; /* how much of its length is in cells */
    bool counted;
    bool timed; /* its start is known, and entries are traced */
};

/* It starts as zeros. */
struct spans {
    uint32_t open; /* bit N: of[N] is in use */
    struct span of[SPAN_KINDS];

    /* Of the exit. */
    uint32_t cpu; /* where it happened */
    uint64_t off_cpu_ns;
    uint64_t off_cpu_charged_ns;
    uint64_t switched_out_ns; /* since when it is off its CPU; zero while it is on one */
    uint64_t held_ns;         /* its length, and the time off a CPU, at the last boundary */
    uint64_t held_off_cpu_ns;
    uint64_t address;
    bool is_owed; /* to an observer that wants code */
};

/* Where spans go, and which of them are wanted. */
struct span_sink {
    struct cells *cells;
    struct trace_keys *keys;
    uint32_t probes;
    uint32_t left_out; /* bit N: a vCPU's rows of `enum event` N are not needed */
    struct observer observer;
};

/* Takes any kvm tracepoint that the thread fired. */
void spans_follow(struct thread *thread, const struct trace_event *event,
                  const struct span_sink *sink);
/* Goes on from the event that it took last, while the next ones are of the same vCPU and CPU.
 * Returns the last that it took. */
const struct trace_event *spans_follow_alike(struct thread *thread, const struct trace_event *last,
                                             const struct trace_event *end,
                                             const struct span_sink *sink);
/* Whether the guest can have been entered again without a tracepoint. */
bool spans_may_have_ended(const struct spans *spans);
void spans_switch_out(struct spans *spans, uint64_t time_ns);
void spans_switch_in(struct spans *spans, uint64_t time_ns);

/* Counts the open spans and charges them up to a boundary. With `may_hold`, an exit that could yet
 * turn out to be of another class waits for a later interval. */
void spans_charge(struct spans *spans, uint64_t boundary_ns, bool may_hold,
                  const struct span_sink *sink);
/* Their end will never be seen. They count, and are charged up to the last boundary. */
void spans_abandon(struct spans *spans, const struct span_sink *sink);
