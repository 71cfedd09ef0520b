/* kvmfleet explain. */
#pragma once

#include "aggregator/cli/commands.h"

command_function explain_command;
