#include "common/samples/fold_ledger.h"

#include "common/samples/fold_tasks.h"

struct run_queue {
    uint32_t running; /* a kernel tid, or NONE */
    struct thread **waiting;
};

static const struct culprit throttling = {.pid = NONE, .name = KEY_THROTTLING};

void ledgers_clear(struct ledgers *ledgers)
{
    array_each(queue, ledgers->queues)
        arrfree(queue->waiting);
    arrfree(ledgers->queues);
}

/* CPUs that cannot exist share the last queue. The result is valid until the next call. */
static struct run_queue *queue_of(struct ledgers *ledgers, uint32_t cpu)
{
    cpu = cpu < LIMIT_TRACED_CPUS ? cpu : LIMIT_TRACED_CPUS;
    while (arrlenu(ledgers->queues) <= cpu)
        arrput(ledgers->queues, (struct run_queue){.running = NONE});
    return &ledgers->queues[cpu];
}

void ledgers_forget_cpu(struct ledgers *ledgers, uint32_t cpu)
{
    array_each(queue, ledgers->queues)
        if (cpu == NONE || cpu == queue - ledgers->queues)
            queue->running = NONE;
}

static void enter(struct ledger *ledger, enum state state, uint64_t time_ns)
{
    ledger->pending_ns[ledger->state] += time_ns - ledger->since_ns;
    ledger->since_ns = time_ns;
    ledger->state = state;
}

static bool is_asleep(const struct ledger *ledger)
{
    return ledger->state == STATE_IDLE || ledger->state == STATE_BLOCKED;
}

static struct measure *wait_measure(struct ledgers *ledgers, const struct thread *thread,
                                    const struct culprit *culprit)
{
    const struct process *process = tasks_find_process(ledgers->tasks, culprit->pid);
    struct cell_key key = {.thread = thread,
                           .value = cells_culprit(ledgers->cells, process, culprit),
                           .vcpu = thread->vcpu,
                           .event = EVENT_WAIT};
    return cells_measure(ledgers->cells, &key);
}

/* No tracepoint tells of throttling. But nothing else makes a CPU go idle while a task is on its
 * queue, provided that the trace shows exactly when tasks come and go. */
static struct culprit culprit_of(const struct ledgers *ledgers, const struct wait *wait,
                                 uint32_t pid, uint32_t kernel_tid)
{
    if (kernel_tid != 0)
        return tasks_culprit(ledgers->tasks, pid, kernel_tid);
    if (!wait->passed_over)
        return (struct culprit){.pid = NONE, .name = KEY_IDLE_CPU};
    if (decoder_sees_run_queues(ledgers->decoder))
        return throttling;
    return (struct culprit){.pid = NONE};
}

static bool note_suspect(struct ledger *ledger, const struct culprit *culprit, uint64_t time_ns)
{
    struct suspect *suspect = ledger->suspects;
    struct suspect *end = suspect + ledger->suspect_count;
    while (suspect < end && (suspect->culprit.pid != culprit->pid ||
                             strcmp(suspect->culprit.name, culprit->name) != 0))
        suspect++;
    if (suspect == ledger->suspects + LIMIT_SUSPECTS)
        return false;
    if (suspect == end)
        ledger->suspects[ledger->suspect_count++] = (struct suspect){.culprit = *culprit};
    suspect->time_ns += time_ns;
    return true;
}

static void blame_suspects(struct ledgers *ledgers, struct thread *thread)
{
    struct ledger *ledger = &thread->ledger;
    for (uint32_t index = 0; index < ledger->suspect_count; index++)
        wait_measure(ledgers, thread, &ledger->suspects[index].culprit)->time_ns +=
            ledger->suspects[index].time_ns;
    ledger->suspect_count = 0;
}

static void note_stretch(struct wait *wait, const struct culprit *culprit, uint64_t length_ns)
{
    if (length_ns > wait->longest_ns) {
        wait->longest_ns = length_ns;
        wait->main = *culprit;
    }
}

/* Its CPU goes idle again, so it was throttled all the while: what ran did not keep it waiting. */
static void clear_suspects(struct ledgers *ledgers, struct thread *thread, uint64_t time_ns)
{
    struct ledger *ledger = &thread->ledger;
    uint64_t suspected_ns = 0;
    while (ledger->suspect_count)
        suspected_ns += ledger->suspects[--ledger->suspect_count].time_ns;
    if (suspected_ns)
        wait_measure(ledgers, thread, &throttling)->time_ns += suspected_ns;
    note_stretch(&ledger->wait, &throttling, time_ns - ledger->wait.throttled_ns);
}

/* Blames the task that has the thread's CPU, whose pid may be NONE. */
static void blame(struct ledgers *ledgers, struct thread *thread, uint32_t pid, uint64_t time_ns)
{
    struct wait *wait = &thread->ledger.wait;
    if (time_ns == wait->blamed_until_ns)
        return;
    struct culprit culprit =
        culprit_of(ledgers, wait, pid, queue_of(ledgers, thread->cpu)->running);
    uint64_t waited_ns = time_ns - wait->blamed_until_ns;
    if (!wait->was_throttled || wait->passed_over ||
        !note_suspect(&thread->ledger, &culprit, waited_ns))
        wait_measure(ledgers, thread, &culprit)->time_ns += waited_ns;
    wait->blamed_until_ns = time_ns;
    note_stretch(wait, &culprit, time_ns - wait->stretch_ns);
}

