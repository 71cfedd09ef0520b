#include "aggregator/server/server.h"

#include <string.h>
#include <sys/param.h>

#include "aggregator/ingest/interval_check.h"
#include "aggregator/recent/live.h"
#include "aggregator/recent/recent.h"
#include "aggregator/server/connection.h"
#include "aggregator/server/maintenance.h"
#include "aggregator/server/query_pool.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"

/* Holding an agent back for the sake of a trace would delay its intervals, so the trace ends. */
enum { UNSENT_TRACE_BYTES = 64 << 20 };

enum { UNSENT_EXPORT_BYTES = 8 << 20, SWEEP_MS = 1000, LIMIT_REFUSALS_REMEMBERED = 4096 };

#define REMINDER_NS (3600 * NS_PER_SECOND)

void connection_refuse(struct connection *connection, const char *reason)
{
    connection->refused = true;
    link_refuse(connection->link, "%s", reason);
}

static void on_settled(void *context, const char *refusal)
{
    struct connection *connection = context;
    if (refusal)
        connection_refuse(connection, refusal);
    else
        link_flush(connection->link);
}

static void on_answered(void *context, struct bytes frames, bool is_answer)
{
    struct connection *connection = context;
    connection->asking = !is_answer;
    if (!throttle_may_answer(connection))
        return;
    buffer_append(&link_writer(connection->link)->output, frames.data, frames.size);
    link_flush(connection->link);
    throttle_regulate(connection);
}

static bool is_ready_for_part(void *context)
{
    return link_queued_bytes(((struct connection *)context)->link) < UNSENT_EXPORT_BYTES;
}

static void ask(struct connection *connection, const Wire__Query *request)
{
    struct server *server = connection->server;
    if (connection->asking) {
        connection_refuse(connection, "a query came before the last one was answered");
        return;
    }
    /* The findings are of the whole fleet. A screen that gets none runs the rules itself. */
    if (request->findings && !request->scope && !request->redaction) {
        struct bytes frames = findings_job_ask(server->findings);
        throttle_charge(connection, frames.size);
        on_answered(connection, frames, true);
        return;
    }
    connection->asking = true;
    if (query_pool_join(server->query_pool, request, connection))
        return;
    struct query_job *query_job =
        query_job_new(request, clock_monotonic_ns() + server->query_timeout_ns, connection);
    query_job->memory_bytes = server->query_memory_bytes;
    query_job->recent = server->recent;
    query_job->live = server->intake.live;
    query_job->party = connection->ticket.account;
    presence_survey(server, &query_job->host_statuses);
    throttle_charge(connection, (arrlenu(query_job->host_statuses.all) + 1) * SURVEY_WORK_BYTES);
    query_pool_ask(server->query_pool, query_job);
}

/* The scope becomes a part of the question, so only askers of one scope share an answer. */
static void ask_in_scope(struct connection *connection, const Wire__Query *request)
{
    SCOPED(text_free_all) char **texts = text_split(connection->session.peer->scope, ",");
    SCOPED(scoped_free) Wire__Label *labels = memory_zeroed(arrlenu(texts) + 1, sizeof *labels);
    SCOPED(scoped_array) Wire__Label **list = NULL;
    array_each(text, texts) {
        Wire__Label *label = &labels[text - texts];
        wire__label__init(label);
        label->value = *text;
        label->name = strsep(&label->value, "=");
        arrput(list, label);
    }
    Wire__Filter guests = WIRE__FILTER__INIT;
    guests.labels = list;
    guests.n_labels = arrlenu(list);
    Wire__Redaction scope = WIRE__REDACTION__INIT;
    scope.guests = &guests;
    Wire__Query confined = *request;
    confined.scope = list ? &scope : NULL;
    ask(connection, &confined);
}

struct connection *server_find_agent(struct server *server, const char *host)
{
    connections_each(each, server)
    {
        const struct subject *peer = each->session.peer;
        if (peer && peer->role == ROLE_AGENT && !each->refused && strcmp(peer->name, host) == 0)
            return each;
    }
    return NULL;
}

static void *find_agent(void *context, const char *host)
{
    struct server *server = context;
    void *own = server_find_agent(server, host);
    return own ? own : peers_find_agent(server->peers, host);
}

static void send_relayed(void *server, void *party, const Wire__Record *record)
{
    if (peers_send(((struct server *)server)->peers, party, record))
        return;
    struct connection *connection = party;
    if (link_queued_bytes(connection->link) > UNSENT_TRACE_BYTES)
        connection_refuse(connection, "the trace was not read as fast as it came");
    else
        link_send_record(connection->link, record);
}

