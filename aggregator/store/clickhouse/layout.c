/* Refuses a cluster that would give smaller answers without an error: one whose tables were made
 * for another layout, or that has lost a shard's.
 *
 * Each shard has a random marker of its own in `shards_local`, and notes those of all the others.
 * A marker that some shard knows and none owns is that of a shard that is gone. */
#include <errno.h>
#include <inttypes.h>

#include "aggregator/store/clickhouse/parts.h"
#include "common/base/text.h"

enum marker_state { MARKER_KNOWN, MARKER_OWN, MARKER_LOST };

struct marker {
    uint64_t number;
    enum marker_state state;
    size_t node; /* one that knows it */
};

/* The name is one that an aggregator may have made, under any layout. */
static bool check_table(struct layout *layout, const char *name, const char *engine,
                        struct error *error)
{
    const struct location *location = layout->client->location;
    bool is_local = strstr(name, "_local");
    bool is_replicated = strstr(engine, "Replicated") == engine;
    SCOPED(scoped_free)
    char *wanted = text_format("Distributed('%s',", location->cluster ? location->cluster : "");
    const char *fault = NULL;
    if (!location->cluster && (is_local || strstr(engine, "Distributed") == engine))
        fault = "for a cluster, and --store names none";
    if (location->cluster && !is_local && strstr(engine, wanted) != engine)
        fault = strstr(engine, "Distributed") == engine ? "for another cluster"
                                                        : "for a single server, without ?cluster=";
    if (is_local && !is_replicated && layout->has_replicas)
        fault = "before the cluster had replicas";
    layout->is_replicated |= is_replicated;
    return !fault ||
           FAIL(error,
                "the table %s.%s at %s was made %s, so answers would lack data; go back to that "
                "layout, or name a new database",
                location->database, name, location->nodes[layout->client->node].text, fault);
}

static bool check_tables(struct layout *layout, bool *has_markers, struct error *error)
{
    const struct location *location = layout->client->location;
    SCOPED(reply_clear) struct reply reply = {0};
    if (!client_ask_node(
            layout->client,
            text_format("SELECT name, engine_full FROM system.tables WHERE database = '%s' AND"
                        " replaceOne(name, '_local', '') IN (%s) ORDER BY name",
                        location->database, layout->table_names),
            &reply, error))
        return false;
    size_t stored = 0;
    bool has_last = false;
    while (reply_has_more(&reply)) {
        SCOPED(scoped_free) char *name = text_copy(take_text(&reply));
        if (!check_table(layout, name, take_text(&reply), error))
            return false;
        stored += !location->cluster || strstr(name, "_local");
        has_last |= strcmp(name, location->cluster ? "shards_local" : "shards") == 0;
    }
    *has_markers = has_last && location->cluster;
    return reply_check(&reply, error) &&
           (!has_last || stored == layout->table_count ||
            FAIL(error,
                 "the database %s at %s has lost a table; restore it, or drop the database there "
                 "to do without all its data",
                 location->database, location->nodes[layout->client->node].text));
}

static void note(struct layout *layout, struct marker added)
{
    array_each(marker, layout->markers)
        if (marker->number == added.number) {
            marker->state = added.state > marker->state ? added.state : marker->state;
            return;
        }
    arrput(layout->markers, added);
}

static bool read_markers(struct layout *layout, const char *condition, bool *has_any,
                         struct error *error)
{
    SCOPED(reply_clear) struct reply reply = {0};
    if (!client_ask_node(layout->client,
                         text_format("SELECT marker, state FROM `%s`.shards_local WHERE %s",
                                     layout->client->location->database, condition),
                         &reply, error))
        return false;
    *has_any = reply_has_more(&reply);
    while (reply_has_more(&reply)) {
        uint64_t number = take_number(&reply, 8);
        note(layout, (struct marker){number, take_number(&reply, 1), layout->client->node});
    }
    return reply_check(&reply, error);
}

static bool check_node(struct layout *layout, const char *condition, struct error *error)
{
    bool has;
    return check_tables(layout, &has, error) &&
           (!has || read_markers(layout, condition, &has, error));
}

static bool is_replica_away(const struct layout *layout, const struct error *error)
{
    return error->code == ECONNREFUSED && layout->has_replicas;
}

/* Another aggregator may be marking a new shard. It tells the others last, so they are read first.
 */
bool layout_check(struct layout *layout, struct error *error)
{
    static const char *const conditions[] = {"state != 'own'", "state = 'own'"};
    const struct location *location = layout->client->location;
    layout->is_replicated = layout->has_replicas;
    struct error absence = {0};
    for (size_t pass = 0; pass < LENGTH(conditions); pass++)
        for (size_t node = 0; node < arrlenu(location->nodes); node++) {
            layout->client->node = node;
            if (check_node(layout, conditions[pass], error))
                continue;
            if (!is_replica_away(layout, error))
                return false;
            absence = *error;
        }
    array_each(marker, layout->markers) {
        if (marker->state != MARKER_KNOWN)
            continue;
        if (absence.code)
            return FAIL(error, "a shard is missing: %s", absence.message);
        return FAIL(error,
                    "a shard has come back empty or has left the cluster; restore it, or to go on "
                    "without its data, which may include the revocations, run this at %s: "
                    "INSERT INTO `%s`.shards_local VALUES (%" PRIu64 ", 'lost')",
                    location->nodes[marker->node].text, location->database, marker->number);
    }
    return true;
}

static bool write_markers(struct layout *layout, const uint8_t *rows, struct error *error)
{
    SCOPED(scoped_free)
    char *sql = text_format("INSERT INTO `%s`.shards_local FORMAT RowBinary",
                            layout->client->location->database);
    return client_run(layout->client, &(struct statement){sql, rows, .is_for_one_node = true}, NULL,
                      error);
}

/* A replica that has not caught up gives its shard a second marker, which does no harm. */
static bool mark_own(struct layout *layout, struct error *error)
{
    bool has_own;
    if (!read_markers(layout, "state = 'own'", &has_own, error))
        return false;
    if (has_own)
        return true;
    struct marker own = {.state = MARKER_OWN};
    arc4random_buf(&own.number, sizeof own.number);
    SCOPED(scoped_array) uint8_t *row = NULL;
    put_number(&row, own.number, 8);
    put_number(&row, own.state, 1);
    if (!write_markers(layout, row, error))
        return false;
    note(layout, own);
    return true;
}

static bool tell_of_others(struct layout *layout, struct error *error)
{
    SCOPED(scoped_array) uint8_t *rows = NULL;
    array_each(marker, layout->markers) {
        put_number(&rows, marker->number, 8);
        put_number(&rows, marker->state == MARKER_LOST ? MARKER_LOST : MARKER_KNOWN, 1);
    }
    return write_markers(layout, rows, error);
}

bool layout_mark(struct layout *layout, struct error *error)
{
    static bool (*const steps[])(struct layout *, struct error *) = {mark_own, tell_of_others};
    const struct location *location = layout->client->location;
    for (size_t step = 0; location->cluster && step < LENGTH(steps); step++)
        for (size_t node = 0; node < arrlenu(location->nodes); node++) {
            layout->client->node = node;
            if (!steps[step](layout, error) && !is_replica_away(layout, error))
                return false;
        }
    return true;
}

void layout_clear(struct layout *layout)
{
    free(layout->table_names);
    arrfree(layout->markers);
}
