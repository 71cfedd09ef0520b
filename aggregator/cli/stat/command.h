/* `kvmfleet stat`, which stands in for kvm_stat. */
#pragma once

#include "aggregator/cli/commands.h"

command_function stat_command;
