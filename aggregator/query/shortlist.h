/* Spares a query the guests that its limit will leave out. Private to the engine.
 *
 * Before any is added, it learns the highest figure that each can have: from the sums of digests,
 * or from a store's ranking. Those far below the limit go into their host's pool, so totals stay
 * exact. A digest's are pooled before they come. Those that are outranked stay in the roster, which
 * counts them, and only their rows are pooled.
 *
 * At the end the last row shows whether that was safe. If not, the holder starts over without. */
#pragma once

#include "aggregator/query/table.h"

struct shortlist {
    bool is_allowed;
    bool has_failed;
    struct intern_table identities; /* hashes of UUIDs */
    bool *is_shared;                /* beside them: more than one guest has it */
    uint32_t *offered;              /* each guest's identity, or NONE */
};

/* After the table is finished: whether no pooled guest could have had one of its rows. */
bool shortlist_holds(const struct table *table, const Wire__Table *result);
void shortlist_clear(struct shortlist *shortlist);
