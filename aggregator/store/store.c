/* Passes each call on to the store's kind. */
#include "aggregator/store/store_kind.h"
#include "common/model/message.h"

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

struct store_space store_space(const struct store *store)
{
    return kind_of(store)->space ? kind_of(store)->space(store) : (struct store_space){0};
}

bool store_roll(struct store *store, struct store_view *view, int64_t now_ns, bool *more,
                struct error *error)
{
    return kind_of(store)->roll(store, view, now_ns, more, error);
}

bool store_trim(struct store *store, struct trim_time now, bool *more, struct error *error)
{
    return kind_of(store)->trim(store, now, more, error);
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

struct store_space store_view_space(const struct store_view *view)
{
    return kind_of(view)->view_space ? kind_of(view)->view_space(view) : (struct store_space){0};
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

bool store_view_hosts(struct store_view *view, const char *const *names,
                      const struct stored_host **hosts, struct error *error)
{
    return kind_of(view)->view_hosts(view, names, hosts, error);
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

const struct sharing *store_sharing(const struct store *store)
{
    return kind_of(store)->sharing;
}

/* The finalizer of SplitMix64. Aggregators of different versions must agree on it. */
static uint64_t bid_of(uint64_t member, uint64_t thing)
{
    uint64_t bid = member + thing * UINT64_C(0x9e3779b97f4a7c15);
    bid = (bid ^ bid >> 30) * UINT64_C(0xbf58476d1ce4e5b9);
    bid = (bid ^ bid >> 27) * UINT64_C(0x94d049bb133111eb);
    return bid ^ bid >> 31;
}

bool sharing_is_own(uint64_t own, const uint64_t *others, uint64_t thing)
{
    array_each(other, others)
        if (bid_of(*other, thing) > bid_of(own, thing))
            return false;
    return true;
}

void change_forget_results(struct change *change)
{
    free(change->refusal);
    change->refusal = NULL;
    array_each(host, change->hosts)
        message_free(*host);
    arrfree(change->hosts);
}

void change_clear(struct change *change)
{
    change_forget_results(change);
    block_clear(&change->block);
}

void peer_messages_clear(struct peer_message **peer_messages)
{
    array_each(peer_message, *peer_messages)
        arrfree(peer_message->content);
    arrfree(*peer_messages);
}

enum depth store_only_summary(void *context, const struct interval *summary)
{
    (void)context, (void)summary;
    return DEPTH_SUMMARY;
}

unsigned depth_quarters(enum depth depth)
{
    return (unsigned[]){[DEPTH_SUMMARY] = 1, [DEPTH_GUESTS] = 3, [DEPTH_DETAIL] = 4}[depth];
}
