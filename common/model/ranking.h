/* Which guests lead in one sum of their exits. A store works that out before it gives a query any
 * interval, so that the query need not add up the others one by one. It does no I/O.
 *
 * Guests of one UUID rank together, since they may be one row. The ranking only saves time: the
 * query checks at the end that no other guest could have had a row. */
#pragma once

#include "common/base/intern_table.h"
#include "common/model/rollup.h"

/* The times leave halts out. */
enum ranked_sum { RANK_BY_COUNT, RANK_BY_TIME, RANK_BY_CPU, RANKED_SUMS };

struct ranking {
    /* The query sets these. */
    enum ranked_sum by;
    size_t limit;

    struct intern_table leaders; /* incarnations; none if the store has not ranked */
    uint64_t best_of_rest;       /* in the intervals that are marked `is_ranked` */
};

static inline bool ranking_is_made(const struct ranking *ranking)
{
    return ranking && intern_table_size(&ranking->leaders);
}

/* More than the limit, since some guests turn out lower than they were ranked, and others higher.
 */
static inline size_t shortlist_length(size_t limit)
{
    return limit + limit / 4 + 2;
}

bool ranking_has(const struct ranking *ranking, uint64_t incarnation);
/* What a row of exits adds. */
uint64_t ranked_sum_of(const struct row *row, enum ranked_sum by);

/* What one guest has in a rollup. */
struct guest_total {
    uint64_t incarnation;
    uint64_t uuid_hash;
    uint64_t sums[RANKED_SUMS];
};

/* Replaces a growable array's content. Fails if some exits or states belong to no guest. */
bool guest_totals_find(struct unpacked rollup, struct guest_total **totals);

struct contender {
    uint64_t incarnation;
    uint64_t identity; /* the hash of its UUID, or else its incarnation */
    uint64_t sum;      /* of all that have this identity */
};

/* How many identities are worth looking at, so that a cut can be found between ties. */
size_t ranking_depth(const struct ranking *ranking);
/* Takes a growable array with all incarnations of the first identities, which it sorts. It leaves
 * the ranking unmade if it finds no place to cut, as where there are few guests or all are alike.
 */
void ranking_cut(struct ranking *ranking, struct contender *contenders);

/* Adds guests' totals up, for a store that cannot rank. It starts as zeros. */
struct contest {
    struct contender *contenders;
    struct intern_table of_host; /* the last of them */
};

/* The totals of one host must come together. */
void contest_add(struct contest *contest, const struct guest_total *total, enum ranked_sum by);
void contest_end_host(struct contest *contest);
void contest_decide(struct contest *contest, struct ranking *ranking);
void contest_clear(struct contest *contest);

/* The lowest rank comes first, and NaN does not compete. Returns that of the last one within the
 * limit, or infinity. */
double ranks_find_last(const double *ranks, size_t count, size_t limit);
