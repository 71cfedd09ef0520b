/* A process's CPU clock is cheap to read, and keeps the time of threads that have ended. A thread's
 * schedstat costs ten times as much. So threads are read only until they explain the clock's
 * advance: first those that ran the last time, then the others, then any that are new. What is
 * left then was spent by threads that have ended, and counts as `other`.
 *
 * The kernel adds a wait when the thread gets a CPU, so a thread that did not run has none to add.
 * No descriptor is kept, since each would hold a page of the kernel's memory. */
#include "agent/resources/threads.h"

#include <fnmatch.h>
#include <string.h>

#include "agent/guests/process.h"
#include "common/base/file.h"
#include "common/base/order.h"

static const char *const role_names[ROLE_COUNT] = {
    [ROLE_VCPU] = "vcpu",     [ROLE_MAIN] = "main",   [ROLE_IO] = "io",
    [ROLE_WORKER] = "worker", [ROLE_VHOST] = "vhost", [ROLE_MIGRATION] = "migration",
    [ROLE_OTHER] = "other",
};

/* The first pattern that fits a thread's name counts. */
static const struct naming {
    enum role role;
    const char *patterns[8];
} namings[] = {
    {ROLE_OTHER, {"IO mon_iothread"}},
    /* QEMU, io_uring's poller, cloud-hypervisor, and crosvm or kvmtool */
    {ROLE_IO, {"IO *", "iou-sqp-*", "*_q[0-9]*", "*_qp[0-9]*", "virtio[-_]*", "v_net*"}},
    /* QEMU, io_uring and librbd */
    {ROLE_WORKER, {"worker", "iou-wrk-*", "msgr-worker-*", "tp_librbd", "io_context_pool"}},
    {ROLE_VHOST, {"vhost-[0-9]*"}},
    {ROLE_MIGRATION,
     {"live_migration", "mig/*", "multifd*", "return path", "postcopy/*", "*compress"}},
};

/* A new thread has its creator's name until it sets its own. */
enum { NAME_READINGS = 2 };

struct thread_account {
    uint32_t id;
    enum role role;
    uint8_t name_readings;
    bool has_run; /* before its last reading */
    bool is_read; /* at this boundary */
    bool is_gone;
    struct thread_times times;
};

struct reading {
    struct threads *threads;
    const struct guest *guest;
    struct vcpu_timer timer;
    struct thread_times roles[ROLE_COUNT];
};

static bool read_times(uint32_t pid, uint32_t id, struct thread_times *times)
{
    SCOPED(scoped_free) char *text = file_text("/proc/%u/task/%u/schedstat", pid, id);
    if (!text)
        return false;
    char *rest;
    times->cpu_ns = strtoull(text, &rest, 10);
    times->wait_ns = strtoull(rest, NULL, 10);
    return true;
}

/* Without them the file is missing, or all zeros. */
bool threads_have_statistics(void)
{
    SCOPED(scoped_free) char *text = file_text("/proc/self/schedstat");
    return text && text[strspn(text, "0 ")];
}

static enum role role_of_name(const char *name)
{
    for (const struct naming *row = namings; row < namings + LENGTH(namings); row++)
        for (const char *const *pattern = row->patterns; *pattern; pattern++)
            if (fnmatch(*pattern, name, 0) == 0)
                return row->role;
    return ROLE_OTHER;
}

static void find_role(struct thread_account *thread, const struct guest *guest)
{
    if (thread->role == ROLE_VCPU)
        return;
    array_each(id, guest->vcpu_threads)
        if (*id == thread->id) {
            thread->role = ROLE_VCPU;
            return;
        }
    if (thread->role == ROLE_MAIN || thread->name_readings == NAME_READINGS)
        return;
    thread->name_readings++;
    SCOPED(scoped_free)
    char *name = file_text("/proc/%u/task/%u/comm", guest->facts.pid, thread->id);
    if (name)
        thread->role = role_of_name(name);
}

/* Returns what it has added since its last reading. One whose times fall has lost its id to
 * another thread. */
static struct thread_times advance(struct thread_account *thread, uint32_t pid,
                                   struct vcpu_timer timer)
{
    struct thread_times before = thread->times;
    bool is_timed = thread->role == ROLE_VCPU && timer.read &&
                    timer.read(timer.context, pid, thread->id, &thread->times);
    thread->is_gone = !(is_timed || read_times(pid, thread->id, &thread->times)) ||
                      thread->times.cpu_ns < before.cpu_ns ||
                      thread->times.wait_ns < before.wait_ns;
    if (thread->is_gone)
        return (struct thread_times){0};
    return (struct thread_times){thread->times.cpu_ns - before.cpu_ns,
                                 thread->times.wait_ns - before.wait_ns};
}

static void add_times(struct thread_times *sum, struct thread_times added)
{
    sum->cpu_ns += added.cpu_ns;
    sum->wait_ns += added.wait_ns;
}

