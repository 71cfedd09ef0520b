/* One end of a TLS session, on bytes in memory. It judges the peer's certificate, and puts every
 * failure into plain words. */
#pragma once

#include "common/base/memory.h"
#include "common/net/identity.h"

enum tls_status {
    TLS_DONE,
    TLS_NEEDS_MORE,
    TLS_ENDED,   /* the peer has closed the session */
    TLS_REFUSED, /* by the peer; the error says why */
    TLS_FAILED,  /* the error says why */
};

/* What a client has come for. It says so in the handshake, with ALPN. */
enum purpose {
    PURPOSE_STREAM,
    PURPOSE_DELIVERY,  /* a running agent: it opens with a Status, which the Welcome waits for */
    PURPOSE_ENROLMENT, /* it shows no certificate */
    PURPOSE_GREETING,  /* it wants a Welcome or a Refusal, and no more */
};

struct tls;

/* For an identity, which adds its certificates. */
SSL_CTX *tls_context_new(struct error *error);

/* A client gives the name or address that it dialled, and a server NULL. */
struct tls *tls_new(const struct identity *identity, const char *dialled_host);
void tls_free(struct tls *tls);
/* A client calls it before the handshake. */
void tls_set_purpose(struct tls *tls, enum purpose purpose);
enum purpose tls_purpose(const struct tls *tls);

void tls_feed(struct tls *tls, struct bytes received);
/* Appends to a buffer what is to be sent. Any other call may leave some, a failed one too. */
void tls_take_output(struct tls *tls, uint8_t **buffer);

enum tls_status tls_handshake(struct tls *tls, struct error *error);
/* NULL until the handshake is done, and for a peer that has come to enrol. */
const struct subject *tls_peer(const struct tls *tls);
/* NULL too if no issuer stands between the peer and the CA. */
const struct subject *tls_peer_issuer(const struct tls *tls);
EVP_PKEY *tls_peer_key(const struct tls *tls);

/* `*size` is the room at first, and what was read after TLS_DONE. */
enum tls_status tls_read(struct tls *tls, uint8_t *data, size_t *size, struct error *error);
/* Encrypts the bytes and appends them to a buffer. */
bool tls_write(struct tls *tls, struct bytes plain, uint8_t **buffer, struct error *error);
void tls_end(struct tls *tls);
