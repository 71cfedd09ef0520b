#include "aggregator/query/table.h"

#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "aggregator/query/label.h"
#include "common/base/text.h"

enum {
    LIMIT_GROUPS = 250000,
    LIMIT_CELLS = 2000000,
    LIMIT_SERIES_SECONDS = 600,
    LIMIT_SERIES_VALUES = 16 << 20,
};

static const struct dimension_row {
    const char *name;
    unsigned dimensions;
} dimension_rows[] = {
    {"key", BY_KEY},
    {"class", BY_CLASS},
    {"host", BY_HOST},
    {"guest", BY_HOST | BY_GUEST},
    {"pid", BY_HOST | BY_GUEST},
    {"vcpu", BY_HOST | BY_GUEST | BY_VCPU},
    {"cpu", BY_CPU},
};

static bool add_dimension(struct table *table, const char *name, struct error *error)
{
    for (size_t index = 0; index < LENGTH(dimension_rows); index++)
        if (strcasecmp(name, dimension_rows[index].name) == 0) {
            table->dimensions |= dimension_rows[index].dimensions;
            return true;
        }
    if (column_named(name))
        return FAIL_WRONG_CALL(error, "cannot group by the column %s; for a label, write label:%s",
                               name, name);
    if (arrlen(table->labels) == LIMIT_GROUPING_LABELS)
        return FAIL_WRONG_CALL(error, "--by is over the limit of %d labels", LIMIT_GROUPING_LABELS);
    arrput(table->labels, label_name(name));
    return true;
}

static bool choose_sort(struct table *table, struct error *error)
{
    const char *name = table->selection->sort;
    if (!*name)
        name = table->selection->event == EVENT_STATE ? "time_ns" : "count";
    const struct column *column = column_named(name);
    for (const struct column *titled = column_table; titled->name && !column; titled++)
        if (strcasecmp(titled->title, name) == 0)
            column = titled;
    if (column) {
        table->sort = *column;
        return true;
    }
    table->sort = column_of_label(name);
    array_each(label, table->labels)
        if (strcmp(*label, label_name(name)) == 0)
            return true;
    for (size_t index = 0; table->selection->facts && label_automatic(index); index++)
        if (strcmp(label_automatic(index), name) == 0)
            return true;

    const struct column *nearest = column_table;
    for (column = column_table; column->name; column++)
        if (text_nearness(name, column->name) < text_nearness(name, nearest->name))
            nearest = column;
    if (text_nearness(name, nearest->name) < TEXT_FAR)
        return FAIL_WRONG_CALL(error, "cannot sort by '%s'; did you mean '%s'?", name,
                               nearest->name);
    return FAIL_WRONG_CALL(error, "cannot sort by '%s'; `kvmfleet columns` lists them", name);
}

bool table_prepare(struct table *table, struct error *error)
{
    const Wire__Selection *selection = table->selection;
    if (selection->event >= EVENT_COUNT)
        return FAIL(error, "this version does not know event %u; upgrade it", selection->event);
    if (selection->series_seconds > LIMIT_SERIES_SECONDS)
        return FAIL(error, "a series is over the limit of %d seconds", LIMIT_SERIES_SECONDS);
    table->pin = selection->pin ? *selection->pin : (Wire__Pin)WIRE__PIN__INIT;
    if (table->pin.n_vcpus > 1)
        return FAIL(error, "a pin names at most one vCPU");
    for (size_t index = 0; index < selection->n_by; index++)
        if (!add_dimension(table, selection->by[index], error))
            return false;
    if (!choose_sort(table, error))
        return false;

    table->wants_ledger = selection->ledger || table->sort.need == NEEDS_LEDGER;
    table->wants_facts = selection->facts || table->sort.need == NEEDS_FACTS;
    table->wants_leading_key = selection->leading_key || table->sort.need == NEEDS_LEADING_KEY;
    int64_t end_ns = MIN(table->roster->window.end_ns, table->roster->now_ns);
    table->series_start_ns = (end_ns / NS_PER_SECOND - selection->series_seconds) * NS_PER_SECOND;
    return true;
}

