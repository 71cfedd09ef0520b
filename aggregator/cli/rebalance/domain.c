/* Hands each migration domain to the planner, and takes its results back. */
#include <string.h>

#include "aggregator/cli/rebalance/plan.h"

struct domain {
    struct placement placement;
    /* Growable arrays, beside the placement's. */
    struct plan_host **hosts;
    struct plan_guest **guests;
};

/* The last step may have only begun, or hold only a part of a guest that has just come. */
static double used_bytes(const struct rebalance_plan *plan, const struct plan_host *host)
{
    size_t last = plan->step_count - 1;
    return fmax(host->used_bytes[last], host->used_bytes[last ? last - 1 : 0]);
}

static void add_host(const struct rebalance_plan *plan, struct domain *domain,
                     struct plan_host *host)
{
    const Wire__Host *facts = host->row->facts;
    struct placement_host planned = {
        .size = {facts->cpus_online, facts->memory_bytes ? (double)facts->memory_bytes : NAN},
        .used_bytes = used_bytes(plan, host),
        .vendor = facts->vendor,
        .cpu_model = facts->cpu_model,
        .is_drained = host->is_drained,
        .is_closed = host->is_silent,
        .demand = host->demand,
        .steal = host->steal,
        .load = host->load,
        .is_estimated = host->is_estimated};
    arrput(domain->placement.hosts, planned);
    arrput(domain->hosts, host);
}

/* The models that are whatever the host has are not models. */
static const char *named_model(const Wire__Setup *setup)
{
    const char *model = setup ? setup->vcpu_model : "";
    return *model && strcmp(model, "host") != 0 && strcmp(model, "max") != 0 ? model : NULL;
}

static void add_guest(struct domain *domain, struct plan_guest *guest, size_t host)
{
    const struct stay *stay = guest->stay;
    struct placement_guest planned = {
        .host = host,
        .size = {(double)stay->row->current_vcpus, stay_memory_bytes(stay)},
        .used_bytes = stay_used_bytes(stay),
        .cpu_model = named_model(stay->row->setup),
        .demand = guest->demand,
        .blame = fmax(guest->blame, 0),
        .hold = guest->hold};
    arrput(domain->placement.guests, planned);
    arrput(domain->guests, guest);
}

/* The planner numbers hosts and guests within their domain. */
static void fill_domains(struct rebalance_plan *plan, struct domain *domains)
{
    SCOPED(scoped_free) size_t *hosts = memory_zeroed(arrlenu(plan->hosts) + 1, sizeof *hosts);
    SCOPED(scoped_free) size_t *guests = memory_zeroed(arrlenu(plan->guests) + 1, sizeof *guests);
    array_each(host, plan->hosts) {
        hosts[host - plan->hosts] = arrlenu(domains[host->domain].hosts);
        add_host(plan, &domains[host->domain], host);
    }
    array_each(guest, plan->guests) {
        guests[guest - plan->guests] = arrlenu(domains[guest->host->domain].guests);
        add_guest(&domains[guest->host->domain], guest, hosts[guest->host - plan->hosts]);
    }
    array_each(guest, plan->guests) {
        struct placement *placement = &domains[guest->host->domain].placement;
        array_each(other, guest->apart)
            if (plan->guests[*other].host->domain == guest->host->domain)
                arrput(placement->guests[guests[guest - plan->guests]].apart, guests[*other]);
    }
}

static void plan_domain(struct rebalance_plan *plan, struct domain *domain)
{
    struct placement *placement = &domain->placement;
    placement->rules = plan->rules;
    placement->step_count = plan->step_count;
    placement->has_read_shortlist = plan->has_read_shortlist;
    SCOPED(scoped_array)
    struct move *moves = plan->drain ? placement_drain(placement) : placement_rebalance(placement);
    array_each(move, moves) {
        arrput(plan->moves, ((struct plan_move){domain->guests[move->guest],
                                                domain->hosts[move->to.host], *move}));
        domain->hosts[move->from.host]->moves_off++;
    }
    for (size_t index = 0; index < arrlenu(domain->hosts); index++)
        domain->hosts[index]->planned = placement->hosts[index];
    for (size_t index = 0; index < arrlenu(domain->guests); index++) {
        struct plan_guest *guest = domain->guests[index];
        guest->obstacle = placement->guests[index].obstacle;
        guest->host->guests_left += guest->obstacle != OBSTACLE_NONE;
    }
}

static void domain_clear(struct domain *domain)
{
    array_each(guest, domain->placement.guests)
        arrfree(guest->apart);
    arrfree(domain->placement.hosts);
    arrfree(domain->placement.guests);
    arrfree(domain->hosts);
    arrfree(domain->guests);
}

void rebalance_choose_moves(struct rebalance_plan *plan)
{
    size_t count = intern_table_size(&plan->domains);
    SCOPED(scoped_free) struct domain *domains = memory_zeroed(count + 1, sizeof *domains);
    fill_domains(plan, domains);
    for (struct domain *domain = domains; domain < domains + count; domain++) {
        plan_domain(plan, domain);
        domain_clear(domain);
    }
}
