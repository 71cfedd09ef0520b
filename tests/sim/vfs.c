#include "tests/sim/vfs.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

struct handle {
    sqlite3_file base;
    struct vfs *vfs;
    struct file *file;
    bool is_new_journal; /* its first sync is also one of the folder */
    bool is_read_only;
    int lock;
    bool is_mapped;
    unsigned shared_slots;
    unsigned exclusive_slots;
};

static struct handle *handle_of(sqlite3_file *base)
{
    return (struct handle *)base;
}

static int close_file(sqlite3_file *base)
{
    struct handle *handle = handle_of(base);
    for (size_t index = 0; index < arrlenu(handle->vfs->handles); index++)
        if (handle->vfs->handles[index] == handle)
            arrdel(handle->vfs->handles, index);
    return SQLITE_OK;
}

static int read_file(sqlite3_file *base, void *buffer, int size, sqlite3_int64 offset)
{
    const uint8_t *content = handle_of(base)->file->content;
    sqlite3_int64 there = MIN(MAX(arrlen(content) - offset, 0), size);
    if (there)
        memcpy(buffer, content + offset, there);
    memset((uint8_t *)buffer + there, 0, size - there);
    return there == size ? SQLITE_OK : SQLITE_IOERR_SHORT_READ;
}

static int write_file(sqlite3_file *base, const void *data, int size, sqlite3_int64 offset)
{
    struct handle *handle = handle_of(base);
    return machine_write(handle->vfs->machine, handle->file, offset, (struct bytes){data, size})
               ? SQLITE_OK
               : SQLITE_FULL;
}

static int truncate_file(sqlite3_file *base, sqlite3_int64 size)
{
    struct handle *handle = handle_of(base);
    return machine_truncate(handle->vfs->machine, handle->file, size) ? SQLITE_OK
                                                                      : SQLITE_IOERR_TRUNCATE;
}

static int sync_file(sqlite3_file *base, int flags)
{
    (void)flags;
    struct handle *handle = handle_of(base);
    if (!machine_sync(handle->vfs->machine, handle->file) ||
        (handle->is_new_journal && !machine_sync_folder(handle->vfs->machine)))
        return SQLITE_IOERR_FSYNC;
    handle->is_new_journal = false;
    return SQLITE_OK;
}

static int tell_size(sqlite3_file *base, sqlite3_int64 *size)
{
    *size = arrlen(handle_of(base)->file->content);
    return SQLITE_OK;
}

static int strongest_other_lock(const struct handle *handle)
{
    int strongest = SQLITE_LOCK_NONE;
    array_each(other, handle->vfs->handles)
        if (*other != handle)
            strongest = MAX(strongest, (*other)->lock);
    return strongest;
}

static int lock_file(sqlite3_file *base, int level)
{
    int tolerated = level == SQLITE_LOCK_SHARED     ? SQLITE_LOCK_RESERVED
                    : level == SQLITE_LOCK_RESERVED ? SQLITE_LOCK_SHARED
                                                    : SQLITE_LOCK_NONE;
    struct handle *handle = handle_of(base);
    if (handle->is_read_only && level > SQLITE_LOCK_SHARED)
        return SQLITE_IOERR_LOCK;
    if (strongest_other_lock(handle) > tolerated)
        return SQLITE_BUSY;
    handle->lock = MAX(handle->lock, level);
    return SQLITE_OK;
}

static int unlock_file(sqlite3_file *base, int level)
{
    handle_of(base)->lock = MIN(handle_of(base)->lock, level);
    return SQLITE_OK;
}

static int check_reserved(sqlite3_file *base, int *reserved)
{
    *reserved =
        MAX(handle_of(base)->lock, strongest_other_lock(handle_of(base))) >= SQLITE_LOCK_RESERVED;
    return SQLITE_OK;
}

static int control_file(sqlite3_file *base, int operation, void *argument)
{
    (void)base, (void)operation, (void)argument;
    return SQLITE_NOTFOUND;
}

static int tell_sector_size(sqlite3_file *base)
{
    (void)base;
    return 4096;
}

static int tell_characteristics(sqlite3_file *base)
{
    (void)base;
    return SQLITE_IOCAP_POWERSAFE_OVERWRITE;
}

static int map_region(sqlite3_file *base, int index, int size, int extend, void volatile **region)
{
    struct vfs *vfs = handle_of(base)->vfs;
    handle_of(base)->is_mapped = true;
    while (extend && arrlen(vfs->regions) <= index)
        arrput(vfs->regions, memory_zeroed(size, 1));
    *region = index < arrlen(vfs->regions) ? vfs->regions[index] : NULL;
    return SQLITE_OK;
}

