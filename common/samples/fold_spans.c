#include "common/samples/fold_spans.h"

#include <sys/param.h>

#include "common/samples/fold_tasks.h"

static bool is_open(const struct spans *spans, enum span_kind kind)
{
    return spans->open & 1U << kind;
}

static uint64_t length_at(const struct span *span, uint64_t time_ns)
{
    return span->timed ? MIN(time_ns, span->end_ns) - span->start_ns : 0;
}

static uint64_t off_cpu_at(const struct spans *spans, uint64_t time_ns)
{
    return spans->off_cpu_ns + (spans->switched_out_ns ? time_ns - spans->switched_out_ns : 0);
}

/* Brings the span's cell up to the given totals, and returns its measure. */
static inline struct measure *settle(struct spans *spans, enum span_kind kind, uint64_t length_ns,
                                     uint64_t off_cpu_ns, const struct span_sink *sink)
{
    struct span *span = &spans->of[kind];
    struct measure *measure = cells_measure(sink->cells, &span->key);
    uint64_t due_ns = length_ns - span->charged_ns;
    measure->count += !span->counted;
    measure->time_ns += due_ns;
    span->counted = true;
    span->charged_ns = length_ns;
    if (kind == SPAN_EXIT) {
        measure->cpu_ns += due_ns - MIN(due_ns, off_cpu_ns - spans->off_cpu_charged_ns);
        spans->off_cpu_charged_ns = off_cpu_ns;
    }
    return measure;
}

__attribute__((noinline)) static void show_exit(struct spans *spans, uint64_t length_ns,
                                                const struct span_sink *sink)
{
    const struct cell_key *key = &spans->of[SPAN_EXIT].key;
    struct single_event exit = {
        .event = EVENT_VMEXIT,
        .row_class =
            key->saw_mmio ? CLASS_MMIO : trace_keys_class(sink->keys, key->flag, key->value),
        .key = trace_keys_text(sink->keys, EVENT_VMEXIT, key->flag, key->value, key->flag),
        .start_ns = spans->of[SPAN_EXIT].start_ns,
        .delay_ns = TIME_UNKNOWN,
        .run_ns = length_ns,
        .cpu = spans->cpu,
        .guest = key->thread->process->guest,
        .vcpu = key->vcpu == NONE ? key->thread->vcpu : key->vcpu,
        .address = spans->address,
    };
    spans->is_owed = false;
    sink->observer.see(sink->observer.context, &exit);
}

static void abandon(struct spans *spans, enum span_kind kind, const struct span_sink *sink)
{
    if (!is_open(spans, kind))
        return;
    spans->open &= ~(1U << kind);
    uint64_t length_ns = kind == SPAN_EXIT ? spans->held_ns : spans->of[kind].charged_ns;
    settle(spans, kind, length_ns, spans->held_off_cpu_ns, sink);
    if (kind == SPAN_EXIT && spans->is_owed)
        show_exit(spans, length_ns, sink);
}

void spans_abandon(struct spans *spans, const struct span_sink *sink)
{
    while (spans->open)
        abandon(spans, __builtin_ctz(spans->open), sink);
}

__attribute__((always_inline)) static inline void
complete(struct spans *spans, enum span_kind kind, uint64_t time_ns, const struct span_sink *sink)
{
    spans->open &= ~(1U << kind);
    uint64_t length_ns = length_at(&spans->of[kind], time_ns);
    struct measure *measure = settle(spans, kind, length_ns, spans->off_cpu_ns, sink);
    if (!spans->of[kind].timed)
        return;
    measure_complete(measure, length_ns);
    if (kind == SPAN_EXIT && sink->observer.see && (spans->is_owed || !sink->observer.wants_code))
        show_exit(spans, length_ns, sink);
}

__attribute__((noinline)) static void complete_all(struct spans *spans, uint64_t time_ns,
                                                   const struct span_sink *sink)
{
    if (is_open(spans, SPAN_EXIT))
        complete(spans, SPAN_EXIT, time_ns, sink);
    while (spans->open)
        complete(spans, __builtin_ctz(spans->open), time_ns, sink);
}

