/* A guest's cgroup, of version 2. All but cgroup_read_stall() can block on the kernel's locks. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Returns the folder that holds the whole process, for the caller to free. It is NULL for the root,
 * and for one outside the agent's cgroup namespace. `root` comes before every path. */
char *cgroup_find(const char *root, uint32_t pid);
/* The id of the one to which the kernel charges its I/O, or zero. `*is_own` says that nothing else
 * in it does I/O that is not the guest's. */
uint64_t cgroup_find_io(uint32_t pid, bool *is_own);

/* These give zero if there is none. */
uint32_t cgroup_read_weight(const char *folder);
/* The tightest of its own, its ancestors' and the sum of those that libvirt gives each vCPU. */
uint32_t cgroup_read_quota_millicores(const char *folder, uint32_t vcpus);

/* How long some tasks have been stalled in all, by a cgroup's or the host's file of pressure. */
bool cgroup_read_stall(const char *path, uint64_t *stall_ns);
/* The rest of the line that begins with the name and a space, or NULL. The text may be NULL. */
const char *cgroup_stat_line(const char *text, const char *name);
