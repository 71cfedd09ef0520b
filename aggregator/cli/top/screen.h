/* Draws the state of top. ncurses must have started. */
#pragma once

#include "aggregator/cli/top/top.h"

void screen_draw(struct top *top);
int screen_width(void);

/* The parts, each in a file of its own. A part on a line below zero is left out. */

void header_draw_title(const struct top *top, int line);
void header_draw_summary(const struct top *top, int first_line, int second_line);
void header_draw_ledger(const struct top *top, int line);
void header_draw_path(const struct top *top, int line);
/* "60s", "15m", "2.5h". The caller frees it. */
char *header_span_text(int64_t span_ns);

void rows_draw(struct top *top, int title_line, int end_line);

/* It ends on that line, and returns how many lines before it, up to `spare`, it took as well. */
int footer_draw_status(const struct top *top, int line, int spare);
void footer_draw_hints(const struct top *top, int line);

void help_draw(struct top *top);
void findings_page_draw(struct top *top);
