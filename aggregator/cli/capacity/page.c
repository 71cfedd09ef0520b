/* A plan as one page of HTML. Untrusted text reaches it only through the renderer, which escapes
 * it. */
#include <stdio.h>

#include "aggregator/cli/capacity/place.h"
#include "aggregator/cli/capacity/wording.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/html.h"
#include "common/base/text.h"

enum { SHORT_TABLE_ROWS = 20 };

static void print_warnings(const struct capacity_plan *plan)
{
    if (plan->origin)
        html_print(HTML_WARNING, "This report rests on %s data, not on a fleet as it was measured.",
                   plan->origin);
    SCOPED(scoped_free) char *what_if = wording_what_if(plan);
    if (what_if)
        html_print(HTML_WARNING, "%s", what_if);
    SCOPED(scoped_free) char *gaps = cell_of_gaps(&plan->gaps);
    if (gaps)
        html_print(HTML_NOTE, "The data is incomplete: %s.", gaps);
}

static void add_date(struct line *line, const char *name, const struct capacity_plan *plan,
                     const struct place *group, enum edge edge)
{
    struct limit limit = outlook_first_limit(group);
    const struct outlook *outlook = outlook_of(group, limit);
    const char *text = limit.kind != LIMIT_NONE && edge == EDGE_MIDDLE ? "now" : "-";
    if (outlook && outlook->state == OUTLOOK_FORECAST) {
        int day = outlook->days[edge] < 0 ? (int)group->forecasts[limit.resource]->days
                                          : outlook->days[edge];
        text = line_keep(line, text_format("%s%s", outlook->days[edge] < 0 ? "after " : "",
                                           DAY_TEXT(&plan->terms, day)));
    }
    line_add_text(line, name, text)->style = FIELD_RIGHT;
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
    add_date(line, "Around", plan, group, EDGE_MIDDLE);
    add_date(line, "Earliest", plan, group, EDGE_HIGH);
    add_date(line, "Latest", plan, group, EDGE_LOW);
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
    fputs("<section>", stdout);
    html_print("h2", "%s: %u host%s%s%s", group->group, group->hosts, PLURAL(group->hosts),
               group->origin ? ", " : "", group->origin ?: "");
    SCOPED(text_free_all) char **losses = wording_losses(plan, group);
    array_each(loss, losses)
        html_print("p", "%s", *loss);
    puts("<div class=\"charts\">");
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        fputs("<figure>", stdout);
        html_put("figcaption", wording_outlook(plan, group, resource));
        page_chart_print(&plan->terms, group, resource);
        puts("</figure>");
    }
    puts("</div></section>");
}

static void print_section(const char *title, struct sheet *sheet, const char *note)
{
    /* A short table is not split between pages. */
    bool is_short = sheet->row_count < SHORT_TABLE_ROWS;
    fputs(is_short ? "<section>" : "<div>", stdout);
    html_print("h2", "%s", title);
    html_print(HTML_NOTE, "%s", note);
    html_print_sheet(sheet);
    puts(is_short ? "</section>" : "</div>");
}

void plan_print_page(const struct capacity_plan *plan)
{
    html_print_head("Capacity plan");
    html_put(HTML_NOTE, wording_terms(plan));
    print_warnings(plan);
    SCOPED(sheet_clear)
    struct sheet summary = {fill_summary, plan, .row_count = arrlenu(plan->groups)};
    html_print("h2", "Summary");
    html_print_sheet(&summary);
    array_each(group, plan->groups) {
        SCOPED(scoped_free) char *purchase = wording_purchase(plan, group);
        if (purchase)
            html_print("p", "%s: %s", group->group, purchase);
    }
    tables_print_demand(plan, print_section);
    print_key();
    array_each(group, plan->groups)
        if (group->hosts)
            print_group(plan, group);
    tables_print_hosts(plan, print_section);
    printf("<h2>How to read this</h2>\n<p>A resource runs out when its busy hours reach the "
           "threshold: the busiest 5%% of a week's hours are then at or above it. \"Is at\" gives "
           "that figure for %s. A forecast carries the trend forward and allows for daily and "
           "weekly cycles. It cannot know of new projects or new hosts.</p>\n</html>\n",
           wording_recently(plan));
}