static void join_queue(struct ledgers *ledgers, struct thread *thread, uint32_t cpu,
                       uint64_t time_ns)
{
    struct run_queue *queue = queue_of(ledgers, cpu);
    arrput(queue->waiting, thread);
    thread->cpu = cpu;
    thread->ledger.wait.stretch_ns = thread->ledger.wait.blamed_until_ns = time_ns;
    thread->ledger.wait.passed_over = thread->ledger.wait.was_throttled = false;
}

static void leave_queue(struct ledgers *ledgers, struct thread *thread, uint64_t time_ns)
{
    blame(ledgers, thread, NONE, time_ns);
    blame_suspects(ledgers, thread);
    struct run_queue *queue = queue_of(ledgers, thread->cpu);
    array_each(waiting, queue->waiting)
        if (*waiting == thread) {
            *waiting = arrlast(queue->waiting);
            (void)arrpop(queue->waiting);
            return;
        }
}

static void begin_wait(struct ledgers *ledgers, struct thread *thread, uint32_t cpu,
                       uint64_t time_ns)
{
    enter(&thread->ledger, STATE_WAIT, time_ns);
    thread->ledger.wait = (struct wait){.since_ns = time_ns, .main.pid = NONE};
    join_queue(ledgers, thread, cpu, time_ns);
}

static void show_wait(const struct ledgers *ledgers, const struct thread *thread, uint64_t time_ns)
{
    const struct wait *wait = &thread->ledger.wait;
    struct culprit culprit = wait->main;
    struct single_event shown = {
        .event = EVENT_WAIT,
        .key = cells_culprit_key(tasks_find_process(ledgers->tasks, culprit.pid), &culprit),
        .start_ns = wait->since_ns,
        .delay_ns = time_ns - wait->since_ns,
        .run_ns = TIME_UNKNOWN,
        .cpu = thread->cpu,
        .guest = thread->process->guest,
        .vcpu = thread->vcpu,
    };
    ledgers->observer->see(ledgers->observer->context, &shown);
}

/* A wait's time is shared among its culprits. Its count and length go to the main one. */
static void complete_wait(struct ledgers *ledgers, struct thread *thread, uint64_t time_ns)
{
    const struct wait *wait = &thread->ledger.wait;
    leave_queue(ledgers, thread, time_ns);
    struct measure *measure = wait_measure(ledgers, thread, &wait->main);
    measure->count++;
    measure_complete(measure, time_ns - wait->since_ns);
    if (ledgers->observer->see)
        show_wait(ledgers, thread, time_ns);
}

void ledger_reset(struct ledgers *ledgers, struct thread *thread, enum state state,
                  uint64_t time_ns)
{
    struct ledger *ledger = &thread->ledger;
    if (ledger->state == STATE_WAIT)
        leave_queue(ledgers, thread, time_ns);
    enter(ledger, state, time_ns);
    ledger->resumes = state == STATE_IDLE ? STATE_POLL : STATE_UNKNOWN;
}

void ledger_note_holding(struct ledger *ledger, bool is_held)
{
    if (is_held && ledger->was_held) { /* it has only been woken in between */
        ledger->pending_ns[STATE_BLOCKED] += ledger->pending_ns[STATE_IDLE];
        ledger->pending_ns[STATE_IDLE] = 0;
    }
    ledger->state = is_held ? STATE_BLOCKED : ledger->state;
    ledger->was_held = is_held;
}

static void add_time(struct ledgers *ledgers, const struct thread *thread, uint32_t vcpu,
                     enum state state, uint64_t time_ns)
{
    struct cell_key key = {.thread = thread, .value = state, .vcpu = vcpu, .event = EVENT_STATE};
    if (time_ns)
        cells_measure(ledgers->cells, &key)->time_ns += time_ns;
}

/* While a thread runs one of its vCPUs, the others are blocked. */
void ledger_charge(struct ledgers *ledgers, struct thread *thread, uint64_t boundary_ns)
{
    struct ledger *ledger = &thread->ledger;
    if (ledger->state == STATE_WAIT)
        blame(ledgers, thread, NONE, boundary_ns);
    blame_suspects(ledgers, thread);
    enter(ledger, ledger->state, boundary_ns);
    uint64_t total_ns = 0;
    for (enum state state = 0; state < STATE_COUNT; state++) {
        add_time(ledgers, thread, thread->vcpu, state, ledger->pending_ns[state]);
        total_ns += ledger->pending_ns[state];
    }
    memset(ledger->pending_ns, 0, sizeof ledger->pending_ns);
    array_each(vcpu, thread->vcpus)
        if (*vcpu != thread->vcpu)
            add_time(ledgers, thread, *vcpu, STATE_BLOCKED, total_ns);
}

