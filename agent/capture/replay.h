/* A feed that plays a recording of one host in real time, as a new run under today's time.
 * Its host is marked as replayed, unless it is marked as generated. */
#pragma once

#include <uv.h>

#include "agent/capture/feed.h"

/* Fails if the recording is no file, or holds no interval. With `repeat` it never ends. */
struct feed *replay_open(uv_loop_t *loop, const char *path, bool repeat, struct feed_sink sink,
                         struct error *error);
