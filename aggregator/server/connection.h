/* What server.c, access.c, presence.c, timekeeping.c and throttle.c share. */
#pragma once

#include <sys/queue.h>

#include "aggregator/ingest/committer.h"
#include "aggregator/ingest/session.h"
#include "aggregator/pki/registrar.h"
#include "aggregator/planner/host_statuses.h"
#include "aggregator/server/admission.h"
#include "aggregator/server/fleet_time.h"
#include "aggregator/server/monitor.h"
#include "aggregator/server/peers.h"
#include "aggregator/server/registry_queue.h"
#include "aggregator/server/relay.h"
#include "aggregator/server/server.h"
#include "common/net/link.h"

/* What is known of an agent's clock, and of the length of its intervals. */
struct agent_clock {
    bool is_known;
    int64_t epoch_ns; /* by its last Status, as fleet_time.h counts; too low by that one's delay */
    bool has_offset;
    int64_t offset_ns; /* how far it is ahead of the aggregator's */
    uint64_t best_round_trip_ns;

    bool asks_time;   /* it dates its intervals by the fleet's time */
    int64_t shift_ns; /* what it adds to its clock for that */
    enum time_verdict verdict;
    bool is_judged; /* it has had a verdict other than TIME_CANVASSING */
    uint64_t changes_judged;

    int64_t announced_interval_ns;
    int64_t last_interval_ns;
    int64_t detail_interval_ns;
};

/* What an agent has said of itself. Times are monotonic. */
struct agent_presence {
    bool is_announced; /* it has sent a Status */
    uint64_t process;
    uint64_t run;
    uint64_t spool_bytes;
    bool is_spool_counted;
    uint64_t spool_intervals;
    struct agent_clock clock;

    uint64_t told_ns; /* when the last Status came */
    uint64_t polled_ns;
    uint64_t answered_ns; /* when the last Poll that it answered was sent */
    uint64_t heard_ns;
    uint64_t contested_ns; /* since when it waits for another connection of its name; or zero */
    uint64_t rival;        /* that one's process */
    bool is_challenged;    /* another waits for it, or has waited */
};

struct connection {
    LIST_ENTRY(connection) siblings;
    TAILQ_ENTRY(connection) in_line;
    struct server *server;
    struct link *link;
    struct session session; /* its peer is NULL until it is welcomed */
    struct agent_presence presence;
    struct ticket ticket;
    uint64_t next_renewal_ns;
    struct registry_job *registry_job; /* that it waits for, or NULL */
    bool asking;
    bool paused;
    bool is_held_up; /* it is paused until a commit makes room */
    bool is_in_line; /* or until its turn comes */
    bool refused;
    bool served; /* it has what it came for, and its end is no news */
};

/* A machine that was turned away lately because another has its identity. */
struct clone {
    char host[LIMIT_NAME_BYTES + 1];
    char address[ADDRESS_TEXT_BYTES];
    uint64_t seen_ns;
};

struct server {
    uint64_t query_timeout_ns;
    uint64_t query_memory_bytes;
    unsigned query_threads;
    uv_tcp_t listener;
    uv_timer_t sweeper;
    LIST_HEAD(, connection) connections;
    struct admission admission;
    uv_timer_t throttle;
    bool any_paused;
    TAILQ_HEAD(, connection) line;
    uv_timer_t line_timer;
    struct registry *registry; /* the queue's to use */
    struct registry_queue *registry_queue;
    struct registrar registrar; /* it only reads */
    bool has_registry_changed;  /* since the connections were checked */
    uint64_t next_check_ns;
    struct clone *clones;
    struct intern_table refusals_logged;
    uint64_t next_reminder_ns;
    struct fleet_time time;
    bool was_overruled;
    struct retention retention;
    int64_t newest_ns; /* the end of the newest interval that it has seen */
    struct columns *columns;
    struct recent *recent; /* or NULL */
    struct intake intake;
    struct committer committer;
    struct maintenance *maintenance;
    struct relay relay;
    struct peers *peers; /* only with a shared store */
    struct metrics_settings metrics;
    struct findings_job *findings;
    struct monitor *monitor; /* or NULL */
    uint64_t refusals[REFUSALS];
    struct query_pool *query_pool; /* NULL once the server stops */
};

