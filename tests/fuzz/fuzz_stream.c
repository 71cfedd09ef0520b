/* A stream, as a connection or a recording brings it: in pieces, and on to queries, digests and
 * rollups. */
#include "common/model/trace_request.h"
#include "common/stream/reader.h"
#include "tests/fuzz/downstream.h"
#include "tests/fuzz/frames.h"
#include "tests/fuzz/mutation.h"
#include "tests/fuzz/target.h"

static bool read_all(struct stream_reader *reader, struct downstream *downstream)
{
    struct error error;
    for (struct stream_item item; stream_read(reader, &item, &error);) {
        if (item.kind == STREAM_NEEDS_MORE)
            return true;
        if (item.kind == STREAM_INTERVAL && !downstream_add(downstream, &item.interval, &error))
            return false;
        if (item.kind == STREAM_RECORD &&
            item.record->kind_case == WIRE__RECORD__KIND_TRACE_REQUEST &&
            trace_request_check(item.record->trace_request, &error))
            free(trace_request_describe(item.record->trace_request));
    }
    return false;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    SCOPED(stream_reader_clear) struct stream_reader reader = {0};
    SCOPED(downstream_finish) struct downstream downstream = {0};
    struct bytes rest = {data, size};
    for (size_t piece = 1; rest.size; piece *= 3) {
        stream_feed(&reader, take_bytes(&rest, piece));
        if (!read_all(&reader, &downstream))
            break;
    }
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed)
{
    return mutate_in_place(mutate_stream, data, size, room, seed);
}
