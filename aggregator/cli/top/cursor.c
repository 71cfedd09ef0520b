#include "aggregator/cli/top/cursor.h"

#include <string.h>
#include <sys/param.h>

#include "aggregator/query/column.h"
#include "common/model/message.h"

static bool same_text(const char *left, const char *right)
{
    return left && right ? strcmp(left, right) == 0 : left == right;
}

static bool stand_for_the_same(const Wire__Selection *selection, const Wire__Row *left,
                               const Wire__Row *right)
{
    bool same = left->incarnation == right->incarnation && left->has_vcpu == right->has_vcpu &&
                left->vcpu == right->vcpu && left->has_cpu == right->has_cpu &&
                left->cpu == right->cpu && left->peer_pid == right->peer_pid &&
                same_text(left->host, right->host) && same_text(left->key, right->key) &&
                same_text(left->row_class, right->row_class);
    for (size_t index = 0; same && index < selection->n_by; index++) {
        struct column label = column_of_label(selection->by[index]);
        same = same_text(column_value(&label, left).text, column_value(&label, right).text);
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
    for (size_t index = 0; cursor->row && index < arrlenu(rows); index++)
        if (stand_for_the_same(selection, cursor->row, rows[index]))
            place = index;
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
