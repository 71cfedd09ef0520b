#include "aggregator/ingest/committer.h"

#include "aggregator/store/sharing.h"
#include "common/base/clock.h"
#include "common/base/log.h"

/* ClickHouse wants few inserts, and large ones. */
enum { GROUP_MS = 100, SHARED_GROUP_MS = 500, RETRY_MS = 1000, FAILURES_PER_LOG_LINE = 60 };

static void commit(void *context)
{
    struct committer *committer = context;
    struct change **batch = committer->intake->batch;
    committer->committed = store_commit(committer->store, batch, arrlenu(batch), &committer->error);
}

static bool prepare(void *context)
{
    struct committer *committer = context;
    committer->began_ns = clock_monotonic_ns();
    if (!committer->waiting_since_ns && committer->intake->waiting)
        committer->waiting_since_ns = committer->began_ns;
    if (store_space(committer->store).is_crowded) {
        job_start_in(committer->job, GROUP_MS);
        return false;
    }
    if (!intake_start_batch(committer->intake))
        return false;
    committer->due_ms =
        uv_now(committer->loop) + (store_sharing(committer->store) ? SHARED_GROUP_MS : GROUP_MS);
    return true;
}

void committer_wake(struct committer *committer, bool urgent)
{
    if (!committer->job)
        return;
    if (urgent && !committer->failures)
        committer->due_ms = 0;
    uint64_t now_ms = uv_now(committer->loop);
    if (!job_is_busy(committer->job))
        job_start_in(committer->job, committer->due_ms > now_ms ? committer->due_ms - now_ms : 0);
}

static void on_committed(void *context)
{
    struct committer *committer = context;
    committer->total_attempts++;
    committer->total_ns += clock_monotonic_ns() - committer->began_ns;
    if (committer->committed) {
        committer->waiting_since_ns = 0;
        if (committer->failures)
            log_line("the archive can be written again");
        committer->failures = 0;
        intake_settle_batch(committer->intake, committer->notify);
        committer->made_room(committer->context);
    } else {
        committer->total_failures++;
        committer->last_failure = committer->error;
        if (committer->failures++ % FAILURES_PER_LOG_LINE == 0)
            log_line("%s; agents keep their data until this is put right",
                     committer->error.message);
        intake_fail_batch(committer->intake, committer->error.message, committer->notify);
        committer->due_ms = uv_now(committer->loop) + RETRY_MS;
    }
    committer_wake(committer, false);
}

void committer_start(struct committer *committer, uv_loop_t *loop)
{
    committer->job = job_new(
        loop, (struct job_steps){prepare, commit, .done = on_committed, .is_background = true},
        committer);
    committer->loop = loop;
}

void committer_stop(struct committer *committer)
{
    job_close(committer->job);
    committer->job = NULL;
}
