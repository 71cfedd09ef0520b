"""Over a long window the store ranks the guests first. That saves time, and changes no answer."""
import collections
import dataclasses
import random
import struct
import time
import uuid

import pytest
from google.protobuf.json_format import MessageToDict

import fleet
from clickhouse import USER, Member, relay
from streams import SECOND, Guest, Interval, Row, host, wire
from test_day_sums import sql

DAY, DAYS = 86400, 50
START = (int(time.time()) // DAY - DAYS - 1) * DAY
HOSTS = ["a", "b", "c"]


@dataclasses.dataclass
class Stay:
    host: str
    guest: Guest
    days: range
    exits: int  # of each vCPU on each day
    each_ns: int
    is_named_late: bool = False


def make_stays(seed):
    """Guests come and go, restart, move and change their size. Some have no UUID, or none yet."""
    chance = random.Random(seed)
    pids = iter(range(100, 10**6))
    for number in range(150):
        identity = str(uuid.UUID(int=number + 1)) * (chance.random() < 0.8)
        exits, each_ns = chance.randrange(10**6), chance.randrange(900, 9000)
        day = chance.randrange(-5, DAYS)
        for _ in range(chance.choice([1, 1, 2, 4]) if identity else 1):
            days = range(day, day := day + chance.randint(1, 12))
            guest = Guest(f"vm-{number}", next(pids), chance.choice([1, 2, 3, 70]), identity)
            yield Stay(chance.choice(HOSTS), guest, days, exits // guest.vcpus, each_ns,
                       len(days) > 1 and 0 <= days.start < DAYS - 1 and chance.random() < 0.03
                       and not days.start <= 21 <= days.start + 2)


def history(stays, name):
    """`c` is silent for two days."""
    for day in range(DAYS):
        rows = []
        for stay in stays:
            if stay.host != name or day not in stay.days:
                continue
            guest = stay.guest
            if stay.is_named_late and day == stay.days.start:
                guest = dataclasses.replace(guest, uuid="")
            rows += [row for vcpu in range(guest.vcpus) for row in (
                Row(guest, "CPUID", stay.exits, stay.each_ns, vcpu),
                Row(guest, "HLT", 10, 50_000_000, vcpu, row_class="halt"),
                Row(guest, "guest", vcpu=vcpu, event="state", time_ns=stay.exits * 1000))]
        if not (name == "c" and day in (20, 21)):
            yield Interval(host(name), day * DAY, rows, seconds=DAY, sequence=day, epoch=START)


def store(aggregator, stays):
    """Returns each guest's exits."""
    counts = collections.Counter()
    for name in HOSTS:
        intervals = list(history(stays, name))
        aggregator.send(name, intervals)
        for row in (row for each in intervals for row in each.rows):
            counts[row.guest.name] += row.count
    return counts


def ask(aggregator, limit, sort="count", first_day=0, is_up_to_now=False):
    since, until = (wire.Moment(ns=(START + day * DAY) * SECOND) for day in (first_day, DAYS))
    query = wire.Query(since=since, until=None if is_up_to_now else until, totals=True,
                       resolution_ns=DAY * SECOND,
                       tables=[wire.Selection(by=["guest"], sort=sort, limit=limit, ledger=True,
                                              leading_key=True)])
    with aggregator.connect("reader") as reader:
        answer = reader.ask(query)
    assert not answer.error
    return answer


def figures(row):
    """Sums of fractions depend on their order."""
    return {name: pytest.approx(value, rel=1e-9) if isinstance(value, float) else value
            for name, value in MessageToDict(row).items()}


def check_against_all(aggregator, counts):
    assert [(row.guest, row.count) for row in ask(aggregator, 5).tables[0].rows] \
        == counts.most_common(5)
    for sort, limit, day in [("count", 5, 0), ("count", 1, 21), ("time_ns", 12, 0),
                             ("cpu_ns", 3, 10), ("rate", 4, 0)]:
        some, every = (ask(aggregator, each, sort, day) for each in (limit, 0))
        assert some.tables[0].row_count == every.tables[0].row_count
        for own, right in zip([*some.tables[0].rows, some.tables[0].total, some.totals.row],
                              [*every.tables[0].rows[:limit], every.tables[0].total,
                               every.totals.row], strict=True):
            assert MessageToDict(own) == figures(right), (sort, limit, day)


def send_now(aggregator, guest, exits):
    aggregator.send("a", [Interval(host("a"), 0, [Row(guest, "CPUID", exits, 1)], sequence=DAYS,
                                   epoch=int(time.time()) - 1)])


def check_a_surge(aggregator, stays, counts):
    """What is not rolled up yet is not ranked, and can still make a guest the first."""
    last = min((stay for stay in stays if stay.host == "a" and DAYS - 1 in stay.days),
               key=lambda stay: counts[stay.guest.name])
    send_now(aggregator, last.guest, 10**9)
    first = ask(aggregator, 5, is_up_to_now=True).tables[0].rows[0]
    assert (first.guest, first.count) == (last.guest.name, counts[last.guest.name] + 10**9)


@pytest.mark.parametrize("seed", range(4))
def test_sqlite_gives_the_first_rows_and_the_totals_of_all(aggregator, seed):
    stays = list(make_stays(seed))
    counts = store(aggregator, stays)
    fleet.wait_for(aggregator.has_day_sums)
    check_against_all(aggregator, counts)
    check_a_surge(aggregator, stays, counts)


@pytest.mark.parametrize("pid, first", [(51, ("mover", 75_501)), (52, ("vm-29", 51_950))])
def test_what_is_not_ranked_yet_may_join_two_guests(aggregator, pid, first):
    """A guest gets its UUID at last, and so is the one that moved here. Or a leader restarts."""
    mover, leader = (str(uuid.UUID(int=number)) for number in (7, 8))
    store(aggregator, [
        *(Stay("a", Guest(f"vm-{number}", number + 1, uuid=leader * (number == 29)), range(DAYS),
               1000 + number, 5) for number in range(30)),
        Stay("b", Guest("mover", 50, uuid=mover), range(25), 1500, 5),
        Stay("a", Guest("mover", 51), range(25, DAYS), 1500, 5)])
    fleet.wait_for(aggregator.has_day_sums)
    send_now(aggregator, Guest(first[0], pid, uuid=mover if pid == 51 else leader), int(pid == 51))
    some, every = (ask(aggregator, limit, is_up_to_now=True).tables[0] for limit in (2, 0))
    assert (some.rows[0].guest, some.rows[0].count) == first
    assert (some.row_count, some.total.guests) == (every.row_count, every.total.guests)


@pytest.mark.parametrize("column", ["totals", "guests", "summary"])
def test_damaged_sums_change_no_ranked_answer(aggregator, column):
    counts = store(aggregator, list(make_stays(1)))
    fleet.wait_for(aggregator.has_day_sums)
    sql(aggregator, f"UPDATE day_sums SET {column} = x'00' WHERE id % 2")
    check_against_all(aggregator, counts)


def test_guests_that_are_all_alike_are_in_order_of_name(aggregator):
    store(aggregator, [Stay("a", Guest(f"vm-{number}", number + 1), range(DAYS), 5, 5)
                       for number in range(60)])
    fleet.wait_for(aggregator.has_day_sums)
    assert [row.guest for row in ask(aggregator, 3).tables[0].rows] == ["vm-0", "vm-1", "vm-2"]


def test_sqlite_reads_no_guests_of_a_sum_in_which_none_leads(aggregator):
    """One of those has moved, and still counts once."""
    stays = [Stay(name, Guest(f"{name}-{number}", number + 1, 2), range(DAYS), exits + number, 5)
             for name, exits in (("a", 1000), ("b", 10)) for number in range(20)]
    stays += [Stay(name, Guest("roamer", 99, vcpus, str(uuid.UUID(int=7))), days, 1, 5)
              for name, vcpus, days in (("b", 4, range(9)), ("a", 3, range(9, DAYS)))]
    counts = store(aggregator, stays)
    fleet.wait_for(aggregator.has_day_sums)
    of_b = "host = (SELECT id FROM hosts WHERE name = 'b')"
    sql(aggregator, f"UPDATE day_sums SET guests = x'00' WHERE {of_b}")
    sql(aggregator, "UPDATE payloads SET data = x'00' WHERE id IN (SELECT payload FROM blocks WHERE"
        f" tier = 3 AND {of_b} AND start_ns / {DAY * SECOND} BETWEEN ? AND ?)",
        START // DAY + 12, START // DAY + 40)
    table = ask(aggregator, 2).tables[0]
    assert [(row.guest, row.count) for row in table.rows] == counts.most_common(2)
    assert (table.total.count, table.total.guests, table.total.vcpus, table.row_count) \
        == (counts.total(), 41, 83, 41)


@pytest.mark.cluster
@pytest.mark.parametrize("seed", range(2))
def test_clickhouse_gives_the_first_rows_and_the_totals_of_all(processes, authority, cluster, seed):
    member = Member(processes, authority, cluster.options(f"ranked{seed}")).start()
    stays = list(make_stays(seed))
    counts = store(member, stays)
    fleet.wait_for(lambda: cluster.is_rolled(f"ranked{seed}"))
    check_against_all(member, counts)
    check_a_surge(member, stays, counts)


@pytest.mark.cluster
def test_clickhouse_does_the_ranking_and_adds_up_the_others(processes, authority, cluster):
    statements, stale_ranking = [], []

    def intercept(statement):
        statements.append(statement)
        return (200, stale_ranking[0]) if stale_ranking and "known_uuid" in statement else None

    url = relay(processes, cluster.nodes[0], intercept)
    member = Member(processes, authority,
                    ["--store", f"{url}/alone".replace("//", f"//{USER}@"),
                     "--store-password-file", cluster.password_file]).start()
    counts = store(member, [Stay("a", Guest(f"vm-{number}", number + 1), range(DAYS), number, 5)
                            for number in range(60)])
    fleet.wait_for(lambda: cluster.is_rolled("alone"))
    statements.clear()
    rows = ask(member, 2).tables[0].rows
    assert [(row.guest, row.count) for row in rows] == counts.most_common(2)
    sums = [each for each in statements if "sumMap" in each]
    assert sums and all("FROM leaders" in each for each in sums)

    # A replica that has only one day would rank the guests wrongly.
    stale_ranking.append(b"".join(struct.pack("<QBQ", total, 1, incarnation) for total, incarnation
                                  in [(1, 0), *((30 - place, place + 1) for place in range(20))]))
    statements.clear()
    assert [(row.guest, row.count) for row in ask(member, 2).tables[0].rows] \
        == counts.most_common(2)
    assert not any("FROM leaders" in each for each in statements)