/* The newest comes first. */
#define connections_each(each, server)                                                             \
    for (struct connection * (each) = LIST_FIRST(&(server)->connections); (each);                  \
         (each) = LIST_NEXT(each, siblings))

/* server.c */
void connection_refuse(struct connection *connection, const char *reason);
/* Starts the session of a peer that may stay. */
void connection_welcome(struct connection *connection);
/* The welcomed connection of a host's agent, or NULL. */
struct connection *server_find_agent(struct server *server, const char *host);
/* Whether this has not been logged of the host lately. From now on it has. */
bool server_is_news(struct server *server, const char *host, const char *reason);

/* access.c: who may come in, and for how long. */
bool access_open(struct server *server, struct error *error);
/* Refuses a peer that is shut out, and returns whether it may go on. */
bool access_admit(struct connection *connection);
void access_enrol(struct connection *connection, const struct stream_item *item);
void access_serve(struct connection *connection, const Wire__RegistryRequest *request);
/* Refuses a clone, once the registry has those of its two numbers that are not zero. */
void access_bar(struct connection *clone, uint64_t process, uint64_t run, const char *reason);
/* The connection has closed. */
void access_leave(struct connection *connection);
/* Renews a certificate that is due, and cuts off one that has expired. */
void access_sweep(struct connection *connection);
/* Takes in what other aggregators have changed. The context is the server. */
void access_catch_up(void *context);
/* Warns of the aggregator's own certificates that expire soon. */
void access_remind(const struct server *server);

/* throttle.c: keeps each peer to its share. */
/* Counts a new connection, and closes one if there are too many. */
void throttle_enter(struct connection *connection);
/* Counts it against its identity, and returns whether it may go on. */
bool throttle_identify(struct connection *connection);
void throttle_charge(struct connection *connection, uint64_t work_bytes);
/* All agents send at the same moment. Once a turn of the loop has grown long, this puts one in line
 * for a later turn, so that screens are heard and answered in between. */
void throttle_defer(struct connection *connection);
void throttle_leave(struct connection *connection);
/* Stops or resumes reading it. */
void throttle_regulate(struct connection *connection);
/* Does that for all that are stopped. The context is the server. */
void throttle_review(void *context);
/* Refuses it, and returns false, if its identity has left too many answers unread. */
bool throttle_may_answer(struct connection *connection);

/* timekeeping.c: the agents' clocks, and the fleet's time. */
bool timekeeping_start(struct server *server, struct error *error);
int64_t timekeeping_now(struct server *server);
void timekeeping_sweep(struct server *server);
/* It refuses an agent that must wait. `is_answer` says that the stamp is that of a Poll. */
void timekeeping_receive(struct connection *connection, const Wire__Status *status, bool is_answer);
/* Whether the agent's welcome must wait for a verdict on its clock. */
bool timekeeping_is_awaited(const struct connection *connection);
/* Whether to poll it now: its verdict is open, or a clock has changed since. */
bool timekeeping_is_owed(const struct connection *connection);
/* Tells the session how to judge the next interval's date, and returns the time. */
int64_t timekeeping_brief(struct connection *connection);
void timekeeping_note(struct connection *connection, const struct interval *interval);
/* As in a host status. */
int64_t timekeeping_interval_ns(const struct connection *connection);
int64_t timekeeping_interval_offset_ns(const struct connection *connection);

/* presence.c: how agents stand, and that one name is one machine. */
void presence_receive(struct connection *connection, const Wire__Status *status);
void presence_sweep(struct connection *connection);
/* The connection has been taken off the server's list. */
void presence_leave(struct connection *connection);
/* It borrows from the server until the next event. */
Wire__Attendance presence_attendance(struct server *server, const char *host);
/* Their context is the server. */
surveyor presence_survey;
surveyor presence_survey_connections;
