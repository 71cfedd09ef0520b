/* Makes one row of a guest's incarnations. Which of them belong together is known only at the end,
 * so they are summed apart, and the latest then absorbs the others.
 *
 * Rates add up host by host, which is wrong for a guest that moved: it ran on one host at a time.
 * So they are worked out again, over the time in which any of its hosts measured. */
#include <sys/param.h>

#include "aggregator/query/table.h"

/* The scopes that become one row. */
struct family {
    uint32_t *scopes; /* the latest first */
    uint32_t *hosts;
    struct stretch *reported; /* by any of them */
};

static const struct guest *guest_of(const struct table *table, uint32_t scope)
{
    const struct scope_key *key = catalog_key(&table->scope_keys, scope);
    return key->guest == NONE ? NULL : &table->roster->guests[key->guest];
}

static int compare_latest_first(const void *left, const void *right, void *table)
{
    struct span one = guest_of(table, *(const uint32_t *)left)->seen;
    struct span other = guest_of(table, *(const uint32_t *)right)->seen;
    if (one.start_ns != other.start_ns)
        return one.start_ns > other.start_ns ? -1 : 1;
    return (one.end_ns < other.end_ns) - (one.end_ns > other.end_ns);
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
    SCOPED(catalog_clear) struct catalog keys = {0};
    SCOPED(scoped_free) bool *has_kin = find_who_has_kin(table->roster->guests);
    struct family *families = NULL;
    for (uint32_t scope = 0; scope < arrlenu(table->whole.scopes); scope++) {
        struct scope_key key = *(const struct scope_key *)catalog_key(&table->scope_keys, scope);
        family_of[scope] = NONE;
        if (key.guest == NONE || !has_kin[table->roster->guests[key.guest].first])
            continue;
        key.guest = table->roster->guests[key.guest].first;
        key.host = table->dimensions & HOSTS_APART ? key.host : NONE;
        family_of[scope] = catalog_add(&keys, &key, sizeof key);
        if (!families || family_of[scope] == arrlenu(families))
            arrput(families, (struct family){0});
        arrput(families[family_of[scope]].scopes, scope);
    }
    array_each(family, families)
        qsort_r(family->scopes, arrlenu(family->scopes), sizeof(uint32_t), compare_latest_first,
                table);
    return families;
}

static void add_host(const struct table *table, struct family *family, uint32_t host)
{
    array_each(known, family->hosts)
        if (*known == host)
            return;
    arrput(family->hosts, host);
    array_each(span, table->roster->hosts[host].reported)
        stretches_add(&family->reported, *span, 0);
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
        add_host(table, family, guest_of(table, *number)->host);
        if (scope == keeper)
            continue;
        yield(scope, keeper);
        array_each(slot, scope->slots) {
            uint32_t shared = slot_find(keeper->slots, slot->step);
            if (shared != NONE)
                yield(&table->steps.scopes[slot->number], &table->steps.scopes[shared]);
        }
        scope_merge(table, keeper, scope);
        scope->is_absorbed = true;
    }
}

/* The seconds in which any host of the family counted: in one step, or with NULL in the window. */
static double seconds_covered(const struct table *table, const struct family *family,
                              const struct slot *slot)
{
    struct span span = {0, INT64_MAX};
    if (slot)
        span = steps_span(&table->roster->steps, slot->step);
    double covered_ns = 0;
    double reported_ns = 0;
    array_each(host, family->hosts) {
        const struct supply *supply = &table->whole.supplies[*host];
        uint32_t part = slot ? slot_find(supply->slots, slot->step) : 0;
        if (part == NONE)
            continue;
        covered_ns += (double)(slot ? &table->steps.supplies[part] : supply)->covered_ns;
        reported_ns += (double)stretches_length(table->roster->hosts[*host].reported, span.start_ns,
                                                span.end_ns);
    }
    double any_ns = (double)stretches_length(family->reported, span.start_ns, span.end_ns);
    return reported_ns > 0 ? covered_ns * any_ns / reported_ns / NS_PER_SECOND : 0;
}

