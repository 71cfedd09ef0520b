/* Reads a pipe on a thread of its own, because a recording's calls block. Each interval goes to the
 * query or the backlog, until the pipe ends. A pipe that is damaged ends the reading with an error.
 * One that the owner stops ends it with what has been read. */
#pragma once

#include <pthread.h>
#include <uv.h>

#include "aggregator/cli/source/census.h"
#include "aggregator/query/query.h"
#include "common/stream/writer.h"

/* backlog.c. The recent intervals of a pipe, encoded, so that they can be asked about again and
 * again. It starts as zeros, and drops its oldest intervals to stay within 256 MiB. */
struct backlog {
    struct backlog_block *blocks;
    struct stream_writer writer; /* of the last block */
    size_t bytes;
    int64_t dropped_until_ns;
};

/* Also drops what ended before `oldest_ns`. */
void backlog_add(struct backlog *backlog, const struct interval *interval, int64_t oldest_ns);
/* Adds the intervals that the query may want. */
bool backlog_replay(const struct backlog *backlog, struct query *query, struct error *error);
void backlog_clear(struct backlog *backlog);

/* pipe_reader.c */
struct pipe_reader {
    /* Set before pipe_reader_start(). */
    const char *name;
    int descriptor; /* taken over */
    const struct kallsyms *kallsyms;
    uv_mutex_t *lock;    /* guards `query` and everything below */
    uv_async_t *news;    /* signalled at the first interval and at the end */
    struct query *query; /* takes each interval as it comes; if NULL, the backlog does */
    bool is_live;        /* the backlog of an open-ended pipe needs only the last minutes */

    struct census census;
    struct backlog backlog;
    bool is_open_ended;
    bool has_ended;
    bool has_failed;
    struct error error;
    char *warning;

    bool is_running;
    bool is_stopping;
    int stop; /* an eventfd, which ends the recording's input */
    pthread_t thread;
    struct recording *recording;
};

/* The pipe reader must not move from here on. */
void pipe_reader_start(struct pipe_reader *reader);
/* Ends the reading early, if need be, and waits for the thread. Call it without the lock. */
void pipe_reader_stop(struct pipe_reader *reader);
void pipe_reader_clear(struct pipe_reader *reader);
