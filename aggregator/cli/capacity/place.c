#include "aggregator/cli/capacity/place.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/memory.h"

/* A group's step counts if this much of it reported. The rest is taken to be like it. */
#define LEAST_REPORTING 0.95

const char *const condition_names[] = {
    [CONDITION_OVERLOADED] = "overloaded",
    [CONDITION_OVERALLOCATED] = "overallocated",
    [CONDITION_SILENT] = "silent",
    [CONDITION_IDLE] = "nearly-idle",
    [CONDITION_UNKNOWN] = "unknown",
    [CONDITION_NORMAL] = "normal",
    [CONDITION_GONE] = "gone",
};

/* For each step, of the hosts that belonged to a group in it. Each weighs as many as it has
 * threads. */
struct step_sums {
    double *weight;
    double *size[HARDWARE_COUNT];
    double *amounts[LOAD_COUNT];
    double *reporting[LOAD_COUNT]; /* the weight behind each */
    double room[];
};

static struct step_sums *step_sums_new(size_t count)
{
    struct step_sums *sums = memory_zeroed(1, sizeof *sums + (1 + HARDWARE_COUNT + 2 * LOAD_COUNT) *
                                                                 count * sizeof(double));
    double *next = sums->weight = sums->room;
    for (enum resource resource = 0; resource < HARDWARE_COUNT; resource++)
        sums->size[resource] = next += count;
    for (enum load_kind amount = 0; amount < LOAD_COUNT; amount++) {
        sums->amounts[amount] = next += count;
        sums->reporting[amount] = next += count;
    }
    return sums;
}

static double divide(double amount, double divisor)
{
    return isfinite(amount / divisor) ? amount / divisor : NAN;
}

static double divisor_of(const struct place *host, enum figure figure)
{
    const double divisors[] = {[PER_NOTHING] = 1,
                               [PER_THREAD] = host->size[RESOURCE_CPU],
                               [PER_BYTE] = host->size[RESOURCE_MEMORY],
                               [PER_VCPU] = NAN};
    return divisors[figure_kinds[figure].per];
}

static void measure(const double *series, const struct terms *terms, struct levels *levels,
                    double *recent)
{
    size_t week = MIN(terms->step_count, (size_t)MAX(WEEK_NS / terms->step_ns, 1));
    *levels = levels_of(series, terms->step_count);
    *recent = levels_quantile(series + terms->step_count - week, week, 0.95);
}

/* A host's size is the same in each step, so its shares follow from the levels of its amounts. */
static void sum_up(struct place *place, double *const amounts[LOAD_COUNT],
                   const struct terms *terms)
{
    struct levels levels[LOAD_ALLOCATED_BYTES];
    double recent[LOAD_ALLOCATED_BYTES];
    for (enum load_kind amount = 0; amount < LENGTH(levels); amount++)
        measure(amounts[amount], terms, &levels[amount], &recent[amount]);
    const double *const divisors[] = {
        [PER_THREAD] = place->sums ? place->sums->size[RESOURCE_CPU] : NULL,
        [PER_BYTE] = place->sums ? place->sums->size[RESOURCE_MEMORY] : NULL,
        [PER_VCPU] = amounts[LOAD_VCPUS]};
    SCOPED(scoped_free) double *series = memory_zeroed(terms->step_count, sizeof *series);
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        enum load_kind amount = figure_kinds[figure].amount;
        const double *by_step = divisors[figure_kinds[figure].per];
        if (by_step) {
            for (size_t step = 0; step < terms->step_count; step++)
                series[step] = divide(amounts[amount][step], by_step[step]);
            measure(series, terms, &place->levels[figure], &place->recent[figure]);
            continue;
        }
        double divisor = divisor_of(place, figure);
        place->levels[figure] = (struct levels){divide(levels[amount].mean, divisor),
                                                divide(levels[amount].p95, divisor),
                                                divide(levels[amount].peak, divisor)};
        place->recent[figure] = divide(recent[amount], divisor);
    }
    for (enum resource resource = 0; resource < HARDWARE_COUNT; resource++)
        place->demand[resource] = place->recent[resource_kinds[resource].used];
}

double size_in(struct fit_size size, enum resource resource)
{
    return resource_kinds[resource].hardware == RESOURCE_CPU ? size.cpus : size.memory_bytes;
}

double terms_limit(const struct terms *terms, enum resource resource)
{
    if (!resource_is_allocation(resource))
        return terms->thresholds[resource];
    return resource == RESOURCE_CPU_ALLOCATION ? terms->ratios.cpu : terms->ratios.memory;
}

double place_limit(const struct place *place, enum resource resource, enum loss loss,
                   const struct terms *terms)
{
    enum resource hardware = resource_kinds[resource].hardware;
    return terms_limit(terms, resource) *
           (place->size[hardware] - (loss == LOSS_NONE ? 0 : place->largest[hardware]));
}

