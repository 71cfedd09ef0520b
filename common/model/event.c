#include "common/model/event.h"

#include <string.h>
#include <strings.h>

#include "common/base/memory.h"
#include "common/base/text.h"

enum {
    TIMED = PROBES_TIMING,
    CPU_TIMED = PROBES_TIMING | PROBES_SWITCHES,
};

#define PROBE_SET(name, set, needs)                                                                \
    {                                                                                              \
        name, "the probe set `" name "` was off", set, needs                                       \
    }

static const struct probe_row {
    const char *name;
    const char *off_text;
    uint32_t set;
    uint32_t needs;
} probe_rows[] = {
    PROBE_SET("exits", PROBES_EXITS, 0),
    PROBE_SET("timing", PROBES_TIMING, PROBES_EXITS),
    PROBE_SET("io", PROBES_IO, PROBES_EXITS),
    PROBE_SET("sched", PROBES_SCHED, PROBES_EXITS | CPU_TIMED),
    PROBE_SET("tracepoints", PROBES_TRACEPOINTS, PROBES_EXITS | PROBES_IO),
    PROBE_SET("sleeps", PROBES_SLEEPS, PROBES_EXITS),
    PROBE_SET("hostwork", PROBES_HOSTWORK, PROBES_EXITS),
    PROBE_SET("threads", PROBES_THREADS, PROBES_EXITS),
    PROBE_SET("disk", PROBES_DISK, PROBES_EXITS),
    PROBE_SET("block", PROBES_BLOCK, PROBES_EXITS),
    PROBE_SET("net", PROBES_NET, PROBES_EXITS),
    PROBE_SET("life", PROBES_LIFE, PROBES_EXITS | PROBES_SCHED | CPU_TIMED),
};

_Static_assert(EVENT_COUNT <= 32, "a set of events is a uint32_t");

const struct event_kind event_kinds[EVENT_COUNT] = {
    [EVENT_VMEXIT] = {"vmexit", "exits, by reason", PROBES_EXITS, TIMED, CPU_TIMED,
                      .has_timeline = true, .is_summarized = true, .pulse_counts = PULSE_BY_VCPU,
                      .pulse_times = PULSE_BY_GUEST},
    [EVENT_MMIO] = {"mmio", "MMIO accesses, by address", PROBES_IO, TIMED, .is_access = true,
                    .pulse_counts = PULSE_BY_GUEST, .kept_keys = 8},
    [EVENT_IOPORT] = {"ioport", "port accesses, by port", PROBES_IO, TIMED, .is_access = true,
                      .pulse_counts = PULSE_BY_GUEST, .kept_keys = 8},
    [EVENT_MSR] = {"msr", "MSR accesses, by register", PROBES_IO, TIMED, .is_access = true,
                   .pulse_counts = PULSE_BY_GUEST, .kept_keys = 8},
    [EVENT_USERSPACE] = {"userspace", "exits that reach the VMM", PROBES_IO, TIMED,
                         .pulse_counts = PULSE_BY_GUEST},
    [EVENT_TRACEPOINT] = {"tracepoint", "every kvm tracepoint", .counted_by = PROBES_TRACEPOINTS},
    [EVENT_STATE] = {"state", "where each vCPU's time went", PROBES_SCHED, PROBES_SCHED,
                     .has_only_time = true, .pulse_counts = PULSE_BY_VCPU,
                     .pulse_times = PULSE_BY_VCPU, .vcpus_until = TIER_MINUTE,
                     .is_summarized = true},
    [EVENT_WAIT] = {"wait", "run-queue wait, by what ran instead", PROBES_SCHED, PROBES_SCHED,
                    .is_delay = true, .names_host_tasks = true, .has_timeline = true,
                    .kept_keys = 5},
    [EVENT_SLEEP] = {"sleep", "sleeps, by kernel call chain", PROBES_SLEEPS, PROBES_SLEEPS,
                     .is_delay = true, .kept_keys = 8},
    [EVENT_IRQ] = {"irq", "interrupt handlers", PROBES_HOSTWORK, PROBES_HOSTWORK, PROBES_HOSTWORK,
                   .is_delay = true, .has_cpus = true, .names_host_tasks = true,
                   .has_timeline = true},
    [EVENT_SOFTIRQ] = {"softirq", "softirqs", PROBES_HOSTWORK, PROBES_HOSTWORK, PROBES_HOSTWORK,
                       .is_delay = true, .has_cpus = true, .names_host_tasks = true,
                       .has_timeline = true},
    [EVENT_WORKQUEUE] = {"workqueue", "work items", PROBES_HOSTWORK, PROBES_HOSTWORK,
                         .is_delay = true, .has_cpus = true, .names_host_tasks = true,
                         .has_timeline = true},
    [EVENT_THREAD] = {"thread", "time of the guest's threads, by role", PROBES_THREADS,
                      PROBES_THREADS, PROBES_THREADS, .has_only_time = true, .has_waiting = true},
    [EVENT_DISK] = {"disk", "requests as the guest sees them, by disk", PROBES_DISK, PROBES_DISK,
                    .moves_bytes = true, .has_requests = true, .keeps_histograms = true},
    [EVENT_BLOCK] = {"block", "its requests to the host's devices, by device", PROBES_BLOCK,
                     PROBES_BLOCK, .moves_bytes = true, .has_requests = true,
                     .keeps_histograms = true},
    [EVENT_NET] = {"net", "packets, by interface", PROBES_NET, .moves_bytes = true,
                   .may_drop = true},
    [EVENT_LIFE] = {"life", "starts, pauses, migrations and ends", PROBES_LIFE, PROBES_LIFE,
                    .pulse_counts = PULSE_BY_GUEST, .pulse_times = PULSE_BY_GUEST},
};

