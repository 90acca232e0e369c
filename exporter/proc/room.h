/* How much more memory we may take before the kernel must kill something. */
#ifndef HS_PROC_ROOM_H
#define HS_PROC_ROOM_H

#include "exporter/base/error.h"
#include "exporter/proc/cgroup.h"

/* The lesser of the available memory and the room in `own`, which is from hs_cgroup_own. */
uint64_t hs_room(const struct hs_cgroup *own);

/* Fails unless `bytes` fit in available memory and under the limit of our cgroup and of each above it.
 * `root` is put before /proc and /sys: "" outside tests. */
bool hs_check_room(const char *root, uint64_t bytes, GError **error);

#endif
