/* The clocks. Logic takes time as an argument; only the shells around it read these. */
#pragma once

#include <stdint.h>
#include <time.h>

#define NS_PER_MS INT64_C(1000000)
#define NS_PER_SECOND INT64_C(1000000000)
#define NS_PER_MINUTE (60 * NS_PER_SECOND)
#define NS_PER_HOUR (60 * NS_PER_MINUTE)
#define NS_PER_DAY (24 * NS_PER_HOUR)

int64_t clock_read_ns(clockid_t clock);
int64_t clock_wall_ns(void);
/* CLOCK_MONOTONIC, which is also what bpf_ktime_get_ns() reads. */
uint64_t clock_monotonic_ns(void);

/* For a log or a server's message: "2026-03-01 14:00:00 UTC". The caller frees it. */
char *clock_describe(int64_t wall_ns);
