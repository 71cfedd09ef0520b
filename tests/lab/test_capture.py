"""Both BPF methods give exact counts, on each x86 host, whatever the guests and the host do."""
import re

import pytest

import lab
import recorded
from recorded import counts, only

SCRIPT = """
record() { name=$1; shift; kvmfleet-agent record -o /tmp/$name.kvmf "$@"; }
start() {
    name=$1; shift
    kvmfleet-agent record -o /tmp/$name.kvmf "$@" &
    agent=$!
    until [ -s /tmp/$name.kvmf ]; do sleep 0.1; done
}
stop() { kill $agent; wait $agent; }

start main --interval 100ms --probes default,tracepoints
GUEST_STAGGER=1 GUEST_ANONYMOUS=1 guest cimr 300 3 -name mixed &
guest th 100 1 -name halting
wait $!
GUEST_STAGGER=1 GUEST_ONE_THREAD=1 guest ci 100 3 -name one-thread
GUEST_AGAIN=5 GUEST_ONE_THREAD=1 guest ci 100 1 -name again
guest DIH 50 1 -name apic
guest c 10 1 & unnamed=$!; wait $!; echo $unnamed >unnamed.pid
perf stat -x, -o perf.csv -e kvm:kvm_exit,kvm:kvm_entry guest c 500 1 -name under-perf
for loops in 11 22; do
    echo 9999 >/proc/sys/kernel/ns_last_pid
    guest c $loops 1 -name reused-$loops &
    wait $!
done
stop

start starved --interval 100ms --probes tracepoints
taskset -p 1 $agent; renice 19 $agent
taskset 1 sh -c 'for round in $(seq 20); do guest c 20 1 -name round-$round; done' >/dev/null
stop

record exits --probes exits --interval 100ms -- guest cim 400 2 -name counted
record sweep -- sh -c 'guest sa 2000 1 -name sweeper & guest it 500 1 -name bystander; wait'
record churn --max-vcpus 4 --interval 100ms -- sh -c '
    for round in 1 2 3 4 5 6; do guest c 50 2 -name round-$round; sleep 0.5; done'
record full --max-vcpus 2 --interval 60s -- guest c 100 3 -name crowded 2>full.txt
unshare -p -f --mount-proc kvmfleet-agent record -o /tmp/namespace.kvmf -- guest c 60 2 -name inner

start killed
kill -9 $agent
wait $agent || true
until [ "$(cat /sys/module/kvm/refcnt)" = 1 ]; do sleep 0.1; done
"""

AMD_SCRIPT = """
start changes
guest n 100 1 -name nested
echo 0 >/sys/devices/system/cpu/cpu1/online
guest c 70 2 -name one-cpu
echo 1 >/sys/devices/system/cpu/cpu1/online
taskset 2 guest c 80 1 -name added-cpu
until rmmod kvm_amd; do sleep 0.1; done # an ended guest can hold it a moment longer
insmod /mod/kvm-amd.ko
guest c 90 1 -name reloaded
stop
"""

REASONS = {"amd": ("cpuid", "io", "msr", "hlt"),
           "intel": ("CPUID", "IO_INSTRUCTION", "MSR_READ", "HLT")}


class Run:
    def __init__(self, host, method, folder):
        self.method = method
        self.is_amd = host.startswith("amd")
        self.cpuid, self.io, self.msr, self.hlt = self.reasons = REASONS[host.split("-")[0]]
        script = SCRIPT + (AMD_SCRIPT if self.is_amd else "") + "cp /tmp/*.kvmf ."
        self.folder = lab.boot(host, script, folder, programs=["perf"],
                               module_btf=method == "bpf-raw")

    def __getitem__(self, name):
        return self.folder / f"{name}.kvmf"


@pytest.fixture(scope="module", ids="/".join, params=[
    pytest.param(("amd-6.1", "bpf-raw"), marks=pytest.mark.smoke),
    ("amd-6.12", "bpf-raw"), ("amd-6.1", "bpf-classic"),
    pytest.param(("intel-6.1", "bpf-raw"), marks=pytest.mark.intel)])
def run(request, tmp_path_factory):
    return Run(*request.param, tmp_path_factory.mktemp("capture"))


def test_the_cheapest_method_that_works_is_taken(run):
    host = recorded.intervals(run["main"])[0].host
    assert host.capture == run.method
    assert ("has no BTF" in host.fallback_reason) == (run.method == "bpf-classic")


def test_exits_are_exact_across_many_boundaries(run):
    expected = {("halting", 0, run.hlt): 100, ("halting", 0, run.io): 101}
    for vcpu in range(3):
        loops = 300 * (vcpu + 1)
        expected |= {("mixed", vcpu, run.cpuid): loops, ("mixed", vcpu, run.msr): loops,
                     ("mixed", vcpu, run.io): loops + 1}
    found = counts(run["main"], "guest,vcpu,key", "--guest", "mixed", "--guest", "halting")
    assert only(found, run.reasons) == expected
    assert counts(run["main"], "class", "--guest", "mixed")["mmio"] == 1800


