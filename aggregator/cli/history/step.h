/* Lengths of time that people count in, and where they begin on the local clock. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "aggregator/cli/source/conversation.h"

/* The shortest of 1s, 2s, 5s, ... 1m, ... 1h, ... 1d, 7d and whole weeks that is long enough. */
int64_t step_at_least(int64_t length_ns);
/* For the load of hosts over a window: an hour from two days on, or else at most 200 steps. */
int64_t step_for_load(int64_t window_ns);
/* Steps that are shorter than the data's intervals would be empty, and pass for gaps. Returns a
 * step that is long enough, or zero if this one is. */
int64_t step_to_fit(uint64_t resolution_ns, uint64_t step_ns);
/* The query's steps begin on the local clock's round times. */
void step_set(Wire__Query *query, int64_t step_ns);
/* If the answer's data does not fit the query's step, it sets a longer one and asks again. */
Wire__Answer *step_ask(struct conversation *conversation, Wire__Query *query, struct error *error);

/* For an axis with a tick every `tick_ns`, by the local clock at `near_ns`. */
int64_t step_first_tick_ns(int64_t start_ns, int64_t tick_ns, int64_t near_ns);
/* "Mar 01", "14:00" or "14:00:05". The caller frees it. */
char *step_label(int64_t time_ns, int64_t tick_ns);

/* time_axis.c. The time axis of a chart in SVG. */
struct time_axis {
    int64_t start_ns;
    int64_t end_ns;
    int left;
    int right;
    int y;
};

double time_axis_x(const struct time_axis *axis, int64_t time_ns);
/* Prints its ticks and their labels. */
void time_axis_print(const struct time_axis *axis);
