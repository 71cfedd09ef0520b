"""Real QEMUs whose guests make a known number of requests, and block devices to put under them."""
import lzma
import os
import tempfile
from pathlib import Path

import lab

SCRIPT = r"""
sh -e /modules/load
mount -t configfs none /sys/kernel/config

# device NAME SETTING=VALUE...: makes a null_blk device. Its name in /dev is in $device.
device() {
    folder=/sys/kernel/config/nullb/$1
    shift
    mkdir $folder
    for setting in size=64 "$@" power=1; do echo ${setting#*=} >$folder/${setting%=*}; done
    device=$(basename $folder)
    [ -b /dev/$device ] || device=nullb$(cat $folder/index)
}

# launch NAME FIRMWARE DRIVE [OPTION...]: starts $qemu. Its QMP answers go to /tmp/NAME.out.
qemu=qemu-system-x86_64
controller=virtio-blk-pci,id=vda,drive=drive
launch() {
    local name=$1 firmware=$2 drive=$3
    shift 3
    mkfifo /tmp/$name.in
    touch /tmp/$name.out /tmp/$name.console
    $qemu -name guest=$name -accel kvm -cpu host -m 8 -nodefaults -display none -L /linux-guest \
        -bios /firmware/$firmware -debugcon file:/tmp/$name.console \
        -chardev pipe,id=qmp,path=/tmp/$name -mon qmp,mode=control -drive if=none,id=drive,$drive \
        -device $controller,addr=4,disable-modern=on "$@" &
    echo $! >/tmp/$name.pid
}

# tell NAME COMMAND [ARGUMENTS]: returns with the answer.
told=0
tell() {
    told=$((told + 1))
    echo "{'execute': '$2', 'arguments': {${3-}}, 'id': $told}" >/tmp/$1.in
    until grep -q "\"id\": $told[,}]" /tmp/$1.out; do kill -0 $(cat /tmp/$1.pid); sleep 0.1; done
}

await_console() {
    until [ $(wc -c </tmp/$1.console) -ge $2 ]; do kill -0 $(cat /tmp/$1.pid); sleep 0.1; done
}

# Each takes the names of guests.
await_ready() { for each; do await_console $each 1; tell $each qmp_capabilities; done; }
begin() { for each; do tell $each inject-nmi; done; }
await_done() { for each; do await_console $each 9; done; }
"""


def firmware(reads=0, writes=0, flushes=0, depth=1, stride=16, cancels=False):
    """See disk-driver.s."""
    counts = {"READS": reads, "WRITES": writes, "FLUSHES": flushes, "DEPTH": depth,
              "STRIDE": stride, "CANCELS": int(cancels)}
    with tempfile.TemporaryDirectory() as folder:
        lab.run("as", "--32", *(f"--defsym={name}={count}" for name, count in counts.items()),
                lab.LAB / "disk-driver.s", "-o", "driver.o", cwd=folder)
        lab.run("objcopy", "-O", "binary", "-j", ".text", "driver.o", "driver", cwd=folder)
        return Path(folder, "driver").read_bytes()


def modules(host_name, *names):
    """The files that load these modules, and null_blk, at the start of SCRIPT."""
    kernel = lab.unpack("amd64", lab.HOSTS[host_name].kernel_package)
    [release] = os.listdir(kernel / "lib/modules")
    needs = lab.run("/sbin/modprobe", "-C", "/dev/null", "-d", kernel, "-S", release, "-a",
                    "--show-depends", "null_blk", *names)
    files = {}
    for path in (Path(word) for word in needs.split() if word.startswith("/")):
        content = path.read_bytes()
        files[f"/modules/{path.name.removesuffix('.xz')}"] = (
            lzma.decompress(content) if path.suffix == ".xz" else content)
    load = "".join(f"[ -d /sys/module/{Path(path).stem.replace('-', '_')} ] || insmod {path}\n"
                   for path in files)
    return {**files, "/modules/load": load.replace("null_blk.ko", "null_blk.ko nr_devices=0")}


def boot(host_name, script, results, firmwares, further_modules=(), **options):
    """Runs a script after agents.sh and SCRIPT. `firmwares` is {name: firmware(...)}."""
    files = {f"/firmware/{name}": image for name, image in firmwares.items()}
    files |= modules(host_name, *further_modules)
    script = (lab.LAB / "agents.sh").read_text() + SCRIPT + script
    return lab.boot(host_name, script, results, files=files, tools=["qemu"], **options)
