/* Takes the snapshot of a living process, which is paused meanwhile.
 * Threads: call it while we have only one. */
#ifndef HS_HOLDERS_PROCESS_COPY_H
#define HS_HOLDERS_PROCESS_COPY_H

#include "exporter/holders/process/allowance.h"
#include "exporter/holders/process/snapshot.h"

/* Refuses, before any pause, a copy that would take too long or leave no room for its analysis, and abandons one that
 * turns out too slow. Adds the pause to `allowance`. If the process has grown past the room that was set aside, the
 * snapshot has no runs. See pause.h for `allocator`. */
struct hs_snapshot *hs_snapshot_take(pid_t pid, struct hs_area allocator, struct hs_allowance *allowance,
                                     GError **error);

#endif
