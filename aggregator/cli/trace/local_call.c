#include "aggregator/cli/trace/local_call.h"

#include <signal.h>

#include "common/base/log.h"
#include "common/stream/writer.h"

static void finish(struct local_call *call, const struct error *fault)
{
    struct error error = {0};
    SCOPED(scoped_free) char *said = NULL;
    uv_close((uv_handle_t *)&call->pipe, NULL);
    stream_reader_clear(&call->reader);
    bool succeeded = local_agent_finish(&call->agent, fault, &said, &error);
    if (said)
        log_line("%s", said);
    call->events->ended(call->context, succeeded ? fault : &error);
}

static void on_allocate(uv_handle_t *pipe, size_t suggested, uv_buf_t *buffer)
{
    (void)suggested;
    struct local_call *call = pipe->data;
    *buffer = uv_buf_init(call->buffer, sizeof call->buffer);
}

static void on_read(uv_stream_t *pipe, ssize_t size, const uv_buf_t *buffer)
{
    struct local_call *call = pipe->data;
    if (size < 0) {
        finish(call, NULL);
        return;
    }
    stream_feed(&call->reader, (struct bytes){(const uint8_t *)buffer->base, size});
    struct error error = {0};
    struct stream_item item;
    while (stream_read(&call->reader, &item, &error)) {
        if (item.kind == STREAM_NEEDS_MORE)
            return;
        if (item.kind == STREAM_RECORD && item.record->kind_case == WIRE__RECORD__KIND_TRACE_REPORT)
            call->events->report(call->context, item.record->trace_report);
    }
    error_add_context(&error, "the local agent's stream");
    finish(call, &error);
}

bool local_call_open(struct local_call *call, uv_loop_t *loop, const Wire__TraceRequest *request,
                     struct error *error)
{
    SCOPED(stream_writer_clear) struct stream_writer writer = {0};
    stream_write_record(&writer, WIRE_RECORD(TRACE_REQUEST, trace_request, request));
    int descriptor = local_agent_start_timehist(&call->agent, buffer_bytes(writer.output), error);
    if (descriptor < 0)
        return false;
    uv_pipe_init(loop, &call->pipe, false);
    call->pipe.data = call;
    uv_pipe_open(&call->pipe, descriptor);
    uv_read_start((uv_stream_t *)&call->pipe, on_allocate, on_read);
    return true;
}

void local_call_stop(const struct local_call *call)
{
    if (call->agent.pid)
        kill(call->agent.pid, SIGTERM);
}
