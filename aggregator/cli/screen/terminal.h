/* The terminal: ncurses on a libuv loop. It passes on keys and changes of size, and is left as
 * it was found on every way out, Ctrl-Z included. Keys come from the terminal itself, so
 * standard input is free for a pipe.
 *
 * Opening fails on a terminal type that is unknown. A signal, or a terminal that has gone, asks
 * the owner to quit. */
#pragma once

#include <uv.h>

#include "common/base/error.h"

enum { CONTROL_L = 12, CONTROL_U = 21, ESCAPE_KEY = 27 };

struct terminal;

/* A callback may close the terminal. */
struct terminal_events {
    /* A byte, or one of ncurses' KEY_ codes. Enter is always '\n', and Backspace KEY_BACKSPACE. */
    void (*key)(void *context, int key);
    void (*repaint)(void *context); /* it was resized, or has come back from Ctrl-Z */
    void (*quit)(void *context);    /* a signal asks for it, or the terminal has gone */
};

/* Whether standard output is a terminal that can show a full screen. */
bool terminal_is_present(void);

struct terminal *terminal_open(uv_loop_t *loop, const struct terminal_events *events, void *context,
                               struct error *error);
/* Run the loop afterwards, to free it. */
void terminal_close(struct terminal *terminal);
