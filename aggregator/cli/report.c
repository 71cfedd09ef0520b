#include "aggregator/cli/report.h"

#include <stdio.h>
#include <strings.h>

#include "aggregator/analysis/question.h"
#include "aggregator/cli/commands.h"
#include "aggregator/cli/output/output.h"
#include "aggregator/cli/preset.h"
#include "aggregator/cli/source/conversation.h"
#include "common/base/text.h"
#include "common/model/event.h"
#include "common/model/message.h"

bool report_groups_by(const Wire__Selection *selection, const char *name)
{
    repeated_each(by, selection, by)
        if (strcasecmp(by, name) == 0)
            return true;
    return false;
}

static char *columns_for_scripts(const Wire__Selection *selection)
{
    const struct event_kind *kind = &event_kinds[selection->event];
    char *list = text_copy(COUNT_COLUMNS);
    text_append(&list, "%s,share,rate_per_vcpu",
                kind->timed_by ? "," TIME_COLUMNS ",mean_ns,time_share" : "");
    if (kind->cpu_timed_by)
        text_append(&list, ",cores%s", selection->event == EVENT_VMEXIT ? ",halt_ns" : "");
    if (kind->counted_by == PROBES_HOSTWORK)
        text_append(&list, ",latency_count,latency_mean_ns,latency_max_ns");
    if (selection->event == EVENT_STATE && !report_groups_by(selection, "key"))
        text_append(&list, "," LEDGER_COLUMNS);
    if (preset_of_event(selection->event))
        text_append(&list, ",%s", preset_of_event(selection->event)->figures);
    return list;
}

char *report_columns(const Wire__Selection *selection, enum format format)
{
    const struct event_kind *kind = &event_kinds[selection->event];
    bool is_by_kind = report_groups_by(selection, "key") || report_groups_by(selection, "class");
    if (format != FORMAT_TABLE)
        return columns_for_scripts(selection);
    if (preset_of_event(selection->event))
        return text_copy(preset_of_event(selection->event)->figures);
    /* A narrow terminal drops the last columns, so the time that guests lose comes first. */
    if (selection->event == EVENT_STATE)
        return text_copy(is_by_kind
                             ? "time_ns,time_share"
                             : "time_ns," LEDGER_BAR ",wait_share?,blocked_share?,guest_share?,"
                               "kernel_share?,vmm_share?,poll_share?,idle_share?,time_share");
    if (selection->event == EVENT_WAIT)
        return text_copy("count,time_ns,time_share,max_ns,mean_ns,p50_ns,p99_ns,rate");
    if (kind->counted_by == PROBES_HOSTWORK)
        return text_copy(
            "count,time_ns,time_share,cpu_ns?,mean_ns,max_ns,latency_mean_ns?,latency_max_ns?");
    if (!kind->timed_by)
        return text_copy("count,share,rate");
    if (kind->cpu_timed_by && !is_by_kind)
        return text_format("count,share,rate,cores?,time_share,min_ns,max_ns,mean_ns,p50_ns,p99_ns,"
                           "time_ns,cpu_ns?%s",
                           selection->event == EVENT_VMEXIT ? ",halt_ns" : "");
    /* Those of perf kvm stat come first. */
    return text_copy("count,share,time_share,min_ns,max_ns,mean_ns,p50_ns,p99_ns,rate,time_ns,"
                     "cpu_ns?");
}

void report_set_defaults(Wire__Selection *selection, enum format format)
{
    static char *const by_key[] = {"key", "cpu"};
    static char *const by_class[] = {"class", "key"};
    uint32_t probes = event_kinds[selection->event].counted_by;
    bool in_detail = probes & (PROBES_SLEEPS | PROBES_HOSTWORK);
    if (event_kinds[selection->event].is_delay && !*selection->sort)
        selection->sort = "time_ns";
    const struct preset *preset = preset_of_event(selection->event);
    if (preset && !*selection->sort)
        selection->sort = (char *)preset->sort;
    if (selection->n_by)
        return;
    if (preset && format == FORMAT_TABLE) {
        selection->by = (char **)preset->by;
        while (selection->n_by < LENGTH(preset->by) && preset->by[selection->n_by])
            selection->n_by++;
        return;
    }
    bool is_tree = probes == PROBES_SLEEPS && format == FORMAT_TABLE;
    selection->by = (char **)(is_tree ? by_class : by_key);
    selection->n_by = in_detail && format == FORMAT_TABLE ? 2 : 1;
}

