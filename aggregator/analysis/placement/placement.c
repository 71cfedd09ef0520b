#include "aggregator/analysis/placement/placement.h"

#include <float.h>
#include <math.h>
#include <sys/param.h>

#include "aggregator/analysis/levels.h"
#include "common/base/intern_table.h"
#include "common/base/memory.h"
#include "common/base/order.h"

#define LEAST_COVERAGE 0.9 /* of a host that takes a guest */
#define MARGIN 1.1         /* it is tried with this much more load than the past had */
#define MOST_ADDED 0.5     /* the overload that it may then gain, as a share of the move's gain */

/* A gain is clear if it is a share of the host's overload, within these bounds in vCPUs. */
#define CLEAR_SHARE 0.1
#define CLEAR_AT_LEAST 0.005
#define CLEAR_AT_MOST 0.25

#define DOUBLE_COST_BYTES 0x1p38 /* a guest of 256 GiB must gain twice as much as a tiny one */
#define BLAME_WEIGHT 0.25

enum { SHORTLIST_HOSTS = 64 };

#define OWN_MODEL INTERN_TABLE_MISSING

/* What the planner keeps for each host. */
struct site {
    struct replay replay;
    struct fit_host fit;
    uint32_t vendor;
    uint32_t cpu_model;
    size_t *guests;
    size_t busiest_step;
    double *margin_overloads; /* for each step */
    double *limits;           /* likewise, the demand at which overload begins; NULL until needed */
    /* Counts of the planner's reviews: at its own last, and when it was found to have no move. */
    size_t reviewed_at;
    size_t stuck_at;
};

struct planner {
    struct placement *placement;
    struct site *sites;
    struct intern_table names;
    struct intern_table models_run; /* of struct model_run */
    uint32_t *guest_models;         /* or OWN_MODEL, for its host's */
    size_t reviews;
    struct move *moves;
};

/* Some guest with this virtual CPU runs on this real one. */
struct model_run {
    uint32_t guest_model;
    uint32_t host_model;
};

/* A host for a guest, or else the last refusal that any host got to. */
struct offer {
    size_t host;
    double added; /* overload */
    double peak;
    enum obstacle obstacle;
};

static void review_host(struct planner *planner, size_t number)
{
    struct placement_host *host = &planner->placement->hosts[number];
    struct site *site = &planner->sites[number];
    site->reviewed_at = ++planner->reviews;
    host->after = replay_strain(&site->replay, host->load, NULL, 0);
    for (size_t step = 0; step < site->replay.step_count; step++) {
        site->margin_overloads[step] =
            replay_overload(&site->replay, step, MARGIN * host->load[step]);
        if (host->load[step] > fmax(host->load[site->busiest_step], 0))
            site->busiest_step = step;
    }
}

static struct planner planner_of(struct placement *placement)
{
    struct planner planner = {
        .placement = placement,
        .sites = memory_zeroed(arrlenu(placement->hosts) + 1, sizeof(struct site))};
    array_each(host, placement->hosts) {
        struct site site = {replay_of(host->size.cpus, host->demand, host->steal,
                                      placement->step_count, placement->rules.steal),
                            {.size = host->size},
                            intern_table_add_text(&planner.names, host->vendor),
                            intern_table_add_text(&planner.names, host->cpu_model),
                            .margin_overloads =
                                memory_zeroed(placement->step_count, sizeof(double))};
        planner.sites[host - placement->hosts] = site;
        review_host(&planner, host - placement->hosts);
        host->measured = replay_strain(&site.replay, host->demand, NULL, 0);
        host->before = host->after;
    }
    array_each(guest, placement->guests) {
        struct site *site = &planner.sites[guest->host];
        fit_add(&site->fit, guest->size);
        arrput(site->guests, guest - placement->guests);
        struct model_run run = {
            guest->cpu_model ? intern_table_add_text(&planner.names, guest->cpu_model) : OWN_MODEL,
            site->cpu_model};
        arrput(planner.guest_models, run.guest_model);
        intern_table_add(&planner.models_run, &run, sizeof run);
        guest->obstacle = OBSTACLE_NONE;
    }
    return planner;
}

static void planner_clear(struct planner *planner)
{
    array_each(host, planner->placement->hosts) {
        struct site *site = &planner->sites[host - planner->placement->hosts];
        replay_clear(&site->replay);
        arrfree(site->guests);
        free(site->margin_overloads);
        free(site->limits);
    }
    free(planner->sites);
    arrfree(planner->guest_models);
    intern_table_clear(&planner->names);
    intern_table_clear(&planner->models_run);
}

