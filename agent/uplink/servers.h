/* The aggregators that an agent may deliver to, and which of them it tries next. It does no I/O.
 *
 * Each host has an order of its own, which follows from its name. So a fleet spreads evenly, the
 * hosts of a failed aggregator spread over the rest, and two clones meet at one aggregator. */
#pragma once

#include "common/net/address.h"

enum { LIMIT_SERVERS = 32 };

struct servers {
    struct address all[LIMIT_SERVERS];
    size_t count;
    size_t current;
    unsigned refusals;
};

/* Fills in a struct servers from addresses with commas between. */
option_parser servers_parse;

/* Puts them into that host's order, and starts at the first. */
void servers_rank(struct servers *servers, const char *host);
/* Whether both have the same ones in the same order. */
bool servers_match(const struct servers *left, const struct servers *right);
/* The connection to the current one has ended. */
void servers_move_on(struct servers *servers, bool was_refused);