static void read_until_explained(struct reading *reading, bool only_busy)
{
    struct threads *threads = reading->threads;
    array_each(thread, threads->own) {
        if (threads->unexplained_ns <= 0)
            return;
        if (thread->is_read || (only_busy && !thread->has_run))
            continue;
        struct thread_times added = advance(thread, reading->guest->facts.pid, reading->timer);
        thread->is_read = true;
        thread->has_run = added.cpu_ns;
        if (thread->has_run)
            find_role(thread, reading->guest);
        add_times(&reading->roles[thread->role], added);
        threads->unexplained_ns -= (int64_t)added.cpu_ns;
    }
}

static int compare_ids(const void *left, const void *right)
{
    return COMPARE(((const struct thread_account *)left)->id,
                   ((const struct thread_account *)right)->id);
}

/* Keeps them in the order of their ids. */
static void add_new(struct threads *threads, uint32_t pid)
{
    SCOPED(scoped_array) uint32_t *ids = process_list_numbers("/proc/%u/task", pid);
    size_t known = arrlenu(threads->own);
    array_each(id, ids) {
        struct thread_account thread = {*id, .role = *id == pid ? ROLE_MAIN : ROLE_OTHER};
        if (!known || !bsearch(&thread, threads->own, known, sizeof thread, compare_ids))
            arrput(threads->own, thread);
    }
    if (arrlenu(threads->own) > known)
        array_sort(threads->own, compare_ids);
}

/* Also readies the others for the next boundary. */
static void drop_gone(struct thread_account *accounts)
{
    size_t kept = 0;
    array_each(thread, accounts) {
        thread->is_read = false;
        if (!thread->is_gone)
            accounts[kept++] = *thread;
    }
    if (accounts)
        arrsetlen(accounts, kept);
}

static void read_own(struct reading *reading)
{
    struct threads *threads = reading->threads;
    read_until_explained(reading, true);
    read_until_explained(reading, false);
    if (threads->unexplained_ns > 0) {
        add_new(threads, reading->guest->facts.pid);
        read_until_explained(reading, false);
    }
    if (threads->unexplained_ns > 0) {
        reading->roles[ROLE_OTHER].cpu_ns += threads->unexplained_ns;
        threads->unexplained_ns = 0;
    }
    drop_gone(threads->own);
}

/* Returns their time on a CPU. */
static uint64_t read_kernel_threads(struct reading *reading)
{
    uint64_t cpu_ns = 0;
    array_each(thread, reading->threads->kernel) {
        uint64_t clock_ns;
        if (process_read_cpu_clock(thread->id, &clock_ns) && clock_ns == thread->times.cpu_ns)
            continue;
        struct thread_times added = advance(thread, thread->id, reading->timer);
        add_times(&reading->roles[thread->role], added);
        cpu_ns += added.cpu_ns;
    }
    drop_gone(reading->threads->kernel);
    return cpu_ns;
}

void threads_add_kernel_thread(struct threads *threads, uint32_t id, enum role role, bool is_young)
{
    array_each(thread, threads->kernel)
        if (thread->id == id)
            return;
    struct thread_account thread = {id, .role = role};
    if (is_young || read_times(id, id, &thread.times))
        arrput(threads->kernel, thread);
}

/* What an older process has spent so far belongs to no interval. */
static void start_from(struct threads *threads, uint32_t pid, uint64_t clock_ns)
{
    threads->clock_ns = clock_ns;
    add_new(threads, pid);
    array_each(thread, threads->own)
        advance(thread, pid, (struct vcpu_timer){0});
    drop_gone(threads->own);
}

void threads_collect(struct threads *threads, const struct subject *subject)
{
    uint32_t pid = subject->guest->facts.pid;
    uint64_t clock_ns;
    if (!subject->is_running || !process_read_cpu_clock(pid, &clock_ns)) {
        subject_unmeasured(subject, EVENT_THREAD,
                           threads->is_started ? NULL : subject_absence(subject));
        return;
    }
    bool has_past = !threads->is_started && !subject->is_young;
    threads->is_started = true;
    if (has_past || clock_ns < threads->clock_ns) {
        start_from(threads, pid, clock_ns);
        subject_unmeasured(subject, EVENT_THREAD, NULL);
        return;
    }

    struct reading reading = {threads, subject->guest, .timer = subject->timer};
    uint64_t cpu_ns = clock_ns - threads->clock_ns;
    threads->clock_ns = clock_ns;
    threads->unexplained_ns += (int64_t)cpu_ns;
    read_own(&reading);
    cpu_ns += read_kernel_threads(&reading);

    subject_time_gauge(subject, GAUGE_GUEST_CPU_NS, cpu_ns, &threads->rest_ns);
    for (enum role role = 0; role < ROLE_COUNT; role++) {
        struct thread_times times = reading.roles[role];
        if (!times.cpu_ns && !times.wait_ns)
            continue;
        struct measure *measure = subject_row(subject, EVENT_THREAD, role_names[role], CLASS_NONE);
        measure->cpu_ns = times.cpu_ns;
        measure->time_ns = times.cpu_ns + times.wait_ns;
    }
}

void threads_clear(struct threads *threads)
{
    arrfree(threads->own);
    arrfree(threads->kernel);
}
