/* The recent intervals of a pipe, encoded, so that they can be asked about again and again.
 * It starts as zeros, and drops its oldest intervals to stay within 256 MiB. */
#include "aggregator/cli/source/pipe_reader.h"

#include <sys/param.h>

#include "common/stream/reader.h"

enum { BLOCK_INTERVALS = 16, LIMIT_BACKLOG_BYTES = 256 << 20 };

/* A stream that decodes alone. */
struct backlog_block {
    uint8_t *stream;
    struct span span;
    unsigned intervals;
};

void backlog_add(struct backlog *backlog, const struct interval *interval, int64_t oldest_ns)
{
    if (!backlog->blocks || arrlast(backlog->blocks).intervals == BLOCK_INTERVALS) {
        arrput(backlog->blocks, ((struct backlog_block){.span.start_ns = INT64_MAX}));
        stream_writer_restart(&backlog->writer);
    }
    struct backlog_block *block = &arrlast(backlog->blocks);
    stream_write_interval(&backlog->writer, interval);
    buffer_append(&block->stream, backlog->writer.output, arrlenu(backlog->writer.output));
    backlog->bytes += arrlenu(backlog->writer.output);
    array_reset(backlog->writer.output);
    block->span.start_ns = MIN(block->span.start_ns, interval->start_ns);
    block->span.end_ns = MAX(block->span.end_ns, interval_end_ns(interval));
    block->intervals++;

    while (arrlen(backlog->blocks) > 1 &&
           (backlog->bytes > LIMIT_BACKLOG_BYTES || backlog->blocks[0].span.end_ns < oldest_ns)) {
        backlog->dropped_until_ns = MAX(backlog->dropped_until_ns, backlog->blocks[0].span.end_ns);
        backlog->bytes -= arrlenu(backlog->blocks[0].stream);
        arrfree(backlog->blocks[0].stream);
        arrdel(backlog->blocks, 0);
    }
}

static bool replay_block(const struct backlog_block *block, struct query *query,
                         struct error *error)
{
    SCOPED(stream_reader_clear) struct stream_reader reader = {0};
    stream_feed(&reader, buffer_bytes(block->stream));
    struct stream_item item;
    do {
        if (!stream_read(&reader, &item, error) ||
            (item.kind == STREAM_INTERVAL && !query_add(query, &item.interval, error)))
            return false;
    } while (item.kind != STREAM_NEEDS_MORE);
    return true;
}

bool backlog_replay(const struct backlog *backlog, struct query *query, struct error *error)
{
    struct span window = query_window(query);
    array_each(block, backlog->blocks)
        if (block->span.start_ns < window.end_ns && window.start_ns < block->span.end_ns &&
            !replay_block(block, query, error))
            return false;
    return true;
}

void backlog_clear(struct backlog *backlog)
{
    array_each(block, backlog->blocks)
        arrfree(block->stream);
    arrfree(backlog->blocks);
    stream_writer_clear(&backlog->writer);
}
