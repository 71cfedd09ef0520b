/* A real directory as a spool's disk. */
#pragma once

#include "agent/uplink/disk.h"

/* Creates it if need be, and locks it against other agents until it is closed. */
struct disk *directory_open(const char *path, struct error *error);
void directory_close(struct disk *disk);
/* Whether an agent has it open. */
bool directory_is_taken(const char *path);
