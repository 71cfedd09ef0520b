/* The disk probe set. agent/bpf/disk.bpf.c is its kernel side.
 *
 * A probe is on a program's file, and so covers every process that runs it, from its start. At each
 * boundary, the programs of new guests are probed unless they are already. One that no guest has
 * run for a while is let go, so that the file that an upgrade has deleted can be freed. So is one
 * that somebody is about to overwrite.
 *
 * A guest whose program cannot be probed gets a row with the reason. So does, for one interval, a
 * guest that ran before its program was probed. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "agent/capture/bpf/extension.h"
#include "agent/capture/bpf/requests.h"
#include "agent/privilege/privileged_helper.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"

#include "agent/bpf/disk.skel.h"

#define IDLE_NS (600 * NS_PER_SECOND)

struct program {
    struct program_identity identity;
    struct bpf_link *links[QEMU_FUNCTIONS];
    int guard;
    int refusal;        /* errno, or zero if it is probed */
    uint64_t probed_ns; /* the boundary at which that was tried */
    uint64_t used_ns;
};

struct disk {
    struct disk_bpf *skeleton;
    struct request_probes requests;
    struct program *programs;
    /* The process keys of the guests whose program is known, and the identity of each. */
    struct intern_table processes;
    struct program_identity *identities;
};

static void detach(struct program *program)
{
    for (size_t function = 0; function < QEMU_FUNCTIONS; function++) {
        bpf_link__destroy(program->links[function]);
        program->links[function] = NULL;
    }
    scoped_close(&program->guard);
    program->guard = -1;
}

static void close_disk(void *state)
{
    struct disk *disk = state;
    array_each(program, disk->programs)
        detach(program);
    arrfree(disk->programs);
    intern_table_clear(&disk->processes);
    arrfree(disk->identities);
    request_probes_clear(&disk->requests);
    free(disk);
}

static void *open_disk(const struct capture_context *context, struct error *error)
{
    if (access(UPROBE_TYPE_PATH, F_OK) != 0) {
        error_set(error, "the kernel has no uprobes");
        return NULL;
    }
    struct disk_bpf *skeleton = disk_bpf__open();
    if (!programs_are_open(skeleton, error))
        return NULL;
    struct disk *disk = NEW(struct disk);
    disk->skeleton = skeleton;
    disk->requests =
        (struct request_probes){context, EVENT_DISK, .programs = PROGRAMS_OF(skeleton)};
    if (request_probes_load(&disk->requests, error))
        return disk;
    close_disk(disk);
    return NULL;
}

/* Returns errno, or zero. Whatever ends a request comes before what begins one. */
static int attach(const struct disk *disk, struct program *program, uint32_t pid)
{
    const struct bpf_program *probes[QEMU_FUNCTIONS] = {
        [QEMU_DONE] = disk->skeleton->progs.disk_ends,
        [QEMU_FAILED] = disk->skeleton->progs.disk_fails,
        [QEMU_CANCELLED] = disk->skeleton->progs.disk_cancels,
        [QEMU_START] = disk->skeleton->progs.disk_begins};
    int descriptors[QEMU_DESCRIPTORS];
    int code = privileged_helper_open_probes(pid, program->identity, descriptors);
    program->guard = descriptors[0];
    for (size_t function = QEMU_FUNCTIONS; function--;) {
        int event = descriptors[1 + function];
        if (event >= 0 && !code)
            program->links[function] = bpf_program__attach_perf_event(probes[function], event);
        if (event >= 0 && !program->links[function]) {
            code = code ?: errno;
            close(event);
        }
    }
    if (code)
        detach(program);
    return code;
}

/* Returns NULL if the process has ended. */
static struct program *program_of(struct disk *disk, struct program_identity identity, uint32_t pid,
                                  uint64_t now_ns)
{
    array_each(program, disk->programs)
        if (memcmp(&program->identity, &identity, sizeof identity) == 0)
            return program;
    struct program program = {identity, .guard = -1, .probed_ns = now_ns};
    program.refusal = attach(disk, &program, pid);
    if (program.refusal == ESRCH)
        return NULL;
    if (program.refusal && program.refusal != ENOEXEC && program.refusal != ENOLINK &&
        program.refusal != ETXTBSY)
        log_warning("cannot probe the VMM of guest %u, whose disks are therefore not measured: %s",
                    pid, strerrordesc_np(program.refusal));
    arrput(disk->programs, program);
    return &arrlast(disk->programs);
}

/* Why the guest was not measured in all of the interval that has just ended, or NULL. */
static const char *excuse_of(const struct guest *guest, const struct program *program,
                             uint64_t now_ns)
{
    const Wire__Setup *setup = guest->facts.setup;
    if (!program)
        return "VMM out of sight";
    if (program->refusal == ENOEXEC)
        return setup && strcmp(setup->vmm, "qemu") == 0 ? "QEMU without symbols" : "not QEMU";
    if (program->refusal == ENOLINK)
        return "QEMU with inlined accounting";
    if (program->refusal)
        return program->refusal == ETXTBSY ? "VMM not owned by root" : "probe refused";
    return program->probed_ns == now_ns ? "not yet probed" : NULL;
}

static void follow_guests(struct disk *disk, struct boundary boundary)
{
    uint64_t now_ns = boundary.now_ns;
    SCOPED(intern_table_clear) struct intern_table former = disk->processes;
    SCOPED(scoped_array) struct program_identity *former_identities = disk->identities;
    disk->processes = (struct intern_table){0};
    disk->identities = NULL;
    SCOPED(scoped_array)
    const struct guest **guests = guests_current(disk->requests.context->guests);
    array_each(guest, guests) {
        uint64_t key = guest_key((*guest)->process);
        uint32_t number = intern_table_find(&former, &key, sizeof key);
        struct program_identity identity;
        struct program *program = NULL;
        if (number != INTERN_TABLE_MISSING)
            identity = former_identities[number];
        if (number != INTERN_TABLE_MISSING ||
            ((*guest)->in_proc &&
             privileged_helper_identify_program((*guest)->facts.pid, &identity))) {
            intern_table_add(&disk->processes, &key, sizeof key);
            arrput(disk->identities, identity);
            program = program_of(disk, identity, (*guest)->facts.pid, now_ns);
        }
        if (program)
            program->used_ns = now_ns;
        const char *reason = excuse_of(*guest, program, now_ns);
        if (reason)
            request_probes_excuse(&disk->requests, *guest, reason, boundary.length_ns);
    }
}

static void collect_disk(void *state, struct vcpus *vcpus, struct boundary boundary)
{
    struct disk *disk = state;
    request_probes_collect(&disk->requests, vcpus, boundary);
    follow_guests(disk, boundary);
    for (size_t index = arrlenu(disk->programs); index--;) {
        struct program *program = &disk->programs[index];
        uint64_t idle_ns = boundary.now_ns - program->used_ns;
        if (idle_ns && (idle_ns > IDLE_NS || !qemu_probes_are_guarded(program->guard))) {
            detach(program);
            arrdelswap(disk->programs, index);
        }
    }
}

const struct extension disk_extension = {PROBES_DISK, open_disk, collect_disk, close_disk};
