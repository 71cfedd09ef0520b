#include "agent/uplink/uplink.h"

#include "agent/uplink/directory.h"
#include "agent/uplink/sender.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/model/builder.h"
#include "common/net/link.h"

enum { TICK_MS = 1000, INCOMING_FRAME_BYTES = 64 << 10 };

struct uplink {
    struct address server;
    struct uplink_listener listener;
    struct identity *identity;
    struct disk *disk;
    struct sender sender;
    struct builder *builder;
    uv_timer_t tick;
    uv_timer_t retry;
    struct link *link;
    char *given_up; /* why we closed the link */
    void (*settled)(void *context);
    void *settled_context;
    int closing; /* how many of the timers and the link have yet to close */
};

static void uplink_free(struct uplink *uplink)
{
    sender_clear(&uplink->sender);
    spool_close(uplink->sender.spool);
    directory_close(uplink->disk);
    identity_close(uplink->identity);
    builder_free(uplink->builder);
    free(uplink->given_up);
    free(uplink);
}

static void note_part_closed(struct uplink *uplink)
{
    if (--uplink->closing == 0)
        uplink_free(uplink);
}

static void flush(struct uplink *uplink)
{
    if (uplink->link)
        link_flush(uplink->link);
}

static void report_if_settled(struct uplink *uplink)
{
    void (*settled)(void *) = uplink->settled;
    if (!settled || !spool_is_settled(uplink->sender.spool))
        return;
    uplink->settled = NULL;
    settled(uplink->settled_context);
}

static void on_ready(void *context)
{
    struct uplink *uplink = context;
    sender_connected(&uplink->sender, link_writer(uplink->link), clock_monotonic_ns());
}

static void on_item(void *context, const struct stream_item *item)
{
    struct uplink *uplink = context;
    sender_receive(&uplink->sender, item, clock_monotonic_ns());
    flush(uplink);
    if (item->kind == STREAM_RECORD)
        uplink->listener.record(uplink->listener.context, item->record);
    report_if_settled(uplink);
}

static void on_retry(uv_timer_t *timer);

static void on_closed(void *context, enum link_end end, const char *reason)
{
    struct uplink *uplink = context;
    uplink->link = NULL;
    if (uplink->closing) {
        note_part_closed(uplink);
        return;
    }
    uint64_t delay_ns = sender_disconnected(
        &uplink->sender, end == LINK_CLOSED_HERE ? uplink->given_up : reason, clock_monotonic_ns());
    uv_timer_start(&uplink->retry, on_retry, delay_ns / NS_PER_MS, 0);
    uplink->listener.disconnected(uplink->listener.context);
}

static void on_retry(uv_timer_t *timer)
{
    static const struct link_events events = {
        .ready = on_ready, .item = on_item, .closed = on_closed};
    struct uplink *uplink = timer->data;
    uplink->link = link_connect(timer->loop, uplink->identity, &uplink->server, &events, uplink);
    link_set_frame_limit(uplink->link, INCOMING_FRAME_BYTES);
}

static void on_tick(uv_timer_t *timer)
{
    struct uplink *uplink = timer->data;
    struct error error;
    if (!sender_tick(&uplink->sender, clock_monotonic_ns(), clock_wall_ns(), &error)) {
        free(uplink->given_up);
        uplink->given_up = text_copy(error.message);
        link_close(uplink->link);
    }
    flush(uplink);
    report_if_settled(uplink);
}

static void log_notice(void *context, const char *message)
{
    (void)context;
    log_line("%s", message);
}

static bool open_files(struct uplink *uplink, const struct uplink_settings *settings,
                       struct error *error)
{
    uplink->identity = identity_open(&settings->identity, ROLE_BIT(ROLE_AGENT), error);
    uplink->disk = uplink->identity ? directory_open(settings->spool, error) : NULL;
    if (!uplink->disk)
        return false;
    uplink->sender.spool =
        spool_open(uplink->disk, settings->limits, uplink->sender.notices.audience, error);
    return uplink->sender.spool || FAIL_CONTEXT(error, "spool %s", settings->spool);
}

struct uplink *uplink_open(uv_loop_t *loop, const struct uplink_settings *settings,
                           struct uplink_listener listener, struct error *error)
{
    struct uplink *uplink = NEW(struct uplink);
    uplink->server = settings->server;
    uplink->listener = listener;
    uplink->sender.server = uplink->server.text;
    uplink->sender.notices.audience.hear = log_notice;
    arc4random_buf(uplink->sender.random, sizeof uplink->sender.random);
    if (!open_files(uplink, settings, error)) {
        uplink_free(uplink);
        return NULL;
    }
    uplink->builder = builder_new();
    uv_timer_init(loop, &uplink->tick);
    uv_timer_init(loop, &uplink->retry);
    uplink->tick.data = uplink->retry.data = uplink;
    uv_timer_start(&uplink->tick, on_tick, TICK_MS, TICK_MS);
    uv_timer_start(&uplink->retry, on_retry, 0, 0);
    return uplink;
}

static void on_timer_closed(uv_handle_t *timer)
{
    note_part_closed(timer->data);
}

void uplink_close(struct uplink *uplink)
{
    if (!uplink)
        return;
    uplink->closing = uplink->link ? 3 : 2;
    link_close(uplink->link);
    uv_close((uv_handle_t *)&uplink->tick, on_timer_closed);
    uv_close((uv_handle_t *)&uplink->retry, on_timer_closed);
}

void uplink_submit(struct uplink *uplink, const struct interval *interval,
                   enum histograms histograms)
{
    /* One that does not unpack goes as it is, so that the aggregator accounts for it. */
    struct interval shared;
    struct error error;
    if (histograms == HISTOGRAMS_PER_GUEST &&
        builder_share_histograms(uplink->builder, interval, &shared, &error))
        interval = &shared;
    sender_submit(&uplink->sender, interval, clock_monotonic_ns());
    flush(uplink);
}

void uplink_send(struct uplink *uplink, const Wire__Record *record)
{
    if (uplink->sender.welcomed)
        link_send_record(uplink->link, record);
}

void uplink_when_settled(struct uplink *uplink, void (*settled)(void *context), void *context)
{
    uplink->settled = settled;
    uplink->settled_context = context;
    uv_timer_start(&uplink->tick, on_tick, 0, TICK_MS);
}
