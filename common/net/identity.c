#include "common/net/identity.h"

#include <openssl/ssl.h>
#include <openssl/x509v3.h>
#include <string.h>
#include <sys/stat.h>

#include "common/base/file.h"
#include "common/base/text.h"
#include "common/net/tls.h"

static bool check_role(const struct subject *subject, unsigned roles, struct error *error)
{
    if (roles & ROLE_BIT(subject->role))
        return true;
    SCOPED(scoped_free) char *wanted = NULL;
    for (enum role role = 0; role < ROLE_COUNT; role++)
        if (roles & ROLE_BIT(role))
            text_join(&wanted, " or ", "%s", role_names[role]);
    return FAIL(error,
                "this is the identity of %s %s, but the role %s is needed here; make one with "
                "'kvmfleet pki issue'",
                role_names[subject->role], subject->name, wanted);
}

static bool is_authority(const struct bundle *bundle, X509 *certificate)
{
    if (!X509_check_ca(certificate) || certificate_has_role(certificate, ROLE_ISSUER))
        return false;
    if (X509_self_signed(certificate, 0) == 1)
        return true;
    for (int index = 0; index < sk_X509_num(bundle->all); index++)
        if (X509_check_issued(sk_X509_value(bundle->all, index), certificate) == X509_V_OK)
            return false;
    return true;
}

static bool trust(struct identity *identity, const struct bundle *bundle, struct error *error)
{
    identity->authorities = sk_X509_new_null();
    for (int index = 0; index < sk_X509_num(bundle->all); index++) {
        X509 *certificate = sk_X509_value(bundle->all, index);
        if (is_authority(bundle, certificate) &&
            (!X509_add_cert(identity->authorities, certificate, X509_ADD_FLAG_UP_REF) ||
             !X509_STORE_add_cert(SSL_CTX_get_cert_store(identity->tls), certificate)))
            return FAIL_OPENSSL(error, "cannot use a CA certificate");
    }
    return sk_X509_num(identity->authorities) ||
           FAIL(error, "the CA's certificate is missing; copy the whole file that 'kvmfleet pki "
                       "issue' wrote, or name the CA's file with --identity-ca");
}

/* A fault that every peer would refuse is better named here, with the file. */
static bool find_chain(struct identity *identity, const struct bundle *bundle,
                       const struct bundle *authorities, struct error *error)
{
    STACK_OF(X509) *known = sk_X509_dup(bundle->all);
    X509_add_certs(known, authorities->all, X509_ADD_FLAG_NO_DUP);
    X509_STORE_CTX *check = X509_STORE_CTX_new();
    X509_STORE_CTX_init(check, SSL_CTX_get_cert_store(identity->tls), bundle->certificate, known);
    if (X509_verify_cert(check) == 1) {
        identity->chain = X509_STORE_CTX_get1_chain(check);
    } else {
        certificate_explain(X509_STORE_CTX_get_current_cert(check), X509_STORE_CTX_get_error(check),
                            error);
        error_set(error, "the %scertificate %s",
                  X509_STORE_CTX_get_error_depth(check) ? "CA's " : "", error->message);
    }
    X509_STORE_CTX_free(check);
    sk_X509_free(known);
    struct subject issuer;
    return identity->chain &&
           subject_read_chain(identity->chain, &identity->subject, &issuer, error);
}

/* The CA's own certificate goes along, for a host that knows only its fingerprint. */
static bool present(struct identity *identity, EVP_PKEY *key, struct error *error)
{
    identity->key = EVP_PKEY_up_ref(key) ? key : NULL;
    bool done = SSL_CTX_use_certificate(identity->tls, sk_X509_value(identity->chain, 0)) &&
                SSL_CTX_use_PrivateKey(identity->tls, key);
    for (int index = 1; done && index < sk_X509_num(identity->chain); index++)
        done = SSL_CTX_add1_chain_cert(identity->tls, sk_X509_value(identity->chain, index));
    return done || FAIL_OPENSSL(error, "cannot set up TLS");
}

struct identity *identity_assemble(const struct bundle *bundle, const struct bundle *authorities,
                                   unsigned roles, struct error *error)
{
    if (!bundle->certificate) {
        error_set(error, "no certificate belongs to the key");
        return NULL;
    }
    struct identity *identity = NEW(struct identity);
    identity->tls = tls_context_new(error);
    if (identity->tls && subject_read(bundle->certificate, &identity->subject, error) &&
        check_role(&identity->subject, roles, error) && trust(identity, authorities, error) &&
        find_chain(identity, bundle, authorities, error) && present(identity, bundle->key, error))
        return identity;
    identity_close(identity);
    return NULL;
}

