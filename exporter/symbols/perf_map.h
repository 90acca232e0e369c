/* Names of generated code, from the /tmp/perf-PID.map that a JIT writes.
 * Trust:   only a regular file of the process's user, or of root, is read.
 * Memory:  past 1 MiB, lines are read only while the cgroup has room for them.
 * Threads: one at a time for each map.
 * Errors:  none; an address that no line covers is named `0xaddress`. */
#ifndef HS_SYMBOLS_PERF_MAP_H
#define HS_SYMBOLS_PERF_MAP_H

#include <sys/types.h>

#include "exporter/profile/profile.h"

struct hs_perf_map;

/* `pid` is the process's id in our namespace (0 if it has none), `own_pid` the one that it sees itself, and `owner` its
 * user. The file need not exist yet. */
struct hs_perf_map *hs_perf_map_new(pid_t pid, pid_t own_pid, uid_t owner);
void hs_perf_map_free(struct hs_perf_map *map);

/* Reads the lines that were added since the last call. Call it before each profile, and once early, so that the file is
 * held even if the process takes its /tmp with it. */
void hs_perf_map_update(struct hs_perf_map *map);

/* Adds a new location, without a mapping, at each call. Pass a return address less one. */
uint32_t hs_perf_map_add_location(struct hs_perf_map *map, struct hs_profile *profile, uint64_t address);

#endif
