/* Recordings in files, which can be read more than once. */
#pragma once

#include <stdatomic.h>

#include "aggregator/query/query.h"
#include "common/base/intern_table.h"
#include "common/model/interval.h"
#include "common/model/ranges.h"
#include "common/samples/kallsyms.h"

/* overlaps.c. Chooses among the intervals of files that overlap, such as two exports of one host. A
 * rollup cannot be taken apart, so each is read whole or not at all. The choice leaves out the
 * fewest measured intervals, whatever the order of the files. It starts as zeros. */
struct overlaps {
    struct intern_table run_numbers;
    struct offered_run *runs;
    bool is_chosen;
};

/* Before the choice it notes the interval, and admits all. */
bool overlaps_admit(struct overlaps *overlaps, const struct interval *interval);
/* Returns false, and makes no choice, if no rollup overlaps anything. */
bool overlaps_choose(struct overlaps *overlaps);
/* Whether the choice leaves out something that no other interval holds. */
bool overlaps_lose_some(const struct overlaps *overlaps);
void overlaps_clear(struct overlaps *overlaps);

/* files.c. The owner sets the first four. */
struct files {
    const char **paths; /* a growable array */
    struct kallsyms *kallsyms;
    const atomic_bool *is_abandoned;
    atomic_uint *permille; /* of the reading under way */

    int64_t end_ns; /* zero until they have been read */
    struct overlaps overlaps;
};

/* Adds their intervals and hosts to the query, and their warnings to a growable array of notices.
 * Without a query it only finds their end. Once the owner has made a choice among the overlaps,
 * only what that admits is added. */
bool files_read(struct files *files, struct query *query, char ***notices, struct error *error);
