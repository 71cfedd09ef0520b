/* Draws the state of top. ncurses must have started. A line below zero is left out. */
#pragma once

#include "aggregator/cli/top/summary.h"
#include "aggregator/cli/top/top.h"

/* screen.c. All of it. */
void screen_draw(struct top *top);

/* header.c. The lines above the table. */
void header_draw_title(const struct top *top, int line);
void header_draw_summary(const struct top *top, const int lines[SUMMARY_LINES]);
void header_draw_ledger(const struct top *top, int line);
void header_draw_path(const struct top *top, int line);
/* "60s", "15m", "2.5h". The caller frees it. */
char *header_span_text(int64_t span_ns);

/* rows.c. The table on the screen: its titles and the rows that fit. */
void rows_draw(struct top *top, int title_line, int end_line);

/* footer.c. The lines below the table. */

/* It ends on that line, and returns how many lines before it, up to `spare`, it took as well. */
int footer_draw_status(const struct top *top, int line, int spare);
void footer_draw_hints(const struct top *top, int line);

/* pages.c. The pages that take the place of the table. */

/* Draws the one that top->shows names. Returns false if that is the table. */
bool pages_draw(struct top *top);