static bool has_cpu_for(const struct planner *planner, size_t guest, const struct site *site)
{
    const struct site *home = &planner->sites[planner->placement->guests[guest].host];
    struct model_run run = {planner->guest_models[guest], site->cpu_model};
    return site->vendor == home->vendor &&
           (site->cpu_model == home->cpu_model ||
            (run.guest_model != OWN_MODEL &&
             intern_table_has(&planner->models_run, &run, sizeof run)));
}

/* All but the host's CPU load. */
static enum obstacle check_host(const struct planner *planner, size_t number, size_t target)
{
    const struct placement *placement = planner->placement;
    const struct placement_guest *guest = &placement->guests[number];
    const struct placement_host *host = &placement->hosts[target];
    if (target == guest->host || host->is_closed || host->is_drained || host->is_shortlisted ||
        (double)host->measured.known_steps < LEAST_COVERAGE * (double)placement->step_count)
        return OBSTACLE_NO_HOST;
    if (!has_cpu_for(planner, number, &planner->sites[target]))
        return OBSTACLE_CPU_MODEL;
    array_each(other, guest->apart)
        if (placement->guests[*other].host == target)
            return OBSTACLE_APART;
    if (!fit_has_room(&planner->sites[target].fit, guest->size, placement->rules.ratios))
        return OBSTACLE_ALLOCATION;
    return host->used_bytes + guest->used_bytes <= placement->rules.memory * host->size.memory_bytes
               ? OBSTACLE_NONE
               : OBSTACLE_MEMORY_USE;
}

/* Replays the guest on the host, and returns whether that beats the best offer. Most hosts fail in
 * their busiest step, so it starts there. */
static bool beats(const struct planner *planner, const double *demand, struct offer *offer,
                  const struct offer *best)
{
    const struct site *site = &planner->sites[offer->host];
    const double *load = planner->placement->hosts[offer->host].load;
    size_t count = site->replay.step_count;
    for (size_t turn = 0, step = site->busiest_step; turn < count; turn++) {
        double both = load[step] + demand[step];
        double added =
            MARGIN * both > site->limits[step]
                ? replay_overload(&site->replay, step, MARGIN * both) - site->margin_overloads[step]
                : 0;
        if (added > 0)
            offer->added += added / (double)count;
        if (both > offer->peak * site->replay.cpus)
            offer->peak = both / site->replay.cpus;
        if (offer->added > best->added ||
            (offer->added == best->added && offer->peak >= best->peak))
            return false;
        step = step + 1 < count ? step + 1 : 0;
    }
    return true;
}

/* With `most_added` infinite, the host may become overloaded. */
static bool takes(const struct planner *planner, const double *demand, double most_added,
                  struct offer *offer, const struct offer *best)
{
    const struct placement_host *host = &planner->placement->hosts[offer->host];
    struct site *site = &planner->sites[offer->host];
    if (!isinf(most_added) && host->after.is_sustained)
        return false;
    site->limits = site->limits ?: replay_limits(&site->replay);
    if (isinf(most_added))
        return beats(planner, demand, offer, best);
    return !replay_stays_over(&site->replay, site->limits, host->load, demand) &&
           beats(planner, demand, offer, best) &&
           !replay_strain(&site->replay, host->load, demand, 1).is_sustained;
}

/* Hosts that have not changed since they all refused are not asked again. */
static struct offer find_host(const struct planner *planner, size_t number, double most_added)
{
    const struct placement_guest *guest = &planner->placement->guests[number];
    size_t stuck_at = planner->sites[guest->host].stuck_at;
    struct offer best = {FIT_NOWHERE, most_added, INFINITY,
                         stuck_at ? guest->obstacle : OBSTACLE_NO_HOST};
    for (size_t host = 0; host < arrlenu(planner->placement->hosts); host++) {
        if (planner->sites[host].reviewed_at <= stuck_at)
            continue;
        bool is_last_choice =
            planner->placement->has_read_shortlist && planner->placement->hosts[host].is_estimated;
        struct offer offer = {host, .peak = is_last_choice ? DBL_MAX : 0};
        enum obstacle obstacle = check_host(planner, number, offer.host);
        if (!obstacle && takes(planner, guest->demand, most_added, &offer, &best))
            best = offer;
        else if (best.host == FIT_NOWHERE)
            best.obstacle = MAX(best.obstacle, obstacle ?: OBSTACLE_OVERLOAD);
    }
    return best;
}

