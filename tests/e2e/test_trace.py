"""`kvmfleet trace` through a real aggregator. No kernel can be probed here, so an agent either
replays a recording or is played by the test. tests/lab/test_trace.py has the real one."""
import json
import os
import pty
import signal
import subprocess
import time

import pytest

import fleet
import streams
from streams import Guest, Interval, Row, SECOND, wire

RUNNING, ENDED, FAILED = (wire.TraceReport.State.Value(name)
                          for name in ("RUNNING", "ENDED", "FAILED"))
WEB = Guest("web")
WITH_HOSTWORK = streams.DEFAULT_PROBES | streams.HOSTWORK


class Host:
    """A connected agent whose last interval ended at `self.epoch`, a few seconds ago."""

    def __init__(self, aggregator, name, guest=WEB):
        self.peer = aggregator.connect("agent", name)
        self.name = name
        self.epoch = int(time.time()) - 2
        self.deliver(-1, [Row(guest, "HLT", 1)])

    def deliver(self, second, rows, **fields):
        self.peer.deliver([Interval(streams.host(self.name), second, rows, sequence=second + 1,
                                    epoch=self.epoch, **fields)])

    def take_request(self):
        self.request = self.peer.receive().trace_request
        assert self.request.id
        return self.request

    def report(self, state, seconds=1, **fields):
        self.peer.send_record(trace_report=wire.TraceReport(
            id=self.request.id, state=state, start_ns=self.epoch * SECOND,
            end_ns=(self.epoch + seconds) * SECOND, **fields))

    def list(self, *offsets_ns, key="HLT", guest="web", **fields):
        self.report(RUNNING, 60, texts=[key, guest], **fields, events=[
            wire.SingleEvent(event=0, start_ns=self.epoch * SECOND + offset, run_ns=7, key=0,
                             guest=1, pid=100) for offset in offsets_ns])


class Caller:
    def __init__(self, command, stderr):
        self.popen = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=stderr, text=True,
                                      env=fleet.environment())

    def wait_until_tracing(self):
        while "tracing" not in (line := self.popen.stderr.readline()):
            assert line

    def finish(self, status=0):
        self.stdout, self.stderr = self.popen.communicate(timeout=fleet.TIMEOUT)
        assert self.popen.returncode == status, self.stderr
        return self

    def json(self):
        return json.loads(self.stdout)


@pytest.fixture
def call(aggregator, processes):
    def start(*arguments, stderr=subprocess.PIPE):
        caller = Caller([fleet.Kvmfleet.path, "trace", *aggregator.source("operator", "alice"),
                         *arguments], stderr)
        processes.enter_context(caller.popen)
        processes.callback(caller.popen.kill)
        return caller
    return start


def request(*hosts, **fields):
    return wire.TraceRequest(hosts=hosts, **{"duration_ns": SECOND, "probes": 1, **fields})


def test_the_result_is_what_the_trace_put_into_the_archive(aggregator, call):
    host = Host(aggregator, "a")
    caller = call("--host", "a", "--probes", "hostwork", "--for", "30s", "--format", "json")
    asked = host.take_request()
    assert (asked.asker, asked.duration_ns, asked.hosts) == ("alice", 30 * SECOND, [])
    assert asked.probes == streams.EXITS | streams.HOSTWORK
    host.report(RUNNING, 30)
    host.report(ENDED, note="cut short")
    aggregator.wait_for_log("trace 1 of a by alice: ended: cut short")
    host.deliver(0, [Row(None, "eth0", 5, 100, event="irq"),
                     Row(None, "NET_RX", 3, 100, event="softirq")], probes=WITH_HOSTWORK)

    result = caller.finish().json()
    assert [(row["event"], row["key"], row["count"]) for row in result["rows"]] == [
        ("irq", "eth0", 5), ("softirq", "NET_RX", 3)]
    assert (result["coverage"], result["gaps"], result["notices"]) == (1, [], ["a: cut short"])
    assert "tracing a for 30s" in caller.stderr and "warning: a: cut short" in caller.stderr
    aggregator.wait_for_log(r"by alice: asked from 127.0.0.1:\d+: probes exits,hostwork for 30s")


@pytest.mark.parametrize("format, expected", [
    ("table", ["irq: interrupt handlers", "eth0", "workqueue: work items"]),
    ("csv", ["event,key,count,", "\nirq,eth0,5,"]),
])
def test_tables_for_people_and_spreadsheets(aggregator, call, format, expected):
    host = Host(aggregator, "a")
    caller = call("--host", "a", "--probes", "hostwork", "--format", format)
    host.take_request()
    host.deliver(0, [Row(None, "eth0", 5, 100, event="irq")], probes=WITH_HOSTWORK)
    host.report(ENDED)
    caller.finish()
    assert [text for text in expected if text not in caller.stdout] == []


