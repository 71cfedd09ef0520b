/* The menus of groupings, events and sort columns. */
#pragma once

#include "aggregator/cli/top/top.h"

enum choice { CHOICE_GROUPING, CHOICE_EVENT, CHOICE_SORT };

void choices_open(struct top *top, enum choice choice);
void choices_sort(struct top *top, const char *column);
