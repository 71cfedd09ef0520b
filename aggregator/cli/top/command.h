/* kvmfleet top: the full screen, or one printed table. */
#pragma once

#include "aggregator/cli/commands.h"

command_function top_command;
