#include "agent/uplink/uplink.h"

#include <string.h>
#include <sys/param.h>
#include <time.h>

#include "agent/uplink/directory.h"
#include "agent/uplink/renewal.h"
#include "agent/uplink/sender.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/model/message.h"
#include "common/net/link.h"

enum { TICK_MS = 1000, RETURN_SECONDS = 900, INCOMING_FRAME_BYTES = 64 << 10 };

struct uplink {
    struct servers servers;
    struct address server; /* the one last dialled */
    uint64_t return_ns;    /* when to leave a server that is not the first */
    bool stays;            /* the link was given up for a reason that is not the server's fault */
    struct uplink_listener listener;
    struct identity *identity;
    char *renewable_path; /* NULL if the identity is in several files */
    struct notices renewal_notices;
    uint64_t process;
    uint64_t run;
    uint64_t interval_ns;
    uint64_t latest_interval_ns;
    bool keeps_dates; /* so its clock has no vote */
    struct disk *disk;
    struct sender sender;
    uv_timer_t tick;
    uv_timer_t retry;
    struct link *link;
    char *given_up; /* why we closed the link */
    void (*settled)(void *context);
    void *settled_context;
    int closing; /* how many of the timers and the link have yet to close */
};

/* Unlike the monotonic clock, it goes on while the host is suspended, as the wall clock does. */
static uint64_t uptime_ns(void)
{
    return clock_read_ns(CLOCK_BOOTTIME);
}

/* The last part of the kernel's random UUID. */
static uint64_t read_boot(void)
{
    SCOPED(scoped_free) char *uuid = file_text("/proc/sys/kernel/random/boot_id");
    const char *dash = uuid ? strrchr(uuid, '-') : NULL;
    return dash ? strtoull(dash + 1, NULL, 16) : 0;
}

static void uplink_free(struct uplink *uplink)
{
    sender_clear(&uplink->sender);
    notices_clear(&uplink->renewal_notices);
    spool_close(uplink->sender.spool);
    directory_close(uplink->disk);
    identity_close(uplink->identity);
    free(uplink->renewable_path);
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

/* The next connection follows at once, and nothing that is unacknowledged is lost. */
static void give_up(struct uplink *uplink, const char *reason)
{
    if (!uplink->given_up)
        uplink->given_up = text_copy(reason);
    link_close(uplink->link);
}

static void reconnect(struct uplink *uplink, const char *reason)
{
    if (!uplink->link || uplink->stays)
        return;
    give_up(uplink, reason);
    uplink->stays = true;
}

/* Or the fleet would gather where it happened to be after the last failures. A new connection ends
 * a trace, so traces put it off. */
static void put_off_return(struct uplink *uplink)
{
    uplink->return_ns =
        uptime_ns() + (RETURN_SECONDS + arc4random_uniform(RETURN_SECONDS)) * NS_PER_SECOND;
}

static void send_status(struct uplink *uplink, uint64_t stamp)
{
    struct spool_depth depth = spool_depth(uplink->sender.spool);
    Wire__Status status = WIRE__STATUS__INIT;
    status.stamp = stamp;
    status.process = uplink->process;
    status.run = uplink->run;
    status.spool_bytes = depth.bytes;
    status.spool_intervals = depth.intervals;
    if (depth.is_counted)
        status.counted_case = WIRE__STATUS__COUNTED_SPOOL_INTERVALS;
    status.interval_ns = MAX(uplink->interval_ns, uplink->latest_interval_ns);
    if ((int64_t)status.interval_ns < uplink->sender.pulser.length_ns / 3 * 2)
        status.detail_interval_ns = uplink->sender.pulser.length_ns;
    struct dating *dating = &uplink->sender.dating;
    uint64_t now_ns = uptime_ns();
    int64_t wall_ns = clock_wall_ns();
    dating_read_clock(dating, now_ns, wall_ns);
    status.time_ns = uplink->keeps_dates ? 0 : wall_ns;
    status.uptime_ns = dating->boot ? now_ns : 0;
    status.shift_ns = dating_shift_ns(dating);
    if (dating->knows_fleet)
        status.told_case = WIRE__STATUS__TOLD_SHIFT_NS;
    link_send_record(uplink->link, WIRE_RECORD(STATUS, status, &status));
}

static void renew(struct uplink *uplink, const Wire__Certificates *offer)
{
    struct error error;
    struct identity *renewed = NULL;
    if (uplink->renewable_path)
        renewed = renewal_accept(uplink->identity, uplink->renewable_path, offer, &error);
    else
        error_set(&error,
                  "it is in several files, so your CA must renew it; then reload the agent");
    SCOPED(scoped_free)
    char *moment = clock_describe((renewed ? renewed : uplink->identity)->subject.expires_ns);
    if (!renewed) {
        notices_say(&uplink->renewal_notices,
                    "warning: cannot renew the identity, which expires at %s: %s", moment,
                    error.message);
        return;
    }
    log_line("renewed the certificate, until %s", moment);
    identity_close(uplink->identity);
    uplink->identity = renewed;
    reconnect(uplink, "closed, to show the new certificate");
}

static void on_ready(void *context)
{
    struct uplink *uplink = context;
    sender_connected(&uplink->sender, link_writer(uplink->link), uptime_ns());
    send_status(uplink, 0);
}

static void on_item(void *context, const struct stream_item *item)
{
    struct uplink *uplink = context;
    sender_receive(&uplink->sender, item, uptime_ns());
    flush(uplink);
    const Wire__Record *record = item->kind == STREAM_RECORD ? item->record : NULL;
    if (record && record->kind_case == WIRE__RECORD__KIND_POLL)
        send_status(uplink, record->poll->stamp);
    else if (record && record->kind_case == WIRE__RECORD__KIND_CERTIFICATES)
        renew(uplink, record->certificates);
    else if (record)
        uplink->listener.record(uplink->listener.context, record);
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
        &uplink->sender, end == LINK_CLOSED_HERE ? uplink->given_up : reason, uptime_ns());
    free(uplink->given_up);
    uplink->given_up = NULL;
    if (!uplink->stays)
        servers_move_on(&uplink->servers, end == LINK_REFUSED);
    uplink->stays = false;
    uv_timer_start(&uplink->retry, on_retry, delay_ns / NS_PER_MS, 0);
    uplink->listener.disconnected(uplink->listener.context);
}