static enum condition find_condition(const struct place *place)
{
    bool is_overloaded = place->recent[FIGURE_WAIT] >= OVERLOADED_WAIT;
    for (enum resource resource = 0; resource < HARDWARE_COUNT; resource++)
        is_overloaded |= place->outlooks[resource][LOSS_NONE].headroom <= 0;
    if (is_overloaded)
        return CONDITION_OVERLOADED;
    for (enum resource resource = HARDWARE_COUNT; resource < RESOURCE_COUNT; resource++)
        if (place->outlooks[resource][LOSS_NONE].headroom < 0)
            return CONDITION_OVERALLOCATED;
    if (isnan(place->recent[FIGURE_CPU]))
        return CONDITION_UNKNOWN;
    return place->recent[FIGURE_CPU] < NEARLY_IDLE_CPU ? CONDITION_IDLE : CONDITION_NORMAL;
}

void place_judge(struct place *place, const struct terms *terms)
{
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
        for (enum loss loss = 0; loss < LOSS_COUNT; loss++)
            place->outlooks[resource][loss].headroom =
                place_limit(place, resource, loss, terms) - place->demand[resource];
    place->condition = place->hosts ? find_condition(place) : CONDITION_GONE;
}

static double known(double size)
{
    return size > 0 ? size : NAN;
}

static void describe_host(struct place *host, const Wire__Row *row)
{
    host->row = row;
    host->origin = row->origin;
    host->coverage = row->has_coverage ? row->coverage : NAN;
    host->hosts = 1;
    host->cores = known(row->facts->cpu_cores);
    host->size[RESOURCE_CPU] = known(row->facts->cpus_online);
    host->size[RESOURCE_MEMORY] = known((double)row->facts->memory_bytes);
    host->largest[RESOURCE_CPU] = host->largest[RESOURCE_MEMORY] = NAN;
    /* The worst seconds of two amounts need not be the same one, so none is divided by another. */
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++) {
        const struct worst_second *worst = &worst_seconds[figure_kinds[figure].amount];
        struct value value = column_value(column_named(worst->column), row);
        host->worst_second[figure] =
            value.kind == VALUE_NULL ? NAN
                                     : divide(value.real / worst->unit, divisor_of(host, figure));
    }
}

static bool is_heard(double *const amounts[LOAD_COUNT], size_t step)
{
    bool heard = false;
    for (enum load_kind amount = 0; amount < LOAD_COUNT; amount++)
        heard |= !isnan(amounts[amount][step]);
    return heard;
}

/* Puts a history on the terms' steps. */
static void read_steps(double *series, size_t count, const Wire__History *history, size_t first,
                       double if_absent)
{
    size_t length = history ? history->n_values : 0;
    for (size_t step = 0; step < count; step++)
        series[step] = first + step < length ? history->values[first + step] : if_absent;
}

/* A host belongs to the group from its first data, or from a silence that leads up to that. One
 * that is gone is not missed after its last. */
static void add_steps(struct step_sums *sums, const struct place *host,
                      double *const amounts[LOAD_COUNT], size_t count, const struct member *member)
{
    size_t first = 0;
    while (first < count && !is_heard(amounts, first))
        first++;
    while (member->is_gone && count > first && !is_heard(amounts, count - 1))
        count--;
    if (first <= member->silent_steps && !(member->is_gone && first == count))
        first = 0;
    SCOPED(scoped_free) double *vacant = memory_zeroed(2 * count + 1, sizeof *vacant);
    double *held = vacant + count;
    read_steps(vacant, count, member->row->vacancy, member->first_step, 0);
    read_steps(held, count, member->row->tenure, member->first_step, 1);
    double weight = fmax(host->size[RESOURCE_CPU], 1);
    for (size_t step = first; step < count; step++) {
        sums->weight[step] += weight;
        for (enum resource resource = 0; resource < HARDWARE_COUNT; resource++)
            sums->size[resource][step] += host->size[resource];
        /* What it had before it went away may count on other hosts now. */
        held[step] = MIN(held[step], 1 - vacant[step]);
    }
    for (enum load_kind amount = 0; amount < LOAD_COUNT; amount++)
        for (size_t step = first; step < count; step++) {
            double value = amounts[amount][step];
            sums->amounts[amount][step] += isnan(value) ? 0 : held[step] * value;
            sums->reporting[amount][step] +=
                weight * (vacant[step] + (isnan(value) ? 0 : held[step]));
        }
}

