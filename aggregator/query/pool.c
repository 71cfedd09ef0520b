#include "aggregator/query/pool.h"
#include "common/base/repeats.h"

#include <math.h>
#include <string.h>

/* Fewer cost little, and pooling them could cost a second reading. */
enum { FEWEST_POOLED = 8192 };

static uint64_t identity_of(const struct guest *guest)
{
    return guest->uuid_hash ?: guest->incarnation;
}

static bool is_passing(const struct roster *roster, const struct guest *guest)
{
    struct span around = {guest->seen.start_ns - JITTER_NS, guest->seen.end_ns + JITTER_NS};
    return !guest->is_pool && ranges_length(roster->hosts[guest->host].measured, around.start_ns,
                                            around.end_ns) == around.end_ns - around.start_ns;
}

static uint32_t guest_of_group(const struct table *table, uint32_t group)
{
    const struct group_key *key = intern_table_key(&table->group_keys, group);
    return ((const struct scope_key *)intern_table_key(&table->scope_keys, key->scope))->guest;
}

/* Counts, times and the ledger's shares do not depend on how long a host has measured. */
static bool ranks_across_hosts(const struct column *sort)
{
    return sort->need == NEEDS_LEDGER
               ? sort->unit == UNIT_SHARE
               : sort->need == NEEDS_NOTHING && (sort->unit == UNIT_COUNT || sort->unit == UNIT_NS);
}

/* A passing guest's rate can only fall, as more of its host's time comes. */
static bool can_only_fall(const struct column *sort)
{
    return sort->need != NEEDS_FACTS &&
           (sort->unit == UNIT_RATE || sort->unit == UNIT_BYTE_RATE || sort->unit == UNIT_CORES);
}

static bool seems_done(const struct roster *roster, const struct host *host)
{
    struct span window = roster->window;
    return !host->is_being_read ||
           window.end_ns - host->latest_ns <= (window.end_ns - window.start_ns) / 1000;
}

/* Rows of one host are in their final order already, as their figures share its time. The rates of
 * hosts that seem to be done are ranked together too. That is a guess, which the shortlist checks.
 */
static void keep_leaders(struct table *table, bool may_guess, const bool *may_go, bool *goes)
{
    size_t count = arrlenu(table->whole.groups);
    SCOPED(scoped_free) bool *is_wanted = memory_zeroed(count + 1, sizeof *is_wanted);
    for (uint32_t group = 0; group < count; group++)
        is_wanted[group] =
            guest_of_group(table, group) != NONE && may_go[guest_of_group(table, group)];
    bool is_exact = ranks_across_hosts(&table->sort);
    may_guess &= can_only_fall(&table->sort) && !table->selection->reverse;
    SCOPED(scoped_array) struct standing *order = table_order_so_far(table, is_wanted, is_exact);
    SCOPED(scoped_free)
    uint32_t *rows_kept = memory_zeroed(arrlenu(table->roster->hosts), sizeof *rows_kept);
    size_t room = shortlist_length(table->selection->limit);
    double last = INFINITY;
    array_each(row, order) {
        uint32_t guest = guest_of_group(table, row->group);
        uint32_t host = table->roster->guests[guest].host;
        if (rows_kept[is_exact ? 0 : host]++ >= table->selection->limit)
            continue;
        bool competes = may_guess && seems_done(table->roster, &table->roster->hosts[host]);
        if (competes && !room && row->figure < last) {
            table->pooled_below = fmax(table->pooled_below, row->figure);
            table->has_shortlist = true;
            continue;
        }
        if (competes && room && !--room)
            last = row->figure;
        goes[guest] = false;
        table->roster->guests[guest].ranked_ns = table->roster->guests[guest].seen.end_ns;
    }
}

static void keep_those_with_rows(const struct table *table, bool *goes)
{
    const Wire__Selection *selection = table->selection;
    bool shows_all = table->dimensions & BY_GUEST && !selection->limit && !selection->pools;
    for (uint32_t scope = 0; shows_all && scope < intern_table_size(&table->scope_keys); scope++) {
        const struct scope_key *key = intern_table_key(&table->scope_keys, scope);
        if (key->guest != NONE)
            goes[key->guest] = false;
    }
    for (uint32_t group = 0; group < intern_table_size(&table->group_keys); group++) {
        const struct group_key *key = intern_table_key(&table->group_keys, group);
        if (key->peer != NONE)
            goes[key->peer] = false;
    }
}

