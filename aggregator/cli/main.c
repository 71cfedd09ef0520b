/* The kvmfleet program. It finds the command in its table, checks the time zone, runs the
 * command, and flushes standard output.
 *
 * A wrong call exits with 2, and any other failure with 1, after one message. An unknown command
 * gets the nearest name. A reader that closes the pipe early gets no message. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "aggregator/cli/commands.h"
#include "aggregator/cli/query_options.h"
#include "common/base/startup.h"
#include "common/base/text.h"

static const struct command {
    const char *name;
    command_function *run;
    const char *help;
    bool ignores_time_zone;
} commands[] = {
    {"top", top_command, "watch the guests' exits, CPU, disks, network and memory", false},
    {"hosts", hosts_command, "list the hosts and their state, or retire one", false},
    {"host", host_command, "show one host and its guests", false},
    {"guest", guest_command, "show one guest", false},
    {"report", report_command, "count and time an event, in any grouping", false},
    {"explain", explain_command, "say what is wrong, since when, and what to change", false},
    {"history", history_command, "chart any query through time", false},
    {"events", events_command, "list when guests started, paused, migrated and ended", false},
    {"diff", diff_command, "rank what changed between two windows or groups of hosts", false},
    {"capacity", capacity_command, "show headroom, when it runs out, and what to buy", false},
    {"rebalance", rebalance_command, "say which guests to move, or how to drain a host", false},
    {"export", export_command, "write a window as a recording, CSV or JSON Lines", false},
    {"trace", trace_command, "turn probes on for a while, or list single events", false},
    {"stat", stat_command, "stand in for kvm_stat on this host", false},
    {"columns", columns_command, "list the events and columns", true},
    {"names", names_command, "list the names of hosts or guests, one a line", false},
    {"import", import_command, "put recordings into an aggregator's archive", false},
    {"backup", backup_command, "copy an aggregator's archive while it runs", true},
    {"generate", generate_command, "make up a fleet's history, to try these commands on", false},
    {"pki", pki_command, "make the fleet's CA, identities and tokens, and revoke them", false},
    {0},
};

static void print_usage(FILE *stream)
{
    fputs("usage: kvmfleet COMMAND [OPTION...]\n       kvmfleet --check-config [--config FILE]\n\n",
          stream);
    for (const struct command *command = commands; command->name; command++)
        fprintf(stream, "  %-9s %s\n", command->name, command->help);
    fputs("\n`kvmfleet COMMAND --help` lists a command's options.\n", stream);
}

static bool run_command(int argc, char **argv, struct error *error)
{
    const char *nearest = NULL;
    for (const struct command *command = commands; command->name; command++) {
        if (strcmp(command->name, argv[0]) == 0)
            return (command->ignores_time_zone || startup_check_time_zone(error)) &&
                   command->run(argc, argv, error);
        nearest = text_nearer(argv[0], nearest, command->name);
    }
    if (argv[0][0] == '-')
        return FAIL_WRONG_CALL(error, "the command comes before its options; see --help");
    if (nearest)
        return FAIL_WRONG_CALL(error, "unknown command '%s'; did you mean '%s'?", argv[0], nearest);
    return FAIL_WRONG_CALL(error, "unknown command '%s'; see --help", argv[0]);
}

static bool run(int argc, char **argv, struct error *error)
{
    /* Through a link of that name, scripts and units that run kvm_stat need no change. */
    if (strcmp(program_invocation_short_name, "kvm_stat") == 0)
        return startup_check_time_zone(error) && stat_command(argc, argv, error);
    if (argc < 2) {
        print_usage(stderr);
        return FAIL_WRONG_CALL(error, "name a command");
    }
    if (argv[1][0] == '-' && command_mentions(argv, "--check-config"))
        return check_config_command(argc, argv, error);
    if (strcmp(argv[1], "--version") == 0)
        puts("kvmfleet " KVMFLEET_VERSION);
    else if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 ||
             strcmp(argv[1], "help") == 0)
        print_usage(stdout);
    else
        return run_command(argc - 1, argv + 1, error);
    return true;
}

int main(int argc, char **argv)
{
    startup_prepare();
    struct error error = {0};
    if (!run(argc, argv, &error))
        return error_report(&error);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return 0;
    /* A reader such as head has all that it wants, and needs no message. */
    if (errno == EPIPE)
        return 1;
    error_set_errno(&error, "cannot write to standard output");
    return error_report(&error);
}
