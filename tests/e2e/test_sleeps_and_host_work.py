"""Sleeps and host work from a real perf.data file, against perf's reports and its raw samples."""
import collections
import io
import lzma
import re
import struct
from pathlib import Path

import pytest
import zstandard
from pytest import approx

import streams
from streams import Guest, Interval, Row, host

FOLDER = Path(__file__).resolve().parents[1] / "data/perf"
RECORDING = FOLDER / "amd-6.12-host-work.perf.data"
SAMPLE, COMPRESSED, IN_GUEST_KERNEL = 9, 81, 4
# The ids of tracepoints in this recording.
RAISE, SOFTIRQ_EXIT, SOFTIRQ_ENTRY, IRQ_EXIT, IRQ_ENTRY = 153, 154, 155, 156, 157
SOFTIRQS = {1: "TIMER", 7: "SCHED", 9: "RCU"}


def split(data):
    offset = 0
    while offset < len(data):
        kind, mode, size = struct.unpack_from("<IHH", data, offset)
        yield kind, mode & 7, data[offset:offset + size]
        offset += size


def records():
    whole = RECORDING.read_bytes()
    start, size = struct.unpack_from("<QQ", whole, 40)
    outer = list(split(whole[start:start + size]))
    packed = b"".join(record[8:] for kind, _, record in outer if kind == COMPRESSED)
    inner = zstandard.ZstdDecompressor().stream_reader(io.BytesIO(packed)).read()
    first = next(at for at, (kind, _, _) in enumerate(outer) if kind == COMPRESSED)
    return outer[:first] + list(split(inner))


def samples():
    """(time, CPU, pid, tracepoint, record) in time order. Those with a call chain are garbage."""
    return sorted((time, cpu, pid, struct.unpack_from("<H", record, 60)[0], record[60:])
                  for kind, _, record in records() if kind == SAMPLE
                  for pid, time, cpu in [struct.unpack_from("<I4xQI", record, 24)])


@pytest.fixture(scope="module")
def kallsyms(tmp_path_factory):
    path = tmp_path_factory.mktemp("symbols") / "kallsyms"
    path.write_bytes(lzma.decompress((FOLDER / "amd-6.12-host-work.kallsyms.xz").read_bytes()))
    return path


@pytest.fixture
def rows(kvmfleet, kallsyms):
    def ask(event, *options, recording=RECORDING):
        answer = kvmfleet.json("report", "-i", recording, "--kallsyms", kallsyms, "--event", event,
                               *options)
        assert answer["gaps"] == []
        return answer["rows"]
    return ask


def runtime_reference():
    lines = (FOLDER / "amd-6.12-host-work.runtime.tsv").read_text().splitlines()[1:]
    return {(event, key): tuple(map(int, figures))
            for event, key, *figures in (line.split("\t") for line in lines)}


def runtimes(rows, recording):
    found = {(event, row["key"]): (row["count"], row["time_ns"], row["max_ns"])
             for event in ("irq", "softirq") for row in rows(event, recording=recording)}
    [work] = rows("workqueue", "--by", "host", recording=recording)
    return {**found, ("workqueue", "(all)"): (work["count"], work["time_ns"], work["max_ns"])}


def test_work_items_match_the_reference(rows):
    assert runtimes(rows, RECORDING)["workqueue", "(all)"] == runtime_reference()[
        "workqueue", "(all)"]


def test_the_samples_that_perf_script_prints_match_the_reference(rows, tmp_path):
    """It leaves out those of interrupts that landed on a running guest, and so does runtime.tsv."""
    whole = bytearray(RECORDING.read_bytes())
    start, size = struct.unpack_from("<QQ", whole, 40)
    data = b"".join(record for kind, mode, record in records()
                    if (kind, mode) != (SAMPLE, IN_GUEST_KERNEL))
    struct.pack_into("<Q", whole, 48, len(data))
    for feature in range(int.from_bytes(whole[72:104], "little").bit_count()):
        place = start + size + 16 * feature
        struct.pack_into("<Q", whole, place,
                         struct.unpack_from("<Q", whole, place)[0] + len(data) - size)
    whole[start:start + size] = data
    (tmp_path / "printed").write_bytes(whole)
    assert runtimes(rows, tmp_path / "printed") == runtime_reference()


