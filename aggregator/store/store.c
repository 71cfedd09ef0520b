/* Passes each call on to the store's kind. */
#include "aggregator/store/store_kind.h"

static const struct store_kind *kind_of(const void *store_or_view)
{
    return *(const struct store_kind *const *)store_or_view;
}

void store_close(struct store *store)
{
    if (store)
        kind_of(store)->close(store);
}

void store_set_retention(struct store *store, const struct retention *retention)
{
    kind_of(store)->set_retention(store, retention);
}

bool store_commit(struct store *store, struct change *const *changes, size_t count,
                  struct error *error)
{
    return kind_of(store)->commit(store, changes, count, error);
}

bool store_is_crowded(const struct store *store)
{
    return kind_of(store)->is_crowded(store);
}

bool store_roll(struct store *store, struct store_view *view, int64_t now_ns, bool *more,
                struct error *error)
{
    return kind_of(store)->roll(store, view, now_ns, more, error);
}

bool store_trim(struct store *store, int64_t now_ns, bool *more, struct error *error)
{
    return kind_of(store)->trim(store, now_ns, more, error);
}

struct store_view *store_view_open(const struct store *store, struct error *error)
{
    return kind_of(store)->view_open(store, error);
}

void store_view_close(struct store_view *view)
{
    if (view)
        kind_of(view)->view_close(view);
}

bool store_view_begin(struct store_view *view, struct horizons *horizons, struct error *error)
{
    return kind_of(view)->view_begin(view, horizons, error);
}

void store_view_end(struct store_view *view)
{
    kind_of(view)->view_end(view);
}

bool store_view_narrow(struct store_view *view, bool (*wants)(void *context, const char *host),
                       void *context, struct horizons *horizons, struct error *error)
{
    return kind_of(view)->view_narrow(view, wants, context, horizons, error);
}

bool store_view_hosts(struct store_view *view, const struct stored_host **hosts,
                      struct error *error)
{
    return kind_of(view)->view_hosts(view, hosts, error);
}

bool store_view_guests(struct store_view *view, const char *wanted, guest_visitor *visit,
                       void *context, struct error *error)
{
    return kind_of(view)->view_guests(view, wanted, visit, context, error);
}

uint64_t store_view_weigh(struct store_view *view, const struct store_scan *scan, enum depth depth,
                          uint64_t limit)
{
    return kind_of(view)->view_weigh(view, scan, depth, limit);
}

bool store_view_scan(struct store_view *view, const struct store_scan *scan, struct error *error)
{
    return kind_of(view)->view_scan(view, scan, error);
}
