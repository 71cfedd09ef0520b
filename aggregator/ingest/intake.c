#include "aggregator/ingest/intake.h"

#include <sys/param.h>

#include "aggregator/recent/live.h"
#include "aggregator/recent/recent.h"
#include "common/base/text.h"

/* The queues hold the address of the first member. */
struct entry {
    struct change change;
    struct intake_sender *sender; /* NULL once it has left */
    size_t bytes;
    char *rejection;
    struct digest **digests;
    size_t digests_bytes;
    int64_t undigested_ns;
    int64_t arrived_ns;
};

static struct entry *entry_of(struct change *change)
{
    return (struct entry *)change;
}

static void set_bytes(struct intake *intake, struct entry *entry, size_t bytes)
{
    intake->queued_bytes += bytes - entry->bytes;
    if (entry->sender)
        entry->sender->queued_bytes += bytes - entry->bytes;
    entry->bytes = bytes;
}

static struct entry *entry_new(struct intake *intake, struct intake_sender *sender,
                               enum change_kind kind, uint64_t import)
{
    struct entry *entry = NEW(struct entry);
    *entry = (struct entry){.change = {.kind = kind, .import = import}, .sender = sender};
    set_bytes(intake, entry, sizeof *entry);
    arrput(intake->waiting, &entry->change);
    return entry;
}

static void entry_free(struct intake *intake, struct entry *entry)
{
    set_bytes(intake, entry, 0);
    change_clear(&entry->change);
    free(entry->rejection);
    digests_release(&entry->digests);
    free(entry);
}

void intake_add(struct intake *intake, struct intake_sender *sender, uint64_t import,
                const struct interval *interval, const char *rejection)
{
    struct entry *entry = sender->open;
    if (!entry || !entry->rejection != !rejection || !block_accepts(&entry->change.block, interval))
        entry = sender->open =
            entry_new(intake, sender, import ? CHANGE_STAGE : CHANGE_ADD, import);
    if (rejection && !entry->rejection)
        entry->rejection = text_copy(rejection);
    block_add(&entry->change.block, interval);
    set_bytes(intake, entry,
              sizeof *entry + block_bytes(&entry->change.block) + entry->digests_bytes);
}

void intake_digest(struct intake *intake, const struct intake_sender *sender,
                   const struct interval *interval, const struct contents *contents, int64_t now_ns)
{
    struct entry *entry = sender->open;
    entry->arrived_ns = now_ns;
    if (interval->pulses)
        return;
    struct digest *digest =
        intake->recent ? recent_digest(intake->recent, interval, contents, now_ns) : NULL;
    if (!digest) {
        entry->undigested_ns = MAX(entry->undigested_ns, interval_end_ns(interval));
        return;
    }
    arrput(entry->digests, digest);
    size_t bytes = digest->bytes + digest->cast->bytes;
    entry->digests_bytes += bytes;
    set_bytes(intake, entry, entry->bytes + bytes);
}

void intake_add_pulse(struct intake *intake, const struct interval *pulse,
                      const struct contents *contents, int64_t now_ns)
{
    if (intake->live)
        live_add(intake->live, pulse, now_ns);
    if (intake->recent)
        recent_add_pulse(intake->recent, pulse, contents, now_ns);
}

void intake_end_import(struct intake *intake, struct intake_sender *sender, uint64_t import,
                       enum change_kind kind)
{
    entry_new(intake, sender, kind, import);
    sender->open = NULL;
}

bool intake_has_room(const struct intake *intake, const struct intake_sender *sender)
{
    return sender->queued_bytes < INTAKE_SENDER_BYTES && intake->queued_bytes < INTAKE_TOTAL_BYTES;
}

void intake_forget(struct intake *intake, const struct intake_sender *sender)
{
    struct change **queues[] = {intake->waiting, intake->batch};
    for (size_t index = 0; sender->queued_bytes && index < LENGTH(queues); index++)
        array_each(change, queues[index])
            if (entry_of(*change)->sender == sender)
                entry_of(*change)->sender = NULL;
}

bool intake_start_batch(struct intake *intake)
{
    if (intake->batch)
        return true;
    intake->batch = intake->waiting;
    intake->waiting = NULL;
    array_each(change, intake->batch)
        if (entry_of(*change)->sender)
            entry_of(*change)->sender->open = NULL;
    return intake->batch;
}

static void answer(const struct entry *entry, sender_callback *notify)
{
    const struct change *change = &entry->change;
    if (change->kind == CHANGE_ADD && !change->refusal) {
        Wire__Acknowledgement message = WIRE__ACKNOWLEDGEMENT__INIT;
        message.run = change->block.extent.run;
        message.first = change->block.extent.first;
        message.last = change->block.extent.last;
        message.rejection = entry->rejection;
        stream_write_record(entry->sender->output,
                            WIRE_RECORD(ACKNOWLEDGEMENT, acknowledgement, &message));
    }
    if (change->kind == CHANGE_PUBLISH && !change->refusal) {
        Wire__Imported message = WIRE__IMPORTED__INIT;
        message.hosts = change->hosts;
        message.n_hosts = arrlenu(change->hosts);
        stream_write_record(entry->sender->output, WIRE_RECORD(IMPORTED, imported, &message));
    }
    notify(entry->sender->context, change->refusal);
}

static void tell_recent(struct recent *recent, struct entry *entry)
{
    const struct change *change = &entry->change;
    if (!recent || change->refusal)
        return;
    if (change->kind == CHANGE_ADD) {
        struct commit_outcome outcome = {.host = change->block.host,
                                         .offered = block_interval_count(&change->block.extent),
                                         .added = change->added,
                                         .end_ns = change->block.extent.end_ns,
                                         .former_end_ns = change->former_end_ns,
                                         .undigested_ns = entry->undigested_ns,
                                         .digests = entry->digests};
        recent_add(recent, &outcome, entry->arrived_ns);
        array_reset(entry->digests);
    }
    array_each(host, change->hosts)
        recent_add(
            recent,
            &(struct commit_outcome){.host = (*host)->name, .undigested_ns = (*host)->end_ns},
            entry->arrived_ns);
}

void intake_settle_batch(struct intake *intake, sender_callback *notify)
{
    array_each(change, intake->batch) {
        struct entry *entry = entry_of(*change);
        tell_recent(intake->recent, entry);
        if (intake->live && (*change)->kind == CHANGE_ADD && !(*change)->refusal)
            live_drop(intake->live, &(*change)->block);
        if (entry->sender)
            answer(entry, notify);
        entry_free(intake, entry);
    }
    arrfree(intake->batch);
}

/* Turns the changes of imports into discards, so that one that was refused never lands. */
static void abandon_imports(struct change **changes, const char *reason, sender_callback *notify)
{
    array_each(change, changes) {
        struct entry *entry = entry_of(*change);
        if (!(*change)->import)
            continue;
        (*change)->kind = CHANGE_DISCARD;
        if (entry->sender)
            notify(entry->sender->context, reason);
    }
}

void intake_fail_batch(struct intake *intake, const char *reason, sender_callback *notify)
{
    abandon_imports(intake->batch, reason, notify);
    abandon_imports(intake->waiting, reason, notify);
}

void intake_clear(struct intake *intake)
{
    struct change **queues[] = {intake->waiting, intake->batch};
    for (size_t index = 0; index < LENGTH(queues); index++) {
        array_each(change, queues[index])
            entry_free(intake, entry_of(*change));
        arrfree(queues[index]);
    }
    *intake = (struct intake){0};
}
