/* A mutual TLS 1.3 connection on libuv that carries a kvmfleet stream each way.
 *
 * After the handshake the aggregator sends a Welcome or a Refusal. An agent then sends intervals
 * and gets Acknowledgements; a reader or an operator sends a Query and gets Answers. In TLS 1.3 a
 * client finishes its handshake before the server has judged it, so only the Welcome tells a
 * client that it was accepted.
 *
 * A peer that has come to enrol has no certificate. It gets little room and little time.
 *
 * Callbacks come from the loop, never from inside a link_ function, and may call any of them.
 * Every link ends with exactly one `closed`, also after link_close(), and is freed when that
 * returns. Until then all calls are allowed; those on a link that is closing do nothing.
 * The program must ignore SIGPIPE. */
#pragma once

#include "common/net/address.h"
#include "common/net/tls.h"
#include "common/stream/reader.h"
#include "common/stream/writer.h"

enum {
    LINK_CONNECT_TIMEOUT_MS = 3000, /* for each address of a name */
    LINK_HANDSHAKE_TIMEOUT_MS = 10000,
    LINK_CLOSE_TIMEOUT_MS = 5000, /* for a graceful close */
    LINK_DEAD_PEER_MS = 30000,    /* keepalive probes or data stay unanswered for this long */
    LINK_STRANGER_MS = 5000,      /* from the handshake of a peer without a certificate */
    LINK_STRANGER_BYTES = 2048,   /* all that it may send */
};

struct link;

enum link_end {
    LINK_CLOSED_HERE,    /* by link_close(), link_finish() or link_refuse() */
    LINK_CLOSED_BY_PEER, /* between two records, or before it had sent anything at all */
    LINK_REFUSED,        /* by the peer, in the handshake or with a Refusal */
    LINK_FAILED,         /* anything else, such as a peer whose certificate we refuse */
};

/* Only `closed` is required. */
struct link_events {
    /* The handshake is done and link_peer() is known. A client has checked that the peer is the
     * aggregator that it dialled; a server has still to judge the peer's role. */
    void (*ready)(void *context);
    /* Valid during the call. A Refusal is not passed on: it closes the link. */
    void (*item)(void *context, const struct stream_item *item);
    /* link_queued_bytes() has fallen to zero. */
    void (*drained)(void *context);
    /* The reason is in plain words, may quote the peer, and does not give its address. */
    void (*closed)(void *context, enum link_end end, const char *reason);
    /* So much more of the stream has been decrypted and parsed, whether or not it held an item. */
    void (*received)(void *context, size_t bytes, size_t frames);
};

/* Looks the name up and tries each of its addresses. `events` must outlive the link. */
struct link *link_connect(uv_loop_t *loop, const struct identity *identity,
                          const struct address *server, const struct link_events *events,
                          void *context);
/* Takes the connection that a listener's callback announced. */
struct link *link_accept(uv_stream_t *listener, const struct identity *identity,
                         const struct link_events *events, void *context);

/* Call it straight after link_connect(). The default is PURPOSE_STREAM. */
void link_set_purpose(struct link *link, enum purpose purpose);

/* For what else is known of the peer. */
const struct tls *link_tls(const struct link *link);
/* NULL before `ready`, and for a peer that has come to enrol. */
const struct subject *link_peer(const struct link *link);
/* HOST:PORT as it was dialled, or whence the peer came. */
const char *link_address(const struct link *link);

/* From `ready` on: write to the link's stream, then flush. The link_send functions do both. */
struct stream_writer *link_writer(struct link *link);
void link_flush(struct link *link);
void link_send_record(struct link *link, const Wire__Record *record);
void link_send_interval(struct link *link, const struct interval *interval);
/* What was written and the kernel has not yet taken. Sending never fails or blocks, so a sender
 * must hold back while this is large, and go on at `drained`. */
size_t link_queued_bytes(const struct link *link);
/* Whether TCP has sent the same data so often that it now waits over six seconds between tries.
 * A peer that merely does not read still answers them. It accepts NULL. */
bool link_is_stalled(const struct link *link);

/* No item arrives between the two, not even one that was already received. */
void link_pause(struct link *link);
void link_resume(struct link *link);
/* A larger incoming frame closes the link. The default is LIMIT_FRAME_BYTES. */
void link_set_frame_limit(struct link *link, size_t bytes);

/* After each of these, `closed` is the only callback. */
/* Sends what is queued, then closes. */
void link_finish(struct link *link);
/* The same after a Refusal, if the link was ready to carry one. `closed` gets this reason too. */
void link_refuse(struct link *link, const char *format, ...) PRINTF_LIKE(2);
/* Closes at once, even during a graceful close, and drops what is queued. It accepts NULL. */
void link_close(struct link *link);
