#include "agent/uplink/spool.h"

#include <endian.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "agent/uplink/losses.h"
#include "common/base/clock.h"
#include "common/base/order.h"
#include "common/model/pulse.h"
#include "common/stream/writer.h"

#define LOSSES_FILE "losses"
/* A minute's intervals may add up to a little less than a minute. */
#define SEGMENT_NS (59900 * NS_PER_MS)

enum {
    SEGMENT_BYTES = 1 << 20,
    SEGMENTS_AT_LEAST = 8, /* within the limits, so that a drop takes only a part of the spool */
    DROPS_AT_ONCE = 16,
    LIMIT_FILE_BYTES = 64 << 20,
};

struct spool {
    struct disk *disk;
    struct spool_limits limits;
    struct segment **segments; /* oldest first */
    uint64_t next_number;
    bool is_maintained;
    uint64_t maintained_since_ns;
    struct losses losses;

    struct segment *growing; /* the last segment, or NULL if that takes no more */
    struct stream_writer writer;
    bool has_open_pulses;
    struct segment *reading;
    struct salvage cursor;
    struct columns *columns; /* these three are for a pulse that was last given out */
    Wire__Gap gap;
    Wire__Gap *gaps[1];

    struct notices write_notices; /* cleared when writing works again */
    struct notices other_notices; /* cleared when the backlog is gone */
};

static bool check_format(struct disk *disk, const char *name, struct error *error)
{
    SCOPED(scoped_array) uint8_t *head = NULL;
    if (!disk->read(disk, name, FRAME_HEADER_BYTES, &head, error))
        return error->code == EIO; /* the other files are still of use */
    uint16_t version;
    if (arrlen(head) < FRAME_HEADER_BYTES || !frame_is_signature(buffer_bytes(head)))
        return true;
    memcpy(&version, head + FRAME_HEADER_BYTES - sizeof version, sizeof version);
    return be16toh(version) <= STREAM_VERSION ||
           FAIL(error,
                "%s has format version %u and this agent reads version %d; upgrade the agent, or "
                "move the file away",
                name, be16toh(version), STREAM_VERSION);
}

static void note_write_failure(struct spool *spool, const struct error *error)
{
    if (!intern_table_size(&spool->write_notices.said))
        notices_say(&spool->write_notices,
                    "warning: %s; intervals are still sent, but those that miss the aggregator "
                    "become gaps until the spool can be written again",
                    error->message);
}

static void save_losses(struct spool *spool)
{
    if (!spool->losses.changed)
        return;
    struct disk *disk = spool->disk;
    struct error error;
    SCOPED(scoped_array) uint8_t *content = losses_encode(&spool->losses);
    if (content ? disk->replace(disk, LOSSES_FILE, buffer_bytes(content), &error)
                : disk->remove(disk, LOSSES_FILE, &error))
        spool->losses.changed = false;
    else
        note_write_failure(spool, &error);
}

static void stop_reading(struct spool *spool)
{
    spool->reading = NULL;
    salvage_clear(&spool->cursor);
}

static void remove_segment(struct spool *spool, size_t index)
{
    struct segment *segment = spool->segments[index];
    struct error error;
    if (!spool->disk->remove(spool->disk, segment->name, &error))
        note_write_failure(spool, &error);
    if (spool->reading == segment)
        stop_reading(spool);
    if (spool->growing == segment)
        spool->growing = NULL;
    segment_free(segment);
    arrdel(spool->segments, index);
}

static void remove_settled(struct spool *spool)
{
    for (size_t index = arrlenu(spool->segments); index-- > 0;)
        if (spool->segments[index] != spool->growing && segment_is_settled(spool->segments[index]))
            remove_segment(spool, index);
}

/* While the aggregator keeps up, a segment is settled by now and the disk is never waited for. */
static void sync_segment(struct spool *spool, const struct segment *segment)
{
    struct error error;
    if (segment->bytes && !segment_is_settled(segment) &&
        !spool->disk->sync(spool->disk, segment->name, &error))
        note_write_failure(spool, &error);
}

