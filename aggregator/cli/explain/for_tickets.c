/* `explain` and `guest` as one page of HTML. All questions are asked before anything is printed, so
 * a failure leaves no half of a page. The page leaves out each finding's next command, which names
 * the operator's files. */
#include "aggregator/cli/explain/verdict.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/html.h"
#include "aggregator/cli/output/output.h"
#include "common/base/text.h"

static void print_top(const char *title, const Wire__Answer *answer)
{
    html_print_head(title);
    SCOPED(scoped_free) char *window = answer->has_start_ns ? cell_of_window(answer) : NULL;
    html_print(HTML_NOTE, "%s", window ?: "");
    const char *origin = answer->tables[0]->total->origin;
    if (origin)
        html_print(HTML_WARNING, "This includes %s data.", origin);
}

static void print_finding(const struct finding *finding)
{
    SCOPED(paragraphs_free) struct paragraph *paragraphs = NULL;
    words_add_finding(&paragraphs, finding, WORDS_MOST_LISTED, NULL);
    fputs("<section>", stdout);
    html_print(finding->severity == SEVERITY_CRITICAL ? "h3 class=\"alarm\"" : "h3", "%s",
               paragraphs[0].text);
    puts("<table class=\"finding\">");
    array_each(paragraph, paragraphs) {
        if (!paragraph->label)
            continue;
        fputs("<tr>", stdout);
        html_print("th", "%s", paragraph->label);
        html_print(paragraph->is_command ? "td class=\"command\"" : "td", "%s", paragraph->text);
    }
    puts("</table></section>");
}

static void print_findings(const struct verdict *verdict)
{
    html_print("h2", "Findings");
    if (verdict->table && verdict->shown)
        html_print_sheet(verdict->table);
    for (size_t index = 0; !verdict->table && index < verdict->shown; index++)
        print_finding(&verdict->findings[index]);
    html_print_left_out(arrlenu(verdict->findings) - verdict->shown);
    if (!verdict->diagnosis->hosts)
        html_print("p", "There is no data in this window, so nothing was checked.");
    else if (!verdict->findings)
        html_print("p", "Nothing found.");
}

static void print_course(const struct charts *charts)
{
    charts_print(charts);
    struct html_lines lines;
    FILE *out = html_lines_open(&lines);
    if (charts->answer)
        marks_print(out, charts->answer);
    html_lines_print(&lines, NULL);
}

static void print_end(const struct diagnosis *diagnosis)
{
    struct html_lines lines;
    FILE *out = html_lines_open(&lines);
    if (diagnosis->hosts)
        verdict_print_scope(out, diagnosis);
    output_gaps(out, diagnosis->scope->tables[0]);
    html_lines_print(&lines, "What was checked");
    puts("</html>");
}

/* All that was checked, and then the guests of the findings in their order. */
static const Wire__Row **choose_charted(const struct verdict *verdict)
{
    const Wire__Row **rows = NULL;
    arrput(rows, NULL);
    for (size_t index = 0; index < verdict->shown; index++)
        array_each(symptom, verdict->findings[index].symptoms) {
            const Wire__Row *subject = (*symptom)->subject;
            bool is_new = subject->has_incarnation && arrlen(rows) < MOST_CHARTED;
            array_each(row, rows)
                is_new &= !*row || (*row)->incarnation != subject->incarnation;
            if (is_new)
                arrput(rows, subject);
        }
    return rows;
}

bool verdict_print_page(const struct verdict *verdict, const struct query_options *options,
                        struct error *error)
{
    const struct diagnosis *diagnosis = verdict->diagnosis;
    SCOPED(scoped_array)
    const Wire__Row **rows = diagnosis->guests > 1 ? choose_charted(verdict) : NULL;
    SCOPED(charts_clear) struct charts charts = {0};
    if (diagnosis->hosts && !charts_ask(&charts, options, diagnosis->scope, rows, error))
        return false;
    print_top("What kvmfleet found", diagnosis->scope);
    print_findings(verdict);
    print_course(&charts);
    print_end(diagnosis);
    return true;
}

bool verdict_print_guest_page(const struct detail_page *page, struct error *error)
{
    struct query_options *options = page->options;
    struct thresholds thresholds;
    SCOPED(diagnosis_clear) struct diagnosis diagnosis = {0};
    SCOPED(charts_clear) struct charts charts = {0};
    if (!thresholds_parse(&thresholds, options->thresholds, error) ||
        !verdict_diagnose(options, &thresholds, &diagnosis, error) ||
        !charts_ask(&charts, options, page->answer, NULL, error))
        return false;
    SCOPED(findings_free) struct finding *findings = findings_rank(&diagnosis, NULL, NULL);
    const Wire__Table *guests = page->answer->tables[0];
    SCOPED(scoped_free) char *title = text_format("Guest %s", guests->rows[0]->guest ?: "");
    print_top(title, page->answer);
    for (size_t index = 0; index < guests->n_rows; index++) {
        struct html_lines lines;
        detail_print_summary(html_lines_open(&lines), page->query, page->answer, index);
        html_lines_print(&lines, NULL);
    }
    print_findings(&(struct verdict){&diagnosis, findings, .shown = arrlenu(findings)});
    print_course(&charts);
    detail_print_tables(page);
    print_end(&diagnosis);
    return true;
}
