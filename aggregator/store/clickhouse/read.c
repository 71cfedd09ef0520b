/* The small tables: marks, horizons, hosts and guests. */
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "aggregator/store/clickhouse/parts.h"
#include "common/base/text.h"
#include "common/model/message.h"

enum { FACTS_BUDGET = 8 << 20 };

void put_mark(uint8_t **rows, const char *name, uint32_t number, uint64_t value)
{
    put_text(rows, name);
    put_number(rows, number, 4);
    put_number(rows, value, 8);
}

static char *name_in_generation(const char *name, uint32_t generation)
{
    return generation ? text_format("%s %" PRIu32, name, generation) : text_copy(name);
}

void put_timed_mark(uint8_t **rows, const char *name, uint32_t generation, uint32_t number,
                    uint64_t value)
{
    SCOPED(scoped_free) char *full = name_in_generation(name, generation);
    put_mark(rows, full, number, value);
}

static bool is_current(const struct store_view *view, const char *found, const char *name)
{
    SCOPED(scoped_free) char *full = name_in_generation(name, view->generation);
    return strcmp(found, full) == 0;
}

bool marks_raise(struct store_view *view, const uint8_t *rows, struct error *error)
{
    return !rows ||
           client_run(&view->client,
                      &(struct statement){"INSERT INTO marks FORMAT RowBinary", .rows = rows}, NULL,
                      error);
}

bool view_refresh(struct store_view *view, struct error *error)
{
    SCOPED(reply_clear) struct reply reply = {0};
    view->began_ns = clock_monotonic_ns();
    if (!client_ask(&view->client, &reply, error,
                    "SELECT name, number, max(value), now() FROM marks GROUP BY name, number"
                    " ORDER BY name != 'generation'"))
        return false;
    while (reply_has_more(&reply)) {
        const char *name = take_text(&reply);
        uint32_t number = take_number(&reply, 4);
        uint64_t value = take_number(&reply, 8);
        view->began = take_number(&reply, 4);
        if (strcmp(name, "generation") == 0 && value > view->generation) {
            view->generation = value;
            view->horizons = (struct horizons){0};
            memset(view->rolled, 0, sizeof view->rolled);
        }
        if (strcmp(name, "clock") == 0 && number < CLOCK_MARKS)
            view->clock_marks[number] = MAX(view->clock_marks[number], value);
        if (is_current(view, name, "rolled") && number < SLOTS)
            view->rolled[number] = value;
        if (is_current(view, name, "horizon"))
            for (enum tier tier = TIER_SECOND; tier < TIER_COUNT && tier <= number; tier++)
                view->horizons.of_ns[tier] = MAX(view->horizons.of_ns[tier], (int64_t)value);
        if (strcmp(name, "grown") == 0) {
            view->grown = MAX(view->grown, value);
            view->markers = MAX(view->markers, number);
        }
        if (strcmp(name, "format") == 0 && !migration_check_format(value, error))
            return false;
    }
    return reply_check(&reply, error);
}

uint32_t view_now(const struct store_view *view)
{
    return view->began + (clock_monotonic_ns() - view->began_ns) / NS_PER_SECOND;
}

uint32_t view_rolled(const struct store_view *view, const bool *slots)
{
    uint32_t earliest = UINT32_MAX;
    for (size_t slot = 0; slot < SLOTS; slot++)
        if (!slots || slots[slot])
            earliest = MIN(earliest, view->rolled[slot]);
    return earliest;
}

bool clickhouse_view_begin(struct store_view *view, struct horizons *horizons, struct error *error)
{
    bool read = view_refresh(view, error);
    *horizons = view->horizons;
    return read;
}

/* A host that has moved in may lack seconds and minutes that the others have. */
bool clickhouse_view_narrow(struct store_view *view, bool (*wants)(void *context, const char *host),
                            void *context, struct horizons *horizons, struct error *error)
{
    SCOPED(reply_clear) struct reply reply = {0};
    if (!client_ask(
            &view->client, &reply, error,
            "SELECT tier, time_ns, host FROM horizons WHERE (tier = %d AND time_ns > %" PRId64
            ") OR (tier = %d AND time_ns > %" PRId64 ")",
            TIER_SECOND, horizons->of_ns[TIER_SECOND], TIER_MINUTE, horizons->of_ns[TIER_MINUTE]))
        return false;
    while (reply_has_more(&reply)) {
        enum tier coarsest = take_number(&reply, 1) ? TIER_MINUTE : TIER_SECOND;
        int64_t time_ns = (int64_t)take_number(&reply, 8);
        if (wants(context, take_text(&reply)))
            for (enum tier tier = TIER_SECOND; tier <= coarsest; tier++)
                horizons->of_ns[tier] = MAX(horizons->of_ns[tier], time_ns);
    }
    return reply_check(&reply, error);
}

