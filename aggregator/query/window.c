#include "aggregator/query/window.h"

#include <sys/param.h>

#include "common/base/clock.h"

#define SLACK_NS (750 * NS_PER_MS)

static int64_t resolve(const Wire__Moment *moment, int64_t now_ns)
{
    int64_t ns = MIN(MAX(moment->ns, 0), LATEST_NS);
    return moment->relative ? MAX(now_ns - ns, 0) : ns;
}

bool window_find(const Wire__Query *request, int64_t now_ns, struct span *window,
                 struct error *error)
{
    if (request->at) {
        /* "Now" is where the data ends, and no interval holds its own end. */
        window->start_ns = MAX(resolve(request->at, now_ns) - request->at->relative, 0);
        window->end_ns = window->start_ns + 1;
        return true;
    }
    *window = (struct span){0, now_ns == QUERY_NO_CLOCK ? INT64_MAX : now_ns};
    if (request->until)
        window->end_ns = resolve(request->until, now_ns);
    if (request->since)
        window->start_ns = resolve(request->since, now_ns);
    else if (request->default_span_ns)
        window->start_ns =
            window->end_ns - (int64_t)MIN(request->default_span_ns, (uint64_t)window->end_ns);
    if (request->until && window->start_ns > window->end_ns)
        return FAIL_WRONG_CALL(error, "--since is later than --until");
    window->end_ns = MAX(window->end_ns, window->start_ns);
    return true;
}

int64_t window_slack_ns(const Wire__Query *request, struct span asked)
{
    if (request->at || request->keeps_edges || asked.start_ns == asked.end_ns)
        return INT64_MAX;
    return MIN(SLACK_NS, (asked.end_ns - asked.start_ns) / 4);
}

static bool cuts(int64_t edge_ns, int64_t slack_ns, const struct interval *interval)
{
    return MIN(edge_ns - interval->start_ns, interval_end_ns(interval) - edge_ns) > slack_ns;
}

static int64_t step_start_ns(const Wire__Query *request, int64_t time_ns)
{
    int64_t step_ns = (int64_t)request->step_ns;
    return time_ns - (time_ns % step_ns - request->step_origin_ns % step_ns + step_ns) % step_ns;
}

void window_widen(struct span *wide, const Wire__Query *request, struct span asked,
                  const struct interval *interval)
{
    int64_t slack_ns = window_slack_ns(request, asked);
    if (!interval->probes ||
        !(cuts(asked.start_ns, slack_ns, interval) || cuts(asked.end_ns, slack_ns, interval)))
        return;
    struct span whole = {interval->start_ns, interval_end_ns(interval)};
    if (interval->duration_ns <= request->step_ns + request->step_ns / 2) {
        whole.start_ns = MAX(whole.start_ns, step_start_ns(request, asked.start_ns));
        if (asked.end_ns < whole.end_ns)
            whole.end_ns = MIN(whole.end_ns, step_start_ns(request, asked.end_ns - 1) +
                                                 (int64_t)request->step_ns);
    }
    wide->start_ns = MIN(wide->start_ns, whole.start_ns);
    wide->end_ns = MAX(wide->end_ns, whole.end_ns);
}
