/* Histories as bar charts in text. A gap is hatched, so that it looks like neither zero nor the
 * blank of something that did not exist. */
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/cli/history/series.h"
#include "aggregator/cli/history/step.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/output.h"
#include "aggregator/cli/output/paragraph.h"
#include "common/base/memory.h"
#include "common/base/text.h"

enum { MARGIN = 10, PIPED_ROOM = 100, MOST_ROOM = 200, WIDEST_BAR = 6, EIGHTHS = 8 };

static const char *const glyphs[][EIGHTHS + 1] = {
    [REPERTOIRE_ASCII] = {" ", ".", ".", ".", ":", ":", ":", "#", "#"},
    [REPERTOIRE_UNICODE] = {" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"},
};

struct chart {
    const struct series *series;
    size_t steps_per_bar;
    size_t bar_count;
    size_t bar_width;
    unsigned height;
    bool has_gaps;
    bool has_incomplete;
};

struct bar {
    double value; /* NaN if there is none */
    bool is_incomplete;
};

size_t chart_capacity(void)
{
    return (paragraph_room() == SIZE_MAX ? PIPED_ROOM : MIN(paragraph_room(), MOST_ROOM)) - MARGIN;
}

/* Returns the highest value. */
static double make_bars(const struct chart *chart, const Wire__Row *row, size_t metric,
                        struct bar **bars)
{
    SCOPED(scoped_free) bool *incomplete = series_incomplete(chart->series, row);
    double highest = NAN;
    for (size_t step = 0; step < chart->series->step_count; step++) {
        if (step % chart->steps_per_bar == 0)
            arrput(*bars, ((struct bar){NAN, false}));
        struct bar *bar = &arrlast(*bars);
        bar->value = fmax(bar->value, row->histories[metric]->values[step]);
        bar->is_incomplete |= incomplete[step];
        highest = fmax(highest, bar->value);
    }
    return highest;
}

static char *figure_text(const struct column *column, double figure)
{
    Wire__Row row = WIRE__ROW__INIT;
    column_set(column, &row, figure);
    bool is_long = unit_kinds[column->unit].is_exact && figure >= 1e6;
    return cell_of_value(is_long ? UNIT_RATE : column->unit, column_value(column, &row));
}

/* Line 0 is the lowest. */
static const char *glyph_of(const struct chart *chart, struct bar bar, double highest, int line)
{
    if (isnan(bar.value))
        return bar.is_incomplete ? "/" : " ";
    if (bar.value <= 0)
        return line ? " " : "_";
    double eighths = fmax(round(bar.value / highest * chart->height * EIGHTHS), 1) - line * EIGHTHS;
    return glyphs[text_locale_repertoire()][(int)fmin(fmax(eighths, 0), EIGHTHS)];
}

static void print_trimmed(const char *label, char edge, const char *line)
{
    size_t length = strlen(line);
    while (length && line[length - 1] == ' ')
        length--;
    printf("%*s %c%.*s\n", MARGIN - 2, label, edge, (int)length, line);
}

static void print_title(const struct chart *chart, const Wire__Row *row,
                        const struct column *metric, double highest)
{
    SCOPED(sheet_clear) struct sheet names = series_names(chart->series, FORMAT_TABLE);
    SCOPED(scoped_free) char *title = text_copy(metric->name);
    const char *joint = " of ";
    array_each(field, names.shown) {
        const struct column *column = &field->column;
        SCOPED(scoped_free) char *text = cell_text(column, row);
        bool is_bare = !unit_kinds[column->unit].needs_name;
        if (column_value(column, row).kind == VALUE_NULL || strcmp(column->name, "origin") == 0)
            continue;
        text_append(&title, "%s%s%s%s", joint, is_bare ? "" : column->name, is_bare ? "" : " ",
                    text);
        joint = ", ";
    }
    SCOPED(scoped_free) char *whole = cell_text(metric, row);
    if (row->origin)
        text_append(&title, " (%s)", row->origin);
    text_append(&title, ": %s over the window, %s in the highest step", whole,
                BRIEF(figure_text(metric, highest)));
    paragraph_print(stdout, 2, "%s", title);
}

static void print_flags(struct chart *chart, const struct bar *bars)
{
    SCOPED(scoped_free) char *line = text_copy("");
    array_each(bar, bars) {
        bool is_flagged = bar->is_incomplete && !isnan(bar->value);
        chart->has_incomplete |= is_flagged;
        chart->has_gaps |= bar->is_incomplete && isnan(bar->value);
        for (size_t cell = 0; cell < chart->bar_width; cell++)
            text_append(&line, "%c", is_flagged ? '~' : ' ');
    }
    if (strchr(line, '~'))
        print_trimmed("", ' ', line);
}

