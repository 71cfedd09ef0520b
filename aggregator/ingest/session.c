#include "aggregator/ingest/session.h"

#include <inttypes.h>
#include <sys/param.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/model/soundness.h"

enum { READER_FRAME_BYTES = 256 << 10 };

#define QUIET_NS (60 * NS_PER_SECOND)

static const struct rights {
    bool reports;
    bool queries;
    bool imports;
    bool traces;
    bool registers;
    const char *summary;
} rights_of[ROLE_COUNT] = {
    [ROLE_AGENT] = {true, false, false, false, false, "an agent may only send its intervals"},
    [ROLE_READER] = {false, true, false, false, false,
                     "a reader may only query; to import, be an operator"},
    [ROLE_OPERATOR] = {false, true, true, true, true,
                       "an operator may only query, import, trace and manage keys"},
};

void session_write_welcome(struct stream_writer *output, int64_t now_ns,
                           Wire__Attendance *attendance)
{
    Wire__Welcome welcome = WIRE__WELCOME__INIT;
    welcome.time_ns = now_ns;
    welcome.version = KVMFLEET_VERSION;
    welcome.attendance = attendance;
    stream_write_record(output, WIRE_RECORD(WELCOME, welcome, &welcome));
}

bool session_start(struct session *session, int64_t now_ns, struct error *error)
{
    if (!rights_of[session->peer->role].summary)
        return FAIL(error,
                    "the certificate of %s has the role %s; connect with an agent's, a reader's or "
                    "an operator's",
                    session->peer->name, role_names[session->peer->role]);
    session_write_welcome(session->sender.output, now_ns, NULL);
    return true;
}

size_t session_frame_limit(const struct session *session)
{
    const struct rights *rights = &rights_of[session->peer->role];
    return rights->reports || rights->imports ? LIMIT_FRAME_BYTES : READER_FRAME_BYTES;
}

static bool is_ahead(const struct interval *interval, int64_t now_ns)
{
    return interval_end_ns(interval) - now_ns > SESSION_AHEAD_NS;
}

static bool is_too_old(const struct session *session, const struct interval *interval)
{
    return interval_middle_ns(interval) < session->oldest_kept_ns;
}

static bool check_age(const struct session *session, const struct interval *interval,
                      struct error *error)
{
    if (!is_too_old(session, interval))
        return true;
    SCOPED(scoped_free) char *moment = clock_describe(interval->start_ns);
    return FAIL(error,
                "interval %" PRIu64 " is dated %s, which is before all that --keep-hours keeps; "
                "its host's clock was wrong by an unknown amount",
                interval->sequence, moment);
}

static const struct contents *check_interval(struct session *session,
                                             const struct interval *interval, int64_t now_ns,
                                             struct error *error)
{
    if (is_ahead(interval, now_ns)) {
        error_set(error,
                  "interval %" PRIu64 " ends %" PRId64
                  " seconds in the future; set the clocks of its host and of the aggregator",
                  interval->sequence, (interval_end_ns(interval) - now_ns) / NS_PER_SECOND);
        return NULL;
    }
    return interval_check(interval, session->columns, &session->checked, &session->work_bytes,
                          error);
}

static void take(struct session *session, const struct interval *interval,
                 const struct contents *contents, const char *rejection, int64_t now_ns)
{
    intake_add(session->intake, &session->sender, 0, interval, rejection);
    intake_digest(session->intake, &session->sender, interval, contents, now_ns);
    if (session->observe)
        session->observe(session->sender.context, interval, contents);
}

