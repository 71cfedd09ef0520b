/* A diff as a table, JSON or CSV. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "aggregator/analysis/variation.h"
#include "aggregator/cli/history/diff.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/paragraph.h"
#include "common/base/log.h"
#include "common/base/memory.h"
#include "common/base/order.h"
#include "common/base/text.h"

enum { SHOWN_ROWS = 15 };

static const char *const verdict_names[] = {
    [VERDICT_HIGHER] = "higher",     [VERDICT_LOWER] = "lower", [VERDICT_UNCLEAR] = "unclear",
    [VERDICT_TOO_THIN] = "too-thin", [VERDICT_SAME] = "same",
};

static int compare_findings(const void *left, const void *right, void *sort)
{
    const struct finding *one = *(const struct finding *const *)left;
    const struct finding *other = *(const struct finding *const *)right;
    int order = 0;
    if (strcmp(sort, "key") == 0)
        order = strverscmp(one->key, other->key);
    if (strcmp(sort, "relative_change") == 0)
        order = COMPARE(fmax(fabs(other->change / other->baseline), 0),
                        fmax(fabs(one->change / one->baseline), 0));
    return order ?: COMPARE(one, other);
}

/* A growable array: the totals, and then as many others as the limit allows. */
static const struct finding **choose_findings(const struct diff *diff)
{
    const Wire__Selection *selection = &diff->options.selection;
    const struct finding **chosen = NULL;
    SCOPED(scoped_array) const struct finding **others = NULL;
    array_each(finding, diff->outcome->findings) {
        const struct finding ***list = finding->key ? &others : &chosen;
        arrput(*list, finding);
    }
    size_t count = arrlenu(others);
    if (others)
        qsort_r(others, count, sizeof *others, compare_findings, selection->sort);
    for (size_t place = 0; others && place < query_options_limit(&diff->options, count, SHOWN_ROWS);
         place++)
        arrput(chosen, others[selection->reverse ? count - 1 - place : place]);
    return chosen;
}

static const char *overall_verdict(const struct diff *diff)
{
    enum verdict overall = diff->outcome->verdict;
    return overall <= VERDICT_LOWER ? "changed" : verdict_names[overall];
}

static const char *origin_of(const struct diff *diff)
{
    const char *origin = NULL;
    for (size_t phase = 0; phase < PHASE_COUNT; phase++)
        if (diff->answers[phase] && diff->answers[phase]->tables[DIFF_GUESTS]->total->origin)
            origin = diff->answers[phase]->tables[DIFF_GUESTS]->total->origin;
    return origin;
}

static enum unit unit_of(const struct finding *finding)
{
    const struct column *column = column_named(finding->metric);
    enum unit unit = column ? column->unit : UNIT_NS;
    return unit_kinds[unit].is_exact ? UNIT_RATE : unit;
}

static char *level_text(const struct finding *finding, double level)
{
    return cell_of_real(unit_of(finding), fabs(level));
}

/* As a part of the baseline, or as it is where that is zero. */
static char *change_text(const struct finding *finding, double change, double baseline)
{
    double percent = round(100 * change / baseline);
    if (isfinite(percent))
        return percent == 0 ? text_copy("0%") : text_format("%+.0f%%", percent);
    return text_format("%s%s",
                       change > 0   ? "+"
                       : change < 0 ? "-"
                                    : "",
                       BRIEF(level_text(finding, change)));
}

/* It takes both texts over. */
static void add_range(struct line *line, const char *name, double low, char *from, char *to)
{
    const char *text =
        line_keep(line, text_format("%s..%s", line_keep(line, from), line_keep(line, to)));
    line_add_text(line, name, isnan(low) ? NULL : text)->style = FIELD_EXTRA | FIELD_RIGHT;
}

static char *own_change_text(const struct finding *finding, double change)
{
    return isinf(change) ? text_copy("new") : change_text(finding, change, 1);
}