static void on_retry(uv_timer_t *timer)
{
    static const struct link_events events = {
        .ready = on_ready, .item = on_item, .closed = on_closed};
    struct uplink *uplink = timer->data;
    uplink->server = uplink->servers.all[uplink->servers.current];
    put_off_return(uplink);
    uplink->link = link_connect(timer->loop, uplink->identity, &uplink->server, &events, uplink);
    link_set_purpose(uplink->link, PURPOSE_DELIVERY);
    link_set_frame_limit(uplink->link, INCOMING_FRAME_BYTES);
}

static void on_tick(uv_timer_t *timer)
{
    struct uplink *uplink = timer->data;
    struct error error;
    if (!sender_tick(&uplink->sender, uptime_ns(), clock_wall_ns(), &error))
        give_up(uplink, error.message);
    else if (link_is_stalled(uplink->link)) /* a new one finds the way back sooner */
        give_up(uplink, "the network has stopped carrying the connection");
    if (uplink->servers.current && uplink->sender.welcomed && uptime_ns() >= uplink->return_ns) {
        uplink->servers.current = 0;
        reconnect(uplink, "closed, to return to this host's first server");
    }
    flush(uplink);
    report_if_settled(uplink);
}

static void log_notice(void *context, const char *message)
{
    (void)context;
    log_line("%s", message);
}

static bool open_identity(struct uplink *uplink, const struct identity_files *files,
                          struct error *error)
{
    struct identity *identity = identity_open(files, ROLE_BIT(ROLE_AGENT), error);
    if (!identity)
        return false;
    if (uplink->identity &&
        X509_cmp(sk_X509_value(identity->chain, 0), sk_X509_value(uplink->identity->chain, 0)) != 0)
        reconnect(uplink, "closed, to show the new certificate");
    identity_close(uplink->identity);
    uplink->identity = identity;
    free(uplink->renewable_path);
    uplink->renewable_path = files->key || files->authorities ? NULL : text_copy(files->path);
    notices_clear(&uplink->renewal_notices);
    return true;
}

bool uplink_reload(struct uplink *uplink, const struct uplink_settings *settings,
                   struct error *error)
{
    if (!open_identity(uplink, &settings->identity, error))
        return false;
    struct servers servers = settings->servers;
    servers_rank(&servers, uplink->identity->subject.name);
    if (!servers_match(&servers, &uplink->servers)) {
        uplink->servers = servers;
        if (strcmp(servers.all[0].text, uplink->server.text) != 0)
            reconnect(uplink, "closed, since the settings name another server");
    }
    spool_set_limits(uplink->sender.spool, settings->limits);
    return true;
}

static bool open_files(struct uplink *uplink, const struct uplink_settings *settings,
                       struct error *error)
{
    uplink->disk = open_identity(uplink, &settings->identity, error)
                       ? directory_open(settings->spool, error)
                       : NULL;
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
    uplink->servers = settings->servers;
    uplink->listener = listener;
    uplink->interval_ns = settings->interval_ns;
    uplink->keeps_dates = settings->keeps_dates;
    uplink->sender.dating.boot = settings->keeps_dates ? 0 : read_boot();
    uplink->sender.pulser.length_ns = (int64_t)settings->detail_interval_ns;
    uplink->sender.server = uplink->server.text;
    uplink->sender.notices.audience.hear = log_notice;
    uplink->renewal_notices.audience.hear = log_notice;
    arc4random_buf(&uplink->process, sizeof uplink->process);
    arc4random_buf(uplink->sender.random, sizeof uplink->sender.random);
    if (!open_files(uplink, settings, error)) {
        uplink_free(uplink);
        return NULL;
    }
    servers_rank(&uplink->servers, uplink->identity->subject.name);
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

void uplink_submit(struct uplink *uplink, const struct interval *interval)
{
    uplink->run = interval->run;
    uplink->latest_interval_ns = interval->duration_ns;
    uint64_t now_ns = uptime_ns();
    dating_read_clock(&uplink->sender.dating, now_ns, clock_wall_ns());
    sender_submit(&uplink->sender, interval, now_ns);
    flush(uplink);
}

void uplink_report(struct uplink *uplink, const Wire__TraceReport *report)
{
    put_off_return(uplink);
    if (!uplink->sender.welcomed)
        return;
    SCOPED(scoped_message) Wire__TraceReport *placed = message_copy(report);
    dating_place_report(&uplink->sender.dating, placed);
    link_send_record(uplink->link, WIRE_RECORD(TRACE_REPORT, trace_report, placed));
}

void uplink_when_settled(struct uplink *uplink, void (*settled)(void *context), void *context)
{
    sender_finish(&uplink->sender, uptime_ns());
    uplink->settled = settled;
    uplink->settled_context = context;
    uv_timer_start(&uplink->tick, on_tick, 0, TICK_MS);
}
