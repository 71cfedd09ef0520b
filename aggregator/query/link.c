/* Makes one row of a guest's incarnations. Which of them belong together is known only at the end,
 * so they are summed apart, and the latest then absorbs the others. */
#include <math.h>

#include "aggregator/query/table.h"
#include "common/base/order.h"

/* The scopes that become one row. */
struct family {
    uint32_t *scopes; /* the latest first */
};

static const struct guest *guest_of(const struct table *table, uint32_t scope)
{
    const struct scope_key *key = intern_table_key(&table->scope_keys, scope);
    return key->guest == NONE ? NULL : &table->roster->guests[key->guest];
}

static int compare_latest_first(const void *left, const void *right, void *table)
{
    struct span one = guest_of(table, *(const uint32_t *)left)->seen;
    struct span other = guest_of(table, *(const uint32_t *)right)->seen;
    return COMPARE(other.start_ns, one.start_ns) ?: COMPARE(other.end_ns, one.end_ns);
}

/* By the number of a guest's first incarnation. The caller frees it. */
static bool *find_who_has_kin(const struct guest *guests)
{
    bool *has_kin = memory_zeroed(arrlenu(guests) + 1, sizeof *has_kin);
    for (size_t number = 0; number < arrlenu(guests); number++)
        has_kin[guests[number].first] |= guests[number].first != number;
    return has_kin;
}

/* Returns a growable array, and sets each scope's index in it, or NONE. */
static struct family *find_families(struct table *table, uint32_t *family_of)
{
    SCOPED(intern_table_clear) struct intern_table keys = {0};
    SCOPED(scoped_free) bool *has_kin = find_who_has_kin(table->roster->guests);
    struct family *families = NULL;
    for (uint32_t scope = 0; scope < arrlenu(table->whole.scopes); scope++) {
        struct scope_key key =
            *(const struct scope_key *)intern_table_key(&table->scope_keys, scope);
        family_of[scope] = NONE;
        if (key.guest == NONE || !has_kin[table->roster->guests[key.guest].first])
            continue;
        key.guest = table->roster->guests[key.guest].first;
        key.host = table->dimensions & HOSTS_APART ? key.host : NONE;
        family_of[scope] = intern_table_add(&keys, &key, sizeof key);
        if (!families || family_of[scope] == arrlenu(families))
            arrput(families, (struct family){0});
        arrput(families[family_of[scope]].scopes, scope);
    }
    array_each(family, families)
        qsort_r(family->scopes, arrlenu(family->scopes), sizeof(uint32_t), compare_latest_first,
                table);
    return families;
}

/* Leaves in the earlier scope only what adds up. */
static void yield(struct scope *earlier, struct scope *later)
{
    later->vcpus = later->vcpus ? later->vcpus : earlier->vcpus;
    earlier->guests = earlier->vcpus = earlier->current_guests = earlier->current_vcpus = 0;
    scope_yield_gauges(earlier, later);
    scope_yield_peaks(earlier, later);
}

static void absorb_scopes(struct table *table, struct family *family)
{
    struct scope *keeper = &table->whole.scopes[family->scopes[0]];
    array_each(number, family->scopes) {
        struct scope *scope = &table->whole.scopes[*number];
        if (scope == keeper)
            continue;
        yield(scope, keeper);
        array_each(slot, scope->slots) {
            uint32_t shared = slot_find(keeper->slots, slot->step);
            if (shared != NONE)
                yield(&table->steps.scopes[slot->number], &table->steps.scopes[shared]);
        }
        scope_merge(table, keeper, table, scope);
        scope->is_absorbed = true;
        /* An incarnation is on one host, and so has one cell. */
        table->whole.scope_cells[scope->first_cell - 1].next = keeper->first_cell;
        keeper->first_cell = scope->first_cell;
    }
}

static void absorb_groups(struct table *table, const struct family *families,
                          const uint32_t *family_of)
{
    size_t count = arrlenu(table->whole.groups);
    SCOPED(scoped_free) uint32_t *keepers = memory_zeroed(count + 1, sizeof *keepers);
    for (size_t number = 0; number < count; number++) {
        struct group_key key =
            *(const struct group_key *)intern_table_key(&table->group_keys, number);
        keepers[number] = number;
        if (!table->whole.scopes[key.scope].is_absorbed)
            continue;
        key.scope = families[family_of[key.scope]].scopes[0];
        keepers[number] = table_group(table, key);
        group_merge(table, &table->whole.groups[keepers[number]], table,
                    &table->whole.groups[number]);
    }
    for (size_t number = 0, pairs = arrlenu(table->key_counts); number < pairs; number++) {
        struct key_count pair = table->key_counts[number];
        if (keepers[pair.group] != pair.group)
            table_count_key(table, keepers[pair.group], pair.key, pair.count);
    }
}

