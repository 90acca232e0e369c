/* Starts and stops the recording in one process.
 * The tracer is a child of ours, the keeper, in a session of its own. It finishes what it has begun whether we are
 * killed or stopped meanwhile. Threads: call these while we have only one. */
#ifndef HS_LAUNCH_ATTACH_KEEPER_H
#define HS_LAUNCH_ATTACH_KEEPER_H

#include <stdint.h>
#include <sys/types.h>

#include "exporter/base/error.h"

/* Fails for whatever can be known to speak against attaching without changing anything. */
bool hs_check_process(pid_t pid, GError **error);
/* Ends an earlier recording that was started in this way. Gives up if a SIGINT or SIGTERM is pending for long, and
 * may have begun a recording all the same if it fails. */
bool hs_start_recording(pid_t pid, char **variables, GError **error);
/* Unless `family` is 0, it leaves the recording of another family alone. */
bool hs_stop_recording(pid_t pid, uint64_t family, GError **error);

#endif
