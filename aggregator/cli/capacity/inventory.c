#include "aggregator/cli/capacity/inventory.h"

#include <math.h>

#include "aggregator/cli/repeated.h"
#include "common/base/memory.h"

static struct machine *machine_named(struct inventory *inventory, const char *name)
{
    uint32_t number = intern_table_add_text(&inventory->names, name);
    if (number == arrlenu(inventory->machines))
        arrput(inventory->machines, ((struct machine){name, .fit.allocated = {NAN, NAN}}));
    return &inventory->machines[number];
}

struct fit_size inventory_size_of_guest(const Wire__Row *row)
{
    return (struct fit_size){row->current_vcpus ? (double)row->current_vcpus : NAN,
                             row->memory_bytes ? (double)row->memory_bytes : NAN};
}

void inventory_take(struct inventory *inventory, const Wire__Table *hosts,
                    const Wire__Table *guests)
{
    inventory->guests = guests;
    repeated_each(row, hosts, rows)
        if (row->host && row->has_current_guests)
            machine_named(inventory, row->host)->fit.allocated = (struct fit_size){0};
    repeated_each(row, guests, rows) {
        if (!row->host || !row->current_guests)
            continue;
        struct machine *machine = machine_named(inventory, row->host);
        struct sized_guest guest = {row->guest ?: "", inventory_size_of_guest(row)};
        arrput(machine->guests, guest);
        fit_add(&machine->fit, guest.size);
    }
}

struct machine inventory_find(struct inventory *inventory, const char *host)
{
    return *machine_named(inventory, host);
}

void inventory_clear(struct inventory *inventory)
{
    array_each(machine, inventory->machines)
        arrfree(machine->guests);
    arrfree(inventory->machines);
    intern_table_clear(&inventory->names);
}
