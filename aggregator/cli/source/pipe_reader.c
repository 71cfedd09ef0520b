#include "aggregator/cli/source/pipe_reader.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/samples/recording.h"

#define KEPT_NS (15 * NS_PER_MINUTE)

static bool take(struct pipe_reader *reader, const struct interval *interval, struct error *error)
{
    uv_mutex_lock(reader->lock);
    if (!reader->census.end_ns)
        uv_async_send(reader->news);
    reader->is_open_ended = recording_is_open_ended(reader->recording);
    census_add(&reader->census, interval);
    bool forgets = reader->is_live && reader->is_open_ended;
    if (!reader->query)
        backlog_add(&reader->backlog, interval, forgets ? reader->census.end_ns - KEPT_NS : 0);
    bool taken = !reader->query || query_add(reader->query, interval, error);
    reader->has_failed = !taken;
    uv_mutex_unlock(reader->lock);
    return taken;
}

static bool read_all(struct pipe_reader *reader, struct error *error)
{
    reader->recording = recording_adopt(reader->descriptor, &reader->stop, reader->name, error);
    if (reader->recording)
        recording_use_kallsyms(reader->recording, reader->kallsyms);
    const struct interval *interval;
    while (reader->recording && recording_next(reader->recording, &interval, error)) {
        if (!interval)
            return true;
        if (!take(reader, interval, error))
            return false;
    }
    return false;
}

static void *run_pipe_reader(void *context)
{
    struct pipe_reader *reader = context;
    struct error error = {0};
    bool read = read_all(reader, &error);

    uv_mutex_lock(reader->lock);
    reader->has_ended = true;
    reader->error = error;
    /* An input that was stopped here looks cut off or empty, which is no news to the user. */
    reader->has_failed |= !read && !reader->is_stopping;
    if (read)
        census_add_host(&reader->census, recording_host(reader->recording));
    if (read && !reader->is_stopping && recording_warning(reader->recording))
        reader->warning = text_copy(recording_warning(reader->recording));
    uv_async_send(reader->news);
    uv_mutex_unlock(reader->lock);
    return NULL;
}

void pipe_reader_start(struct pipe_reader *reader)
{
    reader->stop = eventfd(0, EFD_CLOEXEC);
    int status =
        reader->stop < 0 ? errno : pthread_create(&reader->thread, NULL, run_pipe_reader, reader);
    reader->is_running = status == 0;
    if (reader->is_running)
        return;
    close(reader->descriptor);
    close(reader->stop);
    reader->has_ended = reader->has_failed = true;
    error_set(&reader->error, "cannot start a thread: %s", uv_strerror(-status));
}

void pipe_reader_stop(struct pipe_reader *reader)
{
    if (!reader->is_running)
        return;
    uv_mutex_lock(reader->lock);
    reader->is_stopping = true;
    uv_mutex_unlock(reader->lock);
    eventfd_write(reader->stop, 1);
    pthread_join(reader->thread, NULL);
    close(reader->stop);
    recording_close(reader->recording);
    reader->recording = NULL;
    reader->is_running = false;
}

void pipe_reader_clear(struct pipe_reader *reader)
{
    pipe_reader_stop(reader);
    census_clear(&reader->census);
    backlog_clear(&reader->backlog);
    free(reader->warning);
}
