/* The memory that the kernel charges to a process and to its cgroup, in bytes. 0 is unknown. */
#ifndef HS_PROC_USAGE_H
#define HS_PROC_USAGE_H

#include "exporter/profile/profile.h"

struct hs_memory_usage {
    uint64_t rss, rss_anonymous, rss_files, rss_shared;
    uint64_t rss_peak;                  /* the kernel's high-water mark */
    uint64_t memory_limit, memory_used; /* of the cgroup, or of the ancestor whose limit is lowest */
};

void hs_add_usage_facts(struct hs_profile *profile, const struct hs_memory_usage *usage);

#endif
