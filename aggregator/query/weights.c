/* How much each host's rates weigh in a row, and for how much of the window a row was there.
 *
 * A host's rate is its count over the time that it measured. Such rates add up only while the hosts
 * run side by side: a guest that moved from one to the next would count on both. So each host
 * answers for a set of times, and weighs as much as that set's part of the row's time.
 *
 * A host answers for what it measured. It also answers for a gap unless its guests may have been
 * counted elsewhere meanwhile, so that the gap does not lower the sum. */
#include <sys/param.h>

#include "aggregator/query/table.h"
#include "common/base/order.h"

static const struct span always = {0, INT64_MAX};

static struct span hull_of(const struct range *set)
{
    return arrlen(set) ? (struct span){set[0].start, arrlast(set).end} : (struct span){0};
}

static int64_t length_in(const struct range *set, struct span span)
{
    return span.start_ns < span.end_ns ? ranges_length(set, span.start_ns, span.end_ns) : 0;
}

static double part_in(const struct range *part, const struct range *whole, struct span span)
{
    int64_t whole_ns = length_in(whole, span);
    return whole_ns ? (double)length_in(part, span) / (double)whole_ns : 0;
}

static void add_span(struct range **set, struct span span)
{
    if (span.start_ns < span.end_ns)
        ranges_add(set, (struct range){span.start_ns, span.end_ns, 0}, 0);
}

static bool starts_with(struct span span, struct span whole, int64_t slack_ns)
{
    return span.start_ns <= whole.start_ns + slack_ns;
}

static bool ends_with(struct span span, struct span whole, int64_t slack_ns)
{
    return span.end_ns >= whole.end_ns - slack_ns;
}

/* Where the span is at an end of `from`, it goes to that of `to`. It stays within `to`. */
static struct span carry_over(struct span span, struct span from, struct span to)
{
    return (struct span){
        starts_with(span, from, JITTER_NS) ? to.start_ns : MAX(span.start_ns, to.start_ns),
        ends_with(span, from, JITTER_NS) ? to.end_ns : MIN(span.end_ns, to.end_ns)};
}

/* What is still on its way, or belongs to the next window, is no gap. */
static struct span find_reach(const struct roster *roster, const struct host *host,
                              const struct host_coverage *coverage)
{
    struct span heard = hull_of(host->reported);
    struct span expected = host_expected(roster, host);
    struct span silent = hull_of(coverage->silences);
    if (!coverage->silences || silent.start_ns > heard.start_ns)
        heard.start_ns = MIN(heard.start_ns, expected.start_ns);
    if (!coverage->silences || silent.end_ns < heard.end_ns)
        heard.end_ns = MAX(heard.end_ns, expected.end_ns);
    return (struct span){MAX(heard.start_ns, roster->window.start_ns),
                         MIN(heard.end_ns, roster->window.end_ns)};
}

/* The comings and goings of what the table counts on one host. */
struct traffic {
    struct span reach;
    bool is_unsettled; /* something came or went while the host measured */
    bool has_arrival;  /* something is not there from the table's start */
    bool has_departure;
};

/* A host's reach ends where one of the table's guests is known to have moved in or out. */
static void stop_at_moves(const struct table *table, struct traffic *traffic)
{
    const struct roster *roster = table->roster;
    for (size_t number = 0; number < arrlenu(table->known_members); number++) {
        const struct guest *later = &roster->guests[number];
        const struct guest *earlier =
            later->previous == NONE ? NULL : &roster->guests[later->previous];
        if (!table->known_members[number].vcpus || !earlier || earlier->host == later->host)
            continue;
        struct span *from = &traffic[earlier->host].reach;
        struct span *to = &traffic[later->host].reach;
        if (ends_with(earlier->seen, hull_of(roster->hosts[earlier->host].reported), JITTER_NS))
            from->end_ns = MIN(from->end_ns, earlier->seen.end_ns);
        if (starts_with(later->seen, hull_of(roster->hosts[later->host].reported), JITTER_NS))
            to->start_ns = MAX(to->start_ns, later->seen.start_ns);
    }
}