void place_measure_group(struct place *group)
{
    group->hosts = arrlenu(group->machines);
    group->size[RESOURCE_CPU] = group->size[RESOURCE_MEMORY] = group->cores =
        group->hosts ? 0 : NAN;
    group->largest[RESOURCE_CPU] = group->largest[RESOURCE_MEMORY] = 0;
    array_each(machine, group->machines) {
        group->cores += machine->cores;
        for (enum resource resource = 0; resource < HARDWARE_COUNT; resource++) {
            double size = size_in(machine->fit.size, resource);
            group->size[resource] += size;
            group->largest[resource] = fmax(group->largest[resource], size);
        }
    }
}

void place_add_host(struct place *group, struct place *host, const struct member *member,
                    const struct terms *terms)
{
    const Wire__Row *row = member->row;
    bool is_gone = member->is_gone;
    describe_host(host, row);
    size_t count = terms->step_count;
    SCOPED(scoped_free) double *room = memory_resize(NULL, LOAD_COUNT * count * sizeof *room);
    double *amounts[LOAD_COUNT];
    for (enum load_kind amount = 0; amount < LOAD_COUNT; amount++) {
        amounts[amount] = room + amount * count;
        read_steps(amounts[amount], count, row->load[amount], member->first_step, NAN);
    }
    sum_up(host, amounts, terms);
    struct machine machine = member->machine;
    machine.fit.size = (struct fit_size){host->size[RESOURCE_CPU], host->size[RESOURCE_MEMORY]};
    machine.cores = host->cores;
    host->demand[RESOURCE_CPU_ALLOCATION] = machine.fit.allocated.cpus;
    host->demand[RESOURCE_MEMORY_ALLOCATION] = machine.fit.allocated.memory_bytes;
    for (enum resource resource = 0; is_gone && resource < RESOURCE_COUNT; resource++)
        host->demand[resource] = NAN;
    place_judge(host, terms);
    if (is_gone)
        host->condition = CONDITION_GONE;
    else if (strcmp(row->state ?: "", "silent") == 0)
        host->condition = CONDITION_SILENT;
    if (!group->sums) {
        group->sums = step_sums_new(count);
        group->row = row;
    }
    group->origin = group->origin ?: host->origin;
    add_steps(group->sums, host, amounts, count, member);
    if (!is_gone)
        arrput(group->machines, machine);
}

static double sum_allocation(const struct place *group, enum resource resource)
{
    double sum = 0;
    double weight = 0;
    double reporting = 0;
    array_each(machine, group->machines) {
        double amount = size_in(machine->fit.allocated, resource);
        weight += fmax(machine->fit.size.cpus, 1);
        reporting += isnan(amount) ? 0 : fmax(machine->fit.size.cpus, 1);
        sum += isnan(amount) ? 0 : amount;
    }
    return reporting / weight >= LEAST_REPORTING ? round(sum * (weight / reporting)) : NAN;
}

void place_finish_group(struct place *group, const struct terms *terms)
{
    double expected = 0;
    double complete = 0;
    const struct step_sums *sums = group->sums;
    for (size_t step = 0; step < terms->step_count; step++) {
        for (enum load_kind amount = 0; amount < LOAD_COUNT; amount++) {
            double reporting = sums->reporting[amount][step] / sums->weight[step];
            sums->amounts[amount][step] /= reporting >= LEAST_REPORTING ? reporting : NAN;
        }
        expected += sums->weight[step] > 0;
        complete += !isnan(sums->amounts[LOAD_BUSY_CORES][step]);
    }
    group->coverage = complete / expected;
    for (enum figure figure = 0; figure < FIGURE_COUNT; figure++)
        group->worst_second[figure] = NAN;
    place_measure_group(group);
    sum_up(group, sums->amounts, terms);
    for (enum resource resource = HARDWARE_COUNT; resource < RESOURCE_COUNT; resource++)
        group->demand[resource] = sum_allocation(group, resource);
    group->series[RESOURCE_CPU] = sums->amounts[LOAD_BUSY_CORES];
    group->series[RESOURCE_MEMORY] = sums->amounts[LOAD_MEMORY_USED_BYTES];
    group->series[RESOURCE_CPU_ALLOCATION] = sums->amounts[LOAD_VCPUS];
    group->series[RESOURCE_MEMORY_ALLOCATION] = sums->amounts[LOAD_ALLOCATED_BYTES];
}

void place_clear(struct place *place)
{
    free(place->group);
    if (place->purchase)
        arrfree(place->purchase->orders);
    free(place->purchase);
    free(place->sums);
    arrfree(place->machines);
    arrfree(place->homeless);
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
        free(place->forecasts[resource]);
}

int64_t terms_day_ns(const struct terms *terms, int day)
{
    return terms->first_step_ns + (int64_t)terms->step_count * terms->step_ns + day * NS_PER_DAY;
}
