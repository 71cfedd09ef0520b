"""Generated hosts on which very many guests come and go. A query of files or of an archive pools
those, and one of a pipe cannot, so the pipe's answer is the one to match."""
import itertools
import json
import random
import time

import pytest

import streams
from fleet import wait_for
from steady import START, column, window
from streams import SECOND, Guest, Interval, Row, host

MINUTES, NEW_A_MINUTE = 100, 200
JOBS = 2 * MINUTES * NEW_A_MINUTE
ROAMER = "0a1b2c3d-0000-4000-8000-00000000000a"


def jobs(name, seed):
    """Each lives for one or two minutes. The host is silent in minute 50."""
    chance = random.Random(seed)
    facts, serial, stayers = host(name), itertools.count(1000), []
    for minute in range(MINUTES + 1):
        fresh = [Guest(f"{name}-{pid}", pid, 1 + pid % 2, labels=(("team", f"t{pid % 3}"),),
                       uuid=f"{seed:08}-0000-4000-8000-{pid:012}" if pid % 4 else "")
                 for pid in itertools.islice(serial, 0 if minute == 50 else NEW_A_MINUTE)]
        counts = {guest: chance.randrange(1, 10**6) for guest in stayers + fresh}
        counts[Guest(f"{name}-db", 1)] = 100_000
        # It is last but one in each of its lives, and first with all of them.
        if minute % 10 == 5:
            counts[Guest("roamer", 2, uuid=ROAMER, start_ns=minute)] = 900_000
        stayers = fresh[::5]
        rows = [row for guest, count in counts.items() for row in (
            Row(guest, "HLT" if count % 7 else "CPUID", count, 1000 + count % 5000),
            Row(guest, "wait", event="state", time_ns=count * 1000),
            Row(guest, "guest", event="state", time_ns=30 * SECOND))]
        if minute != 50:
            yield Interval(facts, 60 * minute + 120 * seed, rows, seconds=60, sequence=minute,
                           epoch=START, gauges=[(one, "memory_bytes", one.pid) for one in counts])


@pytest.fixture(scope="module")
def intervals():
    return [*jobs("a", 0), *jobs("b", 1)]


@pytest.fixture(scope="module")
def crowd(intervals, tmp_path_factory):
    return streams.write(tmp_path_factory.mktemp("crowd") / "crowd.kvmf", intervals)


def rounded(text):
    return json.loads(text, parse_float=lambda number: float(f"{float(number):.9g}"))


@pytest.mark.parametrize("words", [
    "report --by guest --limit 5", "report --by guest,key --limit 9 --sort p99_ns",
    "report --by vcpu --limit 5 --sort wait_share", "report --by pid --limit 5 --sort guest",
    "report --by guest --limit 5 --sort rate --reverse", "report --by team", "hosts",
    "history --by guest --limit 3 --step 10m --metric count,guests,vcpus,memory_bytes",
    "guest a-5001"])
def test_pooling_changes_no_answer(kvmfleet, crowd, words):
    asked = [*words.split(), "--format", "json", "-i"]
    piped = kvmfleet(*asked, "-", input=crowd.read_bytes())
    assert rounded(kvmfleet(*asked, crowd).stdout) == rounded(piped.stdout)


def test_a_limit_needs_no_memory_for_the_guests_past_it(aggregator, kvmfleet, intervals):
    for name, own in itertools.groupby(intervals, lambda each: each.host.name):
        aggregator.send(name, own)
    wait_for(aggregator.is_rolled)
    aggregator.stop()
    aggregator.start("--query-memory", "64M")
    asked = [*aggregator.source(), *window(0, 7200)]
    assert "--query-memory" in kvmfleet("top", "--once", "--limit", "0", *asked, status=1).stderr
    answer = kvmfleet.json("report", "--by", "guest", "--limit", "3", *asked)
    assert column(answer, "guest") == ["roamer", "a-db", "b-db"]
    assert column(answer, "count") == [18_000_000, 10_000_000, 10_000_000]
    assert f"({JOBS} more)" in kvmfleet("report", "--by", "guest", "--limit", "3", *asked).stdout
    assert kvmfleet.json("capacity", *asked)["rows"][0]["hosts"] == 2


def test_the_leaders_of_many_hosts_are_ranked_together(kvmfleet, tmp_path):
    """No host has more guests than the limit. `twice` leads on two hosts, and is one row."""
    limit, hosts = 1000, 20

    def minutes(number):
        facts = host(f"h{number}")
        rows = [Row(Guest(f"vm{number}-{pid}", pid), "CPUID", hosts * pid + number, 1000)
                for pid in range(1, limit)]
        twice = [Row(Guest("twice", limit, uuid=ROAMER), "CPUID", 10**6, 1000)]
        return [Interval(facts, 60 * minute, own, seconds=60, sequence=minute, epoch=START)
                for minute, own in enumerate(
                    [[], rows + twice * (number == 0), twice * (number == 1), []])]

    path = streams.write(tmp_path / "hosts.kvmf", itertools.chain(*map(minutes, range(hosts))))
    answer = kvmfleet.json("report", "--by", "guest", "--limit", limit, "-i", path)
    highest = hosts * limit - 1
    assert column(answer, "count") == [2 * 10**6, *range(highest, highest - limit + 1, -1)]


