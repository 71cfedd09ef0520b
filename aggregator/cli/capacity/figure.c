#include "aggregator/cli/capacity/figure.h"

const struct amount_kind amount_kinds[AMOUNT_COUNT] = {
    [AMOUNT_BUSY] = {"busy_cores", "peak_busy_cores", 1},
    [AMOUNT_MEMORY] = {"memory_used_bytes", "peak_memory_used_bytes", 1},
    [AMOUNT_WAIT] = {"wait_cores", "peak_wait_ns", 1e9},
    [AMOUNT_VCPUS] = {"vcpus", "peak_vcpus", 1},
    [AMOUNT_GUEST] = {"guest_cores", "peak_guest_cores", 1},
    [AMOUNT_EXITS] = {"cores", "peak_cores", 1},
};

const struct figure_kind figure_kinds[FIGURE_COUNT] = {
    [FIGURE_CPU] = {"cpu_share", "CPU %", UNIT_SHARE, AMOUNT_BUSY, PER_THREAD},
    [FIGURE_MEMORY] = {"memory_share", "Memory %", UNIT_SHARE, AMOUNT_MEMORY, PER_BYTE},
    [FIGURE_WAIT] = {"wait_share", "Wait %", UNIT_SHARE, AMOUNT_WAIT, PER_VCPU},
    [FIGURE_VCPUS] = {"vcpus", "vCPUs", UNIT_COUNT, AMOUNT_VCPUS, PER_NOTHING},
    [FIGURE_OVERCOMMIT] = {"overcommit", "Overcommit", UNIT_RATE, AMOUNT_VCPUS, PER_THREAD},
    [FIGURE_GUEST_CORES] = {"guest_cores", "Guest cores", UNIT_CORES, AMOUNT_GUEST, PER_NOTHING},
    [FIGURE_EXIT_CORES] = {"exit_cores", "Exit cores", UNIT_CORES, AMOUNT_EXITS, PER_NOTHING},
    [FIGURE_BUSY_CORES] = {"busy_cores", NULL, UNIT_CORES, AMOUNT_BUSY, PER_NOTHING},
    [FIGURE_MEMORY_USED] = {"memory_used_bytes", NULL, UNIT_BYTES, AMOUNT_MEMORY, PER_NOTHING},
    [FIGURE_WAIT_CORES] = {"wait_cores", NULL, UNIT_CORES, AMOUNT_WAIT, PER_NOTHING},
};

const struct resource_kind resource_kinds[RESOURCE_COUNT] = {
    [RESOURCE_CPU] = {"cpu", "cpu", "CPU", "cores", FIGURE_CPU, FIGURE_BUSY_CORES, 0.7},
    [RESOURCE_MEMORY] = {"memory", "mem", "memory", "bytes", FIGURE_MEMORY, FIGURE_MEMORY_USED,
                         0.9},
};
