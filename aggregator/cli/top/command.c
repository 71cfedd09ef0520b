/* `kvmfleet top`. Without a terminal, or with --once or a format for scripts, it prints one
 * table. Otherwise it runs the full screen, whose files call only downwards:
 *
 * session.c asks and waits; screen.c draws, through header.c, rows.c, footer.c and pages.c;
 * keys.c, choices.c and probes.c change the state; top.c holds it; and view.c, period.c,
 * cursor.c and layout.c work without a terminal.
 *
 * It fails if its first question does. After that, a failure shows on the screen, old figures
 * are withheld, and a source that has not ended is asked again each second. */
#include <stdio.h>

#include "aggregator/cli/commands.h"
#include "aggregator/cli/output/output.h"
#include "aggregator/cli/report.h"
#include "aggregator/cli/screen/terminal.h"
#include "aggregator/cli/source/conversation.h"
#include "aggregator/cli/top/summary.h"
#include "aggregator/cli/top/top.h"
#include "common/base/text.h"
#include "common/model/message.h"

static void print_summary(const struct view *view, const Wire__Answer *answer, bool is_momentary)
{
    SCOPED(summary_clear) struct summary summary = summary_of(view, answer, is_momentary);
    if (summary_origin(answer))
        puts(summary_origin(answer));
    for (size_t line = 0; line < SUMMARY_LINES && summary.lines[line]; line++) {
        array_each(phrase, summary.lines[line])
            printf("%s%s%s", phrase->before, phrase->figure, phrase->after);
        putchar('\n');
    }
}

static bool print_once(const struct query_options *options, const struct preset *preset,
                       struct error *error)
{
    /* What is read for a few seconds and then left is a recording, like a file. */
    struct period period = {.typed = &options->query,
                            .has_ended = !source_is_remote(&options->source)};
    bool is_momentary = period_is_momentary(&period);
    SCOPED(view_clear)
    struct view view = view_of_options(&options->selection, &options->filter, preset);
    view.columns = column_choice_copy(&options->columns);
    SCOPED(scoped_message)
    Wire__Query *question =
        view_question(&view, &period, options->format == FORMAT_TABLE ? FOR_PRINT : FOR_SCRIPTS);
    Wire__Selection *selection = question->tables[0];
    SCOPED(scoped_message)
    Wire__Answer *answer = source_ask_once(&options->source, SOURCE_GLANCE, question, error);
    if (!answer)
        return false;

    if (options->format == FORMAT_TABLE)
        print_summary(&view, answer, is_momentary);
    SCOPED(scoped_free)
    char *figures = layout_figures(selection, view.preset, is_momentary, options->format);
    /* Scripts get the columns of `report` too, and the same ones from every source. */
    SCOPED(scoped_free)
    char *columns =
        options->format == FORMAT_TABLE ? NULL : report_columns(selection, options->format);
    if (columns)
        text_append(&columns, ",%s%s", figures,
                    selection_lists_keys(selection) ? "" : LEDGER_COLUMNS);
    struct listing listing = {selection, answer->tables[0], columns ?: figures,
                              .choice = &view.columns};
    output_answer(answer, &listing, options->format);
    return true;
}

struct call {
    bool once;
    const struct preset *preset;
};

bool top_command(int argc, char **argv, struct error *error)
{
    static const struct option_row rows[] = {
        {"view", "VIEW", "exits, cpu, disk, net or memory (exits)", preset_parse_view,
         .offset = offsetof(struct call, preset)},
        {"once", NULL, "print one table, as without a terminal", option_switch,
         .offset = offsetof(struct call, once)},
        {0},
    };
    struct call call = {0};
    const struct query_command command = {
        .usage =
            "usage: kvmfleet top [--view VIEW] [--once] [--by COLUMN,...] [OPTION...]\n\n"
            "Shows the guests' exits, CPU, disks, network or memory, and who suffers: each second\n"
            "over the last minute, or over a whole file. Press ? on the screen for its keys.",
        .chooses_rows = true,
        .diagnoses = true,
        .rows = rows,
        .target = &call};
    SCOPED(query_options_clear) struct query_options options = {0};
    if (!query_options_start(&options, &command, argc, argv, error))
        return options.parsed.answered;
    if (call.preset && options.selection.event != EVENT_VMEXIT)
        return FAIL_WRONG_CALL(error, "a view has its own event; choose one of --view and --event");
    if (call.once || options.format != FORMAT_TABLE || !terminal_is_present())
        return print_once(&options, call.preset, error);
    return session_run(&options, call.preset, argv, error);
}
