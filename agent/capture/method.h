/* A way to get events out of the kernel. capture.c holds the table of them, cheapest first, and
 * owns everything that they have in common: the boundaries, the host's facts and the gauges. */
#pragma once

#include <uv.h>

#include "agent/capture/settings.h"
#include "agent/guests/guests.h"
#include "agent/resources/subject.h"
#include "common/model/builder.h"
#include "common/samples/keys.h"
#include "common/samples/observer.h"

/* It outlives the method. */
struct capture_context {
    uv_loop_t *loop;
    const struct capture_settings *settings;
    const char *tracefs_path;
    struct formats
        *formats; /* has kvm_exit, kvm_entry and kvm_userspace_exit; load what you need */
    struct trace_keys *keys;
    enum isa isa;
    struct guests *guests;
    struct builder *builder;
    struct observer observer; /* only perf capture sees single events */
};

/* Fills in all but the loop, the settings and the observer. Clear it even if that fails. */
bool capture_context_start(struct capture_context *context, struct error *error);
void capture_context_clear(struct capture_context *context);

struct boundary {
    uint64_t now_ns; /* CLOCK_MONOTONIC */
    bool flush;      /* capture starts or stops here, so hold nothing back for the next interval */
    uint64_t length_ns; /* of the interval that it ends */
};

struct capture_method {
    const char *name;
    /* Starts to capture, or says why it cannot. Whatever it gathers before its first boundary is
     * thrown away, so its probes need not start at one instant. */
    void *(*open)(const struct capture_context *context, struct error *error);
    /* Completes the builder's rows up to the boundary, and sets the interval's `probes` and
     * `events_missing`. It identifies each guest through the context's `guests`. */
    void (*collect)(void *state, struct boundary boundary, struct interval *interval);
    /* The loop runs once more afterwards, so handles may free themselves as they close. */
    void (*close)(void *state);
    /* The settings' optional probe sets have changed. Attaches those that are new; the next
     * boundary starts to count them, and detaches those that are gone. If it fails, nothing has
     * changed. A method without it is opened anew, and hands over at that boundary. */
    bool (*adapt)(void *state, struct error *error);
    /* For a `struct vcpu_timer`. Only a method that adapts may have it. */
    bool (*time_vcpu)(void *state, uint32_t pid, uint32_t thread_id, struct thread_times *times);
};

extern const struct capture_method bpf_raw_method;
extern const struct capture_method bpf_classic_method;
extern const struct capture_method perf_method;
