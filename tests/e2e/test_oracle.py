"""Over random fleets and questions, each answer is the oracle's for the window that it states, or
declares its gap. KVMFLEET_SEEDS=100 tries more fleets."""
import collections
import dataclasses
import io
import os
import random

import pytest

import fleet as programs
import streams
from clickhouse import Cluster, Member
from oracle import Fleet, Question, highest_rates, holds, length_of, moment, span_of
from streams import SECOND

SEEDS = range(int(os.environ.get("KVMFLEET_SEEDS", 8)))
QUESTIONS = 16
UNITS = {None: SECOND, "1s": SECOND, "1m": 60 * SECOND, "1h": 3600 * SECOND, "1d": 86400 * SECOND}


def gaps_of(answer, host, kind):
    return [(moment(gap["start"]), moment(gap["end"])) for gap in answer["gaps"]
            if (gap["host"], gap["kind"]) == (host, kind)]


def check_window(question, answer, counted, unit):
    """It holds what was asked for, and a long interval that the question cut."""
    start, end = moment(answer["start"]), moment(answer["end"])
    asked = round(question.since * 1000) * 10**6, round(question.until * 1000) * 10**6
    assert start <= asked[0] and asked[1] <= end
    for first, last in map(span_of, counted):
        if unit == SECOND and any(first + SECOND < edge < last - SECOND for edge in asked):
            assert start <= first and last <= end


def check_gaps(fleet, question, answer):
    """A host is silent where it sent nothing, and nowhere else."""
    start, end = moment(answer["start"]), moment(answer["end"])
    data_end = max(span_of(interval)[1] for interval in fleet.intervals())
    for host, sent in fleet.sent.items():
        if not sent or question.host not in (None, host):
            continue
        measured, silent = list(map(span_of, sent)), gaps_of(answer, host, "silent")
        edges = sent[0].seconds * SECOND + SECOND
        assert length_of(measured) + length_of(silent) - length_of(measured + silent) <= edges
        expected = max(start, measured[0][0]), min(end, data_end)
        if not question.guest and expected[0] < expected[1]:
            known = measured + silent
            assert length_of(known + [expected]) - length_of(known) <= edges
    assert {gap["kind"] for gap in answer["gaps"]} <= {"silent", "rolled-up"}


def check_rows(fleet, question, answer, counted, keeps_edges):
    start, end = moment(answer["start"]), moment(answer["end"])
    sums = collections.defaultdict(lambda: [0, 0])
    spans = collections.defaultdict(list)
    measured = collections.Counter()
    for interval in counted:
        first, last = span_of(interval)
        spans[interval.host.name].append((max(first, start), min(last, end)))
        measured[interval.host.name] += interval.seconds
    # The mean over the window, if nothing happened in any gap.
    share = {host: length_of(spans[host]) / (end - start) for host in measured}
    lowest = collections.Counter()
    for interval in counted:
        for group, (count, time_ns) in question.groups(interval).items():
            sums[group][0] += count
            sums[group][1] += time_ns
            lowest[group] += count / measured[interval.host.name] * share[interval.host.name]
    # A guest that moved within the only interval that shows it looks like two clones.
    rows = collections.defaultdict(list)
    for row in answer["rows"]:
        if row["count"] or row["time_ns"]:
            rows[tuple(row[name] for name in question.names())].append(row)
    assert "guest" in question.names() or all(len(same) == 1 for same in rows.values())
    # An edge that is kept inside a detail interval leaves its times unknown.
    for group, same in rows.items() if "detail" in answer and keeps_edges else ():
        if any(row["time_ns"] is None for row in same):
            sums[group][1] = sum(row["time_ns"] or 0 for row in same)
    assert {group: [sum(row[name] or 0 for row in same) for name in ("count", "time_ns")]
            for group, same in rows.items()} == sums
    if question.event == "state":
        return

    highest = highest_rates(question, [each for each in fleet.ran if span_of(each)[0] < end
                                       and span_of(each)[1] > start])
    for group, same in rows.items():
        rates = [row["rate"] for row in same]
        assert lowest[group] * (1 - 1e-9) <= sum(rates), group
        assert max(rates) <= highest[group] * (1 + 1e-9), group
        for row in same if "host" in question.by else ():
            assert row["rate"] == pytest.approx(row["count"] / measured[row["host"]])


def find_detail_intervals(fleet):
    """By host and sequence number, something with the span of the interval that carried it."""
    found = {}
    for host, sent in fleet.sent.items():
        for record in streams.records(io.BytesIO(programs.as_pulses(sent))):
            whole = record.interval if record and record.HasField("interval") else None
            for further in range(whole.further + 1) if whole else ():
                found[host, whole.sequence + further] = dataclasses.replace(
                    sent[0], second=(whole.start_ns - sent[0].epoch * SECOND) / SECOND,
                    seconds=whole.duration_ns / SECOND)
    return found


