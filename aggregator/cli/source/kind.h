/* What a kind of source provides. Private to the sources. */
#pragma once

#include <stdatomic.h>

#include "aggregator/cli/source/source.h"

struct source {
    const struct source_kind *kind;
    char *name;
    bool has_ended;
    Wire__Query *query; /* the open question, or NULL */
    source_callback *callback;
    void *context;
    atomic_uint permille; /* of its work; any thread may set it */

    const struct source_options *options; /* set by source_open() */
};

struct source_kind {
    void (*ask)(struct source *source);
    /* Ends, now or from the loop, with source_free(). */
    void (*close)(struct source *source);
    void (*end_input)(struct source *source); /* may be NULL */
};

/* Each result is the first member of a larger struct. */
struct source *remote_open(uv_loop_t *loop, const struct source_options *options,
                           struct error *error);
struct source *recorded_open(uv_loop_t *loop, const struct source_options *options,
                             enum source_mode mode, struct error *error);

/* Ends the open question. The source may be closed, or asked again, when this returns. */
void source_reply(struct source *source, Wire__Answer *answer, const struct error *error);
void source_free(struct source *source);
