/* The table on the screen: its titles and the rows that fit. */
#include "aggregator/cli/top/draw.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/screen/pen.h"
#include "aggregator/cli/top/sparkline.h"

/* How many of a row's latest rates are drawn, and how they are shared out among the cells. */
struct trend {
    size_t length;
    size_t per_cell;
    int64_t step_ns;
};

/* A moment has a second in each cell, so that a burst shows at once. Other windows are fitted. */
static struct trend find_trend(const struct top *top, const struct slot *slot)
{
    const Wire__Table *table = top->answer->tables[0];
    size_t width = slot->width;
    struct trend trend = {top->answer->step_count, 1, (int64_t)top->question->step_ns};
    if (!trend.step_ns) {
        int64_t inside_ns = MAX(table->series_end_ns - top->period.shown_start_ns, 0);
        size_t seconds = (inside_ns + NS_PER_SECOND / 2) / NS_PER_SECOND;
        trend = (struct trend){MIN(seconds, table->total->n_series), 1, NS_PER_SECOND};
    }
    /* One step too many, as a window that straddles steps has, must not halve the picture. */
    if (!period_is_momentary(&top->period) && trend.length > width + 1)
        trend.per_cell = howmany(trend.length, width);
    trend.length = MIN(trend.length, width * trend.per_cell);
    return trend;
}

static char *slot_title(const struct top *top, const struct slot *slot)
{
    if (slot->kind == SLOT_LEDGER)
        return text_copy("VCPU-TIME");
    if (slot->kind == SLOT_TREND) {
        struct trend trend = find_trend(top, slot);
        SCOPED(scoped_free) char *span = header_span_text((int64_t)trend.length * trend.step_ns);
        return text_format("LAST %s", span);
    }
    static const char *const arrows[][2] = {
        [REPERTOIRE_ASCII] = {"^", "v"}, [REPERTOIRE_UNICODE] = {"▲", "▼"}};
    const Wire__Selection *selection = top->question->tables[0];
    char *title = cell_of_title(slot->column.title);
    bool falls = column_is_figure(&slot->column) != selection->reverse;
    if (layout_sorts_by(selection, &slot->column))
        text_append(&title, "%s", arrows[text_locale_repertoire()][falls]);
    return title;
}

/* A figure that was cut off would be a wrong one. */
static bool begin_slot(struct pen *pen, const struct slot *slot)
{
    if (!slot->width || slot->width >= pen_room(pen))
        return false;
    pen_write(pen, STYLE_PLAIN, " ");
    return true;
}

static void draw_titles(const struct top *top, int line)
{
    struct pen pen = pen_on_line(line);
    pen.cover = STYLE_TITLE;
    pen_write(&pen, STYLE_PLAIN, "%*s", LAYOUT_GUTTER, "");
    array_each(slot, top->layout.slots) {
        if (!begin_slot(&pen, slot))
            continue;
        SCOPED(scoped_free) char *title = slot_title(top, slot);
        pen_write_cell(&pen, STYLE_PLAIN, title, slot->width,
                       slot->is_right ? FIT_RIGHT : FIT_LEFT);
    }
    pen_fill(&pen, STYLE_PLAIN);
}

static void write_trend(struct pen *pen, const struct top *top, const struct slot *slot,
                        const Wire__Row *row)
{
    struct trend trend = find_trend(top, slot);
    const double *rates = row->n_histories ? row->histories[0]->values : row->series;
    size_t count = row->n_histories ? row->histories[0]->n_values : row->n_series;
    size_t length = MIN(trend.length, count);
    SCOPED(scoped_free)
    char *line = sparkline(length ? rates + count - length : NULL, length, slot->width,
                           trend.per_cell, text_locale_repertoire());
    pen_write(pen, STYLE_ACCENT, "%s", line);
}

static void write_cell(struct pen *pen, const struct top *top, const struct slot *slot,
                       const Wire__Row *row)
{
    const char *name = slot->column.name;
    bool is_state = strcmp(name, "state") == 0;
    bool is_outdated =
        top->stale_ns && (is_state || strncmp(name, "current_", strlen("current_")) == 0);
    SCOPED(scoped_free) char *text = is_outdated ? text_copy("-") : layout_cell(&slot->column, row);
    enum style style =
        layout_sorts_by(top->question->tables[0], &slot->column) ? STYLE_STRONG : STYLE_PLAIN;
    if (is_state && strcmp(text, "silent") == 0)
        style = STYLE_WARNING;
    bool is_chain = top->question->tables[0]->event == EVENT_SLEEP && strcmp(name, "key") == 0;
    pen_write_cell(pen, style, text, slot->width,
                   is_chain         ? FIT_END
                   : slot->is_right ? FIT_RIGHT
                                    : FIT_LEFT);
}

static void draw_row(const struct top *top, int line, const Wire__Row *row, bool is_selected)
{
    struct pen pen = pen_on_line(line);
    if (is_selected || top->stale_ns)
        pen.cover = top->stale_ns ? STYLE_FAINT : STYLE_SELECTED;
    pen_write(&pen, STYLE_PLAIN, "%c", is_selected ? '>' : ' ');
    pen_write(&pen, STYLE_WARNING, "%c", row->origin ? toupper((unsigned char)*row->origin) : ' ');
    struct pen mark = pen; /* it takes the space before the first cell */
    array_each(slot, top->layout.slots) {
        if (!begin_slot(&pen, slot))
            continue;
        if (slot->kind == SLOT_LEDGER)
            pen_write_ledger(&pen, row, slot->width);
        else if (slot->kind == SLOT_TREND)
            write_trend(&pen, top, slot, row);
        else
            write_cell(&pen, top, slot, row);
    }
    pen_fill(&pen, STYLE_PLAIN);
    if (examiner_marks(&top->examiner, row))
        pen_write(&mark, STYLE_ALARM, "!");
}

static const char *why_no_rows(const struct top *top)
{
    if (!top->answer)
        return top->failure ? "No answer." : "Waiting for the answer...";
    if (top->answer->tables[0]->n_rows)
        return "No row matches the filter. Esc clears it.";
    if (!top->answer->totals->hosts_reporting && !top->answer->totals->hosts_silent)
        return "No host has reported in this window.";
    return "No rows in this window.";
}

void rows_draw(struct top *top, int title_line, int end_line)
{
    struct cursor *cursor = &top_view(top)->cursor;
    if (top->answer)
        draw_titles(top, title_line);
    if (!top->answer || !arrlen(top->rows)) {
        pen_write_line(title_line + 1, STYLE_PLAIN, "   %s", why_no_rows(top));
        return;
    }
    cursor_scroll(cursor, top->rows, top->page);
    size_t place = cursor->first_shown;
    for (int line = title_line + 1; line < end_line && place < arrlenu(top->rows); line++, place++)
        draw_row(top, line, top->rows[place], place == cursor->place);
}
