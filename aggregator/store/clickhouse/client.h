/* Statements to ClickHouse, over HTTP. Calls block, and a client belongs to one thread at a time.
 *
 * A statement's text holds only what this program wrote, and numbers. All other values travel
 * beside it, as the rows of an INSERT or as a temporary table. */
#pragma once

#include <stdatomic.h>

#include "aggregator/store/clickhouse/binary.h"
#include "aggregator/store/clickhouse/location.h"

/* The owner sets the first three fields. */
struct client {
    const struct location *location;
    const char *parameters; /* for every URL, each with its & in front */
    /* The node that is tried first. A program's clients share it, so that none goes on reading a
     * replica that has turned another's write away, and is falling behind. */
    atomic_size_t *preferred;
    size_t node; /* the one that was tried last; set it for a statement that is for one node */
    void *curl;
};

/* A parameter. Starting threads costs ClickHouse more than it takes to read a small table. */
#define ONE_THREAD "&max_threads=1"

struct temporary_table {
    const char *name;
    const char *columns;
    const uint8_t *rows; /* a buffer */
};

struct statement {
    const char *sql;
    const uint8_t *rows; /* a buffer, for an INSERT */
    struct temporary_table tables[3];
    const char *parameters;
    bool is_for_one_node; /* no other may stand in */
    long timeout_ms;      /* for all nodes together; zero is 30 s, or none if the next is set */
    bool (*may_go_on)(void *context, struct error *error);
    void *context;
};

/* A node that is away or answers with an error is passed over. A node is away if it cannot be
 * reached or has lost its Keeper, and the error's code is then ECONNREFUSED. An INSERT may be
 * done more than once, and one that fails may have been done, in whole or in part. The reply may be
 * NULL. */
bool client_run(struct client *client, const struct statement *statement, struct reply *reply,
                struct error *error);
/* The same for a statement that is only text, and that reads little or can wait: it gets
 * ONE_THREAD. */
bool client_ask(struct client *client, struct reply *reply, struct error *error, const char *format,
                ...) PRINTF_LIKE(4);
/* Text for `client->node` alone. It frees the text. */
bool client_ask_node(struct client *client, char *sql, struct reply *reply, struct error *error);
/* At one node after another. One that is away is passed over. */
bool client_run_everywhere(struct client *client, const char *sql, const uint8_t *rows,
                           struct error *error);
void client_clear(struct client *client);