Wire__Answer *report_ask(struct query_options *options, struct error *error)
{
    options->query.default_span_ns = REPORT_SPAN_NS;
    return source_ask_once(&options->source, SOURCE_ONCE, &options->query, error);
}

static void print_json_with_header(const Wire__Answer *answer, const struct listing *listing)
{
    json_t *facts = json_array();
    repeated_each(host, answer->tables[1], rows)
        if (host->facts)
            json_array_append_new(facts, output_json_facts(host->facts));
    json_t *document = output_json_answer(answer, listing);
    json_object_set_new(document, "hosts", facts);
    output_notices(answer);
    json_print(document);
}

static void print_header(const Wire__Table *hosts)
{
    repeated_each(host, hosts, rows)
        if (host->facts) {
            output_facts(stdout, host, "");
            putchar('\n');
        }
}

bool report_command(int argc, char **argv, struct error *error)
{
    static const struct option_row rows[] = {
        {"header", NULL, "show each host's facts first", option_switch, .offset = 0},
        {0},
    };
    bool with_header = false;
    const struct query_command command = {
        .usage =
            "usage: kvmfleet report [--event EVENT] [--by COLUMN,...] [OPTION...]\n\n"
            "Counts and times an event: over an aggregator's last 5 minutes, or a whole file.\n"
            "--format folded prints stacks for a flame graph.",
        .chooses_rows = true,
        .more_formats = 1U << FORMAT_FOLDED,
        .rows = rows,
        .target = &with_header};
    SCOPED(query_options_clear) struct query_options options = {0};
    if (!query_options_start(&options, &command, argc, argv, error))
        return options.parsed.answered;
    if (with_header && options.format == FORMAT_CSV)
        return FAIL_WRONG_CALL(error, "CSV has no place for --header; use --format json");
    if (with_header && options.format == FORMAT_FOLDED)
        return FAIL_WRONG_CALL(error, "folded stacks have no place for --header");

    report_set_defaults(&options.selection, options.format);
    options.selection.ledger = options.selection.event == EVENT_STATE;
    column_choice_provide(&options.columns, &options.selection);
    Wire__Selection hosts = SELECTION("host", BY("host"), .facts = true);
    options.query.tables = (Wire__Selection *[]){&options.selection, &hosts};
    options.query.n_tables = 1 + with_header;
    SCOPED(scoped_message) Wire__Answer *answer = report_ask(&options, error);
    if (!answer)
        return false;

    SCOPED(scoped_free) char *columns = report_columns(&options.selection, options.format);
    struct listing listing = {&options.selection, answer->tables[0], columns, true,
                              &options.columns};
    if (with_header && options.format == FORMAT_TABLE)
        print_header(answer->tables[1]);
    if (with_header && options.format == FORMAT_JSON)
        print_json_with_header(answer, &listing);
    else
        output_answer(answer, &listing, options.format);
    return true;
}

bool columns_command(int argc, char **argv, struct error *error)
{
    static const char usage[] = "usage: kvmfleet columns\n\nLists the events, and the "
                                "columns that --columns and --sort take.";
    SCOPED(options_clear) struct options options = {0};
    if (!command_start(&options, usage, &(struct option_group){0}, argc, argv, error))
        return options.answered;
    if (options.operand_count)
        return FAIL_WRONG_CALL(error, "unexpected argument '%s'", options.operands[0]);
    puts("Events:");
    for (size_t event = 0; event < EVENT_COUNT; event++)
        printf("  %-12s %s\n", event_kinds[event].name, event_kinds[event].help);
    puts("\nColumns, with their titles in tables:");
    for (const struct column *column = column_table; column->name; column++)
        printf("  %-23s %-13s %s\n", column->name, column->title, column->help);
    return true;
}
