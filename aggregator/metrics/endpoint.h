/* Serves /metrics and /healthz on a thread of its own. For each request it has the loop copy what
 * is to be shown, and the loop is done with that before a byte is written. A loop that does not
 * answer is reported as a failure. */
#pragma once

#include "aggregator/metrics/snapshot.h"
#include "common/net/address.h"

/* Both functions are called on the loop. */
struct endpoint_source {
    /* Fails, with the reason, if the aggregator cannot do its job. */
    bool (*check)(void *context, struct error *error);
    void (*fill)(void *context, struct snapshot *snapshot, struct aggregator_figures *figures);
    void *context;
    const char *archive_folder; /* copied; NULL if it has none */
};

struct endpoint;

/* The address becomes the one that was bound. */
struct endpoint *endpoint_open(uv_loop_t *loop, struct address *address,
                               struct endpoint_source source, struct error *error);
/* The source is not called again. The loop frees the endpoint. */
void endpoint_close(struct endpoint *endpoint);
