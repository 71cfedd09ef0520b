#include "aggregator/cli/history/series.h"

#include <string.h>
#include <sys/param.h>

#include "aggregator/cli/report.h"
#include "common/base/clock.h"
#include "common/base/memory.h"

/* Intervals begin a little after their second, and so do the gaps between them. */
#define FRINGE_NS (250 * NS_PER_MS)
#define FRINGE_SHARE 0.01

bool series_is_whole(const Wire__Answer *answer, size_t place, size_t metrics)
{
    const Wire__Table *table = answer->tables[place];
    for (size_t index = 0; index <= table->n_rows; index++) {
        const Wire__Row *row = index < table->n_rows ? table->rows[index] : table->total;
        if (row->n_histories != metrics)
            return false;
        for (size_t metric = 0; metric < metrics; metric++)
            if (row->histories[metric]->n_values != answer->step_count)
                return false;
    }
    return true;
}

struct sheet series_names(const struct series *series, enum format format)
{
    Wire__Selection unsorted = *series->selection;
    unsorted.sort = "";
    struct listing listing = {&unsorted, series->table, .columns = "-presence"};
    struct sheet sheet = listing_sheet(&listing, format);
    sheet_row(&sheet, SHEET_BLANK);
    return sheet;
}

/* A growable array of the migrations of a row's guest. */
static const Wire__Mark **find_moves(const Wire__Answer *answer, const Wire__Row *row)
{
    const Wire__Mark **moves = NULL;
    for (size_t index = 0; row->guest && index < answer->n_marks; index++) {
        const Wire__Mark *mark = answer->marks[index];
        if (mark->guest && mark->before && strcmp(mark->guest, row->guest) == 0)
            arrput(moves, mark);
    }
    return moves;
}

/* A gap that leaves the coverage alone, such as lost events, still spoils its steps. */
static bool spoils(const Wire__Hole *gap, const Wire__Row *row, const Wire__Mark **moves)
{
    bool was_there = !row->host || strcmp(row->host, gap->host) == 0;
    array_each(move, moves)
        was_there |= gap->start_ns < (*move)->time_ns && strcmp((*move)->before, gap->host) == 0;
    return was_there && strcmp(gap->kind, "silent") != 0;
}

bool *series_incomplete(const struct series *series, const Wire__Row *row)
{
    bool *incomplete = memory_zeroed(series->step_count + 1, sizeof *incomplete);
    const Wire__History *coverage = row->histories[row->n_histories - 1];
    double least = 1 - FRINGE_SHARE * NS_PER_SECOND / (double)series->step_ns;
    for (size_t step = 0; step < series->step_count; step++)
        incomplete[step] = coverage->values[step] < least;
    SCOPED(scoped_array) const Wire__Mark **moves = find_moves(series->answer, row);
    repeated_each(gap, series->table, gaps) {
        int64_t fringe_ns = MIN(FRINGE_NS, (gap->end_ns - gap->start_ns) / 2);
        int64_t first = (gap->start_ns + fringe_ns - series_time_ns(series, 0)) / series->step_ns;
        int64_t last = (gap->end_ns - fringe_ns - series_time_ns(series, 0)) / series->step_ns;
        last = spoils(gap, row, moves) ? MIN(last, (int64_t)series->step_count - 1) : -1;
        for (int64_t step = MAX(first, 0); step <= last; step++)
            incomplete[step] = true;
    }
    return incomplete;
}

/* A guest's row spans its restarts and migrations, so its host and pid may not be the step's. */
static const char *name_of(const Wire__Selection *selection, const char *name)
{
    if (report_groups_by(selection, "pid") || report_groups_by(selection, name))
        return name;
    return strcmp(name, "host") == 0 ? "last_host" : strcmp(name, "pid") == 0 ? "last_pid" : name;
}

/* A row of the sheet is one step of one of the table's rows. */
struct steps {
    const struct field *names;
    const struct column **metrics;
    bool **incomplete;
};

static void fill(const struct sheet *sheet, size_t index, struct line *line)
{
    const struct series *series = sheet->context;
    const struct steps *steps = sheet->rows;
    bool is_blank = index == SHEET_BLANK;
    size_t step = is_blank ? 0 : index / series->table->n_rows;
    size_t place = is_blank ? 0 : index % series->table->n_rows;
    Wire__Row figures = WIRE__ROW__INIT;
    const Wire__Row *row = is_blank ? &figures : series->table->rows[place];
    line_add_integer(line, "time", UNIT_MOMENT, true, series_time_ns(series, step));
    array_each(name, steps->names)
        line_add_column(line, &name->column, row)->column.name =
            name_of(series->selection, name->column.name);
    array_each(metric, steps->metrics) {
        if (!is_blank)
            column_set(*metric, &figures, row->histories[metric - steps->metrics]->values[step]);
        line_add_column(line, *metric, &figures);
    }
    bool is_whole = is_blank || !steps->incomplete[place][step];
    line_add_text(line, "gap", is_whole ? NULL : figures.coverage > 0 ? "part" : "whole");
}

void series_print(const struct series *series, enum format format)
{
    const Wire__Table *table = series->table;
    SCOPED(sheet_clear) struct sheet names = series_names(series, format);
    struct steps steps = {.names = names.shown};
    repeated_each(metric, series->selection, metrics)
        arrput(steps.metrics, column_named(metric));
    repeated_each(row, table, rows)
        arrput(steps.incomplete, series_incomplete(series, row));
    SCOPED(sheet_clear)
    struct sheet sheet = {fill, series, &steps, .row_count = series->step_count * table->n_rows};
    if (format == FORMAT_CSV) {
        output_warnings(series->answer, table);
        sheet_print_csv(&sheet);
    } else {
        json_t *head = output_json_window(series->answer, table);
        json_object_set_new(head, "step", json_real((double)series->step_ns / NS_PER_SECOND));
        json_object_set_new(head, "marks", marks_json(series->answer));
        sheet_print_json(&sheet, head);
    }
    array_each(flags, steps.incomplete)
        free(*flags);
    arrfree(steps.incomplete);
    arrfree(steps.metrics);
}
