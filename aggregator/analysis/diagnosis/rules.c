#include "aggregator/analysis/diagnosis/rules.h"

#include <fnmatch.h>

#include "aggregator/analysis/diagnosis/signs.h"
#include "common/base/memory.h"

#define ANY "*"
#define NOTE(name) (1U << NOTE_##name)

const struct level_kind level_kinds[LEVEL_KINDS] = {
    [LEVEL_RATE] = {"", "a second", "/s", .figure_unit = UNIT_RATE},
    [LEVEL_RATE_PER_VCPU] = {"", "a second and vCPU", "/s a vCPU", .figure_unit = UNIT_RATE},
    [LEVEL_TIME_SHARE] = {"%", "of vCPU time", " of vCPU time", .figure_unit = UNIT_SHARE},
    [LEVEL_CORES] = {"", "cores", " cores", .figure_unit = UNIT_CORES},
    [LEVEL_COUNT] = {"", "in the window", " times", .figure_unit = UNIT_COUNT},
    [LEVEL_STOPPED] = {"%", "of vCPU time", " of vCPU time", .figure_unit = UNIT_SHARE},
    [LEVEL_AGAINST_PAST] = {"x", "its busiest hour", " exits/s a vCPU", UNIT_RATE,
                            .has_baseline = true},
    [LEVEL_MEMORY_PRESSURE] = {"%", "of the time", " of the time with a task stalled", UNIT_SHARE,
                               .is_of_hosts = true},
    [LEVEL_IO_PRESSURE] = {"%", "of the time", " of the time with a task stalled", UNIT_SHARE,
                           .is_of_hosts = true},
    [LEVEL_AGAINST_PEERS] = {"x", "the median host", " of vCPU time on exits", UNIT_SHARE,
                             .is_of_hosts = true, .has_baseline = true},
    [LEVEL_LATENCY] = {"ms", "a request", " a request", UNIT_NS, .is_of_services = true},
    [LEVEL_HANGING] = {"%", "of the time", " of the time", UNIT_SHARE, .is_of_services = true},
    [LEVEL_THREAD_WAIT] = {"%", "of their time", " of the time that they wanted to run", UNIT_SHARE,
                           .is_of_services = true},
    [LEVEL_DROPS] = {"%", "of the packets", " of the packets", UNIT_SHARE, .is_of_services = true},
    [LEVEL_MEMORY_STALL] = {"%", "of one vCPU", " of one vCPU's time", UNIT_SHARE,
                            .is_of_services = true},
    [LEVEL_SWAP_INS] = {"", "a second", " major faults/s", UNIT_RATE, .is_of_services = true},
    [LEVEL_REMOTE] = {"%", "of its memory", " of its memory on other nodes", UNIT_SHARE,
                      .is_of_services = true},
    [LEVEL_MIGRATING] = {"%", "of the time", " of the time", UNIT_SHARE, .is_of_services = true},
};

