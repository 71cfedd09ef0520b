#include "agent/privilege/qemu_probes.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <linux/magic.h>
#include <linux/perf_event.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"

enum { LONGEST_CALL = 5 };

static const char *const function_names[QEMU_FUNCTIONS] = {[QEMU_DONE] = "block_acct_done",
                                                           [QEMU_FAILED] = "block_acct_failed",
                                                           [QEMU_START] = "block_acct_start",
                                                           [QEMU_CANCELLED] =
                                                               "scsi_req_cancel_complete"};

static int open_program(uint32_t pid)
{
    SCOPED(scoped_free) char *path = text_format("/proc/%u/exe", pid);
    return open(path, O_RDONLY | O_CLOEXEC);
}

/* Each container's overlay is a device of its own, but a probe goes on the file in the image that
 * they share. */
static bool describe(int program, struct stat *status, struct program_identity *identity)
{
    struct statfs system;
    if (program < 0 || fstat(program, status) != 0 || fstatfs(program, &system) != 0)
        return false;
    *identity = (struct program_identity){.inode = status->st_ino};
    if (system.f_type == OVERLAYFS_SUPER_MAGIC)
        identity->changed_ns = status->st_ctim.tv_sec * NS_PER_SECOND + status->st_ctim.tv_nsec;
    else
        identity->device = status->st_dev;
    return true;
}

bool qemu_probes_identify(uint32_t pid, struct program_identity *identity)
{
    SCOPED(scoped_close) int program = open_program(pid);
    struct stat status;
    return describe(program, &status, identity);
}

/* Takes the functions that lie in `*code`, which the first one sets. */
static void find_in_table(Elf *file, Elf_Scn *table, Elf_Scn **code, struct qemu_place *places)
{
    GElf_Shdr header;
    if (!gelf_getshdr(table, &header) ||
        (header.sh_type != SHT_DYNSYM && header.sh_type != SHT_SYMTAB))
        return;
    Elf_Data *symbols = elf_getdata(table, NULL);
    GElf_Sym symbol;
    for (int index = 0; gelf_getsym(symbols, index, &symbol); index++) {
        const char *name = elf_strptr(file, header.sh_link, symbol.st_name);
        Elf_Scn *section = elf_getscn(file, symbol.st_shndx);
        GElf_Shdr its;
        if (symbol.st_info != GELF_ST_INFO(STB_GLOBAL, STT_FUNC) || !name ||
            (*code && section != *code) || !gelf_getshdr(section, &its) ||
            !(its.sh_flags & SHF_EXECINSTR) || symbol.st_value - its.sh_addr >= its.sh_size)
            continue;
        for (enum qemu_function function = 0; function < QEMU_FUNCTIONS; function++)
            if (strcmp(name, function_names[function]) == 0) {
                *code = section;
                places[function] =
                    (struct qemu_place){ENOLINK, its.sh_offset + symbol.st_value - its.sh_addr};
            }
    }
}

/* How far from its start a direct call or jump goes. Zero for other bytes. */
static int64_t distance_of_call(const uint8_t *code)
{
    int32_t operand;
#ifdef __aarch64__
    memcpy(&operand, code, sizeof operand);
    return (operand & 0x7c000000) == 0x14000000 ? (int32_t)((uint32_t)operand << 6) >> 4 : 0;
#else
    memcpy(&operand, code + 1, sizeof operand);
    return *code == 0xe8 || *code == 0xe9 ? (int64_t)operand + LONGEST_CALL : 0;
#endif
}

/* A build with link-time optimization may export a function that all its callers have inlined. */
static void find_calls(Elf_Scn *section, struct qemu_place *places)
{
    GElf_Shdr header;
    const Elf_Data *code = elf_rawdata(section, NULL);
    if (!code || !code->d_buf || !gelf_getshdr(section, &header))
        return;
    for (size_t at = 0; at + LONGEST_CALL <= code->d_size; at++) {
        int64_t distance = distance_of_call((const uint8_t *)code->d_buf + at);
        for (struct qemu_place *place = places; distance && place < places + QEMU_FUNCTIONS;
             place++)
            if (place->refusal == ENOLINK && place->offset == header.sh_offset + at + distance)
                place->refusal = 0;
    }
}

void qemu_probes_locate(int program, struct qemu_place places[QEMU_FUNCTIONS])
{
    for (enum qemu_function function = 0; function < QEMU_FUNCTIONS; function++)
        places[function] = (struct qemu_place){.refusal = ENOEXEC};
    elf_version(EV_CURRENT);
    Elf *file = elf_begin(program, ELF_C_READ, NULL);
    Elf_Scn *code = NULL;
    for (Elf_Scn *table = NULL; (table = elf_nextscn(file, table));)
        find_in_table(file, table, &code, places);
    find_calls(code, places);
    elf_end(file);
}

/* An event needs a CPU, but its BPF program runs on all. */
static int open_uprobe(const char *path, uint64_t offset)
{
    SCOPED(scoped_free) char *type = file_text(UPROBE_TYPE_PATH);
    if (!type)
        return -1;
    struct perf_event_attr attribute = {.size = sizeof attribute,
                                        .type = strtoul(type, NULL, 10),
                                        .disabled = 1,
                                        .uprobe_path = (uintptr_t)path,
                                        .probe_offset = offset};
    return (int)syscall(SYS_perf_event_open, &attribute, -1, 0, -1, PERF_FLAG_FD_CLOEXEC);
}

/* Returns errno, or zero. Any user may run a guest, so only root's files are parsed with these
 * privileges. */
static int check(int program, struct program_identity identity)
{
    struct stat status;
    struct program_identity found;
    if (!describe(program, &status, &found) || memcmp(&found, &identity, sizeof found) != 0)
        return ESRCH;
    bool is_roots = status.st_uid == 0 && !(status.st_mode & S_IWOTH) &&
                    (status.st_gid == 0 || !(status.st_mode & S_IWGRP));
    return is_roots ? 0 : ETXTBSY;
}

int qemu_probes_open(uint32_t pid, struct program_identity identity,
                     int descriptors[QEMU_DESCRIPTORS])
{
    int program = descriptors[0] = open_program(pid);
    int code = check(program, identity);
    if (code)
        return code;
    /* The guard is a lease. A writer sends its holder a signal, so that is one which is ignored. */
    if (fcntl(program, F_SETSIG, SIGURG) == 0)
        fcntl(program, F_SETLEASE, F_RDLCK);
    struct qemu_place places[QEMU_FUNCTIONS];
    qemu_probes_locate(program, places);
    SCOPED(scoped_free) char *path = text_format("/proc/self/fd/%d", program);
    for (enum qemu_function function = 0; function < QEMU_FUNCTIONS; function++) {
        if (places[function].refusal)
            return function == QEMU_CANCELLED ? 0 : places[function].refusal;
        descriptors[1 + function] = open_uprobe(path, places[function].offset);
        if (descriptors[1 + function] < 0)
            return errno;
    }
    return 0;
}

bool qemu_probes_are_guarded(int guard)
{
    return guard >= 0 && fcntl(guard, F_GETLEASE) == F_RDLCK;
}

/* The kernel checks the caller before it misses the path. */
bool qemu_probes_are_allowed(void)
{
    SCOPED(scoped_close) int event = open_uprobe(NULL, 0);
    return errno != EACCES && errno != EPERM;
}
