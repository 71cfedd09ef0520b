#include "aggregator/cli/screen/menu.h"

#include <curses.h>
#include <string.h>
#include <strings.h>
#include <sys/param.h>

#include "aggregator/cli/screen/pen.h"
#include "aggregator/cli/screen/terminal.h"
#include "common/base/memory.h"
#include "common/base/text.h"

enum { LONGEST_LINE = 256, NAME_WIDTH = 24 };

bool menu_edit_line(char **line, int key)
{
    size_t length = *line ? strlen(*line) : 0;
    if (key == KEY_BACKSPACE || key == CONTROL_U) {
        /* The bytes that continue a UTF-8 character go with it. */
        while (length && ((*line)[--length] & 0xc0) == 0x80)
            continue;
        if (length && key != CONTROL_U) {
            (*line)[length] = '\0';
        } else {
            free(*line);
            *line = NULL;
        }
        return true;
    }
    if (key < ' ' || key > UINT8_MAX)
        return false;
    if (length < LONGEST_LINE)
        text_append(line, "%c", key);
    return true;
}

void menu_add(struct menu *menu, const char *name, const char *help, bool is_current)
{
    if (is_current)
        menu->place = arrlenu(menu->items);
    arrput(menu->items, ((struct menu_item){name, help, NULL}));
}

/* A name that was typed in full comes first. */
static struct menu_item *find_matches(const struct menu *menu)
{
    struct menu_item *matches = NULL;
    array_each(item, menu->items) {
        size_t place = menu->typed && !strcasecmp(item->name, menu->typed) ? 0 : arrlenu(matches);
        if (!menu->typed || strcasestr(item->name, menu->typed))
            arrins(matches, place, *item);
    }
    return matches;
}

bool menu_press(struct menu *menu, void *context, int key)
{
    SCOPED(scoped_array) struct menu_item *matches = find_matches(menu);
    if (key == '\n')
        menu->choose(context, matches ? matches[menu->place].name : menu->typed);
    if (key == '\n' || key == ESCAPE_KEY)
        menu_clear(menu);
    else if (key == KEY_UP && menu->place)
        menu->place--;
    else if (key == KEY_DOWN && menu->place + 1 < arrlenu(matches))
        menu->place++;
    else if (menu_edit_line(&menu->typed, key))
        menu->place = 0;
    return key == '\n';
}

void menu_draw(const struct menu *menu, int first_line, int end_line)
{
    struct pen pen = pen_on_line(first_line);
    pen_write(&pen, STYLE_TITLE, " %s: %s_", menu->title, menu->typed ? menu->typed : "");
    pen_fill(&pen, STYLE_TITLE);

    SCOPED(scoped_array) struct menu_item *matches = find_matches(menu);
    size_t page = MAX(end_line - first_line - 1, 1);
    size_t first = menu->place - MIN(menu->place, page - 1);
    for (size_t place = first; place < MIN(first + page, arrlenu(matches)); place++) {
        pen = pen_on_line(first_line + 1 + (int)(place - first));
        pen.cover = place == menu->place ? STYLE_SELECTED : STYLE_PLAIN;
        pen_write(&pen, STYLE_STRONG, "%s %s%-*s", pen.cover ? ">" : " ", matches[place].mark ?: "",
                  NAME_WIDTH, matches[place].name);
        pen_write(&pen, STYLE_PLAIN, "%s", matches[place].help);
        pen_fill(&pen, STYLE_PLAIN);
    }
}

void menu_clear(struct menu *menu)
{
    arrfree(menu->items);
    free(menu->typed);
    *menu = (struct menu){0};
}
