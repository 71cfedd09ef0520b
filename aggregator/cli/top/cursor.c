/* The selected row and the scrolling of a list whose rows change places. It starts as zeros. */
#include "aggregator/cli/top/view.h"

#include <string.h>
#include <sys/param.h>

#include "aggregator/query/column.h"
#include "common/model/message.h"

static bool same_text(const char *left, const char *right)
{
    return left && right ? strcmp(left, right) == 0 : left == right;
}

static bool same_value(const struct column *column, const Wire__Row *left, const Wire__Row *right)
{
    struct value one = column_value(column, left);
    struct value other = column_value(column, right);
    return one.kind == other.kind && one.integer == other.integer &&
           same_text(one.text, other.text);
}

static bool same_incarnation(const Wire__Row *left, const Wire__Row *right)
{
    return same_text(left->host, right->host) && left->has_incarnation == right->has_incarnation &&
           (!left->has_incarnation || left->incarnation == right->incarnation);
}

/* A guest that restarts or migrates keeps its UUID. */
static bool stand_for_the_same(const Wire__Selection *selection, const Wire__Row *left,
                               const Wire__Row *right)
{
    static const char *const names[] = {"key", "vcpu", "class", "cpu", "peer_pid"};
    bool same = same_incarnation(left, right) || (left->uuid && same_text(left->uuid, right->uuid));
    for (size_t index = 0; same && index < LENGTH(names); index++)
        same = same_value(column_named(names[index]), left, right);
    for (size_t index = 0; same && index < selection->n_by; index++) {
        struct column label = column_of_label(selection->by[index]);
        same = same_value(&label, left, right);
    }
    return same;
}

static void select_place(struct cursor *cursor, Wire__Row **rows, size_t place)
{
    if (!arrlenu(rows))
        return;
    cursor->place = MIN(place, arrlenu(rows) - 1);
    message_free(cursor->row);
    cursor->row = message_copy(rows[cursor->place]);
}

void cursor_follow(struct cursor *cursor, const Wire__Selection *selection, Wire__Row **rows,
                   size_t page)
{
    size_t place = cursor->place;
    for (size_t index = 0; cursor->row && index < arrlenu(rows); index++) {
        if (!stand_for_the_same(selection, cursor->row, rows[index]))
            continue;
        place = index;
        if (same_incarnation(cursor->row, rows[index]))
            break;
    }
    if (!cursor->was_moved && place >= page)
        place = 0;
    select_place(cursor, rows, cursor->seeks_end ? SIZE_MAX : place);
    cursor->seeks_end = false;
}

void cursor_move(struct cursor *cursor, Wire__Row **rows, ptrdiff_t distance)
{
    cursor->was_moved = true;
    cursor->seeks_end = false;
    select_place(cursor, rows, MAX((ptrdiff_t)cursor->place + distance, 0));
}

void cursor_scroll(struct cursor *cursor, Wire__Row **rows, size_t page)
{
    size_t first = MIN(cursor->first_shown, cursor->place);
    if (page && cursor->place >= first + page)
        first = cursor->place + 1 - page;
    cursor->first_shown = MIN(first, arrlenu(rows) - MIN(page, arrlenu(rows)));
}

void cursor_clear(struct cursor *cursor)
{
    message_free(cursor->row);
    *cursor = (struct cursor){0};
}
