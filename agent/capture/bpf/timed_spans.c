/* The sleeps and hostwork probe sets: the agent's side of agent/bpf/timed_spans.h. */
#include <bpf/bpf.h>
#include <unistd.h>

#include "agent/capture/bpf/extension.h"
#include "agent/capture/bpf/timed_span_rows.h"
#include "common/base/clock.h"

#include "agent/bpf/hostwork.skel.h"
#include "agent/bpf/sleeps.skel.h"

enum { INTERNED_KEYS = 2048, TALLIES_PER_VCPU = 32, WRITER_TRIES = 2000, WRITER_TRY_US = 500 };

struct plan {
    const char *const *probes; /* programs in the order of attachment, and then NULL */
    const char *search;        /* a task iterator to run whenever there are new guests, or NULL */
    uint32_t tallies;          /* the room in one interval */
    uint32_t open_timed_spans;
};

struct timed_span_probes {
    const struct capture_context *context;
    struct programs programs;
    struct timed_span_control *control;
    struct bpf_link *charge;
    struct bpf_link *search;
    struct timed_span_control reported; /* the counters, as of the last boundary */
    uint64_t misses;
};

static void declare_loss(const struct timed_span_probes *timed_spans, uint64_t count)
{
    builder_gap(timed_spans->context->builder, WIRE__GAP__KIND__LOST_EVENTS, count);
}

/* Guests that the search itself marks have threads that it has already passed. */
static void search(struct timed_span_probes *timed_spans)
{
    for (int pass = 0; timed_spans->search && pass < 2; pass++) {
        uint64_t marked = __atomic_load_n(&timed_spans->control->guests_marked, __ATOMIC_SEQ_CST);
        if (marked == timed_spans->reported.guests_marked)
            return;
        if (program_iterate(timed_spans->search))
            timed_spans->reported.guests_marked = marked;
        else
            declare_loss(timed_spans, 1);
    }
}

static bool start(struct timed_span_probes *timed_spans, struct plan plan, struct error *error)
{
    struct programs *programs = &timed_spans->programs;
    timed_spans->control->boundary_ns = clock_monotonic_ns();
    timed_spans->control->guests_marked = 1;
    programs_resize(programs, "tallies_0", plan.tallies);
    programs_resize(programs, "tallies_1", plan.tallies);
    programs_resize(programs, "open_timed_spans", plan.open_timed_spans);
    programs_resize(programs, "interned_keys", lru_map_size(INTERNED_KEYS));
    programs_resize(programs, "guests",
                    lru_map_size(4 * timed_spans->context->settings->max_vcpus));
    if (bpf_object__load_skeleton(programs->skeleton) != 0)
        return programs_fail(error);
    if (programs_attach(programs, plan.probes, error))
        timed_spans->charge = programs_link(programs, "charge_open", "open_timed_spans", error);
    if (timed_spans->charge && plan.search)
        timed_spans->search = programs_link(programs, plan.search, NULL, error);
    if (!timed_spans->charge || (plan.search && !timed_spans->search))
        return false;
    search(timed_spans);
    return true;
}

static void close_probes(void *state)
{
    programs_clear(&((struct timed_span_probes *)state)->programs);
    free(state);
}

static void *open_probes(const struct capture_context *context, struct programs programs,
                         struct plan plan, struct error *error)
{
    struct timed_span_probes *timed_spans = NEW(struct timed_span_probes);
    *timed_spans = (struct timed_span_probes){context, programs, .control = programs.control};
    if (start(timed_spans, plan, error))
        return timed_spans;
    close_probes(timed_spans);
    return NULL;
}

static void *open_sleeps(const struct capture_context *context, struct error *error)
{
    /* Room is by vCPU, and so also has to do for the threads that a VMM has besides. */
    enum { THREADS_PER_VCPU = 32 };
    /* No process is a guest until the last one runs, so no sleep is seen in part. */
    static const char *const probes[] = {"wake", "switch_out", "mark_vcpu", NULL};
    struct sleeps_bpf *skeleton = sleeps_bpf__open();
    if (!programs_are_open(skeleton, error))
        return NULL;
    uint32_t vcpus = context->settings->max_vcpus;
    struct plan plan = {probes, "find_sleepers", TALLIES_PER_VCPU * vcpus,
                        THREADS_PER_VCPU * vcpus};
    return open_probes(context, PROGRAMS_OF(skeleton), plan, error);
}

