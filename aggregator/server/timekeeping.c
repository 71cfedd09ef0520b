/* Measures each agent's clock against the aggregator's, counts it as a vote on the fleet's time,
 * and tells that time to the agent, which dates its intervals by it. */
#include <sys/param.h>

#include "aggregator/server/connection.h"
#include "common/base/log.h"
#include "common/base/message_literal.h"
#include "common/base/text.h"

#define LIMIT_ROUND_TRIP_NS NS_PER_SECOND
#define LIMIT_CLOCK_NS (INT64_MAX / 2) /* so that sums with an offset cannot overflow */
#define ROUND_TRIP_SLACK_NS (10 * NS_PER_MS)
#define LONGEST_INTERVAL_NS (60 * NS_PER_SECOND)

static struct clock_reading read_clocks(void)
{
    return (struct clock_reading){clock_monotonic_ns(), clock_wall_ns()};
}

int64_t timekeeping_now(struct server *server)
{
    return fleet_time_now(&server->time, read_clocks());
}

/* The error is at most half the round trip, so an answer that waited in a queue is of no use. */
static bool is_prompt(struct agent_clock *clock, uint64_t trip_ns)
{
    if (!clock->best_round_trip_ns || trip_ns < clock->best_round_trip_ns)
        clock->best_round_trip_ns = trip_ns;
    return trip_ns <= LIMIT_ROUND_TRIP_NS &&
           trip_ns <= 2 * clock->best_round_trip_ns + ROUND_TRIP_SLACK_NS;
}

/* The first answer votes however slow it was, since the agent waits for the outcome. */
static void measure(struct connection *connection, const Wire__Status *status,
                    struct clock_reading now)
{
    struct agent_clock *clock = &connection->presence.clock;
    uint64_t trip_ns = now.monotonic_ns - status->stamp;
    bool is_exact = is_prompt(clock, trip_ns);
    if (is_exact) {
        clock->has_offset = true;
        clock->offset_ns = status->time_ns - (now.wall_ns - (int64_t)trip_ns / 2);
    }
    struct ballot ballot = {
        .epoch_ns = clock->epoch_ns,
        .was_told = status->told_case == WIRE__STATUS__TOLD_SHIFT_NS,
        .shift_ns = clock->shift_ns,
    };
    if (is_exact || !clock->is_judged)
        fleet_time_vote(&connection->server->time, link_peer(connection->link)->name, ballot,
                        trip_ns, now);
}

static bool keeps_own_dates(const struct agent_clock *clock)
{
    return !clock->asks_time || clock->verdict != TIME_BINDING;
}

/* How far the clock that dates its intervals is ahead of the fleet's time, if they disagree by more
 * than any delay explains. */
static int64_t disputed_lead_ns(const struct connection *connection)
{
    const struct agent_clock *clock = &connection->presence.clock;
    if (!clock->is_known || !keeps_own_dates(clock))
        return 0;
    int64_t lead_ns = clock->epoch_ns + clock->shift_ns - connection->server->time.epoch_ns;
    return llabs(lead_ns) > SESSION_AHEAD_NS / 2 ? lead_ns : 0;
}

static void tell_time(struct connection *connection, const Wire__Status *status)
{
    Wire__FleetTime *message = MESSAGE(FleetTime, fleet_time, .uptime_ns = status->uptime_ns,
                                       .time_ns = timekeeping_now(connection->server));
    link_send_record(connection->link, WIRE_RECORD(FLEET_TIME, fleet_time, message));
}

/* An agent waits if its intervals would have no place, or if it may soon date them better. */
static void report_dispute(struct connection *connection, struct clock_reading now)
{
    struct server *server = connection->server;
    const struct agent_clock *clock = &connection->presence.clock;
    const char *host = link_peer(connection->link)->name;
    bool waits =
        !clock->is_judged &&
        (disputed_lead_ns(connection) > SESSION_AHEAD_NS ||
         (clock->asks_time && fleet_time_should_wait(&server->time, host, now.monotonic_ns)));
    SCOPED(scoped_free) char *dispute = fleet_time_describe_dispute(&server->time, host);
    struct error error;
    error_set(&error, "%s; its intervals %s", dispute,
              waits ? "wait in its spool until that is settled" : "keep their dates");
    if (server->newest_ns - now.wall_ns > SESSION_AHEAD_NS)
        error_add_context(&error, "check the aggregator's clock, which is behind its own archive");
    if (waits)
        connection_refuse(connection, error.message);
    else if (server_is_news(server, host, "disputes the time"))
        log_warning("%s", error.message);
}

static void judge(struct connection *connection, const Wire__Status *status,
                  struct clock_reading now)
{
    const struct fleet_time *time = &connection->server->time;
    struct agent_clock *clock = &connection->presence.clock;
    clock->verdict = fleet_time_judge(time, link_peer(connection->link)->name, now.monotonic_ns);
    if (clock->verdict == TIME_CANVASSING)
        return;
    if (clock->verdict == TIME_UNCONFIRMED)
        report_dispute(connection, now);
    else if (clock->asks_time)
        tell_time(connection, status);
    clock->is_judged = true;
    clock->changes_judged = time->changes;
}

