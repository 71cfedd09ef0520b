/* One level of the drill-down: which rows it lists, in what order, and the question that asks for
 * them. It does no I/O. */
#pragma once

#include "aggregator/cli/output/column_choice.h"
#include "aggregator/cli/preset.h"
#include "aggregator/cli/top/cursor.h"
#include "aggregator/cli/top/period.h"
#include "common/model/event.h"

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
