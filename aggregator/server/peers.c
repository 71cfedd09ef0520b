#include "aggregator/server/peers.h"

#include <stdio.h>
#include <string.h>

#include "aggregator/server/exporters.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/message_literal.h"
#include "common/model/message.h"
#include "common/net/subject.h"
#include "common/service/job.h"
#include "common/stream/writer.h"
#include "proto/cluster.pb-c.h"

enum {
    PAUSE_MS = 500,
    TRACING_PAUSE_MS = 200,
    UNPACKING_BUDGET = 256 << 20,
    LIMIT_UNPOSTED_BYTES = 64 << 20,
};

#define MEETING_NS (2 * NS_PER_SECOND)
#define ABSENCE_NS (10 * NS_PER_SECOND)

/* To the relay, one host's agent at another aggregator, or the operator there who traces it. */
struct channel {
    uint64_t member;
    uint64_t leg;
    bool is_agent;
    bool is_over;
    char host[LIMIT_NAME_BYTES + 1];
};

struct whereabouts {
    uint64_t member;
    int64_t time_ns;
};

struct peers {
    struct peers_owner owner;
    struct job *job;
    uint64_t met_ns;
    bool is_cut_off;
    bool is_answering;
    struct host_statuses host_statuses;
    struct whereabouts *whereabouts; /* numbered as those are */
    struct exporters exporters;
    struct channel **channels;
    struct peer_message *unposted;
    size_t unposted_bytes;
    uint64_t last_peer_message;

    /* Of the thread. */
    const struct sharing *sharing;
    struct store_view *view;
    bool meets;
    uint8_t *peer_status;
    struct peer_message *posting;
    struct peer_message *others;
    struct peer_message *collected;
    bool succeeded;
    struct error error;
};

static void work(void *context)
{
    struct peers *peers = context;
    const struct sharing *sharing = peers->sharing;
    peer_messages_clear(&peers->others);
    peers->succeeded =
        (!peers->meets || sharing->meet(peers->view, buffer_bytes(peers->peer_status),
                                        &peers->others, &peers->error)) &&
        sharing->post(peers->view, peers->posting, &peers->error) &&
        sharing->collect(peers->view, &peers->collected, &peers->error);
}

/* A host's status and its message spell these alike. */
#define COPY_HOST_STATUS(to, from)                                                                 \
    ((to)->connected = (from)->connected,                                                          \
     (to)->certificate_expires_ns = (from)->certificate_expires_ns,                                \
     (to)->has_spool = (from)->has_spool, (to)->spool_bytes = (from)->spool_bytes,                 \
     (to)->is_spool_counted = (from)->is_spool_counted,                                            \
     (to)->spool_intervals = (from)->spool_intervals,                                              \
     (to)->has_clock_offset = (from)->has_clock_offset,                                            \
     (to)->clock_offset_ns = (from)->clock_offset_ns,                                              \
     (to)->interval_offset_ns = (from)->interval_offset_ns,                                        \
     (to)->interval_ns = (from)->interval_ns,                                                      \
     (to)->detail_interval_ns = (from)->detail_interval_ns)

static void write_peer_status(struct peers *peers)
{
    SCOPED(host_statuses_clear) struct host_statuses own = {0};
    peers->owner.survey(peers->owner.context, &own);
    array_reset(peers->peer_status);
    /* Messages that follow each other merge, and their lists add up. */
    message_pack(MESSAGE(PeerStatus, peer_status, .time_ns = clock_wall_ns()), &peers->peer_status);
    exporters_tell(&peers->exporters, &peers->peer_status);
    array_each(status, own.all) {
        Wire__HostStatus *host =
            MESSAGE(HostStatus, host_status, .clone_address = status->clone_address);
        host->host = (char *)intern_table_key(&own.names, status - own.all);
        COPY_HOST_STATUS(host, status);
        message_pack(MESSAGE(PeerStatus, peer_status, .hosts = &host, .n_hosts = 1),
                     &peers->peer_status);
    }
}

/* A dead aggregator's last peer status lingers, so the latest counts. */
static void read_peer_status(struct peers *peers, const struct peer_message *peer_message)
{
    struct error error;
    SCOPED(scoped_message)
    Wire__PeerStatus *peer_status =
        message_unpack(&wire__peer_status__descriptor, buffer_bytes(peer_message->content),
                       UNPACKING_BUDGET, &error);
    if (peer_status)
        exporters_hear(&peers->exporters, peer_status);
    for (size_t index = 0; peer_status && index < peer_status->n_hosts; index++) {
        const Wire__HostStatus *host = peer_status->hosts[index];
        struct host_status *status = host_statuses_of(&peers->host_statuses, host->host);
        size_t number = status - peers->host_statuses.all;
        if (number == arrlenu(peers->whereabouts))
            arrput(peers->whereabouts, (struct whereabouts){0});
        if (*host->clone_address)
            snprintf(status->clone_address, sizeof status->clone_address, "%s",
                     host->clone_address);
        if (!host->connected || peer_status->time_ns < peers->whereabouts[number].time_ns)
            continue;
        peers->whereabouts[number] =
            (struct whereabouts){peer_message->member, peer_status->time_ns};
        COPY_HOST_STATUS(status, host);
    }
}

