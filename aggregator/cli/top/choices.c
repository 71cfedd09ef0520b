/* The menus of groupings, events and columns. */
#include "aggregator/cli/top/top.h"

#include <string.h>
#include <strings.h>

#include "aggregator/cli/report.h"
#include "aggregator/query/label.h"

static const struct grouping {
    const char *name;
    const char *help;
} groupings[] = {
    {"guest", "each guest"},
    {"host", "each host, silent ones too"},
    {"key", "the exit reason, port, address or name"},
    {"class", "the kind of exit, whatever the vendor"},
    {"vcpu", "each vCPU"},
    {"cpu", "the host CPU"},
    {"guest,key", "each guest's reasons"},
};

static void choose_grouping(void *context, const char *list)
{
    struct top *top = context;
    struct view *view = top_view(top);
    view_set_grouping(view, strcasecmp(list, "reason") == 0 ? "key" : list);
    const struct column *sort = column_named(view->selection->sort);
    if (!sort || !column_is_figure(sort))
        view_set_sort(view, "", false);
}

static void list_groupings(struct menu *menu, const struct top *top)
{
    const Wire__Selection *selection = top_view(top)->selection;
    const char *current = selection->n_by == 1 ? selection->by[0] : "";
    for (const struct grouping *item = groupings; item < groupings + LENGTH(groupings); item++)
        menu_add(menu, item->name, item->help, strcmp(item->name, current) == 0);
    for (size_t index = 0; label_automatic(index); index++)
        menu_add(menu, label_automatic(index), "a fact of the host",
                 strcmp(label_automatic(index), current) == 0);
}

/* A key or a class belongs to its event, so the views inside one are left first. */
static void choose_event(void *context, const char *name)
{
    struct top *top = context;
    uint32_t event;
    if (!option_event(name, &event, &(struct error){0})) {
        top_say(top, "There is no such event.");
        return;
    }
    while (*top_view(top)->selection->pin->key || *top_view(top)->selection->pin->row_class)
        top_leave_view(top);
    view_set_event(top_view(top), event);
}

static void list_events(struct menu *menu, const struct top *top)
{
    for (size_t event = 0; event < EVENT_COUNT; event++)
        menu_add(menu, event_kinds[event].name, event_kinds[event].help,
                 event == top_view(top)->selection->event);
}

/* A cursor that the user has not placed goes to the new first row. */
void choices_sort(void *top, const char *column)
{
    struct view *view = top_view(top);
    view_set_sort(view, column, false);
    if (!view->cursor.was_moved)
        cursor_clear(&view->cursor);
}

static bool is_on_screen(const struct top *top, const struct column *column)
{
    array_each(slot, top->layout.slots)
        if (slot->column.name == column->name && slot->width)
            return true;
    return false;
}

/* Those on the screen come first. */
static void list_sort_columns(struct menu *menu, const struct top *top)
{
    for (int is_shown = true; is_shown >= 0; is_shown--)
        for (const struct column *column = column_table; column->name; column++)
            if (is_on_screen(top, column) == is_shown)
                menu_add(menu, column->name, column->help,
                         top->question && layout_sorts_by(top->question->tables[0], column));
}

static void list_columns(struct menu *menu, const struct top *top)
{
    list_sort_columns(menu, top);
    array_each(item, menu->items)
        item->mark = is_on_screen(top, column_named(item->name)) ? "[x] " : "[ ] ";
    menu->place = 0;
}

static void choose_column(void *context, const char *name)
{
    struct top *top = context;
    const struct column *column = column_typed(name, &(struct error){0});
    if (!column)
        top_say(top, "There is no such column.");
    else if (report_groups_by(top_view(top)->selection, column->name) ||
             (top->question && layout_sorts_by(top->question->tables[0], column)))
        top_say(top, "A column that groups or sorts the rows always stays.");
    else
        column_choice_set(&top_view(top)->columns, column->name, !is_on_screen(top, column));
}

void choices_open(struct top *top, enum choice choice)
{
    static const struct {
        struct menu menu;
        void (*list)(struct menu *menu, const struct top *top);
    } menus[] = {
        [CHOICE_GROUPING] = {{"Group by (or type a label)", .choose = choose_grouping},
                             list_groupings},
        [CHOICE_EVENT] = {{"Event", .choose = choose_event}, list_events},
        [CHOICE_SORT] = {{"Sort by", .choose = choices_sort}, list_sort_columns},
        [CHOICE_COLUMN] = {{"Show or hide a column", .choose = choose_column}, list_columns},
    };
    top->menu = menus[choice].menu;
    menus[choice].list(&top->menu, top);
}
