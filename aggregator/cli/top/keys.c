/* What the keys do. One table drives dispatch, the help and the hints on the last line. */
#include "aggregator/cli/top/top.h"

#include <curses.h>

#include "aggregator/cli/screen/pager.h"
#include "aggregator/cli/screen/terminal.h"
#include "common/base/text.h"
#include "common/model/message.h"

static enum reaction move_rows(struct top *top, int distance)
{
    cursor_move(&top_view(top)->cursor, top->rows, distance);
    return REACTION_REDRAW;
}

static enum reaction move_pages(struct top *top, int direction)
{
    return move_rows(top, direction * (int)top->page);
}

static enum reaction move_to_end(struct top *top, int direction)
{
    move_rows(top, direction * (int)arrlen(top->rows));
    top_view(top)->cursor.seeks_end =
        direction > 0 && top->answer &&
        top->answer->tables[0]->n_rows < top->answer->tables[0]->row_count;
    return REACTION_REDRAW;
}

static enum reaction enter(struct top *top, int unused)
{
    (void)unused;
    struct view inner;
    if (!arrlen(top->rows))
        return REACTION_REDRAW;
    if (!view_enter(top_view(top), top->rows[top_view(top)->cursor.place], &inner)) {
        top_say(top, "There is nothing further inside this row.");
        return REACTION_REDRAW;
    }
    top_view(top)->cursor.was_moved = true;
    arrput(top->views, inner);
    return REACTION_ASK;
}

static void end_search(struct top *top)
{
    text_replace(&top_view(top)->search, NULL);
    top->is_searching = false;
    top_list_rows(top);
}

static enum reaction go_back(struct top *top, int unused)
{
    (void)unused;
    if (top_view(top)->search) {
        end_search(top);
    } else if (arrlen(top->views) > 1) {
        top_leave_view(top);
        return REACTION_ASK;
    }
    return REACTION_REDRAW;
}

static bool is_inside_event(const Wire__Pin *pin)
{
    return *pin->key || *pin->row_class || pin->n_vcpus;
}

/* It holds for the outer levels too. */
static enum reaction change_view(struct top *top, int direction)
{
    const struct preset *preset = preset_next_view(top_view(top)->preset, direction);
    while (is_inside_event(top_view(top)->selection->pin))
        top_leave_view(top);
    array_each(view, top->views)
        view_set_preset(view, preset);
    return REACTION_ASK;
}

static enum reaction search(struct top *top, int unused)
{
    (void)unused;
    top->is_searching = true;
    return REACTION_REDRAW;
}

static enum reaction open_menu(struct top *top, int choice)
{
    choices_open(top, choice);
    return REACTION_REDRAW;
}

static enum reaction sort_by_neighbour(struct top *top, int direction)
{
    SCOPED(scoped_array) const char **names = NULL;
    ptrdiff_t sorted = 0;
    if (!top->answer)
        return REACTION_REDRAW;
    array_each(slot, top->layout.slots) {
        if (slot->kind != SLOT_CELL || !slot->width)
            continue;
        if (layout_sorts_by(top->question->tables[0], &slot->column))
            sorted = arrlen(names);
        arrput(names, slot->column.name);
    }
    if (!names)
        return REACTION_REDRAW;
    choices_sort(top, names[(sorted + direction + arrlen(names)) % arrlen(names)]);
    return REACTION_ASK;
}

static enum reaction reverse(struct top *top, int unused)
{
    (void)unused;
    top_view(top)->selection->reverse ^= true;
    return REACTION_ASK;
}

static enum reaction toggle_children(struct top *top, int unused)
{
    (void)unused;
    top_view(top)->hides_children ^= true;
    top_list_rows(top);
    return REACTION_REDRAW;
}

static enum reaction return_to_present(struct top *top, int unused)
{
    (void)unused;
    period_return(&top->period);
    return REACTION_ASK;
}

