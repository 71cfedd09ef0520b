/* A simulated machine as a spool's disk, with the same operations as agent/uplink/directory.c. */
#pragma once

#include "agent/uplink/disk.h"
#include "tests/sim/machine.h"

struct spool_disk {
    struct disk disk;
    struct machine *machine;
};

struct spool_disk spool_disk_on(struct machine *machine);
