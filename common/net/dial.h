/* Makes a TCP connection: looks a name up, then tries each of its addresses in turn. */
#pragma once

#include "common/net/address.h"

struct dial;

/* Gets an allocated, connected socket to own, or NULL and why. The dial is then gone. */
typedef void dial_callback(void *context, uv_tcp_t *socket, const char *reason);

/* The callback comes from the loop, once, unless the dial is cancelled before. */
struct dial *dial_start(uv_loop_t *loop, const char *host, uint16_t port, unsigned attempt_ms,
                        dial_callback *done, void *context);
void dial_cancel(struct dial *dial);
