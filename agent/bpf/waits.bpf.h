/* A vCPU's time off a CPU, and who ran while it waited.
 *
 * While a vCPU waits for a CPU, that CPU logs its context switches. When the wait ends, or moves to
 * another run queue, the log says who ran for how much of it. */
#pragma once

#include "agent/bpf/cells.bpf.h"

enum { LOGGED_RUNS = 32 };

/* A run began when the one before it ended. */
struct run {
    __u64 until_ns;
    __u64 process; /* its key */
    struct process_name name;
};

struct run_log {
    __u64 count;
    __u64 waiting; /* vCPUs on this CPU's run queue */
    __u64 running; /* the address of the task that has the CPU now */
    struct run runs[LOGGED_RUNS];
};

/* By CPU. It is not a per-CPU map, since a wait can end on another CPU than it was spent on. */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, __u32);
    __type(value, struct run_log);
} run_logs SEC(".maps");

/* By process key. A culprit may be gone before the agent asks. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __type(key, __u64);
    __type(value, struct process_name);
} culprit_names SEC(".maps");

static __always_inline void count_waiting(__u32 cpu, __u64 change)
{
    struct run_log *log = bpf_map_lookup_elem(&run_logs, &cpu);
    if (log)
        __sync_fetch_and_add(&log->waiting, change);
}

static __always_inline void log_switch(const struct task_struct *previous,
                                       const struct task_struct *next)
{
    __u32 cpu = bpf_get_smp_processor_id();
    struct run_log *log = bpf_map_lookup_elem(&run_logs, &cpu);
    if (!log)
        return;
    log->running = (__u64)next;
    if (!log->waiting)
        return;
    const __u64 *name = (const __u64 *)previous->group_leader->comm;
    log->runs[log->count % LOGGED_RUNS] =
        (struct run){bpf_ktime_get_ns(), typed_task_process_key(previous), {{name[0], name[1]}}};
    barrier();
    log->count++;
}

/* How long the task's cgroup has been throttled on its CPU, in all. */
static __always_inline __u64 throttled_clock_ns(const struct task_struct *task)
{
    if (!bpf_core_field_exists(task->se.cfs_rq))
        return 0;
    const struct cfs_rq *queue = task->se.cfs_rq;
    if (bpf_core_field_exists(queue->throttled_clock_pelt_time))
        return queue->throttled_clock_pelt_time;
    if (bpf_core_field_exists(queue->throttled_clock_task_time))
        return queue->throttled_clock_task_time;
    return 0;
}

/* Returns whether the culprit is new to the slot. */
__noinline int wait_blame(__u32 index, __u64 culprit, __u64 length_ns)
{
    struct slot *slot = slot_at(index);
    if (!slot || !length_ns)
        return false;
    struct cell *cell = cell_find(slot, TABLE_WAIT, KEY_OF(TABLE_WAIT, culprit));
    cell->sums.part_ns += length_ns;
    if (length_ns > slot->header.wait_stretch_ns) {
        slot->header.wait_stretch_ns = length_ns;
        slot->header.wait_culprit = culprit;
    }
    return cell->sums.part_ns == length_ns;
}

static __always_inline void wait_blame_run(__u32 index, const struct run *run, __u64 length_ns)
{
    __u64 process = run->process;
    if (wait_blame(index, process, length_ns))
        bpf_map_update_elem(&culprit_names, &process, &run->name, BPF_ANY);
}

/* Shares out a stretch of time, walking back through a CPU's log. It ends with the switch that was
 * logged last, unless the vCPU is `leaving` a CPU on which another task runs on. */
__noinline int wait_blame_runs(__u32 index, __u32 cpu, __u64 since_ns, __u64 until_ns,
                               __u32 leaving)
{
    const struct run_log *log = bpf_map_lookup_elem(&run_logs, &cpu);
    if (!log)
        return 0;
    __u64 count = log->count;
    struct run run = log->runs[(count - 1) % LOGGED_RUNS];
    if (leaving) {
        const struct task_struct *running = (const void *)log->running;
        const struct task_struct *leader = BPF_CORE_READ(running, group_leader);
        run.process = task_process_key(running);
        bpf_core_read(&run.name, sizeof run.name, &leader->comm);
        count++;
    }
    /* The oldest entry is left out: its CPU may be overwriting it. */
    for (__u64 step = 2; step < LOGGED_RUNS && until_ns > since_ns; step++) {
        const struct run *earlier = &log->runs[(count - step) % LOGGED_RUNS];
        __u64 from_ns = earlier->until_ns > since_ns ? earlier->until_ns : since_ns;
        if (from_ns < until_ns) {
            wait_blame_run(index, &run, until_ns - from_ns);
            until_ns = from_ns;
        }
        run = *earlier;
    }
    if (until_ns > since_ns)
        wait_blame(index, KEY_OVERFLOW, until_ns - since_ns);
    return 0;
}