static struct move_end shift(struct planner *planner, const struct placement_guest *guest,
                             size_t number, double sign)
{
    struct placement_host *host = &planner->placement->hosts[number];
    struct strain before = host->after;
    for (size_t step = 0; step < planner->placement->step_count; step++)
        host->load[step] += sign * guest->demand[step];
    host->used_bytes += sign * guest->used_bytes;
    review_host(planner, number);
    return (struct move_end){number, before, host->after};
}

static void transfer(struct planner *planner, size_t number, size_t target, struct move *move)
{
    struct placement_guest *guest = &planner->placement->guests[number];
    fit_remove(&planner->sites[guest->host].fit, guest->size);
    fit_add(&planner->sites[target].fit, guest->size);
    move->guest = number;
    move->from = shift(planner, guest, guest->host, -1);
    move->to = shift(planner, guest, target, 1);
    guest->host = target;
    guest->obstacle = OBSTACLE_NONE;
}

static void make_move(struct planner *planner, size_t guest, size_t target)
{
    transfer(planner, guest, target, arraddnptr(planner->moves, 1));
}

/* It leaves out the part of the window that gains most, so that one bad day decides nothing. */
static double lasting_gain(const struct strain *before, const struct strain *after)
{
    double most = 0;
    for (size_t part = 0; part < REPLAY_PARTS; part++)
        most = fmax(most, before->part_overloads[part] - after->part_overloads[part]);
    return before->overload - after->overload - most;
}

struct candidate {
    size_t index;
    double gain;
    double weight;
};

static int compare_candidates(const void *left, const void *right)
{
    const struct candidate *one = left;
    const struct candidate *other = right;
    return COMPARE(other->gain * other->weight, one->gain * one->weight)
               ?: COMPARE(one->index, other->index);
}

static struct candidate *in_order(struct candidate *candidates)
{
    array_sort(candidates, compare_candidates);
    return candidates;
}

/* The guests whose leaving would be a clear gain, the best first. */
static struct candidate *list_candidates(struct planner *planner, size_t source)
{
    const struct placement_host *host = &planner->placement->hosts[source];
    const struct site *site = &planner->sites[source];
    double clear = fmax(fmin(CLEAR_SHARE * host->after.overload, CLEAR_AT_MOST), CLEAR_AT_LEAST);
    struct candidate *candidates = NULL;
    array_each(number, site->guests) {
        struct placement_guest *guest = &planner->placement->guests[*number];
        if (guest->host != source)
            continue;
        if (guest->hold || !guest->demand) {
            guest->obstacle = guest->hold ?: OBSTACLE_UNKNOWN;
            continue;
        }
        struct strain without = replay_strain(&site->replay, host->load, guest->demand, -1);
        struct candidate candidate = {*number, lasting_gain(&host->after, &without),
                                      (1 + BLAME_WEIGHT * guest->blame) /
                                          (1 + guest->size.memory_bytes / DOUBLE_COST_BYTES)};
        if (candidate.gain >= clear)
            arrput(candidates, candidate);
        else
            guest->obstacle = OBSTACLE_SMALL_GAIN;
    }
    return in_order(candidates);
}

/* Makes the best move off the host, if there is one. */
static bool relieve(struct planner *planner, size_t source)
{
    SCOPED(scoped_array) struct candidate *candidates = list_candidates(planner, source);
    size_t guest = 0;
    size_t target = FIT_NOWHERE;
    double best_worth = 0;
    array_each(candidate, candidates) {
        double lead = candidate->gain - best_worth / candidate->weight;
        if (lead <= 0)
            break;
        struct offer offer =
            find_host(planner, candidate->index, fmin(lead, MOST_ADDED * candidate->gain));
        planner->placement->guests[candidate->index].obstacle = offer.obstacle;
        if (offer.host == FIT_NOWHERE)
            continue;
        guest = candidate->index;
        target = offer.host;
        best_worth = (candidate->gain - offer.added) * candidate->weight;
    }
    planner->sites[source].stuck_at = target == FIT_NOWHERE ? planner->reviews : 0;
    if (target != FIT_NOWHERE)
        make_move(planner, guest, target);
    return target != FIT_NOWHERE;
}

static struct candidate *list_sources(const struct placement *placement)
{
    struct candidate *sources = NULL;
    array_each(host, placement->hosts)
        if (!host->is_closed && host->measured.is_sustained && host->after.is_sustained)
            arrput(sources, ((struct candidate){host - placement->hosts, host->after.overload, 1}));
    return in_order(sources);
}

