/* The commands of the kvmfleet program. main.c holds the table of them, and the file of each
 * opens with what it does and how it fails. */
#pragma once

#include "common/base/error.h"

/* argv[0] is the command's name. The locale's character set is in force and SIGPIPE is ignored.
 * main() reports the error, and checks that standard output was written. */
typedef bool command_function(int argc, char **argv, struct error *error);

command_function backup_command;
command_function capacity_command;
command_function check_config_command;
command_function columns_command;
command_function diff_command;
command_function events_command;
command_function explain_command;
command_function export_command;
command_function forget_command;
command_function generate_command;
command_function guest_command;
command_function history_command;
command_function host_command;
command_function hosts_command;
command_function import_command;
command_function names_command;
command_function pki_command;
command_function rebalance_command;
command_function report_command;
command_function stat_command;
command_function top_command;
command_function trace_command;
