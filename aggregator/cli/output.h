/* Prints answers to standard output, and their notices to standard error. */
#pragma once

#include "aggregator/cli/query_options.h"
#include "aggregator/query/column.h"

/* A table of an answer, with the columns to show. */
struct listing {
    const Wire__Selection *selection;
    const Wire__Table *table;
    /* Columns and labels, with commas between. The columns that the selection groups by come
     * first without being named, and `origin` last where a row has one. A name that ends in "?"
     * is left out of a text table if it is null in every row. */
    const char *columns;
    bool with_total; /* a text table ends with a row of totals */
};

/* The whole of a one-table answer: its window, rows, gaps and notices. */
void output_answer(const Wire__Answer *answer, const struct listing *listing, enum format format);
