/* Starts and stops the recording in one process.
 * The tracer is a child of ours, the keeper, in a session of its own. It finishes what it has begun whether we are
 * killed or stopped meanwhile. Threads: call these while we have only one. */
#ifndef HS_LAUNCH_ATTACH_KEEPER_H
#define HS_LAUNCH_ATTACH_KEEPER_H

#include <sys/types.h>

#include "exporter/base/error.h"

/* Fails for whatever can be known to speak against attaching without changing anything. */
bool hs_check_process(pid_t pid, GError **error);
/* Ends an earlier recording that was started in this way. */
bool hs_start_recording(pid_t pid, char **variables, GError **error);
bool hs_stop_recording(pid_t pid, GError **error);

#endif
