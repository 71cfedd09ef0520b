"""Made-up perf.data files, for kernels, hosts and events that no real file here shows."""
import json
import os
import random
import re
import subprocess

import pytest

import fleet
from perf_files import (COMPRESSED, COMPRESSED_PADDED, EXIT, FORK, GUEST, LOST_SAMPLES, ROUND, US,
                        VCPU, Trace, perf_script)

INTEL, AMD = 1, 2
X86 = ["6.1-x86", "6.12-x86", "7.3-x86"]
CPUID, HLT = 0x72, 0x78
SCHEDULER = ("sched_switch", "sched_wakeup", "sched_migrate_task", "kvm_userspace_exit")
IDLE_TASK, BACKUP, WORKER = (0, 0), (200, 201), (300, 300)
RUNNABLE, SLEEPING, PREEMPTED = 0, 1, 0x100


@pytest.fixture
def ask(kvmfleet):
    """Returns {grouping values: figure}."""
    def run(data, by="key", event="vmexit", figure="count"):
        rows = kvmfleet.json("report", "-i", "-", "--by", by, "--event", event, input=data)["rows"]
        return {tuple(row[name] for name in by.split(",")) if "," in by else row[by]: row[figure]
                for row in rows}
    return run


def exits(trace, isa, *reasons, start=0):
    """Each takes 3 microseconds."""
    for index, reason in enumerate(reasons):
        trace.sample("kvm_exit", start + 10 * index, exit_reason=reason, isa=isa)
        trace.sample("kvm_entry", start + 10 * index + 3)
    return trace


@pytest.mark.parametrize("mode", [Trace.pipe, Trace.file])
@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("packing", [None, COMPRESSED, COMPRESSED_PADDED])
def test_every_container_gives_the_same(ask, mode, order, packing):
    trace = Trace(order=order, chains=True)
    trace.name(0, (GUEST, GUEST), b"qemu")
    exits(trace, AMD, *[CPUID] * 20, HLT)
    trace.sample("kvm_mmio", 500, type=2, gpa=0x1234567890)
    if packing:
        trace.compress(packing)
    assert ask(mode(trace), "host,guest,key", figure="time_ns") == {
        ("made-up", "qemu-100", "cpuid"): 60 * US, ("made-up", "qemu-100", "hlt"): 3 * US}
    assert ask(mode(trace), event="mmio") == {"0x1234567890:W": 1}


@pytest.mark.parametrize("order", "<>")
def test_perf_itself_reads_a_made_up_file(order, tmp_path):
    path = tmp_path / "perf.data"
    path.write_bytes(exits(Trace(order=order), AMD, CPUID, HLT).file())
    script = perf_script("-i", path, "-F", "tid,event,trace")
    assert re.findall(r"(\d+) +kvm:kvm_exit: .*reason (\w+)", script) == [
        ("101", "cpuid"), ("101", "hlt")]


@pytest.mark.parametrize("kernel", X86)
def test_flag_bits_and_unknown_codes_keep_their_counts(ask, kernel):
    bus_lock, enclave, failed = 1 << 26, 1 << 27, 1 << 31
    intel = exits(Trace(kernel), INTEL, 10, 10 | bus_lock, 10 | enclave, 33 | failed, 0x4d2, 12)
    assert ask(intel.pipe(), "key,class") == {
        ("CPUID", "cpuid"): 3, ("INVALID_STATE FAILED_VMENTRY", "failure"): 1,
        ("0x4d2", "other"): 1, ("HLT", "halt"): 1}
    amd = exits(Trace(kernel), AMD, CPUID, 0x4e, 0x4d2, 0x10072, -1)
    assert ask(amd.pipe(), "key,class") == {
        ("cpuid", "cpuid"): 1, ("PF excp", "memory-fault"): 1, ("0x4d2", "other"): 1,
        ("0x10072", "other"): 1, ("invalid_guest_state", "failure"): 1}


def test_arm64_traps_other_exits_and_unknown_classes(ask):
    trace = Trace("6.1-arm64")
    trace.name(0, (GUEST, VCPU), b"CPU 3/KVM")
    for time, (kind, trap) in enumerate([(2, 0x01), (2, 0x16), (0, 0), (2, 0x3e), (9, 0)]):
        trace.sample("kvm_exit", time, ret=kind, esr_ec=trap)
    assert ask(trace.pipe(), "vcpu,key") == {
        (3, key): 1 for key in ("WFx", "HVC64", "IRQ", "0x3e", "0x80000009")}


