/* All that the spool asks of a disk: one flat folder of files. An error's code is its errno. */
#pragma once

#include "common/base/error.h"
#include "common/base/memory.h"

struct disk_file {
    char name[256];
    uint64_t size;
};

struct disk {
    /* Appends to a growable array, in any order. */
    bool (*list)(struct disk *disk, struct disk_file **files, struct error *error);
    /* Replaces the buffer's content by the file's first `limit` bytes. */
    bool (*read)(struct disk *disk, const char *name, size_t limit, uint8_t **buffer,
                 struct error *error);
    /* Creates the file if need be. A failure may leave a part of the bytes behind. */
    bool (*append)(struct disk *disk, const char *name, struct bytes bytes, struct error *error);
    /* Makes what was appended survive a power cut. */
    bool (*sync)(struct disk *disk, const char *name, struct error *error);
    /* Durably, and all or nothing. */
    bool (*replace)(struct disk *disk, const char *name, struct bytes bytes, struct error *error);
    /* A missing file is no failure. */
    bool (*remove)(struct disk *disk, const char *name, struct error *error);
};
