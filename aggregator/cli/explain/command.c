/* `kvmfleet explain`. It puts each question of a diagnosis run to the source, ranks the
 * findings, and prints them: as paragraphs, as a table, for scripts, or as the one line of
 * --check.
 *
 * If a question fails and the run can do without it, the output says what was skipped. Any other
 * failure ends the command, and with --check gives the status UNKNOWN, so that it does not pass
 * for a fault of the fleet. */
#include "aggregator/cli/commands.h"
#include "aggregator/cli/explain/verdict.h"
#include "aggregator/cli/output/output.h"
#include "aggregator/cli/report.h"

struct wishes {
    bool check;
    bool rules;
};

static bool check_options(const struct query_options *options, struct error *error)
{
    if (*options->filter.key_pattern)
        return FAIL_WRONG_CALL(error, "explain takes no --key, since each rule has its own keys");
    if (*options->selection.sort || options->selection.reverse)
        return FAIL_WRONG_CALL(error, "explain ranks by cost, and takes no --sort or --reverse");
    return true;
}

static bool print(struct verdict verdict, const struct query_options *options, bool is_check,
                  struct error *error)
{
    const Wire__Answer *scope = verdict.diagnosis->scope;
    SCOPED(scoped_array) struct subject *subjects = NULL;
    for (size_t index = 0; index < verdict.shown; index++)
        array_each(symptom, verdict.findings[index].symptoms)
            arrput(subjects, ((struct subject){&verdict.findings[index], *symptom}));
    SCOPED(sheet_clear) struct sheet sheet = verdict_sheet(subjects, options);
    verdict.table = options->columns.names ? &sheet : NULL;
    output_notices(scope);
    if (options->format == FORMAT_HTML)
        return verdict_print_page(&verdict, options, error);
    if (options->format == FORMAT_JSON) {
        verdict_print_json(&verdict);
    } else if (options->format == FORMAT_CSV) {
        sheet_print_csv(&sheet);
        output_warnings(scope, scope->tables[0]);
    } else if (is_check) {
        verdict_print_check(&verdict);
    } else {
        SCOPED(paragraphs_free) struct paragraph *overview = NULL;
        if (!verdict.table && !overview_ask(&overview, options, scope, error))
            return false;
        verdict.overview = overview;
        verdict_print(&verdict);
    }
    return true;
}

static bool explain(int argc, char **argv, enum check_status *status, struct error *error)
{
    static const struct option_row rows[] = {
        {"check", NULL, "print one line, and exit as a Nagios plugin does", option_switch,
         .offset = offsetof(struct wishes, check)},
        {"rules", NULL, "list the rules and their thresholds", option_switch,
         .offset = offsetof(struct wishes, rules)},
        {0},
    };
    struct wishes wishes = {0};
    const struct query_command command = {
        .usage = "usage: kvmfleet explain [--host NAME] [--guest NAME] [OPTION...]\n\n"
                 "Says what is wrong, what it costs, since when, and what to change: in an\n"
                 "aggregator's last 5 minutes, or in a whole file.\n"
                 "--format html writes one page for a ticket, with charts.",
        .more_formats = 1U << FORMAT_HTML,
        .diagnoses = true,
        .columns = COLUMNS_OF_SHEET,
        .rows = rows,
        .target = &wishes};
    SCOPED(query_options_clear) struct query_options options = {0};
    if (!query_options_start(&options, &command, argc, argv, error))
        return options.parsed.answered;
    struct thresholds thresholds;
    if (!check_options(&options, error) ||
        !thresholds_parse(&thresholds, options.thresholds, error))
        return false;
    if ((wishes.rules || wishes.check) && options.format == FORMAT_HTML)
        return FAIL_WRONG_CALL(error, "--check and --rules have no html format");
    if (wishes.rules)
        return verdict_print_rules(&thresholds, &options.columns, error);
    if (wishes.check && options.columns.names && options.format == FORMAT_TABLE)
        return FAIL_WRONG_CALL(error, "the line of --check has no place for --columns");
    SCOPED(sheet_clear) struct sheet blank = verdict_sheet(NULL, &options);
    if (!sheet_check(&blank, error))
        return false;

    SCOPED(diagnosis_clear) struct diagnosis diagnosis = {0};
    options.query.default_span_ns = REPORT_SPAN_NS;
    if (!query_options_connect(&options, SOURCE_KEPT, error) ||
        !verdict_diagnose(&options, &thresholds, &diagnosis, error))
        return false;
    SCOPED(findings_free)
    struct finding *findings = findings_rank(&diagnosis, NULL, NULL);
    const Wire__Query *typed = &options.query;
    bool is_whole = options.source.inputs && !typed->since && !typed->until && !typed->at;
    SCOPED(scoped_free)
    char *flags = next_command_flags(&options.source, argv, diagnosis.scope, is_whole);
    struct verdict verdict = {&diagnosis, findings,
                              query_options_limit(&options, arrlenu(findings), 0),
                              .source_flags = flags};
    *status = wishes.check ? verdict_status(&verdict) : CHECK_OK;
    return print(verdict, &options, wishes.check, error);
}

/* To a monitoring system, 1 and 2 would say that the fleet is at fault. */
bool explain_command(int argc, char **argv, struct error *error)
{
    enum check_status status = CHECK_OK;
    if (!explain(argc, argv, &status, error)) {
        if (!command_mentions(argv, "--check"))
            return false;
        check_print_failure(error);
        status = CHECK_UNKNOWN;
    }
    error->status = (int)status;
    return status == CHECK_OK;
}

/* It is here because its page of HTML has findings. */
bool guest_command(int argc, char **argv, struct error *error)
{
    return detail_show_guest(verdict_print_guest_page, argc, argv, error);
}
