#include "aggregator/cli/top/screen.h"

#include <curses.h>
#include <sys/param.h>

#include "aggregator/cli/top/footer.h"
#include "aggregator/cli/top/header.h"
#include "aggregator/cli/top/pages.h"
#include "aggregator/cli/top/rows.h"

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

struct places {
    int lines[PART_COUNT];
    int rows_end;
};

static struct places find_places(void)
{
    struct places places = {.rows_end = LINES};
    for (int part = 0, line = 0; part <= PART_COLUMNS; part++)
        places.lines[part] = LINES >= least_height[part] ? line++ : -1;
    for (int part = PART_HINTS; part > PART_COLUMNS; part--)
        places.lines[part] = LINES >= least_height[part] ? --places.rows_end : -1;
    return places;
}

int screen_width(void)
{
    return COLS;
}

static void draw_parts(struct top *top)
{
    struct places places = find_places();
    const int *lines = places.lines;
    header_draw_title(top, lines[PART_TITLE]);
    header_draw_summary(top, (int[]){lines[PART_HOSTS], lines[PART_EXITS], lines[PART_SUFFERERS]});
    header_draw_ledger(top, lines[PART_LEDGER]);
    header_draw_path(top, lines[PART_PATH]);
    int room = places.rows_end - lines[PART_COLUMNS] - 1;
    if (lines[PART_STATUS] >= 0)
        places.rows_end -= footer_draw_status(top, lines[PART_STATUS], room / 3);
    top->page = MAX(places.rows_end - lines[PART_COLUMNS] - 1, 1);
    if (top->menu.items)
        menu_draw(&top->menu, MAX(lines[PART_COLUMNS], 0), places.rows_end);
    else if (lines[PART_COLUMNS] >= 0)
        rows_draw(top, lines[PART_COLUMNS], places.rows_end);
    footer_draw_hints(top, lines[PART_HINTS]);
}

void screen_draw(struct top *top)
{
    erase();
    if (!pages_draw(top))
        draw_parts(top);
    refresh();
}
