"""perf capture and perf.data files give the counts that BPF gives, and say what they missed."""
import collections
import json
from datetime import datetime

import pytest
from pytest import approx

import fleet
import lab
import recorded
from recorded import counts, figures

COUNTS = r"""
. ./agents.sh
start bpf --capture bpf --probes default,tracepoints
start perf --capture perf --perf-budget unlimited --probes default,tracepoints
GUEST_STAGGER=1 guest cimr 50 2
GUEST_STAGGER=1 GUEST_ONE_THREAD=1 guest ci 50 2
guest th 50 1
guest DIH 20 1
perf stat -x, -o perf.csv -e kvm:kvm_exit sh -c 'echo $$ >watched.pid; exec guest c 300 1'
stop

start lost --capture perf --perf-budget unlimited --probes exits
kill -STOP $agent; taskset 1 guest c 7000 1; kill -CONT $agent
taskset 1 guest c 1 1
stop

echo 2 >/proc/sys/kernel/perf_event_paranoid # at its default, Debian demands CAP_SYS_ADMIN
unpaused="kvmfleet-agent record --perf-budget unlimited"
without -bpf,-sys_admin $unpaused -o /tmp/denied.kvmf -- guest c 200 1 2>denied.txt

events="--no-bpf-event --no-buildid -e kvm:kvm_entry,kvm:kvm_exit,kvm:kvm_pio"
record() { perf record -a -k mono -g $events -o - "$@" -- sh -c 'guest ci 100 2 >/dev/null'; }
report() { kvmfleet report -i - --header --format json; }
record -z | report >compressed.json
# perf inject fails by itself unless it reads each write of perf record before the next.
taskset -p 1 $$
record | /usr/bin/chrt -f 1 perf inject -b | report >injected.json
taskset -p 3 $$
date +%s >now.txt
perf record -a -m 1 $events -o /tmp/overrun.data -- guest c 1000 1
perf record -C 0 $events,sched:sched_switch,sched:sched_wakeup -o /tmp/one-cpu.data -- \
    taskset 1 guest c 100 1
perf kvm stat record --no-bpf-event -a -o /tmp/whole.data -- guest ci 200 2
head -c $(($(wc -c </tmp/whole.data) * 2 / 3)) /tmp/whole.data >/tmp/cut.data
kvmfleet report -i /tmp/cut.data --format json >cut.json 2>cut.txt

echo confidentiality >/sys/kernel/security/lockdown
$unpaused -o /tmp/locked.kvmf -- guest c 200 1 2>locked.txt
mkdir -p /etc/kvmfleet
printf 'capture = bpf\n' >/etc/kvmfleet/agent.conf
refused forbidden kvmfleet-agent record -o /dev/null -- true
cp /tmp/*.kvmf /tmp/overrun.data /tmp/one-cpu.data /tmp/whole.data .
"""

# The clock counts instructions, so a busy build machine changes none of these times.
TIMES = r"""
. ./agents.sh
guest F 1 2 -name halted & halted=$!
sleep 1
echo +cpu >/sys/fs/cgroup/cgroup.subtree_control
mkdir /sys/fs/cgroup/tight
echo 20000 100000 >/sys/fs/cgroup/tight/cpu.max
cat >/tmp/load <<'END'
for name in a b c; do GUEST_LIFETIME_MS=300 guest b 1 1 -name $name & done; wait
export GUEST_LIFETIME_MS=400
GUEST_HALT_US=10000 guest H 1000 1 -name ticking
GUEST_ONE_THREAD=1 guest h 1000 2 -name one-thread
sh -c 'echo $$ >/sys/fs/cgroup/tight/cgroup.procs; exec guest b 1 1 -name limited' &
sleep 0.35; echo max >/sys/fs/cgroup/tight/cpu.max; wait
sh -c 'while :; do :; done' & hog=$!
GUEST_LIFETIME_MS=100 guest b 1 1 -name victim
kill $hog
END
start bpf --capture bpf --interval 100ms
start perf --capture perf --interval 100ms
perf record --no-bpf-event --no-buildid -a -k mono -e 'kvm:*' -o /tmp/file.kvmf \
    -e sched:sched_switch,sched:sched_wakeup,sched:sched_migrate_task -- sh /tmp/load
stop

start storm --capture perf --perf-budget 5 --interval 100ms
spent() { cut -d ' ' -f 1 /proc/$agent/schedstat; }
before=$(spent)
GUEST_LIFETIME_MS=400 guest c 1000000000 1 -name storming
echo $(($(spent) - before)) >spent.txt
settle; settle
stop
start unlimited --capture perf --perf-budget unlimited --interval 100ms
GUEST_LIFETIME_MS=200 guest c 1000000000 1 -name storming
stop
end $halted
cp /tmp/*.kvmf .
"""


