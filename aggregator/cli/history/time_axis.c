/* The time axis of a chart in SVG. */
#include "aggregator/cli/history/step.h"

#include <stdio.h>

#include "aggregator/cli/output/cell.h"

enum { TICKS = 6 };

double time_axis_x(const struct time_axis *axis, int64_t time_ns)
{
    return axis->left + (axis->right - axis->left) * (double)(time_ns - axis->start_ns) /
                            (double)(axis->end_ns - axis->start_ns);
}

void time_axis_print(const struct time_axis *axis)
{
    int64_t start_ns = axis->start_ns;
    int64_t tick_ns = step_at_least((axis->end_ns - start_ns) / TICKS);
    for (int64_t time_ns = step_first_tick_ns(start_ns, tick_ns, start_ns);
         time_axis_x(axis, time_ns) < axis->right - 12; time_ns += tick_ns) {
        double x = time_axis_x(axis, time_ns);
        printf("<path class=\"grid\" d=\"M%.1f %dv4\"/><text x=\"%.1f\" y=\"%d\" "
               "text-anchor=\"middle\">%s</text>\n",
               x, axis->y, x, axis->y + 15, BRIEF(step_label(time_ns, tick_ns)));
    }
}
