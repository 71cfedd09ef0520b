/* `kvmfleet pki`: makes a fleet's certificate authority and its identities. */
#pragma once

#include "aggregator/cli/commands.h"

command_function pki_command;
