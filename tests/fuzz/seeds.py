"""usage: seeds.py SOW FOLDER

Makes each target's seeds in FOLDER/TARGET, from tests/data, deploy/samples and made-up inputs.
SOW is the program built from sow.c.
"""
import pathlib
import re
import struct
import subprocess
import sys

import perf_files
import streams
from perf_files import COMPRESSED, COMPRESSED_PADDED, EXIT, FORK, GUEST, VCPU, Trace
from streams import SECOND, Guest, Interval, Row, host, wire

ROOT = pathlib.Path(__file__).resolve().parents[2]
UUID = "0d3a1f52-7b1c-4f0e-9a55-2f6c1e8b7a90"
LIBVIRT = (f"qemu-kvm -name guest=shop_db,debug-threads=on -uuid {UUID} "
           "-chardev socket,id=charmonitor")
NOVA = (f"<domstatus><domain><uuid>{UUID}</uuid><metadata><x:instance xmlns:x="
        "'http://openstack.org/xmlns/libvirt/nova/1.1'><x:name>caf\xe9 &amp; bar</x:name>"
        "<x:flavor name='small'/><x:owner><x:project uuid='p1'>shop</x:project></x:owner>"
        "</x:instance></metadata></domain></domstatus>")


def small_recording():
    """Every event, a rename and a restart, in few bytes."""
    db = Guest("db", 7, setup=(("vmm", "qemu"),), labels=(("project", "shop"),))
    lives = [Guest("web", 5, 2, UUID), Guest("www", 5, 2, UUID), Guest("www", 6, 2, UUID)]
    return streams.recording(Interval(
        host("a", {"cluster": "east"}), second, probes=0xff, gaps={"LOST_EVENTS": 1},
        rows=[Row(guest, "HLT", 3, 900, row_class="halt"), Row(db, "CPUID", 5, 70),
              *(Row(guest, "kernel" if event == "state" else "0x608:PIN", 2, 50, event=event,
                    cpu=1, peer=db if event == "wait" else None) for event in streams.EVENTS)],
        gauges=[(None, "cpu_busy_ns", 9), (guest, "memory_bytes", 1 << 30)])
        for second, guest in enumerate(lives))


def stream():
    yield small_recording()
    yield streams.Writer().record(trace_request=wire.TraceRequest(probes=32, duration_ns=SECOND))


def query():
    def ago(seconds):
        return wire.Moment(relative=True, ns=seconds * SECOND)

    rich = dict(leading_key=True, ledger=True, facts=True, peaks=True)
    requests = [wire.Query(tables=[wire.Selection(event=event, by=["vcpu", "key"])], since=ago(5))
                for event in range(len(streams.EVENTS))]
    requests += [
        wire.Query(tables=[wire.Selection(by=["guest"], series_seconds=5, sort="cores", limit=3,
                                          **rich)], default_span_ns=5 * SECOND, totals=True),
        wire.Query(tables=[wire.Selection(by=["host"], metrics=["rate", "p99_ns"], load=True)],
                   since=ago(100000), step_ns=3600 * SECOND, marks=True),
        wire.Query(tables=[wire.Selection(by=["kernel", "class"], **rich)], at=ago(100),
                   recording=True, resolution_ns=60 * SECOND),
        wire.Query(tables=[wire.Selection(by=["pid"], pin=wire.Pin(host="amd-1", vcpus=[0]))],
                   until=wire.Moment(ns=streams.EPOCH * SECOND),
                   filter=wire.Filter(hosts=["amd-1"], key_pattern="^(io|hlt)+", vcpus=[0])),
        wire.Query(tables=[wire.Selection(by=["guest"])], filter=wire.Filter(
            guests=["web-1", UUID], labels=[wire.Label(name="vendor", value="amd")]))]
    return (request.SerializeToString() for request in requests)


def made_up_trace(**options):
    trace = Trace(**options)
    # The tables of symbols are most of a format.
    trace.formats = {name: re.sub(r'(, \{ [^{}]*" \}){8,}', "", text)
                     for name, text in trace.formats.items()}
    trace.life(FORK, 0, (GUEST, VCPU))
    trace.name(0, (GUEST, GUEST), b"qemu")
    trace.sample("kvm_exit", 1, exit_reason=0x7b, isa=2)
    trace.sample("kvm_pio", 2, port=0x608)
    trace.sample("kvm_mmio", 3, type=2, gpa=0xfee00000)
    trace.sample("kvm_userspace_exit", 4, reason=2)
    trace.sample("sched_switch", 5, prev_pid=VCPU, prev_state=1, next_pid=7)
    trace.sample("sched_wakeup", 6, task=(7, 7), pid=VCPU)
    trace.sample("sched_migrate_task", 7, task=(7, 7), pid=VCPU, dest_cpu=1)
    trace.sample("sched_switch", 2_000_000, task=(0, 0), cpu=1, next_pid=VCPU)
    trace.sample("kvm_entry", 2_000_001, cpu=1)
    trace.lose(2_000_002, 3)
    trace.life(EXIT, 2_000_003, (GUEST, VCPU))
    return trace


