/* The commands of the kvmfleet program. main.c holds the table of them. */
#pragma once

#include "common/base/error.h"

/* argv[0] is the command's name. The locale's character set is in force and SIGPIPE is ignored.
 * main() reports the error, and checks that standard output was written. */
typedef bool command_function(int argc, char **argv, struct error *error);
