/* `kvmfleet --check-config` reads the settings file and checks every value, where a command
 * checks only those that it needs. It fails on the first setting that is wrong. */
#include "aggregator/analysis/diagnosis/thresholds.h"
#include "aggregator/cli/commands.h"
#include "aggregator/cli/query_options.h"
#include "common/base/memory.h"
#include "common/net/address.h"

static bool check_server(const char *text, void *field, struct error *error)
{
    (void)field;
    return address_parse(text, &(struct address){0}, error);
}

static bool check_threshold(const char *text, void *field, struct error *error)
{
    (void)field;
    struct thresholds thresholds = thresholds_default();
    return thresholds_change(text, &thresholds, error);
}

bool check_config_command(int argc, char **argv, struct error *error)
{
    /* The first row of a name is the one that counts. */
    static const struct option_row strict_rows[] = {
        {"server", .parse = check_server},
        {"threshold", "NAME=VALUE", .parse = check_threshold},
        {0}};
    struct source_options source = {0};
    const struct option_group groups[] = {
        {"Checked", strict_rows, &source, IN_SETTINGS},
        {"Source", aggregator_rows, &source, IN_SETTINGS},
        {0},
    };
    SCOPED(options_clear) struct options options = {.offers_check = true};
    if (!command_start(&options, "usage: kvmfleet --check-config [--config FILE]", groups, argc,
                       argv, error))
        return options.answered;
    if (options.operand_count)
        return FAIL_WRONG_CALL(error, "unexpected '%s'; name a file with --config",
                               options.operands[0]);
    return options_confirm(&options);
}
