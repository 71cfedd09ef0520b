/* kvmfleet hosts, and kvmfleet hosts forget. */
#pragma once

#include "aggregator/cli/commands.h"

command_function hosts_command;
