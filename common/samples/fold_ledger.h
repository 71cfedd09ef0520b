/* Where each vCPU's time goes, and who runs while it waits, for the fold's own files. The states
 * and their changes are those of agent/bpf/exits.bpf.h and waits.bpf.h. */
#pragma once

#include "common/samples/fold_cells.h"
#include "common/samples/observer.h"

struct tasks;

/* Before a thread's first exit or entry, and after a loss. Such time is in no row. */
#define STATE_UNKNOWN STATE_COUNT

struct wait {
    uint64_t since_ns;
    uint64_t stretch_ns;      /* since when the present culprit has kept it waiting */
    uint64_t blamed_until_ns; /* how far it is in cells, or with the suspects */
    uint64_t throttled_ns;    /* since when, if it was */
    uint64_t longest_ns;
    struct culprit main; /* of the longest stretch */
    bool passed_over;    /* its CPU went idle rather than run it */
    bool was_throttled;  /* on this queue, and may still be */
};

/* A task that ran while a vCPU may still have been throttled. */
struct suspect {
    struct culprit culprit;
    uint64_t time_ns;
};

enum { LIMIT_SUSPECTS = 16 };

/* A thread's. */
struct ledger {
    enum state state;
    enum state resumes; /* when it gets a CPU back */
    uint64_t since_ns;
    uint64_t pending_ns[STATE_UNKNOWN + 1]; /* not yet in cells */
    struct wait wait;
    bool was_kicked; /* out of a halt, and has not entered the guest since */
    bool was_held;   /* by its VMM after that, at the last boundary */
    uint32_t suspect_count;
    struct suspect suspects[LIMIT_SUSPECTS];
};

/* The host's. It starts as zeros, but for the first five. */
struct ledgers {
    struct tasks *tasks;
    struct cells *cells;
    const struct trace_keys *keys;
    const struct decoder *decoder;
    const struct observer *observer;
    struct run_queue *queues; /* by CPU */
};

void ledgers_clear(struct ledgers *ledgers);

/* Takes a vCPU thread's kvm tracepoint, before anything else has noted it. */
void ledger_follow(struct ledgers *ledgers, struct thread *thread, const struct trace_event *event);
/* Takes the scheduler's tracepoints and TRACE_END, likewise. */
void ledgers_follow_scheduler(struct ledgers *ledgers, const struct trace_event *event);

/* From this time on the thread is asleep in that state, or its state is STATE_UNKNOWN. */
void ledger_reset(struct ledgers *ledgers, struct thread *thread, enum state state,
                  uint64_t time_ns);
/* For a thread that was kicked and seems idle: whether it sleeps in its VMM, and not in the halt.
 */
void ledger_note_holding(struct ledger *ledger, bool is_held);
/* Switches were missed on that CPU, or on any if it is NONE. */
void ledgers_forget_cpu(struct ledgers *ledgers, uint32_t cpu);
/* Puts the thread's time, up to a boundary, into the cells. */
void ledger_charge(struct ledgers *ledgers, struct thread *thread, uint64_t boundary_ns);
