#include "common/samples/fold_tasks.h"

#include <inttypes.h>
#include <stdio.h>

#include "common/base/order.h"
#include "common/base/text.h"
#include "common/model/message.h"

enum { LIMIT_THREADS = 262144, LIMIT_VCPUS_OF_THREAD = 4096 };

struct process *tasks_find_process(const struct tasks *tasks, uint32_t pid)
{
    struct process *process;
    HASH_FIND(hh, tasks->by_pid, &pid, sizeof pid, process);
    return process;
}

struct thread *tasks_find_thread(const struct tasks *tasks, uint32_t tid)
{
    struct thread *thread;
    HASH_FIND(hh, tasks->by_tid, &tid, sizeof tid, thread);
    return thread;
}

struct thread *tasks_find_vcpu(const struct tasks *tasks, uint32_t kernel_tid)
{
    struct thread *thread;
    HASH_FIND(by_kernel_tid, tasks->by_kernel_tid, &kernel_tid, sizeof kernel_tid, thread);
    return thread;
}

static void forget_kernel_tid(struct tasks *tasks, struct thread *thread)
{
    if (thread->kernel_tid && tasks->by_kernel_tid)
        HASH_DELETE(by_kernel_tid, tasks->by_kernel_tid, thread);
    thread->kernel_tid = 0;
}

static void end_thread(struct tasks *tasks, struct thread *thread)
{
    if (!thread || thread->ended || !tasks->by_tid)
        return;
    thread->ended = true;
    tasks->recent[thread->tid % LENGTH(tasks->recent)] = NULL;
    HASH_DELETE(hh, tasks->by_tid, thread);
    forget_kernel_tid(tasks, thread);
}

void tasks_supersede(struct tasks *tasks, struct process *process)
{
    if (!process->superseded && tasks->by_pid)
        HASH_DELETE(hh, tasks->by_pid, process);
    process->superseded = true;
}

static void free_thread(struct tasks *tasks, struct thread *thread)
{
    struct process *process = thread->process;
    end_thread(tasks, thread);
    arrfree(thread->vcpus);
    free(thread);
    if (--process->thread_count)
        return;
    tasks_supersede(tasks, process);
    message_free(process->guest);
    intern_table_clear(&process->vcpu_numbers);
    free(process);
}

static void forget_strangers(struct tasks *tasks)
{
    intern_table_clear(&tasks->strangers);
    arrfree(tasks->stranger_culprits);
}

void tasks_clear(struct tasks *tasks)
{
    forget_strangers(tasks);
    array_each(thread, tasks->all)
        free_thread(tasks, *thread);
    arrfree(tasks->all);
}

static struct thread *add_thread(struct tasks *tasks, uint32_t pid, uint32_t tid)
{
    if (arrlen(tasks->all) == LIMIT_THREADS)
        return NULL;
    struct process *process = tasks_find_process(tasks, pid);
    if (!process) {
        process = NEW(struct process);
        process->pid = pid;
        HASH_ADD(hh, tasks->by_pid, pid, sizeof pid, process);
    }
    process->thread_count++;

    struct thread *thread = NEW(struct thread);
    thread->process = process;
    thread->tid = tid;
    thread->vcpu = NONE;
    thread->ledger.state = thread->ledger.resumes = STATE_UNKNOWN;
    HASH_ADD(hh, tasks->by_tid, tid, sizeof tid, thread);
    arrput(tasks->all, thread);
    return thread;
}

struct thread *tasks_find_or_add(struct tasks *tasks, const struct trace_event *event)
{
    struct thread *thread = tasks_find_thread(tasks, event->tid);
    if (thread && thread_is_of(thread, event->pid))
        return thread;
    end_thread(tasks, thread);
    return add_thread(tasks, event->pid, event->tid);
}

static struct culprit culprit_of(const struct process *process)
{
    struct culprit culprit = {.pid = process->pid};
    memcpy(culprit.name, process->name, strlen(process->name));
    return culprit;
}

