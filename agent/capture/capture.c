/* Opening tries the capture methods, cheapest first, and keeps the first that works. From then
 * on a timer cuts an interval at each boundary: the method's rows, then the guests' names, the
 * gauges and the guests' resources. Closing delivers the last, partial one.
 *
 * If no method works, the error gives each one's reason. A dearer method is used with a warning,
 * and so is one that lacks an optional probe set. A change of probes that fails leaves the
 * former ones on. */
#include "agent/capture/capture.h"

#include <errno.h>
#include <malloc.h>
#include <string.h>
#include <sys/random.h>

#include "agent/capture/gauges.h"
#include "agent/capture/host.h"
#include "agent/capture/method.h"
#include "agent/guests/process.h"
#include "agent/resources/resources.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/model/message.h"

static const struct capture_method *const methods[] = {&bpf_raw_method, &bpf_classic_method,
                                                       &perf_method};

struct capture {
    struct feed feed;
    struct feed_sink sink;
    struct capture_settings settings; /* with the probe sets that traces have added */
    uint32_t own_probes;
    uint32_t refused_probes;
    char *refusals; /* why some optional probe sets of the settings are off, or NULL */
    struct error failure;
    struct capture_context context;
    const struct capture_method *method;
    void *state;
    Wire__Host *host;
    struct gauges gauges;
    struct resources *resources;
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
    struct boundary boundary = {.now_ns = clock_monotonic_ns(), .flush = flush};
    boundary.length_ns = boundary.now_ns - capture->boundary_ns;
    struct interval interval = {
        .host = capture->host,
        .run = capture->run,
        .start_ns = capture->boundary_wall_ns,
        .duration_ns = boundary.length_ns,
    };
    capture->boundary_wall_ns = clock_wall_ns();
    capture->boundary_ns = boundary.now_ns;

    const struct capture_context *context = &capture->context;
    capture->method->collect(capture->state, boundary, &interval);
    guests_settle(context->guests, context->builder);
    gauges_collect(&capture->gauges, context->builder);
    interval.probes |= resources_collect(capture->resources, context->guests, context->builder,
                                         capture->settings.probes, boundary.length_ns);
    if (capture->sink.makes_pulses && capture->sink.makes_pulses(capture->sink.context)) {
        builder_share_histograms(context->builder);
        builder_finish_unpacked(context->builder, &interval);
    } else {
        builder_finish(context->builder, &interval);
    }
    guests_sweep(context->guests);
    host_refresh(capture->host);
    return interval;
}

static void deliver(struct capture *capture, bool flush)
{
    struct interval interval = cut(capture, flush);
    interval.sequence = capture->sequence++;
    capture->sink.interval(capture->sink.context, &interval);
    builder_release(capture->context.builder);
}

static void visit_guests(const struct capture *capture)
{
    if (!capture->sink.defers_threads)
        resources_visit(capture->resources, capture->settings.probes);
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
    visit_guests(timer->data);
    await_boundary(timer->data);
}

