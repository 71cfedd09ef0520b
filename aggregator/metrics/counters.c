#include "aggregator/metrics/counters.h"

#include <math.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/metrics/labels.h"
#include "aggregator/metrics/receipts.h"
#include "aggregator/query/label.h"
#include "common/base/clock.h"
#include "common/base/intern_table.h"
#include "common/base/order.h"
#include "common/base/text.h"
#include "common/model/message.h"

#define LONGEST_INTERVAL_NS (60 * NS_PER_SECOND)

/* Labels are worked out again only when what they come from changes. */
struct series {
    uint8_t *encoding;
    char *labels;
    char *facts;
    struct usage usage;
    struct services services;
};

struct guest {
    uint32_t pid;
    uint64_t start_ns;
    struct series series;
};

struct host {
    struct series series;
    struct guest *guests; /* the chosen ones of the latest interval, in order of pid */
    double guest_count;
    double measured_seconds[PART_COUNT];
    struct delivery_figures delivery;
    struct receipts receipts;

    /* Times are on the monotonic clock. */
    int64_t newest_end_ns;
    int64_t last_loss_ns[INTERVAL_LOSSES];
    bool has_live;
    uint64_t run; /* from here on, of the latest live interval */
    uint64_t sequence;
    uint64_t streak; /* how many up to it came live, one after the other */
    int64_t end_ns;
    int64_t silent_ns;
    unsigned parts;
    uint32_t probes;
};

struct counters {
    const struct guest_choice *choice;
    int64_t started_ns;
    struct intern_table names;
    struct host *hosts;
    uint8_t *encoding;
};

struct counters *counters_new(const struct guest_choice *choice, int64_t started_ns)
{
    struct counters *counters = NEW(struct counters);
    *counters = (struct counters){.choice = choice, .started_ns = started_ns};
    return counters;
}

static void series_clear(struct series *series)
{
    arrfree(series->encoding);
    free(series->labels);
    free(series->facts);
    *series = (struct series){0};
}

static void drop_guests(struct host *host)
{
    array_each(guest, host->guests)
        series_clear(&guest->series);
    arrfree(host->guests);
}

void counters_free(struct counters *counters)
{
    if (!counters)
        return;
    array_each(host, counters->hosts) {
        drop_guests(host);
        series_clear(&host->series);
        receipts_clear(&host->receipts);
    }
    arrfree(counters->hosts);
    arrfree(counters->encoding);
    intern_table_clear(&counters->names);
    free(counters);
}

/* Of a guest's series or, without a guest, of the host's. */
static bool has_changed(struct counters *counters, struct series *series, const Wire__Host *host,
                        const Wire__Guest *guest)
{
    array_reset(counters->encoding);
    message_pack(guest ? &guest->base : &host->base, &counters->encoding);
    for (size_t index = 0; guest && index < arrlenu(counters->choice->shown); index++) {
        const char *name = counters->choice->shown[index];
        const char *value = label_value(host, guest, name) ?: "";
        buffer_append(&counters->encoding, name, strlen(name) + 1);
        buffer_append(&counters->encoding, value, strlen(value) + 1);
    }
    size_t size = arrlenu(counters->encoding);
    if (series->labels && size == arrlenu(series->encoding) &&
        (!size || memcmp(series->encoding, counters->encoding, size) == 0))
        return false;
    array_reset(series->encoding);
    buffer_append(&series->encoding, counters->encoding, size);
    return true;
}

/* Takes the texts over. Returns whether the labels are others, which makes new series: they must
 * not start with what was counted under the old ones. */
static bool relabel(struct series *series, char *labels, char *facts)
{
    bool is_new = !series->labels || strcmp(series->labels, labels) != 0;
    free(series->labels);
    free(series->facts);
    series->labels = labels;
    series->facts = facts;
    if (is_new) {
        series->usage = (struct usage){0};
        series->services = (struct services){0};
    }
    return is_new;
}

static void describe_host(struct counters *counters, struct host *host, const Wire__Host *facts)
{
    if (has_changed(counters, &host->series, facts, NULL) &&
        relabel(&host->series, labels_of_host(facts->name, facts->origin),
                labels_of_host_facts(facts))) {
        drop_guests(host);
        memset(host->measured_seconds, 0, sizeof host->measured_seconds);
    }
}

/* A chosen guest of an interval. */
struct member {
    uint32_t pid;
    uint32_t index;
    uint64_t start_ns;
};

/* By pid, and then the newest first. */
static int compare_members(const void *left, const void *right)
{
    const struct member *one = left;
    const struct member *other = right;
    return COMPARE(one->pid, other->pid) ?: COMPARE(other->start_ns, one->start_ns);
}

