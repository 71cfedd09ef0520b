#include "aggregator/pki/authority.h"

#include <arpa/inet.h>
#include <openssl/conf.h>
#include <openssl/x509v3.h>
#include <string.h>

#include "common/base/clock.h"
#include "common/base/memory.h"
#include "common/base/text.h"
#include "common/net/address.h"

enum {
    DAY_SECONDS = 86400,
    AUTHORITY_DAYS = 20 * 365,
    BACKDATE_DAYS = 2, /* for a host whose clock is behind */
    SERIAL_BITS = 127,
};

struct extension {
    int number;
    const char *value; /* in the syntax of x509v3_config(5); NULL leaves it out */
};

static bool add_field(X509_NAME *subject, const char *field, const char *value)
{
    return X509_NAME_add_entry_by_txt(subject, field, MBSTRING_UTF8, (const uint8_t *)value, -1, -1,
                                      0);
}

/* An issuer's constraint refers to this section. Stock TLS libraries enforce it too. */
static const char sections[] = "[agents]\nO = kvmfleet\nOU = agent\n";

static bool draft(X509 *certificate, EVP_PKEY *key, const char *unit, const char *name,
                  uint64_t seconds)
{
    if (!certificate || !key)
        return false;
    X509_NAME *subject = X509_get_subject_name(certificate);
    BIGNUM *serial = BN_new();
    bool done = serial && BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
                BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) &&
                X509_set_version(certificate, X509_VERSION_3) &&
                X509_set_pubkey(certificate, key) && add_field(subject, "O", "kvmfleet") &&
                add_field(subject, "OU", unit) && add_field(subject, "CN", name) &&
                X509_time_adj_ex(X509_getm_notBefore(certificate), -BACKDATE_DAYS, 0, NULL) &&
                X509_time_adj_ex(X509_getm_notAfter(certificate), (int)(seconds / DAY_SECONDS),
                                 (long)(seconds % DAY_SECONDS), NULL);
    BN_free(serial);
    return done;
}

static bool sign(X509 *certificate, const struct bundle *issuer, const struct extension *extensions,
                 size_t count)
{
    const ASN1_TIME *latest = X509_get0_notAfter(issuer->certificate);
    if (ASN1_TIME_compare(X509_get0_notAfter(certificate), latest) > 0 &&
        !X509_set1_notAfter(certificate, latest))
        return false;

    CONF *known = NCONF_new(NULL);
    BIO *text = BIO_new_mem_buf(sections, -1);
    bool done = known && text && NCONF_load_bio(known, text, NULL) > 0;
    BIO_free(text);
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer->certificate, certificate, NULL, NULL, 0);
    X509V3_set_nconf(&context, known);
    for (const struct extension *next = extensions; done && next < extensions + count; next++) {
        if (!next->value)
            continue;
        X509_EXTENSION *made = X509V3_EXT_nconf_nid(known, &context, next->number, next->value);
        done = made && X509_add_ext(certificate, made, -1);
        X509_EXTENSION_free(made);
    }
    NCONF_free(known);
    /* With no digest named, each kind of key takes its usual one. */
    return done && X509_set_issuer_name(certificate, X509_get_subject_name(issuer->certificate)) &&
           X509_sign(certificate, issuer->key, NULL);
}

bool authority_create(uint8_t **secret, uint8_t **public, struct error *error)
{
    static const struct extension extensions[] = {
        {NID_basic_constraints, "critical,CA:TRUE"},
        {NID_key_usage, "critical,keyCertSign,cRLSign"},
        {NID_subject_key_identifier, "hash"},
    };
    /* Distinct names let people, and OpenSSL's errors, tell two fleets apart. */
    SCOPED(scoped_free) char *name = text_format("kvmfleet CA %08x", arc4random());
    SCOPED(bundle_clear) struct bundle made = {EVP_EC_gen("P-256"), X509_new(), sk_X509_new_null()};
    sk_X509_push(made.all, made.certificate);
    if (!draft(made.certificate, made.key, "authority", name,
               (uint64_t)AUTHORITY_DAYS * DAY_SECONDS) ||
        !sign(made.certificate, &made, extensions, LENGTH(extensions)))
        return FAIL_OPENSSL(error, "cannot make the CA");
    pem_append_key(secret, made.key);
    pem_append_certificate(secret, made.certificate);
    pem_append_certificate(public, made.certificate);
    return true;
}

