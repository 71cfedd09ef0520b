#include "aggregator/metrics/host_cache.h"

#include "common/model/message.h"
#include "common/service/job.h"

enum { PAUSE_MS = 1000 };

struct host_cache {
    struct job *job;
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
    struct host_cache *cache = context;
    free_hosts(&cache->read);
    struct horizons horizons;
    const struct stored_host *hosts = NULL;
    cache->was_read = store_view_begin(cache->view, &horizons, &cache->error) &&
                      store_view_hosts(cache->view, NULL, &hosts, &cache->error);
    for (size_t index = 0; index < arrlenu(hosts); index++)
        if (hosts[index].has_agent) {
            arrput(cache->read, hosts[index]);
            arrlast(cache->read).facts = message_copy(hosts[index].facts);
        }
    store_view_end(cache->view);
}

/* After a failure the last list stands. */
static void on_done(void *context)
{
    struct host_cache *cache = context;
    if (cache->was_read) {
        struct stored_host *former = cache->hosts;
        cache->hosts = cache->read;
        cache->read = former;
    }
    job_start_in(cache->job, PAUSE_MS);
}

struct host_cache *host_cache_open(uv_loop_t *loop, const struct store *store, struct error *error)
{
    struct store_view *view = store_view_open(store, error);
    if (!view)
        return NULL;
    struct host_cache *cache = NEW(struct host_cache);
    *cache = (struct host_cache){
        .job = job_new(loop, (struct job_steps){NULL, work, .done = on_done}, cache), .view = view};
    work(cache); /* so that the first scrape is complete too */
    on_done(cache);
    return cache;
}

void host_cache_close(struct host_cache *cache)
{
    if (!cache)
        return;
    job_close(cache->job);
    store_view_close(cache->view);
    free_hosts(&cache->hosts);
    free_hosts(&cache->read);
    free(cache);
}

const struct stored_host *host_cache_hosts(const struct host_cache *cache)
{
    return cache->hosts;
}
