/* What all pages of HTML share. A page has no script and loads nothing, and its policy forbids
 * both. Every text may be untrusted. */
#pragma once

#include <stdio.h>

#include "aggregator/cli/output/sheet.h"
#include "common/base/error.h"
#include "common/base/text.h"

/* `tag` may have attributes. It takes the text over. */
void html_put(const char *tag, char *text);
#define html_print(tag, ...) html_put(tag, text_format(__VA_ARGS__))
#define HTML_NOTE "p class=\"note\""
#define HTML_WARNING "p class=\"warning\""
/* It ends with a note of the rows that are left out. */
void html_print_sheet(struct sheet *sheet);
void html_print_left_out(size_t count);

/* Up to and with the heading. */
void html_print_head(const char *title);

/* Takes what is written for a terminal, to show it as it is. */
struct html_lines {
    FILE *file;
    char *text;
    size_t size;
};

FILE *html_lines_open(struct html_lines *lines);
/* Closes it. It prints nothing if nothing was written. The heading may be NULL. */
void html_lines_print(struct html_lines *lines, const char *heading);
