"""No host pushes another's data out of the archive, by its volume or by its times."""
import contextlib
import random
import sqlite3
import time

import pytest

import fleet
from streams import Guest, Interval, Row, host

MIDNIGHT = 1_700_006_400  # 2023-11-15T00:00:00Z
MINUTE, HOUR, DAY = 60, 3600, 86400
WEB = Guest("web")


def ask_sqlite(aggregator, sql):
    uri = f"file:{aggregator.data}/archive.db?mode=ro"
    with contextlib.closing(sqlite3.connect(uri, uri=True)) as database:
        return database.execute(sql).fetchall()


def settle(aggregator, cap=None):
    fleet.wait_for(lambda: not ask_sqlite(aggregator, "SELECT 1 FROM blocks WHERE tier < 0"))
    used = ("SELECT (page_count - freelist_count) * page_size"
            " FROM pragma_page_size, pragma_page_count, pragma_freelist_count")
    fleet.wait_for(lambda: not cap or ask_sqlite(aggregator, used)[0][0] <= cap * 0.9, "the cap")


def modest(seconds, epoch=MIDNIGHT):
    return [Interval(host("a"), second, [Row(WEB, "CPUID", 10)], epoch=epoch) for second in seconds]


def bulky(second, number, keys=20):
    """About 80 KB in every tier, since each is a run of its own."""
    chance = random.Random(number)
    rows = [Row(WEB, chance.randbytes(2000).hex(), 1) for _ in range(keys)]
    return Interval(host("a"), second, rows, epoch=MIDNIGHT, run=number)


def crowded(second, number):
    """Its guests' names are all of its size."""
    chance = random.Random(number)
    guests = [Guest(chance.randbytes(500).hex(), pid, start_ns=number) for pid in range(40)]
    return Interval(host("a"), second, guests=guests, epoch=MIDNIGHT, run=number)


def victim_report(kvmfleet, aggregator, *options):
    answer = kvmfleet.json("report", *aggregator.source(), "--by", "host", "--since", MIDNIGHT,
                           "--until", MIDNIGHT + MINUTE, *options)
    return answer["resolution"], {row["host"]: row["count"] for row in answer["rows"]}["victim"]


@pytest.fixture
def capped(aggregator):
    aggregator.stop()
    aggregator.start("--max-disk", "4M")
    aggregator.send("victim", modest(range(MINUTE)))
    return aggregator


@pytest.mark.parametrize("make", [bulky, crowded])
def test_a_flood_makes_room_out_of_its_own_data(capped, kvmfleet, make):
    for day in range(1, 7):
        capped.send("flood", [make(day * DAY + hour * HOUR, 24 * day + hour) for hour in range(4)])
        settle(capped, 4 << 20)
    capped.wait_for_log("host flood holds . MiB of it: dropping its oldest hours, and no other")
    assert victim_report(kvmfleet, capped, "--host", "victim") == (1, 600)
    assert victim_report(kvmfleet, capped) == (HOUR, 600)

    def flood_on(day):
        answer = kvmfleet.json("report", *capped.source(), "--host", "flood", "--by", "host",
                               "--since", MIDNIGHT + day * DAY,
                               "--until", MIDNIGHT + (day + 1) * DAY)
        return answer["coverage"] * DAY
    assert (flood_on(1), flood_on(6)) == (0, pytest.approx(4))


def test_a_flood_of_the_present_is_refused_until_there_is_room(capped, kvmfleet):
    agent = capped.connect("agent", "flood")
    for number in range(200):
        agent.send([bulky(DAY + 10, number)])
        if (record := agent.receive()).HasField("refusal"):
            break
    assert "host flood holds too much of the aggregator's --max-disk" in record.refusal.reason
    assert not capped.send("victim", modest([DAY]))[0].rejection
    capped.stop()
    capped.start("--max-disk", "1G")
    assert not capped.send("flood", [bulky(DAY + 10, number)])[0].rejection
    answer = kvmfleet.json("report", *capped.source(), "--by", "host", "--since", MIDNIGHT,
                           "--until", MIDNIGHT + 2 * DAY)
    assert {row["host"]: row["count"] for row in answer["rows"]} == {
        "flood": 20 * (number + 1), "victim": 610}


def test_a_flood_is_refused_also_if_the_others_hold_most_of_the_cap(capped, kvmfleet):
    others = [f"other-{number}" for number in range(8)]
    for name in others:
        capped.send(name, [bulky(day * DAY + 10, day, keys=2) for day in range(12)])
    settle(capped)
    assert ask_sqlite(capped, "SELECT sum(bytes) FROM shares")[0][0] > 0.6 * (4 << 20)
    agent = capped.connect("agent", "flood")
    for number in range(200):
        agent.send([bulky(11 * DAY + 20, number)])
        if agent.receive().HasField("refusal"):
            break
        settle(capped)
    capped.wait_for_log("host flood holds too much of the aggregator's --max-disk")

    def first_minute():
        answer = kvmfleet.json("report", *capped.source(), "--by", "host", "--host", others[0],
                               "--since", MIDNIGHT, "--until", MIDNIGHT + MINUTE)
        return answer["resolution"] in (1, MINUTE), [row["count"] for row in answer["rows"]]
    assert first_minute() == (True, [2])

    for name in others:
        capped.send(name, [bulky(11 * DAY + 30, 12, keys=6)])
    fleet.wait_for(lambda: not first_minute()[0], "the others' own growth to make room")


def test_shares_follow_the_archive_and_are_worked_out_for_one_without_them(capped):
    for day in range(1, 5):
        capped.send("flood", [crowded(day * DAY + hour, 9 * day + hour) for hour in range(4)])
        capped.send("victim", modest([day * DAY + 2, day * DAY, day * DAY + 1]))
        settle(capped, 4 << 20)
    capped.stop()
    kept = ask_sqlite(capped, "SELECT host, bytes FROM shares")
    with contextlib.closing(sqlite3.connect(capped.data / "archive.db")) as database:
        for name, in database.execute("SELECT name FROM sqlite_schema WHERE type = 'trigger'"
                                      " AND sql LIKE '%shares%'").fetchall():
            database.execute(f"DROP TRIGGER {name}")
        database.execute("DROP TABLE shares")
    capped.start()
    assert ask_sqlite(capped, "SELECT host, bytes FROM shares") == kept
    assert all(size > 0 for _, size in kept)


def test_far_off_times_cost_the_other_hosts_nothing(aggregator, kvmfleet):
    aggregator.stop()
    aggregator.start(retention=["--max-disk", "4M"])
    now = int(time.time()) // MINUTE * MINUTE
    aggregator.send("victim", modest(range(MINUTE), epoch=now - 30 * MINUTE))
    for run, epoch in enumerate([0, 10**9, now + 500, now + 3 * DAY, 4 * 10**9]):
        aggregator.send("stray",
                        [Interval(host("a"), 0, [Row(WEB, "HLT", 1)], epoch=epoch, run=run)])
    ancient = f"SELECT 1 FROM blocks WHERE start_ns <= {10**18}"
    fleet.wait_for(lambda: not ask_sqlite(aggregator, ancient), "the old intervals to go")
    answer = kvmfleet.json("report", *aggregator.source(), "--since", now - 30 * MINUTE,
                           "--until", now - 29 * MINUTE)
    assert (answer["resolution"], answer["rows"][0]["count"]) == (1, 600)
    history = kvmfleet.json("history", *aggregator.source(), "--since", "500d", "--metric", "count")
    assert sum(row["count"] or 0 for row in history["rows"]) == 600
