/* The feed of intervals from this host's kernel. */
#pragma once

#include <uv.h>

#include "agent/capture/feed.h"
#include "agent/capture/settings.h"

/* Takes the cheapest capture method that the settings allow and that works. Every event from its
 * return on is counted. The settings outlive the feed. An error names the remedy. */
struct feed *capture_open(uv_loop_t *loop, const struct capture_settings *settings,
                          struct feed_sink sink, struct error *error);

/* The host's facts, which the feed owns. */
const Wire__Host *capture_host(const struct feed *feed);
