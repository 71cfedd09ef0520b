#include "aggregator/analysis/jumps.h"

#include <math.h>

#include "aggregator/analysis/levels.h"
#include "common/base/memory.h"

enum { MOST_STEPS = 2, LONGEST_SPELL_DAYS = 10, SETTLING_DAYS = 2 };

#define DEVIATIONS 4
#define DEVIATION_PER_MEDIAN 1.4826 /* of the absolute values, in a normal distribution */
#define SMALLEST_JUMP 0.02

/* A change in the middle of a day shows on two. */
struct jump {
    size_t first;
    size_t last;
    double size;
};

/* Returns each day's change, beyond the usual one and as a part of its scale, or NaN. */
static double *find_surprises(const double *levels, const double *scales, size_t days)
{
    double *changes = memory_zeroed(days, sizeof *changes);
    SCOPED(scoped_free) double *distances = memory_zeroed(days, sizeof *distances);
    size_t previous = 0;
    for (size_t day = 0; day < days; day++) {
        distances[day] = (double)(day - previous);
        changes[day] = day ? (levels[day] - levels[previous]) / distances[day] : NAN;
        previous = isnan(levels[day]) ? previous : day;
    }
    double usual = levels_median(changes, days);
    for (size_t day = 0; day < days; day++)
        changes[day] = (changes[day] - usual) * sqrt(distances[day]) / scales[day];
    return changes;
}

/* Returns a growable array. */
static struct jump *list_jumps(const double *levels, const double *scales, size_t days)
{
    SCOPED(scoped_free) double *surprises = find_surprises(levels, scales, days);
    SCOPED(scoped_free) double *sizes = memory_zeroed(days, sizeof *sizes);
    for (size_t day = 0; day < days; day++)
        sizes[day] = fabs(surprises[day]);
    double least =
        fmax(DEVIATIONS * DEVIATION_PER_MEDIAN * levels_median(sizes, days), SMALLEST_JUMP);
    struct jump *jumps = NULL;
    for (size_t day = 1; day < days; day++) {
        if (isnan(sizes[day]) || sizes[day] < least)
            continue;
        struct jump jump = {day, day, surprises[day]};
        if (surprises[day - 1] / surprises[day] > 0.25) {
            jump.first--;
            jump.size += surprises[day - 1];
        }
        if (day + 1 < days && surprises[day + 1] / surprises[day] > fmin(0.25, least / sizes[day]))
            jump.size += surprises[jump.last = ++day];
        arrput(jumps, jump);
    }
    return jumps;
}

static void forget(double *levels, size_t first, size_t end)
{
    for (size_t day = first; day < end; day++)
        levels[day] = NAN;
}

unsigned jumps_find(double *levels, const double *scales, size_t days, bool *is_step)
{
    SCOPED(scoped_array) struct jump *jumps = list_jumps(levels, scales, days);
    SCOPED(scoped_array) struct jump *steps = NULL;
    for (size_t index = 0; index < arrlenu(jumps); index++) {
        struct jump jump = jumps[index];
        bool is_undone = index + 1 < arrlenu(jumps) &&
                         jumps[index + 1].first - jump.first <= LONGEST_SPELL_DAYS &&
                         fabs(jump.size + jumps[index + 1].size) < fabs(jump.size) / 2;
        if (is_undone)
            forget(levels, jump.first, jumps[++index].last);
        else if (jump.first + SETTLING_DAYS >= days)
            forget(levels, jump.first, days); /* it is too early to tell */
        else
            arrput(steps, jump);
    }
    if (arrlen(steps) > MOST_STEPS)
        return 0;
    array_each(step, steps)
        for (size_t day = step->first; day <= step->last; day++)
            is_step[day] = true;
    return arrlenu(steps);
}
