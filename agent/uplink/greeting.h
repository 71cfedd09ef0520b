/* Tries the way to the aggregator with an agent's identity. The aggregator judges the identity as
 * it would the agent's, but takes the caller for no agent, so one may be running. It blocks. */
#pragma once

#include "common/net/address.h"
#include "common/net/identity.h"

struct greeting {
    int64_t clock_offset_ns; /* how far this host is surely ahead, however slow the call was */
    char version[32];        /* the aggregator's; untrusted */
    bool tells_attendance;   /* an older aggregator leaves the rest out */
    bool is_connected;       /* an agent of this name is */
    char clone_address[ADDRESS_TEXT_BYTES]; /* of a machine that is turned away, or empty */
};

/* An error names the aggregator, the cause and mostly the remedy. */
bool greeting_exchange(const struct identity *identity, const struct address *server,
                       struct greeting *greeting, struct error *error);
