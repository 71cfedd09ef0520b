"""Real QEMUs' requests, against QEMU's own blockstats and the kernel's own /sys/block/*/stat."""
import csv
import datetime
import json

import pytest

import disk_guests
import fleet
import lab
from disk_guests import firmware
from recorded import intervals, report

FIRMWARES = {
    "mixed": firmware(reads=200, writes=20, flushes=5),
    "single": firmware(reads=100),
    "queued": firmware(reads=200, depth=4),
    "backwards": firmware(reads=64, depth=8, stride=-8),
    "write": firmware(writes=1, flushes=1),
    "writes": firmware(writes=8, depth=8),
    "cancels": firmware(cancels=True),
    "endless": firmware(reads=10**9),
}

SCRIPT = r"""
raw() { echo file=/dev/$1,format=raw,cache=none,aio=native; }
null=driver=null-co,read-zeroes=on
under() { echo $2 >$1.device; }
statistics() { for each in *.device; do cat /sys/block/$(cat $each)/stat >${each%.*}.$1; done; }

launch slow-disk mixed $null,latency-ns=40000000

controller=virtio-scsi-pci,ioeventfd=off \
    launch cancelling cancels $null,latency-ns=1500000000 -device scsi-hd,id=sda,drive=drive

device nullb0; under throttled $device
launch throttled single $(raw $device),throttling.iops-total=15

device nullb1 irqmode=2 completion_nsec=30000000 hw_queue_depth=1; under slow-device $device
echo mq-deadline >/sys/block/$device/queue/scheduler
echo 8 >/sys/block/$device/queue/nr_requests
launch slow-device queued $(raw $device)

# Writes to this loop device hang while the file system under it is frozen.
mkdir /tmp/frozen
cp outer.img /tmp
mount -t ext4 -o loop /tmp/outer.img /tmp/frozen
dd if=/dev/zero of=/tmp/frozen/image bs=1M count=1 2>/dev/null
losetup /dev/loop7 /tmp/frozen/image; under hanging loop7
launch hanging write $(raw loop7)

# Its writes stay in the page cache. Its cgroups are laid out as libvirt's.
device nullb2; under buffered $device
echo +io +memory >/sys/fs/cgroup/cgroup.subtree_control
mkdir -p /sys/fs/cgroup/buffered/emulator
echo threaded >/sys/fs/cgroup/buffered/emulator/cgroup.type
confined() { echo 0 >/sys/fs/cgroup/buffered/emulator/cgroup.procs; exec qemu-system-x86_64 "$@"; }
qemu=confined
launch buffered writes file=/dev/$device,format=raw

mkdir /tmp/image /tmp/empty /tmp/box
cp /usr/bin/qemu-system-x86_64 /tmp/image/qemu
qemu=/tmp/image/qemu
device nullb3; under old $device
launch old backwards $(raw $device) -global virtio-blk-device.request-merging=off

guest cF 1 1 -name other-vmm &
await_ready slow-disk throttled slow-device hanging buffered old cancelling
rm /tmp/image/qemu
cp /usr/bin/qemu-system-x86_64 /tmp/image/qemu

start run --probes default,disk,block
settle
statistics before
fsfreeze --freeze /tmp/frozen
begin hanging
until grep -q '1$' /sys/block/loop7/inflight; do sleep 0.1; done
begin slow-disk throttled slow-device buffered old cancelling
await_done slow-disk throttled slow-device buffered old cancelling
sync /dev/$(cat buffered.device)
settle
fsfreeze --unfreeze /tmp/frozen
await_done hanging

# The upgraded program, in two containers of one image.
boxed() {
    exec unshare -m sh -c 'mount -t overlay -o lowerdir=/tmp/image:/tmp/empty box /tmp/box &&
        exec /tmp/box/qemu "$@"' sh "$@"
}
probes() { ls -l /proc/$agent/fd | grep -c perf_event; }
probes >probes.txt
qemu=boxed
for name in new newer; do
    launch $name single $null
    await_ready $name
    settle
    probes >>probes.txt
done
begin new newer
await_done new newer
for name in slow-disk throttled slow-device hanging buffered old cancelling new newer; do
    tell $name query-blockstats
    grep rd_operations /tmp/$name.out >$name.json
    end $(cat /tmp/$name.pid)
done
statistics after # QEMU reads once more as it ends
echo >>/usr/bin/qemu-system-x86_64
probes >>probes.txt
stop
cp /tmp/run.kvmf .

# A service has given up its privileges when it meets this guest, which is another user's.
kvmfleet pki init /tmp/ca
kvmfleet pki issue /tmp/ca aggregator localhost -o /tmp/aggregator.pem
kvmfleet pki issue /tmp/ca operator me -o /tmp/me.pem
kvmfleet pki issue /tmp/ca agent hv -o /tmp/hv.pem
export KVMFLEET_SERVER=127.0.0.1:7420 KVMFLEET_IDENTITY=/tmp/me.pem
kvmfleet-aggregator --identity /tmp/aggregator.pem --data /tmp/data 2>aggregator.log &
aggregator=$!
echo 2 >/proc/sys/kernel/perf_event_paranoid
kvmfleet-agent --server $KVMFLEET_SERVER --identity /tmp/hv.pem --spool /tmp/spool --allow-trace \
    2>service.log &
service=$!
until grep -q 'connected to' service.log; do kill -0 $service; sleep 0.1; done
chmod 666 /dev/kvm /dev/nullb*
umask 0
tenant() { exec /usr/bin/setpriv --reuid 77 --regid 77 --clear-groups /tmp/image/qemu "$@"; }
qemu=tenant
launch tenant endless $(raw $(cat slow-device.device)),throttling.iops-total=5 -sandbox on
await_ready tenant
begin tenant
until [ "$(grep -sc ',tenant,.*,read,' traced.csv)" = 2 ]; do
    kvmfleet trace --host hv --event disk,block --by guest,key,class --for 2s --format csv \
        >traced.csv
done
tell tenant query-status
end $(cat /tmp/tenant.pid)
kill $service; wait $service
kill $aggregator; wait $aggregator
"""


