/* Whether a seccomp filter could punish a system call that attaching or the library makes. A filter that only makes
 * calls fail is no obstacle. */
#ifndef HS_LAUNCH_ATTACH_FILTER_H
#define HS_LAUNCH_ATTACH_FILTER_H

#include <linux/filter.h>
#include <sys/types.h>

#include "exporter/base/error.h"

/* Whether some arguments exist for which the filter kills, raises SIGSYS or asks a supervisor. May err towards yes. */
bool hs_filter_may_punish(const struct sock_filter *steps, size_t count, int system_call);

/* Of one thread, which we have stopped. */
bool hs_check_filters_of_thread(pid_t pid, pid_t task, GError **error);
/* Of all threads. Stops one of each kind for a moment, as tracee.h does, since only then can its filters be read. */
bool hs_check_filters(pid_t pid, GError **error);

#endif
