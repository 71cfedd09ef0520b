#include "tests/sim/machine.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

enum { SECTOR_BYTES = 512 };

struct file *machine_file(struct machine *machine, const char *name, bool create)
{
    array_each(file, machine->files)
        if ((*file)->linked && strcmp((*file)->name, name) == 0)
            return *file;
    if (!create || machine->halted)
        return NULL;
    struct file *file = NEW(struct file);
    snprintf(file->name, sizeof file->name, "%s", name);
    file->linked = true;
    arrput(machine->files, file);
    return file;
}

size_t machine_used_bytes(const struct machine *machine)
{
    size_t bytes = 0;
    array_each(file, machine->files)
        bytes += (*file)->linked ? arrlenu((*file)->content) : 0;
    return bytes;
}

static void count_down(struct machine *machine, unsigned *left)
{
    if (*left && --*left == 0)
        machine->halted = true;
}

static bool operate(struct machine *machine)
{
    count_down(machine, &machine->operations_left);
    return !machine->halted;
}

static void resize(uint8_t **buffer, size_t size)
{
    size_t before = arrlenu(*buffer);
    arrsetlen(*buffer, size);
    if (size > before)
        memset(*buffer + before, 0, size - before);
}

static void mark_dirty(struct file *file, size_t start, size_t end)
{
    while (arrlenu(file->dirty) * SECTOR_BYTES < end)
        arrput(file->dirty, false);
    for (size_t sector = start / SECTOR_BYTES; sector * SECTOR_BYTES < end; sector++)
        file->dirty[sector] = true;
}

bool machine_write(struct machine *machine, struct file *file, size_t offset, struct bytes bytes)
{
    if (machine->halted)
        return false;
    size_t size = operate(machine) ? bytes.size : chance_below(machine->chance, bytes.size + 1);
    size_t length = arrlenu(file->content);
    if (machine->capacity_bytes != SIZE_MAX) {
        size_t used_bytes = MIN(machine_used_bytes(machine), machine->capacity_bytes);
        size_t limit = length + machine->capacity_bytes - used_bytes;
        machine->failures += offset + size > limit;
        size = MIN(size, limit - MIN(limit, offset));
    }
    if (size) {
        resize(&file->content, MAX(length, offset + size));
        memcpy(file->content + offset, bytes.data, size);
        mark_dirty(file, MIN(length, offset), offset + size);
    }
    return size == bytes.size && !machine->halted;
}

bool machine_truncate(struct machine *machine, struct file *file, size_t size)
{
    if (!operate(machine))
        return false;
    if (size > arrlenu(file->content))
        mark_dirty(file, arrlenu(file->content), size);
    resize(&file->content, size);
    return true;
}

static void write_back(struct file *file, size_t sector, size_t bytes)
{
    size_t start = sector * SECTOR_BYTES;
    size_t end = MIN(start + bytes, MIN(arrlenu(file->content), arrlenu(file->durable)));
    if (start < end)
        memcpy(file->durable + start, file->content + start, end - start);
}

/* Some file systems find out only now that there is no room. */
bool machine_sync(struct machine *machine, struct file *file)
{
    count_down(machine, &machine->syncs_left);
    if (!operate(machine))
        return false;
    if (machine->capacity_bytes != SIZE_MAX && !chance_below(machine->chance, 4)) {
        machine->failures++;
        return false;
    }
    resize(&file->durable, arrlenu(file->content));
    for (size_t sector = 0; sector < arrlenu(file->dirty); sector++)
        if (file->dirty[sector])
            write_back(file, sector, SECTOR_BYTES);
    array_reset(file->dirty);
    return true;
}

bool machine_sync_folder(struct machine *machine)
{
    if (!operate(machine))
        return false;
    array_each(file, machine->files)
        (*file)->durably_linked = (*file)->linked;
    return true;
}

bool machine_unlink(struct machine *machine, struct file *file)
{
    if (!operate(machine))
        return false;
    file->linked = false;
    return true;
}

bool machine_rename(struct machine *machine, struct file *file, const char *name)
{
    struct file *replaced = machine_file(machine, name, false);
    if (!operate(machine))
        return false;
    if (replaced)
        replaced->linked = false;
    snprintf(file->name, sizeof file->name, "%s", name);
    return true;
}

void machine_note_allocation(struct machine *machine)
{
    count_down(machine, &machine->allocations_left);
}

bool machine_grants_sqlite_allocation(struct machine *machine)
{
    if (machine->sqlite_allocations_left)
        machine->sqlite_allocations_left--;
    if (machine->sqlite_allocations_left || !machine->sqlite_refusals)
        return true;
    machine->sqlite_refusals--;
    return false;
}

void machine_revive(struct machine *machine)
{
    machine->halted = false;
    machine->syncs_left = machine->operations_left = machine->allocations_left = 0;
    machine->sqlite_allocations_left = machine->sqlite_refusals = 0;
}

static void lose_cache(struct chance *chance, struct file *file)
{
    unsigned kept_quarters = chance_below(chance, 5);
    if (chance_below(chance, 4) < kept_quarters)
        resize(&file->durable, arrlenu(file->content));
    for (size_t sector = 0; sector < arrlenu(file->dirty); sector++)
        if (file->dirty[sector] && chance_below(chance, 4) < kept_quarters)
            write_back(file, sector,
                       chance_below(chance, 64) ? SECTOR_BYTES
                                                : chance_below(chance, SECTOR_BYTES));
    array_reset(file->dirty);
    array_reset(file->content);
    buffer_append(&file->content, file->durable, arrlenu(file->durable));
}

/* Changes to a folder are journalled in order, so they are all kept or all lost. */
void machine_cut_power(struct machine *machine)
{
    bool folder_kept = chance_below(machine->chance, 2);
    array_each(each, machine->files) {
        struct file *file = *each;
        file->linked = file->durably_linked = folder_kept ? file->linked : file->durably_linked;
        if (file->linked)
            lose_cache(machine->chance, file);
    }
}

void machine_copy(struct machine *to, const struct machine *from)
{
    machine_clear(to);
    array_each(original, from->files) {
        if (!(*original)->linked)
            continue;
        struct file *file = machine_file(to, (*original)->name, true);
        buffer_append(&file->content, (*original)->content, arrlenu((*original)->content));
        buffer_append(&file->durable, file->content, arrlenu(file->content));
        file->durably_linked = true;
    }
}

void machine_clear(struct machine *machine)
{
    array_each(file, machine->files) {
        arrfree((*file)->content);
        arrfree((*file)->durable);
        arrfree((*file)->dirty);
        free(*file);
    }
    arrfree(machine->files);
}
