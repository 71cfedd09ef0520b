"""What the benchmarks of an aggregator measure, and how."""
import concurrent.futures
import dataclasses
import math
import os
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from streams import SECOND, wire

VIEWERS = 10
ROWS = 500  # as many as the screen of `top` asks for
PHASE_SECONDS = 0.4  # and when
SCREEN = wire.Query(default_span_ns=60 * SECOND, totals=True, live=True, tables=[wire.Selection(
    by=["guest"], sort="current_rate", limit=ROWS, series_seconds=60, leading_key=True,
    ledger=True),
    wire.Selection(by=["guest"], sort="wait_share", limit=3, without_percentiles=True)])


@dataclasses.dataclass
class Figures:
    interval_us: float  # of CPU, without viewers
    ingest_mib: float
    viewed_mib: float
    round_ms: float  # of CPU, for all viewers to be answered once
    latencies_ms: list[float]
    notes: list[str]


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def peak_mebibytes(pid: int) -> float:
    return int(Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def percentile(values: Sequence[float], percent: int) -> float:
    return sorted(values)[math.ceil(len(values) * percent / 100) - 1]


def pin(pid: int, place: int) -> None:
    """Gives a process the first or, with -1, the last of the cores that the benchmark may use."""
    core = sorted(os.sched_getaffinity(0))[place]
    for thread in os.listdir(f"/proc/{pid}/task"):
        os.sched_setaffinity(int(thread), {core})


def view(viewers: Sequence[Callable[[], object]], seconds: float) -> list[float]:
    """All ask at once, each second in which the last round is over. Returns the latencies in ms."""
    def timed(viewer: Callable[[], object]) -> float:
        viewer()
        return (time.monotonic() - started) * 1000

    latencies: list[float] = []
    deadline = time.monotonic() + seconds
    with concurrent.futures.ThreadPoolExecutor(len(viewers)) as pool:
        while time.monotonic() < deadline:
            time.sleep((PHASE_SECONDS - time.time()) % 1)
            started = time.monotonic()
            latencies += pool.map(timed, viewers)
    return latencies
