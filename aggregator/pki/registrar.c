#include <string.h>
#include <sys/param.h>

#include "aggregator/pki/registrar_parts.h"
#include "common/base/message_literal.h"
#include "common/model/message.h"

const char *const key_state_names[KEY_STATES] = {
    [KEY_VALID] = "valid",
    [KEY_REVOKED] = "revoked",
    [KEY_REPLACED] = "replaced",
    [KEY_FORGOTTEN] = "forgotten",
};

enum { LIMIT_UNNOTED = 65536 };

static const struct fingerprint other_keys;

static bool is_entry_of(const struct key_entry *entry, const char *name,
                        const struct fingerprint *key)
{
    return strcmp(entry->subject.name, name) == 0 &&
           (!key || memcmp(&entry->subject.key, key, sizeof *key) == 0);
}

bool registrar_find_key(struct registry *registry, const struct subject *subject,
                        const struct fingerprint *key, struct key_entry *found)
{
    SCOPED(scoped_array)
    struct key_entry *entries = registry_keys(registry, subject->role, subject->name);
    array_each(entry, entries)
        if (is_entry_of(entry, subject->name, key)) {
            *found = *entry;
            return true;
        }
    return false;
}

enum key_state registrar_state(struct registry *registry, const struct subject *subject)
{
    struct key_entry entry;
    return registrar_find_key(registry, subject, &subject->key, &entry) ||
                   registrar_find_key(registry, subject, &other_keys, &entry)
               ? entry.state
               : KEY_VALID;
}

/* Sums the entries of each name up. */
static struct enrolled_host *hosts_of(const struct key_entry *entries)
{
    struct enrolled_host *hosts = NULL;
    array_each(entry, entries) {
        if (!hosts || !is_entry_of(entry, arrlast(hosts).name, NULL)) {
            arrput(hosts, (struct enrolled_host){.state = KEY_REVOKED});
            memcpy(arrlast(hosts).name, entry->subject.name, sizeof entry->subject.name);
        }
        struct enrolled_host *host = &arrlast(hosts);
        if (entry->state == KEY_VALID) {
            host->state = KEY_VALID;
            host->expires_ns = MAX(host->expires_ns, entry->subject.expires_ns);
        } else if (entry->state == KEY_FORGOTTEN && is_entry_of(entry, host->name, &other_keys)) {
            host->state = KEY_FORGOTTEN;
        }
    }
    return hosts;
}

bool registrar_find_host(struct registry *registry, const char *name, struct enrolled_host *host)
{
    SCOPED(scoped_array) struct key_entry *entries = registry_keys(registry, ROLE_AGENT, name);
    SCOPED(scoped_array) struct enrolled_host *hosts = hosts_of(entries);
    bool found = false;
    array_each(each, hosts)
        if (each->state != KEY_FORGOTTEN && (!found || strcmp(each->name, name) == 0)) {
            *host = *each;
            found = true;
        }
    return found;
}

bool registrar_hosts(struct registrar *registrar, struct enrolled_host **hosts, struct error *error)
{
    registry_begin(registrar->registry, REGISTRY_READ);
    SCOPED(scoped_array)
    struct key_entry *entries = registry_keys(registrar->registry, ROLE_AGENT, NULL);
    *hosts = hosts_of(entries);
    return registry_end(registrar->registry, true, error);
}

static void put_other_keys(struct registry *registry, const struct subject *subject,
                           enum key_state state)
{
    struct key_entry entry = {*subject, .state = state};
    entry.subject.key = other_keys;
    entry.subject.expires_ns = 0;
    *entry.subject.scope = '\0';
    registry_put_key(registry, &entry);
}

bool registrar_close_name(struct registry *registry, const struct subject *subject,
                          enum key_state state)
{
    SCOPED(scoped_array)
    struct key_entry *entries = registry_keys(registry, subject->role, subject->name);
    bool was_known = false;
    array_each(entry, entries) {
        if (!is_entry_of(entry, subject->name, NULL))
            continue;
        was_known = true;
        if (entry->state == KEY_VALID)
            registry_put_key(registry, &(struct key_entry){entry->subject, .state = state});
    }
    put_other_keys(registry, subject, state);
    return was_known;
}

void registrar_let_in(struct registry *registry, const struct subject *subject, bool has_enrolled)
{
    struct key_entry others;
    if (registrar_find_key(registry, subject, &other_keys, &others) &&
        others.state == KEY_FORGOTTEN)
        put_other_keys(registry, subject, KEY_REPLACED);
    registry_put_key(registry, &(struct key_entry){*subject, KEY_VALID, has_enrolled});
}

