/* A view whose probes are off. */
#pragma once

#include "aggregator/cli/top/top.h"

/* Says so, or is NULL if the probes are on wherever the view looks. The caller frees it. */
char *probes_notice(const struct top *top);
/* Asks the aggregator to turn them on for a while, and says how that went. */
void probes_start(struct top *top);
/* Turns off what is still on. Run the loop afterwards, to free it all. */
void probes_stop(struct top *top);
