#include "agent/uplink/losses.h"

#include <sys/param.h>

#include "common/base/clock.h"
#include "common/model/message.h"
#include "common/stream/writer.h"

/* Keeps a gap's count attributable to an hour, and a stepped clock from stretching a gap. */
#define LONGEST_LOSS_NS (3600 * NS_PER_SECOND)

static bool grow(struct loss *loss, const struct entry *entry)
{
    struct entry *stretch = &loss->stretch;
    int64_t start_ns = MIN(stretch->start_ns, entry->start_ns);
    int64_t end_ns = MAX(stretch->end_ns, entry->end_ns);
    if (!loss->may_grow || entry->run != stretch->run ||
        entry->sequence != stretch->sequence + loss->count || end_ns - start_ns > LONGEST_LOSS_NS)
        return false;
    stretch->start_ns = start_ns;
    stretch->end_ns = end_ns;
    loss->count++;
    return true;
}

void losses_add(struct losses *losses, const Wire__Host *host, const struct entry *entry)
{
    losses->changed = true;
    if (arrlen(losses->list) && grow(&arrlast(losses->list), entry))
        return;
    struct loss loss = {message_copy(host), *entry, 1, true};
    loss.stretch.delivery = WAITING;
    arrput(losses->list, loss);
}

bool losses_cover(const struct losses *losses, const struct entry *entry)
{
    array_each(loss, losses->list)
        if (entry->run == loss->stretch.run && entry->sequence >= loss->stretch.sequence &&
            entry->sequence - loss->stretch.sequence < loss->count)
            return true;
    return false;
}

static void declare(struct losses *losses, const struct loss *loss, struct interval *interval)
{
    if (!losses->builder)
        losses->builder = builder_new();
    *interval = (struct interval){
        .host = loss->host,
        .run = loss->stretch.run ^ LOSS_RUN_MASK,
        .sequence = loss->stretch.sequence,
        .start_ns = loss->stretch.start_ns,
        .duration_ns = loss->stretch.end_ns - loss->stretch.start_ns,
    };
    builder_gap(losses->builder, WIRE__GAP__KIND__SPOOL_DROPPED, loss->count);
    builder_finish(losses->builder, interval);
}

bool losses_take(struct losses *losses, uint64_t now_ns, struct interval *interval)
{
    array_each(loss, losses->list) {
        if (loss->stretch.delivery != WAITING)
            continue;
        loss->may_grow = false;
        loss->stretch.delivery = SENT;
        loss->stretch.sent_ns = now_ns;
        declare(losses, loss, interval);
        loss->stretch.bytes = interval->columns.size;
        return true;
    }
    return false;
}

size_t losses_acknowledge(struct losses *losses, const Wire__Acknowledgement *range)
{
    size_t kept = 0;
    array_each(loss, losses->list) {
        const struct entry *stretch = &loss->stretch;
        if (stretch->delivery == SENT && (stretch->run ^ LOSS_RUN_MASK) == range->run &&
            stretch->sequence >= range->first && stretch->sequence <= range->last)
            message_free(loss->host);
        else
            losses->list[kept++] = *loss;
    }
    size_t settled = arrlenu(losses->list) - kept;
    if (settled) {
        arrsetlen(losses->list, kept);
        losses->changed = true;
    }
    return settled;
}

uint8_t *losses_encode(struct losses *losses)
{
    SCOPED(stream_writer_clear) struct stream_writer writer = {0};
    array_each(loss, losses->list) {
        struct interval interval;
        declare(losses, loss, &interval);
        stream_write_interval(&writer, &interval);
    }
    uint8_t *output = writer.output;
    writer.output = NULL;
    return output;
}

void losses_decode(struct losses *losses, struct salvage *file)
{
    for (struct stream_item item; salvage_next(file, &item);) {
        const struct interval *interval = &item.interval;
        if (item.kind != STREAM_INTERVAL || interval->gap_count != 1)
            continue;
        struct loss loss = {
            .host = message_copy(interval->host),
            .stretch = {.run = interval->run ^ LOSS_RUN_MASK,
                        .sequence = interval->sequence,
                        .start_ns = interval->start_ns,
                        .end_ns = interval_end_ns(interval)},
            .count = interval->gaps[0]->count,
        };
        arrput(losses->list, loss);
    }
}

void losses_clear(struct losses *losses)
{
    array_each(loss, losses->list)
        message_free(loss->host);
    arrfree(losses->list);
    builder_free(losses->builder);
    *losses = (struct losses){0};
}