static void rework_scope(struct scope *scope, double seconds)
{
    if (seconds <= 0)
        return;
    scope->guest_cores = (double)scope->state_ns[STATE_GUEST] / NS_PER_SECOND / seconds;
    scope->wait_cores = (double)scope->state_ns[STATE_WAIT] / NS_PER_SECOND / seconds;
    scope->poll_cores = (double)scope->state_ns[STATE_POLL] / NS_PER_SECOND / seconds;
}

static void rework_group(struct group *group, bool is_of_delays, double seconds)
{
    const struct measure *measure = is_of_delays ? &group->delays : &group->work;
    if (seconds <= 0)
        return;
    group->rate = ((double)measure->count + (double)group->halts.count) / seconds;
    group->cores = (double)measure->cpu_ns / NS_PER_SECOND / seconds;
}

static void rework_rates(struct table *table, const struct family *families,
                         const uint32_t *family_of)
{
    array_each(family, families) {
        struct scope *scope = &table->whole.scopes[family->scopes[0]];
        if (arrlen(family->hosts) < 2)
            continue;
        rework_scope(scope, seconds_covered(table, family, NULL));
        array_each(slot, scope->slots)
            rework_scope(&table->steps.scopes[slot->number], seconds_covered(table, family, slot));
    }
    for (size_t number = 0; number < arrlenu(table->whole.groups); number++) {
        const struct group_key *key = catalog_key(&table->group_keys, number);
        if (family_of[key->scope] == NONE || arrlen(families[family_of[key->scope]].hosts) < 2)
            continue;
        const struct family *family = &families[family_of[key->scope]];
        struct group *group = &table->whole.groups[number];
        bool is_of_delays = key->row_class == CLASS_LATENCY;
        rework_group(group, is_of_delays, seconds_covered(table, family, NULL));
        array_each(slot, group->slots)
            rework_group(&table->steps.groups[slot->number], is_of_delays,
                         seconds_covered(table, family, slot));
    }
}

static void absorb_groups(struct table *table, const struct family *families,
                          const uint32_t *family_of)
{
    size_t count = arrlenu(table->whole.groups);
    SCOPED(scoped_free) uint32_t *keepers = memory_zeroed(count + 1, sizeof *keepers);
    for (size_t number = 0; number < count; number++) {
        struct group_key key = *(const struct group_key *)catalog_key(&table->group_keys, number);
        keepers[number] = number;
        if (!table->whole.scopes[key.scope].is_absorbed)
            continue;
        key.scope = families[family_of[key.scope]].scopes[0];
        keepers[number] = table_group(table, key);
        group_merge(table, &table->whole.groups[keepers[number]], &table->whole.groups[number]);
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
    rework_rates(table, families, family_of);
    array_each(family, families) {
        arrfree(family->scopes);
        arrfree(family->hosts);
        arrfree(family->reported);
    }
}

struct recount {
    struct table *table;
    bool *has_kin;       /* by the number of a guest's first incarnation */
    struct catalog seen; /* scope or NONE, first incarnation, and vCPU or NONE */
};

static void count_once(struct recount *recount, uint32_t scope, uint32_t guest, uint32_t vcpu)
{
    struct table *table = recount->table;
    uint32_t first = table->roster->guests[guest].first;
    uint32_t owners[] = {scope, NONE};
    for (size_t index = 0; recount->has_kin[first] && index < LENGTH(owners); index++) {
        uint32_t key[] = {owners[index], first, vcpu};
        uint32_t fresh = catalog_size(&recount->seen);
        if (catalog_add(&recount->seen, key, sizeof key) == fresh)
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
    for (size_t number = 0; number < catalog_size(&table->members); number++) {
        const uint32_t *key = catalog_key(&table->members, number);
        count_once(&recount, key[0], key[1], key[2]);
    }
    catalog_clear(&recount.seen);
}
