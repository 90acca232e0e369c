/* How much more memory we may take before the kernel must kill something. */
#ifndef HS_PROC_ROOM_H
#define HS_PROC_ROOM_H

#include "exporter/base/error.h"

#include <stdint.h>

/* Fails unless `bytes` fit in available memory and under the limit of our cgroup and of each above it.
 * `root` is put before /proc and /sys: "" outside tests. */
bool hs_check_room(const char *root, uint64_t bytes, GError **error);

#endif
