#include "aggregator/planner/catch_up.h"

struct catching_up {
    struct recent *recent;
    const struct store_scan *planned;
    struct columns *columns;
    int64_t now_ns;
};

static bool may_go_on(void *context, double done, struct error *error)
{
    const struct store_scan *planned = ((const struct catching_up *)context)->planned;
    return planned->may_go_on(planned->context, done, error);
}

static bool skips(void *context, const char *host, const struct block_extent *extent)
{
    return recent_can_skip(((const struct catching_up *)context)->recent, host, extent);
}

static bool take_pulse(void *context, const struct interval *pulse, struct error *error)
{
    const struct catching_up *own = context;
    if (recent_has(own->recent, pulse))
        return true;
    const struct contents *contents = columns_unpack(own->columns, pulse, error);
    if (contents)
        recent_add_pulse(own->recent, pulse, contents, own->now_ns);
    return contents || FAIL_CONTEXT(error, "an interval of %s is damaged", pulse->host->name);
}

static bool take_stored(void *context, const struct interval *interval, struct error *error)
{
    const struct catching_up *own = context;
    bool is_digested = interval->pulses;
    for (size_t index = 0; is_digested && index < interval_pulse_count(interval); index++) {
        struct interval pulse = interval_pulse(interval, index);
        is_digested = take_pulse(context, &pulse, error);
    }
    if (is_digested)
        return true;
    const struct contents *contents = interval->probes && !interval->pulses
                                          ? columns_unpack(own->columns, interval, error)
                                          : NULL;
    struct digest *digest =
        contents ? recent_digest(own->recent, interval, contents, own->now_ns) : NULL;
    struct commit_outcome outcome = {interval->host->name, 1, 1, interval_end_ns(interval),
                                     .undigested_ns = digest ? 0 : interval_end_ns(interval)};
    if (digest)
        arrput(outcome.digests, digest);
    recent_add(own->recent, &outcome, own->now_ns);
    arrfree(outcome.digests);
    return true;
}

bool catch_up(struct recent *recent, struct store_view *view, const struct store_scan *planned,
              const struct live_view *pulses, struct error *error)
{
    struct catching_up own = {recent, planned, columns_new(), planned->last_edge_ns};
    struct store_scan scan = *planned;
    scan.depth = NULL;
    scan.blame = NULL;
    scan.visit = take_stored;
    scan.skips = skips;
    scan.may_go_on = may_go_on;
    scan.context = &own;
    pthread_mutex_lock(&recent->catching_up);
    recent_set_reach(recent, planned->last_edge_ns - planned->first_edge_ns - RECENT_GRAIN_NS);
    recent_sweep(recent, own.now_ns);
    bool is_done = store_view_scan(view, &scan, error);
    array_each(entry, pulses->entries) {
        is_done = is_done && live_view_walk(pulses, entry, take_pulse, &own, error);
        recent_note_unstored(recent, entry->host);
    }
    pthread_mutex_unlock(&recent->catching_up);
    columns_free(own.columns);
    return is_done;
}
