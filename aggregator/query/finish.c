/* Turns a table's sums into its part of the answer. */
#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/query/cost.h"
#include "common/base/text.h"
#include "common/model/message.h"

enum { LIMIT_HISTORY_VALUES = 32 << 20 };

static void choose_leading_keys(struct table *table)
{
    const struct intern_table *texts = &table->roster->texts;
    array_each(pair, table->key_counts) {
        struct group *group = &table->whole.groups[pair->group];
        if (pair->count > group->leading_count ||
            (pair->count == group->leading_count &&
             strcmp(intern_table_key(texts, pair->key),
                    intern_table_key(texts, group->leading_key)) < 0)) {
            group->leading_count = pair->count;
            group->leading_key = pair->key;
        }
    }
}

/* A host that said nothing still has its row, of nulls. */
static void add_silent_hosts(struct table *table)
{
    for (size_t number = 0; number < arrlenu(table->whole.coverages); number++) {
        const Wire__Host *facts = table->roster->hosts[number].facts;
        if (!table->whole.coverages[number].relevant || table->whole.coverages[number].seen ||
            table->dimensions & BY_GUEST)
            continue;
        uint32_t scope = table_scope_cell(table, number, facts, NONE, NULL, NONE)->owner;
        table->whole.scopes[scope].traits |= host_traits(facts);
    }
}

/* With the group NONE, those of the totals. */
static struct row_sums sums_of(const struct table *table, uint32_t group)
{
    const struct group_key *key =
        group == NONE ? NULL : intern_table_key(&table->group_keys, group);
    return (struct row_sums){key, key ? &table->whole.scopes[key->scope] : &table->total_scope,
                             key ? &table->whole.groups[group] : &table->total_group,
                             &table->total_scope, &table->total_group};
}

static bool has_no_rows(const struct table *table, const struct scope *scope)
{
    return scope->is_absorbed || (scope->is_pool && !table->selection->pools);
}

static Wire__Row *row_of_sums(const struct table *table, uint32_t group,
                              const struct row_sums *sums)
{
    Wire__Row *row = NEW(Wire__Row);
    wire__row__init(row);
    row_set_figures(table, sums, row);
    if (sums->scope->unmeasured)
        row->unmeasured =
            text_copy(intern_table_key(&table->roster->texts, sums->scope->unmeasured - 1));
    if (group == NONE)
        row_set_origin(row, sums->scope->traits);
    else
        table_name_row(table, group, row);
    return row;
}

static Wire__Row *make_row(const struct table *table, uint32_t group)
{
    struct row_sums sums = sums_of(table, group);
    return has_no_rows(table, sums.scope) ? NULL : row_of_sums(table, group, &sums);
}

/* The cell is NULL if the group has none. */
static Wire__Row *make_row_so_far(const struct table *table, uint32_t group,
                                  const struct cell *cell, const struct group *total)
{
    struct row_sums sums = sums_of(table, group);
    struct scope scope = *sums.scope;
    struct group own = *sums.group;
    scope_sum_so_far(table, &scope);
    if (cell)
        group_sum_so_far(table, &own, cell);
    Wire__Row *row =
        row_of_sums(table, group, &(struct row_sums){sums.key, &scope, &own, &scope, total});
    free(scope.gauges);
    return row;
}

static void add_series(const struct table *table, uint32_t group, size_t seconds, Wire__Row *row)
{
    struct row_sums sums = sums_of(table, group);
    row_set_series(&sums, seconds, row);
    row_set_histories(table, &sums, row);
    if (table->selection->load && group != NONE)
        row_set_load(table, sums.scope, row);
}

static double rank_of(const struct table *table, const struct row_sums *sums)
{
    Wire__Row figures = WIRE__ROW__INIT;
    row_set_figures(table, sums, &figures);
    return table_rank(table, &figures);
}

/* Making rows costs more than their figures do. So where the limit leaves many out, this marks
 * those that it surely does, and returns how many. With `is_wanted`, only those groups compete. */
static size_t rule_out(const struct table *table, const bool *is_wanted, bool *is_out)
{
    size_t count = arrlenu(table->whole.groups);
    size_t limit = table->selection->limit;
    if (!limit || count <= 2 * limit || table->selection->event == EVENT_TRACEPOINT)
        return 0;
    SCOPED(scoped_free) double *ranks = memory_zeroed(count, sizeof *ranks);
    for (size_t group = 0; group < count; group++) {
        struct row_sums sums = sums_of(table, group);
        bool competes = is_wanted ? is_wanted[group] : !has_no_rows(table, sums.scope);
        ranks[group] = competes ? rank_of(table, &sums) : NAN;
    }
    double last = ranks_find_last(ranks, count, limit);
    size_t out = 0;
    for (size_t group = 0; group < count; group++)
        out += is_out[group] = ranks[group] > last;
    return out;
}

