/* kvmfleet-aggregator: accepts intervals over mutual TLS, stores them and answers queries. */
#include <locale.h>
#include <signal.h>
#include <sys/resource.h>

#include "aggregator/ingest/server.h"
#include "common/base/clock.h"
#include "common/base/log.h"

enum { LIMIT_QUERY_THREADS = 256 };

struct settings {
    struct server_options server;
    const char *identity;
    const char *data;
};

#define AT(field) .offset = offsetof(struct settings, field)
static const struct option_row rows[] = {
    {"listen", "ADDR:PORT", "where to listen (:7420); port 0 picks a free one", address_parse,
     AT(server.listen)},
    {"identity", "FILE", "the aggregator's key and certificates, from `kvmfleet pki issue`",
     option_text, AT(identity)},
    {"data", "DIR", "the archive's folder", option_text, AT(data)},
    {"query-threads", "N", "how many queries run at once (4)", option_number,
     AT(server.query_threads)},
    {"query-timeout", "TIME", "the longest that a query may wait and run (60s)", option_duration,
     AT(server.query_timeout_ns)},
    {0},
};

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
    if (started) {
        log_line("listening on %s", options->listen.text);
        uv_run(&loop, UV_RUN_DEFAULT);
    }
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
    struct store *store = identity ? store_open(settings->data, error) : NULL;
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
        .server = {.query_threads = 4, .query_timeout_ns = 60 * NS_PER_SECOND}};
    const struct option_group groups[] = {{"Options", rows, &settings, IN_BOTH}, {0}};
    SCOPED(options_clear)
    struct options options = {
        .usage = "usage: kvmfleet-aggregator --listen ADDR:7420 --identity FILE --data DIR",
        .groups = groups,
        .settings_path = "/etc/kvmfleet/aggregator.conf",
    };
    struct error error = {0};
    bool done = options_parse(&options, argc, argv, &error) &&
                (options.answered ||
                 (check_settings(&settings, &options, &error) && run(&settings, &error)));
    return done ? 0 : error_report(&error);
}
