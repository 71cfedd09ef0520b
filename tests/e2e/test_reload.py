"""SIGHUP, the renewal of certificates, and an organisation's own CA."""
import io
import shutil
import stat
import time

import pytest

import streams
from enrolment import expiry, join, sign
from fleet import Aggregator, Peer, wait_for

DAY = 86400
RELOADED = "reloaded the settings and certificates"


def wait_until_whole(fleet, host):
    """Until an interval that is measured from now on is stored, with every one before it."""
    def stored():
        path = fleet.folder / "exported"
        path.unlink(missing_ok=True)
        fleet.kvmfleet("export", *fleet.aggregator.source(), "--host", host, "--since", "10m",
                       "-o", path)
        return sorted(each.message.sequence for each in streams.read(io.BytesIO(path.read_bytes())))
    former = stored()[-1]
    wait_for(lambda: (now := stored())[-1] > former and now == list(range(len(now))))


def test_reloads_change_certificates_and_labels_and_lose_no_interval(enrolling, tmp_path):
    aggregator, settings = enrolling.aggregator, tmp_path / "agent.conf"
    aggregator.stop()
    aggregator.start("--identity", enrolling.issue("aggregator", "first", "100d", "own.pem"))
    settings.write_text("[labels]\nrack = r1\nring = canary\n")
    agent = enrolling.agent(enrolling.issue("agent", "a", "100d"), "--config", settings)
    wait_for(lambda: enrolling.exits("a"))

    enrolling.issue("aggregator", "second", "100d", "own.pem")
    assert aggregator.reload().endswith(RELOADED + "\n")
    with aggregator.connect("reader") as reader:
        assert (("commonName", "second"),) in reader.socket.getpeercert()["subject"]

    identity = enrolling.issue("agent", "a", "200d")
    settings.write_text("[labels]\nrack = r2\n")
    assert agent.reload().endswith(RELOADED + "\n")
    wait_for(lambda: enrolling.expiry("a") == expiry(identity))

    def labels():
        answer = enrolling.kvmfleet.json("report", *aggregator.source(), "--by", "rack,ring")
        return {(row["rack"], row["ring"]) for row in answer["rows"]}
    wait_for(lambda: labels() == {("r1", "canary"), ("r2", None)})
    wait_until_whole(enrolling, "a")
    assert "two machines" not in aggregator.log()


def test_an_agent_keeps_its_settings_if_anything_is_wrong(enrolling, processes, tmp_path):
    settings = tmp_path / "agent.conf"
    identity = enrolling.enroll("a")
    other = Aggregator(processes, enrolling.authority, tmp_path / "other").start()

    def reload(server, more):
        settings.write_text(f"server = {server.address}\nidentity = {identity}\n{more}\n")
        return agent.reload()

    settings.write_text(f"server = {enrolling.aggregator.address}\nidentity = {identity}\n")
    agent = processes.start("kvmfleet-agent", "--config", settings, "--spool", tmp_path / "spool",
                            "--replay", enrolling.recording(), "--loop")
    wait_for(lambda: enrolling.exits("a"))
    for more, cause in [("interval = 1h", "agent.conf:3: interval"),
                        ("identity = /absent", "cannot open /absent"),
                        (f"identity = {enrolling.authority.identity('reader')}", "role agent")]:
        said = reload(other, more)
        assert "the old settings stay" in said and cause in said
    wait_until_whole(enrolling, "a")
    assert "agent a" not in other.log()

    for _ in range(2):
        assert reload(other, "allow-trace = yes\ninterval = 2s\nspool-size = 1G").endswith(
            "a restart is needed for: interval, allow-trace\n")
    other.wait_for_log("agent a at .*: connected")
    assert reload(other, "").endswith(RELOADED + "\n")
    agent.stop()


def test_an_aggregator_keeps_its_settings_if_anything_is_wrong(enrolling, tmp_path):
    aggregator, settings = enrolling.aggregator, tmp_path / "aggregator.conf"
    aggregator.stop()
    settings.write_text("")
    aggregator.start("--config", settings)
    issuer = f"issuer = {enrolling.authority.identity('issuer')}\n"
    for more, cause in [("query-threads = 0", "aggregator.conf:2: query-threads"),
                        ("identity-ca = /absent", "cannot open /absent")]:
        settings.write_text(issuer + more)
        said = aggregator.reload()
        assert "the old settings stay" in said and cause in said
        assert "has no issuer" in enrolling.operate("pki", "token", status=1).stderr

    settings.write_text(issuer + "certificate-lifetime = 7d\nquery-threads = 2\nmetrics-listen = 0")
    assert aggregator.reload().endswith("a restart is needed for: query-threads, metrics-listen\n")
    assert expiry(enrolling.enroll("a")) - time.time() == pytest.approx(7 * DAY, abs=600)


