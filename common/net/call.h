/* One request to the aggregator and its reply, on a connection of their own. It blocks. */
#pragma once

#include "common/net/link.h"

struct call {
    const struct identity *identity;
    const struct address *server;
    enum purpose purpose;
    Wire__Record__KindCase reply_kind;

    /* Results. */
    Wire__Record *reply;
    int64_t replied_ns; /* on the wall clock */
    bool may_be_served; /* the request was sent, and not refused */
};

/* The request may be NULL. An error names the aggregator. Clear the call either way. */
bool call_make(struct call *call, const Wire__Record *request, struct error *error);
void call_clear(struct call *call);
