/* What the keys do. One table drives dispatch, the help and the hints on the last line. */
#pragma once

#include "aggregator/cli/top/top.h"

enum reaction {
    REACTION_REDRAW,
    REACTION_ASK, /* the answer at hand does not fit the screen any more */
    REACTION_QUIT,
};

struct binding {
    int keys[3];
    int argument;
    enum reaction (*act)(struct top *top, int argument);
    const char *label;
    const char *help; /* NULL if the row above explains this one too */
    const char *hint; /* for the last line, or NULL */
};

/* Ends with a row of zeros. */
extern const struct binding bindings[];

bool binding_moves_in_time(const struct binding *binding);
/* With the labels of the rows that share its help. The caller frees it. */
char *binding_label(const struct binding *binding);

enum reaction keys_press(struct top *top, int key);
