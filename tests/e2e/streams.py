"""Writes and reads kvmfleet streams, apart from the C code. Hosts made here are marked GENERATED.

    web = Guest("web", pid=100, vcpus=2)
    write(path, [Interval(host("a"), second, [Row(web, "HLT", 10)]) for second in range(5)])
"""
import dataclasses
import importlib
import pathlib
import struct
import subprocess
import sys
import tempfile
import zlib

import zstandard

SECOND = 10**9
EPOCH = 1_700_000_000  # 2023-11-14T22:13:20Z, where an interval's `second` counts from by default
SIGNATURE = b"KVMFLT\0\1"

EVENTS = ("vmexit mmio ioport msr userspace tracepoint state wait sleep irq softirq "
          "workqueue thread disk block net life").split()
CLASSES = [""] + ("other halt ioport mmio memory-fault msr interrupt spin hypercall cpuid apic "
                  "register exception instruction nested failure sleep block iowait "
                  "latency read write flush receive transmit read-bytes write-bytes read-queue "
                  "write-queue flush-queue receive-bytes transmit-bytes receive-drops "
                  "transmit-drops unmeasured").split()
GAUGES = ("cpu_busy_ns memory_available_bytes cpu_pressure_ns memory_pressure_ns io_pressure_ns "
          "memory_bytes resident_bytes major_faults idle_huge_page_bytes guest_cpu_ns "
          "swapped_bytes memory_stall_ns remote_bytes huge_bytes balloon_bytes").split()
EXITS, TIMING, IO, SCHED, TRACEPOINTS, SLEEPS, HOSTWORK, SWITCHES = (1 << bit for bit in range(8))
THREADS, DISK, BLOCK, NET, LIFE = (1 << bit for bit in range(8, 13))
DEFAULT_PROBES = EXITS | TIMING | IO | SCHED | SWITCHES


def _compile_schemas():
    root = pathlib.Path(__file__).resolve().parents[2]
    schemas = sorted(path.stem for path in root.glob("proto/*.proto"))
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(["protoc", f"--python_out={folder}"]
                       + [f"proto/{name}.proto" for name in schemas], cwd=root, check=True)
        sys.path.insert(0, folder)
        modules = [importlib.import_module(f"proto.{name}_pb2") for name in schemas]
        sys.path.remove(folder)
    return type("wire", (), {name: value for module in modules
                             for name, value in vars(module).items() if name[0].isupper()})


wire = _compile_schemas()  # every message and enum: wire.Record, wire.Query, wire.GENERATED


def _labels(labels):
    return [wire.Label(name=name, value=value) for name, value in dict(labels).items()]


def host(name, labels=(), **facts):
    """A wire.Host."""
    usual = dict(hostname=name, boot_id=f"boot-{name}", kernel="6.1.0", architecture="x86_64",
                 vendor="intel", cpus_online=8, cpus_available=8, agent_version="0.1.0",
                 capture="bpf-raw", origin=wire.GENERATED)
    return wire.Host(name=name, labels=_labels(labels), **{**usual, **facts})


@dataclasses.dataclass(frozen=True)
class Guest:
    name: str
    pid: int = 100
    vcpus: int = 1
    uuid: str = ""
    start_ns: int = 1
    labels: tuple = ()  # of (name, value)
    setup: tuple = ()  # of (field of wire.Setup, value)
    started_ns: int = 0
    tuning: tuple = ()  # of (field of wire.Tuning, value)


@dataclasses.dataclass
class Row:
    """`count` events that each took `each_ns`, unless `time_ns` says what was charged."""
    guest: Guest
    key: str
    count: int = 0
    each_ns: int = 0
    vcpu: int = 0
    event: str = "vmexit"  # or a number
    row_class: str = ""  # or a number
    cpu: int = None
    peer: Guest = None
    time_ns: int = None
    cpu_ns: int = None  # all of the time, by default
    histogram: dict = None  # bucket: count; {} for none


@dataclasses.dataclass
class Interval:
    host: object
    second: float
    rows: list = ()
    guests: list = ()  # those that exist, besides the ones that rows mention
    seconds: float = 1
    run: int = 1
    sequence: int = None  # the whole part of `second`, by default
    probes: int = DEFAULT_PROBES
    gaps: dict = ()  # "LOST_EVENTS": count
    gauges: list = ()  # of (guest or None, name, value)
    epoch: int = EPOCH
    fields: dict = ()  # further fields of wire.Interval


