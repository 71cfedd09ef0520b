#include "aggregator/cli/trace/timeline.h"

#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "common/base/order.h"
#include "common/base/text.h"
#include "common/model/gap.h"
#include "common/model/message.h"
#include "common/samples/observer.h"

enum { LIMIT_ENTRIES = 5000000, LIMIT_TEXTS_BYTES = 64 << 20, LIMIT_GAPS = 10000 };

static int compare_starts(const void *left, const void *right)
{
    const struct entry *one = left;
    const struct entry *other = right;
    return COMPARE(one->start_ns, other->start_ns) ?: COMPARE(one->cpu, other->cpu) ?: COMPARE(one->event, other->event);
}

/* The longest first. Adding one turns TIME_UNKNOWN into the shortest. */
static int compare_delays(const void *left, const void *right)
{
    const struct entry *one = left;
    const struct entry *other = right;
    return COMPARE(other->delay_ns + 1, one->delay_ns + 1) ?: compare_starts(left, right);
}

static int compare_runs(const void *left, const void *right)
{
    const struct entry *one = left;
    const struct entry *other = right;
    return COMPARE(other->run_ns + 1, one->run_ns + 1) ?: compare_starts(left, right);
}

static comparison_fn_t order_named(const char *name)
{
    if (!*name || strcasecmp(name, "start") == 0 || strcasecmp(name, "start_ns") == 0)
        return compare_starts;
    if (strcasecmp(name, "delay") == 0 || strcasecmp(name, "delay_ns") == 0)
        return compare_delays;
    return strcasecmp(name, "run") == 0 || strcasecmp(name, "run_ns") == 0 ? compare_runs : NULL;
}

bool timeline_open(struct timeline *timeline, const struct query_options *options,
                   struct code *code, struct error *error)
{
    *timeline = (struct timeline){.options = options, .window = {0, INT64_MAX}, .code = code};
    if (!code && !order_named(options->selection.sort))
        return FAIL_WRONG_CALL(error, "single events sort by start, delay or run, not by '%s'",
                               options->selection.sort);
    timeline->filter = filter_new(&options->filter, error);
    return timeline->filter;
}

void timeline_clear(struct timeline *timeline)
{
    filter_free(timeline->filter);
    roster_clear(&timeline->roster);
    arrfree(timeline->entries);
    array_each(gap, timeline->gaps)
        message_free(*gap);
    arrfree(timeline->gaps);
}

static bool is_possible(int64_t time_ns)
{
    return time_ns >= 0 && !(time_ns >> 62);
}

static bool in_window(const struct timeline *timeline, int64_t start_ns)
{
    return start_ns >= timeline->window.start_ns && start_ns < timeline->window.end_ns;
}

/* One that is malformed, or from a newer agent, is left out. */
static void add_event(struct timeline *timeline, uint32_t host, const Wire__TraceReport *report,
                      const Wire__SingleEvent *event)
{
    if (event->event >= EVENT_COUNT || event->key >= report->n_texts ||
        event->guest >= report->n_texts || !is_possible(event->start_ns) ||
        !in_window(timeline, event->start_ns))
        return;
    struct roster *roster = &timeline->roster;
    struct entry entry = {
        .start_ns = event->start_ns,
        .delay_ns = event->has_delay_ns ? event->delay_ns : TIME_UNKNOWN,
        .run_ns = event->has_run_ns ? event->run_ns : TIME_UNKNOWN,
        .host = host,
        .key = roster_text(roster, report->texts[event->key]),
        .guest = event->has_guest ? roster_text(roster, report->texts[event->guest]) : NONE,
        .pid = event->has_pid ? event->pid : NONE,
        .vcpu = event->has_vcpu ? event->vcpu : NONE,
        .cpu = event->has_cpu ? event->cpu : NONE,
        .event = event->event,
        .row_class = MIN(event->row_class, CLASS_COUNT),
    };
    if (!filter_passes_key(timeline->filter, roster, entry.key))
        return;
    if (timeline->code) {
        timeline->is_full =
            !code_add(timeline->code, &entry, event) || roster->text_bytes > LIMIT_TEXTS_BYTES;
        return;
    }
    timeline->is_full =
        arrlen(timeline->entries) == LIMIT_ENTRIES || roster->text_bytes > LIMIT_TEXTS_BYTES;
    if (!timeline->is_full)
        arrput(timeline->entries, entry);
}

/* One that goes on from the last of its host and kind lengthens that. */
static void add_gap(struct timeline *timeline, const char *host, const Wire__Hole *gap)
{
    if (!is_possible(gap->start_ns) || !is_possible(gap->end_ns) || gap->end_ns < gap->start_ns ||
        strlen(gap->kind) > LIMIT_TEXT_BYTES)
        return;
    if (strcmp(gap->kind, gap_kind_name(WIRE__GAP__KIND__THROTTLED)) == 0)
        timeline->paused_ns = saturating_add(timeline->paused_ns, gap->count);
    array_each(each, timeline->gaps) {
        Wire__Hole *known = *each;
        if (known->end_ns == gap->start_ns && strcmp(known->host, host) == 0 &&
            strcmp(known->kind, gap->kind) == 0) {
            known->end_ns = gap->end_ns;
            known->count = saturating_add(known->count, gap->count);
            return;
        }
    }
    Wire__Hole named = *gap;
    named.host = (char *)host;
    named.base.n_unknown_fields = 0;
    if (timeline->gap_count++ < LIMIT_GAPS)
        arrput(timeline->gaps, message_copy(&named));
}

bool timeline_add(struct timeline *timeline, const char *host, const Wire__TraceReport *report)
{
    uint32_t number = roster_text(&timeline->roster, host);
    timeline->events_missing |= report->events_missing;
    for (size_t index = 0; index < report->n_events && !timeline->is_full; index++)
        add_event(timeline, number, report, report->events[index]);
    for (size_t index = 0; index < MIN(report->n_gaps, LIMIT_INTERVAL_GAPS); index++)
        add_gap(timeline, host, report->gaps[index]);
    return !timeline->is_full;
}

bool timeline_finish(struct timeline *timeline, const Wire__EventChoice *choice,
                     struct outcome *outcome, struct error *error)
{
    SCOPED(scoped_free) char *missing = events_describe(timeline->events_missing);
    if (!filter_check_cost(timeline->filter, error))
        return false;
    if (!timeline->entries && !(choice->events & ~timeline->events_missing))
        return FAIL(error, "the tracepoints for %s were not recorded", missing);
    if (*missing)
        arrput(outcome->notices,
               text_format("not listed, since their tracepoints were not recorded: %s", missing));
    if (timeline->is_full)
        arrput(outcome->failures,
               text_format("the list was cut at the limit of %d single events; narrow it with "
                           "--min, --guest or --event",
                           LIMIT_ENTRIES));
    size_t count = 0;
    array_each(entry, timeline->entries)
        if (in_window(timeline, entry->start_ns))
            timeline->entries[count++] = *entry;
    if (timeline->entries)
        arrsetlen(timeline->entries, count);
    array_sort(timeline->entries, order_named(timeline->options->selection.sort));
    return true;
}
