/* An answer's recording as rows for scripts, one to a line. */
#pragma once

#include "aggregator/cli/query_options.h"

/* Prints what passes the filter, of one event or, with EVENT_COUNT, of all and the gauges. The gaps
 * of the answer's first table come last. The format is CSV, or else JSON Lines. */
bool export_print_rows(const Wire__Answer *answer, const struct query_options *options,
                       uint32_t event, struct error *error);
