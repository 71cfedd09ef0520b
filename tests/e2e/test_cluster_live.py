"""On ClickHouse, a live screen reads each interval once, and still shows all that is stored."""
import dataclasses
import time

import pytest

from clickhouse import USER, Member, relay
from fleet import wait_for
from streams import SECOND, Guest, Interval, Row, host, wire

pytestmark = pytest.mark.cluster
SCREEN = wire.Query(default_span_ns=60 * SECOND, live=True,
                    tables=[wire.Selection(by=["host"], series_seconds=60)])


@dataclasses.dataclass
class Pair:
    """One aggregator is watched, and its statements noted. Most hosts report to the other."""
    watched: Member
    other: Member
    statements: list
    epoch: int

    def seconds(self, numbers, **fields):
        return [Interval(host("a"), second, [Row(Guest("web"), "CPUID", 1 + second, 100)],
                         epoch=self.epoch, **fields) for second in numbers]

    def look(self, name):
        """The host's exits and declared gaps, and whether any interval was fetched for them."""
        self.statements.clear()
        with self.watched.connect("reader") as reader:
            table, = reader.ask(SCREEN).tables
        return (next(row.count for row in table.rows if row.host == name),
                {gap.kind for gap in table.gaps if gap.host == name} - {"silent"},
                any("id, packed" in each or "sumMap" in each for each in self.statements))


@pytest.fixture
def pair(request, cluster, processes, authority):
    statements = []
    urls = [relay(processes, cluster.nodes[0], note)
            for note in (statements.append, lambda statement: None)]
    watched, other = (
        Member(processes, authority,
               ["--store", f"{url}/{request.node.name[:60]}".replace("//", f"//{USER}@"),
                "--store-password-file", cluster.password_file]).start() for url in urls)
    made = Pair(watched, other, statements, int(time.time()) // 10 * 10 - 30)
    for number in range(8):
        other.send_pulses(f"h{number}", made.seconds(range(10)))
    return made


def exits(numbers):
    return sum(1 + second for second in numbers)


def test_new_and_late_intervals_are_read_once(pair):
    assert pair.look("h0") == (exits(range(10)), set(), True)
    pair.other.send_pulses("h0", pair.seconds(range(20, 30)))
    assert pair.look("h0") == (exits([*range(10), *range(20, 30)]), set(), True)
    pair.other.send("h0", pair.seconds(range(10, 20)))
    assert pair.look("h0") == (exits(range(30)), set(), True)
    # Rolling up fetches intervals too, once a minute.
    wait_for(lambda: pair.look("h0") == (exits(range(30)), set(), False))


def test_own_pulses_count_once_before_and_after_they_are_stored(pair):
    pair.watched.send_pulses("own", pair.seconds(range(15)), is_open=True, stored=10)
    wait_for(lambda: pair.look("own")[0] == exits(range(15)))
    pair.other.send_pulses("own", pair.seconds(range(10, 20)))
    assert pair.look("own")[:2] == (exits(range(20)), set())


def test_a_gap_gives_way_to_what_it_stood_for(pair):
    pair.other.send("h0", [Interval(host("a"), 10, epoch=pair.epoch, probes=0,
                                    gaps={"SPOOL_DROPPED": 1})])
    assert pair.look("h0")[:2] == (exits(range(10)), {"spool-dropped"})
    pair.other.send("h0", pair.seconds([10]))
    assert pair.look("h0")[:2] == (exits(range(11)), set())


def test_a_pulse_that_is_stored_alone_shows_its_gap(pair):
    pair.watched.send_pulses("own", pair.seconds(range(11)), is_open=True, stored=10)
    wait_for(lambda: pair.look("own")[0] == exits(range(11)))
    pair.watched.send("own", pair.seconds([10], gaps={"DETAIL_LOST": 1}))
    assert pair.look("own")[:2] == (exits(range(11)), {"detail-lost"})
