/* The selected row and the scrolling of a list whose rows change places. It starts as zeros. */
#pragma once

#include <stdbool.h>

#include "proto/answer.pb-c.h"
#include "proto/query.pb-c.h"

struct cursor {
    Wire__Row *row; /* a copy of the selected row, to know it again */
    size_t place;
    size_t first_shown;
    bool was_moved;
    bool seeks_end; /* the last row was asked for while only the first ones were at hand */
};

/* `rows` is a growable array, and `page` the number of them that the screen has room for. */

/* Finds the selected row among new rows. If it has gone, the one in its place is selected. Until
 * the user moves it, the cursor does not leave the first page. */
void cursor_follow(struct cursor *cursor, const Wire__Selection *selection, Wire__Row **rows,
                   size_t page);
void cursor_move(struct cursor *cursor, Wire__Row **rows, ptrdiff_t distance);
/* Sets first_shown so that the selected row is on the screen. */
void cursor_scroll(struct cursor *cursor, Wire__Row **rows, size_t page);
void cursor_clear(struct cursor *cursor);
