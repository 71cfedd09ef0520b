/* Files, pipes and the local agent as a source.
 *
 * The first question starts a pipe reader on each pipe. A question then waits until the pipe
 * readers are ready: each has ended or run out of time or, if the source is live, has given an
 * interval. A worker thread then reads the files and finishes the answer. A single question takes
 * the pipes' intervals as they come, unless it must first know where they end; otherwise they wait
 * in backlogs. */
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "aggregator/cli/source/files.h"
#include "aggregator/cli/source/kind.h"
#include "aggregator/cli/source/local_agent.h"
#include "aggregator/cli/source/pipe_reader.h"
#include "aggregator/query/answer.h"
#include "common/base/clock.h"
#include "common/base/text.h"
#include "common/model/event.h"
#include "common/model/message.h"

#define GLANCE_NS (5 * NS_PER_SECOND)

struct recorded {
    struct source source;
    const struct source_options *options;
    enum source_mode mode;
    uv_async_t news;
    uv_timer_t deadline;
    uv_work_t work;
    unsigned users; /* the two handles, and the worker while it runs */
    bool has_started;
    bool is_working;
    atomic_bool is_closing;

    struct files files;
    uv_mutex_t lock;
    struct pipe_reader *pipe_readers;
    struct local_agent agent;
    char *agent_said;
    bool has_failed; /* an input did, so every question fails */
    struct error failure;

    /* The worker's while it runs. */
    struct query *query;
    struct intern_table spared;
    bool is_settled; /* so this reading is the last */
    char **notices;
    Wire__Answer *answer;
    bool saw_the_end;
    struct error error;
};

/* Call it with the lock held. The window may be NULL. */
static bool read_pipe_readers(struct recorded *recorded, const struct span *window,
                              struct error *error)
{
    Wire__Query request = *recorded->source.query;
    int64_t now_ns = recorded->files.end_ns;
    bool is_open_ended = false;
    recorded->saw_the_end = true;
    array_each(reader, recorded->pipe_readers) {
        now_ns = MAX(now_ns, reader->census.end_ns);
        is_open_ended |= reader->is_open_ended;
        recorded->saw_the_end &= reader->has_ended;
    }
    if (!is_open_ended || recorded->mode != SOURCE_LIVE)
        request.default_span_ns = 0;
    if (!recorded->query)
        recorded->query =
            query_new(&request, query_needs_clock(&request) ? now_ns : QUERY_NO_CLOCK, error);
    if (!recorded->query)
        return false;
    if (!recorded->pipe_readers)
        query_allow_pooling(recorded->query, &recorded->spared);
    if (window)
        query_set_window(recorded->query, *window);
    if (recorded->is_settled)
        query_set_sink(recorded->query, recorded->options->sink);

    array_each(reader, recorded->pipe_readers) {
        census_tell(&reader->census, reader->has_ended, recorded->query);
        if (!backlog_replay(&reader->backlog, recorded->query, error))
            return FAIL_CONTEXT(error, "%s", reader->name);
        if (reader->warning)
            arrput(recorded->notices, text_copy(reader->warning));
        if (reader->backlog.dropped_until_ns > query_window(recorded->query).start_ns)
            arrput(recorded->notices, text_format("the older part of %s is no longer kept; "
                                                  "record to a file to see it all",
                                                  reader->name));
    }
    return true;
}

static bool needs_clock(const struct recorded *recorded)
{
    Wire__Query whole = *recorded->source.query;
    whole.default_span_ns = 0;
    return query_needs_clock(&whole);
}

static bool read_inputs(struct recorded *recorded, const struct span *window, struct error *error)
{
    uv_mutex_lock(&recorded->lock);
    bool read = read_pipe_readers(recorded, window, error);
    uv_mutex_unlock(&recorded->lock);
    return read && files_read(&recorded->files, recorded->query, &recorded->notices, error);
}

static void forget_reading(struct recorded *recorded)
{
    text_free_all(&recorded->notices);
    query_free(recorded->query);
    recorded->query = NULL;
}

static bool read_again(struct recorded *recorded, struct error *error)
{
    struct span window = query_window(recorded->query);
    forget_reading(recorded);
    return read_inputs(recorded, &window, error);
}

/* Only the reading tells whether files overlap, how far long intervals widen the window, and which
 * guests must not be pooled. A pipe that fed the query as it came cannot be read again. */
static bool read_until_settled(struct recorded *recorded, struct error *error)
{
    bool can_start_over = !recorded->query || !recorded->pipe_readers;
    if (!read_inputs(recorded, NULL, error))
        return false;
    if (can_start_over && overlaps_choose(&recorded->files.overlaps)) {
        forget_reading(recorded);
        if (!read_inputs(recorded, NULL, error))
            return false;
    }
    while (can_start_over &&
           (query_has_passed_some(recorded->query) || !query_settle(recorded->query)))
        if (!read_again(recorded, error))
            return false;
    recorded->is_settled = can_start_over && recorded->source.query->recording;
    if (recorded->is_settled && !read_again(recorded, error))
        return false;
    if (overlaps_lose_some(&recorded->files.overlaps))
        query_note_skipped_part(recorded->query);
    return true;
}

