#include "aggregator/cli/history/step.h"

#include <string.h>
#include <time.h>

#include "aggregator/cli/output/cell.h"
#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/model/message.h"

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

/* A local Monday's midnight, by the offset in force at `near_ns`. The archive's hours begin on
 * those of UTC, so for steps of whole hours the offset is rounded to one. */
static int64_t step_origin_ns(int64_t step_ns, int64_t near_ns)
{
    struct tm fields;
    localtime_r(&(time_t){near_ns / NS_PER_SECOND}, &fields);
    int64_t offset = fields.tm_gmtoff;
    if (step_ns % NS_PER_HOUR == 0)
        offset -= offset % HOUR;
    return (FIRST_MONDAY - offset) * NS_PER_SECOND;
}

int64_t step_first_tick_ns(int64_t start_ns, int64_t tick_ns, int64_t near_ns)
{
    return start_ns + (tick_ns - (start_ns - step_origin_ns(tick_ns, near_ns)) % tick_ns) % tick_ns;
}

char *step_label(int64_t time_ns, int64_t tick_ns)
{
    /* After the clocks change, a day's tick may fall on the evening before. */
    if (tick_ns >= NS_PER_DAY)
        return cell_of_time("%b %d", time_ns + 2 * NS_PER_HOUR);
    if (tick_ns < NS_PER_MINUTE)
        return cell_of_time("%T", time_ns);
    bool is_midnight = strcmp(BRIEF(cell_of_time("%T", time_ns)), "00:00:00") == 0;
    return cell_of_time(is_midnight ? "%b %d" : "%R", time_ns);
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

void step_set(Wire__Query *query, int64_t step_ns)
{
    bool is_dated = query->since && !query->since->relative;
    query->step_ns = step_ns;
    query->step_origin_ns = step_origin_ns(step_ns, is_dated ? query->since->ns : clock_wall_ns());
}

Wire__Answer *step_ask(struct conversation *conversation, Wire__Query *query, struct error *error)
{
    Wire__Answer *answer = conversation_ask(conversation, query, error);
    int64_t step_ns = answer ? step_to_fit(answer->resolution_ns, query->step_ns) : 0;
    if (!step_ns)
        return answer;
    step_set(query, step_ns);
    message_free(answer);
    return conversation_ask(conversation, query, error);
}