static void note_member(const struct table *table, uint32_t number, struct span seen,
                        struct traffic *traffic)
{
    const struct host *host = &table->roster->hosts[number];
    struct span heard = hull_of(table->whole.coverages[number].ran);
    struct span stay = carry_over(seen, hull_of(host->reported), traffic->reach);
    traffic->is_unsettled |=
        !starts_with(seen, heard, JITTER_NS) || !ends_with(seen, heard, JITTER_NS);
    traffic->has_arrival |= !starts_with(stay, table->extent, host_edge_ns(host));
    traffic->has_departure |= !ends_with(stay, table->extent, host_edge_ns(host));
}

/* Also carries each host's measured times to the edges of its reach. The caller frees it. */
static struct traffic *find_traffic(struct table *table)
{
    const struct roster *roster = table->roster;
    struct host_coverage *coverages = table->whole.coverages;
    struct traffic *traffic = memory_zeroed(arrlenu(coverages) + 1, sizeof *traffic);
    for (size_t number = 0; number < arrlenu(coverages); number++)
        traffic[number].reach = find_reach(roster, &roster->hosts[number], &coverages[number]);
    stop_at_moves(table, traffic);
    SCOPED(scoped_array) struct range *all = NULL;
    for (size_t number = 0; number < arrlenu(coverages); number++) {
        struct host_coverage *coverage = &coverages[number];
        const struct host *host = &roster->hosts[number];
        ranges_add_all(&coverage->times[RUNNING], coverage->ran, 0, INT64_MAX);
        for (enum basis basis = 0; basis < BASES; basis++) {
            SCOPED(scoped_array) struct range *measured = coverage->times[basis];
            coverage->times[basis] = NULL;
            for (size_t at = 0; coverage->relevant && at < arrlenu(measured); at++)
                add_span(&coverage->times[basis],
                         carry_over((struct span){measured[at].start, measured[at].end},
                                    hull_of(host->reported), traffic[number].reach));
        }
        add_span(&all, hull_of(coverage->times[RUNNING]));
    }
    table->extent = hull_of(all);
    for (size_t number = 0; number < arrlenu(coverages); number++)
        if (coverages[number].has_host && coverages[number].times[RUNNING])
            note_member(table, number, hull_of(coverages[number].ran), &traffic[number]);
    for (size_t number = 0; number < arrlenu(table->known_members); number++) {
        const struct guest *guest = &roster->guests[number];
        if (!table->known_members[number].vcpus)
            continue;
        note_member(table, guest->host, guest->seen, &traffic[guest->host]);
        if (guest->previous != NONE)
            traffic[guest->host].has_arrival =
                traffic[roster->guests[guest->previous].host].has_departure = true;
    }
    return traffic;
}

/* Beyond the time in which a host should have reported there is no gap to fill, only an edge. */
static struct span find_limits(const struct table *table, const struct host *host)
{
    struct span expected = host_expected(table->roster, host);
    int64_t edge_ns = host_edge_ns(host);
    return (struct span){
        starts_with(expected, table->extent, edge_ns) ? table->extent.start_ns : expected.start_ns,
        ends_with(expected, table->extent, edge_ns) ? table->extent.end_ns : expected.end_ns};
}

