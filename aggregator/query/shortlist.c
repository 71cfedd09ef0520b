#include "aggregator/query/shortlist.h"

#include <math.h>
#include <string.h>

#include "aggregator/query/parts.h"

/* The engine works the same figures out in another order. */
#define ROUNDING 1e-9

#define IS(field) (sort->offset == offsetof(Wire__Row, field))

static double ledger_bound(const struct column *sort, const uint64_t *state_ns)
{
    double whole_ns = 0;
    for (size_t state = 0; state < STATE_COUNT; state++)
        whole_ns += (double)state_ns[state];
    if (sort->source == FROM_STATE)
        return whole_ns > 0 ? (double)state_ns[sort->source_kind] / whole_ns : 0;
    double wanted_ns = whole_ns - (double)state_ns[STATE_IDLE] - (double)state_ns[STATE_BLOCKED];
    return wanted_ns > 0 ? (double)state_ns[STATE_WAIT] / wanted_ns : 0;
}

/* The guest's figure in the sort column, unless that is null. NaN if the sums do not tell. */
static double bound_of(const struct table *table, const struct guest_sums *sums)
{
    const struct column *sort = &table->sort;
    if (!column_is_figure(sort))
        return NAN;
    if (sort->source == FROM_STATE || IS(steal_share))
        return ledger_bound(sort, sums->state_ns);
    if (table->selection->event != EVENT_VMEXIT)
        return NAN;
    double count = (double)sums->whole.count;
    double seconds = (double)sums->whole.covered_ns / NS_PER_SECOND;
    double latest_seconds = (double)sums->latest.covered_ns / NS_PER_SECOND;
    return IS(count)           ? count
           : IS(rate)          ? count / seconds
           : IS(rate_per_vcpu) ? count / seconds / sums->vcpus
           : IS(current_rate)  ? (double)sums->latest.count / latest_seconds
           : IS(time_ns)       ? (double)sums->whole.time_ns
           : IS(cores)         ? (double)sums->whole.cpu_ns / NS_PER_SECOND / seconds
           : IS(current_cores) ? (double)sums->latest.cpu_ns / NS_PER_SECOND / latest_seconds
                               : NAN;
}

static bool ranks_guests(const struct table *table)
{
    return table->dimensions & BY_GUEST;
}

static bool takes_pool(const struct table *table, const struct interval *names)
{
    const Wire__Selection *selection = table->selection;
    if (!table_covers_host(table, names->host))
        return !ranks_guests(table);
    if (!ranks_guests(table))
        return table_takes_whole_host(table, names);
    return selection->limit && !selection->reverse && !selection->pools && !table->labels &&
           !table->wants_facts && !table->pin.incarnation &&
           !(table->dimensions & BY_WITHIN_SCOPE) &&
           filter_passes_guest(table->filter, names->host, NULL);
}

void query_allow_shortlist(struct query *query)
{
    query->shortlist.is_allowed = query->pooling.may_guess = true;
}

bool query_takes_pool(const struct query *query, const struct interval *names)
{
    array_each(table, query->tables)
        if (!takes_pool(table, names))
            return false;
    return query->shortlist.is_allowed;
}

/* Its rows must be whole guests, and of their figures only sums. */
static bool can_take_ranking(const struct table *table)
{
    const Wire__Selection *selection = table->selection;
    const Wire__Pin *pin = &table->pin;
    return table->dimensions == (BY_HOST | BY_GUEST) && selection->event == EVENT_VMEXIT &&
           selection->limit && !selection->reverse && !selection->pools &&
           !selection->series_seconds && !selection->without_figures && !table->labels &&
           !table->metrics && !table->wants_facts && !table->wants_peaks && !*pin->host &&
           !pin->incarnation && !*pin->key && !*pin->row_class && !table_tells_vcpus_apart(table);
}

struct ranking *query_ranking(struct query *query)
{
    const Wire__Query *request = query->request;
    struct table *table = query->tables;
    if (!query->shortlist.is_allowed || !table || !can_take_ranking(table) || query->redactors ||
        request->at || request->recording || request->marks ||
        filter_may_part_guests(query->filter) || filter_names_keys(query->filter))
        return NULL;
    const struct column *sort = &table->sort;
    struct ranking *ranking = &query->roster.ranking;
    ranking->by = IS(count)     ? RANK_BY_COUNT
                  : IS(time_ns) ? RANK_BY_TIME
                  : IS(cpu_ns)  ? RANK_BY_CPU
                                : RANKED_SUMS;
    ranking->limit = table->selection->limit;
    table->takes_ranking = column_is_figure(sort) && ranking->by < RANKED_SUMS;
    for (table++; table < query->tables + arrlen(query->tables); table++)
        query->tables->takes_ranking &= table->selection == &query->totals;
    return query->tables->takes_ranking ? ranking : NULL;
}

static uint32_t note_identity(struct shortlist *shortlist, uint64_t identity)
{
    if (!identity)
        return NONE;
    uint32_t number = intern_table_add(&shortlist->identities, &identity, sizeof identity);
    if (number == arrlenu(shortlist->is_shared))
        arrput(shortlist->is_shared, false);
    else
        shortlist->is_shared[number] = true;
    return number;
}

void query_offer_guest(struct query *query, uint64_t identity, const struct guest_sums *sums)
{
    uint32_t number = note_identity(&query->shortlist, identity);
    if (!sums)
        return;
    arrput(query->shortlist.offered, number);
    array_each(table, query->tables)
        if (ranks_guests(table))
            arrput(table->ranks, -bound_of(table, sums));
}

bool *query_choose_pooled(struct query *query)
{
    struct shortlist *shortlist = &query->shortlist;
    size_t count = arrlenu(shortlist->offered);
    for (size_t number = 0; count && number < arrlenu(query->roster.guests); number++)
        note_identity(shortlist, query->roster.guests[number].uuid_hash);
    /* Guests of one UUID may turn out to be one row. */
    bool *is_pooled = memory_zeroed(count + 1, sizeof *is_pooled);
    for (size_t index = 0; index < count; index++)
        is_pooled[index] =
            shortlist->offered[index] == NONE || !shortlist->is_shared[shortlist->offered[index]];
    array_each(table, query->tables) {
        if (!table->ranks)
            continue;
        double last =
            ranks_find_last(table->ranks, count, shortlist_length(table->selection->limit));
        for (size_t index = 0; index < count; index++)
            is_pooled[index] &= table->ranks[index] > last;
        for (size_t index = 0; index < count; index++)
            if (is_pooled[index])
                table->pooled_below = fmax(table->pooled_below, -table->ranks[index]);
        arrfree(table->ranks);
    }
    shortlist_clear(shortlist);
    return is_pooled;
}

bool shortlist_holds(const struct table *table, const Wire__Table *result)
{
    if (!table->has_shortlist)
        return true;
    if (result->n_rows < table->selection->limit)
        return false;
    struct value last = column_value(&table->sort, result->rows[result->n_rows - 1]);
    return last.kind != VALUE_NULL && last.real > table->pooled_below * (1 + ROUNDING);
}

bool query_shortlist_has_failed(const struct query *query)
{
    return query->shortlist.has_failed;
}

void shortlist_clear(struct shortlist *shortlist)
{
    intern_table_clear(&shortlist->identities);
    arrfree(shortlist->is_shared);
    arrfree(shortlist->offered);
}
