/* The order of rows. It is total, so that it never depends on the order of arrival. */
#include <math.h>
#include <string.h>

#include "aggregator/query/table.h"
#include "common/base/order.h"

struct entry {
    uint32_t group;
    const Wire__Row *row;
    const Wire__Row *leader; /* its parent, or itself */
    double rank; /* of the leader; it decides most comparisons without a look at a row */
};

static int compare_by(const struct column *column, bool reverse, const Wire__Row *left,
                      const Wire__Row *right)
{
    struct value one = column_value(column, left);
    struct value other = column_value(column, right);
    if (one.kind == VALUE_NULL || other.kind == VALUE_NULL)
        return (one.kind == VALUE_NULL) - (other.kind == VALUE_NULL);
    int order;
    if (one.kind == VALUE_TEXT)
        order = strverscmp(one.text, other.text);
    else if (one.kind == VALUE_INTEGER)
        order = COMPARE(one.integer, other.integer);
    else
        order = COMPARE(one.real, other.real);
    return column_is_figure(column) != reverse ? -order : order;
}

double table_rank(const struct table *table, const Wire__Row *row)
{
    struct value value = column_value(&table->sort, row);
    if (value.kind == VALUE_NULL || !column_is_figure(&table->sort))
        return INFINITY;
    return table->selection->reverse ? value.real : -value.real;
}

static int compare_rows(const struct table *table, const Wire__Row *left, const Wire__Row *right)
{
    int order = compare_by(&table->sort, table->selection->reverse, left, right);
    if (!order && column_is_figure(&table->sort))
        order = COMPARE(right->count, left->count);
    for (const struct column *column = column_table; !order && column->name; column++)
        if (column->names_row)
            order = compare_by(column, false, left, right);
    for (size_t index = 0; !order && index < arrlenu(table->labels); index++) {
        struct column label = column_of_label(table->labels[index]);
        order = compare_by(&label, false, left, right);
    }
    if (order)
        return order;
    return COMPARE(left->incarnation, right->incarnation);
}

static int compare_entries(const void *left, const void *right, void *table)
{
    const struct entry *one = left;
    const struct entry *other = right;
    if (one->rank != other->rank)
        return COMPARE(one->rank, other->rank);
    if (one->leader != other->leader)
        return compare_rows(table, one->leader, other->leader);
    int order = (one->row != one->leader) - (other->row != other->leader);
    return order ?: compare_rows(table, one->row, other->row);
}

static uint32_t leader_of(const struct table *table, uint32_t group)
{
    struct group_key key = *(const struct group_key *)intern_table_key(&table->group_keys, group);
    if (key.parent == NONE)
        return group;
    key.key = key.parent;
    key.parent = NONE;
    uint32_t parent = intern_table_find(&table->group_keys, &key, sizeof key);
    return parent == INTERN_TABLE_MISSING ? group : parent;
}

uint32_t *table_order(const struct table *table, Wire__Row *const *rows)
{
    SCOPED(scoped_array) struct entry *entries = NULL;
    for (uint32_t group = 0; group < arrlenu(table->whole.groups); group++)
        if (rows[group]) {
            const Wire__Row *leader = rows[leader_of(table, group)];
            arrput(entries,
                   ((struct entry){group, rows[group], leader, table_rank(table, leader)}));
        }
    if (entries)
        qsort_r(entries, arrlenu(entries), sizeof *entries, compare_entries, (void *)table);
    uint32_t *groups = NULL;
    array_each(entry, entries)
        arrput(groups, entry->group);
    return groups;
}
