/* Prose for people, broken into lines that fit. Every text may be untrusted. */
#pragma once

#include <stdio.h>

#include "common/base/error.h"
#include "common/base/text.h"

/* The columns that standard output has: $COLUMNS, or the terminal's, or SIZE_MAX. */
size_t paragraph_room(void);

/* A growable array of at least one printable line, for text_free_all(). It breaks at spaces, and
 * inside a word only if that fills a line by itself. Lines after the first are indented. */
char **paragraph_lines(const char *text, size_t width, size_t indent);

void paragraph_print(FILE *out, size_t indent, const char *format, ...) PRINTF_LIKE(3);
