/* The fork handlers, which decide whether a child makes its ledger at once, later or never. */
#ifndef HS_PROCESS_FORK_H
#define HS_PROCESS_FORK_H

#include "profiler/arch/compiler.h"

/* How many system call filters the host has installed; see hs_process_enter_sandbox. */
extern HS_HIDDEN uint32_t hs_sandboxes;

/* Registers the handlers. */
void hs_fork_follow(void);
/* Gives a child its own ledger, or else lets go of its parent's. `has_waited` if it had put that off. */
bool hs_fork_start_child(bool has_waited);

#endif
