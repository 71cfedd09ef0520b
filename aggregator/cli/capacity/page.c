/* A plan as one page of HTML. Untrusted text reaches it only through the renderer, which escapes
 * it. */
#include <stdio.h>

#include "aggregator/cli/capacity/page_chart.h"
#include "aggregator/cli/capacity/purchase_output.h"
#include "aggregator/cli/capacity/tables.h"
#include "aggregator/cli/capacity/wording.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/html.h"
#include "common/base/text.h"

enum { SHORT_TABLE_ROWS = 20 };

static void print_warnings(const struct capacity_plan *plan)
{
    SCOPED(scoped_free) char *gaps = cell_of_gaps(&plan->gaps);
    SCOPED(scoped_free) char *incomplete = text_format("The data is incomplete: %s.", gaps ?: "");
    SCOPED(scoped_free)
    char *origin = text_format("This report rests on %s data, not on a fleet as it was measured.",
                               plan->origin ?: "");
    if (plan->origin)
        html_print(HTML_WARNING, "%s", origin);
    SCOPED(scoped_free) char *what_if = wording_what_if(plan);
    if (what_if)
        html_print(HTML_WARNING, "%s", what_if);
    if (gaps)
        html_print(HTML_NOTE, "%s", incomplete);
}

static char *date_text(const struct capacity_plan *plan, const struct place *group,
                       struct limit limit, enum edge edge)
{
    const struct outlook *outlook = outlook_of(group, limit);
    if (!outlook || outlook->state != OUTLOOK_FORECAST)
        return text_copy(limit.kind != LIMIT_NONE && edge == EDGE_MIDDLE ? "now" : "-");
    int day = outlook->days[edge];
    SCOPED(scoped_free)
    char *date =
        wording_day(&plan->terms, day < 0 ? (int)group->forecasts[limit.resource]->days : day);
    return text_format("%s%s", day < 0 ? "after " : "", date);
}

static void fill_summary(const struct sheet *sheet, size_t row, struct line *line)
{
    static const char *const answers[] = {
        [ANSWER_UNKNOWN] = "Not known", [ANSWER_NO] = "No", [ANSWER_YES] = "Yes"};
    const struct capacity_plan *plan = sheet->context;
    const struct place *group = row == SHEET_BLANK ? &(struct place){0} : &plan->groups[row];
    struct limit first = outlook_first_limit(group);
    const struct outlook *outlook = outlook_of(group, first);
    bool is_reached = outlook ? outlook->state == OUTLOOK_REACHED : first.kind != LIMIT_NONE;
    line_add_text(line, "Group", group->group);
    line_add_text(line, "Outlook", line_keep(line, wording_verdict(plan, group)))->style =
        is_reached ? FIELD_ALARM : 0;
    line_add_text(line, "First limit", wording_limit(first));
    line_add_text(line, "Around", line_keep(line, date_text(plan, group, first, EDGE_MIDDLE)))
        ->style = FIELD_RIGHT;
    line_add_text(line, "Earliest", line_keep(line, date_text(plan, group, first, EDGE_HIGH)))
        ->style = FIELD_RIGHT;
    line_add_text(line, "Latest", line_keep(line, date_text(plan, group, first, EDGE_LOW)))->style =
        FIELD_RIGHT;
    line_add_text(line, "Can it lose a host?", answers[outlook_can_lose_host(group)]);
}

static void print_key(void)
{
    static const struct {
        const char *style;
        bool is_line;
        const char *meaning;
    } entries[] = {{"mean", false, "mean"},
                   {"peak", false, "peak"},
                   {"gap", false, "no data"},
                   {"likely", true, "forecast of busy hours (p95)"},
                   {"range", false, "90% range"},
                   {"limit", true, "limit"},
                   {"spare", true, "without the largest host"}};
    puts("<p class=\"note key\">Charts show use as a share of the hosts, and allocation as a share "
         "of its limit.<br>");
    for (size_t index = 0; index < LENGTH(entries); index++)
        printf("<span><svg><path class=\"%s\" d=\"%s\"/></svg> %s</span>\n", entries[index].style,
               entries[index].is_line ? "M0 5H18" : "M0 0H18V10H0z", entries[index].meaning);
    puts("</p>");
}

static void print_group(const struct capacity_plan *plan, const struct place *group)
{
    SCOPED(scoped_free)
    char *title = text_format("%s: %u host%s%s%s", group->group, group->hosts, PLURAL(group->hosts),
                              group->origin ? ", " : "", group->origin ?: "");
    fputs("<section>", stdout);
    html_print("h2", "%s", title);
    SCOPED(text_free_all) char **losses = wording_losses(plan, group);
    array_each(loss, losses)
        html_print("p", "%s", *loss);
    puts("<div class=\"charts\">");
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        SCOPED(scoped_free) char *outlook = wording_outlook(plan, group, resource);
        fputs("<figure>", stdout);
        html_print("figcaption", "%s", outlook);
        page_chart_print(&plan->terms, group, resource);
        puts("</figure>");
    }
    puts("</div></section>");
}

static void print_section(struct section *section)
{
    /* A short table is not split between pages. */
    bool is_short = section->sheet.row_count < SHORT_TABLE_ROWS;
    fputs(is_short ? "<section>" : "<div>", stdout);
    html_print("h2", "%s", section->title);
    html_print(HTML_NOTE, "%s", section->note);
    html_print_sheet(&section->sheet);
    if (section->left_out)
        printf("<p class=\"note\">%zu more are left out.</p>\n", section->left_out);
    puts(is_short ? "</section>" : "</div>");
}

static void print_purchases(const struct capacity_plan *plan)
{
    array_each(group, plan->groups) {
        SCOPED(scoped_free) char *purchase = purchase_text(plan, group);
        SCOPED(scoped_free) char *text = text_format("%s: %s", group->group, purchase ?: "");
        if (purchase)
            html_print("p", "%s", text);
    }
}

void plan_print_page(const struct capacity_plan *plan)
{
    SCOPED(scoped_free) char *terms = wording_terms(plan);
    html_print_head("Capacity plan");
    html_print(HTML_NOTE, "%s", terms);
    print_warnings(plan);
    SCOPED(sheet_clear)
    struct sheet summary = {fill_summary, plan, .row_count = arrlenu(plan->groups)};
    html_print("h2", "Summary");
    html_print_sheet(&summary);
    print_purchases(plan);
    SCOPED(sections_free) struct section *sections = sections_make(plan);
    array_each(section, sections)
        if (section->sheet.row_count && section->leads)
            print_section(section);
    print_key();
    array_each(group, plan->groups)
        if (group->hosts)
            print_group(plan, group);
    array_each(section, sections)
        if (section->sheet.row_count && !section->leads)
            print_section(section);
    printf("<h2>How to read this</h2>\n<p>A resource runs out when its busy hours reach the "
           "threshold: the busiest 5%% of a week's hours are then at or above it. \"Is at\" gives "
           "that figure for %s. A forecast carries the trend forward and allows for daily and "
           "weekly cycles. It cannot know of new projects or new hosts.</p>\n</html>\n",
           wording_recently(plan));
}
