/* One request for a trace, on a connection of its own to the aggregator. The agents end the trace
 * when that connection does. */
#pragma once

#include "aggregator/cli/source/source.h"
#include "proto/trace.pb-c.h"

struct trace_call;

/* Both come from the loop, and may close the call. */
struct trace_call_events {
    /* Valid during the call. Its host is one that was asked for. Each host gets a last report, even
     * if its agent or the aggregator falls silent. */
    void (*report)(void *context, const Wire__TraceReport *report);
    /* Comes once, last. With a failure, the connection broke, and last reports are missing. */
    void (*ended)(void *context, const struct error *failure);
};

/* Copies the request. `events` must outlive the call. */
struct trace_call *trace_call_open(uv_loop_t *loop, const struct source_options *options,
                                   const Wire__TraceRequest *request,
                                   const struct trace_call_events *events, void *context,
                                   struct error *error);
/* Asks the agents to end now. Their last reports follow. */
void trace_call_stop(struct trace_call *call);
/* No event follows. Run the loop afterwards, to free it all. It accepts NULL. */
void trace_call_close(struct trace_call *call);
