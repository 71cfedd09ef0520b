#include "tests/unit/memory_disk.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

static struct memory_file *find(struct memory_disk *disk, const char *name, bool create)
{
    array_each(file, disk->files)
        if (strcmp(file->name, name) == 0)
            return file;
    if (!create)
        return NULL;
    struct memory_file file = {0};
    snprintf(file.name, sizeof file.name, "%s", name);
    arrput(disk->files, file);
    return &arrlast(disk->files);
}

static bool is_dead(struct memory_disk *disk)
{
    if (disk->changes_left <= 0)
        return disk->changes_left == 0;
    disk->changes_left--;
    return false;
}

static bool fail(int code, const char *name, struct error *error)
{
    errno = code;
    return FAIL_ERRNO(error, "%s", name);
}

static size_t room(const struct memory_disk *disk)
{
    return disk->capacity_bytes - MIN(disk->capacity_bytes, memory_disk_bytes(disk));
}

static bool list_files(struct disk *base, struct disk_file **files, struct error *error)
{
    (void)error;
    array_each(file, ((struct memory_disk *)base)->files) {
        struct disk_file listed = {.size = arrlenu(file->content)};
        snprintf(listed.name, sizeof listed.name, "%s", file->name);
        arrins(*files, 0, listed);
    }
    return true;
}

static bool read_file(struct disk *base, const char *name, size_t limit, uint8_t **buffer,
                      struct error *error)
{
    struct memory_disk *disk = (struct memory_disk *)base;
    const struct memory_file *file = find(disk, name, false);
    if (!file || disk->read_errno)
        return fail(file ? disk->read_errno : ENOENT, name, error);
    array_reset(*buffer);
    buffer_append(buffer, file->content, MIN(limit, arrlenu(file->content)));
    return true;
}

static bool append_file(struct disk *base, const char *name, struct bytes bytes,
                        struct error *error)
{
    struct memory_disk *disk = (struct memory_disk *)base;
    if (is_dead(disk))
        return true;
    size_t size = MIN(bytes.size, room(disk));
    buffer_append(&find(disk, name, true)->content, bytes.data, size);
    return size == bytes.size || fail(ENOSPC, name, error);
}

static bool sync_file(struct disk *base, const char *name, struct error *error)
{
    return find((struct memory_disk *)base, name, false) || fail(ENOENT, name, error);
}

static bool replace_file(struct disk *base, const char *name, struct bytes bytes,
                         struct error *error)
{
    struct memory_disk *disk = (struct memory_disk *)base;
    if (is_dead(disk))
        return true;
    if (bytes.size > room(disk))
        return fail(ENOSPC, name, error);
    struct memory_file *file = find(disk, name, true);
    array_reset(file->content);
    buffer_append(&file->content, bytes.data, bytes.size);
    return true;
}

static bool remove_file(struct disk *base, const char *name, struct error *error)
{
    (void)error;
    struct memory_disk *disk = (struct memory_disk *)base;
    struct memory_file *file = find(disk, name, false);
    if (file && !is_dead(disk)) {
        arrfree(file->content);
        arrdel(disk->files, file - disk->files);
    }
    return true;
}

struct memory_disk memory_disk_empty(void)
{
    return (struct memory_disk){
        .disk = {list_files, read_file, append_file, sync_file, replace_file, remove_file},
        .capacity_bytes = SIZE_MAX,
        .changes_left = -1,
    };
}

size_t memory_disk_bytes(const struct memory_disk *disk)
{
    size_t bytes = 0;
    array_each(file, disk->files)
        bytes += arrlenu(file->content);
    return bytes;
}

void memory_disk_clear(struct memory_disk *disk)
{
    array_each(file, disk->files)
        arrfree(file->content);
    arrfree(disk->files);
}
