/* `kvmfleet diff`. It finds the windows, and asks for each with a row for every guest and key. A
 * single guest is asked about again, by step. diff_evidence.c weighs the answers, and
 * diff_output.c prints the outcome.
 *
 * A rollup that lies in both windows is left out. It fails if nothing is left of a window then,
 * if the windows overlap, or if a host is in both groups. Too little data is no failure, but the
 * verdict `too-thin`. */
#include "aggregator/cli/history/diff.h"

#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "aggregator/analysis/question.h"
#include "aggregator/cli/commands.h"
#include "aggregator/cli/history/step.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/source/conversation.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/model/message.h"

#define DEFAULT_WINDOW_NS NS_PER_DAY

/* More than the comparison needs, for a guest that ran in only a part of the window. */
enum { MOST_STEPS = 500 };

struct call {
    struct diff diff;
    struct typed_moment around;
    struct typed_moment baseline;
    uint64_t window_ns;
    struct span windows[PHASE_COUNT];
};

static void call_clear(struct call *call)
{
    struct diff *diff = &call->diff;
    for (size_t side = 0; side < SIDE_COUNT; side++)
        option_free_labels(&diff->groups[side]);
    for (size_t phase = 0; phase < PHASE_COUNT; phase++)
        message_free(diff->answers[phase]);
    comparison_free(diff->comparison);
    free(diff->only_guest);
    text_free_all(&diff->warnings);
    query_options_clear(&diff->options);
}

static bool check(struct call *call, struct error *error)
{
    struct diff *diff = &call->diff;
    const Wire__Query *query = &diff->options.query;
    const Wire__Selection *selection = &diff->options.selection;
    if (!diff->groups[SIDE_A] != !diff->groups[SIDE_B])
        return FAIL_WRONG_CALL(error, "--a and --b go together; for one group, use --label");
    if (!diff->groups[SIDE_A] && !call->around.given && !call->baseline.given)
        return FAIL_WRONG_CALL(error, "say what to compare: --around TIME, --baseline TIME, or "
                                      "--a NAME=VALUE with --b NAME=VALUE");
    if (query->at)
        return FAIL_WRONG_CALL(error, "diff compares windows; for --at, write --around");
    if (call->around.given && (query->since || query->until || call->baseline.given))
        return FAIL_WRONG_CALL(error,
                               "--around takes --window, not --since, --until or --baseline");
    if (call->window_ns && query->since)
        return FAIL_WRONG_CALL(error, "--window and --since both give the window's length");
    diff->by = selection->n_by && strcasecmp(selection->by[0], "class") == 0 ? "class" : "key";
    if (selection->n_by > 1 || (selection->n_by && strcasecmp(selection->by[0], diff->by) != 0))
        return FAIL_WRONG_CALL(error, "diff takes --by key or --by class");
    diff->has_periods = call->around.given || call->baseline.given;
    return diff_check_output(diff, error);
}

static int64_t resolve(const struct typed_moment *typed, int64_t now_ns)
{
    return typed->moment.relative ? now_ns - typed->moment.ns : typed->moment.ns;
}

static bool find_windows_around(struct call *call, int64_t now_ns, struct error *error)
{
    int64_t length_ns = call->window_ns ? (int64_t)call->window_ns : DEFAULT_WINDOW_NS;
    int64_t middle_ns = resolve(&call->around, now_ns);
    if (middle_ns >= now_ns)
        return FAIL(error, "nothing comes after --around: the data ends at %s",
                    MOMENT_TEXT(now_ns));
    int64_t passed_ns = MIN(length_ns, now_ns - middle_ns);
    call->windows[PHASE_BEFORE] = (struct span){middle_ns - length_ns, middle_ns};
    call->windows[PHASE_AFTER] = (struct span){middle_ns, middle_ns + passed_ns};
    /* So long a window is not kept by the second, and this saves asking twice. */
    if (passed_ns >= tier_kinds[TIER_HOUR].length_ns && middle_ns > 0) {
        call->windows[PHASE_BEFORE].end_ns = tier_floor(TIER_MINUTE, middle_ns);
        call->windows[PHASE_AFTER].start_ns = tier_ceiling(TIER_MINUTE, middle_ns);
    }
    return true;
}