static void seal(struct spool *spool)
{
    if (spool->growing)
        sync_segment(spool, spool->growing);
    spool->growing = NULL;
    remove_settled(spool);
    array_each(each, spool->segments) {
        (*each)->unreadable = false;
    }
}

static void give_up(struct spool *spool, struct segment *segment, struct entry *entry)
{
    losses_add(&spool->losses, segment, entry);
    segment_mark(segment, entry, SETTLED);
}

/* Brings a segment's entries into line with its file, and points the cursor at the file's start. */
static bool start_reading(struct spool *spool, struct segment *segment)
{
    stop_reading(spool);
    SCOPED(salvage_clear) struct salvage file = {0};
    struct error error;
    if (!spool->disk->read(spool->disk, segment->name, LIMIT_FILE_BYTES, &file.content, &error) &&
        error.code != ENOENT) {
        notices_say(&spool->other_notices, "warning: %s", error.message);
        segment->unreadable = true;
        return false;
    }
    segment_survey(segment, &file);
    if (file.damaged)
        notices_say(&spool->other_notices,
                    "warning: the spool's %s is cut off or damaged; what is whole in it is used",
                    segment->name);
    array_each(entry, segment->entries)
        if (entry->delivery == WAITING && !entry->found)
            give_up(spool, segment, entry);
    spool->reading = segment;
    spool->cursor.content = file.content;
    file.content = NULL;
    return true;
}

static int compare_segments(const void *left, const void *right)
{
    return COMPARE((*(struct segment *const *)left)->number,
                   (*(struct segment *const *)right)->number);
}

static bool load_losses(struct spool *spool, struct error *error)
{
    SCOPED(salvage_clear) struct salvage file = {0};
    if (!spool->disk->read(spool->disk, LOSSES_FILE, LIMIT_FILE_BYTES, &file.content, error))
        return error->code == ENOENT || error->code == EIO;
    losses_decode(&spool->losses, &file);
    return check_format(spool->disk, LOSSES_FILE, error);
}

static bool load(struct spool *spool, struct error *error)
{
    SCOPED(scoped_array) struct disk_file *files = NULL;
    if (!spool->disk->list(spool->disk, &files, error) || !load_losses(spool, error))
        return false;
    array_each(file, files) {
        struct segment *segment = segment_from_name(file->name);
        if (!segment)
            continue;
        segment->bytes = file->size;
        spool->next_number = MAX(spool->next_number, segment->number + 1);
        arrput(spool->segments, segment);
        if (!check_format(spool->disk, file->name, error))
            return false;
    }
    if (!spool->segments)
        return true;
    array_sort(spool->segments, compare_segments);
    sync_segment(spool, arrlast(spool->segments)); /* a run that was killed has not */
    start_reading(spool, spool->segments[0]);
    remove_settled(spool);
    return true;
}

static void spool_free(struct spool *spool)
{
    array_each(segment, spool->segments)
        segment_free(*segment);
    arrfree(spool->segments);
    losses_clear(&spool->losses);
    stream_writer_clear(&spool->writer);
    salvage_clear(&spool->cursor);
    columns_free(spool->columns);
    notices_clear(&spool->write_notices);
    notices_clear(&spool->other_notices);
    free(spool);
}

struct spool *spool_open(struct disk *disk, struct spool_limits limits, struct audience audience,
                         struct error *error)
{
    struct spool *spool = NEW(struct spool);
    spool->disk = disk;
    spool->limits = limits;
    spool->write_notices.audience = spool->other_notices.audience = audience;
    if (load(spool, error))
        return spool;
    spool_free(spool);
    return NULL;
}

/* The next run could not know of the intervals that the disk did not take. */
static void give_up_unwritten(struct spool *spool)
{
    array_each(segment, spool->segments)
        if ((*segment)->counts[WAITING])
            array_each(entry, (*segment)->entries)
                if (entry->delivery == WAITING && !entry->found)
                    give_up(spool, *segment, entry);
}