static void choose_guests(struct counters *counters, struct host *host,
                          const struct interval *interval)
{
    SCOPED(scoped_array) struct member *members = NULL;
    for (size_t index = 0; index < interval->guest_count; index++) {
        const Wire__Guest *guest = interval->guests[index];
        if (guest_choice_takes(counters->choice, interval->host, guest))
            arrput(members, ((struct member){guest->pid, index, guest->start_ns}));
    }
    array_sort(members, compare_members);

    struct guest *guests = NULL;
    arrsetcap(guests, arrlenu(members));
    size_t old = 0;
    array_each(member, members) {
        /* A pid that is used twice in one interval has the series of its later guest. */
        if (member > members && member[-1].pid == member->pid)
            continue;
        struct guest guest = {.pid = member->pid};
        while (old < arrlenu(host->guests) && host->guests[old].pid < guest.pid)
            old++;
        if (old < arrlenu(host->guests) && host->guests[old].pid == guest.pid) {
            guest = host->guests[old];
            host->guests[old].series = (struct series){0};
        }
        const Wire__Guest *facts = interval->guests[member->index];
        char **shown = counters->choice->shown;
        if (has_changed(counters, &guest.series, interval->host, facts))
            relabel(&guest.series,
                    labels_of_guest(host->series.labels, interval->host, facts, shown),
                    labels_of_guest_facts(facts, shown));
        guest.start_ns = member->start_ns;
        arrput(guests, guest);
    }
    drop_guests(host);
    host->guests = guests;
}

static int compare_pids(const void *pid, const void *guest)
{
    return COMPARE(*(const uint32_t *)pid, ((const struct guest *)guest)->pid);
}

/* A guest that has left since a detail interval began counts only for its host. */
static void count_work(struct host *host, const struct interval *interval,
                       const struct contents *contents, unsigned taken)
{
    size_t count = interval->guest_count;
    SCOPED(scoped_free) struct usage **usages = memory_zeroed(count, sizeof(struct usage *));
    SCOPED(scoped_free)
    struct services **services = memory_zeroed(count, sizeof(struct services *));
    for (size_t index = 0; host->guests && index < count; index++) {
        const Wire__Guest *facts = interval->guests[index];
        struct guest *guest =
            bsearch(&facts->pid, host->guests, arrlenu(host->guests), sizeof *guest, compare_pids);
        if (guest && guest->start_ns == facts->start_ns) {
            usages[index] = &guest->series.usage;
            services[index] = &guest->series.services;
        }
    }
    services_add(&host->series.services, services, interval, contents, taken);
    if (taken & SERVICES_OF_PULSE)
        usage_add(&host->series.usage, usages, interval, contents);
}

static void count_lost_intervals(struct host *host, enum interval_loss loss, double count,
                                 int64_t now_ns)
{
    host->delivery.lost_intervals[loss] += count;
    host->last_loss_ns[loss] = now_ns;
}

static void count_losses(struct host *host, const struct interval *interval, int64_t now_ns)
{
    struct delivery_figures *delivery = &host->delivery;
    for (size_t index = 0; index < interval->gap_count; index++) {
        Wire__Gap__Kind kind = interval->gaps[index]->kind;
        double count = (double)interval->gaps[index]->count;
        if (kind == WIRE__GAP__KIND__SPOOL_DROPPED)
            count_lost_intervals(host, LOSS_SPOOL_DROPPED, count, now_ns);
        else if (kind == WIRE__GAP__KIND__REJECTED)
            count_lost_intervals(host, LOSS_REJECTED, count, now_ns);
        else if (kind == WIRE__GAP__KIND__LOST_EVENTS)
            delivery->lost_events[LOSS_IN_KERNEL] += count;
        else if (kind == WIRE__GAP__KIND__TABLE_FULL)
            delivery->lost_events[LOSS_TABLE_FULL] += count;
        else if (kind == WIRE__GAP__KIND__THROTTLED)
            delivery->throttled_seconds += count / NS_PER_SECOND;
    }
}

/* The time of one interval, for the purpose of waiting. */
static int64_t stride_ns(const struct interval *interval)
{
    return MIN(MAX((int64_t)interval->duration_ns, NS_PER_SECOND), LONGEST_INTERVAL_NS);
}

/* One that comes early may be the backlog of a host whose clock is ahead by more than is known. */
static bool is_live(const struct counters *counters, const struct host *host,
                    const struct interval *interval, int64_t end_ns, int64_t now_ns)
{
    if (!interval->probes || interval->rolled.tier || end_ns <= counters->started_ns ||
        llabs(now_ns - end_ns) > DELIVERY_NS + stride_ns(interval))
        return false;
    if (!host->has_live)
        return true;
    return interval->run == host->run ? interval->sequence > host->sequence
                                      : end_ns - (int64_t)interval->duration_ns / 2 >= host->end_ns;
}

static double count_live_pulses(const struct host *host, const struct interval *interval)
{
    uint64_t first = MAX(interval->sequence, host->sequence + 1 - host->streak);
    uint64_t end = MIN(interval_last_sequence(interval), host->sequence) + 1;
    return interval->probes && interval->run == host->run && first < end ? (double)(end - first)
                                                                         : 0;
}

