#include "aggregator/query/excerpt.h"

#include <string.h>

enum { LIMIT_EXCERPT_MIB = 256 };

static void begin(struct stream_writer *excerpt)
{
    if (!excerpt->opened)
        stream_write_record(excerpt, WIRE_RECORD(BEGIN, begin, &(Wire__Begin)WIRE__BEGIN__INIT));
}

/* One that measured nothing lists no guests, and its gap may be theirs. */
static bool is_wanted(const struct filter *filter, const struct interval *interval)
{
    bool passes = !interval->probes || filter_passes_guest(filter, interval->host, NULL);
    for (size_t index = 0; index < interval->guest_count && !passes; index++)
        passes = filter_passes_guest(filter, interval->host, interval->guests[index]);
    return passes && filter_admits_host(filter, interval->host);
}

bool excerpt_add(struct stream_writer *excerpt, const struct filter *filter,
                 const struct interval *interval, struct error *error)
{
    if (!is_wanted(filter, interval))
        return true;
    begin(excerpt);
    stream_write_interval(excerpt, interval);
    return arrlenu(excerpt->output) <= (size_t)LIMIT_EXCERPT_MIB << 20 ||
           FAIL(error,
                "the export is over the limit of %d MiB; shorten the window, name a host, or give "
                "--resolution 1m or 1h",
                LIMIT_EXCERPT_MIB);
}

void excerpt_finish(struct stream_writer *excerpt, Wire__Answer *answer)
{
    begin(excerpt);
    stream_write_record(excerpt, WIRE_RECORD(END, end, &(Wire__End)WIRE__END__INIT));
    size_t size = arrlenu(excerpt->output);
    answer->has_recording = true;
    answer->recording =
        (ProtobufCBinaryData){size, memcpy(memory_resize(NULL, size), excerpt->output, size)};
    arrfree(excerpt->output);
}
