/* How aggregators learn of each other, and pass peer messages. */
#include <inttypes.h>

#include "aggregator/store/clickhouse/parts.h"
#include "common/base/text.h"

enum { LEAVING_TIMEOUT_MS = 2000 };

/* The last peer message that was collected from a sender. */
struct cursor {
    uint64_t sender;
    uint64_t number;
};

static bool is_recent(uint64_t met_ns)
{
    return met_ns && clock_monotonic_ns() - met_ns < ABSENCE_SECONDS * NS_PER_SECOND;
}

bool has_lost_touch(struct store *store)
{
    pthread_mutex_lock(&store->mutex);
    bool has = store->met_ns && !is_recent(store->met_ns);
    pthread_mutex_unlock(&store->mutex);
    return has;
}

void find_own_slots(struct store *store, bool slots[SLOTS])
{
    pthread_mutex_lock(&store->mutex);
    for (size_t slot = 0; slot < SLOTS; slot++)
        slots[slot] =
            is_recent(store->met_ns) && sharing_is_own(store->member, store->members, slot);
    pthread_mutex_unlock(&store->mutex);
}

static struct peer_message take_peer_message(struct reply *reply)
{
    struct peer_message peer_message = {.member = take_number(reply, 8)};
    peer_message.number = take_number(reply, 8);
    struct bytes content = take_bytes(reply);
    buffer_append(&peer_message.content, content.data, content.size);
    return peer_message;
}

bool peer_messages_select(struct store_view *view, const struct statement *statement,
                          struct peer_message **peer_messages, struct error *error)
{
    SCOPED(reply_clear) struct reply reply = {0};
    if (!client_run(&view->client, statement, &reply, error))
        return false;
    while (reply_has_more(&reply)) {
        struct peer_message peer_message = take_peer_message(&reply);
        arrput(*peer_messages, peer_message);
    }
    return reply_check(&reply, error);
}

static bool tell(struct store_view *view, struct bytes peer_status, uint32_t written,
                 long timeout_ms, struct error *error)
{
    SCOPED(scoped_array) uint8_t *row = NULL;
    put_number(&row, view->store->member, 8);
    put_bytes(&row, peer_status);
    put_number(&row, written, 4);
    struct statement statement = {"INSERT INTO members FORMAT RowBinary", row,
                                  .timeout_ms = timeout_ms};
    return client_run(&view->client, &statement, NULL, error);
}

/* If this fails, the others only take longer to notice. */
static void leave(struct store_view *view)
{
    struct error error;
    if (view->began)
        tell(view, (struct bytes){0}, view->began + 1, LEAVING_TIMEOUT_MS, &error);
}

static bool meet(struct store_view *view, struct bytes peer_status, struct peer_message **others,
                 struct error *error)
{
    struct store *store = view->store;
    SCOPED(reply_clear) struct reply reply = {0};
    uint64_t began_ns = clock_monotonic_ns();
    if (!client_ask(&view->client, &reply, error, "SELECT now()"))
        return false;
    view->began = take_number(&reply, 4);
    view->began_ns = began_ns;
    SCOPED(scoped_free)
    char *sql = text_format("SELECT member, toUInt64(0), argMax(news, written) FROM members"
                            " WHERE written > toDateTime(%" PRIu32 ") AND member != %" PRIu64
                            " GROUP BY member HAVING notEmpty(argMax(news, written))",
                            view->began - ABSENCE_SECONDS, store->member);
    if (!reply_check(&reply, error) || !tell(view, peer_status, view->began, 0, error) ||
        !peer_messages_select(view, &(struct statement){sql, .parameters = ONE_THREAD}, others,
                              error))
        return false;
    pthread_mutex_lock(&store->mutex);
    array_reset(store->members);
    array_each(other, *others)
        arrput(store->members, other->member);
    store->met_ns = began_ns;
    pthread_mutex_unlock(&store->mutex);
    return true;
}

static bool post(struct store_view *view, const struct peer_message *peer_messages,
                 struct error *error)
{
    SCOPED(scoped_array) uint8_t *rows = NULL;
    array_each(peer_message, peer_messages) {
        put_number(&rows, peer_message->member, 8);
        put_number(&rows, view->store->member, 8);
        put_number(&rows, peer_message->number, 8);
        put_bytes(&rows, buffer_bytes(peer_message->content));
        put_number(&rows, view_now(view), 4);
    }
    return !rows ||
           client_run(&view->client,
                      &(struct statement){"INSERT INTO letters FORMAT RowBinary", .rows = rows},
                      NULL, error);
}

static void advance(struct store_view *view, const struct peer_message *peer_message)
{
    array_each(cursor, view->cursors)
        if (cursor->sender == peer_message->member) {
            cursor->number = peer_message->number;
            return;
        }
    arrput(view->cursors, ((struct cursor){peer_message->member, peer_message->number}));
}

static bool collect(struct store_view *view, struct peer_message **peer_messages,
                    struct error *error)
{
    SCOPED(scoped_free)
    char *sql =
        text_format("SELECT sender, number, content FROM letters WHERE recipient = %" PRIu64,
                    view->store->member);
    array_each(cursor, view->cursors)
        text_append(&sql, " AND (sender != %" PRIu64 " OR number > %" PRIu64 ")", cursor->sender,
                    cursor->number);
    text_append(&sql, " ORDER BY sender, number LIMIT 1 BY sender, number");
    if (!peer_messages_select(view, &(struct statement){sql, .parameters = ONE_THREAD},
                              peer_messages, error)) {
        peer_messages_clear(peer_messages);
        return false;
    }
    array_each(peer_message, *peer_messages)
        advance(view, peer_message);
    return true;
}

const struct sharing clickhouse_sharing = {
    meet, leave, post, collect, journal_lock, journal_unlock, journal_read, journal_append,
};
