#include "aggregator/cli/source/trace_call.h"

#include <string.h>
#include <sys/param.h>

#include "common/model/message.h"
#include "common/model/trace_request.h"
#include "common/net/link.h"

/* An agent reports every second, but not while it loads programs into the kernel. */
enum { PATIENCE_SECONDS = 30, TICK_MS = 1000 };

struct progress {
    unsigned quiet_seconds;
    bool has_ended;
};

struct trace_call {
    const struct trace_call_events *events; /* NULL once no more may come */
    void *context;
    Wire__TraceRequest *request;
    struct address address;
    struct link *link;
    uv_timer_t tick;
    unsigned users; /* the owner, the link and the timer */
    bool was_sent;
    bool is_stopping;

    struct intern_table hosts;
    struct progress *progress; /* beside the hosts */
    uint32_t running;
};

static void release(struct trace_call *call)
{
    if (--call->users)
        return;
    message_free(call->request);
    intern_table_clear(&call->hosts);
    free(call->progress);
    free(call);
}

static void end(struct trace_call *call, const struct error *failure)
{
    const struct trace_call_events *events = call->events;
    call->events = NULL;
    if (events)
        events->ended(call->context, failure);
}

static void take_report(struct trace_call *call, const Wire__TraceReport *report)
{
    const char *host = report->host ? report->host : "";
    uint32_t number = intern_table_find(&call->hosts, host, strlen(host));
    if (!call->events || number == INTERN_TABLE_MISSING || call->progress[number].has_ended)
        return;
    bool is_last = report->state != WIRE__TRACE_REPORT__STATE__RUNNING;
    call->progress[number] = (struct progress){.has_ended = is_last};
    call->running -= is_last;
    call->events->report(call->context, report);
    if (!call->running)
        end(call, NULL);
}

static void on_tick(uv_timer_t *tick)
{
    struct trace_call *call = tick->data;
    for (uint32_t number = 0; number < intern_table_size(&call->hosts); number++) {
        if (++call->progress[number].quiet_seconds <= PATIENCE_SECONDS)
            continue;
        Wire__TraceReport report = WIRE__TRACE_REPORT__INIT;
        report.host = (char *)intern_table_key(&call->hosts, number);
        report.state = WIRE__TRACE_REPORT__STATE__FAILED;
        report.note = "neither its agent nor the aggregator has answered for 30 seconds";
        take_report(call, &report);
    }
}

static void send_stop(struct trace_call *call)
{
    Wire__TraceStop stop = WIRE__TRACE_STOP__INIT;
    if (call->link && call->was_sent && call->is_stopping)
        link_send_record(call->link, WIRE_RECORD(TRACE_STOP, trace_stop, &stop));
}

static void on_item(void *context, const struct stream_item *item)
{
    struct trace_call *call = context;
    if (item->kind != STREAM_RECORD)
        return;
    if (item->record->kind_case == WIRE__RECORD__KIND_TRACE_REPORT)
        take_report(call, item->record->trace_report);
    if (item->record->kind_case == WIRE__RECORD__KIND_WELCOME && !call->was_sent) {
        call->was_sent = true;
        link_send_record(call->link, WIRE_RECORD(TRACE_REQUEST, trace_request, call->request));
        send_stop(call);
    }
}

static void on_link_closed(void *context, enum link_end how, const char *reason)
{
    (void)how;
    struct trace_call *call = context;
    struct error error = {0};
    error_set(&error, "the aggregator at %s: %s", call->address.text, reason);
    call->link = NULL;
    end(call, &error);
    release(call);
}

struct trace_call *trace_call_open(uv_loop_t *loop, const struct source_options *options,
                                   const Wire__TraceRequest *request,
                                   const struct trace_call_events *events, void *context,
                                   struct error *error)
{
    static const struct link_events link_events = {.item = on_item, .closed = on_link_closed};
    struct address address = {0};
    if (!trace_request_check(request, error) || !address_parse(options->server, &address, error))
        return NULL;
    /* A reader's request is the aggregator's to refuse, and to log. */
    struct identity *identity =
        identity_open(&options->identity, ROLE_BIT(ROLE_READER) | ROLE_BIT(ROLE_OPERATOR), error);
    if (!identity)
        return NULL;

    struct trace_call *call = NEW(struct trace_call);
    *call = (struct trace_call){events, context, message_copy(request), address, .users = 3};
    repeated_each(host, request, hosts)
        intern_table_add_text(&call->hosts, host);
    call->running = intern_table_size(&call->hosts);
    call->progress = memory_zeroed(MAX(call->running, 1), sizeof *call->progress);
    call->link = link_connect(loop, identity, &call->address, &link_events, call);
    identity_close(identity);
    uv_timer_init(loop, &call->tick);
    call->tick.data = call;
    uv_timer_start(&call->tick, on_tick, TICK_MS, TICK_MS);
    return call;
}

void trace_call_stop(struct trace_call *call)
{
    call->is_stopping = true;
    send_stop(call);
}

static void on_tick_closed(uv_handle_t *tick)
{
    release(tick->data);
}

void trace_call_close(struct trace_call *call)
{
    if (!call)
        return;
    call->events = NULL;
    if (call->link && !call->running)
        link_finish(call->link);
    else
        link_close(call->link);
    uv_close((uv_handle_t *)&call->tick, on_tick_closed);
    release(call);
}
