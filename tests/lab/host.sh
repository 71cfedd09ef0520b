# shellcheck shell=bash
# What hv, hv-intel and hv-arm share: their arguments, and the root file system that they boot.
#
# Each boots an emulated KVM host and runs SCRIPT in it as root, under busybox sh. The console goes
# to standard output. The exit status is the script's, or 125 if the host did not finish.
#
# usage: hv|hv-intel|hv-arm KERNEL_ROOT WORK_DIR SCRIPT [PROGRAM...]
#   KERNEL_ROOT   a folder that `unpack` printed for a kernel; only read
#   WORK_DIR      the script's working folder, /scratch
#   PROGRAM       a name or a path, copied to /usr/bin with its shared libraries
# Environment:
#   HV_CPUS       the number of host CPUs
#   HV_MEMORY     MiB of memory (not hv-intel)
#   HV_TIMEOUT    seconds until the emulator is stopped
#   HV_APPEND     further kernel arguments
#   HV_OVERLAY    a folder that is copied over the root file system
#   HV_MODULES    further kernel modules to load (hv alone)
#   HV_NO_BTF     if not empty, the kvm modules lose their BTF
#   HV_DISK       an image of a Debian root, whose systemd then runs SCRIPT; only read (hv alone)
#   HV_QEMU_ARGS  further arguments for QEMU (not hv-intel)
PATH=$PATH:/usr/sbin:/sbin
lab=$(dirname "$(realpath "${BASH_SOURCE[0]}")")

if (($# < 3)); then
    echo "usage: ${0##*/} KERNEL_ROOT WORK_DIR SCRIPT [PROGRAM...]" >&2
    exit 2
fi
kernel=$(realpath "$1")
work=$(realpath "$2")
script=$3
programs=("${@:4}")
release=$(ls "$kernel/lib/modules")
temporary=$(mktemp -d)
root=$temporary/root
emulator=
trap '[[ -z $emulator ]] || kill "$emulator"; rm -rf "$temporary"' EXIT
rm -f "$work/.status"

# Crypto self-tests and mitigations only slow an emulated CPU down. On a busy machine the emulated
# timer can be too late for the kernel's test of it, which then panics.
kernel_arguments="loglevel=3 panic=-1 mitigations=off cryptomgr.notests no_timer_check"
kernel_arguments+=" ${HV_APPEND:-}"

# add_program NAME|PATH: for programs of this machine's architecture.
add_program() {
    local path library
    if ! path=$(command -v "$1"); then
        echo "${0##*/}: $1 is not a program; build or install it first" >&2
        exit 2
    fi
    cp "$path" "$root/usr/bin/"
    for library in $(ldd "$path" 2>/dev/null | grep -o '/[^ ]*'); do
        cp --parents -L -n "$library" "$root"
    done
}

# add_modules NAME...: copies the modules and what they need to /mod, and lists them in load order.
add_modules() {
    local module copy
    modprobe -C /dev/null -d "$kernel" -S "$release" -a --show-depends "$@" |
        awk '$1 == "insmod" && !seen[$2]++ {print $2}' | while read -r module; do
        copy=/mod/$(basename "$module" .xz)
        xz -dcf "$module" >"$root$copy"
        if [[ -n ${HV_NO_BTF:-} && $copy == /mod/kvm* ]]; then
            objcopy --remove-section=.BTF "$root$copy" # which also drops the appended signature
        fi
        echo "insmod $copy" >>"$root/mod/load"
    done
}

# make_root BUSYBOX MODULE...
make_root() {
    local program
    mkdir -p "$root"/{bin,usr/bin,dev,proc,sys,tmp,run,scratch,mod,etc}
    cp "$1" "$root/bin/busybox"
    cp "$lab/init" "$root/init"
    cp "$script" "$root/script"
    echo 'root:x:0:0:root:/tmp:/bin/sh' >"$root/etc/passwd"
    echo 'nobody:x:65534:65534:nobody:/tmp:/bin/sh' >>"$root/etc/passwd"
    echo '127.0.0.1 localhost' >"$root/etc/hosts"
    chmod 1777 "$root/tmp"
    add_modules "${@:2}"
    for program in "${programs[@]}"; do
        add_program "$program"
    done
    if [[ -n ${HV_OVERLAY:-} ]]; then
        cp -a "$HV_OVERLAY/." "$root/"
    fi
    chmod 755 "$root"
}

# pack_root FILE
pack_root() {
    (cd "$root" && find . | cpio -o -H newc -R 0:0 --quiet) >"$1"
}

# The emulator runs in the background so that a signal to this script stops it too.
wait_for_emulator() {
    wait "$emulator" || true
    emulator=
}

# run_qemu PROGRAM CONSOLE ARGUMENT... <CONSOLE_INPUT
run_qemu() {
    local further
    read -ra further <<<"${HV_QEMU_ARGS:-}"
    pack_root "$temporary/initrd"
    timeout -k 5 "${HV_TIMEOUT:-300}" "$1" "${@:3}" -m "${HV_MEMORY:-1536}" -nodefaults \
        -display none -serial stdio -no-reboot -initrd "$temporary/initrd" \
        -append "console=$2 $kernel_arguments" \
        -virtfs "local,path=${work//,/,,},mount_tag=work,security_model=none" "${further[@]}" \
        <&0 2> >(grep -v "TCG doesn't support" >&2) &
    emulator=$!
    wait_for_emulator
}

exit_as_script() {
    if [[ ! -s $work/.status ]]; then
        echo "${0##*/}: the emulated host crashed or ran out of time (HV_TIMEOUT)" >&2
        exit 125
    fi
    exit "$(<"$work/.status")"
}
