/* Feeds a query from the digests of the hosts that have them. It starts as zeros, and must outlive
 * the query's answer, since the query borrows the guests' facts. */
#pragma once

#include "aggregator/query/query.h"
#include "aggregator/recent/recent.h"

struct digested {
    struct digest ***hosts; /* growable arrays */
    struct digest_show show;
    struct member *pool;
    bool *is_steady; /* for each host */
    bool *is_pooled; /* for each guest of a host that is steady */
    size_t guests_fed;
};

/* Keeps the host's digests of the query's window. Returns false if they cannot answer for it. */
bool digested_choose(struct digested *digested, struct recent *recent, const struct query *query,
                     const char *host);
/* Once the query has all its other intervals. Then feed each of the hosts in turn. */
void digested_shortlist(struct digested *digested, struct query *query);
bool digested_feed(struct digested *digested, size_t host, struct query *query,
                   struct error *error);
void digested_clear(struct digested *digested);
