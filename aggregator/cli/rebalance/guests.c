/* From the past to the present: each guest's demand wherever it ran, each host's load as if it had
 * always had today's guests, and what keeps a guest from moving. */
#include <string.h>
#include <strings.h>

#include "aggregator/cli/rebalance/plan.h"
#include "aggregator/query/label.h"
#include "common/base/text.h"

#define SHORT_LIFE (1.0 / REPLAY_PARTS) /* of the window. Others will take such a guest's place */
#define NEW_LIFE 0.5
/* A guest is confined if it waits this much while its host is no fuller than that. */
#define CONFINED_WAIT 0.1
#define CONFINED_VCPUS 0.05
#define CONFINED_LOAD 0.5

/* Waiting for a quota is no demand on the host, and no move ends it. */
static void leave_out_throttling(const struct rebalance_plan *plan, struct plan_host *host)
{
    array_each(stay, host->stays)
        for (size_t step = 0; stay->throttled_ns > 0 && stay->waiting && step < plan->step_count;
             step++) {
            double throttled = stay->waiting[step] * stay->throttled_ns / stay->waited_ns;
            if (!(throttled > 0) || isnan(host->steal[step]))
                continue;
            stay->waiting[step] -= throttled;
            throttled = fmin(throttled, host->steal[step]);
            host->steal[step] -= throttled;
            host->demand[step] -= throttled;
        }
}

/* NaN where it was not there, or not measured. */
static double demand_in(const struct stay *stay, size_t step)
{
    return stay->running ? stay->running[step] + stay->waiting[step] : NAN;
}

static void add_demand(const struct rebalance_plan *plan, struct plan_guest *guest,
                       const struct stay *stay)
{
    for (size_t step = 0; guest->demand && step < plan->step_count; step++)
        if (!isnan(demand_in(stay, step)))
            guest->demand[step] = fmax(guest->demand[step], 0) + demand_in(stay, step);
}

static bool is_confined(const struct rebalance_plan *plan, const struct plan_guest *guest)
{
    double waiting = 0;
    double demand = 0;
    double steps = 0;
    for (size_t step = 0; step < plan->step_count; step++) {
        if (isnan(demand_in(guest->stay, step)) ||
            !(guest->host->demand[step] < CONFINED_LOAD * guest->host->row->facts->cpus_online))
            continue;
        waiting += guest->stay->waiting[step];
        demand += demand_in(guest->stay, step);
        steps++;
    }
    return waiting > CONFINED_WAIT * demand && waiting > CONFINED_VCPUS * steps;
}

static enum obstacle find_hold(const struct rebalance_plan *plan, const struct plan_guest *guest)
{
    const Wire__Row *row = guest->stay->row;
    if (row->setup && row->setup->passthrough == WIRE__SWITCH__ON)
        return OBSTACLE_PASSTHROUGH;
    if (row->setup && row->setup->cpu_pm == WIRE__SWITCH__ON)
        return OBSTACLE_PINNED;
    if (!row->has_memory_bytes)
        return OBSTACLE_UNKNOWN;
    if (is_confined(plan, guest))
        return OBSTACLE_CONFINED;
    return row->has_presence && row->presence < NEW_LIFE ? OBSTACLE_NEW : OBSTACLE_NONE;
}

static void add_guests(struct rebalance_plan *plan, struct plan_host *host)
{
    double waited_ns = 0;
    array_each(stay, host->stays)
        waited_ns += stay->waited_ns - stay->throttled_ns;
    array_each(stay, host->stays) {
        if (!stay->is_current)
            continue;
        struct plan_guest guest = {stay, host, .blame = stay->caused_ns / waited_ns};
        guest.hold = find_hold(plan, &guest);
        guest.demand = stay->running ? memory_zeroed(plan->step_count, sizeof(double)) : NULL;
        for (size_t step = 0; guest.demand && step < plan->step_count; step++)
            guest.demand[step] = demand_in(stay, step);
        arrput(plan->guests, guest);
    }
}

/* What a guest keeps when it migrates, or NULL. */
static char *identity_of(const Wire__Row *row)
{
    if (!row->uuid || !*row->uuid)
        return NULL;
    return text_format("%s\n%s\n%s", row->uuid,
                       label_find(row->labels, row->n_labels, "cluster") ?: "",
                       label_find(row->labels, row->n_labels, "namespace") ?: "");
}

static void take_off_host(const struct rebalance_plan *plan, struct plan_host *host,
                          const struct stay *stay)
{
    for (size_t step = 0; step < plan->step_count; step++)
        host->load[step] -= fmax(demand_in(stay, step), 0);
}

/* Gives each past stay to the guest that it was, and takes it off its host's load. */
static void follow_moves(struct rebalance_plan *plan)
{
    SCOPED(intern_table_clear) struct intern_table identities = {0};
    SCOPED(scoped_array) struct plan_guest **owners = NULL;
    array_each(guest, plan->guests) {
        SCOPED(scoped_free) char *identity = identity_of(guest->stay->row);
        if (identity && intern_table_add_text(&identities, identity) == arrlenu(owners))
            arrput(owners, guest);
    }
    array_each(host, plan->hosts)
        array_each(stay, host->stays) {
            if (stay->is_current || stay->row->is_pool)
                continue;
            SCOPED(scoped_free) char *identity = identity_of(stay->row);
            uint32_t owner =
                identity ? intern_table_find(&identities, identity, strlen(identity)) : NONE;
            if (owner < arrlenu(owners)) {
                add_demand(plan, owners[owner], stay);
                arrput(owners[owner]->host->origins, host);
                if (owners[owner]->hold <= OBSTACLE_NEW)
                    owners[owner]->hold = OBSTACLE_MOVED_LATELY;
            }
            if (owner != NONE || stay->row->presence >= SHORT_LIFE)
                take_off_host(plan, host, stay);
        }
}

