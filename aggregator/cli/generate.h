#pragma once

#include "aggregator/cli/commands.h"

command_function generate_command;