static void handle(struct connection *connection, const Wire__Record *request)
{
    struct relay *relay = &connection->server->relay;
    struct error error;
    if (request->kind_case == WIRE__RECORD__KIND_QUERY)
        ask_in_scope(connection, request->query);
    else if (request->kind_case == WIRE__RECORD__KIND_STATUS)
        presence_receive(connection, request->status);
    else if (request->kind_case == WIRE__RECORD__KIND_REGISTRY_REQUEST)
        access_serve(connection, request->registry_request);
    else if (request->kind_case == WIRE__RECORD__KIND_TRACE_REPORT)
        relay_report(relay, connection, request->trace_report);
    else if (request->kind_case == WIRE__RECORD__KIND_TRACE_STOP)
        relay_stop(relay, connection);
    else if (!relay_request(relay, connection, connection->session.peer->name,
                            link_address(connection->link), request->trace_request, &error))
        connection_refuse(connection, error.message);
}

void connection_welcome(struct connection *connection)
{
    struct link *link = connection->link;
    connection->session.peer = link_peer(link);
    struct error error;
    if (!session_start(&connection->session, clock_wall_ns(), &error)) {
        connection_refuse(connection, error.message);
        return;
    }
    if (link_peer(link)->role == ROLE_AGENT)
        log_line("agent %s at %s: connected", link_peer(link)->name, link_address(link));
    link_set_frame_limit(link, session_frame_limit(&connection->session));
    link_flush(link);
    throttle_regulate(connection);
}

static void greet(struct connection *connection)
{
    Wire__Attendance attendance =
        presence_attendance(connection->server, link_peer(connection->link)->name);
    session_write_welcome(link_writer(connection->link), clock_wall_ns(), &attendance);
    connection->served = true;
    link_finish(connection->link);
}

static void observe(void *context, const struct interval *interval, const struct contents *contents)
{
    struct connection *connection = context;
    struct server *server = connection->server;
    timekeeping_note(connection, interval);
    struct counters_time now = {(int64_t)clock_monotonic_ns(),
                                timekeeping_now(server) +
                                    timekeeping_interval_offset_ns(connection),
                                timekeeping_interval_ns(connection)};
    monitor_add(server->monitor, interval, contents, now);
}

static void on_ready(void *context)
{
    struct connection *connection = context;
    struct link *link = connection->link;
    enum purpose purpose = tls_purpose(link_tls(link));
    connection->session = (struct session){
        .intake = &connection->server->intake,
        .columns = connection->server->columns,
        .sender = {.output = link_writer(link), .context = connection},
        .observe = observe,
    };
    if (purpose == PURPOSE_ENROLMENT || !access_admit(connection))
        return;
    if (purpose == PURPOSE_GREETING)
        greet(connection);
    else if (throttle_identify(connection) &&
             (purpose != PURPOSE_DELIVERY || link_peer(link)->role != ROLE_AGENT))
        connection_welcome(connection);
}

static void receive_unwelcomed(struct connection *connection, const struct stream_item *item)
{
    if (!link_peer(connection->link))
        access_enrol(connection, item);
    else if (item->kind == STREAM_RECORD && item->record->kind_case == WIRE__RECORD__KIND_STATUS)
        presence_receive(connection, item->record->status);
    else
        connection_refuse(connection, "an agent may send only its status before it is welcomed");
}

static void on_item(void *context, const struct stream_item *item)
{
    struct connection *connection = context;
    connection->presence.heard_ns = clock_monotonic_ns();
    if (!connection->session.peer) {
        receive_unwelcomed(connection, item);
        return;
    }
    const Wire__Record *request;
    struct error error;
    bool is_in_order = session_receive(&connection->session, item, timekeeping_brief(connection),
                                       &request, &error);
    throttle_charge(connection, connection->session.work_bytes);
    if (!is_in_order) {
        connection_refuse(connection, error.message);
        return;
    }
    if (request)
        handle(connection, request);
    if (connection->session.stray_runs)
        link_flush(connection->link);
    throttle_regulate(connection);
    committer_wake(&connection->server->committer, connection->is_held_up);
}

/* Strangers share one account, and have a limit of their own on what they may send. */
static void on_received(void *context, size_t bytes, size_t frames)
{
    struct connection *connection = context;
    if (connection->ticket.account == &connection->server->admission.strangers)
        return;
    throttle_charge(connection, RECEIVED_BYTE_WORK_BYTES * bytes + FRAME_WORK_BYTES * frames);
    if (bytes)
        throttle_defer(connection);
    throttle_regulate(connection);
}

