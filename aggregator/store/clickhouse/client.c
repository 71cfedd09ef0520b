#include "aggregator/store/clickhouse/client.h"

#include <curl/curl.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/param.h>

#include "common/base/clock.h"
#include "common/base/text.h"

enum {
    CONNECT_TIMEOUT_MS = 3000,
    TIMEOUT_MS = 30000,
    LIMIT_REPLY_BYTES = 1 << 30,
    QUOTED_BYTES = 600,
};

/* ClickHouse's own codes. */
enum { NO_ZOOKEEPER = 225, TABLE_IS_READ_ONLY = 242, KEEPER_EXCEPTION = 999 };

struct transfer {
    const struct statement *statement;
    struct reply *reply;
    struct error *error;
    long timeout_ms; /* or zero */
    char trouble[CURL_ERROR_SIZE];
};

static size_t on_data(char *data, size_t one, size_t size, void *context)
{
    struct reply *reply = context;
    if (arrlenu(reply->buffer) + size > LIMIT_REPLY_BYTES)
        return 0;
    buffer_append(&reply->buffer, data, size);
    return one * size;
}

static int on_progress(void *context, curl_off_t to_get, curl_off_t got, curl_off_t to_send,
                       curl_off_t sent)
{
    (void)to_get, (void)got, (void)to_send, (void)sent;
    const struct transfer *transfer = context;
    const struct statement *statement = transfer->statement;
    return statement->may_go_on && !statement->may_go_on(statement->context, transfer->error);
}

static void add_parameter(char **url, const char *name, const char *suffix, const char *value)
{
    char *escaped = curl_easy_escape(NULL, value, 0);
    text_append(url, "&%s%s=%s", name, suffix, escaped);
    curl_free(escaped);
}

/* Without wait_end_of_query, a failure could follow half an answer and the status 200. */
static char *make_url(const struct client *client, const struct statement *statement)
{
    const struct location *location = client->location;
    char *url = text_format("http%s://%s/?default_format=RowBinary&wait_end_of_query=1%s%s",
                            location->is_secure ? "s" : "", location->nodes[client->node].text,
                            client->parameters ? client->parameters : "",
                            statement->parameters ? statement->parameters : "");
    add_parameter(&url, "query", "", statement->sql);
    for (size_t at = 0; at < LENGTH(statement->tables) && statement->tables[at].name; at++) {
        const struct temporary_table *table = &statement->tables[at];
        add_parameter(&url, table->name, "_structure", table->columns);
        add_parameter(&url, table->name, "_format", "RowBinary");
    }
    return url;
}

static const char *content_of(const uint8_t *buffer)
{
    return buffer ? (const char *)buffer : "";
}

static curl_mime *make_form(CURL *curl, const struct statement *statement)
{
    curl_mime *form = statement->tables[0].name ? curl_mime_init(curl) : NULL;
    for (size_t at = 0; at < LENGTH(statement->tables) && statement->tables[at].name; at++) {
        const struct temporary_table *table = &statement->tables[at];
        curl_mimepart *part = curl_mime_addpart(form);
        curl_mime_name(part, table->name);
        curl_mime_filename(part, table->name);
        curl_mime_data(part, content_of(table->rows), arrlenu(table->rows));
    }
    return form;
}

static void set_access(CURL *curl, const struct location *location)
{
    curl_easy_setopt(curl, CURLOPT_PROXY, "");
    curl_easy_setopt(curl, CURLOPT_USERNAME, location->user);
    curl_easy_setopt(curl, CURLOPT_PASSWORD, location->password ? location->password : "");
    if (location->ca_path) {
        curl_easy_setopt(curl, CURLOPT_CAINFO, location->ca_path);
        curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
    }
}

static CURLcode perform(struct client *client, struct transfer *transfer)
{
    const struct statement *statement = transfer->statement;
    CURL *curl = client->curl;
    curl_easy_reset(curl);
    reply_clear(transfer->reply);
    SCOPED(scoped_free) char *url = make_url(client, statement);
    curl_easy_setopt(curl, CURLOPT_URL, url);
    set_access(curl, client->location);
    curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(curl, CURLOPT_TCP_KEEPALIVE, 1L);
    curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, transfer->timeout_ms);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, transfer->trouble);
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, on_data);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, transfer->reply);
    curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
    curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, on_progress);
    curl_easy_setopt(curl, CURLOPT_XFERINFODATA, transfer);

    struct curl_slist *headers = curl_slist_append(NULL, "Expect:");
    curl_mime *form = make_form(curl, statement);
    if (form) {
        curl_easy_setopt(curl, CURLOPT_MIMEPOST, form);
    } else {
        headers = curl_slist_append(headers, "Content-Type: application/octet-stream");
        curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)arrlen(statement->rows));
        curl_easy_setopt(curl, CURLOPT_POSTFIELDS, content_of(statement->rows));
    }
    curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers);
    CURLcode code = curl_easy_perform(curl);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, NULL);
    curl_slist_free_all(headers);
    curl_mime_free(form);
    return code;
}

static bool has_lost_keeper(const char *answer)
{
    const char *label = strstr(answer, "Code: ");
    long code = label ? strtol(label + strlen("Code: "), NULL, 10) : 0;
    return code == NO_ZOOKEEPER || code == TABLE_IS_READ_ONLY || code == KEEPER_EXCEPTION;
}

