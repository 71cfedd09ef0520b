/* Gives the numbers in a slot their names. */
#pragma once

#include "agent/capture/bpf/loader.h"
#include "agent/capture/bpf/slot_reader.h"

enum { ROW_NAME_BITS = 10 };

/* The names that were worked out in one interval. It starts as zeros, with each. */
struct row_names {
    struct row_name {
        uint64_t cell_key;
        uint32_t key;
        uint32_t row_class;
        uint32_t peer;
    } cells[1 << ROW_NAME_BITS];
    uint32_t states[STATE_COUNT]; /* plus one */
};

/* Adds a vCPU, its rows and its gaps to the context's builder. */
void rows_add_reading(const struct capture_context *context, const struct vcpus_bpf *skeleton,
                      struct row_names *names, const struct guest *guest, uint32_t vcpu,
                      const struct slot_reading *reading);
