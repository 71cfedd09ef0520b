#include "tests/sim/spool_disk.h"

#include <errno.h>
#include <stdio.h>
#include <sys/param.h>

static struct machine *machine_of(struct disk *disk)
{
    return ((struct spool_disk *)disk)->machine;
}

static bool fail(int code, const char *name, struct error *error)
{
    errno = code;
    return FAIL_ERRNO(error, "%s", name);
}

static bool list_files(struct disk *disk, struct disk_file **files, struct error *error)
{
    (void)error;
    array_each(file, machine_of(disk)->files) {
        struct disk_file listed = {.size = arrlenu((*file)->content)};
        snprintf(listed.name, sizeof listed.name, "%s", (*file)->name);
        if ((*file)->linked)
            arrins(*files, 0, listed);
    }
    return true;
}

static bool read_file(struct disk *disk, const char *name, size_t limit, uint8_t **buffer,
                      struct error *error)
{
    const struct file *file = machine_file(machine_of(disk), name, false);
    if (!file)
        return fail(ENOENT, name, error);
    array_reset(*buffer);
    buffer_append(buffer, file->content, MIN(limit, arrlenu(file->content)));
    return true;
}

static bool append_file(struct disk *disk, const char *name, struct bytes bytes,
                        struct error *error)
{
    struct machine *machine = machine_of(disk);
    struct file *file = machine_file(machine, name, true);
    return (file && machine_write(machine, file, arrlenu(file->content), bytes)) ||
           fail(ENOSPC, name, error);
}

static bool sync_file(struct disk *disk, const char *name, struct error *error)
{
    struct machine *machine = machine_of(disk);
    struct file *file = machine_file(machine, name, false);
    return (file && machine_sync(machine, file) && machine_sync_folder(machine)) ||
           fail(file ? ENOSPC : ENOENT, name, error);
}

static bool replace_file(struct disk *disk, const char *name, struct bytes bytes,
                         struct error *error)
{
    struct machine *machine = machine_of(disk);
    struct file *draft = machine_file(machine, "draft", true);
    if (draft && machine_truncate(machine, draft, 0) && machine_write(machine, draft, 0, bytes) &&
        machine_sync(machine, draft) && machine_rename(machine, draft, name))
        return machine_sync_folder(machine) || fail(ENOSPC, name, error);
    if (draft)
        machine_unlink(machine, draft);
    return fail(ENOSPC, name, error);
}

static bool remove_file(struct disk *disk, const char *name, struct error *error)
{
    struct file *file = machine_file(machine_of(disk), name, false);
    return !file || machine_unlink(machine_of(disk), file) || fail(EIO, name, error);
}

struct spool_disk spool_disk_on(struct machine *machine)
{
    return (struct spool_disk){
        {list_files, read_file, append_file, sync_file, replace_file, remove_file}, machine};
}