def bucket(value_ns):
    octave = value_ns.bit_length() - 1
    return value_ns if value_ns < 4 else 4 * (octave - 1) + (value_ns >> (octave - 2) & 3)


def frame(**kind):
    """One record, such as frame(query=wire.Query())."""
    payload = wire.Record(**kind).SerializeToString()
    return struct.pack(">II", len(payload), zlib.crc32(payload)) + payload


def _zigzag(value):
    return value * 2 if value >= 0 else -value * 2 - 1


def _plus_one(value, among=None):
    if value is None:
        return 0
    return 1 + (value if among is None else among.setdefault(value, len(among)))


def _append_row(columns, row, guests, keys):
    completed = row.count if row.each_ns else 0
    time_ns = row.count * row.each_ns if row.time_ns is None else row.time_ns
    histogram = row.histogram
    if histogram is None:
        histogram = {bucket(row.each_ns): completed} if completed else {}
    buckets = range(min(histogram), max(histogram) + 1) if histogram else range(0)
    values = dict(
        event=EVENTS.index(row.event) if row.event in EVENTS else row.event,
        guest=_plus_one(row.guest, guests), vcpu=_plus_one(row.vcpu if row.guest else None),
        key=_plus_one(row.key, keys),
        row_class=CLASSES.index(row.row_class) if row.row_class in CLASSES else row.row_class,
        cpu=_plus_one(row.cpu), peer=_plus_one(row.peer, guests), count=row.count,
        unfinished=_zigzag(row.count - completed), time_ns=time_ns,
        off_cpu_ns=0 if row.cpu_ns is None else time_ns - row.cpu_ns,
        unfinished_ns=_zigzag(time_ns - completed * row.each_ns), min_ns=row.each_ns,
        first_bucket=buckets.start, bucket_count=len(buckets))
    for name, value in values.items():
        getattr(columns, name).append(value)
    columns.buckets.extend(histogram.get(index, 0) for index in buckets)


def _columns(interval, guests, keys):
    columns = wire.Columns(rows=len(interval.rows))
    for row in interval.rows:
        _append_row(columns, row, guests, keys)
    for guest, name, value in interval.gauges:
        columns.gauge_guest.append(_plus_one(guest, guests))
        columns.gauge_kind.append(GAUGES.index(name))
        columns.gauge_value.append(value)
    for guest, index in guests.items():
        columns.present_guest.extend([index] * guest.vcpus)
        columns.present_vcpu.extend(range(guest.vcpus))
    return zstandard.ZstdCompressor().compress(columns.SerializeToString())


class Writer:
    """Encodes one stream piece by piece: the signature comes first, and each name once."""

    def __init__(self):
        self._opening = SIGNATURE
        self._names = {"host": {}, "guest": {}, "keys": {}}

    def record(self, **kind):
        opening, self._opening = self._opening, b""
        return opening + frame(**kind)

    def _number(self, output, kind, message):
        known, encoding = self._names[kind], message.SerializeToString()
        if encoding not in known:
            known[encoding] = len(known)
            output += self.record(**{kind: message})
        return known[encoding]

    def interval(self, interval):
        output = bytearray()
        guests, keys = {guest: index for index, guest in enumerate(interval.guests)}, {}
        columns = _columns(interval, guests, keys)
        message = wire.Interval(
            host=self._number(output, "host", interval.host), run=interval.run,
            sequence=int(interval.second) if interval.sequence is None else interval.sequence,
            start_ns=interval.epoch * SECOND + round(interval.second * SECOND),
            duration_ns=round(interval.seconds * SECOND), probes=interval.probes,
            guests=[self._number(output, "guest", wire.Guest(
                pid=guest.pid, start_ns=guest.start_ns, name=guest.name, uuid=guest.uuid,
                labels=_labels(guest.labels), started_ns=guest.started_ns,
                setup=wire.Setup(**dict(guest.setup)) if guest.setup else None,
                tuning=wire.Tuning(**dict(guest.tuning)) if guest.tuning else None))
                for guest in guests],
            keys=[self._number(output, "keys", wire.Keys(texts=[key])) for key in keys],
            gaps=[wire.Gap(kind=kind, count=count) for kind, count in dict(interval.gaps).items()],
            columns=columns, **dict(interval.fields))
        return bytes(output) + self.record(interval=message)


