"""The programs of a fleet on loopback, and a peer that speaks the protocol. See conftest.py."""
import contextlib
import json
import os
import re
import signal
import socket
import sqlite3
import ssl
import subprocess
import time
from pathlib import Path

import streams

BIN = Path(os.environ.get("KVMFLEET_BIN") or Path(__file__).parents[2] / "build/bin").resolve()
GENERATOR = BIN.parent / "tests/generator"
TIMEOUT = 60
KEEP_ALL = [f"--keep-{tier}=36500d" for tier in ("seconds", "minutes", "hours")]


def environment(**changes):
    """Without the developer's own aggregator, zone and locale."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith("KVMFLEET_")}
    return {**kept, "TZ": "UTC", "LC_ALL": "C.UTF-8", **changes}


def wait_for(condition, what=None, timeout=TIMEOUT):
    """Returns the first true result of `condition`."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what or condition}"
        time.sleep(0.05)
    return result


def run(program, *arguments, status=0, input=b"", stdin=None, env=()):
    """Runs a program to its end and checks its status, unless that is None. Output is text."""
    result = subprocess.run([BIN / program, *map(str, arguments)], input=input, timeout=TIMEOUT,
                            stdin=stdin, capture_output=True, env=environment(**dict(env)))
    result.stdout, result.stderr = result.stdout.decode(), result.stderr.decode()
    assert status in (None, result.returncode), f"status {result.returncode}: {result.stderr}"
    return result


def as_pulses(intervals, is_open=False):
    """The stream that an agent makes of one host's streams.Interval objects."""
    return subprocess.run([BIN.parent / "tests/pulsed", *["open"] * is_open], check=True,
                          input=streams.recording(intervals), capture_output=True).stdout


class Kvmfleet:
    path = BIN / "kvmfleet"

    def __call__(self, *arguments, **options):
        return run("kvmfleet", *arguments, **options)

    def json(self, *arguments, **options):
        return json.loads(self(*arguments, "--format", "json", **options).stdout)


class Authority:
    def __init__(self, kvmfleet, folder):
        self._kvmfleet = kvmfleet
        self._issued = folder
        self.folder = folder / "ca"
        kvmfleet("pki", "init", self.folder)

    def identity(self, role, name=None):
        name = name or role
        path = self._issued / f"{role}-{name}.pem"
        if not path.exists():
            names = ["--san", "127.0.0.1", "--san", "localhost"] if role == "aggregator" else []
            self._kvmfleet("pki", "issue", self.folder, role, name, "-o", path, *names)
        return path


class Process:
    """A program in the background, with all its output in a file."""

    def __init__(self, command, log_path):
        self._log_path = log_path
        with open(log_path, "wb") as log:
            self.popen = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                                          env=environment())
        self.pid = self.popen.pid

    def log(self):
        return self._log_path.read_text(errors="replace")

    def wait_for_log(self, pattern):
        """Returns the match of a regular expression."""
        def found():
            ended = self.popen.poll() is not None
            match = re.search(pattern, self.log())
            assert match or not ended, f"it ended without saying {pattern!r}:\n{self.log()}"
            return match
        return wait_for(found, repr(pattern))

    def reload(self):
        """Sends SIGHUP, and returns the line that says how it went."""
        def outcomes():
            assert self.popen.poll() is None, self.log()
            return re.findall(r".*\breloaded\b.*\n", self.log())
        before = len(outcomes())
        self.popen.send_signal(signal.SIGHUP)
        return wait_for(lambda: outcomes()[before:], "a reload")[0]

    def wait(self):
        return self.popen.wait(TIMEOUT)

    def stop(self, number=signal.SIGTERM):
        self.popen.send_signal(number)
        assert self.wait() == 0, self.log()

    def kill(self):
        self.popen.kill()
        self.wait()


class Processes(contextlib.ExitStack):
    """On exit it stops what still runs, gently, so that the sanitizers get to report leaks."""

    def __init__(self, folder):
        super().__init__()
        self._folder = folder
        self._count = 0

    def start(self, program, *arguments):
        self._count += 1
        log_path = self._folder / f"{Path(program).name}-{self._count}.log"
        process = Process([BIN / program, *map(str, arguments)], log_path)
        self.callback(process.kill)
        self.callback(process.wait)
        self.callback(process.popen.terminate)
        return process


class Service:
    """A program that can be started again. It has the methods of its latest Process."""
    process = None

    def __getattr__(self, name):
        return getattr(self.process, name)


