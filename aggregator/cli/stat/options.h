/* The command line of `kvmfleet stat`, which is kvm_stat's with a choice of source. */
#pragma once

#include "aggregator/cli/source/source.h"
#include "aggregator/cli/stat/counts.h"
#include "common/base/clock.h"
#include "common/base/options.h"

#define DEFAULT_DELAY_NS (3 * NS_PER_SECOND)

/* Starts as zeros. */
struct stat_options {
    struct source_options source;
    const char *host;
    struct guest_choice choice;
    struct field_filter *filter;
    bool debugfs;
    struct providers providers;
    bool lists_fields;
    uint64_t delay_ns;
    bool once;
    bool logs;
    const char *log_path;
    bool csv;
    bool skips_zeros;

    struct options parsed;
};

/* Returns what command_start() does. */
bool stat_options_start(struct stat_options *options, int argc, char **argv, struct error *error);
void stat_options_clear(struct stat_options *options);

/* Seconds between two refreshes, into a uint64_t of nanoseconds. */
option_parser stat_parse_delay;

/* Checks -g or -p against the first counts. */
bool stat_check_choice(const struct stat_options *options, const struct counts *counts,
                       struct error *error);
