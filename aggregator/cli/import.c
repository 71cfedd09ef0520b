/* kvmfleet import: puts recordings into an aggregator's archive, all of them or none.
 *
 * Sends the recordings' intervals and then End, and waits for the aggregator to say that they are
 * durable. If the connection ends before End, for whatever reason, nothing is imported.
 * Reading a recording blocks, so the loop is turned by hand between intervals. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "aggregator/cli/commands.h"
#include "aggregator/cli/moment.h"
#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/pki.h"
#include "common/base/clock.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/model/message.h"
#include "common/net/link.h"
#include "common/samples/kallsyms.h"
#include "common/samples/recording.h"

enum { UNSENT_BYTES = 1 << 20 };

struct settings {
    struct source_options source;
    const char *host;
    int64_t start_ns; /* zero unless given */
    struct kallsyms *kallsyms;
};

static void settings_clear(struct settings *settings)
{
    kallsyms_free(settings->kallsyms);
}

struct import {
    const struct settings *settings;
    uv_loop_t loop;
    struct link *link; /* NULL once it has closed */
    bool welcomed;
    bool refused;
    Wire__Imported *result;
    struct error end;
};

static bool parse_host(const char *text, void *field, struct error *error)
{
    if (subject_check_name(text, error))
        return option_text(text, field, error);
    error->wrong_call = true;
    return false;
}

static bool parse_start(const char *text, void *field, struct error *error)
{
    int64_t now_ns = clock_wall_ns();
    Wire__Moment moment = WIRE__MOMENT__INIT;
    if (!moment_parse(text, now_ns, &moment, error))
        return false;
    int64_t *start_ns = field;
    *start_ns = moment.relative ? now_ns - moment.ns : moment.ns;
    return *start_ns > 0 || FAIL_WRONG_CALL(error, "'%s' is not after 1970 began", text);
}

#define AT(field) .offset = offsetof(struct settings, field)
static const struct option_row import_rows[] = {
    KALLSYMS_OPTION(offsetof(struct settings, kallsyms)),
    {"as", "HOST", "the host's name in the archive, in place of the recorded one", parse_host,
     AT(host)},
    {"start", "TIME", "when a perf.data or trace.dat without a time of day began", parse_start,
     AT(start_ns)},
    {0},
};

static void on_item(void *context, const struct stream_item *item)
{
    struct import *import = context;
    if (item->kind != STREAM_RECORD)
        return;
    import->welcomed |= item->record->kind_case == WIRE__RECORD__KIND_WELCOME;
    if (item->record->kind_case == WIRE__RECORD__KIND_IMPORTED) {
        import->result = message_copy(item->record->imported);
        link_finish(import->link);
    }
}

static void on_closed(void *context, enum link_end end, const char *reason)
{
    struct import *import = context;
    error_set(&import->end, "%s: %s", link_address(import->link), reason);
    import->refused = end == LINK_REFUSED;
    import->link = NULL;
}

/* Waits until the aggregator can take more. */
static bool await_room(struct import *import, struct error *error)
{
    uv_run(&import->loop, UV_RUN_NOWAIT);
    while (import->link && (!import->welcomed || link_queued_bytes(import->link) > UNSENT_BYTES))
        uv_run(&import->loop, UV_RUN_ONCE);
    return import->link || FAIL(error, "%s", import->end.message);
}

static void send_interval(struct import *import, struct interval interval, int64_t shift_ns)
{
    const char *name = import->settings->host;
    Wire__Host host = *interval.host;
    if (name || !*host.name)
        host.name = name ? (char *)name : host.hostname;
    interval.host = &host;
    interval.start_ns += shift_ns;
    link_send_interval(import->link, &interval);
}

static void scoped_recording(struct recording **recording)
{
    recording_close(*recording);
}

static bool read_end(const char *path, int64_t *end_ns, struct error *error)
{
    SCOPED(scoped_recording) struct recording *recording = recording_open(path, error);
    const struct interval *interval;
    while (recording && recording_next(recording, &interval, error)) {
        if (!interval)
            return true;
        *end_ns = interval_end_ns(interval);
    }
    return false;
}

/* The archive keeps nothing of 1970, so a recording whose times count from boot needs a date. It
 * moves by whole seconds, which keeps its boundaries on the wall clock's. */
