/* Prose for people, broken into lines that fit. Every text may be untrusted. */
#pragma once

#include <stdio.h>

#include "common/base/text.h"

/* The columns that standard output has: $COLUMNS, or the terminal's, or SIZE_MAX. */
size_t paragraph_room(void);

/* A growable array of at least one printable line, for text_free_all(). It breaks at spaces, and
 * inside a word only if that fills a line by itself. Lines after the first are indented. */
char **paragraph_lines(const char *text, size_t width, size_t indent);

/* It takes the text over. */
void paragraph_put(FILE *out, size_t indent, char *text);
#define paragraph_print(out, indent, ...) paragraph_put(out, indent, text_format(__VA_ARGS__))
