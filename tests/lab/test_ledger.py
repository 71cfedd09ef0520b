"""Where each vCPU's time goes, and who is blamed for its waits.

The clock counts instructions and skips ahead when the host is idle, so a minute's halt is quick and
a busy build machine changes nothing.
"""
import pytest
from pytest import approx

import lab
import recorded
import streams
from recorded import figures, ledgers

SCRIPT = """
record() { name=$1; shift; kvmfleet-agent record -o /tmp/$name.kvmf "$@"; }
end() { kill "$@"; wait "$@" || true; }
# schedstat has the time on a CPU, of which the vCPU has most, and then that on a run queue.
waited() {
    for pid; do sort -n /proc/$pid/task/*/schedstat | tail -n 1 | cut -d ' ' -f 2; done
}

guest F 1 2 -name halted -m 512 & halted=$!
sleep 1
GUEST_HALT_US=60000000 record halts -- guest H 1 1 -name minute
end $halted

GUEST_HALT_US=10000 record sleeping -- guest H 300 1 -name ticking
echo 2000000 >/sys/module/kvm/parameters/halt_poll_ns
GUEST_HALT_US=500 record polling --interval 100ms -- guest H 1000 1 -name polling

pids=
for name in a b c; do guest b 1 1 -name $name & pids="$pids $!"; done
sleep 0.1
kvmfleet-agent record -o /tmp/crowded.kvmf --interval 500ms & agent=$!
until [ -s /tmp/crowded.kvmf ]; do sleep 0.01; done
waited $pids >before.txt
sleep 3
waited $pids >after.txt
end $agent
end $pids

sh -c 'while :; do :; done' & hog=$!
GUEST_LIFETIME_MS=500 record hogged -- guest c 1000000000 1 -name victim
end $hog

# More culprits than a vCPU has cells for, one after another.
mkfifo /tmp/never
extras=
for number in $(seq 100); do
    printf '#!/bin/sh\\nkill -STOP $$\\n' >/tmp/extra$number
    chmod +x /tmp/extra$number
    /tmp/extra$number & extras="$extras $!"
done
sleep 1
kvmfleet-agent record -o /tmp/mobbed.kvmf --interval 10s & agent=$!
until [ -s /tmp/mobbed.kvmf ]; do sleep 0.01; done
guest b 1 1 -name mobbed & mobbed=$!
read -t 0.1 _ <>/tmp/never || true
for extra in $extras; do kill -CONT $extra; read -t 0.003 _ <>/tmp/never || true; done
end $mobbed
end $agent

echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/tight
echo 20000 100000 >/sys/fs/cgroup/tight/cpu.max
GUEST_LIFETIME_MS=2000 record throttled --interval 500ms -- sh -c '
    echo $$ >/sys/fs/cgroup/tight/cgroup.procs; exec guest b 1 1 -name limited'
cp /tmp/*.kvmf .
"""


@pytest.fixture(scope="module", params=["amd-6.1", lab.slow("amd-6.12")])
def results(request, tmp_path_factory):
    return lab.boot(request.param, SCRIPT, tmp_path_factory.mktemp("ledger"), icount=True)


def shares(recording, guest, event="state"):
    times = figures(recording, "key", "--event", event, "--guest", guest, name="time_ns")
    return {key: time_ns / sum(times.values()) for key, time_ns in times.items()}


@pytest.mark.parametrize("recording, guest, vcpus, lives_throughout", [
    ("halts", "halted", 2, True), ("halts", "minute", 1, False), ("sleeping", "ticking", 1, False),
    ("polling", "polling", 1, False), ("crowded", "a", 1, True), ("throttled", "limited", 1, False),
])
def test_the_parts_add_up_in_every_interval(results, recording, guest, vcpus, lives_throughout):
    by_vcpu = ledgers(results / f"{recording}.kvmf", guest)
    assert sorted(by_vcpu) == list(range(vcpus))
    for intervals in by_vcpu.values():
        whole = intervals if lives_throughout else intervals[1:-1]
        assert whole and [sum(parts.values()) for parts in whole] == approx([1] * len(whole), 0.01)


def test_a_vcpu_that_was_halted_before_the_agent_is_idle_and_has_no_exits(results):
    assert shares(results / "halts.kvmf", "halted") == {"idle": 1}
    assert figures(results / "halts.kvmf", "guest")["halted"] == 0


