/* `kvmfleet trace`: a closer look at some hosts, for a bounded time. hosts.c chooses them, and
 * follow.c sees the request through. tables.c then asks the archive for what they measured, or
 * timeline.c lists the single events that they sent. Files and this host need no aggregator.
 *
 * The question is checked first, so that no trace is spent on a mistake. If some hosts fail, the
 * others' result is still printed, and then the command fails. The first Ctrl-C ends the trace
 * early. */
#include <limits.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "aggregator/cli/commands.h"
#include "aggregator/cli/trace/timeline.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/samples/kallsyms.h"

#define DEFAULT_DURATION_NS (5 * NS_PER_SECOND)

struct wish {
    uint32_t probes;
    uint32_t events;
    char **by;
    bool timehist;
    uint64_t min_ns;
    bool without_halts;
    bool code;
    struct kallsyms *guest_kallsyms;
};

static bool parse_events(const char *text, void *field, struct error *error)
{
    SCOPED(text_free_all) char **words = NULL;
    if (!option_words(text, &words, error))
        return false;
    array_each(word, words) {
        uint32_t event;
        if (!option_event(*word, &event, error))
            return false;
        *(uint32_t *)field |= 1U << event;
    }
    return true;
}

/* A bare number would be seconds, and hide everything. */
static bool parse_min(const char *text, void *field, struct error *error)
{
    if (!option_duration(text, field, error))
        return false;
    return !*(uint64_t *)field || text[strspn(text, "0123456789. ")] ||
           FAIL_WRONG_CALL(error, "give '%s' a unit, as in 100us or 2ms", text);
}

#define WISH(field) .offset = offsetof(struct wish, field)
static const struct option_row rows[] = {
    {"probes", "LIST", "probe sets to turn on (sleeps,hostwork,tracepoints)", probes_parse,
     WISH(probes)},
    {"event", "EVENT,...", "show only these; see `kvmfleet columns`", parse_events, WISH(events)},
    {"by", "COLUMN,...", "key, class, host, guest, pid, vcpu, cpu or a label", option_words,
     WISH(by)},
    {"timehist", NULL, "list single events in time order, in place of sums", option_switch,
     WISH(timehist)},
    {"min", "DURATION", "only single events whose delay or run time reaches this", parse_min,
     WISH(min_ns)},
    {"no-halts", NULL, "leave halts out of the single events", option_switch, WISH(without_halts)},
    {"code", NULL, "rank the guest's addresses that cause exits", option_switch, WISH(code)},
    {"guest-kallsyms", "FILE", "the guest's /proc/kallsyms, to name its functions for --code",
     option_kallsyms, WISH(guest_kallsyms)},
    {0},
};

static void wish_clear(struct wish *wish)
{
    text_free_all(&wish->by);
    kallsyms_free(wish->guest_kallsyms);
}

static bool check_code(const struct wish *wish, const struct query_options *options,
                       struct error *error)
{
    const Wire__Query *query = &options->query;
    if (!options->filter.n_guests && !options->filter.n_pids && !options->source.inputs)
        return FAIL_WRONG_CALL(error, "--code needs --guest or --pid");
    if (wish->timehist || wish->probes || wish->events || options->filter.n_labels ||
        query->since || query->until || query->at || options->format == FORMAT_FOLDED)
        return FAIL_WRONG_CALL(error,
                               "--code takes none of --timehist, --probes, --event, --label, "
                               "--since, --until, --at and --format folded");
    if (wish->by &&
        (arrlen(wish->by) > 1 || strcasecmp(wish->by[0], "function") != 0 || !wish->guest_kallsyms))
        return FAIL_WRONG_CALL(error, "--code takes only --by function, with --guest-kallsyms");
    return true;
}

static bool check_timehist(const struct wish *wish, const struct query_options *options,
                           struct error *error)
{
    SCOPED(scoped_free) char *known = events_describe(events_with_timeline());
    if (!wish->timehist)
        return !(wish->min_ns || wish->without_halts) ||
               FAIL_WRONG_CALL(error, "--min and --no-halts go with --timehist or --code");
    if (wish->events & ~events_with_timeline())
        return FAIL_WRONG_CALL(error, "--timehist lists only these events: %s", known);
    if (wish->by || options->filter.n_labels || options->query.at ||
        options->format == FORMAT_FOLDED)
        return FAIL_WRONG_CALL(error,
                               "--timehist takes none of --by, --label, --at and --format folded");
    return true;
}