static void add_side(struct line *line, const struct diff *diff, const struct finding *finding,
                     enum side side)
{
    static const char *const names[SIDE_COUNT][5] = {
        {"a_before", "a_after", "a_lowest", "a_highest", "a_hosts"},
        {"b_before", "b_after", "b_lowest", "b_highest", "b_hosts"},
    };
    const struct side_figures *figures = &finding->sides[side];
    enum unit spread = diff->has_periods ? UNIT_SHARE : unit_of(finding);
    line_add_real(line, names[side][0], unit_of(finding), figures->mean[PHASE_BEFORE]);
    line_add_real(line, names[side][1], unit_of(finding), figures->mean[PHASE_AFTER]);
    line_add_real(line, names[side][2], spread, figures->lowest);
    line_add_real(line, names[side][3], spread, figures->highest);
    char *(*text_of)(const struct finding *, double) =
        diff->has_periods ? own_change_text : level_text;
    add_range(line, names[side][4], figures->lowest, text_of(finding, figures->lowest),
              text_of(finding, figures->highest));
}

static void fill(const struct sheet *sheet, size_t row, struct line *line)
{
    const struct diff *diff = sheet->context;
    const struct finding *const *findings = sheet->rows;
    const struct finding *finding =
        row == SHEET_BLANK ? &(struct finding){.metric = ""} : findings[row];
    enum unit unit = unit_of(finding);
    struct field *field = line_add_text(line, diff->by, finding->key);
    field->style = FIELD_KEY | FIELD_NAME;
    field->words = finding->key ?: "(all)";
    line_add_text(line, "metric", finding->metric)->style = FIELD_KEY;
    line_add_text(line, "verdict", verdict_names[finding->verdict])->style = FIELD_ESSENTIAL;
    field = line_add_real(line, "change", unit, finding->change);
    field->style |= FIELD_ESSENTIAL;
    field->words = line_keep(line, change_text(finding, finding->change, finding->baseline));
    line_add_real(line, "change_low", unit, finding->low);
    line_add_real(line, "change_high", unit, finding->high);
    line_add_real(line, "relative_change", UNIT_SHARE, finding->change / finding->baseline);
    for (enum side side = 0; side < SIDE_COUNT; side++)
        add_side(line, diff, finding, side);
    line_add_text(line, "origin", origin_of(diff))->style =
        origin_of(diff) ? FIELD_MARK : FIELD_EXTRA;
    line_add_real(line, "baseline", unit, finding->baseline)->style |= FIELD_EXTRA;
    add_range(line, "range", finding->low, change_text(finding, finding->low, finding->baseline),
              change_text(finding, finding->high, finding->baseline));
}

static struct sheet sheet_of(const struct diff *diff, const struct finding **findings)
{
    struct sheet sheet = {fill, diff, findings, arrlenu(findings),
                          .choice = &diff->options.columns};
    if (diff->options.format == FORMAT_TABLE)
        sheet.columns = text_format("%s,metric,verdict,change,%s%s,range=95%%-range", diff->by,
                                    diff->groups[SIDE_A] ? "a_hosts=a-hosts,b_hosts=b-hosts,"
                                    : diff->only_guest   ? ""
                                                         : "a_hosts=hosts,",
                                    diff->has_periods ? "a_before=before,a_after=after"
                                                      : "baseline=b,a_after=a");
    return sheet;
}

bool diff_check_output(const struct diff *diff, struct error *error)
{
    const char *sort = diff->options.selection.sort;
    if (*sort && strcmp(sort, "change") != 0 && strcmp(sort, "relative_change") != 0 &&
        strcmp(sort, "key") != 0)
        return FAIL_WRONG_CALL(error, "diff takes --sort change, relative_change or key");
    SCOPED(sheet_clear) struct sheet sheet = sheet_of(diff, NULL);
    return sheet_check(&sheet, error);
}

static json_t *json_of_side(const struct diff *diff, enum side side)
{
    SCOPED(scoped_free) char *name = diff_group_name(diff, side);
    if (side != SIDE_A && !name)
        return json_null();
    return json_pack("{so sI sI}", "group", text_json(name), "hosts",
                     (json_int_t)diff->outcome->hosts[side], "guests",
                     (json_int_t)diff->outcome->guests[side]);
}

