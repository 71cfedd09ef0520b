/* `kvmfleet stat`, which stands in for kvm_stat and keeps its layouts. sampler.c cuts one host's
 * data into periods, and counts.c adds them up by field. batch.c prints one period, logbook.c a
 * line for each, and screen.c runs the full screen.
 *
 * -1 fails on a gap, since its layout cannot show one. While an aggregator does not answer, the
 * log and the screen say so and wait. The full screen needs a terminal.
 *
 * This file chooses the mode, and runs the two that print: batch and log. */
#include <errno.h>
#include <signal.h>

#include "aggregator/cli/commands.h"
#include "aggregator/cli/output/output.h"
#include "aggregator/cli/stat/monitor.h"
#include "aggregator/cli/stat/print.h"
#include "common/base/log.h"
#include "common/base/memory.h"

/* SIGHUP is last, as only a log file takes it. */
static const int log_signals[] = {SIGINT, SIGTERM, SIGHUP};

struct printer {
    const struct stat_options *options;
    bool logs;
    struct logbook logbook;
    struct sampler *sampler;
    uv_signal_t signals[LENGTH(log_signals)];
    size_t signal_count;
    bool has_begun;
    bool was_signalled;
    bool has_failed;
    struct error *error;
};

static void on_end(void *context, const struct error *error)
{
    struct printer *printer = context;
    /* A reader such as head has all that it wants. */
    if (error && (error->code != EPIPE || printer->options->log_path)) {
        printer->has_failed = true;
        *printer->error = *error;
    }
    sampler_close(printer->sampler);
    for (size_t index = 0; index < printer->signal_count; index++)
        uv_close((uv_handle_t *)&printer->signals[index], NULL);
}

static bool on_answer(void *context, const Wire__Answer *answer, struct error *error)
{
    struct printer *printer = context;
    if (!printer->has_begun) {
        output_notices(answer);
        if (sample_origin(answer))
            log_warning("these counts were %s, not measured", sample_origin(answer));
    }
    printer->has_begun = true;
    if (printer->options->providers.statistics)
        statistics_read(printer->options->providers.statistics);
    return printer->logs ? logbook_add(&printer->logbook, answer, error)
                         : batch_print(printer->options, answer, error);
}

static bool on_skip(void *context, const char *reason, struct error *error)
{
    return logbook_skip(&((struct printer *)context)->logbook, reason, error);
}

static void on_stall(void *context, const struct error *error)
{
    (void)context;
    log_warning("%s; the log will catch up when the aggregator answers", error->message);
}

/* A live log first gets the lines that are due. Nothing else is worth waiting for. */
static void on_signal(uv_signal_t *handle, int number)
{
    struct printer *printer = handle->data;
    struct error error = {0};
    if (number == SIGHUP) {
        if (!logbook_open(&printer->logbook, &error))
            on_end(printer, &error);
    } else if (printer->has_begun && printer->options->source.local && !printer->was_signalled) {
        printer->was_signalled = true;
        sampler_finish(printer->sampler);
    } else {
        on_end(printer, NULL);
    }
}

static bool print(uv_loop_t *loop, const struct stat_options *options, struct error *error)
{
    struct printer printer = {
        options, options->logs && !options->lists_fields, {.options = options}, .error = error};
    static const struct sampler_events events = {on_answer, on_end, on_stall, on_skip};
    if (!printer.logs || logbook_open(&printer.logbook, error))
        printer.sampler = sampler_open(loop, options, printer.logs ? PACE_STEPS : PACE_ONCE,
                                       &events, &printer, error);
    size_t watched = printer.sampler && printer.logs ? LENGTH(log_signals) - !options->log_path : 0;
    for (size_t index = 0; index < watched; index++) {
        uv_signal_t *handle = &printer.signals[printer.signal_count++];
        uv_signal_init(loop, handle);
        handle->data = &printer;
        uv_signal_start(handle, on_signal, log_signals[index]);
    }
    uv_run(loop, UV_RUN_DEFAULT);
    logbook_clear(&printer.logbook);
    return printer.sampler && !printer.has_failed;
}

bool stat_command(int argc, char **argv, struct error *error)
{
    SCOPED(stat_options_clear) struct stat_options options = {0};
    if (!stat_options_start(&options, argc, argv, error))
        return options.parsed.answered;
    uv_loop_t loop;
    if (!source_loop_open(&loop, error))
        return false;
    bool prints = options.once || options.logs || options.lists_fields;
    bool succeeded = prints ? print(&loop, &options, error) : monitor_run(&loop, &options, error);
    uv_loop_close(&loop);
    return succeeded;
}
