/* Gives the numbers in a table of tallies their names. */
#pragma once

#include "agent/bpf/timed_spans.h"
#include "agent/capture/bpf/vcpus.h"

/* Empties the table, which no probe writes, into the builder. */
void timed_span_rows_add(struct builder *builder, const struct programs *programs,
                         const struct vcpus *vcpus, int table);