/* Valid until the next call. */
static struct culprit *stranger(struct tasks *tasks, uint32_t tid, bool *is_new)
{
    uint32_t number = intern_table_add(&tasks->strangers, &tid, sizeof tid);
    *is_new = number == arrlenu(tasks->stranger_culprits);
    if (*is_new)
        arrput(tasks->stranger_culprits, (struct culprit){.pid = NONE});
    return &tasks->stranger_culprits[number];
}

struct culprit tasks_culprit(struct tasks *tasks, uint32_t pid, uint32_t kernel_tid)
{
    const struct thread *thread = tasks_find_vcpu(tasks, kernel_tid);
    if (!thread && !tasks->is_namespaced)
        thread = tasks_find_thread(tasks, kernel_tid);
    const struct process *process = thread ? thread->process : tasks_find_process(tasks, pid);
    if (process && (process->guest || *process->name))
        return culprit_of(process);
    if (tasks->is_namespaced || kernel_tid == NONE)
        return (struct culprit){.pid = NONE};

    bool is_new;
    struct culprit *culprit = stranger(tasks, kernel_tid, &is_new);
    if (is_new && tasks->facts.process_of)
        tasks->facts.process_of(tasks->facts.context, kernel_tid, &culprit->pid, culprit->name);
    return *culprit;
}

/* A task runs on for a moment after its end, and perf then no longer tells whose it is. */
static void follow_end(struct tasks *tasks, const struct trace_event *event)
{
    struct thread *thread = tasks_find_thread(tasks, event->tid);
    bool is_new;
    if (thread && (thread->process->guest || *thread->process->name))
        *stranger(tasks, event->tid, &is_new) = culprit_of(thread->process);
    end_thread(tasks, thread);
}

static void set_name(struct thread *thread, const char name[TASK_NAME_BYTES])
{
    memmove(thread->name, name, TASK_NAME_BYTES - 1);
    if (thread->tid == thread->process->pid)
        memcpy(thread->process->name, thread->name, TASK_NAME_BYTES);
}

static void follow_fork(struct tasks *tasks, const struct trace_event *event)
{
    /* perf also makes up a fork, without a time, for each task that it finds running. */
    if (!event->time_ns)
        return;
    bool is_process = event->pid == event->tid;
    struct process *former = is_process ? tasks_find_process(tasks, event->pid) : NULL;
    if (former)
        tasks_supersede(tasks, former);
    end_thread(tasks, tasks_find_thread(tasks, event->tid));

    const struct thread *parent = tasks_find_thread(tasks, event->value);
    struct thread *thread = add_thread(tasks, event->pid, event->tid);
    if (thread && parent)
        set_name(thread, parent->name);
    if (thread && is_process && !*thread->name)
        set_name(thread, tasks_culprit(tasks, NONE, event->value).name);
    if (thread && is_process)
        thread->process->start_ns = event->time_ns;
}

void tasks_follow(struct tasks *tasks, const struct trace_event *event)
{
    if (event->kind == TRACE_FORK) {
        follow_fork(tasks, event);
    } else if (event->kind == TRACE_END) {
        follow_end(tasks, event);
    } else {
        struct thread *thread = tasks_thread(tasks, event);
        if (thread)
            set_name(thread, event->name);
    }
}

void tasks_note_guest(struct tasks *tasks, struct process *process, uint64_t time_ns)
{
    if (process->guest)
        return;
    SCOPED(scoped_free) char *command = text_utf8(process->name, LIMIT_TEXT_BYTES);
    SCOPED(scoped_free)
    char *name = text_format("%s-%" PRIu32, *command ? command : "pid", process->pid);
    Wire__Guest seen = WIRE__GUEST__INIT;
    seen.pid = process->pid;
    seen.start_ns = process->start_ns ? process->start_ns : time_ns;
    seen.name = name;
    const struct fold_facts *facts = &tasks->facts;
    process->guest_since_ns = time_ns;
    process->guest = message_copy(facts->guest ? facts->guest(facts->context, &seen) : &seen);
}

