#include "aggregator/server/relay.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/base/log.h"
#include "common/base/message_literal.h"
#include "common/model/trace_request.h"
#include "common/net/identity.h"
#include "common/stream/writer.h"

struct leg {
    uint64_t id;
    void *caller; /* NULL once it has left */
    void *agent;
    bool is_stopping;
    char asker[LIMIT_NAME_BYTES + 1];
    char host[LIMIT_NAME_BYTES + 1];
};

static void log_last_report(const struct leg *leg, const Wire__TraceReport *report)
{
    const char *outcome = report->state == WIRE__TRACE_REPORT__STATE__ENDED ? "ended" : "failed";
    log_line("trace %" PRIu64 " of %s by %s: %s%s%.500s", leg->id, leg->host, leg->asker, outcome,
             report->note ? ": " : "", report->note ? report->note : "");
}

/* After the last report, the last leg takes the place of this one. */
static void pass_back(struct relay *relay, struct leg *leg, Wire__TraceReport report)
{
    report.host = leg->host;
    if (leg->caller)
        relay->send(relay->context, leg->caller, WIRE_RECORD(TRACE_REPORT, trace_report, &report));
    if (report.state == WIRE__TRACE_REPORT__STATE__RUNNING)
        return;
    log_last_report(leg, &report);
    *leg = arrpop(relay->legs);
}

static void fail_leg(struct relay *relay, struct leg *leg, const char *reason)
{
    pass_back(relay, leg,
              *MESSAGE(TraceReport, trace_report, .state = WIRE__TRACE_REPORT__STATE__FAILED,
                       .note = (char *)reason));
}

/* Only what is known goes on, since an agent closes its connection at a large frame. */
static void pass_on(struct relay *relay, struct leg *leg, const Wire__TraceRequest *original)
{
    Wire__TraceRequest *request =
        MESSAGE(TraceRequest, trace_request, .has_id = true, .id = leg->id, .asker = leg->asker,
                .duration_ns = original->duration_ns, .has_probes = true,
                .probes = original->probes, .single_events = original->single_events);
    relay->send(relay->context, leg->agent, WIRE_RECORD(TRACE_REQUEST, trace_request, request));
}

static bool check(const struct relay *relay, const void *caller, const Wire__TraceRequest *request,
                  struct error *error)
{
    array_each(leg, relay->legs)
        if (leg->caller == caller)
            return FAIL(error, "a trace was asked for before the last one had ended");
    if (!trace_request_check(request, error))
        return false;
    for (size_t index = 0; index < request->n_hosts; index++)
        if (!subject_check_name(request->hosts[index], error))
            return FAIL_CONTEXT(error, "a host to trace");
    return request->n_hosts || FAIL(error, "a trace needs a host");
}

bool relay_request(struct relay *relay, void *caller, const char *name, const char *address,
                   const Wire__TraceRequest *request, struct error *error)
{
    if (!check(relay, caller, request, error))
        return false;
    SCOPED(scoped_free) char *wish = trace_request_describe(request);
    SCOPED(intern_table_clear) struct intern_table hosts = {0};
    for (size_t index = 0; index < request->n_hosts; index++)
        intern_table_add_text(&hosts, request->hosts[index]);
    for (uint32_t number = 0; number < intern_table_size(&hosts); number++) {
        const char *host = intern_table_key(&hosts, number);
        struct leg *leg = arraddnptr(relay->legs, 1);
        *leg = (struct leg){.id = ++relay->last_id,
                            .caller = caller,
                            .agent = relay->find_agent(relay->context, host)};
        snprintf(leg->asker, sizeof leg->asker, "%s", name);
        snprintf(leg->host, sizeof leg->host, "%s", host);
        log_line("trace %" PRIu64 " of %s by %s: asked from %s: %s", leg->id, host, name, address,
                 wish);
        if (leg->agent)
            pass_on(relay, leg, request);
        else
            fail_leg(relay, leg, "its agent is not connected to the aggregator");
    }
    return true;
}

void relay_stop(struct relay *relay, const void *caller)
{
    array_each(leg, relay->legs) {
        if (leg->caller != caller || leg->is_stopping)
            continue;
        leg->is_stopping = true;
        Wire__TraceStop *stop = MESSAGE(TraceStop, trace_stop, .has_id = true, .id = leg->id);
        relay->send(relay->context, leg->agent, WIRE_RECORD(TRACE_STOP, trace_stop, stop));
    }
}

void relay_report(struct relay *relay, const void *agent, const Wire__TraceReport *report)
{
    array_each(leg, relay->legs)
        if (leg->agent == agent && leg->id == report->id) {
            pass_back(relay, leg, *report);
            return;
        }
}

void relay_forget(struct relay *relay, const void *party)
{
    relay_stop(relay, party);
    for (size_t index = arrlenu(relay->legs); index-- > 0;) {
        struct leg *leg = &relay->legs[index];
        if (leg->caller == party)
            leg->caller = NULL;
        if (leg->agent == party)
            fail_leg(relay, leg, "its agent's connection to the aggregator ended");
    }
}

void relay_clear(struct relay *relay)
{
    arrfree(relay->legs);
}
