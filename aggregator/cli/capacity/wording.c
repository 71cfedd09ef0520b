#include "aggregator/cli/capacity/wording.h"

#include <ctype.h>
#include <math.h>

#include "common/base/text.h"

char *wording_day(const struct terms *terms, int day)
{
    return cell_of_time("%F", terms_day_ns(terms, day));
}

char *wording_number(enum unit unit, double value)
{
    if (!isfinite(value))
        return text_copy("-");
    const struct unit_kind *kind = &unit_kinds[unit];
    if (kind->is_size)
        return cell_of_real(unit, value);
    value *= kind->is_percent ? 100 : 1;
    int digits = fabs(value) < 9.995 ? 2 : fabs(value) < 99.95;
    digits = kind->is_exact ? 0 : kind->is_percent ? fabs(value) < 9.95 : digits;
    return text_format("%.*f", digits, value);
}

/* "12.5 threads", "8 vCPUs" or "-3.00GiB". */
static char *wording_amount(enum resource resource, double value)
{
    const struct resource_kind *kind = &resource_kinds[resource];
    char *text = wording_number(kind->unit, value);
    if (kind->noun && isfinite(value))
        text_append(&text, " %s%s", kind->noun,
                    value == 1 && unit_kinds[kind->unit].is_exact ? "" : "s");
    return text;
}

/* "4 vCPUs and 16.0GiB", with that resource's word for the CPUs. */
static char *wording_size(enum resource cpu, struct fit_size size)
{
    SCOPED(scoped_free) char *memory = wording_amount(RESOURCE_MEMORY, size.memory_bytes);
    return text_format("%s %s%s and %s", BRIEF(wording_number(UNIT_COUNT, size.cpus)),
                       cpu == RESOURCE_CPU ? "thread" : "vCPU", PLURAL(size.cpus), memory);
}

char *wording_terms(const struct capacity_plan *plan)
{
    const Wire__Answer *answer = plan->answers[0];
    return text_format(
        "%s to %s (%s, in steps of %s)", MOMENT_TEXT(answer->start_ns), MOMENT_TEXT(answer->end_ns),
        DURATION_TEXT(answer->end_ns - answer->start_ns), DURATION_TEXT(plan->terms.step_ns));
}

char *wording_what_if(const struct capacity_plan *plan)
{
    const struct what_if *what_if = &plan->what_if;
    SCOPED(scoped_free) char *text = NULL;
    array_each(name, what_if->retired)
        text_append(&text, "%s%s", text ? ", " : "; without ", *name);
    if (what_if->added_hosts)
        text_append(&text, "; each group with %u more host%s of %s", what_if->added_hosts,
                    PLURAL(what_if->added_hosts),
                    what_if->host_size.cpus > 0
                        ? BRIEF(wording_size(RESOURCE_CPU, what_if->host_size))
                        : "its usual size");
    const struct added_guests *guests = &what_if->added_guests;
    if (guests->count)
        text_append(&text, "; each group with %u more guest%s of %s", guests->count,
                    PLURAL(guests->count),
                    BRIEF(wording_size(RESOURCE_CPU_ALLOCATION, guests->size)));
    if (what_if->growth.typed)
        text_append(&text, "; demand grows by %s", what_if->growth.typed);
    return text ? text_format("What if: %s.", text + 2) : NULL;
}

const char *wording_limit(struct limit limit)
{
    if (limit.kind == LIMIT_RESOURCE)
        return resource_kinds[limit.resource].title;
    return limit.kind == LIMIT_GUEST_FIT ? "room for a guest" : NULL;
}

const char *wording_recently(const struct capacity_plan *plan)
{
    const Wire__Answer *answer = plan->answers[0];
    return answer->end_ns - answer->start_ns > WEEK_NS ? "the last 7 days" : "the window";
}

static char *limit_text(const struct terms *terms, enum resource resource)
{
    return resource_is_allocation(resource)
               ? text_copy("its limit")
               : text_format("%g%%", 100 * terms->thresholds[resource]);
}