static bool is_undecided(const struct span *exit, const struct span_sink *sink)
{
    const struct cell_key *key = &exit->key;
    return !key->saw_mmio && trace_keys_is_undecided(sink->keys, key->flag, key->value);
}

void spans_charge(struct spans *spans, uint64_t boundary_ns, bool may_hold,
                  const struct span_sink *sink)
{
    for (enum span_kind kind = 0; kind < SPAN_KINDS; kind++) {
        if (!is_open(spans, kind))
            continue;
        uint64_t length_ns = length_at(&spans->of[kind], boundary_ns);
        if (kind == SPAN_EXIT) {
            spans->held_ns = length_ns;
            spans->held_off_cpu_ns = off_cpu_at(spans, boundary_ns);
            if (!may_hold && spans->is_owed)
                show_exit(spans, length_ns, sink);
            if (may_hold && is_undecided(&spans->of[kind], sink))
                continue;
        }
        settle(spans, kind, length_ns, spans->held_off_cpu_ns, sink);
    }
}

bool spans_may_have_ended(const struct spans *spans)
{
    const struct cell_key *key = &spans->of[SPAN_EXIT].key;
    return is_open(spans, SPAN_EXIT) && key->flag == ISA_INTEL &&
           intel_exit_can_be_fast(key->value);
}

void spans_switch_out(struct spans *spans, uint64_t time_ns)
{
    if (!spans->switched_out_ns)
        spans->switched_out_ns = time_ns;
}

void spans_switch_in(struct spans *spans, uint64_t time_ns)
{
    spans->off_cpu_ns = off_cpu_at(spans, time_ns);
    spans->switched_out_ns = 0;
}

static struct span *begin(struct thread *thread, enum span_kind kind, enum event row_event,
                          const struct trace_event *event, const struct span_sink *sink)
{
    struct spans *spans = &thread->spans;
    spans->open |= 1U << kind;
    spans->of[kind] = (struct span){
        .key = {thread, event->value, thread->vcpu, row_event, event->flag, false, false},
        .start_ns = event->time_ns,
        .end_ns = UINT64_MAX,
        .timed = sink->probes & PROBES_TIMING,
    };
    return &spans->of[kind];
}

__attribute__((noinline)) static void
begin_exit(struct thread *thread, const struct trace_event *event, const struct span_sink *sink)
{
    struct spans *spans = &thread->spans;
    if (UNLIKELY(spans->open))
        spans_abandon(spans, sink);
    begin(thread, SPAN_EXIT, EVENT_VMEXIT, event, sink);
    spans->cpu = event->cpu;
    spans->off_cpu_ns = spans->off_cpu_charged_ns = spans->held_ns = spans->held_off_cpu_ns = 0;
}

__attribute__((noinline)) static void begin_access(struct thread *thread, enum span_kind kind,
                                                   enum event row_event,
                                                   const struct trace_event *event,
                                                   const struct span_sink *sink)
{
    struct spans *spans = &thread->spans;
    abandon(spans, kind, sink);
    struct span *span = begin(thread, kind, row_event, event, sink);
    if (kind == SPAN_MMIO_READ)
        span->end_ns = event->time_ns;
    if (kind != SPAN_MMIO_READ && kind != SPAN_MSR)
        return;
    /* Their tracepoints fire when the work is done, so the time runs from the exit. */
    if (is_open(spans, SPAN_EXIT))
        span->start_ns = spans->of[SPAN_EXIT].start_ns;
    else
        span->timed = false;
}

