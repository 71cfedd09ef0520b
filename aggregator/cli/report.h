/* `kvmfleet report` and `kvmfleet columns`, and the presets that other commands share with them.
 * A report fills in the grouping and the order that suit its event, asks once, and prints one
 * listing.
 *
 * It fails if the source does, or on a name that the data lacks. Gaps, and an answer without
 * rows, are a success that says what is missing. */
#pragma once

#include "aggregator/cli/query_options.h"
#include "common/base/clock.h"

#define LEDGER_COLUMNS                                                                             \
    "guest_share?,kernel_share?,vmm_share?,poll_share?,idle_share?,blocked_share?,wait_share?"

/* For scripts: what every row holds, and what a timed one adds. */
#define COUNT_COLUMNS "count,rate"
#define TIME_COLUMNS "time_ns,cpu_ns,min_ns,max_ns,p50_ns,p99_ns"

#define HOST_GAUGE_COLUMNS                                                                         \
    "busy_cores,memory_available_bytes,cpu_pressure,memory_pressure,io_pressure"
#define GUEST_GAUGE_COLUMNS                                                                        \
    "memory_bytes,resident_bytes,major_faults,cpu_cores,swapped_bytes,memory_stall_cores,"         \
    "remote_bytes,local_share,huge_bytes,huge_share,balloon_bytes"

bool report_groups_by(const Wire__Selection *selection, const char *name);
/* The figures worth showing for a selection's event. The caller frees the list. */
char *report_columns(const Wire__Selection *selection, enum format format);
/* Fills in the grouping and the order that the user left open. Rows are by key; a table shows
 * sleeps by class, host work by CPU, and disks and interfaces by owner and class as well. */
void report_set_defaults(Wire__Selection *selection, enum format format);
#define REPORT_SPAN_NS (5 * NS_PER_MINUTE)
/* Asks once, of an aggregator's last 5 minutes by default. The caller frees the answer. */
Wire__Answer *report_ask(struct query_options *options, struct error *error);
