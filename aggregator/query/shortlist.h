/* Spares a query the guests that its limit will leave out. Private to the engine.
 *
 * Before any is added, each table that ranks guests works out the highest figure that each can
 * have. Those far below its limit in every table come as their host's pool, so totals stay exact.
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