const struct rule rules[] = {
    {"pm-timer", "Polling of the ACPI PM timer", HARM_EXITS, LEVEL_RATE, 1000,
     "on reading the ACPI PM timer", .signals = {{EVENT_IOPORT, DEVICE_PM_TIMER}},
     .confidence = CONFIDENCE_LIKELY,
     .cause = "The guest tells the time by an emulated timer, so each look at the clock is an "
              "exit to the VMM. A guest that hangs in its firmware does the same.",
     .remedies = {REMEDY_KVMCLOCK, REMEDY_CLOCKSOURCE, REMEDY_HYPERV_CLOCK},
     .notes = NOTE(CLOCK_LOOP)},
    {"hpet", "Heavy use of the emulated HPET", HARM_EXITS, LEVEL_RATE, 1000, "on the emulated HPET",
     .signals = {{EVENT_MMIO, DEVICE_HPET}}, .confidence = CONFIDENCE_LIKELY,
     .cause = "The guest takes its clock or its timers from the HPET, which the VMM emulates.",
     .remedies = {REMEDY_KVMCLOCK, REMEDY_CLOCKSOURCE, REMEDY_HYPERV_CLOCK, REMEDY_NO_HPET},
     .notes = NOTE(CLOCK_LOOP)},
    {"rtc", "Heavy use of the emulated RTC", HARM_EXITS, LEVEL_RATE, 1000, "on the emulated RTC",
     .signals = {{EVENT_IOPORT, DEVICE_RTC}}, .confidence = CONFIDENCE_LIKELY,
     .cause = "The guest takes a periodic tick from the RTC, as Windows does when it has neither "
              "Hyper-V's timers nor an HPET.",
     .remedies = {REMEDY_HYPERV_CLOCK}, .notes = NOTE(CATCH_UP) | NOTE(CLOCK_LOOP)},
    {"pit", "Heavy use of the emulated PIT", HARM_EXITS, LEVEL_RATE, 1000, "on the emulated PIT",
     .signals = {{EVENT_IOPORT, DEVICE_PIT}}, .confidence = CONFIDENCE_LIKELY,
     .cause = "The guest takes its clock or its timers from the PIT, as old kernels and boot "
              "loaders do.",
     .remedies = {REMEDY_KVMCLOCK, REMEDY_CLOCKSOURCE, REMEDY_HYPERV_CLOCK},
     .notes = NOTE(CLOCK_LOOP)},
    {"serial", "A flood on the serial console", HARM_EXITS, LEVEL_RATE, 2000, "on its serial port",
     .signals = {{EVENT_IOPORT, DEVICE_SERIAL},
                 {EVENT_MMIO, .keys = "0x90000??:?", is_on_qemu_virt}},
     .confidence = CONFIDENCE_LIKELY,
     .cause = "The guest logs to an emulated serial port, where each byte is at least one exit.",
     .remedies = {REMEDY_QUIET_CONSOLE, REMEDY_VIRTIO_CONSOLE}, .notes = NOTE(LOOP)},
    {"ide", "Disk I/O through emulated IDE", HARM_EXITS, LEVEL_RATE, 2000,
     "on an emulated IDE controller", .signals = {{EVENT_IOPORT, DEVICE_IDE}},
     .confidence = CONFIDENCE_CERTAIN,
     .cause = "The guest drives an emulated IDE controller, which takes several exits a request.",
     .remedies = {REMEDY_VIRTIO_DISK, REMEDY_SCSI_CD}, .notes = NOTE(LOOP)},
    {"emulated-device", "I/O through an emulated network card or disk controller", HARM_EXITS,
     LEVEL_RATE, 2000, "on an emulated network card or disk controller",
     .signals = {{EVENT_MMIO, .takes = is_emulated_register},
                 {EVENT_IOPORT, .takes = is_emulated_register},
                 {EVENT_MMIO, .takes = is_other_device_write, .is_side_cost = true},
                 {EVENT_IOPORT, .takes = is_other_device_write, .is_side_cost = true}},
     .most_side_events = 100, .confidence = CONFIDENCE_LIKELY,
     .cause = "The guest has such a device, and reads device registers at a rate that virtio has "
              "no need of.",
     .remedies = {REMEDY_VIRTIO_NETWORK, REMEDY_VIRTIO_DISK},
     .notes = NOTE(BUILT_IN_CARD) | NOTE(LOOP)},
    /* A GICv3 sends IPIs through a system register, and arm64's exits do not say which. Nor does
     * APIC_WRITE, by which they exit under APICv. */
    {"ipi", "A storm of inter-processor interrupts", HARM_EXITS, LEVEL_RATE_PER_VCPU, 5000,
     "on interrupts between its vCPUs (IPIs)",
     .signals = {{EVENT_MSR, DEVICE_IPI},
                 {EVENT_MMIO, DEVICE_IPI},
                 {EVENT_VMEXIT, .keys = "avic_incomplete_ipi"},
                 {EVENT_VMEXIT, .keys = "APIC_WRITE", .is_doubtful = true},
                 {EVENT_MMIO, .keys = "0x8000f00:W", is_on_qemu_virt},
                 {EVENT_VMEXIT, .keys = "SYS64", is_on_arm, .is_doubtful = true}},
     .brings_interrupts = true, .confidence = CONFIDENCE_CERTAIN,
     .cause = "The guest's vCPUs wake each other or flush each other's TLBs, and each interrupt "
              "that they send is an exit.",
     .remedies = {REMEDY_PV_IPI, REMEDY_HYPERV_IPI, REMEDY_APIC_VIRTUALIZATION, REMEDY_HYPERV_AVIC,
                  REMEDY_NO_PIT_REPLAY},
     .last_resort = REMEDY_FEWER_WAKEUPS, .notes = NOTE(XAPIC) | NOTE(GIC)},
    {"timer-msr", "A storm of timer writes", HARM_EXITS, LEVEL_RATE_PER_VCPU, 5000,
     "on setting timers", .turn = TURN_AFTER_STUCK,
     .signals = {{EVENT_MSR, DEVICE_TIMER}, {EVENT_MMIO, DEVICE_TIMER}}, .brings_interrupts = true,
     .confidence = CONFIDENCE_LIKELY,
     .cause = "A program in the guest sleeps or sets timers at a high rate, and each new deadline "
              "is an exit.",
     .remedies = {REMEDY_TIMER_SLACK}, .notes = NOTE(LOOP)},
    {"lock-spinning", "Spinning on locks while vCPUs wait for a CPU", HARM_EXITS,
     LEVEL_RATE_PER_VCPU, 1000, "on exits from spinning on locks",
     .signals = {{EVENT_VMEXIT, .row_class = CLASS_SPIN}}, .applies = waits_for_cpu,
     .needs_ledger = true, .confidence = CONFIDENCE_LIKELY,
     .cause = "A vCPU that holds a lock loses its CPU, and the others spin until it is back.",
     .remedies = {REMEDY_PV_SPINLOCKS, REMEDY_HYPERV_SPINLOCKS, REMEDY_PIN_APART}},
    {"memory-faults", "A storm of memory faults", HARM_EXITS, LEVEL_RATE_PER_VCPU, 5000,
     "on memory faults", .signals = {{EVENT_VMEXIT, .row_class = CLASS_MEMORY_FAULT}},
     .confidence = CONFIDENCE_POSSIBLE,
     .cause = "The host keeps taking the guest's pages away or splitting them. A live migration, "
              "and a guest that touches its memory for the first time, look the same.",
     .remedies = {REMEDY_NESTED_PAGING, REMEDY_NUMA_BALANCING, REMEDY_KSM, REMEDY_NX_HUGE_PAGES,
                  REMEDY_HUGE_PAGES},
     .notes = NOTE(MIGRATING)},
    {"halt-polling", "Halt polling that burns CPU", HARM_HALTS, LEVEL_TIME_SHARE, 0.10,
     "on halt polling", .signals = {{EVENT_STATE, .keys = "poll"}}, .applies = host_polls,
     .confidence = CONFIDENCE_LIKELY,
     .cause = "The guest halts often and briefly, and the host spins through each halt to wake "
              "it sooner.",
     .remedies = {REMEDY_HALT_POLL}},
    {"cpuid", "A loop on CPUID", HARM_EXITS, LEVEL_RATE, 2000, "on the CPUID instruction",
     .signals = {{EVENT_VMEXIT, .row_class = CLASS_CPUID}}, .confidence = CONFIDENCE_LIKELY,
     .cause = "A program in the guest runs CPUID again and again, to probe features or to "
              "serialize a read of the TSC. Each run is an exit.",
     .remedies = {REMEDY_FIND_CPUID}},
    {"noisy-neighbour", "Waiting for CPUs that other guests hold", HARM_WAIT, LEVEL_TIME_SHARE,
     0.05, "while other guests ran", .signals = {{EVENT_WAIT, .culprit = CULPRIT_NEIGHBOUR}},
     .fires_at_boot = true, .confidence = CONFIDENCE_CERTAIN,
     .cause = "Other guests ran on its CPUs while it was ready to run.",
     .remedies = {REMEDY_PIN_APART, REMEDY_SHARES}},
    {"crowded-cpu", "Waiting for CPUs that host tasks or its own threads hold", HARM_WAIT,
     LEVEL_TIME_SHARE, 0.10, "while host tasks or its own threads ran",
     .signals = {{EVENT_WAIT, .culprit = CULPRIT_HOST_TASK},
                 {EVENT_WAIT, .culprit = CULPRIT_ITSELF}},
     .confidence = CONFIDENCE_CERTAIN,
     .cause = "Other tasks ran on its CPUs while it was ready to run. Its own name stands for its "
              "other vCPUs and its VMM's threads.",
     .remedies = {REMEDY_OWN_CPUS}, .notes = NOTE(HOST_TASK) | NOTE(FEW_CPUS)},
    {"throttling", "CPU throttling", HARM_WAIT, LEVEL_TIME_SHARE, 0.05,
     "because its CPU quota was used up", .signals = {{EVENT_WAIT, .culprit = CULPRIT_QUOTA}},
     .fires_at_boot = true, .confidence = CONFIDENCE_CERTAIN,
     .cause = "The guest used up its cgroup's CPU quota, and was stopped until the next period.",
     .remedies = {REMEDY_QUOTA}},
    {"interrupts", "Host interrupts on the guest's CPUs", HARM_EXITS, LEVEL_TIME_SHARE, 0.05,
     "on the host's interrupts",
     .signals = {{EVENT_IRQ, .keys = ANY}, {EVENT_SOFTIRQ, .keys = ANY}},
     .confidence = CONFIDENCE_CERTAIN,
     .cause = "The host ran these handlers on a CPU that the guest was using.",
     .remedies = {REMEDY_IRQ_AFFINITY}},
    {"failed-entry", "KVM could not run the guest", HARM_NONE, LEVEL_COUNT, 1,
     "could not be run by KVM",
     .signals = {{EVENT_USERSPACE, .keys = "@(FAIL_ENTRY|INTERNAL_ERROR)"},
                 {EVENT_VMEXIT, .keys = "@(* FAILED_VMENTRY|invalid_guest_state)"}},
     .fires_at_boot = true, .confidence = CONFIDENCE_CERTAIN,
     .cause = "The CPU refused to enter the guest, or KVM met something that it cannot handle. "
              "The VMM has most likely stopped the guest.",
     .remedies = {REMEDY_READ_REASON}},
    {"triple-fault", "A triple fault", HARM_NONE, LEVEL_COUNT, 1, "was reset by a triple fault",
     .signals = {{EVENT_VMEXIT, .keys = "@(TRIPLE_FAULT|shutdown)", is_no_way_to_shut_down},
                 {EVENT_USERSPACE, .keys = "SHUTDOWN", is_no_way_to_shut_down}},
     .fires_at_boot = true, .confidence = CONFIDENCE_LIKELY,
     .cause = "The guest's kernel crashed past handling its own fault. Some guests reboot this "
              "way on purpose.",
     .remedies = {REMEDY_PAUSE_ON_RESET}, .may_be_shutdown = true},
    {"unlike-its-past", "Far more exits than in the past week", HARM_EXITS, LEVEL_AGAINST_PAST, 5,
     "on exits beyond those of its busiest hour", .turn = TURN_OUTLIER,
     .signals = {{EVENT_VMEXIT, .keys = ANY}}, .least_baseline = 1000,
     .confidence = CONFIDENCE_POSSIBLE,
     .cause = "Its work, its software or its setup has changed, in a way that no other rule "
              "knows."},
    {"memory-pressure", "The host is short of memory", HARM_NONE, LEVEL_MEMORY_PRESSURE, 0.05,
     "was short of memory", .confidence = CONFIDENCE_LIKELY,
     .cause = "Tasks on the host stall while it reclaims or swaps memory, and vCPUs that need "
              "those pages stop. One cgroup at its own limit looks the same.",
     .remedies = {REMEDY_LOCK_MEMORY}},
    {"io-pressure", "The host's storage is behind", HARM_NONE, LEVEL_IO_PRESSURE, 0.30,
     "waited for its storage", .confidence = CONFIDENCE_POSSIBLE,
     .cause = "Tasks on the host stall on I/O. The guests' own disk requests may wait too, which "
              "the cost leaves out. The `disk` and `block` probes show whose do.",
     .remedies = {REMEDY_IO_LIMITS}},
    {"unlike-its-peers", "Exits cost far more than on hosts of the same CPU", HARM_EXITS,
     LEVEL_AGAINST_PEERS, 3, "more on exits than hosts of the same CPU", .least_baseline = 0.01,
     .confidence = CONFIDENCE_POSSIBLE,
     .cause = "The host is set up differently from its peers, or its guests do different work.",
     .remedies = {REMEDY_NESTED_PAGING, REMEDY_APIC_VIRTUALIZATION}},
    {"nested-hypervisor", "A hypervisor inside the guest", HARM_EXITS, LEVEL_RATE_PER_VCPU, 5000,
     "on running a nested hypervisor",
     .signals = {{EVENT_VMEXIT, .row_class = CLASS_NESTED},
                 {EVENT_VMEXIT, .row_class = CLASS_HYPERCALL, .is_side_cost = true}},
     .most_side_events = 2, .confidence = CONFIDENCE_CERTAIN,
     .cause = "The guest runs a hypervisor of its own, and each exit to that one takes several to "
              "KVM. Windows does so for memory integrity (HVCI), Credential Guard and WSL 2.",
     .remedies = {REMEDY_HYPERV_NESTED, REMEDY_NO_NESTING}},
    {"guest-pmu", "Performance counters in the guest", HARM_EXITS, LEVEL_RATE, 5000,
     "on its performance counters (PMU)",
     .signals = {{EVENT_MSR, DEVICE_PMU}, {EVENT_VMEXIT, .keys = "@(RDPMC|rdpmc)"}},
     .confidence = CONFIDENCE_LIKELY,
     .cause = "A profiler or a monitor in the guest keeps counters open, so its kernel programs "
              "them at each context switch. KVM emulates every access.",
     .remedies = {REMEDY_STOP_COUNTERS, REMEDY_NO_PMU}},
    {"trapped-bar", "Trapped registers of a PCI device", HARM_EXITS, LEVEL_RATE, 1000,
     "on trapped registers of a PCI device", .turn = TURN_ANY_ADDRESS,
     .signals = {{EVENT_MMIO, .takes = may_be_passed_through}}, .least_cost = 0.05,
     .confidence = CONFIDENCE_POSSIBLE,
     .cause = "Each access to these addresses exits, and they are not virtio's. A passed-through "
              "device does that when its BAR is trapped instead of mapped. An emulated USB, sound, "
              "graphics or NVMe device looks the same.",
     .remedies = {REMEDY_MAP_BAR}, .notes = NOTE(LOOP)},
    {"stuck", "The guest looks stuck", HARM_EXITS, LEVEL_RATE, 1000,
     "on repeating one access without halting, and looks stuck", .turn = TURN_ANY_ACCESS,
     .signals = {{EVENT_IOPORT, .keys = ANY}, {EVENT_MMIO, .keys = ANY}, {EVENT_MSR, .keys = ANY}},
     .applies = looks_stuck, .needs_ledger = true, .brings_interrupts = true, .least_cost = 0.05,
     .confidence = CONFIDENCE_POSSIBLE,
     .cause = "The guest does next to nothing else. It may wait for a device that never answers, "
              "have crashed, or set an expired timer for ever because its clock jumped, as after "
              "a migration. A program that polls on purpose looks the same.",
     .remedies = {REMEDY_INSPECT_STUCK}},
    {"idle-ticks", "A periodic tick in an idle guest", HARM_EXITS, LEVEL_RATE_PER_VCPU, 240,
     "on a periodic tick while idle",
     .signals = {{EVENT_MSR, DEVICE_TIMER}, {EVENT_MMIO, DEVICE_TIMER}},
     .applies = ticks_while_idle, .needs_ledger = true, .brings_interrupts = true,
     .confidence = CONFIDENCE_LIKELY,
     .cause = "Each vCPU wakes for its timer although it has no work, as Linux does with nohz=off.",
     .remedies = {REMEDY_TICKLESS}},
    {"short-halts", "Halts that return at once", HARM_HALTS, LEVEL_TIME_SHARE, 0.10,
     "on halts that return at once", .signals = {{EVENT_STATE, .keys = "poll"}},
     .applies = halts_return_at_once, .confidence = CONFIDENCE_LIKELY,
     .cause = "The guest halts and is woken without having slept, as by an interrupt that stays "
              "pending. The CPU goes to the exits themselves.",
     .remedies = {REMEDY_FIND_PENDING_INTERRUPT}},
    {"split-lock", "Split locks, which the host slows down", HARM_BLOCKED, LEVEL_TIME_SHARE, 0.05,
     "as the host's penalty for split locks",
     .signals = {{EVENT_VMEXIT, .keys = "@(EXCEPTION_NMI|BUS_LOCK|buslock|AC excp|DB excp)"}},
     .applies = sleeps_at_each_exit, .confidence = CONFIDENCE_LIKELY,
     .cause = "A program in the guest locks memory across two cache lines, which stalls every CPU. "
              "The host puts the vCPU to sleep each time, and logs a split_lock trap.",
     .remedies = {REMEDY_FIND_SPLIT_LOCK, REMEDY_SPLIT_LOCK_MITIGATION}},
    {"page-stalls", "Waiting for the guest's memory", HARM_BLOCKED, LEVEL_TIME_SHARE, 0.05,
     "until the host supplied pages of its memory",
     .signals = {{EVENT_VMEXIT, .row_class = CLASS_MEMORY_FAULT}},
     .confidence = CONFIDENCE_POSSIBLE,
     .cause = "The vCPUs sleep in memory faults. The host reads the pages from swap or a file, "
              "reclaims or compacts memory to make room, or fetches them in a post-copy migration.",
     .remedies = {REMEDY_LOCK_MEMORY, REMEDY_HUGE_PAGES}},
    {"not-running", "The guest is not running", HARM_BLOCKED, LEVEL_STOPPED, STOPPED_SHARE,
     "was not running", .signals = {{EVENT_USERSPACE, .keys = "@(restart|INTR)"}},
     .fires_at_boot = true, .confidence = CONFIDENCE_LIKELY,
     .cause = "It was paused or stopped. That may be on purpose, as for a snapshot or a migration. "
              "QEMU also pauses a guest when its disk fails or is full.",
     .remedies = {REMEDY_RESUME}, .notes = NOTE(PAUSED) | NOTE(MIGRATING)},
    {"exits", "Costly exits that no rule explains", HARM_EXITS, LEVEL_CORES, 0.1,
     "on exits that no rule explains", .turn = TURN_REST,
     .signals = {{EVENT_VMEXIT, .takes = is_no_halt},
                 {EVENT_IOPORT, .keys = ANY},
                 {EVENT_MMIO, .keys = ANY},
                 {EVENT_MSR, .keys = ANY}},
     .confidence = CONFIDENCE_POSSIBLE,
     .cause = "kvmfleet does not know why the guest makes them. Its /proc/ioports and /proc/iomem, "
              "or QEMU's `info mtree`, say which device has a port or an address.",
     .notes = NOTE(LOOP)},
    {"halts", "Frequent halts that burn CPU", HARM_HALTS, LEVEL_TIME_SHARE, 0.10,
     "on going to sleep and waking up", .turn = TURN_REST,
     .signals = {{EVENT_STATE, .keys = "poll"}}, .confidence = CONFIDENCE_POSSIBLE,
     .cause = "The guest halts so often that putting its vCPUs to sleep and waking them adds up.",
     .remedies = {REMEDY_FEWER_WAKEUPS}},
    {"steal", "Steal time that no rule explains", HARM_WAIT, LEVEL_TIME_SHARE, 0.10,
     "for a reason that no rule knows", .turn = TURN_REST, .signals = {{EVENT_WAIT, .keys = ANY}},
     .confidence = CONFIDENCE_POSSIBLE,
     .cause = "Its vCPUs were ready to run and got no CPU. Several things took a little each, or "
              "what ran instead is not known.",
     .remedies = {REMEDY_PIN_APART}, .notes = NOTE(HOST_TASK) | NOTE(NOT_ENDED) | NOTE(FEW_CPUS)},
    {"blocked", "Blocked vCPUs that no rule explains", HARM_BLOCKED, LEVEL_TIME_SHARE, 0.05,
     "for a reason that no rule knows", .turn = TURN_REST,
     .signals = {{EVENT_VMEXIT, .takes = is_no_halt},
                 {EVENT_IOPORT, .keys = ANY},
                 {EVENT_MMIO, .keys = ANY},
                 {EVENT_MSR, .keys = ANY},
                 {EVENT_USERSPACE, .keys = "@(restart|INTR)"}},
     .confidence = CONFIDENCE_POSSIBLE,
     .cause =
         "Its vCPUs slept on the host without having halted. After a port or an address, they "
         "wait for a device or a lock of the VMM. After `restart`, the VMM holds them back, as "
         "a migration's auto-converge does.",
     .notes = NOTE(MIGRATING)},

    /* Services. Of the rules of one level, the first that fires has the trouble. */
    {"stalled-disk", "Disk requests that hang", HARM_NONE, LEVEL_HANGING, 0.9,
     "had disk requests that did not end",
     .signals = {{EVENT_DISK, .keys = ANY}, {EVENT_BLOCK, .keys = ANY}}, .fires_at_boot = true,
     .confidence = CONFIDENCE_LIKELY,
     .cause = "The storage does not answer: a path, a server or a device has failed, or a pool is "
              "full. A very low I/O limit looks the same, and so does a request that the guest "
              "cancelled, if QEMU never reports its end.",
     .remedies = {REMEDY_MEND_STORE}},
    {"io-neighbour", "Waiting for a device that another guest keeps busy", HARM_NONE, LEVEL_LATENCY,
     20, "waited for a device that another guest keeps busy",
     .signals = {{EVENT_BLOCK, .culprit = CULPRIT_NEIGHBOUR}}, .fires_at_boot = true,
     .confidence = CONFIDENCE_LIKELY,
     .cause = "The guest named does most of the I/O on this device of the host, and keeps a queue "
              "there, in which the others' requests wait.",
     .remedies = {REMEDY_LIMIT_NEIGHBOUR, REMEDY_MOVE_DISK}, .notes = NOTE(NO_DISK_PROBES)},
    {"slow-store", "A slow device of the host", HARM_NONE, LEVEL_LATENCY, 20,
     "waited for a slow device of the host", .signals = {{EVENT_BLOCK, .culprit = CULPRIT_STORE}},
     .fires_at_boot = true, .confidence = CONFIDENCE_LIKELY,
     .cause = "The time goes by in the host's device and its queue, and no one guest overloads it. "
              "It is failing or rebuilding, the host's own tasks use it, or it is too slow for all "
              "its guests together.",
     .remedies = {REMEDY_MEND_STORE, REMEDY_MOVE_DISK}, .notes = NOTE(NO_DISK_PROBES)},
    {"throttled-disk", "A throttled disk", HARM_NONE, LEVEL_LATENCY, 20,
     "had its disk requests held back", .signals = {{EVENT_DISK, .keys = ANY}},
     .applies = is_held_before_device, .needs_devices = true, .fires_at_boot = true,
     .confidence = CONFIDENCE_LIKELY,
     .cause = "The host's devices answer quickly, so the requests wait before they get there: at "
              "an I/O limit of the VMM or of its cgroup. A layer in between, such as DRBD, looks "
              "the same.",
     .remedies = {REMEDY_DISK_LIMIT}},
    {"slow-disk", "A slow disk", HARM_NONE, LEVEL_LATENCY, 20, "waited for a slow disk",
     .signals = {{EVENT_DISK, .keys = ANY}}, .applies = has_no_other_cause, .fires_at_boot = true,
     .confidence = CONFIDENCE_POSSIBLE,
     .cause = "Either the disk has an I/O limit, or its storage is slow. If many guests of one "
              "Ceph pool or NFS server are listed, it is the storage.",
     .remedies = {REMEDY_DISK_LIMIT, REMEDY_MEND_STORE},
     .notes = NOTE(NO_BLOCK_PROBES) | NOTE(NO_DEVICE)},
    {"starved-thread", "I/O threads that wait for a CPU", HARM_NONE, LEVEL_THREAD_WAIT, 0.4,
     "had I/O threads that waited for a CPU",
     .signals = {{EVENT_THREAD, .keys = "@(io|vhost|main|worker)"}}, .fires_at_boot = true,
     .confidence = CONFIDENCE_CERTAIN,
     .cause = "The host's threads that serve its disks or its network were ready to run and got no "
              "CPU. Its requests and packets wait for as long.",
     .remedies = {REMEDY_THREAD_CPUS}, .notes = NOTE(QUOTA)},
    {"host-drops", "Packets dropped while the host starves the guest", HARM_NONE, LEVEL_DROPS, 0.01,
     "lost incoming packets while the host starved it",
     .signals = {{EVENT_NET, .row_class = CLASS_RECEIVE}}, .applies = host_starves_network,
     .fires_at_boot = true, .confidence = CONFIDENCE_LIKELY,
     .cause = "Its vCPUs, or the thread that hands it its packets, got no CPU for long enough that "
              "the interface's queue overflowed.",
     .remedies = {REMEDY_THREAD_CPUS, REMEDY_PIN_APART, REMEDY_LONGER_QUEUE}, .notes = NOTE(QUOTA)},
    {"guest-drops", "Packets dropped because the guest does not read them", HARM_NONE, LEVEL_DROPS,
     0.01, "did not read its incoming packets in time",
     .signals = {{EVENT_NET, .row_class = CLASS_RECEIVE}}, .applies = is_not_paused,
     .confidence = CONFIDENCE_LIKELY,
     .cause = "The host gave it the CPU time that it asked for, and the interface's queue still "
              "overflowed. The guest is too busy or has hung, or more is sent than it can take.",
     .remedies = {REMEDY_READ_PACKETS, REMEDY_MULTIQUEUE, REMEDY_LONGER_QUEUE},
     .notes = NOTE(VHOST_SATURATED) | NOTE(NO_PACKETS)},
    {"send-drops", "Packets from the guest that the host drops", HARM_NONE, LEVEL_DROPS, 0.01,
     "lost outgoing packets in the host", .signals = {{EVENT_NET, .row_class = CLASS_TRANSMIT}},
     .confidence = CONFIDENCE_POSSIBLE,
     .cause = "The host's end of the interface is down or in no bridge, its backlog is full, or it "
              "does not know the packets' protocol."},
    {"swap", "Waiting for memory that is in swap", HARM_NONE, LEVEL_MEMORY_STALL, 0.05,
     "waited for memory that the host had swapped out", .applies = has_swapped_memory,
     .fires_at_boot = true, .confidence = CONFIDENCE_LIKELY,
     .cause = "The host, or the guest's cgroup, is short of memory. A guest that waits for a page "
              "may look idle.",
     .remedies = {REMEDY_LOCK_MEMORY, REMEDY_MEMORY_LIMIT}},
    {"reclaim", "Waiting while the host reclaims memory", HARM_NONE, LEVEL_MEMORY_STALL, 0.05,
     "waited while the host reclaimed memory", .confidence = CONFIDENCE_POSSIBLE,
     .cause = "None of the guest is in swap, but its threads must free or compact memory before "
              "they get any. The host, or the guest's cgroup, is at its limit.",
     .remedies = {REMEDY_MEMORY_LIMIT}},
    {"swap-ins", "Pages that come from swap", HARM_NONE, LEVEL_SWAP_INS, 100,
     "read memory back from the host's swap", .applies = has_swapped_memory, .fires_at_boot = true,
     .confidence = CONFIDENCE_LIKELY,
     .cause = "The host, or the guest's cgroup, is short of memory. This host does not measure the "
              "time that the guest loses to it.",
     .remedies = {REMEDY_LOCK_MEMORY, REMEDY_MEMORY_LIMIT}},
    {"remote-memory", "Memory on another NUMA node", HARM_NONE, LEVEL_REMOTE, 0.6,
     "ran far from its memory", .is_notice = true, .confidence = CONFIDENCE_CERTAIN,
     .cause = "Its memory is on other NUMA nodes than its vCPUs, so each miss of the cache takes "
              "longer. kvmfleet cannot measure how much that costs.",
     .remedies = {REMEDY_BIND_NODE}},
    {"long-migration", "A live migration that does not converge", HARM_NONE, LEVEL_MIGRATING, 0.9,
     "was in a live migration that did not end", .signals = {{EVENT_LIFE, .keys = "migrating"}},
     .applies = fails_to_converge, .confidence = CONFIDENCE_LIKELY,
     .cause = "The guest changes its memory faster than the migration sends it. A slow link, a low "
              "limit on its speed, or disks that are copied too look the same.",
     .remedies = {REMEDY_CONVERGE}},
};

