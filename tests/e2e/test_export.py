"""kvmfleet export: what it writes must give the answers that its source gives."""
import csv
import hashlib
import io
import json

import pytest

import streams
from streams import EPOCH, Guest, Interval, Row, host, wire

WEB, ODD = Guest("web", 10, 2), Guest('=1,"\x1b', 11)
WINDOW = ["--since", EPOCH + 2, "--until", EPOCH + 6]


def intervals(name):
    """Host b misses second 3."""
    for second in range(8):
        rows = [Row(WEB, "CPUID", 10 + second, 1000, vcpu=1, row_class="cpuid", cpu_ns=500),
                Row(WEB, "guest", event="state", time_ns=10**8),
                Row(WEB, "0x3f8:POUT", 4, 2000, event="ioport")] * (name == "a")
        if (name, second) != ("b", 3):
            yield Interval(host(name), second, rows + [Row(ODD, "MSR", 7, 3000)],
                           gauges=[(None, "cpu_busy_ns", 5)])


@pytest.fixture(params=["file", "aggregator"])
def source(request, tmp_path):
    if request.param == "file":
        return ["-i", streams.write(tmp_path / "all", [*intervals("a"), *intervals("b")])]
    aggregator = request.getfixturevalue("aggregator")
    for name in "ab":
        aggregator.send(name, intervals(name))
    return aggregator.source()


@pytest.mark.parametrize("seconds, window", [(1.01, "(4.04s)"), (60, "(4m, resolution 1m)")])
def test_it_states_its_window_as_a_report_does(kvmfleet, tmp_path, seconds, window):
    path = streams.write(tmp_path / "all", [
        Interval(host("a"), number * seconds, [Row(WEB, "CPUID", 1)], seconds=seconds,
                 sequence=number) for number in range(4)])
    told = kvmfleet("export", "-i", path, "-o", tmp_path / "out").stderr.split("out: ")[1].strip()
    assert told.endswith(f" UTC {window}") and told in kvmfleet("report", "-i", path).stdout


def test_a_recording_answers_as_its_source_does(kvmfleet, source, tmp_path):
    done = kvmfleet("export", *source, *WINDOW, "-o", tmp_path / "incident")
    assert "1 gap (silent)" in done.stderr and "22:13:22 UTC to" in done.stderr
    for event in ("vmexit", "ioport", "state"):
        words = ["report", "--event", event, "--by", "vcpu,key"]
        copied = kvmfleet.json(*words, "-i", tmp_path / "incident")
        assert copied == kvmfleet.json(*words, *source, *WINDOW) and copied["rows"]

    done = kvmfleet("export", *source, *WINDOW, "--guest", "web", "--whole-host", "-o",
                    tmp_path / "web")
    assert "every guest" in done.stderr
    assert [row["host"] for row in kvmfleet.json("hosts", "-i", tmp_path / "web")["rows"]] == ["a"]


def test_rows_for_scripts(kvmfleet, source, tmp_path):
    kvmfleet("export", *source, *WINDOW, "-o", tmp_path / "rows.jsonl")
    rows = list(map(json.loads, (tmp_path / "rows.jsonl").read_text().splitlines()))
    assert {"time": "2023-11-14T22:13:22Z", "duration_ns": 10**9, "event": "vmexit", "host": "a",
            "guest": "web", "uuid": None, "pid": 10, "vcpu": 1, "cpu": None, "key": "CPUID",
            "class": "cpuid", "peer": None, "origin": "generated", "count": 12, "time_ns": 12000,
            "cpu_ns": 500, "min_ns": 1000, "max_ns": 1000, "value": None} in rows
    assert sum(row["count"] for row in rows if row["event"] == "vmexit") == 54 + 7 * 7
    assert {row["count"] for row in rows if row["event"] == "state"} == {None}
    assert [row["value"] for row in rows if row["event"] == "gauge"] == [5] * 7
    assert [rows[-1][name] for name in ("event", "host", "key", "time", "duration_ns")] == [
        "gap", "b", "silent", "2023-11-14T22:13:23Z", 10**9]

    def filtered(*words):
        text = kvmfleet("export", *source, *WINDOW, "--host", "a", "--format", "csv", *words).stdout
        return [(row["guest"], row["key"]) for row in csv.DictReader(io.StringIO(text))]

    assert filtered("--key", "^MS") == [("'=1,\"\\x1b", "MSR")] * 4
    assert filtered("--vcpu", "1") == [("web", "CPUID")] * 4
    assert filtered("--guest", "web", "--event", "ioport") == [("web", "0x3f8:POUT")] * 4


