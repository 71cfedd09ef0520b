/* What this process's BPF programs and maps take, by the kernel's own accounts. */
#pragma once

#include <stdint.h>

#include "common/base/error.h"

struct program_usage {
    char name[16];
    uint64_t runs;
    uint64_t time_ns;
};

struct bpf_usage {
    struct program_usage *programs; /* a growable array */
    uint64_t memory_bytes;
};

/* The kernel times every BPF program of the host until the descriptor is closed. */
bool bpf_usage_enable(int *descriptor, struct error *error);
/* Runs and times are those while it was enabled. */
bool bpf_usage_read(struct bpf_usage *usage, struct error *error);
void bpf_usage_clear(struct bpf_usage *usage);
