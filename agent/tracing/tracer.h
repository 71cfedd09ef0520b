/* Runs the traces that operators ask for.
 *
 * A trace turns probe sets on in the running capture, lists single events, or both. It reports when
 * it starts, twice a second, and when it ends. It ends on its own timer, at its limit of events, or
 * when it is told to, so no peer's fate can leave a probe on. A probe set stays on while any trace
 * wants it. Only one trace at a time lists single events, since each would cost a CPU budget. */
#pragma once

#include <uv.h>

#include "agent/capture/feed.h"
#include "agent/capture/settings.h"
#include "agent/tracing/settings.h"
#include "proto/stream.pb-c.h"

/* The owner sets all but the last field, and keeps what they point to. */
struct tracer {
    uv_loop_t *loop;
    const struct trace_settings *settings;
    const struct capture_settings *capture_settings;
    struct feed *capture; /* from capture_open(); may be NULL if no request has probes */
    const char *refusal;  /* if set, the answer to every request */
    bool is_logged;
    void (*send)(void *context, const Wire__TraceReport *report);
    void *context;

    struct trace **traces;
};

void tracer_start(struct tracer *tracer, const Wire__TraceRequest *request);
/* An id that is not running is ignored. */
void tracer_stop(struct tracer *tracer, uint64_t id);
/* Ends every trace, and tells its caller why. The loop must run on for their handles to close. */
void tracer_stop_all(struct tracer *tracer, const char *reason);
/* Whether the interval that ends now belongs to a trace. */
bool tracer_is_probing(const struct tracer *tracer);
