/* The counters of a host's or a guest's workload. */
#pragma once

#include "common/model/columns.h"

/* What an interval may have measured or not. */
enum part { PART_EXITS, PART_HANDLING, PART_EXIT_CPU, PART_LEDGER, PART_COUNT };

/* Doubles, as in Prometheus: in nanoseconds, 1,000 vCPUs would fill 64 bits within a year. */
struct usage {
    double exits[CLASS_COUNT];
    double handling_seconds[CLASS_COUNT];
    double exit_cpu_seconds[CLASS_COUNT];
    double state_seconds[STATE_COUNT];
    double vcpus; /* in the latest interval; NaN if they are not known */
};

/* A bit for each part that the interval measured, and others that only usage_shown() reads. */
unsigned usage_parts(const struct interval *interval);
/* Works out one interval's usage for each of its guests, and after them for the whole host. The
 * caller frees the array. */
struct usage *usage_split(const struct interval *interval, const struct contents *contents);
void usage_add(struct usage *sum, const struct usage *latest);
/* With NaN for all that is not measured now, and for the time in halts, which is no cost. */
struct usage usage_shown(const struct usage *sum, unsigned parts);
