/* Tokens, and the certificates that the issuer signs for them and for renewals. */
#include <openssl/err.h>
#include <openssl/rand.h>
#include <string.h>
#include <strings.h>

#include "aggregator/pki/authority.h"
#include "aggregator/pki/registrar_parts.h"
#include "common/base/clock.h"
#include "common/base/message_literal.h"
#include "common/model/message.h"
#include "common/net/token.h"

#define LIMIT_TOKEN_NS (365 * NS_PER_DAY)
/* For so long, whoever tries an expired token is told that it has expired. */
#define REMEMBERED_NS (30 * NS_PER_DAY)

#define REMEDY "; make a new one with 'kvmfleet pki token'"

static bool check_issuer(const struct registrar *registrar, int64_t now_ns, struct error *error)
{
    if (!registrar->issuer)
        return FAIL(error, "it has no issuer, so it cannot enrol hosts; make one with 'kvmfleet "
                           "pki issue DIR issuer NAME -o FILE', and set its key 'issuer'");
    const struct subject *issuer = &registrar->issuer->subject;
    bool has_expired = issuer->expires_ns <= now_ns;
    return (!has_expired && registrar_state(registrar->registry, issuer) == KEY_VALID) ||
           FAIL(error, "its issuer %s is %s; give it a new one of another name, and reload it",
                issuer->name, has_expired ? "expired" : "revoked");
}

static bool check_order(struct registry *registry, const Wire__TokenOrder *order,
                        struct error *error)
{
    if (!order->uses || !order->lifetime_ns || order->lifetime_ns > LIMIT_TOKEN_NS)
        return FAIL(error, "a token has at least one use, and lasts from 1s to 365d");
    if (!*order->replaces)
        return true;
    if (order->uses > 1)
        return FAIL(error, "a token that replaces a host has one use");
    struct enrolled_host host;
    if (!subject_check_name(order->replaces, error))
        return false;
    if (!registrar_find_host(registry, order->replaces, &host))
        return FAIL(error,
                    "no host '%s' is enrolled, so a token without --replace can take that "
                    "name; see 'kvmfleet hosts'",
                    order->replaces);
    return strcmp(host.name, order->replaces) == 0 ||
           FAIL(error, "no host '%s' is enrolled; did you mean '%s'?", order->replaces, host.name);
}

bool tokens_make(struct registrar *registrar, const struct subject *maker,
                 const Wire__TokenOrder *order, int64_t now_ns, Wire__RegistryReply *reply,
                 struct error *error)
{
    if (!check_issuer(registrar, now_ns, error) || !check_order(registrar->registry, order, error))
        return false;
    const STACK_OF(X509) *chain = registrar->aggregator->chain;
    struct token token = {
        .authority = certificate_fingerprint(sk_X509_value(chain, sk_X509_num(chain) - 1))};
    if (RAND_priv_bytes(token.secret, sizeof token.secret) != 1)
        return FAIL_OPENSSL(error, "cannot make a secret");
    struct token_entry entry = {.fingerprint = token_fingerprint(&token),
                                .expires_ns = now_ns + (int64_t)order->lifetime_ns,
                                .uses_left = order->uses,
                                .maker = *maker};
    snprintf(entry.replaces, sizeof entry.replaces, "%s", order->replaces);
    registry_drop_tokens(registrar->registry, now_ns - REMEMBERED_NS);
    registry_put_token(registrar->registry, &entry);
    reply->token = token_format(&token);
    reply->token_id = fingerprint_id(&entry.fingerprint);
    reply->expires_ns = entry.expires_ns;
    return true;
}

bool tokens_revoke(struct registry *registry, const char *id, struct error *error)
{
    SCOPED(scoped_array) struct token_entry *tokens = registry_tokens(registry, NULL);
    array_each(token, tokens) {
        SCOPED(scoped_free) char *own = fingerprint_id(&token->fingerprint);
        if (strcasecmp(own, id) == 0) {
            token->is_revoked = true;
            registry_put_token(registry, token);
            return true;
        }
    }
    return FAIL(error, "no token has that id; see 'kvmfleet pki list'");
}