def recording(intervals, open_ended=False, ended=True):
    writer = Writer()
    return b"".join([writer.record(begin=wire.Begin(open_ended=open_ended)),
                     *map(writer.interval, intervals),
                     writer.record(end=wire.End()) if ended else b""])


def write(path, intervals, **options):
    """Writes a recording, and returns its path."""
    pathlib.Path(path).write_bytes(recording(intervals, **options))
    return path


def records(stream):
    """Yields each whole wire.Record of a binary file, and None for each signature."""
    while len(header := stream.read(8)) == 8:
        if header == SIGNATURE:
            yield None
            continue
        size, checksum = struct.unpack(">II", header)
        if len(payload := stream.read(size)) < size:
            return
        if zlib.crc32(payload) != checksum:
            raise ValueError("a frame's checksum does not match")
        yield wire.Record.FromString(payload)


@dataclasses.dataclass
class ReadInterval:
    message: object  # wire.Interval
    host: object
    guests: list  # of wire.Guest
    keys: list
    columns: object  # wire.Columns

    def rows(self):
        """Yields a dict for each row."""
        def value(name, index, among=None):
            number = (getattr(self.columns, name) or {index: 0})[index]
            if among is None:
                return number
            return among[number - 1] if number else None

        numbers = range(1 << 32)
        for index in range(self.columns.rows):
            yield dict(event=value("event", index) < len(EVENTS) and EVENTS[value("event", index)],
                       guest=value("guest", index, self.guests), key=value("key", index, self.keys),
                       vcpu=value("vcpu", index, numbers), cpu=value("cpu", index, numbers),
                       row_class=CLASSES[value("row_class", index)], count=value("count", index),
                       time_ns=value("time_ns", index),
                       cpu_ns=value("time_ns", index) - value("off_cpu_ns", index))


def _append_figure(values, value, is_differenced):
    values.append(((values or [0])[-1] + (value >> 1 ^ -(value & 1))) % 2**64 if is_differenced
                  else value)


def _take_figures(data):
    """Yields each column that follows a zstd frame: its field's number, and its values."""
    bits, at = int.from_bytes(data, "little"), 0

    def take(count):
        nonlocal at
        at += count
        return bits >> at - count & (1 << count) - 1

    def golomb_codes(count, is_differenced):
        values, mean = [], 0
        for _ in range(count):
            order, zeros = max(mean - 2, 0) // 4, 0
            while not take(1):
                zeros += 1
            value = 1 << order + zeros - 1 | take(order + zeros - 1) if zeros else take(order)
            mean = mean // 2 + 2 * value.bit_length()
            _append_figure(values, value, is_differenced)
        return values

    def blocks(count, _):
        values = []
        while len(values) < count:
            is_differenced, has_high, low = take(1), take(1), take(6)
            block = [take(low) for _ in range(min(count - len(values), 16))]
            high, longer = (take(6), take(len(block))) if has_high else (0, 0)
            for place, value in enumerate(block):
                _append_figure(values, value | take(high * (longer >> place & 1)) << low,
                               is_differenced)
        return values

    code = blocks if data.startswith(4 * b"\xff") else golomb_codes
    take(32 * (code is blocks))
    while at < 8 * len(data):
        field, is_differenced, count = take(7), take(1), take(24)
        values = code(take(count.bit_length()), is_differenced)
        at += -at % 8
        yield field, values + [0] * (count - len(values))


def _unpack(packed):
    decompressor = zstandard.ZstdDecompressor().decompressobj()
    columns = wire.Columns.FromString(packed and decompressor.decompress(packed))
    for field, values in _take_figures(decompressor.unused_data):
        getattr(columns, wire.Columns.DESCRIPTOR.fields_by_number[field].name).extend(values)
    return columns


def read(stream):
    """Yields each ReadInterval of a binary file. Pulses stand for their detail interval."""
    hosts, guests, keys = [], [], []
    for record in records(stream):
        kind = record.WhichOneof("kind") if record else "signature"
        if kind == "signature":
            hosts, guests, keys = [], [], []
        elif kind == "host":
            hosts.append(record.host)
        elif kind == "guest":
            guests.append(record.guest)
        elif kind == "keys":
            keys.extend(record.keys.texts)
        elif kind in ("interval", "pulse") and not record.interval.has_pulses:
            message = getattr(record, kind)
            yield ReadInterval(message, hosts[message.host], [guests[at] for at in message.guests],
                               [keys[at] for at in message.keys], _unpack(message.columns))
