/* Adds closed spans to a slot's cells and lines. */
#pragma once

#include "agent/bpf/bucket.bpf.h"
#include "agent/bpf/slots.bpf.h"

/* Chosen so that the common exit reasons of a vendor, and the common accesses, share no home. */
#define HASH_FACTOR 0x88c585e01821eed9ULL

struct region {
    __u32 first_cell;
    __u32 home_bits; /* its keys' homes are the first 2^home_bits cells */
    __u32 first_line;
};

static __always_inline struct region region_of(__u32 table)
{
    if (table == TABLE_EXIT)
        return (struct region){EXIT_CELLS_FIRST, 5, 0};
    if (table == TABLE_WAIT)
        return (struct region){WAIT_CELLS_FIRST, 4, WAIT_LINES_FIRST};
    return (struct region){ACCESS_CELLS_FIRST, 5, ACCESS_LINES_FIRST};
}

/* Counted from the first cell of its region. */
static __always_inline __u64 home_of(__u32 table, __u64 key)
{
    __u64 home = HASH_FACTOR;
    barrier_var(home); /* which spares a copy of the key */
    home = home * key >> (64 - region_of(table).home_bits);
    barrier_var(home); /* or the compiler shifts less, and masks */
    return home;
}

/* Takes the first cell of a range that is the key's or is free. Returns SLOT_CELLS if none is. */
static __always_inline __u64 cell_take(struct slot *slot, __u64 key, __u64 from, __u64 until)
{
#pragma nounroll
    for (__u64 index = from; index < until; index++) {
        barrier_var(index);
        if (index >= SLOT_CELLS)
            break;
        __u64 found = slot->cells[index].key;
        if (!found)
            publish(&slot->cells[index].key, key);
        if (!found || found == key)
            return index;
    }
    return SLOT_CELLS;
}

/* Goes round the region from a key's home. A cell that was freed can come before the key's own, so
 * a key may have two for a while, which the agent adds up. A key without room gets its table's
 * overflow cell. */
__noinline __u32 cell_search(__u32 slot_index, __u64 key)
{
    struct slot *slot = slot_at(slot_index);
    __u64 table = KEY_TABLE(key);
    if (!slot || table >= TABLE_COUNT)
        return 0;
    __u64 first = region_of(table).first_cell;
    __u64 home = first + home_of(table, key);
    __u64 index = cell_take(slot, key, home, table == TABLE_WAIT ? WAIT_CELLS_END : SLOT_CELLS);
    if (index == SLOT_CELLS)
        index = cell_take(slot, key, first, home);
    if (index != SLOT_CELLS)
        return index;
    publish(&slot->cells[table].key, KEY_OF(table, KEY_OVERFLOW));
    return table;
}

static __always_inline struct cell *cell_find(struct slot *slot, __u32 table, __u64 key)
{
    struct cell *cell = &slot->cells[region_of(table).first_cell + home_of(table, key)];
    barrier_var(cell); /* or the compiler works the address out again for each field */
    if (!LIKELY(cell->key == key)) {
        __u64 index = cell_search(slot->header.index, key);
        barrier_var(index);
        if (index >= SLOT_CELLS) {
            index = 0;
            barrier_var(index);
        }
        cell = &slot->cells[index];
        barrier_var(cell);
    }
    return cell;
}

static __always_inline __u64 cell_index(const struct slot *slot, const struct cell *cell)
{
    barrier_var(cell);
    __u64 offset = (__u64)cell - (__u64)slot;
    barrier_var(offset); /* the verifier allows the difference of two pointers, and little else */
    return (offset - offsetof(struct slot, cells)) / sizeof *cell;
}

/* The first span of an epoch. The agent reads these fields in the other order. */
static __always_inline void extremes_restart(struct slot *slot, __u64 index, __u64 length_ns)
{
    struct cell *cell = &slot->cells[index];
    __u32 epoch = *(volatile __u32 *)&slot->header.epoch;
    bool follows = cell->epoch + 1 == epoch;
    slot->former[index].min_ns = follows ? cell->extremes.min_ns : 0;
    slot->former[index].max_ns = follows ? cell->extremes.max_ns : 0;
    publish(&cell->epoch, epoch);
    cell->extremes = (struct extremes){length_ns, length_ns};
}

