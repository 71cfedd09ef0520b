"""The guests make the exits that their headers promise, as the kernel's own tracer sees them."""
import re
from collections import Counter

import pytest

import lab

pytestmark = pytest.mark.slow

X86_CASES = {
    "plain": "guest citmrh 20 2 -name guest=web-1",
    "sweep": "guest sa 300",
    "timer": "GUEST_HALT_US=30000 guest H 10 2",
    "msrs": "guest DI 50",
    "ipis": "GUEST_ONE_THREAD=1 guest Ii 50 2",
    "endless_halt": "GUEST_LIFETIME_MS=1000 guest cF 5 2",
    "busy": "GUEST_LIFETIME_MS=1000 guest cb 5",
    "hotadd": "GUEST_HOTADD_MS=1500 guest c 10 2",
    "one_thread": "GUEST_ONE_THREAD=1 GUEST_STAGGER=1 guest ci 10 2",
    "anonymous": "GUEST_ANONYMOUS=1 GUEST_STAGGER=1 guest c 10 4",
}
NESTED_CASES = {"nested": "guest n 50 2"}
ARM_CASES = {"anonymous": "GUEST_ANONYMOUS=1 GUEST_STAGGER=1 guest 10 4 -name guest=web-1"}

# Exits whose number is up to the host, and Intel's names for the others.
NOISE = {"interrupt", "vintr", "EXTERNAL_INTERRUPT", "INTERRUPT_WINDOW", "PREEMPTION_TIMER",
         "npf", "EPT_VIOLATION", "EPT_MISCONFIG", "EOI_INDUCED", "APIC_WRITE"}
AMD_NAMES = {"CPUID": "cpuid", "IO_INSTRUCTION": "io", "HLT": "hlt", "MSR_READ": "msr",
             "MSR_WRITE": "msr"}
TRACE_LINE = re.compile(r"\s*(?P<thread>.*)-(?P<tid>\d+) +\[\d+\] \S+ +(?P<time>[\d.]+): "
                        r"(?P<event>\w+): (?P<text>.*)")


def trace_cases(host, cases, events, folder, then="", programs=()):
    script = ["tracing=/sys/kernel/tracing"]
    script += [f"echo 1 >$tracing/events/kvm/{event}/enable" for event in events]
    script += [f"echo >$tracing/trace; {command}; cat $tracing/trace >{name}"
               for name, command in cases.items()]
    lab.boot(host, "\n".join([*script, then]), folder, programs=programs, product=False)
    return {name: [match for line in (folder / name).read_text().splitlines()
                   if (match := TRACE_LINE.match(line))] for name in cases}


def of(trace, event):
    return [line for line in trace if line["event"] == event]


def exits(trace):
    """Returns (vCPU, reason, trace line) for each exit that the guest asked for."""
    found = [(re.match(r"vcpu (\d+) reason (\S+)", line["text"]), line)
             for line in of(trace, "kvm_exit")]
    return [(int(match[1]), AMD_NAMES.get(match[2], match[2]), line)
            for match, line in found if match[2] not in NOISE]


def counts(trace, vcpu):
    return Counter(reason for number, reason, _ in exits(trace) if number == vcpu)


def keys(trace, event, pattern):
    return Counter(int(re.search(pattern, line["text"])[1], 16) for line in of(trace, event))


@pytest.fixture(scope="module", params=["amd-6.1", "amd-6.12", lab.INTEL])
def host(request):
    return request.param


@pytest.fixture(scope="module")
def x86(host, tmp_path_factory):
    cases = X86_CASES | (NESTED_CASES if host.startswith("amd") else {})
    events = ["kvm_exit", "kvm_pio", "kvm_mmio", "kvm_msr", "kvm_vcpu_wakeup", "kvm_nested_vmexit"]
    return trace_cases(host, cases, events, tmp_path_factory.mktemp("x86"))


def test_each_kind_exits_once_a_loop(x86):
    for vcpu in 0, 1:
        assert counts(x86["plain"], vcpu) == {"cpuid": 20, "io": 41, "msr": 20, "hlt": 20}
    assert keys(x86["plain"], "kvm_mmio", r"gpa (\w+)") == {0xd0000: 40}
    assert keys(x86["plain"], "kvm_pio", r"at (\w+)") == {0x3f8: 40, 0x608: 40, 0xf4: 2}


def test_sweeps_touch_each_key_once(x86):
    assert keys(x86["sweep"], "kvm_pio", r"at (\w+)") == Counter([*range(1, 301), 0xf4])
    assert keys(x86["sweep"], "kvm_mmio", r"gpa (\w+)") == Counter(range(0xd0001, 0xd0001 + 300))


