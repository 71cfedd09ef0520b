/* The agent's side of agent/bpf/requests.h: all that the disk and block extensions share. */
#pragma once

#include "agent/bpf/requests.h"
#include "agent/capture/bpf/vcpus.h"
#include "common/base/intern_table.h"

/* It starts as zeros, but for the first three. */
struct request_probes {
    const struct capture_context *context;
    enum event event;
    struct programs programs;
    struct bpf_link *tally_lister;
    struct bpf_link *open_lister;
    struct intern_table keys;         /* of the tallies at the last boundary */
    struct request_account *accounts; /* by the key's number */
    uint64_t without_room;            /* as of the last boundary */
    uint64_t lost;
};

/* Loads the programs, and attaches none of the probes. Clear it whether or not this succeeds. */
bool request_probes_load(struct request_probes *requests, struct error *error);
void request_probes_collect(struct request_probes *requests, struct vcpus *vcpus,
                            struct boundary boundary);
void request_probes_clear(struct request_probes *requests);

/* Says in this interval why some or all of a guest's requests are missing. */
void request_probes_excuse(const struct request_probes *requests, const struct guest *guest,
                           const char *reason, uint64_t wholly_ns);