def kwork(letter):
    """{(name, CPU): [(count, mean delay, longest delay) of each line]}, in milliseconds."""
    text = (FOLDER / "amd-6.12-host-work.perf-kwork-latency.txt").read_text()
    found = collections.defaultdict(list)
    line = rf"\({letter}\)(\w+)\S* *\| (\d+) \| *(\S+) ms \| *(\d+) \| *(\S+) ms"
    for name, cpu, mean, count, longest in re.findall(line, text):
        found[name, int(cpu)].append((int(count), float(mean), float(longest)))
    return found


def test_softirq_counts_match_perf_kwork_on_each_cpu(rows):
    assert {(row["key"], row["cpu"]): row["count"] for row in rows("softirq", "--by", "key,cpu")
            } == {place: count for place, [(count, _, _)] in kwork("s").items()}


def test_delays_of_work_items_match_perf_kwork(rows):
    """perf knows a delay only if the item was activated on the CPU where it ran."""
    ours = {(row["key"], row["cpu"]): row for row in rows("workqueue", "--by", "key,cpu")}
    compared = 0
    for place, lines in kwork("w").items():
        row, count = ours[place], sum(line[0] for line in lines)
        assert row["latency_count"] == row["count"] >= count
        if row["count"] == count:
            compared += 1
            mean_ms = sum(line[0] * line[1] for line in lines) / count
            assert row["latency_mean_ns"] / 1e6 == approx(mean_ms, abs=0.001)
            assert row["latency_max_ns"] / 1e6 == approx(max(line[2] for line in lines), abs=0.001)
    assert compared >= 10


