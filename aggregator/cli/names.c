/* `kvmfleet names`: the names that --host and --guest take, for completion and scripts. It asks
 * once, and prints one name a line. It leaves out a name that would need escapes, and fails if
 * the source does. */
#include <stdio.h>
#include <string.h>

#include "aggregator/cli/commands.h"
#include "aggregator/cli/report.h"
#include "common/base/log.h"
#include "common/base/text.h"
#include "common/model/message.h"

/* A name that needs escapes could not be typed back, and a line break in it would forge another. */
static bool is_plain(const char *name)
{
    SCOPED(scoped_free) char *printable = text_printable(name, REPERTOIRE_UNICODE);
    return strcmp(printable, name) == 0;
}

bool names_command(int argc, char **argv, struct error *error)
{
    static const struct query_command command = {
        .columns = COLUMNS_NONE,
        .usage = "usage: kvmfleet names hosts|guests [OPTION...]\n\n"
                 "Prints the names of an aggregator's last 5 minutes, or of a file, one a line.\n"
                 "A name with control characters is left out.",
        .operand = "hosts|guests"};
    SCOPED(query_options_clear) struct query_options options = {0};
    if (!query_options_start(&options, &command, argc, argv, error))
        return options.parsed.answered;
    const char *kind = options.parsed.operands[0];
    bool of_hosts = strcmp(kind, "hosts") == 0;
    if (!of_hosts && strcmp(kind, "guests") != 0)
        return FAIL_WRONG_CALL(error, "'%s' is neither hosts nor guests", kind);
    if (options.format != FORMAT_TABLE)
        return FAIL_WRONG_CALL(error, "names are plain lines; for --format, use report --by %s",
                               of_hosts ? "host" : "guest");

    char *column = of_hosts ? "host" : "guest";
    options.selection.by = &column;
    options.selection.n_by = 1;
    options.selection.sort = column;
    options.selection.without_percentiles = true;
    SCOPED(scoped_message) Wire__Answer *answer = report_ask(&options, error);
    if (!answer)
        return false;

    const Wire__Table *table = answer->tables[0];
    if (!table->n_rows && options.filter.n_labels)
        log_warning("no %s has these labels in this window; values must match exactly", column);
    const char *previous = "";
    repeated_each(row, table, rows) {
        const char *name = of_hosts ? row->host : row->guest;
        if (name && *name && strcmp(name, previous) != 0 && is_plain(name))
            puts(previous = name);
    }
    return true;
}
