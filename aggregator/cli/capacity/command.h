/* kvmfleet capacity. docs/capacity.md describes it. */
#pragma once

#include "aggregator/cli/commands.h"

command_function capacity_command;
