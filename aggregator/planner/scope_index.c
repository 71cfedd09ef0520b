#include "aggregator/planner/scope_index.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/query/filter.h"
#include "common/base/log.h"
#include "common/base/text.h"

struct reading {
    struct scope_index *index;
    struct scope_search search;
    struct filter *filter;
    bool was_stopped;
};

static char *key_of(uint64_t incarnation, const char *name)
{
    return text_format("%" PRIx64 " %s", incarnation, name);
}

static bool note(void *context, const struct interval *interval, struct error *error)
{
    (void)error;
    const struct reading *reading = context;
    const Wire__Host *host = interval->host;
    for (size_t number = 0; number < interval->guest_count; number++) {
        const Wire__Guest *guest = interval->guests[number];
        if (!filter_passes_guest(reading->filter, host, guest))
            continue;
        SCOPED(scoped_free)
        char *key = key_of(guest_incarnation(host->name, host, guest), guest->name);
        intern_table_add_text(&reading->index->hosts, host->name);
        intern_table_add_text(&reading->index->guests, key);
        query_note_guest(reading->search.query, guest);
    }
    return true;
}

static bool may_go_on(void *context, double done, struct error *error)
{
    (void)done;
    struct reading *reading = context;
    reading->was_stopped = !reading->search.may_go_on(reading->search.context, 0, error);
    return !reading->was_stopped;
}

bool scope_index_read(struct scope_index *index, struct scope_search search, struct error *error)
{
    struct reading reading = {index, search, .filter = filter_new(search.scope, error)};
    if (!reading.filter)
        return false;
    int64_t since_ns = MAX(query_window(search.query).start_ns - tier_kinds[TIER_DAY].length_ns, 0);
    struct segment segments[] = {{TIER_DAY, false, since_ns, INT64_MAX},
                                 {TIER_SECOND, true, since_ns, INT64_MAX}};
    struct store_scan scan = {.segments = segments,
                              .segment_count = LENGTH(segments),
                              .overlapping = true,
                              .depth = store_only_summary,
                              .visit = note,
                              .may_go_on = may_go_on,
                              .context = &reading};
    bool is_read = store_view_scan(search.view, &scan, error);
    array_each(entry, search.pulses->entries)
        is_read = is_read && live_view_walk(search.pulses, entry, note, &reading, error);
    filter_free(reading.filter);
    if (is_read || reading.was_stopped)
        return is_read;
    /* The reason may name any host. */
    log_warning("cannot find the guests of a scope: %s", error->message);
    return FAIL(error, "cannot find the guests of your scope; the aggregator's log says why");
}

bool scope_index_has_host(const struct scope_index *index, const char *name)
{
    return intern_table_has_text(&index->hosts, name);
}

bool scope_index_has_guest(const struct scope_index *index, const struct stored_guest *guest)
{
    SCOPED(scoped_free) char *key = key_of(guest->incarnation, guest->name);
    return intern_table_has_text(&index->guests, key);
}

void scope_index_clear(struct scope_index *index)
{
    intern_table_clear(&index->hosts);
    intern_table_clear(&index->guests);
}
