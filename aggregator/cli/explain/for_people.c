/* Findings, what was checked, and the list of rules, in the terminal. */
#include <math.h>
#include <stdio.h>

#include "aggregator/cli/explain/verdict.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/output.h"
#include "aggregator/cli/output/paragraph.h"
#include "common/base/text.h"

/* A command is not broken, so that it can be pasted. */
static void print_paragraph(FILE *out, const char *label, const char *text, bool is_command)
{
    SCOPED(scoped_free) char *printable = text_printable(text, text_locale_repertoire());
    if (is_command)
        fprintf(out, "  %-*s%s\n", WORDS_LABEL_WIDTH, label, printable);
    else
        paragraph_print(out, 2 + WORDS_LABEL_WIDTH, "  %-*s%s", WORDS_LABEL_WIDTH, label,
                        printable);
}

static void print_finding(const struct verdict *verdict, size_t index)
{
    SCOPED(paragraphs_free) struct paragraph *paragraphs = NULL;
    if (!rule_is_fault(verdict->findings[index].rule))
        puts("Not running, which may be on purpose:\n");
    words_add_finding(&paragraphs, &verdict->findings[index], WORDS_MOST_LISTED,
                      verdict->source_flags);
    array_each(paragraph, paragraphs)
        if (paragraph->label)
            print_paragraph(stdout, paragraph->label, paragraph->text, paragraph->is_command);
        else
            paragraph_print(stdout, (size_t)snprintf(NULL, 0, "%zu. ", index + 1), "%zu. %s",
                            index + 1, paragraph->text);
    putchar('\n');
}

static void print_checked(FILE *out, const struct diagnosis *diagnosis)
{
    double overall = cell_coverage_percent(diagnosis->scope->tables[0]->coverage);
    SCOPED(scoped_free) char *text = NULL;
    for (size_t index = 0; index < rule_count; index++) {
        const struct check *check = &diagnosis->checks[index];
        if (check->why_not)
            continue;
        text_join(&text, ", ", "%s", rules[index].name);
        double own = cell_coverage_percent(check->coverage);
        if (own < overall)
            text_append(&text, " (data for %.1f%%)", own);
    }
    if (text)
        print_paragraph(out, "Rules", text, false);
}

/* The rules that were skipped for one reason share a line. */
static void print_skipped(FILE *out, const struct diagnosis *diagnosis)
{
    SCOPED(intern_table_clear) struct intern_table reasons = {0};
    SCOPED(text_free_all) char **lines = NULL;
    for (size_t index = 0; index < rule_count; index++) {
        if (!diagnosis->checks[index].why_not)
            continue;
        uint32_t number = intern_table_add_text(&reasons, diagnosis->checks[index].why_not);
        if (!lines || number == arrlenu(lines))
            arrput(lines, NULL);
        text_join(&lines[number], ", ", "%s", rules[index].name);
    }
    array_each(line, lines)
        text_append(line, ": %s", (const char *)intern_table_key(&reasons, line - lines));
    array_each(lapse, diagnosis->lapses)
        arrput(lines, text_format("the guests of %s: %s", lapse->host, lapse->why));
    size_t booting = diagnosis->booting_guests;
    if (booting)
        arrput(lines, text_format("%zu guest%s may still be booting, and %s checked only for "
                                  "neighbours, throttling, stalls, slow storage and failures",
                                  booting, PLURAL(booting), booting > 1 ? "were" : "was"));
    array_each(line, lines)
        print_paragraph(out, line == lines ? "Skipped" : "", *line, false);
}

void verdict_print_scope(FILE *out, const struct diagnosis *diagnosis)
{
    paragraph_print(out, 2, "Checked %zu guest%s on %zu host%s, with data for %.1f%% of the window",
                    diagnosis->guests, PLURAL(diagnosis->guests), diagnosis->hosts,
                    PLURAL(diagnosis->hosts),
                    cell_coverage_percent(diagnosis->scope->tables[0]->coverage));
    print_checked(out, diagnosis);
    print_skipped(out, diagnosis);
    SCOPED(scoped_free) char *blind = NULL;
    SCOPED(text_free_all) char **spots = words_blind_spots(diagnosis);
    array_each(spot, spots)
        text_join(&blind, "; ", "%s", *spot);
    print_paragraph(out, "Cannot see", blind, false);
}