static bool check(const struct wish *wish, const struct query_options *options, struct error *error)
{
    const Wire__Query *query = &options->query;
    const Wire__Filter *filter = &options->filter;
    if (!options->source.inputs && (query->since || query->until || query->at))
        return FAIL_WRONG_CALL(error, "a trace starts now and lasts --for a time; `kvmfleet report "
                                      "--since` shows an earlier one");
    if (source_is_remote(&options->source) && !filter->n_hosts && !filter->n_guests &&
        !filter->n_labels)
        return FAIL_WRONG_CALL(
            error, "say what to trace: --host, --guest or --label; or use --local or -i FILE");
    if (wish->guest_kallsyms && !wish->code)
        return FAIL_WRONG_CALL(error, "--guest-kallsyms goes with --code");
    return (wish->code ? check_code : check_timehist)(wish, options, error);
}

/* Naming an optional set implies some of the default ones, whose tables are not what is meant. */
static void complete_tables(struct wish *wish, enum format format)
{
    if (!wish->probes && !wish->events)
        wish->probes = format == FORMAT_FOLDED ? PROBES_SLEEPS : PROBES_CLOSE_UP;
    uint32_t shown = wish->probes & PROBES_OPTIONAL ? wish->probes & PROBES_OPTIONAL : wish->probes;
    if (format == FORMAT_FOLDED && shown & PROBES_SLEEPS)
        shown = PROBES_SLEEPS;
    uint32_t named = wish->events;
    for (unsigned event = 0; event < EVENT_COUNT; event++) {
        if (named & 1U << event)
            wish->probes |= event_kinds[event].counted_by;
        else if (!named && event_kinds[event].counted_by & shown)
            wish->events |= 1U << event;
    }
}

static Wire__EventChoice choice_of(const struct wish *wish, const Wire__Filter *filter)
{
    Wire__EventChoice choice = WIRE__EVENT_CHOICE__INIT;
    choice.events = wish->events ? wish->events : events_with_timeline();
    choice.events = wish->code ? 1U << EVENT_VMEXIT : choice.events;
    choice.has_code = choice.code = wish->code;
    choice.has_min_ns = choice.has_without_halts = true;
    choice.min_ns = wish->min_ns;
    choice.without_halts = wish->without_halts;
    choice.guests = filter->guests;
    choice.n_guests = filter->n_guests;
    choice.pids = filter->pids;
    choice.n_pids = filter->n_pids;
    choice.vcpus = filter->vcpus;
    choice.n_vcpus = filter->n_vcpus;
    return choice;
}

static bool choose_this_host(const Wire__Filter *filter, char ***chosen, struct error *error)
{
    char name[HOST_NAME_MAX + 1] = "";
    gethostname(name, sizeof name - 1);
    arrput(*chosen, text_copy(name));
    repeated_each(host, filter, hosts)
        if (strcmp(host, name) != 0)
            return FAIL(error, "unknown host '%s'; this is '%s'", host, name);
    return true;
}

/* Traces hosts of an aggregator, or this one. */
static bool run(const struct query_options *options, Wire__TraceRequest request,
                struct timeline *timeline, struct outcome *outcome, struct error *error)
{
    SCOPED(text_free_all) char **hosts = NULL;
    if (!(options->source.local ? choose_this_host(&options->filter, &hosts, error)
                                : hosts_choose(options, &hosts, outcome, error)))
        return false;
    SET_REPEATED(&request, hosts, hosts);
    return !hosts || (trace_request_check(&request, error) &&
                      follow_trace(&options->source, &request, timeline, outcome, error));
}

