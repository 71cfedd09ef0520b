/* Each guest has an account, which holds its counters between boundaries. A boundary matches the
 * accounts with the guests, takes in the visits that have ended, and reads what is cheap and cannot
 * block. Then the guests that are due get their next visits.
 *
 * While a visit hangs, its guests keep their taps, and for a while their sizes. */
#include "agent/resources/resources.h"

#include "agent/resources/cgroup.h"
#include "agent/resources/kernel_threads.h"
#include "agent/resources/memory.h"
#include "agent/resources/visitor.h"
#include "common/base/clock.h"
#include "common/base/order.h"

static const struct schedule {
    uint32_t probes;
    uint64_t period_ns;
} schedules[VISIT_KINDS] = {
    [VISIT_TAPS] = {PROBES_NET, 30 * NS_PER_SECOND},
    [VISIT_PLACEMENT] = {PROBES_EXITS, 10 * NS_PER_SECOND},
};

/* On a larger host the periods stretch. A guest's first visit is never put off. */
enum { REVISITS_PER_SECOND = 50 };
#define SCAN_PERIOD_NS (10 * NS_PER_SECOND)
/* A round of visits that takes longer hangs. */
#define PATIENCE_NS (10 * NS_PER_SECOND)

struct account {
    uint32_t pid;
    uint64_t start_ns;
    const struct guest *guest;
    bool is_running;
    struct process_status status; /* if it is running */
    uint64_t due_ns[VISIT_KINDS]; /* zero for at once */
    struct threads threads;
    struct network network;
    struct memory memory;
};

struct resources {
    struct account *accounts; /* in the order of their pids */
    bool has_statistics;
    struct vcpu_timer timer;
    struct kernel_thread *processes;
    uint64_t scan_ns;
    struct visitor visitors[VISIT_KINDS];
    uint64_t round_ns[VISIT_KINDS]; /* when the last round began */
    uint64_t boundary_ns;           /* the last, as a process's start; the highest at first */
    uint64_t host_stall_ns;
};

struct resources *resources_new(void)
{
    struct resources *resources = NEW(struct resources);
    resources->has_statistics = threads_have_statistics();
    resources->boundary_ns = UINT64_MAX;
    return resources;
}

void resources_use_timer(struct resources *resources, struct vcpu_timer timer)
{
    resources->timer = timer;
}

static void account_clear(struct account *account)
{
    threads_clear(&account->threads);
    network_clear(&account->network);
    placement_clear(&account->memory.placement);
}

void resources_free(struct resources *resources)
{
    if (!resources)
        return;
    array_each(account, resources->accounts)
        account_clear(account);
    arrfree(resources->accounts);
    arrfree(resources->processes);
    for (enum visit_kind kind = 0; kind < VISIT_KINDS; kind++)
        visitor_clear(&resources->visitors[kind]);
    free(resources);
}

/* It takes accounts, and pids alone. */
static int compare_pids(const void *left, const void *right)
{
    return COMPARE(*(const uint32_t *)left, *(const uint32_t *)right);
}

static struct account *find_account(const struct resources *resources, uint32_t pid)
{
    return resources->accounts ? bsearch(&pid, resources->accounts, arrlenu(resources->accounts),
                                         sizeof(struct account), compare_pids)
                               : NULL;
}

/* Returns whether any guest is new. */
static bool match_accounts(struct resources *resources, const struct guests *guests)
{
    array_each(account, resources->accounts)
        account->guest = NULL;
    SCOPED(scoped_array) const struct guest **current = guests_current(guests);
    SCOPED(scoped_array) struct account *added = NULL;
    array_each(guest, current) {
        const Wire__Guest *facts = &(*guest)->facts;
        struct account *account = find_account(resources, facts->pid);
        if (account && account->start_ns == facts->start_ns)
            account->guest = *guest;
        else
            arrput(added, ((struct account){facts->pid, facts->start_ns, .guest = *guest}));
    }

    size_t kept = 0;
    array_each(account, resources->accounts)
        if (account->guest)
            resources->accounts[kept++] = *account;
        else
            account_clear(account);
    arrsetlen(resources->accounts, kept);
    array_each(account, added)
        arrput(resources->accounts, *account);
    if (added)
        array_sort(resources->accounts, compare_pids);
    return added;
}

static void find_kernel_threads(struct resources *resources)
{
    kernel_threads_scan(&resources->processes);
    array_each(thread, resources->processes) {
        struct account *account = thread->owner ? find_account(resources, thread->owner) : NULL;
        if (account && account->guest->in_proc)
            threads_add_kernel_thread(&account->threads, thread->id, thread->role,
                                      thread->start_ns >= resources->boundary_ns);
    }
}

static void find_shared_cgroups(struct resources *resources)
{
    SCOPED(intern_table_clear) struct intern_table cgroups = {0};
    SCOPED(scoped_array) struct memory **firsts = NULL;
    array_each(account, resources->accounts) {
        struct memory *memory = &account->memory;
        memory->shares_cgroup = false;
        if (!memory->placement.cgroup)
            continue;
        uint32_t number = intern_table_add_text(&cgroups, memory->placement.cgroup);
        if (number >= arrlenu(firsts))
            arrput(firsts, memory);
        else
            memory->shares_cgroup = firsts[number]->shares_cgroup = true;
    }
}

/* What was found of a guest that is no longer running may be partial, or another process's. */
static bool take_visits(struct resources *resources, enum visit_kind kind)
{
    SCOPED(visits_free) struct visit *visits = visitor_take(&resources->visitors[kind]);
    array_each(visit, visits) {
        struct account *account = find_account(resources, visit->pid);
        if (!account || account->start_ns != visit->start_ns || !account->is_running)
            continue;
        if (kind == VISIT_TAPS)
            network_update(&account->network, &visit->network);
        else
            memory_update(&account->memory, &visit->placement);
    }
    return visits;
}