const size_t rule_count = LENGTH(rules);
_Static_assert(LENGTH(rules) <= MOST_RULES, "raise MOST_RULES");

const struct note notes[] = {
    [NOTE_LOOP] = {repeats_one_access,
                   "It hardly halts and repeats one access, so it may be stuck.",
                   REMEDY_INSPECT_STUCK, REMEDY_TIMER_SLACK},
    [NOTE_CLOCK_LOOP] = {repeats_one_access,
                         "It hardly halts, so it is either busy with the time or stuck."},
    [NOTE_CATCH_UP] =
        {outruns_any_tick,
         "That is more than any tick needs: QEMU may be replaying missed ticks to catch up.",
         REMEDY_RTC_CATCH_UP},
    [NOTE_XAPIC] = {uses_xapic, "It uses the xAPIC, where each write has to be decoded.",
                    REMEDY_X2APIC},
    [NOTE_GIC] = {uses_gic,
                  "The GIC traps each IPI. SYS64 stands for any system register, of which that is "
                  "the busiest as a rule.",
                  REMEDY_FEWER_WAKEUPS},
    [NOTE_BUILT_IN_CARD] = {has_built_in_card,
                            "It names no network card, so it has QEMU's built-in e1000 or e1000e."},
    [NOTE_HOST_TASK] = {waits_for_host_task, NULL, REMEDY_MOVE_HOST_TASK},
    [NOTE_NOT_ENDED] = {wait_has_not_ended,
                        "The wait has not ended, and its culprit is known only then. A real-time "
                        "task on the host can starve a vCPU like this.",
                        REMEDY_MOVE_HOST_TASK, REMEDY_PIN_APART},
    [NOTE_SHUT_DOWN] = {NULL,
                        "Its process ended with it, so it may be a microVM that has shut down.",
                        .withholds = REMEDY_PAUSE_ON_RESET},
    [NOTE_PAUSED] = {was_paused},
    [NOTE_MIGRATING] = {was_migrating, "It was in a live migration."},
    [NOTE_FEW_CPUS] = {has_fewer_cpus_than_vcpus, "It is pinned to fewer CPUs than it has vCPUs.",
                       REMEDY_OWN_CPUS, REMEDY_OWN_CPUS},
    [NOTE_QUOTA] = {uses_up_quota, "It uses up its CPU quota, which its threads share.",
                    REMEDY_QUOTA, REMEDY_THREAD_CPUS},
    [NOTE_NO_DISK_PROBES] = {lacks_disk_probes,
                             "The host's page cache may hide this from the guest: `kvmfleet trace "
                             "--guest NAME --probes disk` shows what it sees."},
    [NOTE_NO_BLOCK_PROBES] = {lacks_block_probes,
                              "`kvmfleet trace --guest NAME --probes disk,block` tells a limit "
                              "from a slow device of the host."},
    [NOTE_NO_DEVICE] = {reaches_no_device, "Its requests reach no block device of the host, as on "
                                           "RBD or NFS."},
    [NOTE_VHOST_SATURATED] = {vhost_is_saturated,
                              "Its vhost threads take a whole core, so they may be the limit.",
                              .withholds = REMEDY_READ_PACKETS},
    [NOTE_NO_PACKETS] = {takes_no_packets,
                         "It took no packet at all, so the interface may be down in the guest.",
                         .withholds = REMEDY_MULTIQUEUE},
};

