/* Who a program is: one PEM file that holds its key, its certificate and the fleet's CA, in any
 * order. A certificate's subject gives the role (OU) and the name (CN). */
#pragma once

#include <openssl/types.h>
#include <stdint.h>

#include "common/base/error.h"

enum role { ROLE_AGGREGATOR, ROLE_AGENT, ROLE_READER, ROLE_OPERATOR, ROLE_COUNT };
#define ROLE_BIT(role) (1U << (role))

extern const char *const role_names[ROLE_COUNT];
/* Returns ROLE_COUNT for an unknown name. */
enum role role_find(const char *name);

enum { LIMIT_NAME_BYTES = 64 }; /* X.509's bound on a common name */

/* What a certificate says of its holder. */
struct subject {
    enum role role;
    char name[LIMIT_NAME_BYTES + 1]; /* has passed subject_check_name() */
    int64_t expires_ns;
};

/* A name is letters, digits and ". _ - @ :", and begins with a letter or a digit. */
bool subject_check_name(const char *name, struct error *error);
bool subject_read(const X509 *certificate, struct subject *subject, struct error *error);

struct identity {
    struct subject subject;
    SSL_CTX *tls; /* TLS 1.3 only, and the peer must show a certificate of the same CA */
};

/* Fails on a file that is missing, partial, expired, or of a role outside `roles`, which is a
 * union of ROLE_BIT()s. Links that were made with an identity may outlive it. */
struct identity *identity_open(const char *path, unsigned roles, struct error *error);
void identity_close(struct identity *identity);
