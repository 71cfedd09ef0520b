#include "aggregator/ingest/retrieval.h"

#include <string.h>
#include <sys/param.h>

static void note_name(void *context, const char *host, const Wire__Guest *guest)
{
    (void)host;
    const struct retrieval *retrieval = context;
    query_note_guest(retrieval->query, guest);
}

static void note_guest(void *context, const char *host, const Wire__Guest *guest)
{
    struct retrieval *retrieval = context;
    retrieval->guest_found = true;
    catalog_add_text(&retrieval->hosts_of_guests, host);
    note_name(context, host, guest);
}

/* Only a name that is unknown needs all the others, for suggestions. */
static bool find_guests(struct retrieval *retrieval, struct error *error)
{
    const Wire__Filter *filter = retrieval->request->filter;
    bool all_found = true;
    for (size_t index = 0; filter && index < filter->n_guests; index++) {
        retrieval->guest_found = false;
        if (!store_view_guests(retrieval->view, filter->guests[index], note_guest, retrieval,
                               error))
            return false;
        all_found &= retrieval->guest_found;
    }
    return all_found || store_view_guests(retrieval->view, NULL, note_name, retrieval, error);
}

/* A host that is asked for by name has its gaps shown even if it never had the guest. */
static void choose_hosts(struct retrieval *retrieval)
{
    const Wire__Filter *filter = retrieval->request->filter;
    bool follows_guests = filter && filter->n_guests && !filter->n_hosts;
    array_each(host, retrieval->hosts) {
        const char *name = host->facts->name;
        if (!query_wants_host(retrieval->query, name) ||
            (follows_guests &&
             catalog_find(&retrieval->hosts_of_guests, name, strlen(name)) == CATALOG_MISSING))
            continue;
        arrput(retrieval->wanted, name);
        retrieval->depth = MAX(retrieval->depth, query_depth(retrieval->query, &(struct interval){.host = host->facts}));
    }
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

static bool may_go_on(void *context, struct error *error)
{
    const struct retrieval *retrieval = context;
    return retrieval->may_go_on(retrieval->context, error);
}

static struct store_scan scan_of(struct retrieval *retrieval, const struct segment *segments,
                                 size_t count)
{
    size_t host_count = arrlenu(retrieval->wanted);
    return (struct store_scan){.hosts = host_count < arrlenu(retrieval->hosts) ? retrieval->wanted
                                                                               : NULL,
                               .host_count = host_count,
                               .segments = segments,
                               .segment_count = host_count ? count : 0,
                               .overlapping = retrieval->request->at != NULL,
                               .depth = ask_depth,
                               .visit = pass_on,
                               .may_go_on = may_go_on,
                               .context = retrieval};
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

bool retrieval_prepare(struct retrieval *retrieval, struct error *error)
{
    struct horizons horizons;
    if (!store_view_begin(retrieval->view, &horizons, error) || !find_guests(retrieval, error) ||
        !store_view_hosts(retrieval->view, &retrieval->hosts, error))
        return false;
    choose_hosts(retrieval);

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
    plan_make(&retrieval->plan, &wish);
    query_set_window(retrieval->query, retrieval->plan.window, retrieval->plan.lag_ns);
    return true;
}

bool retrieval_run(struct retrieval *retrieval, struct error *error)
{
    const struct segment *segments = retrieval->plan.segments;
    struct store_scan scan = scan_of(retrieval, segments, arrlenu(segments));
    return store_view_scan(retrieval->view, &scan, error);
}

void retrieval_clear(struct retrieval *retrieval)
{
    if (retrieval->view)
        store_view_end(retrieval->view);
    plan_clear(&retrieval->plan);
    catalog_clear(&retrieval->hosts_of_guests);
    arrfree(retrieval->wanted);
}
