/* What an untrusted name or interval must be like before anything works with it. */
#pragma once

#include "common/base/error.h"
#include "common/model/interval.h"

enum { LIMIT_FACTS_BYTES = 256 << 10 }; /* a host or a guest in memory, unknown fields included */

bool soundness_check_host(const Wire__Host *host, struct error *error);
bool soundness_check_guest(const Wire__Guest *guest, struct error *error);
bool soundness_check_key(const char *key, struct error *error);
/* Its counts and times. Its names are checked above, and its columns when they are unpacked. */
bool soundness_check_interval(const Wire__Interval *message, struct error *error);
