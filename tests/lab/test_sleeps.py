"""Sleeps of known length, in every way of capturing them. sleeper.c says what the guest does."""
import collections
import lzma

import pytest
from pytest import approx

import lab
import recorded

MS = 1_000_000
# Name: the class, a function that only its chain has, the count, and the least time of each.
WAYS = {"nap": ("sleep", "hrtimer_nanosleep", 1, 1500 * MS),
        "vfork": ("block", "kernel_clone", 3, 100 * MS),
        "read": ("iowait", "blkdev_read_iter", 4, 50 * MS),
        "brief": ("sleep", "do_select", 300, MS)}

# Each case runs `play NAME` under a capture. The sleeper starts once KVM has counted an exit.
PROLOGUE = """
insmod /mod/configfs.ko
insmod /mod/null_blk.ko irqmode=2 completion_nsec=50000000
cat >/tmp/play <<'END'
rm -f /tmp/go
$WRAP sleeper $WORKLOAD -name $1 >$1.txt &
until grep -qs '^[1-9]' /sys/kernel/debug/kvm/*-*/exits; do sleep 0.05; done
touch /tmp/go
wait $!
END
record() {
    name=$1; shift
    kvmfleet-agent record -o /tmp/$name.kvmf --probes sleeps --interval 250ms "$@" \\
        -- sh /tmp/play $name
}
# With 4 vCPUs there is room for 128 threads, so the brief ones must be forgotten. The guest has a
# pid namespace of its own.
WRAP='unshare -p -f' record bpf --capture bpf --max-vcpus 4
"""

X86 = """
SLEEPER_CROWD=1 record crowded --max-vcpus 4
record rings --capture perf --perf-budget unlimited

# The agent sees no task of the guest, which is running and asleep before the agent starts.
rm /tmp/go
GUEST_HALT_US=10000 sleeper H 100000 1 -name outside >outside.txt & sleeper=$!
sleep 0.5
unshare -p -f --mount-proc kvmfleet-agent record -o /tmp/outside.kvmf --probes sleeps -- sh -c '
    sleep 0.1; touch /tmp/go; until [ -s outside.txt ]; do sleep 0.1; done'
wait $sleeper

guest F 1 2 -name halted & halted=$!
sleep 0.5
echo 2 >/proc/sys/kernel/kptr_restrict
GUEST_HALT_US=100000 kvmfleet-agent record -o /tmp/halts.kvmf --probes sleeps --interval 100ms \\
    -- guest H 10 1 -name ticking
kill $halted; wait $halted || true
echo 0 >/proc/sys/kernel/kptr_restrict

unshare -p -f --mount-proc perf record -q -a -N -B --synth=task -o /tmp/file.kvmf \\
    -e kvm:kvm_entry -e kvm:kvm_exit -e sched:sched_wakeup -e sched:sched_switch/call-graph=fp/ \\
    -- sh /tmp/play file
cat /proc/kallsyms >/tmp/kallsyms
cp /tmp/kallsyms .
"""


def disk_modules(host):
    """null_blk is a disk whose reads take as long as it is told."""
    kernel = lab.unpack(host.architecture, host.kernel_package)
    for name in ("configfs", "null_blk"):
        path = next(kernel.glob(f"lib/modules/**/{name}.ko*"))
        content = path.read_bytes()
        yield f"/mod/{name}.ko", lzma.decompress(content) if path.suffix == ".xz" else content


def boot(host, folder, script, workload, **options):
    compiler, source = lab.GUEST_BUILDS[lab.HOSTS[host].architecture]
    lab.run(compiler, "-O2", "-Wall", "-Wextra", "-Werror", "-static", "-pthread", lab.LAB / source,
            lab.LAB / "sleeper.c", "-o", folder / "sleeper")
    options["programs"] = [folder / "sleeper", *options.get("programs", ())]
    return lab.boot(host, f"export WORKLOAD='{workload}'\n{PROLOGUE}{script}cp /tmp/*.kvmf .",
                    folder, files=dict(disk_modules(lab.HOSTS[host])), **options)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return boot("amd-6.12", tmp_path_factory.mktemp("sleeps"), X86, "F 1 1", icount=True,
                programs=["perf"])


def report(recording, *options):
    return recorded.report(recording, "--event", "sleep", "--by", "vcpu,class,key", *options)


def under(answer, function):
    return [row for row in answer["rows"] if function in row["key"].split(";")]


