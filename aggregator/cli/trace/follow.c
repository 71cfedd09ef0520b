/* Sees a trace through, from the request to each host's last report. */

#include <signal.h>
#include <sys/param.h>

#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/source/local_agent.h"
#include "aggregator/cli/source/trace_call.h"
#include "aggregator/cli/trace/timeline.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/stream/reader.h"
#include "common/stream/writer.h"

struct follower {
    const Wire__TraceRequest *request;
    struct timeline *timeline;
    struct outcome *outcome;
    struct wait_loop wait_loop;
    bool is_stopping;
    uint64_t *began_ns; /* beside the outcome's hosts, by this machine's monotonic clock */
    struct trace_call *remote;

    /* For --local. Its reports name no host. */
    struct local_agent agent;
    uv_pipe_t pipe;
    struct stream_reader reader;
    char buffer[64 << 10];
};

static void stop(void *context)
{
    struct follower *follower = context;
    if (follower->remote && !follower->is_stopping)
        trace_call_stop(follower->remote);
    else if (follower->agent.pid && !follower->is_stopping)
        kill(follower->agent.pid, SIGTERM);
    follower->is_stopping = true;
}

/* Until its last report, a host is known to have got as far as the time that has passed here. */
static void note_progress(struct follower *follower, const char *host,
                          const Wire__TraceReport *report)
{
    struct outcome *outcome = follower->outcome;
    if (report->start_ns <= 0 || report->end_ns < report->start_ns || report->end_ns >> 62)
        return;
    uint64_t length_ns = report->end_ns - report->start_ns;
    size_t count = follower->request->n_hosts;
    if (!outcome->spans)
        wait_loop_begin(&follower->wait_loop,
                        count == 1 ? host : BRIEF(text_format("%zu hosts", count)), length_ns);
    uint32_t number = intern_table_add_text(&outcome->hosts, host);
    if (number == arrlenu(follower->began_ns))
        arrput(follower->began_ns, clock_monotonic_ns());
    if (report->state == WIRE__TRACE_REPORT__STATE__RUNNING)
        length_ns = MIN(length_ns, clock_monotonic_ns() - follower->began_ns[number]);
    outcome_note_span(outcome, host,
                      (struct span){report->start_ns, report->start_ns + (int64_t)length_ns});
}

static void on_report(void *context, const Wire__TraceReport *report)
{
    struct follower *follower = context;
    struct outcome *outcome = follower->outcome;
    const char *host = report->host ? report->host : follower->request->hosts[0];
    note_progress(follower, host, report);
    if (follower->timeline) {
        if (!timeline_add(follower->timeline, host, report))
            stop(follower);
        follower->wait_loop.event_count = arrlenu(follower->timeline->entries);
    }
    if (report->state == WIRE__TRACE_REPORT__STATE__FAILED)
        arrput(outcome->failures,
               text_format("%s: %s", host, report->note ? report->note : "the trace failed"));
    else if (report->state != WIRE__TRACE_REPORT__STATE__RUNNING && report->note)
        arrput(outcome->notices, text_format("%s: %s", host, report->note));
}

static void on_ended(void *context, const struct error *failure)
{
    struct follower *follower = context;
    if (failure)
        arrput(follower->outcome->failures, text_copy(failure->message));
    trace_call_close(follower->remote);
    follower->remote = NULL;
}

static void finish_local(struct follower *follower, const struct error *fault)
{
    struct error error = {0};
    SCOPED(scoped_free) char *said = NULL;
    uv_close((uv_handle_t *)&follower->pipe, NULL);
    stream_reader_clear(&follower->reader);
    bool succeeded = local_agent_finish(&follower->agent, fault, &said, &error);
    if (said)
        log_line("%s", said);
    on_ended(follower, succeeded ? fault : &error);
}

static void on_allocate(uv_handle_t *pipe, size_t suggested, uv_buf_t *buffer)
{
    (void)suggested;
    struct follower *follower = pipe->data;
    *buffer = uv_buf_init(follower->buffer, sizeof follower->buffer);
}

static void on_read(uv_stream_t *pipe, ssize_t size, const uv_buf_t *buffer)
{
    struct follower *follower = pipe->data;
    if (size < 0) {
        finish_local(follower, NULL);
        return;
    }
    stream_feed(&follower->reader, (struct bytes){(const uint8_t *)buffer->base, size});
    struct error error = {0};
    struct stream_item item;
    while (stream_read(&follower->reader, &item, &error)) {
        if (item.kind == STREAM_NEEDS_MORE)
            return;
        if (item.kind == STREAM_RECORD && item.record->kind_case == WIRE__RECORD__KIND_TRACE_REPORT)
            on_report(follower, item.record->trace_report);
    }
    error_add_context(&error, "the local agent's stream");
    finish_local(follower, &error);
}

static bool ask_local(struct follower *follower, struct error *error)
{
    SCOPED(stream_writer_clear) struct stream_writer writer = {0};
    stream_write_record(&writer, WIRE_RECORD(TRACE_REQUEST, trace_request, follower->request));
    int descriptor =
        local_agent_start_timehist(&follower->agent, buffer_bytes(writer.output), error);
    if (descriptor < 0)
        return false;
    uv_pipe_init(&follower->wait_loop.loop, &follower->pipe, false);
    follower->pipe.data = follower;
    uv_pipe_open(&follower->pipe, descriptor);
    uv_read_start((uv_stream_t *)&follower->pipe, on_allocate, on_read);
    return true;
}

bool follow_trace(const struct source_options *source, const Wire__TraceRequest *request,
                  struct timeline *timeline, struct outcome *outcome, struct error *error)
{
    static const struct trace_call_events events = {on_report, on_ended};
    struct follower follower = {.request = request, .timeline = timeline, .outcome = outcome};
    follower.wait_loop = (struct wait_loop){.interrupt = stop, .context = &follower};
    if (!wait_loop_open(&follower.wait_loop, error))
        return false;
    uv_loop_t *loop = &follower.wait_loop.loop;
    if (!source->local)
        follower.remote = trace_call_open(loop, source, request, &events, &follower, error);
    bool has_asked = source->local ? ask_local(&follower, error) : follower.remote != NULL;
    wait_loop_run(&follower.wait_loop);
    arrfree(follower.began_ns);
    return has_asked;
}