static bool fail_shut_out(const struct subject *peer, enum key_state state, struct error *error)
{
    static const char by_hand[] = "An identity that was issued by hand needs 'kvmfleet pki admit "
                                  "FILE'";
    if (state == KEY_FORGOTTEN)
        return FAIL(error,
                    "host %s was retired with 'kvmfleet hosts forget'; to bring it back, make a "
                    "token with 'kvmfleet pki token', run 'kvmfleet-agent enroll --force' with it "
                    "on the host, and restart its agent. %s",
                    peer->name, by_hand);
    if (state == KEY_REPLACED)
        return FAIL(error,
                    "another key has replaced this one as %s %s; to keep this machine too, run "
                    "'kvmfleet-agent enroll --force --name NEW' with a new token on it, and "
                    "restart its agent. %s",
                    role_names[peer->role], peer->name, by_hand);
    if (peer->role == ROLE_AGENT)
        return FAIL(error, "agent %s is revoked; to let it in again, " REMEDY_ENROL_AGAIN ". %s",
                    peer->name, by_hand);
    return FAIL(error,
                "%s %s is revoked; an operator can let a new identity of that name in with "
                "'kvmfleet pki admit FILE'",
                role_names[peer->role], peer->name);
}

bool registrar_check(struct registrar *registrar, const struct subject *peer,
                     const struct subject *issuer, struct error *error)
{
    registry_begin(registrar->registry, REGISTRY_READ);
    enum key_state state = registrar_state(registrar->registry, peer);
    enum key_state above = issuer ? registrar_state(registrar->registry, issuer) : KEY_VALID;
    if (!registry_end(registrar->registry, true, error))
        return false;
    if (state != KEY_VALID)
        return fail_shut_out(peer, state, error);
    return above == KEY_VALID ||
           FAIL(error, "issuer %s, which signed agent %s, is revoked; " REMEDY_ENROL_AGAIN,
                issuer->name, peer->name);
}

static bool is_news(struct registry *registry, const struct subject *peer)
{
    struct key_entry entry;
    return registrar_state(registry, peer) == KEY_VALID &&
           (!registrar_find_key(registry, peer, &peer->key, &entry) || entry.is_awaited ||
            entry.subject.expires_ns != peer->expires_ns ||
            (*peer->scope && strcmp(entry.subject.scope, peer->scope) != 0));
}

static void add_note(struct registrar *registrar, const struct subject *peer)
{
    if (arrlen(registrar->unnoted) < LIMIT_UNNOTED)
        arrput(registrar->unnoted, *peer);
}

bool registrar_note(struct registrar *registrar, const struct subject *peer)
{
    registry_begin(registrar->registry, REGISTRY_READ);
    bool is_new = is_news(registrar->registry, peer);
    struct error error;
    if (registry_end(registrar->registry, true, &error) && !is_new)
        return false;
    add_note(registrar, peer);
    return true;
}

void registrar_take_notes(struct registrar *registrar, struct registrar *from)
{
    array_each(peer, from->unnoted)
        add_note(registrar, peer);
    arrfree(from->unnoted);
}

/* One may have been revoked meanwhile. After a failure they wait for the next call. */
bool registrar_settle_notes(struct registrar *registrar, enum registry_access access,
                            struct error *error)
{
    if (!registrar->unnoted)
        return true;
    registry_begin(registrar->registry, access);
    array_each(peer, registrar->unnoted)
        if (is_news(registrar->registry, peer))
            registry_put_key(registrar->registry, &(struct key_entry){*peer, .state = KEY_VALID});
    if (!registry_end(registrar->registry, true, error))
        return false;
    arrfree(registrar->unnoted);
    return true;
}

static bool read_holder(const Wire__Holder *holder, struct subject *subject, struct error *error)
{
    *subject = (struct subject){.role = role_find(holder->role), .expires_ns = holder->expires_ns};
    if (subject->role == ROLE_AGGREGATOR)
        return FAIL(error, "agents and viewers judge an aggregator, and keep no list of revoked "
                           "ones; if its key was stolen, make a new CA");
    if (subject->role == ROLE_COUNT || (holder->key.len && holder->key.len != sizeof subject->key))
        return FAIL(error, "the request names no role, or its key is malformed");
    if (holder->key.len)
        memcpy(&subject->key, holder->key.data, holder->key.len);
    snprintf(subject->name, sizeof subject->name, "%s", holder->name);
    snprintf(subject->scope, sizeof subject->scope, "%s", holder->scope);
    return subject_check_name(holder->name, error) &&
           (!*holder->scope || subject_check_scope(holder->scope, error));
}

/* A name that is known only in other letter case is a slip. Closing it would cut nobody off. */
static bool check_case(struct registry *registry, const struct subject *subject,
                       struct error *error)
{
    SCOPED(scoped_array)
    struct key_entry *entries = registry_keys(registry, subject->role, subject->name);
    array_each(entry, entries)
        if (is_entry_of(entry, subject->name, NULL))
            return true;
    return !entries || FAIL(error, "no %s '%s' is known; did you mean '%s'?",
                            role_names[subject->role], subject->name, entries->subject.name);
}