static void work_out_answer(uv_work_t *work)
{
    struct recorded *recorded = work->data;
    struct error *error = &recorded->error;
    bool lacks_end =
        !recorded->files.end_ns &&
        (needs_clock(recorded) || (recorded->pipe_readers && recorded->mode == SOURCE_LIVE));
    if ((!lacks_end || files_read(&recorded->files, NULL, NULL, error)) &&
        read_until_settled(recorded, error))
        recorded->answer = query_finish(recorded->query, error);
    overlaps_clear(&recorded->files.overlaps);
    intern_table_clear(&recorded->spared);
    recorded->is_settled = false;
}

static void drop_pipe_readers(struct recorded *recorded)
{
    free(recorded->agent_said);
    array_each(reader, recorded->pipe_readers)
        pipe_reader_clear(reader);
    arrfree(recorded->pipe_readers);
    local_agent_finish(&recorded->agent, true, &recorded->agent_said, &(struct error){0});
    text_replace(&recorded->agent_said, NULL);
}

static void release(struct recorded *recorded)
{
    if (--recorded->users)
        return;
    drop_pipe_readers(recorded);
    query_free(recorded->query);
    arrfree(recorded->files.paths);
    uv_mutex_destroy(&recorded->lock);
    source_free(&recorded->source);
}

static void on_worked(uv_work_t *work, int status)
{
    (void)status;
    struct recorded *recorded = work->data;
    Wire__Answer *answer = recorded->answer;
    for (size_t index = 0; answer && index < arrlenu(recorded->notices); index++)
        answer_add_notice(answer, recorded->notices[index]);
    if (answer && recorded->agent_said)
        answer_add_notice(answer, recorded->agent_said);
    forget_reading(recorded);
    recorded->answer = NULL;
    recorded->is_working = false;
    recorded->source.has_ended = recorded->saw_the_end;
    if (recorded->is_closing)
        message_free(answer);
    else
        source_reply(&recorded->source, answer, &recorded->error);
    release(recorded);
}

static void on_deadline(uv_timer_t *deadline)
{
    struct recorded *recorded = deadline->data;
    array_each(reader, recorded->pipe_readers)
        pipe_reader_stop(reader);
}

/* Notes any failure too. The agent's own message says more than that its pipe was empty. */
static bool pipe_readers_are_ready(struct recorded *recorded)
{
    bool are_ready = true;
    bool have_ended = true;
    bool are_bounded = recorded->mode == SOURCE_GLANCE;
    uv_mutex_lock(&recorded->lock);
    array_each(reader, recorded->pipe_readers) {
        are_ready &= reader->has_ended || (recorded->mode == SOURCE_LIVE && reader->census.end_ns);
        are_bounded &= reader->has_ended || reader->is_open_ended;
        have_ended &= reader->has_ended;
        if (reader->has_ended && reader->has_failed && !recorded->has_failed) {
            recorded->has_failed = true;
            recorded->failure = reader->error;
        }
    }
    uv_mutex_unlock(&recorded->lock);
    if (have_ended && recorded->agent.pid) {
        struct error error = {0};
        bool was_refused = recorded->has_failed && recorded->pipe_readers[0].census.end_ns;
        if (!local_agent_finish(&recorded->agent, was_refused, &recorded->agent_said, &error) &&
            !was_refused) {
            recorded->has_failed = true;
            recorded->failure = error;
        }
    }
    if (are_bounded && !are_ready && !recorded->options->local &&
        !uv_is_active((uv_handle_t *)&recorded->deadline))
        uv_timer_start(&recorded->deadline, on_deadline, GLANCE_NS / NS_PER_MS, 0);
    return are_ready;
}

static void on_news(uv_async_t *news)
{
    struct recorded *recorded = news->data;
    if (!recorded->source.query || recorded->is_working)
        return;
    bool is_ready = pipe_readers_are_ready(recorded);
    if (recorded->has_failed) {
        recorded->source.has_ended = true;
        source_reply(&recorded->source, NULL, &recorded->failure);
    } else if (is_ready) {
        recorded->is_working = true;
        recorded->users++;
        recorded->error = (struct error){0};
        uv_queue_work(news->loop, &recorded->work, work_out_answer, on_worked);
    }
}

static uint32_t probes_needed(const Wire__Query *query)
{
    uint32_t probes = PROBES_DEFAULT;
    repeated_each(table, query, tables)
        if (table->event < EVENT_COUNT)
            probes |= event_kinds[table->event].counted_by;
    return probes;
}

static void add_pipe_reader(struct recorded *recorded, const char *name, int descriptor)
{
    struct pipe_reader reader = {name,
                                 descriptor,
                                 recorded->options->kallsyms,
                                 &recorded->lock,
                                 &recorded->news,
                                 .is_live = recorded->mode == SOURCE_LIVE};
    arrput(recorded->pipe_readers, reader);
}

