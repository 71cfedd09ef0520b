/* The host's CPU use, memory and pressure, and each guest's memory, from /proc. */
#pragma once

#include "agent/guests/guests.h"
#include "common/model/builder.h"

/* The counters at the last boundary. It starts as zeros. */
struct gauges {
    struct reading *previous;
};

/* Adds what can be known. A figure that is a difference is left out the first time. */
void gauges_collect(struct gauges *gauges, const struct guests *guests, struct builder *builder);
void gauges_clear(struct gauges *gauges);