static void reject(struct session *session, const struct interval *interval, int64_t now_ns,
                   const char *reason)
{
    Wire__Gap gap = WIRE__GAP__INIT;
    gap.kind = WIRE__GAP__KIND__REJECTED;
    gap.count = interval->rolled.further + 1;
    struct interval stand_in = interval_as_gap(interval, (Wire__Gap *[]){&gap});
    Wire__Host bare = WIRE__HOST__INIT;
    bare.name = interval->host->name;
    if (!soundness_check_host(interval->host, &(struct error){0}))
        stand_in.host = &bare;
    if (is_ahead(interval, now_ns) || is_too_old(session, interval)) {
        stand_in.duration_ns = MIN(interval->duration_ns, (uint64_t)SESSION_AHEAD_NS);
        stand_in.rolled.longest_ns = MIN(stand_in.rolled.longest_ns, stand_in.duration_ns);
        stand_in.start_ns = MAX(now_ns - (int64_t)stand_in.duration_ns, 0);
    }
    take(session, &stand_in, NULL, reason, now_ns);
    if (now_ns >= session->quiet_until_ns) {
        log_warning("storing a gap for host %s: %s", session->peer->name, reason);
        session->quiet_until_ns = now_ns + QUIET_NS;
    }
}

static bool is_stray(const struct session *session, const struct interval *interval)
{
    array_each(run, session->stray_runs)
        if (*run == interval->run)
            return true;
    return false;
}

/* Not even a gap is stored: the machine that had the name has covered that time. */
static void discard_stray(struct session *session, const struct interval *interval)
{
    Wire__Acknowledgement message = WIRE__ACKNOWLEDGEMENT__INIT;
    message.run = interval->run;
    message.first = interval->sequence;
    message.last = interval->sequence + interval->rolled.further;
    message.rejection = "they were measured while another machine had this name, and are dropped";
    stream_write_record(session->sender.output,
                        WIRE_RECORD(ACKNOWLEDGEMENT, acknowledgement, &message));
    session->work_bytes += INTERVAL_WORK_BYTES;
}

/* Fails for an interval that has no place by the fleet's time, but may have by another clock. */
static bool check_dispute(const struct session *session, const struct interval *interval,
                          int64_t now_ns, struct error *error)
{
    int64_t lead_ns = session->lead_ns;
    bool is_early = is_ahead(interval, now_ns);
    bool is_late = is_too_old(session, interval) &&
                   interval_middle_ns(interval) >= session->oldest_kept_ns + lead_ns;
    if (is_late || (is_early && lead_ns > 0))
        return FAIL(error,
                    "the clock of %s is %.0f seconds %s the aggregator's time, %s; its intervals "
                    "wait in its spool until the two agree",
                    session->peer->name, (double)llabs(lead_ns) / NS_PER_SECOND,
                    is_late ? "behind" : "ahead of",
                    session->is_time_confirmed
                        ? "which another clock confirms, so check that host's"
                        : "and nothing says which is wrong, so check both clocks");
    return !(is_early && session->has_time_just_moved) ||
           FAIL(error,
                "a clock has just stepped; the intervals of %s wait in its spool until the "
                "fleet's time is settled",
                session->peer->name);
}

static bool take_pulse(struct session *session, const struct interval *pulse, int64_t now_ns,
                       struct error *error)
{
    const struct contents *contents = check_interval(session, pulse, now_ns, error);
    if (!contents)
        return false;
    session->pulses_taken++;
    intake_add_pulse(session->intake, pulse, contents, now_ns);
    if (session->observe)
        session->observe(session->sender.context, pulse, contents);
    return true;
}

/* One that cannot be taken now is left for its detail interval, which has a way to say why. */
static void report_pulse(struct session *session, const struct interval *pulse, int64_t now_ns)
{
    if (pulse->pulse_number == 1)
        session->pulses_taken = 0;
    if (session->pulses_taken + 1 == pulse->pulse_number && !is_stray(session, pulse) &&
        !is_too_old(session, pulse))
        take_pulse(session, pulse, now_ns, &(struct error){0});
}

static bool take_other_pulses(struct session *session, const struct interval *interval,
                              int64_t now_ns, struct error *error)
{
    while (session->pulses_taken < interval_pulse_count(interval)) {
        struct interval pulse = interval_pulse(interval, session->pulses_taken);
        if (!take_pulse(session, &pulse, now_ns, error))
            return false;
    }
    return true;
}