def shortened(data, size):
    """A real recording with only its first records. A file keeps the sections after them."""
    if struct.unpack_from("<Q", data, 8) == (16,):
        return data[:(128 << 10) + size]
    start, length = struct.unpack_from("<QQ", data, 40)
    end = start
    while end < start + size:
        end += struct.unpack_from("<H", data, end + 6)[0]
    short = bytearray(data[:end] + data[start + length:])
    struct.pack_into("<Q", short, 48, end - start)
    for place in range(end, end + 16 * int.from_bytes(data[72:104], "little").bit_count(), 16):
        offset, = struct.unpack_from("<Q", short, place)
        struct.pack_into("<Q", short, place, offset - (len(data) - len(short)))
    return short


def perf():
    for order, packing in ("<", None), (">", None), ("<", COMPRESSED), ("<", COMPRESSED_PADDED):
        trace = made_up_trace(order=order, chains=not packing)
        if packing:
            trace.compress(packing)
        yield from (trace.pipe(), trace.file())
    yield from (shortened(perf_files.load(name), 16 << 10) for name in perf_files.NAMES)


def guest():
    sandbox = "0123456789abcdef" * 4
    lines = [
        f"{LIBVIRT}\1" "0::/kubepods.slice", f"{LIBVIRT} -smbios type=1,product=Nova \1\1{NOVA}",
        f"/usr/bin/kvm -id 8006 -name a,,b -smbios type=1,uuid={UUID} -m size=4096k,slots=2",
        "qemu-system-x86_64 -name v1 -readconfig /run/incus/shop_v1/qemu.conf",
        "qemu-system-x86_64 -machine q35,hpet=off -smp sockets=2,cores=3 -overcommit cpu-pm=on "
        '-cpu host,-kvmclock,hv_time,hv-spinlocks=0x1fff -device {"driver":"e1000e"} '
        "-drive file=a,if=virtio -serial file:a -object memory-backend-ram,id=m1,size=512M "
        f"-device pc-dimm,memdev=m1 -name sandbox-{sandbox}",
        f"cloud-hypervisor --api-socket /run/vc/vm/{sandbox}/clh-api.sock --cpus boot=2 "
        f"--memory size=1G --disk path=a --net tap=b --serial tty --platform uuid={UUID}",
        "firecracker --id=job-7 --api-sock /run/job-8/api.sock", "lkvm run -c 2 -m 512 --name a",
        "crosvm run --cpus 2 --mem 512"]
    return (re.sub(r"^[^\1]*", lambda words: words[0].replace(" ", "\0") + "\0", line).encode()
            for line in lines)


def registry():
    def request(*options):
        return subprocess.run(
            ["openssl", "req", "-newkey", "ed25519", "-nodes", "-keyout", "/dev/null", "-subj",
             "/O=kvmfleet/OU=agent/CN=a", *options], capture_output=True, check=True).stdout

    def enrol(**names):
        return streams.frame(enrolment=wire.Enrolment(
            secret=b"0123456789abcdef", signing_request=signing_request, **names))

    def ask(**kind):
        return streams.frame(registry_request=wire.RegistryRequest(**kind))

    signing_request = request("-outform", "DER")
    holder = wire.Holder(role="agent", name="a", key=bytes(range(32)), expires_ns=1 << 62)
    yield enrol(name="a") + enrol(hostname="b.example") + enrol(name="c") + ask(list=True)
    yield ask(admit=holder) + ask(revoke=holder) + ask(forget="a") + enrol(name="A")
    yield ask(revoke=wire.Holder(role="operator", name="admin")) + enrol(name="a")
    yield (ask(admit=holder) + ask(revoke_token="9f9f5111f7b2") + ask(list=True) +
           ask(make_token=wire.TokenOrder(lifetime_ns=SECOND, uses=1, replaces="a")))
    yield streams.frame(registry_reply=wire.RegistryReply(token=f" 'kvmfleet1-{'5a' * 48}'\r\n"))
    yield streams.frame(certificates=wire.Certificates(chain=request("-x509")))


def time():
    return (text.encode() for text in (
        "90s", "1h30m ago", "-1.5d", "now", "today 14:00", "yesterday", "2026-03-29 02:30",
        "2026/10/25 02:30:01,5 CEST", "2026-03-01T14:00:00+01:00", "2115-12-31 23:59 UTC",
        "@0.5", "1700000000", "1.3.2026", "64MiB", "100us"))


def main(sow, folder):
    for make in stream, query, perf, guest, registry, time:
        (folder / make.__name__).mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(make()):
            (folder / make.__name__ / f"seed-{number}").write_bytes(seed)
    for target in "block", "spool":
        (folder / target).mkdir(exist_ok=True)
    subprocess.run([sow, folder, folder / "stream/seed-0", *ROOT.glob("deploy/samples/*.kvmf"),
                    perf_files.FOLDER / "amd-6.12-host-work.perf.data"], check=True)


if __name__ == "__main__":
    main(sys.argv[1], pathlib.Path(sys.argv[2]))
