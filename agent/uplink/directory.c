#include "agent/uplink/directory.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/file.h"
#include "common/base/text.h"

struct directory {
    struct disk disk;
    char *path;
    DIR *stream; /* its descriptor holds the lock, which so ends with the process */
};

static int descriptor_of(struct disk *disk)
{
    return dirfd(((struct directory *)disk)->stream);
}

static bool fail(struct disk *disk, const char *verb, const char *name, struct error *error)
{
    return FAIL_ERRNO(error, "cannot %s %s/%s", verb, ((struct directory *)disk)->path, name);
}

static int open_file(struct disk *disk, const char *name, int flags)
{
    return openat(descriptor_of(disk), name, flags | O_CLOEXEC | O_NOFOLLOW, 0600);
}

static bool list_files(struct disk *disk, struct disk_file **files, struct error *error)
{
    DIR *stream = ((struct directory *)disk)->stream;
    rewinddir(stream);
    for (;;) {
        errno = 0;
        const struct dirent *entry = readdir(stream);
        if (!entry)
            return !errno || fail(disk, "list", "", error);
        struct stat status;
        if (fstatat(dirfd(stream), entry->d_name, &status, AT_SYMLINK_NOFOLLOW) != 0)
            return fail(disk, "inspect", entry->d_name, error);
        struct disk_file file = {.size = status.st_size};
        snprintf(file.name, sizeof file.name, "%s", entry->d_name);
        if (S_ISREG(status.st_mode))
            arrput(*files, file);
    }
}

static bool read_file(struct disk *disk, const char *name, size_t limit, uint8_t **buffer,
                      struct error *error)
{
    SCOPED(scoped_close) int file = open_file(disk, name, O_RDONLY);
    if (file < 0)
        return fail(disk, "open", name, error);
    array_reset(*buffer);
    for (;;) {
        uint8_t chunk[65536];
        size_t room = MIN(sizeof chunk, limit - arrlenu(*buffer));
        ssize_t size = TEMP_FAILURE_RETRY(read(file, chunk, room));
        if (size <= 0)
            return size == 0 || fail(disk, "read", name, error);
        buffer_append(buffer, chunk, size);
    }
}

static bool append_file(struct disk *disk, const char *name, struct bytes bytes,
                        struct error *error)
{
    SCOPED(scoped_close) int file = open_file(disk, name, O_WRONLY | O_CREAT | O_APPEND);
    return (file >= 0 && file_write_all(file, bytes)) || fail(disk, "write", name, error);
}

static bool sync_file(struct disk *disk, const char *name, struct error *error)
{
    SCOPED(scoped_close) int file = open_file(disk, name, O_WRONLY);
    return (file >= 0 && fdatasync(file) == 0 && fsync(descriptor_of(disk)) == 0) ||
           fail(disk, "write", name, error);
}

static bool replace_file(struct disk *disk, const char *name, struct bytes bytes,
                         struct error *error)
{
    int folder = descriptor_of(disk);
    SCOPED(scoped_free) char *draft = text_format("%s.new", name);
    SCOPED(scoped_close) int file = open_file(disk, draft, O_WRONLY | O_CREAT | O_TRUNC);
    if (file >= 0 && file_write_all(file, bytes) && fdatasync(file) == 0 &&
        renameat(folder, draft, folder, name) == 0 && fsync(folder) == 0)
        return true;
    fail(disk, "write", name, error);
    unlinkat(folder, draft, 0);
    return false;
}

static bool remove_file(struct disk *disk, const char *name, struct error *error)
{
    return unlinkat(descriptor_of(disk), name, 0) == 0 || errno == ENOENT ||
           fail(disk, "remove", name, error);
}

static bool take(struct directory *directory, struct error *error)
{
    const char *path = directory->path;
    if (!file_make_directory(path, 0700, error))
        return FAIL_CONTEXT(error, "spool");
    directory->stream = opendir(path);
    if (!directory->stream || (access(path, W_OK | X_OK) != 0))
        return FAIL_ERRNO(error, "cannot use %s as the spool", path);
    if (flock(dirfd(directory->stream), LOCK_EX | LOCK_NB) == 0)
        return true;
    if (errno == EWOULDBLOCK)
        return FAIL(error, "another agent is using the spool %s; give each its own --spool", path);
    return FAIL_ERRNO(error, "cannot lock the spool %s", path);
}

struct disk *directory_open(const char *path, struct error *error)
{
    struct directory *directory = NEW(struct directory);
    directory->disk =
        (struct disk){list_files, read_file, append_file, sync_file, replace_file, remove_file};
    directory->path = text_copy(path);
    if (take(directory, error))
        return &directory->disk;
    directory_close(&directory->disk);
    return NULL;
}

bool directory_is_taken(const char *path)
{
    SCOPED(scoped_close) int folder = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    return folder >= 0 && flock(folder, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
}

void directory_close(struct disk *disk)
{
    struct directory *directory = (struct directory *)disk;
    if (!directory)
        return;
    if (directory->stream)
        closedir(directory->stream);
    free(directory->path);
    free(directory);
}
