/* One level of the drill-down: which rows it lists, in what order, and the question that asks for
 * them. It does no I/O. */
#pragma once

#include <stdbool.h>

#include "aggregator/cli/output/column_choice.h"
#include "aggregator/cli/preset.h"
#include "aggregator/cli/top/period.h"
#include "common/model/event.h"
#include "proto/answer.pb-c.h"
#include "proto/query.pb-c.h"

/* cursor.c. The selected row and the scrolling of a list whose rows change places. It starts as
 * zeros. */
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

/* view.c */
struct view {
    Wire__Selection *selection; /* it has a pin; an empty sort is the default */
    Wire__Filter *filter;
    const struct preset *preset; /* or NULL */
    char *path;                  /* "fleet > host > guest", untrusted */
    char *search;                /* only rows with this in a name are listed; NULL for all */
    bool hides_children;
    struct column_choice columns;
    struct cursor cursor;
};

/* A preset takes the place of the selection's event. It may be NULL. */
struct view view_of_options(const Wire__Selection *selection, const Wire__Filter *filter,
                            const struct preset *preset);
/* The view inside one of its rows. Fails if there is nothing further in. */
bool view_enter(const struct view *view, const Wire__Row *row, struct view *inner);
void view_clear(struct view *view);

/* `list` has commas between its names. */
void view_set_grouping(struct view *view, const char *list);
void view_set_event(struct view *view, enum event event);
/* NULL is the view of exits. Rows of hosts, guests and labels stay so. */
void view_set_preset(struct view *view, const struct preset *preset);
void view_set_sort(struct view *view, const char *column, bool reverse);

enum audience { FOR_SCRIPTS, FOR_PRINT, FOR_SCREEN };

/* Its first table has the rows. People may get one more for each of view_sufferings(), with the
 * guests that suffer most. Free it with message_free(). */
Wire__Query *view_question(const struct view *view, const struct period *period,
                           enum audience audience);

bool questions_are_equal(const Wire__Query *one, const Wire__Query *other);

enum { MOST_SUFFERINGS = 2 };
/* Returns how many there are. */
size_t view_sufferings(const struct view *view,
                       const struct suffering *sufferings[MOST_SUFFERINGS]);

/* Whether its rows are hosts. */
bool selection_lists_hosts(const Wire__Selection *selection);
/* Whether its rows divide a vCPU's events, as reasons do. */
bool selection_lists_keys(const Wire__Selection *selection);
/* Whether the preset's overview takes the place of its figures. */
bool selection_has_overview(const Wire__Selection *selection, const struct preset *preset);