def check_known_sleeps(results, name, *options, gaps=()):
    """Each lasts as long as it was asked to, and no longer than the thread itself measured."""
    answer = report(results / f"{name}.kvmf", *options)
    assert {gap["kind"] for gap in answer["gaps"]} == set(gaps)
    took_ns = dict(line.split() for line in (results / f"{name}.txt").read_text().splitlines())
    for way, (row_class, function, count, each_ns) in WAYS.items():
        rows = [row for row in under(answer, function) if row["class"] == row_class]
        assert len(rows) == 1, (way, under(answer, function))
        row = rows[0]
        assert (row["count"], row["vcpu"]) == (count, None), way
        assert 0.9 * count * each_ns <= row["time_ns"] <= int(took_ns[way]), way
        assert row["min_ns"] <= row["p50_ns"] <= row["max_ns"] <= row["time_ns"]
        assert row["mean_ns"] == row["time_ns"] // count
        assert row["key"].endswith(";__schedule")
    return answer


@pytest.mark.parametrize("name", ["bpf", "rings"])
def test_known_sleeps_have_their_chain_class_and_length(results, name):
    answer = check_known_sleeps(results, name)
    assert under(answer, "hrtimer_nanosleep")[0]["time_ns"] == approx(1500 * MS, rel=0.001)
    assert {row["guest"] for row in answer["rows"]} == {name}


def test_an_agent_in_a_pid_namespace_declares_the_sleeps_that_it_found_late(results):
    answer = check_known_sleeps(results, "outside", gaps=["lost-events"])
    assert {row["vcpu"] for row in under(answer, "kvm_vcpu_block")} == {0}


def test_a_file_that_was_recorded_in_a_pid_namespace(results):
    check_known_sleeps(results, "file", "--kallsyms", results / "kallsyms")


@pytest.mark.sanitize
def test_classic_capture_on_an_older_kernel(tmp_path):
    results = boot("amd-6.1", tmp_path, "", "F 1 1", icount=True, module_btf=False)
    assert recorded.intervals(results / "bpf.kvmf")[0].host.capture == "bpf-classic"
    check_known_sleeps(results, "bpf")


def test_arm64(tmp_path):
    script = "kvmfleet-agent record -o /tmp/work.kvmf --probes hostwork -- sh -c '" \
        "echo 1 >/proc/sys/vm/stat_refresh; guest 1000 1 -name ticked'\n"
    results = boot("arm64-6.1", tmp_path, script, "100000000 1")
    check_known_sleeps(results, "bpf")
    work = results / "work.kvmf"
    assert recorded.counts(work, "key", "--event", "workqueue")["refresh_vm_stats"] == 1
    assert recorded.counts(work, "guest,key", "--event", "irq")["ticked", "arch_timer"] > 0


def shares(recording, guest, function):
    """For each interval, {vCPU: the share of it that was slept under the function}."""
    for interval in recorded.intervals(recording):
        slept = collections.Counter()
        for row in interval.rows():
            if row["event"] == "sleep" and row["guest"].name == guest and function in row["key"]:
                slept[row["vcpu"]] += row["time_ns"] / interval.message.duration_ns
        yield slept


@pytest.mark.parametrize("name", ["bpf", "rings"])
def test_a_long_sleep_fills_every_interval_that_it_covers(results, name):
    naps = shares(results / f"{name}.kvmf", name, "hrtimer_nanosleep")
    slept = [each[None] for each in naps if each]
    assert len(slept) >= 6
    assert slept[1:-1] == approx([1] * (len(slept) - 2))
    assert max(slept) <= 1.001


def test_sleeps_that_began_before_the_agent_are_timed_and_not_counted(results):
    recording = results / "halts.kvmf"
    halts = list(shares(recording, "halted", "kvm_vcpu_block"))
    assert len(halts) >= 8
    assert halts == [approx({0: 1, 1: 1})] * len(halts)
    assert all(each[None] == approx(1) for each in shares(recording, "halted", "futex_wait"))
    rows = report(recording, "--guest", "halted")["rows"]
    assert {(row["count"], row["max_ns"]) for row in rows} == {(0, None)}


def test_halts_belong_to_their_vcpu_and_are_named_with_addresses_hidden(results):
    [row] = under(report(results / "halts.kvmf", "--guest", "ticking"), "kvm_vcpu_block")
    assert (row["vcpu"], row["class"]) == (0, "sleep")
    assert 10 <= row["count"] <= 12  # KVM also wakes a vCPU to set its clock
    assert row["time_ns"] == approx(1000 * MS, rel=0.01)


def test_more_threads_than_there_is_room_for_are_a_gap(results):
    assert {gap["kind"] for gap in report(results / "crowded.kvmf")["gaps"]} == {"table-full"}
