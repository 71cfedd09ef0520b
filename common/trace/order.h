/* Puts trace events in time order; those of equal time keep their order of arrival.
 *
 * Events arrive as long ascending runs, one for each time that a CPU's ring was drained, so they
 * are merged rather than sorted. What exceeds the memory limit waits in a temporary file. */
#pragma once

#include <stddef.h>

#include "common/base/error.h"
#include "common/trace/trace_event.h"

struct order;

struct order *order_new(size_t memory_limit_bytes);
void order_free(struct order *order);

/* These fail only if the temporary file does. */
bool order_add(struct order *order, const struct trace_event *event, struct error *error);
/* Points `*event` at the earliest one if its time is before `end_ns`, and removes it; else at
 * NULL. It is valid until the next call. */
bool order_take(struct order *order, uint64_t end_ns, const struct trace_event **event,
                struct error *error);
