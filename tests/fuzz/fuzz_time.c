/* Times, durations, sizes and numbers as people type them, in a zone whose clocks change. */
#include <string.h>
#include <time.h>

#include "aggregator/cli/moment.h"
#include "common/base/clock.h"
#include "common/base/quantity.h"
#include "common/base/text.h"
#include "tests/fuzz/target.h"

#define NOW_NS (1700000000 * NS_PER_SECOND)

int LLVMFuzzerInitialize(int *count, char ***arguments)
{
    (void)count, (void)arguments;
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
    return 0;
}

/* A time that a message shows must be read back as itself. */
static void check_moment(int64_t wall_ns)
{
    SCOPED(scoped_free) char *shown = clock_describe(wall_ns);
    Wire__Moment again;
    struct error error;
    if (wall_ns >= 0 && moment_parse(shown, NOW_NS, &again, &error))
        REQUIRE(again.ns == wall_ns - wall_ns % NS_PER_SECOND);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(scoped_free) char *text = text_format("%.*s", (int)size, (const char *)data);
    struct error error;
    Wire__Moment moment;
    if (!moment_parse(text, NOW_NS, &moment, &error))
        REQUIRE(error.wrong_call);
    else if (moment.relative)
        REQUIRE(moment.ns >= 0);
    else
        check_moment(moment.ns);
    uint64_t value;
    REQUIRE(!quantity_parse_number(text, UINT32_MAX, &value, &error) || value <= UINT32_MAX);
    REQUIRE(!quantity_parse_duration(text, &value, &error) || value <= INT64_MAX);
    quantity_parse_size(text, &value, &error);
    return 0;
}
