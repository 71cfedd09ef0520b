/* The fleet's totals in words, for the top of the screen and of the printed table. */
#pragma once

#include <stdbool.h>

#include "proto/answer.pb-c.h"

/* Reads "`before` `figure` `after`". */
struct phrase {
    const char *before;
    char *figure;
    const char *after;
    bool is_worrying;
};

enum { SUMMARY_LINES = 2 };

struct summary {
    struct phrase *lines[SUMMARY_LINES]; /* growable arrays */
};

/* A momentary summary is of the latest interval; any other, of the window. */
struct summary summary_of(const Wire__Answer *answer, bool is_momentary);
void summary_clear(struct summary *summary);

/* "REPLAYED DATA", "GENERATED DATA", both, or NULL if all of it is real. */
const char *summary_origin(const Wire__Answer *answer);