static bool find_windows(struct call *call, struct error *error)
{
    struct span present;
    if (!conversation_find_window(call->diff.options.conversation, &QUERY(.since = MOMENT_NOW),
                                  &present, &(int64_t){0}, error))
        return false;
    int64_t now_ns = present.end_ns;
    if (call->around.given)
        return find_windows_around(call, now_ns, error);

    Wire__Query query = call->diff.options.query;
    query.default_span_ns = DEFAULT_WINDOW_NS;
    struct span *after = &call->windows[PHASE_AFTER];
    if (!conversation_find_window(call->diff.options.conversation, &query, after, &(int64_t){0},
                                  error))
        return false;
    if (call->window_ns)
        after->start_ns = after->end_ns - (int64_t)call->window_ns;
    int64_t start_ns = resolve(&call->baseline, now_ns);
    int64_t length_ns = after->end_ns - after->start_ns;
    if (call->baseline.given && start_ns > after->start_ns - length_ns)
        return FAIL_WRONG_CALL(error, "the windows overlap; --baseline is the start of the earlier "
                                      "one, and --since or --window gives the length of both");
    call->windows[PHASE_BEFORE] = (struct span){start_ns, start_ns + length_ns};
    return true;
}

/* Labels are valued interval by interval only where rows are grouped by them. */
static void add_group_labels(const struct diff *diff, char ***by)
{
    SCOPED(intern_table_clear) struct intern_table names = {0};
    intern_table_add_text(&names, "host");
    for (size_t side = 0; side < SIDE_COUNT; side++)
        array_each(label, diff->groups[side]) {
            uint32_t fresh = intern_table_size(&names);
            if (intern_table_add_text(&names, (*label)->name) == fresh)
                arrput(*by, text_format("label:%s", (*label)->name));
        }
}

/* The steps fit the window that the answer without them has found. */
static void ask_for_steps(Wire__Query *query, const Wire__Answer *answer)
{
    static char *amounts[] = {[DIFF_COUNT] = "count",
                              [DIFF_CPU_NS] = "cpu_ns",
                              [DIFF_TIME_NS] = "time_ns",
                              [DIFF_BYTES] = "bytes",
                              [DIFF_DROPS] = "drops"};
    static char *guests[] = {[DIFF_VCPU_SECONDS] = "vcpu_seconds",
                             [DIFF_WAIT_SHARE] = "wait_share",
                             [DIFF_BLOCKED_SHARE] = "blocked_share"};
    query->since->ns = MIN(MAX(query->since->ns, answer->earliest_ns), query->until->ns);
    step_set(query, step_at_least((query->until->ns - query->since->ns) / MOST_STEPS));
    query->tables[DIFF_AMOUNTS]->metrics = amounts;
    query->tables[DIFF_AMOUNTS]->n_metrics = LENGTH(amounts);
    query->tables[DIFF_GUESTS]->metrics = guests;
    query->tables[DIFF_GUESTS]->n_metrics = LENGTH(guests);
    query->tables[DIFF_GUESTS]->ledger = true;
}

static bool ask(struct call *call, enum phase phase, struct error *error)
{
    struct diff *diff = &call->diff;
    SCOPED(text_free_all) char **by = NULL;
    if (phase == PHASE_AFTER)
        add_group_labels(diff, &by);
    option_words("pid", &by, error);
    Wire__Selection amounts = SELECTION("", .event = diff->options.selection.event,
                                        .pools = !diff->options.filter.n_pids);
    Wire__Selection guests = amounts;
    guests.facts = true;
    guests.n_by = arrlenu(by);
    option_words(strcmp(diff->by, "key") == 0 ? "class,key" : "class", &by, error);
    amounts.n_by = arrlenu(by);
    amounts.by = guests.by = by;

    Wire__Query query = diff->options.query;
    query.since = MOMENT_AT(MAX(call->windows[phase].start_ns, 0));
    query.until = MOMENT_AT(MAX(call->windows[phase].end_ns, 0));
    query.tables = (Wire__Selection *[]){[DIFF_AMOUNTS] = &amounts, [DIFF_GUESTS] = &guests};
    query.n_tables = DIFF_TABLES;
    query.marks = true;
    query.keeps_edges = true; /* no interval may count on both sides */
    if (diff->only_guest)
        ask_for_steps(&query, diff->answers[phase]);
    message_free(diff->answers[phase]);
    diff->answers[phase] = conversation_ask(call->diff.options.conversation, &query, error);
    return diff->answers[phase];
}

