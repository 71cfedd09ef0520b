/* The loop on which a trace is waited for. It shows progress, and turns the first Ctrl-C into a
 * call. A second one ends the program. */
#include "aggregator/cli/trace/trace.h"

#include <stdio.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/memory.h"

enum { TICK_MS = 250, BAR_WIDTH = 20, LINE_WIDTH = 60 };

static const int stop_signals[] = {SIGINT, SIGTERM};

static void on_signal(uv_signal_t *handle, int number)
{
    (void)number;
    struct wait_loop *waiting = handle->data;
    for (size_t index = 0; index < LENGTH(stop_signals); index++)
        uv_signal_stop(&waiting->signals[index]);
    waiting->interrupt(waiting->context);
}

bool wait_loop_open(struct wait_loop *waiting, struct error *error)
{
    if (!source_loop_open(&waiting->loop, error))
        return false;
    for (size_t index = 0; index < LENGTH(stop_signals); index++) {
        uv_signal_init(&waiting->loop, &waiting->signals[index]);
        waiting->signals[index].data = waiting;
        uv_signal_start(&waiting->signals[index], on_signal, stop_signals[index]);
        uv_unref((uv_handle_t *)&waiting->signals[index]);
    }
    uv_timer_init(&waiting->loop, &waiting->tick);
    waiting->tick.data = waiting;
    uv_unref((uv_handle_t *)&waiting->tick);
    return true;
}

static void on_tick(uv_timer_t *tick)
{
    const struct wait_loop *waiting = tick->data;
    double total = (double)waiting->duration_ns / NS_PER_SECOND;
    double elapsed = MIN((double)(clock_monotonic_ns() - waiting->began_ns) / NS_PER_SECOND, total);
    fprintf(stderr, "\r[%-*.*s] %ds of %gs", BAR_WIDTH, (int)(BAR_WIDTH * elapsed / total),
            "####################", (int)elapsed, total);
    if (waiting->event_count)
        fprintf(stderr, ", %zu events", waiting->event_count);
}

void wait_loop_begin(struct wait_loop *waiting, const char *subject, uint64_t duration_ns)
{
    waiting->began_ns = clock_monotonic_ns();
    waiting->duration_ns = MAX(duration_ns, 1);
    log_line("tracing %s for %gs; Ctrl-C ends it early", subject,
             (double)duration_ns / NS_PER_SECOND);
    if (isatty(STDERR_FILENO))
        uv_timer_start(&waiting->tick, on_tick, 0, TICK_MS);
}

void wait_loop_run(struct wait_loop *waiting)
{
    uv_run(&waiting->loop, UV_RUN_DEFAULT);
    if (uv_is_active((const uv_handle_t *)&waiting->tick))
        fprintf(stderr, "\r%*s\r", LINE_WIDTH, "");
    for (size_t index = 0; index < LENGTH(stop_signals); index++)
        uv_close((uv_handle_t *)&waiting->signals[index], NULL);
    uv_close((uv_handle_t *)&waiting->tick, NULL);
    uv_run(&waiting->loop, UV_RUN_DEFAULT);
    uv_loop_close(&waiting->loop);
}
