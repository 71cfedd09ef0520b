/* A feed that plays a recording of one host in real time, as a new run under today's time.
 * Its host is marked as replayed, unless it is marked as generated. */
#pragma once

#include <uv.h>

#include "agent/capture/feed.h"
#include "agent/capture/settings.h"

/* Fails if the recording is no file, or holds no interval. With `repeat` it never ends. Of the
 * settings, which must outlive the feed, it takes the labels. */
struct feed *replay_open(uv_loop_t *loop, const char *path, bool repeat,
                         const struct capture_settings *settings, struct feed_sink sink,
                         struct error *error);
