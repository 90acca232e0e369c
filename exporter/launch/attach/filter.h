/* Whether a seccomp filter could punish a system call that attaching or the library makes. A filter that only makes
 * calls fail is no obstacle. */
#ifndef HS_LAUNCH_ATTACH_FILTER_H
#define HS_LAUNCH_ATTACH_FILTER_H

#include <sys/types.h>

#include "exporter/base/error.h"

/* Of one thread, which we have stopped. */
bool hs_check_filters_of_thread(pid_t pid, pid_t task, GError **error);
/* Of all threads. Stops one of each kind for a moment, as tracee.h does, since only then can its filters be read. */
bool hs_check_filters(pid_t pid, GError **error);

#endif