void spool_close(struct spool *spool)
{
    if (!spool)
        return;
    spool_rewind(spool);
    give_up_unwritten(spool);
    save_losses(spool);
    seal(spool);
    spool_free(spool);
}

static bool is_full(const struct spool *spool, const struct segment *segment, int64_t start_ns)
{
    if (!arrlen(segment->entries))
        return false;
    /* A clock that steps back makes a segment seem younger than it is. */
    uint64_t age_ns = llabs(start_ns - segment->entries[0].start_ns);
    age_ns = MAX(age_ns, segment->measured_ns);
    return age_ns >= MIN((uint64_t)SEGMENT_NS, spool->limits.retention_ns / SEGMENTS_AT_LEAST) ||
           segment->bytes >= MIN(SEGMENT_BYTES, spool->limits.size_bytes / SEGMENTS_AT_LEAST) ||
           arrlen(segment->entries) >= SEGMENT_INTERVALS;
}

/* After a failure the file's end is unknown, so nothing may follow in it. */
static bool append_output(struct spool *spool)
{
    struct segment *segment = spool->growing;
    struct bytes output = buffer_bytes(spool->writer.output);
    struct error error;
    bool written = spool->disk->append(spool->disk, segment->name, output, &error);
    array_reset(spool->writer.output);
    if (written) {
        segment->bytes += output.size;
        return true;
    }
    note_write_failure(spool, &error);
    stream_writer_restart(&spool->writer);
    if (!segment->bytes && !spool->disk->remove(spool->disk, segment->name, &error))
        segment->bytes = output.size;
    return false;
}

typedef void encoder(struct stream_writer *writer, const struct interval *interval);

/* A detail interval lies in one file with its pulses. Or the next run could send those alone, and
 * the aggregator would refuse it for being known in part. */
static bool write_to_segment(struct spool *spool, encoder *encode, const struct interval *interval,
                             struct timebase base, uint64_t now_ns)
{
    struct stream_writer *writer = &spool->writer;
    /* What the disk refused is recorded before anything that follows it. */
    if (intern_table_size(&spool->write_notices.said)) {
        give_up_unwritten(spool);
        save_losses(spool);
    }
    if (spool->growing && spool->has_open_pulses && !writer->opened)
        return false;
    if (spool->growing && !spool->has_open_pulses &&
        (is_full(spool, spool->growing, interval->start_ns) ||
         !timebases_match(spool->growing->base, base)))
        seal(spool);
    if (!spool->growing)
        stream_writer_restart(writer);
    if (writer->opened)
        encode(writer, interval);

    /* The writer also starts over by itself, and a signature must begin a file. */
    if (!writer->opened || frame_is_signature(buffer_bytes(writer->output))) {
        array_reset(writer->output);
        stream_writer_restart(writer);
        timebase_write(writer, base);
        encode(writer, interval);
        if (spool->growing && spool->growing->bytes)
            seal(spool);
    }
    if (!spool->growing) {
        spool->growing = segment_new(spool->next_number++);
        spool->growing->surveyed = spool->growing->is_own = true;
        spool->growing->base = base;
        arrput(spool->segments, spool->growing);
    }
    spool->growing->added_ns = now_ns;
    return append_output(spool);
}

void spool_add_pulses(struct spool *spool, const struct interval *interval, struct timebase base,
                      uint64_t now_ns)
{
    write_to_segment(spool, stream_write_pulses, interval, base, now_ns);
    /* If the disk has taken none of them, the next call tries them all again. */
    spool->has_open_pulses = spool->growing->bytes > 0;
}