/* An INSERT has no answer, so any is an error that came too late for the status. */
static bool check_status(struct client *client, const struct statement *statement,
                         const struct reply *reply, struct error *error)
{
    bool is_insert = strncmp(statement->sql, "INSERT", strlen("INSERT")) == 0;
    long status = 0;
    curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &status);
    if (status == 200 && !(is_insert && arrlen(reply->buffer)))
        return true;
    SCOPED(scoped_free)
    char *quote = text_format("%.*s", (int)MIN(arrlen(reply->buffer), QUOTED_BYTES),
                              content_of(reply->buffer));
    for (char *end = quote; (end = strchr(end, '\n'));)
        *end = end[1] ? ' ' : 0;
    error_set(error, "ClickHouse at %s answers with status %ld: %s",
              client->location->nodes[client->node].text, status, quote);
    error->code = has_lost_keeper(quote) ? ECONNREFUSED : 0;
    return false;
}

enum outcome { DONE, ABANDONED, UNREACHED, DECLINED, BROKEN_OFF };

static enum outcome try_node(struct client *client, struct transfer *transfer)
{
    struct error *error = transfer->error;
    CURLcode code = perform(client, transfer);
    if (code == CURLE_OK)
        return check_status(client, transfer->statement, transfer->reply, error) ? DONE : DECLINED;
    if (code == CURLE_ABORTED_BY_CALLBACK)
        return ABANDONED;
    error_set(error, "ClickHouse at %s: %s", client->location->nodes[client->node].text,
              code == CURLE_WRITE_ERROR ? "the reply is over the limit of 1 GiB"
              : *transfer->trouble      ? transfer->trouble
                                        : curl_easy_strerror(code));
    curl_off_t connected_us = 0;
    curl_easy_getinfo(client->curl, CURLINFO_PRETRANSFER_TIME_T, &connected_us);
    bool is_away = code == CURLE_COULDNT_CONNECT || code == CURLE_COULDNT_RESOLVE_HOST ||
                   (code == CURLE_OPERATION_TIMEDOUT && !connected_us);
    error->code = is_away ? ECONNREFUSED : 0;
    return is_away ? UNREACHED : code == CURLE_WRITE_ERROR ? ABANDONED : BROKEN_OFF;
}

/* Of several failures, the first that a node has put into words says most. */
static bool try_in_turn(struct client *client, const struct transfer *first)
{
    size_t nodes = arrlenu(client->location->nodes);
    size_t preferred = *client->preferred;
    uint64_t began_ns = clock_monotonic_ns();
    struct error told = {0};
    for (size_t tried = 0; tried < nodes; tried++) {
        struct transfer transfer = *first;
        if (first->timeout_ms) {
            transfer.timeout_ms -= (long)((clock_monotonic_ns() - began_ns) / NS_PER_MS);
            if (transfer.timeout_ms <= 0)
                break;
        }
        client->node = (preferred + tried) % nodes;
        enum outcome outcome = try_node(client, &transfer);
        if (outcome == DONE && tried)
            *client->preferred = client->node;
        if (outcome == DONE || outcome == ABANDONED)
            return outcome == DONE;
        if (outcome != DECLINED) /* it may have used the time up */
            *client->preferred = (client->node + 1) % nodes;
        if (outcome != UNREACHED && !*told.message)
            told = *first->error;
    }
    if (*told.message)
        *first->error = told;
    return false;
}

bool client_run(struct client *client, const struct statement *statement, struct reply *reply,
                struct error *error)
{
    if (!client->curl && !(client->curl = curl_easy_init()))
        return FAIL(error, "cannot start libcurl");
    SCOPED(reply_clear) struct reply unread = {0};
    struct transfer transfer = {
        statement, reply ? reply : &unread, error,
        statement->timeout_ms || statement->may_go_on ? statement->timeout_ms : TIMEOUT_MS, ""};
    return statement->is_for_one_node ? try_node(client, &transfer) == DONE
                                      : try_in_turn(client, &transfer);
}

bool client_ask(struct client *client, struct reply *reply, struct error *error, const char *format,
                ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *sql;
    if (vasprintf(&sql, format, arguments) < 0)
        abort();
    va_end(arguments);
    bool done =
        client_run(client, &(struct statement){sql, .parameters = ONE_THREAD}, reply, error);
    free(sql);
    return done;
}

bool client_ask_node(struct client *client, char *sql, struct reply *reply, struct error *error)
{
    bool done = client_run(client, &(struct statement){sql, .is_for_one_node = true}, reply, error);
    free(sql);
    return done;
}

bool client_run_everywhere(struct client *client, const char *sql, const uint8_t *rows,
                           struct error *error)
{
    struct statement statement = {sql, rows, .is_for_one_node = true};
    for (size_t node = 0; node < arrlenu(client->location->nodes); node++) {
        client->node = node;
        if (!client_run(client, &statement, NULL, error) && error->code != ECONNREFUSED)
            return false;
    }
    return true;
}

void client_clear(struct client *client)
{
    curl_easy_cleanup(client->curl);
    client->curl = NULL;
}
