/* Who existed in an interval: which guests and vCPUs pass the filter, and their scopes. */
#include <string.h>

#include "aggregator/query/fold.h"

static struct cell *find_cell(struct fold *fold, uint32_t guest, uint32_t vcpu)
{
    struct table *table = fold->table;
    const struct delivery *delivery = fold->delivery;
    const struct interval *interval = fold->interval;
    uint32_t number = guest == NONE ? NONE : delivery->guests[guest];
    if (!fold->is_ranked ||
        (guest == NONE ? !fold->takes_whole_host : !table->roster->guests[number].is_outranked))
        return table_scope_cell(table, delivery->host, interval->host, number,
                                guest == NONE ? NULL : interval->guests[guest], vcpu);
    if (!fold->pool_cell) {
        number = roster_pool(table->roster, delivery->host,
                             (struct span){interval->start_ns, interval_end_ns(interval)});
        struct cell *cell = table_scope_cell(table, delivery->host, NULL, number, NULL, NONE);
        fold->pool_cell = 1 + (cell - table->whole.scope_cells);
    }
    return &table->whole.scope_cells[fold->pool_cell - 1];
}

struct member *fold_enter_scope(struct fold *fold, uint32_t guest, uint32_t vcpu)
{
    struct table *table = fold->table;
    struct member *member = member_of(fold, guest);
    if (member->cells[WHOLE] != NONE && (!(table->dimensions & BY_VCPU) || member->vcpu == vcpu))
        return member;
    const struct member *host = member_of(fold, NONE);
    if (fold->host_has_scope && host->cells[WHOLE] != NONE) {
        memcpy(member->cells, host->cells, sizeof member->cells);
        return member;
    }

    struct cell *cell = find_cell(fold, guest, vcpu);
    member->cells[WHOLE] = cell - table->whole.scope_cells;
    member->cells[STEP] = table->metrics ? step_scope_cell(table, cell, fold->step) : NONE;
    member->vcpu = vcpu;
    member->group_cell = 0;
    table_host_coverage(table, fold->delivery->host)->relevant = true;
    bool hides_idling = guest != NONE && guest_hides_idling(fold->interval->guests[guest]);
    for (size_t layer = 0; layer < fold->layers; layer++)
        scope_of(fold, member, layer)->traits |= fold->traits | (hides_idling ? HIDES_IDLING : 0);
    if (guest == NONE || !fold->delivery->digest)
        ticks_cover(&fold->ticks, scope_of(fold, member, WHOLE), &(struct presence){0});
    return member;
}

static bool is_new_member(struct table *table, uint32_t scope, uint32_t guest, uint32_t vcpu)
{
    while (arrlenu(table->known_members) <= guest)
        arrput(table->known_members, (struct known_member){0});
    struct known_member *known = &table->known_members[guest];
    uint64_t bit = vcpu + 1 < 64 ? UINT64_C(1) << (vcpu + 1) : 0;
    if (bit && (!known->vcpus || known->scope == scope)) {
        bool is_new = !(known->vcpus & bit);
        known->scope = scope;
        known->vcpus |= bit;
        return is_new;
    }

    uint32_t key[] = {scope, guest, vcpu};
    return intern_table_insert(&table->members, key, sizeof key);
}

static void add_stay(const struct fold *fold, const struct member *member,
                     const struct presence *presence)
{
    stays_add(&fold->table->stays[member->cells[WHOLE]],
              (struct span){fold->interval->start_ns + (int64_t)presence->late_ns,
                            interval_end_ns(fold->interval) - (int64_t)presence->early_ns});
}

/* Each guest and vCPU counts once in its scope, over the whole window. */
static void count_members(const struct fold *fold, const struct presence *presence,
                          struct pooled these, bool is_first)
{
    struct table *table = fold->table;
    uint32_t owner = cell_of(fold, member_of(fold, presence->guest), WHOLE)->owner;
    uint32_t number = fold->delivery->guests[presence->guest];
    if (is_first && is_new_member(table, owner, number, NONE)) {
        table->whole.scopes[owner].guests += these.guests;
        if ((fold->delivery->digest || fold->is_ranked) && table->whole.scopes[owner].is_pool) {
            table->pooled_rows += these.guests;
            table->has_shortlist = true;
        }
    }
    if (presence->vcpu != NONE && is_new_member(table, owner, number, presence->vcpu)) {
        table->whole.scopes[owner].vcpus += these.vcpus;
        table->known_members[number].vcpu_count++;
    }
}