@pytest.mark.parametrize("kernel", [*X86, "6.1-arm64"])
def test_every_tracepoint_of_a_kernel_is_counted(ask, kernel):
    trace = Trace(kernel)
    names = [name for name in trace.formats if not name.startswith("sched")]
    for time, name in enumerate(names * 2):
        trace.sample(name, time)
    found = ask(trace.pipe(), event="tracepoint")
    assert len(names) > 30 and {name: found[name] for name in names} == dict.fromkeys(names, 2)


@pytest.mark.parametrize("old, new, key", [
    ("__print_symbolic", "__print_symbolic_u64", "cpuid"),
    ("print fmt: .*", 'print fmt: "%s", some_function(REC->exit_reason', "0x72"),
    ("print fmt: .*", 'print fmt: "%d", sizeof(unsigned', "0x72"),
    (r"\{ 0x072,", "{ SVM_EXIT_CPUID,", "0x72")])
def test_a_print_format_never_loses_a_count(ask, old, new, key):
    trace = exits(Trace(), AMD, CPUID, CPUID)
    trace.formats["kvm_exit"], changes = re.subn(old, new, trace.formats["kvm_exit"])
    assert changes and ask(trace.pipe()) == {key: 2}


def test_a_guest_that_only_accesses_show_is_known_to_a_report_of_exits(kvmfleet, tmp_path):
    trace = Trace(watching=["kvm_exit"])
    trace.sample("kvm_pio", 0, port=0x80)
    path = tmp_path / "perf.data"
    path.write_bytes(trace.file())
    assert kvmfleet.json("report", "-i", path, "--guest", "pid-100")["rows"] == []


def test_events_of_one_time_keep_the_order_of_the_file(ask):
    """Each CPU's ring has the entries that end the exits of the ring before it."""
    trace, cpus = Trace(), 7
    for cpu in range(cpus + 1):
        for time in range(0, 3000, 10):
            if cpu:
                trace.sample("kvm_entry", time, cpu=cpu)
            if cpu < cpus:
                trace.sample("kvm_exit", time, cpu=cpu, exit_reason=CPUID, isa=AMD)
    assert ask(trace.pipe()) == {"cpuid": 300 * cpus}
    assert ask(trace.pipe(), figure="max_ns") == {"cpuid": 0}


def test_a_reused_pid_is_another_guest(ask):
    trace = Trace()
    for start, name, count in (0, b"first", 2), (100, b"second", 3):
        trace.life(FORK, start, (GUEST, GUEST))
        trace.name(start, (GUEST, GUEST), name)
        exits(trace, AMD, *[CPUID] * count, start=start + 1)
    assert ask(trace.pipe(), "guest") == {"first-100": 2, "second-100": 3}


@pytest.mark.parametrize("by_exec, expected", [
    (True, {"first-100": 2, "second-100": 3}), (False, {"first-100": 5})])
def test_an_exec_begins_another_guest_and_a_new_name_does_not(ask, by_exec, expected):
    trace = Trace()
    for start, name, count in (0, b"first", 2), (100, b"second", 3):
        trace.name(start, (GUEST, GUEST), name, by_exec)
        exits(trace, AMD, *[CPUID] * count, start=start + 1)
    assert ask(trace.pipe(), "guest") == expected


@pytest.mark.parametrize("in_all", [70, 100])
def test_lost_events_are_a_gap_and_stretch_no_exit(kvmfleet, in_all):
    trace = exits(Trace(), AMD, CPUID)
    trace.sample("kvm_exit", 100, exit_reason=CPUID, isa=AMD)
    trace.lose(900, 70)
    trace.sample("kvm_entry", 901)
    trace.other(LOST_SAMPLES, 902, trace.pack("Q", in_all))
    answer = kvmfleet.json("report", "-i", "-", input=trace.pipe())
    assert [(gap["kind"], gap["count"]) for gap in answer["gaps"]] == [("lost-events", in_all)]
    assert [(row["count"], row["max_ns"]) for row in answer["rows"]] == [(2, 3 * US)]


def switch(trace, time, previous, state, following, cpu=0):
    trace.sample("sched_switch", time, task=previous, cpu=cpu, prev_pid=previous[1],
                 prev_state=state, next_pid=following[1])


@pytest.mark.parametrize("kernel", X86)
def test_an_exit_under_sev_es_gets_the_reason_that_the_guest_wrote_down(ask, kernel):
    vmgexit, port, mmio_write = 0x403, 0x7b, 0x80000002
    trace = Trace(kernel)
    for index, reason in enumerate([CPUID, CPUID, port, mmio_write, None]):
        trace.sample("kvm_exit", 10 * index, exit_reason=vmgexit, isa=AMD)
        if reason:
            trace.sample("kvm_vmgexit_enter", 10 * index + 1, exit_reason=reason)
        trace.sample("kvm_entry", 10 * index + 3)
    assert ask(trace.pipe(), "key,class", figure="time_ns") == {
        ("cpuid", "cpuid"): 6 * US, ("io", "ioport"): 3 * US,
        ("vmgexit_mmio_write", "mmio"): 3 * US, ("vmgexit", "other"): 3 * US}


