#include "aggregator/metrics/endpoint.h"

#include <dirent.h>
#include <fcntl.h>
#include <math.h>
#include <microhttpd.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "aggregator/metrics/exposition.h"
#include "common/base/clock.h"
#include "common/base/text.h"

/* A scrape holds a snapshot until it is read, so these bound the memory. */
enum { LIMIT_CONNECTIONS = 64, LIMIT_SCRAPES = 8, IDLE_SECONDS = 20 };
enum { LOOP_PATIENCE_SECONDS = 5, BLOCK_BYTES = 64 << 10 };

/* What the HTTP thread wants of the loop. */
struct errand {
    bool wants_figures;
    bool is_done;
    bool is_healthy;
    struct error trouble;
    struct snapshot snapshot;
    struct aggregator_figures figures;
};

struct endpoint {
    struct endpoint_source source;
    char *archive_folder;
    struct MHD_Daemon *daemon;
    unsigned scrapes; /* of the HTTP thread */

    uv_async_t wake;
    uv_mutex_t lock; /* guards the rest */
    uv_cond_t changed;
    struct errand *errand;
    bool is_closing;
};

struct scrape {
    struct endpoint *endpoint;
    struct exposition *exposition;
};

static void on_wake(uv_async_t *wake)
{
    struct endpoint *endpoint = wake->data;
    const struct endpoint_source *source = &endpoint->source;
    uv_mutex_lock(&endpoint->lock);
    struct errand *errand = endpoint->errand;
    if (errand && !errand->is_done) {
        errand->is_healthy = source->check(source->context, &errand->trouble);
        if (errand->wants_figures)
            source->fill(source->context, &errand->snapshot, &errand->figures);
        errand->is_done = true;
        uv_cond_signal(&endpoint->changed);
    }
    uv_mutex_unlock(&endpoint->lock);
}

static bool run_errand(struct endpoint *endpoint, struct errand *errand)
{
    uv_mutex_lock(&endpoint->lock);
    endpoint->errand = errand;
    uv_async_send(&endpoint->wake);
    int status = 0;
    while (!errand->is_done && !endpoint->is_closing && !status)
        status = uv_cond_timedwait(&endpoint->changed, &endpoint->lock,
                                   LOOP_PATIENCE_SECONDS * NS_PER_SECOND);
    endpoint->errand = NULL;
    uv_mutex_unlock(&endpoint->lock);
    if (errand->is_done)
        return true;
    if (!status)
        return FAIL(&errand->trouble, "the aggregator is stopping");
    return FAIL(&errand->trouble, "the aggregator's event loop has not answered for %d seconds",
                LOOP_PATIENCE_SECONDS);
}

/* Here and not on the loop, since a disk may be slow. */
static void measure_archive(const char *path, struct aggregator_figures *figures)
{
    figures->archive_bytes = figures->available_bytes = NAN;
    DIR *folder = opendir(path);
    if (!folder)
        return;
    figures->archive_bytes = 0;
    struct stat file;
    for (const struct dirent *entry = readdir(folder); entry; entry = readdir(folder))
        if (fstatat(dirfd(folder), entry->d_name, &file, 0) == 0 && S_ISREG(file.st_mode))
            figures->archive_bytes += (double)file.st_size;
    struct statvfs disk;
    if (fstatvfs(dirfd(folder), &disk) == 0)
        figures->available_bytes = (double)disk.f_bavail * (double)disk.f_frsize;
    closedir(folder);
}

static void measure_process(struct aggregator_figures *figures)
{
    struct timespec cpu;
    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &cpu);
    figures->cpu_seconds = (double)cpu.tv_sec + (double)cpu.tv_nsec / NS_PER_SECOND;
    size_t resident;
    figures->resident_bytes = uv_resident_set_memory(&resident) ? NAN : (double)resident;
}

static enum MHD_Result send_response(struct MHD_Connection *connection, unsigned status,
                                     struct MHD_Response *response, const char *type)
{
    if (!response)
        return MHD_NO;
    MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, "GET, HEAD");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static enum MHD_Result send_line(struct MHD_Connection *connection, unsigned status,
                                 const char *text)
{
    SCOPED(scoped_free) char *line = text_format("%s\n", text);
    return send_response(connection, status,
                         MHD_create_response_from_buffer(strlen(line), line, MHD_RESPMEM_MUST_COPY),
                         "text/plain; charset=utf-8");
}

static ssize_t read_scrape(void *context, uint64_t position, char *output, size_t room)
{
    (void)position;
    const struct scrape *scrape = context;
    size_t size = exposition_read(scrape->exposition, (uint8_t *)output, room);
    return size ? (ssize_t)size : MHD_CONTENT_READER_END_OF_STREAM;
}

static void end_scrape(void *context)
{
    struct scrape *scrape = context;
    scrape->endpoint->scrapes--;
    exposition_free(scrape->exposition);
    free(scrape);
}

static enum MHD_Result serve_metrics(struct endpoint *endpoint, struct MHD_Connection *connection)
{
    if (endpoint->scrapes == LIMIT_SCRAPES)
        return send_line(connection, MHD_HTTP_SERVICE_UNAVAILABLE,
                         "too many scrapes are under way; try again");
    struct errand errand = {.wants_figures = true};
    if (!run_errand(endpoint, &errand))
        return send_line(connection, MHD_HTTP_SERVICE_UNAVAILABLE, errand.trouble.message);
    errand.figures.healthy = errand.is_healthy;
    measure_archive(endpoint->archive_folder, &errand.figures);
    measure_process(&errand.figures);
    snapshot_add(&errand.snapshot, OF_AGGREGATOR, NULL, "version=\"" KVMFLEET_VERSION "\"",
                 &errand.figures, sizeof errand.figures);

