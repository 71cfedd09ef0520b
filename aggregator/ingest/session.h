/* What the aggregator does with one peer's records. It does no I/O, and takes time as an argument.
 *
 * An agent sends pulses and intervals, and gets acknowledgements of the intervals. A reader sends
 * queries. An operator may also send intervals and then End, which imports all of them or none, and
 * ask for traces, on which agents report.
 *
 * An agent sends an interval until it is acknowledged, so refusing one would stop that host for
 * good. One that cannot be accepted is therefore stored as a gap, and acknowledged with the
 * reason. But where the fault may be the aggregator's clock, the agent must keep it. That fails, as
 * anything else that is out of order does, and the caller closes the connection. */
#pragma once

#include "aggregator/ingest/intake.h"
#include "aggregator/ingest/interval_check.h"
#include "common/base/clock.h"
#include "common/model/columns.h"
#include "common/net/identity.h"
#include "common/stream/reader.h"

/* Data from further in the future would be counted again when that time comes. */
#define SESSION_AHEAD_NS (600 * NS_PER_SECOND)

/* The owner sets the first five fields. What they point to outlives the session. */
struct session {
    struct intake *intake;
    struct columns *columns;
    const struct subject *peer;
    struct intake_sender sender;
    uint64_t *stray_runs; /* a growable array: those of the host's clones */
    /* May be set too. It gets the sender's context and each of an agent's pulses and intervals, or
     * else the gap that stands in for an interval, which has no contents. */
    void (*observe)(void *context, const struct interval *interval,
                    const struct contents *contents);
    /* The owner may change these before any record. */
    int64_t oldest_kept_ns; /* what lies before it would be dropped at once */
    int64_t lead_ns; /* of the clock that dates the agent's intervals, if it disputes the time */
    bool is_time_confirmed;
    bool has_time_just_moved;

    uint64_t import;       /* the one in progress, or zero */
    uint32_t pulses_taken; /* of those since the last first one */
    struct checked_cast checked;
    int64_t quiet_until_ns;
    uint64_t work_bytes; /* that the last record made, as interval_check.h counts it */
};

void session_write_welcome(struct stream_writer *output, int64_t now_ns,
                           Wire__Attendance *attendance);
/* Writes the Welcome, or fails if the peer's role has no business here. */
bool session_start(struct session *session, int64_t now_ns, struct error *error);
/* The largest frame that the peer has a use for. */
size_t session_frame_limit(const struct session *session);
/* Points `*request` at any other record that the peer may send, for the caller to
 * handle; or at NULL. */
bool session_receive(struct session *session, const struct stream_item *item, int64_t now_ns,
                     const Wire__Record **request, struct error *error);
/* Gives up an unfinished import. */
void session_end(struct session *session);
