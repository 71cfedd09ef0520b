#include "aggregator/server/fleet_time.h"

#include <string.h>
#include <sys/param.h>

#include "common/base/order.h"
#include "common/base/text.h"

#define AGREEMENT_NS (2 * NS_PER_SECOND)
/* A vote lasts this long, so that a partition does not leave the count to the hosts that remain.
 * The aggregator's clock is on probation for as long after its start or a step. */
#define PATIENCE_NS (600 * NS_PER_SECOND)
/* Agents try to connect every two seconds, so by then all have had their say. */
#define CANVASS_NS (3 * NS_PER_SECOND)
/* Clocks that differ by less are taken to have drifted, and not to be waiting for NTP. */
#define LONGEST_DRIFT_NS (600 * NS_PER_SECOND)
#define IN_FLIGHT_NS (30 * NS_PER_SECOND)

static bool agree(int64_t one_ns, int64_t other_ns)
{
    return llabs(one_ns - other_ns) <= AGREEMENT_NS;
}

static int compare_epochs(const void *left, const void *right)
{
    return COMPARE(*(const int64_t *)left, *(const int64_t *)right);
}

/* The vote with which most agree. NULL if one that contradicts it has as many, or if it is alone.
 */
static const int64_t *find_winner(int64_t *votes, size_t count)
{
    qsort(votes, count, sizeof *votes, compare_epochs);
    const int64_t *best = votes;
    size_t most = 0;
    bool is_tied = false;
    for (size_t index = 0, first = 0, end = 0; index < count; index++) {
        while (end < count && agree(votes[end], votes[index]))
            end++;
        while (!agree(votes[first], votes[index]))
            first++;
        if (end - first > most) {
            most = end - first;
            best = &votes[index];
            is_tied = false;
        }
        is_tied |= end - first == most && !agree(votes[index], *best);
    }
    return most > 1 && !is_tied ? best : NULL;
}

static bool is_valid(const struct ballot *ballot, uint64_t now_ns)
{
    return now_ns - ballot->cast_ns < PATIENCE_NS;
}

/* That by which the host dates its intervals. */
static int64_t dating_epoch_ns(const struct ballot *ballot)
{
    return ballot->epoch_ns + ballot->shift_ns;
}

static void adopt(struct fleet_time *time, int64_t epoch_ns, uint64_t now_ns)
{
    if (!agree(epoch_ns, time->epoch_ns)) {
        time->moved_ns = now_ns;
        time->changes++;
    }
    time->epoch_ns = epoch_ns;
    time->lowest_epoch_ns = MIN(time->lowest_epoch_ns, epoch_ns);
    time->follows_own = epoch_ns == time->own_epoch_ns;
}

/* Returns false while the hosts that overrule the aggregator may yet be outvoted themselves. */
static bool follow_winner(struct fleet_time *time, int64_t epoch_ns, uint64_t now_ns)
{
    if (agree(epoch_ns, time->own_epoch_ns)) {
        adopt(time, time->own_epoch_ns, now_ns);
    } else if (time->follows_own || !agree(epoch_ns, time->epoch_ns)) {
        time->outvoted_since_ns = time->outvoted_since_ns ?: now_ns;
        if (now_ns - time->outvoted_since_ns < CANVASS_NS)
            return false;
        adopt(time, epoch_ns, now_ns);
    }
    return true;
}

/* A time that was confirmed stands while any clock keeps it, and for a while after a step.
 * Otherwise hosts keep their dates, so the present of a lone host is where its data lies. */
static void go_without_winner(struct fleet_time *time, uint64_t now_ns)
{
    const struct ballot *last = NULL;
    size_t count = 0;
    bool is_kept = false;
    array_each(ballot, time->ballots) {
        if (!is_valid(ballot, now_ns))
            continue;
        last = ballot;
        count++;
        is_kept |= agree(dating_epoch_ns(ballot), time->epoch_ns);
    }
    bool is_own = agree(time->own_epoch_ns, time->epoch_ns);
    time->is_confirmed &=
        is_own || is_kept || (count && now_ns - time->steady_since_ns < PATIENCE_NS);
    if (time->is_confirmed && !is_own)
        return;
    int64_t distance_ns = count == 1 ? llabs(dating_epoch_ns(last) - time->own_epoch_ns) : 0;
    bool follows_host = !time->is_confirmed && distance_ns > AGREEMENT_NS &&
                        distance_ns <= LONGEST_DRIFT_NS && now_ns - last->since_ns >= CANVASS_NS;
    adopt(time, follows_host ? dating_epoch_ns(last) : time->own_epoch_ns, now_ns);
}

static void count_votes(struct fleet_time *time, uint64_t now_ns)
{
    SCOPED(scoped_array) int64_t *votes = NULL;
    arrput(votes, time->own_epoch_ns);
    array_each(ballot, time->ballots)
        if (is_valid(ballot, now_ns))
            arrput(votes, ballot->epoch_ns);
    const int64_t *winner = find_winner(votes, arrlenu(votes));
    bool was_confirmed = time->is_confirmed;
    if (!winner)
        go_without_winner(time, now_ns);
    else if (follow_winner(time, *winner, now_ns))
        time->is_confirmed = true;
    else
        return;
    time->outvoted_since_ns = 0;
    time->changes += time->is_confirmed != was_confirmed;
}

