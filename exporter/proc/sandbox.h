/* What the sandbox around this process would do to a program that it starts. */
#ifndef HS_PROC_SANDBOX_H
#define HS_PROC_SANDBOX_H

#include <stdbool.h>

/* Whether memory that is both writable and executable is refused or punished: by a seccomp filter, by PR_SET_MDWE (both
 * stand behind systemd's MemoryDenyWriteExecute) or by a security module. True also if that cannot be found out.
 * A child tries it, since a filter may kill for the attempt; so SIGCHLD must not be ignored. */
bool hs_sandbox_forbids_writable_code(void);

#endif
