#include "aggregator/pki/registry_journal.h"

#include "common/base/message_literal.h"
#include "common/model/message.h"

enum { UNPACKING_BUDGET = 1 << 30 };

void journal_note(struct journal *journal, const Wire__RegistryChange *change)
{
    if (journal->is_open)
        arrput(journal->changes, message_copy(change));
}

bool journal_replay(struct journal *journal, struct registry *registry, struct error *error)
{
    SCOPED(peer_messages_clear) struct peer_message *entries = NULL;
    if (!journal->sharing->read(journal->view, journal->length, &entries, error))
        return false;
    array_each(entry, entries) {
        /* A replica may get entries out of order. */
        if (entry->number > journal->length + 1)
            return FAIL(error, "the shared registry lacks entry %ju",
                        (uintmax_t)journal->length + 1);
        SCOPED(scoped_message)
        Wire__RegistryChanges *all =
            message_unpack(&wire__registry_changes__descriptor, buffer_bytes(entry->content),
                           UNPACKING_BUDGET, error);
        if (!all)
            return FAIL_CONTEXT(error, "the shared registry is damaged");
        journal->is_replaying = true;
        registry_begin(registry, REGISTRY_WRITE);
        for (size_t index = 0; index < all->n_changes; index++)
            registry_apply(registry, all->changes[index]);
        journal->is_replaying = false;
        if (!registry_end(registry, true, error))
            return false;
        journal->length = entry->number;
        journal->has_replayed = true;
    }
    return true;
}

void journal_open(struct journal *journal, struct registry *registry, bool waits)
{
    if (!journal->view || journal->is_replaying)
        return;
    journal->has_failed = !journal->sharing->lock(journal->view, waits, &journal->failure) ||
                          !journal_replay(journal, registry, &journal->failure);
    journal->is_open = true;
}

static bool append(struct journal *journal, struct error *error)
{
    struct peer_message entry = {.number = journal->length + 1};
    message_pack(MESSAGE(RegistryChanges, registry_changes, .changes = journal->changes,
                         .n_changes = arrlenu(journal->changes)),
                 &entry.content);
    bool appended = journal->sharing->append(journal->view, &entry, error);
    journal->length += appended;
    arrfree(entry.content);
    return appended;
}

bool journal_close(struct journal *journal, bool keep, struct error *error)
{
    if (!journal->is_open)
        return keep;
    if (!journal->has_failed && keep && journal->changes)
        journal->has_failed = !append(journal, &journal->failure);
    journal->sharing->unlock(journal->view);
    journal->is_open = false;
    array_each(change, journal->changes)
        message_free(*change);
    arrfree(journal->changes);
    return journal->has_failed
               ? FAIL(error, "cannot change the shared registry: %s", journal->failure.message)
               : keep;
}
