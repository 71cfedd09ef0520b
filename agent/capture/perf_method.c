/* Capture without BPF: every event crosses a perf ring, and is folded as those of a perf.data file
 * are. That costs in proportion to the exits, so once an interval's CPU budget is spent, the
 * tracepoints are off for the rest of it. */
#include <errno.h>
#include <event-parse.h>
#include <sys/param.h>
#include <time.h>

#include "agent/capture/method.h"
#include "agent/capture/perf_facts.h"
#include "agent/capture/perf_rings.h"
#include "agent/guests/process.h"
#include "common/base/clock.h"
#include "common/samples/cursor.h"
#include "common/samples/fold.h"

enum {
    DRAIN_PERIOD_MS = 20,
    /* An event is stamped before it shows in its ring, so the newest wait for those on other CPUs.
     */
    SETTLING_NS = 5 * NS_PER_MS,
    /* The kernel's work for one record is done in the traced thread, where it cannot be measured.
     * It is about 3,000 instructions. */
    KERNEL_COST_NS = 1000,
};

struct perf_capture {
    const struct capture_context *context;
    struct decoder *decoder;
    struct kallsyms *kallsyms;
    uint64_t *tracepoint_ids;
    struct perf_records records;
    struct perf_rings *rings;
    struct fold *fold;
    uv_timer_t timer;
    uv_work_t closing;
    uint64_t spent_ns;        /* in this interval, and what earlier ones overspent */
    uint64_t paused_ns;       /* since when; zero while the tracepoints are on */
    uint64_t resumed_late_ns; /* how far into this interval they came back on */
};

static void fold_until(struct perf_capture *capture, uint64_t end_ns)
{
    uint64_t lost = capture->records.lost;
    uint64_t drained = perf_rings_drain(capture->rings);
    capture->spent_ns += (drained + capture->records.lost - lost) * KERNEL_COST_NS;
    struct trace_events events;
    struct error never; /* the order has no limit, and so no file */
    while (order_take(capture->records.order, end_ns, &events, &never) && events.next != events.end)
        fold_events(capture->fold, &events, end_ns);
}

static uint64_t budget_ns(const struct perf_capture *capture)
{
    const struct capture_settings *settings = capture->context->settings;
    if (settings->perf_budget_percent == PERF_BUDGET_UNLIMITED)
        return UINT64_MAX;
    return settings->interval_ns / 100 * settings->perf_budget_percent;
}

static void on_timer(uv_timer_t *timer)
{
    struct perf_capture *capture = timer->data;
    uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    fold_until(capture, clock_monotonic_ns() - SETTLING_NS);
    if (!capture->paused_ns &&
        capture->spent_ns + clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns >=
            budget_ns(capture)) {
        capture->paused_ns = clock_monotonic_ns();
        perf_rings_switch(capture->rings, false);
        fold_until(capture, clock_monotonic_ns());
        fold_interrupt(capture->fold, capture->paused_ns);
    }
    capture->spent_ns += clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
}

/* The budget is checked between drains, so an interval can overspend. The next ones pay for it. */
static void renew_budget(struct perf_capture *capture, uint64_t boundary_ns)
{
    uint64_t throttled_ns = capture->resumed_late_ns;
    capture->resumed_late_ns = 0;
    capture->spent_ns -= MIN(capture->spent_ns, budget_ns(capture));
    if (capture->paused_ns) {
        throttled_ns += boundary_ns - capture->paused_ns;
        capture->paused_ns = boundary_ns;
    }
    if (capture->paused_ns && capture->spent_ns < budget_ns(capture)) {
        perf_rings_switch(capture->rings, true);
        capture->resumed_late_ns = clock_monotonic_ns() - boundary_ns;
        capture->paused_ns = 0;
    }
    builder_gap(capture->context->builder, WIRE__GAP__KIND__THROTTLED, throttled_ns);
}

static void collect(void *opaque, struct boundary boundary, struct interval *interval)
{
    struct perf_capture *capture = opaque;
    uint64_t start_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    renew_budget(capture, boundary.now_ns);
    bool watched_all = perf_rings_follow_cpus(capture->rings);
    fold_until(capture, boundary.now_ns);
    if (!watched_all)
        fold_event(capture->fold, &(struct trace_event){.kind = TRACE_LOSS_ENDS, .cpu = NONE});
    fold_boundary(capture->fold, boundary.now_ns, boundary.flush ? FOLD_ENDS : FOLD_GOES_ON,
                  capture->context->builder);
    if (capture->paused_ns)
        fold_interrupt(capture->fold, boundary.now_ns);
    interval->probes = fold_probes(capture->fold);
    interval->events_missing = fold_events_missing(capture->fold);
    capture->spent_ns += clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
}