static bool revoke_keys(struct registry *registry, const Wire__Holder *holder,
                        Wire__RegistryReply *reply, struct error *error)
{
    struct subject subject;
    if (!read_holder(holder, &subject, error) ||
        (!holder->key.len && !check_case(registry, &subject, error)))
        return false;
    if (holder->key.len)
        registry_put_key(registry, &(struct key_entry){subject, .state = KEY_REVOKED});
    else
        reply->was_unknown = !registrar_close_name(registry, &subject, KEY_REVOKED);
    return true;
}

static bool admit(struct registry *registry, const Wire__Holder *holder, struct error *error)
{
    struct subject subject;
    if (!read_holder(holder, &subject, error))
        return false;
    if (!holder->key.len)
        return FAIL(error, "only a single key can be admitted");
    registrar_let_in(registry, &subject, false);
    return true;
}

static bool forget(struct registry *registry, const char *name, struct error *error)
{
    struct subject subject = {.role = ROLE_AGENT};
    snprintf(subject.name, sizeof subject.name, "%s", name);
    return subject_check_name(name, error) && check_case(registry, &subject, error) &&
           (registrar_close_name(registry, &subject, KEY_FORGOTTEN) ||
            FAIL(error, "no host '%s' has enrolled or connected; see 'kvmfleet hosts'", name));
}

void registrar_add_entry(Wire__RegistryReply *reply, const Wire__RegistryEntry *entry)
{
    reply->entries =
        memory_resize(reply->entries, (reply->n_entries + 1) * sizeof(Wire__RegistryEntry *));
    reply->entries[reply->n_entries++] = message_copy(entry);
}

static void list_keys(struct registry *registry, enum role role, int64_t now_ns,
                      Wire__RegistryReply *reply)
{
    SCOPED(scoped_array) struct key_entry *entries = registry_keys(registry, role, NULL);
    array_each(each, entries) {
        SCOPED(scoped_free) char *id = fingerprint_id(&each->subject.key);
        bool has_expired = each->state == KEY_VALID && each->subject.expires_ns <= now_ns;
        registrar_add_entry(
            reply, MESSAGE(RegistryEntry, registry_entry, .kind = (char *)role_names[role],
                           .name = each->subject.name, .scope = each->subject.scope,
                           .state = has_expired ? "expired" : (char *)key_state_names[each->state],
                           .expires_ns = each->subject.expires_ns,
                           .id = is_entry_of(each, each->subject.name, &other_keys) ? "" : id));
    }
}

static bool carry_out(struct registrar *registrar, const struct subject *asker,
                      const Wire__RegistryRequest *request, int64_t now_ns,
                      Wire__RegistryReply *reply, struct error *error)
{
    struct registry *registry = registrar->registry;
    switch (request->kind_case) {
    case WIRE__REGISTRY_REQUEST__KIND_MAKE_TOKEN:
        return tokens_make(registrar, asker, request->make_token, now_ns, reply, error);
    case WIRE__REGISTRY_REQUEST__KIND_REVOKE_TOKEN:
        return tokens_revoke(registry, request->revoke_token, error);
    case WIRE__REGISTRY_REQUEST__KIND_REVOKE:
        return revoke_keys(registry, request->revoke, reply, error);
    case WIRE__REGISTRY_REQUEST__KIND_ADMIT:
        return admit(registry, request->admit, error);
    case WIRE__REGISTRY_REQUEST__KIND_FORGET:
        return forget(registry, request->forget, error);
    case WIRE__REGISTRY_REQUEST__KIND_LIST:
        for (enum role role = 0; role < ROLE_COUNT; role++)
            list_keys(registry, role, now_ns, reply);
        tokens_list(registry, now_ns, reply);
        return true;
    default:
        return FAIL(error, "the aggregator does not know this request; upgrade it");
    }
}

Wire__RegistryReply *registrar_serve(struct registrar *registrar, const struct subject *asker,
                                     const Wire__RegistryRequest *request, int64_t now_ns,
                                     struct error *error)
{
    Wire__RegistryReply *reply = message_copy(&(Wire__RegistryReply)WIRE__REGISTRY_REPLY__INIT);
    registrar_settle_notes(registrar, REGISTRY_WRITE, error);
    registry_begin(registrar->registry, REGISTRY_WRITE);
    /* It may have been shut out while its request waited, or at another aggregator. */
    enum key_state state = registrar_state(registrar->registry, asker);
    bool done = state == KEY_VALID ? carry_out(registrar, asker, request, now_ns, reply, error)
                                   : fail_shut_out(asker, state, error);
    if (registry_end(registrar->registry, done, error))
        return reply;
    message_free(reply);
    return NULL;
}
