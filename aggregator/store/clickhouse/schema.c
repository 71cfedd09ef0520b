/* Creates the tables on every node. The SQL keeps to what both 18.16 and current versions take. */
#include <errno.h>

#include "aggregator/store/clickhouse/parts.h"
#include "common/base/log.h"
#include "common/base/text.h"

const struct tier_layout tier_layouts[TIER_COUNT] = {
    [TIER_SECOND] = {60, 600}, /* its partitions go by the time of writing, and so never reopen */
    [TIER_MINUTE] = {3600, 86400},
    [TIER_HOUR] = {86400, 32 * 86400},
    [TIER_DAY] = {32 * 86400, 32 * 86400},
};

/* Of the rows with one sorting key, merges keep that with the highest version. */
struct table {
    const char *name;
    const char *columns;
    const char *version; /* or NULL */
    const char *layout;
    const char *sharding_key;
    const char *settings;
};

/* Its rows are large, so they are read few at a time, and merged column by column. Events and
 * classes are numbers, so that a new one changes only the views. */
static const struct table intervals = {
    "intervals",
    "tier Enum8('second' = 0, 'minute' = 1, 'hour' = 2, 'day' = 3), period DateTime,"
    " host String, run UInt64, first_sequence UInt64, last_sequence UInt64, start_ns Int64,"
    " end_ns Int64, measured UInt8, imported UInt8, is_rollup UInt8, withdrawn UInt8, firm UInt8,"
    " written UInt32, bytes UInt32, id UInt64, likeness UInt64, version UInt64, shelf UInt32,"
    " covered_ns UInt64, probes UInt32, generated UInt8, labels Nested(name String, value String),"
    " outline String, packed String, measures Nested(event Int8, class Int8, of_host UInt8,"
    " has_key UInt8, guest_number UInt16, peer_number UInt16, incarnation UInt64, count UInt64,"
    " time_ns UInt64, cpu_ns UInt64, completed UInt64, completed_ns UInt64, min_ns UInt64,"
    " max_ns UInt64, guest String, key String, buckets Array(UInt8), counts Array(UInt64))",
    "version",
    "PARTITION BY (tier, shelf) ORDER BY (tier, period, host, run, first_sequence, firm)",
    "cityHash64(host)",
    "index_granularity = 32, vertical_merge_algorithm_min_rows_to_activate = 512"};

static const struct table small_tables[] = {
    {"hosts",
     "imported UInt8, host String, is_last UInt8, time_ns Int64, version UInt64, facts String",
     "version", "ORDER BY (imported, host, is_last)", "cityHash64(host)",
     "index_granularity = 1024"},
    {"guests",
     "host String, incarnation UInt64, name String, uuid String, is_last UInt8, time_ns Int64,"
     " version UInt64",
     "version", "ORDER BY (host, incarnation, name, uuid, is_last)", "cityHash64(host)", NULL},
    {"marks", "name String, number UInt32, value UInt64", "value", "ORDER BY (name, number)",
     "length(name) * 0", NULL},
    {"horizons", "host String, tier UInt8, time_ns Int64, version UInt64", "version",
     "ORDER BY (host, tier)", "cityHash64(host)", NULL},
    {"members", "member UInt64, news String, written DateTime", "written",
     "PARTITION BY toYYYYMMDD(written, 'UTC') ORDER BY member", "member", "index_granularity = 1"},
    {"letters", "recipient UInt64, sender UInt64, number UInt64, content String, written DateTime",
     "written", "PARTITION BY toYYYYMMDD(written, 'UTC') ORDER BY (recipient, sender, number)",
     "recipient", "index_granularity = 16"},
    {"registry", "number UInt64, entry String, written DateTime", "written", "ORDER BY number",
     "number * 0", NULL},
    {"claims", "member UInt64, version UInt64, written DateTime", "version", "ORDER BY member",
     "member * 0", NULL},
    {"shards", "marker UInt64, state Enum8('known' = 0, 'own' = 1, 'lost' = 2)", NULL,
     "ORDER BY (marker, state)", "marker * 0", NULL},
};

