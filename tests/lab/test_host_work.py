"""Interrupts, softirqs and work items, against the kernel's own counts in the same boot."""
import pytest

import lab
import recorded

# The working folder is a virtio device, so reading a file there causes interrupts. They go to
# CPU 1, which one guest has to itself; the reader and the other guest are on CPU 0.
PROLOGUE = """
taskset -p 1 $$
irq=$(awk -F: '/virtio.*requests/ {print $1 + 0}' /proc/interrupts)
echo 2 >/proc/irq/$irq/smp_affinity
cat >/tmp/play <<'END'
taskset 2 guest b 1 1 -name near & near=$!
guest b 1 1 -name far & far=$!
for pid in $near $far; do
    until grep -qs '^[1-9]' /sys/kernel/debug/kvm/$pid-*/exits; do sleep 0.05; done
done
dd if=data of=/dev/null bs=512 iflag=direct 2>/dev/null
kill $near $far
wait
taskset 2 ping -q -A -c 50 127.0.0.1 >/dev/null
for round in 1 2 3 4 5; do echo 1 >/proc/sys/vm/stat_refresh; done
END
record() {
    cat /proc/interrupts /proc/softirqs >/tmp/$1.before
    kvmfleet-agent record -o /tmp/$1.kvmf --probes hostwork --capture $1 \\
        --perf-budget unlimited --interval 300ms -- sh /tmp/play
    cat /proc/interrupts /proc/softirqs >/tmp/$1.after
}
"""
# Large packets make long softirqs, for the same interrupts to land in.
NESTED = """
kvmfleet-agent record -o /tmp/nested.kvmf --probes hostwork -- taskset 2 sh -c '
    ping -q -A -c 1000 -s 60000 127.0.0.1 >/dev/null & ping=$!
    while kill -0 $ping; do dd if=data of=/dev/null bs=512 iflag=direct; done 2>/dev/null'
"""
READS = 100
CARD = "virtio0-requests"


def boot(host, folders, script, **options):
    return lab.boot(host, script + "cp /tmp/*.kvmf /tmp/*.before /tmp/*.after .",
                    folders.mktemp("host-work"), files={"data": bytes(512 * READS)}, **options)


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return boot("amd-6.12", tmp_path_factory, f"{PROLOGUE}record bpf\nrecord perf\n{NESTED}")


@pytest.fixture(scope="module")
def classic(tmp_path_factory):
    return boot("amd-6.1", tmp_path_factory, f"{PROLOGUE}record bpf\n", module_btf=False)


@pytest.fixture(params=["bpf", "perf", pytest.param("classic", marks=pytest.mark.sanitize)])
def recording(request):
    if request.param == "classic":
        return request.getfixturevalue("classic") / "bpf.kvmf"
    return request.getfixturevalue("results") / f"{request.param}.kvmf"


def counted_by_kernel(recording, name):
    """{(name, CPU): count}, from /proc before and after the agent."""
    def read(suffix):
        lines = [line.split() for line in recording.with_suffix(suffix).read_text().splitlines()]
        return next(words[1:3] for words in lines if name in (words[0][:-1], words[-1]))
    growth = [int(after) - int(before) for before, after in zip(read(".before"), read(".after"))]
    return {(name, cpu): count for cpu, count in enumerate(growth) if count}


def counts(recording, event, key):
    return recorded.counts(recording, "key,cpu", "--event", event, "--key", f"^{key}$")


def test_counts_are_the_kernels(recording):
    interrupts = counted_by_kernel(recording, CARD)
    assert interrupts[CARD, 1] >= READS
    assert counts(recording, "irq", CARD) == interrupts
    received = counted_by_kernel(recording, "NET_RX")
    assert received["NET_RX", 1] > 1
    assert counts(recording, "softirq", "NET_RX") == received
    assert counts(recording, "workqueue", "refresh_vm_stats") == {("refresh_vm_stats", 0): 5,
                                                                  ("refresh_vm_stats", 1): 5}


@pytest.mark.parametrize("event, key", [("softirq", "NET_RX"), ("workqueue", "refresh_vm_stats")])
def test_each_run_has_its_time_and_its_delay(recording, event, key):
    answer = recorded.report(recording, "--event", event, "--key", f"^{key}$")
    [row] = answer["rows"]
    assert row["latency_count"] == row["count"]
    assert 0 < row["latency_mean_ns"] <= row["latency_max_ns"] < 10**10
    assert 0 < row["min_ns"] <= row["p50_ns"] <= row["max_ns"] < row["time_ns"]
    assert row["mean_ns"] == row["time_ns"] // row["count"]


def test_interrupts_are_charged_to_the_vcpu_that_they_interrupted(recording):
    landed = recorded.counts(recording, "guest,vcpu", "--event", "irq", "--key", CARD)
    assert landed["near", 0] > READS / 2  # kernel threads run on its CPU too
    assert not landed.get(("far", 0))
    ticks = recorded.counts(recording, "guest,cpu", "--event", "softirq")
    assert {place for place, count in ticks.items() if place[0] and count} == {("near", 1),
                                                                               ("far", 0)}


def test_nested_time_is_in_a_softirqs_time_and_not_in_its_cpu_time(results):
    recording = results / "nested.kvmf"
    [softirq] = recorded.report(recording, "--event", "softirq", "--key", "NET_RX")["rows"]
    [handler] = recorded.report(recording, "--event", "irq", "--key", CARD)["rows"]
    assert handler["cpu_ns"] == handler["time_ns"]
    assert handler["min_ns"] <= softirq["time_ns"] - softirq["cpu_ns"] < handler["time_ns"]