/* The length of the rollups to whose edge an archive has moved a time. */
static int64_t grain_ns(int64_t asked_ns, int64_t given_ns)
{
    enum tier tier = TIER_MINUTE;
    while (tier < TIER_DAY && llabs(asked_ns - given_ns) >= tier_kinds[tier].length_ns)
        tier++;
    return tier_kinds[tier].length_ns;
}

/* An archive widens a window to whole rollups. One that lies on both sides is left out. */
static bool ask_on_one_side(struct call *call, enum phase phase, int64_t divide_ns,
                            struct error *error)
{
    struct span *window = &call->windows[phase];
    while (ask(call, phase, error)) {
        const Wire__Answer *answer = call->diff.answers[phase];
        if (phase == PHASE_AFTER ? answer->start_ns >= divide_ns : answer->end_ns <= divide_ns)
            return true;
        int64_t grain = phase == PHASE_AFTER ? grain_ns(window->start_ns, answer->start_ns)
                                             : grain_ns(window->end_ns, answer->end_ns);
        if (phase == PHASE_AFTER)
            window->start_ns += grain - window->start_ns % grain;
        else
            window->end_ns -= (window->end_ns - 1) % grain + 1;
        if (window->start_ns >= window->end_ns)
            return FAIL(error, "the archive no longer keeps that time finely enough to tell the "
                               "windows apart; lengthen --window");
    }
    return false;
}

static bool ask_all(struct call *call, struct error *error)
{
    if (!call->diff.has_periods)
        return ask(call, PHASE_AFTER, error);
    conversation_set_part(call->diff.options.conversation, 0, 0.5);
    int64_t divide_ns = call->around.given ? call->windows[PHASE_AFTER].start_ns : 0;
    if (!ask_on_one_side(call, PHASE_AFTER, divide_ns, error))
        return false;
    conversation_set_part(call->diff.options.conversation, 0.5, 1);
    divide_ns = call->around.given ? divide_ns : call->diff.answers[PHASE_AFTER]->start_ns;
    return ask_on_one_side(call, PHASE_BEFORE, divide_ns, error);
}

#define AT(field) .offset = offsetof(struct call, field)

bool diff_command(int argc, char **argv, struct error *error)
{
    static const struct option_row rows[] = {
        {"around", "TIME", "compare the window after this with the one before", option_moment,
         AT(around)},
        {"baseline", "TIME", "compare the window with the one that starts here", option_moment,
         AT(baseline)},
        {"window", "DURATION", "the length of each window (24h)", option_span, AT(window_ns)},
        {"a", "NAME=VALUE", "the hosts in question, by a label or host=NAME; repeatable",
         option_label, AT(diff.groups[SIDE_A])},
        {"b", "NAME=VALUE", "the hosts to hold them against", option_label,
         AT(diff.groups[SIDE_B])},
        {0},
    };
    SCOPED(call_clear) struct call call = {0};
    struct query_options *options = &call.diff.options;
    const struct query_command command = {
        .usage =
            "usage: kvmfleet diff [--around TIME] [--a NAME=VALUE --b NAME=VALUE] [OPTION...]\n\n"
            "Ranks what differs, per vCPU-second, between two windows or two groups of hosts.\n"
            "With both, it shows how A changed beyond what B did, as for a canary.\n"
            "With --guest, it holds that one guest against its own variation over time.\n"
            "--by takes key or class, and --sort takes change, relative_change or key.",
        .chooses_rows = true,
        .columns = COLUMNS_OF_SHEET,
        .rows = rows,
        .target = &call};
    if (!query_options_start(options, &command, argc, argv, error))
        return options->parsed.answered;
    if (!check(&call, error) || !query_options_connect(options, SOURCE_KEPT, error) ||
        !find_windows(&call, error) || !ask_all(&call, error))
        return false;
    diff_find_only_guest(&call.diff);
    if ((call.diff.only_guest && !ask_all(&call, error)) || !diff_weigh(&call.diff, error))
        return false;
    diff_print(&call.diff);
    return true;
}
