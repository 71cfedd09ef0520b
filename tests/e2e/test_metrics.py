"""/metrics and /healthz, and what deploy/prometheus makes of them."""
import contextlib
import gzip
import itertools
import json
import re
import resource
import socket
import struct
import subprocess
import threading
import time
import zlib
from pathlib import Path

import pytest

import served
from clocks import Clock
from enrolment import expiry
from fleet import TIMEOUT, Aggregator, run, wait_for
from scrapes import DEPLOY, Endpoint, Prometheus
from streams import DISK, EXITS, Guest, Interval, Row, host, wire

PROJECT = DEPLOY.parents[1]
MS = 10**6
WEB = Guest("web", pid=100, uuid="u-1", labels=(("project", "shop"),))
ODD = Guest('a"} 1\nup{b="\\n \\ é\x1b', pid=101, labels=(
    ("project", "shop"), ("a.b", "first"), ("a/b", "second"), ("host", 'x"\n'), ("é", "1")))
TWIN = Guest("web", pid=102, uuid="u-1", labels=(("project", "shop"),))
BATCH = Guest("batch", pid=103, vcpus=2, labels=(("project", "lab"),))


@pytest.fixture
def aggregator(processes, authority, tmp_path):
    """Not started yet."""
    return Aggregator(processes, authority, tmp_path / "archive")


def serve(aggregator, *options):
    return Endpoint(aggregator.start("--metrics-listen", "0", *options))


def live(name, sequence, rows=(), **options):
    """It ends now. Being a minute long, it stays live however slow the machine is."""
    return Interval(host(name), time.time() - 60, rows, seconds=60, epoch=0, sequence=sequence,
                    **options)


def msr(guest, count):
    return Row(guest, "MSR_WRITE", count, 2000, row_class="msr", cpu_ns=count * 1000)


