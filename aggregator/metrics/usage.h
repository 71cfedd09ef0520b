/* The counters of a host's or a guest's workload. */
#pragma once

#include "common/model/columns.h"

/* What an interval may have measured or not. */
enum part { PART_EXITS, PART_HANDLING, PART_EXIT_CPU, PART_LEDGER, PART_COUNT };

/* Doubles, as in Prometheus: 1,000 vCPUs would fill 64 bits within a year. Times are counted in
 * nanoseconds, and shown in seconds. */
struct usage {
    double exits[CLASS_COUNT];
    double handling[CLASS_COUNT];
    double exit_cpu[CLASS_COUNT];
    double states[STATE_COUNT];
    double vcpus; /* in the latest interval; NaN if they are not known */
};

/* A bit for each part that the interval measured, and others that only usage_shown() reads. */
unsigned usage_parts(const struct interval *interval);
/* Adds an interval to its host's usage, and to that of each of its guests which is not NULL. */
void usage_add(struct usage *host, struct usage *const *guests, const struct interval *interval,
               const struct contents *contents);
/* With NaN for all that is not measured now, and for the time in halts, which is no cost. */
struct usage usage_shown(const struct usage *sum, unsigned parts);
