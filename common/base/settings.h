/* Settings files: INI, with the long flags as keys. */
#pragma once

#include "common/base/options.h"

/* Applies each `key = value` line to the row of that name. Section headers, letter case, quotes
 * around a value, and `_` for `-` make no difference. An error names the file and the line. */
bool settings_read(struct options *options, const char *path, struct error *error);
