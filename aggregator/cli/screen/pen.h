/* The one way that text reaches the screen: made printable, and cut off at the pen's edge. */
#pragma once

#include "aggregator/query/column.h"
#include "common/base/error.h"
#include "common/model/state.h"

enum style {
    STYLE_PLAIN,
    STYLE_STRONG,
    STYLE_FAINT,
    STYLE_ACCENT,
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_ALARM,
    STYLE_BADGE,
    STYLE_TITLE,
    STYLE_SELECTED,
    STYLE_STATE, /* plus an `enum state` */
    STYLE_COUNT = STYLE_STATE + STATE_COUNT
};

/* A text that is too long loses its middle or, if its end matters most, its beginning. */
enum fit { FIT_LEFT, FIT_RIGHT, FIT_END };

struct pen {
    int line;
    int column;
    int edge;         /* the first column that it may not write in */
    enum style cover; /* unless plain, it takes the place of every other style */
};

/* Call it once, after ncurses has started. It obeys NO_COLOR. */
void pen_prepare_colours(void);

struct pen pen_on_line(int line);
int pen_room(const struct pen *pen);
void pen_write(struct pen *pen, enum style style, const char *format, ...) PRINTF_LIKE(3);
#define pen_write_line(line, ...) pen_write((struct pen[]){pen_on_line(line)}, __VA_ARGS__)
/* Writes exactly `width` columns. */
void pen_write_cell(struct pen *pen, enum style style, const char *text, int width, enum fit fit);
void pen_write_ledger(struct pen *pen, const Wire__Row *row, int width);
/* Writes spaces up to the edge. */
void pen_fill(struct pen *pen, enum style style);

/* The columns that the text takes on the screen. */
int pen_measure(const char *text);
