/* The state of the screen. session.c keeps it fed, keys.c changes it and screen.c draws it. */
#pragma once

#include "aggregator/cli/preset.h"
#include "aggregator/cli/query_options.h"
#include "aggregator/cli/screen/menu.h"
#include "aggregator/cli/top/examiner.h"
#include "aggregator/cli/top/layout.h"
#include "aggregator/cli/top/view.h"
#include "common/base/memory.h"

enum shows { SHOWS_TABLE, SHOWS_HELP, SHOWS_FINDINGS, SHOWS_GUEST, SHOWS_HOST };

struct top {
    uv_loop_t loop;
    const struct source_options *source_options;
    struct source *source;
    struct probing **probings; /* the traces that were started from here */
    struct view *views;        /* from the fleet inwards; the last is on the screen */
    struct period period;
    struct examiner examiner;

    /* Both are NULL from a change of the view until its answer has come. */
    Wire__Query *question;
    Wire__Answer *answer;
    Wire__Row **rows; /* those of the answer that are listed */
    struct layout layout;
    int width;   /* of the screen */
    size_t page; /* how many rows it last had room for */

    char *failure;    /* why the latest question got no answer, or NULL */
    int64_t stale_ns; /* if set, the view should be live, but has had no news for this long */

    struct menu menu;
    bool is_searching;
    enum shows shows;
    Wire__Row *subject; /* of the page, if it has one */
    size_t page_scroll;
    char *message; /* a reply to the last key */
    unsigned message_seconds_left;
};

static inline struct view *top_view(const struct top *top)
{
    return &arrlast(top->views);
}

/* These pages have a question of their own, which takes the place of the view's. */
static inline bool top_shows_detail(const struct top *top)
{
    return top->shows == SHOWS_GUEST || top->shows == SHOWS_HOST;
}

/* The question that the screen calls for now. Free it with message_free(). */
Wire__Query *top_question(const struct top *top);
/* Takes both messages, which may be NULL. */
void top_set_answer(struct top *top, Wire__Query *question, Wire__Answer *answer);
/* Call the first when the size of the screen has changed, and the second when the search has. */
void top_arrange(struct top *top);
void top_list_rows(struct top *top);
/* Copies the subject, which may be NULL. */
void top_show(struct top *top, enum shows shows, const Wire__Row *subject);
/* The view must not be the outermost. */
void top_leave_view(struct top *top);
void top_say(struct top *top, const char *text);
void top_clear(struct top *top);

/* choices.c. The menus of groupings, events and columns. */
enum choice { CHOICE_GROUPING, CHOICE_EVENT, CHOICE_SORT, CHOICE_COLUMN };

void choices_open(struct top *top, enum choice choice);
void choices_sort(void *top, const char *column);

/* probes.c. A view whose probes are off. */

/* Says so, or is NULL if the probes are on wherever the view looks. The caller frees it. */
char *probes_notice(const struct top *top);
/* Asks the aggregator to turn them on for a while, and says how that went. */
void probes_start(struct top *top);
/* Turns off what is still on. Run the loop afterwards, to free it all. */
void probes_stop(struct top *top);

/* session.c. The full screen, from its first question until the user quits. */

/* Fails if the first question does. After that, a failure is shown and tried again. */
bool session_run(const struct query_options *options, const struct preset *preset, char **argv,
                 struct error *error);

/* keys.c. What the keys do. One table drives dispatch, the help and the hints on the last line. */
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
