/* A view whose probes are off. */
#include "aggregator/cli/top/top.h"

#include <string.h>
#include <sys/param.h>

#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/source/trace_call.h"
#include "common/base/intern_table.h"
#include "common/base/text.h"

enum { TRACE_SECONDS = 60 };

/* A trace that keeps a view's probes on at some hosts. */
struct probing {
    struct top *top;
    struct trace_call *call;
    size_t host_count;
    struct intern_table answered;
    size_t started;
    struct error refusal; /* the first */
};

/* A growable array of the hosts whose probes were off: in the live view, in their latest
 * interval; in any other, at some time. */
static const char **find_hosts(const struct top *top)
{
    const Wire__Table *table = top->answer->tables[0];
    int64_t heard_ns =
        table->has_series_end_ns ? table->series_end_ns : top->answer->end_ns - 2 * NS_PER_SECOND;
    if (top->answer->has_detail_end_ns)
        heard_ns = MIN(heard_ns, top->answer->detail_end_ns);
    SCOPED(intern_table_clear) struct intern_table seen = {0};
    const char **hosts = NULL;
    repeated_each(gap, table, gaps) {
        bool is_recent =
            !period_is_live(&top->period) || gap->end_ns > heard_ns - NS_PER_SECOND / 2;
        if (strcmp(gap->kind, "probes-off") == 0 && is_recent &&
            intern_table_add_text(&seen, gap->host) == arrlenu(hosts))
            arrput(hosts, gap->host);
    }
    return hosts;
}

static uint32_t needed_probes(const struct top *top)
{
    return event_kinds[top_view(top)->selection->event].counted_by;
}

static bool can_start(const struct top *top)
{
    return source_is_remote(top->source_options) && period_is_live(&top->period) &&
           needed_probes(top) & PROBES_OPTIONAL;
}

/* A gauge has no gaps, and is null without its probes. */
static char *gauge_notice(const struct top *top)
{
    const struct preset *preset = top_view(top)->preset;
    const struct column *column =
        preset && preset->suffering.column ? column_named(preset->suffering.column) : NULL;
    const Wire__Table *table = top->answer->tables[0];
    if (!column || column->source != FROM_GAUGE || !top->question->tables[0]->facts ||
        !table->n_rows || column_value(column, table->total).kind != VALUE_NULL)
        return NULL;
    SCOPED(scoped_free) char *probes = probes_describe(gauge_kinds[column->source_kind].probes);
    return text_format("%s is not known everywhere. It needs %s in the agent's setting `probes`.",
                       column->title, probes);
}

char *probes_notice(const struct top *top)
{
    SCOPED(scoped_array) const char **hosts = find_hosts(top);
    if (!hosts)
        return gauge_notice(top);
    SCOPED(scoped_free) char *probes = probes_describe(needed_probes(top));
    SCOPED(scoped_free)
    char *where =
        arrlen(hosts) == 1 ? text_copy(hosts[0]) : text_format("%td hosts", arrlen(hosts));
    char *notice = text_format("The %s probes %s off on %s.", probes,
                               period_is_live(&top->period) ? "are" : "were", where);
    if (can_start(top))
        text_append(&notice, " Press t to start them for %ds.", TRACE_SECONDS);
    else if (!source_is_remote(top->source_options))
        text_append(&notice, " `kvmfleet-agent record --probes default,%s` has them.", probes);
    if (source_is_remote(top->source_options) && !(needed_probes(top) & PROBES_CLOSE_UP))
        text_append(&notice, " To have them always, set `probes = default,%s` on the agent.",
                    probes);
    return notice;
}

static void tell_outcome(struct top *top, size_t started, const struct error *refusal)
{
    SCOPED(scoped_free)
    char *text = started
                     ? text_format("Started the probes on %zu host%s.", started, PLURAL(started))
                     : text_copy("The probes did not start:");
    if (refusal)
        text_append(&text, " %s%s", started ? "Not on all: " : "", refusal->message);
    top_say(top, text);
}

static void probing_close(struct probing *probing)
{
    trace_call_close(probing->call);
    intern_table_clear(&probing->answered);
    free(probing);
}

/* Only each host's first report is news. */
static void on_report(void *context, const Wire__TraceReport *report)
{
    struct probing *probing = context;
    struct error *refusal = &probing->refusal;
    uint32_t known = intern_table_size(&probing->answered);
    if (intern_table_add_text(&probing->answered, report->host) < known)
        return;
    if (report->state != WIRE__TRACE_REPORT__STATE__FAILED)
        probing->started++;
    else if (!*refusal->message)
        error_set(refusal, "%s: %s", report->host, report->note ?: "refused");
    if (known + 1 == probing->host_count)
        tell_outcome(probing->top, probing->started, *refusal->message ? refusal : NULL);
}

static void on_ended(void *context, const struct error *failure)
{
    struct probing *probing = context;
    struct probing **all = probing->top->probings;
    if (intern_table_size(&probing->answered) < probing->host_count)
        tell_outcome(probing->top, 0, failure);
    array_each(each, all)
        if (*each == probing)
            *each = arrpop(all);
    probing_close(probing);
}

static void ask_hosts(struct top *top, const char **hosts)
{
    static const struct trace_call_events events = {on_report, on_ended};
    Wire__TraceRequest request = {PROTOBUF_C_MESSAGE_INIT(&wire__trace_request__descriptor),
                                  .hosts = (char **)hosts,
                                  .n_hosts = arrlenu(hosts),
                                  .has_probes = true,
                                  .probes = needed_probes(top),
                                  .duration_ns = TRACE_SECONDS * NS_PER_SECOND};
    struct error error = {0};
    struct probing *probing = NEW(struct probing);
    *probing = (struct probing){top, .host_count = request.n_hosts};
    probing->call =
        trace_call_open(&top->loop, top->source_options, &request, &events, probing, &error);
    if (!probing->call) {
        probing_close(probing);
        tell_outcome(top, 0, &error);
        return;
    }
    arrput(top->probings, probing);
    top_say(top, "Starting the probes...");
}

void probes_start(struct top *top)
{
    SCOPED(scoped_array) const char **hosts = top->answer ? find_hosts(top) : NULL;
    if (!hosts)
        top_say(top, "No probes that this view needs are off.");
    else if (!(needed_probes(top) & PROBES_OPTIONAL))
        top_say(top, "These probes start only with the agent, by its setting `probes`.");
    else if (!can_start(top))
        top_say(top, "Probes can be started only in the live view of an aggregator.");
    else
        ask_hosts(top, hosts);
}

void probes_stop(struct top *top)
{
    array_each(probing, top->probings)
        probing_close(*probing);
    arrfree(top->probings);
}