struct move *placement_rebalance(struct placement *placement)
{
    SCOPED(planner_clear) struct planner planner = planner_of(placement);
    for (bool has_moved = true; has_moved;) {
        SCOPED(scoped_array) struct candidate *sources = list_sources(placement);
        has_moved = false;
        array_each(source, sources)
            has_moved |= relieve(&planner, source->index);
    }
    return planner.moves;
}

/* The guests that must leave and can, the largest first. */
static struct candidate *list_leavers(struct placement *placement)
{
    struct candidate *leavers = NULL;
    array_each(guest, placement->guests) {
        if (!placement->hosts[guest->host].is_drained)
            continue;
        guest->obstacle = guest->hold > OBSTACLE_CONFINED ? guest->hold
                          : guest->demand                 ? OBSTACLE_NONE
                                                          : OBSTACLE_UNKNOWN;
        if (!guest->obstacle)
            arrput(leavers, ((struct candidate){guest - placement->guests,
                                                fmax(guest->size.memory_bytes, 0), 1}));
    }
    return in_order(leavers);
}

static void spread(struct planner *planner, const struct candidate *leavers)
{
    array_each(leaver, leavers) {
        struct offer offer = find_host(planner, leaver->index, INFINITY);
        planner->placement->guests[leaver->index].obstacle = offer.obstacle;
        if (offer.host != FIT_NOWHERE)
            make_move(planner, leaver->index, offer.host);
    }
}

static void take_back_moves(struct planner *planner)
{
    while (arrlen(planner->moves)) {
        struct move move = arrpop(planner->moves);
        transfer(planner, move.guest, move.from.host, &(struct move){0});
    }
}

struct packing {
    const struct planner *planner;
    size_t guest;
};

static bool allows(void *context, size_t guest, size_t host)
{
    const struct packing *packing = context;
    return !check_host(packing->planner, packing->guest + guest, host);
}

/* One guest at a time, since the rules depend on the moves so far. */
static void pack(struct planner *planner, const struct candidate *leavers)
{
    SCOPED(scoped_array) struct fit_host *hosts = NULL;
    for (size_t host = 0; host < arrlenu(planner->placement->hosts); host++)
        arrput(hosts, planner->sites[host].fit);
    array_each(leaver, leavers) {
        struct packing packing = {planner, leaver->index};
        struct fit_problem problem = {planner->placement->rules.ratios,
                                      hosts,
                                      arrlenu(hosts),
                                      &planner->placement->guests[leaver->index].size,
                                      1,
                                      allows,
                                      &packing};
        size_t target;
        if (!fit_place(&problem, &target))
            make_move(planner, leaver->index, target);
    }
}

static bool uses_estimate(const struct planner *planner)
{
    array_each(move, planner->moves)
        if (planner->placement->hosts[move->to.host].is_estimated)
            return true;
    return false;
}

/* The hosts of the plan, then those of the best plan without them, and so on. */
static void shortlist(struct planner *planner, const struct candidate *leavers)
{
    for (size_t count = 0; arrlen(planner->moves);) {
        array_each(move, planner->moves) {
            count += !planner->placement->hosts[move->to.host].is_shortlisted;
            planner->placement->hosts[move->to.host].is_shortlisted = true;
        }
        take_back_moves(planner);
        if (count < SHORTLIST_HOSTS)
            spread(planner, leavers);
    }
}

/* It errs on the low side, since a host that looks too busy is never read. So guests that have left
 * take their part of the peaks with them, and new ones fill the quiet steps first. */
void placement_estimate_load(double *demand, size_t step_count, double change)
{
    struct levels levels = levels_of(demand, step_count);
    double factor = fmax(1 + change / levels.mean, 0);
    double peak = fmax(levels.peak, levels.mean + change);
    for (size_t step = 0; step < step_count; step++)
        if (!isnan(demand[step]))
            demand[step] = change < 0 ? factor * demand[step] : fmin(demand[step] + change, peak);
}

struct move *placement_drain(struct placement *placement)
{
    SCOPED(planner_clear) struct planner planner = planner_of(placement);
    SCOPED(scoped_array) struct candidate *leavers = list_leavers(placement);
    spread(&planner, leavers);
    if (arrlen(planner.moves) < arrlen(leavers)) {
        take_back_moves(&planner);
        pack(&planner, leavers);
    }
    /* Packing disregards CPU load, which is worth it only if it empties the hosts. */
    if (arrlen(planner.moves) < arrlen(leavers)) {
        take_back_moves(&planner);
        spread(&planner, leavers);
    }
    if (uses_estimate(&planner))
        shortlist(&planner, leavers);
    return planner.moves;
}
