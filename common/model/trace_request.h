/* What the aggregator and the agent both make of a request for a trace. */
#pragma once

#include "common/base/error.h"
#include "common/model/event.h"
#include "proto/trace.pb-c.h"

enum {
    LIMIT_TRACE_HOSTS = 4096,
    LIMIT_EVENT_CHOICE_BYTES = 16 << 10,

    /* The probe sets that a running agent can turn on and off. */
    PROBES_OPTIONAL = PROBES_TRACEPOINTS | PROBES_SLEEPS | PROBES_HOSTWORK,
    /* The events that can be listed one by one. */
    SINGLE_EVENTS = 1 << EVENT_VMEXIT | 1 << EVENT_WAIT | 1 << EVENT_IRQ | 1 << EVENT_SOFTIRQ |
                    1 << EVENT_WORKQUEUE,
};

/* Fails on a request that asks for nothing, or is past a limit above. */
bool trace_request_check(const Wire__TraceRequest *request, struct error *error);
/* For a log: "probes exits,sleeps for 30s". The caller frees it. */
char *trace_request_describe(const Wire__TraceRequest *request);

/* The names of a set of events, with commas between. The caller frees the list. */
char *events_describe(uint32_t events);
