/* kvmfleet trace: a closer look at some hosts, for a bounded time. */
#pragma once

#include "aggregator/cli/commands.h"

command_function trace_command;