static bool list_events(const struct wish *wish, const struct query_options *options,
                        Wire__TraceRequest request, struct outcome *outcome, struct error *error)
{
    Wire__EventChoice choice = choice_of(wish, &options->filter);
    request.single_events = &choice;
    SCOPED(code_clear) struct code code = {wish->guest_kallsyms, .by_function = wish->by};
    SCOPED(timeline_clear) struct timeline timeline = {0};
    if (!timeline_open(&timeline, options, wish->code ? &code : NULL, error) ||
        (wish->code && !code_check(&timeline, error)))
        return false;
    SCOPED(sheet_clear)
    struct sheet blank = wish->code ? code_sheet(&timeline) : timeline_sheet(&timeline, false);
    if (!sheet_check(&blank, error) ||
        !(options->source.inputs ? timeline_read_files(&timeline, &choice, outcome, error)
                                 : run(options, request, &timeline, outcome, error)))
        return false;
    if (!outcome->spans)
        return true;
    if (!(wish->code ? code_finish(&timeline, outcome, error)
                     : timeline_finish(&timeline, &choice, outcome, error)))
        return false;
    SCOPED(sheet_clear)
    struct sheet sheet =
        wish->code ? code_sheet(&timeline) : timeline_sheet(&timeline, arrlen(outcome->spans) == 1);
    SCOPED(scoped_free) char *summary = wish->code ? code_summary(&code) : NULL;
    timeline_print_sheet(&timeline, outcome, &sheet,
                         summary
                             ?: sheet.row_count ? NULL
                                                : "(no events)");
    return true;
}

static bool show_tables(const struct wish *wish, const struct query_options *options,
                        Wire__TraceRequest request, struct outcome *outcome, struct error *error)
{
    struct tables tables;
    if (!tables_prepare(&tables, options, wish->events, error))
        return false;
    if (!source_is_remote(&options->source))
        return tables_show_recorded(&tables, error);
    return run(options, request, NULL, outcome, error) &&
           (!outcome->spans || tables_show_archived(&tables, outcome, error));
}

/* --for is the trace's, and no business of an aggregator's queries. */
static Wire__TraceRequest request_of(const struct wish *wish, struct source_options *source)
{
    Wire__TraceRequest request = WIRE__TRACE_REQUEST__INIT;
    request.duration_ns = source->for_ns ? source->for_ns : DEFAULT_DURATION_NS;
    request.has_probes = !source->local;
    request.probes = source->local ? 0 : wish->probes;
    if (!source->inputs)
        source->for_ns = source->local ? request.duration_ns : 0;
    return request;
}

bool trace_command(int argc, char **argv, struct error *error)
{
    SCOPED(wish_clear) struct wish wish = {0};
    const struct query_command command = {
        .usage =
            "usage: kvmfleet trace --host HOST [--guest GUEST] [--probes LIST] [--for DURATION]\n"
            "       kvmfleet trace --timehist [--min DURATION] --host HOST|--local|-i PERF.DATA\n"
            "       kvmfleet trace --code --guest GUEST [--guest-kallsyms FILE]\n\n"
            "Turns costly probes on for a while (5s), lists single events, or ranks the guest's\n"
            "code behind its exits. Through an aggregator it takes an operator's identity, and\n"
            "agents with --allow-trace; for --code, also --allow-trace-code.",
        .more_formats = 1U << FORMAT_FOLDED,
        .columns = COLUMNS_OF_SHEET,
        .rows = rows,
        .target = &wish};
    SCOPED(query_options_clear) struct query_options options = {0};
    if (!query_options_start(&options, &command, argc, argv, error))
        return options.parsed.answered;
    if (options.source.redaction)
        return FAIL_WRONG_CALL(
            error, "a trace cannot be redacted; use `kvmfleet report --redact` on its window");
    bool is_listing = wish.timehist || wish.code;
    if (!check(&wish, &options, error) ||
        (!is_listing && !column_choice_resolve(&options.columns, error)))
        return false;
    if (!is_listing)
        complete_tables(&wish, options.format);
    SET_REPEATED(&options.selection, by, wish.by);

    Wire__TraceRequest request = request_of(&wish, &options.source);
    SCOPED(outcome_clear) struct outcome outcome = {0};
    bool is_shown =
        (is_listing ? list_events : show_tables)(&wish, &options, request, &outcome, error);
    if (!is_shown && !outcome.failures)
        return false;
    if (!is_shown)
        arrput(outcome.failures, text_copy(error->message));
    return outcome_report(&outcome, error);
}