/* The answer at hand stays, and stands for the window that has just been fixed. */
static enum reaction toggle_pause(struct top *top, int unused)
{
    (void)unused;
    if (top->period.has_ended) {
        top_say(top, "A recording stands still. Left and Right step through it.");
        return REACTION_REDRAW;
    }
    if (!period_is_live(&top->period)) {
        period_resume(&top->period);
        return REACTION_ASK;
    }
    if (!top->answer)
        return REACTION_REDRAW;
    const Wire__Table *table = top->answer->tables[0];
    period_pause(&top->period,
                 table->has_series_end_ns ? table->series_end_ns : top->answer->end_ns);
    message_free(top->question);
    top->question = top_question(top);
    return REACTION_REDRAW;
}

static enum reaction step(struct top *top, int direction)
{
    period_step(&top->period, direction);
    return REACTION_ASK;
}

static enum reaction leap(struct top *top, int direction)
{
    period_leap(&top->period, direction);
    return REACTION_ASK;
}

static enum reaction zoom(struct top *top, int direction)
{
    period_zoom(&top->period, direction);
    return REACTION_ASK;
}

static enum reaction start_probes(struct top *top, int unused)
{
    (void)unused;
    probes_start(top);
    return REACTION_REDRAW;
}

static enum reaction show_help(struct top *top, int unused)
{
    (void)unused;
    top_show(top, SHOWS_HELP, NULL);
    return REACTION_REDRAW;
}

/* A row that names no host, guest or label stands for whatever the view is inside of. */
static enum reaction show_findings(struct top *top, int unused)
{
    (void)unused;
    const struct view *view = top_view(top);
    const Wire__Pin *pin = view->selection->pin;
    Wire__Row row = arrlen(top->rows) ? *top->rows[view->cursor.place] : (Wire__Row)WIRE__ROW__INIT;
    row.host = row.host ?: *pin->host ? pin->host : NULL;
    row.incarnation = row.incarnation ?: pin->incarnation;
    row.has_incarnation = row.incarnation != 0;
    top_show(top, SHOWS_FINDINGS, &row);
    return REACTION_REDRAW;
}

/* The selected row if it names a host, or else the nearest such row that the view is inside of. */
static const Wire__Row *find_subject(const struct top *top)
{
    for (ptrdiff_t depth = arrlen(top->views) - (arrlen(top->rows) ? 1 : 2); depth >= 0; depth--) {
        const Wire__Row *row = top->views[depth].cursor.row;
        if (row && row->host)
            return row;
    }
    return NULL;
}

static enum reaction show_detail(struct top *top, int shows)
{
    const Wire__Row *row = find_subject(top);
    if (!row) {
        top_say(top, "Select a guest or a host first. g groups the rows by them.");
        return REACTION_REDRAW;
    }
    top_show(top, row->guest ? shows : SHOWS_HOST, row);
    return REACTION_ASK;
}

static enum reaction press_in_page(struct top *top, int key)
{
    if (pager_press(&top->page_scroll, key))
        return REACTION_REDRAW;
    bool had_own_question = top_shows_detail(top);
    top_show(top, SHOWS_TABLE, NULL);
    return had_own_question ? REACTION_ASK : REACTION_REDRAW;
}

static enum reaction repaint(struct top *top, int unused)
{
    (void)top, (void)unused;
    clearok(curscr, true);
    return REACTION_REDRAW;
}

static enum reaction quit(struct top *top, int unused)
{
    (void)top, (void)unused;
    return REACTION_QUIT;
}

