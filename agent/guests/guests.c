#include "agent/guests/guests.h"

#include "agent/guests/identity.h"
#include "agent/guests/process.h"
#include "common/base/catalog.h"
#include "common/base/text.h"
#include "common/model/interval.h"

/* An announcement can arrive just before a boundary, and its vCPU be read just after it. */
enum { IDLE_SWEEPS = 2 };

struct entry {
    struct guest guest;
    struct identity identity;
    struct entry *older; /* an earlier guest with the same pid */
    unsigned idle_sweeps;
};

struct guests {
    bool sees_kernel_pids;
    struct catalog pids;
    struct entry **newest; /* by the pid's number */
};

struct guests *guests_new(void)
{
    struct guests *guests = NEW(struct guests);
    guests->sees_kernel_pids = process_sees_kernel_pids();
    return guests;
}

static struct entry **list_of(struct guests *guests, uint32_t pid)
{
    uint32_t number = catalog_add(&guests->pids, &pid, sizeof pid);
    if (number == arrlenu(guests->newest))
        arrput(guests->newest, NULL);
    return &guests->newest[number];
}

static bool is_in_proc(const struct guests *guests, const Wire__Guest *facts)
{
    struct process_status status;
    return guests->sees_kernel_pids && process_read_status(facts->pid, &status) &&
           status.start_ns == facts->start_ns;
}

static void look_up(const struct guests *guests, struct entry *entry, struct bytes caught,
                    bool whole)
{
    struct guest *guest = &entry->guest;
    SCOPED(scoped_array) uint8_t *read = NULL;
    bool was_read =
        !whole && guests->sees_kernel_pids && process_read_command_line(guest->facts.pid, &read);
    /* Checked after the read, since the pid may have passed to another process before it. */
    guest->in_proc = is_in_proc(guests, &guest->facts);
    identity_parse(&entry->identity, was_read && guest->in_proc ? buffer_bytes(read) : caught);
    if (entry->identity.uuid)
        guest->facts.uuid = entry->identity.uuid;
    guest->memory_bytes = entry->identity.memory_bytes;
}

static struct entry *entry_of(struct guests *guests, uint32_t pid, uint64_t start_ns,
                              struct bytes caught, bool whole)
{
    start_ns = process_round_start(start_ns);
    struct entry **place = list_of(guests, pid);
    while (*place && (*place)->guest.facts.start_ns > start_ns)
        place = &(*place)->older;
    if (*place && (*place)->guest.facts.start_ns == start_ns)
        return *place;

    struct entry *entry = NEW(struct entry);
    wire__guest__init(&entry->guest.facts);
    entry->guest.facts.pid = pid;
    entry->guest.facts.start_ns = start_ns;
    entry->older = *place;
    look_up(guests, entry, caught, whole);
    return *place = entry;
}

void guests_announce(struct guests *guests, uint32_t pid, uint64_t start_ns,
                     struct bytes command_line, bool whole)
{
    entry_of(guests, pid, start_ns, command_line, whole);
}

const struct guest *guests_identify(struct guests *guests, uint32_t pid, uint64_t start_ns,
                                    const char *program)
{
    struct entry *entry = entry_of(guests, pid, start_ns, (struct bytes){0}, false);
    if (!entry->identity.name) {
        SCOPED(scoped_free) char *name = text_format("%s-%u", program, pid);
        entry->identity.name = text_utf8(name, LIMIT_TEXT_BYTES);
    }
    entry->guest.facts.name = entry->identity.name;
    entry->idle_sweeps = 0;
    return &entry->guest;
}

static bool is_current(const struct entry *entry)
{
    return entry && !entry->idle_sweeps && *entry->guest.facts.name;
}

const struct guest *guests_find(const struct guests *guests, uint32_t pid)
{
    uint32_t number = catalog_find(&guests->pids, &pid, sizeof pid);
    const struct entry *entry = number == CATALOG_MISSING ? NULL : guests->newest[number];
    return is_current(entry) ? &entry->guest : NULL;
}

const struct guest **guests_current(const struct guests *guests)
{
    const struct guest **current = NULL;
    array_each(entry, guests->newest)
        if (is_current(*entry))
            arrput(current, &(*entry)->guest);
    return current;
}

/* Frees the entries of a list that have been idle for at least `sweeps`. */
static void drop_idle(struct entry **place, unsigned sweeps)
{
    while (*place) {
        struct entry *entry = *place;
        if (entry->idle_sweeps++ < sweeps) {
            place = &entry->older;
            continue;
        }
        *place = entry->older;
        identity_clear(&entry->identity);
        free(entry);
    }
}

void guests_sweep(struct guests *guests)
{
    SCOPED(scoped_array) struct entry **lists = guests->newest;
    guests->newest = NULL;
    catalog_clear(&guests->pids);
    array_each(list, lists) {
        drop_idle(list, IDLE_SWEEPS);
        if (*list)
            *list_of(guests, (*list)->guest.facts.pid) = *list;
    }
}

void guests_free(struct guests *guests)
{
    if (!guests)
        return;
    array_each(list, guests->newest)
        drop_idle(list, 0);
    arrfree(guests->newest);
    catalog_clear(&guests->pids);
    free(guests);
}
