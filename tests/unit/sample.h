/* cmocka, seeded numbers and a small generated interval. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include <cmocka.h>

#include "common/base/clock.h"
#include "common/model/interval.h"

#define assert_contains(text, part)                                                                \
    do {                                                                                           \
        if (!strstr(text, part))                                                                   \
            fail_msg("'%s' lacks '%s'", text, part);                                               \
    } while (0)

/* A linear congruential generator's high bits, which are the good ones. */
static inline uint32_t sample_below(uint64_t *seed, uint32_t bound)
{
    *seed = *seed * UINT64_C(6364136223846793005) + 1;
    return (*seed >> 32) % bound;
}

static inline Wire__Host sample_host(const char *name)
{
    Wire__Host host = WIRE__HOST__INIT;
    host.name = (char *)name;
    host.origin = WIRE__ORIGIN__GENERATED;
    return host;
}

/* It has no rows, and covers the second that its sequence number counts from the Unix epoch. */
static inline struct interval sample_interval(const Wire__Host *host, uint64_t run,
                                              uint64_t sequence)
{
    return (struct interval){.host = host,
                             .run = run,
                             .sequence = sequence,
                             .start_ns = (int64_t)sequence * NS_PER_SECOND,
                             .duration_ns = NS_PER_SECOND,
                             .probes = 1};
}