static bool is_among(const struct peer_message *members, uint64_t member)
{
    array_each(each, members)
        if (each->member == member)
            return true;
    return false;
}

static void take_members(struct peers *peers, const struct peer_message *members)
{
    host_statuses_clear(&peers->host_statuses);
    arrfree(peers->whereabouts);
    exporters_forget_others(&peers->exporters);
    array_each(member, members)
        read_peer_status(peers, member);
    array_each(channel, peers->channels)
        if (!(*channel)->is_over && !is_among(members, (*channel)->member)) {
            (*channel)->is_over = true;
            relay_forget(peers->owner.relay, *channel);
        }
}

static struct channel *add_channel(struct peers *peers, uint64_t member, const char *host)
{
    struct channel *channel = NEW(struct channel);
    channel->member = member;
    snprintf(channel->host, sizeof channel->host, "%s", host);
    arrput(peers->channels, channel);
    return channel;
}

static void start_trace(struct peers *peers, uint64_t member,
                        const Wire__TraceMessage *peer_message)
{
    struct channel *channel = add_channel(peers, member, peer_message->host);
    channel->leg = peer_message->leg;
    Wire__TraceRequest request = *peer_message->record->trace_request;
    request.hosts = (char *[]){channel->host};
    request.n_hosts = 1;
    struct relay *relay = peers->owner.relay;
    struct error error;
    peers->is_answering = true;
    /* Reports would cross to the other aggregator through a table, which keeps them for days. */
    bool started = request.single_events && request.single_events->code
                       ? FAIL(&error, "its agent is connected to another aggregator, and guests' "
                                      "addresses are never stored; ask that one with --server")
                       : relay_request(relay, channel, request.asker ? request.asker : "",
                                       "another aggregator", &request, &error);
    peers->is_answering = false;
    Wire__TraceReport *report =
        MESSAGE(TraceReport, trace_report, .state = WIRE__TRACE_REPORT__STATE__FAILED,
                .note = error.message);
    if (!started)
        peers_send(peers, channel, WIRE_RECORD(TRACE_REPORT, trace_report, report));
}

static void read_peer_message(struct peers *peers, const struct peer_message *sealed)
{
    struct error error;
    SCOPED(scoped_message)
    Wire__TraceMessage *peer_message = message_unpack(
        &wire__trace_message__descriptor, buffer_bytes(sealed->content), UNPACKING_BUDGET, &error);
    Wire__Record__KindCase kind =
        peer_message && peer_message->record ? peer_message->record->kind_case : 0;
    if (kind == WIRE__RECORD__KIND_TRACE_REQUEST)
        start_trace(peers, sealed->member, peer_message);
    bool is_report = kind == WIRE__RECORD__KIND_TRACE_REPORT;
    if (!is_report && kind != WIRE__RECORD__KIND_TRACE_STOP)
        return;
    array_each(each, peers->channels) {
        struct channel *channel = *each;
        if (channel->member != sealed->member || channel->leg != peer_message->leg ||
            channel->is_agent != is_report || channel->is_over)
            continue;
        if (!is_report) {
            relay_stop(peers->owner.relay, channel);
            return;
        }
        Wire__TraceReport *report = peer_message->record->trace_report;
        report->id = channel->leg;
        channel->is_over = report->state != WIRE__TRACE_REPORT__STATE__RUNNING;
        relay_report(peers->owner.relay, channel, report);
    }
}

static void sweep_channels(struct peers *peers)
{
    for (size_t index = arrlenu(peers->channels); index-- > 0;) {
        struct channel *channel = peers->channels[index];
        if (!channel->is_agent && peers->unposted_bytes > LIMIT_UNPOSTED_BYTES)
            relay_stop(peers->owner.relay, channel);
        if (channel->is_over) {
            free(channel);
            arrdelswap(peers->channels, index);
        }
    }
}

static bool prepare(void *context)
{
    struct peers *peers = context;
    peers->meets = !peers->met_ns || clock_monotonic_ns() - peers->met_ns >= MEETING_NS;
    if (peers->meets)
        write_peer_status(peers);
    if (peers->posting)
        return true;
    peers->posting = peers->unposted;
    peers->unposted = NULL;
    peers->unposted_bytes = 0;
    return true;
}