const struct gauge_row gauge_kinds[GAUGE_COUNT] = {
    [GAUGE_CPU_BUSY_NS] = {"cpu_busy_ns", .is_time = true},
    [GAUGE_MEMORY_AVAILABLE_BYTES] = {"memory_available_bytes", .is_level = true},
    [GAUGE_CPU_PRESSURE_NS] = {"cpu_pressure_ns", .is_time = true, .is_averaged = true},
    [GAUGE_MEMORY_PRESSURE_NS] = {"memory_pressure_ns", .is_time = true, .is_averaged = true},
    [GAUGE_IO_PRESSURE_NS] = {"io_pressure_ns", .is_time = true, .is_averaged = true},
    [GAUGE_MEMORY_BYTES] = {"memory_bytes", .is_of_guest = true, .is_level = true},
    [GAUGE_RESIDENT_BYTES] = {"resident_bytes", .is_of_guest = true, .is_level = true},
    [GAUGE_MAJOR_FAULTS] = {"major_faults", .is_of_guest = true},
    [GAUGE_IDLE_HUGE_PAGE_BYTES] = {"idle_huge_page_bytes", .is_level = true},
    [GAUGE_GUEST_CPU_NS] = {"guest_cpu_ns", .is_of_guest = true, .is_time = true,
                            .probes = PROBES_THREADS},
    [GAUGE_SWAPPED_BYTES] = {"swapped_bytes", .is_of_guest = true, .is_level = true},
    [GAUGE_MEMORY_STALL_NS] = {"memory_stall_ns", .is_of_guest = true, .is_time = true,
                               .probes = PROBES_THREADS},
    [GAUGE_REMOTE_BYTES] = {"remote_bytes", .is_of_guest = true, .is_level = true},
    [GAUGE_HUGE_BYTES] = {"huge_bytes", .is_of_guest = true, .is_level = true},
    [GAUGE_BALLOON_BYTES] = {"balloon_bytes", .is_of_guest = true, .is_level = true},
};

const struct class_kind class_kinds[CLASS_COUNT] = {
    [CLASS_NONE] = {.name = ""},
    [CLASS_OTHER] = {"other", .is_of_exits = true},
    [CLASS_HALT] = {"halt", .is_of_exits = true},
    [CLASS_PORT_IO] = {"ioport", .is_of_exits = true},
    [CLASS_MMIO] = {"mmio", .is_of_exits = true},
    [CLASS_MEMORY_FAULT] = {"memory-fault", .is_of_exits = true},
    [CLASS_MSR] = {"msr", .is_of_exits = true},
    [CLASS_INTERRUPT] = {"interrupt", .is_of_exits = true},
    [CLASS_SPIN] = {"spin", .is_of_exits = true},
    [CLASS_HYPERCALL] = {"hypercall", .is_of_exits = true},
    [CLASS_CPUID] = {"cpuid", .is_of_exits = true},
    [CLASS_APIC] = {"apic", .is_of_exits = true},
    [CLASS_REGISTER] = {"register", .is_of_exits = true},
    [CLASS_EXCEPTION] = {"exception", .is_of_exits = true},
    [CLASS_INSTRUCTION] = {"instruction", .is_of_exits = true},
    [CLASS_NESTED] = {"nested", .is_of_exits = true},
    [CLASS_FAILURE] = {"failure", .is_of_exits = true},
    [CLASS_SLEEP] = {.name = "sleep"},
    [CLASS_BLOCK] = {.name = "block"},
    [CLASS_IO_WAIT] = {.name = "iowait"},
    [CLASS_LATENCY] = {.name = "latency"},
    [CLASS_READ] = {.name = "read"},
    [CLASS_WRITE] = {.name = "write"},
    [CLASS_FLUSH] = {.name = "flush"},
    [CLASS_RECEIVE] = {.name = "receive"},
    [CLASS_TRANSMIT] = {.name = "transmit"},
    [CLASS_READ_BYTES] = {"read-bytes", .side = SIDE_BYTES, .beside = CLASS_READ},
    [CLASS_WRITE_BYTES] = {"write-bytes", .side = SIDE_BYTES, .beside = CLASS_WRITE},
    [CLASS_READ_QUEUE] = {"read-queue", .side = SIDE_QUEUE, .beside = CLASS_READ},
    [CLASS_WRITE_QUEUE] = {"write-queue", .side = SIDE_QUEUE, .beside = CLASS_WRITE},
    [CLASS_FLUSH_QUEUE] = {"flush-queue", .side = SIDE_QUEUE, .beside = CLASS_FLUSH},
    [CLASS_RECEIVE_BYTES] = {"receive-bytes", .side = SIDE_BYTES, .beside = CLASS_RECEIVE},
    [CLASS_TRANSMIT_BYTES] = {"transmit-bytes", .side = SIDE_BYTES, .beside = CLASS_TRANSMIT},
    [CLASS_RECEIVE_DROPS] = {"receive-drops", .side = SIDE_DROPS, .beside = CLASS_RECEIVE},
    [CLASS_TRANSMIT_DROPS] = {"transmit-drops", .side = SIDE_DROPS, .beside = CLASS_TRANSMIT},
    [CLASS_UNMEASURED] = {"unmeasured", .side = SIDE_UNMEASURED},
};