enum { COVERAGE, GUEST_FIGURES, HOST_FIGURES };

const char *const schema_views[] = {
    [COVERAGE] = "coverage", [GUEST_FIGURES] = "guest_figures", [HOST_FIGURES] = "host_figures"};

/* Every statement has those of these that the server knows, whatever the user's profile says. */
static const char *const statement_settings[] = {
    "skip_unavailable_shards=0",
    "insert_distributed_sync=1",
    "distributed_insert_skip_read_only_replicas=1",
    "insert_keeper_max_retries=2", /* by default, it outlasts the time limit of an INSERT */
    "async_insert=0",
    "use_query_cache=0",
    "use_query_condition_cache=0",     /* some versions lose rows with it */
    "send_progress_in_http_headers=0", /* with it, the status 200 goes out before the end */
    "load_balancing=in_order",         /* rows are fetched from the replica that listed them */
    "limit=0",
    "offset=0",
    "extremes=0",
    "read_overflow_mode_leaf=throw",
    "timeout_overflow_mode_leaf=throw",
    "max_replica_delay_for_distributed_queries=30",
    "read_overflow_mode=throw",
    "result_overflow_mode=throw",
    "timeout_overflow_mode=throw",
    "set_overflow_mode=throw",
    "join_overflow_mode=throw",
    "group_by_overflow_mode=throw",
    "distinct_overflow_mode=throw",
    "transfer_overflow_mode=throw",
    "sort_overflow_mode=throw",
    "max_partitions_per_insert_block=0",
    "max_partition_size_to_drop=0",
    "flatten_nested=1",
    "empty_result_for_aggregation_by_empty_set=0",
    "aggregate_functions_null_for_empty=0",
    "join_use_nulls=0",
};

static const char *const view_settings[] = {
    "skip_unavailable_shards=0",
    "do_not_merge_across_partitions_select_final=0",
    "use_query_condition_cache=0",
};

static const char *const table_settings[] = {
    "fsync_after_insert=1",
    "fsync_part_directory=1",
    "min_rows_to_fsync_after_merge=1",
    "old_parts_lifetime=60",
};

const char *schema_local_suffix(const struct store *store)
{
    return store->location.cluster ? "_local" : "";
}

/* Some versions of 2024 cannot join a whole Nested column of a Distributed table. */
char *schema_measures(const char *names)
{
    char *list = NULL;
    for (int length; *names; names += length + strspn(names + length, ", ")) {
        length = (int)strcspn(names, ", ");
        text_join(&list, ", ", "measures.%.*s AS %.*s", length, names, length, names);
    }
    return list;
}

char *schema_event_names(void)
{
    char *names = NULL;
    for (int event = 0; event < EVENT_COUNT; event++)
        text_join(&names, ", ", "'%s' = %d", event_kinds[event].name, event);
    return names;
}

char *schema_class_names(void)
{
    char *names = text_copy("'none' = 0");
    for (int row_class = 1; row_class < CLASS_COUNT; row_class++)
        text_append(&names, ", '%s' = %d", row_class_name(row_class), row_class);
    return names;
}

struct maker {
    struct client client;
    const struct store *store;
    struct layout layout;
    char *settings;
    char *view_settings; /* each of these two lists has a comma in front */
};

static bool run(struct maker *maker, char *sql, struct error *error)
{
    return client_ask_node(&maker->client, sql, NULL, error);
}

