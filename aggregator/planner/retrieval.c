#include "aggregator/planner/retrieval.h"

#include <string.h>
#include <sys/param.h>

#include "aggregator/planner/catch_up.h"
#include "aggregator/planner/edges.h"
#include "aggregator/planner/guest_lookup.h"
#include "aggregator/query/label.h"
#include "aggregator/recent/recent.h"
#include "common/base/clock.h"
#include "common/base/order.h"
#include "common/base/text.h"

/* A stored guest's last time is brought up to date once a minute. */
#define STALE_NS (120 * NS_PER_SECOND)

/* For fewer hosts and bytes, reading intervals is quick, and leaves the window as it was asked. */
enum { FEWEST_DIGESTED_HOSTS = 8, FEWEST_DIGESTED_BYTES = 8 << 20 };

struct search {
    struct retrieval *retrieval;
    struct guest_lookup guest_lookup;
};

static bool may_go_on(void *context, double done, struct error *error)
{
    const struct retrieval *retrieval = context;
    return retrieval->may_go_on(retrieval->context, done, error);
}

static void note_name(void *retrieval, const struct stored_guest *stored)
{
    Wire__Guest guest = WIRE__GUEST__INIT;
    guest.name = (char *)stored->name;
    guest.uuid = (char *)stored->uuid;
    query_note_guest(((struct retrieval *)retrieval)->query, &guest);
}

static int compare_host(const void *name, const void *host)
{
    return strcmp(name, ((const struct stored_host *)host)->facts->name);
}

static struct stored_host *find_host(const struct retrieval *retrieval, const char *name)
{
    struct stored_host *hosts = retrieval->heard_hosts;
    return hosts ? bsearch(name, hosts, arrlenu(hosts), sizeof *hosts, compare_host) : NULL;
}

static bool read_scope(struct retrieval *retrieval, struct error *error)
{
    const Wire__Redaction *scope = retrieval->request->scope;
    return !scope || scope_index_read(&retrieval->scope_index,
                                      (struct scope_search){retrieval->view, &retrieval->pulses,
                                                            scope->guests, retrieval->query,
                                                            may_go_on, retrieval},
                                      error);
}

static int compare_names(const void *left, const void *right)
{
    return strcmp(*(const char *const *)left, *(const char *const *)right);
}

/* One that is unknown needs all the others, for suggestions. */
static bool read_named_hosts(struct retrieval *retrieval, const struct stored_host **stored,
                             struct error *error)
{
    const Wire__Filter *filter = retrieval->request->filter;
    SCOPED(scoped_array) const char **names = NULL;
    SCOPED(intern_table_clear) struct intern_table known = {0};
    for (size_t index = 0; index < filter->n_hosts; index++)
        if (intern_table_add_text(&known, filter->hosts[index]) == arrlenu(names))
            arrput(names, filter->hosts[index]);
    array_sort(names, compare_names);
    if (!store_view_hosts(retrieval->view, names, stored, error))
        return false;
    retrieval->has_only_named_hosts = arrlenu(*stored) == arrlenu(names);
    return true;
}

static bool read_hosts(struct retrieval *retrieval, struct error *error)
{
    const struct stored_host *stored = NULL;
    if ((query_needs_only_named_hosts(retrieval->query) &&
         !read_named_hosts(retrieval, &stored, error)) ||
        (!retrieval->has_only_named_hosts &&
         !store_view_hosts(retrieval->view, NULL, &stored, error)))
        return false;
    array_each(host, stored)
        if (!retrieval->request->scope ||
            scope_index_has_host(&retrieval->scope_index, host->facts->name))
            arrput(retrieval->heard_hosts, *host);
    retrieval->hosts = retrieval->heard_hosts;
    array_each(entry, retrieval->pulses.entries) {
        struct stored_host *host = find_host(retrieval, entry->host);
        if (host)
            host->last_ns = MAX(host->last_ns, entry->extent.end_ns);
    }
    return true;
}

static void note_guest_match(void *context, const struct stored_guest *guest)
{
    struct search *search = context;
    if (search->retrieval->request->scope &&
        !scope_index_has_guest(&search->retrieval->scope_index, guest))
        return;
    const struct stored_host *host = find_host(search->retrieval, guest->host);
    guest_lookup_add(&search->guest_lookup, guest,
                     host ? label_value(host->facts, NULL, "cluster") : NULL);
    note_name(search->retrieval, guest);
}

