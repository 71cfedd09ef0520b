#include "aggregator/cli/top/top.h"

#include <string.h>
#include <strings.h>

#include "aggregator/analysis/question.h"
#include "aggregator/cli/detail.h"
#include "common/base/text.h"
#include "common/model/message.h"

/* A large table is fetched whole only while the user moves about in it or searches it. */
enum { FIRST_ROWS = 500 };
enum { MESSAGE_SECONDS = 10 };

/* A guest with a UUID is followed from host to host. */
static Wire__Query *page_question(const struct top *top)
{
    Wire__Row *row = top->subject;
    bool is_host = top->shows == SHOWS_HOST;
    Wire__Filter filter = WIRE__FILTER__INIT;
    filter.hosts = &row->host;
    filter.n_hosts = is_host || !row->uuid;
    filter.guests = row->uuid ? &row->uuid : &row->guest;
    filter.n_guests = !is_host;
    Wire__Query scope = QUERY(.filter = &filter);
    period_apply(&top->period, &scope, (Wire__Moment[2]){0});
    return detail_question(is_host, scope);
}

Wire__Query *top_question(const struct top *top)
{
    if (top_shows_detail(top))
        return page_question(top);
    const struct view *view = top_view(top);
    Wire__Query *question = view_question(view, &top->period, FOR_SCREEN);
    if (!view->cursor.was_moved && !view->search && !view->selection->limit)
        question->tables[0]->limit = FIRST_ROWS;
    return question;
}

void top_set_answer(struct top *top, Wire__Query *question, Wire__Answer *answer)
{
    message_free(top->question);
    message_free(top->answer);
    top->question = question;
    top->answer = answer;
    top_arrange(top);
}

static bool is_listed(const struct top *top, const Wire__Row *row)
{
    const struct view *view = top_view(top);
    if (row->parent && view->hides_children && !*view->selection->pin->key)
        return false;
    if (!view->search || (row->uuid && strcasecmp(row->uuid, view->search) == 0))
        return true;
    array_each(slot, top->layout.slots) {
        bool names_row = slot->kind == SLOT_CELL && column_is_text(&slot->column) &&
                         slot->column.need != NEEDS_LEADING_KEY &&
                         strcmp(slot->column.name, "origin") != 0;
        const char *name = names_row ? column_value(&slot->column, row).text : NULL;
        if (name && strcasestr(name, view->search))
            return true;
    }
    return false;
}

void top_list_rows(struct top *top)
{
    array_reset(top->rows);
    if (!top->answer || top_shows_detail(top))
        return;
    const Wire__Table *table = top->answer->tables[0];
    repeated_each(row, table, rows)
        if (is_listed(top, row))
            arrput(top->rows, row);
    cursor_follow(&top_view(top)->cursor, top->question->tables[0], top->rows, top->page);
}

void top_arrange(struct top *top)
{
    if (top->answer && !top_shows_detail(top))
        layout_arrange(&top->layout,
                       (struct listing){top->question->tables[0], top->answer->tables[0],
                                        .choice = &top_view(top)->columns},
                       top_view(top)->preset, period_is_momentary(&top->period), top->width);
    top_list_rows(top);
}

void top_show(struct top *top, enum shows shows, const Wire__Row *subject)
{
    message_free(top->subject);
    top->subject = subject ? message_copy(subject) : NULL;
    top->shows = shows;
    top->page_scroll = 0;
}

void top_leave_view(struct top *top)
{
    view_clear(top_view(top));
    (void)arrpop(top->views);
}

void top_say(struct top *top, const char *text)
{
    text_replace(&top->message, text);
    top->message_seconds_left = MESSAGE_SECONDS;
}

void top_clear(struct top *top)
{
    top_set_answer(top, NULL, NULL);
    array_each(view, top->views)
        view_clear(view);
    arrfree(top->views);
    arrfree(top->rows);
    layout_clear(&top->layout);
    menu_clear(&top->menu);
    examiner_clear(&top->examiner);
    message_free(top->subject);
    free(top->failure);
    free(top->message);
}