static void on_done(void *context)
{
    struct peers *peers = context;
    if (peers->succeeded && peers->meets) {
        if (peers->is_cut_off)
            log_line("in touch with the other aggregators again");
        peers->is_cut_off = false;
        peers->met_ns = clock_monotonic_ns();
        take_members(peers, peers->others);
        peers->owner.met(peers->owner.context);
    } else if (!peers->succeeded && !peers->is_cut_off &&
               clock_monotonic_ns() - peers->met_ns > ABSENCE_NS) {
        log_warning("out of touch with the other aggregators, and so with their revocations: %s",
                    peers->error.message);
        peers->is_cut_off = true;
        take_members(peers, NULL);
    }
    if (peers->succeeded)
        peer_messages_clear(&peers->posting);
    array_each(peer_message, peers->collected)
        read_peer_message(peers, peer_message);
    peer_messages_clear(&peers->collected);
    sweep_channels(peers);
    bool is_tracing = arrlen(peers->channels) || peers->unposted;
    job_start_in(peers->job, is_tracing ? TRACING_PAUSE_MS : PAUSE_MS);
}

struct peers *peers_open(uv_loop_t *loop, struct store *store, struct peers_owner owner,
                         struct error *error)
{
    struct store_view *view = store_view_open(store, error);
    if (!view)
        return NULL;
    struct peers *peers = NEW(struct peers);
    *peers = (struct peers){
        owner, job_new(loop, (struct job_steps){prepare, work, .done = on_done}, peers),
        .sharing = store_sharing(store), .view = view};
    if (owner.serves_metrics)
        arc4random_buf(&peers->exporters.own, sizeof peers->exporters.own);
    prepare(peers);
    work(peers);
    if (peers->succeeded) {
        on_done(peers);
        return peers;
    }
    *error = peers->error;
    peers_close(peers);
    return NULL;
}

void peers_close(struct peers *peers)
{
    if (!peers)
        return;
    job_close(peers->job);
    peers->sharing->leave(peers->view);
    store_view_close(peers->view);
    host_statuses_clear(&peers->host_statuses);
    arrfree(peers->whereabouts);
    array_each(channel, peers->channels)
        free(*channel);
    arrfree(peers->channels);
    exporters_clear(&peers->exporters);
    arrfree(peers->peer_status);
    peer_messages_clear(&peers->unposted);
    peer_messages_clear(&peers->posting);
    peer_messages_clear(&peers->others);
    peer_messages_clear(&peers->collected);
    free(peers);
}

void peers_survey(const struct peers *peers, struct host_statuses *statuses)
{
    const struct host_statuses *heard = peers ? &peers->host_statuses : &(struct host_statuses){0};
    array_each(other, heard->all) {
        struct host_status *own =
            host_statuses_of(statuses, intern_table_key(&heard->names, other - heard->all));
        if (other->connected && !own->connected && !own->is_revoked) {
            COPY_HOST_STATUS(own, other);
            own->is_elsewhere = true;
        }
        if (*other->clone_address)
            memcpy(own->clone_address, other->clone_address, sizeof own->clone_address);
    }
}

bool peers_has_agent(const struct peers *peers, const char *host)
{
    const struct host_status *status =
        peers ? host_statuses_find(&peers->host_statuses, host) : NULL;
    return status && status->connected;
}

void peers_note_departure(struct peers *peers, const char *host)
{
    if (peers)
        exporters_note_departure(&peers->exporters, host, clock_wall_ns());
}

/* One that is cut off cannot tell whether the host is connected to another. */
bool peers_exports(const struct peers *peers, const char *host)
{
    return !peers || (!peers->is_cut_off && exporters_is_own(&peers->exporters, host));
}

/* A request from another aggregator goes no further, or stale peer status could send it in circles.
 */
void *peers_find_agent(struct peers *peers, const char *host)
{
    if (!peers_has_agent(peers, host) || peers->is_answering)
        return NULL;
    size_t number = host_statuses_find(&peers->host_statuses, host) - peers->host_statuses.all;
    struct channel *channel = add_channel(peers, peers->whereabouts[number].member, host);
    channel->is_agent = true;
    return channel;
}

bool peers_send(struct peers *peers, const void *party, const Wire__Record *record)
{
    struct channel *channel = NULL;
    for (size_t index = 0; peers && !channel && index < arrlenu(peers->channels); index++)
        channel = peers->channels[index] == party ? peers->channels[index] : NULL;
    if (!channel)
        return false;
    if (record->kind_case == WIRE__RECORD__KIND_TRACE_REQUEST)
        channel->leg = record->trace_request->id;
    if (record->kind_case == WIRE__RECORD__KIND_TRACE_REPORT)
        channel->is_over = record->trace_report->state != WIRE__TRACE_REPORT__STATE__RUNNING;
    struct peer_message peer_message = {channel->member, .number = ++peers->last_peer_message};
    message_pack(MESSAGE(TraceMessage, trace_message, .leg = channel->leg, .host = channel->host,
                         .record = (Wire__Record *)record),
                 &peer_message.content);
    peers->unposted_bytes += arrlenu(peer_message.content);
    arrput(peers->unposted, peer_message);
    return true;
}