static void capture_free(struct capture *capture)
{
    resources_free(capture->resources);
    free(capture->refusals);
    message_free(capture->host);
    capture_context_clear(&capture->context);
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

static bool is_allowed(const struct capture_method *method, const char *choice)
{
    return strcmp(choice, "auto") == 0 || strncmp(method->name, choice, strlen(choice)) == 0;
}

/* A set that the kernel refuses is left off, rather than have a dearer method for all the rest. */
static void add_optional_sets(struct capture *capture, uint32_t sets)
{
    for (; sets; sets &= sets - 1) {
        uint32_t set = sets & -sets;
        struct error error = {0};
        capture->settings.probes |= set;
        if (capture->method->adapt(capture->state, &error))
            continue;
        capture->settings.probes &= ~set;
        capture->refused_probes |= set;
        text_append(&capture->refusals, "%s%s", capture->refusals ? "; " : "", error.message);
    }
}

/* Whoever names a method, or wants optional sets without the default ones, gets all or nothing.
 * Only `life` may always be missing. */
static bool try_method(struct capture *capture, struct error *error)
{
    struct capture_settings *settings = &capture->settings;
    uint32_t wanted = settings->probes;
    bool may_lack_some =
        strcmp(settings->method, "auto") == 0 && (wanted & PROBES_KVM) == PROBES_KVM;
    uint32_t dispensable = PROBES_LIFE | (may_lack_some ? PROBES_OPTIONAL : 0);
    uint32_t later = capture->method->adapt ? wanted & dispensable : 0;
    settings->probes &= ~later;
    capture->state = capture->method->open(&capture->context, error);
    if (capture->state)
        add_optional_sets(capture, later);
    else
        settings->probes = wanted;
    return capture->state;
}

static bool open_method(struct capture *capture, struct error *error)
{
    SCOPED(scoped_free) char *reasons = NULL;
    bool all_denied = true;
    for (size_t index = 0; index < LENGTH(methods) && !capture->state; index++) {
        if (!is_allowed(methods[index], capture->context.settings->method))
            continue;
        capture->method = methods[index];
        if (try_method(capture, error))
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
    }
    return true;
}

static bool start(struct capture *capture, struct error *error)
{
    if (getrandom(&capture->run, sizeof capture->run, 0) < 0)
        return FAIL_ERRNO(error, "cannot draw a number for this run");
    if (!capture_context_start(&capture->context, error))
        return false;
    guests_hold_lookups(capture->context.guests, capture->sink.defers_threads);
    capture->resources = resources_new();
    capture->host = host_describe(capture->context.isa, capture->context.settings);
    return open_method(capture, error);
}

struct feed *capture_open(uv_loop_t *loop, const struct capture_settings *settings,
                          struct feed_sink sink, struct error *error)
{
    struct capture *capture = NEW(struct capture);
    capture->feed.close = capture_close;
    capture->sink = sink;
    capture->context = (struct capture_context){.loop = loop, .settings = &capture->settings};
    capture->settings = *settings;
    if (!start(capture, error)) {
        capture_free(capture);
        return NULL;
    }

    capture->own_probes = capture->settings.probes;
    if (!process_sees_kernel_pids())
        log_warning("inside a pid namespace, a guest outside it shows only once it runs, and "
                    "guests' threads, network and memory are unknown; to see all, run the agent in "
                    "the host's");
    if (*capture->host->fallback_reason)
        log_warning("capturing with %s, which costs more (%s)", capture->host->capture,
                    capture->host->fallback_reason);
    if (capture->refusals)
        log_warning("capturing without some probe sets%s (%s)",
                    capture->refused_probes & PROBES_CLOSE_UP ? ", which --capture perf can give"
                                                              : "",
                    capture->refusals);
    resources_use_timer(capture->resources,
                        (struct vcpu_timer){capture->method->time_vcpu, capture->state});
    malloc_trim(0); /* loading BPF reads megabytes of the kernel's types */
    cut(capture, true);
    visit_guests(capture);
    uv_timer_init(loop, &capture->timer);
    capture->timer.data = capture;
    await_boundary(capture);
    return &capture->feed;
}

void capture_allow_threads(struct feed *feed)
{
    struct capture *capture = (struct capture *)feed;
    capture->sink.defers_threads = false;
    guests_hold_lookups(capture->context.guests, false);
    visit_guests(capture);
}

Wire__Host *capture_try(const struct capture_settings *settings, char **refusals,
                        struct error *error)
{
    uv_loop_t loop;
    uv_loop_init(&loop);
    struct capture *capture = NEW(struct capture);
    capture->context = (struct capture_context){.loop = &loop, .settings = &capture->settings};
    capture->settings = *settings;
    Wire__Host *host = NULL;
    if (start(capture, error)) {
        host = capture->host;
        capture->host = NULL;
        *refusals = capture->refusals;
        capture->refusals = NULL;
        capture->method->close(capture->state);
    }
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    capture_free(capture);
    return host;
}

/* The successor has been capturing since before the boundary, and forgets that part. */
static void hand_over(struct capture *capture, void *successor)
{
    deliver(capture, true);
    capture->method->close(capture->state);
    capture->state = successor;
    struct interval overlap = {0};
    capture->method->collect(successor, (struct boundary){capture->boundary_ns, .flush = true},
                             &overlap);
    builder_finish(capture->context.builder, &overlap);
}

static bool switch_probes(struct capture *capture, uint32_t probes, struct error *error)
{
    const struct capture_method *method = capture->method;
    uint32_t former = capture->settings.probes;
    capture->settings.probes = probes;
    void *successor =
        probes != former && !method->adapt ? method->open(&capture->context, error) : NULL;
    if (probes != former && !successor &&
        !(method->adapt && method->adapt(capture->state, error))) {
        capture->settings.probes = former;
        return false;
    }
    if (successor)
        hand_over(capture, successor);
    else
        deliver(capture, false);
    await_boundary(capture);
    return true;
}

bool capture_widen(struct feed *feed, uint32_t probes, int64_t *boundary_ns, struct error *error)
{
    struct capture *capture = (struct capture *)feed;
    probes &= ~(capture->refused_probes & PROBES_LIFE);
    uint32_t fixed = probes & ~capture->settings.probes & ~PROBES_OPTIONAL;
    if (fixed) {
        SCOPED(scoped_free) char *names = probes_describe(fixed);
        return FAIL(error,
                    "this needs probe sets that only its agent's own --probes can turn on: %s",
                    *names ? names : "ones that this version lacks");
    }
    if (!switch_probes(capture, capture->settings.probes | probes, error))
        return false;
    *boundary_ns = capture->boundary_wall_ns;
    return true;
}

static void on_stuck(uv_timer_t *timer)
{
    struct capture *capture = timer->data;
    capture->sink.ended(capture->sink.context, &capture->failure);
}

int64_t capture_narrow(struct feed *feed, uint32_t kept)
{
    struct capture *capture = (struct capture *)feed;
    if (!switch_probes(capture, capture->own_probes | kept, &capture->failure)) {
        error_add_context(&capture->failure, "stopping, since a trace's probes stay on otherwise");
        uv_timer_start(&capture->timer, on_stuck, 0, 0);
    }
    return capture->boundary_wall_ns;
}

void capture_relabel(struct feed *feed, const struct capture_settings *settings)
{
    struct capture *capture = (struct capture *)feed;
    capture->settings.labels = settings->labels;
    while (capture->host->n_labels)
        message_free(capture->host->labels[--capture->host->n_labels]);
    host_set_labels(capture->host, settings);
}

const Wire__Host *capture_host(const struct feed *feed)
{
    return ((const struct capture *)feed)->host;
}
