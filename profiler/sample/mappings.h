/* The host's direct mappings, as records of the heap HS_HEAP_MMAP: one for each accessible piece.
 * Records are exact. Only in a storm of mappings, or with very many alive, are they sampled and weighed as blocks are.
 * Threads: any, also a signal handler, and none waits. Each function needs a ledger, keeps errno, and is called after
 * the kernel has agreed. Bounds are whole pages. */
#ifndef HS_SAMPLE_MAPPINGS_H
#define HS_SAMPLE_MAPPINGS_H

#include "profiler/arch/compiler.h"

enum hs_access {
    HS_ACCESS_UNTRACKED, /* a file, or what backs a sampled heap */
    HS_ACCESS_RESERVED,
    HS_ACCESS_OPEN,
};

void hs_mappings_map(uintptr_t start, uintptr_t end, enum hs_access access);
/* Changes only what is tracked. Newly opened pages are charged to the caller. */
void hs_mappings_protect(uintptr_t start, uintptr_t end, enum hs_access access);

/* Another thread may be given the addresses before we hear that they are gone. So take a ticket before the system
 * call: only what was mapped by then is dropped. */
uint64_t hs_mappings_ticket(void);
void hs_mappings_unmap(uintptr_t start, uintptr_t end, uint64_t ticket);

/* These bracket a move or a growth, which is charged anew to the caller. An empty new span means that it failed. */
uint32_t hs_mappings_begin_move(uintptr_t start, uintptr_t end);
void hs_mappings_end_move(uint32_t move, uintptr_t start, uintptr_t end);

void hs_mappings_after_fork(void);
void hs_mappings_stop(void);

#endif
