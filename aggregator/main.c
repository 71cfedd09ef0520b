/* kvmfleet-aggregator: accepts intervals over mutual TLS, stores them and answers queries. */
#include <locale.h>
#include <signal.h>
#include <sys/resource.h>

#include "aggregator/ingest/server.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/service/supervisor.h"

enum { LIMIT_QUERY_THREADS = 256, SMALLEST_CAP_MIB = 4 };

#define HOUR_NS (3600 * NS_PER_SECOND)

struct settings {
    struct server_options server;
    const char *identity;
    const char *data;
    struct retention retention;
};

#define AT(field) .offset = offsetof(struct settings, field)
static const struct option_row rows[] = {
    {"listen", "ADDR:PORT", "where to listen (:7420); port 0 picks a free one", address_parse,
     AT(server.listen)},
    {"identity", "FILE", "the aggregator's key and certificates, from `kvmfleet pki issue`",
     option_text, AT(identity)},
    {"data", "DIR", "the archive's folder", option_text, AT(data)},
    {"keep-seconds", "TIME", "how long to keep intervals as they were measured (1h)",
     option_duration, AT(retention.keep_ns[TIER_SECOND])},
    {"keep-minutes", "TIME", "how long to keep minutes (14d)", option_duration,
     AT(retention.keep_ns[TIER_MINUTE])},
    {"keep-hours", "TIME", "how long to keep hours and days (400d)", option_duration,
     AT(retention.keep_ns[TIER_HOUR])},
    {"max-disk", "SIZE", "drop the finest, oldest data to stay within this (no cap)", option_size,
     AT(retention.disk_bytes)},
    {"query-threads", "N", "how many queries run at once (4)", option_number,
     AT(server.query_threads)},
    {"query-timeout", "TIME", "the longest that a query may wait and run (60s)", option_duration,
     AT(server.query_timeout_ns)},
    {0},
};

/* A bare number is seconds or bytes, which must not cost anyone their history. */
static bool check_retention(const struct retention *retention, struct error *error)
{
    for (enum tier tier = TIER_SECOND; tier <= TIER_HOUR; tier++) {
        const char *name = tier_kinds[tier].name;
        if (retention->keep_ns[tier] < (uint64_t)tier_kinds[tier + 1].length_ns)
            return FAIL_WRONG_CALL(
                error, "--keep-%ss must be at least one %s; give a time with its unit, such as 14d",
                name, tier_kinds[tier + 1].name);
        if (tier && retention->keep_ns[tier] < retention->keep_ns[tier - 1])
            return FAIL_WRONG_CALL(error, "--keep-%ss must not be shorter than --keep-%ss", name,
                                   tier_kinds[tier - 1].name);
    }
    return !retention->disk_bytes || retention->disk_bytes >= SMALLEST_CAP_MIB << 20 ||
           FAIL_WRONG_CALL(
               error, "--max-disk must be at least %dM; give a size with its unit, such as 200G",
               SMALLEST_CAP_MIB);
}

static bool check_settings(struct settings *settings, const struct options *options,
                           struct error *error)
{
    if (options->operand_count)
        return FAIL_WRONG_CALL(error, "unexpected '%s'; see --help", options->operands[0]);
    if (!settings->identity)
        return FAIL_WRONG_CALL(error, "give --identity FILE; make one with `kvmfleet pki issue DIR "
                                      "aggregator NAME -o FILE`");
    if (!settings->data)
        return FAIL_WRONG_CALL(error, "give --data DIR, the folder for the archive");
    if (!settings->server.query_threads || settings->server.query_threads > LIMIT_QUERY_THREADS)
        return FAIL_WRONG_CALL(error, "--query-threads must be from 1 to %d", LIMIT_QUERY_THREADS);
    if (!settings->server.query_timeout_ns)
        return FAIL_WRONG_CALL(error, "--query-timeout must be more than zero");
    if (!check_retention(&settings->retention, error))
        return false;
    return *settings->server.listen.text || address_parse(":7420", &settings->server.listen, error);
}

/* Every host holds a connection, and the usual soft limit is 1024. */
static void raise_descriptor_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

static void on_signal(uv_signal_t *handle, int number)
{
    (void)number;
    uv_stop(handle->loop);
}

static bool serve(struct server_options *options, const struct identity *identity,
                  struct store *store, struct error *error)
{
    uv_loop_t loop;
    int status = uv_loop_init(&loop);
    if (status)
        return FAIL(error, "cannot start the event loop: %s", uv_strerror(status));
    static const int stop_signals[] = {SIGTERM, SIGINT};
    uv_signal_t handles[LENGTH(stop_signals)];
    for (size_t index = 0; index < LENGTH(handles); index++) {
        uv_signal_init(&loop, &handles[index]);
        uv_signal_start(&handles[index], on_signal, stop_signals[index]);
    }

    struct server *server = server_new(&loop, identity, store);
    bool started = server_start(server, options, error);
    struct supervisor supervisor = {0};
    if (started) {
        log_line("listening on %s", options->listen.text);
        supervisor_ready(&supervisor, &loop);
        uv_run(&loop, UV_RUN_DEFAULT);
    }
    supervisor_stopping(&supervisor);
    server_stop(server);
    for (size_t index = 0; index < LENGTH(handles); index++)
        uv_close((uv_handle_t *)&handles[index], NULL);
    uv_run(&loop, UV_RUN_DEFAULT);
    server_free(server);
    uv_loop_close(&loop);
    return started;
}

static bool run(struct settings *settings, struct error *error)
{
    raise_descriptor_limit();
    struct identity *identity = identity_open(settings->identity, ROLE_BIT(ROLE_AGGREGATOR), error);
    struct store *store = identity ? store_open(settings->data, &settings->retention, error) : NULL;
    bool served = store && serve(&settings->server, identity, store, error);
    store_close(store);
    identity_close(identity);
    return served;
}

int main(int argc, char **argv)
{
    setlocale(LC_CTYPE, "");
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN); /* a limit on file size is then a failed write, like a full disk */

    struct settings settings = {
        .server = {.query_threads = 4, .query_timeout_ns = 60 * NS_PER_SECOND},
        .retention.keep_ns = {HOUR_NS, HOUR_NS * 24 * 14, HOUR_NS * 24 * 400}};
    const struct option_group groups[] = {{"Options", rows, &settings, IN_BOTH}, {0}};
    SCOPED(options_clear)
    struct options options = {
        .usage = "usage: kvmfleet-aggregator --listen ADDR:7420 --identity FILE --data DIR",
        .groups = groups,
        .settings_path = "/etc/kvmfleet/aggregator.conf",
        .offers_check = true,
    };
    struct error error = {0};
    bool done = options_parse(&options, argc, argv, &error) &&
                (options.answered ||
                 (check_settings(&settings, &options, &error) &&
                  (options.only_checks ? options_confirm(&options) : run(&settings, &error))));
    return done ? 0 : error_report(&error);
}
