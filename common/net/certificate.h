/* PEM files and X.509 certificates, as far as both using and issuing them needs. */
#pragma once

#include <openssl/x509.h>

#include "common/base/error.h"
#include "common/base/memory.h"

/* What PEM text holds. It starts as zeros. */
struct bundle {
    EVP_PKEY *key;
    X509 *certificate; /* the one that belongs to the key; also in `all` */
    STACK_OF(X509) * all;
};

/* Each adds the certificates and, unless the bundle has one, the key. */
void bundle_add_text(struct bundle *bundle, const char *text);
bool bundle_add_file(struct bundle *bundle, const char *path, struct error *error);
/* Fails unless the file holds a key and its certificate. Clear the bundle either way. */
bool bundle_read(struct bundle *bundle, const char *path, struct error *error);
void bundle_clear(struct bundle *bundle);

/* Each appends PEM text to a buffer. */
void pem_append_key(uint8_t **buffer, const EVP_PKEY *key);
void pem_append_certificate(uint8_t **buffer, const X509 *certificate);
void pem_append_all(uint8_t **buffer, const STACK_OF(X509) * certificates);

/* A SHA-256. */
struct fingerprint {
    uint8_t bytes[32];
};

enum { FINGERPRINT_ID_BYTES = 6 };
/* The first bytes in hex, by which people know a key or a token. The caller frees it. */
char *fingerprint_id(const struct fingerprint *fingerprint);

/* Of the public key alone, so it outlasts a renewal. */
struct fingerprint certificate_fingerprint(const X509 *certificate);
int64_t certificate_expiry_ns(const X509 *certificate);

/* For the operator of an agent whose certificate is of no more use. */
#define REMEDY_ENROL_AGAIN                                                                         \
    "make a token with 'kvmfleet pki token --replace HOST', run 'kvmfleet-agent enroll --force' "  \
    "with it on the host, and restart its agent"

/* Puts the reason for an X509_V_ERR_ code into words that follow "the certificate". */
void certificate_explain(const X509 *certificate, int code, struct error *error);

/* Takes OpenSSL's oldest queued error as the cause, and empties the queue. */
void error_set_openssl(struct error *error, const char *failed);
#define FAIL_OPENSSL(...) (error_set_openssl(__VA_ARGS__), false)
