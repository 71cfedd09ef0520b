/* kvmfleet names: the names that --host and --guest take, for completion and scripts. */
#pragma once

#include "aggregator/cli/commands.h"

command_function names_command;
