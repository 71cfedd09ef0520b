#include "aggregator/ingest/worker.h"

#include <stdatomic.h>

#include "common/base/log.h"
#include "common/base/memory.h"

struct worker {
    uv_thread_t thread;
    uv_sem_t wanted;
    uv_async_t wake;
    atomic_bool finished; /* orders the job's writes before `done` */
    atomic_bool closing;
    bool busy;
    void (*run)(void *context);
    void (*done)(void *context);
    void *context;
};

static void serve(void *opaque)
{
    struct worker *worker = opaque;
    for (uv_sem_wait(&worker->wanted); !worker->closing; uv_sem_wait(&worker->wanted)) {
        worker->run(worker->context);
        worker->finished = true;
        uv_async_send(&worker->wake);
    }
}

static void on_wake(uv_async_t *wake)
{
    struct worker *worker = wake->data;
    if (!atomic_exchange(&worker->finished, false))
        return;
    worker->busy = false;
    worker->done(worker->context);
}

struct worker *worker_new(uv_loop_t *loop, void (*run)(void *context), void (*done)(void *context),
                          void *context)
{
    struct worker *worker = NEW(struct worker);
    *worker = (struct worker){.wake.data = worker, .run = run, .done = done, .context = context};
    if (uv_sem_init(&worker->wanted, 0) || uv_async_init(loop, &worker->wake, on_wake) ||
        uv_thread_create(&worker->thread, serve, worker)) {
        log_line("cannot start a thread: out of memory, or over the limit of tasks");
        abort();
    }
    return worker;
}

static void on_closed(uv_handle_t *wake)
{
    free(wake->data);
}

void worker_close(struct worker *worker)
{
    if (!worker)
        return;
    worker->closing = true;
    uv_sem_post(&worker->wanted);
    uv_thread_join(&worker->thread);
    uv_sem_destroy(&worker->wanted);
    uv_close((uv_handle_t *)&worker->wake, on_closed);
}

void worker_start(struct worker *worker)
{
    worker->busy = true;
    uv_sem_post(&worker->wanted);
}

bool worker_is_busy(const struct worker *worker)
{
    return worker->busy;
}
