/* Gives the numbers in a slot their names. */
#pragma once

#include "agent/capture/bpf/loader.h"
#include "agent/capture/bpf/slot_reader.h"

/* Adds a vCPU, its rows and its gaps to the context's builder. */
void rows_add_reading(const struct capture_context *context, const struct vcpus_bpf *skeleton,
                      const struct guest *guest, uint32_t vcpu, const struct slot_reading *reading);