static void watch(struct perf_capture *capture, const char *system, const char *name)
{
    if (decoder_watch(capture->decoder, system, name) != DECODER_IGNORED)
        arrput(capture->tracepoint_ids, formats_find(capture->context->formats, system, name)->id);
}

static bool choose_tracepoints(struct perf_capture *capture, struct error *error)
{
    const struct capture_context *context = capture->context;
    uint32_t probes = context->settings->probes;
    const char *system;
    const char *name;
    for (size_t index = 0; decoder_wanted(probes, index, &system, &name); index++)
        if (formats_load(context->formats, context->tracefs_path, system, name, error))
            watch(capture, system, name);
        else if (error->code != ENOENT)
            return false;

    SCOPED(scoped_array) const char **names = NULL;
    if ((probes & PROBES_TRACEPOINTS) &&
        !formats_load_system(context->formats, context->tracefs_path, "kvm", &names, error))
        return false;
    array_each(each, names)
        watch(capture, "kvm", *each);
    return capture->tracepoint_ids ||
           FAIL(error, "it measures none of these probe sets; add `exits` to --probes");
}

static bool prepare_interned_keys(struct perf_capture *capture, struct error *error)
{
    uint32_t probes = capture->context->settings->probes;
    if (probes & PROBES_SLEEPS)
        decoder_expect_chains(capture->decoder);
    if (!(probes & (PROBES_SLEEPS | PROBES_HOSTWORK)))
        return true;
    struct interned_keys *interned_keys = decoder_interned_keys(capture->decoder);
    interned_keys->hides_addresses = true;
    interned_keys->kallsyms = capture->kallsyms = kallsyms_read("/proc/kallsyms", error);
    return capture->kallsyms;
}

static void capture_free(struct perf_capture *capture)
{
    fold_free(capture->fold);
    perf_rings_close(capture->rings);
    order_free(capture->records.order);
    perf_records_clear(&capture->records);
    decoder_free(capture->decoder);
    kallsyms_free(capture->kallsyms);
    arrfree(capture->tracepoint_ids);
    free(capture);
}

static void *open_perf(const struct capture_context *context, struct error *error)
{
    if (!process_sees_kernel_pids()) {
        error_set(error, "inside a pid namespace, perf cannot tell the host's guests apart; run "
                         "the agent in the host's (docker run --pid=host, or hostPID: true)");
        return NULL;
    }
    struct perf_capture *capture = NEW(struct perf_capture);
    capture->context = context;
    capture->decoder = decoder_new(context->formats);
    /* The rings bound what waits in the order. */
    capture->records = (struct perf_records){.big_endian = NATIVE_IS_BIG_ENDIAN,
                                             .order = order_new(SIZE_MAX),
                                             .decoder = capture->decoder};
    if (choose_tracepoints(capture, error) && prepare_interned_keys(capture, error))
        capture->rings =
            perf_rings_open(capture->tracepoint_ids, context->settings->probes & PROBES_SLEEPS,
                            &capture->records, error);
    if (!capture->rings) {
        capture_free(capture);
        return NULL;
    }
    capture->fold = fold_new(context->formats, capture->decoder, context->settings->probes,
                             perf_facts(context->guests));
    fold_observe(capture->fold, context->observer);
    perf_facts_find_vcpus(capture->fold);
    uv_timer_init(context->loop, &capture->timer);
    capture->timer.data = capture;
    uv_timer_start(&capture->timer, on_timer, DRAIN_PERIOD_MS, DRAIN_PERIOD_MS);
    return capture;
}

/* The kernel waits out a grace period for each tracepoint, and the loop may have other work. */
static void close_rings(uv_work_t *closing)
{
    struct perf_capture *capture = closing->data;
    perf_rings_close(capture->rings);
    capture->rings = NULL;
}

static void on_rings_closed(uv_work_t *closing, int status)
{
    (void)status;
    capture_free(closing->data);
}

static void on_closed(uv_handle_t *timer)
{
    struct perf_capture *capture = timer->data;
    capture->closing.data = capture;
    uv_queue_work(timer->loop, &capture->closing, close_rings, on_rings_closed);
}

static void close_perf(void *opaque)
{
    struct perf_capture *capture = opaque;
    perf_rings_switch(capture->rings, false);
    uv_close((uv_handle_t *)&capture->timer, on_closed);
}

const struct capture_method perf_method = {"perf", open_perf, collect, close_perf, NULL, NULL};
