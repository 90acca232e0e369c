/* Walks the calling thread's native stack. It takes no lock, allocates nothing and needs under a kilobyte of stack, so
 * it works in any hook, on any fiber and before constructors. A warm walk makes no system call. */
#ifndef HS_UNWIND_WALK_H
#define HS_UNWIND_WALK_H

#include "profiler/ledger/stacks.h"

/* Sets the depth, the flags and the frames, as bare return addresses, without those of this library. */
void hs_walk(struct hs_trace *trace);

/* Adds its module to each native frame, as the ledger stores them. */
void hs_walk_name_modules(struct hs_trace *trace);

#endif
