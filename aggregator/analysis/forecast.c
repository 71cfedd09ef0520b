/* The daily level is a trend, straight or compounding, whose height and slope both wander, seen
 * through noise. How much of each there is cannot be told from a few weeks, so a Kalman filter runs
 * for every combination, and the forecast is their mixture, weighted by how well each foresaw the
 * history. */
#include "aggregator/analysis/forecast.h"

#include <math.h>
#include <sys/param.h>

#include "aggregator/analysis/cycle.h"
#include "aggregator/analysis/jumps.h"
#include "aggregator/analysis/levels.h"
#include "common/base/memory.h"

enum { DAYS_PER_KNOWN_DAY = 4, HALVINGS = 24 };

/* Standard deviations a day, as parts of the level. */
static const double noises[] = {0.002, 0.005, 0.01, 0.015, 0.022, 0.033,
                                0.05,  0.08,  0.12, 0.2,   0.4};
static const double level_wanders[] = {0.001, 0.003, 0.007, 0.015, 0.03, 0.07};
static const double slope_wanders[] = {0.00003, 0.0001, 0.0003};
#define FIRST_SLOPE 0.03
#define FASTEST_COMPOUNDING 0.01

#define NEGLIGIBLE_WEIGHT 0.002
/* A week's percentile rests on its few busiest days, and has their noise. */
#define BUSY_DAYS 3

struct history {
    size_t days;
    double *levels;
    double *scales;
    bool *is_step;
};

struct filter {
    double noise;
    double level_wander;
    double slope_wander;
    bool compounds;

    double level;
    double slope;
    double level_variance;
    double covariance;
    double slope_variance;
    double weight; /* at first, its logarithm */
};

static double square(double value)
{
    return value * value;
}

static void filter_advance(struct filter *filter, double scale)
{
    filter->level += filter->slope;
    filter->level_variance += 2 * filter->covariance + filter->slope_variance;
    filter->level_variance += square(filter->level_wander * scale);
    filter->covariance += filter->slope_variance;
    filter->slope_variance += square(filter->slope_wander * scale);
    if (!filter->compounds || filter->slope <= 0 || filter->level <= 0)
        return;
    double growth = 1 + fmin(filter->slope / filter->level, FASTEST_COMPOUNDING);
    filter->slope *= growth;
    filter->covariance *= growth;
    filter->slope_variance *= square(growth);
}

static void filter_observe(struct filter *filter, double level, double scale)
{
    double variance = filter->level_variance + square(filter->noise * scale);
    double surprise = level - filter->level;
    filter->weight -= (log(variance) + square(surprise) / variance) / 2;
    filter->level += filter->level_variance / variance * surprise;
    filter->slope += filter->covariance / variance * surprise;
    filter->slope_variance -= square(filter->covariance) / variance;
    double kept = square(filter->noise * scale) / variance;
    filter->covariance *= kept;
    filter->level_variance *= kept;
}

static void filter_run(struct filter *filter, const struct history *history, double largest)
{
    bool has_begun = false;
    filter->slope_variance = square(FIRST_SLOPE * largest);
    for (size_t day = 0; day < history->days; day++) {
        bool is_known = !isnan(history->levels[day]);
        if (has_begun)
            filter_advance(filter, history->scales[day]);
        if (history->is_step[day] || (is_known && !has_begun))
            filter->level_variance += square(10 * largest);
        if (is_known)
            filter_observe(filter, history->levels[day], history->scales[day]);
        has_begun |= is_known;
    }
}

/* Returns a growable array of those that matter. */
static struct filter *fit_filters(const struct history *history, double largest)
{
    SCOPED(scoped_array) struct filter *all = NULL;
    double best = -INFINITY;
    for (size_t noise = 0; noise < LENGTH(noises); noise++)
        for (size_t level = 0; level < LENGTH(level_wanders); level++)
            for (size_t kind = 0; kind < 2 * LENGTH(slope_wanders); kind++) {
                struct filter filter = {noises[noise], level_wanders[level],
                                        slope_wanders[kind / 2], .compounds = kind % 2};
                filter_run(&filter, history, largest);
                best = fmax(best, filter.weight);
                arrput(all, filter);
            }
    struct filter *kept = NULL;
    array_each(filter, all) {
        filter->weight = exp(filter->weight - best);
        if (filter->weight >= NEGLIGIBLE_WEIGHT)
            arrput(kept, *filter);
    }
    return kept;
}

