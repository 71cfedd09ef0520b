#include "aggregator/ingest/server.h"

#include <string.h>
#include <sys/queue.h>

#include "aggregator/ingest/committer.h"
#include "aggregator/ingest/desk.h"
#include "aggregator/ingest/keeper.h"
#include "aggregator/ingest/relay.h"
#include "aggregator/ingest/session.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/net/link.h"

/* A peer that does not read what it is sent is not read either. */
enum { UNSENT_BYTES = 1 << 20 };
/* Holding an agent back for the sake of a trace would delay its intervals, so the trace ends. */
enum { UNSENT_TRACE_BYTES = 64 << 20 };

struct connection {
    LIST_ENTRY(connection) siblings;
    struct server *server;
    struct link *link;
    struct session session;
    bool asking;
    bool paused;
    bool refused;
};

struct server {
    const struct identity *identity;
    uint64_t query_timeout_ns;
    uv_tcp_t listener;
    LIST_HEAD(, connection) connections;
    bool any_paused;
    struct columns *columns;
    struct intake intake;
    struct committer committer;
    struct keeper *keeper;
    struct relay relay;
    struct desk *desk; /* NULL once the server stops */
};

static void refuse(struct connection *connection, const char *reason)
{
    connection->refused = true;
    link_refuse(connection->link, "%s", reason);
}

static void regulate(struct connection *connection)
{
    struct server *server = connection->server;
    const struct session *session = &connection->session;
    /* Whoever only asks is served even while the disk is full. */
    bool writes = session->peer->role == ROLE_AGENT || session->import;
    connection->paused = link_queued_bytes(connection->link) > UNSENT_BYTES ||
                         (writes && !intake_has_room(&server->intake, &session->sender));
    server->any_paused |= connection->paused;
    if (connection->paused)
        link_pause(connection->link);
    else
        link_resume(connection->link);
}

static void on_room(void *context)
{
    struct server *server = context;
    if (!server->any_paused)
        return;
    server->any_paused = false;
    for (struct connection *each = LIST_FIRST(&server->connections); each;
         each = LIST_NEXT(each, siblings))
        if (each->paused)
            regulate(each);
}

static void on_settled(void *context, const char *refusal)
{
    struct connection *connection = context;
    if (refusal)
        refuse(connection, refusal);
    else
        link_flush(connection->link);
}

static void on_answered(void *context, struct bytes frames, bool is_answer)
{
    struct connection *connection = context;
    connection->asking = !is_answer;
    buffer_append(&link_writer(connection->link)->output, frames.data, frames.size);
    link_flush(connection->link);
    regulate(connection);
}

static void ask(struct connection *connection, const Wire__Query *request)
{
    struct server *server = connection->server;
    if (connection->asking) {
        refuse(connection, "a query came before the last one was answered");
        return;
    }
    struct question *question =
        question_new(request, clock_monotonic_ns() + server->query_timeout_ns, connection);
    for (struct connection *each = LIST_FIRST(&server->connections); each;
         each = LIST_NEXT(each, siblings))
        if (each->session.peer && each->session.peer->role == ROLE_AGENT)
            catalog_add_text(&question->connected, each->session.peer->name);
    connection->asking = true;
    desk_ask(server->desk, question);
}

/* The newest connection comes first, and an older one of the same host may be dead. */
static void *find_agent(void *context, const char *host)
{
    struct server *server = context;
    for (struct connection *each = LIST_FIRST(&server->connections); each;
         each = LIST_NEXT(each, siblings)) {
        const struct subject *peer = each->session.peer;
        if (peer && peer->role == ROLE_AGENT && strcmp(peer->name, host) == 0)
            return each;
    }
    return NULL;
}

static void send_relayed(void *party, const Wire__Record *record)
{
    struct connection *connection = party;
    if (link_queued_bytes(connection->link) > UNSENT_TRACE_BYTES)
        refuse(connection, "the trace was not read as fast as it came");
    else
        link_send_record(connection->link, record);
}

static void handle(struct connection *connection, const Wire__Record *request)
{
    struct relay *relay = &connection->server->relay;
    struct error error;
    if (request->kind_case == WIRE__RECORD__KIND_QUERY)
        ask(connection, request->query);
    else if (request->kind_case == WIRE__RECORD__KIND_TRACE_REPORT)
        relay_report(relay, connection, request->trace_report);
    else if (request->kind_case == WIRE__RECORD__KIND_TRACE_STOP)
        relay_stop(relay, connection);
    else if (!relay_request(relay, connection, connection->session.peer->name,
                            link_address(connection->link), request->trace_request, &error))
        refuse(connection, error.message);
}