def test_what_was_not_timed_is_null(kvmfleet):
    data = streams.recording([Interval(host("a"), 0, [Row(WEB, "X", 3)], probes=streams.EXITS)])
    row = kvmfleet.json("export", "-i", "-", input=data)
    assert (row["count"], row["time_ns"], row["cpu_ns"], row["max_ns"]) == (3, None, None, None)


@pytest.mark.parametrize("words, status, message", [
    (["--key", "X"], 2, "whole intervals"), (["--limit", "3"], 2, "no --sort or --limit"),
    (["--format", "html"], 2, "use `kvmfleet capacity`"), (["--until", "2020-01-01"], 1, "no data"),
    (["--guest", "wev"], 1, "did you mean 'web'"), (["-o", "{}/all"], 2, "an input too"),
    (["-o", "{}/no/file"], 1, "cannot create"), (["-o", "/dev/full"], 1, "cannot write")])
def test_a_mistake_is_explained_and_spoils_no_file(kvmfleet, tmp_path, words, status, message):
    path = streams.write(tmp_path / "all", intervals("a"))
    (tmp_path / "out").write_text("kept")
    words = [word.format(tmp_path) for word in words]
    assert message in kvmfleet("export", "-i", path, "-o", tmp_path / "out", *words,
                               status=status).stderr
    assert (tmp_path / "out").read_text() == "kept"
    assert path.read_bytes() == streams.recording(intervals("a"))


def bulky(name):
    """About 14 MiB, in more parts than a connection holds."""
    for second in range(30):
        keys = [hashlib.shake_128(f"{second} {key}".encode()).hexdigest(2500) for key in range(100)]
        yield Interval(host(name), second, [Row(WEB, key, 1 + second) for key in keys])


@pytest.mark.parametrize("kind", ["aggregator", "files", "pipe"])
def test_an_export_is_written_as_it_is_read(request, kvmfleet, tmp_path, kind):
    path, data = streams.write(tmp_path / "all", bulky("a")), b""
    source = ["-i", path, "-i", path]
    if kind == "pipe":
        source, data = ["-i", "-"], path.read_bytes()
    if kind == "aggregator":
        aggregator = request.getfixturevalue("aggregator")
        aggregator.send("a", bulky("a"))
        aggregator.stop()
        source = aggregator.start("--query-memory", "16M").source()
    asked = ["export", *source, "--since", EPOCH, "--until", EPOCH + 30]
    kvmfleet(*asked, "-o", tmp_path / "out", input=data)
    whole = kvmfleet("report", "-i", tmp_path / "out", "--by", "host", "--format", "json")
    assert (json.loads(whole.stdout)["rows"][0]["count"], whole.stderr) == (46_500, "")
    sheet = kvmfleet(*asked, "--format", "csv", input=data).stdout
    assert sum(int(row["count"]) for row in csv.DictReader(io.StringIO(sheet))) == 46_500
    assert "cannot write to /dev/full" in kvmfleet(
        *asked, "-o", "/dev/full", input=data, status=1).stderr


def test_an_export_that_is_not_read_holds_up_no_other_query(aggregator, kvmfleet):
    aggregator.send("a", bulky("a"))
    asked = [*aggregator.source(), "--since", EPOCH, "--until", EPOCH + 30]
    for _ in range(5):
        with aggregator.connect("reader") as reader:
            reader.send_record(query=wire.Query(recording=True, tables=[wire.Selection()]))
            assert reader.receive().answer.recording_part
            assert kvmfleet.json("report", *asked, "--by", "host")["rows"][0]["count"] == 46_500
    with aggregator.connect("reader") as reader:
        reader.send_record(query=wire.Query(recording=True, tables=[wire.Selection()]))
        assert reader.receive().answer.recording_part
        aggregator.stop()