/* The address parser admits no character that has a meaning in an extension's syntax. */
static bool append_alternative(char **list, const char *name, struct error *error)
{
    bool wildcard = strncmp(name, "*.", 2) == 0;
    const char *host = wildcard ? name + 2 : name;
    struct address address;
    if (!address_parse(host, &address, error) || strcmp(address.host, host) != 0)
        return FAIL_WRONG_CALL(error,
                               "'%s' is not a host name or an IP address; give it without "
                               "a port or brackets",
                               name);
    struct in6_addr number;
    bool numeric = inet_pton(AF_INET, name, &number) || inet_pton(AF_INET6, name, &number);
    text_join(list, ",", "%s:%s", numeric ? "IP" : "DNS", name);
    return true;
}

static bool list_alternatives(const struct identity_request *request, char **list,
                              struct error *error)
{
    const char *usual[] = {request->name, "localhost", "127.0.0.1", "::1"};
    for (size_t index = 0; request->role == ROLE_AGGREGATOR && index < LENGTH(usual); index++)
        if (!append_alternative(list, usual[index], error))
            return false;
    array_each(name, request->alternative_names)
        if (!append_alternative(list, *name, error))
            return FAIL_CONTEXT(error, "--san");
    return true;
}

static bool check_authority(X509 *certificate, struct error *error)
{
    if (!X509_check_ca(certificate))
        return FAIL(error, "the signing certificate is not that of a CA");
    if (X509_cmp_current_time(X509_get0_notAfter(certificate)) > 0)
        return true;
    certificate_explain(certificate, X509_V_ERR_CERT_HAS_EXPIRED, error);
    return FAIL(error, "the CA's certificate %s", error->message);
}

X509 *authority_certify(const struct bundle *authority, const struct identity_request *request,
                        EVP_PKEY *key, struct error *error)
{
    SCOPED(scoped_free) char *alternatives = NULL;
    if (!subject_check_name(request->name, error) ||
        (request->scope && !subject_check_scope(request->scope, error)) ||
        !list_alternatives(request, &alternatives, error) ||
        !check_authority(authority->certificate, error))
        return NULL;

    bool signs = request->role == ROLE_ISSUER;
    const struct extension extensions[] = {
        {NID_basic_constraints, signs ? "critical,CA:TRUE,pathlen:0" : "critical,CA:FALSE"},
        {NID_key_usage, signs ? "critical,keyCertSign" : "critical,digitalSignature"},
        {NID_ext_key_usage, request->role == ROLE_AGGREGATOR ? "serverAuth" : "clientAuth"},
        {NID_name_constraints, signs ? "critical,permitted;dirName:agents" : NULL},
        {NID_subject_key_identifier, "hash"},
        {NID_authority_key_identifier, "keyid"},
        {NID_subject_alt_name, alternatives},
    };
    X509 *certificate = X509_new();
    const char *unit = request->scope ? UNIT_OF_SCOPED_READER : role_names[request->role];
    if (draft(certificate, key, unit, request->name, request->lifetime_ns / NS_PER_SECOND) &&
        (!request->scope ||
         add_field(X509_get_subject_name(certificate), "description", request->scope)) &&
        sign(certificate, authority, extensions, LENGTH(extensions)))
        return certificate;
    error_set_openssl(error, "cannot make the certificate");
    X509_free(certificate);
    return NULL;
}

bool authority_issue(const struct bundle *authority, const struct identity_request *request,
                     uint8_t **identity, struct error *error)
{
    SCOPED(bundle_clear) struct bundle made = {.key = EVP_EC_gen("P-256")};
    X509 *certificate = authority_certify(authority, request, made.key, error);
    if (!certificate)
        return false;
    pem_append_key(identity, made.key);
    pem_append_certificate(identity, certificate);
    pem_append_all(identity, authority->all);
    X509_free(certificate);
    return true;
}