/* What it calls is not inlined, so that it need not save registers for every event. */
void spans_follow(struct thread *thread, const struct trace_event *event,
                  const struct span_sink *sink)
{
    struct spans *spans = &thread->spans;
    struct span *exit = &spans->of[SPAN_EXIT];
    if (UNLIKELY(spans->switched_out_ns))
        spans_switch_in(spans, event->time_ns);
    if (event->kind == TRACE_ENTRY) {
        complete_all(spans, event->time_ns, sink);
        return;
    }
    if (event->kind == TRACE_EXIT) {
        begin_exit(thread, event, sink);
        return;
    }

    /* Once it is counted, an exit keeps its class. */
    if ((event->kind == TRACE_MMIO || event->kind == TRACE_MMIO_UNSATISFIED) && !exit->counted)
        exit->key.saw_mmio = true;
    if (event->kind == TRACE_EXIT_CAUSE && !exit->counted)
        exit->key.value = event->value;

    if (!(sink->probes & PROBES_IO))
        return;
    if (event->kind == TRACE_IOPORT && thread_needs_rows(thread, EVENT_IOPORT, sink))
        begin_access(thread, SPAN_IOPORT, EVENT_IOPORT, event, sink);
    else if (event->kind == TRACE_USERSPACE && thread_needs_rows(thread, EVENT_USERSPACE, sink))
        begin_access(thread, SPAN_USERSPACE, EVENT_USERSPACE, event, sink);
    else if (event->kind == TRACE_MSR && thread_needs_rows(thread, EVENT_MSR, sink))
        begin_access(thread, SPAN_MSR, EVENT_MSR, event, sink);
    else if (event->kind == TRACE_MMIO && thread_needs_rows(thread, EVENT_MMIO, sink))
        begin_access(thread, event->flag ? SPAN_MMIO_WRITE : SPAN_MMIO_READ, EVENT_MMIO, event,
                     sink);
}

/* Most lengths lie between the extremes so far, whose buckets are there already. */
static inline void add_whole_exit(struct measure *measure, uint64_t length_ns)
{
    measure->count++;
    measure->time_ns += length_ns;
    measure->cpu_ns += length_ns;
    if (UNLIKELY(length_ns <= measure->min_ns || length_ns >= measure->max_ns)) {
        measure_complete(measure, length_ns);
        return;
    }
    measure->completed++;
    measure->completed_ns += length_ns;
    measure->histogram.counts[histogram_bucket(length_ns) - measure->histogram.first]++;
}

/* Bit N: `enum trace_kind` N begins no span. */
static uint32_t spanless_kinds(const struct span_sink *sink)
{
    uint32_t left_out = sink->probes & PROBES_IO ? sink->left_out : UINT32_MAX;
    return 1U << TRACE_MMIO_UNSATISFIED | (left_out >> EVENT_MMIO & 1) << TRACE_MMIO |
           (left_out >> EVENT_IOPORT & 1) << TRACE_IOPORT |
           (left_out >> EVENT_MSR & 1) << TRACE_MSR |
           (left_out >> EVENT_USERSPACE & 1) << TRACE_USERSPACE;
}

static inline bool is_alike(const struct trace_event *event, const struct trace_event *other,
                            uint32_t vcpu)
{
    return event->pid == other->pid && event->tid == other->tid && event->cpu == other->cpu &&
           (event->vcpu == vcpu || event->vcpu == NONE);
}

/* An exit whose entry is at hand, with no span in between, goes straight into its cell. */
const struct trace_event *spans_follow_alike(struct thread *thread, const struct trace_event *last,
                                             const struct trace_event *end,
                                             const struct span_sink *sink)
{
    const struct trace_event like = *last;
    const uint32_t vcpu = thread->vcpu;
    const uint32_t spanless = spanless_kinds(sink);
    const bool may_skip = sink->probes & PROBES_TIMING && !sink->observer.see;
    for (const struct trace_event *event;
         (event = last + 1) < end && event->kind < TRACE_OTHER && is_alike(event, &like, vcpu);) {
        last = event;
        if (event->kind == TRACE_EXIT && may_skip && !thread->spans.open) {
            uint32_t seen = 0;
            while (++last < end && spanless >> last->kind & 1 && is_alike(last, &like, vcpu))
                seen |= 1U << last->kind;
            if (last < end && last->kind == TRACE_ENTRY && is_alike(last, &like, vcpu)) {
                struct cell_key key = {
                    thread,      event->value,
                    vcpu,        EVENT_VMEXIT,
                    event->flag, seen & (1U << TRACE_MMIO | 1U << TRACE_MMIO_UNSATISFIED),
                    false};
                add_whole_exit(cells_measure(sink->cells, &key), last->time_ns - event->time_ns);
                continue;
            }
            last = event;
        }
        spans_follow(thread, event, sink);
    }
    return last;
}
