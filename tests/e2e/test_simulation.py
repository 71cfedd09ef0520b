"""The simulation's own promises: its check can fail, and a seed replays. ctest runs its seeds."""
import re

import fleet

SIMULATION = fleet.BIN.parent / "tests/simulation"


def test_broken_deduplication_is_caught_and_replays_from_its_seed():
    failed = fleet.run(SIMULATION, "--seeds", 200, "--break-deduplication", status=1).stdout
    line, seed = re.findall(r"(seed (\d+) fails: .* is counted 2 times.*)", failed)[-1]
    assert line in fleet.run(SIMULATION, "--first", seed, "--break-deduplication", status=1).stdout
    fleet.run(SIMULATION, "--first", seed)


def test_a_seed_takes_the_same_steps_alone_as_among_others():
    def steps(first, seeds):
        trace = fleet.run(SIMULATION, "--first", first, "--seeds", seeds, "--trace").stdout
        return re.sub(r"/tmp/\S+", "", trace).splitlines()[:-1]

    together = steps(1, 20)
    assert sum("FAULT" in step for step in together) > 100
    assert together == [step for seed in range(1, 21) for step in steps(seed, 1)]
