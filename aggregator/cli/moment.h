/* Times as people type them. */
#pragma once

#include "common/base/error.h"
#include "proto/query.pb-c.h"

/* Reads 90s, 2h ago, now, today, yesterday, 14:00, 2026-03-01, 2026-03-01 14:00, RFC 3339 or epoch
 * seconds. A time without a zone is local. `now_ns` only decides which day is today. */
bool moment_parse(const char *text, int64_t now_ns, Wire__Moment *moment, struct error *error);
