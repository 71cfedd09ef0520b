/* The output of -1 and of -f help. */
#pragma once

#include "aggregator/cli/stat/options.h"

/* Fails if the answer has a gap, since this layout cannot show one. */
bool batch_print(const struct stat_options *options, const Wire__Answer *answer,
                 struct error *error);
