/* Where answers come from: an aggregator, files and pipes, or this host's agent. All are asked in
 * the same way, on a libuv loop. */
#pragma once

#include <uv.h>

#include "aggregator/cli/repeated.h"
#include "aggregator/query/query.h"
#include "common/net/identity_files.h"
#include "proto/answer.pb-c.h"
#include "proto/query.pb-c.h"

/* `inputs` or `local` wins over `server`, which may come from the settings. */
struct source_options {
    const char *server;
    struct identity_files identity;
    const char **inputs;       /* a growable array; "-" is standard input */
    struct kallsyms *kallsyms; /* for the inputs that are perf.data; may be NULL */
    bool local;
    Wire__Redaction *redaction; /* for every question; may be NULL */
    uint64_t for_ns;            /* how long to read the local host or a pipe; zero if not given */
    uint64_t interval_ns;       /* of the local agent; zero leaves it to the agent's settings */
    struct recording_sink sink; /* for a recording that is asked for; called on any one thread */
};

static inline bool source_is_remote(const struct source_options *options)
{
    return !options->inputs && !options->local;
}

enum source_mode {
    /* One question. A pipe is read to its end, and the local host for 5 s, unless for_ns is set. */
    SOURCE_ONCE,
    /* The same, but an open-ended pipe is read for 5 s. */
    SOURCE_GLANCE,
    /* As SOURCE_ONCE, but a pipe is kept, up to 256 MiB, for further questions. */
    SOURCE_KEPT,
    /* Any number of questions, each answered from what has arrived so far. A pipe or the local
     * host is kept for 15 minutes. Its clock is the end of its latest interval, which is also the
     * answer's end_ns, so asking `since` the last end_ns gives exactly what is new. */
    SOURCE_LIVE,
};

struct source;

/* Gets the answer, to free with message_free(), or NULL and the reason. The answer has one table
 * for each selection. The callback may ask again or close the source. */
typedef void source_callback(void *context, Wire__Answer *answer, const struct error *error);

bool source_loop_open(uv_loop_t *loop, struct error *error);
/* The options must outlive the source. */
struct source *source_open(uv_loop_t *loop, const struct source_options *options,
                           enum source_mode mode, struct error *error);
/* Copies the query, and calls back once, from the loop. Ask one question at a time. After a
 * failure, asking an aggregator again reconnects. The local agent starts with the first question,
 * and starts afresh if a later one needs more probes. Files are read whole in spite of
 * default_span_ns. */
void source_ask(struct source *source, const Wire__Query *query, source_callback *callback,
                void *context);
/* Ends the local agent and any pipes now, so that a question is answered from what has come. */
void source_end_input(struct source *source);
/* Drops any open question and stops the local agent. Run the loop afterwards, to free it all. */
void source_close(struct source *source);

/* For a title: an address, a file's name or "this host". Untrusted. */
const char *source_name(const struct source *source);
/* Whether no more data will come: it is files, or pipes or an agent that have ended. */
bool source_has_ended(const struct source *source);
/* How much of the open question's work is done, from 0 to 1. It stays 0 if that is not known. */
double source_progress(const struct source *source);