void counters_add(struct counters *counters, const struct interval *interval,
                  const struct contents *contents, struct counters_time now)
{
    uint32_t number = intern_table_add_text(&counters->names, interval->host->name);
    if (number == arrlenu(counters->hosts))
        arrput(counters->hosts, ((struct host){.newest_end_ns = INT64_MIN}));
    struct host *host = &counters->hosts[number];
    /* A pulse may come again and again, so only its detail interval is a delivery. */
    double count = interval->pulses ? (double)interval_pulse_count(interval) : 1;
    if (!interval->pulse_number && !receipts_add(&host->receipts, interval)) {
        host->delivery.intervals[ARRIVAL_REPEATED] += count;
        return;
    }
    count_losses(host, interval, now.monotonic_ns);

    int64_t end_ns = now.monotonic_ns - (now.host_ns - interval_end_ns(interval));
    bool live = contents && !interval->pulses &&
                is_live(counters, host, interval, end_ns, now.monotonic_ns);
    if (live)
        host->delivery.intervals[ARRIVAL_LIVE]++;
    else if (!interval->pulse_number)
        host->delivery.intervals[ARRIVAL_LATE] += count - count_live_pulses(host, interval);
    if (live || (!host->has_live && end_ns > host->newest_end_ns))
        describe_host(counters, host, interval->host);
    host->newest_end_ns = live ? end_ns : MAX(host->newest_end_ns, end_ns);
    if (contents && interval->pulses && count_live_pulses(host, interval) == count)
        count_work(host, interval, contents, SERVICES_OF_DETAIL);
    if (!live)
        return;
    bool goes_on = host->run == interval->run && host->sequence + 1 == interval->sequence;
    host->streak = goes_on ? host->streak + 1 : 1;
    host->has_live = true;
    host->run = interval->run;
    host->sequence = interval->sequence;
    host->end_ns = end_ns;
    host->silent_ns =
        MIN(end_ns, now.monotonic_ns) + DELIVERY_NS + 2 * MAX(stride_ns(interval), now.interval_ns);
    host->parts = usage_parts(interval);
    host->probes = interval->probes;
    host->guest_count = (double)interval->guest_count;
    for (size_t part = 0; part < PART_COUNT; part++)
        if (host->parts & 1U << part)
            host->measured_seconds[part] += (double)interval_covered_ns(interval) / NS_PER_SECOND;
    choose_guests(counters, host, interval);
    count_work(host, interval, contents,
               SERVICES_OF_PULSE | (interval->pulse_number ? 0 : SERVICES_OF_DETAIL));
}

bool counters_has(const struct counters *counters, const char *host)
{
    return intern_table_has_text(&counters->names, host);
}

bool counters_show(const struct counters *counters, const struct counters_host *known,
                   int64_t monotonic_ns, struct snapshot *snapshot)
{
    static const struct host unheard = {.newest_end_ns = INT64_MIN};
    uint32_t number = intern_table_find(&counters->names, known->name, strlen(known->name));
    const struct host *host = number == INTERN_TABLE_MISSING ? &unheard : &counters->hosts[number];
    bool is_reporting = host->has_live && monotonic_ns <= host->silent_ns;
    unsigned parts = is_reporting ? host->parts : 0;
    uint32_t probes = parts ? host->probes : 0;

    struct host_figures figures = {.agent = known->agent,
                                   .delivery = host->delivery,
                                   .reporting = is_reporting,
                                   .lag_seconds = known->lag_seconds,
                                   .usage = usage_shown(&host->series.usage, parts),
                                   .guests = parts ? host->guest_count : NAN,
                                   .services = services_shown(&host->series.services, probes)};
    if (host != &unheard)
        figures.lag_seconds = fmin(
            known->lag_seconds, (double)MAX(monotonic_ns - host->newest_end_ns, 0) / NS_PER_SECOND);
    for (size_t part = 0; part < PART_COUNT; part++)
        figures.measured_seconds[part] = parts & 1U << part ? host->measured_seconds[part] : NAN;
    for (size_t loss = 0; loss < INTERVAL_LOSSES; loss++)
        figures.loss_age_seconds[loss] =
            host->delivery.lost_intervals[loss] > 0
                ? (double)(monotonic_ns - host->last_loss_ns[loss]) / NS_PER_SECOND
                : NAN;

    SCOPED(series_clear) struct series stored = {0};
    const struct series *series = host->series.labels ? &host->series : &stored;
    if (series == &stored)
        relabel(&stored, labels_of_host(known->name, known->facts ? known->facts->origin : 0),
                known->facts ? labels_of_host_facts(known->facts) : NULL);
    snapshot_add(snapshot, OF_HOST, series->labels, series->facts, &figures, sizeof figures);
    for (size_t index = 0; parts && index < arrlenu(host->guests); index++) {
        const struct series *guest = &host->guests[index].series;
        struct guest_figures own = {usage_shown(&guest->usage, parts),
                                    services_shown(&guest->services, probes)};
        snapshot_add(snapshot, OF_GUEST, guest->labels, guest->facts, &own, sizeof own);
    }
    return is_reporting;
}