@pytest.mark.parametrize("event, guest, expected", [
    ("ioport", "mixed", {"0x3f8:POUT": 1800, "0xf4:POUT": 3}),
    ("ioport", "halting", {"0x608:PIN": 100, "0xf4:POUT": 1}),
    ("mmio", "mixed", {"0xd0000:W": 1800}),
    ("msr", "mixed", {"0x1b:R": 1800}),
    ("userspace", "mixed", {"IO": 1803, "MMIO": 1800}),
    ("userspace", "halting", {"IO": 101, "HLT": 100}),
])
def test_accesses_are_exact(run, event, guest, expected):
    assert counts(run["main"], "key", "--event", event, "--guest", guest) == expected


def test_timer_and_ipi_registers_are_counted(run):
    found = counts(run["main"], "key", "--event", "msr", "--guest", "apic")
    assert found["0x6e0:W"] == 50
    if run.is_amd:  # Intel's APIC virtualization takes some of these without an MSR exit
        assert (found["0x830:W"], found["0x838:W"]) == (50, 50)


def test_percentiles_are_known_for_each_vcpu(run):
    for row in recorded.report(run["main"], "--by", "vcpu,key", "--guest", "mixed",
                               "--key", f"^{run.cpuid}$")["rows"]:
        assert 0 < row["min_ns"] <= row["p50_ns"] <= row["p99_ns"] <= row["max_ns"]
        assert row["min_ns"] <= row["mean_ns"] <= row["max_ns"]


def test_vcpus_that_share_a_thread_stay_apart(run):
    found = counts(run["main"], "vcpu,key", "--guest", "one-thread")
    assert only(found, {run.cpuid}) == {(vcpu, run.cpuid): 100 * (vcpu + 1) for vcpu in range(3)}


def test_a_thread_that_runs_one_vm_after_another_is_exact(run):
    found = counts(run["main"], "key", "--guest", "again")
    assert only(found, {run.cpuid, run.io}) == {run.cpuid: 6 * 100, run.io: 6 * 101}


def test_a_guest_without_a_name_gets_its_program_and_pid(run):
    pid = (run.folder / "unnamed.pid").read_text().strip()
    assert counts(run["main"], "key", "--guest", f"guest-{pid}")[run.cpuid] == 10


def test_a_reused_pid_is_another_guest(run):
    found = counts(run["main"], "guest,key", "--pid", "10000")
    assert only(found, {run.cpuid}) == {("reused-11", run.cpuid): 11, ("reused-22", run.cpuid): 22}


def test_a_guest_that_starts_while_the_agent_reads_keeps_its_tracepoints(run):
    found = counts(run["starved"], "guest", "--event", "tracepoint", "--key", "^kvm_cpuid$")
    assert {guest: count for guest, count in found.items() if count} == {
        f"round-{number + 1}": 20 for number in range(20)}


def test_perf_is_not_disturbed_and_counts_the_same(run):
    by_perf = {name: int(count) for count, name in
               re.findall(r"^(\d+),,kvm:(\w+)", (run.folder / "perf.csv").read_text(), re.M)}
    assert by_perf["kvm_exit"] == counts(run["main"], "guest")["under-perf"] > 500
    tracepoints = counts(run["main"], "key", "--event", "tracepoint", "--guest", "under-perf")
    assert only(tracepoints, by_perf) == by_perf


def test_exits_alone_are_exact_and_have_no_times(run):
    found = counts(run["exits"], "vcpu,class")
    assert only(found, {"cpuid", "ioport", "mmio"}) == {
        (vcpu, kind): 400 + (kind == "ioport") for vcpu in (0, 1)
        for kind in ("cpuid", "ioport", "mmio")}
    assert {row.get("time_ns") for row in recorded.report(run["exits"])["rows"]} == {None}


def test_a_sweep_overflows_into_other_and_harms_nobody(run):
    for event, total in [("ioport", 2001), ("mmio", 2000)]:
        keys = counts(run["sweep"], "key", "--event", event, "--guest", "sweeper")
        assert sum(keys.values()) == total and keys["other"] > 0
    assert counts(run["sweep"], "key", "--guest", "sweeper")[run.io] == 2001
    assert counts(run["sweep"], "key", "--event", "ioport", "--guest", "bystander") == {
        "0x3f8:POUT": 500, "0x608:PIN": 500, "0xf4:POUT": 1}


def test_slots_are_used_again(run):
    found = counts(run["churn"], "guest", "--key", f"^{run.cpuid}$")
    assert found == {f"round-{number}": 100 for number in range(1, 7)}


def test_a_vcpu_without_a_slot_is_a_gap(run):
    answer = recorded.report(run["full"])
    assert recorded.column(answer, "key")[run.cpuid] == 200
    assert answer["gaps"] != []
    gap, = recorded.intervals(run["full"])[0].message.gaps
    assert gap.kind == gap.TABLE_FULL and gap.count >= 101
    assert "--max-vcpus" in (run.folder / "full.txt").read_text()


def test_an_agent_in_a_pid_namespace_names_and_counts(run):
    found = counts(run["namespace"], "guest,vcpu", "--key", f"^{run.cpuid}$")
    assert found == {("inner", 0): 60, ("inner", 1): 60}


def test_nesting_hotplug_and_a_reloaded_module(run):
    if not run.is_amd:
        pytest.skip("the Intel host has one CPU and no nested guest")
    assert only(counts(run["changes"], "guest,key"), {"cpuid", "vmrun"}) == {
        ("nested", "cpuid"): 100, ("nested", "vmrun"): 100, ("one-cpu", "cpuid"): 140,
        ("added-cpu", "cpuid"): 80, ("reloaded", "cpuid"): 90}