static bool create_table(struct maker *maker, const struct table *table, struct error *error)
{
    const char *database = maker->store->location.database;
    const char *cluster = maker->store->location.cluster;
    const char *version = table->version ? table->version : "";
    SCOPED(scoped_free)
    char *engine =
        maker->layout.is_replicated
            ? text_format("ReplicatedReplacingMergeTree('/clickhouse/tables/{shard}/%s/%s',"
                          " '{replica}'%s%s)",
                          database, table->name, *version ? ", " : "", version)
            : text_format("ReplacingMergeTree(%s)", version);
    return run(maker,
               text_format("CREATE TABLE IF NOT EXISTS `%s`.%s%s (%s) ENGINE = %s %s SETTINGS %s%s",
                           database, table->name, schema_local_suffix(maker->store), table->columns,
                           engine, table->layout,
                           table->settings ? table->settings : "index_granularity = 8192",
                           maker->settings),
               error) &&
           (!cluster || run(maker,
                            text_format("CREATE TABLE IF NOT EXISTS `%s`.%s (%s)"
                                        " ENGINE = Distributed('%s', '%s', '%s_local', %s)",
                                        database, table->name, table->columns, cluster, database,
                                        table->name, table->sharding_key),
                            error));
}

static bool create_view(struct maker *maker, const char *name, const char *columns,
                        const char *condition, struct error *error)
{
    const char *database = maker->store->location.database;
    return run(
        maker,
        text_format("CREATE VIEW IF NOT EXISTS `%s`.%s AS SELECT tier, period,"
                    " toDateTime(intDiv(start_ns + intDiv(end_ns - start_ns, 2), 1000000000))"
                    " AS time, host, labels.name AS label_names, labels.value AS label_values,"
                    " generated, %s FROM `%s`.intervals FINAL %s SETTINGS%s",
                    database, name, columns, database, condition,
                    maker->view_settings + (*maker->view_settings == ',')),
        error);
}

#define FIGURES "count, time_ns, cpu_ns, completed, min_ns, max_ns, buckets, counts"

/* An event without a name is left out, though ClickHouse may look for its name first. */
static bool create_figures(struct maker *maker, const char *name, const char *guest_columns,
                           const char *condition, struct error *error)
{
    SCOPED(scoped_free) char *events = schema_event_names();
    SCOPED(scoped_free) char *classes = schema_class_names();
    SCOPED(scoped_free)
    char *columns = text_format(
        "%sCAST(toInt8(if(event_number < %d, event_number, 0)) AS Enum8(%s)) AS event, key,"
        " CAST(toInt8(if(class_number < %d, class_number, %d)) AS Enum8(%s)) AS class, " FIGURES,
        guest_columns, EVENT_COUNT, events, CLASS_COUNT, CLASS_OTHER, classes);
    SCOPED(scoped_free) char *names = text_format("%sof_host, key, " FIGURES, guest_columns);
    SCOPED(scoped_free) char *measures = schema_measures(names);
    SCOPED(scoped_free)
    char *rest = text_format("ARRAY JOIN measures.event AS event_number, measures.class AS"
                             " class_number, %s WHERE event_number < %d AND %s",
                             measures, EVENT_COUNT, condition);
    return create_view(maker, name, columns, rest, error);
}

static bool create_views(struct maker *maker, struct error *error)
{
    SCOPED(scoped_free)
    char *summarized =
        text_format("event_number IN (%d, %d) AND of_host = is_rollup", EVENT_VMEXIT, EVENT_STATE);
    return create_view(maker, schema_views[COVERAGE], "start_ns, end_ns, covered_ns, probes",
                       "WHERE withdrawn = 0", error) &&
           create_figures(maker, schema_views[GUEST_FIGURES], "guest, incarnation, ", "of_host = 0",
                          error) &&
           create_figures(maker, schema_views[HOST_FIGURES], "", summarized, error);
}

static bool create_on_node(struct maker *maker, struct error *error)
{
    const char *database = maker->store->location.database;
    bool made = migration_run(&maker->client, error) &&
                run(maker, text_format("CREATE DATABASE IF NOT EXISTS `%s`", database), error) &&
                create_table(maker, &intervals, error);
    for (size_t index = 0; made && index < LENGTH(small_tables); index++)
        made = create_table(maker, &small_tables[index], error);
    return made && create_views(maker, error);
}