def test_a_reader_is_refused_and_logged(aggregator, kvmfleet):
    Host(aggregator, "a")
    result = kvmfleet("trace", "--host", "a", *aggregator.source("reader", "bob"), status=1)
    assert "only an operator may trace, and bob has the role reader" in result.stderr
    aggregator.wait_for_log(r"reader bob at \S+ refused: only an operator may trace")


@pytest.mark.parametrize("role, record, reason", [
    ("agent", dict(trace_request=request("a")), "only an operator may trace"),
    ("reader", dict(trace_stop=wire.TraceStop(id=1)), "may only query"),
    ("operator", dict(trace_report=wire.TraceReport(id=1, state=ENDED)), "may only query"),
    ("operator", dict(trace_request=request()), "needs a host"),
    ("operator", dict(trace_request=request("a", probes=0)), "probes or single events"),
    ("operator", dict(trace_request=request("a", duration_ns=0)), "needs a duration"),
    ("operator", dict(trace_request=request("a\nb")), "a host to trace"),
    ("operator", dict(trace_request=request(*["a"] * 4097)), "limit of 4096 hosts"),
    ("operator", dict(trace_request=request("a", single_events=wire.EventChoice(
        events=1, guests=["g" * 20000]))), "limit of 16384 bytes"),
])
def test_a_record_out_of_place_is_refused(aggregator, role, record, reason):
    peer = aggregator.connect(role)
    peer.send_record(**record)
    assert reason in peer.receive().refusal.reason


def test_names_come_from_certificates(aggregator):
    host, other = Host(aggregator, "a"), Host(aggregator, "b")
    operator = aggregator.connect("operator", "alice")
    operator.send_record(trace_request=request("a", "a", asker="somebody"))
    assert host.take_request().asker == "alice"
    other.request = host.request
    other.report(FAILED, note="not mine")
    other.deliver(0, [])
    host.report(RUNNING, host="b")
    report = operator.receive().trace_report
    assert (report.host, report.state) == ("a", RUNNING)
    operator.send_record(trace_request=request("b"))
    assert "before the last one had ended" in operator.receive().refusal.reason


def test_the_aggregator_answers_for_an_agent_that_is_not_there(aggregator):
    operator = aggregator.connect("operator")
    operator.send_record(trace_request=request("nowhere"))
    report = operator.receive().trace_report
    assert report.state == FAILED and "not connected" in report.note


def test_a_host_that_cannot_be_traced_gets_a_clear_message(aggregator, kvmfleet, replay, tmp_path):
    def failure(*arguments):
        result = kvmfleet("trace", *arguments, *aggregator.source("operator", "alice"), status=1)
        assert result.stdout == ""
        return result.stderr

    old = [Interval(streams.host("imported"), 0, [Row(WEB, "HLT", 1)])]
    recording = streams.write(tmp_path / "recording", old)
    kvmfleet("import", recording, *aggregator.source("operator"))
    aggregator.send("gone", old)
    aggregator.wait_for_log("(?s)agent gone at.*agent gone at")
    agent = replay("player", recording, "--loop", "--allow-trace")
    agent.wait_for_log("connected to")
    Host(aggregator, "elsewhere", Guest("db"))

    assert "unknown host 'playr'; did you mean 'player'?" in failure("--host", "playr")
    assert "gone: it is silent" in failure("--host", "gone")
    assert "last reported at 2023-11-14 22:13:21 UTC" in failure("--host", "gone")
    assert "only imported recordings" in failure("--host", "imported")
    assert "unknown guest 'wob'" in failure("--host", "elsewhere", "--guest", "wob")
    assert "nothing that the filter names" in failure("--host", "elsewhere", "--guest", "web")
    assert "player: its agent replays a recording" in failure("--host", "player")
    agent.wait_for_log(r"by alice: asked: probes \S+ for 5s\n.* by alice: refused: its agent")


def test_a_guest_finds_its_host_and_the_host_gets_the_filter(aggregator, call):
    Host(aggregator, "a")
    host = Host(aggregator, "b", Guest("db"))
    caller = call("--guest", "db", "--timehist", "--min", "100us", "--no-halts",
                  "--event", "vmexit")
    assert host.take_request().single_events == wire.EventChoice(
        events=1, min_ns=100_000, without_halts=True, guests=["db"])
    assert host.request.probes == 0
    host.report(ENDED)
    assert "(no events)" in caller.finish().stdout
    assert "of a by" not in aggregator.log()