void table_link_guests(struct table *table)
{
    if (!(table->dimensions & BY_GUEST) || table->dimensions & INCARNATIONS_APART)
        return;
    SCOPED(scoped_free)
    uint32_t *family_of = memory_zeroed(arrlenu(table->whole.scopes) + 1, sizeof *family_of);
    SCOPED(scoped_array) struct family *families = find_families(table, family_of);
    if (!families)
        return;
    array_each(family, families)
        if (arrlen(family->scopes) > 1)
            absorb_scopes(table, family);
    absorb_groups(table, families, family_of);
    array_each(family, families)
        arrfree(family->scopes);
}

static struct known_member member_numbered(const struct table *table, uint32_t guest)
{
    return guest < arrlenu(table->known_members) ? table->known_members[guest]
                                                 : (struct known_member){0};
}

/* Takes an earlier incarnation off its pool's members, as yield() would off its own. */
static bool uncount_earlier(struct table *table, uint32_t number)
{
    const struct roster *roster = table->roster;
    const struct guest *later = &roster->guests[number];
    const struct guest *earlier = &roster->guests[later->previous];
    struct known_member member = member_numbered(table, later->previous);
    if (!earlier->is_outranked || !later->is_outranked)
        return earlier->is_outranked == later->is_outranked;
    if (!member.vcpus || !member_numbered(table, number).vcpu_count ||
        (table->whole.coverages[earlier->host].is_alive &&
         earlier->seen.end_ns >= roster->hosts[earlier->host].latest_ns))
        return false;
    table->whole.scopes[member.scope].guests--;
    table->whole.scopes[member.scope].vcpus -= member.vcpu_count;
    table->pooled_rows--;
    return true;
}

void table_link_outranked(struct table *table)
{
    const struct guest *guests = table->roster->guests;
    double best_of_rest = (double)table->roster->ranking.best_of_rest;
    SCOPED(scoped_free) double *unranked = memory_zeroed(arrlenu(guests) + 1, sizeof *unranked);
    array_each(guest, guests) {
        if (guest->is_outranked || guest->is_pool)
            unranked[guest->first] += (double)guest->unranked;
        /* The store did not know that it belongs to the others of its UUID. */
        if (guest->is_outranked && guest->uuid_hash && guest->ranked_as == RANKED_ALONE)
            unranked[guest->first] += best_of_rest;
        if (guest->previous != NONE && !uncount_earlier(table, guest - guests))
            unranked[guest->first] = INFINITY;
        table->pooled_below = fmax(table->pooled_below, best_of_rest + unranked[guest->first]);
    }
}

struct recount {
    struct table *table;
    bool *has_kin;            /* by the number of a guest's first incarnation */
    struct intern_table seen; /* scope or NONE, first incarnation, and vCPU or NONE */
};

static void count_once(struct recount *recount, uint32_t scope, uint32_t guest, uint32_t vcpu)
{
    struct table *table = recount->table;
    uint32_t first = table->roster->guests[guest].first;
    uint32_t owners[] = {scope, NONE};
    for (size_t index = 0; recount->has_kin[first] && index < LENGTH(owners); index++) {
        uint32_t key[] = {owners[index], first, vcpu};
        if (intern_table_insert(&recount->seen, key, sizeof key))
            continue;
        struct scope *owner = index ? &table->total_scope : &table->whole.scopes[scope];
        uint64_t *count = vcpu == NONE ? &owner->guests : &owner->vcpus;
        --*count;
    }
}

void table_recount_guests(struct table *table)
{
    if (table->dimensions & BY_GUEST)
        return;
    SCOPED(scoped_free) bool *has_kin = find_who_has_kin(table->roster->guests);
    struct recount recount = {table, has_kin, {0}};
    for (size_t guest = 0; guest < arrlenu(table->known_members); guest++)
        for (uint64_t bits = table->known_members[guest].vcpus; bits; bits &= bits - 1)
            count_once(&recount, table->known_members[guest].scope, guest,
                       (uint32_t)__builtin_ctzll(bits) - 1);
    for (size_t number = 0; number < intern_table_size(&table->members); number++) {
        const uint32_t *key = intern_table_key(&table->members, number);
        count_once(&recount, key[0], key[1], key[2]);
    }
    intern_table_clear(&recount.seen);
}
