"""Day sums stand for their days in long windows, and change no answer."""
import contextlib
import dataclasses
import json
import random
import sqlite3

import pytest

import fleet
import streams
from streams import SECOND, Guest, Interval, Row, host

HOUR, DAY = 3600, 86400
START = 307 * 64 * DAY  # a bucket of each length begins
DAYS, A_DAY = 70, 2
ROAMER = "0a1b2c3d-0000-4000-8000-00000000000a"
EVERYTHING = ["--since", f"@{START}", "--until", f"@{START + DAYS * DAY}", "--resolution", "1d"]


def guests_of(name, day):
    yield Guest(f"{name}-db", 1, 2)
    yield Guest(f"{name}-job-{day // 5}", 100 + day // 5,
                labels=(("team", "red"),) * (day // 5 % 3 == 0))
    if (day < 20) == (name == "calm"):
        yield Guest("roamer", 2, uuid=ROAMER)
    if name == "rough":
        yield Guest("old-name" if day < 9 else "new-name", 3)
    if name == "rough" and day != 47:
        yield Guest("absent", 4)


def history(name):
    """On `rough`, there is a rename, lost events, a silence, and a guest that is away for a day."""
    chance = random.Random(name)
    facts = host(name, {"cluster": "one"}, memory_bytes=1 << 36)
    for number in range(DAYS * A_DAY):
        day, seconds = number // A_DAY, DAY // A_DAY
        guests = list(guests_of(name, day))
        rows = [row for guest in guests for vcpu in range(guest.vcpus) for row in (
            Row(guest, "CPUID", chance.randrange(10**7), chance.randrange(900, 9000), vcpu),
            Row(guest, "HLT", chance.randrange(10**7), 50_000, vcpu, row_class="halt"),
            Row(guest, "0x3f8:POUT", 7, 1000, vcpu, "ioport"),
            *(Row(guest, state, vcpu=vcpu, event="state", time_ns=chance.randrange(HOUR * SECOND))
              for state in ("guest", "wait")))]
        gauges = [(None, "cpu_busy_ns", chance.randrange(DAY * SECOND)),
                  *((guest, "memory_bytes", chance.randrange(1 << 30)) for guest in guests)]
        if name == "calm" or day < 38:
            gauges.append((None, "memory_available_bytes", chance.randrange(1 << 35)))
        is_rough = name == "rough"
        if not (is_rough and day in (25, 26)):
            yield Interval(facts, number * seconds, rows, seconds=seconds, sequence=number,
                           epoch=START, gauges=gauges,
                           gaps={"LOST_EVENTS": 5} if is_rough and day in (15, 19) else ())


def sql(aggregator, text, *values):
    with contextlib.closing(sqlite3.connect(aggregator.data / "archive.db", fleet.TIMEOUT)) as db:
        with db:
            return db.execute(text, values).fetchall()


def lengths(aggregator, name, days=16):
    """The days in each of the host's sums, of buckets of that length."""
    return [length for length, in sql(
        aggregator, "SELECT (next_ns - first_ns) / ? FROM day_sums WHERE days = ? AND"
        " host = (SELECT id FROM hosts WHERE name = ?) ORDER BY first_ns",
        DAY * SECOND, days, name)]


def exits(intervals):
    return sum(row.count for each in intervals for row in each.rows if row.event == "vmexit")


def count(kvmfleet, aggregator):
    answer = kvmfleet.json("report", "--by", "guest", "--host", "calm", *EVERYTHING,
                           *aggregator.source())
    return sum(row["count"] for row in answer["rows"]), [gap["kind"] for gap in answer["gaps"]]


@pytest.fixture
def calm(aggregator):
    intervals = list(history("calm"))
    aggregator.send("calm", intervals)
    fleet.wait_for(aggregator.has_day_sums)
    return intervals


def comparable(text):
    """Without what moves with the clock. Sums of fractions depend on their order."""
    def rounded(number):
        return pytest.approx(float(number), rel=1e-9)

    def without_clock(fields):
        # A rollup's mean is in whole bytes.
        return {name: pytest.approx(value, abs=1) if name == "memory_used_bytes" and value
                else value
                for name, value in fields.items() if name not in ("now", "lag_ns")}

    return json.loads(text, parse_float=rounded, object_hook=without_clock)


def test_they_change_no_answer(aggregator, kvmfleet, calm):
    aggregator.send("rough", history("rough"))
    fleet.wait_for(aggregator.has_day_sums)
    assert [lengths(aggregator, "calm", days) for days in (4, 16, 64)] \
        == [[4] * 17, [16] * 4, [64]]
    assert lengths(aggregator, "rough") == [8, 5, 2, 4, 5, 5, 10, 16]

    def ask_all():
        return {(words, first, last): kvmfleet(
            *words.split(), "--since", f"@{START + first * DAY}", "--until",
            f"@{START + last * DAY}", "--resolution", "1d", "--format", "json",
            *aggregator.source()).stdout
            for first, last in [(0, DAYS), (3, 42)]
            for words in ["top --once", "top --once --by host", "report --by guest,key",
                          "top --once --by guest --columns guest,memory_bytes",
                          "report --by guest --sort peak_rate --limit 9", "report --by team",
                          "report --by guest --limit 2",
                          "report --event ioport", "report --event state --by cluster",
                          "report --guest roamer --by host", "history --step 1d", "capacity"]}

    with_them = ask_all()
    sql(aggregator, "DELETE FROM day_sums")
    for question, answer in ask_all().items():
        plain = json.loads(with_them[question], object_hook=lambda fields: {
            name: value for name, value in fields.items() if name not in ("now", "lag_ns")})
        assert plain == comparable(answer), question


def test_a_long_window_reads_them_in_place_of_the_days(aggregator, kvmfleet, calm):
    sql(aggregator, "UPDATE payloads SET data = x'00' WHERE id IN (SELECT payload FROM blocks"
        " WHERE tier = 3 AND start_ns < ?)", (START + 68 * DAY) * SECOND)
    assert count(kvmfleet, aggregator) == (exits(calm), [])


@pytest.mark.parametrize("column", ["cast_data", "summary", "guests"])
def test_the_days_stand_in_for_one_that_is_damaged(aggregator, kvmfleet, calm, column):
    sql(aggregator, f"UPDATE day_sums SET {column} = zeroblob(length({column}))")
    assert count(kvmfleet, aggregator) == (exits(calm), [])


def test_the_days_stand_in_for_damaged_loads(aggregator, kvmfleet, calm):
    asked = ["capacity", *EVERYTHING, *aggregator.source()]
    before = kvmfleet.json(*asked)["hosts"]
    sql(aggregator, "UPDATE day_sums SET loads = zeroblob(length(loads))")
    assert kvmfleet.json(*asked)["hosts"] == comparable(json.dumps(before))


@pytest.mark.parametrize("column", ["totals", "cast_data", "summary", "guests", "loads"])
def test_one_that_is_damaged_is_logged_and_built_again(aggregator, kvmfleet, calm, column):
    def ask():
        words = ["capacity"] if column == "loads" else ["report", "--by", "guest", "--limit", 2]
        return kvmfleet(*words, *EVERYTHING, "--format", "json", *aggregator.source()).stdout

    def stored():
        return sql(aggregator, "SELECT days, first_ns, next_ns, totals, cast_data, summary, guests,"
                   " loads, (SELECT bytes FROM shares) FROM day_sums ORDER BY days, first_ns")

    part = "hosts" if column == "loads" else "rows"
    answer, whole = comparable(ask())[part], stored()
    assert answer and "damaged" not in aggregator.log()
    sql(aggregator, f"UPDATE day_sums SET {column} = zeroblob(length({column})) WHERE days = 64")
    assert json.loads(ask())[part] == answer
    fleet.wait_for(lambda: stored() == whole)
    told = aggregator.log()
    assert "a sum of 64 days of host calm is damaged, and will be built again" in told
    assert json.loads(ask())[part] == answer and aggregator.log().count("damaged") \
        == told.count("damaged")


def test_one_whose_days_have_changed_is_dropped(aggregator, kvmfleet, calm):
    sql(aggregator, "DELETE FROM blocks WHERE tier = 3 AND start_ns = ?",
        (START + 5 * DAY) * SECOND)
    assert [lengths(aggregator, "calm", days) for days in (4, 16, 64)] == [[4] * 16, [16] * 3, []]
    assert count(kvmfleet, aggregator) == (exits(calm) - exits(calm[5 * A_DAY:][:A_DAY]),
                                           ["silent"])


def test_an_import_builds_them_anew(aggregator, kvmfleet, tmp_path):
    intervals = list(history("calm"))
    late = [dataclasses.replace(intervals.pop(40), run=2)]
    aggregator.send("calm", intervals)
    fleet.wait_for(aggregator.has_day_sums)
    kvmfleet("import", streams.write(tmp_path / "late.kvmf", late), *aggregator.source("operator"))
    assert count(kvmfleet, aggregator) == (exits(intervals + late), [])
    fleet.wait_for(aggregator.has_day_sums)
    assert lengths(aggregator, "calm") == [16, 3, 11, 16, 16]
    assert count(kvmfleet, aggregator) == (exits(intervals + late), [])


def test_they_go_with_their_days_and_count_in_the_share(aggregator, kvmfleet, calm):
    aggregator.stop()
    aggregator.start(retention=["--keep-hours=40d"])
    fleet.wait_for(lambda: not sql(aggregator, "SELECT 1 FROM blocks WHERE end_ns <= ?",
                                   (START + 30 * DAY) * SECOND))
    assert lengths(aggregator, "calm") == [16, 16]
    assert count(kvmfleet, aggregator) == (exits(calm[30 * A_DAY:]), [])

    aggregator.stop()
    (before,), = sql(aggregator, "SELECT bytes FROM shares")
    (held,), = sql(aggregator, "SELECT sum(length(summary) + length(guests)) FROM day_sums")
    sql(aggregator, "DELETE FROM day_sums")
    (after,), = sql(aggregator, "SELECT bytes FROM shares")
    assert before - after > held > 0


def test_an_archive_without_them_gets_them(aggregator, kvmfleet, calm):
    aggregator.stop()
    for dropped in ("TRIGGER day_inserted", "TRIGGER day_deleted", "VIEW day_buckets",
                    "TABLE stale_day_sums", "TABLE day_sums"):
        sql(aggregator, f"DROP {dropped}")
    aggregator.start()
    fleet.wait_for(aggregator.has_day_sums)
    assert lengths(aggregator, "calm") == [16] * 4
    assert count(kvmfleet, aggregator) == (exits(calm), [])
