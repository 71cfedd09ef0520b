/* `kvmfleet hosts` is a report by host, with each host's state and its agent's health. A silent
 * host is a row like any other, and no failure. `hosts forget` is a call on the registry, which
 * fails unless an operator makes it. */
#include <string.h>

#include "aggregator/cli/commands.h"
#include "aggregator/cli/output/output.h"
#include "aggregator/cli/report.h"
#include "common/model/message.h"

bool hosts_command(int argc, char **argv, struct error *error)
{
    if (argc > 1 && strcmp(argv[1], "forget") == 0)
        return forget_command(argc - 1, argv + 1, error);
    static const struct query_command command = {
        .usage =
            "usage: kvmfleet hosts [OPTION...]\n"
            "       kvmfleet hosts forget HOST\n\n"
            "Lists the hosts: their state, their agents' health, their guests and exit rates."};
    SCOPED(query_options_clear) struct query_options options = {0};
    if (!query_options_start(&options, &command, argc, argv, error))
        return options.parsed.answered;
    options.selection.by = (char *[]){"host"};
    options.selection.n_by = 1;
    options.selection.facts = options.selection.current_members = true;
    column_choice_provide(&options.columns, &options.selection);
    if (!*options.selection.sort)
        options.selection.sort = "host";
    SCOPED(scoped_message) Wire__Answer *answer = report_ask(&options, error);
    if (!answer)
        return false;

    const char *columns =
        options.format == FORMAT_TABLE
            ? "state,trouble?,agent_version=AGENT,capture,lag_ns?,clock_offset_ns?,spool_bytes?,"
              "lost_intervals,lost_events,certificate_left_ns?,guests,rate,cores,vcpus,rate_per_"
              "vcpu,last_report,kernel"
            : COUNT_COLUMNS "," TIME_COLUMNS ",rate_per_vcpu,current_rate,cores,guests,vcpus,state,"
                            "connection,last_report,capture,fallback_reason,probes,agent_version,"
                            "kernel," HOST_GAUGE_COLUMNS
                            ",trouble,lag_ns,clock_offset_ns,spool_bytes,lost_intervals,lost_"
                            "events,certificate_expires";
    output_answer(answer,
                  &(struct listing){&options.selection, answer->tables[0], columns,
                                    .choice = &options.columns},
                  options.format);
    return true;
}
