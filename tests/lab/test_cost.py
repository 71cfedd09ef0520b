"""`kvmfleet-agent cost` against what a guest really loses, where the clock counts instructions."""
import re

import pytest
from pytest import approx

import lab

SCRIPT = r"""
guest c 5000 >bare.txt
kvmfleet-agent cost --for 1s --interval 500ms >cost.txt &
until ls -l /proc/$!/fd | grep -q bpf-stats; do sleep 0.05; done
guest c 5000 >watched.txt
wait $!
kvmfleet-agent cost --for 1s --interval 500ms --probes exits >counting.txt &
until ls -l /proc/$!/fd | grep -q bpf-stats; do sleep 0.05; done
guest c 5000
wait $!
! kvmfleet-agent cost --capture perf 2>perf.txt
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return lab.boot("amd-6.1", SCRIPT, tmp_path_factory.mktemp("cost"), icount=True)


def figure(results, name, pattern):
    return float(re.search(pattern, (results / name).read_text())[1])


def test_it_counts_the_exits_and_bounds_their_cost(results):
    seconds = figure(results, "cost.txt", r"bpf-raw for (\S+) s")
    assert figure(results, "cost.txt", r"exits/s (\d+)") * seconds == approx(5000, rel=0.05)
    assert figure(results, "cost.txt", r"raw_exit +(\d+)") * seconds == approx(5000, rel=0.05)
    # The guest also pays for the calls of the probes, and for their timing.
    lost = figure(results, "watched.txt", r"(\d+)") - figure(results, "bare.txt", r"(\d+)")
    assert lost / 2 < figure(results, "cost.txt", r"An exit +(\d+) ns") < lost


def test_the_exit_probe_has_the_same_name_without_timing(results):
    seconds = figure(results, "counting.txt", r"bpf-raw for (\S+) s")
    assert figure(results, "counting.txt", r"raw_exit +(\d+)") * seconds == approx(5000, rel=0.05)
    assert "untimed" not in (results / "counting.txt").read_text()


def test_it_sees_the_slots_that_are_reserved(results):
    assert 3 < figure(results, "cost.txt", r"(\S+) MiB reserved") < 4  # 256 of 12 KiB


def test_it_gives_no_figure_for_perf_capture(results):
    assert "keeps no account of perf capture" in (results / "perf.txt").read_text()
