/* The output of -l and -L: a header, then a line for each period. Each line is written whole and
 * at once, so the log is complete whenever the program ends. */
#include "aggregator/cli/stat/print.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "aggregator/cli/output/cell.h"
#include "aggregator/cli/stat/sampler.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"

enum { LINES_PER_HEADER = 20 };
#define TIMESTAMP "%F %T"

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

static bool open_file(struct logbook *logbook, struct error *error)
{
    const char *path = logbook->options->log_path;
    int descriptor = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return FAIL_ERRNO(error, "cannot open %s", path);
    if (logbook->descriptor)
        close(logbook->descriptor);
    logbook->descriptor = descriptor;
    return true;
}

static bool is_empty_file(const struct logbook *logbook)
{
    struct stat status;
    return logbook->options->log_path && fstat(logbook->descriptor, &status) == 0 &&
           S_ISREG(status.st_mode) && !status.st_size;
}

/* Zero unless it is a regular file. */
static off_t file_size(const struct logbook *logbook)
{
    return logbook->options->log_path ? MAX(lseek(logbook->descriptor, 0, SEEK_END), 0) : 0;
}

/* kvm_stat buffers its lines, so it may have been stopped in the middle of one. */
static bool end_last_line(const struct logbook *logbook, struct error *error)
{
    SCOPED(scoped_close) int descriptor = open(logbook->options->log_path, O_RDONLY | O_CLOEXEC);
    char last;
    return !file_size(logbook) || pread(descriptor, &last, 1, file_size(logbook) - 1) != 1 ||
           last == '\n' || write_text(logbook, "\n", error);
}

/* The columns change with the kernel, and a service must go on after an upgrade. */
static bool set_aside(struct logbook *logbook, struct error *error)
{
    const char *path = logbook->options->log_path;
    if (!starts_with(path, "timestamp,"))
        return FAIL(error, "%s is not a CSV log of kvm_stat; move it away", path);
    SCOPED(scoped_free) char *real = realpath(path, NULL);
    SCOPED(scoped_free)
    char *kept =
        text_format("%s.%s", real ? real : path, BRIEF(cell_of_time("%FT%T", clock_wall_ns())));
    if (!real || renameat2(AT_FDCWD, real, AT_FDCWD, kept, RENAME_NOREPLACE) != 0)
        return FAIL_ERRNO(error, "%s has other columns than this log, and cannot be renamed", path);
    log_warning("%s had other columns than this log, and is now %s", path, kept);
    return open_file(logbook, error);
}

/* A CSV file has one header, which must fit all its lines. */
static bool write_header(struct logbook *logbook, struct error *error)
{
    const struct stat_options *options = logbook->options;
    SCOPED(scoped_free) char *header = header_of(logbook);
    logbook->lines = 0;
    if (options->csv && file_size(logbook) && !starts_with(options->log_path, header) &&
        !set_aside(logbook, error))
        return false;
    if (!file_size(logbook))
        return write_text(logbook, header, error);
    return end_last_line(logbook, error) && (options->csv || write_text(logbook, header, error));
}

bool logbook_open(struct logbook *logbook, struct error *error)
{
    return !logbook->options->log_path ||
           (open_file(logbook, error) && (!logbook->fields || write_header(logbook, error)));
}

static bool begin(struct logbook *logbook, const Wire__Answer *answer, struct error *error)
{
    const struct stat_options *options = logbook->options;
    counts_add(&logbook->first, answer, options->providers, options->choice);
    if (!stat_check_choice(options, &logbook->first, error))
        return false;
    logbook->fields = fields_to_print(&logbook->first, options->filter, error);
    return logbook->fields && write_header(logbook, error);
}

/* They are read when a line is written, so they are of its period only if that is on time. */
static bool statistics_fit(const struct logbook *logbook)
{
    const struct statistics *statistics = logbook->options->providers.statistics;
    int64_t period_ns = (int64_t)logbook->options->delay_ns;
    return !statistics || llabs((int64_t)statistics->duration_ns - period_ns) <
                              MAX(period_ns / 2, NS_PER_SECOND / 2);
}

static void append_unknown(const struct logbook *logbook, char **line)
{
    if (logbook->options->csv)
        text_append(line, ",");
    else
        text_append(line, " %9s", UNKNOWN_COUNT);
}

/* Returns whether all are known to be zero. */
static bool append_counts(const struct logbook *logbook, const Wire__Answer *answer, char **line)
{
    const struct stat_options *options = logbook->options;
    SCOPED(counts_clear) struct counts counts = {0};
    counts_add(&counts, answer, options->providers, options->choice);
    counts_add_statistics(&counts, options->providers.statistics, options->choice,
                          FALLS_WRAP_AROUND, 1);
    bool knows_statistics = !counts.lacks_statistics && statistics_fit(logbook);
    bool are_zero = true;
    array_each(field, logbook->fields) {
        uint64_t count = counts_sum(&counts, options->choice, *field);
        bool is_statistic = statistics_has(options->providers.statistics, *field);
        bool is_known = !logbook->in_gap &&
                        (is_statistic ? knows_statistics
                                      : !counts_overflowed(&counts, options->choice, *field));
        are_zero &= is_known && !count;
        if (is_known && is_statistic)
            text_append(line, options->csv ? ",%" PRId64 : " %9" PRId64, (int64_t)count);
        else if (is_known)
            text_append(line, options->csv ? ",%" PRIu64 : " %9" PRIu64, count);
        else
            append_unknown(logbook, line);
    }
    return are_zero;
}

static bool write_line(struct logbook *logbook, char **line, struct error *error)
{
    const struct stat_options *options = logbook->options;
    text_append(line, "\n");
    bool repeats_header = !(options->csv && options->log_path);
    bool was_emptied = is_empty_file(logbook); /* by logrotate's copytruncate */
    if ((was_emptied || (repeats_header && logbook->lines == LINES_PER_HEADER)) &&
        !write_header(logbook, error))
        return false;
    logbook->lines++;
    return write_text(logbook, *line, error);
}

bool logbook_add(struct logbook *logbook, const Wire__Answer *answer, struct error *error)
{
    const struct stat_options *options = logbook->options;
    if (!logbook->fields)
        return begin(logbook, answer, error);

    SCOPED(scoped_free) char *line = cell_of_time(TIMESTAMP, answer->end_ns);
    SCOPED(scoped_free) char *gaps = sample_gaps(answer);
    if (gaps && !logbook->in_gap)
        log_warning("the counts from the line of %s on are not known: %s", line, gaps);
    logbook->in_gap = gaps;
    if (append_counts(logbook, answer, &line) && options->skips_zeros)
        return true;
    return write_line(logbook, &line, error);
}

bool logbook_skip(struct logbook *logbook, const char *reason, struct error *error)
{
    SCOPED(scoped_free) char *line = cell_of_time(TIMESTAMP, clock_wall_ns());
    log_warning("the counts of the line of %s are not known: %s", line, reason);
    for (size_t index = 0; index < arrlenu(logbook->fields); index++)
        append_unknown(logbook, &line);
    return write_line(logbook, &line, error);
}

void logbook_clear(struct logbook *logbook)
{
    if (logbook->descriptor)
        close(logbook->descriptor);
    arrfree(logbook->fields);
    counts_clear(&logbook->first);
}
