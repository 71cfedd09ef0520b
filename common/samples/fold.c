/* Each event moves the clock on and goes to the parts that follow it: tasks, spans, the ledger,
 * sleeps and host work. A boundary charges what is still open, and writes all their measures
 * into the builder.
 *
 * An event that comes late counts as of now. After a loss, the open spans of that CPU are
 * abandoned, since their ends may be among the lost. Losses, and events whose thread found no
 * room, become gaps. */
#include "common/samples/fold.h"

#include <sys/param.h>

#include "common/model/message.h"
#include "common/samples/fold_hostwork.h"
#include "common/samples/fold_sleeps.h"
#include "common/samples/fold_tasks.h"

/* A loss may cover many intervals, and its size is told only at its end. Each of them declares one
 * lost event in advance. */
struct losses {
    uint32_t open;
    bool touched_interval;
    uint64_t count;
    uint64_t declared_in_advance;
};

struct fold {
    const struct decoder *decoder;
    struct trace_keys *keys;
    struct span_sink sink;
    struct tasks tasks;
    struct cells cells;
    struct ledgers ledgers;
    struct timed_spans timed_spans;
    struct hostwork hostwork;
    struct losses losses;
    uint64_t without_room;
    uint64_t now_ns;
};

struct fold *fold_new(const struct formats *formats, const struct decoder *decoder, uint32_t probes,
                      struct fold_facts facts)
{
    struct fold *fold = NEW(struct fold);
    fold->decoder = decoder;
    fold->keys = trace_keys_new(formats);
    fold->sink = (struct span_sink){
        .cells = &fold->cells, .keys = fold->keys, .probes = probes & decoder_probes(decoder)};
    fold->tasks.facts = facts;
    fold->ledgers = (struct ledgers){&fold->tasks, &fold->cells,         fold->keys,
                                     decoder,      &fold->sink.observer, NULL};
    fold->timed_spans = (struct timed_spans){.tasks = &fold->tasks,
                                             .interned_keys = decoder_interned_keys(decoder)};
    fold->hostwork.timed_spans = &fold->timed_spans;
    return fold;
}

void fold_free(struct fold *fold)
{
    if (!fold)
        return;
    hostwork_clear(&fold->hostwork);
    timed_spans_clear(&fold->timed_spans);
    ledgers_clear(&fold->ledgers);
    cells_clear(&fold->cells);
    tasks_clear(&fold->tasks);
    trace_keys_free(fold->keys);
    free(fold);
}

void fold_observe(struct fold *fold, struct observer observer)
{
    fold->sink.observer = observer;
    if (observer.wants_code)
        decoder_keep_addresses(fold->decoder);
}

void fold_leave_out(struct fold *fold, uint32_t events)
{
    fold->sink.left_out = events;
}

uint32_t fold_probes(const struct fold *fold)
{
    return fold->sink.probes;
}

uint32_t fold_events_missing(const struct fold *fold)
{
    return decoder_events_missing(fold->decoder, fold->sink.probes);
}

static bool keeps_ledgers(const struct fold *fold)
{
    return fold->sink.probes & PROBES_SCHED;
}

static void count_tracepoint(struct fold *fold, const struct thread *thread,
                             const struct trace_event *event)
{
    if (!(fold->sink.probes & PROBES_TRACEPOINTS) ||
        !thread_needs_rows(thread, EVENT_TRACEPOINT, &fold->sink))
        return;
    struct cell_key key = {.thread = thread,
                           .value = event->tracepoint,
                           .vcpu = thread ? thread->vcpu : NONE,
                           .event = EVENT_TRACEPOINT};
    cells_measure(&fold->cells, &key)->count++;
}

static void note_thread(struct fold *fold, struct thread *thread, const struct trace_event *event)
{
    if (event->kind == TRACE_ENTRY || event->kind == TRACE_EXIT)
        tasks_note_vcpu(&fold->tasks, thread, event);
    else
        tasks_note_guest(&fold->tasks, thread->process, event->time_ns);
}

/* Returns its thread, or NULL. */
static inline struct thread *fold_kvm(struct fold *fold, const struct trace_event *event)
{
    /* perf gives the pid 0 to tasks that it cannot see, and -1 to those that are being reaped. */
    bool has_task = event->pid != 0 && event->pid != NONE;
    struct thread *thread = has_task ? tasks_thread(&fold->tasks, event) : NULL;
    if (thread && event->kind != TRACE_OTHER) {
        if (keeps_ledgers(fold))
            ledger_follow(&fold->ledgers, thread, event);
        if (UNLIKELY(!thread->is_vcpu || (event->vcpu != thread->vcpu && event->vcpu != NONE)))
            note_thread(fold, thread, event);
        thread->cpu = event->cpu;
        spans_follow(thread, event, &fold->sink);
    } else if (event->kind != TRACE_OTHER) {
        fold->without_room++;
    }
    count_tracepoint(fold, thread, event);
    return thread;
}

