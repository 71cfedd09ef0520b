#include "aggregator/cli/capacity/purchase_output.h"

#include <sys/param.h>

#include "aggregator/cli/capacity/wording.h"
#include "common/base/text.h"

/* Negative if that day has passed. */
static int order_day(const struct capacity_plan *plan, const struct order *order)
{
    return order->days[EDGE_HIGH] - (int)((plan->lead_time_ns + DAY_NS - 1) / DAY_NS);
}

static char *deadline_text(const struct capacity_plan *plan, const struct order *order)
{
    int day = order_day(plan, order);
    return day > 0 ? text_format("by %s", DAY_TEXT(&plan->terms, day)) : text_copy("now");
}

/* All that are overdue, or else those of the first order. */
static double hosts_due_first(const struct capacity_plan *plan, const struct order *orders)
{
    double hosts = 0;
    array_each(order, orders)
        hosts += order == orders || order_day(plan, order) <= 0 ? order->hosts : 0;
    return hosts;
}

static char *orders_text(const struct capacity_plan *plan, const struct place *group)
{
    const struct purchase *purchase = group->purchase;
    const double *hosts = purchase->hosts;
    char *text = purchase->last_day
                     ? text_format("To last until %s, ", DAY_TEXT(&plan->terms, purchase->last_day))
                     : text_copy("For today, ");
    if (!purchase->orders) {
        text_append(&text, "it needs no more hosts.");
        return text;
    }
    SCOPED(scoped_free) char *size = wording_size(RESOURCE_CPU, group->new_host.fit.size);
    bool is_likely = hosts[EDGE_MIDDLE] > 0;
    double count = hosts[is_likely ? EDGE_MIDDLE : EDGE_HIGH];
    text_append(&text, "it %s %.0f more host%s of %s",
                is_likely ? "needs" : "probably has enough, but could need", count, PLURAL(count),
                size);
    if (is_likely && hosts[EDGE_LOW] < hosts[EDGE_HIGH])
        text_append(&text, " (range: %.0f to %.0f)", hosts[EDGE_LOW], hosts[EDGE_HIGH]);
    text_append(&text, ". %s %.0f %s.", is_likely ? "Order" : "To be safe, order",
                hosts_due_first(plan, purchase->orders),
                BRIEF(deadline_text(plan, purchase->orders)));
    return text;
}

char *purchase_text(const struct capacity_plan *plan, const struct place *group)
{
    const struct purchase *purchase = group->purchase;
    if (!purchase)
        return NULL;
    if (purchase->state == PURCHASE_UNKNOWN)
        return text_copy("Too little is known for a purchase plan.");
    SCOPED(scoped_free) char *size = wording_size(RESOURCE_CPU, group->new_host.fit.size);
    if (purchase->state == PURCHASE_HOST_TOO_SMALL)
        return text_format("Hosts of %s are too small for some guest; choose a larger --host-size.",
                           size);
    char *text = orders_text(plan, group);
    if (purchase->last_day < plan->last_day)
        text_append(&text, purchase->last_day < FORECAST_LONGEST_DAYS
                               ? " The forecast goes no further; to plan beyond it, give --growth."
                               : " No plan goes further than a year.");
    for (enum resource resource = 0; group->hosts && resource < RESOURCE_COUNT; resource++)
        if (group->outlooks[resource][LOSS_NONE].state == OUTLOOK_UNKNOWN)
            text_append(&text, " This leaves out %s, which is not known.",
                        resource_kinds[resource].title);
    return text;
}

static void add_count(struct line *line, const char *name, enum unit unit, bool is_known,
                      double count)
{
    line_add_integer(line, name, unit, is_known, is_known ? (uint64_t)count : 0);
}

static struct field *add_date(struct line *line, const char *name, const struct terms *terms,
                              int day)
{
    return line_add_text(line, name, day < 0 ? NULL : line_keep(line, wording_day(terms, day)));
}

void purchase_add_fields(struct line *line, const struct capacity_plan *plan,
                         const struct place *place)
{
    static const char *const states[] = {[PURCHASE_UNKNOWN] = "unknown",
                                         [PURCHASE_HOST_TOO_SMALL] = "host-too-small",
                                         [PURCHASE_PLANNED] = "planned"};
    const struct purchase *purchase = place->purchase ?: &(struct purchase){0};
    bool is_planned = purchase->state == PURCHASE_PLANNED;
    line_add_text(line, "plan_state", place->purchase ? states[purchase->state] : NULL);
    add_date(line, "plan_until", &plan->terms, is_planned ? purchase->last_day : -1);
    add_count(line, "plan_hosts_fewest", UNIT_COUNT, is_planned, purchase->hosts[EDGE_LOW]);
    add_count(line, "plan_hosts", UNIT_COUNT, is_planned, purchase->hosts[EDGE_MIDDLE]);
    add_count(line, "plan_hosts_most", UNIT_COUNT, is_planned, purchase->hosts[EDGE_HIGH]);
    add_count(line, "plan_host_threads", UNIT_COUNT, is_planned, place->new_host.fit.size.cpus);
    add_count(line, "plan_host_memory_bytes", UNIT_BYTES, is_planned,
              place->new_host.fit.size.memory_bytes);
    char *orders = NULL;
    array_each(order, purchase->orders) {
        SCOPED(scoped_free) char *date = wording_day(&plan->terms, MAX(order_day(plan, order), 0));
        text_append(&orders, "%s%.0f by %s", orders ? ", " : "", order->hosts, date);
    }
    line_add_text(line, "plan_orders", line_keep(line, orders));
}

static size_t count_orders(const struct place *group)
{
    return group->purchase ? arrlenu(group->purchase->orders) : 0;
}

static void fill_order(const struct sheet *sheet, size_t row, struct line *line)
{
    const struct capacity_plan *plan = sheet->context;
    const struct place *group = row == SHEET_BLANK ? &(struct place){0} : plan->groups;
    for (; row != SHEET_BLANK && row >= count_orders(group); group++)
        row -= count_orders(group);
    const struct order *order =
        row == SHEET_BLANK ? &(struct order){0} : &group->purchase->orders[row];
    int day = order_day(plan, order);
    line_add_text(line, "group", group->group)->style = FIELD_KEY | FIELD_NAME;
    line_add_text(line, "origin", group->origin);
    add_count(line, "hosts", UNIT_COUNT, true, order->hosts);
    add_count(line, "threads", UNIT_COUNT, true, group->new_host.fit.size.cpus);
    add_count(line, "memory_bytes", UNIT_BYTES, true, group->new_host.fit.size.memory_bytes);
    add_date(line, "order_by", &plan->terms, MAX(day, 0))->words =
        day < 0 ? line_keep(line, text_format("now, %dd late", -day)) : NULL;
    add_count(line, "days_late", UNIT_COUNT, true, MAX(-day, 0));
    add_date(line, "needed_earliest", &plan->terms, order->days[EDGE_HIGH]);
    add_date(line, "needed_date", &plan->terms, order->days[EDGE_MIDDLE])->words =
        order->days[EDGE_MIDDLE] < 0 ? "probably not" : NULL;
    add_date(line, "needed_latest", &plan->terms, order->days[EDGE_LOW]);
    line_add_text(line, "limit", limit_name(order->limit))->words = wording_limit(order->limit);
}

struct sheet purchase_sheet(const struct capacity_plan *plan)
{
    struct sheet sheet = {fill_order, plan, .row_count = 0};
    array_each(group, plan->groups)
        sheet.row_count += count_orders(group);
    return sheet;
}
