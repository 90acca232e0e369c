/* The live samples: in the ledger for the collector, and in a private copy for `free` and for fork children.
 * A sample is named by a number above 0, which stays the same in a fork child.
 * Threads: any, lock-free; only one thread at a time works on one sample. All of it needs a ledger. */
#ifndef HS_SAMPLE_LIVE_H
#define HS_SAMPLE_LIVE_H

#include "profiler/ledger/stacks.h"

struct hs_block {
    uint32_t heap;
    uint32_t stack; /* pinned */
    uintptr_t address;
    uint64_t size;
    uint64_t weight;
    uint64_t born; /* hs_ledger_time() */
};

bool hs_live_start(void);
/* Forgets all samples and watched addresses. No thread may be at work on them. */
void hs_live_stop(void);

/* Takes over the stack's pin, but does not count the block as allocated. With no room, counts a loss and returns 0. */
uint32_t hs_live_add(const struct hs_block *block);
/* Counts a sample that found no room. */
void hs_live_count_loss(uint64_t weight);
/* The block died. If the sample was attached, it has been detached. */
void hs_live_end(uint32_t sample);
/* The stack is pinned only for as long as the sample lives. */
struct hs_block hs_live_block(uint32_t sample);

/* Lets hs_live_detach find the sample by its heap and address. With no room, ends it and counts a loss. */
void hs_live_attach(uint32_t sample);
/* The attached sample at that address, or 0. */
uint32_t hs_live_find(uint32_t heap, uintptr_t address);
/* As hs_live_find, and the sample is then no longer attached, so the allocator may reuse its address. */
uint32_t hs_live_detach(uint32_t heap, uintptr_t address);

/* Ends each attached sample of the heap that `is_dead` condemns. The caller keeps its blocks from being freed. */
void hs_live_sweep(uint32_t heap, bool (*is_dead)(uintptr_t address, void *context), void *context);

/* Moves the failure or the request mark to now, and returns how often it was moved. */
uint64_t hs_live_mark(enum hs_mark_kind kind);

/* In a fork child with a fresh ledger: writes the inherited samples. `shift` is the parent's age at the fork. */
bool hs_live_inherit(const struct hs_region *parent_cells, uint64_t shift, struct hs_trace *scratch);

#endif
