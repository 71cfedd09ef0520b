#include "aggregator/store/block.h"

#include <endian.h>
#include <string.h>
#include <sys/param.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/model/message.h"
#include "common/stream/reader.h"

enum {
    /* All but the names is compressed already. Where they are few, the faster level loses little.
     */
    COMPRESSION_LEVEL = 1,
    FASTER_LEVEL = -1,
    FEW_NAMES_PARTS = 16,
    /* A block is read whole, and lost whole. */
    FULL_BYTES = 1 << 20,
    FULL_INTERVALS = 64,
    LIMIT_BLOCK_BYTES = FULL_BYTES + LIMIT_FRAME_BYTES + 2 * LIMIT_NAMES_BYTES,
    NAME_OVERHEAD_BYTES = 96,
};

#define FULL_SPAN_NS (120 * NS_PER_SECOND)

struct block_extent block_extent_of(const struct interval *interval)
{
    return (struct block_extent){
        interval->run,      interval->sequence,        interval_last_sequence(interval),
        interval->start_ns, interval_end_ns(interval), interval->probes != 0};
}

static int64_t start_within_ns(const struct block_extent *whole, uint64_t sequence)
{
    return whole->start_ns + (int64_t)((unsigned __int128)(whole->end_ns - whole->start_ns) *
                                       (sequence - whole->first) / block_interval_count(whole));
}

struct block_extent block_extent_cut(const struct block_extent *whole, uint64_t first,
                                     uint64_t last)
{
    int64_t start_ns = start_within_ns(whole, first);
    return (struct block_extent){
        whole->run,     first, last, start_ns, MAX(start_within_ns(whole, last + 1), start_ns + 1),
        whole->measured};
}

struct interval block_extent_as_gap(const struct block_extent *extent, const Wire__Host *host,
                                    enum tier tier, Wire__Gap **gap)
{
    (*gap)->count = block_interval_count(extent);
    uint64_t duration_ns = extent->end_ns - extent->start_ns;
    return (struct interval){.host = host,
                             .run = extent->run,
                             .sequence = extent->first,
                             .start_ns = extent->start_ns,
                             .duration_ns = duration_ns,
                             .gaps = gap,
                             .gap_count = 1,
                             .rolled = {tier, (*gap)->count - 1, .longest_ns = duration_ns}};
}

bool block_accepts(const struct block *block, const struct interval *interval)
{
    const struct block_extent *extent = &block->extent;
    if (!block->host)
        return true;
    return interval->run == extent->run && interval->sequence == extent->last + 1 &&
           (interval->probes != 0) == extent->measured &&
           intervals_touch(extent->end_ns, interval->start_ns) &&
           interval_end_ns(interval) - extent->start_ns <= FULL_SPAN_NS &&
           block_interval_count(extent) < FULL_INTERVALS &&
           arrlenu(block->stream.output) + arrlenu(block->guests) < FULL_BYTES &&
           strcmp(interval->host->name, block->host) == 0;
}

static void list_guests(struct block *block, const struct interval *interval)
{
    for (size_t index = 0; index < interval->guest_count; index++) {
        const Wire__Guest *guest = interval->guests[index];
        uint64_t incarnation = htobe64(guest_incarnation(block->host, interval->host, guest));
        buffer_append(&block->guests, &incarnation, sizeof incarnation);
        buffer_append(&block->guests, guest->name, strlen(guest->name) + 1);
        buffer_append(&block->guests, guest->uuid, strlen(guest->uuid) + 1);
    }
}

void block_add(struct block *block, const struct interval *interval)
{
    struct block_extent *extent = &block->extent;
    if (!block->host) {
        block->host = text_copy(interval->host->name);
        *extent = block_extent_of(interval);
    }
    extent->last = interval_last_sequence(interval);
    extent->start_ns = MIN(extent->start_ns, interval->start_ns);
    extent->end_ns = MAX(extent->end_ns, interval_end_ns(interval));
    array_reset(block->facts);
    message_pack(interval->host, &block->facts);
    uint32_t named = intern_table_size(&block->stream.guests);
    stream_write_interval(&block->stream, interval);
    if (!block->head_bytes)
        block->head_bytes = arrlenu(block->stream.output) - interval->columns.size;
    if (intern_table_size(&block->stream.guests) != named)
        list_guests(block, interval);
}

size_t block_bytes(const struct block *block)
{
    const struct stream_writer *stream = &block->stream;
    size_t names = intern_table_size(&stream->guests) + intern_table_size(&stream->keys);
    return sizeof *block + arrcap(block->facts) + arrcap(block->guests) + arrcap(stream->output) +
           stream->names_bytes + names * NAME_OVERHEAD_BYTES;
}

