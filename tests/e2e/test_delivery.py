"""The real agent replays generated recordings to the real aggregator, through outages."""
import collections
import io
import resource
import signal
import time

import pytest

import streams
from fleet import run, wait_for
from streams import Guest, Interval, Row

WEB = Guest("web", vcpus=2)


def recording(path, count, key="CPUID", origin=streams.wire.GENERATED):
    """Ten intervals a second. The nth holds 2**n exits, so a total tells which were counted."""
    facts = streams.host("recorded", origin=origin)
    return streams.write(path, [
        Interval(facts, index / 10, [Row(WEB, key, 1 << index, each_ns=1)], seconds=0.1,
                 sequence=index) for index in range(count)])


def spooled(agent):
    intervals = []
    for path in sorted(agent.spool.glob("*.segment")):
        try:
            intervals += streams.read(io.BytesIO(path.read_bytes()))
        except FileNotFoundError:
            continue
    return intervals


def wait_for_spooled(agent, count):
    wait_for(lambda: len(spooled(agent)) >= count, f"{count} intervals in the spool")


@pytest.fixture
def report(kvmfleet, aggregator):
    return lambda: kvmfleet.json("report", *aggregator.source(), "--since", "1h")


def totals(answer):
    return {row["key"]: row["count"] for row in answer["rows"]}


def test_an_outage_of_the_aggregator_loses_nothing(aggregator, replay, report, tmp_path):
    agent = replay("a", recording(tmp_path / "recording", 40))
    wait_for(lambda: totals(report()), "the first interval")
    aggregator.kill()
    agent.wait_for_log("cannot connect")
    aggregator.start()
    assert agent.wait() == 0
    assert totals(report()) == {"CPUID": 2**40 - 1}
    assert not list(agent.spool.iterdir())


def test_a_killed_agents_spool_is_delivered_by_the_next(aggregator, replay, report, tmp_path):
    aggregator.stop()
    agent = replay("a", recording(tmp_path / "before", 50, "BEFORE"))
    wait_for_spooled(agent, 5)
    agent.kill()
    count = len(spooled(agent))
    with open(max(agent.spool.glob("*.segment")), "ab") as segment:
        segment.write(streams.frame(interval=streams.wire.Interval(sequence=99))[:-1])

    aggregator.start()
    agent = replay("a", recording(tmp_path / "after", 3, "AFTER"))
    assert agent.wait() == 0
    assert "cut off or damaged" in agent.log()
    assert totals(report()) == {"BEFORE": 2**count - 1, "AFTER": 7}


def test_what_was_stored_but_not_acknowledged_counts_once(aggregator, replay, report, tmp_path):
    aggregator.stop()
    agent = replay("a", recording(tmp_path / "before", 5, "BEFORE"))
    wait_for_spooled(agent, 5)
    agent.kill()
    segments = {path: path.read_bytes() for path in agent.spool.iterdir()}
    aggregator.start()
    for _ in range(2):
        for path, content in segments.items():
            path.write_bytes(content)
        assert replay("a", recording(tmp_path / "after", 1, "AFTER")).wait() == 0
    assert totals(report()) == {"BEFORE": 31, "AFTER": 2}


def dropped(answer):
    return sum(gap["count"] for gap in answer["gaps"] if "spool" in gap["kind"].lower())


def test_what_outlives_the_retention_is_a_gap(aggregator, replay, report, tmp_path):
    aggregator.stop()
    agent = replay("a", recording(tmp_path / "recording", 50), "--spool-retention", "2s")
    agent.wait_for_log("has reached --spool-retention")
    aggregator.start()
    assert agent.wait() == 0
    answer = report()
    # The oldest are gone. More may expire just after the first of the backlog has been sent.
    counted = totals(answer).get("CPUID", 0)
    assert counted % 2 == 0 and counted < 2**50 and counted.bit_count() + dropped(answer) == 50


