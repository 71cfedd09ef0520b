/* Joins connections to the admission, and holds back those that are ahead of their share. */
#include <sys/resource.h>

#include "aggregator/server/connection.h"
#include "common/base/clock.h"

/* A peer that does not read what it is sent is not read either. */
enum { UNSENT_BYTES = 1 << 20 };
enum { REVIEW_MS = 20, LONG_TURN_MS = 10, AGENTS_A_TURN = 32 };

void throttle_enter(struct connection *connection)
{
    struct server *server = connection->server;
    struct rlimit files = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &files);
    connection->ticket.owner = connection;
    struct error error;
    struct connection *loser =
        admission_enter(&server->admission, &connection->ticket,
                        admission_connection_limit(files.rlim_cur, server->query_threads), &error);
    if (!loser)
        return;
    connection_refuse(loser, error.message);
    link_close(loser->link);
}

bool throttle_identify(struct connection *connection)
{
    struct error error;
    struct connection *loser = admission_identify(
        &connection->server->admission, &connection->ticket, link_peer(connection->link), &error);
    if (loser)
        connection_refuse(loser, error.message);
    return loser != connection;
}

static uint64_t turn_ns(const struct server *server)
{
    return uv_now(server->throttle.loop) * NS_PER_MS;
}

void throttle_charge(struct connection *connection, uint64_t work_bytes)
{
    admission_charge(&connection->ticket, work_bytes, turn_ns(connection->server));
}

static void on_review(uv_timer_t *timer)
{
    throttle_review(timer->data);
}

void throttle_regulate(struct connection *connection)
{
    struct server *server = connection->server;
    const struct session *session = &connection->session;
    bool is_overdrawn = admission_is_overdrawn(&connection->ticket, turn_ns(server));
    if (is_overdrawn && !uv_is_active((uv_handle_t *)&server->throttle))
        uv_timer_start(&server->throttle, on_review, REVIEW_MS, 0);
    /* Whoever only asks is served even while the disk is full. */
    bool writes = (session->peer && session->peer->role == ROLE_AGENT) || session->import;
    connection->is_held_up = writes && !intake_has_room(&server->intake, &session->sender);
    connection->paused = is_overdrawn || connection->is_held_up || connection->is_in_line ||
                         connection->registry_job ||
                         link_queued_bytes(connection->link) > UNSENT_BYTES;
    server->any_paused |= connection->paused;
    if (connection->paused)
        link_pause(connection->link);
    else
        link_resume(connection->link);
}

void throttle_review(void *context)
{
    struct server *server = context;
    if (!server->any_paused)
        return;
    server->any_paused = false;
    connections_each(each, server) if (each->paused) throttle_regulate(each);
}

static void leave_line(struct connection *connection)
{
    if (connection->is_in_line)
        TAILQ_REMOVE(&connection->server->line, connection, in_line);
    connection->is_in_line = false;
}

static void on_next_turn(uv_timer_t *timer)
{
    struct server *server = timer->data;
    for (int left = AGENTS_A_TURN; left && !TAILQ_EMPTY(&server->line); left--) {
        struct connection *first = TAILQ_FIRST(&server->line);
        leave_line(first);
        throttle_regulate(first);
    }
    if (TAILQ_EMPTY(&server->line))
        uv_timer_stop(timer);
}

void throttle_defer(struct connection *connection)
{
    struct server *server = connection->server;
    const struct subject *peer = connection->session.peer;
    if (!peer || peer->role != ROLE_AGENT || connection->is_in_line ||
        uv_hrtime() - turn_ns(server) < LONG_TURN_MS * NS_PER_MS)
        return;
    if (TAILQ_EMPTY(&server->line))
        uv_timer_start(&server->line_timer, on_next_turn, 1, 1);
    TAILQ_INSERT_TAIL(&server->line, connection, in_line);
    connection->is_in_line = true;
}

void throttle_leave(struct connection *connection)
{
    leave_line(connection);
    admission_leave(&connection->server->admission, &connection->ticket);
}

bool throttle_may_answer(struct connection *connection)
{
    if (connection->refused)
        return false;
    size_t unread = 0;
    for (const struct ticket *each = TAILQ_FIRST(&connection->ticket.account->tickets); each;
         each = TAILQ_NEXT(each, siblings))
        unread += link_queued_bytes(((const struct connection *)each->owner)->link);
    if (unread <= connection->server->query_memory_bytes)
        return true;
    connection_refuse(connection, "this identity has not read its answers, which take more than "
                                  "the aggregator's --query-memory; try again");
    return false;
}