static double known_mean(const double *series, size_t first, size_t stride, size_t count)
{
    double sum = 0;
    double known = 0;
    for (size_t step = first; step < count; step += stride) {
        sum += isnan(series[step]) ? 0 : series[step];
        known += !isnan(series[step]);
    }
    return sum / known;
}

/* A guest that was stopped for a while asked for nothing. Before it was first seen, and in a gap,
 * it is taken to have done what it does at that time of day. */
static void fill_gaps(const struct rebalance_plan *plan, struct plan_guest *guest)
{
    size_t count = plan->step_count;
    double *demand = guest->demand;
    bool was_seen = false;
    for (size_t step = 0; step < count; step++) {
        if (isnan(demand[step]) && was_seen && !isnan(guest->host->demand[step]))
            demand[step] = 0;
        was_seen |= !isnan(demand_in(guest->stay, step));
    }
    double mean = known_mean(demand, 0, 1, count);
    if (isnan(mean)) {
        free(guest->demand);
        guest->demand = NULL;
        return;
    }
    size_t day = (NS_PER_DAY + plan->step_ns - 1) / plan->step_ns;
    for (size_t first = 0; first < day && first < count; first++) {
        double usual = known_mean(demand, first, day, count);
        for (size_t step = first; step < count; step += day)
            if (isnan(demand[step]))
                demand[step] = isnan(usual) ? mean : usual;
    }
}

static void put_on_host(const struct rebalance_plan *plan, const struct plan_guest *guest)
{
    take_off_host(plan, guest->host, guest->stay);
    for (size_t step = 0; step < plan->step_count; step++) {
        guest->host->load[step] += guest->demand[step];
        if (isnan(demand_in(guest->stay, step)))
            guest->host->used_bytes[step] += fmax(stay_used_bytes(guest->stay), 0);
    }
}

/* Appends the indexes of the guests with that name or UUID. */
static bool find_guests(const struct rebalance_plan *plan, const char *option, const char *name,
                        size_t **found, struct error *error)
{
    size_t before = arrlenu(*found);
    array_each(guest, plan->guests) {
        const Wire__Row *row = guest->stay->row;
        if (strcmp(row->guest ?: "", name) == 0 || (row->uuid && !strcasecmp(row->uuid, name)))
            arrput(*found, guest - plan->guests);
    }
    if (arrlenu(*found) > before)
        return true;
    const char *nearest = NULL;
    array_each(guest, plan->guests)
        if (guest->stay->row->guest)
            nearest = text_nearer(name, nearest, guest->stay->row->guest);
    if (nearest)
        return FAIL(error, "%s: no guest '%s' runs on these hosts; did you mean '%s'?", option,
                    name, nearest);
    return FAIL(error, "%s: no guest '%s' runs on these hosts", option, name);
}

static bool set_apart(struct rebalance_plan *plan, const char *list, struct error *error)
{
    SCOPED(text_free_all) char **names = text_split(list, ",");
    SCOPED(scoped_array) size_t *group = NULL;
    array_each(name, names)
        if (!find_guests(plan, "--apart", *name, &group, error))
            return false;
    bool has_pair = false;
    array_each(one, group)
        array_each(other, group)
            if (*one != *other) {
                arrput(plan->guests[*one].apart, *other);
                has_pair = true;
            }
    return has_pair || FAIL_WRONG_CALL(error, "--apart needs two guests or more, as in db-1,db-2");
}

static bool apply_options(struct rebalance_plan *plan, struct error *error)
{
    SCOPED(scoped_array) size_t *kept = NULL;
    array_each(name, plan->keep)
        if (!find_guests(plan, "--keep", *name, &kept, error))
            return false;
    array_each(index, kept)
        plan->guests[*index].hold = OBSTACLE_KEPT;
    array_each(list, plan->apart)
        if (!set_apart(plan, *list, error))
            return false;
    return true;
}

/* What the guests that came and went change of the host's mean demand. */
static double change_of_mean(const struct plan_host *host)
{
    double change = 0;
    array_each(stay, host->stays) {
        const Wire__Row *row = stay->row;
        double mean = row->guest_cores + row->cores + row->wait_cores;
        if (stay->is_current && row_is_partial(row))
            change += mean / row->presence - mean;
        else if (!stay->is_current && !row->is_pool && row->presence >= SHORT_LIFE)
            change -= mean;
    }
    return change;
}

static double *copy_series(const struct rebalance_plan *plan, const double *series)
{
    size_t size = plan->step_count * sizeof *series;
    return memcpy(memory_resize(NULL, size), series, size);
}

void rebalance_start_over(struct rebalance_plan *plan)
{
    array_each(guest, plan->guests) {
        free(guest->demand);
        arrfree(guest->apart);
    }
    arrfree(plan->guests);
    arrfree(plan->moves);
    array_each(host, plan->hosts) {
        free(host->load);
        free(host->used_bytes);
        arrfree(host->origins);
        host->load = host->used_bytes = NULL;
        host->moves_off = host->guests_left = 0;
    }
}

bool rebalance_follow_guests(struct rebalance_plan *plan, struct error *error)
{
    array_each(host, plan->hosts) {
        leave_out_throttling(plan, host);
        host->load = copy_series(plan, host->demand);
        host->used_bytes = copy_series(plan, host->measured_bytes);
        if (host->is_estimated && !host->has_series)
            placement_estimate_load(host->load, plan->step_count, change_of_mean(host));
        add_guests(plan, host);
    }
    follow_moves(plan);
    array_each(guest, plan->guests) {
        if (guest->demand)
            fill_gaps(plan, guest);
        if (guest->demand)
            put_on_host(plan, guest);
    }
    return apply_options(plan, error);
}