void timekeeping_receive(struct connection *connection, const Wire__Status *status, bool is_answer)
{
    struct agent_clock *clock = &connection->presence.clock;
    struct clock_reading now = read_clocks();
    clock->asks_time = status->uptime_ns;
    clock->announced_interval_ns = (int64_t)MIN(status->interval_ns, (uint64_t)LONGEST_INTERVAL_NS);
    clock->detail_interval_ns =
        (int64_t)MIN(status->detail_interval_ns, (uint64_t)tier_kinds[TIER_MINUTE].length_ns);
    clock->is_known = status->time_ns > 0 && status->time_ns < LIMIT_CLOCK_NS;
    clock->shift_ns = MIN(MAX(status->shift_ns, -LIMIT_CLOCK_NS / 4), LIMIT_CLOCK_NS / 4);
    if (clock->is_known)
        clock->epoch_ns = status->time_ns - (int64_t)now.monotonic_ns;
    if (clock->is_known && is_answer)
        measure(connection, status, now);
    if (is_answer)
        judge(connection, status, now);
}

bool timekeeping_is_awaited(const struct connection *connection)
{
    const struct agent_clock *clock = &connection->presence.clock;
    return (clock->is_known || clock->asks_time) && !clock->is_judged;
}

bool timekeeping_is_owed(const struct connection *connection)
{
    const struct agent_clock *clock = &connection->presence.clock;
    return clock->verdict == TIME_CANVASSING ||
           (clock->is_judged && clock->changes_judged != connection->server->time.changes);
}

/* Retention counts back from the newest interval. An agent that has a clock is about to send one of
 * its own present, and others will send one of the fleet's, if that is confirmed. */
int64_t timekeeping_brief(struct connection *connection)
{
    struct server *server = connection->server;
    struct session *session = &connection->session;
    struct clock_reading now = read_clocks();
    int64_t now_ns = fleet_time_now(&server->time, now);
    session->lead_ns = disputed_lead_ns(connection);
    int64_t newest_ns = server->newest_ns;
    if (connection->presence.clock.is_known)
        newest_ns = MAX(newest_ns, now_ns + (server->time.is_confirmed ? 0 : session->lead_ns));
    int64_t present_ns = MIN(fleet_time_at_least(&server->time, now.monotonic_ns), newest_ns);
    session->oldest_kept_ns =
        retention_cutoff_ns(&server->retention, TIER_HOUR, MAX(present_ns, 0));
    session->is_time_confirmed = server->time.is_confirmed;
    session->has_time_just_moved = fleet_time_has_just_moved(&server->time, now.monotonic_ns);
    return now_ns;
}

void timekeeping_note(struct connection *connection, const struct interval *interval)
{
    struct server *server = connection->server;
    struct agent_clock *clock = &connection->presence.clock;
    server->newest_ns = MAX(server->newest_ns, interval_end_ns(interval));
    if (interval->probes)
        clock->last_interval_ns =
            (int64_t)MIN(interval_longest_ns(interval), (uint64_t)LONGEST_INTERVAL_NS);
}

int64_t timekeeping_interval_ns(const struct connection *connection)
{
    const struct agent_clock *clock = &connection->presence.clock;
    return MAX(clock->announced_interval_ns, clock->last_interval_ns);
}

int64_t timekeeping_interval_offset_ns(const struct connection *connection)
{
    const struct agent_clock *clock = &connection->presence.clock;
    if (!clock->has_offset || !keeps_own_dates(clock))
        return 0;
    return clock->offset_ns + clock->shift_ns + fleet_time_own_error_ns(&connection->server->time);
}

bool timekeeping_start(struct server *server, struct error *error)
{
    timekeeping_now(server);
    struct store_view *view = store_view_open(server->committer.store, error);
    if (!view)
        return false;
    struct horizons horizons;
    const struct stored_host *hosts = NULL;
    bool read =
        store_view_begin(view, &horizons, error) && store_view_hosts(view, NULL, &hosts, error);
    array_each(host, hosts)
        server->newest_ns = MAX(server->newest_ns, host->last_ns);
    store_view_end(view);
    store_view_close(view);
    return read;
}

void timekeeping_sweep(struct server *server)
{
    fleet_time_review(&server->time, read_clocks());
    int64_t error_ns = fleet_time_own_error_ns(&server->time);
    bool is_overruled = error_ns && server->time.is_confirmed;
    if (is_overruled == server->was_overruled)
        return;
    server->was_overruled = is_overruled;
    SCOPED(scoped_free)
    char *warning = error_ns ? host_statuses_describe_clock(error_ns, is_overruled) : NULL;
    if (warning)
        log_warning("%s", warning);
    else
        log_line("the aggregator goes by its own clock again");
}