static bool open_agent(struct recorded *recorded, struct error *error)
{
    uint64_t for_ns = recorded->options->for_ns;
    if (!for_ns && recorded->mode != SOURCE_LIVE)
        for_ns = GLANCE_NS;
    int descriptor = local_agent_start(&recorded->agent, probes_needed(recorded->source.query),
                                       for_ns, recorded->options->interval_ns, error);
    if (descriptor >= 0)
        add_pipe_reader(recorded, "the local agent's stream", descriptor);
    return descriptor >= 0;
}

static bool open_input(struct recorded *recorded, const char *path, struct error *error)
{
    bool is_standard = strcmp(path, "-") == 0;
    struct stat status;
    if (!is_standard &&
        (stat(path, &status) < 0 || S_ISREG(status.st_mode) || S_ISDIR(status.st_mode))) {
        arrput(recorded->files.paths, path);
        return true;
    }
    const char *name = is_standard ? "standard input" : path;
    int descriptor =
        is_standard ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0) : open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return FAIL_ERRNO(error, "cannot open %s", name);
    if (isatty(descriptor)) {
        close(descriptor);
        return FAIL_WRONG_CALL(error, "%s is a terminal; pipe a recording into it", name);
    }
    add_pipe_reader(recorded, name, descriptor);
    return true;
}

/* A faulty question is refused before any time is spent on capture. */
static bool start(struct recorded *recorded, struct error *error)
{
    Wire__Query request = *recorded->source.query;
    request.default_span_ns = 0;
    bool streams = recorded->mode <= SOURCE_GLANCE && !needs_clock(recorded);
    bool has_relative_times =
        (request.since && request.since->relative) || (request.until && request.until->relative);
    if (has_relative_times)
        request.since = request.until = NULL;
    struct query *query = query_new(&request, QUERY_NO_CLOCK, error);
    if (!query)
        return false;
    if (streams)
        recorded->query = query;
    else
        query_free(query);

    bool opened = !recorded->options->local || open_agent(recorded, error);
    array_each(path, recorded->options->inputs)
        opened = opened && open_input(recorded, *path, error);
    if (streams && recorded->pipe_readers)
        query_set_sink(query, recorded->options->sink);
    array_each(reader, recorded->pipe_readers) {
        reader->query = recorded->query;
        pipe_reader_start(reader);
    }
    uint64_t for_ns = recorded->options->for_ns;
    if (for_ns && !recorded->options->local)
        uv_timer_start(&recorded->deadline, on_deadline, for_ns / NS_PER_MS, 0);
    if (opened && for_ns && !recorded->pipe_readers)
        return FAIL_WRONG_CALL(error, "--for bounds --local or a pipe; read a file --since a time");
    return opened;
}

static void ask_recorded(struct source *source)
{
    struct recorded *recorded = (struct recorded *)source;
    if (recorded->agent.pid && probes_needed(source->query) & ~recorded->agent.probes) {
        drop_pipe_readers(recorded);
        recorded->has_started = false;
    }
    if (!recorded->has_started)
        recorded->has_failed = !start(recorded, &recorded->failure);
    recorded->has_started = true;
    uv_async_send(&recorded->news);
}

/* The agent writes its last, partial interval before it ends. */
static void end_input(struct source *source)
{
    struct recorded *recorded = (struct recorded *)source;
    if (recorded->agent.pid)
        kill(recorded->agent.pid, SIGTERM);
    else
        on_deadline(&recorded->deadline);
}

static void on_handle_closed(uv_handle_t *handle)
{
    release(handle->data);
}

static void close_recorded(struct source *source)
{
    struct recorded *recorded = (struct recorded *)source;
    recorded->is_closing = true;
    array_each(reader, recorded->pipe_readers)
        pipe_reader_stop(reader);
    uv_close((uv_handle_t *)&recorded->news, on_handle_closed);
    uv_close((uv_handle_t *)&recorded->deadline, on_handle_closed);
}

static char *describe(const struct source_options *options)
{
    if (options->local)
        return text_copy("this host");
    if (arrlen(options->inputs) > 1)
        return text_format("%td recordings", arrlen(options->inputs));
    return text_copy(strcmp(options->inputs[0], "-") == 0 ? "standard input" : options->inputs[0]);
}

struct source *recorded_open(uv_loop_t *loop, const struct source_options *options,
                             enum source_mode mode, struct error *error)
{
    static const struct source_kind kind = {ask_recorded, close_recorded, end_input};
    struct recorded *recorded = NEW(struct recorded);
    int status = uv_async_init(loop, &recorded->news, on_news);
    if (status < 0) {
        error_set(error, "cannot wait for the inputs: %s", uv_strerror(status));
        free(recorded);
        return NULL;
    }
    recorded->source = (struct source){.kind = &kind, .name = describe(options)};
    recorded->options = options;
    recorded->files = (struct files){.kallsyms = options->kallsyms,
                                     .is_abandoned = &recorded->is_closing,
                                     .permille = &recorded->source.permille};
    recorded->mode = mode;
    recorded->users = 2;
    uv_mutex_init(&recorded->lock);
    uv_timer_init(loop, &recorded->deadline);
    recorded->news.data = recorded->deadline.data = recorded->work.data = recorded;
    return &recorded->source;
}
