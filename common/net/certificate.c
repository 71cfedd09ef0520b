#include "common/net/certificate.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/text.h"
#include "common/net/subject.h"

enum { LIMIT_PEM_BYTES = 1 << 20 };

#define REMEDY "; copy the whole file that 'kvmfleet pki issue' wrote"

void bundle_add_text(struct bundle *bundle, const char *text)
{
    /* With a passphrase given, OpenSSL does not ask the terminal for one. */
    BIO *input = BIO_new_mem_buf(text, -1);
    if (!bundle->key)
        bundle->key = PEM_read_bio_PrivateKey(input, NULL, NULL, "");
    BIO_reset(input);
    if (!bundle->all)
        bundle->all = sk_X509_new_null();
    for (X509 *next; (next = PEM_read_bio_X509(input, NULL, NULL, ""));) {
        sk_X509_push(bundle->all, next);
        if (bundle->key && !bundle->certificate && X509_check_private_key(next, bundle->key))
            bundle->certificate = next;
    }
    BIO_free(input);
    ERR_clear_error();
}

bool bundle_add_file(struct bundle *bundle, const char *path, struct error *error)
{
    SCOPED(scoped_array) uint8_t *text = NULL;
    if (!file_read(path, LIMIT_PEM_BYTES, &text, error))
        return false;
    bundle_add_text(bundle, (char *)text);
    bool encrypted = strstr((char *)text, "ENCRYPTED");
    OPENSSL_cleanse(text, arrlenu(text));
    return bundle->key || !encrypted ||
           FAIL(error, "the key in %s needs a passphrase; remove it with 'openssl pkey'", path);
}

bool bundle_read(struct bundle *bundle, const char *path, struct error *error)
{
    if (!bundle_add_file(bundle, path, error))
        return false;
    if (!bundle->key)
        return FAIL(error, "%s holds no private key" REMEDY ", or give --identity-key", path);
    if (!bundle->certificate)
        return FAIL(error, "%s holds no certificate for its key" REMEDY, path);
    return true;
}

void bundle_clear(struct bundle *bundle)
{
    EVP_PKEY_free(bundle->key);
    sk_X509_pop_free(bundle->all, X509_free);
    *bundle = (struct bundle){0};
}

/* Writing to memory fails only for want of it. */
static void append_written(uint8_t **buffer, BIO *text, bool written)
{
    if (!written)
        abort();
    char *data;
    size_t size = BIO_get_mem_data(text, &data);
    buffer_append(buffer, data, size);
    BIO_free(text);
}

void pem_append_key(uint8_t **buffer, const EVP_PKEY *key)
{
    BIO *text = BIO_new(BIO_s_mem());
    append_written(buffer, text, PEM_write_bio_PrivateKey(text, key, NULL, NULL, 0, NULL, NULL));
}

void pem_append_certificate(uint8_t **buffer, const X509 *certificate)
{
    BIO *text = BIO_new(BIO_s_mem());
    append_written(buffer, text, PEM_write_bio_X509(text, certificate));
}

void pem_append_all(uint8_t **buffer, const STACK_OF(X509) * certificates)
{
    for (int index = 0; index < sk_X509_num(certificates); index++)
        pem_append_certificate(buffer, sk_X509_value(certificates, index));
}

char *fingerprint_id(const struct fingerprint *fingerprint)
{
    char *id = NULL;
    for (size_t index = 0; index < FINGERPRINT_ID_BYTES; index++)
        text_append(&id, "%02x", fingerprint->bytes[index]);
    return id;
}

struct fingerprint certificate_fingerprint(const X509 *certificate)
{
    struct fingerprint fingerprint = {0};
    X509_pubkey_digest(certificate, EVP_sha256(), fingerprint.bytes, NULL);
    return fingerprint;
}

int64_t certificate_expiry_ns(const X509 *certificate)
{
    struct tm expiry = {0};
    ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &expiry);
    int64_t seconds = timegm(&expiry);
    return MAX(0, MIN(seconds, INT64_MAX / NS_PER_SECOND)) * NS_PER_SECOND;
}

static void explain_time(const char *fault, const ASN1_TIME *moment, const char *remedy,
                         struct error *error)
{
    struct tm parts = {0};
    char date[32];
    ASN1_TIME_to_tm(moment, &parts);
    strftime(date, sizeof date, "%F %R UTC", &parts);
    error_set(error, "%s %s; %s", fault, date, remedy);
}

void certificate_explain(const X509 *certificate, int code, struct error *error)
{
    switch (code) {
    case X509_V_ERR_CERT_HAS_EXPIRED:
        explain_time("expired on", X509_get0_notAfter(certificate),
                     certificate_has_role(certificate, ROLE_AGENT)
                         ? "correct this machine's clock or, if it is right, " REMEDY_ENROL_AGAIN
                         : "make a new one with 'kvmfleet pki', or correct this machine's clock",
                     error);
        break;
    case X509_V_ERR_CERT_NOT_YET_VALID:
        explain_time("is not valid before", X509_get0_notBefore(certificate),
                     "check this machine's clock", error);
        break;
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT:
    case X509_V_ERR_UNABLE_TO_GET_ISSUER_CERT_LOCALLY:
    case X509_V_ERR_UNABLE_TO_VERIFY_LEAF_SIGNATURE:
    case X509_V_ERR_DEPTH_ZERO_SELF_SIGNED_CERT:
    case X509_V_ERR_SELF_SIGNED_CERT_IN_CHAIN:
    case X509_V_ERR_CERT_SIGNATURE_FAILURE:
        error_set(error, "comes from another CA; issue all identities from one directory made by "
                         "'kvmfleet pki init'");
        break;
    case X509_V_ERR_PERMITTED_VIOLATION:
        error_set(error, "comes from a CA that may not sign it; an issuer may sign only agents");
        break;
    default:
        error_set(error, "is not acceptable: %s", X509_verify_cert_error_string(code));
    }
}

void error_set_openssl(struct error *error, const char *failed)
{
    const char *cause = ERR_reason_error_string(ERR_peek_error());
    error_set(error, "%s: %s", failed, cause ? cause : "OpenSSL gives no reason");
    ERR_clear_error();
}