const char *const state_names[STATE_COUNT] = {
    [STATE_GUEST] = "guest", [STATE_KERNEL] = "kernel", [STATE_VMM] = "vmm",
    [STATE_POLL] = "poll",   [STATE_IDLE] = "idle",     [STATE_BLOCKED] = "blocked",
    [STATE_WAIT] = "wait",
};

uint32_t events_counted_by(uint32_t probes)
{
    uint32_t events = 0;
    for (unsigned event = 0; event < EVENT_COUNT; event++)
        if (event_kinds[event].counted_by & probes)
            events |= 1U << event;
    return events;
}

uint32_t events_with_timeline(void)
{
    uint32_t events = 0;
    for (unsigned event = 0; event < EVENT_COUNT; event++)
        if (event_kinds[event].has_timeline)
            events |= 1U << event;
    return events;
}

char *events_describe(uint32_t events)
{
    char *list = text_copy("");
    for (unsigned event = 0; event < EVENT_COUNT; event++)
        if (events & 1U << event)
            text_append(&list, "%s%s", *list ? "," : "", event_kinds[event].name);
    return list;
}

enum state state_named(const char *key)
{
    enum state state = 0;
    while (state < STATE_COUNT &&
           (*key != *state_names[state] || strcmp(key, state_names[state]) != 0))
        state++;
    return state;
}

const char *row_class_name(uint32_t row_class)
{
    return class_kind(row_class)->name;
}

bool row_class_is_of_exits(uint32_t row_class)
{
    return row_class < CLASS_COUNT && class_kinds[row_class].is_of_exits;
}

static uint32_t probes_named(const char *name)
{
    if (strcasecmp(name, "default") == 0)
        return PROBES_DEFAULT;
    for (size_t index = 0; index < LENGTH(probe_rows); index++)
        if (strcasecmp(name, probe_rows[index].name) == 0)
            return probe_rows[index].set | probe_rows[index].needs;
    return 0;
}

bool probes_parse(const char *list, void *probes, struct error *error)
{
    SCOPED(scoped_free) char *known = probes_describe(UINT32_MAX);
    SCOPED(scoped_free) char *names = text_copy(list);
    uint32_t chosen = 0;
    char *rest;
    for (char *name = strtok_r(names, ", ", &rest); name; name = strtok_r(NULL, ", ", &rest)) {
        if (!probes_named(name))
            return FAIL_WRONG_CALL(error, "unknown probe set '%s'; choose from default,%s", name,
                                   known);
        chosen |= probes_named(name);
    }
    *(uint32_t *)probes = chosen;
    return chosen || FAIL_WRONG_CALL(error, "name a probe set: default,%s", known);
}

char *probes_describe(uint32_t probes)
{
    char *list = text_copy("");
    for (size_t index = 0; index < LENGTH(probe_rows); index++)
        if (probes & probe_rows[index].set)
            text_append(&list, "%s%s", *list ? "," : "", probe_rows[index].name);
    return list;
}

const char *probes_off_text(uint32_t set)
{
    for (size_t index = 0; index < LENGTH(probe_rows); index++)
        if (set == probe_rows[index].set)
            return probe_rows[index].off_text;
    return "its probes were off";
}
