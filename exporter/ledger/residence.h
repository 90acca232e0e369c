/* Which parts of a live process's anonymous memory are resident, from /proc/PID/maps and pagemap.
 * Cost: bounded whatever the size of the process. Up to 1 GiB of each part is counted exactly, and more is estimated
 * from a sample of it. smaps would be exact, but holds up the host's own mmap calls while it walks every page. */
#ifndef HS_LEDGER_RESIDENCE_H
#define HS_LEDGER_RESIDENCE_H

#include <sys/types.h>

#include "exporter/profile/profile.h"

struct hs_residence {
    uint64_t measures; /* so far; with none, the rest is unknown */
    uint64_t stacks;   /* of threads */
    uint64_t mappings; /* of the mmap view */
    uint64_t arenas;   /* the program break and glibc's other arenas */
    int64_t next_time; /* of g_get_monotonic_time */
};

/* Measures again, unless that would take more than 0.1% of a core (2% for the first few times). `ledger` is
 * the process's. Without permission to read its page map, nothing is known. */
void hs_residence_update(struct hs_residence *residence, pid_t pid, int ledger);

void hs_residence_add_facts(struct hs_profile *profile, const struct hs_residence *residence);

#endif
