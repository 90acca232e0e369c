/* Walks of the allocators that we know. Each finds its structures by their shape, so stripped libraries will do, and
 * checks its result against the allocator's own totals. A failure may mean only that the heap was caught half-way
 * through a change, so it is worth another snapshot; unless its code is HS_ERROR_USAGE, for an unknown allocator. */
#ifndef HS_HOLDERS_HEAPS_ALLOCATORS_H
#define HS_HOLDERS_HEAPS_ALLOCATORS_H

#include "exporter/holders/heaps/heap.h"

/* Fails if the process has an allocator that we cannot walk. It needs no snapshot. */
bool hs_check_allocators(const struct hs_images *images, GError **error);
/* The code of glibc's allocator, and perhaps a little more; all zeros if unknown. */
struct hs_area hs_glibc_code(const struct hs_images *images);

/* Each row NAME is a file here that defines hs_walk_NAME. A walk adds its allocator's blocks to the heap, and does
 * nothing for a process without that allocator. They run in this order, so a later one can look up earlier blocks. */
#define HS_EACH_WALKER(ROW) \
    ROW(glibc) \
    ROW(libgc)

#define HS_DECLARE_WALKER(name) bool hs_walk_##name(struct hs_heap *heap, GError **error);
HS_EACH_WALKER(HS_DECLARE_WALKER)

bool hs_walk_heaps(struct hs_heap *heap, GError **error);

/* A chunk's header shares a word with the block before it, so a link that a free list left behind in memory looks like
 * a pointer to that block's last word. */
static inline bool hs_may_be_chunk_link(const struct hs_block *block, uint64_t address)
{
    return !(block->flags & HS_BLOCK_COLLECTED) && address % 16 == 0 && address + HS_WORD == hs_block_range(block).end;
}

/* The heap of a program that is not position-independent lies so low that counts and sizes point into it. */
static inline bool hs_may_be_number(const struct hs_block *block, uint64_t address)
{
    return address <= UINT32_MAX && address != block->start;
}

static inline bool hs_may_be_no_pointer(const struct hs_block *block, uint64_t address)
{
    return hs_may_be_chunk_link(block, address) || hs_may_be_number(block, address);
}

#endif
