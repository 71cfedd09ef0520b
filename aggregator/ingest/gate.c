/* Joins connections to the registrar, and logs each change that it makes. */
#include <string.h>

#include "aggregator/ingest/connection.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/model/message.h"

#define RENEWAL_RETRY_NS (600 * NS_PER_SECOND)
#define WARNING_NS (30 * 86400 * NS_PER_SECOND)

static bool check(struct connection *connection)
{
    struct error error;
    if (registrar_check(&connection->server->registrar, link_peer(connection->link),
                        tls_peer_issuer(link_tls(connection->link)), &error))
        return true;
    connection_refuse(connection, error.message);
    return false;
}

bool gate_admit(struct connection *connection)
{
    if (!check(connection))
        return false;
    /* A full disk must not keep the fleet out. */
    struct registrar *registrar = &connection->server->registrar;
    const struct subject *peer = link_peer(connection->link);
    const struct subject *issuer = tls_peer_issuer(link_tls(connection->link));
    struct error error;
    if (!registrar_note(registrar, peer, &error) ||
        (issuer && !registrar_note(registrar, issuer, &error)))
        log_warning("cannot note %s %s: %s", role_names[peer->role], peer->name, error.message);
    return true;
}

/* Returns how many were cut off. */
static uint32_t check_others(struct server *server, const struct connection *spared)
{
    uint32_t count = 0;
    connections_each(each, server) if (each != spared && link_peer(each->link) && !each->refused)
        count += !check(each);
    return count;
}

void gate_catch_up(void *context, uint64_t journal_length)
{
    struct server *server = context;
    struct error error;
    if (!registry_catch_up(server->registrar.registry, journal_length, &error))
        log_warning("%s", error.message);
    if (registry_has_changed(server->registrar.registry))
        check_others(server, NULL);
    registrar_settle_notes(&server->registrar, REGISTRY_NOTE);
}

void gate_enrol(struct connection *connection, const struct stream_item *item)
{
    if (item->kind != STREAM_RECORD || item->record->kind_case != WIRE__RECORD__KIND_ENROLMENT) {
        connection_refuse(connection, "a peer without a certificate may only enrol");
        return;
    }
    struct server *server = connection->server;
    struct subject host;
    struct error error;
    SCOPED(scoped_message)
    Wire__Certificates *certificates = registrar_enrol(&server->registrar, item->record->enrolment,
                                                       clock_wall_ns(), &host, &error);
    if (!certificates) {
        connection_refuse(connection, error.message);
        return;
    }
    log_line("enrolled host %s at %s", host.name, link_address(connection->link));
    connections_each(each, server) if (link_peer(each->link) && strcmp(link_peer(each->link)->name,
                                                                       host.name) == 0) check(each);
    link_send_record(connection->link, WIRE_RECORD(CERTIFICATES, certificates, certificates));
    connection->served = true;
    link_finish(connection->link);
}

static char *describe(const Wire__RegistryRequest *request, const Wire__RegistryReply *reply)
{
    const Wire__TokenOrder *order = request->make_token;
    switch (request->kind_case) {
    case WIRE__REGISTRY_REQUEST__KIND_MAKE_TOKEN:
        return *order->replaces
                   ? text_format("made token %s to replace %s", reply->token_id, order->replaces)
                   : text_format("made token %s for %u host%s", reply->token_id, order->uses,
                                 order->uses == 1 ? "" : "s");
    case WIRE__REGISTRY_REQUEST__KIND_REVOKE_TOKEN:
        return text_format("revoked token %s", request->revoke_token);
    case WIRE__REGISTRY_REQUEST__KIND_REVOKE:
        return text_format("revoked %s%s %s", request->revoke->key.len ? "a key of " : "",
                           request->revoke->role, request->revoke->name);
    case WIRE__REGISTRY_REQUEST__KIND_ADMIT:
        return text_format("admitted a key of %s %s", request->admit->role, request->admit->name);
    case WIRE__REGISTRY_REQUEST__KIND_FORGET:
        return text_format("forgot host %s", request->forget);
    default:
        return NULL;
    }
}

void gate_serve(struct connection *connection, const Wire__RegistryRequest *request)
{
    struct server *server = connection->server;
    if (request->kind_case == WIRE__REGISTRY_REQUEST__KIND_FORGET &&
        (server_find_agent(server, request->forget) ||
         liaison_has_agent(server->liaison, request->forget))) {
        connection_refuse(connection, "that host is connected; stop its agent first, or cut it off "
                                      "with 'kvmfleet pki revoke agent HOST'");
        return;
    }
    const struct subject *asker = connection->session.peer;
    struct error error;
    SCOPED(scoped_message)
    Wire__RegistryReply *reply =
        registrar_serve(&server->registrar, asker, request, clock_wall_ns(), &error);
    if (!reply) {
        connection_refuse(connection, error.message);
        return;
    }
    SCOPED(scoped_free) char *deed = describe(request, reply);
    if (deed)
        log_line("operator %s at %s: %s", asker->name, link_address(connection->link), deed);
    if (request->kind_case == WIRE__REGISTRY_REQUEST__KIND_REVOKE ||
        request->kind_case == WIRE__REGISTRY_REQUEST__KIND_FORGET)
        reply->connections_cut = check_others(server, connection);
    link_send_record(connection->link, WIRE_RECORD(REGISTRY_REPLY, registry_reply, reply));
    check(connection);
}

/* An agent that has stored the certificate connects again with it. */
static void offer_renewal(struct connection *connection, int64_t now_ns)
{
    const struct subject *agent = connection->session.peer;
    struct error error;
    SCOPED(scoped_message)
    Wire__Certificates *certificates =
        registrar_renew(&connection->server->registrar, agent,
                        tls_peer_key(link_tls(connection->link)), now_ns, &error);
    if (certificates)
        link_send_record(connection->link, WIRE_RECORD(CERTIFICATES, certificates, certificates));
    else
        log_warning("the aggregator cannot renew agent %s: %s", agent->name, error.message);
    connection->next_renewal_ns = clock_monotonic_ns() + RENEWAL_RETRY_NS;
}

void gate_sweep(struct connection *connection)
{
    const struct subject *peer = connection->session.peer;
    int64_t now_ns = clock_wall_ns();
    if (!peer || connection->refused)
        return;
    if (now_ns > peer->expires_ns)
        connection_refuse(connection, peer->role == ROLE_AGENT
                                          ? "the certificate has expired; " REMEDY_ENROL_AGAIN
                                          : "the certificate has expired; issue a new one");
    else if (connection->presence.is_announced &&
             clock_monotonic_ns() >= connection->next_renewal_ns &&
             registrar_is_renewal_due(&connection->server->registrar, peer, now_ns))
        offer_renewal(connection, now_ns);
}

static void remind_of(const struct identity *identity, int64_t notice_ns)
{
    if (!identity || identity->subject.expires_ns - clock_wall_ns() > notice_ns)
        return;
    SCOPED(scoped_free) char *moment = clock_describe(identity->subject.expires_ns);
    log_warning("the certificate of %s %s ends at %s; issue a new one, and reload the aggregator",
                role_names[identity->subject.role], identity->subject.name, moment);
}

void gate_remind(const struct server *server)
{
    remind_of(server->registrar.aggregator, WARNING_NS);
    /* From then on, what it signs is cut short. */
    remind_of(server->registrar.issuer, (int64_t)server->registrar.lifetime_ns);
}
