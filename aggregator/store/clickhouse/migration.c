/* Brings the tables of an earlier format up to date, before any that is missing is created.
 *
 * What a node needs is told from its own columns, and not from the mark `format`, which rises last.
 * So a migration that was cut short goes on at the next start, and two at once do no harm. A view
 * holds no data: one that is out of date is dropped here, and made anew with the missing tables. */
#include <errno.h>
#include <inttypes.h>

#include "aggregator/store/clickhouse/parts.h"
#include "common/base/log.h"
#include "common/base/text.h"

static const struct migration {
    const char *table;
    const char *column;
    const char *former_type; /* how it starts */
    const char *type;
} migrations[] = {
    /* Format 2. ClickHouse rewrites no data for these. */
    {"intervals", "measures.event", "Array(Enum8(", "Array(Int8)"},
    {"intervals", "measures.class", "Array(Enum8(", "Array(Int8)"},
};

/* What one node needs. */
struct work {
    char **alterations; /* a growable array of statements */
    bool has_old_views;
    char *marks; /* the node's own table of them, or NULL */
};

static void work_clear(struct work *work)
{
    text_free_all(&work->alterations);
    free(work->marks);
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

static bool is_table(const char *name, const char *table)
{
    return starts_with(name, table) &&
           (!name[strlen(table)] || strcmp(name + strlen(table), "_local") == 0);
}

/* The view of a later program has more names, and stays. */
static bool lacks_names(const char *column, const char *type)
{
    SCOPED(scoped_free)
    char *names = strcmp(column, "event") == 0   ? schema_event_names()
                  : strcmp(column, "class") == 0 ? schema_class_names()
                                                 : NULL;
    return names && !strstr(type, names);
}

static void note_column(struct work *work, const char *database, const char *table,
                        const char *column, const char *type)
{
    for (const struct migration *each = migrations; each < migrations + LENGTH(migrations); each++)
        if (is_table(table, each->table) && strcmp(column, each->column) == 0 &&
            starts_with(type, each->former_type))
            arrput(work->alterations, text_format("ALTER TABLE `%s`.%s MODIFY COLUMN `%s` %s",
                                                  database, table, column, each->type));
    for (size_t view = 0; view < LENGTH(schema_views); view++)
        work->has_old_views |= strcmp(table, schema_views[view]) == 0 && lacks_names(column, type);
    if (is_table(table, "marks") && !work->marks)
        work->marks = text_copy(table);
}

static bool check_format_at_node(struct client *client, const char *marks, struct error *error)
{
    char *sql = text_format("SELECT max(value) FROM `%s`.%s WHERE name = 'format'",
                            client->location->database, marks);
    SCOPED(reply_clear) struct reply reply = {0};
    return client_ask_node(client, sql, &reply, error) &&
           migration_check_format(take_number(&reply, 8), error);
}

bool migration_check_format(uint64_t version, struct error *error)
{
    return version <= FORMAT_VERSION ||
           FAIL(error,
                "the tables in ClickHouse have format version %" PRIu64
                " and this program reads version %d; upgrade kvmfleet here",
                version, FORMAT_VERSION);
}

/* The order puts NAME_local before NAME. */
static bool find_work(struct client *client, struct work *work, struct error *error)
{
    const char *database = client->location->database;
    char *sql = text_format("SELECT table, name, type FROM system.columns WHERE database = '%s'"
                            " ORDER BY table DESC, name",
                            database);
    SCOPED(reply_clear) struct reply reply = {0};
    if (!client_ask_node(client, sql, &reply, error))
        return false;
    while (reply_has_more(&reply)) {
        SCOPED(scoped_free) char *table = text_copy(take_text(&reply));
        SCOPED(scoped_free) char *column = text_copy(take_text(&reply));
        note_column(work, database, table, column, take_text(&reply));
    }
    return reply_check(&reply, error) &&
           (!work->marks || check_format_at_node(client, work->marks, error));
}

bool migration_check(struct client *client, bool has_replicas, struct error *error)
{
    bool is_due = false;
    struct error absence = {0};
    for (size_t node = 0; node < arrlenu(client->location->nodes); node++) {
        client->node = node;
        SCOPED(work_clear) struct work work = {0};
        if (find_work(client, &work, error))
            is_due |= work.alterations != NULL;
        else if (error->code == ECONNREFUSED && has_replicas)
            absence = *error;
        else
            return false;
    }
    return !is_due || !absence.code ||
           FAIL(error, "upgrading the tables to format %d needs every replica: %s", FORMAT_VERSION,
                absence.message);
}

bool migration_run(struct client *client, struct error *error)
{
    SCOPED(work_clear) struct work work = {0};
    if (!find_work(client, &work, error))
        return false;
    if (!work.alterations && !work.has_old_views)
        return true;
    bool done = true;
    for (size_t view = 0; done && view < LENGTH(schema_views); view++) {
        char *sql = text_format("DROP TABLE IF EXISTS `%s`.%s", client->location->database,
                                schema_views[view]);
        done = client_ask_node(client, sql, NULL, error);
    }
    array_each(sql, work.alterations)
        done = done && client_ask_node(client, text_copy(*sql), NULL, error);
    if (!done) {
        error->code = 0; /* not even a replica may be left out */
        return FAIL_CONTEXT(error, "cannot upgrade the tables, and will go on at the next start");
    }
    log_line("upgraded the %s at %s", work.alterations ? "tables" : "views",
             client->location->nodes[client->node].text);
    return true;
}