@pytest.mark.parametrize("function, kind, state", [(0xc4000001, "halt", "idle"),
                                                   (0x84000000, "hypercall", "blocked")])
def test_a_psci_suspend_is_a_halt(ask, function, kind, state):
    trace, vcpu = Trace("6.1-arm64", watching=SCHEDULER), (GUEST, VCPU)
    trace.sample("kvm_exit", 0, ret=2, esr_ec=0x16)
    trace.sample("kvm_hvc_arm64", 1, r0=function)
    switch(trace, 10, vcpu, SLEEPING, IDLE_TASK)
    trace.sample("sched_wakeup", 510, task=IDLE_TASK, pid=VCPU, target_cpu=0)
    switch(trace, 515, IDLE_TASK, RUNNABLE, vcpu)
    trace.sample("kvm_entry", 520)
    assert ask(trace.pipe(), "key,class") == {("HVC64", kind): 1}
    assert ask(trace.pipe(), event="state", figure="time_ns")[state] == 500 * US


def busy_day(watching=SCHEDULER, wakeup="sched_wakeup", worker=b"kworker/1:2"):
    """A vCPU that is in every state, and waits for every kind of culprit, on two CPUs."""
    trace, vcpu = Trace(watching=watching), (GUEST, VCPU)
    trace.name(0, (200, 200), b"backup")
    trace.name(0, BACKUP, b"its-thread")
    trace.name(0, WORKER, worker)
    trace.sample("kvm_entry", 0)
    trace.sample("kvm_exit", 100, exit_reason=CPUID, isa=AMD)
    trace.sample("kvm_userspace_exit", 110, reason=2)
    switch(trace, 130, vcpu, SLEEPING, IDLE_TASK)
    trace.sample(wakeup, 170, task=IDLE_TASK, pid=VCPU, target_cpu=0)
    switch(trace, 175, IDLE_TASK, RUNNABLE, vcpu)
    trace.sample("kvm_entry", 180)
    trace.sample("kvm_exit", 200, exit_reason=HLT, isa=AMD)
    trace.sample(wakeup, 205, pid=VCPU, target_cpu=0)  # it was not asleep
    switch(trace, 230, vcpu, SLEEPING, BACKUP)
    switch(trace, 240, IDLE_TASK, RUNNABLE, WORKER, cpu=1)
    trace.sample(wakeup, 1000, task=BACKUP, pid=VCPU, target_cpu=0)
    if "sched_migrate_task" in watching:
        trace.sample("sched_migrate_task", 1300, task=WORKER, cpu=1, pid=VCPU, dest_cpu=1)
    switch(trace, 1350, WORKER, SLEEPING, vcpu, cpu=1)
    trace.sample("kvm_entry", 1352, cpu=1)
    trace.sample("kvm_exit", 1400, cpu=1, exit_reason=CPUID, isa=AMD)
    switch(trace, 1401, vcpu, PREEMPTED, IDLE_TASK, cpu=1)
    switch(trace, 2001, IDLE_TASK, RUNNABLE, vcpu, cpu=1)
    trace.life(EXIT, 2005, vcpu)
    switch(trace, 3000, BACKUP, SLEEPING, IDLE_TASK)
    return trace


def in_ns(times):
    return {key: time * US for key, time in times.items()}


@pytest.mark.parametrize("watching, wakeup, culprits", [
    (SCHEDULER, "sched_wakeup", {"backup": 300, "kworker": 50, "[cgroup throttling]": 600}),
    (["sched_migrate_task"], "sched_waking", {"backup": 300, "kworker": 50, "other": 600}),
    ([], "sched_wakeup", {"backup": 350, "other": 600})])
def test_the_ledger_and_the_culprits(ask, watching, wakeup, culprits):
    data = busy_day(watching, wakeup).pipe()
    assert ask(data, event="state", figure="time_ns") == in_ns(dict(
        guest=168, kernel=15, vmm=25, poll=32, idle=770, blocked=40, wait=955))
    assert ask(data, event="wait", figure="time_ns") == in_ns({"[idle CPU]": 5, **culprits})


def test_the_thread_of_a_guests_pit_keeps_its_number(ask):
    data = busy_day(worker=b"kvm-pit/4711").pipe()
    assert ask(data, event="wait", figure="time_ns")["kvm-pit/4711"] == 50 * US