/* What left one host and what came to another may be one guest, or take each other's place. */
static void bridge_gaps(struct table *table)
{
    SCOPED(scoped_free) struct traffic *traffic = find_traffic(table);
    size_t count = arrlenu(table->whole.coverages);
    size_t arrivals = 0;
    size_t departures = 0;
    for (size_t number = 0; number < count; number++) {
        arrivals += traffic[number].has_arrival;
        departures += traffic[number].has_departure;
    }
    for (size_t number = 0; number < count; number++) {
        const struct traffic *own = &traffic[number];
        struct host_coverage *coverage = &table->whole.coverages[number];
        bool others_arrive = arrivals > own->has_arrival;
        bool others_depart = departures > own->has_departure;
        bool may_trade = own->is_unsettled && ((own->has_departure && others_arrive) ||
                                               (own->has_arrival && others_depart));
        struct span stay = hull_of(coverage->times[RUNNING]);
        struct span limits = find_limits(table, &table->roster->hosts[number]);
        if (!others_depart)
            stay.start_ns = MIN(stay.start_ns, limits.start_ns);
        if (!others_arrive)
            stay.end_ns = MAX(stay.end_ns, limits.end_ns);
        for (enum basis basis = 0; basis < BASES; basis++) {
            if (coverage->times[basis] && !may_trade)
                add_span(&coverage->times[basis], stay);
            ranges_add_all(&table->times[basis], coverage->times[basis], 0, INT64_MAX);
        }
    }
}

/* `part` is the coverage itself, or that of a step. */
static void weigh_coverage(const struct table *table, uint32_t number, struct span span,
                           struct host_coverage *part)
{
    const struct host_coverage *coverage = &table->whole.coverages[number];
    for (enum basis basis = 0; basis < BASES; basis++)
        part->weights[basis] = part_in(coverage->times[basis], table->times[basis], span);
    span.start_ns = part->latest_ns;
    part->is_outlasted =
        length_in(table->times[RUNNING], span) - length_in(coverage->times[RUNNING], span) >
        host_edge_ns(&table->roster->hosts[number]);
}

void table_weigh_hosts(struct table *table)
{
    bridge_gaps(table);
    for (uint32_t number = 0; number < arrlenu(table->whole.coverages); number++) {
        struct host_coverage *coverage = &table->whole.coverages[number];
        weigh_coverage(table, number, always, coverage);
        array_each(slot, coverage->slots)
            weigh_coverage(table, number, steps_span(&table->roster->steps, slot->step),
                           &table->steps.coverages[slot->number]);
    }
}

void stays_add(struct stays *stays, struct span span)
{
    struct span *last = &stays->last;
    if (last->end_ns && span.start_ns <= last->end_ns + JITTER_NS &&
        last->start_ns <= span.end_ns + JITTER_NS) {
        *last = (struct span){MIN(last->start_ns, span.start_ns), MAX(last->end_ns, span.end_ns)};
        return;
    }
    if (last->end_ns)
        ranges_add(&stays->earlier, (struct range){last->start_ns, last->end_ns, 0}, JITTER_NS);
    *last = span;
}

/* A time in which something of a row was on a host. */
struct visit {
    uint32_t host;
    struct span span; /* empty if only the host is known */
};

/* What is there before and after a gap was there during it. */
static void add_visits(const struct table *table, uint32_t cell, struct visit **visits)
{
    uint32_t host = table->whole.scope_cells[cell].coverage;
    const struct host_coverage *coverage = &table->whole.coverages[host];
    SCOPED(scoped_array) struct range *stays = NULL;
    ranges_add_all(&stays, table->stays[cell].earlier, 0, INT64_MAX);
    add_span(&stays, table->stays[cell].last);
    if (!stays)
        arrput(*visits, (struct visit){.host = host});
    for (size_t at = 0, first = 0; at < arrlenu(stays); at++) {
        if (at + 1 < arrlenu(stays) &&
            ranges_length(coverage->ran, stays[at].end, stays[at + 1].start) <= JITTER_NS)
            continue;
        struct span span = carry_over((struct span){stays[first].start, stays[at].end},
                                      hull_of(coverage->ran), hull_of(coverage->times[RUNNING]));
        arrput(*visits, ((struct visit){host, span}));
        first = at + 1;
    }
}

static int compare_visits(const void *left, const void *right)
{
    const struct visit *one = left;
    const struct visit *other = right;
    return COMPARE(one->host, other->host) ?: COMPARE(one->span.start_ns, other->span.start_ns);
}

/* A row's time is that of its hosts, less that in which it was only on hosts that had a gap.
 * Returns a growable array. */