static void print_json(const struct diff *diff, struct sheet *sheet)
{
    const Wire__Answer *before = diff->answers[PHASE_BEFORE];
    const Wire__Answer *after = diff->answers[PHASE_AFTER];
    output_json(after, after->tables[DIFF_GUESTS],
                json_pack("{so? so so so? ss ss so so}", "before",
                          before ? output_json_window(before, before->tables[DIFF_GUESTS]) : NULL,
                          "a", json_of_side(diff, SIDE_A), "b", json_of_side(diff, SIDE_B),
                          "matched", json_real(diff->outcome->matched), "against",
                          diff->only_guest ? "time" : "hosts", "verdict", overall_verdict(diff),
                          "warnings", texts_json(diff->warnings), "rows", sheet_json(sheet)));
}

static void print_heading(const struct diff *diff)
{
    bool has_periods = diff->has_periods;
    for (size_t phase = !has_periods; phase < PHASE_COUNT; phase++) {
        paragraph_print(stdout, 2, "%-7s %s to %s",
                        !has_periods ? "Window"
                        : phase      ? "After"
                                     : "Before",
                        MOMENT_TEXT(diff->answers[phase]->start_ns),
                        MOMENT_TEXT(diff->answers[phase]->end_ns));
    }
    if (diff->only_guest)
        paragraph_print(stdout, 2, "Guest   one, held against its own variation over time");
    for (size_t side = 0; side < (diff->groups[SIDE_A] ? SIDE_COUNT : !diff->only_guest); side++) {
        SCOPED(scoped_free) char *name = diff_group_name(diff, side);
        paragraph_print(stdout, 2, "%-7s %s%shosts %u, guests %u%s",
                        !name  ? "Fleet"
                        : side ? "B"
                               : "A",
                        name ?: "", name ? ": " : "", diff->outcome->hosts[side],
                        diff->outcome->guests[side], has_periods ? " (those in both windows)" : "");
    }
    if (origin_of(diff))
        paragraph_print(stdout, 2, "Origin  %s", origin_of(diff));
    putchar('\n');
}

static void print_conclusion(const struct diff *diff)
{
    enum verdict verdict = diff->outcome->verdict;
    bool is_canary = diff->answers[PHASE_BEFORE] && diff->groups[SIDE_A];
    if (diff->outcome->findings)
        paragraph_print(stdout, 2, "Figures are per vCPU-second%s.",
                        is_canary ? " in A, and CHANGE is what goes beyond B's change" : "");
    bool is_alone = diff->only_guest;
    if (verdict == VERDICT_TOO_THIN)
        paragraph_print(
            stdout, 2,
            "The evidence is too thin: a verdict needs %d %s%s, with data for half of the time.",
            is_alone ? VARIATION_FEWEST_STEPS : COMPARISON_FEWEST_HOSTS,
            is_alone ? "intervals of the guest in each window" : "hosts",
            diff->groups[SIDE_A] ? " in each group" : "");
    else if (verdict == VERDICT_UNCLEAR)
        paragraph_print(stdout, 2, "The evidence is too thin: %s.",
                        diff->only_guest ? "the guest varies too much by itself"
                                         : "the hosts differ too much among themselves");
    else if (verdict == VERDICT_SAME)
        paragraph_print(stdout, 2, "No difference of note.");
    else
        paragraph_print(stdout, 2, "What is higher or lower differs by more than %s explains.",
                        diff->only_guest ? "the guest's own variation" : "the hosts' spread");
}

static void print_table(const struct diff *diff, struct sheet *sheet)
{
    print_heading(diff);
    if (sheet->row_count)
        sheet_print_text(stdout, sheet);
    if (sheet->row_count < arrlenu(diff->outcome->findings))
        printf("(%zu more)\n", arrlenu(diff->outcome->findings) - sheet->row_count);
    fputs(sheet->row_count ? "\n" : "", stdout);
    print_conclusion(diff);
}

void diff_print(const struct diff *diff)
{
    SCOPED(scoped_array) const struct finding **findings = choose_findings(diff);
    SCOPED(sheet_clear) struct sheet sheet = sheet_of(diff, findings);
    output_notices(diff->answers[PHASE_AFTER]);
    array_each(warning, diff->warnings)
        log_warning("%s", *warning);
    if (diff->options.format == FORMAT_JSON)
        print_json(diff, &sheet);
    else if (diff->options.format == FORMAT_CSV)
        sheet_print_csv(&sheet);
    else
        print_table(diff, &sheet);
}
