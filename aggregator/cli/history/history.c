/* `kvmfleet history`: any query as a series. It finds the window, chooses a round step that fits
 * the terminal, and asks for each figure by step. People get charts, and scripts a row for each
 * step.
 *
 * If the data is coarser than the step, it asks again with a longer one. A step without data is
 * a gap, and never zero. It fails if the source does, or on a column that is not a figure. */
#include <math.h>
#include <string.h>
#include <strings.h>

#include "aggregator/analysis/question.h"
#include "aggregator/cli/commands.h"
#include "aggregator/cli/history/series.h"
#include "aggregator/cli/history/step.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/output.h"
#include "aggregator/cli/preset.h"
#include "aggregator/cli/report.h"
#include "aggregator/cli/source/conversation.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/model/event.h"
#include "common/model/message.h"

#define DEFAULT_SPAN_NS NS_PER_HOUR

enum { CHARTED_ROWS = 8, STEPS_FOR_SCRIPTS = 120, QUICK_ROLLUPS = 30000, FEWEST_STEPS = 6 };

struct history {
    struct query_options options;
    uint64_t typed_step_ns;
    char **typed_metrics;
    char **metrics; /* borrowed, as is each of `by` */
    char **by;
    Wire__Moment since;
};

static void history_clear(struct history *history)
{
    text_free_all(&history->typed_metrics);
    arrfree(history->metrics);
    arrfree(history->by);
    query_options_clear(&history->options);
}

static bool add_metric(struct history *history, const char *typed, struct error *error)
{
    const struct column *column = column_typed(typed, error);
    if (!column)
        return FAIL_CONTEXT(error, "--metric");
    array_each(known, history->metrics)
        if (*known == column->name)
            return true;
    arrput(history->metrics, (char *)column->name);
    return true;
}

/* Scripts get the columns that every row has, and the coverage is last for everyone. */
static bool choose_metrics(struct history *history, struct error *error)
{
    Wire__Selection *selection = &history->options.selection;
    const struct column_choice *choice = &history->options.columns;
    bool for_people = history->options.format == FORMAT_TABLE;
    bool is_by_time = selection->event == EVENT_STATE || selection->event == EVENT_WAIT ||
                      selection->event == EVENT_SLEEP;
    bool is_ledger = selection->event == EVENT_STATE && selection->n_by == 1 &&
                     strcasecmp(selection->by[0], "key") == 0;
    const char *usual = is_ledger && for_people ? "time_share" : is_by_time ? "time_ns" : "rate";
    const struct preset *preset = preset_of_event(selection->event);
    SCOPED(text_free_all) char **names = NULL;
    if (!for_people && !choice->replaces)
        option_words(COUNT_COLUMNS, &names, error);
    if (!history->typed_metrics && !for_people && event_kinds[selection->event].timed_by)
        option_words(TIME_COLUMNS, &names, error);
    if (!history->typed_metrics && (for_people || preset))
        option_words(preset ? preset->metrics : usual, &names, error);
    array_each(name, history->typed_metrics)
        arrput(names, text_copy(*name));
    array_each(name, choice->names)
        arrput(names, text_copy(*name));
    array_each(name, names)
        if ((for_people || strcasecmp(*name, "coverage") != 0) &&
            !add_metric(history, *name, error))
            return false;
    arrput(history->metrics, "coverage");
    SET_REPEATED(selection, metrics, history->metrics);
    if (!*selection->sort)
        selection->sort = history->typed_metrics ? history->typed_metrics[0]
                                                 : (char *)(preset ? preset->sort : usual);
    return true;
}

static void choose_rows(struct history *history)
{
    Wire__Selection *selection = &history->options.selection;
    /* One guest is followed from host to host, and two that share its name stay apart. */
    if (history->options.filter.n_guests == 1)
        arrput(history->by, "guest");
    repeated_each(by, selection, by)
        arrput(history->by, by);
    if (!selection->n_by && !history->typed_metrics && selection->event == EVENT_STATE)
        arrput(history->by, "key");
    SET_REPEATED(selection, by, history->by);
    if (!history->options.has_limit && history->options.format == FORMAT_TABLE)
        selection->limit = CHARTED_ROWS;
}

/* Steps just short of an hour or a day take 60 or 24 times as long to read as those of one. */
static bool quicken_step(struct history *history, struct span window, struct error *error)
{
    const struct source_options *source = &history->options.source;
    int64_t step_ns = (int64_t)history->options.query.step_ns;
    int64_t length_ns = window.end_ns - window.start_ns;
    enum tier next = TIER_HOUR;
    while (next < TIER_DAY && tier_kinds[next].length_ns <= step_ns)
        next++;
    int64_t longer_ns = tier_kinds[next].length_ns;
    if (!source_is_remote(source) || history->options.query.resolution_ns || longer_ns <= step_ns ||
        length_ns < FEWEST_STEPS * longer_ns)
        return true;
    /* An empty window reads none of an archive's data. */
    Wire__Query census = QUERY(.since = MOMENT_AT(window.end_ns), .until = MOMENT_AT(window.end_ns),
                               .filter = &history->options.filter, .totals = true);
    SCOPED(scoped_message)
    Wire__Answer *answer = conversation_ask(history->options.conversation, &census, error);
    if (!answer)
        return false;
    size_t hosts = answer->totals->hosts_reporting + answer->totals->hosts_silent;
    if (hosts * (length_ns / tier_kinds[next - 1].length_ns) <= QUICK_ROLLUPS)
        return true;
    log_line("for speed with %zu hosts, each step is one %s; --step %s takes longer", hosts,
             tier_kinds[next].name, DURATION_TEXT(step_ns));
    step_set(&history->options.query, longer_ns);
    return true;
}

