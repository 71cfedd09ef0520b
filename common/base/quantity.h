/* Numbers, durations and sizes as people type them. A bad one is a wrong call. */
#pragma once

#include <stdint.h>

#include "common/base/error.h"

/* Decimal digits only. */
bool quantity_parse_number(const char *text, uint64_t maximum, uint64_t *number,
                           struct error *error);
/* 100us, 1.5s, 90s, 5m, 2h, 7d, 1h30m. A bare number is seconds. */
bool quantity_parse_duration(const char *text, uint64_t *duration_ns, struct error *error);
/* 4096, 512K, 64MiB, 2GB. Every unit is a power of 1024. */
bool quantity_parse_size(const char *text, uint64_t *bytes, struct error *error);