static bool report(struct session *session, struct interval interval, int64_t now_ns,
                   struct error *error)
{
    Wire__Host host = *interval.host;
    host.name = (char *)session->peer->name;
    interval.host = &host;
    if (interval.pulse_number) {
        report_pulse(session, &interval, now_ns);
        return true;
    }
    if (is_stray(session, &interval)) {
        discard_stray(session, &interval);
        return true;
    }
    if (!check_dispute(session, &interval, now_ns, error))
        return false;
    const void *open_block = session->sender.open;
    struct error reason;
    const struct contents *contents = check_age(session, &interval, &reason) &&
                                              take_other_pulses(session, &interval, now_ns, &reason)
                                          ? check_interval(session, &interval, now_ns, &reason)
                                          : NULL;
    session->pulses_taken = 0;
    if (contents)
        take(session, &interval, contents, NULL, now_ns);
    else
        reject(session, &interval, now_ns, reason.message);
    if (session->sender.open != open_block)
        session->work_bytes += BLOCK_WORK_BYTES;
    return true;
}

static uint64_t current_import(struct session *session)
{
    if (!session->import)
        session->import = ++session->intake->imports;
    return session->import;
}

static bool import(struct session *session, const struct interval *interval, int64_t now_ns,
                   struct error *error)
{
    if (!subject_check_name(interval->host->name, error))
        return FAIL_CONTEXT(error, "name the host with --as HOST");
    if (!check_interval(session, interval, now_ns, error))
        return false;
    if (!interval->pulse_number)
        intake_add(session->intake, &session->sender, current_import(session), interval, NULL);
    return true;
}

static bool is_allowed_request(Wire__Record__KindCase kind, const struct rights *rights)
{
    if (kind == WIRE__RECORD__KIND_TRACE_REQUEST || kind == WIRE__RECORD__KIND_TRACE_STOP)
        return rights->traces;
    if (kind == WIRE__RECORD__KIND_TRACE_REPORT || kind == WIRE__RECORD__KIND_STATUS)
        return rights->reports;
    return (kind == WIRE__RECORD__KIND_REGISTRY_REQUEST && rights->registers) ||
           (kind == WIRE__RECORD__KIND_QUERY && rights->queries);
}

bool session_receive(struct session *session, const struct stream_item *item, int64_t now_ns,
                     const Wire__Record **request, struct error *error)
{
    const struct rights *rights = &rights_of[session->peer->role];
    Wire__Record__KindCase kind =
        item->kind == STREAM_RECORD ? item->record->kind_case : WIRE__RECORD__KIND_INTERVAL;
    *request = NULL;
    session->work_bytes = 0;
    if (kind == WIRE__RECORD__KIND_INTERVAL && rights->reports)
        return report(session, item->interval, now_ns, error);
    if (kind == WIRE__RECORD__KIND_INTERVAL && rights->imports)
        return import(session, &item->interval, now_ns, error);
    if (kind == WIRE__RECORD__KIND_END && rights->imports) {
        intake_end_import(session->intake, &session->sender, current_import(session),
                          CHANGE_PUBLISH);
        session->import = 0;
        return true;
    }
    if (is_allowed_request(kind, rights)) {
        *request = item->record;
        return true;
    }
    if (kind == WIRE__RECORD__KIND_TRACE_REQUEST)
        return FAIL(error, "only an operator may trace, and %s has the role %s",
                    session->peer->name, role_names[session->peer->role]);
    /* A writer may send a recording as it is. */
    bool is_framing = kind == WIRE__RECORD__KIND_HOST || kind == WIRE__RECORD__KIND_BEGIN ||
                      kind == WIRE__RECORD__KIND_END;
    return (is_framing && (rights->reports || rights->imports)) ||
           FAIL(error, "%s", rights->summary);
}

void session_end(struct session *session)
{
    if (session->import)
        intake_end_import(session->intake, &session->sender, session->import, CHANGE_DISCARD);
    session->import = 0;
    intake_forget(session->intake, &session->sender);
}
