/* The running aggregator: its parts, its loop and its signals. */
#pragma once

#include "aggregator/settings.h"

/* Serves until SIGTERM or SIGINT. On SIGHUP it reads the command line and its files again. */
bool service_run(struct settings *settings, int argc, char **argv, struct error *error);
