/* The guest addresses that caused exits, gathered from reports, named and ranked. */
#include "aggregator/cli/trace/timeline.h"

#include <string.h>
#include <strings.h>

#include "common/base/order.h"
#include "common/base/text.h"

enum { LIMIT_SITES = 1000000 };

static int compare_addresses(const void *left, const void *right)
{
    const struct site *one = &((const struct code_row *)left)->site;
    const struct site *other = &((const struct code_row *)right)->site;
    return COMPARE(one->address, other->address) ?: memcmp(one, other, sizeof *one);
}

static int compare_counts(const void *left, const void *right)
{
    return COMPARE(((const struct code_row *)right)->count, ((const struct code_row *)left)->count)
               ?: compare_addresses(left, right);
}

static int compare_times(const void *left, const void *right)
{
    return COMPARE(((const struct code_row *)right)->time_ns,
                   ((const struct code_row *)left)->time_ns)
               ?: compare_counts(left, right);
}

static comparison_fn_t order_named(const char *name)
{
    if (!*name || strcasecmp(name, "count") == 0)
        return compare_counts;
    if (strcasecmp(name, "time") == 0 || strcasecmp(name, "time_ns") == 0)
        return compare_times;
    return strcasecmp(name, "address") == 0 ? compare_addresses : NULL;
}

bool code_check(const struct timeline *timeline, struct error *error)
{
    const char *sort = timeline->options->selection.sort;
    return order_named(sort) ||
           FAIL_WRONG_CALL(error, "--code sorts by count, time or address, not by '%s'", sort);
}

static void add_row(struct code *code, const struct code_row *row)
{
    uint32_t number = intern_table_add(&code->sites, &row->site, sizeof row->site);
    if (number == arrlenu(code->rows)) {
        arrput(code->rows, *row);
        return;
    }
    code->rows[number].count = saturating_add(code->rows[number].count, row->count);
    code->rows[number].time_ns = saturating_add(code->rows[number].time_ns, row->time_ns);
}

bool code_add(struct code *code, const struct entry *entry, const Wire__SingleEvent *event)
{
    code->has_old_agent |= !event->has_count;
    if (event->has_count && event->count)
        add_row(code, &(struct code_row){{event->address, entry->host, entry->guest, entry->pid,
                                          entry->key, entry->row_class},
                                         event->count,
                                         .time_ns = event->run_ns});
    return !code->has_old_agent && arrlen(code->rows) < LIMIT_SITES;
}

/* An address without a name stays a row of its own. */
static void merge_functions(struct code *code)
{
    SCOPED(scoped_array) struct code_row *rows = code->rows;
    code->rows = NULL;
    intern_table_clear(&code->sites);
    array_each(row, rows) {
        row->site.address -= row->offset;
        row->offset = 0;
        add_row(code, row);
    }
}

bool code_finish(struct timeline *timeline, struct outcome *outcome, struct error *error)
{
    struct code *code = timeline->code;
    if (code->has_old_agent)
        return FAIL(error, "the agent is too old for --code; upgrade it");
    if (!filter_check_cost(timeline->filter, error))
        return false;
    if (!code->rows && timeline->events_missing)
        return FAIL(error, "the tracepoints kvm_exit and kvm_entry were not recorded");
    if (timeline->is_full)
        arrput(outcome->failures,
               text_format("the trace was cut at the limit of %d addresses", LIMIT_SITES));
    if (!code->rows)
        return true;
    array_sort(code->rows, compare_counts);
    code_name(code, outcome);
    if (code->by_function)
        merge_functions(code);
    array_sort(code->rows, order_named(timeline->options->selection.sort));
    array_each(row, code->rows)
        code->counts[row->mode] = saturating_add(code->counts[row->mode], row->count);
    return true;
}

void code_clear(struct code *code)
{
    intern_table_clear(&code->sites);
    arrfree(code->rows);
}