static void fold_exit_with_address(struct fold *fold, const struct trace_event *event)
{
    struct trace_event plain = *event;
    plain.value &= UINT32_MAX;
    struct thread *thread = fold_kvm(fold, &plain);
    if (!thread || !fold->sink.observer.wants_code)
        return;
    thread->spans.address = decoder_address(fold->decoder, event->value >> 32);
    thread->spans.is_owed = true;
}

static void fold_switch(struct fold *fold, const struct trace_event *event)
{
    struct thread *previous = tasks_find_vcpu(&fold->tasks, event->kernel_tid);
    struct thread *next = tasks_find_vcpu(&fold->tasks, event->value);
    if (previous)
        spans_switch_out(&previous->spans, event->time_ns);
    if (next) {
        spans_switch_in(&next->spans, event->time_ns);
        next->cpu = event->cpu;
    }
}

static void fold_sleep(struct fold *fold, const struct trace_event *event)
{
    if (event->kind == TRACE_SWITCH)
        sleeps_switch(&fold->timed_spans, event);
    else if (event->kind == decoder_wakeup_kind(fold->decoder))
        sleeps_wake(&fold->timed_spans, event);
}

static void abandon_thread(struct fold *fold, struct thread *thread)
{
    spans_abandon(&thread->spans, &fold->sink);
    ledger_reset(&fold->ledgers, thread, STATE_UNKNOWN, fold->now_ns);
}

static void abandon_cpu(struct fold *fold, uint32_t cpu)
{
    array_each(thread, fold->tasks.all)
        if (cpu == NONE || (*thread)->cpu == cpu)
            abandon_thread(fold, *thread);
    ledgers_forget_cpu(&fold->ledgers, cpu);
    /* A sleep or a work item may end on any CPU. */
    timed_spans_abandon_all(&fold->timed_spans);
    hostwork_clear(&fold->hostwork);
}

void fold_interrupt(struct fold *fold, uint64_t time_ns)
{
    fold->now_ns = MAX(fold->now_ns, time_ns);
    abandon_cpu(fold, NONE);
}

void fold_add_vcpu(struct fold *fold, uint32_t pid, uint32_t tid, uint64_t time_ns)
{
    struct trace_event found = {
        .time_ns = time_ns, .pid = pid, .tid = tid, .vcpu = NONE, .kernel_tid = tid};
    struct thread *thread = tasks_thread(&fold->tasks, &found);
    if (thread)
        tasks_note_vcpu(&fold->tasks, thread, &found);
}

/* The entry that ends a span may be among the lost, and a later one would make it too long. */
static void fold_loss(struct fold *fold, const struct trace_event *event)
{
    struct losses *losses = &fold->losses;
    losses->touched_interval = true;
    if (event->kind == TRACE_LOSS_BEGINS) {
        losses->open++;
    } else {
        losses->open -= losses->open > 0;
        losses->count = saturating_add(losses->count, event->value);
    }
    abandon_cpu(fold, event->cpu);
}

/* A guest that was found running may be younger than the events that were still in the rings. */
static void fold_exec(struct fold *fold, const struct trace_event *event)
{
    const struct fold_facts *facts = &fold->tasks.facts;
    struct process *process = tasks_find_process(&fold->tasks, event->pid);
    if (process && process->guest && process->guest_since_ns > event->time_ns)
        return;
    if (facts->exec)
        facts->exec(facts->context, event->pid, process ? process->guest : NULL,
                    process && *process->name ? process->name : "pid", event->time_ns);
    if (!process || !process->guest)
        return;
    array_each(thread, fold->tasks.all)
        if ((*thread)->process == process)
            abandon_thread(fold, *thread);
    tasks_supersede(&fold->tasks, process);
}

static void fold_other(struct fold *fold, const struct trace_event *event)
{
    if (keeps_ledgers(fold) && (trace_event_is_scheduling(event) || event->kind == TRACE_END))
        ledgers_follow_scheduler(&fold->ledgers, event);
    if (event->kind == TRACE_NAME && event->flag)
        fold_exec(fold, event);
    if (fold->sink.probes & PROBES_SLEEPS)
        fold_sleep(fold, event);
    if (trace_event_is_host_work(event))
        hostwork_follow(&fold->hostwork, event, fold->sink.observer);
    else if (event->kind == TRACE_SWITCH)
        fold_switch(fold, event);
    else if (event->kind == TRACE_LOSS_BEGINS || event->kind == TRACE_LOSS_ENDS)
        fold_loss(fold, event);
    else if (!trace_event_is_scheduling(event))
        tasks_follow(&fold->tasks, event);
}