def check(kvmfleet, fleet, seed, source, resolutions):
    chance = random.Random(seed)
    carriers = find_detail_intervals(fleet)
    for _ in range(QUESTIONS):
        question, resolution = Question.at_random(chance, fleet), chance.choice(resolutions)
        arguments = [*question.arguments(), *["--resolution", resolution] * bool(resolution)]
        print(*arguments)
        answer = kvmfleet.json(*arguments, *source)
        start, end = moment(answer["start"]), moment(answer["end"])
        counted = [
            interval for interval in fleet.intervals()
            if holds(start, end, carriers[interval.host.name, interval.sequence]
                     if question.needs_detail(resolution) else interval)
            and question.host in (None, interval.host.name)
            and not any(holds(*gap, interval)
                        for gap in gaps_of(answer, interval.host.name, "rolled-up"))]
        if UNITS[resolution] == SECOND:
            assert "rolled-up" not in {gap["kind"] for gap in answer["gaps"]}
        check_window(question, answer, [each for each in counted if question.groups(each)],
                     UNITS[resolution])
        check_gaps(fleet, question, answer)
        check_rows(fleet, question, answer, counted, resolution == "1s")


@pytest.mark.parametrize("seed", SEEDS)
def test_files(kvmfleet, tmp_path, seed):
    fleet = Fleet(seed)
    path = streams.write(tmp_path / "fleet.kvmf", fleet.intervals())
    check(kvmfleet, fleet, seed, ["-i", path], [None])


@pytest.mark.parametrize("seed", SEEDS)
def test_sqlite(kvmfleet, aggregator, seed):
    fleet = Fleet(seed)
    for host, intervals in fleet.sent.items():
        aggregator.send(host, intervals)
    programs.wait_for(aggregator.is_rolled)
    check(kvmfleet, fleet, seed, aggregator.source(), list(UNITS))


@pytest.mark.parametrize("seed", SEEDS[::2])
@pytest.mark.parametrize("then", ["nothing", "crash", "restore"])
def test_day_sums_in_sqlite(kvmfleet, aggregator, tmp_path, seed, then):
    """Fifty days, of which one interval of each host comes after its sums were built."""
    fleet = Fleet(seed, scale=3600)
    late = {host: sent[len(sent) // 3:][:1] for host, sent in fleet.sent.items()}
    for host, intervals in fleet.sent.items():
        aggregator.send(host, [each for each in intervals if each not in late[host]])
    programs.wait_for(aggregator.has_day_sums)
    for host, intervals in late.items():
        aggregator.send(host, intervals)
    if then == "restore":
        kvmfleet("backup", aggregator.data, tmp_path / "copy")
        aggregator.data = tmp_path / "copy"
    if then != "nothing":
        aggregator.kill()
        aggregator.start()
    check(kvmfleet, fleet, seed, aggregator.source(), ["1d"])
    programs.wait_for(aggregator.has_day_sums)
    check(kvmfleet, fleet, seed + 1, aggregator.source(), ["1d"])


@pytest.mark.parametrize("seed", SEEDS)
def test_pulses_in_files(kvmfleet, tmp_path, seed):
    fleet = Fleet(seed, has_host_work=False)
    path = tmp_path / "fleet.kvmf"
    path.write_bytes(b"".join(map(programs.as_pulses, fleet.sent.values())))
    check(kvmfleet, fleet, seed, ["-i", path], [None])


@pytest.mark.parametrize("seed", SEEDS)
def test_pulses_in_sqlite(kvmfleet, aggregator, seed):
    fleet = Fleet(seed, has_host_work=False)
    for host, intervals in fleet.sent.items():
        aggregator.send_pulses(host, intervals)
    programs.wait_for(aggregator.is_rolled)
    check(kvmfleet, fleet, seed, aggregator.source(), list(UNITS))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    with programs.Processes(folder) as processes:
        yield Cluster(processes, folder)


@pytest.mark.cluster
@pytest.mark.parametrize("form", ["whole", "pulses"])
@pytest.mark.parametrize("seed", SEEDS[::2])
def test_clickhouse(kvmfleet, processes, authority, cluster, seed, form):
    fleet = Fleet(seed, has_host_work=form == "whole")
    member = Member(processes, authority, cluster.options(f"{form}{seed}")).start()
    for host, intervals in fleet.sent.items():
        (member.send if form == "whole" else member.send_pulses)(host, intervals)
    programs.wait_for(lambda: cluster.is_rolled(f"{form}{seed}"))
    check(kvmfleet, fleet, seed, member.source(), list(UNITS))