static void on_drained(void *context)
{
    struct connection *connection = context;
    if (connection->paused)
        throttle_regulate(connection);
    if (connection->asking && connection->server->query_pool)
        query_pool_send_parts(connection->server->query_pool);
}

/* An agent that is turned away tries again every few seconds, for as long as it runs. */
bool server_is_news(struct server *server, const char *host, const char *reason)
{
    if (intern_table_size(&server->refusals_logged) >= LIMIT_REFUSALS_REMEMBERED)
        intern_table_clear(&server->refusals_logged);
    SCOPED(scoped_free) char *refusal = text_format("%s %s", host, reason);
    uint32_t known = intern_table_size(&server->refusals_logged);
    return intern_table_add_text(&server->refusals_logged, refusal) == known;
}

/* Viewers come and go, and so do a load balancer's probes. */
static void log_end(const struct connection *connection, enum link_end end, const char *reason)
{
    const struct subject *peer = link_peer(connection->link);
    const char *address = link_address(connection->link);
    const char *verb = connection->refused ? "refused: " : "";
    bool is_agent = peer && peer->role == ROLE_AGENT;
    if (connection->served || (end == LINK_CLOSED_BY_PEER && !is_agent))
        return;
    if (is_agent && !connection->session.peer &&
        !server_is_news(connection->server, peer->name, reason))
        return;
    if (peer)
        log_line("%s %s at %s: %s%s", role_names[peer->role], peer->name, address, verb, reason);
    else if (admission_may_log(&connection->server->admission, clock_monotonic_ns()))
        log_line("peer at %s: %s%s", address, verb, reason);
}

static void on_closed(void *context, enum link_end end, const char *reason)
{
    struct connection *connection = context;
    struct server *server = connection->server;
    if (connection->session.peer)
        session_end(&connection->session);
    LIST_REMOVE(connection, siblings);
    throttle_leave(connection);
    if (server->query_pool) {
        log_end(connection, end, reason);
        server->refusals[REFUSAL_SESSION] += connection->refused;
        server->refusals[REFUSAL_HANDSHAKE] +=
            !connection->refused && !link_peer(connection->link) && end == LINK_FAILED;
        access_leave(connection);
        if (connection->session.peer && connection->session.peer->role == ROLE_AGENT)
            peers_note_departure(server->peers, connection->session.peer->name);
        presence_leave(connection);
        query_pool_forget(server->query_pool, connection);
        relay_forget(&server->relay, connection);
        committer_wake(&server->committer, false);
    }
    arrfree(connection->session.stray_runs);
    free(connection);
}

static void on_connection(uv_stream_t *listener, int status)
{
    static const struct link_events events = {on_ready, on_item, on_drained, on_closed,
                                              on_received};
    struct server *server = listener->data;
    if (status) {
        log_line("cannot accept a connection: %s", uv_strerror(status));
        return;
    }
    struct connection *connection = NEW(struct connection);
    connection->server = server;
    LIST_INSERT_HEAD(&server->connections, connection, siblings);
    connection->link = link_accept(listener, server->registrar.aggregator, &events, connection);
    throttle_enter(connection);
}

static void on_sweep(uv_timer_t *timer)
{
    struct server *server = timer->data;
    timekeeping_sweep(server);
    int64_t longest_ns = 0;
    connections_each(each, server)
    {
        presence_sweep(each);
        access_sweep(each);
        longest_ns = MAX(longest_ns, timekeeping_interval_ns(each));
    }
    live_sweep(server->intake.live, timekeeping_now(server));
    if (server->intake.recent) {
        recent_set_reach(server->intake.recent, host_statuses_reach_ns(longest_ns));
        recent_sweep(server->intake.recent, timekeeping_now(server));
    }
    if (clock_monotonic_ns() < server->next_reminder_ns)
        return;
    server->next_reminder_ns = clock_monotonic_ns() + REMINDER_NS;
    intern_table_clear(&server->refusals_logged);
    access_remind(server);
}