static __always_inline void extremes_add(struct extremes *extremes, __u64 length_ns)
{
    if (!LIKELY(length_ns >= extremes->min_ns))
        extremes->min_ns = length_ns;
    if (!LIKELY(length_ns <= extremes->max_ns))
        extremes->max_ns = length_ns;
}

/* Returns its link, or zero if there is no room. */
__noinline __u32 line_claim(__u32 slot_index, __u64 first, __u32 owner)
{
    struct slot *slot = slot_at(slot_index);
    if (!slot)
        return 0;
    __u64 end = first == WAIT_LINES_FIRST ? WAIT_LINES_END : SLOT_LINES;
#pragma nounroll
    for (__u64 line = first; line < end; line++) {
        barrier_var(line);
        if (line < SLOT_LINES && !slot->line_owners[line]) {
            slot->line_owners[line] = owner;
            slot_order_stores(slot);
            return FIRST_LINK + line;
        }
    }
    return 0;
}

/* Notes any length in a cell. The histogram is written last, and the agent reads it first. So
 * whatever it finds there already has its time and its extremes. */
__noinline int cell_note(__u32 slot_index, __u64 index, __u64 length_ns, __u64 off_cpu_ns)
{
    struct slot *slot = slot_at(slot_index);
    if (!slot || index >= SLOT_CELLS)
        return 0;
    struct cell *cell = &slot->cells[index];
    length_ns = time_since(0, length_ns);
    __u64 on_cpu_ns = time_since(off_cpu_ns, length_ns);
    cell->sums.completed_ns += on_cpu_ns;
    cell->sums.part_ns += length_ns - on_cpu_ns;
    if (cell->epoch == slot->header.epoch)
        extremes_add(&cell->extremes, length_ns);
    else
        extremes_restart(slot, index, length_ns);
    slot_order_stores(slot);

    __u64 bucket = bucket_of(length_ns);
    __u64 number = bucket / LINE_BUCKETS;
    barrier_var(number);
    __u64 link = number < CELL_LINKS ? cell->links[number] : 0;
    if (!link) {
        link = line_claim(slot_index, region_of(KEY_TABLE(cell->key)).first_line,
                          LINE_OWNER(index, number));
        if (number < CELL_LINKS)
            cell->links[number] = link;
    }
    __u64 line = link - FIRST_LINK;
    barrier_var(line);
    if (line < SLOT_LINES)
        slot->lines[line].buckets[bucket % LINE_BUCKETS]++;
    else
        slot->unbucketed[index]++;
    return 0;
}

/* cell_note() for a common length whose line is at hand. Returns false for any other. */
static __always_inline bool cell_note_quickly(struct slot *slot, struct cell *cell, __u64 length_ns)
{
    __u64 step = (length_ns >> QUICK_SHIFT) - QUICK_FIRST;
    barrier_var(step);
    if (!LIKELY(step < QUICK_STEPS && cell->epoch == slot->header.epoch))
        return false;
    __u64 offset = settings.quick_buckets[step];
    barrier_var(offset);
    __u64 link = ((struct cell *)bytes_after(cell, offset / sizeof(struct line)))->links[0];
    barrier_var(link);
    if (!LIKELY(link >= FIRST_LINK))
        return false;
    cell->sums.completed_ns += length_ns;
    extremes_add(&cell->extremes, length_ns);
    slot_order_stores(slot);
    char *bucket = bytes_after(bytes_after(slot, link * sizeof(struct line)),
                               offset & (sizeof(struct line) - 4));
    ++*(__u32 *)(bucket + offsetof(struct slot, lines) - FIRST_LINK * sizeof(struct line));
    return true;
}

/* The length may have come out negative, and then counts as zero. */
static __always_inline void cell_complete(struct slot *slot, struct cell *cell, __u64 length_ns,
                                          __u64 off_cpu_ns)
{
    if (!LIKELY(!off_cpu_ns && cell_note_quickly(slot, cell, length_ns)))
        cell_note(slot->header.index, cell_index(slot, cell), length_ns, off_cpu_ns);
}
