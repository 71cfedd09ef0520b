/* Keeps a query small where guests come and go. Private to the engine.
 *
 * A passing guest came and went while its host measured without a break. Once there are many, those
 * that no row needs are added to one made-up guest of their host, its pool, and forgotten but for a
 * hash. Totals, and rows that are not by guest, stay exact. If a hash comes up twice, the guest had
 * a history after all, and the holder of the data starts over with that guest spared. */
#pragma once

#include "aggregator/query/table.h"

struct pooling {
    struct intern_table *spared; /* the holder's; nothing is pooled without it */
    uint64_t *identities;        /* of those that were pooled */
    bool has_spared;             /* this reading has added to them */
    bool may_guess;              /* as a shortlist does */
    size_t guests_left;          /* in the roster, by the last sweep */
};

/* Both take a growable array of tables. Call this one between intervals. */
void pooling_sweep_if_due(struct pooling *pooling, struct roster *roster, struct table *tables);
/* After the last interval. Returns false if it has added to the spared. */
bool pooling_settle(struct pooling *pooling, struct roster *roster, struct table *tables);
void pooling_clear(struct pooling *pooling);