static void follow(struct retrieval *retrieval, size_t index,
                   const struct guest_lookup *guest_lookup)
{
    const struct guest_match *last = NULL;
    array_each(each, guest_lookup->all) {
        if (each->is_meant)
            query_follow_guest(retrieval->query, index, each->incarnation);
        if (!each->is_meant && !each->was_called_so)
            continue;
        intern_table_add_text(&retrieval->hosts_of_guests, each->host);
        last = last && last->last_ns > each->last_ns ? last : each;
    }
    if (!last || last->last_ns + STALE_NS > query_window(retrieval->query).start_ns)
        return;
    SCOPED(scoped_free) char *moment = clock_describe(last->last_ns);
    arrput(retrieval->plan.notices, text_format("guest '%s' was last seen on %s, around %s",
                                                guest_lookup->typed, last->host, moment));
}

/* Only a name that is unknown needs all the others, for suggestions. The archive cannot tell which
 * of those are another tenant's. */
static bool find_guests(struct retrieval *retrieval, struct error *error)
{
    const Wire__Filter *filter = retrieval->request->filter;
    bool all_found = true;
    bool read = true;
    for (size_t index = 0; read && filter && index < filter->n_guests; index++) {
        struct search search = {retrieval, {.typed = filter->guests[index]}};
        read = may_go_on(retrieval, 0, error) &&
               store_view_guests(retrieval->view, filter->guests[index], note_guest_match, &search,
                                 error);
        live_view_guests(&retrieval->pulses, filter->guests[index], note_guest_match, &search);
        guest_lookup_finish(&search.guest_lookup);
        follow(retrieval, index, &search.guest_lookup);
        all_found &= search.guest_lookup.all != NULL;
        guest_lookup_clear(&search.guest_lookup);
    }
    return read && (all_found || !query_may_suggest_hidden(retrieval->request) ||
                    store_view_guests(retrieval->view, NULL, note_name, retrieval, error));
}

/* A host that is asked for by name has its gaps shown even if it never had the guest. */
static void choose_hosts(struct retrieval *retrieval)
{
    const Wire__Filter *filter = retrieval->request->filter;
    bool follows_guests = filter && filter->n_guests && !filter->n_hosts;
    array_each(host, retrieval->hosts) {
        const char *name = host->facts->name;
        if (!query_wants_host(retrieval->query, name) ||
            (follows_guests && !intern_table_has_text(&retrieval->hosts_of_guests, name)))
            continue;
        arrput(retrieval->wanted, name);
        retrieval->live_hosts += host->last_ns > query_window(retrieval->query).start_ns;
        retrieval->depth =
            MAX(retrieval->depth,
                query_depth(retrieval->query, &(struct interval){.host = host->facts}));
    }
}

static bool is_wanted(void *context, const char *host)
{
    const char **wanted = ((const struct retrieval *)context)->wanted;
    return wanted && bsearch(&host, wanted, arrlenu(wanted), sizeof *wanted, compare_names);
}

static enum depth ask_depth(void *context, const struct interval *summary)
{
    return query_depth(((const struct retrieval *)context)->query, summary);
}

static bool pass_on(void *context, const struct interval *interval, struct error *error)
{
    const struct retrieval *retrieval = context;
    return retrieval->visit(retrieval->context, interval, error);
}

static void blame(void *retrieval, const char *host)
{
    ((struct retrieval *)retrieval)->excess_host = text_copy(host);
}

static struct store_scan scan_of(struct retrieval *retrieval, const struct segment *segments,
                                 size_t count)
{
    size_t host_count = arrlenu(retrieval->wanted);
    struct span window = retrieval->request->at ? (struct span){0} : retrieval->plan.window;
    bool wants_all = host_count == arrlenu(retrieval->hosts) && !retrieval->request->scope &&
                     !retrieval->has_only_named_hosts;
    return (struct store_scan){.hosts = wants_all ? NULL : retrieval->wanted,
                               .host_count = host_count,
                               .segments = segments,
                               .segment_count = host_count ? count : 0,
                               .overlapping = retrieval->request->at != NULL,
                               .in_order = retrieval->request->recording,
                               .depth = ask_depth,
                               .visit = pass_on,
                               .may_go_on = may_go_on,
                               .context = retrieval,
                               .blame = blame,
                               .first_edge_ns = window.start_ns,
                               .last_edge_ns = window.end_ns};
}