static void on_ready(void *context)
{
    struct connection *connection = context;
    struct link *link = connection->link;
    connection->session = (struct session){
        .intake = &connection->server->intake,
        .columns = connection->server->columns,
        .peer = link_peer(link),
        .sender = {.output = link_writer(link), .context = connection},
    };
    struct error error;
    if (!session_start(&connection->session, clock_wall_ns(), &error)) {
        refuse(connection, error.message);
        return;
    }
    if (link_peer(link)->role == ROLE_AGENT)
        log_line("agent %s at %s: connected", link_peer(link)->name, link_address(link));
    link_set_frame_limit(link, session_frame_limit(&connection->session));
    link_flush(link);
    regulate(connection);
}

static void on_item(void *context, const struct stream_item *item)
{
    struct connection *connection = context;
    const Wire__Record *request;
    struct error error;
    if (!session_receive(&connection->session, item, clock_wall_ns(), &request, &error)) {
        refuse(connection, error.message);
        return;
    }
    if (request)
        handle(connection, request);
    regulate(connection);
    committer_wake(&connection->server->committer, connection->paused);
}

static void on_drained(void *context)
{
    struct connection *connection = context;
    if (connection->paused)
        regulate(connection);
}

/* Viewers come and go, and so do a load balancer's probes. */
static void log_end(const struct connection *connection, enum link_end end, const char *reason)
{
    const struct subject *peer = connection->session.peer;
    const char *address = link_address(connection->link);
    const char *verb = connection->refused ? "refused: " : "";
    bool is_agent = peer && peer->role == ROLE_AGENT;
    if (end == LINK_CLOSED_BY_PEER && !is_agent)
        return;
    if (peer)
        log_line("%s %s at %s: %s%s", role_names[peer->role], peer->name, address, verb, reason);
    else
        log_line("peer at %s: %s", address, reason);
}

static void on_closed(void *context, enum link_end end, const char *reason)
{
    struct connection *connection = context;
    struct server *server = connection->server;
    if (connection->session.peer)
        session_end(&connection->session);
    if (server->desk) {
        log_end(connection, end, reason);
        desk_forget(server->desk, connection);
        relay_forget(&server->relay, connection);
        committer_wake(&server->committer, false);
    }
    LIST_REMOVE(connection, siblings);
    free(connection);
}

static void on_connection(uv_stream_t *listener, int status)
{
    static const struct link_events events = {on_ready, on_item, on_drained, on_closed};
    struct server *server = listener->data;
    if (status) {
        log_line("cannot accept a connection: %s", uv_strerror(status));
        return;
    }
    struct connection *connection = NEW(struct connection);
    connection->server = server;
    LIST_INSERT_HEAD(&server->connections, connection, siblings);
    connection->link = link_accept(listener, server->identity, &events, connection);
}

struct server *server_new(uv_loop_t *loop, const struct identity *identity, struct store *store)
{
    struct server *server = NEW(struct server);
    server->identity = identity;
    server->columns = columns_new();
    server->committer = (struct committer){.store = store,
                                           .intake = &server->intake,
                                           .notify = on_settled,
                                           .made_room = on_room,
                                           .context = server};
    server->relay =
        (struct relay){.find_agent = find_agent, .send = send_relayed, .context = server};
    committer_start(&server->committer, loop);
    uv_tcp_init(loop, &server->listener);
    server->listener.data = server;
    return server;
}

bool server_start(struct server *server, struct server_options *options, struct error *error)
{
    server->query_timeout_ns = options->query_timeout_ns;
    server->desk = desk_open(server->listener.loop, server->committer.store, options->query_threads,
                             on_answered, error);
    if (server->desk)
        server->keeper = keeper_open(server->listener.loop, server->committer.store, error);
    return server->keeper &&
           address_listen(&options->listen, &server->listener, on_connection, error);
}

void server_stop(struct server *server)
{
    uv_close((uv_handle_t *)&server->listener, NULL);
    desk_close(server->desk);
    server->desk = NULL;
    keeper_close(server->keeper);
    committer_stop(&server->committer);
    for (struct connection *each = LIST_FIRST(&server->connections); each;
         each = LIST_NEXT(each, siblings))
        link_close(each->link);
}

void server_free(struct server *server)
{
    if (!server)
        return;
    relay_clear(&server->relay);
    intake_clear(&server->intake);
    columns_free(server->columns);
    free(server);
}
