/* The few things for which the agent needs great privileges after its start. A service has a child
 * process do them, which sees neither the network nor the host's key, and takes only requests of
 * fixed sizes. Until that privileged helper is engaged, the caller does them itself. All but the
 * search for taps are for the main thread only. */
#pragma once

#include <linux/perf_event.h>
#include <stdint.h>

#include "agent/guests/taps.h"
#include "agent/privilege/qemu_probes.h"
#include "common/base/error.h"

#define PRIVILEGED_HELPER_SAMPLE_LAYOUT                                                            \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |               \
     PERF_SAMPLE_RAW)

struct event_wish {
    uint32_t cpu;
    uint32_t tracepoint_id; /* zero for an event that only reports tasks */
    uint32_t with_chains;   /* adds the kernel's call chain to the layout */
};

/* Opens a perf event, or returns -1 with errno set. A tracepoint without a `group` (-1) leads one,
 * and starts switched off. */
int privileged_helper_open_event(struct event_wish wish, int group);
/* As process_thread_vcpu(), whoever owns the process. */
bool privileged_helper_thread_vcpu(uint32_t pid, uint32_t thread_id, uint32_t *vcpu);
/* As taps_find(), likewise. One thread at a time may call it, and holds up no other call. */
struct taps privileged_helper_find_taps(uint32_t pid);
/* As qemu_probes_identify() and qemu_probes_open(). */
bool privileged_helper_identify_program(uint32_t pid, struct program_identity *identity);
int privileged_helper_open_probes(uint32_t pid, struct program_identity identity,
                                  int descriptors[QEMU_DESCRIPTORS]);

/* Forks the privileged helper. Call it before there are threads or secrets. */
bool privileged_helper_start(struct error *error);
/* Has it give up all but these capabilities, and serve the calls above from now on. */
bool privileged_helper_engage(uint64_t kept, struct error *error);
/* It also ends when the agent dies. */
void privileged_helper_stop(void);