static uint64_t weigh(void *context, const struct segment *segments, size_t count, uint64_t limit)
{
    struct retrieval *retrieval = context;
    struct store_scan scan = scan_of(retrieval, segments, count);
    return store_view_weigh(retrieval->view, &scan, retrieval->depth, limit);
}

static enum tier tier_within(uint64_t length_ns)
{
    enum tier tier = TIER_DAY;
    while (tier > TIER_SECOND && (uint64_t)tier_kinds[tier].length_ns > length_ns)
        tier--;
    return tier;
}

/* The longest time from one delivery to the next: of detail, or of anything that can be had. */
static int64_t find_stride_ns(const struct retrieval *retrieval, bool of_detail)
{
    int64_t longest_ns = 0;
    for (size_t index = 0; retrieval->host_statuses && index < arrlenu(retrieval->wanted);
         index++) {
        const struct host_status *status =
            host_statuses_find(retrieval->host_statuses, retrieval->wanted[index]);
        if (status && (of_detail || status->is_elsewhere))
            longest_ns = MAX(longest_ns, status->detail_interval_ns);
        if (status && !of_detail)
            longest_ns = MAX(longest_ns, status->interval_ns);
    }
    return longest_ns;
}

/* The last minute may hold nothing of a host whose intervals are long, though it delivers them. */
static int64_t find_reach_ns(const struct retrieval *retrieval)
{
    const Wire__Query *request = retrieval->request;
    if (request->at || request->until || (request->since && !request->since->relative))
        return 0;
    return host_statuses_reach_ns(
        MAX(find_stride_ns(retrieval, false),
            query_needs_detail(retrieval->query) ? find_stride_ns(retrieval, true) : 0));
}

static int64_t find_end_ns(const struct retrieval *retrieval, struct span window)
{
    const Wire__Query *request = retrieval->request;
    int64_t stride_ns =
        request->waits_for_detail && !request->at ? find_stride_ns(retrieval, true) : 0;
    int64_t settled_ns = stride_ns ? retrieval->now_ns / stride_ns * stride_ns : INT64_MAX;
    return settled_ns > window.start_ns ? MIN(window.end_ns, settled_ns) : window.end_ns;
}

static bool is_slow_to_read(struct retrieval *retrieval, struct span window)
{
    struct segment segments[] = {{TIER_SECOND, false, window.start_ns, window.end_ns},
                                 {TIER_SECOND, true, window.start_ns, window.end_ns}};
    return retrieval->live_hosts >= FEWEST_DIGESTED_HOSTS ||
           weigh(retrieval, segments, LENGTH(segments), FEWEST_DIGESTED_BYTES) >
               FEWEST_DIGESTED_BYTES;
}

/* As in a plan, the window's start moves by no more than a fifth of it. */
static int64_t find_digests_start_ns(struct retrieval *retrieval, struct span window,
                                     int64_t reach_ns)
{
    int64_t length_ns = window.end_ns - window.start_ns;
    bool suits = retrieval->recent && !retrieval->request->resolution_ns &&
                 window.end_ns == retrieval->now_ns && length_ns >= 5 * RECENT_GRAIN_NS &&
                 length_ns <= MAX(RECENT_SPAN_NS, reach_ns) &&
                 query_takes_digest(retrieval->query, NULL) && is_slow_to_read(retrieval, window);
    return suits ? window.start_ns - window.start_ns % RECENT_GRAIN_NS : 0;
}