static void append_forecast(char **text, const struct capacity_plan *plan,
                            const struct place *group, enum resource resource, enum loss loss)
{
    const int *days = group->outlooks[resource][loss].days;
    SCOPED(scoped_free) char *limit = limit_text(&plan->terms, resource);
    const char *horizon = DAY_TEXT(&plan->terms, (int)group->forecasts[resource]->days);
    const char *earliest = DAY_TEXT(&plan->terms, days[EDGE_HIGH]);
    const char *likely = DAY_TEXT(&plan->terms, days[EDGE_MIDDLE]);
    if (days[EDGE_HIGH] < 0)
        text_append(text, "stays under %s until %s, as far as the forecast goes", limit, horizon);
    else if (days[EDGE_MIDDLE] < 0)
        text_append(text, "probably stays under %s until %s, but could reach it from %s", limit,
                    horizon, earliest);
    else if (days[EDGE_LOW] == days[EDGE_HIGH])
        text_append(text, "reaches %s around %s", limit, likely);
    else
        text_append(text, "reaches %s around %s (range: %s to %s%s)", limit, likely, earliest,
                    days[EDGE_LOW] < 0 ? "beyond " : "",
                    days[EDGE_LOW] < 0 ? horizon : DAY_TEXT(&plan->terms, days[EDGE_LOW]));
}

static void append_level(char **text, const struct terms *terms, const struct place *group,
                         enum resource resource)
{
    double demand = group->demand[resource];
    double limit = place_limit(group, resource, LOSS_NONE, terms);
    if (resource_is_allocation(resource))
        text_append(text, "is at %s of %s",
                    BRIEF(wording_number(resource_kinds[resource].unit, demand)),
                    BRIEF(wording_amount(resource, limit)));
    else
        text_append(text, "is at %s%%",
                    BRIEF(wording_number(UNIT_SHARE, demand / group->size[resource])));
}

char *wording_outlook(const struct capacity_plan *plan, const struct place *group,
                      enum resource resource)
{
    const struct outlook *outlook = &group->outlooks[resource][LOSS_NONE];
    char *text = text_format("%s ", resource_kinds[resource].title);
    *text = (char)toupper(*text);
    if (outlook->state == OUTLOOK_UNKNOWN) {
        if (resource_is_allocation(resource))
            text_append(&text, "is not known: hosts are silent, or guests do not tell their size.");
        else
            text_append(&text, "is not known for %s.", wording_recently(plan));
        return text;
    }
    append_level(&text, &plan->terms, group, resource);
    if (outlook->state == OUTLOOK_REACHED) {
        text_append(&text, ", and has reached %s already",
                    BRIEF(limit_text(&plan->terms, resource)));
    } else if (outlook->state == OUTLOOK_FORECAST) {
        text_append(&text, " and ");
        append_forecast(&text, plan, group, resource, LOSS_NONE);
        unsigned steps = group->forecasts[resource]->steps;
        if (steps)
            text_append(&text, ", not counting %s as growth",
                        steps > 1 ? "two sudden steps" : "one sudden step");
    }
    text_append(&text, ".");
    return text;
}

static char *stranded_text(const struct failover *failover)
{
    SCOPED(scoped_free) char *size = wording_size(RESOURCE_CPU_ALLOCATION, failover->largest.size);
    char *text = failover->lost_host
                     ? text_format("If %s fails, no other host", failover->lost_host)
                     : text_copy("No host");
    text_append(&text, " has room for %s (%s)", failover->largest.name, size);
    if (failover->stranded > 1)
        text_append(&text, " and %zu more", failover->stranded - 1);
    text_append(&text, ".");
    return text;
}

