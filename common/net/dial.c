#include "common/net/dial.h"

#include "common/base/memory.h"

/* At any time one thing is awaited: the lookup, a connection, or the closing of a failed socket.
 * Its callback goes on to the next address or frees the dial, so cancelling only has to hasten it.
 */
struct dial {
    dial_callback *done; /* NULL once cancelled */
    void *context;
    unsigned attempt_ms;
    uv_timer_t timer;
    uv_getaddrinfo_t lookup;
    bool looking_up;
    const struct addrinfo *next;
    uv_connect_t connect;
    uv_tcp_t *socket;
    struct error error;
};

static void free_dial(uv_handle_t *timer)
{
    struct dial *dial = timer->data;
    uv_freeaddrinfo(dial->lookup.addrinfo);
    free(dial);
}

static void finish(struct dial *dial)
{
    uv_close((uv_handle_t *)&dial->timer, free_dial);
    if (dial->done)
        dial->done(dial->context, dial->socket, dial->error.message);
}

static void try_next(struct dial *dial);

static void on_socket_closed(uv_handle_t *socket)
{
    struct dial *dial = socket->data;
    free(socket);
    dial->socket = NULL;
    try_next(dial);
}

static void abandon_attempt(struct dial *dial, int status)
{
    if (uv_is_closing((uv_handle_t *)dial->socket))
        return;
    /* "Refused" from one address says more than "unreachable" from a family without a route. */
    if (dial->error.code != -UV_ECONNREFUSED) {
        error_set(&dial->error, "cannot connect: %s; is the aggregator running there?",
                  uv_strerror(status));
        dial->error.code = -status;
    }
    uv_timer_stop(&dial->timer);
    uv_close((uv_handle_t *)dial->socket, on_socket_closed);
}

static void on_connected(uv_connect_t *request, int status)
{
    if (status)
        abandon_attempt(request->data, status);
    else
        finish(request->data);
}

static void on_timeout(uv_timer_t *timer)
{
    abandon_attempt(timer->data, UV_ETIMEDOUT);
}

static void try_next(struct dial *dial)
{
    if (!dial->next || !dial->done) {
        finish(dial);
        return;
    }
    const struct sockaddr *address = dial->next->ai_addr;
    dial->next = dial->next->ai_next;
    dial->socket = NEW(uv_tcp_t);
    uv_tcp_init(dial->timer.loop, dial->socket);
    dial->socket->data = dial;
    uv_timer_start(&dial->timer, on_timeout, dial->attempt_ms, 0);
    int status = uv_tcp_connect(&dial->connect, dial->socket, address, on_connected);
    if (status)
        abandon_attempt(dial, status);
}

static void note_lookup_failure(struct dial *dial, int status)
{
    error_set(&dial->error, "cannot look the name up: %s", uv_strerror(status));
}

static void on_looked_up(uv_getaddrinfo_t *request, int status, struct addrinfo *found)
{
    struct dial *dial = request->data;
    dial->looking_up = false;
    dial->next = found;
    if (status)
        note_lookup_failure(dial, status);
    try_next(dial);
}

static void on_lookup_refused(uv_timer_t *timer)
{
    finish(timer->data);
}

struct dial *dial_start(uv_loop_t *loop, const char *host, uint16_t port, unsigned attempt_ms,
                        dial_callback *done, void *context)
{
    struct dial *dial = NEW(struct dial);
    dial->done = done;
    dial->context = context;
    dial->attempt_ms = attempt_ms;
    uv_timer_init(loop, &dial->timer);
    dial->timer.data = dial->lookup.data = dial->connect.data = dial;

    char service[8];
    snprintf(service, sizeof service, "%u", port);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    int status = uv_getaddrinfo(loop, &dial->lookup, on_looked_up, host, service, &hints);
    dial->looking_up = !status;
    if (status) {
        note_lookup_failure(dial, status);
        uv_timer_start(&dial->timer, on_lookup_refused, 0, 0);
    }
    return dial;
}

void dial_cancel(struct dial *dial)
{
    dial->done = NULL;
    if (dial->looking_up)
        uv_cancel((uv_req_t *)&dial->lookup);
    else if (dial->socket)
        abandon_attempt(dial, UV_ECANCELED);
}
