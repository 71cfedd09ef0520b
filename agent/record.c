/* Writes this host's intervals to a file or a pipe, each as soon as it ends.
 *
 * A recording ends when its command does, when its time is up, on a signal, or when the reader of
 * the pipe leaves. All but the last write what was measured since the last boundary, and an End. */
#include "agent/record.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

#include "agent/capture/capture.h"
#include "agent/tracing/settings.h"
#include "agent/uplink/settings.h"
#include "common/base/clock.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/stream/writer.h"

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};

struct record_settings {
    const char *output;
    uint64_t duration_ns;
};

static const struct option_row record_options[] = {
    {"output", "FILE", "where to write; - is standard output", option_text,
     offsetof(struct record_settings, output), .letter = 'o'},
    {"for", "DURATION", "stop after this long", option_duration,
     .offset = offsetof(struct record_settings, duration_ns)},
    {0},
};

struct recorder {
    struct record_settings settings;
    char **command; /* empty if there is none */
    uv_loop_t loop;
    uv_signal_t signals[LENGTH(stop_signals)];
    uv_timer_t deadline;
    uv_process_t child;
    bool child_runs;
    bool child_was_signalled;

    int descriptor;
    struct stream_writer writer;
    bool failed;
    struct error error;
};

static bool is_pipe(const struct recorder *recorder)
{
    return strcmp(recorder->settings.output, "-") == 0;
}

/* A command gets one signal, and the recording covers its shutdown. A second does not wait. */
static void stop(struct recorder *recorder, int signal_number)
{
    if (!recorder->child_runs || recorder->child_was_signalled) {
        uv_stop(&recorder->loop);
        return;
    }
    recorder->child_was_signalled = true;
    uv_process_kill(&recorder->child, signal_number);
}

static void flush(struct recorder *recorder)
{
    bool written = recorder->descriptor < 0 ||
                   file_write_all(recorder->descriptor, buffer_bytes(recorder->writer.output));
    array_reset(recorder->writer.output);
    if (written)
        return;
    if (errno != EPIPE) {
        error_set_errno(&recorder->error, "cannot write to %s",
                        is_pipe(recorder) ? "standard output" : recorder->settings.output);
        recorder->failed = true;
    }
    close(recorder->descriptor);
    recorder->descriptor = -1;
    stop(recorder, SIGTERM);
}

static void on_interval(void *context, const struct interval *interval)
{
    struct recorder *recorder = context;
    stream_write_interval(&recorder->writer, interval);
    flush(recorder);
}

static void on_signal(uv_signal_t *handle, int number)
{
    stop(handle->loop->data, number);
}

static void on_deadline(uv_timer_t *timer)
{
    stop(timer->loop->data, SIGTERM);
}

static void on_child_exit(uv_process_t *child, int64_t status, int signal_number)
{
    struct recorder *recorder = child->loop->data;
    recorder->child_runs = false;
    uv_stop(&recorder->loop);
    if ((!status && !signal_number) || recorder->child_was_signalled || recorder->failed)
        return;
    recorder->failed = true;
    error_set(&recorder->error, "%s ended with %s %d; the recording is complete",
              recorder->command[0], signal_number ? "signal" : "status",
              signal_number ? signal_number : (int)status);
}

/* The command's output must not land in the middle of the stream. */
static bool run_command(struct recorder *recorder, struct error *error)
{
    uv_stdio_container_t streams[] = {
        {UV_INHERIT_FD, .data.fd = STDIN_FILENO},
        {UV_INHERIT_FD, .data.fd = is_pipe(recorder) ? STDERR_FILENO : STDOUT_FILENO},
        {UV_INHERIT_FD, .data.fd = STDERR_FILENO},
    };
    uv_process_options_t options = {.exit_cb = on_child_exit,
                                    .file = recorder->command[0],
                                    .args = recorder->command,
                                    .stdio_count = LENGTH(streams),
                                    .stdio = streams};
    int result = uv_spawn(&recorder->loop, &recorder->child, &options);
    recorder->child_runs = result == 0;
    return result == 0 || FAIL(error, "cannot run %s: %s", options.file, uv_strerror(result));
}

