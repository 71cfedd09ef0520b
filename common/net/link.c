/* A link is dialled or accepted, shakes hands, carries items and closes.
 *
 * Whatever has a last word for the peer, be it a Refusal or a TLS alert, lingers first: it sends
 * what is queued, shuts its side down and discards input until the peer closes too. Closing a
 * socket with unread input would send a reset, which can destroy that word before it is read. */
#include "common/net/link.h"

#include <netinet/tcp.h>
#include <stdarg.h>

#include "common/base/text.h"
#include "common/net/dial.h"

enum {
    RECEIVE_BYTES = 32 << 10,
    FAILURE_LINGER_MS = 1000,
    KEEPALIVE_IDLE_SECONDS = 10,
    KEEPALIVE_INTERVAL_SECONDS = 5,
    STALLED_RETRANSMISSIONS = 5,
};

enum phase { DIALLING, SHAKING_HANDS, OPEN, LINGERING, CLOSING };

struct link {
    const struct link_events *events;
    void *context;
    enum phase phase;
    struct address address;
    struct dial *dial;
    uv_tcp_t *socket;
    uv_timer_t timer; /* the phase's deadline or, while open, a pending resume */
    uv_shutdown_t shutdown;
    struct tls *tls;
    struct stream_reader reader;
    struct stream_writer writer;
    size_t sending_bytes;
    bool paused;
    bool spoken; /* by either side */
    enum link_end end;
    char *reason;
};

struct write {
    uv_write_t request;
    uint8_t *buffer;
};

static void on_timer_closed(uv_handle_t *timer)
{
    struct link *link = timer->data;
    link->events->closed(link->context, link->end, link->reason);
    tls_free(link->tls);
    stream_reader_clear(&link->reader);
    stream_writer_clear(&link->writer);
    free(link->socket);
    free(link->reason);
    free(link);
}

static void on_socket_closed(uv_handle_t *socket)
{
    struct link *link = socket->data;
    uv_close((uv_handle_t *)&link->timer, on_timer_closed);
}

/* The first reason is the cause; later ones are its effects. */
static void note_end(struct link *link, enum link_end end, const char *reason)
{
    if (link->reason)
        return;
    link->end = end;
    link->reason = text_copy(reason);
}

static void tear_down(struct link *link, enum link_end end, const char *reason)
{
    if (link->phase == CLOSING)
        return;
    note_end(link, end, reason);
    link->phase = CLOSING;
    uv_timer_stop(&link->timer);
    if (link->dial)
        dial_cancel(link->dial);
    if (link->socket)
        uv_close((uv_handle_t *)link->socket, on_socket_closed);
    else
        uv_close((uv_handle_t *)&link->timer, on_timer_closed);
}

static void lose_socket(struct link *link, int status)
{
    SCOPED(scoped_free) char *reason = text_format("the connection broke: %s", uv_strerror(status));
    tear_down(link, LINK_FAILED, reason);
}

static void on_written(uv_write_t *request, int status)
{
    struct write *write = (struct write *)request;
    struct link *link = request->handle->data;
    link->sending_bytes -= arrlenu(write->buffer);
    arrfree(write->buffer);
    free(write);
    if (status)
        lose_socket(link, status);
    else if (link->phase == OPEN && !link_queued_bytes(link) && link->events->drained)
        link->events->drained(link->context);
}

/* Sends a buffer, which it takes over and which may be NULL, and what else TLS has to say. */
static void transmit(struct link *link, uint8_t *buffer)
{
    tls_take_output(link->tls, &buffer);
    if (!buffer)
        return;
    struct write *write = NEW(struct write);
    write->buffer = buffer;
    uv_buf_t piece = {.base = (char *)buffer, .len = arrlenu(buffer)};
    int status = uv_write(&write->request, (uv_stream_t *)link->socket, &piece, 1, on_written);
    link->spoken = true;
    if (!status) {
        link->sending_bytes += piece.len;
        return;
    }
    arrfree(buffer);
    free(write);
    lose_socket(link, status);
}