/* Accounts for the wait on the present run queue. Throttling is taken to have come first, since
 * a throttled queue runs nothing until it is released. */
static __always_inline void wait_leave_queue(struct slot *slot, const struct task_struct *task,
                                             __u64 now_ns, bool migrates)
{
    const struct slot_header *header = &slot->header;
    __u64 throttled_ns = elapsed_ns(header->throttled_clock_ns, throttled_clock_ns(task));
    __u64 waited_ns = elapsed_ns(header->since_ns, now_ns);
    if (throttled_ns > waited_ns)
        throttled_ns = waited_ns;
    if (throttled_ns)
        wait_blame(header->index, CULPRIT_THROTTLING, throttled_ns);
    wait_blame_runs(header->index, header->wait_cpu, header->since_ns + throttled_ns, now_ns,
                    migrates);
    count_waiting(header->wait_cpu, -1);
}

static __always_inline void wait_begin(struct slot *slot, const struct task_struct *task, __u32 cpu,
                                       __u64 now_ns)
{
    slot_enter_state(slot, STATE_WAIT, now_ns);
    slot->header.wait_since_ns = now_ns;
    slot->header.wait_stretch_ns = 0;
    slot->header.wait_culprit = KEY_OVERFLOW;
    slot->header.wait_cpu = cpu;
    count_waiting(cpu, 1);
    slot->header.throttled_clock_ns = throttled_clock_ns(task);
}

/* A wait's time is shared among its culprits. Its count and length go to the main one. */
__noinline int wait_complete(__u32 index, __u64 now_ns)
{
    struct slot *slot = slot_at(index);
    if (!slot)
        return 0;
    struct cell *cell = cell_find(slot, TABLE_WAIT, KEY_OF(TABLE_WAIT, slot->header.wait_culprit));
    cell_complete(slot, cell, now_ns - slot->header.wait_since_ns, 0);
    slot->header.wait_since_ns = 0;
    return 0;
}

/* A vCPU that was kicked out of a halt stays in the VMM if its guest is paused. If not, it takes
 * the halt up again without an entry: that is the only interruptible sleep inside KVM_RUN. */
static __always_inline enum state falls_asleep(struct slot *slot, const struct task_struct *task)
{
    if (slot->header.resumes == STATE_POLL)
        return STATE_IDLE;
    if (!slot_was_kicked(slot) || !task->preempt_notifiers.first ||
        task_state(task) != TASK_INTERRUPTIBLE)
        return STATE_BLOCKED;
    slot->header.resumes = STATE_POLL;
    return STATE_IDLE;
}

/* A task that asked to sleep and found a signal waiting is runnable again by now. */
static __always_inline void handle_switch_out(const struct task_struct *task, bool preempted)
{
    struct slot *slot = thread_slot(task->pid);
    if (!slot)
        return;
    __u64 now_ns = slot_begin_write(slot, true);
    if (slot->header.state < STATE_IDLE)
        slot->header.resumes = slot->header.state;
    if (preempted || task_state(task) == TASK_RUNNING)
        wait_begin(slot, task, bpf_get_smp_processor_id(), now_ns);
    else
        slot_enter_state(slot, falls_asleep(slot, task), now_ns);
    slot_end_write(slot);
}

static __always_inline void handle_switch_in(const struct task_struct *task)
{
    struct slot *slot = thread_slot(task->pid);
    if (!slot)
        return;
    __u64 now_ns = slot_begin_write(slot, true);
    if (slot->header.state == STATE_WAIT && slot->header.wait_since_ns) {
        wait_leave_queue(slot, task, now_ns, false);
        wait_complete(slot->header.index, now_ns);
    }
    if (slot->header.state >= STATE_IDLE)
        slot_enter_state(slot, slot->header.resumes, now_ns);
    slot_end_write(slot);
}

/* The kernel also wakes tasks that have not gone to sleep yet. Those are not ours to write. */
static __always_inline void handle_wakeup(const struct task_struct *task)
{
    struct slot *slot = thread_slot(task->pid);
    if (!slot || (slot->header.state != STATE_IDLE && slot->header.state != STATE_BLOCKED))
        return;
    wait_begin(slot, task, task->wake_cpu, slot_begin_write(slot, true));
    slot_end_write(slot);
}

static __always_inline void handle_migration(const struct task_struct *task, __u32 cpu)
{
    struct slot *slot = thread_slot(task->pid);
    if (!slot || slot->header.state != STATE_WAIT || !slot->header.wait_since_ns)
        return;
    __u64 now_ns = slot_begin_write(slot, true);
    wait_leave_queue(slot, task, now_ns, true);
    slot_enter_state(slot, STATE_WAIT, now_ns);
    slot->header.wait_cpu = cpu;
    count_waiting(cpu, 1);
    slot->header.throttled_clock_ns = ~0ULL; /* the new queue's clock cannot be read from here */
    slot_end_write(slot);
}
