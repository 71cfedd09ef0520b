/* `kvmfleet export`: a window's own data, to take away. The source sends a recording part by
 * part. Each part is written as it comes, or export_rows.c turns it into rows, so memory does
 * not grow.
 *
 * The file is made with the first part, so a wrong call spoils none. A failure after that says
 * that the export is incomplete. A window without data is a failure too. */
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>
#include <unistd.h>

#include "aggregator/cli/commands.h"
#include "aggregator/cli/history/export_rows.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/output/output.h"
#include "aggregator/cli/report.h"
#include "common/base/log.h"
#include "common/model/event.h"
#include "common/model/message.h"

struct export_call {
    const char *path;
    uint32_t event;          /* EVENT_COUNT for all */
    struct printer *printer; /* NULL for a recording */
    bool whole_host;
    bool has_begun;
};

static enum format format_of_path(const char *path)
{
    const char *ending = strrchr(path ?: "", '.') ?: "";
    if (strcasecmp(ending, ".csv") == 0)
        return FORMAT_CSV;
    bool is_json = strcasecmp(ending, ".jsonl") == 0 || strcasecmp(ending, ".ndjson") == 0 ||
                   strcasecmp(ending, ".json") == 0;
    return is_json ? FORMAT_JSON_LINES : FORMAT_RECORDING;
}

static bool is_an_input(const char *path, const char *const *inputs)
{
    struct stat output;
    struct stat input;
    array_each(name, inputs)
        if (stat(path, &output) == 0 && stat(*name, &input) == 0 && input.st_dev == output.st_dev &&
            input.st_ino == output.st_ino)
            return true;
    return false;
}

static bool check(const struct export_call *call, const struct query_options *options,
                  struct error *error)
{
    if (*options->selection.sort || options->selection.reverse || options->has_limit)
        return FAIL_WRONG_CALL(error, "export takes no --sort or --limit; use `kvmfleet report`");
    if (call->whole_host && options->source.redaction)
        return FAIL_WRONG_CALL(error, "choose one of --whole-host and --redact");
    if (call->path && is_an_input(call->path, options->source.inputs))
        return FAIL_WRONG_CALL(error, "%s is an input too; choose another -o", call->path);
    if (options->format != FORMAT_RECORDING)
        return true;
    if (*options->filter.key_pattern || options->filter.n_vcpus || call->event != EVENT_COUNT ||
        options->columns.names)
        return FAIL_WRONG_CALL(
            error, "a recording holds whole intervals; --columns, --event, --key and --vcpu "
                   "go with --format csv or jsonl");
    return call->path || !isatty(STDOUT_FILENO) ||
           FAIL_WRONG_CALL(error, "a recording is binary; give -o FILE, or --format csv or jsonl");
}

static bool check_output(const struct export_call *call, struct error *error)
{
    return (fflush(stdout) == 0 && !ferror(stdout)) ||
           FAIL_ERRNO(error, "cannot write to %s", call->path ?: "standard output");
}

/* The file is made with the first part, so that a mistake in the call spoils none. */
static bool write_part(void *context, struct bytes part, struct error *error)
{
    struct export_call *call = context;
    if (!call->has_begun && call->path && !freopen(call->path, "we", stdout))
        return FAIL_ERRNO(error, "cannot create %s", call->path);
    call->has_begun = true;
    if (!call->printer)
        fwrite(part.data, 1, part.size, stdout);
    else if (!printer_feed(call->printer, part, error))
        return false;
    return check_output(call, error);
}

static bool write_end(struct export_call *call, const Wire__Answer *answer, struct error *error)
{
    if (!write_part(call, (struct bytes){answer->recording.data, answer->recording.len}, error))
        return false;
    if (call->printer)
        printer_add_gaps(call->printer, answer->tables[0]);
    return check_output(call, error);
}

static bool chooses_guests(const Wire__Filter *filter)
{
    return filter->n_guests || filter->n_pids || filter->n_labels;
}

static void tell(const struct export_call *call, const struct query_options *options,
                 const Wire__Answer *answer)
{
    output_warnings(answer, answer->tables[0]);
    if (options->format == FORMAT_RECORDING && chooses_guests(&options->filter) &&
        !answer->is_redacted)
        log_warning("the recording holds every guest of the hosts that passed the filter");
    if (call->path)
        log_line("wrote %s: %s", call->path, BRIEF(cell_of_window(answer)));
}

bool export_command(int argc, char **argv, struct error *error)
{
    static const struct option_row rows[] = {
        {"output", "FILE", "where to write (standard output)", option_text,
         .offset = offsetof(struct export_call, path), .letter = 'o'},
        {"event", "EVENT", "only this event's rows", option_event,
         .offset = offsetof(struct export_call, event)},
        {"whole-host", NULL, "with a guest filter: keep the other guests and the host's figures",
         option_switch, .offset = offsetof(struct export_call, whole_host)},
        {0},
    };
    struct export_call call = {.event = EVENT_COUNT};
    const struct query_command command = {
        .usage = "usage: kvmfleet export [-o FILE] [--format recording|csv|jsonl] [OPTION...]\n\n"
                 "Writes a window's data: an aggregator's last 5 minutes, or a whole file.\n"
                 "The format is a recording, which -i reads, unless FILE ends in .csv or .jsonl.",
        .more_formats = 1U << FORMAT_JSON_LINES | 1U << FORMAT_RECORDING,
        .columns = COLUMNS_OF_SHEET,
        .rows = rows,
        .target = &call};
    SCOPED(query_options_clear) struct query_options options = {0};
    if (!query_options_start(&options, &command, argc, argv, error))
        return options.parsed.answered;
    if (call.path && strcmp(call.path, "-") == 0)
        call.path = NULL;
    if (options.format == FORMAT_TABLE)
        options.format = format_of_path(call.path);
    if (!check(&call, &options, error))
        return false;
    SCOPED(printer_clear) struct printer printer = {0};
    call.printer = options.format == FORMAT_RECORDING ? NULL : &printer;
    if (call.printer && !printer_open(&printer, &options, call.event, error))
        return false;

    if (chooses_guests(&options.filter) && !call.whole_host)
        query_options_hide_others(&options, &options.filter);
    options.source.sink = (struct recording_sink){write_part, &call};
    options.selection.event = call.event == EVENT_COUNT ? EVENT_VMEXIT : call.event;
    options.query.recording = true;
    options.query.keeps_edges = true; /* so that one export can go on where the last ended */
    SCOPED(scoped_message) Wire__Answer *answer = report_ask(&options, error);
    if (!answer)
        return call.has_begun ? FAIL_CONTEXT(error, "the export is incomplete") : false;
    if (!answer->has_recording)
        return FAIL(error, "the aggregator cannot export; upgrade it");
    output_notices(answer);
    if (!answer->has_resolution_ns)
        return FAIL(error, "there is no data in the window, or it lies inside one long interval; "
                           "try an earlier --since");
    if (!write_end(&call, answer, error))
        return false;
    tell(&call, &options, answer);
    return true;
}