char **wording_losses(const struct capacity_plan *plan, const struct place *group)
{
    char **texts = NULL;
    for (enum resource resource = 0; group->hosts > 1 && resource < RESOURCE_COUNT; resource++) {
        const struct outlook *outlook = &group->outlooks[resource][LOSS_LARGEST];
        bool is_reached = outlook->state == OUTLOOK_REACHED;
        if (!is_reached && (outlook->state != OUTLOOK_FORECAST || outlook->days[EDGE_HIGH] < 0))
            continue;
        char *text = text_format("Without its largest host, %s ", resource_kinds[resource].title);
        SCOPED(scoped_free) char *excess = wording_amount(resource, fabs(outlook->headroom));
        if (is_reached)
            text_append(&text, "is %s over %s", excess, BRIEF(limit_text(&plan->terms, resource)));
        else
            append_forecast(&text, plan, group, resource, LOSS_LARGEST);
        text_append(&text, ".");
        ptrdiff_t place = is_reached ? 0 : arrlen(texts);
        arrins(texts, place, text);
    }
    if (group->failover.stranded && (group->hosts > 1 || !group->failover.lost_host))
        arrins(texts, 0, stranded_text(&group->failover));
    return texts;
}

static char *limit_verdict(const struct terms *terms, const struct place *group, struct limit limit)
{
    const struct outlook *outlook = outlook_of(group, limit);
    bool is_reached = !outlook || outlook->state == OUTLOOK_REACHED;
    if (limit.loss != LOSS_NONE && is_reached)
        return text_copy("It cannot lose a host today.");
    if (!outlook)
        return text_copy("Not every guest fits.");
    const char *title = resource_kinds[limit.resource].title;
    bool is_likely = outlook->days[EDGE_MIDDLE] >= 0;
    const char *day = DAY_TEXT(terms, outlook->days[is_likely ? EDGE_MIDDLE : EDGE_HIGH]);
    if (limit.loss != LOSS_NONE)
        return text_format("The margin for losing a host %s %s, on %s.",
                           is_likely ? "runs out around" : "could run out from", day, title);
    char *text = text_format("%s %s.", title,
                             is_reached  ? "has run out"
                             : is_likely ? "runs out first"
                                         : "could run out first");
    *text = (char)toupper(*text);
    return text;
}

char *wording_verdict(const struct capacity_plan *plan, const struct place *group)
{
    if (!group->hosts)
        return text_copy("It has no hosts any more.");
    const struct forecast *lacking = NULL;
    bool is_known = true;
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        const struct outlook *outlook = &group->outlooks[resource][LOSS_NONE];
        if (!lacking && outlook->state == OUTLOOK_TOO_LITTLE)
            lacking = group->forecasts[resource];
        is_known &= outlook->state != OUTLOOK_UNKNOWN;
    }
    struct limit first = outlook_first_limit(group);
    char *text = first.kind != LIMIT_NONE
                     ? limit_verdict(&plan->terms, group, first)
                     : text_copy(lacking    ? ""
                                 : is_known ? "Nothing is forecast to run out."
                                            : "Some of the data that a forecast needs is missing.");
    const char *space = *text ? " " : "";
    if (lacking && lacking->known_days >= FORECAST_FEWEST_DAYS)
        text_append(&text, "%sNo forecast: the last week has too many gaps.", space);
    else if (lacking)
        text_append(&text,
                    "%sToo little history for a forecast: it takes %d days, and the window has %u.",
                    space, FORECAST_FEWEST_DAYS, lacking->known_days);
    return text;
}

static char *deadline_text(const struct capacity_plan *plan, const struct order *order)
{
    int day = plan_order_day(plan, order);
    return day > 0 ? text_format("by %s", DAY_TEXT(&plan->terms, day)) : text_copy("now");
}

/* All that are overdue, or else those of the first order. */
static double hosts_due_first(const struct capacity_plan *plan, const struct order *orders)
{
    double hosts = 0;
    array_each(order, orders)
        hosts += order == orders || plan_order_day(plan, order) <= 0 ? order->hosts : 0;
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

char *wording_purchase(const struct capacity_plan *plan, const struct place *group)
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
