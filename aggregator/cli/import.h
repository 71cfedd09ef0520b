/* kvmfleet import: puts recordings into an aggregator's archive, all of them or none. */
#pragma once

#include "aggregator/cli/commands.h"

command_function import_command;
