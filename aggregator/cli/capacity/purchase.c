/* How many new hosts a group needs, and from when, to hold every limit with one host lost. */
#include "aggregator/cli/capacity/place.h"

#include <math.h>
#include <sys/param.h>

#include "common/base/memory.h"

/* The new hosts that are needed by a day. */
struct need {
    double hosts;
    struct limit limit;
};

static bool guests_fit(const struct place *group, size_t new_hosts, const struct terms *terms)
{
    SCOPED(scoped_array) struct machine *machines = NULL;
    array_each(machine, group->machines)
        arrput(machines, *machine);
    for (size_t index = 0; index < new_hosts; index++)
        arrput(machines, group->new_host);
    return !failover_check(machines, group->homeless, terms->ratios).stranded;
}

/* NaN if even a host for each guest that may have to move is not enough. */
static double hosts_for_guests(const struct place *group, const struct terms *terms)
{
    if (isnan(group->demand[RESOURCE_CPU_ALLOCATION] + group->demand[RESOURCE_MEMORY_ALLOCATION]))
        return 0;
    size_t most_guests = 0;
    array_each(machine, group->machines)
        most_guests = MAX(most_guests, arrlenu(machine->guests));
    size_t low = 0;
    size_t high = 0;
    for (; !guests_fit(group, high, terms); low = high + 1, high = 2 * high + 1)
        if (high > most_guests + 2 * arrlenu(group->homeless))
            return NAN;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (guests_fit(group, middle, terms))
            high = middle;
        else
            low = middle + 1;
    }
    return (double)high;
}

/* The host that is lost is a new one, if those are the largest. */
static double hosts_for_demand(const struct place *group, enum resource resource, double demand,
                               const struct terms *terms)
{
    enum resource hardware = resource_kinds[resource].hardware;
    double each = size_in(group->new_host.fit.size, resource);
    double lack =
        demand / terms_limit(terms, resource) - (group->hosts ? group->size[hardware] : 0);
    if (lack + group->largest[hardware] <= 0)
        return 0;
    return ceil((lack + fmax(group->largest[hardware], each)) / each);
}

static bool is_known(const struct place *group, enum resource resource, const struct terms *terms)
{
    return !isnan(hosts_for_demand(group, resource, group->demand[resource], terms));
}

/* A host that was needed once stays needed. `needs` has one for each day up to the last. */
static void list_needs(struct need *needs, int last_day, struct need need,
                       const struct place *group, enum edge edge, const struct terms *terms)
{
    for (int day = 0; day <= last_day; day++) {
        for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
            double demand =
                day ? group->forecasts[resource]->ahead[day][edge] : group->demand[resource];
            double hosts = hosts_for_demand(group, resource, demand, terms);
            if (is_known(group, resource, terms) &&
                (hosts > need.hosts || (!day && hosts == need.hosts)))
                need = (struct need){hosts, {LIMIT_RESOURCE, resource, LOSS_LARGEST}};
        }
        needs[day] = need;
    }
}

static int first_day_above(const struct need *needs, int last_day, double hosts)
{
    for (int day = 0; day <= last_day; day++)
        if (needs[day].hosts > hosts)
            return day;
    return -1;
}

/* Hosts that are needed today, and those that are probably not needed, are ordered apart. */
static void list_orders(struct purchase *purchase, struct need (*needs)[FORECAST_LONGEST_DAYS + 1])
{
    int last_day = purchase->last_day;
    double ordered = 0;
    while (ordered < purchase->hosts[EDGE_HIGH]) {
        struct order order;
        for (enum edge edge = 0; edge < EDGE_COUNT; edge++)
            order.days[edge] = first_day_above(needs[edge], last_day, ordered);
        int day = MAX(order.days[EDGE_HIGH], 0);
        double total = needs[EDGE_HIGH][day ? MIN(day + DAYS_A_MONTH - 1, last_day) : 0].hosts;
        if (order.days[EDGE_MIDDLE] >= 0)
            total = fmin(total, purchase->hosts[EDGE_MIDDLE]);
        order.hosts = total - ordered;
        order.limit = needs[EDGE_HIGH][day].limit;
        arrput(purchase->orders, order);
        ordered = total;
    }
}

struct purchase *purchase_plan(const struct place *group, const struct terms *terms, int last_day)
{
    struct purchase *purchase = NEW(struct purchase);
    purchase->last_day = last_day;
    bool knows_any = false;
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        if (!is_known(group, resource, terms))
            continue;
        knows_any = true;
        purchase->last_day = MIN(purchase->last_day, (int)group->forecasts[resource]->days);
    }
    struct fit_size size = group->new_host.fit.size;
    if (!knows_any || isnan(size.cpus + size.memory_bytes))
        return purchase;
    struct need fit = {hosts_for_guests(group, terms), {LIMIT_GUEST_FIT, .loss = LOSS_LARGEST}};
    purchase->state = isnan(fit.hosts) ? PURCHASE_HOST_TOO_SMALL : PURCHASE_PLANNED;
    if (purchase->state != PURCHASE_PLANNED)
        return purchase;
    struct need needs[EDGE_COUNT][FORECAST_LONGEST_DAYS + 1];
    for (enum edge edge = 0; edge < EDGE_COUNT; edge++) {
        list_needs(needs[edge], purchase->last_day, fit, group, edge, terms);
        purchase->hosts[edge] = needs[edge][purchase->last_day].hosts;
    }
    list_orders(purchase, needs);
    return purchase;
}