static void print_bars(struct chart *chart, const Wire__Row *row, size_t metric)
{
    const struct column *column = column_named(chart->series->selection->metrics[metric]);
    SCOPED(scoped_array) struct bar *bars = NULL;
    double highest = make_bars(chart, row, metric, &bars);
    print_title(chart, row, column, highest);
    for (int line = (int)chart->height - 1; line >= 0; line--) {
        SCOPED(scoped_free) char *text = text_copy("");
        array_each(bar, bars)
            for (size_t cell = 0; cell < chart->bar_width; cell++)
                text_append(&text, "%s", glyph_of(chart, *bar, highest, line));
        bool is_labelled = highest > 0 && (line + 1) % 4 == (int)chart->height % 4;
        SCOPED(scoped_free) char *label = figure_text(column, highest * (line + 1) / chart->height);
        print_trimmed(is_labelled ? label : "", '|', text);
    }
    print_flags(chart, bars);
}

static size_t cell_at(const struct chart *chart, int64_t time_ns)
{
    const struct series *series = chart->series;
    size_t step = MAX(time_ns - series_time_ns(series, 0), 0) / series->step_ns;
    return MIN(step / chart->steps_per_bar, chart->bar_count - 1) * chart->bar_width;
}

static char *blank_line(size_t width, char filler)
{
    return memset(memory_zeroed(width + 1, 1), filler, width);
}

static void print_axis(const struct chart *chart)
{
    enum { TICK_CELLS = 10 };
    const struct series *series = chart->series;
    size_t width = chart->bar_count * chart->bar_width;
    SCOPED(scoped_free) char *axis = blank_line(width, '-');
    SCOPED(scoped_free) char *labels = blank_line(chart_capacity(), ' ');
    size_t bars = (TICK_CELLS + chart->bar_width - 1) / chart->bar_width;
    int64_t tick_ns = step_at_least(series->step_ns * (int64_t)(bars * chart->steps_per_bar));
    int64_t start_ns = series_time_ns(series, 0);
    int64_t end_ns = series_time_ns(series, series->step_count);
    for (int64_t time_ns = step_first_tick_ns(start_ns, tick_ns, end_ns); time_ns < end_ns;
         time_ns += tick_ns) {
        SCOPED(scoped_free) char *text = step_label(time_ns, tick_ns);
        size_t cell = cell_at(chart, time_ns);
        axis[cell] = '+';
        for (size_t at = 0; text[at] && cell + strlen(text) <= chart_capacity(); at++)
            labels[cell + at] = text[at];
    }
    repeated_each(mark, series->answer, marks) {
        char *cell = &axis[cell_at(chart, mark->time_ns)];
        /* The rarer change wins a place that several want. */
        static const char ranks[] = "-+*LUPmTSERMBACK";
        if (strchr(ranks, mark_letter(mark)) > strchr(ranks, *cell))
            *cell = mark_letter(mark);
    }
    print_trimmed("", '+', axis);
    print_trimmed("", ' ', labels);
}

static void print_legend(const struct chart *chart)
{
    char *legend = text_format("Steps of %s", DURATION_TEXT(chart->series->step_ns));
    if (chart->steps_per_bar > 1)
        text_append(&legend, "; each bar is the highest of %zu", chart->steps_per_bar);
    paragraph_print(stdout, 2, "%s%s%s.", BRIEF(legend), chart->has_gaps ? "; / is a gap" : "",
                    chart->has_incomplete ? "; ~ marks a step that lacks some data" : "");
}

void chart_print(const struct series *series)
{
    const Wire__Table *table = series->table;
    size_t metrics = series->selection->n_metrics - 1;
    if (!table->n_rows || !series->step_count) {
        puts("(no rows)");
        return;
    }
    struct chart chart = {.series = series, .height = table->n_rows * metrics <= 2 ? 8 : 3};
    chart.steps_per_bar = (series->step_count + chart_capacity() - 1) / chart_capacity();
    chart.bar_count = (series->step_count + chart.steps_per_bar - 1) / chart.steps_per_bar;
    chart.bar_width = MIN(chart_capacity() / chart.bar_count, WIDEST_BAR);
    repeated_each(row, table, rows)
        for (size_t metric = 0; metric < metrics; metric++)
            print_bars(&chart, row, metric);
    print_axis(&chart);
    print_legend(&chart);
    if (table->row_count > table->n_rows)
        printf("(%zu more; see --limit)\n", (size_t)(table->row_count - table->n_rows));
}