static int lock_slots(sqlite3_file *base, int first, int count, int flags)
{
    struct handle *handle = handle_of(base);
    unsigned slots = ((1U << count) - 1) << first;
    bool exclusive = flags & SQLITE_SHM_EXCLUSIVE;
    if (flags & SQLITE_SHM_UNLOCK) {
        handle->shared_slots &= ~slots;
        handle->exclusive_slots &= ~slots;
        return SQLITE_OK;
    }
    array_each(other, handle->vfs->handles)
        if (*other != handle &&
            (slots & ((*other)->exclusive_slots | (exclusive ? (*other)->shared_slots : 0))))
            return SQLITE_BUSY;
    *(exclusive ? &handle->exclusive_slots : &handle->shared_slots) |= slots;
    return SQLITE_OK;
}

static void order_memory(sqlite3_file *base)
{
    (void)base;
}

static int unmap_regions(sqlite3_file *base, int remove)
{
    (void)remove;
    struct handle *handle = handle_of(base);
    handle->is_mapped = false;
    handle->shared_slots = handle->exclusive_slots = 0;
    array_each(other, handle->vfs->handles)
        if ((*other)->is_mapped)
            return SQLITE_OK;
    array_each(region, handle->vfs->regions)
        free(*region);
    arrfree(handle->vfs->regions);
    return SQLITE_OK;
}

static struct machine *machine_of(sqlite3_vfs *base)
{
    return ((struct vfs *)base)->machine;
}

static int open_file(sqlite3_vfs *base, const char *path, sqlite3_file *opened, int flags,
                     int *granted)
{
    static const sqlite3_io_methods methods = {2,
                                               close_file,
                                               read_file,
                                               write_file,
                                               truncate_file,
                                               sync_file,
                                               tell_size,
                                               lock_file,
                                               unlock_file,
                                               check_reserved,
                                               control_file,
                                               tell_sector_size,
                                               tell_characteristics,
                                               map_region,
                                               lock_slots,
                                               order_memory,
                                               .xShmUnmap = unmap_regions};
    struct vfs *vfs = (struct vfs *)base;
    struct handle *handle = handle_of(opened);
    bool create = flags & SQLITE_OPEN_CREATE;
    *handle = (struct handle){
        .vfs = vfs,
        .file = machine_file(vfs->machine, path ? basename(path) : "temporary", create),
        .is_read_only = flags & SQLITE_OPEN_READONLY,
        .is_new_journal = create && (flags & (SQLITE_OPEN_MAIN_JOURNAL | SQLITE_OPEN_WAL))};
    if (!handle->file)
        return SQLITE_CANTOPEN;
    if (!path)
        handle->file->linked = false;
    if (flags & SQLITE_OPEN_MAIN_DB)
        arrput(vfs->handles, handle);
    if (granted)
        *granted = flags;
    opened->pMethods = &methods;
    return SQLITE_OK;
}

static int delete_file(sqlite3_vfs *base, const char *path, int durably)
{
    struct machine *machine = machine_of(base);
    struct file *file = machine_file(machine, basename(path), false);
    if (!file)
        return SQLITE_IOERR_DELETE_NOENT;
    return machine_unlink(machine, file) && (!durably || machine_sync_folder(machine))
               ? SQLITE_OK
               : SQLITE_IOERR_DELETE;
}

static int find_file(sqlite3_vfs *base, const char *path, int flags, int *found)
{
    const struct file *file = machine_file(machine_of(base), basename(path), false);
    *found = file && (flags != SQLITE_ACCESS_EXISTS || arrlen(file->content));
    return SQLITE_OK;
}

static int resolve_path(sqlite3_vfs *base, const char *path, int size, char *full)
{
    (void)base;
    snprintf(full, size, "%s", path);
    return SQLITE_OK;
}

static int draw_bytes(sqlite3_vfs *base, int size, char *bytes)
{
    for (int index = 0; index < size; index++)
        bytes[index] = (char)chance_below(machine_of(base)->chance, 256);
    return size;
}

static int pass_time(sqlite3_vfs *base, int microseconds)
{
    (void)base;
    return microseconds;
}

void vfs_install(struct vfs *vfs, struct machine *machine)
{
    *vfs = (struct vfs){.base = {.iVersion = 1,
                                 .szOsFile = sizeof(struct handle),
                                 .mxPathname = 512,
                                 .zName = "simulated",
                                 .xOpen = open_file,
                                 .xDelete = delete_file,
                                 .xAccess = find_file,
                                 .xFullPathname = resolve_path,
                                 .xRandomness = draw_bytes,
                                 .xSleep = pass_time},
                        .machine = machine};
    sqlite3_vfs_register(&vfs->base, true);
    sqlite3_randomness(0, NULL); /* forgets the last seed */
}

void vfs_clear(struct vfs *vfs)
{
    sqlite3_vfs_unregister(&vfs->base);
    arrfree(vfs->handles);
}