def test_a_waits_count_and_length_go_to_its_main_culprit(ask):
    data = busy_day().pipe()
    assert ask(data, event="wait", figure="max_ns") == {
        "kworker": None, **in_ns({"[idle CPU]": 5, "backup": 350, "[cgroup throttling]": 600})}
    assert ask(data, figure="cpu_ns") == in_ns({"cpuid": 35, "hlt": 32})


@pytest.mark.parametrize("start", [0, 10**6 - 450], ids=["in-one-second", "across-two"])
def test_tasks_that_run_while_a_vcpu_is_throttled_are_not_its_culprits(ask, start):
    trace, vcpu = Trace(watching=[*SCHEDULER, "kvm_exit"]), (GUEST, VCPU)
    trace.name(0, (200, 200), b"backup")
    trace.name(0, WORKER, b"kworker/1:2")
    trace.sample("kvm_entry", 0)
    switch(trace, start + 100, vcpu, PREEMPTED, IDLE_TASK)
    turns = [(110, BACKUP), (400, WORKER), (410, BACKUP), (420, IDLE_TASK), (500, WORKER),
             (520, IDLE_TASK), (530, BACKUP), (600, vcpu)]
    for (time, task), (_, before) in zip(turns, [(100, IDLE_TASK), *turns]):
        switch(trace, start + time, before, SLEEPING, task)
    data = trace.pipe()
    # Its quota may have come back while the last one ran.
    assert ask(data, event="wait", figure="time_ns") == in_ns(
        {"[cgroup throttling]": 430, "backup": 70})
    assert ask(data, event="wait") == {"[cgroup throttling]": 1, "backup": 0}


def test_a_long_wait_for_another_guest_fills_each_second(kvmfleet):
    trace, other = Trace(watching=[*SCHEDULER, "kvm_exit"]), (400, 401)
    trace.sample("kvm_entry", 0)
    switch(trace, 10, (GUEST, VCPU), PREEMPTED, other)
    trace.sample("kvm_entry", 20, task=other)
    switch(trace, 3 * 10**6, other, PREEMPTED, (GUEST, VCPU))
    row, = kvmfleet.json("report", "-i", "-", "--event", "wait", "--at", "1970-01-01 00:00:51.5",
                         input=trace.pipe())["rows"]
    assert (row["key"], row["peer_pid"], row["time_ns"]) == ("pid-400", 400, 10**9)


def test_time_across_a_loss_is_in_no_state(ask):
    trace = Trace(watching=SCHEDULER)
    trace.sample("kvm_entry", 0)
    trace.sample("kvm_exit", 100, exit_reason=CPUID, isa=AMD)
    trace.lose(900, 5)
    trace.sample("kvm_entry", 901)
    trace.sample("kvm_exit", 911, exit_reason=CPUID, isa=AMD)
    assert ask(trace.pipe(), event="state", figure="time_ns") == in_ns({"guest": 110})


def test_random_damage_to_scheduling_never_crashes(kvmfleet):
    trace, chance = busy_day(), random.Random(1)
    whole = trace.records
    for _ in range(60):
        trace.records = [bytearray(record) for record in whole]
        for record in chance.sample(trace.records, 6):
            record[chance.choice([16, 20, 24, 25, 32, 35, chance.randrange(40, len(record))])] = (
                chance.choice([0, 1, VCPU, 200, 255]))
        done = kvmfleet("report", "-i", "-", "--event", "wait", input=trace.pipe(), status=None)
        assert done.returncode == 0 or re.fullmatch("kvmfleet: .*offset.*\n", done.stderr)


def peak_memory(seconds, rounds):
    """Pipes in 20,000 exits a second, and returns the bytes that kvmfleet held at most."""
    trace = Trace(watching=["kvm_exit"])
    with subprocess.Popen([fleet.BIN / "kvmfleet", "report", "-i", "-", "--format", "json"],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                          env=fleet.environment(ASAN_OPTIONS=os.environ.get("ASAN_OPTIONS", "") +
                                                ":quarantine_size_mb=1")) as reader:
        reader.stdin.write(trace.pipe())
        for second in range(seconds):
            trace.sample("kvm_exit", second * 10**6, exit_reason=CPUID, isa=AMD)
            reader.stdin.write(trace.records.pop() * 20000 + trace.record(ROUND) * rounds)
        reader.stdin.flush()
        with open(f"/proc/{reader.pid}/status") as status:
            peak = int(re.search(r"VmHWM:\s*(\d+)", status.read())[1]) << 10
        answer = json.loads(reader.communicate()[0])
    assert answer["rows"][0]["count"] == 20000 * seconds
    return peak


@pytest.mark.parametrize("rounds", [True, False])
def test_memory_does_not_grow_with_length(rounds):
    assert peak_memory(150, rounds) < peak_memory(50, rounds) + (4 << 20)
