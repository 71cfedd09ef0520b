/* The intervals behind an answer, as a recording. The writer starts as zeros. */
#pragma once

#include "aggregator/query/filter.h"
#include "common/stream/writer.h"

/* Adds the whole interval if its host or any of its guests passes. Fails past the limit of size. */
bool excerpt_add(struct stream_writer *excerpt, const struct filter *filter,
                 const struct interval *interval, struct error *error);
void excerpt_finish(struct stream_writer *excerpt, Wire__Answer *answer);