void fold_events(struct fold *fold, struct trace_events *events, uint64_t end_ns)
{
    const struct trace_event *next = events->next;
    bool has_addresses = decoder_keeps_addresses(fold->decoder);
    bool only_spans =
        !has_addresses && !keeps_ledgers(fold) &&
        (!(fold->sink.probes & PROBES_TRACEPOINTS) || fold->sink.left_out & 1U << EVENT_TRACEPOINT);
    const struct trace_event *end = events->end;
    if (end > next && UNLIKELY(end[-1].time_ns >= end_ns))
        for (end = next; end->time_ns < end_ns;)
            end++;
    for (; next < end; next++) {
        const struct trace_event *event = next;
        struct trace_event late;
        fold->now_ns = MAX(fold->now_ns, event->time_ns);
        if (UNLIKELY(event->time_ns < fold->now_ns) && event->kind != TRACE_FORK) {
            late = *event;
            late.time_ns = fold->now_ns;
            event = &late;
        }
        if (UNLIKELY(has_addresses) && event->kind == TRACE_EXIT) {
            fold_exit_with_address(fold, event);
        } else if (!trace_event_is_kvm(event)) {
            fold_other(fold, event);
        } else {
            struct thread *thread = fold_kvm(fold, event);
            if (only_spans && event == next && thread && thread->is_vcpu &&
                event->kind != TRACE_OTHER) {
                next = spans_follow_alike(thread, next, end, &fold->sink);
                fold->now_ns = next->time_ns;
            }
        }
    }
    events->next = next;
}

void fold_event(struct fold *fold, const struct trace_event *event)
{
    fold_events(fold, &(struct trace_events){event, event + 1}, UINT64_MAX);
}

uint64_t fold_now_ns(const struct fold *fold)
{
    return fold->now_ns;
}

static void write_losses(struct losses *losses, struct builder *builder)
{
    if (!losses->touched_interval)
        return;
    uint64_t repaid = MIN(losses->declared_in_advance, losses->count);
    uint64_t count = losses->count - repaid;
    losses->declared_in_advance += !count - repaid;
    builder_gap(builder, WIRE__GAP__KIND__LOST_EVENTS, MAX(count, 1));
    losses->count = 0;
    losses->touched_interval = losses->open;
}

/* One that runs will soon show its state. One that sleeps may not for hours. */
static void write_ledger(struct fold *fold, struct thread *thread)
{
    const struct fold_facts *facts = &fold->tasks.facts;
    if (thread->ledger.was_kicked && thread->ledger.state == STATE_IDLE && facts->sleep_state)
        ledger_note_holding(&thread->ledger,
                            facts->sleep_state(facts->context, thread->process->pid, thread->tid) ==
                                STATE_BLOCKED);
    ledger_charge(&fold->ledgers, thread, fold->now_ns);
    if (thread->ledger.state == STATE_UNKNOWN && !thread->ended && facts->sleep_state)
        ledger_reset(&fold->ledgers, thread,
                     facts->sleep_state(facts->context, thread->process->pid, thread->tid),
                     fold->now_ns);
}

static void write_thread(struct fold *fold, struct thread *thread, enum fold_ending ending,
                         struct builder *builder)
{
    if (thread->ended || thread->process->superseded)
        abandon_thread(fold, thread);
    else
        spans_charge(&thread->spans, fold->now_ns, ending == FOLD_GOES_ON, &fold->sink);
    if (thread->is_vcpu && keeps_ledgers(fold))
        write_ledger(fold, thread);
    const struct fold_facts *facts = &fold->tasks.facts;
    if (thread->is_vcpu && facts->guest_is_present) {
        SCOPED(scoped_message) Wire__Guest *former = thread->process->guest;
        thread->process->guest =
            message_copy(facts->guest_is_present(facts->context, former, thread->tid));
        builder_restate_guest(builder, thread->process->guest);
    }
    array_each(vcpu, thread->vcpus)
        builder_vcpu(builder, builder_guest(builder, thread->process->guest), *vcpu);
}

static void write_watched(const struct fold *fold, struct builder *builder)
{
    for (uint32_t tracepoint = 0; tracepoint < decoder_count(fold->decoder); tracepoint++) {
        const char *name = decoder_kvm_name(fold->decoder, tracepoint);
        if (name)
            builder_row(builder,
                        row_key_of(EVENT_TRACEPOINT, NONE, NONE, builder_key(builder, name)));
    }
}

void fold_boundary(struct fold *fold, uint64_t boundary_ns, enum fold_ending ending,
                   struct builder *builder)
{
    fold->now_ns = MAX(fold->now_ns, boundary_ns);
    if (fold->losses.touched_interval)
        tasks_check_existence(&fold->tasks);
    tasks_number_vcpus(&fold->tasks);
    array_each(thread, fold->tasks.all)
        write_thread(fold, *thread, ending, builder);
    timed_spans_write(&fold->timed_spans, fold->now_ns, builder);
    cells_write(&fold->cells, fold->keys, fold->decoder, builder);
    if (fold->sink.probes & PROBES_TRACEPOINTS)
        write_watched(fold, builder);
    write_losses(&fold->losses, builder);
    builder_gap(builder, WIRE__GAP__KIND__TABLE_FULL, fold->without_room);
    fold->without_room = 0;
    tasks_sweep(&fold->tasks);
}
