/* When a group reaches each of its limits, and which it reaches first. */
#include "aggregator/cli/capacity/place.h"

#include <math.h>

#include "common/base/memory.h"

/* Today's allocation is known exactly, and it grows by whole vCPUs and gibibytes. */
static void start_from_today(struct forecast *forecast, double today, double unit)
{
    for (int day = (int)forecast->days; day >= 0; day--) {
        double *edges = forecast->ahead[day];
        for (enum edge edge = 0; edge < EDGE_COUNT; edge++)
            edges[edge] =
                fmax(today + unit * round((edges[edge] - forecast->ahead[0][edge]) / unit), 0);
        edges[EDGE_LOW] = fmin(edges[EDGE_LOW], edges[EDGE_MIDDLE]);
        edges[EDGE_HIGH] = fmax(edges[EDGE_HIGH], edges[EDGE_MIDDLE]);
    }
}

void outlook_forecast(struct place *group, const struct terms *terms)
{
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        struct forecast *forecast = group->forecasts[resource] = NEW(struct forecast);
        if (terms->step_ns == NS_PER_HOUR && !isnan(group->demand[resource]))
            forecast_make(forecast, group->series[resource], terms->step_count);
        if (resource_is_allocation(resource))
            start_from_today(forecast, group->demand[resource],
                             unit_kinds[resource_kinds[resource].unit].is_size ? 0x1p30 : 1);
    }
}

static void find_crossing(struct place *group, enum resource resource, enum loss loss,
                          const struct terms *terms)
{
    struct outlook *outlook = &group->outlooks[resource][loss];
    const struct forecast *forecast = group->forecasts[resource];
    double limit = place_limit(group, resource, loss, terms);
    /* Hosts may be allocated to the last byte. */
    limit = resource_is_allocation(resource) ? nextafter(limit, INFINITY) : limit;
    for (enum edge edge = 0; edge < EDGE_COUNT; edge++)
        outlook->days[edge] = forecast_crossing(forecast, edge, limit);
    outlook->state = isnan(outlook->headroom) || !group->hosts ? OUTLOOK_UNKNOWN
                     : group->demand[resource] >= limit        ? OUTLOOK_REACHED
                     : forecast->days                          ? OUTLOOK_FORECAST
                                                               : OUTLOOK_TOO_LITTLE;
}

void outlook_judge(struct place *group, const struct terms *terms)
{
    place_judge(group, terms);
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
        for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
            find_crossing(group, resource, loss, terms);
    group->is_fit_known =
        group->hosts && !isnan(group->outlooks[RESOURCE_CPU_ALLOCATION][LOSS_NONE].headroom +
                               group->outlooks[RESOURCE_MEMORY_ALLOCATION][LOSS_NONE].headroom);
    if (group->is_fit_known)
        group->failover = failover_check(group->machines, group->homeless, terms->ratios);
}

const struct outlook *outlook_of(const struct place *group, struct limit limit)
{
    return limit.kind == LIMIT_RESOURCE ? &group->outlooks[limit.resource][limit.loss] : NULL;
}

/* Lower is sooner. What is reached with every host up lies below -2, and the rest of what is
 * reached below 0. */
static double urgency(const struct place *group, struct limit limit)
{
    double reached = limit.loss == LOSS_NONE ? -3 : -1;
    const struct outlook *outlook = &group->outlooks[limit.resource][limit.loss];
    if (limit.kind == LIMIT_NONE || (limit.loss != LOSS_NONE && group->hosts < 2))
        return INFINITY;
    if (limit.kind == LIMIT_GUEST_FIT)
        return group->failover.stranded ? reached + 0.5 : INFINITY;
    if (outlook->state == OUTLOOK_REACHED)
        return reached + outlook->headroom / fmax(group->demand[limit.resource], 1e-9);
    if (outlook->state != OUTLOOK_FORECAST || outlook->days[EDGE_HIGH] < 0)
        return INFINITY;
    return outlook->days[EDGE_MIDDLE] >= 0 ? outlook->days[EDGE_MIDDLE]
                                           : FORECAST_LONGEST_DAYS + 1 + outlook->days[EDGE_HIGH];
}

static struct limit sooner(const struct place *group, struct limit one, struct limit other)
{
    return urgency(group, other) < urgency(group, one) ? other : one;
}

struct limit outlook_first_limit(const struct place *group)
{
    struct limit first = {LIMIT_NONE};
    for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
        for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
            first = sooner(group, first, (struct limit){LIMIT_RESOURCE, resource, loss});
    enum loss loss = group->failover.lost_host ? LOSS_LARGEST : LOSS_NONE;
    return sooner(group, first, (struct limit){LIMIT_GUEST_FIT, .loss = loss});
}

struct limit outlook_first_used_up(const struct place *group)
{
    struct limit first = {LIMIT_NONE};
    for (enum resource resource = 0; resource < HARDWARE_COUNT; resource++)
        first = sooner(group, first, (struct limit){LIMIT_RESOURCE, resource, LOSS_NONE});
    return first;
}

const char *limit_name(struct limit limit)
{
    if (limit.kind == LIMIT_RESOURCE)
        return resource_kinds[limit.resource].name;
    return limit.kind == LIMIT_GUEST_FIT ? "guest_fit" : NULL;
}

enum answer outlook_can_lose_host(const struct place *group)
{
    bool is_known = group->is_fit_known;
    bool is_short = group->failover.stranded;
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++) {
        is_known &= group->outlooks[resource][LOSS_LARGEST].state != OUTLOOK_UNKNOWN;
        is_short |= group->outlooks[resource][LOSS_LARGEST].state == OUTLOOK_REACHED;
    }
    return is_short ? ANSWER_NO : is_known ? ANSWER_YES : ANSWER_UNKNOWN;
}
