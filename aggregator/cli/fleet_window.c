#include "aggregator/cli/fleet_window.h"

#include <sys/param.h>

#include "aggregator/analysis/question.h"
#include "common/model/message.h"

Wire__Answer *fleet_window_ask(const struct fleet_window *fleet, Wire__Query query,
                               struct span span, Wire__Selection *selection, struct error *error)
{
    query.since = MOMENT_AT(span.start_ns);
    query.until = span.end_ns == INT64_MAX ? NULL : MOMENT_AT(span.end_ns);
    query.tables = selection ? &selection : query.tables;
    query.n_tables = selection ? 1 : query.n_tables;
    return conversation_ask(fleet->conversation, &query, error);
}

/* An empty window lists every host with its latest facts, and reads none of an archive's data. */
static Wire__Answer *list_hosts(const struct fleet_window *fleet, Wire__Filter filter,
                                struct span span, struct error *error)
{
    Wire__Selection selection =
        SELECTION("host", BY("host"), .facts = true, .without_percentiles = true);
    filter.n_labels = 0;
    span.start_ns = fleet->is_remote ? span.end_ns : span.start_ns;
    return fleet_window_ask(fleet, QUERY(.filter = &filter), span, &selection, error);
}

bool fleet_window_check(const struct query_options *options, const char *command,
                        struct error *error)
{
    const Wire__Filter *filter = &options->filter;
    if (options->query.at)
        return FAIL_WRONG_CALL(error, "%s needs a window: use --since and --until", command);
    return !(filter->n_guests || filter->n_pids || filter->n_vcpus || *filter->key_pattern) ||
           FAIL_WRONG_CALL(error, "%s is about whole hosts; use --host or --label", command);
}

bool fleet_window_open(struct fleet_window *fleet, const struct source_options *source,
                       const Wire__Query *query, struct error *error)
{
    fleet->is_remote = source_is_remote(source);
    fleet->filter = filter_new(query->filter, error);
    fleet->conversation = fleet->filter ? conversation_open(source, SOURCE_KEPT, error) : NULL;
    struct span asked;
    struct span *with_data = &fleet->with_data;
    if (!fleet->conversation ||
        !conversation_find_window(fleet->conversation, query, &asked, &with_data->start_ns, error))
        return false;
    fleet->hosts = list_hosts(fleet, *query->filter, asked, error);
    if (!fleet->hosts)
        return false;
    const Wire__Table *hosts = fleet->hosts->tables[0];
    repeated_each(row, hosts, rows)
        with_data->end_ns = MAX(with_data->end_ns, (int64_t)row->last_report_ns);
    fleet->asked_end_ns = asked.end_ns;
    fleet->window = (struct span){MAX(asked.start_ns, with_data->start_ns),
                                  MIN(asked.end_ns, with_data->end_ns)};
    return fleet->window.start_ns < fleet->window.end_ns ||
           FAIL(error, "there is no data in the window; try an earlier --since");
}

void fleet_window_clear(struct fleet_window *fleet)
{
    conversation_close(fleet->conversation);
    filter_free(fleet->filter);
    message_free(fleet->hosts);
}

void fleet_window_add_gaps(struct fleet_window *fleet, Wire__Table *sum, const Wire__Table *table)
{
    repeated_each(gap, table, gaps)
        arrput(sum->gaps, gap);
    sum->n_gaps = arrlenu(sum->gaps);
    sum->gap_count += table->gap_count;
    if (!table->has_coverage || !table->n_rows)
        return;
    double covered =
        sum->coverage * (double)fleet->covered_rows + table->coverage * (double)table->n_rows;
    fleet->covered_rows += table->n_rows;
    sum->has_coverage = true;
    sum->coverage = covered / (double)fleet->covered_rows;
}
