/* The command that shows more of a symptom, safe to paste into a shell. The caller frees each text.
 */
#pragma once

#include "aggregator/analysis/diagnosis/symptom.h"
#include "aggregator/cli/query_options.h"

/* The flags for the same source and window, unless that `is_whole` recordings. Each has a space in
 * front. */
char *next_command_flags(const struct source_options *source, char **argv,
                         const Wire__Answer *scope, bool is_whole);
char *next_command(const struct symptom *symptom, const char *flags);
