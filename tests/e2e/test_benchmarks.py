"""Every benchmark still runs, at a size whose figures mean nothing."""
import os
import subprocess
from pathlib import Path

import pytest

import fleet

BENCH = Path(__file__).resolve().parents[1] / "bench"
SCRIPTS = sorted(path.name for path in BENCH.iterdir()
                 if path.is_file() and '__name__ == "__main__"' in path.read_text())

pytestmark = [pytest.mark.bench, pytest.mark.skipif(
    "-sanitize" in fleet.BIN.parent.name, reason="benchmarks need a build without sanitizers")]


def run(program, *arguments):
    result = subprocess.run([program, *arguments], capture_output=True, text=True, timeout=900,
                            env={**os.environ, "KVMFLEET_BIN": str(fleet.BIN)})
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.parametrize("name", SCRIPTS)
def test_it_loads(name):
    assert "usage: " in run(BENCH / name, "--help")


@pytest.mark.parametrize("command, last_figure", [
    ("archive --trial", "history --guest"),
    ("archive --year 1", "capacity --by cluster"),
    ("archive --year 1 --clickhouse", "--by host --resolution 1d"),
    ("scrape --hosts 2", "--metrics-guests all"),
    ("perf_report 100", "perf kvm stat report"),
    ("shapes --trial --minutes 1", "2 guests of 1"),
    ("cluster --trial --hosts 1 --minutes 1", "Disk for one host and detail interval"),
    ("ingest --trial --hosts 1 --share-cores --max-disk-gib 1 --peer-hosts 0", "top: median"),
    ("soak --trial --days 3", "spool KiB: at most"),
    ("exit_cost.py --trial --only kvmfleet", "added by kvmfleet, default probes"),
    pytest.param("request_cost.py --trial", "added by default,disk", marks=pytest.mark.slow),
    ("footprint.py --trial", "kvm_stat")])
def test_it_runs_to_its_end(command, last_figure):
    name, *arguments = command.split()
    assert last_figure in run(BENCH / name, *arguments)


def test_the_size_on_the_wire_is_worked_out():
    sample = BENCH.parents[1] / "deploy/samples/amd-1.kvmf"
    *_, generated, recorded = run(fleet.GENERATOR.with_name("wire_size"), sample).splitlines()
    assert "the reference host" in generated and sample.name in recorded


def test_moves_are_judged_beside_a_mean_balancer():
    lines = run(fleet.GENERATOR.with_name("rebalancing"), "5", "10").splitlines()
    assert lines[2].startswith("mean balancer") and lines[-1].startswith("10 hosts")