void spool_add(struct spool *spool, const struct interval *interval, struct timebase base,
               uint64_t now_ns)
{
    bool written = write_to_segment(spool, stream_write_interval, interval, base, now_ns);
    spool->has_open_pulses = false;
    segment_add(spool->growing, interval)->found = written;
    /* One write may fit into a nearly full disk; a segment's worth shows that there is room. */
    if (written && intern_table_size(&spool->write_notices.said) &&
        spool->growing->entries[0].found &&
        is_full(spool, spool->growing, interval_end_ns(interval))) {
        notices_say(&spool->write_notices, "the spool is being written again");
        notices_clear(&spool->write_notices);
    }
}

static void mark_sent(struct segment *segment, struct entry *entry, uint64_t now_ns, bool is_live)
{
    segment_mark(segment, entry, SENT);
    entry->is_live = is_live;
    entry->sent_ns = now_ns;
}

void spool_mark_sent(struct spool *spool, uint64_t now_ns)
{
    mark_sent(spool->growing, &arrlast(spool->growing->entries), now_ns, true);
}

static bool stand_alone(struct spool *spool, struct interval *pulse)
{
    spool->columns = spool->columns ?: columns_new();
    spool->gaps[0] = &spool->gap;
    return pulse_stand_alone(pulse, spool->columns, spool->gaps, &(struct error){0});
}

static bool take_from_cursor(struct spool *spool, uint64_t now_ns, struct interval *interval,
                             struct timebase *base)
{
    struct stream_item item;
    while (spool->reading && spool->reading->counts[WAITING] &&
           salvage_next(&spool->cursor, &item)) {
        struct entry *entry =
            item.kind == STREAM_RECORD ? NULL : segment_find(spool->reading, &item.interval);
        if (!entry || entry->delivery != WAITING || !entry_is_of(entry, &item.interval))
            continue;
        if (entry->is_pulse && !stand_alone(spool, &item.interval)) {
            give_up(spool, spool->reading, entry);
            continue;
        }
        mark_sent(spool->reading, entry, now_ns, false);
        *interval = item.interval;
        *base = spool->reading->base;
        return true;
    }
    stop_reading(spool);
    return false;
}

static struct segment *oldest_waiting(const struct spool *spool)
{
    array_each(segment, spool->segments)
        if (!(*segment)->unreadable && (!(*segment)->surveyed || (*segment)->counts[WAITING]))
            return *segment;
    return NULL;
}

bool spool_take(struct spool *spool, uint64_t now_ns, struct interval *interval,
                struct timebase *base)
{
    while (!losses_take(&spool->losses, now_ns, interval, base) &&
           !take_from_cursor(spool, now_ns, interval, base)) {
        struct segment *segment = oldest_waiting(spool);
        if (!segment)
            return losses_take(&spool->losses, now_ns, interval, base);
        start_reading(spool, segment);
        save_losses(spool);
        remove_settled(spool);
    }
    return true;
}

bool spool_acknowledge(struct spool *spool, const Wire__Acknowledgement *range)
{
    size_t settled = losses_acknowledge(&spool->losses, range);
    array_each(each, spool->segments) {
        struct segment *segment = *each;
        size_t fresh = segment->counts[SENT] ? segment_acknowledge(segment, range) : 0;
        settled += fresh;
        /* So that the next run neither sends these again nor declares them lost. */
        if (fresh && segment == spool->growing && spool->writer.opened) {
            stream_write_record(&spool->writer,
                                WIRE_RECORD(ACKNOWLEDGEMENT, acknowledgement, range));
            append_output(spool);
        }
    }
    remove_settled(spool);
    if (spool_is_settled(spool))
        notices_clear(&spool->other_notices);
    return settled;
}

void spool_rewind(struct spool *spool)
{
    stop_reading(spool);
    array_each(loss, spool->losses.list)
        loss->stretch.delivery = WAITING;
    array_each(each, spool->segments) {
        struct segment *segment = *each;
        for (struct entry *entry = segment->entries; segment->counts[SENT]; entry++)
            if (entry->delivery == SENT)
                segment_mark(segment, entry, WAITING);
    }
}

