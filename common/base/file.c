#include "common/base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/base/text.h"

enum { TEXT_LIMIT = 4 << 20 };

static bool read_to_end(int descriptor, const char *name, size_t limit, uint8_t **buffer,
                        struct error *error)
{
    array_reset(*buffer);
    for (;;) {
        uint8_t chunk[16384];
        ssize_t size = TEMP_FAILURE_RETRY(read(descriptor, chunk, sizeof chunk));
        if (size < 0)
            return FAIL_ERRNO(error, "cannot read %s", name);
        if (size == 0)
            break;
        if (arrlenu(*buffer) + size > limit)
            return FAIL(error, "%s is larger than the limit of %zu bytes", name, limit);
        buffer_append(buffer, chunk, size);
    }
    arrput(*buffer, 0);
    (void)arrpop(*buffer);
    return true;
}

bool file_read(const char *path, size_t limit, uint8_t **buffer, struct error *error)
{
    SCOPED(scoped_close) int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    return descriptor < 0 ? FAIL_ERRNO(error, "cannot open %s", path)
                          : read_to_end(descriptor, path, limit, buffer, error);
}

bool file_read_input(size_t limit, uint8_t **buffer, struct error *error)
{
    return read_to_end(STDIN_FILENO, "standard input", limit, buffer, error);
}

char *file_text(const char *path_format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, path_format);
    vsnprintf(path, sizeof path, path_format, arguments);
    va_end(arguments);

    SCOPED(scoped_array) uint8_t *content = NULL;
    struct error error;
    if (!file_read(path, TEXT_LIMIT, &content, &error)) {
        errno = error.code ? error.code : EFBIG;
        return NULL;
    }
    if (arrlen(content) > 0 && arrlast(content) == '\n')
        arrlast(content) = 0;
    return text_copy((char *)content);
}

bool file_write_all(int descriptor, struct bytes bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t size = TEMP_FAILURE_RETRY(write(descriptor, bytes.data + done, bytes.size - done));
        if (size < 0)
            return false;
        done += size;
    }
    return true;
}

bool file_publish(const char *path, struct bytes content, unsigned mode, bool replace,
                  struct error *error)
{
    SCOPED(scoped_free) char *temporary = text_format("%s.XXXXXX", path);
    SCOPED(scoped_close) int descriptor = mkostemp(temporary, O_CLOEXEC);
    if (descriptor < 0)
        return FAIL_ERRNO(error, "cannot create %s", path);
    bool done = file_write_all(descriptor, content) && fchmod(descriptor, mode) == 0 &&
                fsync(descriptor) == 0 && (replace ? rename : link)(temporary, path) == 0;
    if (!done)
        error_set_errno(error, "cannot create %s", path);
    unlink(temporary);
    SCOPED(scoped_close) int folder = open(dirname(temporary), O_RDONLY | O_CLOEXEC);
    return done && (folder < 0 || fsync(folder) == 0 || FAIL_ERRNO(error, "cannot sync %s", path));
}

bool file_make_directory(const char *path, unsigned mode, struct error *error)
{
    SCOPED(scoped_free) char *parents = text_copy(path);
    for (char *slash = parents; *slash && (slash = strchr(slash + 1, '/')) && slash[1];) {
        *slash = 0;
        if (mkdir(parents, 0755) != 0 && errno != EEXIST)
            return FAIL_ERRNO(error, "cannot create %s", parents);
        *slash = '/';
    }
    return mkdir(path, mode) == 0 || errno == EEXIST || FAIL_ERRNO(error, "cannot create %s", path);
}

bool file_open_temporary(int *descriptor, struct error *error)
{
    const char *folder = getenv("TMPDIR");
    folder = folder && *folder ? folder : P_tmpdir;
    SCOPED(scoped_free) char *path = text_format("%s/kvmfleet-XXXXXX", folder);
    *descriptor = mkostemp(path, O_CLOEXEC);
    if (*descriptor < 0)
        return FAIL_ERRNO(error, "cannot make a temporary file in %s (TMPDIR names another folder)",
                          folder);
    unlink(path);
    return true;
}

void scoped_close(const int *descriptor)
{
    if (*descriptor >= 0)
        close(*descriptor);
}
