"""explain on a real Linux guest under QEMU. It is the example of docs/tutorial.md."""
import json

import pytest

import fleet
import lab
import recorded

pytestmark = pytest.mark.slow

SCRIPT = """
start() {
    : >console
    GUEST_APPEND=$2 linux-guest "$1" -name guest=web -uuid 0d3a1f52-7b1c-4f0e-9a55-2f6c1e8b7a90 \\
        >console &
    guest=$!
    until grep -q 'linux-guest: ready' console; do kill -0 $guest; sleep 1; done
}
stop() {
    kill "$1"
    wait "$1"
}
kvmfleet-agent record -o boot.kvmf & agent=$!
until [ -s boot.kvmf ]; do sleep 0.2; done
start idle
stop $agent
kvmfleet-agent record -o idle.kvmf --for 15s
stop $guest

start clock clocksource=acpi_pm
sleep 120 # explain takes a younger guest to be booting
kvmfleet-agent record -o before.kvmf --for 15s
stop $guest
start clock
sleep 120
kvmfleet-agent record -o after.kvmf --for 15s
stop $guest
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return lab.boot("amd-6.1", SCRIPT, tmp_path_factory.mktemp("linux"), tools=["qemu"],
                    timeout_s=1200)


def explain(recording, *options):
    return json.loads(fleet.run("kvmfleet", "explain", "-i", recording, "--format", "json",
                                *options).stdout)


def test_a_boot_raises_nothing(results):
    answer = explain(results / "boot.kvmf")
    assert (answer["rows"], answer["booting_guests"]) == ([], 1)


def test_an_idle_guest_raises_nothing_at_any_age(results):
    answer = explain(results / "idle.kvmf", "--threshold", "boot=0s")
    assert (answer["rows"], answer["guests"], answer["booting_guests"]) == ([], 1, 0)


def test_the_pm_timer_is_found_and_the_remedy_ends_it(results):
    [finding] = explain(results / "before.kvmf")["rows"]
    [subject] = finding["subjects"]
    assert (finding["rule"], subject["guest"]) == ("pm-timer", "web")
    assert subject["remedies"] == ["clocksource", "hyperv-clock"]
    exits = recorded.figures(results / "before.kvmf", "class", name="cores")
    assert subject["cores"] == pytest.approx(exits["ioport"], rel=0.1)
    after = explain(results / "after.kvmf")
    assert (after["rows"], after["guests"], after["booting_guests"]) == ([], 1, 0)
