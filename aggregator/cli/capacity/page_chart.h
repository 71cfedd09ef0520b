/* A group's use of one resource, past and forecast, as SVG. It holds no untrusted text. */
#pragma once

#include "aggregator/cli/capacity/place.h"

/* Prints nothing if the use or the size is not known. */
void page_chart_print(const struct terms *terms, const struct place *group, enum resource resource);