void view_forget_hosts(struct store_view *view)
{
    array_each(host, view->hosts)
        message_free(host->facts);
    arrfree(view->hosts);
}

static bool is_among(const char *const *names, const char *name)
{
    array_each(each, names)
        if (strcmp(*each, name) == 0)
            return true;
    return !names;
}

bool clickhouse_view_hosts(struct store_view *view, const char *const *names,
                           const struct stored_host **hosts, struct error *error)
{
    view_forget_hosts(view);
    *hosts = NULL;
    SCOPED(scoped_free)
    char *sql =
        text_format("SELECT host, argMax(facts, (is_last, time_ns)), min(time_ns),"
                    " argMax(time_ns, (is_last, time_ns)), min(imported)"
                    " FROM hosts GROUP BY host HAVING max(time_ns) > %" PRId64 " ORDER BY host",
                    view->horizons.of_ns[TIER_DAY]);
    SCOPED(reply_clear) struct reply reply = {0};
    if (!client_run(&view->client, &(struct statement){.sql = sql}, &reply, error))
        return false;
    while (reply_has_more(&reply)) {
        const char *name = take_text(&reply);
        struct stored_host host = {
            .facts =
                message_unpack(&wire__host__descriptor, take_bytes(&reply), FACTS_BUDGET, error)};
        if (!host.facts)
            host.facts = message_copy(&(Wire__Host)WIRE__HOST__INIT);
        message_set_text(&host.facts->name, name);
        host.first_ns = (int64_t)take_number(&reply, 8);
        host.last_ns = (int64_t)take_number(&reply, 8);
        host.has_agent = !take_number(&reply, 1);
        if (is_among(names, host.facts->name))
            arrput(view->hosts, host);
        else
            message_free(host.facts);
    }
    *hosts = view->hosts;
    return reply_check(&reply, error);
}

bool clickhouse_view_guests(struct store_view *view, const char *wanted, guest_visitor *visit,
                            void *context, struct error *error)
{
#define IS_CALLED_SO "name GLOBAL IN (SELECT typed FROM asked)"
    static const char some[] =
        "WHERE (host, incarnation) GLOBAL IN (SELECT host, incarnation FROM guests"
        " WHERE " IS_CALLED_SO " OR lower(uuid) GLOBAL IN (SELECT lower(typed) FROM asked)"
        " OR lower(uuid) GLOBAL IN (SELECT lower(uuid) FROM guests"
        "  WHERE " IS_CALLED_SO " AND match(uuid, '[^0-]')))";
    SCOPED(scoped_free)
    char *sql = text_format("SELECT host, name, uuid, incarnation, min(time_ns), max(time_ns)"
                            " FROM guests %s GROUP BY host, incarnation, name, uuid"
                            " HAVING max(time_ns) > %" PRId64 " ORDER BY min(time_ns), host, name",
                            wanted ? some : "", view->horizons.of_ns[TIER_DAY]);
    SCOPED(scoped_array) uint8_t *asked = NULL;
    put_text(&asked, wanted ? wanted : "");
    SCOPED(reply_clear) struct reply reply = {0};
    if (!client_run(&view->client,
                    &(struct statement){sql, .tables = {{"asked", "typed String", asked}}}, &reply,
                    error))
        return false;
    while (reply_has_more(&reply)) {
        SCOPED(scoped_free) char *host = text_copy(take_text(&reply));
        SCOPED(scoped_free) char *name = text_copy(take_text(&reply));
        struct stored_guest guest = {.host = host, .name = name, .uuid = take_text(&reply)};
        guest.incarnation = take_number(&reply, 8);
        guest.first_ns = (int64_t)take_number(&reply, 8);
        guest.last_ns = (int64_t)take_number(&reply, 8);
        visit(context, &guest);
    }
    return reply_check(&reply, error);
}