/* Appends those of the settings that a system table lists. The reply is one row, which no `limit`
 * of the profile can shorten. */
static bool add_known(struct client *client, const char *table, const char *const *settings,
                      size_t count, const char *separator, char **list, struct error *error)
{
    SCOPED(reply_clear) struct reply reply = {0};
    if (!client_ask(client, &reply, error, "SELECT groupArray(concat(name, '=')) FROM system.%s",
                    table))
        return false;
    for (uint64_t left = take_length(&reply); left; left--) {
        const char *known = take_text(&reply);
        for (size_t index = 0; *known && index < count; index++)
            if (strncmp(settings[index], known, strlen(known)) == 0)
                text_append(list, "%s%s", separator, settings[index]);
    }
    return reply_check(&reply, error);
}

static bool survey_cluster(struct maker *maker, struct error *error)
{
    const struct location *location = &maker->store->location;
    if (!location->cluster)
        return true;
    SCOPED(reply_clear) struct reply reply = {0};
    if (!client_ask(
            &maker->client, &reply, error,
            "SELECT count(), uniqExact(shard_num) FROM system.clusters WHERE cluster = '%s'",
            location->cluster))
        return false;
    size_t nodes = take_number(&reply, 8);
    maker->layout.has_replicas = take_number(&reply, 8) < nodes;
    if (!nodes)
        return FAIL(error, "ClickHouse has no cluster '%s' in its remote_servers",
                    location->cluster);
    return nodes == arrlenu(location->nodes) ||
           FAIL(error, "cluster '%s' has %zu nodes and --store names %zu; name each of them once",
                location->cluster, nodes, arrlenu(location->nodes));
}

/* A replica that is away gets its tables when an aggregator next starts. */
static bool create_everywhere(struct maker *maker, struct error *error)
{
    struct layout *layout = &maker->layout;
    layout->client = &maker->client;
    layout->table_names = text_copy("'intervals'");
    for (size_t index = 0; index < LENGTH(small_tables); index++)
        text_append(&layout->table_names, ", '%s'", small_tables[index].name);
    layout->table_count = 1 + LENGTH(small_tables);
    if (!layout_check(layout, error) ||
        !migration_check(&maker->client, layout->has_replicas, error))
        return false;
    for (size_t node = 0; node < arrlenu(maker->store->location.nodes); node++) {
        maker->client.node = node;
        if (create_on_node(maker, error))
            continue;
        if (error->code != ECONNREFUSED || !maker->layout.has_replicas)
            return false;
        log_warning("%s", error->message);
    }
    return layout_mark(layout, error);
}

bool schema_create(struct store *store, struct error *error)
{
    struct maker maker = {{.location = &store->location, .preferred = &store->preferred_node},
                          store,
                          .settings = text_copy(""),
                          .view_settings = text_copy("")};
    bool made = add_known(&maker.client, "settings", statement_settings, LENGTH(statement_settings),
                          "&", &store->parameters, error);
    maker.client.parameters = store->parameters;
    made = made &&
           add_known(&maker.client, "merge_tree_settings", table_settings, LENGTH(table_settings),
                     ", ", &maker.settings, error) &&
           add_known(&maker.client, "settings", view_settings, LENGTH(view_settings), ", ",
                     &maker.view_settings, error) &&
           survey_cluster(&maker, error) && create_everywhere(&maker, error);
    if (made && !strstr(maker.settings, "fsync_after_insert"))
        log_warning("this ClickHouse is too old to sync what it is given to disk, so a power cut "
                    "there can lose acknowledged data");
    store->markers = arrlenu(maker.layout.markers);
    store->has_replicas = maker.layout.has_replicas;
    text_append(&store->parameters, "&database=%s", store->location.database);
    client_clear(&maker.client);
    layout_clear(&maker.layout);
    free(maker.settings);
    free(maker.view_settings);
    return made;
}
