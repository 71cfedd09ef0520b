"""kvmfleet diff on seeded fleets whose true changes are known."""
import csv
import io
import random

import pytest

import streams
from streams import EPOCH, Guest, Interval, Row, host

AROUND = ["--around", EPOCH + 10, "--window", "10s"]
RINGS = ["--a", "ring=canary", "--b", "ring=stable"]


def fleet(canaries=4, noise=0.01, msr=1, busier=1, facts=(), newcomer=False, seed=1,
          after=range(10)):
    """Ten seconds before and ten after. Afterwards, a canary has `msr` times the MSR exits and the
    `facts`, and all hosts are `busier`. Hosts differ in size and load."""
    chance = random.Random(seed)
    for index in range(canaries + 6):
        is_canary = index < canaries
        guest, load = Guest("app", vcpus=1 + index % 3), 1000 * (1 + index % 4)
        for is_after, seconds in enumerate((range(10), after)):
            changed = is_canary and is_after
            machine = host(f"h{index}", {"ring": "canary" if is_canary else "stable"},
                           **dict(facts if changed else ()))
            level = guest.vcpus * load * (busier if is_after else 1)
            rows = [Row(guest, key, round(level * factor * chance.gauss(1, noise)), 1000,
                        row_class=key.lower())
                    for key, factor in (("MSR", msr if changed else 1), ("CPUID", 1))]
            rows += [Row(Guest("noisy", 7), "MSR", 10**6, 1000)] * (newcomer and changed)
            yield from (Interval(machine, 10 * is_after + second, rows) for second in seconds)


@pytest.fixture
def diff(kvmfleet):
    def call(intervals, *words, **options):
        options["input"] = streams.recording(intervals)
        if "--format" in words or "status" in options:
            return kvmfleet("diff", "-i", "-", *words, **options)
        return kvmfleet.json("diff", "-i", "-", *words, **options)
    return call


def counts(answer):
    return {row["key"]: row for row in answer["rows"] if row["metric"] == "count"}


def test_two_windows_by_hand(diff):
    """The changes are 10, 20 and 30 a vCPU-second, and Student's t for 2 degrees is 4.303."""
    guest = Guest("app", vcpus=2)
    answer = diff([Interval(host(f"h{index}"), second,
                            [Row(guest, "X", 200 + 20 * index * (second >= 10))],
                            probes=streams.EXITS)
                   for index in (1, 2, 3) for second in range(20)], *AROUND)
    row = counts(answer)["X"]
    assert [row[name] for name in ("a_before", "a_after", "a_lowest", "a_highest", "change",
                                   "relative_change")] == pytest.approx(
        [100, 120, 0.1, 0.3, 20, 0.2])
    assert row["change_high"] == pytest.approx(20 + 4.303 * 10 / 3**0.5, abs=0.01)
    assert answer["verdict"] == "unclear"


def test_a_canary_regression_is_found_on_a_busier_day(diff):
    answer = diff(fleet(msr=1.5, busier=2), *AROUND, *RINGS)
    rows = counts(answer)
    assert (answer["verdict"], answer["a"]["hosts"], answer["b"]["hosts"]) == ("changed", 4, 6)
    assert [row["key"] for row in answer["rows"] if row["key"]][:2] == ["MSR", "MSR"]
    assert rows["MSR"]["verdict"] == "higher" and rows["CPUID"]["verdict"] != "higher"
    assert rows["MSR"]["relative_change"] == pytest.approx(0.5, abs=0.03)


def test_a_change_that_adds_the_same_to_unlike_hosts_is_found(diff):
    guest = Guest("app")
    answer = diff([Interval(host(f"h{level}"), second,
                            [Row(guest, "X", level + 500 * (second >= 10))])
                   for level in (100, 1000, 5000) for second in range(20)], *AROUND)
    assert (counts(answer)["X"]["verdict"], counts(answer)["X"]["change"]) == ("higher", 500)


