/* What the kernel says of a process: /proc and its memory cgroup (version 1 or 2). Whatever cannot be read is unknown,
 * which is 0, and no error. */
#ifndef HS_PROC_KERNEL_H
#define HS_PROC_KERNEL_H

#include <sys/types.h>

#include "exporter/profile/profile.h"

struct hs_memory_usage {
    uint64_t rss, rss_anonymous, rss_files, rss_shared;
    uint64_t memory_limit, memory_used; /* of the cgroup, or of the ancestor whose limit is lowest */
};

struct hs_cgroup {
    char *folder; /* NULL if unknown */
    size_t mount_length;
    bool unified;
};

/* The inode of our own. */
uint64_t hs_pid_namespace(void);
/* The id, in /proc, of the process that is `own_pid` in that namespace; 0 if we cannot see it. */
pid_t hs_find_pid(uint64_t pid_namespace, pid_t own_pid);

/* False, with `usage` untouched, if the process has no memory any more. */
bool hs_read_rss(pid_t pid, struct hs_memory_usage *usage);
/* Whether its address space or data has a resource limit. */
bool hs_has_allocation_limit(pid_t pid);

/* Points `cgroup` at the process's memory cgroup. True if that changed it. */
bool hs_cgroup_locate(struct hs_cgroup *cgroup, pid_t pid);
void hs_cgroup_read_usage(const struct hs_cgroup *cgroup, struct hs_memory_usage *usage);
/* Out-of-memory kills since the cgroup was made. */
uint64_t hs_cgroup_oom_kills(const struct hs_cgroup *cgroup);

void hs_add_usage_facts(struct hs_profile *profile, const struct hs_memory_usage *usage);

#endif
