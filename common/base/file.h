/* Whole-file reads and writes. */
#pragma once

#include "common/base/error.h"
#include "common/base/memory.h"

/* Replaces the buffer's content by the file's. A zero byte follows it, outside its length, so
 * that a text file is a string. Fails if the file holds more than `limit` bytes. */
bool file_read(const char *path, size_t limit, uint8_t **buffer, struct error *error);
/* The same for standard input, which cannot be opened by name if it is a socket or another user's.
 */
bool file_read_input(size_t limit, uint8_t **buffer, struct error *error);

/* Returns the content of a small /proc or /sys file without its last newline, or NULL with errno
 * set. The caller frees it. */
char *file_text(const char *path_format, ...) PRINTF_LIKE(1);

/* Writes all the bytes, or returns false with errno set. */
bool file_write_all(int descriptor, struct bytes bytes);

/* The file appears whole or not at all, durably, and its content is never under a wider mode. */
bool file_publish(const char *path, struct bytes content, unsigned mode, bool replace,
                  struct error *error);

/* Like mkdir -p. The mode is that of the last part alone, if it is new. */
bool file_make_directory(const char *path, unsigned mode, struct error *error);

/* Opens a nameless file in $TMPDIR, or else /tmp, for reading and writing. */
bool file_open_temporary(int *descriptor, struct error *error);

void scoped_close(const int *descriptor);