class Aggregator(Service):
    program = "kvmfleet-aggregator"

    def __init__(self, processes, authority, data):
        self._processes = processes
        self.authority = authority
        self.data = data
        self.port = 0

    @property
    def archive_options(self):
        return ["--data", self.data]

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def start(self, *options, retention=KEEP_ALL):
        self.process = self._processes.start(
            self.program, "--listen", self.address, *self.archive_options, *retention,
            "--identity", self.authority.identity("aggregator"), "--config", os.devnull, *options)
        self.port = int(self.wait_for_log(r"listening on \S+:(\d+)\n")[1])
        return self

    def source(self, role="reader", name=None):
        """The options that point a program at it."""
        return ["--server", self.address, "--identity", str(self.authority.identity(role, name))]

    def is_rolled(self):
        """Whether all that its embedded archive holds is rolled up."""
        with contextlib.closing(sqlite3.connect(self.data / "archive.db", TIMEOUT)) as archive:
            return archive.execute("SELECT count(*) FROM blocks WHERE tier < 0").fetchone() == (0,)

    def has_day_sums(self):
        """Whether it is rolled up, and has built the day sums that ended two days before that."""
        with contextlib.closing(sqlite3.connect(self.data / "archive.db", TIMEOUT)) as archive:
            return not archive.execute(
                "SELECT 1 FROM blocks WHERE tier < 0 UNION ALL SELECT 1 FROM stale_day_sums"
                " WHERE due_ns <= (SELECT max(last_ns) FROM hosts) - ? LIMIT 1",
                (2 * 86400 * 10**9,)).fetchall()

    def connect(self, role, name=None, welcomed=True):
        peer = self._processes.enter_context(Peer(self.port, self.authority.identity(role, name)))
        if welcomed:
            assert peer.receive().HasField("welcome")
        return peer

    def send(self, name, intervals):
        """Sends streams.Interval objects as the agent `name`, and waits until they are durable."""
        with self.connect("agent", name) as peer:
            return peer.deliver(intervals)

    def send_pulses(self, name, intervals, is_open=False, stored=None):
        """The same, in pulses and detail intervals. Of an open one, only `stored` are durable."""
        with self.connect("agent", name) as peer:
            peer.socket.sendall(as_pulses(intervals, is_open))
            return peer.acknowledgements(stored or len(intervals))


class Agent(Service):
    def __init__(self, processes, aggregator, name, spool, *options):
        self._processes = processes
        self._options = [*aggregator.source("agent", name), "--spool", spool, *options]
        self.spool = spool

    def start(self):
        self.process = self._processes.start("kvmfleet-agent", *self._options)
        return self


class Peer(contextlib.AbstractContextManager):
    """One TLS connection to an aggregator on loopback."""

    def __init__(self, port, identity, protocols=()):
        context = ssl.create_default_context(cafile=identity)
        context.load_cert_chain(identity)
        context.set_alpn_protocols(protocols)
        self.socket = context.wrap_socket(socket.create_connection(("127.0.0.1", port), TIMEOUT),
                                          server_hostname="127.0.0.1")
        self.writer = streams.Writer()
        self._file = self.socket.makefile("rb")
        self._records = (record for record in streams.records(self._file) if record is not None)

    def __exit__(self, *exception):
        self._file.close()
        self.socket.close()

    def send(self, intervals):
        self.socket.sendall(b"".join(map(self.writer.interval, intervals)))

    def send_record(self, **kind):
        self.socket.sendall(self.writer.record(**kind))

    def receive(self):
        """The next wire.Record, or None once the aggregator has closed the connection."""
        return next(self._records, None)

    def acknowledgements(self, count):
        """Reads acknowledgements until they cover that many intervals."""
        received = []
        while count > 0:
            record = self.receive()
            assert record and record.HasField("acknowledgement"), record
            received.append(record.acknowledgement)
            count -= received[-1].last - received[-1].first + 1
        return received

    def deliver(self, intervals):
        intervals = list(intervals)
        self.send(intervals)
        return self.acknowledgements(len(intervals))

    def ask(self, query):
        """The wire.Answer to a wire.Query."""
        self.send_record(query=query)
        pieces = b""
        while (answer := self.receive().answer).more:
            pieces += answer.piece
        return streams.wire.Answer.FromString(pieces + answer.piece) if answer.piece else answer