void block_clear(struct block *block)
{
    free(block->host);
    arrfree(block->facts);
    arrfree(block->guests);
    stream_writer_clear(&block->stream);
    *block = (struct block){0};
}

struct bytes block_pack(struct block_codec *codec, const struct block *block)
{
    if (!codec->compressor) {
        codec->compressor = ZSTD_createCCtx();
        ZSTD_CCtx_setParameter(codec->compressor, ZSTD_c_checksumFlag, 1);
    }
    struct bytes plain = buffer_bytes(block->stream.output);
    size_t room = ZSTD_compressBound(block->head_bytes) + ZSTD_compressBound(plain.size);
    arrsetcap(codec->packed, room);
    bool has_few_names = block->stream.names_bytes < plain.size / FEW_NAMES_PARTS;
    ZSTD_CCtx_setParameter(codec->compressor, ZSTD_c_compressionLevel,
                           has_few_names ? FASTER_LEVEL : COMPRESSION_LEVEL);
    ZSTD_CCtx_setPledgedSrcSize(codec->compressor, plain.size);

    /* The names are coded apart. Mixed with compressed columns, they would not shrink at all. */
    ZSTD_outBuffer output = {codec->packed, room, 0};
    ZSTD_inBuffer head = {plain.data, block->head_bytes, 0};
    ZSTD_inBuffer rest = {plain.data, plain.size, block->head_bytes};
    if (ZSTD_compressStream2(codec->compressor, &output, &head, ZSTD_e_flush) ||
        ZSTD_compressStream2(codec->compressor, &output, &rest, ZSTD_e_end))
        abort(); /* with this much room, only a lack of memory fails */
    return (struct bytes){codec->packed, output.pos};
}

bool block_unpack(struct block_codec *codec, struct bytes packed, struct bytes *stream,
                  struct error *error)
{
    /* zstd's two codes for failure are over the limit too. */
    unsigned long long size = ZSTD_getFrameContentSize(packed.data, packed.size);
    if (size > LIMIT_BLOCK_BYTES || size == 0)
        return FAIL(error, "its header is not that of a block");
    if (!codec->decompressor)
        codec->decompressor = ZSTD_createDCtx();
    arrsetcap(codec->plain, size);
    size_t done =
        ZSTD_decompressDCtx(codec->decompressor, codec->plain, size, packed.data, packed.size);
    if (ZSTD_isError(done))
        return FAIL(error, "%s", ZSTD_getErrorName(done));
    *stream = (struct bytes){codec->plain, done};
    return true;
}

void block_codec_clear(struct block_codec *codec)
{
    ZSTD_freeCCtx(codec->compressor);
    ZSTD_freeDCtx(codec->decompressor);
    arrfree(codec->packed);
    arrfree(codec->plain);
    *codec = (struct block_codec){0};
}

static bool walk(struct bytes stream, enum stream_item_kind kind, interval_visitor *visit,
                 void *context, struct error *error)
{
    SCOPED(stream_reader_clear)
    struct stream_reader reader = {.shows_pulses = kind == STREAM_PULSE, .tells_casts = true};
    stream_feed(&reader, stream);
    struct stream_item item;
    do {
        if (!stream_read(&reader, &item, error) ||
            (item.kind == kind && !visit(context, &item.interval, error)))
            return false;
    } while (item.kind != STREAM_NEEDS_MORE);
    return true;
}

bool block_walk(struct bytes stream, interval_visitor *visit, void *context, struct error *error)
{
    return walk(stream, STREAM_INTERVAL, visit, context, error);
}

bool block_walk_pulses(struct bytes stream, interval_visitor *visit, void *context,
                       struct error *error)
{
    return walk(stream, STREAM_PULSE, visit, context, error);
}

static const char *take_text(struct bytes *list)
{
    const char *text = (const char *)list->data;
    size_t size = strnlen(text, list->size) + 1;
    if (size > list->size)
        return NULL;
    *list = (struct bytes){list->data + size, list->size - size};
    return text;
}

bool block_next_guest(struct bytes *list, struct stored_guest *guest)
{
    uint64_t incarnation;
    if (list->size < sizeof incarnation)
        return false;
    memcpy(&incarnation, list->data, sizeof incarnation);
    *list = (struct bytes){list->data + sizeof incarnation, list->size - sizeof incarnation};
    guest->incarnation = be64toh(incarnation);
    guest->name = take_text(list);
    guest->uuid = take_text(list);
    return guest->uuid;
}
