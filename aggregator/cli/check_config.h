/* kvmfleet --check-config. */
#pragma once

#include "aggregator/cli/commands.h"

command_function check_config_command;
