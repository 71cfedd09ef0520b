#include "aggregator/cli/history/step.h"

#include <time.h>

#include "common/base/clock.h"
#include "common/base/memory.h"

enum { MINUTE = 60, HOUR = 3600, DAY = 24 * HOUR, WEEK = 7 * DAY, FIRST_MONDAY = 4 * DAY };

int64_t step_at_least(int64_t length_ns)
{
    static const int64_t seconds[] = {1,           2,           5,          10,         15,
                                      30,          MINUTE,      2 * MINUTE, 5 * MINUTE, 10 * MINUTE,
                                      15 * MINUTE, 30 * MINUTE, HOUR,       2 * HOUR,   3 * HOUR,
                                      6 * HOUR,    12 * HOUR,   DAY,        2 * DAY};
    for (size_t index = 0; index < LENGTH(seconds); index++)
        if (seconds[index] * NS_PER_SECOND >= length_ns)
            return seconds[index] * NS_PER_SECOND;
    int64_t week_ns = WEEK * NS_PER_SECOND;
    return (length_ns + week_ns - 1) / week_ns * week_ns;
}

int64_t step_origin_ns(int64_t step_ns, int64_t near_ns)
{
    struct tm fields;
    localtime_r(&(time_t){near_ns / NS_PER_SECOND}, &fields);
    int64_t offset = fields.tm_gmtoff;
    if (step_ns % NS_PER_HOUR == 0)
        offset -= offset % HOUR;
    return (FIRST_MONDAY - offset) * NS_PER_SECOND;
}

void step_label(int64_t time_ns, int64_t tick_ns, char *text, size_t size)
{
    struct tm fields;
    localtime_r(&(time_t){time_ns / NS_PER_SECOND}, &fields);
    bool is_midnight = !fields.tm_hour && !fields.tm_min && !fields.tm_sec;
    if (tick_ns >= NS_PER_DAY) {
        /* After the clocks change, a day's tick may fall on the evening before. */
        localtime_r(&(time_t){time_ns / NS_PER_SECOND + 2 * 3600}, &fields);
        strftime(text, size, "%b %d", &fields);
    } else if (tick_ns < NS_PER_MINUTE) {
        strftime(text, size, "%T", &fields);
    } else {
        strftime(text, size, is_midnight ? "%b %d" : "%R", &fields);
    }
}

int64_t step_for_load(int64_t window_ns)
{
    enum { STEPS_IN_A_SHORT_WINDOW = 200 };
    return window_ns >= 48 * NS_PER_HOUR ? NS_PER_HOUR
                                         : step_at_least(window_ns / STEPS_IN_A_SHORT_WINDOW);
}

int64_t step_to_fit(uint64_t resolution_ns, uint64_t step_ns)
{
    return resolution_ns / 5 * 4 <= step_ns ? 0 : step_at_least((int64_t)(resolution_ns / 10 * 9));
}