# Elsewhere the clock counts instructions, so that this machine's load starves no thread.
PREEMPTS_PROBES = "amd-newest"


@pytest.fixture(scope="module", params=["amd-6.1", lab.slow("amd-5.10"), lab.slow(PREEMPTS_PROBES)])
def host(request):
    return request.param


@pytest.fixture(scope="module")
def results(host, tmp_path_factory):
    folder = tmp_path_factory.mktemp("disks")
    lab.run("/sbin/mkfs.ext4", "-q", folder / "outer.img", "4M")
    return disk_guests.boot(host, SCRIPT, folder,
                            FIRMWARES, ["loop", "ext4", "overlay"],
                            programs=["setpriv"], icount=host != PREEMPTS_PROBES, timeout_s=900)


def rows(results, event, guest):
    """{class: row}, of a guest that uses one disk or device."""
    answer = report(results / "run.kvmf", "--event", event, "--guest", guest, "--by", "key,class")
    assert len({row["key"] for row in answer["rows"]}) <= 1
    return {row["class"]: row for row in answer["rows"]}


def blockstats(results, guest):
    return json.loads((results / f"{guest}.json").read_text())["return"][0]["stats"]


def device_statistics(results, guest):
    before, after = ((results / f"{guest}.{when}").read_text().split()
                     for when in ("before", "after"))
    names = "reads merged_reads read_sectors read_ms writes merged_writes write_sectors write_ms"
    return {name: int(late) - int(early) for name, early, late in zip(names.split(), before, after)}


@pytest.mark.parametrize("guest, expected", [
    ("slow-disk", {"read": 200, "write": 20, "flush": 5}),
    ("throttled", {"read": 100}),
    ("slow-device", {"read": 200}),
    ("hanging", {"write": 1, "flush": 1}),
    ("buffered", {"write": 8}),
    ("old", {"read": 64}),
    ("new", {"read": 100}),
    ("newer", {"read": 100}),
])
def test_requests_and_bytes_are_counted_as_qemu_does(results, guest, expected):
    found = rows(results, "disk", guest)
    statistics = blockstats(results, guest)
    assert {name: row["count"] for name, row in found.items()} == expected
    for name, prefix in ("read", "rd"), ("write", "wr"), ("flush", "flush"):
        assert statistics[f"{prefix}_operations"] == expected.get(name, 0)
        if name in found:
            assert found[name]["key"] == "vda"
            assert found[name]["bytes"] == statistics.get(f"{prefix}_bytes", 0)


@pytest.mark.parametrize("guest", ["slow-disk", "throttled", "slow-device"])
def test_reads_are_timed_as_qemu_does(results, guest):
    read = rows(results, "disk", guest)["read"]
    total_ns = blockstats(results, guest)["rd_total_time_ns"]
    assert read["time_ns"] == pytest.approx(total_ns, rel=0.15)
    assert read["mean_ns"] == pytest.approx(total_ns / read["count"], rel=0.15)
    assert read["min_ns"] <= read["p50_ns"] <= read["p99_ns"] <= read["max_ns"]


def test_a_slow_backend_never_reaches_the_hosts_devices(results):
    assert rows(results, "disk", "slow-disk")["read"]["min_ns"] >= 40e6
    assert rows(results, "block", "slow-disk") == {}


@pytest.mark.parametrize("guest, name", [("throttled", "read"), ("slow-device", "read"),
                                         ("old", "read"), ("buffered", "write")])
