#include "aggregator/ingest/roll_call.h"

#include "aggregator/ingest/worker.h"
#include "common/model/message.h"

enum { PAUSE_MS = 1000 };

struct roll_call {
    struct worker *worker;
    uv_timer_t timer;
    struct stored_host *hosts;

    /* Of the thread. */
    struct store_view *view;
    bool was_read;
    struct stored_host *read;
    struct error error;
};

static void free_hosts(struct stored_host **hosts)
{
    array_each(host, *hosts)
        message_free(host->facts);
    arrfree(*hosts);
}

static void work(void *context)
{
    struct roll_call *roll_call = context;
    free_hosts(&roll_call->read);
    struct horizons horizons;
    const struct stored_host *hosts = NULL;
    roll_call->was_read = store_view_begin(roll_call->view, &horizons, &roll_call->error) &&
                          store_view_hosts(roll_call->view, &hosts, &roll_call->error);
    for (size_t index = 0; index < arrlenu(hosts); index++)
        if (hosts[index].has_agent) {
            arrput(roll_call->read, hosts[index]);
            arrlast(roll_call->read).facts = message_copy(hosts[index].facts);
        }
    store_view_end(roll_call->view);
}

static void on_due(uv_timer_t *timer)
{
    struct roll_call *roll_call = timer->data;
    worker_start(roll_call->worker);
}

/* After a failure the last list stands. */
static void on_done(void *context)
{
    struct roll_call *roll_call = context;
    if (roll_call->was_read) {
        struct stored_host *former = roll_call->hosts;
        roll_call->hosts = roll_call->read;
        roll_call->read = former;
    }
    uv_timer_start(&roll_call->timer, on_due, PAUSE_MS, 0);
}

struct roll_call *roll_call_open(uv_loop_t *loop, const struct store *store, struct error *error)
{
    struct store_view *view = store_view_open(store, error);
    if (!view)
        return NULL;
    struct roll_call *roll_call = NEW(struct roll_call);
    *roll_call = (struct roll_call){.worker = worker_new(loop, work, on_done, roll_call),
                                    .timer.data = roll_call,
                                    .view = view};
    uv_timer_init(loop, &roll_call->timer);
    work(roll_call); /* so that the first scrape is complete too */
    on_done(roll_call);
    return roll_call;
}

static void on_closed(uv_handle_t *timer)
{
    free(timer->data);
}

void roll_call_close(struct roll_call *roll_call)
{
    if (!roll_call)
        return;
    worker_close(roll_call->worker);
    store_view_close(roll_call->view);
    free_hosts(&roll_call->hosts);
    free_hosts(&roll_call->read);
    uv_close((uv_handle_t *)&roll_call->timer, on_closed);
}

const struct stored_host *roll_call_hosts(const struct roll_call *roll_call)
{
    return roll_call->hosts;
}