def test_a_minutes_halt_counts_once_and_fills_its_intervals(results):
    halts = [row for interval in recorded.intervals(results / "halts.kvmf")
             for row in interval.rows() if row["key"] == "hlt"]
    assert sum(row["count"] for row in halts) == 1
    assert sum(row["time_ns"] for row in halts) == approx(60e9, 0.01)
    assert max(row["time_ns"] for row in halts) < 1.3e9


def test_a_halting_guest_is_idle_and_not_overhead(results):
    assert shares(results / "sleeping.kvmf", "ticking")["idle"] > 0.98
    row, = recorded.report(results / "sleeping.kvmf", "--by", "guest")["rows"]
    assert row["cores"] < 0.01 and row["p99_ns"] < 1e6
    assert row["halt_ns"] == approx(3e9, 0.02)


def test_halt_polling_is_shown_apart(results):
    assert shares(results / "polling.kvmf", "polling")["poll"] > 0.9
    assert figures(results / "polling.kvmf", "guest", name="cores")["polling"] < 0.05


@pytest.mark.parametrize("guest", "abc")
def test_three_busy_vcpus_wait_two_thirds_and_blame_each_other(results, guest):
    ledger = shares(results / "crowded.kvmf", guest)
    assert (ledger["wait"], ledger["guest"]) == approx((2 / 3, 1 / 3), abs=0.03)
    culprits = shares(results / "crowded.kvmf", guest, "wait")
    assert [culprits[other] for other in "abc" if other != guest] == approx([0.5, 0.5], abs=0.05)
    assert guest not in culprits


def test_a_crowd_of_culprits_gets_32_cells_and_loses_no_time(results):
    waits = max(([row for row in interval.rows() if row["event"] == "wait"]
                 for interval in recorded.intervals(results / "mobbed.kvmf")), key=len)
    named = [row["key"] for row in waits if row["key"] != "other"]
    assert len(named) < len(waits)
    assert 24 <= len(named) <= 32  # the kernel's workers take a cell each, and share a name
    blamed, ledger = (figures(results / "mobbed.kvmf", "key", "--event", event, name="time_ns")
                      for event in ("wait", "state"))
    assert sum(blamed.values()) == approx(ledger["wait"], 0.01)


def test_waits_agree_with_schedstat(results):
    before, after = (map(int, (results / name).read_text().split())
                     for name in ("before.txt", "after.txt"))
    expected = {guest: last - first for guest, first, last in zip("abc", before, after)}
    found = figures(results / "crowded.kvmf", "guest", "--event", "wait", name="time_ns")
    assert found == approx(expected, 0.05)


def test_preemption_is_not_handling_cost_and_names_the_process(results):
    recording = results / "hogged.kvmf"
    assert shares(recording, "victim", "wait")["sh"] > 0.9
    ledger = figures(recording, "key", "--event", "state", name="time_ns")
    row, = recorded.report(recording, "--by", "guest")["rows"]
    assert row["cpu_ns"] == approx(ledger["kernel"] + ledger.get("vmm", 0), 0.01)
    assert row["time_ns"] > 1.5 * row["cpu_ns"]


def test_throttling_is_blamed_on_the_cgroup(results):
    recording = results / "throttled.kvmf"
    assert shares(recording, "limited")["wait"] == approx(0.8, abs=0.05)
    assert shares(recording, "limited", "wait")["[cgroup throttling]"] > 0.95


def test_each_interval_carries_the_gauges(results):
    def gauges(recording):
        interval = recorded.intervals(results / recording)[2]
        columns = interval.columns
        return interval.message.duration_ns, {
            (interval.guests[guest - 1].name if guest else None, streams.GAUGES[kind]): value
            for guest, kind, value in zip(columns.gauge_guest, columns.gauge_kind,
                                          columns.gauge_value)}

    duration_ns, busy = gauges("crowded.kvmf")
    assert busy[None, "cpu_busy_ns"] == approx(duration_ns, 0.1)
    assert busy[None, "cpu_pressure_ns"] == approx(duration_ns, 0.1)
    assert (None, "io_pressure_ns") in busy and (None, "memory_pressure_ns") in busy
    assert 512 << 20 < busy[None, "memory_available_bytes"] < 1536 << 20
    assert ("a", "memory_bytes") not in busy

    duration_ns, idle = gauges("halts.kvmf")
    assert idle[None, "cpu_busy_ns"] < 0.1 * duration_ns
    assert idle["halted", "memory_bytes"] == 512 << 20
    assert 0 < idle["halted", "resident_bytes"] < 64 << 20 and idle["halted", "major_faults"] == 0