def test_an_agent_renews_in_time_and_stays_revocable(enrolling, tmp_path):
    identity = enrolling.issue("agent", "a", "44d")
    stolen = shutil.copy(identity, tmp_path / "stolen.pem")
    lasting = enrolling.agent(enrolling.issue("agent", "b", "46d"))
    agent = enrolling.agent(identity)
    agent.wait_for_log("renewed the certificate")
    assert expiry(identity) - time.time() == pytest.approx(90 * DAY, abs=600)
    assert stat.S_IMODE(identity.stat().st_mode) == 0o600
    wait_for(lambda: enrolling.expiry("a") == expiry(identity) and enrolling.exits("a"))
    wait_until_whole(enrolling, "a")
    wait_for(lambda: enrolling.exits("b"))
    assert "renewed" not in lasting.log()

    # The certificate from before the renewal names the same key.
    enrolling.operate("pki", "revoke", stolen)
    agent.wait_for_log("agent a is revoked")


def test_a_new_issuer_takes_over_the_renewals(enrolling):
    issuer = enrolling.issue("issuer", "old", "10d", "issuer.pem")
    enrolling.aggregator.stop()
    enrolling.start("--issuer", issuer).aggregator.wait_for_log("issuer old ends at")
    identity = enrolling.enroll("a")
    assert expiry(identity) == expiry(issuer)
    agent = enrolling.agent(identity)
    agent.wait_for_log("connected to")
    enrolling.issue("issuer", "new", "999d", "issuer.pem")
    enrolling.aggregator.reload()
    agent.wait_for_log("renewed the certificate")
    assert expiry(identity) - time.time() == pytest.approx(90 * DAY, abs=600)
    wait_for(lambda: enrolling.expiry("a") == expiry(identity))
    assert "cut 0 connections" in enrolling.operate("pki", "revoke", "issuer", "old").stdout


def test_an_expired_certificate_ends_its_connection(enrolling):
    def connect():
        try:
            peer = enrolling.processes.enter_context(
                Peer(enrolling.aggregator.port, enrolling.issue("reader", "brief", "2s")))
            return peer.receive().HasField("welcome") and peer
        except OSError:  # the machine was too slow for so short a life
            return None
    assert "has expired" in wait_for(connect).receive().refusal.reason


@pytest.mark.parametrize("trusted", ["root", "middle"])
def test_an_organisations_ca_with_intermediates_and_separate_files(enrolling, tmp_path, trusted):
    signs = "basicConstraints=critical,CA:TRUE"
    root = sign(tmp_path, "root", "/O=Example/CN=Root", None, signs, key="rsa:2048")
    middle, sibling = (sign(tmp_path, name, f"/O=Example/CN={name}", root, signs)
                       for name in ("middle", "sibling"))

    def files(role, name, *extensions, flag="--identity"):
        leaf = sign(tmp_path, name, f"/O=Example/OU=Hosting/OU={role}/CN={name}", middle,
                    *extensions)
        return [flag, join(tmp_path / f"{name}.chain", leaf, middle), f"{flag}-key",
                leaf.with_suffix(".key"), "--identity-ca", tmp_path / f"{trusted}.crt"]

    aggregator, kvmfleet = enrolling.aggregator, enrolling.kvmfleet
    aggregator.stop()
    aggregator.start(*files("aggregator", "fleet", "subjectAltName=IP:127.0.0.1"),
                     *files("issuer", "issuer", signs, flag="--issuer"))
    operator = ["--server", aggregator.address, *files("operator", "alice")]
    enrolling.agent(*files("agent", "by-hand")[1:])
    enrolling.agent(enrolling.enroll("enrolled", kvmfleet("pki", "token", *operator).stdout))
    wait_for(lambda: {row["host"] for row in kvmfleet.json(
        "report", *operator, "--by", "host")["rows"]} == {"by-hand", "enrolled"})

    leaf = sign(tmp_path, "eve", "/O=Example/OU=operator/CN=eve", sibling)
    stranger = join(tmp_path / "eve.pem", leaf.with_suffix(".key"), leaf, sibling, root)
    result = kvmfleet("hosts", *operator[:2], "--identity", stranger, status=int(trusted != "root"))
    assert ("another CA" in result.stderr) == (trusted != "root")
