#include "aggregator/cli/stat/options.h"

#include <string.h>

#include "aggregator/cli/query_options.h"
#include "common/base/file.h"
#include "common/base/log.h"
#include "common/base/text.h"

static const char usage[] =
    "usage: kvmfleet stat [OPTION...]\n\n"
    "Counts this host's kvm tracepoints, with the options, keys and output of kvm_stat.\n"
    "Without -1, -l or -L it fills the terminal, where h lists the keys.";

bool stat_parse_delay(const char *text, void *field, struct error *error)
{
    const uint64_t *delay_ns = field;
    return (option_duration(text, field, error) && *delay_ns >= 100 * NS_PER_MS &&
            *delay_ns <= 25500 * NS_PER_MS) ||
           FAIL_WRONG_CALL(error, "'%s' is not between 0.1 and 25.5 seconds", text);
}

static bool parse_fields(const char *text, void *target, struct error *error)
{
    struct stat_options *options = target;
    options->lists_fields = strcmp(text, "help") == 0;
    field_filter_free(options->filter);
    options->filter = field_filter_new(options->lists_fields ? "" : text, error);
    return options->filter;
}

/* Of -g and -p, the last one counts. */
static bool parse_guest(const char *text, void *field, struct error *error)
{
    struct guest_choice *choice = field;
    choice->pid = 0;
    return option_text(text, &choice->name, error);
}

static bool parse_pid(const char *text, void *field, struct error *error)
{
    struct guest_choice *choice = field;
    choice->name = NULL;
    return option_number(text, &choice->pid, error);
}

static bool refuse_past(const char *text, void *field, struct error *error)
{
    (void)text;
    (void)field;
    return FAIL_WRONG_CALL(error, "the past is in the aggregator's archive: `kvmfleet report "
                                  "--host NAME --since 7d`. To read a recording, use --input FILE");
}

#define AT(field) .offset = offsetof(struct stat_options, field)

static const struct option_row stat_rows[] = {
    {"once", NULL, "count for one second, print and end", option_switch, AT(once), .letter = '1'},
    {"batch", NULL, "the same as --once", option_switch, AT(once)},
    {"log", NULL, "print a line for each period", option_switch, AT(logs), .letter = 'l'},
    {"log-to-file", "FILE", "append those lines to a file, which SIGHUP reopens", option_text,
     AT(log_path), .letter = 'L'},
    {"csv", NULL, "log as CSV", option_switch, AT(csv), .letter = 'c'},
    {"skip-zero-records", NULL, "do not log periods in which nothing happened", option_switch,
     AT(skips_zeros), .letter = 'z'},
    {"set-delay", "SECONDS", "the period, from 0.1 to 25.5 (3)", stat_parse_delay, AT(delay_ns),
     .letter = 's'},
    {"fields", "REGEX", "only fields that start with a match; `help` lists them", parse_fields,
     .letter = 'f'},
    {"guest", "NAME", "only this guest", parse_guest, AT(choice), .letter = 'g'},
    {"pid", "PID", "only the guest that this process runs", parse_pid, AT(choice), .letter = 'p'},
    {"tracepoints", NULL, "count tracepoints, as is done without -d", option_switch,
     AT(providers.tracepoints), .letter = 't'},
    {"debugfs", NULL, "count KVM's statistics in debugfs", option_switch, AT(debugfs),
     .letter = 'd'},
    {"debugfs-include-past", NULL, "say what replaces it", refuse_past, .letter = 'i'},
    {0},
};

static const struct option_row source_rows[] = {
    {"input", "FILE", "a recording, perf.data or trace.dat; - is a pipe", option_texts,
     AT(source.inputs)},
    {"host", "NAME", "a host of the aggregator or of the recording", option_text, AT(host)},
    {0},
};

/* An aggregator in the settings must not take the place of this host unasked. */
static bool choose_source(struct stat_options *options, char **argv, struct error *error)
{
    struct source_options *source = &options->source;
    bool names_server = query_options_name_server(source, argv);
    if (names_server && source->inputs)
        return FAIL_WRONG_CALL(error, "choose one source: --server or --input");
    source->local = !names_server && !source->inputs && !options->host;
    return source->local || options->delay_ns % NS_PER_SECOND == 0 ||
           FAIL_WRONG_CALL(error, "-s takes whole seconds, unless it is for this host");
}

/* A unit that asks for both still gets its tracepoints on a host whose debugfs is closed. */
static bool choose_providers(struct stat_options *options, struct error *error)
{
    struct providers *providers = &options->providers;
    providers->tracepoints |= !options->debugfs;
    if (!options->debugfs)
        return true;
    if (!options->source.local)
        return FAIL_WRONG_CALL(error, "-d is for this host alone. Leave it out: `exits` is "
                                      "kvm_exit, and `halt_exits` is kvm_exit(HLT)");
    providers->statistics = statistics_open(error);
    if (providers->statistics || !providers->tracepoints)
        return providers->statistics;
    log_warning("%s; only tracepoints are counted", error->message);
    *error = (struct error){0};
    return true;
}

bool stat_options_start(struct stat_options *options, int argc, char **argv, struct error *error)
{
    options->delay_ns = DEFAULT_DELAY_NS;
    options->filter = field_filter_new("", error);
    const struct option_group groups[] = {
        {"Options", stat_rows, options, IN_FLAGS},
        {"In place of this host", source_rows, options, IN_FLAGS},
        {"The aggregator", aggregator_rows, &options->source, IN_BOTH},
        {"", unused_settings_rows, options, IN_SETTINGS},
        {0},
    };
    struct options *parsed = &options->parsed;
    if (!command_start(parsed, usage, groups, argc, argv, error))
        return false;
    if (parsed->operand_count)
        return FAIL_WRONG_CALL(error, "unexpected argument '%s'; see --help", parsed->operands[0]);
    options->logs |= options->log_path != NULL;
    if (!options->logs && (options->csv || options->skips_zeros))
        return FAIL_WRONG_CALL(error, "%s goes with -l or -L", options->csv ? "-c" : "-z");
    return choose_source(options, argv, error) && choose_providers(options, error);
}

void stat_options_clear(struct stat_options *options)
{
    field_filter_free(options->filter);
    statistics_close(options->providers.statistics);
    arrfree(options->source.inputs);
    options_clear(&options->parsed);
}

bool stat_check_choice(const struct stat_options *options, const struct counts *counts,
                       struct error *error)
{
    uint32_t pid = options->choice.pid;
    if (counts_check_choice(counts, options->choice, error))
        return true;
    if (!pid || !options->source.local)
        return false;
    /* A process that has yet to run its guest will do, but not one of its threads. */
    SCOPED(scoped_free) char *status = file_text("/proc/%u/status", pid);
    SCOPED(scoped_free) char *line = text_format("\nTgid:\t%u\n", pid);
    return status && strstr(status, line);
}
