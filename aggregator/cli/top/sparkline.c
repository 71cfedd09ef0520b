#include "aggregator/cli/top/sparkline.h"

#include <math.h>
#include <sys/param.h>

enum { HIGHEST = 6 };

/* Only zero has the lowest bar. The full block is left out, or it would join the row above. */
static const char *const bars[][HIGHEST + 1] = {
    [REPERTOIRE_ASCII] = {"_", ".", ":", "-", "=", "*", "#"},
    [REPERTOIRE_UNICODE] = {"▁", "▂", "▃", "▄", "▅", "▆", "▇"},
};

/* `age` is zero for the newest cell. The oldest may be short of rates. */
static double cell_mean(const double *series, size_t length, size_t per_cell, size_t age)
{
    if (age * per_cell >= length)
        return NAN;
    size_t end = length - age * per_cell;
    size_t count = MIN(per_cell, end);
    double sum = 0;
    for (size_t index = end - count; index < end; index++)
        sum += series[index];
    return sum / (double)count;
}

char *sparkline(const double *series, size_t length, size_t width, size_t per_cell,
                enum repertoire repertoire)
{
    double peak = 0;
    for (size_t age = 0; age < width; age++)
        peak = fmax(peak, cell_mean(series, length, per_cell, age));
    char *line = text_copy("");
    for (size_t age = width; age-- > 0;) {
        double mean = cell_mean(series, length, per_cell, age);
        int height = mean > 0 ? (int)fmax(round(mean / peak * HIGHEST), 1) : 0;
        text_append(&line, "%s", isfinite(mean) ? bars[repertoire][height] : " ");
    }
    return line;
}
