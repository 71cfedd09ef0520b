/* The table: its titles and the rows that fit. */
#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/cli/cell.h"
#include "aggregator/cli/top/pen.h"
#include "aggregator/cli/top/screen.h"
#include "aggregator/cli/top/sparkline.h"

/* The end of each series that lies in the window, and how it is shared out among the cells. */
struct trend {
    size_t seconds;
    size_t per_cell;
};

/* The present has a second in each cell, so that a burst shows at once. Other windows are fitted.
 */
static struct trend find_trend(const struct top *top, const struct slot *slot)
{
    const Wire__Table *table = top->answer->tables[0];
    int64_t inside_ns = MAX(table->series_end_ns - top->answer->start_ns, 0);
    size_t seconds =
        MIN((size_t)((inside_ns + NS_PER_SECOND / 2) / NS_PER_SECOND), table->total->n_series);
    if (period_is_momentary(&top->period))
        return (struct trend){MIN(seconds, (size_t)slot->width), 1};
    return (struct trend){seconds, MAX(howmany(seconds, (size_t)slot->width), 1)};
}

static char *slot_title(const struct top *top, const struct slot *slot)
{
    if (slot->kind == SLOT_LEDGER)
        return text_copy("VCPU-TIME");
    if (slot->kind == SLOT_TREND) {
        SCOPED(scoped_free)
        char *span = header_span_text((int64_t)find_trend(top, slot).seconds * NS_PER_SECOND);
        return text_format("LAST %s", span);
    }
    static const char *const arrows[][2] = {
        [REPERTOIRE_ASCII] = {"^", "v"}, [REPERTOIRE_UNICODE] = {"▲", "▼"}};
    const Wire__Selection *selection = top->question->tables[0];
    char *title = text_copy(slot->column.title);
    for (char *letter = title; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    bool falls = (slot->column.unit > UNIT_NUMBER) != selection->reverse;
    if (layout_sorts_by(selection, &slot->column))
        text_append(&title, "%s", arrows[text_locale_repertoire()][falls]);
    return title;
}

static bool stands_right(const struct slot *slot)
{
    return slot->kind == SLOT_CELL ? cell_is_right_aligned(&slot->column)
                                   : slot->kind == SLOT_TREND;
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
        pen_write_cell(&pen, STYLE_PLAIN, title, slot->width, stands_right(slot));
    }
    pen_fill(&pen, STYLE_PLAIN);
}

static void write_trend(struct pen *pen, const struct top *top, const struct slot *slot,
                        const Wire__Row *row)
{
    struct trend trend = find_trend(top, slot);
    size_t seconds = MIN(trend.seconds, row->n_series);
    SCOPED(scoped_free)
    char *line = sparkline(seconds ? row->series + row->n_series - seconds : NULL, seconds,
                           slot->width, trend.per_cell, text_locale_repertoire());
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
    pen_write_cell(pen, style, text, slot->width, stands_right(slot));
}

static void draw_row(const struct top *top, int line, const Wire__Row *row, bool is_selected)
{
    struct pen pen = pen_on_line(line);
    if (is_selected || top->stale_ns)
        pen.cover = top->stale_ns ? STYLE_FAINT : STYLE_SELECTED;
    pen_write(&pen, STYLE_PLAIN, "%c", is_selected ? '>' : ' ');
    pen_write(&pen, STYLE_WARNING, "%c", row->origin ? toupper((unsigned char)*row->origin) : ' ');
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
    if (!arrlen(top->rows)) {
        struct pen pen = pen_on_line(title_line + 1);
        pen_write(&pen, STYLE_PLAIN, "   %s", why_no_rows(top));
        return;
    }
    cursor_scroll(cursor, top->rows, screen_page());
    size_t place = cursor->first_shown;
    for (int line = title_line + 1; line < end_line && place < arrlenu(top->rows); line++, place++)
        draw_row(top, line, top->rows[place], place == cursor->place);
}
