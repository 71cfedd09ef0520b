/* kvmfleet backup: copies an archive on the aggregator's machine. */
#pragma once

#include "aggregator/cli/commands.h"

command_function backup_command;
