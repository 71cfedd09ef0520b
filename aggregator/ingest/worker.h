/* A thread that runs one blocking job at a time for a loop. libuv's own pool is shared with name
 * lookups and has no owner per thread, which a database connection needs. */
#pragma once

#include <stdbool.h>
#include <uv.h>

struct worker;

/* `run` is called on the thread, and `done` on the loop after it. */
struct worker *worker_new(uv_loop_t *loop, void (*run)(void *context), void (*done)(void *context),
                          void *context);
/* Waits for a running job, whose `done` is then not called. The loop frees the worker. */
void worker_close(struct worker *worker);

/* From worker_start() until `done` is called, what the job uses belongs to the thread. */
void worker_start(struct worker *worker);
bool worker_is_busy(const struct worker *worker);