static void add_presence(struct fold *fold, const struct presence *presence)
{
    uint32_t guest = presence->guest;
    uint32_t vcpu = presence->vcpu;
    struct table *table = fold->table;
    struct member *member = member_of(fold, guest);
    if (!passes(fold, guest, vcpu) || (vcpu == NONE && table->dimensions & BY_VCPU))
        return;
    /* As a rule, a guest's vCPUs come and go together. */
    const struct presence *last = table->dimensions & BY_VCPU ? NULL : member->last_stay;
    if (!last || last->late_ns != presence->late_ns || last->early_ns != presence->early_ns)
        add_stay(fold, fold_enter_scope(fold, guest, vcpu), presence);
    member->last_stay = presence;
    if (fold->delivery->digest && !fold->takes_whole_host && !member->listed)
        ticks_cover(&fold->ticks, scope_of(fold, member, WHOLE), presence);
    bool is_first = !member->listed || table->dimensions & BY_VCPU;
    bool is_vcpu = vcpu != NONE;
    const struct digest_view *digest = fold->delivery->digest;
    bool is_pool = digest && digest->pooled.guests && !guest;
    struct pooled these = is_pool ? digest->pooled : (struct pooled){is_first, is_vcpu};
    member->has_left = presence->early_ns && (!member->listed || member->has_left);
    member->listed = true;
    member->vcpus += these.vcpus;
    for (size_t layer = 0; layer < fold->layers; layer++) {
        /* One that left during a rollup is not there at its end, but has its own row's step. */
        if (!presence->early_ns || (layer == STEP && table->dimensions & BY_GUEST))
            cell_add(fold, cell_of(fold, member, layer),
                     (struct tally){.guests = these.guests, .vcpus = these.vcpus});
        if (is_vcpu && fold->covered_ns)
            scope_of(fold, member, layer)->vcpu_seconds +=
                these.vcpus * (double)(fold->covered_ns - presence->absent_ns) / NS_PER_SECOND;
        if (!is_vcpu && interval_is_sum(fold->interval) &&
            presence->absent_ns != PRESENCE_NOT_LISTED)
            scope_of(fold, member, layer)->traits |= VCPUS_UNKNOWN;
    }
    count_members(fold, presence, these, is_first);
}

void fold_filter_members(struct fold *fold)
{
    const struct table *table = fold->table;
    const struct interval *interval = fold->interval;
    for (size_t index = 0; index <= interval->guest_count; index++) {
        const Wire__Guest *guest = index < interval->guest_count ? interval->guests[index] : NULL;
        fold->members[index].cells[WHOLE] = NONE;
        fold->members[index].passes = fold->takes_whole_host;
        if (fold->takes_whole_host)
            continue;
        uint64_t incarnation =
            guest ? table->roster->guests[fold->delivery->guests[index]].incarnation : 0;
        fold->members[index].passes =
            (!table->pin.incarnation || table->pin.incarnation == incarnation) &&
            filter_passes_incarnation(table->filter, interval->host, guest, incarnation);
    }
}

bool fold_has_member_that_passes(const struct fold *fold)
{
    array_each(vcpu, fold->delivery->contents->vcpus)
        if (passes(fold, vcpu->guest, vcpu->vcpu))
            return true;
    for (size_t index = 0; index < fold->interval->guest_count; index++)
        if (passes(fold, index, NONE))
            return true;
    return passes(fold, NONE, NONE);
}

void fold_add_members(struct fold *fold)
{
    const struct interval *interval = fold->interval;
    if (passes(fold, NONE, NONE) && fold->host_has_scope)
        add_stay(fold, fold_enter_scope(fold, NONE, NONE), &(struct presence){0});
    array_each(vcpu, fold->delivery->contents->vcpus)
        add_presence(fold, vcpu);
    for (size_t index = 0; index < interval->guest_count; index++)
        if (!fold->members[index].listed)
            add_presence(fold, &(struct presence){
                                   .guest = index, .vcpu = NONE, .absent_ns = PRESENCE_NOT_LISTED});
}
