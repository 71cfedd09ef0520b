/* `kvmfleet backup` copies an archive, and then the registry, on the aggregator's machine while
 * the aggregator runs.
 *
 * A signal ends it, and the interrupted copy is removed. If only the registry cannot be copied,
 * it fails and says to remove the copy. */
#include <signal.h>
#include <stdio.h>
#include <unistd.h>

#include "aggregator/cli/commands.h"
#include "aggregator/cli/query_options.h"
#include "aggregator/pki/registry.h"
#include "aggregator/store/sqlite/sqlite.h"
#include "common/base/options.h"

static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP};

struct progress {
    bool is_shown;
    uint64_t total;
};

/* The signals are blocked, so that an interrupted copy is removed. */
static bool note_progress(void *context, uint64_t done, uint64_t total, struct error *error)
{
    struct progress *progress = context;
    progress->total = total;
    if (progress->is_shown && total)
        fprintf(stderr, "\rcopying: %3.0f%%", 100.0 * (double)done / (double)total);
    sigset_t pending;
    sigpending(&pending);
    for (size_t index = 0; index < LENGTH(stop_signals); index++)
        if (sigismember(&pending, stop_signals[index]))
            return FAIL(error, "interrupted");
    return true;
}

static bool back_up(const char *from, const char *to, struct error *error)
{
    sigset_t blocked;
    sigemptyset(&blocked);
    for (size_t index = 0; index < LENGTH(stop_signals); index++)
        if (signal(stop_signals[index], SIG_DFL) == SIG_IGN)
            signal(stop_signals[index], SIG_IGN); /* as under nohup */
        else
            sigaddset(&blocked, stop_signals[index]);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGXFSZ, SIG_IGN);

    struct progress progress = {.is_shown = isatty(STDERR_FILENO)};
    bool copied =
        store_back_up(from, to, note_progress, &progress, error) &&
        (registry_back_up(from, to, error) ||
         FAIL_CONTEXT(error, "the copy in %s lacks enrolments and revocations; remove it", to));
    if (progress.is_shown)
        fputs("\r             \r", stderr);
    if (copied)
        printf("copied %.1f MiB to %s\n", (double)progress.total / (1 << 20), to);
    return copied;
}

bool backup_command(int argc, char **argv, struct error *error)
{
    static const char usage[] =
        "usage: kvmfleet backup DATA_DIR NEW_DIR\n\n"
        "Copies the archive, the enrolments and the revocations in an aggregator's --data\n"
        "folder, while it goes on. To restore it, start one with --data NEW_DIR.";
    SCOPED(options_clear) struct options options = {0};
    if (!command_start(&options, usage, &(struct option_group){0}, argc, argv, error))
        return options.answered;
    if (options.operand_count != 2)
        return FAIL_WRONG_CALL(error, "name the aggregator's --data folder, and a new folder for "
                                      "the copy");
    return back_up(options.operands[0], options.operands[1], error);
}