const struct rule *rule_for_rest(enum harm harm)
{
    const struct rule *rule = rules;
    while (rule->turn != TURN_REST || rule->harm != harm)
        rule++;
    return rule;
}

const struct rule *rule_against_past(void)
{
    const struct rule *rule = rules;
    while (rule->level != LEVEL_AGAINST_PAST)
        rule++;
    return rule;
}

static bool signal_is_set(const struct signal *signal)
{
    return signal->device || signal->row_class || signal->culprit || signal->keys || signal->takes;
}

bool rule_has_signals(const struct rule *rule)
{
    return signal_is_set(&rule->signals[0]);
}

enum event rule_main_event(const struct rule *rule)
{
    return rule->needs_ledger || rule->harm == HARM_BLOCKED ? EVENT_STATE : rule->signals[0].event;
}

uint32_t rule_signal_events(const struct rule *rule)
{
    uint32_t events = 0;
    for (size_t index = 0; index < MOST_SIGNALS && signal_is_set(&rule->signals[index]); index++)
        events |= 1U << rule->signals[index].event;
    return events;
}

uint32_t rule_events(const struct rule *rule)
{
    if (rule_is_of_hosts(rule))
        return 0;
    if (rule_is_of_services(rule))
        return SERVICE_EVENTS | 1U << EVENT_LIFE;
    uint32_t events = 1U << EVENT_VMEXIT | 1U << EVENT_STATE;
    if (rule->harm == HARM_BLOCKED)
        events |= 1U << EVENT_LIFE;
    if (rule->harm == HARM_HALTS)
        events |= 1U << EVENT_USERSPACE;
    return events | rule_signal_events(rule);
}

static bool signal_takes(const struct signal *signal, const struct key *key)
{
    return signal->event == key->event && (!signal->device || signal->device == key->device) &&
           (!signal->row_class || signal->row_class == key->row_class) &&
           (!signal->culprit || signal->culprit == key->culprit) &&
           (!signal->keys || fnmatch(signal->keys, key->text, FNM_EXTMATCH) == 0) &&
           (!signal->takes || signal->takes(key));
}

const struct signal *rule_signal_for(const struct rule *rule, const struct key *key)
{
    for (size_t index = 0; index < MOST_SIGNALS && signal_is_set(&rule->signals[index]); index++)
        if (signal_takes(&rule->signals[index], key))
            return &rule->signals[index];
    return NULL;
}

const char *confidence_name(enum confidence confidence)
{
    static const char *const names[] = {"possible", "likely", "certain"};
    return names[confidence];
}
