/* Network addresses as people type them: HOST, HOST:PORT, [IPV6]:PORT, a bare IPv6 address, or
 * :PORT, which to a listener is every address and to a client this machine. */
#pragma once

#include <stdint.h>
#include <uv.h>

#include "common/base/options.h"

enum { DEFAULT_PORT = 7420, LIMIT_HOST_BYTES = 253, ADDRESS_TEXT_BYTES = LIMIT_HOST_BYTES + 11 };

struct address {
    char host[LIMIT_HOST_BYTES + 1]; /* without brackets */
    uint16_t port;
    char text[ADDRESS_TEXT_BYTES]; /* HOST:PORT, for messages; empty until it is parsed */
};

/* Fills in a struct address. */
option_parser address_parse;

void address_from_socket(struct address *address, const struct sockaddr *socket_address);

/* Binds an initialised handle and listens on it; a name lookup blocks. The address becomes the
 * one that was bound, so port 0 turns into the port that the kernel chose. */
bool address_listen(struct address *address, uv_tcp_t *listener, uv_connection_cb on_connection,
                    struct error *error);