def test_a_key_that_only_the_others_had_is_no_change(diff):
    intervals = list(fleet())
    for interval in intervals[80:]:
        if interval.second < 10:
            interval.rows = [*interval.rows, Row(interval.rows[0].guest, "X", 900, 1)]
    assert counts(diff(intervals, *AROUND, *RINGS))["X"]["verdict"] == "same"


def test_a_busier_day_alone_is_no_regression(diff):
    assert diff(fleet(busier=2), *AROUND, *RINGS)["verdict"] == "same"
    assert counts(diff(fleet(busier=2), *AROUND))[None]["verdict"] == "higher"


def test_a_changed_mix_of_guests_is_no_regression(diff):
    answer = diff(fleet(newcomer=True), *AROUND, *RINGS)
    assert answer["verdict"] == "same" and answer["matched"] == pytest.approx(19 / 23)


def test_noise_is_seldom_called_a_change(diff):
    verdicts = [diff(fleet(noise=0.2, seed=seed), *AROUND, *RINGS)["verdict"] for seed in range(30)]
    assert verdicts.count("changed") <= 3 and verdicts.count("unclear") >= 25


@pytest.mark.parametrize("options", [{"canaries": 2}, {"after": (0, 9)}])
def test_thin_evidence_gets_no_verdict(diff, options):
    answer = diff(fleet(msr=3, **options), *AROUND, *RINGS)
    assert {row["verdict"] for row in answer["rows"]} == {answer["verdict"]} == {"too-thin"}
    assert "too thin" in diff(fleet(msr=3, **options), *AROUND, *RINGS, "--format", "table").stdout


def test_unlike_measurements_get_a_warning(diff):
    def warnings(intervals, *words):
        return " ".join(diff(intervals, *AROUND, *words)["warnings"])

    assert warnings(fleet(), *RINGS) == ""
    assert "capture methods differ" in warnings(fleet(facts={"capture": "perf"}), *RINGS)
    intervals = list(fleet())
    intervals[12].host = host("h0", {"ring": "canary"}, capture="perf")
    assert "capture methods differ" in warnings(intervals, *RINGS)
    intervals[12].probes &= ~streams.IO
    assert "probe sets differ" in warnings(intervals, *RINGS)
    assert "10s before and 4s after" in warnings(fleet(after=range(4)))


def test_two_groups_and_a_baseline(diff):
    answer = diff(fleet(noise=0), "--a", "host=h3", "--b", "host=h0", "--b", "host=h1")
    row = counts(answer)["MSR"]
    assert (row["a_after"], row["b_after"], row["b_lowest"]) == (4000, 1500, 1000)
    assert "different guests" in answer["warnings"][0]
    text = diff(fleet(noise=0, busier=2), "--baseline", EPOCH, "--since", "5s", "--by", "class",
                "--format", "csv").stdout
    rows = csv.DictReader(io.StringIO(text))
    assert {(row["class"], row["relative_change"]) for row in rows} == {
        ("", "1"), ("msr", "1"), ("cpuid", "1")}


def test_the_table_shows_the_spread_at_80_columns(diff):
    lines = diff(fleet(noise=0, msr=1.5), *AROUND, *RINGS, "--format", "table",
                 env={"COLUMNS": "80"}).stdout.splitlines()
    assert max(map(len, lines)) <= 80 and "Origin  generated" in lines
    assert "MSR count higher +50% +50%..+50% 0%..0% 2.50k 3.75k".split() in [
        line.split()[:8] for line in lines]


@pytest.mark.parametrize("words, status, message", [
    ([], 2, "say what to compare"), (["--a", "ring=canary"], 2, "go together"),
    (["--a", "ring=canery", "--b", "ring=stable"], 1, "no guest ran where ring=canery"),
    (["--a", "rign=canary", "--b", "rign=stable"], 2, "did you mean 'ring'"),
    (["--a", "host=h0", "--b", "ring=canary"], 2, "in both"),
    (["--around", EPOCH + 99], 1, "nothing comes after"),
    (["--baseline", "12s", "--since", "10s"], 2, "overlap"), ([*AROUND, "--by", "host"], 2, "key")])
def test_mistakes_are_explained(diff, words, status, message):
    assert message in diff(fleet(), *words, status=status).stderr