/* libuv calls on_read() next, which copies what came before it does anything else. */
static void allocate(uv_handle_t *socket, size_t suggested, uv_buf_t *room)
{
    (void)socket, (void)suggested;
    static _Thread_local char received[RECEIVE_BYTES];
    *room = uv_buf_init(received, sizeof received);
}

static void on_read(uv_stream_t *socket, ssize_t size, const uv_buf_t *room);

static void start_reading(struct link *link)
{
    int status = uv_read_start((uv_stream_t *)link->socket, allocate, on_read);
    if (status && status != UV_EALREADY)
        lose_socket(link, status);
}

static void on_deadline(uv_timer_t *timer)
{
    tear_down(timer->data, LINK_FAILED, "the peer did not finish the TLS handshake in time");
}

static void on_shut_down(uv_shutdown_t *request, int status)
{
    if (status)
        lose_socket(request->handle->data, status);
}

/* By now no item is in use. A peer that is turned away again and again must not pile input up. */
static void on_lingering(uv_timer_t *timer)
{
    struct link *link = timer->data;
    stream_reader_clear(&link->reader);
    uv_timer_start(timer, on_deadline,
                   link->end == LINK_CLOSED_HERE ? LINK_CLOSE_TIMEOUT_MS : FAILURE_LINGER_MS, 0);
}

static void linger(struct link *link, enum link_end end, const char *reason)
{
    if (link->phase == DIALLING)
        tear_down(link, end, reason);
    if (link->phase >= LINGERING)
        return;
    note_end(link, end, reason);
    link->phase = LINGERING;
    uv_timer_start(&link->timer, on_lingering, 0, 0);
    tls_end(link->tls);
    transmit(link, NULL);
    int status = uv_shutdown(&link->shutdown, (uv_stream_t *)link->socket, on_shut_down);
    if (status)
        lose_socket(link, status);
    else
        start_reading(link);
}

static void refuse(struct link *link, enum link_end end, const char *reason)
{
    Wire__Refusal refusal = WIRE__REFUSAL__INIT;
    refusal.reason = (char *)reason;
    link_send_record(link, WIRE_RECORD(REFUSAL, refusal, &refusal));
    linger(link, end, reason);
}

static void note_peer_closed(struct link *link)
{
    if (link->phase == SHAKING_HANDS && link->spoken)
        tear_down(link, LINK_FAILED, "the peer closed the connection during the TLS handshake");
    else if (stream_pending(&link->reader))
        tear_down(link, LINK_FAILED, "the peer closed the connection in the middle of a record");
    else
        tear_down(link, LINK_CLOSED_BY_PEER, "the peer closed the connection");
}

/* Acts on a failure. Returns whether there is more to do with what was received. */
static bool proceed(struct link *link, enum tls_status status, const struct error *error)
{
    if (status == TLS_ENDED)
        note_peer_closed(link);
    else if (status == TLS_REFUSED)
        tear_down(link, LINK_REFUSED, error->message);
    else if (status == TLS_FAILED)
        linger(link, LINK_FAILED, error->message);
    else
        transmit(link, NULL);
    return status == TLS_DONE && link->phase < LINGERING;
}

static uint64_t fed_bytes(const struct link *link)
{
    return link->reader.offset + stream_pending(&link->reader);
}

static bool decrypt_more(struct link *link)
{
    uint8_t plain[RECEIVE_BYTES];
    size_t size = sizeof plain;
    struct error error;
    if (!proceed(link, tls_read(link->tls, plain, &size, &error), &error))
        return false;
    if (!link_peer(link) && fed_bytes(link) + size > LINK_STRANGER_BYTES) {
        refuse(link, LINK_FAILED, "a peer without a certificate sent more than an enrolment");
        return false;
    }
    stream_feed(&link->reader, (struct bytes){plain, size});
    return true;
}

