#include "aggregator/planner/edges.h"

#include <sys/param.h>

struct probe {
    const struct store_scan *planned;
    const struct query *query;
    struct span asked;
    struct span *wide;
};

static bool widen(void *context, const struct interval *interval, struct error *error)
{
    (void)error;
    const struct probe *probe = context;
    query_widen(probe->query, probe->wide, probe->asked, interval);
    return true;
}

static bool may_go_on(void *context, double done, struct error *error)
{
    (void)done;
    const struct store_scan *planned = ((const struct probe *)context)->planned;
    return planned->may_go_on(planned->context, 0, error);
}

static void add_moment(struct segment **moments, struct segment segment, int64_t time_ns)
{
    if (segment.since_ns <= time_ns && time_ns < segment.until_ns)
        arrput(*moments, ((struct segment){segment.tier, segment.fresh, time_ns, time_ns + 1}));
}

bool edges_widen(struct store_view *view, const struct store_scan *planned,
                 const struct query *query, const Wire__Query *request, struct span *window,
                 struct error *error)
{
    struct probe probe = {planned, query, *window, window};
    int64_t slack_ns = window_slack_ns(request, *window);
    if (slack_ns == INT64_MAX)
        return true;
    /* The plan has put the edges on those of a tier's buckets, so a rollup that fits one is whole.
     */
    int64_t longer_ns[TIER_COUNT] = {query_needs_detail(query) ? -LIMIT_PULSES * NS_PER_SECOND
                                                               : 2 * slack_ns};
    for (enum tier tier = TIER_MINUTE; tier < TIER_COUNT; tier++)
        longer_ns[tier] = MAX(2 * slack_ns, tier_kinds[tier].length_ns / 2 * 3);
    SCOPED(scoped_array) struct segment *moments = NULL;
    for (size_t index = 0; index < planned->segment_count; index++) {
        add_moment(&moments, planned->segments[index], window->start_ns);
        add_moment(&moments, planned->segments[index], window->end_ns - 1);
    }
    struct store_scan scan = {.hosts = planned->hosts,
                              .host_count = planned->host_count,
                              .segments = moments,
                              .segment_count = arrlenu(moments),
                              .overlapping = true,
                              .longer_ns = longer_ns,
                              .depth = store_only_summary,
                              .visit = widen,
                              .may_go_on = may_go_on,
                              .context = &probe};
    return store_view_scan(view, &scan, error);
}