def boot(folder, host, script, **options):
    return lab.boot(host, script, folder, programs=["perf", "setpriv", "chrt"],
                    files={"agents.sh": lab.LAB / "agents.sh"}, **options)


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    return boot(tmp_path_factory.mktemp("counts"), "amd-6.1", COUNTS)


@pytest.fixture(scope="module")
def timed(tmp_path_factory):
    return boot(tmp_path_factory.mktemp("times"), "amd-6.12", TIMES, icount=True)


def gap_kinds(answer):
    return {gap["kind"] for gap in answer["gaps"]}


@pytest.mark.parametrize("event", ["vmexit", "mmio", "ioport", "msr", "userspace"])
def test_counts_equal_those_of_bpf(counted, event):
    ours, theirs = (counts(counted / f"{name}.kvmf", "pid,vcpu,class,key", "--event", event)
                    for name in ("perf", "bpf"))
    assert ours == theirs and {50, 100} <= set(ours.values())


def test_another_tracer_sees_every_exit(counted):
    seen = int((counted / "perf.csv").read_text().strip().splitlines()[-1].split(",")[0])
    pid = (counted / "watched.pid").read_text().strip()
    assert sum(counts(counted / "perf.kvmf", "key", "--pid", pid).values()) == seen
    assert counts(counted / "perf.kvmf", "key", "--pid", pid,
                  "--event", "tracepoint")["kvm_exit"] == seen


@pytest.mark.parametrize("name, made", [("lost.kvmf", 7001), ("overrun.data", 1000)])
def test_what_a_full_ring_lost_is_a_gap_of_that_size(counted, name, made):
    answer = recorded.report(counted / name)
    seen = recorded.column(answer, "key")["cpuid"]
    assert gap_kinds(answer) == {"lost-events"}
    assert 0 < seen < made <= seen + sum(gap["count"] for gap in answer["gaps"])


@pytest.mark.parametrize("name", ["denied", "locked"])
def test_auto_falls_back_and_hosts_flags_it(counted, name):
    assert counts(counted / f"{name}.kvmf", "key")["cpuid"] == 200
    assert "capturing with perf, which costs more" in (counted / f"{name}.txt").read_text()
    lines = fleet.run("kvmfleet", "hosts", "-i", counted / f"{name}.kvmf").stdout.splitlines()
    assert " perf (fallback) " in lines[3] and "hv fell back to perf: bpf-raw: " in lines[4]


def test_the_settings_can_forbid_the_fallback(counted):
    message = (counted / "forbidden.txt").read_text()
    assert message.count("\n") == 1 and "bpf-raw: " in message and "perf:" not in message


@pytest.mark.parametrize("name", ["compressed", "injected"])
def test_a_live_pipe_with_call_chains(counted, name):
    answer = json.loads((counted / f"{name}.json").read_text())
    assert recorded.column(answer, "key")["cpuid"] == 200 and not answer["gaps"]
    assert answer["hosts"][0]["kernel"].startswith("6.1.")
    start = datetime.fromisoformat(answer["start"]).timestamp()
    assert 0 <= int((counted / "now.txt").read_text()) + 1 - start < 300