static bool hangs(const struct resources *resources, enum visit_kind kind, uint64_t now_ns)
{
    return resources->visitors[kind].is_under_way &&
           now_ns - resources->round_ns[kind] > PATIENCE_NS;
}

static void note_tuning(const struct resources *resources, struct guests *guests,
                        struct builder *builder)
{
    array_each(account, resources->accounts) {
        const struct placement *placement = &account->memory.placement;
        bool is_own = !account->memory.shares_cgroup;
        if (placement->is_known &&
            guests_note_limits(guests, account->guest, placement->pinned_cpus ?: "",
                               is_own ? placement->cpu_weight : 0,
                               is_own ? placement->cpu_quota_millicores : 0))
            builder_restate_guest(builder, &account->guest->facts);
    }
}

/* A process that has ended and was not reaped yet shows no memory. */
static void read_statuses(struct resources *resources)
{
    array_each(account, resources->accounts)
        account->is_running = account->guest->in_proc &&
                              process_read_status(account->pid, &account->status) &&
                              account->status.start_ns == account->guest->process.start_ns &&
                              account->status.resident_bytes;
}

static struct subject subject_of(const struct resources *resources, const struct account *account,
                                 struct builder *builder, uint64_t length_ns)
{
    const struct guest *guest = account->guest;
    return (struct subject){guest,
                            builder,
                            builder_guest(builder, &guest->facts),
                            account->is_running,
                            guest->process.start_ns >= resources->boundary_ns,
                            length_ns,
                            resources->timer};
}

uint32_t resources_collect(struct resources *resources, struct guests *guests,
                           struct builder *builder, uint32_t probes, uint64_t length_ns)
{
    uint64_t now_ns = clock_monotonic_ns();
    uint64_t boundary_ns = process_round_start(process_clock_ns());
    bool has_new = match_accounts(resources, guests);
    if (probes & PROBES_THREADS &&
        (has_new || !resources->scan_ns || now_ns - resources->scan_ns >= SCAN_PERIOD_NS)) {
        resources->scan_ns = now_ns;
        find_kernel_threads(resources);
    }
    read_statuses(resources);
    take_visits(resources, VISIT_TAPS);
    if (take_visits(resources, VISIT_PLACEMENT)) {
        find_shared_cgroups(resources);
        note_tuning(resources, guests, builder);
    }

    uint64_t former_stall_ns = resources->host_stall_ns;
    bool has_stalled = !cgroup_read_stall("/proc/pressure/memory", &resources->host_stall_ns) ||
                       resources->host_stall_ns != former_stall_ns;
    SCOPED(interface_table_clear) struct interface_table interfaces = {0};
    array_each(account, resources->accounts) {
        struct subject subject = subject_of(resources, account, builder, length_ns);
        account->memory.placement.is_known &= !hangs(resources, VISIT_PLACEMENT, now_ns);
        if (!memory_collect(&account->memory, &subject, &account->status))
            account->due_ns[VISIT_PLACEMENT] = now_ns;
        if (probes & PROBES_THREADS) {
            if (resources->has_statistics)
                threads_collect(&account->threads, &subject);
            else
                subject_unmeasured(&subject, EVENT_THREAD, "no schedstat");
            memory_collect_stall(&account->memory, &subject, has_stalled);
        }
        if (!account->network.is_known && hangs(resources, VISIT_TAPS, now_ns))
            subject_unmeasured(&subject, EVENT_NET, "the search for taps hangs");
        else if (probes & PROBES_NET && !network_collect(&account->network, &subject, &interfaces))
            account->due_ns[VISIT_TAPS] = 0;
    }
    resources->boundary_ns = boundary_ns;
    return probes & (PROBES_THREADS | PROBES_NET);
}

struct turn {
    uint64_t due_ns;
    struct account *account;
};

static int compare_turns(const void *left, const void *right)
{
    return COMPARE(((const struct turn *)left)->due_ns, ((const struct turn *)right)->due_ns);
}

static struct visit visit_of(const struct account *account)
{
    struct visit visit = {account->pid, .start_ns = account->start_ns,
                          .memory_bytes = account->guest->memory_bytes};
    array_each(id, account->guest->vcpu_threads)
        arrput(visit.vcpu_threads, *id);
    return visit;
}

/* Those that have waited longest come first. */
static void start_round(struct resources *resources, enum visit_kind kind, uint64_t now_ns)
{
    SCOPED(scoped_array) struct turn *turns = NULL;
    array_each(account, resources->accounts)
        if (account->is_running && account->due_ns[kind] <= now_ns)
            arrput(turns, ((struct turn){account->due_ns[kind], account}));
    if (!turns)
        return;
    array_sort(turns, compare_turns);
    uint64_t revisits =
        (now_ns - resources->round_ns[kind]) / (NS_PER_SECOND / REVISITS_PER_SECOND) + 1;
    struct visit *visits = NULL;
    array_each(turn, turns) {
        if (turn->due_ns && !revisits--)
            break;
        turn->account->due_ns[kind] = now_ns + schedules[kind].period_ns;
        arrput(visits, visit_of(turn->account));
    }
    resources->round_ns[kind] = now_ns;
    visitor_start(&resources->visitors[kind], kind, visits);
}

void resources_visit(struct resources *resources, uint32_t probes)
{
    for (enum visit_kind kind = 0; kind < VISIT_KINDS; kind++)
        if (probes & schedules[kind].probes && !resources->visitors[kind].is_under_way)
            start_round(resources, kind, clock_monotonic_ns());
}