static void deliver(struct link *link, const struct stream_item *item)
{
    if (!link_peer(link))
        uv_timer_stop(&link->timer); /* it has asked in time, however long the answer takes */
    if (item->kind == STREAM_RECORD && item->record->kind_case == WIRE__RECORD__KIND_REFUSAL) {
        SCOPED(scoped_free)
        char *quoted = text_utf8(item->record->refusal->reason, LIMIT_TEXT_BYTES);
        SCOPED(scoped_free) char *reason = text_format("refused: %s", quoted);
        tear_down(link, LINK_REFUSED, reason);
    } else if (link->events->item) {
        link->events->item(link->context, item);
    }
}

static void tell_received(struct link *link, size_t bytes, size_t frames)
{
    if (link->phase == OPEN && link->events->received && (bytes || frames))
        link->events->received(link->context, bytes, frames);
}

static void deliver_items(struct link *link)
{
    for (bool more = true; more && link->phase == OPEN && !link->paused;) {
        uint64_t bytes = fed_bytes(link);
        uint64_t frames = link->reader.frames;
        struct stream_item item;
        struct error error;
        if (!stream_read(&link->reader, &item, &error)) {
            error_add_context(&error, "bad data on the connection");
            refuse(link, LINK_FAILED, error.message);
        } else if (item.kind != STREAM_NEEDS_MORE) {
            deliver(link, &item);
        } else {
            more = decrypt_more(link);
        }
        tell_received(link, fed_bytes(link) - bytes, link->reader.frames - frames);
    }
}

static void on_stranger_overdue(uv_timer_t *timer)
{
    refuse(timer->data, LINK_FAILED, "a peer without a certificate did not enrol in time");
}

static void shake_hands(struct link *link)
{
    struct error error;
    if (!proceed(link, tls_handshake(link->tls, &error), &error))
        return;
    link->phase = OPEN;
    uv_timer_stop(&link->timer);
    if (!link_peer(link)) {
        link_set_frame_limit(link, LINK_STRANGER_BYTES);
        uv_timer_start(&link->timer, on_stranger_overdue, LINK_STRANGER_MS, 0);
    }
    if (link->paused)
        uv_read_stop((uv_stream_t *)link->socket);
    if (link->events->ready)
        link->events->ready(link->context);
}

static void on_read(uv_stream_t *socket, ssize_t size, const uv_buf_t *room)
{
    struct link *link = socket->data;
    if (size == UV_EOF) {
        note_peer_closed(link);
    } else if (size < 0) {
        lose_socket(link, (int)size);
    } else if (size && link->phase < LINGERING) {
        link->spoken = true;
        tls_feed(link->tls, (struct bytes){(uint8_t *)room->base, size});
        if (link->phase == SHAKING_HANDS)
            shake_hands(link);
        deliver_items(link);
    }
}

static void begin_handshake(struct link *link)
{
    uv_os_fd_t descriptor;
    uv_fileno((uv_handle_t *)link->socket, &descriptor);
    uv_tcp_nodelay(link->socket, 1);
    uv_tcp_keepalive(link->socket, 1, KEEPALIVE_IDLE_SECONDS);
    setsockopt(descriptor, IPPROTO_TCP, TCP_KEEPINTVL, &(int){KEEPALIVE_INTERVAL_SECONDS},
               sizeof(int));
    setsockopt(descriptor, IPPROTO_TCP, TCP_USER_TIMEOUT, &(int){LINK_DEAD_PEER_MS}, sizeof(int));

    link->phase = SHAKING_HANDS;
    uv_timer_start(&link->timer, on_deadline, LINK_HANDSHAKE_TIMEOUT_MS, 0);
    start_reading(link);
    if (link->phase == SHAKING_HANDS)
        shake_hands(link);
}

static struct link *link_new(uv_loop_t *loop, const struct link_events *events, void *context)
{
    struct link *link = NEW(struct link);
    link->events = events;
    link->context = context;
    uv_timer_init(loop, &link->timer);
    link->timer.data = link;
    return link;
}

static void on_dialled(void *context, uv_tcp_t *socket, const char *reason)
{
    struct link *link = context;
    link->dial = NULL;
    link->socket = socket;
    if (!socket) {
        tear_down(link, LINK_FAILED, reason);
        return;
    }
    socket->data = link;
    begin_handshake(link);
}