void verdict_print(const struct verdict *verdict)
{
    const struct diagnosis *diagnosis = verdict->diagnosis;
    const Wire__Table *hosts = diagnosis->scope->tables[0];
    output_window(stdout, diagnosis->scope);
    if (hosts->total->origin) {
        paragraph_print(stdout, 2, "This includes %s data.", hosts->total->origin);
        putchar('\n');
    }
    array_each(line, verdict->overview)
        print_paragraph(stdout, line->label, line->text, false);
    if (verdict->overview)
        putchar('\n');
    for (size_t index = 0; !verdict->table && index < verdict->shown; index++)
        print_finding(verdict, index);
    if (verdict->table && verdict->shown) {
        sheet_print_text(stdout, verdict->table);
        putchar('\n');
    }
    if (verdict->shown < arrlenu(verdict->findings))
        printf("(%zu more)\n\n", arrlenu(verdict->findings) - verdict->shown);
    if (!diagnosis->hosts)
        puts("There is no data in this window, so nothing was checked.");
    else if (!verdict->findings)
        puts("Nothing found.\n");
    if (diagnosis->hosts)
        verdict_print_scope(stdout, diagnosis);
    output_gaps(stdout, hosts);
}

static char *level_text(double level, const char *suffix)
{
    if (isinf(level))
        return text_copy("off");
    return text_format("%.10g%s", *suffix == '%' ? 100 * level : level, suffix);
}

struct setting {
    const char *name;
    char *threshold;
    const char *unit;
    const char *meaning;
};

static void fill_setting(const struct sheet *sheet, size_t row, struct line *line)
{
    struct setting setting =
        row == SHEET_BLANK ? (struct setting){0} : ((const struct setting *)sheet->rows)[row];
    line_add_text(line, "name", setting.name)->style = FIELD_KEY;
    line_add_text(line, "threshold", setting.threshold)->style = FIELD_ESSENTIAL | FIELD_RIGHT;
    line_add_text(line, "unit", setting.unit)->style = FIELD_ESSENTIAL;
    line_add_text(line, "meaning", setting.meaning)->style = FIELD_ESSENTIAL | FIELD_NAME;
}

bool verdict_print_rules(const struct thresholds *thresholds, const struct column_choice *choice,
                         struct error *error)
{
    const struct setting others[] = {
        {"sustain", cell_of_duration((int64_t)thresholds->sustain_ns), "",
         "How long a threshold must be reached, or else half of the window"},
        {"stall", cell_of_duration((int64_t)thresholds->stall_ns), "",
         "The loss on one vCPU that is enough, however soon it comes"},
        {"boot", cell_of_duration((int64_t)thresholds->boot_ns), "",
         "How long a new guest is taken to be booting"},
        {"critical", level_text(thresholds->critical, ""), "cores",
         "The cost on one guest or host that makes a finding critical"},
    };
    SCOPED(scoped_array) struct setting *settings = NULL;
    rules_each(rule) {
        const struct level_kind *kind = &level_kinds[rule->level];
        char *level = level_text(thresholds->levels[rule - rules], kind->suffix);
        arrput(settings, ((struct setting){rule->name, level, kind->threshold_words, rule->title}));
    }
    for (size_t index = 0; index < LENGTH(others); index++)
        arrput(settings, others[index]);
    SCOPED(sheet_clear)
    struct sheet sheet = {fill_setting, NULL, settings, arrlenu(settings), .choice = choice};
    bool is_valid = sheet_check(&sheet, error);
    if (is_valid)
        sheet_print_text(stdout, &sheet);
    array_each(setting, settings)
        free(setting->threshold);
    return is_valid;
}
