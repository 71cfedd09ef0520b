/* Messages for people. They go to standard error, which a service manager timestamps. */
#pragma once

#include "common/base/error.h"

/* Prints "PROGRAM: message" as one line. Control characters are escaped, so the arguments may be
 * untrusted. Any thread may call it. */
void log_line(const char *format, ...) PRINTF_LIKE(1);

#define log_warning(...) log_line("warning: " __VA_ARGS__)
