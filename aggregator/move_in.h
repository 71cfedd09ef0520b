/* --move-in: copies an embedded archive and its registry into ClickHouse. */
#pragma once

#include "aggregator/settings.h"

bool move_in(const struct settings *settings, struct error *error);