def test_nesting_delays_and_guests_match_the_raw_samples(rows):
    began, raised, nested = {}, {}, collections.Counter()
    expected = collections.defaultdict(collections.Counter)
    for time, cpu, pid, tracepoint, record in samples():
        name = SOFTIRQS.get(record[8])
        totals = expected[name, pid if pid in (280, 281) else None]
        if tracepoint == RAISE:
            raised.setdefault((cpu, name), time)
        elif tracepoint in (IRQ_ENTRY, SOFTIRQ_ENTRY):
            began[cpu, tracepoint] = time
        elif tracepoint == IRQ_EXIT:
            nested[cpu] += time - began[cpu, IRQ_ENTRY]
        elif tracepoint == SOFTIRQ_EXIT:
            length = time - began[cpu, SOFTIRQ_ENTRY]
            totals.update(time_ns=length, cpu_ns=length - nested[cpu])
        if tracepoint == SOFTIRQ_ENTRY:
            nested[cpu] = 0
            if (cpu, name) in raised:
                totals.update(latency_count=1, delay_ns=time - raised.pop((cpu, name)))

    ours = rows("softirq", "--by", "key,pid")
    assert any(row["cpu_ns"] < row["time_ns"] for row in ours)
    for name in SOFTIRQS.values():
        wanted = sum((totals for key, totals in expected.items() if key[0] == name),
                     collections.Counter())
        [row] = rows("softirq", "--key", name)
        assert (row["time_ns"], row["cpu_ns"], row["latency_count"], row["latency_mean_ns"]) == (
            wanted["time_ns"], wanted["cpu_ns"], wanted["latency_count"],
            wanted["delay_ns"] // wanted["latency_count"])
    # A process is no guest until it first runs a vCPU.
    assert len(ours) == 9
    for row in ours:
        assert row["time_ns"] == approx(expected[row["key"], row["pid"]]["time_ns"], rel=0.2)


def test_sleeps_match_perf_script(rows):
    """This vCPU sleeps in its VMM at each halt. The figures are those of its thread, 283, from each
    sched_switch in state S to the next sched_wakeup, as `perf script --guest-code` prints them."""
    [row] = rows("sleep", "--by", "pid,vcpu,class,key", "--key", "do_nanosleep")
    assert (row["pid"], row["vcpu"], row["class"]) == (281, 0, "sleep")
    assert (row["count"], row["time_ns"]) == (219, 631_766_173)


def test_folded_stacks_hold_each_chains_time(kvmfleet, kallsyms, rows):
    folded = kvmfleet("report", "-i", "-", "--kallsyms", kallsyms, "--event", "sleep", "--format",
                      "folded", input=RECORDING.read_bytes())
    assert folded.stdout.splitlines() == [f"{row['key']} {row['time_ns']}" for row in rows("sleep")]
    assert "do_syscall_64;__x64_sys_futex;" in folded.stdout
    assert folded.stderr == ""


def test_host_work_is_shown_by_name_and_cpu(kvmfleet):
    lines = kvmfleet("report", "-i", RECORDING, "--event", "softirq").stdout.splitlines()
    assert lines[2].split() == "KEY CPU SAMPLES TIME TIME% CPU-TIME MEAN MAX MEAN-DELAY " \
        "MAX-DELAY".split()
    assert lines[3].split()[:4] == ["RCU", "0", "1556", "452ms"]


def test_an_import_keeps_the_names(kvmfleet, kallsyms, aggregator, authority, rows):
    source = ["--server", aggregator.source()[1], "--identity", authority.identity("operator")]
    kvmfleet("import", RECORDING, "--kallsyms", kallsyms, *source)
    stored = kvmfleet.json("report", *source, "--event", "workqueue", "--since", "1970-01-01")
    assert {row["key"]: row["count"] for row in stored["rows"]} == {
        row["key"]: row["count"] for row in rows("workqueue")}


@pytest.fixture
def slept(kvmfleet, tmp_path):
    web = Guest("web;1\x1b")
    chains = [("main;ioctl;halt;schedule", "sleep", 6), ("main;ioctl;halt", "sleep", 1),
              ("main;poll;schedule", "sleep", 2), ("fault;io_schedule", "iowait", 1)]
    interval = Interval(host("a"), 0, [Row(web, key, count, 10**8, event="sleep", row_class=kind)
                                       for key, kind, count in chains],
                        probes=streams.EXITS | streams.SLEEPS)
    path = streams.write(tmp_path / "recording", [interval])
    return lambda *options: kvmfleet("report", "-i", path, "--event", "sleep", *options).stdout


def test_the_call_tree_is_weighted_by_time(slept):
    assert slept().splitlines()[2:-2] == """\
     TIME   TIME%    SLEEPS       MAX  CALL CHAIN
    900ms   90.0%         9     100ms  sleep
                                       main
    700ms   70.0%         7     100ms  |- ioctl
                                       |  halt
    600ms   60.0%         6     100ms  |  `- schedule
    200ms   20.0%         2     100ms  `- poll
                                          schedule
    100ms   10.0%         1     100ms  iowait
                                       fault
                                       io_schedule""".splitlines()
    assert "(3 more)" in slept("--limit", 1)
    assert "CALL CHAIN" not in slept("--by", "guest")


def test_groupings_become_frames_and_a_name_stays_one(slept):
    assert slept("--format", "folded", "--by", "guest,vcpu,class,key", "--limit", 1) == (
        "web:1\\x1b;vcpu 0;sleep;main;ioctl;halt;schedule 600000000\n")


def test_without_symbols_addresses_are_shown_and_explained(kvmfleet):
    done = kvmfleet("report", "-i", RECORDING, "--event", "sleep", "--format", "folded")
    assert done.stdout.startswith("0xffffffff")
    assert "--kallsyms" in done.stderr and "I/O waits" in done.stderr


def test_symbols_as_an_editor_may_save_them(kvmfleet, kallsyms, rows, tmp_path):
    lines = kallsyms.read_text().splitlines()
    modules = [line for line in lines if line.endswith("]")]
    saved = tmp_path / "saved"
    saved.write_text("\ufeff" + "\r\n".join(modules + [""] + lines[:-len(modules)]))
    assert rows("sleep", "--kallsyms", saved) == rows("sleep")


@pytest.mark.parametrize("content, cause", [
    (b"", "lists no symbols"),
    (b"0000000000000000 T _text\n", "addresses are hidden"),
    (lzma.compress(b"ffffffffa9a00000 T _text\n"), "unpacked if it is compressed"),
    (b"ffffffffa9a00000 T _text\nffffffffa9a0", "line 2"),
    (b"ffffffff81000000 T _text\n", "another host or boot"),
], ids=["empty", "hidden", "compressed", "cut", "foreign"])
def test_symbols_that_would_mislead_are_refused(kvmfleet, tmp_path, content, cause):
    (tmp_path / "symbols").write_bytes(content)
    done = kvmfleet("report", "-i", RECORDING, "--kallsyms", tmp_path / "symbols", status=None)
    assert done.returncode != 0 and cause in done.stderr and done.stdout == ""


def test_wrong_calls(kvmfleet, kallsyms):
    assert "goes with -i" in kvmfleet("report", "--local", "--kallsyms", kallsyms, status=2).stderr
    assert "no folded format" in kvmfleet("hosts", "-i", RECORDING, "--format", "folded",
                                          status=2).stderr