    const char *accepted =
        MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_ACCEPT_ENCODING);
    /* Plain text always does, and is the answer to anyone who gives gzip a weight. */
    bool gzip = accepted && strcasestr(accepted, "gzip") && !strcasestr(accepted, "gzip;");
    struct scrape *scrape = NEW(struct scrape);
    *scrape = (struct scrape){endpoint, exposition_new(errand.snapshot, gzip)};
    endpoint->scrapes++;
    struct MHD_Response *response = MHD_create_response_from_callback(
        MHD_SIZE_UNKNOWN, BLOCK_BYTES, read_scrape, scrape, end_scrape);
    if (!response)
        end_scrape(scrape);
    else if (gzip)
        MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_ENCODING, "gzip");
    return send_response(connection, MHD_HTTP_OK, response,
                         "text/plain; version=0.0.4; charset=utf-8");
}

/* Answering before the request's body has been read closes the connection afterwards. So a body is
 * never read, and no idle scraper keeps one of the few connections. */
static enum MHD_Result on_request(void *context, struct MHD_Connection *connection, const char *url,
                                  const char *method, const char *version, const char *upload,
                                  size_t *upload_size, // NOLINT(readability-non-const-parameter)
                                  void **request)
{
    (void)version, (void)upload, (void)upload_size, (void)request;
    struct endpoint *endpoint = context;
    if (strcmp(method, MHD_HTTP_METHOD_GET) != 0 && strcmp(method, MHD_HTTP_METHOD_HEAD) != 0)
        return send_line(connection, MHD_HTTP_METHOD_NOT_ALLOWED, "only GET and HEAD are served");
    if (strcmp(url, "/metrics") == 0)
        return serve_metrics(endpoint, connection);
    if (strcmp(url, "/healthz") != 0)
        return send_line(connection, MHD_HTTP_NOT_FOUND, "there are /metrics and /healthz");
    struct errand errand = {0};
    if (run_errand(endpoint, &errand) && errand.is_healthy)
        return send_line(connection, MHD_HTTP_OK, "ok");
    return send_line(connection, MHD_HTTP_SERVICE_UNAVAILABLE, errand.trouble.message);
}

static void never_accept(uv_stream_t *listener, int status)
{
    (void)listener, (void)status;
}

static void free_handle(uv_handle_t *handle)
{
    free(handle);
}

/* Binds as every listener of ours does, and takes the socket away from the loop. Or returns -1. */
static int listen_at(uv_loop_t *loop, struct address *address, struct error *error)
{
    uv_tcp_t *listener = NEW(uv_tcp_t);
    uv_tcp_init(loop, listener);
    int descriptor = -1;
    if (address_listen(address, listener, never_accept, error)) {
        uv_fileno((uv_handle_t *)listener, &descriptor);
        descriptor = fcntl(descriptor, F_DUPFD_CLOEXEC, 0);
        if (descriptor < 0)
            error_set_errno(error, "cannot listen on %s", address->text);
    }
    uv_close((uv_handle_t *)listener, free_handle);
    return descriptor;
}

struct endpoint *endpoint_open(uv_loop_t *loop, struct address *address,
                               struct endpoint_source source, struct error *error)
{
    int descriptor = listen_at(loop, address, error);
    if (descriptor < 0)
        return NULL;
    struct endpoint *endpoint = NEW(struct endpoint);
    *endpoint = (struct endpoint){.source = source,
                                  .archive_folder =
                                      text_copy(source.archive_folder ? source.archive_folder : ""),
                                  .wake.data = endpoint};
    if (uv_mutex_init(&endpoint->lock) || uv_cond_init(&endpoint->changed) ||
        uv_async_init(loop, &endpoint->wake, on_wake))
        abort(); /* out of memory */
    endpoint->daemon = MHD_start_daemon(
        MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, NULL, NULL, on_request, endpoint,
        MHD_OPTION_LISTEN_SOCKET, descriptor, MHD_OPTION_CONNECTION_LIMIT, LIMIT_CONNECTIONS,
        MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
    if (endpoint->daemon)
        return endpoint;
    error_set_errno(error, "cannot serve HTTP on %s", address->text);
    endpoint_close(endpoint);
    return NULL;
}

static void on_closed(uv_handle_t *wake)
{
    struct endpoint *endpoint = wake->data;
    uv_cond_destroy(&endpoint->changed);
    uv_mutex_destroy(&endpoint->lock);
    free(endpoint->archive_folder);
    free(endpoint);
}

void endpoint_close(struct endpoint *endpoint)
{
    if (!endpoint)
        return;
    uv_mutex_lock(&endpoint->lock);
    endpoint->is_closing = true;
    uv_cond_signal(&endpoint->changed);
    uv_mutex_unlock(&endpoint->lock);
    if (endpoint->daemon)
        MHD_stop_daemon(endpoint->daemon);
    uv_close((uv_handle_t *)&endpoint->wake, on_closed);
}