def test_a_spool_that_takes_nothing_does_not_stop_live_data(replay, report, tmp_path):
    wide = [Row(WEB, f"{index}" * 1000, 1) for index in range(9)]
    agent = replay("a", streams.write(tmp_path / "recording", [
        Interval(streams.host("a"), 0, seconds=2),
        *(Interval(streams.host("a"), 2 + index / 10, wide, seconds=0.1) for index in range(9))]))
    # The limit leaves room for the log, but not for the keys.
    resource.prlimit(agent.pid, resource.RLIMIT_FSIZE, (4096, 4096))
    assert agent.wait() == 0
    assert agent.log().count("File too large") == 1
    assert collections.Counter(totals(report()).values()) == {9: 9}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_the_agent_and_keeps_its_spool(aggregator, replay, tmp_path, number):
    aggregator.stop()
    agent = replay("a", recording(tmp_path / "recording", 3), "--loop")
    wait_for_spooled(agent, 4)
    agent.stop(number)
    assert "stays in the spool" in agent.log()
    counts = [sum(row["count"] for row in interval.rows()) for interval in spooled(agent)]
    assert counts[:4] == [1, 2, 4, 1]


@pytest.mark.parametrize("recorded, shipped", [("MEASURED", "REPLAYED"),
                                               ("GENERATED", "GENERATED")])
def test_a_replay_is_marked_paced_and_moved_to_now(aggregator, replay, tmp_path, recorded, shipped):
    aggregator.stop()
    started_ns = time.time_ns()
    path = recording(tmp_path / "recording", 10, origin=getattr(streams.wire, recorded))
    agent = replay("a", path, "--loop")
    wait_for_spooled(agent, 15)
    agent.kill()
    intervals = spooled(agent)
    messages = [interval.message for interval in intervals]
    assert {interval.host.origin for interval in intervals} == {getattr(streams.wire, shipped)}
    assert len({message.run for message in messages} - {1}) == 1
    for index, message in enumerate(messages):
        assert (message.sequence, message.start_ns - messages[0].start_ns) == (index, index * 10**8)
    assert started_ns < messages[0].start_ns + 10**8
    assert messages[-1].start_ns + 10**8 < time.time_ns()
    # The histogram has moved from the vCPU's row to one of the guest.
    assert sorted((row["vcpu"] is None, row["count"]) for row in intervals[0].rows()) == [
        (False, 1), (True, 0)]


def test_a_replay_takes_the_agents_labels(aggregator, replay, kvmfleet, tmp_path):
    path = streams.write(tmp_path / "recording", [streams.Interval(
        streams.host("lab", {"rack": "1", "ring": "canary"}), 0,
        [streams.Row(streams.Guest("web"), "CPUID", 10)])])
    assert replay("a", path, "--label", "rack=2", "--label", "site=fra").wait() == 0
    row, = kvmfleet.json("report", *aggregator.source(), "--by", "rack,ring,site")["rows"]
    assert (row["rack"], row["ring"], row["site"], row["count"]) == ("2", "canary", "fra", 10)


def test_two_agents_cannot_share_a_spool(replay, tmp_path):
    path = recording(tmp_path / "recording", 3)
    replay("a", path, "--loop").wait_for_log("connected to")
    second = replay("a", path)
    assert second.wait() == 1
    assert "another agent is using the spool" in second.log()


def test_settings_come_from_a_file(aggregator, report, tmp_path):
    (tmp_path / "agent.conf").write_text(
        f"server = {aggregator.address}\nspool = {tmp_path}/new/spool\nspool_size = 10M\n"
        f"identity = {aggregator.authority.identity('agent')}\n")
    run("kvmfleet-agent", "--config", tmp_path / "agent.conf", "--replay",
        recording(tmp_path / "recording", 2))
    assert totals(report()) == {"CPUID": 3}


def test_a_recording_of_several_hosts_is_refused(replay, tmp_path):
    agent = replay("a", streams.write(tmp_path / "recording",
                                      [Interval(streams.host(name), 0) for name in "xy"]))
    assert agent.wait() == 1
    assert "several hosts (x and y)" in agent.log()