def test_a_file_of_some_cpus_says_so_and_has_no_ledger(counted):
    assert counts(counted / "one-cpu.data", "key")["cpuid"] == 100
    done = fleet.run("kvmfleet", "report", "-i", counted / "one-cpu.data", "--event", "state")
    assert "only 1 of 2 CPUs" in done.stderr and "probes-off" in done.stdout


def test_a_cut_file_is_read_with_the_formats_of_its_own_host(counted):
    assert counts(counted / "whole.data", "key")["cpuid"] == 400
    answer = json.loads((counted / "cut.json").read_text())
    assert 0 < recorded.column(answer, "key")["cpuid"] < 400 and answer["gaps"]
    assert "this kernel's were used" in (counted / "cut.txt").read_text()


def times(folder, source, event):
    """{(guest, vCPU): {key: time}}, with guests under the names that BPF gave their pids."""
    names = {row["pid"]: row["guest"]
             for row in recorded.report(folder / "bpf.kvmf", "--by", "guest")["rows"]}
    answer = recorded.report(folder / f"{source}.kvmf", "--by", "guest,vcpu,key", "--event", event)
    assert not answer["gaps"]
    found = collections.defaultdict(collections.Counter)
    for row in answer["rows"]:
        key = names.get(row.get("peer_pid"), row["key"])
        found[names[row["pid"]], row["vcpu"]][key] += row["time_ns"]
    return found


@pytest.mark.parametrize("source", ["perf", "file"])
@pytest.mark.parametrize("event", ["state", "wait"])
def test_the_ledger_and_the_culprits_are_those_of_bpf(timed, source, event):
    ours, theirs = times(timed, source, event), times(timed, "bpf", event)
    for vcpu in [*((name, 0) for name in ("a", "b", "c", "ticking", "limited", "victim")),
                 ("one-thread", 0), ("one-thread", 1)]:
        # perf tells of a thread's end before it sleeps to tear its VM down, and BPF after.
        keys = (ours[vcpu].keys() | theirs[vcpu].keys()) - {vcpu[0] != "one-thread" and "blocked"}
        assert {key: ours[vcpu][key] for key in keys} == approx(
            {key: theirs[vcpu][key] for key in keys}, rel=0.02, abs=8e6), vcpu
    if event == "wait":
        assert min(ours["a", 0]["b"], ours["a", 0]["c"]) > 70e6
        assert ours["limited", 0]["[cgroup throttling]"] > 200e6 and ours["victim", 0]["sh"] > 30e6
    else:
        assert min(ours["ticking", 0]["idle"], ours["one-thread", 1]["blocked"]) > 150e6


def test_the_parts_add_up_in_every_interval(timed):
    for guest in "a", "ticking", "limited", "one-thread":
        for intervals in recorded.ledgers(timed / "perf.kvmf", guest).values():
            sums = [sum(parts.values()) for parts in intervals[1:-1]]
            assert sums and sums == approx([1] * len(sums), 0.01)


def test_a_vcpu_that_was_halted_before_the_agent_is_idle_throughout(timed):
    count = len(recorded.intervals(timed / "perf.kvmf"))
    assert recorded.ledgers(timed / "perf.kvmf", "halted") == {
        vcpu: [{"idle": approx(1)}] * count for vcpu in (0, 1)}


def test_a_storm_keeps_to_the_budget_and_is_a_gap(timed):
    answer = recorded.report(timed / "storm.kvmf")
    assert "throttled" in gap_kinds(answer) and 0 < answer["coverage"] < 0.9
    # The storm touches at most five intervals.
    assert int((timed / "spent.txt").read_text()) < 0.05 * 5 * 100e6
    assert figures(timed / "storm.kvmf", "guest")["storming"] > 1000
    assert recorded.ledgers(timed / "storm.kvmf", "halted")[0][-1] == {"idle": approx(1)}


def test_a_storm_never_pauses_an_unlimited_budget(timed):
    answer = recorded.report(timed / "unlimited.kvmf", "--by", "guest")
    assert "throttled" not in gap_kinds(answer)
    assert recorded.column(answer, "guest")["storming"] > 1000
