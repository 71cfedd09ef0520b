#include "common/net/identity.h"

#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/net/certificate.h"

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

const char *const role_names[ROLE_COUNT] = {
    [ROLE_AGGREGATOR] = "aggregator",
    [ROLE_AGENT] = "agent",
    [ROLE_READER] = "reader",
    [ROLE_OPERATOR] = "operator",
};

enum role role_find(const char *name)
{
    enum role role = 0;
    while (role < ROLE_COUNT && strcmp(name, role_names[role]) != 0)
        role++;
    return role;
}

bool subject_check_name(const char *name, struct error *error)
{
    if (strspn(name, ALPHANUMERIC) && !name[strspn(name, ALPHANUMERIC "._-@:")] &&
        strlen(name) <= LIMIT_NAME_BYTES)
        return true;
    return FAIL_WRONG_CALL(error,
                           "'%s' is not a valid name: use up to %d letters, digits and . _ - @ : "
                           "and begin with a letter or a digit",
                           name, LIMIT_NAME_BYTES);
}

/* Returns a copy of a field that occurs exactly once and is plain text, or NULL. */
static char *subject_field(const X509 *certificate, int field)
{
    const X509_NAME *subject = X509_get_subject_name(certificate);
    int index = X509_NAME_get_index_by_NID(subject, field, -1);
    if (index < 0 || X509_NAME_get_index_by_NID(subject, field, index) >= 0)
        return NULL;
    unsigned char *text = NULL;
    int length =
        ASN1_STRING_to_UTF8(&text, X509_NAME_ENTRY_get_data(X509_NAME_get_entry(subject, index)));
    char *copy =
        length >= 0 && strlen((char *)text) == (size_t)length ? text_copy((char *)text) : NULL;
    OPENSSL_free(text);
    return copy;
}

bool subject_read(const X509 *certificate, struct subject *subject, struct error *error)
{
    SCOPED(scoped_free) char *role = subject_field(certificate, NID_organizationalUnitName);
    SCOPED(scoped_free) char *name = subject_field(certificate, NID_commonName);
    subject->role = role ? role_find(role) : ROLE_COUNT;
    if (subject->role == ROLE_COUNT || !name || !subject_check_name(name, error))
        return FAIL(error, "the certificate does not give one role (OU) and one valid name (CN); "
                           "make an identity with 'kvmfleet pki issue'");
    snprintf(subject->name, sizeof subject->name, "%s", name);

    struct tm expiry = {0};
    ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &expiry);
    int64_t seconds = timegm(&expiry);
    subject->expires_ns = MAX(0, MIN(seconds, INT64_MAX / NS_PER_SECOND)) * NS_PER_SECOND;
    return true;
}

static bool check_role(const struct subject *subject, unsigned roles, struct error *error)
{
    if (roles & ROLE_BIT(subject->role))
        return true;
    SCOPED(scoped_free) char *wanted = NULL;
    for (enum role role = 0; role < ROLE_COUNT; role++)
        if (roles & ROLE_BIT(role))
            text_append(&wanted, "%s%s", wanted ? " or " : "", role_names[role]);
    return FAIL(error,
                "this is the identity of %s %s, but the role %s is needed here; make one with "
                "'kvmfleet pki issue'",
                role_names[subject->role], subject->name, wanted);
}

/* Self-signed certificates are trusted. The others are sent along, to lead the peer to them. */
static bool add_authorities(SSL_CTX *tls, const struct bundle *bundle, struct error *error)
{
    bool trusted = false;
    for (int index = 0; index < sk_X509_num(bundle->all); index++) {
        X509 *certificate = sk_X509_value(bundle->all, index);
        if (certificate == bundle->certificate)
            continue;
        bool root = X509_self_signed(certificate, 0) == 1;
        if (root ? !X509_STORE_add_cert(SSL_CTX_get_cert_store(tls), certificate)
                 : !SSL_CTX_add1_chain_cert(tls, certificate))
            return FAIL_OPENSSL(error, "cannot use a CA certificate");
        trusted |= root;
    }
    return trusted || FAIL(error, "the CA's certificate is missing; copy the whole file that "
                                  "'kvmfleet pki issue' wrote");
}

/* A fault that every peer would refuse is better named here, with the file. */
static bool check_chain(SSL_CTX *tls, const struct bundle *bundle, struct error *error)
{
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    X509_STORE_CTX_init(check, SSL_CTX_get_cert_store(tls), bundle->certificate, bundle->all);
    bool valid = X509_verify_cert(check) == 1;
    if (!valid) {
        certificate_explain(X509_STORE_CTX_get_current_cert(check), X509_STORE_CTX_get_error(check),
                            error);
        error_set(error, "the %scertificate %s",
                  X509_STORE_CTX_get_error_depth(check) ? "CA's " : "", error->message);
    }
    X509_STORE_CTX_free(check);
    return valid;
}

static bool configure(struct identity *identity, const struct bundle *bundle, struct error *error)
{
    SSL_CTX *tls = identity->tls = SSL_CTX_new(TLS_method());
    if (!tls || !SSL_CTX_set_min_proto_version(tls, TLS1_3_VERSION) ||
        !SSL_CTX_use_certificate(tls, bundle->certificate) ||
        !SSL_CTX_use_PrivateKey(tls, bundle->key))
        return FAIL_OPENSSL(error, "cannot set up TLS");
    /* Without resumption, every connection shows a certificate that is valid at that time. */
    SSL_CTX_set_num_tickets(tls, 0);
    SSL_CTX_set_session_cache_mode(tls, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_mode(tls, SSL_MODE_RELEASE_BUFFERS | SSL_MODE_NO_AUTO_CHAIN);
    SSL_CTX_set_verify(tls, SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT, NULL);
    return add_authorities(tls, bundle, error) && check_chain(tls, bundle, error);
}

struct identity *identity_open(const char *path, unsigned roles, struct error *error)
{
    SCOPED(bundle_clear) struct bundle bundle = {0};
    if (!bundle_read(&bundle, path, error)) {
        error_add_context(error, "identity");
        return NULL;
    }
    struct identity *identity = NEW(struct identity);
    if (subject_read(bundle.certificate, &identity->subject, error) &&
        check_role(&identity->subject, roles, error) && configure(identity, &bundle, error))
        return identity;
    error_add_context(error, "%s", path);
    identity_close(identity);
    return NULL;
}

void identity_close(struct identity *identity)
{
    if (identity)
        SSL_CTX_free(identity->tls);
    free(identity);
}
