/* Keeps the registries of several aggregators alike. Each has its own copy in memory, and reads
 * only that. What one writes goes into their store's journal first, and the others replay it. */
#pragma once

#include "aggregator/pki/registry.h"
#include "aggregator/store/sharing.h"
#include "proto/cluster.pb-c.h"

/* Without a view, the registry is not shared and these do nothing. */
struct journal {
    const struct sharing *sharing;
    struct store_view *view;
    uint64_t length;   /* how much of it the copy has */
    bool has_replayed; /* since the owner last looked */
    bool is_open;
    bool is_replaying;
    Wire__RegistryChange **changes;
    bool has_failed;
    struct error failure;
};

bool journal_replay(struct journal *journal, struct registry *registry, struct error *error);
/* Takes the lock, and brings the copy up to date. journal_close() reports a failure. */
void journal_open(struct journal *journal, struct registry *registry, bool waits);
/* Returns whether the copy may keep its changes. */
bool journal_close(struct journal *journal, bool keep, struct error *error);

void journal_note(struct journal *journal, const Wire__RegistryChange *change);

/* The registry's one way to write. It notes the change, and leaves out one that it does not know.
 */
void registry_apply(struct registry *registry, const Wire__RegistryChange *change);
