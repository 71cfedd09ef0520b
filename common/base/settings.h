/* Settings files: INI, with the long flags as keys. */
#pragma once

#include "common/base/options.h"

/* Applies each `key = value` line to the row of that name. Section headers, letter case, and `_`
 * for `-` make no difference. In quotes, a value may hold what looks like a comment. An error names
 * the file and the line. */
bool settings_read(struct options *options, const char *path, struct error *error);
