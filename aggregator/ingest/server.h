/* The aggregator's shell: it joins links to sessions, the committer and the query desk. */
#pragma once

#include "aggregator/store/store.h"
#include "common/net/address.h"
#include "common/net/identity.h"

struct server_options {
    struct address listen; /* becomes the address that was bound */
    uint32_t query_threads;
    uint64_t query_timeout_ns;
};

struct server;

/* The identity and the store must outlive the server. Call server_stop() and server_free() even if
 * server_start() fails, and run the loop between the two. */
struct server *server_new(uv_loop_t *loop, const struct identity *identity, struct store *store);
bool server_start(struct server *server, struct server_options *options, struct error *error);
/* Closes every connection. Agents send again what was not acknowledged. */
void server_stop(struct server *server);
void server_free(struct server *server);
