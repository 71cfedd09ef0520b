/* What a table lacks: silences, declared gaps, probes that were off, and runs that overlap. */
#include <string.h>
#include <sys/param.h>

#include "aggregator/query/label.h"
#include "aggregator/query/table.h"
#include "common/base/order.h"
#include "common/base/text.h"
#include "common/model/gap.h"

enum { LIMIT_LISTED_GAPS = 10000 };

struct hole {
    const char *host;
    const char *kind;
    struct range span;
};

static void add_holes(struct hole **holes, const struct host *host, const char *kind,
                      const struct range *spans)
{
    array_each(span, spans)
        arrput(*holes, ((struct hole){host_name(host->facts), kind, *span}));
}

static struct range *find_silences(const struct roster *roster, const struct host *host)
{
    struct span expected = host_expected(roster, host);
    int64_t edge_ns = host_edge_ns(host);
    struct range *silences = NULL;
    int64_t heard_ns = expected.start_ns;
    array_each(span, host->reported) {
        if (span->start - heard_ns > (span == host->reported ? edge_ns : 0))
            arrput(silences, ((struct range){heard_ns, span->start, 0}));
        heard_ns = span->end;
    }
    bool in_flight = !host->recording_end_ns && !host->is_left_out &&
                     roster->now_ns - MIN(heard_ns, host->last_ns) <= host_grace_ns(host);
    if (expected.end_ns - heard_ns > edge_ns && !in_flight)
        arrput(silences, ((struct range){heard_ns, expected.end_ns, 0}));
    return silences;
}

static int compare_starts(const void *left, const void *right)
{
    const struct range *one = left;
    const struct range *other = right;
    return COMPARE(one->start, other->start);
}

static struct range *find_overlaps(const struct host *host)
{
    SCOPED(scoped_array) struct range *spans = NULL;
    array_each(run, host->runs)
        array_each(span, run->measured)
            arrput(spans, *span);
    if (!spans)
        return NULL;
    array_sort(spans, compare_starts);
    struct range *overlaps = NULL;
    int64_t reached_ns = 0;
    array_each(span, spans) {
        struct range shared = {span->start, MIN(span->end, reached_ns), 0};
        if (shared.end - shared.start > JITTER_NS)
            ranges_add(&overlaps, shared, 0);
        reached_ns = MAX(reached_ns, span->end);
    }
    return overlaps;
}

/* Returns the time for which the host was silent. */
static double add_host_holes(struct hole **holes, const struct roster *roster,
                             const struct host *host, struct host_coverage *coverage)
{
    coverage->silences = find_silences(roster, host);
    SCOPED(scoped_array) struct range *overlaps = find_overlaps(host);
    add_holes(holes, host, host->is_left_out ? "left-out" : "silent", coverage->silences);
    add_holes(holes, host, "overlap", overlaps);
    add_holes(holes, host, "probes-off", coverage->uncounted);
    if (coverage->has_folded_keys)
        ranges_add_all(&coverage->rolled_up, coverage->rollups, 0, INT64_MAX);
    add_holes(holes, host, "rolled-up", coverage->rolled_up);
    for (size_t kind = 0; kind < GAP_KINDS; kind++)
        add_holes(holes, host, gap_kind_name(kind), host->declared[kind]);
    return (double)ranges_length(coverage->silences, 0, INT64_MAX);
}

static int compare_holes(const void *left, const void *right)
{
    const struct hole *one = left;
    const struct hole *other = right;
    int order = compare_starts(&one->span, &other->span);
    order = order ?: strcmp(one->host, other->host);
    return order ?: strcmp(one->kind, other->kind);
}

static void list_holes(struct hole *holes, Wire__Table *result)
{
    if (!holes)
        return;
    array_sort(holes, compare_holes);
    result->gap_count = arrlenu(holes);
    result->n_gaps = MIN(arrlenu(holes), LIMIT_LISTED_GAPS);
    result->gaps = memory_zeroed(result->n_gaps, sizeof *result->gaps);
    for (size_t index = 0; index < result->n_gaps; index++) {
        Wire__Hole *gap = result->gaps[index] = NEW(Wire__Hole);
        wire__hole__init(gap);
        gap->host = text_copy(holes[index].host);
        gap->kind = text_copy(holes[index].kind);
        gap->start_ns = holes[index].span.start;
        gap->end_ns = holes[index].span.end;
        gap->count = holes[index].span.count;
        gap->has_count = gap->count > 0;
    }
}

/* A host that measured nothing in the window is judged by its latest facts. */
static bool is_missed(const struct table *table, const struct host *host)
{
    bool named = *table->pin.host || host->is_left_out || filter_names_hosts(table->filter);
    /* A new host whose clock is ahead has dated all its intervals after now. */
    int64_t first_ns = host->first_ns - MAX(host->host_status.interval_offset_ns, 0);
    bool existed = first_ns < table->roster->window.end_ns || !host->last_ns;
    bool is_gone =
        host->host_status.is_forgotten && host->last_ns <= table->roster->window.start_ns;
    return existed && (named || !is_gone) && table_covers_host(table, host->facts) &&
           (named ||
            (!table->pin.incarnation && filter_passes_guest(table->filter, host->facts, NULL)));
}

void table_find_gaps(struct table *table, Wire__Table *result)
{
    SCOPED(scoped_array) struct hole *holes = NULL;
    double covered_ns = 0;
    double missing_ns = 0;
    for (size_t number = 0; number < arrlenu(table->roster->hosts); number++) {
        const struct host *host = &table->roster->hosts[number];
        struct host_coverage *coverage = table_host_coverage(table, number);
        coverage->relevant |= !coverage->seen && is_missed(table, host);
        if (!coverage->relevant)
            continue;
        covered_ns += (double)coverage->covered_ns;
        missing_ns += (double)coverage->uncovered_ns;
        missing_ns += add_host_holes(&holes, table->roster, host, coverage);
    }
    list_holes(holes, result);
    result->has_coverage = covered_ns + missing_ns > 0;
    result->coverage = result->has_coverage ? covered_ns / (covered_ns + missing_ns) : 0;
}
