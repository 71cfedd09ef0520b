"""What keeps `top` quick in a large fleet changes none of its figures."""
import signal
import time

import pytest

from streams import EPOCH, SECOND, Guest, Interval, Row, host, wire

HOSTS, GUESTS, SECONDS = 9, 5, 30


@pytest.fixture
def large(aggregator):
    first = int(time.time()) - SECONDS - EPOCH
    for number in range(HOSTS):
        guests = [Guest(f"guest-{number}-{pid}", pid) for pid in range(1, GUESTS + 1)]
        aggregator.send(f"host-{number}", [
            Interval(host("a"), first + second,
                     [Row(guest, "CPUID", 1 + (number * guest.pid + second) % 4, 100 * guest.pid)
                      for guest in guests]) for second in range(SECONDS)])
    return aggregator


def test_the_last_minute_starts_on_ten_seconds_and_has_the_figures_of_the_archive(large, kvmfleet):
    quick = kvmfleet.json("top", *large.source())
    assert quick["start"].removesuffix("Z").removesuffix(".000").endswith("0")
    slow = kvmfleet.json("report", "--by", "guest", "--since", quick["start"], "--until",
                         quick["end"], *large.source())
    assert len(quick["rows"]) == HOSTS * GUESTS
    for figure in "count", "time_ns":
        assert ({row["guest"]: row[figure] for row in quick["rows"]} ==
                {row["guest"]: row[figure] for row in slow["rows"]})


@pytest.mark.parametrize("sort, reverse", [("count", False), ("time_ns", True), ("guest", False),
                                           ("latency_count", False)])
def test_a_limit_gives_the_first_rows_of_the_whole_table(large, sort, reverse):
    reader = large.connect("reader")
    whole, *cut = reader.ask(wire.Query(tables=[
        wire.Selection(by=["guest"], sort=sort, reverse=reverse, limit=limit)
        for limit in (0, 1, 7, 22)])).tables
    for table, limit in zip(cut, (1, 7, 22)):
        assert (list(table.rows), table.row_count) == (whole.rows[:limit], HOSTS * GUESTS)


def test_screens_that_ask_the_same_share_one_answer(large):
    def screen(limit):
        return wire.Query(live=True, default_span_ns=60 * SECOND,
                          tables=[wire.Selection(by=["guest"], limit=limit)])

    leaver, other, *viewers = (large.connect("reader") for _ in range(12))
    large.popen.send_signal(signal.SIGSTOP)
    for viewer in leaver, *viewers:
        viewer.send_record(query=screen(3))
    leaver.__exit__()
    other.send_record(query=screen(4))
    large.popen.send_signal(signal.SIGCONT)
    answers = [viewer.receive().answer for viewer in viewers]
    assert {len(answer.tables[0].rows) for answer in answers} == {3}
    assert len({answer.now_ns for answer in answers}) < len(viewers) / 2
    assert len(other.receive().answer.tables[0].rows) == 4
