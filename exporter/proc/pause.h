/* Holds every thread of a process still.
 *
 * The tracer is a child of ours, the keeper, in a session of its own. It lets the process go once our end of a socket
 * closes or falls silent. So whether we are killed or stopped, each thread's interrupted call is mended and each signal
 * passed on. If the keeper itself is killed, the kernel lets the process go. A stopped process stays stopped.
 * Threads: call hs_pause_begin while we have only one; any thread may call hs_pause_extend. */
#ifndef HS_PROC_PAUSE_H
#define HS_PROC_PAUSE_H

#include <signal.h>

#include "exporter/proc/maps.h"

struct hs_pause {
    int64_t
        longest; /* set by the caller: microseconds after which the keeper lets go, whatever we do; 0 for no limit */
    pid_t keeper;
    int socket;
    int64_t began;
    sigset_t old_mask;
    double seconds; /* set at the end */
};

/* Appends to `threads` (struct hs_thread). A thread caught in `allocator` code runs on until it is out, briefly. */
bool hs_pause_begin(struct hs_pause *pause, pid_t pid, struct hs_area allocator, GArray *threads, GError **error);
/* Call at least every second or so. */
void hs_pause_extend(struct hs_pause *pause);
/* False if the process did not stay still until now. */
bool hs_pause_end(struct hs_pause *pause);

/* For a caller that is a keeper itself, and a tracer as tracee.h describes it: `work` gets every struct hs_thread,
 * stopped, and may change them. Gives an errno. */
int hs_pause_for(pid_t pid, void (*work)(GPtrArray *threads, void *context), void *context);

#endif