static double deviation_of(const struct filter *filter, double scale)
{
    return sqrt(filter->level_variance + square(filter->noise * scale) / BUSY_DAYS);
}

static double mixture_quantile(const struct filter *filters, double scale, double share)
{
    double low = 0;
    double high = 0;
    array_each(filter, filters)
        high = fmax(high, filter->level + 2 * deviation_of(filter, scale));
    for (unsigned round = 0; round < HALVINGS; round++) {
        double middle = (low + high) / 2;
        double excess = 0;
        array_each(filter, filters) {
            double distance = (filter->level - middle) / deviation_of(filter, scale);
            excess += filter->weight * (erfc(distance * M_SQRT1_2) / 2 - share);
        }
        *(excess < 0 ? &low : &high) = middle;
    }
    return low;
}

/* Quantiles are worked out once a week, and joined by lines. */
static void look_ahead(struct forecast *forecast, struct filter *filters, double scale,
                       double factor)
{
    static const double shares[EDGE_COUNT] = {0.05, 0.5, 0.95};
    for (unsigned day = 0, known = 0; day <= forecast->days; day++) {
        bool is_due = day % DAYS_A_WEEK == 0 || day == forecast->days;
        for (size_t edge = 0; is_due && edge < EDGE_COUNT; edge++) {
            double value = factor * mixture_quantile(filters, scale, shares[edge]);
            forecast->ahead[day][edge] = value;
            double rise = value - forecast->ahead[known][edge];
            for (unsigned between = known + 1; between < day; between++)
                forecast->ahead[between][edge] = value - rise * (day - between) / (day - known);
        }
        known = is_due ? day : known;
        array_each(filter, filters)
            filter_advance(filter, fmax(scale, filter->level));
    }
}

/* Noise grows with the load, but does not vanish with it. */
static void find_scales(struct history *history, double largest)
{
    for (size_t day = 0; day < history->days; day++) {
        size_t first = day - MIN(day, DAYS_A_WEEK / 2);
        size_t length = MIN(DAYS_A_WEEK, history->days - first);
        double level = levels_median(history->levels + first, length);
        history->scales[day] =
            isnan(level) && day ? history->scales[day - 1] : fmax(level, largest / 20);
    }
}

void forecast_make(struct forecast *forecast, const double *hours, size_t count)
{
    *forecast = (struct forecast){0};
    size_t days = count / HOURS_A_DAY;
    SCOPED(scoped_free) double *levels = memory_zeroed(days + 1, sizeof *levels);
    SCOPED(scoped_free) double *scales = memory_zeroed(days + 1, sizeof *scales);
    SCOPED(scoped_free) bool *is_step = memory_zeroed(days + 1, sizeof *is_step);
    double factor = cycle_remove(hours + count % HOURS_A_DAY, days, levels);
    for (size_t day = 0; day < days; day++)
        forecast->known_days += !isnan(levels[day]);
    if (forecast->known_days < FORECAST_FEWEST_DAYS ||
        isnan(levels_median(levels + days - DAYS_A_WEEK, DAYS_A_WEEK)))
        return;
    forecast->days = MIN(DAYS_PER_KNOWN_DAY * forecast->known_days, FORECAST_LONGEST_DAYS);
    double largest = levels_of(levels, days).peak;
    if (largest <= 0)
        return;

    struct history history = {days, levels, scales, is_step};
    find_scales(&history, largest);
    forecast->steps = jumps_find(levels, scales, days, is_step);
    SCOPED(scoped_array) struct filter *filters = fit_filters(&history, largest);
    look_ahead(forecast, filters, scales[days - 1], factor);
}

int forecast_crossing(const struct forecast *forecast, enum edge edge, double limit)
{
    for (unsigned day = 0; forecast->days && day <= forecast->days; day++)
        if (forecast->ahead[day][edge] >= limit)
            return (int)day;
    return -1;
}