def test_a_limit_above_any_hosts_guests_needs_no_more_memory(aggregator, kvmfleet):
    """Host 0 reports for half as long as the others, so its rates are twice as high."""
    hosts, guests, limit = 64, 800, 1000
    expected = {"wait_share": {}, "rate": {}}
    for number in range(hosts):
        counts = {Guest(f"vm{number}-{pid}", pid): hosts * pid + number
                  for pid in range(1, guests + 1)}
        rows = [row for guest, count in counts.items() for row in (
            Row(guest, "CPUID", count, 1000), Row(guest, "wait", event="state", time_ns=count),
            Row(guest, "guest", event="state", time_ns=10**6 - count))]
        minutes = [[], rows, []] + [[]] * 3 * (number > 0)
        aggregator.send(f"h{number}", [
            Interval(host(f"h{number}"), 60 * minute, own, seconds=60, sequence=minute, epoch=START)
            for minute, own in enumerate(minutes)])
        for guest, count in counts.items():
            expected["wait_share"][guest.name] = count / 10**6
            expected["rate"][guest.name] = count / (60 * len(minutes))
    wait_for(aggregator.is_rolled)
    aggregator.stop()
    aggregator.start("--query-memory", "64M")
    asked = ["report", "--by", "guest", *aggregator.source(), *window(0, 360)]
    assert "--query-memory" in kvmfleet(*asked, "--limit", 0, status=1).stderr
    for sort, figures in expected.items():
        answer = kvmfleet.json(*asked, "--limit", limit, "--sort", sort, "--columns", "+" + sort)
        assert column(answer, sort) == pytest.approx(sorted(figures.values())[:-limit - 1:-1])
        assert column(answer, sort) == pytest.approx([*map(figures.get, column(answer, "guest"))])


def test_leaders_by_rate_lose_their_rank_when_more_of_their_hosts_time_comes(aggregator):
    """Pulses are read last. Those of host 0 make its time four times as long."""
    epoch = int(time.time()) // 10 * 10 - 20
    for number in range(40):
        rows = [Row(Guest(f"vm{number}-{pid}", pid), "CPUID", (100 - number) * 1000 + pid, 10)
                for pid in range(1, 701)]
        aggregator.send(f"h{number}", [Interval(host("a"), second, own, epoch=epoch)
                                       for second, own in enumerate([[], rows, []], 7)])
    aggregator.send_pulses("h0", [Interval(host("a"), second, epoch=epoch)
                                  for second in range(10, 19)], is_open=True, stored=-1)
    query = streams.wire.Query(since=streams.wire.Moment(ns=epoch * SECOND), tables=[
        streams.wire.Selection(by=["guest"], sort="rate", limit=500)])

    def first():
        with aggregator.connect("reader") as reader:
            return reader.ask(query).tables[0].rows[0].guest

    wait_for(lambda: first() == "vm1-700")


def test_a_leader_that_comes_back_can_lose_its_rank(kvmfleet, tmp_path):
    def minutes(name, slowness):
        rows = [Row(Guest(f"{name}-{pid}", pid), "CPUID", 1, slowness + pid)
                for pid in range(1, 7000)]
        return [Interval(host(name), 60 * minute, own, seconds=60, sequence=minute, epoch=START)
                for minute, own in enumerate([[], rows, []])]

    back = Interval(host("a"), 180, [Row(Guest("a-6999", 6999), "CPUID", 10**9, 10)], seconds=60,
                    sequence=3, epoch=START)
    path = streams.write(tmp_path / "back.kvmf",
                         [*minutes("a", 10**6), *minutes("b", 0), *minutes("c", 0), back])
    answer = kvmfleet.json("report", "--by", "guest", "--sort", "mean_ns", "--limit", 2, "-i", path)
    assert column(answer, "guest") == ["a-6998", "a-6997"]


def test_a_host_of_thousands_is_rolled_up_whole(aggregator, kvmfleet):
    """Each guest waits for other neighbours each time: more pairs than a rollup holds."""
    guests = [Guest(f"vm{pid}", pid) for pid in range(1, 1501)]
    aggregator.send("big", (
        Interval(host("big"), 5 * turn, seconds=5, sequence=turn, epoch=START, rows=[
            Row(guest, "vcpu", 1, 1000, event="wait", histogram={},
                peer=guests[(guest.pid + 5 * turn + step) % 1500])
            for guest in guests for step in range(5)]) for turn in range(24)))
    wait_for(aggregator.is_rolled)
    for resolution, rollups in ("1m", 2), ("1h", 1):
        asked = [*aggregator.source(), *window(0, 3600), "--resolution", resolution]
        answer = kvmfleet.json("report", *asked, "--event", "wait", "--by", "host")
        assert column(answer, "count") == [24 * 7500]
        kvmfleet("export", *asked, "-o", aggregator.data / "out.kvmf")
        with open(aggregator.data / "out.kvmf", "rb") as stream:
            assert sum(bool(each and each.HasField("interval"))
                       for each in streams.records(stream)) == rollups