static struct range *find_times(const struct table *table, const struct visit *visits,
                                const struct range *present, enum basis basis)
{
    struct range *times = NULL;
    SCOPED(scoped_array) struct range *of_hosts = NULL;
    int64_t reached_ns = 0;
    array_each(visit, visits) {
        const struct range *own = table->whole.coverages[visit->host].times[basis];
        if (visit == visits || visit->host != visit[-1].host) {
            ranges_add_all(&of_hosts, own, 0, INT64_MAX);
            reached_ns = 0;
        }
        ranges_add_all(&times, own, MAX(visit->span.start_ns, reached_ns), visit->span.end_ns);
        reached_ns = MAX(reached_ns, visit->span.end_ns);
    }
    int64_t absent_ns = 0;
    array_each(stay, present) {
        ranges_add_all(&times, of_hosts, absent_ns, stay->start);
        absent_ns = stay->end;
    }
    ranges_add_all(&times, of_hosts, absent_ns, INT64_MAX);
    return times;
}

/* The slot is NULL for the whole window. */
static double weight_of_host(const struct table *table, uint32_t host, const struct slot *slot,
                             enum basis basis)
{
    const struct host_coverage *coverage = &table->whole.coverages[host];
    uint32_t number = slot ? slot_find(coverage->slots, slot->step) : 0;
    if (number == NONE)
        return 0;
    return (slot ? &table->steps.coverages[number] : coverage)->weights[basis];
}

/* Most rows are of one host, and weigh as it does. */
static void weigh_scope(struct table *table, struct scope *scope, struct visit *visits)
{
    if (!arrlen(visits))
        return;
    array_sort(visits, compare_visits);
    SCOPED(scoped_array) struct range *present = NULL;
    array_each(visit, visits)
        add_span(&present, visit->span);
    bool is_of_one = visits[0].host == arrlast(visits).host;
    for (enum basis basis = 0; basis < BASES; basis++) {
        SCOPED(scoped_array)
        struct range *times =
            is_of_one || !table->times[basis] ? NULL : find_times(table, visits, present, basis);
        for (size_t at = 0; at <= arrlenu(scope->slots); at++) {
            const struct slot *slot = at ? &scope->slots[at - 1] : NULL;
            struct scope *part = slot ? &table->steps.scopes[slot->number] : scope;
            struct span span = slot ? steps_span(&table->roster->steps, slot->step) : always;
            part->weights[basis] = is_of_one ? weight_of_host(table, visits[0].host, slot, basis)
                                             : part_in(times, table->times[basis], span);
            part->presence = table_part_of_extent(table, present, span);
        }
    }
}

double table_part_of_extent(const struct table *table, const struct range *set, struct span span)
{
    span = (struct span){MAX(span.start_ns, table->extent.start_ns),
                         MIN(span.end_ns, table->extent.end_ns)};
    int64_t length_ns = length_in(set, span);
    return length_ns ? (double)length_ns / (double)(span.end_ns - span.start_ns) : 0;
}

void table_weigh_rows(struct table *table)
{
    SCOPED(scoped_array) struct visit *visits = NULL;
    SCOPED(scoped_array) struct visit *all = NULL;
    array_each(scope, table->whole.scopes) {
        array_reset(visits);
        for (uint32_t next = scope->is_absorbed ? 0 : scope->first_cell; next;
             next = table->whole.scope_cells[next - 1].next)
            add_visits(table, next - 1, &visits);
        weigh_scope(table, scope, visits);
        array_each(visit, visits)
            if (!table->whole.coverages[visit->host].has_host)
                arrput(all, *visit);
    }
    /* So that the total is the same whether or not the hosts have rows of their own. */
    array_each(coverage, table->whole.coverages)
        if (coverage->has_host)
            arrput(all, ((struct visit){coverage - table->whole.coverages,
                                        hull_of(coverage->times[RUNNING])}));
    weigh_scope(table, &table->total_scope, all);
}
