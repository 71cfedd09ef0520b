#include "aggregator/cli/stat/logbook.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "aggregator/cli/stat/sampler.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"

enum { LINES_PER_HEADER = 20 };

static bool write_text(const struct logbook *logbook, const char *text, struct error *error)
{
    const char *path = logbook->options->log_path;
    struct bytes bytes = {(const uint8_t *)text, strlen(text)};
    return file_write_all(path ? logbook->descriptor : STDOUT_FILENO, bytes) ||
           FAIL_ERRNO(error, "cannot write to %s", path ? path : "standard output");
}

/* A recording names its own tracepoints, so a name could hold anything. */
static char *column_name(const char *field)
{
    char *name = text_printable(field, REPERTOIRE_ASCII);
    for (char *letter = name; *letter; letter++)
        if (strchr(" ,\"=+-@", *letter))
            *letter = '_';
    return name;
}

static char *header_of(const struct logbook *logbook)
{
    bool csv = logbook->options->csv;
    char *header = text_copy(csv ? "timestamp" : "");
    array_each(field, logbook->fields) {
        SCOPED(scoped_free) char *name = column_name(*field);
        text_append(&header, csv ? ",%s" : "%s ", name);
    }
    text_append(&header, "\n");
    return header;
}

static bool starts_with(const char *path, const char *text)
{
    SCOPED(scoped_close) int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    size_t length = strlen(text);
    SCOPED(scoped_free) char *start = memory_zeroed(length + 1, 1);
    return read(descriptor, start, length) >= 0 && strcmp(start, text) == 0;
}

/* A CSV file has one header, which must fit all its lines. */
static bool write_header(struct logbook *logbook, struct error *error)
{
    const struct stat_options *options = logbook->options;
    SCOPED(scoped_free) char *header = header_of(logbook);
    logbook->lines = 0;
    if (!options->csv || !options->log_path || lseek(logbook->descriptor, 0, SEEK_END) <= 0)
        return write_text(logbook, header, error);
    return starts_with(options->log_path, header) ||
           FAIL(error, "%s has other columns than this log would have; move it away",
                options->log_path);
}

bool logbook_open(struct logbook *logbook, struct error *error)
{
    const char *path = logbook->options->log_path;
    if (!path)
        return true;
    int descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return FAIL_ERRNO(error, "cannot open %s", path);
    if (logbook->descriptor)
        close(logbook->descriptor);
    logbook->descriptor = descriptor;
    return !logbook->fields || write_header(logbook, error);
}

static bool begin(struct logbook *logbook, const Wire__Answer *answer, struct error *error)
{
    const struct stat_options *options = logbook->options;
    counts_add(&logbook->first, answer, options->choice);
    if (!stat_check_choice(options, &logbook->first, error))
        return false;
    logbook->fields = fields_to_print(&logbook->first, options->filter, error);
    return logbook->fields && write_header(logbook, error);
}

static char *timestamp_of(int64_t time_ns)
{
    time_t seconds = time_ns / NS_PER_SECOND;
    struct tm local;
    char text[64];
    strftime(text, sizeof text, "%Y-%m-%d %H:%M:%S", localtime_r(&seconds, &local));
    return text_copy(text);
}

/* Returns whether all are known to be zero. */
static bool append_counts(const struct logbook *logbook, const Wire__Answer *answer, char **line)
{
    const struct stat_options *options = logbook->options;
    SCOPED(counts_clear) struct counts counts = {0};
    counts_add(&counts, answer, options->choice);
    bool are_zero = true;
    array_each(field, logbook->fields) {
        uint64_t count = counts_sum(&counts, options->choice, *field);
        bool is_known = !logbook->in_gap && !counts_overflowed(&counts, options->choice, *field);
        are_zero &= is_known && !count;
        if (is_known)
            text_append(line, options->csv ? ",%" PRIu64 : " %9" PRIu64, count);
        else if (options->csv)
            text_append(line, ",");
        else
            text_append(line, " %9s", UNKNOWN_COUNT);
    }
    return are_zero;
}

bool logbook_add(struct logbook *logbook, const Wire__Answer *answer, struct error *error)
{
    const struct stat_options *options = logbook->options;
    if (!logbook->fields)
        return begin(logbook, answer, error);

    SCOPED(scoped_free) char *line = timestamp_of(answer->end_ns);
    SCOPED(scoped_free) char *gaps = sample_gaps(answer);
    if (gaps && !logbook->in_gap)
        log_warning("the counts from the line of %s on are not known: %s", line, gaps);
    logbook->in_gap = gaps;
    if (append_counts(logbook, answer, &line) && options->skips_zeros)
        return true;
    text_append(&line, "\n");

    bool repeats_header = !(options->csv && options->log_path);
    if (repeats_header && logbook->lines == LINES_PER_HEADER && !write_header(logbook, error))
        return false;
    logbook->lines++;
    return write_text(logbook, line, error);
}

void logbook_clear(struct logbook *logbook)
{
    if (logbook->descriptor)
        close(logbook->descriptor);
    arrfree(logbook->fields);
    counts_clear(&logbook->first);
}
