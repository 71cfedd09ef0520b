/* The stretch of time on the screen: the present, a whole recording, or a window in the past. */
#pragma once

#include <stdbool.h>

#include "common/base/clock.h"
#include "proto/answer.pb-c.h"
#include "proto/query.pb-c.h"

#define PERIOD_USUAL_NS NS_PER_MINUTE
#define PERIOD_SERIES_SECONDS 600 /* the longest series that a query gives */

struct period {
    const Wire__Query *typed; /* has the times from the command line */
    bool has_ended;           /* no more data will come */
    int64_t end_ns;           /* zero follows the present */
    int64_t span_ns;          /* zero is as typed, or else a minute or the whole recording */
    bool is_paused;

    /* What the answers have told. */
    int64_t shown_start_ns;
    int64_t shown_end_ns;
    int64_t resolution_ns;
    int64_t first_ns; /* of a recording that was seen whole */
    int64_t now_ns;
};

/* Sets the query's times, which point into `moments`. */
void period_apply(const struct period *period, Wire__Query *query, Wire__Moment moments[2]);
/* Takes the answer to such a query. The first one turns --at or --until into a fixed window. */
void period_note(struct period *period, const Wire__Answer *answer);

/* INT64_MAX if only the answer can tell. */
int64_t period_span_ns(const struct period *period);
/* The step of a history that spans the window, or zero if a series of seconds must do. */
int64_t period_trend_step_ns(const struct period *period);
bool period_is_live(const struct period *period);
bool period_is_whole(const struct period *period);
/* Whether the window is about its last moment, so that the latest interval leads the figures. */
bool period_is_momentary(const struct period *period);

void period_pause(struct period *period, int64_t end_ns);
/* Both follow the present again, and the second undoes any zoom too. */
void period_resume(struct period *period);
void period_return(struct period *period);
/* `direction` is 1 for later or longer, and -1 for earlier or shorter. */
void period_step(struct period *period, int direction);
void period_leap(struct period *period, int direction);
void period_zoom(struct period *period, int direction);
