/* What a seccomp filter would do with a system call. */
#ifndef HS_PROC_SECCOMP_H
#define HS_PROC_SECCOMP_H

#include <glib.h>
#include <linux/filter.h>
#include <stdbool.h>

/* Whether some arguments exist for which the filter kills, raises SIGSYS or asks a supervisor. May err towards yes. */
bool hs_filter_may_punish(const struct sock_filter *steps, size_t count, int system_call);

#endif