struct link *link_connect(uv_loop_t *loop, const struct identity *identity,
                          const struct address *server, const struct link_events *events,
                          void *context)
{
    struct link *link = link_new(loop, events, context);
    const char *host = *server->host ? server->host : "localhost";
    link->address = *server;
    link->tls = tls_new(identity, host);
    link->dial = dial_start(loop, host, server->port, LINK_CONNECT_TIMEOUT_MS, on_dialled, link);
    return link;
}

struct link *link_accept(uv_stream_t *listener, const struct identity *identity,
                         const struct link_events *events, void *context)
{
    struct link *link = link_new(listener->loop, events, context);
    link->tls = tls_new(identity, NULL);
    link->reader.shows_pulses = link->reader.tells_casts = true;
    link->socket = NEW(uv_tcp_t);
    uv_tcp_init(listener->loop, link->socket);
    link->socket->data = link;

    struct sockaddr_storage peer = {0};
    int size = sizeof peer;
    int status = uv_accept(listener, (uv_stream_t *)link->socket);
    if (!status)
        status = uv_tcp_getpeername(link->socket, (struct sockaddr *)&peer, &size);
    address_from_socket(&link->address, (struct sockaddr *)&peer);
    if (status)
        lose_socket(link, status);
    else
        begin_handshake(link);
    return link;
}

void link_set_purpose(struct link *link, enum purpose purpose)
{
    tls_set_purpose(link->tls, purpose);
}

const struct tls *link_tls(const struct link *link)
{
    return link->tls;
}

const struct subject *link_peer(const struct link *link)
{
    return tls_peer(link->tls);
}

const char *link_address(const struct link *link)
{
    return link->address.text;
}

struct stream_writer *link_writer(struct link *link)
{
    return &link->writer;
}

void link_flush(struct link *link)
{
    SCOPED(scoped_array) uint8_t *plain = link->writer.output;
    link->writer.output = NULL;
    if (link->phase != OPEN)
        return;
    uint8_t *encrypted = NULL;
    struct error error;
    bool written = tls_write(link->tls, buffer_bytes(plain), &encrypted, &error);
    transmit(link, encrypted);
    if (!written)
        linger(link, LINK_FAILED, error.message);
}

void link_send_record(struct link *link, const Wire__Record *record)
{
    stream_write_record(&link->writer, record);
    link_flush(link);
}

void link_send_interval(struct link *link, const struct interval *interval)
{
    stream_write_interval(&link->writer, interval);
    link_flush(link);
}

size_t link_queued_bytes(const struct link *link)
{
    return link->sending_bytes + arrlenu(link->writer.output);
}

bool link_is_stalled(const struct link *link)
{
    uv_os_fd_t descriptor;
    struct tcp_info info;
    return link && link->phase == OPEN && !uv_fileno((uv_handle_t *)link->socket, &descriptor) &&
           !getsockopt(descriptor, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) &&
           info.tcpi_retransmits >= STALLED_RETRANSMISSIONS;
}

void link_pause(struct link *link)
{
    link->paused = true;
    if (link->phase == OPEN)
        uv_read_stop((uv_stream_t *)link->socket);
}

/* What was received before the pause comes first, or the end of input could overtake it. */
static void on_resumed(uv_timer_t *timer)
{
    struct link *link = timer->data;
    deliver_items(link);
    if (link->phase == OPEN && !link->paused)
        start_reading(link);
}

void link_resume(struct link *link)
{
    if (link->paused && link->phase == OPEN)
        uv_timer_start(&link->timer, on_resumed, 0, 0);
    link->paused = false;
}

void link_set_frame_limit(struct link *link, size_t bytes)
{
    link->reader.frame_limit = bytes;
}

void link_finish(struct link *link)
{
    link_flush(link);
    linger(link, LINK_CLOSED_HERE, "closed at this end");
}

void link_refuse(struct link *link, const char *format, ...)
{
    char reason[LIMIT_TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    refuse(link, LINK_CLOSED_HERE, reason);
}

void link_close(struct link *link)
{
    if (link)
        tear_down(link, LINK_CLOSED_HERE, "closed at this end");
}