static uint64_t oldest_age_ns(const struct spool *spool, uint64_t now_ns, uint64_t boot)
{
    /* A file that cannot be read is at least as old as the next. */
    array_each(each, spool->segments) {
        const struct segment *segment = *each;
        if (segment->is_own)
            return now_ns - MIN(segment->added_ns, now_ns);
        if (segment->end_ns && boot && segment->base.boot == boot)
            return now_ns -
                   MIN((uint64_t)segment->end_ns - (uint64_t)segment->base.boot_ns, now_ns);
        if (segment->end_ns)
            return now_ns - MIN(spool->maintained_since_ns, now_ns);
    }
    return 0;
}

/* Returns the setting that the oldest segment is past, or NULL. */
static const char *exceeded_limit(struct spool *spool, uint64_t now_ns, uint64_t boot)
{
    struct segment *oldest = spool->segments[0];
    if (!oldest->surveyed && !oldest->unreadable)
        start_reading(spool, oldest);
    uint64_t bytes = 0;
    array_each(segment, spool->segments)
        bytes += (*segment)->bytes;
    if (bytes > spool->limits.size_bytes)
        return "--spool-size";
    bool old = oldest_age_ns(spool, now_ns, boot) > spool->limits.retention_ns;
    return old ? "--spool-retention" : NULL;
}

void spool_maintain(struct spool *spool, uint64_t now_ns, uint64_t boot)
{
    if (!spool->is_maintained)
        spool->maintained_since_ns = now_ns;
    spool->is_maintained = true;
    give_up_unwritten(spool);
    for (int drops = 0; drops < DROPS_AT_ONCE && arrlen(spool->segments); drops++) {
        const char *limit = exceeded_limit(spool, now_ns, boot);
        struct segment *oldest = spool->segments[0];
        if (!limit)
            break;
        if (!segment_is_settled(oldest))
            notices_say(&spool->other_notices,
                        "warning: the spool has reached %s; its oldest intervals are dropped, and "
                        "will show as a gap",
                        limit);
        /* Also what is under way: an aggregator that stores nothing keeps it so for good. */
        array_each(entry, oldest->entries)
            if (entry->delivery != SETTLED)
                give_up(spool, oldest, entry);
        save_losses(spool);
        remove_segment(spool, 0);
    }
    save_losses(spool);
}

static void add_to_flight(struct spool_flight *flight, const struct entry *entry)
{
    if (entry->delivery != SENT)
        return;
    flight->intervals++;
    flight->bytes += entry->bytes;
    flight->backlog_bytes += entry->is_live ? 0 : entry->bytes;
    flight->oldest_sent_ns = MIN(flight->oldest_sent_ns, entry->sent_ns);
}

struct spool_flight spool_flight(const struct spool *spool)
{
    struct spool_flight flight = {.oldest_sent_ns = UINT64_MAX};
    array_each(loss, spool->losses.list)
        add_to_flight(&flight, &loss->stretch);
    array_each(segment, spool->segments)
        if ((*segment)->counts[SENT])
            array_each(entry, (*segment)->entries)
                add_to_flight(&flight, entry);
    return flight;
}

struct spool_depth spool_depth(const struct spool *spool)
{
    struct spool_depth depth = {.is_counted = true};
    array_each(each, spool->segments) {
        const struct segment *segment = *each;
        size_t open = segment->counts[WAITING] + segment->counts[SENT];
        size_t all = open + segment->counts[SETTLED];
        depth.is_counted &= segment->surveyed;
        for (size_t index = 0; open && index < all; index++)
            if (segment->entries[index].delivery != SETTLED)
                depth.intervals += segment->entries[index].count;
        depth.bytes += !segment->surveyed ? segment->bytes : all ? segment->bytes * open / all : 0;
    }
    return depth;
}

void spool_set_limits(struct spool *spool, struct spool_limits limits)
{
    spool->limits = limits;
}

bool spool_is_settled(const struct spool *spool)
{
    array_each(segment, spool->segments)
        if (!segment_is_settled(*segment))
            return false;
    return !arrlen(spool->losses.list);
}
