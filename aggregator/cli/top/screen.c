/* Shares the lines of the screen out among its parts. */
#include "aggregator/cli/top/draw.h"

#include <curses.h>
#include <sys/param.h>

enum part {
    PART_TITLE,
    PART_HOSTS,
    PART_EXITS,
    PART_SUFFERERS,
    PART_LEDGER,
    PART_PATH,
    PART_COLUMNS,
    PART_STATUS,
    PART_HINTS,
    PART_COUNT
};

/* The height from which each line is shown. */
static const int least_height[PART_COUNT] = {
    [PART_TITLE] = 1,  [PART_COLUMNS] = 2, [PART_STATUS] = 5,
    [PART_PATH] = 7,   [PART_HOSTS] = 10,  [PART_EXITS] = 10,
    [PART_HINTS] = 12, [PART_LEDGER] = 16, [PART_SUFFERERS] = 14,
};

static void draw_parts(struct top *top)
{
    int lines[PART_COUNT];
    int rows_end = LINES;
    for (int part = 0, line = 0; part <= PART_COLUMNS; part++)
        lines[part] = LINES >= least_height[part] ? line++ : -1;
    for (int part = PART_HINTS; part > PART_COLUMNS; part--)
        lines[part] = LINES >= least_height[part] ? --rows_end : -1;
    header_draw_title(top, lines[PART_TITLE]);
    header_draw_summary(top, (int[]){lines[PART_HOSTS], lines[PART_EXITS], lines[PART_SUFFERERS]});
    header_draw_ledger(top, lines[PART_LEDGER]);
    header_draw_path(top, lines[PART_PATH]);
    int room = rows_end - lines[PART_COLUMNS] - 1;
    if (lines[PART_STATUS] >= 0)
        rows_end -= footer_draw_status(top, lines[PART_STATUS], room / 3);
    top->page = MAX(rows_end - lines[PART_COLUMNS] - 1, 1);
    if (top->menu.items)
        menu_draw(&top->menu, MAX(lines[PART_COLUMNS], 0), rows_end);
    else if (lines[PART_COLUMNS] >= 0)
        rows_draw(top, lines[PART_COLUMNS], rows_end);
    footer_draw_hints(top, lines[PART_HINTS]);
}

void screen_draw(struct top *top)
{
    erase();
    if (!pages_draw(top))
        draw_parts(top);
    refresh();
}
