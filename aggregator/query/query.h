/* The one query: filter, window, group-by, sort and limit. It does no I/O. The holder of the data
 * tells it what is known, adds intervals in any order, and takes the answer. One thread may use it
 * at a time. */
#pragma once

#include "aggregator/query/digest_view.h"
#include "aggregator/query/host_status.h"
#include "aggregator/query/window.h"
#include "common/base/error.h"
#include "common/base/intern_table.h"
#include "common/model/grain.h"
#include "common/model/interval.h"
#include "common/model/ranking.h"
#include "proto/answer.pb-c.h"
#include "proto/query.pb-c.h"

struct query;

/* Whether the request has relative times or series, and so cannot do with QUERY_NO_CLOCK. */
bool query_needs_clock(const Wire__Query *request);

/* Checks and copies an untrusted request. */
struct query *query_new(const Wire__Query *request, int64_t now_ns, struct error *error);
void query_free(struct query *query);
/* The query fails once its sums and its answer would take more. There is no limit at first. */
void query_limit_memory(struct query *query, size_t bytes);
/* For a holder that can start over: the query may forget guests that came and went, and then needs
 * memory only for its limit. `spared` starts empty and outlives the query. After the last interval,
 * call query_settle(). If that returns false, give a new query the same `spared` and all the data.
 */
void query_allow_pooling(struct query *query, struct intern_table *spared);
bool query_settle(struct query *query);

/* Gets the recording that a request asks for, part by part, but for the end that the answer holds.
 * Returning false, with the error set, fails the query. */
struct recording_sink {
    bool (*take)(void *context, struct bytes part, struct error *error);
    void *context;
};
/* Before any interval. Without a sink, the recording has no intervals. */
void query_set_sink(struct query *query, struct recording_sink sink);

/* The query wants every interval that overlaps this span, of the hosts that it wants. Giving it
 * others does no harm. An open start is 0, and an open end INT64_MAX. */
struct span query_window(const struct query *query);
/* The length of a history's steps, or zero if any tier will do. Longer intervals than that leave
 * steps empty. */
int64_t query_step_ns(const struct query *query);
/* The coarsest tier that can give what the query is after. */
enum tier query_coarsest_tier(const struct query *query);
/* How much it needs of a rollup with this host and these guests. */
enum depth query_depth(const struct query *query, const struct interval *interval);
/* Whether the sum of several days, with this host and these guests, gives the same answer as those
 * days would, if a later day is added too. With NULL, whether any could. */
bool query_takes_day_sum(const struct query *query, const struct interval *names);
bool query_needs_loads(const struct query *query);
/* Returns false if it needs every row as it is. Call it once the window is set. */
bool query_grain(const struct query *query, struct grain *grain);
/* Whether it needs whole detail intervals, and so cannot have a window's edge between pulses. */
bool query_needs_detail(const struct query *query);
/* If an edge of `asked` cuts what the query needs of the interval, makes `wide` hold all that. */
void query_widen(const struct query *query, struct span *wide, struct span asked,
                 const struct interval *interval);
/* Before any interval: puts the window that the holder can give in place of the one asked for.
 * Without this, the window widens as intervals come that its edges cut. */
void query_set_window(struct query *query, struct span window);
/* Whether it has widened over intervals that it had passed by. They are then a gap, unless the
 * holder starts over with query_window() as the window of a new query. */
bool query_has_passed_some(const struct query *query);
/* The holder has left out a rollup that overlaps other intervals in part. */
void query_note_skipped_part(struct query *query);
/* Whether it can do without hearing of other hosts, if those that its filter names are all known.
 */
bool query_needs_only_named_hosts(const struct query *query);
bool query_wants_host(const struct query *query, const char *name);
/* Before any interval: the query does not want this host, and has a gap and a notice for it. */
void query_leave_out(struct query *query, const char *name);
/* After a failure at a limit: the host that took far more than its share, or NULL. */
const char *query_excess_host(const struct query *query);

struct known_host {
    const Wire__Host *facts; /* the latest */
    int64_t first_ns;        /* the start of its first interval; 0 if it has sent none */
    int64_t last_ns;         /* the end of its last */
    bool connected;
    const struct host_status *host_status; /* only an aggregator has one */
    int64_t recording_end_ns; /* if set, the host is a recording, and is not missed after this */
};

/* Note every host, wanted or not, before or after its intervals. That is how silent hosts become
 * gaps, and a mistyped name gets suggestions. The facts are copied. */
void query_note_host(struct query *query, const struct known_host *known);
/* Whether suggestions may name guests that the answer hides. */
bool query_may_suggest_hidden(const Wire__Query *request);
/* Notes a guest that may have no interval in the window, to tell it from an unknown one. */
void query_note_guest(struct query *query, const Wire__Guest *guest);
/* Before any interval: the filter's guest at this index also means that incarnation, whatever it
 * was called at the time. */
void query_follow_guest(struct query *query, size_t index, uint64_t incarnation);

/* An interval that has a host, run and sequence number that were added before is skipped. So pulses
 * may be added alone, after all intervals, in case their detail interval is not there yet. Fails if
 * the interval is damaged or the query is past its limits; the query can then only be freed. */
bool query_add(struct query *query, const struct interval *interval, struct error *error);

/* Whether a digest with this host and these guests gives the same answer as its intervals would.
 * With NULL, whether any could. */
bool query_takes_digest(const struct query *query, const struct interval *names);
/* As query_add(). A host's last interval must come alone, since it gives the present figures.
 * The guests are not copied, and must last until the query is finished. */
bool query_add_digest(struct query *query, const struct digest_view *digest, struct error *error);

/* For a holder that can start over: guests that no row will need may come as their host's pool. If
 * query_finish() then fails and query_shortlist_has_failed(), do without this in a new query. */
void query_allow_shortlist(struct query *query);
bool query_shortlist_has_failed(const struct query *query);
/* Before any interval: a ranking that the holder may make, or NULL if the query can use none. */
struct ranking *query_ranking(struct query *query);
/* Whether digests with this host and these guests may be pooled, if all are there all the time. */
bool query_takes_pool(const struct query *query, const struct interval *names);
/* After all intervals and before any digest, offer every guest that the digests have, by the
 * guest_uuid_hash() of its UUID. Only one that could be pooled has sums. */
void query_offer_guest(struct query *query, uint64_t identity, const struct guest_sums *sums);
/* Returns whether each of those with sums is to be pooled. The caller frees the array. */
bool *query_choose_pooled(struct query *query);

/* Call it once. Free the answer with message_free(). Fails on an unknown host, guest or label. */
Wire__Answer *query_finish(struct query *query, struct error *error);
