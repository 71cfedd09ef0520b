/* The charts of a page for a ticket: steal time, CPU, overhead and exits, step by step. */
#include "aggregator/cli/explain/verdict.h"

#include <math.h>
#include <sys/param.h>

#include "aggregator/analysis/question.h"
#include "aggregator/cli/history/series.h"
#include "aggregator/cli/history/step.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/html.h"
#include "common/model/message.h"

enum { WIDTH = 440, HEIGHT = 130, LEFT = 48, RIGHT = 432, TOP = 8, BOTTOM = 108, STEPS = 120 };

static char *metrics[] = {"wait_share", "guest_cores", "cores", "rate", "coverage"};
static const char *const captions[LENGTH(metrics) - 1] = {"Steal time, as a share of vCPU time",
                                                          "Cores running guest code",
                                                          "Cores spent on exits", "Exits a second"};

static Wire__Query *make_question(const Wire__Query *request, const Wire__Answer *earlier,
                                  const Wire__Row **subjects)
{
    Wire__Selection selections[MOST_CHARTED];
    Wire__Selection *tables[MOST_CHARTED];
    Wire__Pin pins[MOST_CHARTED];
    char *by_guest = "guest";
    Wire__Filter filter = *request->filter;
    filter.key_pattern = "";
    Wire__Query question =
        QUERY(.since = MOMENT_AT(earlier->start_ns), .until = MOMENT_AT(earlier->end_ns),
              .filter = &filter, .resolution_ns = request->resolution_ns, .marks = true,
              .tables = tables, .n_tables = MIN(MAX(arrlenu(subjects), 1), MOST_CHARTED));
    for (size_t index = 0; index < question.n_tables; index++) {
        Wire__Selection *selection = tables[index] = &selections[index];
        *selection = SELECTION("", .metrics = metrics, .n_metrics = LENGTH(metrics),
                               .without_percentiles = true, .limit = MOST_CHARTED, .by = &by_guest,
                               .n_by = !subjects || subjects[index]);
        if (!subjects || !subjects[index])
            continue;
        wire__pin__init(selection->pin = &pins[index]);
        selection->pin->host = subjects[index]->host;
        selection->pin->incarnation = subjects[index]->incarnation;
    }
    step_set(&question, step_at_least((earlier->end_ns - earlier->start_ns) / STEPS));
    return message_copy(&question);
}

bool charts_ask(struct charts *charts, const struct query_options *options,
                const Wire__Answer *earlier, const Wire__Row **subjects, struct error *error)
{
    if (earlier->end_ns <= earlier->start_ns)
        return true;
    charts->question = make_question(&options->query, earlier, subjects);
    charts->answer = step_ask(options->conversation, charts->question, error);
    for (size_t index = 0; charts->answer && index < charts->answer->n_tables; index++)
        if (charts->answer->step_count && !series_is_whole(charts->answer, index, LENGTH(metrics)))
            return FAIL(error, "the answer does not fit the question");
    return charts->answer;
}

/* The top of the scale: 1, 2, 4, 6 or 8 times a power of ten. */
static double round_up(double highest)
{
    if (!(highest > 0))
        return 1;
    double power = pow(10, floor(log10(highest)));
    return highest <= power ? power : 2 * power * ceil(highest / power / 2);
}

static void print_chart(const struct series *series, const Wire__Row *row, size_t metric)
{
    const Wire__Answer *answer = series->answer;
    const double *values = row->histories[metric]->values;
    struct time_axis axis = {series_time_ns(series, 0), series_time_ns(series, series->step_count),
                             LEFT, RIGHT, BOTTOM};
    double highest = 0;
    for (size_t step = 0; step < series->step_count; step++)
        highest = fmax(highest, values[step]);
    highest = round_up(highest);
    fputs("<figure>", stdout);
    html_print("figcaption", "%s", captions[metric]);
    printf("<svg viewBox=\"0 0 %d %d\" role=\"img\" aria-label=\"%s\">\n", WIDTH, HEIGHT,
           captions[metric]);
    for (int line = 0; line <= 2; line++) {
        int y = BOTTOM - line * (BOTTOM - TOP) / 2;
        const char *label = FIGURE_TEXT(column_named(metrics[metric])->unit, highest * line / 2);
        printf("<path class=\"grid\" d=\"M%d %dH%d\"/><g transform=\"translate(%d %d)\">", LEFT, y,
               RIGHT, LEFT - 4, y + 3);
        html_print("text text-anchor=\"end\"", "%s", label);
        puts("</g>");
    }
    time_axis_print(&axis);
    SCOPED(scoped_free) bool *is_incomplete = series_incomplete(series, row);
    for (size_t step = 0; step < series->step_count; step++) {
        bool is_gap = isnan(values[step]);
        /* The window's edge may leave too little of a step to hold an interval. */
        if (is_gap && (series_time_ns(series, step) < answer->start_ns ||
                       series_time_ns(series, step + 1) > answer->end_ns))
            continue;
        const char *style = is_incomplete[step] ? "peak" : "mean";
        printf("<path class=\"%s\" d=\"M%.2f %dV%.1fH%.2fV%dz\"/>", is_gap ? "gap" : style,
               time_axis_x(&axis, series_time_ns(series, step)), BOTTOM,
               is_gap ? TOP : BOTTOM - (BOTTOM - TOP) * values[step] / highest,
               time_axis_x(&axis, series_time_ns(series, step + 1)), BOTTOM);
    }
    for (size_t index = 0; series->table == answer->tables[0] && index < answer->n_marks; index++)
        printf("<path class=\"spare\" d=\"M%.1f %dV%d\"/>",
               time_axis_x(&axis, answer->marks[index]->time_ns), TOP, BOTTOM);
    puts("</svg></figure>");
}

static void print_subject(const struct series *series, const Wire__Row *row)
{
    fputs("<section>", stdout);
    if (row->guest)
        html_print("h3", "%s on %s", row->guest, row->host ?: "-");
    else
        html_print("h3", "All guests that were checked");
    puts("<div class=\"charts\">");
    for (size_t metric = 0; metric < LENGTH(captions); metric++)
        print_chart(series, row, metric);
    puts("</div></section>");
}

void charts_print(const struct charts *charts)
{
    const Wire__Answer *answer = charts->answer;
    if (!answer || !answer->step_count || !answer->tables[0]->n_rows)
        return;
    html_print("h2", "Over time");
    html_print(HTML_NOTE,
               "Each bar is the mean of %s. A pale bar lacks some data, and grey has none.%s",
               DURATION_TEXT(charts->question->step_ns),
               answer->n_marks ? " A dashed line is one of the changes below." : "");
    for (size_t index = 0; index < answer->n_tables; index++) {
        struct series series = {answer, charts->question->tables[index], answer->tables[index],
                                (int64_t)charts->question->step_ns, answer->step_count};
        repeated_each(row, series.table, rows)
            print_subject(&series, row);
    }
}

void charts_clear(struct charts *charts)
{
    message_free(charts->question);
    message_free(charts->answer);
}
