/* A group's use of one resource, past and forecast, as SVG. It holds no untrusted text. */
#include "aggregator/cli/capacity/place.h"

#include <math.h>
#include <stdio.h>
#include <sys/param.h>

#include "aggregator/cli/history/step.h"

enum { WIDTH = 440, HEIGHT = 200, LEFT = 38, RIGHT = 432, TOP = 8, BOTTOM = 178 };

struct chart {
    const struct terms *terms;
    const struct outlook *outlook;
    const struct forecast *forecast;
    const double *used;
    double size;
    double highest; /* the share at the top */
    int days_ahead;
    int64_t end_ns;
};

static struct time_axis axis_of(const struct chart *chart)
{
    return (struct time_axis){chart->terms->first_step_ns, chart->end_ns, LEFT, RIGHT, BOTTOM};
}

static double x_of(const struct chart *chart, int64_t time_ns)
{
    struct time_axis axis = axis_of(chart);
    return time_axis_x(&axis, time_ns);
}

static double y_of(const struct chart *chart, double share)
{
    return BOTTOM - (BOTTOM - TOP) * fmin(share / chart->highest, 1);
}

static void print_rule(const struct chart *chart, const char *style, double share)
{
    printf("<path class=\"%s\" d=\"M%d %.1fH%d\"/>\n", style, LEFT, y_of(chart, share), RIGHT);
}

static void print_axes(const struct chart *chart)
{
    double spacing = 0.25 * ceil(chart->highest / 1.5);
    for (int line = 0; line * spacing <= chart->highest; line++) {
        print_rule(chart, "grid", line * spacing);
        printf("<text x=\"%d\" y=\"%.1f\" text-anchor=\"end\">%.0f%%</text>\n", LEFT - 4,
               y_of(chart, line * spacing) + 3, 100 * line * spacing);
    }
    struct time_axis axis = axis_of(chart);
    time_axis_print(&axis);
}

/* A bar for each day, or in a short window for each step. A gap has none, and is shaded. */
static void print_past(const struct chart *chart)
{
    const struct terms *terms = chart->terms;
    bool is_long = (int64_t)terms->step_count * terms->step_ns > 2 * WEEK_NS;
    size_t length = is_long ? MAX(NS_PER_DAY / terms->step_ns, 1) : 1;
    for (size_t end = terms->step_count; end > 0; end -= MIN(length, end)) {
        size_t first = end - MIN(length, end);
        struct levels levels = levels_of(chart->used + first, end - first);
        double left = x_of(chart, terms->first_step_ns + (int64_t)first * terms->step_ns);
        double right = x_of(chart, terms->first_step_ns + (int64_t)end * terms->step_ns);
        static const char bar[] = "<path class=\"%s\" d=\"M%.2f %dV%.1fH%.2fV%dz\"/>";
        if (isnan(levels.mean)) {
            printf(bar, "gap", left, BOTTOM, (double)TOP, right, BOTTOM);
            continue;
        }
        printf(bar, "peak", left, BOTTOM, y_of(chart, levels.peak / chart->size), right, BOTTOM);
        printf(bar, "mean", left, BOTTOM, y_of(chart, levels.mean / chart->size), right, BOTTOM);
    }
    putchar('\n');
}

static void print_edge(const struct chart *chart, enum edge edge, bool is_backwards)
{
    for (int place = 0; place <= chart->days_ahead; place++) {
        int day = is_backwards ? chart->days_ahead - place : place;
        printf("%.1f,%.1f ", x_of(chart, terms_day_ns(chart->terms, day)),
               y_of(chart, chart->forecast->ahead[day][edge] / chart->size));
    }
}

static void print_future(const struct chart *chart, double threshold)
{
    fputs("<polygon class=\"range\" points=\"", stdout);
    print_edge(chart, EDGE_HIGH, false);
    print_edge(chart, EDGE_LOW, true);
    fputs("\"/>\n<polyline class=\"likely\" points=\"", stdout);
    print_edge(chart, EDGE_MIDDLE, false);
    puts("\"/>");
    int day = chart->outlook->days[EDGE_MIDDLE];
    if (chart->outlook->state == OUTLOOK_FORECAST && day >= 0)
        printf("<circle cx=\"%.1f\" cy=\"%.1f\" r=\"3.5\"/>\n",
               x_of(chart, terms_day_ns(chart->terms, day)), y_of(chart, threshold));
}

/* As far as the history is long, or a little past the last of the group's likely dates. */
static int choose_days_ahead(const struct place *group, const struct forecast *forecast)
{
    int days = (int)forecast->known_days;
    for (enum resource resource = 0; resource < RESOURCE_COUNT; resource++)
        days = MAX(days, group->outlooks[resource][LOSS_NONE].days[EDGE_MIDDLE] * 5 / 4);
    return MIN(days, (int)forecast->days);
}

void page_chart_print(const struct terms *terms, const struct place *group, enum resource resource)
{
    double limit = place_limit(group, resource, LOSS_NONE, terms);
    struct chart chart = {terms, &group->outlooks[resource][LOSS_NONE], group->forecasts[resource],
                          group->series[resource],
                          .size = resource_is_allocation(resource) ? limit : group->size[resource]};
    double peak = levels_of(chart.used, terms->step_count).peak / chart.size;
    if (!isfinite(peak) || (resource_is_allocation(resource) && isnan(group->demand[resource])))
        return;
    chart.highest = fmax(peak, 1);
    chart.days_ahead = choose_days_ahead(group, chart.forecast);
    chart.end_ns = terms_day_ns(terms, chart.days_ahead);
    printf("<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s over time\">\n", WIDTH, HEIGHT,
           resource_kinds[resource].title);
    print_axes(&chart);
    print_past(&chart);
    double threshold = limit / chart.size;
    if (chart.days_ahead)
        print_future(&chart, threshold);
    print_rule(&chart, "limit", threshold);
    if (group->hosts > 1)
        print_rule(&chart, "spare", place_limit(group, resource, LOSS_LARGEST, terms) / chart.size);
    puts("</svg>");
}
