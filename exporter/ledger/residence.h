/* Which parts of a live process's anonymous memory are resident, from /proc/PID/maps and pagemap.
 * Cost: bounded whatever the size of the process. Up to 1 GiB of each part is counted exactly, and more is estimated
 * from a sample of it. smaps would be exact, but holds up the host's own mmap calls while it walks every page. */
#ifndef HS_LEDGER_RESIDENCE_H
#define HS_LEDGER_RESIDENCE_H

#include <sys/types.h>

#include "exporter/ledger/copy.h"
#include "exporter/ledger/managers.h"

/* Bytes. docs/formats.md describes the facts that they become. */
struct hs_residence {
    uint64_t measures; /* so far; with none, the rest is unknown */
    uint64_t stacks;   /* of threads */
    uint64_t mappings; /* of the mmap view, without those stacks */
    uint64_t private_mappings;
    uint64_t arenas;       /* the program break and glibc's other arenas */
    uint64_t backing;      /* all that holds the sampled heaps, the arenas included */
    uint64_t untouched;    /* what is not resident of the large live blocks */
    uint64_t inherited;    /* shared with other processes at the first measure, if it is a fork's child */
    uint64_t copied;       /* of those, what has become private */
    uint64_t mapped_files; /* resident or not, without code */
    uint64_t first_arenas; /* `arenas` at the first measure */
    uint64_t accessible;   /* the size of all mappings but reservations, resident or not */
    struct hs_managers managers;
    int64_t time, cost; /* of the latest measure, in microseconds */
};

/* Measures again, unless that would take more than 0.1% of a core, or 2% for a profile and for the first few times.
 * `ledger` is the process's, and `present` is the copy of it for that profile, or NULL.
 * Without permission to read its page map, nothing is known. */
void hs_residence_update(struct hs_residence *residence, pid_t pid, int ledger, const struct hs_ledger_copy *present);

void hs_residence_add_facts(struct hs_profile *profile, const struct hs_residence *residence, bool is_attached);

#endif