/* Returns how many may go, whatever their rank. */
static size_t find_needless(const struct pooling *pooling, const struct roster *roster,
                            const struct table *tables, bool *may_go)
{
    for (size_t number = 0; number < arrlenu(roster->guests); number++) {
        const struct guest *guest = &roster->guests[number];
        uint64_t identity = identity_of(guest);
        may_go[number] = is_passing(roster, guest) && !filter_names_guest(tables->filter, guest) &&
                         !intern_table_has(pooling->spared, &identity, sizeof identity);
    }
    array_each(table, tables)
        keep_those_with_rows(table, may_go);
    size_t count = 0;
    for (size_t number = 0; number < arrlenu(roster->guests); number++)
        count += may_go[number];
    return count;
}

static void spare(struct pooling *pooling, uint64_t identity)
{
    pooling->has_spared |= intern_table_insert(pooling->spared, &identity, sizeof identity);
}

static void sweep(struct pooling *pooling, struct roster *roster, struct table *tables)
{
    /* A leader that has come back may lose its rank, to a guest that was pooled. */
    array_each(guest, roster->guests)
        if (guest->ranked_ns && guest->ranked_ns != guest->seen.end_ns)
            spare(pooling, identity_of(guest));
    size_t count = arrlenu(roster->guests);
    SCOPED(scoped_free) bool *may_go = memory_zeroed(2 * count + 1, sizeof *may_go);
    if (find_needless(pooling, roster, tables, may_go) < (pooling->identities ? 1 : FEWEST_POOLED))
        return;
    bool *goes = memcpy(may_go + count, may_go, count * sizeof *may_go);
    array_each(table, tables)
        if (table->dimensions & BY_GUEST && table->selection->limit)
            keep_leaders(table, pooling->may_guess, may_go, goes);
    for (size_t number = 0; number < count; number++)
        if (goes[number])
            arrput(pooling->identities, identity_of(&roster->guests[number]));
    SCOPED(scoped_array) uint32_t *numbers = roster_pool_guests(roster, goes);
    array_each(table, tables)
        table_renumber_guests(table, numbers);
}

void pooling_sweep_if_due(struct pooling *pooling, struct roster *roster, struct table *tables)
{
    if (!pooling->spared ||
        arrlenu(roster->guests) < pooling->guests_left / 2 * 3 + 2 * (size_t)FEWEST_POOLED)
        return;
    sweep(pooling, roster, tables);
    pooling->guests_left = arrlenu(roster->guests);
    array_each(host, roster->hosts)
        host->is_being_read = false;
}

bool pooling_settle(struct pooling *pooling, struct roster *roster, struct table *tables)
{
    if (!pooling->identities)
        return true;
    sweep(pooling, roster, tables);
    /* Those that have stayed for their rank would have another, if they had a history. */
    SCOPED(scoped_free) bool *is_ranked = memory_zeroed(arrlenu(roster->guests), sizeof(bool));
    find_needless(pooling, roster, tables, is_ranked);
    SCOPED(repeats_clear)
    struct repeats repeats = repeats_new(arrlenu(pooling->identities) + arrlenu(roster->guests));
    array_each(guest, roster->guests)
        if (is_ranked[guest - roster->guests])
            arrput(pooling->identities, identity_of(guest));
        else
            repeats_add(&repeats, identity_of(guest));
    array_each(identity, pooling->identities)
        repeats_add(&repeats, *identity);
    SCOPED(intern_table_clear) struct intern_table pooled = {0};
    array_each(identity, pooling->identities)
        if (repeats_may_have(&repeats, *identity) &&
            !intern_table_insert(&pooled, identity, sizeof *identity))
            spare(pooling, *identity);
    array_each(guest, roster->guests) {
        uint64_t identity = identity_of(guest);
        if (!guest->is_pool && !is_ranked[guest - roster->guests] &&
            intern_table_has(&pooled, &identity, sizeof identity))
            spare(pooling, identity);
    }
    return !pooling->has_spared;
}

void pooling_clear(struct pooling *pooling)
{
    arrfree(pooling->identities);
}