static bool choose_step(struct history *history, struct error *error)
{
    Wire__Query *query = &history->options.query;
    if (history->typed_step_ns) {
        step_set(&history->options.query, (int64_t)history->typed_step_ns);
        return true;
    }
    struct span window;
    int64_t earliest_ns;
    if (!conversation_find_window(history->options.conversation, query, &window, &earliest_ns,
                                  error))
        return false;
    /* A young archive fills the chart too. */
    if (!query->since && window.start_ns < earliest_ns && earliest_ns < window.end_ns) {
        wire__moment__init(&history->since);
        history->since.ns = window.start_ns = earliest_ns;
        query->since = &history->since;
    }
    size_t steps = history->options.format == FORMAT_TABLE ? chart_capacity() : STEPS_FOR_SCRIPTS;
    step_set(&history->options.query,
             step_at_least((window.end_ns - window.start_ns) / (int64_t)(steps - 1)));
    return quicken_step(history, window, error);
}

/* The step that holds the present may have nothing yet, which is no gap. */
static size_t count_steps(const Wire__Answer *answer)
{
    const Wire__Row *total = answer->tables[0]->total;
    const double *coverage = total->histories[total->n_histories - 1]->values;
    size_t count = answer->step_count;
    while (count && answer->end_ns >= answer->now_ns && isnan(coverage[count - 1]))
        count--;
    return count;
}

static bool comes_with_a_kernel(const Wire__Answer *answer, size_t index)
{
    const Wire__Mark *mark = answer->marks[index];
    const Wire__Mark *next = index + 1 < answer->n_marks ? answer->marks[index + 1] : NULL;
    return next && strcmp(mark->kind, "reboot") == 0 && strcmp(next->kind, "kernel") == 0 &&
           next->time_ns == mark->time_ns && strcmp(next->host, mark->host) == 0;
}

/* One upgrade brings a reboot and many restarts, which would crowd it out. Returns a growable
 * array. */
static Wire__Mark **choose_marks(const Wire__Answer *answer)
{
    const Wire__Table *table = answer->tables[0];
    bool is_of_guests = table->n_rows && table->rows[0]->guest;
    Wire__Mark **marks = NULL;
    for (size_t index = 0; index < answer->n_marks; index++)
        if (!comes_with_a_kernel(answer, index) &&
            (is_of_guests || strcmp(answer->marks[index]->kind, "restart") != 0))
            arrput(marks, answer->marks[index]);
    return marks;
}

static bool print(const struct history *history, const Wire__Answer *answer, struct error *error)
{
    const struct query_options *options = &history->options;
    if (!series_is_whole(answer, 0, options->selection.n_metrics))
        return FAIL(error, "the aggregator's answer has no history; upgrade it");
    struct series series = {answer, &options->selection, answer->tables[0],
                            (int64_t)options->query.step_ns, count_steps(answer)};
    output_notices(answer);
    if (options->format != FORMAT_TABLE) {
        series_print(&series, options->format);
        return true;
    }
    SCOPED(scoped_array) Wire__Mark **marks = choose_marks(answer);
    Wire__Answer shown = *answer;
    SET_REPEATED(&shown, marks, marks);
    series.answer = &shown;
    output_window(stdout, answer);
    chart_print(&series);
    marks_print(stdout, &shown);
    output_gaps(stdout, series.table);
    return true;
}

bool history_command(int argc, char **argv, struct error *error)
{
    static const struct option_row rows[] = {
        {"step", "DURATION", "the length of a step (as many as fit)", option_span,
         .offset = offsetof(struct history, typed_step_ns)},
        {"metric", "COLUMN,...",
         "the figures to follow (as suits the event); see `kvmfleet columns`", option_words,
         .offset = offsetof(struct history, typed_metrics)},
        {0},
    };
    SCOPED(history_clear) struct history history = {0};
    struct query_options *options = &history.options;
    const struct query_command command = {
        .usage = "usage: kvmfleet history [--step DURATION] [--metric COLUMN,...] [OPTION...]\n\n"
                 "Shows a query through time: over an aggregator's last hour, or a whole file.\n"
                 "There is one series, or with --by one for each row.",
        .chooses_rows = true,
        .rows = rows,
        .target = &history};
    if (!query_options_start(options, &command, argc, argv, error))
        return options->parsed.answered;
    if (options->query.at)
        return FAIL_WRONG_CALL(error, "a history needs a window: use --since and --until");
    options->query.default_span_ns = DEFAULT_SPAN_NS;
    options->query.marks = true;
    array_each(name, options->columns.names) {
        if (!column_named(*name) || !column_is_figure(column_named(*name)))
            return FAIL_WRONG_CALL(error, "--columns: %s is not a figure; use --by", *name);
        if (options->columns.replaces)
            arrput(history.typed_metrics, text_copy(*name));
    }
    choose_rows(&history);
    if (!choose_metrics(&history, error))
        return false;
    if (!query_options_connect(options, SOURCE_KEPT, error) || !choose_step(&history, error))
        return false;
    SCOPED(scoped_message)
    Wire__Answer *answer = step_ask(options->conversation, &options->query, error);
    if (history.typed_step_ns && options->query.step_ns != history.typed_step_ns)
        log_warning("this window is not kept as finely as --step asks, so the steps are %s",
                    DURATION_TEXT(options->query.step_ns));
    return answer && print(&history, answer, error);
}