static void *open_hostwork(const struct capture_context *context, struct error *error)
{
    enum { TALLIES_PER_CPU = 256, WAITING_ITEMS = 65536 };
    enum { RUNNING_ITEMS = 8192, RUNNING_ITEMS_PER_CPU = 16 };
    /* Whatever ends a timed span comes before what begins one. */
    static const char *const probes[] = {
        "mark_vcpu",      "handler_ends", "handler_begins", "softirq_ends",   "softirq_begins",
        "softirq_raised", "work_ends",    "work_begins",    "work_activated", NULL};
    struct hostwork_bpf *skeleton = hostwork_bpf__open();
    if (!programs_are_open(skeleton, error))
        return NULL;
    uint32_t cpus = libbpf_num_possible_cpus();
    uint32_t tallies = TALLIES_PER_VCPU * context->settings->max_vcpus + TALLIES_PER_CPU * cpus;
    bpf_map__set_max_entries(skeleton->maps.activations, lru_map_size(WAITING_ITEMS));
    struct plan plan = {probes, NULL, tallies, RUNNING_ITEMS + RUNNING_ITEMS_PER_CPU * cpus};
    return open_probes(context, PROGRAMS_OF(skeleton), plan, error);
}

/* The probes learn of a guest when it runs. One that is paused has to be pointed out. */
static void mark_guests(struct timed_span_probes *timed_spans, struct boundary boundary)
{
    int table = programs_map(&timed_spans->programs, "guests");
    SCOPED(scoped_array) const struct guest **guests = guests_current(timed_spans->context->guests);
    array_each(guest, guests) {
        struct guest_key key = {(*guest)->facts.pid, 0, (*guest)->facts.start_ns / START_TICK_NS};
        uint64_t since_ns;
        if (bpf_map_lookup_elem(table, &key, &since_ns) != 0 &&
            bpf_map_update_elem(table, &key, &boundary.now_ns, BPF_NOEXIST) == 0)
            __atomic_fetch_add(&timed_spans->control->guests_marked, 1, __ATOMIC_SEQ_CST);
    }
}

/* The kernel skips a program that would interrupt itself, and the event may have ended a timed
 * span. */
static void check_misses(struct timed_span_probes *timed_spans, struct boundary boundary)
{
    uint64_t misses = programs_misses(timed_spans->programs.object);
    if (misses <= timed_spans->misses)
        return;
    declare_loss(timed_spans, misses - timed_spans->misses);
    timed_spans->misses = misses;
    timed_spans->control->trusted_since_ns = boundary.now_ns;
}

/* A CPU that is once seen without a writer uses the other table from then on. A probe takes
 * nanoseconds, unless this host is itself a guest and has lost the CPU. */
static bool await_writers(const struct timed_span_probes *timed_spans)
{
    size_t cpus = libbpf_num_possible_cpus();
    SCOPED(scoped_free) uint64_t *writers = memory_zeroed(cpus, sizeof *writers);
    uint32_t only = 0;
    size_t cpu = 0;
    for (int attempt = 0; attempt < WRITER_TRIES; attempt++) {
        if (bpf_map_lookup_elem(programs_map(&timed_spans->programs, "writers"), &only, writers) !=
            0)
            return false;
        while (cpu < cpus && !writers[cpu])
            cpu++;
        if (cpu == cpus)
            return true;
        usleep(WRITER_TRY_US);
    }
    return false;
}

static uint64_t growth(const __u64 *counter, __u64 *reported)
{
    uint64_t before = *reported;
    *reported = __atomic_load_n(counter, __ATOMIC_RELAXED);
    return *reported - before;
}

static void collect(void *state, struct vcpus *vcpus, struct boundary boundary)
{
    struct timed_span_probes *timed_spans = state;
    struct timed_span_control *control = timed_spans->control;
    mark_guests(timed_spans, boundary);
    search(timed_spans);
    check_misses(timed_spans, boundary);
    __atomic_store_n(&control->boundary_ns, boundary.now_ns, __ATOMIC_SEQ_CST);
    declare_loss(timed_spans, !program_iterate(timed_spans->charge));

    uint64_t table = __atomic_fetch_xor(&control->table, 1, __ATOMIC_SEQ_CST);
    declare_loss(timed_spans, !await_writers(timed_spans));
    vcpus_find_new(vcpus);
    timed_span_rows_add(timed_spans->context->builder, &timed_spans->programs, vcpus,
                        programs_map(&timed_spans->programs, table ? "tallies_1" : "tallies_0"));
    declare_loss(timed_spans, growth(&control->found_late, &timed_spans->reported.found_late));
    builder_gap(timed_spans->context->builder, WIRE__GAP__KIND__TABLE_FULL,
                growth(&control->without_room, &timed_spans->reported.without_room));
}

const struct extension sleeps_extension = {PROBES_SLEEPS, open_sleeps, collect, close_probes};
const struct extension hostwork_extension = {PROBES_HOSTWORK, open_hostwork, collect, close_probes};
