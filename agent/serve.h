/* The agent as a service: a feed of intervals, delivered to the aggregator until a signal. */
#pragma once

#include "common/base/error.h"

/* argv[0] is the program's name. */
bool serve_command(int argc, char **argv, struct error *error);
