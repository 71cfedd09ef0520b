/* Builds a table again for a roster whose guests have new numbers. Those that share a number are a
 * pool, and their sums are added up. */
#include "aggregator/query/table.h"
#include "common/model/reducer.h"

struct renumbering {
    struct table *table; /* the new one, which has taken over the coverages */
    struct table *former;
    const uint32_t *guests;
    uint32_t *scopes;
    uint32_t *groups;
};

/* Returns what it leaves out of the latest figures, since it is older. */
static struct tally merge_cell(struct cell *into, const struct cell *from)
{
    tally_add(&into->whole, from->whole);
    flow_add(&into->flow, from->flow);
    into->guest_ns = saturating_add(into->guest_ns, from->guest_ns);
    into->wait_ns = saturating_add(into->wait_ns, from->wait_ns);
    cell_merge_gauges(into, from);
    timed_tally_add(&into->latest_timed, from->latest_timed);
    struct tally older = from->latest_ns > into->latest_ns ? into->latest : from->latest;
    if (from->latest_ns == into->latest_ns) {
        tally_add(&into->latest, from->latest);
        return (struct tally){0};
    }
    if (from->latest_ns > into->latest_ns) {
        into->latest_ns = from->latest_ns;
        into->latest = from->latest;
    }
    return older;
}

static void move_scope_cell(struct renumbering *to, uint32_t number)
{
    struct table *table = to->table;
    const struct table *former = to->former;
    const struct cell *from = &former->whole.scope_cells[number];
    struct scope_key key =
        *(const struct scope_key *)intern_table_key(&former->scope_keys, from->owner);
    key.guest = renumber(to->guests, key.guest);
    struct cell *into = table_cell_of_scope(table, &key, from->coverage);
    to->scopes[from->owner] = into->owner;
    merge_cell(into, from);
    struct stays *stays = &table->stays[into - table->whole.scope_cells];
    array_each(stay, former->stays[number].earlier)
        stays_add(stays, (struct span){stay->start, stay->end});
    if (former->stays[number].last.end_ns)
        stays_add(stays, former->stays[number].last);
    array_each(slot, from->slots) {
        uint32_t step = step_scope_cell(table, into, slot->step);
        struct cell *part = &table->steps.scope_cells[step];
        /* A step's total has the members that each guest had last. */
        struct tally older = merge_cell(part, &former->steps.scope_cells[slot->number]);
        table->steps.scopes[part->owner].guests += older.guests;
        table->steps.scopes[part->owner].vcpus += older.vcpus;
    }
}

static void move_scopes(struct renumbering *to)
{
    struct table *former = to->former;
    for (uint32_t number = 0; number < arrlenu(former->whole.scope_cells); number++)
        move_scope_cell(to, number);
    for (uint32_t number = 0; number < arrlenu(former->whole.scopes); number++) {
        struct scope *from = &former->whole.scopes[number];
        struct scope *into = &to->table->whole.scopes[to->scopes[number]];
        scope_merge(to->table, into, former, from);
        /* Only a host has a load, and its scope is joined with no other. */
        into->load_slots = from->load_slots;
        from->load_slots = NULL;
    }
}

static void move_groups(struct renumbering *to)
{
    struct table *table = to->table;
    const struct table *former = to->former;
    for (uint32_t number = 0; number < arrlenu(former->whole.groups); number++) {
        struct group_key key =
            *(const struct group_key *)intern_table_key(&former->group_keys, number);
        bool was_pooled = former->whole.scopes[key.scope].is_pool;
        key.scope = to->scopes[key.scope];
        key.peer = renumber(to->guests, key.peer);
        to->groups[number] = table_group(table, key);
        group_merge(table, &table->whole.groups[to->groups[number]], former,
                    &former->whole.groups[number]);
        table->pooled_rows += !was_pooled && table->whole.scopes[key.scope].is_pool;
    }
    array_each(from, former->whole.group_cells) {
        const struct group_key *key = intern_table_key(&table->group_keys, to->groups[from->owner]);
        struct cell *into = table_group_cell(table, *key, from->coverage);
        merge_cell(into, from);
        array_each(slot, from->slots) {
            uint32_t step = step_group_cell(table, into, slot->step);
            merge_cell(&table->steps.group_cells[step], &former->steps.group_cells[slot->number]);
        }
    }
    array_each(pair, former->key_counts)
        table_count_key(table, to->groups[pair->group], pair->key, pair->count);
}

/* A pool's members are counted already. It stays a member, for the time that it was there. */
static void move_members(struct renumbering *to)
{
    struct table *table = to->table;
    SCOPED(scoped_array) struct known_member *known = to->former->known_members;
    SCOPED(intern_table_clear) struct intern_table members = to->former->members;
    to->former->known_members = NULL;
    to->former->members = (struct intern_table){0};
    for (uint32_t guest = 0; guest < arrlenu(known); guest++) {
        if (!known[guest].vcpus)
            continue;
        while (arrlenu(table->known_members) <= to->guests[guest])
            arrput(table->known_members, (struct known_member){0});
        known[guest].scope = to->scopes ? to->scopes[known[guest].scope] : known[guest].scope;
        table->known_members[to->guests[guest]] = known[guest];
    }
    for (uint32_t number = 0; number < intern_table_size(&members); number++) {
        const uint32_t *key = intern_table_key(&members, number);
        uint32_t moved[] = {to->scopes ? to->scopes[key[0]] : key[0], to->guests[key[1]], key[2]};
        intern_table_add(&table->members, moved, sizeof moved);
    }
}

static bool has_peers(const struct table *table)
{
    for (uint32_t group = 0; group < intern_table_size(&table->group_keys); group++)
        if (((const struct group_key *)intern_table_key(&table->group_keys, group))->peer != NONE)
            return true;
    return false;
}

void table_renumber_guests(struct table *table, const uint32_t *numbers)
{
    if (!(table->dimensions & BY_GUEST) && !has_peers(table)) {
        move_members(&(struct renumbering){table, table, numbers, NULL, NULL});
        return;
    }
    SCOPED(table_clear) struct table former = table_start_over(table);
    SCOPED(scoped_free)
    uint32_t *scopes = memory_zeroed(arrlenu(former.whole.scopes) + 1, sizeof *scopes);
    SCOPED(scoped_free)
    uint32_t *groups = memory_zeroed(arrlenu(former.whole.groups) + 1, sizeof *groups);
    struct renumbering to = {table, &former, numbers, scopes, groups};
    move_scopes(&to);
    move_groups(&to);
    move_members(&to);
}