bool retrieval_prepare(struct retrieval *retrieval, struct error *error)
{
    struct horizons horizons;
    live_view_open(&retrieval->pulses, retrieval->live);
    if (!store_view_begin(retrieval->view, &horizons, error) || !read_scope(retrieval, error) ||
        !read_hosts(retrieval, error) || !find_guests(retrieval, error))
        return false;
    choose_hosts(retrieval);
    retrieval->wanted_count = arrlenu(retrieval->wanted);
    if (!store_view_narrow(retrieval->view, is_wanted, retrieval, &horizons, error))
        return false;

    const Wire__Query *request = retrieval->request;
    enum tier finest = tier_within(request->resolution_ns);
    struct plan_request wish = {
        .window = query_window(retrieval->query),
        .is_moment = request->at != NULL,
        .now_ns = retrieval->now_ns,
        .step_ns = query_step_ns(retrieval->query),
        .step_origin_ns = request->step_origin_ns,
        .finest = finest,
        .coarsest = request->resolution_ns ? finest : query_coarsest_tier(retrieval->query),
        .horizons = &horizons,
        .weigh = weigh,
        .context = retrieval};
    int64_t reach_ns = find_reach_ns(retrieval);
    if (reach_ns)
        wish.window.start_ns = MIN(wish.window.start_ns, retrieval->now_ns - reach_ns);
    wish.window.end_ns = find_end_ns(retrieval, wish.window);
    int64_t digests_ns = find_digests_start_ns(retrieval, wish.window, reach_ns);
    wish.window.start_ns = digests_ns ?: wish.window.start_ns;
    plan_make(&retrieval->plan, &wish);
    const struct segment *segments = retrieval->plan.segments;
    struct store_scan scan = scan_of(retrieval, segments, arrlenu(segments));
    wish.window = retrieval->plan.window;
    if (!edges_widen(retrieval->view, &scan, retrieval->query, request, &wish.window, error))
        return false;
    if (memcmp(&wish.window, &retrieval->plan.window, sizeof wish.window) != 0) {
        if (digests_ns)
            digests_ns = wish.window.start_ns -= wish.window.start_ns % RECENT_GRAIN_NS;
        plan_clear(&retrieval->plan);
        plan_make(&retrieval->plan, &wish);
    }
    retrieval->digests_since_ns = retrieval->plan.window.start_ns == digests_ns ? digests_ns : 0;
    query_set_window(retrieval->query, retrieval->plan.window);
    return true;
}

/* Leaves wanted only the hosts that must be read from the archive. */
static void choose_digests(struct retrieval *retrieval)
{
    size_t left = 0;
    array_each(name, retrieval->wanted)
        if (!digested_choose(&retrieval->digested, retrieval->recent, retrieval->query, *name))
            retrieval->wanted[left++] = *name;
    arrsetlen(retrieval->wanted, left);
}

static bool read_digests(struct retrieval *retrieval, struct error *error)
{
    struct digested *digested = &retrieval->digested;
    if (digested->hosts)
        digested_shortlist(digested, retrieval->query);
    for (size_t host = 0; host < arrlenu(digested->hosts); host++)
        if (!may_go_on(retrieval, 1, error) ||
            !digested_feed(digested, host, retrieval->query, error))
            return false;
    return true;
}

static bool read_pulses(struct retrieval *retrieval, struct error *error)
{
    struct span window = retrieval->plan.window;
    if (retrieval->request->waits_for_detail || !arrlen(retrieval->wanted))
        return true;
    array_each(entry, retrieval->pulses.entries)
        if (entry->extent.start_ns < window.end_ns && window.start_ns < entry->extent.end_ns &&
            is_wanted(retrieval, entry->host) &&
            !(may_go_on(retrieval, 1, error) &&
              live_view_walk(&retrieval->pulses, entry, pass_on, retrieval, error)))
            return false;
    return true;
}

static bool takes_day_sum(void *context, const struct interval *summary)
{
    return query_takes_day_sum(((const struct retrieval *)context)->query, summary);
}

bool retrieval_run(struct retrieval *retrieval, struct error *error)
{
    const struct segment *segments = retrieval->plan.segments;
    struct store_scan scan = scan_of(retrieval, segments, arrlenu(segments));
    if (retrieval->digests_since_ns) {
        if (retrieval->recent->is_of_shared_store &&
            !catch_up(retrieval->recent, retrieval->view, &scan, &retrieval->pulses, error))
            return false;
        choose_digests(retrieval);
        scan = scan_of(retrieval, segments, arrlenu(segments));
    }
    struct grain grain;
    scan.grain = query_grain(retrieval->query, &grain) ? &grain : NULL;
    array_each(segment, segments)
        if (segment->tier == TIER_DAY && takes_day_sum(retrieval, NULL))
            scan.takes_day_sum = takes_day_sum;
    scan.ranking = retrieval->digests_since_ns ? NULL : query_ranking(retrieval->query);
    scan.needs_loads = query_needs_loads(retrieval->query);
    return store_view_scan(retrieval->view, &scan, error) && read_pulses(retrieval, error) &&
           read_digests(retrieval, error);
}

void retrieval_clear(struct retrieval *retrieval)
{
    if (retrieval->view)
        store_view_end(retrieval->view);
    digested_clear(&retrieval->digested);
    free(retrieval->excess_host);
    live_view_close(&retrieval->pulses);
    arrfree(retrieval->heard_hosts);
    plan_clear(&retrieval->plan);
    scope_index_clear(&retrieval->scope_index);
    intern_table_clear(&retrieval->hosts_of_guests);
    arrfree(retrieval->wanted);
}
