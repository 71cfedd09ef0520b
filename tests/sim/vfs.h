/* A simulated machine as SQLite's file system. It syncs files and their folder where SQLite's own
 * layer for Unix does, and has the locks and shared memory that several connections need. */
#pragma once

#include <sqlite3.h>

#include "tests/sim/machine.h"

struct vfs {
    sqlite3_vfs base;
    struct machine *machine;
    struct handle **handles; /* of the database */
    void **regions;          /* of the write-ahead log's index */
};

/* From here to vfs_clear(), every connection uses it. */
void vfs_install(struct vfs *vfs, struct machine *machine);
void vfs_clear(struct vfs *vfs);