static bool find_shift(const struct settings *settings, const char *path,
                       const struct recording *recording, const struct interval *first,
                       int64_t *shift_ns, struct error *error)
{
    if (!recording_is_undated(recording))
        return !settings->start_ns ||
               FAIL_WRONG_CALL(error, "%s has its own time of day; leave out --start", path);
    if (settings->start_ns) {
        *shift_ns =
            (settings->start_ns / NS_PER_SECOND - first->start_ns / NS_PER_SECOND) * NS_PER_SECOND;
        return true;
    }
    int64_t written_at = strcmp(path, "-") == 0 ? 0 : recording_written_at(recording);
    if (!written_at)
        return FAIL_WRONG_CALL(error, "the piped recording has no time of day; give --start TIME, "
                                      "or record with `perf record -k mono`");
    int64_t end_ns = 0;
    if (!read_end(path, &end_ns, error))
        return false;
    *shift_ns = (written_at - end_ns / NS_PER_SECOND) * NS_PER_SECOND;
    log_warning(
        "%s has no time of day, so it is taken to end when the file was last written; "
        "--start TIME gives one, and `perf record -k mono` or `trace-cmd record --date` stores one",
        path);
    return true;
}

static bool send_recording(struct import *import, const char *path, struct error *error)
{
    SCOPED(scoped_recording) struct recording *recording = recording_open(path, error);
    if (!recording)
        return false;
    recording_use_kallsyms(recording, import->settings->kallsyms);
    int64_t shift_ns = 0;
    for (uint64_t count = 0;; count++) {
        const struct interval *interval;
        if (!recording_next(recording, &interval, error))
            return false;
        if (!interval && recording_warning(recording))
            log_warning("%s", recording_warning(recording));
        if (!interval)
            return count || FAIL(error, "%s holds no intervals", path);
        if (!count && !find_shift(import->settings, path, recording, interval, &shift_ns, error))
            return false;
        if (!await_room(import, error))
            return false;
        send_interval(import, *interval, shift_ns);
    }
}

static void print_result(const Wire__Imported *result)
{
    repeated_each(host, result, hosts) {
        SCOPED(scoped_free) char *name = text_printable(host->name, text_locale_repertoire());
        printf("%s: %s to %s: %" PRIu64 " new interval%s, %" PRIu64 " already there\n", name,
               MOMENT_TEXT(host->start_ns), MOMENT_TEXT(host->end_ns), host->added,
               PLURAL(host->added), host->known);
    }
}

static bool import_files(const struct identity *identity, const struct address *server,
                         char **paths, const struct settings *settings, struct error *error)
{
    static const struct link_events events = {.item = on_item, .closed = on_closed};
    struct import import = {.settings = settings};
    if (!source_loop_open(&import.loop, error))
        return false;
    import.link = link_connect(&import.loop, identity, server, &events, &import);
    bool sent = true;
    for (char **path = paths; sent && *path; path++)
        sent = send_recording(&import, *path, error);
    if (sent)
        link_send_record(import.link, WIRE_RECORD(END, end, &(Wire__End)WIRE__END__INIT));
    else
        link_close(import.link);
    uv_run(&import.loop, UV_RUN_DEFAULT);
    uv_loop_close(&import.loop);

    SCOPED(scoped_message) Wire__Imported *result = import.result;
    if (!sent)
        return FAIL_CONTEXT(error, "nothing was imported");
    if (!result && import.refused)
        return FAIL(error, "nothing was imported: %s", import.end.message);
    if (!result)
        return FAIL(error, "the import was not confirmed, and is safe to repeat: %s",
                    import.end.message);
    print_result(result);
    return true;
}

bool import_command(int argc, char **argv, struct error *error)
{
    SCOPED(settings_clear) struct settings settings = {0};
    const struct option_group groups[] = {
        {"Options", import_rows, &settings, IN_FLAGS},
        {"Aggregator", aggregator_rows, &settings.source, IN_BOTH},
        {"", unused_settings_rows, &settings, IN_SETTINGS},
        {0}};
    static const char usage[] =
        "usage: kvmfleet import RECORDING... [--as HOST] [--start TIME]\n\n"
        "Puts recordings into the archive. Importing one again changes nothing.";
    SCOPED(options_clear) struct options options = {0};
    if (!command_start(&options, usage, groups, argc, argv, error))
        return options.answered;
    if (!options.operand_count)
        return FAIL_WRONG_CALL(error, "name a recording to import, or - for standard input");
    struct address server;
    SCOPED(scoped_identity)
    struct identity *identity = operator_identity_open(&settings.source, &server, error);
    return identity && import_files(identity, &server, options.operands, &settings, error);
}
