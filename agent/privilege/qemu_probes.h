/* Opens probes on QEMU's functions, for the privileged helper.
 *
 * A breakpoint in the middle of an instruction would change what a program does. So nobody outside
 * this file chooses a place: a probe goes on the first byte of one of these functions, as the
 * program's own table of symbols gives it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define UPROBE_TYPE_PATH "/sys/bus/event_source/devices/uprobe/type"

/* The last is optional. */
enum qemu_function { QEMU_START, QEMU_DONE, QEMU_FAILED, QEMU_CANCELLED, QEMU_FUNCTIONS };
enum { QEMU_DESCRIPTORS = 1 + QEMU_FUNCTIONS };

/* The same for all processes that one probe covers. */
struct program_identity {
    uint64_t device;
    uint64_t inode;
    uint64_t changed_ns; /* only where the device is not known */
};

/* Of the program that a process runs, be it deleted or in a container. */
bool qemu_probes_identify(uint32_t pid, struct program_identity *identity);

/* Makes a guard, and after it a perf event for each function that covers every process that runs
 * this program. The caller closes whichever it has set, also on failure. Returns zero, or errno:
 *   ESRCH    the process no longer runs it
 *   ETXTBSY  somebody other than root may write it
 *   ENOEXEC  it lacks a function
 *   ENOLINK  nothing calls a function, since the compiler has inlined it */
int qemu_probes_open(uint32_t pid, struct program_identity identity,
                     int descriptors[QEMU_DESCRIPTORS]);

struct qemu_place {
    int refusal; /* one of the last two, or zero */
    uint64_t offset;
};

/* Where the probes would go in an open program. */
void qemu_probes_locate(int program, struct qemu_place places[QEMU_FUNCTIONS]);

/* The kernel keeps a probe at its place when the file is overwritten, which it can be once nothing
 * runs it. A guard holds up whoever opens the file to write it, until it is closed. This is false
 * if the kernel would not have that, and as soon as a writer waits. */
bool qemu_probes_are_guarded(int guard);

/* Whether the capabilities in use let this thread open one. */
bool qemu_probes_are_allowed(void);