static void read_own_clock(struct fleet_time *time, struct clock_reading now)
{
    int64_t epoch_ns = now.wall_ns - (int64_t)now.monotonic_ns;
    if (!time->has_started)
        time->epoch_ns = time->lowest_epoch_ns = epoch_ns;
    bool has_stepped = !time->has_started || !agree(epoch_ns, time->own_epoch_ns);
    if (has_stepped && time->has_started)
        time->moved_ns = now.monotonic_ns;
    time->has_started = true;
    time->own_epoch_ns = epoch_ns;
    if (has_stepped) {
        time->steady_since_ns = now.monotonic_ns;
        time->outvoted_since_ns = 0;
        time->follows_own = false;
        time->changes++;
        count_votes(time, now.monotonic_ns);
    } else if (time->follows_own) {
        time->epoch_ns = epoch_ns;
    }
}

int64_t fleet_time_now(struct fleet_time *time, struct clock_reading now)
{
    read_own_clock(time, now);
    return time->epoch_ns + (int64_t)now.monotonic_ns;
}

int64_t fleet_time_at_least(const struct fleet_time *time, uint64_t monotonic_ns)
{
    return time->lowest_epoch_ns + (int64_t)monotonic_ns;
}

int64_t fleet_time_own_error_ns(const struct fleet_time *time)
{
    return time->own_epoch_ns - time->epoch_ns;
}

bool fleet_time_has_just_moved(const struct fleet_time *time, uint64_t monotonic_ns)
{
    return time->moved_ns && monotonic_ns - time->moved_ns < IN_FLIGHT_NS;
}

void fleet_time_vote(struct fleet_time *time, const char *host, struct ballot ballot,
                     uint64_t doubt_ns, struct clock_reading now)
{
    read_own_clock(time, now);
    ballot.epoch_ns =
        MIN(MAX(time->epoch_ns, ballot.epoch_ns), ballot.epoch_ns + (int64_t)doubt_ns);
    ballot.cast_ns = ballot.since_ns = now.monotonic_ns;
    uint32_t number = intern_table_add_text(&time->hosts, host);
    bool is_new = number == arrlenu(time->ballots);
    if (is_new)
        arrput(time->ballots, ballot);
    struct ballot *former = &time->ballots[number];
    bool is_news =
        is_new || !is_valid(former, now.monotonic_ns) || !agree(ballot.epoch_ns, former->epoch_ns);
    if (!is_news)
        ballot.since_ns = former->since_ns;
    *former = ballot;
    /* Counting takes as long as the fleet is large, and most votes cannot change the outcome. */
    if (is_news && !(time->is_confirmed && agree(ballot.epoch_ns, time->epoch_ns)))
        count_votes(time, now.monotonic_ns);
}

static const struct ballot *find_ballot(const struct fleet_time *time, const char *host)
{
    uint32_t number = intern_table_find(&time->hosts, host, strlen(host));
    return number == INTERN_TABLE_MISSING ? NULL : &time->ballots[number];
}

enum time_verdict fleet_time_judge(const struct fleet_time *time, const char *host,
                                   uint64_t monotonic_ns)
{
    const struct ballot *ballot = find_ballot(time, host);
    if (!ballot)
        return TIME_BINDING;
    if (agree(dating_epoch_ns(ballot), time->epoch_ns) && (time->is_confirmed || time->follows_own))
        return TIME_BINDING;
    if (time->outvoted_since_ns || monotonic_ns - ballot->since_ns < CANVASS_NS)
        return TIME_CANVASSING;
    return time->is_confirmed ? TIME_BINDING : TIME_UNCONFIRMED;
}

static int64_t own_lead_ns(const struct fleet_time *time, const struct ballot *ballot)
{
    return time->own_epoch_ns - dating_epoch_ns(ballot);
}

bool fleet_time_should_wait(const struct fleet_time *time, const char *host, uint64_t monotonic_ns)
{
    return monotonic_ns - time->steady_since_ns < PATIENCE_NS &&
           llabs(own_lead_ns(time, find_ballot(time, host))) > LONGEST_DRIFT_NS;
}

char *fleet_time_describe_dispute(const struct fleet_time *time, const char *host)
{
    const struct ballot *ballot = find_ballot(time, host);
    int64_t lead_ns = own_lead_ns(time, ballot);
    return text_format(
        "the aggregator's clock is %.0f seconds %s that of %s, %s",
        (double)llabs(lead_ns) / NS_PER_SECOND, lead_ns < 0 ? "behind" : "ahead of", host,
        ballot->was_told ? "which has kept the fleet's time so far, so check the aggregator's"
                         : "and no other clock says which of the two is wrong, so check both");
}

void fleet_time_review(struct fleet_time *time, struct clock_reading now)
{
    read_own_clock(time, now);
    count_votes(time, now.monotonic_ns);
}

void fleet_time_clear(struct fleet_time *time)
{
    intern_table_clear(&time->hosts);
    arrfree(time->ballots);
}
