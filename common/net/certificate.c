#include "common/net/certificate.h"

#include <openssl/err.h>
#include <openssl/pem.h>
#include <string.h>
#include <time.h>

#include "common/base/file.h"

enum { LIMIT_PEM_BYTES = 1 << 20 };

#define REMEDY "; copy the whole file that 'kvmfleet pki issue' wrote"

static void parse(struct bundle *bundle, struct bytes text)
{
    /* With a passphrase given, OpenSSL does not ask the terminal for one. */
    BIO *input = BIO_new_mem_buf(text.data, (int)text.size);
    bundle->key = PEM_read_bio_PrivateKey(input, NULL, NULL, "");
    BIO_free(input);

    input = BIO_new_mem_buf(text.data, (int)text.size);
    bundle->all = sk_X509_new_null();
    for (X509 *next; (next = PEM_read_bio_X509(input, NULL, NULL, ""));) {
        sk_X509_push(bundle->all, next);
        if (bundle->key && !bundle->certificate && X509_check_private_key(next, bundle->key))
            bundle->certificate = next;
    }
    BIO_free(input);
    ERR_clear_error();
}

bool bundle_read(struct bundle *bundle, const char *path, struct error *error)
{
    SCOPED(scoped_array) uint8_t *text = NULL;
    if (!file_read(path, LIMIT_PEM_BYTES, &text, error))
        return false;
    parse(bundle, buffer_bytes(text));
    bool encrypted = strstr((char *)text, "ENCRYPTED");
    OPENSSL_cleanse(text, arrlenu(text));

    if (!bundle->key && encrypted)
        return FAIL(error, "the key in %s needs a passphrase; remove it with 'openssl pkey'", path);
    if (!bundle->key)
        return FAIL(error, "%s holds no private key" REMEDY, path);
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
                     "make a new one with 'kvmfleet pki', or correct this machine's clock", error);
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
