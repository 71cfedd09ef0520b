/* What each guest takes of the host beside its exits: threads, network and memory. It all comes
 * from /proc and cgroups, and so is the same with every capture method. */
#pragma once

#include "agent/guests/guests.h"
#include "agent/resources/subject.h"

struct resources;

struct resources *resources_new(void);
void resources_free(struct resources *resources);
void resources_use_timer(struct resources *resources, struct vcpu_timer timer);

/* Adds the rows and gauges of the guests that were identified in this interval, and notes their
 * tuning. Returns those of the probe sets that it measured. */
uint32_t resources_collect(struct resources *resources, struct guests *guests,
                           struct builder *builder, uint32_t probes, uint64_t length_ns);
/* Begins the visits that are due, on other threads. Call it between two boundaries, once the
 * process may have threads. */
void resources_visit(struct resources *resources, uint32_t probes);