/* Called once capture works, so that a failed start leaves an older recording as it was. */
static bool begin(struct recorder *recorder, const Wire__Host *host, struct error *error)
{
    const char *path = recorder->settings.output;
    recorder->descriptor = is_pipe(recorder)
                               ? STDOUT_FILENO
                               : open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    if (recorder->descriptor < 0)
        return FAIL_ERRNO(error, "cannot create %s", path);

    Wire__Begin opening = WIRE__BEGIN__INIT;
    opening.open_ended = !*recorder->command && !recorder->settings.duration_ns;
    stream_write_record(&recorder->writer, WIRE_RECORD(BEGIN, begin, &opening));
    stream_write_host(&recorder->writer, host);
    flush(recorder);

    uv_update_time(&recorder->loop);
    uv_timer_init(&recorder->loop, &recorder->deadline);
    if (recorder->settings.duration_ns)
        uv_timer_start(&recorder->deadline, on_deadline, recorder->settings.duration_ns / NS_PER_MS,
                       0);
    return recorder->descriptor < 0 || !*recorder->command || run_command(recorder, error);
}

static void end(struct recorder *recorder)
{
    stream_write_record(&recorder->writer, WIRE_RECORD(END, end, &(Wire__End)WIRE__END__INIT));
    flush(recorder);
    if (recorder->descriptor >= 0 && close(recorder->descriptor) != 0) {
        error_set_errno(&recorder->error, "cannot write to %s", recorder->settings.output);
        recorder->failed = true;
    }
}

static void close_handle(uv_handle_t *handle, void *context)
{
    (void)context;
    if (!uv_is_closing(handle))
        uv_close(handle, NULL);
}

static bool record(struct recorder *recorder, const struct capture_settings *settings)
{
    uv_loop_init(&recorder->loop);
    recorder->loop.data = recorder;
    for (size_t index = 0; index < LENGTH(stop_signals); index++) {
        uv_signal_init(&recorder->loop, &recorder->signals[index]);
        uv_signal_start(&recorder->signals[index], on_signal, stop_signals[index]);
    }

    struct feed_sink sink = {.interval = on_interval, .context = recorder};
    struct feed *feed = capture_open(&recorder->loop, settings, sink, &recorder->error);
    if (feed && begin(recorder, capture_host(feed), &recorder->error))
        uv_run(&recorder->loop, UV_RUN_DEFAULT);
    else
        recorder->failed = true;
    if (feed) {
        feed->close(feed);
        end(recorder);
    }

    uv_walk(&recorder->loop, close_handle, NULL);
    while (uv_loop_close(&recorder->loop) == UV_EBUSY)
        uv_run(&recorder->loop, UV_RUN_DEFAULT);
    stream_writer_clear(&recorder->writer);
    return !recorder->failed;
}

static bool check_call(const struct recorder *recorder, struct error *error)
{
    if (!recorder->settings.output)
        return FAIL_WRONG_CALL(error, "say where to record: -o FILE, or -o - for a pipe");
    if (is_pipe(recorder) && isatty(STDOUT_FILENO))
        return FAIL_WRONG_CALL(error, "a recording is binary, so pipe it into `kvmfleet top -i -` "
                                      "or use -o FILE; across ssh, leave out -t");
    return true;
}

int record_command(int argc, char **argv)
{
    struct recorder recorder = {.descriptor = -1};
    SCOPED(capture_settings_clear) struct capture_settings capture = capture_settings_default();
    struct uplink_settings unused = uplink_defaults;
    struct trace_settings unused_tracing = trace_defaults;
    const struct option_group groups[] = {
        {"Recording", record_options, &recorder.settings, IN_FLAGS},
        {"Capture", capture_options, &capture, IN_BOTH},
        {"Delivery", uplink_rows, &unused, IN_SETTINGS},
        {"Tracing", trace_rows, &unused_tracing, IN_SETTINGS},
        {0},
    };
    SCOPED(options_clear)
    struct options options = {
        .usage = "usage: kvmfleet-agent record -o FILE|- [OPTION...] [-- COMMAND...]\n\n"
                 "Records every guest of this host, until COMMAND ends or a signal arrives.",
        .groups = groups,
        .settings_path = AGENT_SETTINGS_PATH,
        .command_follows = true,
    };
    if (!options_parse(&options, argc, argv, &recorder.error))
        return error_report(&recorder.error);
    if (options.answered)
        return EXIT_SUCCESS;
    recorder.command = options.operands;
    if (!check_call(&recorder, &recorder.error) || !record(&recorder, &capture))
        return error_report(&recorder.error);
    return EXIT_SUCCESS;
}
