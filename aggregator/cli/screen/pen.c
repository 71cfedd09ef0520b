#include "aggregator/cli/screen/pen.h"

#include <curses.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/ledger_bar.h"
#include "common/base/memory.h"
#include "common/base/text.h"

enum { DEFAULT_COLOUR = -1 };

/* Colour only repeats what the words and the attributes say. */
static const struct look {
    attr_t attributes;
    short colour;
} looks[STYLE_COUNT] = {
    [STYLE_PLAIN] = {A_NORMAL, DEFAULT_COLOUR},
    [STYLE_STRONG] = {A_BOLD, DEFAULT_COLOUR},
    [STYLE_FAINT] = {A_DIM, DEFAULT_COLOUR},
    [STYLE_ACCENT] = {A_NORMAL, COLOR_CYAN},
    [STYLE_GOOD] = {A_BOLD, COLOR_GREEN},
    [STYLE_WARNING] = {A_BOLD, COLOR_YELLOW},
    [STYLE_ALARM] = {A_BOLD | A_REVERSE, COLOR_RED},
    [STYLE_BADGE] = {A_REVERSE, COLOR_YELLOW},
    [STYLE_TITLE] = {A_REVERSE, DEFAULT_COLOUR},
    [STYLE_SELECTED] = {A_REVERSE, COLOR_CYAN},
    [STYLE_STATE + STATE_GUEST] = {A_NORMAL, COLOR_GREEN},
    [STYLE_STATE + STATE_KERNEL] = {A_NORMAL, COLOR_YELLOW},
    [STYLE_STATE + STATE_VMM] = {A_NORMAL, COLOR_MAGENTA},
    [STYLE_STATE + STATE_POLL] = {A_NORMAL, COLOR_CYAN},
    [STYLE_STATE + STATE_IDLE] = {A_DIM, DEFAULT_COLOUR},
    [STYLE_STATE + STATE_BLOCKED] = {A_BOLD, COLOR_BLUE},
    [STYLE_STATE + STATE_WAIT] = {A_BOLD, COLOR_RED},
};

void pen_prepare_colours(void)
{
    const char *no_colour = getenv("NO_COLOR");
    if ((no_colour && *no_colour) || !has_colors())
        return;
    start_color();
    use_default_colors();
    for (int style = 1; style < STYLE_COUNT; style++)
        init_pair((short)style, looks[style].colour, DEFAULT_COLOUR);
}

struct pen pen_on_line(int line)
{
    return (struct pen){.line = line, .edge = line >= 0 && line < LINES ? COLS : 0};
}

int pen_room(const struct pen *pen)
{
    return MAX(pen->edge - pen->column, 0);
}

int pen_measure(const char *text)
{
    SCOPED(scoped_free) char *printable = text_printable(text, text_locale_repertoire());
    return (int)text_width(printable);
}

void pen_write(struct pen *pen, enum style style, const char *format, ...)
{
    char text[4096];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);

    SCOPED(scoped_free) char *printable = text_printable(text, text_locale_repertoire());
    int room = pen_room(pen);
    int column = pen->column;
    pen->column += (int)text_width(printable);
    if (!room)
        return;
    style = pen->cover ? pen->cover : style;
    attr_set(looks[style].attributes, (short)(COLORS ? style : 0), NULL);
    mvaddnstr(pen->line, column, printable, (int)text_prefix_for_width(printable, room));
}

void pen_write_cell(struct pen *pen, enum style style, const char *text, int width, enum fit fit)
{
    if (width <= 0)
        return;
    SCOPED(scoped_free) char *whole = text_printable(text, text_locale_repertoire());
    const char *mark = text_locale_repertoire() == REPERTOIRE_UNICODE ? "…" : "~";
    SCOPED(scoped_free) char *shown = cell_shorten(whole, width, mark, fit == FIT_END);
    bool to_right = fit == FIT_RIGHT;
    int padding = width - (int)text_width(shown);
    pen_write(pen, style, "%*s%s%*s", to_right ? padding : 0, "", shown, to_right ? 0 : padding,
              "");
}

void pen_write_ledger(struct pen *pen, const Wire__Row *row, int width)
{
    unsigned cells[STATE_COUNT];
    if (!ledger_bar_cells(row, width, cells))
        pen_write_cell(pen, STYLE_PLAIN, "-", width, FIT_LEFT);
    for (unsigned state = 0; state < STATE_COUNT; state++) {
        SCOPED(scoped_free) char *part = memory_zeroed(cells[state] + 1, 1);
        memset(part, ledger_bar_glyphs[state], cells[state]);
        pen_write(pen, STYLE_STATE + state, "%s", part);
    }
}

void pen_fill(struct pen *pen, enum style style)
{
    pen_write(pen, style, "%*s", pen_room(pen), "");
}