void ledger_follow(struct ledgers *ledgers, struct thread *thread, const struct trace_event *event)
{
    struct ledger *ledger = &thread->ledger;
    if (ledger->state >= STATE_IDLE) /* the switch that gave it a CPU is missing */
        ledger_reset(ledgers, thread, STATE_UNKNOWN, event->time_ns);
    if (event->vcpu != NONE && event->vcpu != thread->vcpu)
        ledger_charge(ledgers, thread, event->time_ns);

    if (event->kind == TRACE_ENTRY) {
        enter(ledger, STATE_GUEST, event->time_ns);
        ledger->was_kicked = ledger->was_held = false;
        queue_of(ledgers, event->cpu)->running = event->kernel_tid;
    } else if (event->kind == TRACE_EXIT || event->kind == TRACE_EXIT_CAUSE) {
        if (event->kind == TRACE_EXIT && ledger->state == STATE_KERNEL &&
            spans_may_have_ended(&thread->spans))
            ledger->state = STATE_GUEST;
        bool is_halt = trace_keys_class(ledgers->keys, event->flag, event->value) == CLASS_HALT;
        enter(ledger, is_halt ? STATE_POLL : STATE_KERNEL, event->time_ns);
    } else if (event->kind == TRACE_USERSPACE && thread->is_vcpu && ledger->state != STATE_POLL) {
        enter(ledger, STATE_VMM, event->time_ns);
    } else if (event->kind == TRACE_USERSPACE) {
        ledger->was_kicked = event->flag;
    }
}

static void switch_out(struct ledgers *ledgers, struct thread *thread,
                       const struct trace_event *event)
{
    struct ledger *ledger = &thread->ledger;
    if (ledger->state >= STATE_IDLE)
        ledger_reset(ledgers, thread, STATE_UNKNOWN, event->time_ns);
    ledger->resumes = ledger->state;
    if (event->flag == TASK_STATE_RUNNABLE)
        begin_wait(ledgers, thread, event->cpu, event->time_ns);
    else if (ledger->state != STATE_UNKNOWN)
        enter(ledger, ledger->state == STATE_POLL ? STATE_IDLE : STATE_BLOCKED, event->time_ns);
}

static void switch_in(struct ledgers *ledgers, struct thread *thread, uint64_t time_ns)
{
    struct ledger *ledger = &thread->ledger;
    if (ledger->state == STATE_WAIT)
        complete_wait(ledgers, thread, time_ns);
    if (ledger->state >= STATE_IDLE && ledger->state != STATE_UNKNOWN)
        enter(ledger, ledger->resumes, time_ns);
}

static void begin_stretch(struct ledgers *ledgers, struct thread *thread, bool is_idle,
                          uint64_t time_ns)
{
    struct wait *wait = &thread->ledger.wait;
    wait->stretch_ns = time_ns;
    wait->passed_over = is_idle;
    if (!is_idle || !decoder_sees_run_queues(ledgers->decoder))
        return;
    if (wait->was_throttled)
        clear_suspects(ledgers, thread, time_ns);
    else
        wait->throttled_ns = time_ns;
    wait->was_throttled = true;
}

static void follow_switch(struct ledgers *ledgers, const struct trace_event *event)
{
    struct run_queue *queue = queue_of(ledgers, event->cpu);
    queue->running = event->kernel_tid;
    array_each(waiting, queue->waiting)
        blame(ledgers, *waiting, event->pid, event->time_ns);

    struct thread *previous = tasks_find_vcpu(ledgers->tasks, event->kernel_tid);
    struct thread *next = tasks_find_vcpu(ledgers->tasks, event->value);
    if (previous)
        switch_out(ledgers, previous, event);
    if (next)
        switch_in(ledgers, next, event->time_ns);

    queue = queue_of(ledgers, event->cpu);
    queue->running = event->value;
    array_each(waiting, queue->waiting)
        begin_stretch(ledgers, *waiting, event->value == 0, event->time_ns);
}

/* The kernel also wakes tasks that have not gone to sleep yet, and moves ones that sleep. */
static void follow_placement(struct ledgers *ledgers, const struct trace_event *event)
{
    struct thread *thread = tasks_find_vcpu(ledgers->tasks, event->value);
    if (!thread)
        return;
    if (event->kind == TRACE_MIGRATION && thread->ledger.state == STATE_WAIT) {
        leave_queue(ledgers, thread, event->time_ns);
        join_queue(ledgers, thread, event->target_cpu, event->time_ns);
    } else if (event->kind == decoder_wakeup_kind(ledgers->decoder) && is_asleep(&thread->ledger)) {
        begin_wait(ledgers, thread, event->target_cpu, event->time_ns);
    }
}

void ledgers_follow_scheduler(struct ledgers *ledgers, const struct trace_event *event)
{
    if (event->kind == TRACE_SWITCH) {
        follow_switch(ledgers, event);
    } else if (event->kind == TRACE_END) {
        struct thread *thread = tasks_find_thread(ledgers->tasks, event->tid);
        if (thread)
            ledger_reset(ledgers, thread, STATE_UNKNOWN, event->time_ns);
    } else {
        follow_placement(ledgers, event);
    }
}