struct standing *table_order_so_far(struct table *table, const bool *is_wanted, bool only_leaders)
{
    size_t count = arrlenu(table->whole.groups);
    SCOPED(scoped_free) const struct cell **cells = memory_zeroed(count + 1, sizeof *cells);
    array_each(cell, table->whole.group_cells)
        cells[cell->owner] = cell;
    SCOPED(group_clear) struct group total = {0};
    array_each(group, table->whole.groups)
        group_add(&total, group);
    choose_leading_keys(table);
    SCOPED(scoped_free) bool *is_out = memory_zeroed(count + 1, sizeof *is_out);
    if (only_leaders)
        rule_out(table, is_wanted, is_out);
    SCOPED(scoped_free) Wire__Row **rows = memory_zeroed(count + 1, sizeof *rows);
    for (uint32_t group = 0; group < arrlenu(table->whole.groups); group++)
        if (is_wanted[group] && !is_out[group])
            rows[group] = make_row_so_far(table, group, cells[group], &total);
    SCOPED(scoped_array) uint32_t *order = table_order(table, rows);
    struct standing *standings = NULL;
    array_each(group, order) {
        struct value value = column_value(&table->sort, rows[*group]);
        arrput(standings, ((struct standing){*group, value.kind == VALUE_NULL ? NAN : value.real}));
        message_free(rows[*group]);
    }
    return standings;
}

/* Fills in one for each group that is not out, or none. */
static bool make_rows(const struct table *table, const bool *is_out, Wire__Row **rows,
                      struct error *error)
{
    size_t made = 0;
    bool fits = true;
    for (; fits && made < arrlenu(table->whole.groups); made++) {
        rows[made] = is_out[made] ? NULL : make_row(table, made);
        table->roster->held_bytes += rows[made] ? message_footprint(rows[made]) : 0;
        fits = cost_check(table->roster, 0, error);
    }
    while (!fits && made)
        message_free(rows[--made]);
    return fits;
}

static char *explain_percentiles(const struct table *table, const Wire__Table *result)
{
    for (size_t index = 0; index < result->n_rows; index++) {
        const Wire__Row *row = result->rows[index];
        if (!row->has_mean_ns || row->has_p99_ns || table->selection->without_percentiles)
            continue;
        if (table_tells_vcpus_apart(table))
            return text_copy("the agent has merged the histograms of a guest's vCPUs; "
                             "`kvmfleet trace` and recordings keep them apart");
        if (table->pulses_lack && !table->has_rollups && table->has_pulses)
            return text_copy("histograms by guest and key come with detail intervals, and the "
                             "window holds no whole one with that row");
        return text_copy(table->has_rollups
                             ? "rolled-up data has no histogram for the row; those of exits stay "
                               "by host and reason, and by guest for all but halts together"
                             : "the data has no histogram for all of the row's events");
    }
    return NULL;
}

static bool list_rows(const struct table *table, Wire__Table *result, struct error *error)
{
    size_t count = arrlenu(table->whole.groups);
    SCOPED(scoped_free) Wire__Row **rows = memory_zeroed(count + 1, sizeof *rows);
    SCOPED(scoped_free) bool *is_out = memory_zeroed(count + 1, sizeof *is_out);
    size_t out = rule_out(table, NULL, is_out);
    if (!make_rows(table, is_out, rows, error))
        return false;
    SCOPED(scoped_array) uint32_t *order = table_order(table, rows);
    size_t limit = table->selection->limit;
    result->row_count = arrlenu(order) + out + (table->selection->pools ? 0 : table->pooled_rows);
    result->n_rows = limit ? MIN(limit, arrlenu(order)) : arrlenu(order);
    result->rows = memory_zeroed(result->n_rows + 1, sizeof *result->rows);
    for (size_t place = 0; place < arrlenu(order); place++)
        if (place < result->n_rows)
            result->rows[place] = rows[order[place]];
        else
            message_free(rows[order[place]]);
    result->percentiles_lack = explain_percentiles(table, result);
    result->total = make_row(table, NONE);
    size_t histories = arrlenu(table->metrics) + (table->selection->load ? LOAD_COUNT : 0);
    if (result->n_rows * histories * table->roster->steps.count > LIMIT_HISTORY_VALUES)
        return FAIL(error,
                    "the history is over the limit of %d values; use --limit or a longer --step",
                    LIMIT_HISTORY_VALUES);

    size_t seconds = table_series_length(table);
    table->roster->held_bytes +=
        result->n_rows * (histories * table->roster->steps.count + seconds) * sizeof(double);
    if (!cost_check(table->roster, 0, error))
        return false;
    result->has_series_end_ns = table->selection->series_seconds > 0;
    result->series_end_ns = table->series_start_ns + (int64_t)seconds * NS_PER_SECOND;
    for (size_t place = 0; place < result->n_rows; place++)
        add_series(table, order[place], seconds, result->rows[place]);
    add_series(table, NONE, seconds, result->total);
    return true;
}

Wire__Table *table_finish(struct table *table, struct error *error)
{
    Wire__Table *result = NEW(Wire__Table);
    wire__table__init(result);
    table_find_gaps(table, result);
    add_silent_hosts(table);
    table_weigh_hosts(table);
    table_find_vacancies(table);
    table_sum_cells(table);
    table_link_guests(table);
    if (table_is_ranked(table))
        table_link_outranked(table);
    table_sum_rows(table);
    table_weigh_rows(table);
    table_recount_guests(table);
    choose_leading_keys(table);
    if (list_rows(table, result, error))
        return result;
    message_free(result);
    return NULL;
}
