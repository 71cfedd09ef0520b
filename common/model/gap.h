/* The kinds of gap that an interval declares, as answers and reports spell them. */
#pragma once

#include "proto/interval.pb-c.h"

/* One from a newer agent is "unknown". */
const char *gap_kind_name(Wire__Gap__Kind kind);