static bool read_own(struct bundle *bundle, const struct identity_files *files, struct error *error)
{
    if (!files->key)
        return bundle_read(bundle, files->path, error);
    if (!bundle_add_file(bundle, files->key, error))
        return false;
    if (!bundle->key)
        return FAIL(error, "%s holds no private key in PEM form", files->key);
    return bundle_add_file(bundle, files->path, error) &&
           (bundle->certificate ||
            FAIL(error, "%s holds no certificate for the key in %s", files->path, files->key));
}

struct identity *identity_open(const struct identity_files *files, unsigned roles,
                               struct error *error)
{
    SCOPED(bundle_clear) struct bundle own = {0};
    SCOPED(bundle_clear) struct bundle authorities = {0};
    if (!read_own(&own, files, error) ||
        (files->authorities && !bundle_add_file(&authorities, files->authorities, error))) {
        error_add_context(error, "identity");
        return NULL;
    }
    struct identity *identity =
        identity_assemble(&own, files->authorities ? &authorities : &own, roles, error);
    if (!identity && files->authorities)
        error_add_context(error, "%s, with the CA in %s", files->path, files->authorities);
    else if (!identity)
        error_add_context(error, "%s", files->path);
    return identity;
}

static int verify_by_pin(X509_STORE_CTX *check, void *context)
{
    const struct identity *identity = context;
    STACK_OF(X509) *shown = X509_STORE_CTX_get0_untrusted(check);
    for (int index = 1; index < sk_X509_num(shown); index++) {
        struct fingerprint key = certificate_fingerprint(sk_X509_value(shown, index));
        if (memcmp(&key, &identity->pin, sizeof key) == 0)
            X509_STORE_add_cert(X509_STORE_CTX_get0_store(check), sk_X509_value(shown, index));
    }
    return X509_verify_cert(check) == 1;
}

struct identity *identity_pinned(const struct fingerprint *authority, struct error *error)
{
    SSL_CTX *tls = tls_context_new(error);
    if (!tls)
        return NULL;
    struct identity *identity = NEW(struct identity);
    *identity = (struct identity){.tls = tls, .pin = *authority};
    SSL_CTX_set_cert_verify_callback(tls, verify_by_pin, identity);
    return identity;
}

struct identity *identity_copy(const struct identity *identity)
{
    if (!identity)
        return NULL;
    struct identity *copy = NEW(struct identity);
    *copy = *identity;
    SSL_CTX_up_ref(copy->tls);
    EVP_PKEY_up_ref(copy->key);
    copy->chain = X509_chain_up_ref(identity->chain);
    copy->authorities = X509_chain_up_ref(identity->authorities);
    return copy;
}

void identity_close(struct identity *identity)
{
    if (!identity)
        return;
    SSL_CTX_free(identity->tls);
    EVP_PKEY_free(identity->key);
    sk_X509_pop_free(identity->chain, X509_free);
    sk_X509_pop_free(identity->authorities, X509_free);
    free(identity);
}

void scoped_identity(struct identity **identity)
{
    identity_close(*identity);
}

bool identity_save(const struct identity *identity, const char *path, struct error *error)
{
    SCOPED(scoped_array) uint8_t *text = NULL;
    pem_append_key(&text, identity->key);
    for (int index = 0; index < sk_X509_num(identity->chain) - 1; index++)
        pem_append_certificate(&text, sk_X509_value(identity->chain, index));
    pem_append_all(&text, identity->authorities);
    return file_publish(path, buffer_bytes(text), 0600, true, error);
}

bool identity_check_replaceable(const char *path, bool force, struct error *error)
{
    struct stat status;
    if (lstat(path, &status) != 0)
        return true;
    SCOPED(bundle_clear) struct bundle old = {0};
    struct subject subject;
    if (!S_ISREG(status.st_mode) || !bundle_read(&old, path, error) ||
        !subject_read(old.certificate, &subject, error))
        return S_ISREG(status.st_mode) && error->code
                   ? false
                   : FAIL(error,
                          "%s exists and is not an identity file, so it is left alone; remove it, "
                          "or choose another file",
                          path);
    return force || FAIL(error, "%s already holds the identity of %s %s; add --force to replace it",
                         path, role_names[subject.role], subject.name);
}