/* A token falls with the operator who made it. */
static bool is_revoked(struct registry *registry, const struct token_entry *token)
{
    return token->is_revoked || registrar_state(registry, &token->maker) != KEY_VALID;
}

void tokens_list(struct registry *registry, int64_t now_ns, Wire__RegistryReply *reply)
{
    SCOPED(scoped_array) struct token_entry *tokens = registry_tokens(registry, NULL);
    array_each(token, tokens) {
        if (token->expires_ns <= now_ns || !token->uses_left)
            continue;
        SCOPED(scoped_free) char *id = fingerprint_id(&token->fingerprint);
        enum key_state state = is_revoked(registry, token) ? KEY_REVOKED : KEY_VALID;
        registrar_add_entry(
            reply, MESSAGE(RegistryEntry, registry_entry, .kind = "token", .name = token->replaces,
                           .id = id, .state = (char *)key_state_names[state],
                           .expires_ns = token->expires_ns, .uses_left = token->uses_left,
                           .maker = token->maker.name));
    }
}

bool registrar_is_renewal_due(const struct registrar *registrar, const struct subject *agent,
                              int64_t now_ns)
{
    return registrar->issuer && agent->expires_ns < registrar->issuer->subject.expires_ns &&
           agent->expires_ns - now_ns < (int64_t)(registrar->lifetime_ns / 2);
}

static char *as_text(uint8_t **buffer)
{
    arrput(*buffer, 0);
    return (char *)*buffer;
}

static Wire__Certificates *certify(const struct registrar *registrar, const char *name,
                                   EVP_PKEY *key, struct subject *certified, struct error *error)
{
    const struct identity *issuer = registrar->issuer;
    struct bundle signer = {issuer->key, sk_X509_value(issuer->chain, 0), NULL};
    struct identity_request request = {ROLE_AGENT, name, NULL,
                                       .lifetime_ns = registrar->lifetime_ns};
    X509 *certificate = authority_certify(&signer, &request, key, error);
    if (!certificate)
        return NULL;
    SCOPED(scoped_array) uint8_t *chain = NULL;
    SCOPED(scoped_array) uint8_t *authorities = NULL;
    pem_append_certificate(&chain, certificate);
    pem_append_all(&chain, issuer->chain);
    pem_append_all(&authorities, registrar->aggregator->authorities);
    bool is_read = subject_read(certificate, certified, error);
    X509_free(certificate);
    Wire__Certificates *message = MESSAGE(Certificates, certificates, .chain = as_text(&chain),
                                          .authorities = as_text(&authorities));
    return is_read ? message_copy(message) : NULL;
}

Wire__Certificates *registrar_renew(struct registrar *registrar, const struct subject *agent,
                                    EVP_PKEY *key, int64_t now_ns, struct error *error)
{
    registry_begin(registrar->registry, REGISTRY_READ);
    struct subject renewed;
    return registry_end(registrar->registry, check_issuer(registrar, now_ns, error), error)
               ? certify(registrar, agent->name, key, &renewed, error)
               : NULL;
}

static bool find_token(struct registry *registry, const Wire__Enrolment *request, int64_t now_ns,
                       struct token_entry *entry, struct error *error)
{
    struct token token = {0};
    if (request->secret.len != sizeof token.secret)
        return FAIL(error, "the enrolment has no token");
    memcpy(token.secret, request->secret.data, sizeof token.secret);
    struct fingerprint fingerprint = token_fingerprint(&token);
    SCOPED(scoped_array) struct token_entry *found = registry_tokens(registry, &fingerprint);
    if (!found)
        return FAIL(error, "it does not know this token" REMEDY);
    *entry = *found;
    if (is_revoked(registry, entry))
        return FAIL(error, "the token is revoked" REMEDY);
    SCOPED(scoped_free) char *moment = clock_describe(entry->expires_ns);
    return now_ns < entry->expires_ns || FAIL(error, "the token expired at %s" REMEDY, moment);
}

