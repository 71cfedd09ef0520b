"""kvmfleet import: exactly once, and all or nothing."""
import time

import pytest

from streams import EPOCH, SECOND, Guest, Interval, Row, host, recording, wire, write


def intervals(seconds, name="lab", run=7, **options):
    return [Interval(host(name), second, [Row(Guest("web"), "CPUID", 10)], run=run, **options)
            for second in seconds]


@pytest.fixture
def load(aggregator, kvmfleet):
    def run(*arguments, role="operator", **options):
        return kvmfleet("import", *arguments, *aggregator.source(role), **options)
    return run


def counts(aggregator):
    answer = aggregator.connect("reader").ask(wire.Query(tables=[wire.Selection(by=["host"])]))
    return {row.host: row.count for row in answer.tables[0].rows}


def test_importing_again_changes_nothing(aggregator, load, tmp_path):
    path = write(tmp_path / "a recording", intervals(range(100)))
    span = "lab: 2023-11-14 22:13:20 UTC to 2023-11-14 22:15:00 UTC"
    assert load(path).stdout == f"{span}: 100 new intervals, 0 already there\n"
    aggregator.kill()
    aggregator.start()
    assert load(path).stdout == f"{span}: 0 new intervals, 100 already there\n"
    assert counts(aggregator) == {"lab": 1000}


def test_a_cut_off_recording_is_completed_later(aggregator, load):
    cut = load("-", input=recording(intervals(range(10)), ended=False)[:-5])
    assert "cut off" in cut.stderr and "9 new intervals" in cut.stdout
    assert "1 new interval, 9 already" in load("-", input=recording(intervals(range(10)))).stdout
    assert counts(aggregator) == {"lab": 100}


def test_an_overlap_refuses_everything_and_as_is_the_way_out(aggregator, load, tmp_path):
    aggregator.send("lab", intervals([199, 200], run=1))
    other = write(tmp_path / "other", intervals(range(3), name="other"))
    path = write(tmp_path / "lab", intervals(range(200)))
    refused = load(other, path, status=1)
    assert "nothing was imported" in refused.stderr and "--as HOST" in refused.stderr
    assert counts(aggregator) == {"lab": 20}
    assert load(path, "--as", "copy").stdout.startswith("copy: ")
    assert counts(aggregator) == {"lab": 20, "copy": 2000}


def test_recordings_may_touch_but_not_overlap_each_other(aggregator, load, tmp_path):
    first = write(tmp_path / "first", intervals(range(5), run=1))
    assert "--as HOST" in load(first, "-", input=recording(intervals([4])), status=1).stderr
    assert "6 new intervals" in load(first, "-", input=recording(intervals([5]))).stdout


@pytest.mark.parametrize("data, reason", [
    (b"", "it is empty"),
    (b"some other file", "not a recording"),
    (recording([]), "holds no intervals"),
    (recording(intervals(range(5), run=8)).replace(b"CPUID", b"cpuid"), "checksum"),
    (recording(intervals([0], name="two words")), "--as HOST"),
    (recording(intervals([0], run=8, epoch=int(time.time()) + 86400)), "in the future"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_one_bad_recording_imports_none(aggregator, load, tmp_path, data, reason):
    good = write(tmp_path / "good", intervals(range(100, 200)))
    stderr = load(good, "-", input=data, status=1).stderr
    assert "nothing was imported" in stderr and reason in stderr
    assert counts(aggregator) == {}


def test_wrong_calls_and_roles(load):
    assert "name a recording" in load(status=2).stderr
    assert "--as" in load("-", "--as", "a b", status=2).stderr
    dated = load("-", "--start", "1h", input=recording(intervals([0])), status=2)
    assert "has its own time of day" in dated.stderr
    assert "operator" in load("-", role="reader", status=1).stderr


def test_an_imported_host_is_not_silent(aggregator, load):
    load("-", input=recording(intervals(range(10, 13))))
    aggregator.send("live", intervals([0]))
    query = wire.Query(since=wire.Moment(ns=EPOCH * SECOND), totals=True,
                       tables=[wire.Selection(by=["host"])])
    answer = aggregator.connect("reader").ask(query)
    assert answer.totals.hosts_silent == 1
    assert {gap.host for gap in answer.tables[0].gaps} == {"live"}


def test_an_imported_host_reports_only_within_its_span(aggregator, load, kvmfleet):
    load("-", input=recording(intervals(range(3))))
    top = ["top", "--once", *aggregator.source()]
    assert "Hosts 0 reporting, 0 silent" in kvmfleet(*top).stdout
    assert "Hosts 1 reporting, 0 silent" in kvmfleet(*top, "--at", EPOCH + 1).stdout