void table_clear(struct table *table)
{
    array_each(supply, table->supplies)
        arrfree(supply->probes_off);
    array_each(scope, table->scopes) {
        free(scope->gauges);
        free(scope->seconds_covered);
    }
    array_each(group, table->groups) {
        measure_clear(&group->work);
        measure_clear(&group->halts);
        measure_clear(&group->delays);
        free(group->series);
    }
    arrfree(table->labels);
    arrfree(table->supplies);
    arrfree(table->scopes);
    arrfree(table->scope_cells);
    arrfree(table->groups);
    arrfree(table->group_cells);
    arrfree(table->key_counts);
    catalog_clear(&table->scope_keys);
    catalog_clear(&table->scope_cell_keys);
    catalog_clear(&table->group_keys);
    catalog_clear(&table->group_cell_keys);
    catalog_clear(&table->members);
    catalog_clear(&table->key_pairs);
}

bool table_check_size(const struct table *table, struct error *error)
{
    size_t groups = MAX(arrlenu(table->groups), arrlenu(table->scopes));
    size_t limit =
        MIN(LIMIT_GROUPS, LIMIT_SERIES_VALUES / MAX(table->selection->series_seconds, 1));
    size_t cells = arrlenu(table->group_cells) + arrlenu(table->key_counts);
    if (groups <= limit && MAX(cells, catalog_size(&table->members)) <= LIMIT_CELLS)
        return true;
    return FAIL(error,
                "the query is over the limit of %zu rows, or of %d across its hosts; "
                "add a filter, shorten the window or group by fewer columns",
                limit, LIMIT_CELLS);
}

bool table_covers_host(const struct table *table, const Wire__Host *host)
{
    return filter_admits_host(table->filter, host) &&
           (!*table->pin.host || strcmp(table->pin.host, host_name(host)) == 0);
}

struct supply *table_supply(struct table *table, uint32_t host)
{
    while (arrlenu(table->supplies) <= host)
        arrput(table->supplies, (struct supply){0});
    return &table->supplies[host];
}

static uint32_t find_group(struct table *table, struct group_key key)
{
    uint32_t number = catalog_add(&table->group_keys, &key, sizeof key);
    if (number == arrlenu(table->groups))
        arrput(table->groups, ((struct group){.leading_key = NONE}));
    return number;
}

struct cell *table_scope_cell(struct table *table, uint32_t host, const Wire__Host *host_facts,
                              uint32_t guest, const Wire__Guest *facts, uint32_t vcpu)
{
    struct scope_key key = {.host = table->dimensions & BY_HOST ? host : NONE,
                            .guest = table->dimensions & BY_GUEST ? guest : NONE,
                            .vcpu = table->dimensions & BY_VCPU ? vcpu : NONE};
    for (size_t index = 0; index < arrlenu(table->labels); index++)
        key.labels[index] =
            roster_text(table->roster, label_value(host_facts, facts, table->labels[index]));
    uint32_t scope = catalog_add(&table->scope_keys, &key, sizeof key);
    if (scope == arrlenu(table->scopes)) {
        arrput(table->scopes, (struct scope){0});
        /* What exists and does nothing has a row of zeros. */
        if (!(table->dimensions & BY_WITHIN_SCOPE))
            find_group(table, (struct group_key){scope, NONE, NONE, NONE, NONE, NONE});
    }

    uint32_t pair[] = {scope, host};
    uint32_t number = catalog_add(&table->scope_cell_keys, pair, sizeof pair);
    if (number == arrlenu(table->scope_cells))
        arrput(table->scope_cells, ((struct cell){.owner = scope, .host = host}));
    return &table->scope_cells[number];
}

struct cell *table_group_cell(struct table *table, struct group_key key, uint32_t host)
{
    struct {
        struct group_key group;
        uint32_t host;
    } pair = {key, host};
    uint32_t number = catalog_add(&table->group_cell_keys, &pair, sizeof pair);
    if (number == arrlenu(table->group_cells)) {
        struct cell cell = {.owner = find_group(table, key), .host = host};
        arrput(table->group_cells, cell);
    }
    return &table->group_cells[number];
}

unsigned host_traits(const Wire__Host *host)
{
    return (host->origin == WIRE__ORIGIN__REPLAYED ? REPLAYED : 0) |
           (host->origin == WIRE__ORIGIN__GENERATED ? GENERATED : 0) |
           (*host->architecture && !strstr(host->architecture, "86") ? NOT_X86 : 0);
}