def test_timer_ends_halts_in_the_kernel(x86):
    for vcpu in 0, 1:
        assert counts(x86["timer"], vcpu) == {"hlt": 10, "msr": 20, "io": 1}
        times = [float(line["time"]) for number, _, line in exits(x86["timer"]) if number == vcpu]
        assert times[-1] - times[0] >= 10 * 0.030
    assert keys(x86["timer"], "kvm_msr", r"msr_write (\w+)") == {0x838: 20, 0x80b: 20}
    assert of(x86["timer"], "kvm_vcpu_wakeup")


def test_deadline_writes_and_ipis(x86):
    assert counts(x86["msrs"], 0) == {"msr": 150, "io": 1}
    assert keys(x86["msrs"], "kvm_msr", r"msr_write (\w+)") == {0x6e0: 50, 0x830: 50, 0x80b: 50}
    # Two vCPUs in turn take every IPI but the last, which finds vCPU 0 past its loops.
    assert keys(x86["ipis"], "kvm_msr", r"msr_write (\w+)") == {0x830: 100, 0x80b: 99}


def test_endless_kinds_stop_exiting(x86):
    for vcpu in 0, 1:
        assert counts(x86["endless_halt"], vcpu) == {"cpuid": 1, "hlt": 1}
    assert counts(x86["busy"], 0) == {"cpuid": 1}


def test_hot_added_vcpu_starts_later(x86):
    first = {vcpu: float(line["time"]) for vcpu, _, line in reversed(exits(x86["hotadd"]))}
    assert first[1] - first[0] > 0.5
    assert counts(x86["hotadd"], 0) == counts(x86["hotadd"], 1) == {"cpuid": 10, "io": 1}


def test_one_thread_runs_vcpus_in_turn(x86):
    seen = exits(x86["one_thread"])
    assert len({line["tid"] for _, _, line in seen}) == 1
    assert [vcpu for vcpu, reason, _ in seen if reason == "io"] == [0, 1] * 11 + [1] * 10


def test_anonymous_threads_hide_the_vcpu_number(x86):
    seen = exits(x86["anonymous"])
    assert {line["thread"] for _, _, line in seen} == {"worker"}
    by_tid = sorted({(int(line["tid"]), vcpu) for vcpu, _, line in seen})
    assert [vcpu for _, vcpu in by_tid] == [1, 3, 0, 2]
    assert [counts(x86["anonymous"], vcpu)["cpuid"] for vcpu in range(4)] == [10, 20, 30, 40]


@pytest.mark.parametrize("host", ["amd-6.1", "amd-6.12"], indirect=True)
def test_nested_guest_exits_once_a_loop(x86):
    for vcpu in 0, 1:
        assert counts(x86["nested"], vcpu) == {"vmrun": 50, "cpuid": 50, "io": 1}
    repeated = of(x86["nested"], "kvm_nested_vmexit")
    assert sum("reason cpuid" in line["text"] for line in repeated) == 100


def test_counts_stay_exact_when_the_emulator_repeats_or_hastens_interrupts(tmp_path):
    script = """
while usleep 500; do :; done &
perf stat -x, -o repeated -e kvm:kvm_msr guest I 4000
GUEST_HALT_US=1 GUEST_LIFETIME_MS=60000 perf stat -x, -o early -e kvm:kvm_msr guest H 4000
"""
    lab.boot("amd-6.1", script, tmp_path, programs=["perf"], product=False, timeout_s=300)
    assert "\n8000,,kvm:kvm_msr" in (tmp_path / "repeated").read_text()
    assert "\n8000,,kvm:kvm_msr" in (tmp_path / "early").read_text()


def test_arm64_guest(tmp_path):
    trace = trace_cases("arm64-6.1", ARM_CASES, ["kvm_exit"], tmp_path, programs=["perf"],
                        then="perf stat -x, -o perf -e kvm:kvm_hvc_arm64 guest 100 2")["anonymous"]
    assert {line["thread"] for line in trace} == {"worker"}
    tids = sorted({int(line["tid"]) for line in trace})
    for tid, loops in zip(tids, [20, 40, 10, 30], strict=True):
        classes = Counter(re.search(r"\((\w+)\)", line["text"])[1] for line in trace
                          if int(line["tid"]) == tid and line["text"].startswith("TRAP"))
        assert (classes["HVC64"], classes["DABT_LOW"]) == (loops, loops + 1)
    assert "\n200,,kvm:kvm_hvc_arm64" in (tmp_path / "perf").read_text()