static void set_vcpu(struct thread *thread, uint32_t number)
{
    if (number == NONE || number == thread->vcpu)
        return;
    thread->vcpu = number;
    array_each(known, thread->vcpus)
        if (*known == number)
            return;
    if (arrlen(thread->vcpus) < LIMIT_VCPUS_OF_THREAD) {
        arrput(thread->vcpus, number);
        intern_table_add(&thread->process->vcpu_numbers, &number, sizeof number);
    }
}

static uint32_t number_from_caller(const struct tasks *tasks, const struct thread *thread)
{
    const struct fold_facts *facts = &tasks->facts;
    if (!facts->vcpu_number || thread->ended)
        return NONE;
    return facts->vcpu_number(facts->context, thread->process->pid, thread->tid);
}

void tasks_note_vcpu(struct tasks *tasks, struct thread *thread, const struct trace_event *event)
{
    set_vcpu(thread, event->vcpu);
    if (thread->is_vcpu)
        return;
    thread->is_vcpu = true;
    tasks_note_guest(tasks, thread->process, event->time_ns);
    if (thread->vcpu == NONE)
        set_vcpu(thread, number_from_caller(tasks, thread));

    struct thread *former = tasks_find_vcpu(tasks, event->kernel_tid);
    if (former)
        forget_kernel_tid(tasks, former);
    thread->kernel_tid = event->kernel_tid;
    tasks->is_namespaced |= thread->kernel_tid != thread->tid;
    if (thread->kernel_tid)
        HASH_ADD(by_kernel_tid, tasks->by_kernel_tid, kernel_tid, sizeof(uint32_t), thread);
}

void tasks_check_existence(struct tasks *tasks)
{
    const struct fold_facts *facts = &tasks->facts;
    if (!facts->thread_exists)
        return;
    array_each(thread, tasks->all)
        if (!facts->thread_exists(facts->context, (*thread)->process->pid, (*thread)->tid))
            end_thread(tasks, *thread);
}

/* As QEMU, Firecracker, cloud-hypervisor, crosvm and kvmtool name their threads. */
uint32_t fold_vcpu_of_thread_name(const char *name)
{
    static const char *const prefixes[] = {"CPU ", "fc_vcpu ", "vcpu", "crosvm_vcpu", "kvm-vcpu-"};
    for (size_t index = 0; index < LENGTH(prefixes); index++) {
        size_t length = strlen(prefixes[index]);
        if (strncmp(name, prefixes[index], length) == 0 && strspn(name + length, "0123456789"))
            return strtoul(name + length, NULL, 10);
    }
    return NONE;
}

static uint32_t free_number(struct process *process)
{
    uint32_t *number = &process->lowest_free_number;
    while (intern_table_find(&process->vcpu_numbers, number, sizeof *number) !=
           INTERN_TABLE_MISSING)
        ++*number;
    return *number;
}

static int compare_tids(const void *left, const void *right)
{
    return COMPARE((*(struct thread *const *)left)->tid, (*(struct thread *const *)right)->tid);
}

void tasks_number_vcpus(struct tasks *tasks)
{
    SCOPED(scoped_array) struct thread **nameless = NULL;
    array_each(each, tasks->all) {
        struct thread *thread = *each;
        if (!thread->is_vcpu || thread->vcpu != NONE)
            continue;
        uint32_t number = number_from_caller(tasks, thread);
        set_vcpu(thread, number != NONE ? number : fold_vcpu_of_thread_name(thread->name));
        if (thread->vcpu == NONE)
            arrput(nameless, thread);
    }
    array_sort(nameless, compare_tids);
    array_each(thread, nameless)
        set_vcpu(*thread, free_number((*thread)->process));
}

void tasks_sweep(struct tasks *tasks)
{
    forget_strangers(tasks);
    size_t kept = 0;
    array_each(each, tasks->all) {
        struct thread *thread = *each;
        bool is_known = thread->name[0] || thread->process->guest;
        if (is_known && !thread->ended && !thread->process->superseded)
            tasks->all[kept++] = thread;
        else
            free_thread(tasks, thread);
    }
    arrsetlen(tasks->all, kept);
}
