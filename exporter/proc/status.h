/* The threads of a process, and their `status` and `limits` in /proc. What cannot be read is 0, and no error. */
#ifndef HS_PROC_STATUS_H
#define HS_PROC_STATUS_H

#include <sys/types.h>

#include "exporter/base/error.h"
#include "exporter/proc/usage.h"

/* pid_t. Empty if the process has gone. */
GArray *hs_tasks_list(pid_t pid);
/* A number from /proc/TASK/status, such as "TracerPid"; 0 if absent. Task 0 is this process. */
long hs_task_status(pid_t task, const char *field);
bool hs_task_has_ended(pid_t task);
/* A thread through which the memory can be read, since the first may have ended before the others; 0 if none. */
pid_t hs_living_task(pid_t pid);
/* The id that a task has in its own PID namespace. */
pid_t hs_task_own_id(pid_t task);

/* False, with `usage` untouched, if the process has no memory any more. */
bool hs_read_rss(pid_t pid, struct hs_memory_usage *usage);
/* Whether its address space or data has a resource limit. */
bool hs_has_allocation_limit(pid_t pid);

/* Sets the error that fits `code`, the errno of an attempt to look into the process, and gives false. */
bool hs_fail_access(GError **error, pid_t pid, int code);

#endif
