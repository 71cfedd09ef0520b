/* A plan in the terminal. */
#include <stdio.h>

#include "aggregator/cli/capacity/wording.h"
#include "aggregator/cli/output/paragraph.h"
#include "common/base/text.h"

static void print_outlook(const struct capacity_plan *plan, const struct place *group)
{
    SCOPED(scoped_free) char *verdict = wording_verdict(plan, group);
    putchar('\n');
    paragraph_print(stdout, 2, "%s%s%s%s: %s", group->group, group->origin ? " (" : "",
                    group->origin ?: "", group->origin ? ")" : "", verdict);
    SCOPED(scoped_free) char *purchase = wording_purchase(plan, group);
    if (purchase)
        paragraph_print(stdout, 4, "  %s", purchase);
    SCOPED(text_free_all) char **losses = wording_losses(plan, group);
    array_each(loss, losses)
        paragraph_print(stdout, 4, "  %s", *loss);
    for (enum resource resource = 0; group->hosts && resource < RESOURCE_COUNT; resource++) {
        SCOPED(scoped_free) char *outlook = wording_outlook(plan, group, resource);
        paragraph_print(stdout, 4, "  %s", outlook);
    }
}

static void print_section(const char *title, struct sheet *sheet, const char *note)
{
    const struct capacity_plan *plan = sheet->context;
    output_title(stdout, title, plan->origin);
    sheet_print_text(stdout, sheet);
    if (sheet->left_out)
        printf("(%zu more; see --limit)\n", sheet->left_out);
    paragraph_print(stdout, 2, "%s", note);
}

void plan_print_text(const struct capacity_plan *plan)
{
    paragraph_put(stdout, 2, wording_terms(plan));
    SCOPED(scoped_free) char *what_if = wording_what_if(plan);
    if (what_if)
        paragraph_print(stdout, 2, "%s", what_if);
    array_each(group, plan->groups)
        print_outlook(plan, group);
    tables_print_demand(plan, print_section);
    tables_print_hosts(plan, print_section);
    output_gaps(stdout, &plan->gaps);
}
