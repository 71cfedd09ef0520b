/* The result of a trace of probe sets: a table for each event, from one ordinary query. */
#include "aggregator/cli/trace/trace.h"

#include <stdio.h>

#include "aggregator/analysis/question.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/output.h"
#include "aggregator/cli/report.h"
#include "aggregator/cli/source/conversation.h"
#include "common/base/text.h"
#include "common/model/message.h"

bool tables_prepare(struct tables *tables, const struct query_options *options, uint32_t events,
                    struct error *error)
{
    *tables = (struct tables){.options = options, .query = options->query};
    tables->query.tables = tables->pointers;
    tables->query.n_tables = 0;
    for (unsigned event = 0; event < EVENT_COUNT; event++) {
        if (!(events & 1U << event))
            continue;
        Wire__Selection *selection = &tables->selections[event];
        *selection = options->selection;
        selection->event = event;
        selection->ledger = event == EVENT_STATE;
        report_set_defaults(selection, options->format);
        column_choice_provide(&options->columns, selection);
        tables->pointers[tables->query.n_tables++] = selection;
    }
    if (options->format == FORMAT_FOLDED && tables->query.n_tables > 1)
        return FAIL_WRONG_CALL(error, "folded stacks are of one event; choose it with --event");
    if (options->source.inputs)
        return true;
    struct query *trial = query_new(&tables->query, QUERY_NO_CLOCK, error);
    query_free(trial);
    return trial;
}

static void label_with_event(Wire__Row *row, uint32_t event)
{
    Wire__Label label = WIRE__LABEL__INIT;
    label.name = "event";
    label.value = (char *)event_kinds[event].name;
    row->labels = memory_resize(row->labels, (row->n_labels + 1) * sizeof(Wire__Label *));
    row->labels[row->n_labels++] = message_copy(&label);
}

/* A host's gaps show in every table, so the one that covers least speaks for all. */
static void print_merged(const struct tables *tables, const Wire__Answer *answer,
                         const struct outcome *outcome)
{
    enum format format = tables->options->format;
    SCOPED(scoped_array) Wire__Row **rows = NULL;
    SCOPED(scoped_free) char *names = text_copy("event");
    Wire__Table merged = *answer->tables[0];
    for (size_t index = 0; index < answer->n_tables; index++) {
        const Wire__Selection *selection = tables->pointers[index];
        const Wire__Table *table = answer->tables[index];
        SCOPED(scoped_free) char *figures = report_columns(selection, format);
        struct listing listing = {selection, table, figures, .choice = &tables->options->columns};
        SCOPED(sheet_clear) struct sheet sheet = listing_sheet(&listing, format);
        const struct field *fields = sheet_row(&sheet, SHEET_BLANK);
        array_each(field, fields)
            text_append(&names, ",%s", field->column.name);
        for (size_t row = 0; row < table->n_rows; row++) {
            label_with_event(table->rows[row], selection->event);
            arrput(rows, table->rows[row]);
        }
        if (table->coverage < merged.coverage)
            merged = *table;
    }
    SET_REPEATED(&merged, rows, rows);
    Wire__Selection none = WIRE__SELECTION__INIT;
    struct listing listing = {.selection = &none, .table = &merged, .columns = names};
    if (format == FORMAT_CSV) {
        output_csv(answer, &listing);
        return;
    }
    json_t *document = output_json_answer(answer, &listing);
    json_object_set_new(document, "notices", outcome_json(outcome));
    json_print(document);
}

static void print(const struct tables *tables, const Wire__Answer *answer,
                  const struct outcome *outcome)
{
    enum format format = tables->options->format;
    output_notices(answer);
    if (format == FORMAT_JSON || format == FORMAT_CSV) {
        print_merged(tables, answer, outcome);
        return;
    }
    if (format == FORMAT_TABLE)
        output_window(stdout, answer);
    for (size_t index = 0; index < answer->n_tables; index++) {
        const Wire__Selection *selection = tables->pointers[index];
        SCOPED(scoped_free) char *columns = report_columns(selection, format);
        if (format == FORMAT_TABLE)
            printf("%s%s: %s\n", index ? "\n" : "", event_kinds[selection->event].name,
                   event_kinds[selection->event].help);
        struct listing listing = {selection, answer->tables[index], columns, true,
                                  &tables->options->columns};
        output_answer(&(Wire__Answer)WIRE__ANSWER__INIT, &listing, format);
    }
}

bool tables_show_archived(const struct tables *tables, struct outcome *outcome, struct error *error)
{
    struct span window = outcome_window(outcome);
    SCOPED(scoped_array) char **hosts = NULL;
    for (uint32_t number = 0; number < intern_table_size(&outcome->hosts); number++)
        arrput(hosts, (char *)intern_table_key(&outcome->hosts, number));
    Wire__Filter filter = *tables->query.filter;
    SET_REPEATED(&filter, hosts, hosts);
    Wire__Query query = tables->query;
    query.filter = &filter;
    query.since = MOMENT_AT(window.start_ns);
    query.until = MOMENT_AT(window.end_ns);

    const struct source_options *source = &tables->options->source;
    SCOPED(scoped_message) Wire__Answer *answer = NULL;
    if (hosts_await_archive(source, outcome, error))
        answer = source_ask_once(source, SOURCE_ONCE, &query, error);
    if (answer) {
        print(tables, answer, outcome);
        return true;
    }
    return FAIL_CONTEXT(error,
                        "what was measured will be in the archive, for `kvmfleet report "
                        "--since %s --event EVENT`; it cannot be read now",
                        BRIEF(cell_rfc3339(window.start_ns)));
}

struct question {
    struct source *source;
    Wire__Answer *answer;
    struct error *error;
};

static void on_answer(void *context, Wire__Answer *answer, const struct error *error)
{
    struct question *question = context;
    question->answer = answer;
    if (!answer)
        *question->error = *error;
    source_close(question->source);
    question->source = NULL;
}

static void interrupt(void *context)
{
    struct question *question = context;
    if (question->source)
        source_end_input(question->source);
}

bool tables_show_recorded(const struct tables *tables, struct error *error)
{
    const struct source_options *options = &tables->options->source;
    struct question question = {.error = error};
    struct wait_loop wait_loop = {.interrupt = interrupt, .context = &question};
    if (!wait_loop_open(&wait_loop, error))
        return false;
    question.source = source_open(&wait_loop.loop, options, SOURCE_ONCE, error);
    if (question.source)
        source_ask(question.source, &tables->query, on_answer, &question);
    if (question.source && options->local)
        wait_loop_begin(&wait_loop, source_name(question.source), options->for_ns);
    wait_loop_run(&wait_loop);
    SCOPED(scoped_message) Wire__Answer *answer = question.answer;
    if (answer)
        print(tables, answer, &(struct outcome){0});
    return answer;
}