const struct binding bindings[] = {
    {{'?', 'h', KEY_F(1)}, 0, show_help, "?", "show this help", "help"},
    {{'q'}, 0, quit, "q", "quit", "quit"},
    {{'\t'}, 1, change_view, "Tab", "the next view: exits, cpu, disk, net, memory", "view"},
    {{KEY_BTAB}, -1, change_view, "Shift-Tab", "the view before", NULL},
    {{'\n'}, 0, enter, "Enter", "go into the row: fleet, host, guest, vCPU, reason", "in"},
    {{ESCAPE_KEY, KEY_BACKSPACE}, 0, go_back, "Esc", "clear the filter, or go back out", "out"},
    {{'w', '!'}, 0, show_findings, "w", "why: open the row's findings", "why"},
    {{'i'},
     SHOWS_GUEST,
     show_detail,
     "i",
     "info: open the page of the row's guest or host",
     "info"},
    {{'I'}, SHOWS_HOST, show_detail, "I", "open the page of the guest's host", NULL},
    {{KEY_UP, 'k'}, -1, move_rows, "Up", "select a row (also k and j)", NULL},
    {{KEY_DOWN, 'j'}, 1, move_rows, "Down", NULL, NULL},
    {{KEY_PPAGE}, -1, move_pages, "PgUp", "move by a page, or to either end", NULL},
    {{KEY_NPAGE}, 1, move_pages, "PgDn", NULL, NULL},
    {{KEY_HOME}, -1, move_to_end, "Home", NULL, NULL},
    {{KEY_END}, 1, move_to_end, "End", NULL, NULL},
    {{'g'}, CHOICE_GROUPING, open_menu, "g", "group by guest, host, reason or a label", "group"},
    {{'e'}, CHOICE_EVENT, open_menu, "e", "choose the event: exits, ports, vCPU time...", "event"},
    {{'s'}, CHOICE_SORT, open_menu, "s", "sort by any column", "sort"},
    {{'c'}, CHOICE_COLUMN, open_menu, "c", "show or hide a column", "columns"},
    {{'<', ','}, -1, sort_by_neighbour, "<", "sort by the column to the left or right", NULL},
    {{'>', '.'}, 1, sort_by_neighbour, ">", NULL, NULL},
    {{'r'}, 0, reverse, "r", "reverse the order", NULL},
    {{'/', 'f'}, 0, search, "/", "filter rows by a part of their names", "filter"},
    {{'x'}, 0, toggle_children, "x", "hide or show child rows such as kvm_exit(HLT)", NULL},
    {{'p', ' '}, 0, toggle_pause, "p", "pause, or go on", "pause"},
    {{KEY_LEFT}, -1, step, "Left", "step back or forward in time", "step"},
    {{KEY_RIGHT}, 1, step, "Right", NULL, NULL},
    {{'['}, -1, leap, "[", "the same, by a whole window", NULL},
    {{']'}, 1, leap, "]", NULL, NULL},
    {{'+', '='}, -1, zoom, "+", "zoom in to a shorter window, or out to a longer one", "zoom"},
    {{'-'}, 1, zoom, "-", NULL, NULL},
    {{'n'}, 0, return_to_present, "n", "return to now, or to the whole recording", "now"},
    {{'t'}, 0, start_probes, "t", "start the view's probes on the hosts where they are off", NULL},
    {{CONTROL_L}, 0, repaint, "Ctrl-L", "repaint the screen", NULL},
    {{0}, 0, NULL, NULL, NULL, NULL},
};

bool binding_moves_in_time(const struct binding *binding)
{
    return binding->act == step || binding->act == zoom || binding->act == return_to_present;
}

char *binding_label(const struct binding *binding)
{
    char *label = text_copy(binding->label);
    for (binding++; binding->act && !binding->help; binding++)
        text_append(&label, " %s", binding->label);
    return label;
}

/* Returns false for a key that keeps its usual meaning, as the arrows do. */
static bool press_in_search(struct top *top, int key)
{
    if (key == ESCAPE_KEY)
        end_search(top);
    else if (key == '\n')
        top->is_searching = false;
    else if (menu_edit_line(&top_view(top)->search, key))
        top_list_rows(top);
    else
        return false;
    return true;
}

enum reaction keys_press(struct top *top, int key)
{
    top_say(top, NULL);
    if (top->menu.items)
        return menu_press(&top->menu, top, key) ? REACTION_ASK : REACTION_REDRAW;
    if (top->shows != SHOWS_TABLE)
        return press_in_page(top, key);
    if (top->is_searching && press_in_search(top, key))
        return REACTION_REDRAW;
    for (const struct binding *binding = bindings; key && binding->act; binding++)
        for (size_t index = 0; index < LENGTH(binding->keys); index++)
            if (binding->keys[index] == key)
                return binding->act(top, binding->argument);
    return REACTION_REDRAW;
}