static const char *choose_name(const struct token_entry *token, const Wire__Enrolment *request,
                               struct error *error)
{
    const char *name = *request->name     ? request->name
                       : *token->replaces ? token->replaces
                                          : request->hostname;
    if (!subject_check_name(name, error))
        error_add_context(error, "give the host a --name");
    else if (*token->replaces && strcmp(name, token->replaces) != 0)
        error_set(error, "the token is for %s alone; leave --name out", token->replaces);
    else if (name == request->hostname && strncmp(name, "localhost", strcspn(name, ".")) == 0 &&
             strcspn(name, ".") == strlen("localhost"))
        error_set(error, "the host calls itself %s; give it a --name", name);
    else
        return name;
    return NULL;
}

/* The signature shows that the peer has the key, and is not borrowing an enrolled host's. */
static EVP_PKEY *proven_key(const Wire__Enrolment *request, struct error *error)
{
    const uint8_t *cursor = request->signing_request.data;
    X509_REQ *parsed =
        cursor ? d2i_X509_REQ(NULL, &cursor, (long)request->signing_request.len) : NULL;
    EVP_PKEY *key = parsed ? X509_REQ_get0_pubkey(parsed) : NULL;
    bool is_proven = key && X509_REQ_verify(parsed, key) == 1 && EVP_PKEY_up_ref(key);
    X509_REQ_free(parsed);
    ERR_clear_error();
    if (!is_proven)
        error_set(error, "the signing request is malformed");
    return is_proven ? key : NULL;
}

/* Only a host whose answer was lost may ask again. Any other known key could turn a spent token
 * into a new certificate, after its own has expired or its issuer was revoked. */
static bool is_repeat(struct registry *registry, const struct subject *subject)
{
    struct key_entry entry;
    return registrar_find_key(registry, subject, &subject->key, &entry) &&
           entry.state == KEY_VALID && entry.is_awaited;
}

static bool claim_name(struct registry *registry, struct token_entry *token,
                       const struct subject *subject, struct error *error)
{
    if (is_repeat(registry, subject))
        return true;
    if (!token->uses_left)
        return FAIL(error, "the token is used up" REMEDY);
    struct enrolled_host host;
    if (*token->replaces)
        registrar_close_name(registry, subject, KEY_REPLACED);
    else if (registrar_find_host(registry, subject->name, &host))
        return FAIL(error,
                    "a host named %s is enrolled already; give this one another --name or, if it "
                    "takes that one's place, use a token from 'kvmfleet pki token --replace %s'",
                    host.name, host.name);
    token->uses_left--;
    registry_put_token(registry, token);
    registrar_let_in(registry, subject, true);
    return true;
}

/* Anybody can ask, and only the holder of a token may make it take the lock for writing. */
static bool has_token(struct registry *registry, const Wire__Enrolment *request, int64_t now_ns,
                      struct error *error)
{
    if (!registry_catch_up(registry, error))
        return false;
    struct token_entry token;
    registry_begin(registry, REGISTRY_READ);
    return registry_end(registry, find_token(registry, request, now_ns, &token, error), error);
}

Wire__Certificates *registrar_enrol(struct registrar *registrar, const Wire__Enrolment *request,
                                    int64_t now_ns, struct subject *enrolled, struct error *error)
{
    struct registry *registry = registrar->registry;
    if (!has_token(registry, request, now_ns, error))
        return NULL;
    registrar_settle_notes(registrar, REGISTRY_WRITE, error);
    registry_begin(registry, REGISTRY_WRITE);
    struct token_entry token;
    bool may = find_token(registry, request, now_ns, &token, error) &&
               check_issuer(registrar, now_ns, error);
    const char *name = may ? choose_name(&token, request, error) : NULL;
    EVP_PKEY *key = name ? proven_key(request, error) : NULL;
    Wire__Certificates *made = key ? certify(registrar, name, key, enrolled, error) : NULL;
    EVP_PKEY_free(key);
    if (registry_end(registry, made && claim_name(registry, &token, enrolled, error), error))
        return made;
    message_free(made);
    return NULL;
}
