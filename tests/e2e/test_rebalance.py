"""kvmfleet rebalance on small fleets, in which the right move is known."""
import csv
import dataclasses
import io
import json
import uuid
import zlib

import pytest

import streams
from streams import SECOND, Guest, Interval, Row, host

START = 1_767_225_600  # 2026-01-01T00:00:00Z
GIB = 1 << 30
STEP_HOURS = 6
STEPS = range(28)
LENGTH = STEP_HOURS * 3600 * SECOND
ON = streams.wire.ON


@dataclasses.dataclass
class Load:
    """A guest, and the cores that it wants by day and by night."""
    name: str
    day: float
    night: float
    gib: int = 8
    steps: range = STEPS
    setup: dict = dataclasses.field(default_factory=dict)
    labels: tuple = ()
    throttled: float = 0
    confined: float = 0

    @property
    def guest(self):
        number = zlib.crc32(self.name.encode())
        return Guest(self.name, pid=number % 30000, vcpus=8, uuid=str(uuid.UUID(int=number)),
                     labels=self.labels, setup=tuple({"platform": "libvirt", **self.setup}.items()))


def week(name, *loads, steps=STEPS, cluster="one", gib=64, own_gib=0, **facts):
    """A host of 10 CPUs. What they cannot serve is steal, blamed on the busiest other guest."""
    facts = host(name, {"cluster": cluster}, cpus_online=10, memory_bytes=gib * GIB, **facts)
    intervals = []
    for step in steps:
        wants = [(load, load.day if step % 4 in (1, 2) else load.night)
                 for load in loads if step in load.steps]
        served = min(10 / (sum(cores for _, cores in wants) or 1), 1)
        rows, gauges = [], []
        for load, cores in wants:
            others = sorted((-wanted, other.name, other.guest) for other, wanted in wants
                            if other is not load)
            steal = cores * (1 - served) + load.confined
            spent = dict(guest=cores * served, wait=steal + load.throttled)
            rows += [Row(load.guest, state, event="state", time_ns=round(part * LENGTH))
                     for state, part in spent.items()]
            rows += [Row(load.guest, key, 1, round(part * LENGTH), event="wait", peer=peer)
                     for key, part, peer in [(None, steal, others and others[0][2]),
                                             ("[cgroup throttling]", load.throttled, None)] if part]
            gauges += [(load.guest, "memory_bytes", load.gib * GIB),
                       (load.guest, "resident_bytes", load.gib * GIB // 2)]
        used = own_gib * GIB + sum(load.gib * GIB // 2 for load, _ in wants)
        gauges += [(None, "cpu_busy_ns", round(sum(cores for _, cores in wants) * served * LENGTH)),
                   (None, "memory_available_bytes", gib * GIB - used)]
        intervals.append(Interval(facts, step * STEP_HOURS * 3600, rows, gauges=gauges, epoch=START,
                                  seconds=STEP_HOURS * 3600, sequence=step))
    return intervals


@pytest.fixture
def plan(kvmfleet):
    def call(intervals, *words, **options):
        options["input"] = streams.recording(intervals)
        if "--format" in words or "status" in options:
            return kvmfleet("rebalance", "-i", "-", *words, **options)
        return kvmfleet.json("rebalance", "-i", "-", *words, **options)
    return call


def moves(answer):
    return [(row["guest"], row["from"], row["to"]) for row in answer["rows"]]


def outcomes(answer):
    return {row["host"]: row["outcome"] for row in answer["hosts"]}


def staying(answer):
    return {guest["guest"]: guest["reason"] for row in answer["hosts"] for guest in row["staying"]}


def hot(name="batch", **batch):
    """At night it lacks 2 CPUs. `fixed` cannot move, so only the other guest can."""
    return week("hot", Load("fixed", 1, 7, setup={"passthrough": ON}), Load(name, 1, 5, **batch))


def test_a_guest_that_peaks_at_night_goes_to_a_host_that_peaks_by_day(plan):
    """The host that peaks at night has the lower mean."""
    fleet = hot() + week("owl", Load("a", 0.5, 6)) + week("lark", Load("b", 6, 2))
    answer = plan(fleet)
    assert moves(answer) == [("batch", "hot", "lark")]
    assert outcomes(answer) == {"hot": "relieved"}
    assert answer["hosts"][0]["overloaded_ns"] == 14 * LENGTH
    move, = answer["rows"]
    figures = dict(from_peak_before=1.2, from_peak_after=0.7, to_peak_before=0.6, to_peak_after=0.7,
                   from_steal_before=1, demand_cores=3, blame=7 / 12, memory_bytes=8 * GIB)
    assert {name: move[name] for name in figures} == pytest.approx(figures)
    assert move["from_steal_after"] < 0.05 and move["delays"] == "fixed"
    text = " ".join(plan(fleet, "--format", "table").stdout.split())
    assert "hot was overloaded for 3d12h" in text and "120% > 70% 60% > 70%" in text
    assert "It caused 58% of the waiting there, and delayed fixed most." in text
    row, = csv.DictReader(io.StringIO(plan(fleet, "--format", "csv").stdout))
    assert (row["guest"], row["command"]) == ("batch", move["command"])


def test_an_uneven_fleet_without_harm_is_left_alone(plan):
    fleet = week("full", Load("a", 5, 5), Load("b", 4, 4)) + week("empty")
    assert (moves(plan(fleet)), plan(fleet)["hosts"]) == ([], [])
    assert "No move is needed: on 2 hosts" in plan(fleet, "--format", "table").stdout


@pytest.mark.parametrize("steps", [range(20, 28), range(0, 12)], ids=["brief", "over"])
def test_harm_must_be_sustained_and_recent(plan, steps):
    assert plan(hot(steps=steps) + week("empty"))["hosts"] == []


def test_of_two_guests_that_end_the_harm_the_smaller_moves(plan):
    fleet = week("hot", Load("large", 6, 6, gib=48), Load("small", 6, 6)) + week("empty")
    assert moves(plan(fleet)) == [("small", "hot", "empty")]


def test_after_its_move_it_advises_none(plan):
    fleet = hot(steps=range(27)) + week("new", Load("batch", 1, 5, steps=range(27, 28)))
    answer = plan(fleet + week("empty"))
    assert (moves(answer), outcomes(answer)) == ([], {"hot": "settled"})


def test_a_guest_takes_its_past_to_its_new_host(plan):
    """`taken` was empty all week, but has just got a guest that works at night."""
    others = (week("left", Load("owl", 1, 7, steps=range(27)), vendor="amd")
              + week("taken", Load("owl", 1, 7, steps=range(27, 28))))
    assert staying(plan(hot() + others))["batch"] == "overload"


def test_memory_that_a_guest_has_left_is_free_again(plan):
    emptied = week("emptied", Load("gone", 1, 1, gib=60, steps=range(20)), own_gib=25)
    assert moves(plan(hot() + emptied)) == [("batch", "hot", "emptied")]


def test_a_guest_that_moved_lately_moves_only_in_a_drain(plan):
    fleet = hot(steps=range(4, 28)) + week("old", Load("batch", 1, 5, steps=range(4)))
    assert staying(plan(fleet))["batch"] == "moved-lately"
    drain = plan(fleet, "--drain", "hot", "--format", "json", status=1)  # `fixed` stays
    assert moves(json.loads(drain.stdout)) == [("batch", "hot", "old")]


IDLE = Load("idle", 0.1, 0.1)


@pytest.mark.parametrize("batch, target, words, reason", [
    ({}, dict(cluster="two"), [], "no-host"),
    ({}, dict(kernel="6.12"), ["--by", "kernel"], "no-host"),
    ({}, dict(steps=range(14, 28)), [], "no-host"),
    ({}, dict(vendor="amd"), [], "cpu-model"),
    ({}, dict(cpu_model="older"), [], "cpu-model"),
    (dict(setup={"vcpu_model": "Skylake"}), dict(cpu_model="older"), [], "cpu-model"),
    (dict(gib=60), {}, [], "allocation"),
    ({}, {}, ["--cpu-allocation-ratio", "1.5"], "allocation"),
    ({}, dict(own_gib=50), [], "memory-use"),
    ({}, {}, ["--apart", "idle,batch"], "apart"),
    ({}, {}, ["--keep", "batch"], "kept"),
    ({}, {}, ["--keep", Load("batch", 0, 0).guest.uuid], "kept"),
    (dict(confined=0.5), {}, [], "confined"),
    (dict(steps=range(15, 28)), {}, [], "new")])
def test_what_keeps_a_guest_in_place(plan, batch, target, words, reason):
    answer = plan(hot(**batch) + week("other", IDLE, **target), *words)
    assert (moves(answer), outcomes(answer)) == ([], {"hot": "no-move"})
    assert staying(answer) == {"fixed": "passthrough", "batch": reason}


def test_a_named_cpu_model_may_go_where_that_model_runs(plan):
    for model, expected in ("Skylake", [("batch", "hot", "other")]), ("host", []):
        setup = {"vcpu_model": model}
        other = week("other", Load("idle", 0.1, 0.1, setup=setup), cpu_model="older")
        assert moves(plan(hot(setup=setup) + other)) == expected


def test_steal_that_no_move_ends_is_told_apart(plan):
    answer = plan(week("quota", Load("a", 4, 4, throttled=3), Load("b", 4, 4)) + week("empty")
                  + week("pinned", Load("c", 1, 1, confined=1), Load("d", 1, 1, confined=1)))
    assert moves(answer) == []
    assert outcomes(answer) == {"quota": "not-crowded", "pinned": "not-crowded"}


def test_a_host_that_is_silent_or_hides_its_load_is_not_judged(plan):
    answer = plan(hot() + week("silent", IDLE, steps=range(26))
                  + week("dedicated", Load("d", 1, 1, setup={"cpu_pm": ON})))
    assert outcomes(answer) == {"hot": "no-move", "silent": "unknown", "dedicated": "unknown"}


def test_a_drain_says_what_does_not_fit_and_whom_it_burdens(plan):
    fleet = (week("old", Load("huge", 1, 1, gib=100), Load("owl", 1, 6), gib=128)
             + week("other", Load("busy", 1, 6)))
    answer = json.loads(plan(fleet, "--drain", "old", "--format", "json", status=1).stdout)
    assert moves(answer) == [("owl", "old", "other")]
    assert outcomes(answer) == {"old": "not-drained", "other": "burdened"}
    assert staying(answer) == {"huge": "allocation"}
    assert "old cannot be drained: 1 of its 2" in plan(fleet, "--drain", "old", "--format",
                                                       "csv", status=1).stderr


def changing(name, cores):
    """A host on which a guest came and another went."""
    return week(name, Load(f"{name}-old", cores, cores, steps=range(14)),
                Load(f"{name}-new", cores, cores, steps=range(14, 28)))


@pytest.mark.parametrize("best, peak", [
    (week("best", Load("gone", 9, 9, steps=range(26)), Load("small", 1, 1)), 0.1),
    (week("best", Load("owl", 1, 2, steps=range(27, 28)))
     + week("left", Load("owl", 1, 2, steps=range(27)), vendor="amd"), 0.2)],
    ids=["emptied", "arrival"])
def test_a_drain_finds_the_best_of_more_hosts_than_it_reads(plan, best, peak):
    """Each `taken` looks idle, but has just got a large guest."""
    fleet = week("old", Load("batch", 1, 1)) + best
    for number in range(70):
        fleet += changing(f"usual-{number}", 3)
        fleet += week(f"taken-{number}", Load(f"large-{number}", 8, 8, steps=range(26, 28)))
    move, = plan(fleet, "--drain", "old")["rows"]
    assert (move["to"], move["to_peak_before"]) == ("best", pytest.approx(peak))


def test_a_drain_reads_more_hosts_where_the_estimates_misled_it(plan):
    """The guest of each `peaky` came at an hour at which it has no work."""
    fleet = week("old", Load("batch", 4, 1)) + changing("steady", 3)
    for number in range(70):
        fleet += week(f"peaky-{number}", Load(f"lark-{number}", 8, 0.1, steps=range(27, 28)))
        fleet += week(f"left-{number}", Load(f"lark-{number}", 8, 0.1, steps=range(27)),
                      vendor="amd")
    answer = plan(fleet, "--drain", "old")
    assert (moves(answer), outcomes(answer)) == ([("batch", "old", "steady")], {"old": "drained"})


def test_a_drain_packs_tightly_where_spreading_leaves_a_guest_over(plan):
    guests = Load("a", 1, 1, gib=30), Load("b", 1, 1, gib=20), Load("c", 1, 1, gib=20)
    fleet = week("old", *guests, gib=128) + week("wide", gib=40) + week("narrow", IDLE, gib=38)
    answer = plan(fleet, "--drain", "old")
    assert moves(answer) == [("a", "old", "narrow"), ("b", "old", "wide"), ("c", "old", "wide")]
    assert outcomes(answer) == {"old": "drained"}


UUID = Load("batch", 0, 0).guest.uuid
HOSTILE = "x'; reboot #\n$(reboot)\x1b[2J"


@pytest.mark.parametrize("name, platform, labels, target, command", [
    ("batch", "libvirt", (), "b.example",
     f"virsh migrate --live --persistent --undefinesource {UUID} qemu+ssh://b.example/system"),
    ("batch", "proxmox", (("vmid", "101"),), "b.example", "qm migrate 101 b --online"),
    ("batch", "openstack", (), "b", "openstack --os-compute-api-version 2.30 server migrate "
     f"--live-migration {UUID} --host b"),
    ("batch", "kubevirt", (("namespace", "shop"),), "b",
     "virtctl migrate batch --namespace shop --addedNodeSelector kubernetes.io/hostname=b"),
    ("batch", "incus", (("project", "shop"),), "b", "incus move batch --project shop --target b"),
    ("batch", "", (), "b", None),
    (HOSTILE, "incus", (("project", "shop"),), "b", None),
    ("--all", "incus", (("project", "shop"),), "b", None),
    ("batch", "libvirt", (), "b;reboot", None)])
def test_commands(plan, name, platform, labels, target, command):
    fleet = hot(name, setup={"platform": platform}, labels=labels) + week("b", hostname=target)
    assert [row["command"] for row in plan(fleet)["rows"]] == [command]
    text = plan(fleet, "--format", "table").stdout
    assert f"\n   {command or 'No command'}" in text and "\x1b" not in text and "\n$(" not in text


@pytest.mark.parametrize("words, status, message", [
    (["--keep", "bach"], 1, "did you mean 'batch'?"), (["--apart", "batch"], 2, "two guests"),
    (["--apart", "batch,batch"], 2, "two guests"),
    (["--drain", "cold"], 1, "no host 'cold'"), (["--drain", "silent"], 1, "silent is silent"),
    (["--by", "rack"], 2, "none has 'rack'"), (["--guest", "batch"], 2, "whole hosts"),
    (["--label", "cluster=none"], 1, "no host"), (["--steal", "0"], 2, "not a share"),
    (["--columns", "x"], 2, "choose from move, guest"), (["--sort", "rate"], 2, "cannot be sorted"),
    (["--until", "2020-01-01"], 1, "no data")])
def test_refusals(plan, words, status, message):
    fleet = hot() + week("silent", steps=range(20))
    assert message in plan(fleet, *words, status=status).stderr
