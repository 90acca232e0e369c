/* The memory cgroup of a process, of version 1 or 2. What cannot be read is unknown, and no error. */
#ifndef HS_PROC_CGROUP_H
#define HS_PROC_CGROUP_H

#include <sys/types.h>

#include "exporter/proc/usage.h"

struct hs_cgroup {
    char *folder; /* NULL if unknown; the owner frees it */
    size_t mount_length;
    bool unified;
};

/* Points `cgroup` at the process's memory cgroup. True if that changed it. */
bool hs_cgroup_locate(struct hs_cgroup *cgroup, pid_t pid);
/* This process's. `root` is put before /proc and the mount: "" outside tests. */
struct hs_cgroup hs_cgroup_own(const char *root);

void hs_cgroup_read_usage(const struct hs_cgroup *cgroup, struct hs_memory_usage *usage);
/* The bytes that can still be charged before it or an ancestor is throttled or has a process killed. UINT64_MAX if no
 * limit is known. */
uint64_t hs_cgroup_room(const struct hs_cgroup *cgroup);
/* A service's or container's cgroup is removed soon after its last process. Call this after a reading, which counts
 * only if the cgroup is still known. */
void hs_cgroup_forget_if_gone(struct hs_cgroup *cgroup);
/* Out-of-memory kills since the cgroup was made. */
uint64_t hs_cgroup_oom_kills(const struct hs_cgroup *cgroup);

#endif
