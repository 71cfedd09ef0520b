"""Settings files as people save them, --check-config, and what systemd hears from the services."""
import re
import socket

import pytest

from fleet import TIMEOUT, run, wait_for
from streams import Guest, Interval, Row, host, recording

VALID = {
    "kvmfleet-agent": "server = fleet\nidentity = /absent/a.pem\nspool = /absent/spool\n",
    "kvmfleet-aggregator": "identity = /absent/a.pem\ndata = /absent/data\nkeep-hours = 90d\n",
    "kvmfleet": "server = fleet\nidentity = /absent/me.pem\nthreshold = pm-timer=5k\n",
}


@pytest.fixture
def check(tmp_path):
    def check(program, text, status):
        path = tmp_path / "x.conf"
        path.write_text(text)
        return run(program, "--check-config", "--config", path, status=status).stderr
    return check


@pytest.fixture
def exits(tmp_path):
    path = tmp_path / "generated.kvmf"
    path.write_bytes(recording([Interval(host("a"), 0, [Row(Guest("web"), "HLT", 10)])]))
    return path


@pytest.mark.parametrize("program", VALID)
def test_a_check_touches_nothing_but_the_settings(check, program):
    assert check(program, VALID[program], 0).endswith("x.conf: the settings are valid\n")


@pytest.mark.parametrize("program, line, message", [
    ("kvmfleet-agent", "spool_sise = 1G", "unknown key 'spool_sise'; did you mean 'spool-size'?"),
    ("kvmfleet-agent", "interval = soon", "interval: 'soon'"),
    ("kvmfleet-agent", "probes = exit", "probes: "),
    ("kvmfleet-agent", "perf-budget = 0", "between 1 and 100, or 'unlimited'"),
    ("kvmfleet-agent", "perf-budget = off", "between 1 and 100, or 'unlimited'"),
    ("kvmfleet-agent", "rack = r12", "labels go under [labels]"),
    ("kvmfleet-aggregator", "Lisen = :7420", "did you mean 'listen'?"),
    ("kvmfleet-aggregator", "listen = :99999", "listen: "),
    ("kvmfleet-aggregator", "query-threads = 0", "query-threads: it must be from 1 to 256"),
    ("kvmfleet-aggregator", "query-timeout = 0", "query-timeout: it must be more than zero"),
    ("kvmfleet-aggregator", "max-disk = 200", "max-disk: it must be at least 4M"),
    ("kvmfleet-aggregator", "keep-seconds = 59", "keep-seconds: it must be at least one minute"),
    ("kvmfleet-aggregator", "keep-minutes = 14", "keep-minutes: it must be at least one hour"),
    ("kvmfleet-aggregator", "keep-hours = 400", "keep-hours: it must be at least one day"),
    ("kvmfleet-aggregator", "keep-minutes = 91d\nmax-disk = 1G", "hours must not be shorter than"),
    ("kvmfleet-aggregator", "certificate-lifetime = 90", "it must be from 1h to 3650d"),
    ("kvmfleet-aggregator", "issuer-key = k.pem", "goes with --issuer"),
    ("kvmfleet-aggregator", "metrics-listen = localhost", "is not PORT for loopback"),
    ("kvmfleet-aggregator", "metrics-listen = ::1", "is not PORT for loopback"),
    ("kvmfleet-aggregator", "metrics-listen = []:7421", "is not PORT for loopback"),
    ("kvmfleet-aggregator", "metrics-listen = 70000", "not a number up to 65535"),
    ("kvmfleet-aggregator", "metrics-guests = shop", "neither `all` nor"),
    ("kvmfleet-aggregator", "metrics-findings = 1h", "from 1s to 5m"),
    ("kvmfleet-aggregator", "metrics-threshold = pm-timr=5", "did you mean 'pm-timer'"),
    ("kvmfleet", "sever = fleet", "did you mean 'server'?"),
    ("kvmfleet", "server = fleet:http", "server: "),
    ("kvmfleet", "threshold = pmtimer=5", "did you mean 'pm-timer'?"),
])
def test_a_mistake_is_named_with_its_file_and_line(check, program, line, message):
    said = check(program, f"{VALID[program]}{line}\n", 1)
    assert "x.conf:4: " in said and message in said


def test_a_missing_setting_fails_the_check(check):
    assert "--spool DIR" in check("kvmfleet-agent", "server = fleet\nidentity = a.pem\n", 2)


def test_a_setting_under_the_labels_is_not_taken_for_one(check):
    said = check("kvmfleet-agent", VALID["kvmfleet-agent"] + "[labels]\nallow-trace = yes\n", 1)
    assert "x.conf:5: 'allow-trace' is a setting, but stands under [labels]" in said


def test_no_label_takes_a_name_that_queries_have_built_in(check, kvmfleet):
    groupings = re.search(r"--by \S+ +(.*) or a label", kvmfleet("report", "--help").stdout)[1]
    for name in *groupings.split(", "), "Kernel", "vendor", "cpu_model", "agent_version":
        said = check("kvmfleet-agent", VALID["kvmfleet-agent"] + f"[labels]\n{name} = x\n", 1)
        assert f"x.conf:5: label: '{name}' is built in" in said
    check("kvmfleet-agent", VALID["kvmfleet-agent"] + "[labels]\nhos = x\nhosting = x\n", 0)


@pytest.mark.parametrize("text", [
    "label = rack=r12\nlabel = ring=Canary 2\n",
    "\ufeff; mine\r\n[Agent]\r\n  LABEL = \"rack = r12\" # here\r\n\r\nLabel=ring=Canary 2",
    "[ Labels ]\nrack = r12\nring = 'Canary 2'\n",
    "label = RING='Canary 2'\n[labels]\nrack = r11\nRack = r12\n",
])
def test_labels_arrive_however_they_were_saved(aggregator, replay, kvmfleet, exits, tmp_path, text):
    settings = tmp_path / "agent.conf"
    settings.write_text(text)
    assert replay("a", exits, "--config", settings).wait() == 0
    row, = kvmfleet.json("report", *aggregator.source(), "--since=1h", "--by=rack,ring")["rows"]
    assert (row["rack"], row["ring"], row["count"]) == ("r12", "Canary 2", 10)


def test_systemd_hears_of_readiness_life_and_the_end(aggregator, replay, exits, monkeypatch):
    def start_agent():
        return replay("a", exits, "--loop")

    aggregator.stop()
    monkeypatch.setenv("WATCHDOG_USEC", "100000")
    for name, start in ("aggregator", aggregator.start), ("agent", start_agent):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.bind("")
            systemd.settimeout(TIMEOUT)
            monkeypatch.setenv("NOTIFY_SOCKET", "@" + systemd.getsockname()[1:].decode())
            service = start()
            assert [systemd.recv(99) for _ in range(3)] == [b"READY=1", *[b"WATCHDOG=1"] * 2], name
            service.popen.terminate()
            wait_for(lambda: systemd.recv(99) == b"STOPPING=1")
            assert service.wait() == 0
