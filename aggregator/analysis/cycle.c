#include "aggregator/analysis/cycle.h"

#include <math.h>
#include <sys/param.h>

#include "aggregator/analysis/levels.h"
#include "common/base/memory.h"

enum { ROUNDS = 4, RECENT_HOURS = 4 * HOURS_A_WEEK };

/* Sums of the hours that are known, and of their factors, up to each hour. */
struct running {
    double amount;
    double factors;
    size_t known;
};

static void run_through(const double *hours, size_t count, const double *factors,
                        struct running *sums)
{
    for (size_t hour = 0; hour < count; hour++) {
        sums[hour + 1] = sums[hour];
        if (isnan(hours[hour]))
            continue;
        sums[hour + 1].amount += hours[hour];
        sums[hour + 1].factors += factors[hour % HOURS_A_WEEK];
        sums[hour + 1].known++;
    }
}

/* Dividing by the factors of the known hours alone keeps a gap from passing for a quiet spell. */
static double level_of(const struct running *sums, size_t first, size_t length)
{
    const struct running *start = &sums[first];
    const struct running *end = &sums[first + length];
    bool is_known = 2 * (end->known - start->known) >= length && end->factors > start->factors;
    return is_known ? (end->amount - start->amount) / (end->factors - start->factors) : NAN;
}

/* Each hour is held against the week around it. The median passes over steps and holidays. */
static void refine(const double *hours, size_t count, const struct running *sums, double *factors)
{
    enum { HALF = HOURS_A_WEEK / 2 };
    SCOPED(scoped_array) double *ratios = NULL;
    double total = 0;
    for (size_t place = 0; place < HOURS_A_WEEK; place++) {
        array_reset(ratios);
        for (size_t hour = place; hour + HALF <= count; hour += HOURS_A_WEEK)
            if (hour >= HALF)
                arrput(ratios, hours[hour] / level_of(sums, hour - HALF, HOURS_A_WEEK));
        double median = levels_median(ratios, arrlenu(ratios));
        factors[place] = isfinite(median) ? median : factors[place];
        total += factors[place];
    }
    for (size_t place = 0; place < HOURS_A_WEEK; place++)
        factors[place] = total > 0 ? factors[place] * HOURS_A_WEEK / total : 1;
}

double cycle_remove(const double *hours, size_t days, double *levels)
{
    size_t count = days * HOURS_A_DAY;
    SCOPED(scoped_free) struct running *sums = memory_zeroed(count + 1, sizeof *sums);
    double factors[HOURS_A_WEEK];
    for (size_t place = 0; place < HOURS_A_WEEK; place++)
        factors[place] = 1;
    for (unsigned round = 0; round < ROUNDS; round++) {
        run_through(hours, count, factors, sums);
        refine(hours, count, sums, factors);
    }
    run_through(hours, count, factors, sums);
    for (size_t day = 0; day < days; day++)
        levels[day] = level_of(sums, day * HOURS_A_DAY, HOURS_A_DAY);

    double recent[RECENT_HOURS];
    size_t length = MIN(count - count % HOURS_A_WEEK, RECENT_HOURS);
    for (size_t index = 0; index < length; index++) {
        size_t hour = count - length + index;
        double ratio = hours[hour] / levels[hour / HOURS_A_DAY];
        recent[index] = isfinite(ratio) ? ratio : factors[hour % HOURS_A_WEEK];
    }
    return levels_quantile(recent, length, 0.95);
}
