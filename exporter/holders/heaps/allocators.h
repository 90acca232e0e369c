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

/* The code in which a thread may be half-way through changing the heap; all zeros if unknown. */
struct hs_area hs_allocator_code(const struct hs_images *images);
/* Adds the blocks of all allocators. */
bool hs_walk_heaps(struct hs_heap *heap, GError **error);
/* In place of that, for a core that fails it: adds what is left of glibc's blocks, unchecked. False if there is none,
 * or if the process had another allocator. */
bool hs_walk_remains(struct hs_heap *heap);

/* For allocators.c, whose table has a row for each allocator that can take the place of glibc's. A walk adds one
 * allocator's blocks to the heap; `image` has the allocator in it. A check refuses a variant, without a snapshot. */
bool hs_check_jemalloc(const struct hs_loaded *image, GError **error);
bool hs_check_tcmalloc(const struct hs_loaded *image, GError **error);
bool hs_walk_jemalloc(struct hs_heap *heap, struct hs_loaded *image, GError **error);
bool hs_walk_tcmalloc(struct hs_heap *heap, struct hs_loaded *image, GError **error);
bool hs_walk_mimalloc(struct hs_heap *heap, struct hs_loaded *image, GError **error);
/* These three do nothing for a process that has not used that allocator. */
bool hs_walk_mimalloc_of_python(struct hs_heap *heap, GError **error);
bool hs_walk_glibc(struct hs_heap *heap, GError **error);
bool hs_walk_libgc(struct hs_heap *heap, GError **error);
void hs_walk_glibc_remains(struct hs_heap *heap);
/* Whether the image has an allocator of that table. */
bool hs_has_other_allocator(struct hs_loaded *image);

/* A chunk's header shares a word with the block before it, so a link that a free list left behind in memory looks like
 * a pointer to that block's last word. */
static inline bool hs_may_be_chunk_link(const struct hs_block *block, uint64_t address)
{
    return !(block->flags & (HS_BLOCK_COLLECTED | HS_BLOCK_PACKED)) && address % 16 == 0 &&
           address + HS_WORD == hs_block_range(block).end;
}

/* The heap of a program that is not position-independent lies so low that counts and sizes point into it. */
static inline bool hs_may_be_number(const struct hs_block *block, uint64_t address)
{
    return address <= UINT32_MAX && address != block->start;
}

/* See end_pointers.h. */
static inline bool hs_may_be_end_pointer(const struct hs_block *block, uint64_t address)
{
    return block->flags & HS_BLOCK_PACKED && address + 1 == hs_block_range(block).end;
}

static inline bool hs_may_be_no_pointer(const struct hs_block *block, uint64_t address)
{
    return hs_may_be_chunk_link(block, address) || hs_may_be_number(block, address) ||
           hs_may_be_end_pointer(block, address);
}

#endif
