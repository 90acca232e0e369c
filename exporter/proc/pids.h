/* Process ids across PID namespaces. */
#ifndef HS_PROC_PIDS_H
#define HS_PROC_PIDS_H

#include <stdint.h>
#include <sys/types.h>

/* The inode of a namespace, such as "self"'s of the kind "time"; 0 if it is out of sight. */
uint64_t hs_namespace_of(const char *process, const char *kind);
/* That of our own PID namespace. */
uint64_t hs_pid_namespace(void);
/* The id, in /proc, of the process that is `own_pid` in that namespace; 0 if we cannot see it. */
pid_t hs_find_pid(uint64_t pid_namespace, pid_t own_pid);

#endif
