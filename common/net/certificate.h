/* PEM files and X.509 certificates, as far as both using and issuing them needs. */
#pragma once

#include <openssl/x509.h>

#include "common/base/error.h"

/* What a PEM file holds. It starts as zeros. */
struct bundle {
    EVP_PKEY *key;
    X509 *certificate; /* the one that belongs to the key; also in `all` */
    STACK_OF(X509) * all;
};

/* Fails unless the file holds a key and its certificate. Clear the bundle either way. */
bool bundle_read(struct bundle *bundle, const char *path, struct error *error);
void bundle_clear(struct bundle *bundle);

/* Puts the reason for an X509_V_ERR_ code into words that follow "the certificate". */
void certificate_explain(const X509 *certificate, int code, struct error *error);

/* Takes OpenSSL's oldest queued error as the cause, and empties the queue. */
void error_set_openssl(struct error *error, const char *failed);
#define FAIL_OPENSSL(...) (error_set_openssl(__VA_ARGS__), false)
