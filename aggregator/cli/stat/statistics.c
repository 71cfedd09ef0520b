/* KVM's own statistics, which kvm_stat reads with -d. debugfs has a folder for each VM, with a file
 * for each statistic. They go with their VM, so what it did since the last reading is then lost. */
#include "aggregator/cli/stat/counts.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/clock.h"
#include "common/base/file.h"

#define FOLDER "/sys/kernel/debug/kvm"

static void close_folder(DIR **folder)
{
    if (*folder)
        closedir(*folder);
}

/* Nanoseconds would dwarf the counts, so kvm_stat leaves these out. */
static bool is_time(const char *name)
{
    return strcmp(name, "halt_poll_fail_ns") == 0 || strcmp(name, "halt_poll_success_ns") == 0 ||
           strcmp(name, "halt_wait_ns") == 0;
}

/* The top folder has the same files as each VM's. Writing resets a count, and gauges refuse it. */
static bool list_fields(struct statistics *statistics, struct error *error)
{
    SCOPED(close_folder) DIR *folder = opendir(FOLDER);
    if (!folder)
        return FAIL_ERRNO(error, "-d needs root, and debugfs mounted, to read " FOLDER);
    for (const struct dirent *entry; (entry = readdir(folder));) {
        struct stat status;
        if (fstatat(dirfd(folder), entry->d_name, &status, 0) != 0 || !S_ISREG(status.st_mode) ||
            is_time(entry->d_name))
            continue;
        SCOPED(scoped_free) char *text = file_text(FOLDER "/%s", entry->d_name);
        if (!text)
            return FAIL_ERRNO(error, "-d cannot read " FOLDER "/%s%s", entry->d_name,
                              errno == EPERM ? ", which a locked-down kernel hides" : "");
        intern_table_add_text(&statistics->fields, entry->d_name);
        arrput(statistics->is_gauge, !(status.st_mode & S_IWUSR));
    }
    return true;
}

struct statistics *statistics_open(struct error *error)
{
    struct statistics *statistics = NEW(struct statistics);
    if (!list_fields(statistics, error)) {
        statistics_close(statistics);
        return NULL;
    }
    statistics_read(statistics);
    return statistics;
}

static void vm_clear(struct vm_statistics *vm)
{
    arrfree(vm->values);
    arrfree(vm->changes);
}

static void free_vms(struct vm_statistics *vms)
{
    array_each(vm, vms)
        vm_clear(vm);
    arrfree(vms);
}

void statistics_close(struct statistics *statistics)
{
    if (!statistics)
        return;
    intern_table_clear(&statistics->fields);
    arrfree(statistics->is_gauge);
    free_vms(statistics->vms);
    free(statistics);
}

/* A folder is called TID-DESCRIPTOR, after the thread that made the VM. */
static uint32_t process_of(const char *folder)
{
    static const char label[] = "\nTgid:";
    uint32_t tid = strtoul(folder, NULL, 10);
    SCOPED(scoped_free) char *status = file_text("/proc/%u/status", tid);
    const char *line = status ? strstr(status, label) : NULL;
    return line ? strtoul(line + strlen(label), NULL, 10) : tid;
}

static const struct vm_statistics *find_vm(const struct statistics *statistics, uint64_t inode)
{
    array_each(vm, statistics->vms)
        if (vm->inode == inode)
            return vm;
    return NULL;
}

/* Fails if the VM ends meanwhile. All that a new one has counted is a change. */
static bool read_vm(const struct statistics *statistics, const struct dirent *entry,
                    struct vm_statistics *vm)
{
    const struct vm_statistics *before = find_vm(statistics, entry->d_ino);
    *vm = (struct vm_statistics){.inode = entry->d_ino,
                                 .pid = before ? before->pid : process_of(entry->d_name)};
    for (uint32_t field = 0; field < intern_table_size(&statistics->fields); field++) {
        const char *name = intern_table_key(&statistics->fields, field);
        SCOPED(scoped_free) char *text = file_text(FOLDER "/%s/%s", entry->d_name, name);
        if (!text)
            return false;
        uint64_t value = strtoull(text, NULL, 10);
        arrput(vm->values, value);
        arrput(vm->changes, value - (before ? before->values[field] : 0));
    }
    return true;
}

void statistics_read(struct statistics *statistics)
{
    uint64_t now_ns = clock_monotonic_ns();
    statistics->duration_ns = now_ns - statistics->read_ns;
    statistics->read_ns = now_ns;
    struct vm_statistics *vms = NULL;
    SCOPED(close_folder) DIR *folder = opendir(FOLDER);
    for (const struct dirent *entry; folder && (entry = readdir(folder));) {
        if (entry->d_type != DT_DIR || entry->d_name[0] == '.')
            continue;
        struct vm_statistics vm;
        if (read_vm(statistics, entry, &vm))
            arrput(vms, vm);
        else
            vm_clear(&vm);
    }
    free_vms(statistics->vms);
    statistics->vms = vms;
}

bool statistics_has(const struct statistics *statistics, const char *field)
{
    return statistics && intern_table_has_text(&statistics->fields, field);
}
