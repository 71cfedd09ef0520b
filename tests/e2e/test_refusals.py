"""When two ends will not talk, each says why."""
import re
import socket
import ssl
import subprocess

import pytest

import streams
from fleet import TIMEOUT, Authority, wait_for


@pytest.fixture
def agent(processes, tmp_path):
    """agent(SERVER, IDENTITY) starts one that keeps trying."""
    recording = streams.write(tmp_path / "recording", [streams.Interval(streams.host("a"), 0)])

    def start(server, identity):
        process = processes.start("kvmfleet-agent", "--server", server, "--identity", identity,
                                  "--spool", tmp_path / "spool", "--config", "/dev/null",
                                  "--replay", recording)
        processes.callback(process.kill)
        return process
    return start


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(TIMEOUT)
        yield server


def address_of(listener):
    return "%s:%d" % listener.getsockname()


def shake_hands(aggregator, identity=None, version=ssl.TLSVersion.TLSv1_3):
    """As a client that trusts the aggregator. A refusal shows at the first read."""
    context = ssl.create_default_context(cafile=aggregator.authority.folder / "ca.pem")
    context.maximum_version = version
    if identity:
        context.load_cert_chain(identity)
    with socket.create_connection(("127.0.0.1", aggregator.port), TIMEOUT) as plain:
        with context.wrap_socket(plain, server_hostname="localhost") as secure:
            return secure.recv(8)


def test_an_agent_of_another_fleet(kvmfleet, aggregator, agent, tmp_path):
    foreign = Authority(kvmfleet, tmp_path)
    process = agent(aggregator.address, foreign.identity("agent"))
    process.wait_for_log("certificate of aggregator aggregator comes from another CA")
    aggregator.wait_for_log("refused our certificate, which comes from another CA")


def test_a_foreign_agent_that_trusts_the_aggregator(kvmfleet, aggregator, agent, tmp_path):
    identity = Authority(kvmfleet, tmp_path).identity("agent", "stray")
    identity.write_text(identity.read_text() + (aggregator.authority.folder / "ca.pem").read_text())
    process = agent(aggregator.address, identity)
    process.wait_for_log("refused our certificate, which comes from another CA")
    aggregator.wait_for_log("certificate of agent stray comes from another CA")
    assert "connected" not in process.log()


def test_a_certificate_that_expires_under_a_running_agent(kvmfleet, aggregator, agent, tmp_path):
    identity = tmp_path / "brief.pem"
    aggregator.stop()
    kvmfleet("pki", "issue", aggregator.authority.folder, "agent", "brief", "-o", identity,
             "--valid-for", "4s")
    process = agent(aggregator.address, identity)
    process.wait_for_log("cannot connect: connection refused")
    is_valid = ["openssl", "x509", "-in", identity, "-checkend", "0"]
    wait_for(lambda: subprocess.run(is_valid, capture_output=True).returncode)
    aggregator.start()
    process.wait_for_log("refused our certificate as expired")
    aggregator.wait_for_log(r"certificate of agent brief expired on \d{4}-")


def test_a_name_that_the_certificate_lacks(aggregator, agent):
    # The resolver reads 127.1 as loopback, but to a certificate it is another name.
    process = agent(f"127.1:{aggregator.port}", aggregator.authority.identity("agent"))
    process.wait_for_log("is not valid for 127.1; .* --san 127.1")
    aggregator.wait_for_log("lacks the name that was dialled")


def test_each_address_of_a_name_is_tried(aggregator, agent):
    process = agent(f"localhost:{aggregator.port}", aggregator.authority.identity("agent"))
    assert process.wait() == 0


def test_a_client_without_a_certificate(aggregator):
    with pytest.raises(ssl.SSLError, match="certificate required"):
        shake_hands(aggregator)
    aggregator.wait_for_log("showed no certificate")


def test_a_client_with_the_aggregators_role(aggregator):
    with pytest.raises(ssl.SSLError, match="unsupported certificate"):
        shake_hands(aggregator, aggregator.authority.identity("aggregator"))
    aggregator.wait_for_log("wrong role: only agents, readers and operators may connect")


def test_a_client_of_an_older_tls(aggregator):
    with pytest.raises(ssl.SSLError, match="protocol version"):
        shake_hands(aggregator, aggregator.authority.identity("agent"), ssl.TLSVersion.TLSv1_2)
    aggregator.wait_for_log("does not speak TLS 1.3")


def test_a_plain_text_client(aggregator):
    with socket.create_connection(("127.0.0.1", aggregator.port), TIMEOUT) as plain:
        plain.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert b"speaks only TLS 1.3" in plain.recv(1000)
    aggregator.wait_for_log("no plain-text mode")


def test_a_plain_text_server_is_reported_once(authority, agent, listener):
    process = agent(address_of(listener), authority.identity("agent"))
    for _ in range(4):
        with listener.accept()[0] as plain:
            plain.recv(4096)
            plain.sendall(b"HTTP/1.0 400 Bad Request\r\n\r\n")
    assert re.fullmatch(r".*does not speak TLS, so it is no aggregator.*\n", process.log())


def serve_once(listener, identity):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(identity)
    return context.wrap_socket(listener.accept()[0], server_side=True)


def test_an_agent_cannot_pose_as_the_aggregator(kvmfleet, authority, agent, listener, tmp_path):
    impostor = tmp_path / "impostor.pem"
    kvmfleet("pki", "issue", authority.folder, "agent", "b", "-o", impostor, "--san", "127.0.0.1")
    process = agent(address_of(listener), authority.identity("agent"))
    with pytest.raises(ssl.SSLError, match="unsupported certificate"):
        serve_once(listener, impostor)
    process.wait_for_log("certificate of agent b has the wrong role")


def test_a_refusal_is_logged_as_text(authority, agent, listener):
    process = agent(address_of(listener), authority.identity("agent"))
    with serve_once(listener, authority.identity("aggregator")) as secure:
        secure.sendall(streams.Writer().record(refusal=streams.wire.Refusal(reason="no\x1b[2J")))
        process.wait_for_log(re.escape(r"refused: no\x1b[2J"))


def test_an_oversized_frame_is_refused_at_its_header(authority, agent, listener):
    process = agent(address_of(listener), authority.identity("agent"))
    with serve_once(listener, authority.identity("aggregator")) as secure:
        secure.sendall(streams.SIGNATURE + (1 << 20).to_bytes(4, "big") + bytes(4))
        with secure.makefile("rb") as received:
            *_, record = streams.records(received)
    assert "over the limit of 65536" in record.refusal.reason
    process.wait_for_log("over the limit of 65536")
