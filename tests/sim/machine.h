/* A simulated machine: one folder on a disk with a page cache, and the life of one process.
 *
 * A process is halted at a chosen disk operation or allocation. Its code runs on to the end of the
 * call, but changes nothing more on the disk, and its owner throws away what it sent. */
#pragma once

#include "common/base/memory.h"
#include "tests/unit/chance.h"

struct file {
    char name[32];
    uint8_t *content;
    uint8_t *durable;
    bool *dirty; /* by sector */
    bool linked;
    bool durably_linked;
};

/* The owner sets the first two fields. */
struct machine {
    struct chance *chance;
    size_t capacity_bytes;
    struct file **files;
    unsigned failures; /* of writes and syncs, for lack of room */

    /* Each counts down, if it is set. The first three then halt the process. */
    unsigned syncs_left;
    unsigned operations_left;
    unsigned allocations_left;
    unsigned sqlite_allocations_left;
    unsigned sqlite_refusals; /* how many of SQLite's allocations then fail in a row */
    bool halted;
};

/* Returns NULL if it is not there and is not to be created. A file lives as long as the machine. */
struct file *machine_file(struct machine *machine, const char *name, bool create);
size_t machine_used_bytes(const struct machine *machine);

/* Each is one operation, and fails if the disk is full or the process is halted. A write that fails
 * may leave a part behind. */
bool machine_write(struct machine *machine, struct file *file, size_t offset, struct bytes bytes);
bool machine_truncate(struct machine *machine, struct file *file, size_t size);
bool machine_sync(struct machine *machine, struct file *file);
bool machine_sync_folder(struct machine *machine);
bool machine_unlink(struct machine *machine, struct file *file);
/* Puts a synced file in another's place. */
bool machine_rename(struct machine *machine, struct file *file, const char *name);

void machine_note_allocation(struct machine *machine);
bool machine_grants_sqlite_allocation(struct machine *machine);
/* The next process starts with no countdown. */
void machine_revive(struct machine *machine);
/* Of what was not synced, each sector, size and name is kept, lost or, for a sector, torn. */
void machine_cut_power(struct machine *machine);
/* Replaces all files by durable copies of the other's, as they are at this moment. */
void machine_copy(struct machine *to, const struct machine *from);
void machine_clear(struct machine *machine);
