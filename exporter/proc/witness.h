/* Learns how a process ended that is not our child.
 * Until its parent has waited for it, /proc has its status. After that only a pidfd does, from Linux 6.15 on. */
#ifndef HS_PROC_WITNESS_H
#define HS_PROC_WITNESS_H

#include <sys/types.h>

#include "exporter/profile/end.h"

/* All zero, it has seen nothing. */
struct hs_witness {
    pid_t pid;
    bool has_descriptor;
    int descriptor;
    uint64_t start_time; /* tells the process from a later one of that id */
    uint64_t arguments;  /* their address, which tells its image from a later one */
};

/* Call while the process lives. */
struct hs_witness hs_witness_open(pid_t pid, bool may_keep_descriptor);
void hs_witness_close(struct hs_witness *witness);

/* Call once the image is no longer recorded. It does not tell a kill for lack of memory from another SIGKILL. */
struct hs_end hs_witness_ask(const struct hs_witness *witness);

/* Whether the process has gone, or has been sent SIGKILL. */
bool hs_is_doomed(pid_t pid);

#endif