struct server *server_new(uv_loop_t *loop, struct store *store, struct registry *registry)
{
    struct server *server = NEW(struct server);
    server->registry = registry;
    server->columns = columns_new();
    server->intake.live = live_new();
    server->committer = (struct committer){.store = store,
                                           .intake = &server->intake,
                                           .notify = on_settled,
                                           .made_room = throttle_review,
                                           .context = server};
    server->relay =
        (struct relay){.find_agent = find_agent, .send = send_relayed, .context = server};
    committer_start(&server->committer, loop);
    uv_tcp_init(loop, &server->listener);
    uv_timer_init(loop, &server->sweeper);
    uv_timer_init(loop, &server->throttle);
    uv_timer_init(loop, &server->line_timer);
    TAILQ_INIT(&server->line);
    server->listener.data = server->sweeper.data = server->throttle.data = server->line_timer.data =
        server;
    uv_timer_start(&server->sweeper, on_sweep, SWEEP_MS, SWEEP_MS);
    return server;
}

void server_configure(struct server *server, const struct server_options *options,
                      const struct credentials *credentials)
{
    server->query_timeout_ns = options->query_timeout_ns;
    server->query_memory_bytes = options->query_memory_bytes;
    server->retention = options->retention;
    server->registrar.aggregator = credentials->identity;
    server->registrar.issuer = credentials->issuer;
    server->registrar.lifetime_ns = options->certificate_lifetime_ns;
    metrics_settings_clear(&server->metrics);
    server->metrics = options->metrics;
    server->metrics.guests = guest_choice_copy(&options->metrics.guests);
    server->next_reminder_ns = 0;
    connections_each(each, server) each->next_renewal_ns = 0;
}

static bool start_monitor(struct server *server, const char *archive_folder, struct error *error)
{
    server->findings = findings_job_open(server->listener.loop, server->committer.store,
                                         &server->metrics, presence_survey, server, error);
    if (!server->findings || !*server->metrics.listen.text)
        return server->findings;
    struct monitor_source source = {.settings = &server->metrics,
                                    .archive_folder = archive_folder,
                                    .committer = &server->committer,
                                    .maintenance = server->maintenance,
                                    .findings = server->findings,
                                    .peers = server->peers,
                                    .registrar = &server->registrar,
                                    .refusals = server->refusals,
                                    .survey = presence_survey,
                                    .context = server};
    server->monitor = monitor_open(server->listener.loop, source, error);
    return server->monitor;
}

static bool start_peers(struct server *server, struct error *error)
{
    if (!store_sharing(server->committer.store))
        return true;
    struct peers_owner owner = {&server->relay, presence_survey_connections, access_catch_up,
                                server, *server->metrics.listen.text != 0};
    server->peers = peers_open(server->listener.loop, server->committer.store, owner, error);
    return server->peers;
}

bool server_start(struct server *server, struct server_options *options, struct error *error)
{
    if (!access_open(server, error))
        return false;
    server->query_threads = options->query_threads;
    if (options->digest_memory_bytes) {
        server->recent = recent_new(options->digest_memory_bytes);
        server->recent->is_of_shared_store = store_sharing(server->committer.store);
        server->intake.recent = server->recent->is_of_shared_store ? NULL : server->recent;
    }
    server->query_pool =
        query_pool_open(server->listener.loop, server->committer.store, options->query_threads,
                        on_answered, is_ready_for_part, error);
    if (server->query_pool && timekeeping_start(server, error) && start_peers(server, error))
        server->maintenance =
            maintenance_open(server->listener.loop, server->committer.store, &server->time, error);
    return server->maintenance && start_monitor(server, options->archive_folder, error) &&
           address_listen(&options->listen, &server->listener, on_connection, error);
}

void server_stop(struct server *server)
{
    uv_close((uv_handle_t *)&server->listener, NULL);
    uv_close((uv_handle_t *)&server->sweeper, NULL);
    monitor_close(server->monitor);
    server->monitor = NULL;
    findings_job_close(server->findings);
    server->findings = NULL;
    uv_close((uv_handle_t *)&server->throttle, NULL);
    uv_close((uv_handle_t *)&server->line_timer, NULL);
    query_pool_close(server->query_pool);
    server->query_pool = NULL;
    peers_close(server->peers);
    server->peers = NULL;
    registry_queue_close(server->registry_queue);
    maintenance_close(server->maintenance);
    server->maintenance = NULL;
    committer_stop(&server->committer);
    connections_each(each, server) link_close(each->link);
}

void server_free(struct server *server)
{
    if (!server)
        return;
    admission_clear(&server->admission);
    relay_clear(&server->relay);
    metrics_settings_clear(&server->metrics);
    arrfree(server->clones);
    fleet_time_clear(&server->time);
    intern_table_clear(&server->refusals_logged);
    recent_free(server->recent);
    live_free(server->intake.live);
    intake_clear(&server->intake);
    columns_free(server->columns);
    free(server);
}
