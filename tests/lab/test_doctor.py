"""`kvmfleet-agent doctor` on a sound host, and with each of its parts broken in turn."""
import re

import pytest

import lab
from clocks import MOVED_CLOCK

CHECKS = ["KVM", "lockdown", "privileges", "tracefs", "BTF", "BPF", "spool", "certificate",
          "aggregator", "clock", "sandbox", "service"]

SCRIPT = r"""
. ./agents.sh
kvmfleet pki init /tmp/ca
kvmfleet pki init /tmp/other-ca
kvmfleet pki issue /tmp/ca aggregator localhost -o /tmp/aggregator.pem
kvmfleet pki issue /tmp/ca agent hv-01 -o /tmp/agent.pem
kvmfleet pki issue /tmp/other-ca agent hv-01 -o /tmp/stranger.pem
kvmfleet pki issue /tmp/ca agent hv-01 --valid-for 1s -o /tmp/expired.pem
# The aggregator's clock is ahead by the nanoseconds in this file.
head -c 8 /dev/zero >/tmp/ahead
MOVED_CLOCK=/tmp/ahead LD_PRELOAD=./moved_clock.so kvmfleet-aggregator --data /tmp/data \
    --identity /tmp/aggregator.pem 2>aggregator.log &
aggregator=$!
until grep -q listening aggregator.log; do sleep 0.1; done
mkdir -p /etc/kvmfleet
printf '%s\n' server=localhost identity=/tmp/agent.pem spool=$PWD/new/spool spool-size=1M \
    >/etc/kvmfleet/agent.conf

# see NAME OPTION...
see() { name=$1; shift; $runner kvmfleet-agent doctor "$@" >$name.txt || echo $? >$name.status; }
see stopped
test ! -e new || touch spool-was-made

# serve NAME WORDS OPTION...: starts an agent, and waits for its log to say the words.
serve() {
    log=$1.log; words=$2; shift 2
    kvmfleet-agent --replay sample.kvmf --loop "$@" 2>$log &
    served=$!
    until grep -q "$words" $log; do kill -0 $served; sleep 0.1; done
}
serve first 'connected to'
first=$served
see sound
kvmfleet pki issue /tmp/ca agent hv-02 -o /tmp/new.pem
see outdated --identity /tmp/new.pem
serve clone 'two machines' --spool /tmp/clone
see clone --spool /tmp/clone
kill $first $served
wait $first $served
see expired --identity /tmp/expired.pem
runner="without -bpf,-perfmon,-sys_admin" see unprivileged --identity /tmp/stranger.pem

mkdir /tmp/empty /tmp/small
mount -t tmpfs -o size=4k none /tmp/small
echo full >/tmp/small/file
mount -o bind /tmp/empty /sys/kernel/btf
see no-btf --spool /tmp/small --server localhost:9
umount /sys/kernel/btf

echo 999999 >/tmp/no-such-type
mount -o bind /tmp/no-such-type /sys/bus/event_source/devices/kprobe/type
see no-kprobes --server localhost:9
mkdir /tmp/own-types
cp /sys/kernel/btf/vmlinux /tmp/own-types
mount -o bind /tmp/own-types /sys/kernel/btf
see no-module-btf --server localhost:9
umount /sys/kernel/btf /sys/bus/event_source/devices/kprobe/type

mount -o remount,ro /tmp/small
umount /sys/kernel/debug/tracing || true
umount /sys/kernel/debug
mount -o bind /tmp/empty /sys/kernel/tracing
see no-tracefs --spool /tmp/small/spool --identity /tmp/absent.pem
umount /sys/kernel/tracing

echo confidentiality >/sys/kernel/security/lockdown
printf '\0\0\0\0\0\1\0\0' | dd of=/tmp/ahead conv=notrunc
chmod 644 /tmp/agent.pem
see locked --spool /tmp/spool --capture bpf

unload kvm_amd
see bare --config /dev/null
kill $aggregator
wait $aggregator
"""


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    files = {"agents.sh": lab.LAB / "agents.sh", "moved_clock.so": MOVED_CLOCK,
             "sample.kvmf": lab.PROJECT / "deploy/samples/intel-1.kvmf"}
    return lab.boot("amd-6.1", SCRIPT, tmp_path_factory.mktemp("doctor"), programs=["setpriv"],
                    files=files)


def verdicts(results, name):
    """{check: (grade, its finding and remedy)}"""
    said = (results / f"{name}.txt").read_text()
    found = re.findall(r"^(\w+) +(\w+) +(.*(?:\n .*)?)", said, re.M)
    assert [check for _, check, _ in found] == CHECKS
    return {check: (grade, text) for grade, check, text in found}


def test_a_sound_host_passes_and_is_left_as_it_was(results):
    found = verdicts(results, "sound")
    del found["clock"]  # the emulated host may not use the TSC
    assert {grade for grade, _ in found.values()} == {"ok"}, found
    assert "bpf-raw" in found["BPF"][1] and "hv-01" in found["certificate"][1]
    assert not (results / "sound.status").exists() and not (results / "spool-was-made").exists()


@pytest.mark.parametrize("name, check, grade, words", [
    ("stopped", "service", "FAILED", "no agent runs.*spool\n.*systemctl enable --now"),
    ("outdated", "service", "FAILED", "not connected as hv-02\n.*systemctl reload"),
    ("clone", "service", "FAILED", "two machines.*127.0.0.1.*\n.*--force --name NEW"),
    ("expired", "certificate", "FAILED", r"expired on.*token --replace.*enroll --force.*\Z"),
    ("unprivileged", "privileges", "FAILED", "lacks CAP_PERFMON, CAP_BPF\n.*as root"),
    ("unprivileged", "BPF", "FAILED", "does not let this process trace"),
    ("unprivileged", "aggregator", "FAILED", "CA"),
    ("no-btf", "BTF", "warning", "no BTF\n.*CONFIG_DEBUG_INFO_BTF"),
    ("no-btf", "BPF", "warning", "falls back to perf"),
    ("no-btf", "spool", "FAILED", "is full\n.*free some space"),
    ("no-btf", "aggregator", "FAILED", "localhost:9.*refused.*\n.*firewall"),
    ("no-kprobes", "BPF", "warning", "bpf-raw leaves some probe sets off .probe set life"),
    ("no-module-btf", "BPF", "warning", "falls back to bpf-classic.*lacks probe set life"),
    ("no-tracefs", "tracefs", "FAILED", "mount -t tracefs"),
    ("no-tracefs", "BPF", "skipped", "tracefs"),
    ("no-tracefs", "spool", "FAILED", "Read-only file system\n.*Remedy"),
    ("no-tracefs", "certificate", "FAILED", "absent.pem.*\n.*enroll"),
    ("locked", "lockdown", "warning", "confidentiality.*\n.*lockdown=integrity"),
    ("locked", "BPF", "FAILED", "bpf-raw"),
    ("locked", "spool", "warning", "a reboot loses"),
    ("locked", "certificate", "warning", "every user can read.*\n.*chmod 600"),
    ("locked", "clock", "FAILED", r"1[01]\d\d s behind.*\n.*NTP"),
    ("bare", "KVM", "FAILED", "modprobe"),
    ("bare", "spool", "FAILED", "set `spool`"),
    ("bare", "aggregator", "FAILED", "set `server`"),
])
def test_a_fault_is_named_with_its_remedy(results, name, check, grade, words):
    found_grade, text = verdicts(results, name)[check]
    assert found_grade == grade and re.search(words, text), text
    assert (results / f"{name}.status").read_text() == "1\n"
