#include "aggregator/ingest/keeper.h"

#include "aggregator/ingest/worker.h"
#include "common/base/clock.h"
#include "common/base/log.h"

enum { PAUSE_MS = 500, RETRY_MS = 5000, FAILURES_PER_LOG_LINE = 12 };

struct keeper {
    struct store *store;
    struct store_view *view;
    struct worker *worker;
    uv_timer_t timer;
    bool more;
    uint64_t failures;
    uint64_t total_failures; /* of the loop */
};

/* On a full disk rolling fails, and trimming is what may help. */
static void work(void *context)
{
    struct keeper *keeper = context;
    struct error error;
    bool more_to_roll = false;
    bool more_to_trim = false;
    bool rolled = store_roll(keeper->store, keeper->view, clock_wall_ns(), &more_to_roll, &error);
    bool trimmed = store_trim(keeper->store, clock_wall_ns(), &more_to_trim, &error);
    keeper->more = more_to_roll || more_to_trim;
    if (rolled && trimmed)
        keeper->failures = 0;
    else if (keeper->failures++ % FAILURES_PER_LOG_LINE == 0)
        log_line("cannot roll up or trim the archive, and will try again: %s", error.message);
}

static void on_due(uv_timer_t *timer)
{
    struct keeper *keeper = timer->data;
    worker_start(keeper->worker);
}

static void on_done(void *context)
{
    struct keeper *keeper = context;
    keeper->total_failures += keeper->failures != 0;
    uint64_t pause_ms = keeper->more ? 0 : PAUSE_MS;
    uv_timer_start(&keeper->timer, on_due, keeper->failures ? RETRY_MS : pause_ms, 0);
}

struct keeper *keeper_open(uv_loop_t *loop, struct store *store, struct error *error)
{
    struct store_view *view = store_view_open(store, error);
    if (!view)
        return NULL;
    struct keeper *keeper = NEW(struct keeper);
    *keeper =
        (struct keeper){store, view, worker_new(loop, work, on_done, keeper), .timer.data = keeper};
    uv_timer_init(loop, &keeper->timer);
    worker_start(keeper->worker);
    return keeper;
}

static void on_closed(uv_handle_t *timer)
{
    free(timer->data);
}

void keeper_close(struct keeper *keeper)
{
    if (!keeper)
        return;
    worker_close(keeper->worker);
    store_view_close(keeper->view);
    uv_close((uv_handle_t *)&keeper->timer, on_closed);
}

uint64_t keeper_total_failures(const struct keeper *keeper)
{
    return keeper->total_failures;
}
