/* What a daemon says when SIGHUP has made it read its settings again. */
#pragma once

#include "common/base/options.h"

/* Names each key that is not as it was at the start, unless it is one of `live`, which ends with
 * NULL. */
void reload_log_success(const struct options *at_start, const struct options *fresh,
                        const char *const *live);
void reload_log_failure(const struct error *error);