def test_requests_to_devices_are_counted_as_the_kernel_does(results, guest, name):
    [row] = rows(results, "block", guest).values()
    statistics = device_statistics(results, guest)
    assert (row["class"], row["key"]) == (name, (results / f"{guest}.device").read_text().strip())
    skipped = sum(gap["count"] for gap in report(results / "run.kvmf", "--event", "block")["gaps"])
    assert 0 <= statistics[f"{name}s"] - row["count"] <= skipped < 50
    assert row["bytes"] == 512 * statistics[f"{name}_sectors"] or skipped
    assert (statistics[f"merged_{name}s"] > 0) == (guest == "old")


def test_a_throttle_holds_requests_before_they_reach_the_device(results):
    disk, block = (rows(results, event, "throttled")["read"] for event in ("disk", "block"))
    assert block["mean_ns"] < disk["mean_ns"] / 2


def test_a_slow_devices_time_is_split_into_queue_and_device(results):
    read = rows(results, "block", "slow-device")["read"]
    assert read["time_ns"] == pytest.approx(
        device_statistics(results, "slow-device")["read_ms"] * 1e6, rel=0.15)
    # It serves one at a time, so those of a batch of four wait for 0, 1, 2 and 3 others.
    assert read["device_mean_ns"] >= 30e6
    assert read["queue_mean_ns"] >= 30e6


@pytest.mark.parametrize("event", ["disk", "block"])
def test_a_request_shows_while_it_hangs(results, event):
    shares = [row["time_ns"] / interval.message.duration_ns
              for interval in intervals(results / "run.kvmf") for row in interval.rows()
              if (row["event"], row["row_class"]) == (event, "write")
              and row["guest"].name == "hanging"]
    assert len(shares) > 2
    assert set(shares[1:-1]) == {1}

    ended = rows(results, event, "hanging")
    assert (ended["write"]["count"], ended["flush"]["count"]) == (1, 1)
    assert ended["write"]["time_ns"] == ended["write"]["max_ns"] == pytest.approx(
        blockstats(results, "hanging")["wr_total_time_ns"], rel=0.15)


def test_a_request_that_the_guest_cancels_ends_when_the_storage_answers(results):
    statistics = blockstats(results, "cancelling")
    assert (statistics["flush_operations"], statistics["failed_flush_operations"]) == (0, 0)
    flush = rows(results, "disk", "cancelling")["flush"]
    assert (flush["key"], flush["count"]) == ("sda", 1)
    assert flush["time_ns"] == flush["max_ns"] == pytest.approx(1.5e9, rel=0.15)


def moment(time_ns):
    return datetime.datetime.fromtimestamp(time_ns / 1e9, datetime.UTC).isoformat()


@pytest.mark.parametrize("guest, rule", [
    ("slow-disk", "slow-disk"), ("throttled", "throttled-disk"), ("slow-device", "slow-store"),
    ("hanging", "stalled-disk")])
def test_explain_gives_the_right_verdict(host, results, guest, rule):
    if host == PREEMPTS_PROBES:
        pytest.skip("its threads may really be starved")
    busy = [interval.message for interval in intervals(results / "run.kvmf")
            if any(row["event"] == "disk" and row["guest"].name == guest
                   for row in interval.rows())]
    answer = fleet.run("kvmfleet", "explain", "-i", results / "run.kvmf", "--guest", guest,
                       "--since", moment(busy[0].start_ns), "--until", moment(busy[-1].start_ns),
                       "--format", "json")
    assert {row["rule"] for row in json.loads(answer.stdout)["rows"]} - {"io-pressure"} == {rule}


def probe_changes(results):
    counts = [int(count) for count in (results / "probes.txt").read_text().split()]
    return [after - before for before, after in zip(counts, counts[1:])]


def test_containers_of_one_image_share_their_probes(results):
    assert probe_changes(results)[:2] == [4, 0]


def test_a_program_loses_its_probes_before_it_can_be_overwritten(results):
    assert probe_changes(results)[2] == -4


def test_what_is_not_measured_is_null_with_the_reason(results):
    answer = report(results / "run.kvmf", "--event", "disk", "--by", "guest")
    reasons = {row["guest"]: row["unmeasured"] for row in answer["rows"] if row["unmeasured"]}
    assert reasons == {"other-vmm": "not QEMU", "new": "not yet probed"}
    assert [row["count"] for row in answer["rows"] if row["guest"] == "other-vmm"] == [None]


def test_a_trace_turns_both_on_with_a_services_privileges(results):
    traced = csv.DictReader((results / "traced.csv").read_text().splitlines())
    assert {(row["event"], row["guest"], row["key"]) for row in traced} == {
        ("disk", "tenant", "vda"),
        ("block", "tenant", (results / "slow-device.device").read_text().strip())}
    assert "cannot probe" not in (results / "service.log").read_text()
