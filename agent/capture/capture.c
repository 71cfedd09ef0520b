#include "agent/capture/capture.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>
#include <sys/random.h>

#include "agent/capture/gauges.h"
#include "agent/capture/host.h"
#include "agent/capture/method.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/model/message.h"

static const struct capture_method *const methods[] = {&bpf_raw_method, &bpf_classic_method,
                                                       &perf_method};

struct capture {
    struct feed feed;
    struct feed_sink sink;
    struct capture_context context;
    const struct capture_method *method;
    void *state;
    Wire__Host *host;
    struct gauges gauges;
    uv_timer_t timer;

    uint64_t run;
    uint64_t sequence;
    /* The last boundary, on both clocks. */
    int64_t boundary_wall_ns;
    uint64_t boundary_ns;
};

/* Ends an interval now. The result is valid until the next call. */
static struct interval cut(struct capture *capture, bool flush)
{
    struct boundary boundary = {clock_monotonic_ns(), flush};
    struct interval interval = {
        .host = capture->host,
        .run = capture->run,
        .start_ns = capture->boundary_wall_ns,
        .duration_ns = boundary.now_ns - capture->boundary_ns,
    };
    capture->boundary_wall_ns = clock_wall_ns();
    capture->boundary_ns = boundary.now_ns;

    const struct capture_context *context = &capture->context;
    capture->method->collect(capture->state, boundary, &interval);
    gauges_collect(&capture->gauges, context->guests, context->builder);
    builder_finish(context->builder, &interval);
    guests_sweep(context->guests);
    host_refresh(capture->host);
    return interval;
}

static void deliver(struct capture *capture, bool flush)
{
    struct interval interval = cut(capture, flush);
    interval.sequence = capture->sequence++;
    capture->sink.interval(capture->sink.context, &interval);
}

static void on_boundary(uv_timer_t *timer);

/* Boundaries fall on multiples of the interval on the wall clock, so hosts line up. */
static void await_boundary(struct capture *capture)
{
    int64_t interval_ns = (int64_t)capture->context.settings->interval_ns;
    int64_t delay_ns = interval_ns - clock_wall_ns() % interval_ns;
    int64_t elapsed_ns = (int64_t)(clock_monotonic_ns() - capture->boundary_ns);
    if (elapsed_ns + delay_ns < interval_ns / 4)
        delay_ns += interval_ns;
    uv_update_time(capture->context.loop);
    uv_timer_start(&capture->timer, on_boundary, delay_ns / NS_PER_MS + 1, 0);
}

static void on_boundary(uv_timer_t *timer)
{
    deliver(timer->data, false);
    await_boundary(timer->data);
}

static void capture_free(struct capture *capture)
{
    gauges_clear(&capture->gauges);
    message_free(capture->host);
    builder_free(capture->context.builder);
    guests_free(capture->context.guests);
    trace_keys_free(capture->context.keys);
    formats_free(capture->context.formats);
    free(capture);
}

static void on_closed(uv_handle_t *timer)
{
    capture_free(timer->data);
}

static void capture_close(struct feed *feed)
{
    struct capture *capture = (struct capture *)feed;
    deliver(capture, true);
    capture->method->close(capture->state);
    uv_close((uv_handle_t *)&capture->timer, on_closed);
}

static bool read_kernel(struct capture_context *context, struct error *error)
{
    static const char *const tracepoints[] = {"kvm_exit", "kvm_entry", "kvm_userspace_exit"};
    if (!host_find_kvm(&context->isa, error) || !tracefs_find(&context->tracefs_path, error))
        return false;
    context->formats = formats_new(__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__);
    for (size_t index = 0; index < LENGTH(tracepoints); index++)
        if (!formats_load(context->formats, context->tracefs_path, "kvm", tracepoints[index],
                          error))
            return false;
    context->keys = trace_keys_new(context->formats);
    return true;
}

static bool is_allowed(const struct capture_method *method, const char *choice)
{
    return strcmp(choice, "auto") == 0 || strncmp(method->name, choice, strlen(choice)) == 0;
}

static bool open_method(struct capture *capture, struct error *error)
{
    SCOPED(scoped_free) char *reasons = NULL;
    bool all_denied = true;
    for (size_t index = 0; index < LENGTH(methods) && !capture->state; index++) {
        if (!is_allowed(methods[index], capture->context.settings->method))
            continue;
        capture->method = methods[index];
        capture->state = capture->method->open(&capture->context, error);
        if (capture->state)
            break;
        all_denied &= error->code == EPERM || error->code == EACCES;
        text_append(&reasons, "%s%s: %s", reasons ? "; " : "", capture->method->name,
                    error->message);
    }
    if (!capture->state && all_denied)
        return FAIL(error,
                    "the kernel does not let this process trace KVM; run it as root, and "
                    "in a container give it CAP_BPF, CAP_PERFMON and CAP_SYS_ADMIN (%s)",
                    reasons);
    if (!capture->state)
        return FAIL(error, "no capture method works here (%s)", reasons);

    message_set_text(&capture->host->capture, capture->method->name);
    if (reasons) {
        SCOPED(scoped_free) char *reason = text_utf8(reasons, LIMIT_TEXT_BYTES);
        message_set_text(&capture->host->fallback_reason, reason);
        log_warning("capturing with %s, which costs more (%s)", capture->method->name, reason);
    }
    return true;
}

static bool start(struct capture *capture, struct error *error)
{
    if (getrandom(&capture->run, sizeof capture->run, 0) < 0)
        return FAIL_ERRNO(error, "cannot draw a number for this run");
    if (!read_kernel(&capture->context, error))
        return false;
    capture->host = host_describe(capture->context.isa, capture->context.settings);
    return open_method(capture, error);
}

struct feed *capture_open(uv_loop_t *loop, const struct capture_settings *settings,
                          struct feed_sink sink, struct error *error)
{
    struct capture *capture = NEW(struct capture);
    capture->feed.close = capture_close;
    capture->sink = sink;
    capture->context = (struct capture_context){
        .loop = loop, .settings = settings, .guests = guests_new(), .builder = builder_new()};
    if (!start(capture, error)) {
        capture_free(capture);
        return NULL;
    }

    malloc_trim(0); /* loading BPF reads megabytes of the kernel's types */
    cut(capture, true);
    uv_timer_init(loop, &capture->timer);
    capture->timer.data = capture;
    await_boundary(capture);
    return &capture->feed;
}

const Wire__Host *capture_host(const struct feed *feed)
{
    return ((const struct capture *)feed)->host;
}
