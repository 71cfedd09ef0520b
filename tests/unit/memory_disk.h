/* A spool's disk in memory, which can fill up, fail and stop like a killed process. */
#pragma once

#include "agent/uplink/disk.h"

struct memory_file {
    char name[64];
    uint8_t *content;
};

struct memory_disk {
    struct disk disk;
    struct memory_file *files; /* in order of creation */
    size_t capacity_bytes;
    int changes_left; /* later changes are ignored, as if the process had died; negative: never */
    int read_errno;   /* if set, reads fail with it */
};

struct memory_disk memory_disk_empty(void);
size_t memory_disk_bytes(const struct memory_disk *disk);
void memory_disk_clear(struct memory_disk *disk);
