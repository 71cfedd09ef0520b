#include <curl/curl.h>

#include "aggregator/store/clickhouse/parts.h"

static void view_close(struct store_view *view)
{
    view_forget_hosts(view);
    client_clear(&view->client);
    columns_free(view->columns);
    block_codec_clear(&view->codec);
    scoped_array(&view->cursors);
    free(view->shunned_ns);
    free(view);
}

static struct store_view *view_open(const struct store *store, struct error *error)
{
    (void)error;
    struct store_view *view = NEW(struct store_view);
    view->kind = store->kind;
    view->store = (struct store *)store;
    view->client = (struct client){&store->location, store->parameters,
                                   .preferred = &view->store->preferred_node};
    view->columns = columns_new();
    return view;
}

static void view_end(struct store_view *view)
{
    (void)view;
}

static void set_retention(struct store *store, const struct retention *retention)
{
    pthread_mutex_lock(&store->mutex);
    store->retention = *retention;
    pthread_mutex_unlock(&store->mutex);
}

static void close_store(struct store *store)
{
    store_view_close(store->committing);
    store_view_close(store->trimming);
    stagings_clear(store);
    intern_table_clear(&store->noted_hosts);
    arrfree(store->noted_guests);
    round_clear(&store->round);
    arrfree(store->members);
    pthread_mutex_destroy(&store->mutex);
    location_clear(&store->location);
    free(store->parameters);
    free(store);
    curl_global_cleanup();
}

static const struct store_kind kind = {
    .close = close_store,
    .set_retention = set_retention,
    .commit = clickhouse_commit,
    .roll = clickhouse_roll,
    .trim = clickhouse_trim,
    .view_open = view_open,
    .view_close = view_close,
    .view_begin = clickhouse_view_begin,
    .view_end = view_end,
    .view_narrow = clickhouse_view_narrow,
    .view_hosts = clickhouse_view_hosts,
    .view_guests = clickhouse_view_guests,
    .view_weigh = clickhouse_view_weigh,
    .view_scan = clickhouse_view_scan,
    .sharing = &clickhouse_sharing,
};

static bool connect_store(struct store *store, struct error *error)
{
    store->preferred_node = arc4random_uniform(arrlenu(store->location.nodes));
    if (!schema_create(store, error))
        return false;
    store->committing = view_open(store, error);
    store->trimming = view_open(store, error);
    SCOPED(scoped_array) uint8_t *mark = NULL;
    put_mark(&mark, "format", 0, FORMAT_VERSION);
    return view_refresh(store->committing, error) && marks_raise(store->committing, mark, error) &&
           reshard_note(store->committing, error) &&
           trim_find_newest(store->committing, &store->newest_at_start_ns, error);
}

struct store *clickhouse_open(const struct location_settings *settings,
                              const struct retention *retention, struct error *error)
{
    curl_global_init(CURL_GLOBAL_DEFAULT);
    struct store *store = NEW(struct store);
    store->kind = &kind;
    store->retention = *retention;
    arc4random_buf(&store->member, sizeof store->member);
    pthread_mutex_init(&store->mutex, NULL);
    if (location_parse(&store->location, settings, error) && connect_store(store, error))
        return store;
    close_store(store);
    return NULL;
}
