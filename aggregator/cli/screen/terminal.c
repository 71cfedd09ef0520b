#include "aggregator/cli/screen/terminal.h"

#include <curses.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "aggregator/cli/screen/pen.h"
#include "common/base/memory.h"

enum { ESCAPE_DELAY_MS = 50, DELETE_KEY = 127 };

/* ncurses leaves alone the signals that have a handler when it starts. */
static const int watched_signals[] = {SIGWINCH, SIGTSTP, SIGINT, SIGTERM, SIGHUP, SIGQUIT};

struct terminal {
    const struct terminal_events *events;
    void *context;
    FILE *keyboard;
    SCREEN *screen;
    uv_poll_t poll;
    uv_signal_t signals[LENGTH(watched_signals)];
    unsigned open_handles;
};

bool terminal_is_present(void)
{
    const char *type = getenv("TERM");
    return isatty(STDOUT_FILENO) && type && *type && strcmp(type, "dumb") != 0;
}

/* A sequence that ncurses does not know, such as that of Alt-Left, comes as Escape and the keys
 * that spell it. Returns whether the Escape that was just read opened one, which is then dropped.
 */
static bool skip_sequence(void)
{
    int key = getch();
    if (key != '[' && key != 'O') {
        if (key != ERR)
            ungetch(key);
        return false;
    }
    do
        key = getch();
    while (key >= ' ' && key < '@');
    return true;
}

static int usual_code(int key)
{
    return key == KEY_ENTER ? '\n' : key == DELETE_KEY || key == '\b' ? KEY_BACKSPACE : key;
}

static void on_readable(uv_poll_t *poll, int status, int events)
{
    (void)events;
    struct terminal *terminal = poll->data;
    if (status < 0)
        terminal->events->quit(terminal->context);
    for (int key; terminal->screen && (key = getch()) != ERR;)
        if (key != KEY_RESIZE && !(key == ESCAPE_KEY && skip_sequence()))
            terminal->events->key(terminal->context, usual_code(key));
}

static void on_signal(uv_signal_t *watch, int number)
{
    struct terminal *terminal = watch->data;
    if (number != SIGWINCH && number != SIGTSTP) {
        terminal->events->quit(terminal->context);
        return;
    }
    if (number == SIGTSTP) {
        endwin();
        uv_signal_stop(watch);
        raise(SIGTSTP);
        uv_signal_start(watch, on_signal, SIGTSTP);
        /* ncurses would do this only after it had misread the first arrow. */
        keypad(stdscr, true);
    }
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_row && size.ws_col)
        resizeterm(size.ws_row, size.ws_col);
    clearok(curscr, true);
    terminal->events->repaint(terminal->context);
}

/* Opened afresh, since the loop makes it non-blocking, which the shell must not inherit. */
static FILE *open_keyboard(struct error *error)
{
    bool is_controlling = tcgetpgrp(STDOUT_FILENO) >= 0;
    const char *path = is_controlling ? "/dev/tty" : "/dev/stdout";
    FILE *keyboard = fopen(path, "re");
    if (!keyboard)
        error_set_errno(error, "cannot read keys from %s (--once needs none)", path);
    return keyboard;
}

struct terminal *terminal_open(uv_loop_t *loop, const struct terminal_events *events, void *context,
                               struct error *error)
{
    FILE *keyboard = open_keyboard(error);
    if (!keyboard)
        return NULL;
    struct terminal *terminal = NEW(struct terminal);
    *terminal = (struct terminal){.events = events, .context = context, .keyboard = keyboard};
    terminal->open_handles = 1 + LENGTH(watched_signals);
    uv_poll_init(loop, &terminal->poll, fileno(keyboard));
    terminal->poll.data = terminal;
    for (size_t index = 0; index < LENGTH(watched_signals); index++) {
        uv_signal_init(loop, &terminal->signals[index]);
        terminal->signals[index].data = terminal;
        uv_signal_start(&terminal->signals[index], on_signal, watched_signals[index]);
    }

    terminal->screen = newterm(NULL, stdout, keyboard);
    if (!terminal->screen) {
        error_set(error,
                  "this machine does not know the terminal type '%s'; try TERM=xterm, or "
                  "--once",
                  getenv("TERM"));
        terminal_close(terminal);
        return NULL;
    }
    cbreak();
    noecho();
    keypad(stdscr, true);
    nodelay(stdscr, true);
    set_escdelay(ESCAPE_DELAY_MS);
    curs_set(0);
    pen_prepare_colours();
    uv_poll_start(&terminal->poll, UV_READABLE, on_readable);
    return terminal;
}

static void on_handle_closed(uv_handle_t *handle)
{
    struct terminal *terminal = handle->data;
    if (--terminal->open_handles)
        return;
    fclose(terminal->keyboard);
    free(terminal);
}

void terminal_close(struct terminal *terminal)
{
    if (!terminal)
        return;
    if (terminal->screen) {
        endwin();
        delscreen(terminal->screen);
        terminal->screen = NULL;
    }
    uv_close((uv_handle_t *)&terminal->poll, on_handle_closed);
    for (size_t index = 0; index < LENGTH(watched_signals); index++)
        uv_close((uv_handle_t *)&terminal->signals[index], on_handle_closed);
}
