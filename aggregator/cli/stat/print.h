/* The modes that print. */
#pragma once

#include "aggregator/cli/stat/options.h"

/* Stands for a count that is not known. In CSV the cell is empty. */
#define UNKNOWN_COUNT "nan"

/* logbook.c, for -l and -L. It starts as zeros but for `options`. */
struct logbook {
    const struct stat_options *options;
    int descriptor;
    struct counts first; /* owns the names */
    const char **fields;
    unsigned lines; /* since the last header */
    bool in_gap;
};

/* Opens the file, or opens it again after it was moved away. */
bool logbook_open(struct logbook *logbook, struct error *error);
/* The first answer only settles the fields, and brings the header. */
bool logbook_add(struct logbook *logbook, const Wire__Answer *answer, struct error *error);
/* After that, adds a line for a period that has just been lost. */
bool logbook_skip(struct logbook *logbook, const char *reason, struct error *error);
void logbook_clear(struct logbook *logbook);

/* batch.c. The output of -1 and of -f help. */

/* Fails if the answer has a gap, since this layout cannot show one. */
bool batch_print(const struct stat_options *options, const Wire__Answer *answer,
                 struct error *error);