def promtool(*arguments, **options):
    result = subprocess.run(["promtool", *arguments], capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


def listeners(pid):
    """The local addresses on which a process listens, in the kernel's spelling."""
    own = set()
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            own.add(link.readlink().name)
    rows = [line.split() for table in ("tcp", "tcp6") for line in open(f"/proc/net/{table}")]
    return [row[1].partition(":")[0] for row in rows
            if row[3] == "0A" and f"socket:[{row[9]}]" in own]


@pytest.mark.parametrize("typed, count", [(None, 1), ("off", 1), ("0", 2), (":0", 2)])
def test_it_is_off_by_default_and_a_port_alone_is_loopback(aggregator, typed, count):
    aggregator.start(*(["--metrics-listen", typed] if typed else []))
    assert listeners(aggregator.pid) == ["0100007F"] * count


def test_a_port_in_use_stops_the_start(authority, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        result = run("kvmfleet-aggregator", "--config", "/dev/null", "--listen", "127.0.0.1:0",
                     "--identity", authority.identity("aggregator"), "--data", tmp_path,
                     "--metrics-listen", port, status=1)
    assert f"--metrics-listen: cannot listen on 127.0.0.1:{port}" in result.stderr


def test_hosts_are_whole_and_guests_are_chosen_by_label(aggregator):
    endpoint = serve(aggregator, "--metrics-guests", "project = shop", "--metrics-findings", "off")
    rows = [msr(WEB, 1), msr(ODD, 20), msr(TWIN, 300), msr(BATCH, 4000),
            Row(WEB, "HLT", 5, 900 * MS, row_class="halt"),
            Row(WEB, "idle", event="state", time_ns=4500 * MS),
            Row(BATCH, "wait", event="state", time_ns=250 * MS, vcpu=1),
            Row(WEB, "0x6e0:W", 1, event="msr")]
    real = live("real", 0, [msr(BATCH, 1)])
    real.host = host("real", {"rack": "r1"}, origin=wire.MEASURED)
    aggregator.send("a", [live("a", 0, rows), live("a", 1, rows)])
    aggregator.send("real", [real])
    scrape = endpoint.scrape()
    promtool("check", "metrics", input=scrape.text)

    assert {labels["class"]: value for labels, value in scrape.find("host_exits_total", host="a")
            if value} == {"msr": 8642, "halt": 10}
    assert sum(value for _, value in scrape.find("host_exit_handling_seconds_total",
                                                 host="a")) == 0.017284
    assert sum(value for _, value in scrape.find("host_exit_cpu_seconds_total",
                                                 host="a")) == 0.008642
    assert {labels["state"]: value for labels, value
            in scrape.find("host_vcpu_seconds_total", host="a") if value} == {"idle": 9, "wait": .5}
    assert (scrape.value("host_guests", host="a"), scrape.value("host_vcpus", host="a")) == (4, 5)
    assert [(labels["guest"], labels["pid"], value)
            for labels, value in scrape.find("guest_exits_total", kind="msr")] == [
        ("web", "100", 2), (ODD.name, "101", 40), ("web", "102", 600)]
    assert scrape.find("guest_info", pid="101")[0][0] == dict(
        host="a", origin="generated", guest=ODD.name, pid="101", label_project="shop",
        label_a_b="first", label_host='x"\n', label___="1")
    assert scrape.value("host_info", host="real", label_rack="r1", kernel="6.1.0") == 1
    assert {(labels["host"], labels.get("origin")) for _, labels, _ in scrape.series
            if "host" in labels} == {("a", "generated"), ("real", None)}
    assert "kvmfleet_explain" not in scrape.text

    packed = endpoint.get("/metrics", headers={"Accept-Encoding": "gzip"})[1]
    assert 'class="msr"} 8642\n' in gzip.decompress(packed).decode()
    assert endpoint.get("/metrics", method="HEAD") == (200, b"")
    assert endpoint.get("/metrics", method="DELETE")[0] == 405
    assert endpoint.get("/")[0] == 404


def figures(scrape, name, label="class", **labels):
    return {found[label]: value for found, value in scrape.find(name, **labels)}


def test_disks_threads_and_packets_are_counted_apart_from_their_bytes(aggregator):
    endpoint = serve(aggregator, "--metrics-guests", "all", "--metrics-findings", "off")
    rows = [*served.disk(WEB, 5, 2), *served.disk(WEB, 1, 10, "vdb", hanging=1),
            *served.disk(WEB, 3, 1, kind="flush")[:1], *served.device(BATCH, 4, 5, kind="write"),
            Row(BATCH, "sda", 40, MS, vcpu=None, event="block", row_class="write-queue"),
            *served.thread(WEB, "vhost", 0.5, 0.25), *served.thread(WEB, "novel", 0.1),
            *served.packets(WEB, 100, 7), *served.unmeasured(BATCH, "net", "vhost-user"),
            *served.life(BATCH, "paused", 0.5, 1), *served.life(WEB, "ended:SIGKILL", count=1)]
    gauges = [*served.memory(WEB, 0.25, swapped=3), (BATCH, "swapped_bytes", 4)]
    aggregator.send("a", [live("a", sequence, rows, probes=served.PROBES, gauges=gauges)
                          for sequence in range(2)])
    scrape = endpoint.scrape()
    promtool("check", "metrics", input=scrape.text)
    for name, expected in dict(
            disk_requests_total=dict(read=120, write=0, flush=60),
            disk_request_seconds_total=dict(read=20.4, write=0, flush=0.06),
            disk_bytes_total=dict(read=120 * 4096, write=0),
            net_packets_total=dict(receive=2000, transmit=0),
            net_bytes_total=dict(receive=2_000_000, transmit=0),
            net_drops_total=dict(receive=140, transmit=0)).items():
        assert figures(scrape, "host_" + name) == expected
        assert figures(scrape, "guest_" + name, guest="web") == expected
    assert [scrape.value(f"guest_block_{name}_total", guest="batch", kind="write") for name in (
        "requests", "request_seconds", "queue_seconds", "bytes")] == [80, 0.4, 0.08, 80 * 4096]
    assert [scrape.value(f"host_thread_{name}_seconds_total", role=role) for name, role in [
        ("cpu", "vhost"), ("wait", "vhost"), ("cpu", "other")]] == [10, 5, 2]
    assert scrape.value("guest_life_seconds_total", guest="batch", state="paused") == 10
    assert {event: count for event, count in figures(
        scrape, "host_life_events_total", "event").items() if count} == dict(paused=2, ended=2)
    assert figures(scrape, "guest_swapped_bytes", "guest") == dict(web=3, batch=4)
    assert scrape.value("host_guest_swapped_bytes") == 7
    assert figures(scrape, "guest_memory_stall_seconds_total", "guest") == dict(web=5)
    assert not scrape.find("guest_net_drops_total", guest="batch")
    assert "balloon_bytes" not in scrape.text

    aggregator.send("a", [live("a", 2, [msr(WEB, 1)], probes=served.PROBES & ~DISK)])
    scrape = endpoint.scrape()
    assert figures(scrape, "host_event_measured_seconds_total", "event") == dict(
        thread=180, block=180, net=180)
    assert "_disk_" not in scrape.text and "swapped" not in scrape.text


def test_a_name_that_is_not_utf8_spoils_no_scrape(aggregator):
    endpoint = serve(aggregator, "--metrics-guests", "all")
    with aggregator.connect("agent", "a") as agent:
        agent.send([live("a", 0, [msr(WEB, 1)])])
        agent.socket.sendall(raw_guest(b"bad\xff" + "é".encode() * 400))
        interval = wire.Record.FromString(agent.writer.interval(live("a", 1, [msr(WEB, 1)]))[8:])
        interval.interval.guests[0] = 1
        agent.send_record(interval=interval.interval)
        agent.acknowledgements(2)
    scrape = endpoint.wait_for("guest_exits_total", 1, kind="msr", pid="7")
    assert scrape.find("guest_info")[0][0]["guest"] == "bad\ufffd" + "é" * 157


def raw_guest(name):
    """A frame that Python's protobuf would not write."""
    payload = wire.Record(guest=wire.Guest(pid=7, name="x" * len(name))).SerializeToString()
    payload = payload.replace(b"x" * len(name), name)
    return struct.pack(">II", len(payload), zlib.crc32(payload)) + payload


def test_backlogs_repeats_and_losses_are_counted_as_such(aggregator):
    endpoint = serve(aggregator)
    began = time.time()
    now = live("a", 1000, [msr(WEB, 7)], probes=EXITS, gaps={"LOST_EVENTS": 3})
    backlog = [Interval(host("a"), second, [msr(WEB, 1000)]) for second in range(50)]
    dropped = Interval(host("a"), -60, seconds=60, run=2, sequence=0, probes=0,
                       gaps={"SPOOL_DROPPED": 60})
    ahead = live("a", 1001, [msr(WEB, 1000)])
    ahead.second += 3600
    for _ in range(2):
        aggregator.send("a", [*backlog[:20], now, *backlog[20:], dropped, ahead])
    scrape = endpoint.wait_for("host_connected", 0)
    assert scrape.value("host_exits_total", kind="msr") == 7
    assert [value for _, value in scrape.find("host_received_intervals_total")] == [1, 52, 53]
    assert [value for _, value in scrape.find("host_lost_intervals_total")] == [60, 1]
    assert [0 <= age <= time.time() - began
            for _, age in scrape.find("host_last_loss_age_seconds")] == [True, True]
    assert scrape.value("host_lost_events_total", reason="lost-events") == 3
    assert not re.search("kvmfleet_(guest|host_exit_|host_vcpu_)", scrape.text)

    # The host is still missed after a restart, and what counted before it does not count again.
    aggregator.stop()
    endpoint = serve(aggregator)
    scrape = endpoint.wait_for("host_reporting", 0, host="a", origin="generated")
    assert scrape.value("host_lag_seconds") is not None
    assert not scrape.find("host_last_loss_age_seconds")
    aggregator.send("a", [now])
    assert not endpoint.scrape().find("host_exits_total")


def test_a_reload_chooses_other_guests_and_a_forgotten_host_goes(aggregator, kvmfleet, tmp_path):
    settings = tmp_path / "aggregator.conf"
    settings.write_text("metrics-guests = project=shop\n")
    endpoint = serve(aggregator, "--config", settings)
    aggregator.send("a", [live("a", 0, [msr(WEB, 1), msr(BATCH, 20)])])
    settings.write_text("metrics-guests = project=lab\n")
    aggregator.reload()
    aggregator.send("a", [live("a", 1, [msr(WEB, 1), msr(BATCH, 20)])])
    scrape = endpoint.wait_for("host_connected", 0)
    assert scrape.value("host_exits_total", kind="msr") == 42
    assert [(labels["guest"], value) for labels, value
            in scrape.find("guest_exits_total", kind="msr")] == [("batch", 20)]
    assert scrape.value("host_certificate_expiration_timestamp_seconds") > time.time()
    kvmfleet("hosts", "forget", "a", *aggregator.source("operator"))
    assert 'host="a"' not in endpoint.scrape().text


def test_chosen_labels_are_on_every_series_of_a_guest(aggregator, tmp_path):
    settings = tmp_path / "aggregator.conf"
    settings.write_text("metrics-guests = all\nmetrics-guest-labels = project, rack, project\n")
    endpoint = serve(aggregator, "--config", settings)

    def labels_after(second, rack):
        interval = live("a", second, [msr(WEB, 1), msr(BATCH, 20)])
        interval.host = host("a", {"rack": rack})
        aggregator.send("a", [interval])
        text = endpoint.scrape().text
        promtool("check", "metrics", input=text)
        return {(re.search(r'guest="(\w+)"', line)[1], *re.findall(r'label_\w+="(\w+)"', line))
                for line in text.splitlines() if line.startswith("kvmfleet_guest_")}

    assert labels_after(0, "r1") == {("web", "shop", "r1"), ("batch", "lab", "r1")}
    assert labels_after(1, "r2") == {("web", "shop", "r2"), ("batch", "lab", "r2")}
    settings.write_text("metrics-guests = all\nmetrics-guest-labels = project\n")
    aggregator.reload()
    assert labels_after(2, "r2") == {("web", "shop"), ("batch", "lab")}


def test_healthz_fails_while_commits_do(aggregator):
    endpoint = serve(aggregator)
    agent = aggregator.connect("agent", "a")
    agent.deliver([live("a", 0, [msr(WEB, 1)])])
    assert endpoint.get("/healthz") == (200, b"ok\n")
    usual = resource.prlimit(aggregator.pid, resource.RLIMIT_FSIZE)
    resource.prlimit(aggregator.pid, resource.RLIMIT_FSIZE, (4096, usual[1]))
    agent.send([live("a", 1, [msr(WEB, 1)])])
    scrape = endpoint.wait_for("aggregator_healthy", 0)
    assert scrape.value("aggregator_commit_failures_total") >= 1
    assert scrape.value("aggregator_queued_bytes") > 0
    status, body = endpoint.get("/healthz")
    assert status == 503 and b"cannot write to" in body

    resource.prlimit(aggregator.pid, resource.RLIMIT_FSIZE, usual)
    agent.acknowledgements(1)
    assert endpoint.get("/healthz") == (200, b"ok\n")
    scrape = endpoint.scrape()
    assert scrape.value("aggregator_commits_total") == 2 + scrape.value(
        "aggregator_commit_failures_total")
    assert scrape.value("aggregator_commit_delay_seconds") == 0
    wait_for(lambda: endpoint.scrape().value("aggregator_archive_size_bytes")
             == sum(path.stat().st_size for path in aggregator.data.iterdir()))


def test_refusals_and_certificates(aggregator):
    endpoint = serve(aggregator)
    with socket.create_connection(("127.0.0.1", aggregator.port)) as plain:
        plain.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
        endpoint.wait_for("aggregator_refused_connections_total", 1, stage="handshake")
    with aggregator.connect("reader") as reader:
        reader.send([live("a", 0)])
        assert reader.receive().HasField("refusal")
    aggregator.connect("agent", "new")
    scrape = endpoint.wait_for("aggregator_refused_connections_total", 1, stage="session")
    assert scrape.value("aggregator_refused_connections_total", stage="handshake") == 1
    assert [scrape.value(f"host_{name}", host="new")
            for name in ("connected", "reporting", "lag_seconds")] == [1, 0, None]
    for name, identity in ("host", ("agent", "new")), ("aggregator", ("aggregator",)):
        assert scrape.value(f"{name}_certificate_expiration_timestamp_seconds") == expiry(
            aggregator.authority.identity(*identity))


def test_scrapers_that_do_not_read_hold_up_nothing(aggregator):
    endpoint = serve(aggregator, "--metrics-guests", "all", "--metrics-findings", "off")
    guests = [Guest("g" * 300, pid=pid) for pid in range(1, 1001)]  # 20 MB of text
    agent = aggregator.connect("agent", "a")
    agent.deliver([live("a", 0, guests=guests)])
    with contextlib.ExitStack() as stack:
        def stall():
            stalled = stack.enter_context(socket.create_connection(
                ("127.0.0.1", int(endpoint.address.partition(":")[2])), TIMEOUT))
            stalled.sendall(b"GET /metrics HTTP/1.0\r\n\r\n")
            return stalled.recv(12, socket.MSG_WAITALL)[-3:]
        assert [stall() for _ in range(8)] == [b"200"] * 8
        wait_for(lambda: stall() == b"503")
        agent.deliver([live("a", 1, [msr(WEB, 1)])])
        assert endpoint.get("/healthz")[0] == 200
    wait_for(lambda: endpoint.get("/metrics")[0] == 200)


def test_the_alerts_pass_their_tests():
    promtool("test", "rules", DEPLOY / "tests.yml")
    alerts = set(re.findall(r"alert: (\w+)", (DEPLOY / "alerts.yml").read_text()))
    assert alerts == set(re.findall(r"- alertname: (\w+)", (DEPLOY / "tests.yml").read_text()))


def test_a_run_after_the_minute_judges_whole_minutes(processes, authority, tmp_path):
    """`late` waits for a CPU only after the full minute."""
    ahead = (8 - time.time()) % 60
    minute = round(time.time() + ahead) - 8
    clock = Clock(processes, tmp_path / "clock", ahead)
    aggregator = Aggregator(clock, authority, tmp_path / "archive").start()
    early, late = Guest("early", pid=1), Guest("late", pid=2)
    aggregator.send("a", [Interval(host("a"), second, [
        Row(early, "CPUID", 20_000, 10_000, row_class="cpuid"),
        Row(early, "guest", event="state", time_ns=1000 * MS),
        Row(late, "guest" if second < 0 else "wait", event="state", time_ns=1000 * MS)],
        epoch=minute, sequence=second + 300) for second in range(-300, 8)])
    aggregator.stop()
    clock.set(minute + 9 - time.time())
    endpoint = serve(aggregator, "--metrics-guests", "all", "--metrics-threshold", "stall=4s")
    # Only a host that reports has findings. One long interval keeps it so.
    aggregator.send("a", [Interval(host("a"), 8, seconds=30, epoch=minute, sequence=308)])

    def finds(*guests):
        found = endpoint.scrape().find("guest_findings")
        return {labels["guest"] for labels, _ in found} == set(guests)

    wait_for(lambda: finds("early"), "the second run")


class SteadyHost(threading.Thread):
    """Sends five intervals a second, all alike, as each of them ends."""

    def __init__(self, aggregator, name, rows):
        super().__init__()
        self._agent = aggregator.connect("agent", name)
        self._host = host(name)
        self._rows = rows
        self._stopping = threading.Event()
        self.start()

    def run(self):
        for fifth in itertools.count(int(time.time() * 5)):
            if self._stopping.wait((fifth + 1) / 5 - time.time()):
                return
            self._agent.send([Interval(self._host, fifth % 5 / 5, self._rows, seconds=0.2,
                                       epoch=fifth // 5, sequence=fifth, probes=served.PROBES,
                                       gauges=served.memory(WEB, 0))])

    def close(self):
        self._stopping.set()
        self.join()


def test_prometheus_agrees_with_report(aggregator, processes, replay, kvmfleet, tmp_path):
    endpoint = serve(aggregator, "--metrics-guests", "all", "--metrics-findings", "1s",
                     "--metrics-threshold", "cpuid=400")
    prometheus = Prometheus(processes, tmp_path / "prometheus", endpoint)
    replay("sample", PROJECT / "deploy/samples/amd-1.kvmf", "--loop")
    rows = [msr(WEB, 200), msr(TWIN, 60), Row(ODD, "CPUID", 100, 40_000, row_class="cpuid"),
            Row(WEB, "HLT", 10, 15 * MS, row_class="halt", cpu_ns=MS),
            Row(WEB, "idle", event="state", time_ns=150 * MS),
            Row(WEB, "guest", event="state", time_ns=50 * MS),
            Row(TWIN, "wait", event="state", time_ns=8 * MS),
            *served.disk(WEB, 1, 1), *served.device(WEB, 1, 1)]
    hosts = [processes.enter_context(contextlib.closing(SteadyHost(aggregator, name, part)))
             for name, part in (("a", rows), ("b", rows[:1]))]
    began = time.monotonic()
    wait_for(lambda: prometheus.query('rate(kvmfleet_host_exits_total{host="a"}[1m])'), "scrapes")
    aggregator.send("a", [Interval(host("a"), second, [msr(WEB, 10**6)], run=2)
                          for second in range(300)])
    aggregator.send("a", [Interval(host("a"), -60, seconds=60, run=3, sequence=0, probes=0,
                                   gaps={"SPOOL_DROPPED": 60})])

    def reported(figure, *by, event="vmexit"):
        answer = kvmfleet.json("report", *aggregator.source(), "--host", "a", "--host", "b",
                               "--since", f"{int(time.monotonic() - began) + 5}s",
                               "--event", event, "--by", ",".join(by))
        return {tuple(str(row[column]) for column in by): figure(row) for row in answer["rows"]
                if figure(row)}

    wait_for(lambda: len(reported(lambda row: row["rate"], "host")) == 2)

    # A scrape falls anywhere in an interval, so a plain rate() is near, and only most of the time.
    for name, by in ("host", ("host", "class")), ("guest", ("host", "pid", "class")):
        rates = pytest.approx(reported(lambda row: row["rate"], *by), rel=0.05)
        expression = f'rate(kvmfleet_{name}_exits_total{{origin="generated"}}[4s]) > 0'
        wait_for(lambda: prometheus.query(expression, *by) == rates, expression)

    # The recorded rates are exact at all times, the backlog's included.
    def is_recorded(name, expected, *by):
        series = f'{name}:rate5m{{origin="generated"}}'
        wait_for(lambda: prometheus.query(series + " > 0", *by).keys() == expected.keys(), name)
        for extreme in "min", "max":
            assert prometheus.query(f"{extreme}_over_time({series}[1h]) > 0",
                                    *by) == pytest.approx(expected, rel=1e-6)

    by = "host", "class"
    is_recorded("host_class:kvmfleet_host_exits", reported(lambda row: row["rate"], *by), *by)
    is_recorded("host_class:kvmfleet_host_exit_cpu_seconds",
                reported(lambda row: row["class"] != "halt" and row["cores"], *by), *by)
    is_recorded("host_state:kvmfleet_host_vcpu_seconds",
                {("a", "idle"): 0.75, ("a", "guest"): 0.25, ("a", "wait"): 0.04}, "host", "state")

    wait_for(lambda: prometheus.query('kvmfleet_guest_findings{host="a"}', "guest", "rule",
                                      "severity") == {(ODD.name, "cpuid", "warning"): 1})
    (finding,) = kvmfleet.json("explain", *aggregator.source(), "--host", "a",
                               "--threshold", "cpuid=400")["rows"]
    wait_for(lambda: prometheus.query('kvmfleet_host_finding_cpu_cores{host="a"}', "rule")
             == pytest.approx({(finding["rule"],): finding["cores"]}, rel=1e-3))

    dashboard = json.loads((DEPLOY / "dashboard.json").read_text())
    queries = [target["expr"].replace("$host", ".+").replace("$__rate_interval", "1m")
               for panel in dashboard["panels"] for target in panel.get("targets", ())]
    assert len(queries) > 20
    for query in queries:
        wait_for(lambda: prometheus.query(query), query)
    assert prometheus.get("label/host/values", **{"match[]": "kvmfleet_host_info"}) == [
        "a", "b", "sample"]
    wait_for(lambda: all(rule["health"] == "ok" for group in prometheus.get("rules")["groups"]
                         for rule in group["rules"]))

    scrape = endpoint.wait_for("host_reporting", 1, host="sample", origin="replayed")
    promtool("check", "metrics", input=scrape.text)
    assert abs(scrape.value("host_clock_offset_seconds", host="sample")) < TIMEOUT
    shown = set(re.findall(r"# TYPE (\w+)", scrape.text))
    manual = set(re.findall(r"`((?:kvmfleet|process)_\w+)",
                            (PROJECT / "docs/reference/prometheus.md").read_text()))
    assert shown <= manual
    assert set(re.findall(r"(?<!:)\bkvmfleet_\w+", (DEPLOY / "alerts.yml").read_text())) <= shown

    hosts[0].close()
    wait_for(lambda: prometheus.query('kvmfleet_host_reporting{host="a"}') == {(): 0})
    of_delivery = "info|connected|cloned|reporting|lag|clock|spool|certificate|received|los|thrott"
    left = prometheus.query('{host="a", __name__=~"kvmfleet.*"}', "__name__")
    assert not [name for name, in left if not re.search(of_delivery, name)]
