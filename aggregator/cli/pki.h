/* The actions of `kvmfleet pki`, and `kvmfleet hosts forget`. */
#pragma once

#include "aggregator/cli/query_options.h"
#include "aggregator/pki/authority.h"
#include "common/net/address.h"
#include "proto/registry.pb-c.h"

/* What the options and the operands of an action say. */
struct pki_call {
    char **operands;
    struct source_options source;
    Wire__TokenOrder order;
    struct identity_request request;
    const char **scope; /* a growable array of NAME=VALUE */
    const char *output;
    bool force;
    Wire__RegistryReply *reply; /* once the aggregator has been asked */
};

typedef bool pki_action(struct pki_call *call, struct error *error);

/* pki_registry.c. Each sends one request on the aggregator's registry, and waits for the reply. It
 * fails if the aggregator cannot be reached or refuses, and then gives the reason. */
pki_action pki_token;
pki_action pki_revoke;
pki_action pki_admit;
pki_action pki_list;
pki_action pki_forget;

/* Also reads the address of its aggregator. */
struct identity *operator_identity_open(const struct source_options *source, struct address *server,
                                        struct error *error);
