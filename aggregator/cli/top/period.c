#include "aggregator/cli/top/period.h"

#include <sys/param.h>

#include "aggregator/analysis/question.h"
#include "common/base/memory.h"

enum { MINUTE = 60, HOUR = 60 * MINUTE, DAY = 24 * HOUR, STEPS_IN_A_WINDOW = 60 };

static const int zoom_seconds[] = {1,    5,        15,  MINUTE,  5 * MINUTE, 15 * MINUTE,
                                   HOUR, 6 * HOUR, DAY, 7 * DAY, 30 * DAY,   365 * DAY};

static bool is_seeking(const struct period *period)
{
    return !period->shown_end_ns && (period->typed->at || period->typed->until);
}

static Wire__Moment *typed_since(const struct period *period)
{
    return period->typed->until ? NULL : period->typed->since;
}

void period_apply(const struct period *period, Wire__Query *query, Wire__Moment moments[2])
{
    query->default_span_ns = period->has_ended ? 0 : PERIOD_USUAL_NS;
    query->resolution_ns = period->typed->resolution_ns;
    if (is_seeking(period)) {
        query->since = period->typed->since;
        query->until = period->typed->until;
        query->at = period->typed->at;
    } else if (period->end_ns) {
        moments[0] = *MOMENT_AT(MAX(period->end_ns - period->span_ns, 1));
        moments[1] = *MOMENT_AT(period->end_ns);
        query->since = &moments[0];
        query->until = &moments[1];
    } else if (period->span_ns) {
        moments[0] = *MOMENT_NOW;
        moments[0].ns = period->span_ns;
        query->since = &moments[0];
    } else {
        query->since = typed_since(period);
    }
}

void period_note(struct period *period, const Wire__Answer *answer)
{
    bool was_seeking = is_seeking(period);
    period->shown_start_ns = answer->has_start_ns ? answer->start_ns : 0;
    period->shown_end_ns = answer->has_end_ns ? MAX(answer->end_ns, 1) : 1;
    period->resolution_ns = (int64_t)answer->resolution_ns;
    period->now_ns = answer->now_ns;
    if (was_seeking) {
        period->end_ns = period->shown_end_ns;
        period->span_ns = MAX(period->shown_end_ns - period->shown_start_ns,
                              period->typed->at ? PERIOD_USUAL_NS : NS_PER_SECOND);
    }
    /* Only an answer knows the present, which has moved on since the last one. */
    if (!period->has_ended && period->end_ns > period->now_ns)
        period->end_ns = 0;
    if (period_is_whole(period))
        period->first_ns = period->shown_start_ns;
}

/* Between a date and an age, it is not known before the answer. */
static int64_t typed_span_ns(const Wire__Moment *since, const Wire__Moment *until)
{
    return since->relative == until->relative ? llabs(until->ns - since->ns) : INT64_MAX;
}

int64_t period_span_ns(const struct period *period)
{
    const Wire__Moment *since = typed_since(period);
    if (period->span_ns)
        return period->span_ns;
    if (since)
        return since->relative ? since->ns : INT64_MAX;
    if (period->typed->since && is_seeking(period))
        return typed_span_ns(period->typed->since, period->typed->until);
    return period->has_ended ? INT64_MAX : PERIOD_USUAL_NS;
}

/* A step that is shorter than the intervals would be empty, and look like a gap. */
int64_t period_trend_step_ns(const struct period *period)
{
    int64_t span_ns = period_span_ns(period);
    if (span_ns <= PERIOD_SERIES_SECONDS * NS_PER_SECOND || span_ns == INT64_MAX)
        return 0;
    int64_t seconds = MAX(span_ns / STEPS_IN_A_WINDOW, period->resolution_ns) / NS_PER_SECOND;
    return MAX((seconds + MINUTE / 2) / MINUTE, 1) * NS_PER_MINUTE;
}

bool period_is_live(const struct period *period)
{
    return !period->has_ended && !period->end_ns;
}

bool period_is_whole(const struct period *period)
{
    return period->has_ended && !period->end_ns && !period->span_ns && !typed_since(period);
}

bool period_is_momentary(const struct period *period)
{
    return !period->has_ended && period_span_ns(period) <= PERIOD_USUAL_NS;
}

static int64_t shown_span_ns(const struct period *period)
{
    int64_t span_ns = period_span_ns(period);
    return span_ns == INT64_MAX ? MAX(period->shown_end_ns - period->shown_start_ns, 1) : span_ns;
}

void period_pause(struct period *period, int64_t end_ns)
{
    period->span_ns = shown_span_ns(period);
    period->end_ns = end_ns;
    period->is_paused = true;
}

void period_resume(struct period *period)
{
    if (period->has_ended || (period->is_paused && typed_since(period)))
        period->span_ns = 0;
    period->end_ns = 0;
    period->is_paused = false;
}

void period_return(struct period *period)
{
    period->span_ns = 0;
    period_resume(period);
}

/* The next length on the scale, or the same at either end of it. */
static int64_t next_span_ns(int64_t span_ns, int direction)
{
    for (size_t step = 0; step < LENGTH(zoom_seconds); step++) {
        size_t index = direction > 0 ? step : LENGTH(zoom_seconds) - 1 - step;
        int64_t next_ns = zoom_seconds[index] * NS_PER_SECOND;
        if (direction > 0 ? next_ns > span_ns : next_ns < span_ns)
            return next_ns;
    }
    return span_ns;
}

/* Windows end on whole seconds, as intervals do. */
static void end_at(struct period *period, int64_t end_ns)
{
    period->is_paused = false;
    period->end_ns = MAX(end_ns, period->first_ns + period->span_ns);
    period->end_ns = MAX(period->end_ns / NS_PER_SECOND, 1) * NS_PER_SECOND;
    if (period->has_ended)
        period->end_ns = MIN(period->end_ns, roundup(period->now_ns, NS_PER_SECOND));
}

static void move(struct period *period, int direction, int64_t distance_ns)
{
    if (period_is_whole(period)) {
        period->span_ns = next_span_ns(MAX(shown_span_ns(period) / 2, NS_PER_SECOND), -1);
        end_at(period, direction > 0 ? 0 : roundup(period->now_ns, NS_PER_SECOND));
        return;
    }
    period->span_ns = shown_span_ns(period);
    end_at(period, (period->end_ns ? period->end_ns : period->now_ns) + direction * distance_ns);
}

void period_step(struct period *period, int direction)
{
    int64_t distance_ns = MAX(shown_span_ns(period) / STEPS_IN_A_WINDOW, period->resolution_ns);
    int64_t seconds = (distance_ns + NS_PER_SECOND / 2) / NS_PER_SECOND;
    move(period, direction, MAX(seconds, 1) * NS_PER_SECOND);
}

void period_leap(struct period *period, int direction)
{
    move(period, direction, roundup(shown_span_ns(period), NS_PER_SECOND));
}

void period_zoom(struct period *period, int direction)
{
    if (period_is_whole(period) && direction > 0)
        return;
    period->span_ns = next_span_ns(shown_span_ns(period), direction);
    if (!period->has_ended)
        return;
    if (period->span_ns >= period->now_ns - period->first_ns && direction > 0)
        period_return(period);
    else
        end_at(period, period->end_ns ? period->end_ns : roundup(period->now_ns, NS_PER_SECOND));
}
