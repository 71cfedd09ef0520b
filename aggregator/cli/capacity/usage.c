/* What the guests with the same labels have and use, and how fast that grows. NaN is not known. */
#include "aggregator/cli/capacity/plan.h"

#include <math.h>
#include <sys/param.h>

#include "aggregator/analysis/cycle.h"
#include "common/base/memory.h"
#include "common/base/text.h"

const struct usage_kind usage_kinds[USAGE_COUNT] = {
    [USAGE_GUESTS] = {"guests", "guests", UNIT_COUNT},
    [USAGE_VCPUS] = {"allocated_vcpus", "vcpus", UNIT_COUNT},
    [USAGE_CORES] = {"guest_cores", "guest_cores", UNIT_CORES},
    [USAGE_ALLOCATED] = {"allocated_bytes", "memory_bytes", UNIT_BYTES},
    [USAGE_RESIDENT] = {"resident_bytes", "mean_resident_bytes", UNIT_BYTES},
};

/* Whether the group reported for at least half of the span. */
static bool has_reported(const struct place *group, const struct terms *terms, int64_t start_ns,
                         int64_t length_ns)
{
    int64_t first = (start_ns - terms->first_step_ns) / terms->step_ns;
    int64_t count = length_ns / terms->step_ns;
    int64_t known = 0;
    for (int64_t step = MAX(first, 0); step < MIN(first + count, (int64_t)terms->step_count);
         step++)
        known += !isnan(group->series[RESOURCE_CPU_ALLOCATION][step]);
    return 2 * known >= count;
}

static double value_of(const Wire__Row *row, enum usage_figure figure, size_t step)
{
    return figure < row->n_histories && step < row->histories[figure]->n_values
               ? row->histories[figure]->values[step]
               : NAN;
}

/* Each day of the last week is held against the same weekday of the first. */
static double monthly_growth(const double *days, size_t count)
{
    size_t apart = (count - MIN(count, DAYS_A_WEEK)) / DAYS_A_WEEK * DAYS_A_WEEK;
    if (!apart)
        return NAN;
    double rises[DAYS_A_WEEK];
    for (size_t back = 0; back < DAYS_A_WEEK; back++)
        rises[back] = days[count - 1 - back] - days[count - 1 - back - apart];
    return levels_of(rises, DAYS_A_WEEK).mean * DAYS_A_MONTH / (double)apart;
}

struct usage usage_of_history(const char *name, const Wire__Row *row, struct terms steps,
                              const struct place *group, const struct terms *terms)
{
    struct usage usage = {row, .name = text_copy(name)};
    size_t count = steps.step_count;
    size_t recent = MIN(count, (size_t)(WEEK_NS / steps.step_ns));
    SCOPED(scoped_free) double *series = memory_zeroed(count + 1, sizeof *series);
    for (enum usage_figure figure = 0; figure < USAGE_COUNT; figure++) {
        for (size_t step = 0; step < count; step++) {
            series[step] = value_of(row, figure, step);
            if (!has_reported(group, terms, steps.first_step_ns + (int64_t)step * steps.step_ns,
                              steps.step_ns))
                series[step] = NAN;
            else if (isnan(series[step]) && !(value_of(row, USAGE_GUESTS, step) > 0))
                series[step] = 0;
        }
        usage.growth[figure] = steps.step_ns == NS_PER_DAY ? monthly_growth(series, count) : NAN;
        usage.now[figure] = figure == USAGE_CORES ? levels_of(series + count - recent, recent).mean
                            : isnan(group->demand[RESOURCE_CPU_ALLOCATION]) ? NAN
                                                                            : 0;
    }
    return usage;
}

void usage_add_guest(struct usage *usage, const Wire__Row *guest)
{
    struct fit_size size = inventory_size_of_guest(guest);
    usage->now[USAGE_GUESTS]++;
    usage->now[USAGE_VCPUS] += size.cpus;
    usage->now[USAGE_ALLOCATED] += size.memory_bytes;
    usage->now[USAGE_RESIDENT] += guest->has_resident_bytes ? (double)guest->resident_bytes : NAN;
    /* The history's sums lack this guest too. */
    for (enum usage_figure figure = 0; figure < USAGE_COUNT; figure++)
        usage->growth[figure] = isnan(usage->now[figure]) ? NAN : usage->growth[figure];
}
