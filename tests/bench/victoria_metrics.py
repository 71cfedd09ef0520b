"""Feeds Debian's VictoriaMetrics the numbers of the generated hosts, and asks it what `top` does.

It has it easier: no TLS, nothing to decompress, no sync before a reply, its series exist before the
clock starts, and it takes nothing in while it is asked.
"""
import contextlib
import http.client
import json
import shutil
import socket
import struct
import subprocess
import time
import urllib.parse
from collections.abc import Iterator
from pathlib import Path

import fleet
import load

PROGRAM = shutil.which("victoria-metrics")
WARM_UP_SECONDS, MEASURED_SECONDS, VIEWED_SECONDS = 10, 60, 15

RANKING = f"topk({load.ROWS}, sum by (host, guest) (sum_over_time(vmexit_count[60s])))"
# The other columns of the screen, but for its trend.
COLUMNS = ['sum by (host, guest) (sum_over_time(vmexit_count[1s]))',
           'sum by (host, guest) (sum_over_time(vmexit_cpu_ns{key!="HLT"}[60s]))',
           'histogram_quantile(0.99, sum by (host, guest, vmrange) '
           '(sum_over_time(vmexit_bucket{key!="HLT"}[60s])))',
           'topk(1, sum by (host, guest, key) (sum_over_time(vmexit_count[60s]))) by (host, guest)',
           'sum by (host, guest, key) (sum_over_time(state_time_ns[60s]))']


def call(port: int, path: str, body: bytes | None = None) -> bytes:
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=600)) as server:
        server.request("POST" if body else "GET", path, body)
        response = server.getresponse()
        content = response.read()
    if response.status >= 300:
        raise RuntimeError(f"VictoriaMetrics: {content.decode()}")
    return content


def ask(port: int, query: str, second: int) -> list[float]:
    path = "/api/v1/query?" + urllib.parse.urlencode({"query": query, "time": second})
    return [float(row["value"][1]) for row in json.loads(call(port, path))["data"]["result"]]


def bodies(hosts: int, first: int, seconds: int) -> Iterator[tuple[bytes, int, int]]:
    """Yields each with its samples and its exits."""
    command = [fleet.GENERATOR.with_name("remote_writer"), str(hosts), str(first), str(seconds)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as writer:
        while head := writer.stdout.read(24):
            size, samples, exits = struct.unpack("3Q", head)
            yield writer.stdout.read(size), samples, exits


def feed(port: int, hosts: int, first: int, seconds: int) -> tuple[int, int]:
    samples = exits = 0
    for body, more_samples, more_exits in bodies(hosts, first, seconds):
        call(port, "/api/v1/write", body)
        samples, exits = samples + more_samples, exits + more_exits
    time.sleep(2)
    call(port, "/internal/force_flush")
    return samples, exits


def measure(folder: Path, processes: fleet.Processes, hosts: int) -> load.Figures:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    server = processes.start(
        PROGRAM, f"-httpListenAddr=127.0.0.1:{port}", f"-storageDataPath={folder / 'victoria'}",
        "-search.latencyOffset=0s", "-search.maxQueryDuration=10m", "-search.maxQueueDuration=10m",
        "-search.maxUniqueTimeseries=100000000", "-memory.allowedBytes=4GiB")
    server.wait_for_log("starting http server")
    load.pin(server.pid, 0)
    time.sleep(1)
    end = int(time.time())
    feed(port, hosts, end - MEASURED_SECONDS - WARM_UP_SECONDS, WARM_UP_SECONDS)
    before = load.cpu_seconds(server.pid)
    samples, exits = feed(port, hosts, end - MEASURED_SECONDS, MEASURED_SECONDS)
    intervals = hosts * MEASURED_SECONDS
    interval_us = (load.cpu_seconds(server.pid) - before) / intervals * 1e6
    ingest_mib = load.peak_mebibytes(server.pid)
    fleet.wait_for(lambda: ask(port, "sum(sum_over_time(vmexit_count[60s]))", end) == [exits],
                   "VictoriaMetrics to count every exit")

    before = load.cpu_seconds(server.pid)
    latencies = load.view([lambda: ask(port, RANKING, end)] * load.VIEWERS, VIEWED_SECONDS)
    round_ms = (load.cpu_seconds(server.pid) - before) / len(latencies) * load.VIEWERS * 1000
    before = load.cpu_seconds(server.pid)
    for query in RANKING, *COLUMNS:
        assert ask(port, query, end)
    screen_ms = (load.cpu_seconds(server.pid) - before) * 1000
    return load.Figures(
        interval_us, ingest_mib, load.peak_mebibytes(server.pid), round_ms, latencies,
        [f"{samples // intervals} samples an interval, and all exits counted",
         f"viewers ask for the ranking alone; one screen's columns take {screen_ms:.0f} ms of CPU"])