def test_ctrl_c_prints_what_there_is_in_time_order(aggregator, call):
    host = Host(aggregator, "a")
    caller = call("--host", "a", "--timehist", "--for", "1m", "--format", "json")
    host.take_request()
    host.list(30, 10)
    caller.wait_until_tracing()
    caller.popen.send_signal(signal.SIGINT)
    assert host.peer.receive().trace_stop.id == host.request.id
    host.list(20)
    host.report(ENDED)
    assert [row["start_ns"] % SECOND for row in caller.finish().json()["rows"]] == [10, 20, 30]


def test_the_agent_is_told_when_the_caller_dies(aggregator, call):
    host = Host(aggregator, "a")
    caller = call("--host", "a")
    host.take_request()
    caller.popen.kill()
    assert host.peer.receive().trace_stop.id == host.request.id


@pytest.mark.parametrize("victim, message", [
    ("agent", "a: its agent's connection to the aggregator ended"),
    ("aggregator", "the aggregator at 127.0.0.1"),
])
def test_a_broken_trace_prints_what_came_and_fails(aggregator, call, victim, message):
    host = Host(aggregator, "a")
    caller = call("--host", "a", "--timehist", "--format", "json")
    host.take_request()
    host.list(10)
    caller.wait_until_tracing()
    aggregator.kill() if victim == "aggregator" else host.peer.__exit__()
    assert len(caller.finish(1).json()["rows"]) == 1
    assert message in caller.stderr and message in caller.json()["notices"][0]


def test_one_refusal_does_not_spoil_the_other_hosts(aggregator, call):
    willing, unwilling = Host(aggregator, "a"), Host(aggregator, "b")
    caller = call("--host", "a", "--host", "b", "--timehist", "--format", "csv")
    willing.take_request()
    unwilling.peer.send_record(trace_report=wire.TraceReport(
        id=unwilling.take_request().id, state=FAILED, note="no\x1b[2J"))
    willing.list(10, guest="=cmd()")
    willing.report(ENDED)
    assert ",a,,'=cmd(),100,,,7,vmexit,,HLT" in caller.finish(1).stdout
    assert "b: no\\x1b[2J" in caller.stderr


def test_losses_show_and_names_stay_text(aggregator, call):
    host = Host(aggregator, "a")
    caller = call("--host", "a", "--timehist")
    host.take_request()
    for half in range(2):
        start = host.epoch * SECOND + half * SECOND // 2
        host.list(half, guest="\x1b[31m", gaps=[wire.Hole(
            host="", kind="throttled", start_ns=start, end_ns=start + SECOND // 2,
            count=SECOND // 8)])
    host.report(RUNNING, events=[wire.SingleEvent(event=0, start_ns=1, key=9)])
    host.report(ENDED)
    output = caller.finish().stdout
    assert "\x1b" not in output and output.count("\\x1b[31m") == output.count("vmexit") == 2
    assert "Incomplete: 1 gap (throttled); coverage 75.0%" in output


def test_a_terminal_shows_progress(aggregator, call):
    host = Host(aggregator, "a")
    screen, terminal = pty.openpty()
    caller = call("--host", "a", "--timehist", "--for", "1m", stderr=terminal)
    os.close(terminal)
    host.take_request()
    host.list(1, 2)
    shown = b""
    while b"s of 60s, 2 events" not in shown:
        shown += os.read(screen, 1024)
    host.report(ENDED)
    assert "of 60s" not in caller.finish().stdout
    os.close(screen)


@pytest.mark.parametrize("arguments, message", [
    ("", "say what to trace"),
    ("--host a --probes naps", "unknown probe set 'naps'"),
    ("--host a --min 1ms", "go with --timehist"),
    ("--host a --timehist --min 100", "give '100' a unit"),
    ("--host a --timehist --event sleep", "only these events: vmexit,wait,irq"),
    ("--host a --timehist --by guest", "takes none of --by"),
    ("--host a --timehist --sort count", "sort by start, delay or run"),
    ("--host a --timehist --key (", "not a regular expression"),
    ("--host a --sort nonsense", "nonsense"),
    ("--host a --since 1h", "a trace starts now"),
    ("--host a --for 0s", "longer than zero"),
    ("--host a --probes hostwork --format folded", "choose it with --event"),
    ("--host a", "name a source"),
])
def test_a_wrong_call_is_refused_before_anything_is_asked(kvmfleet, arguments, message):
    assert message in kvmfleet("trace", *arguments.split(), "--config", os.devnull, status=2).stderr


@pytest.mark.parametrize("setting", ["trace-max-duration = 25h", "trace-max-events = 0"])
def test_the_agent_checks_its_limits(tmp_path, setting):
    (tmp_path / "settings").write_text(f"allow-trace = yes\n{setting}\n")
    for command in ([], ["record"], ["timehist"]):
        result = fleet.run("kvmfleet-agent", *command, "--config", tmp_path / "settings",
                           status=None)
        assert result.returncode and "is not between" in result.stderr
