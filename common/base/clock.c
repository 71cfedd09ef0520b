#include "common/base/clock.h"

#include "common/base/text.h"

int64_t clock_read_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * NS_PER_SECOND + now.tv_nsec;
}

int64_t clock_wall_ns(void)
{
    return clock_read_ns(CLOCK_REALTIME);
}

uint64_t clock_monotonic_ns(void)
{
    return clock_read_ns(CLOCK_MONOTONIC);
}

char *clock_describe(int64_t wall_ns)
{
    char text[32];
    time_t seconds = wall_ns / NS_PER_SECOND;
    strftime(text, sizeof text, "%F %T UTC", gmtime_r(&seconds, &(struct tm){0}));
    return text_copy(text);
}
