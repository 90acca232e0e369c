/* The blocks in a snapshot, and the way from an address to its block. */
#ifndef HS_HOLDERS_HEAPS_HEAP_H
#define HS_HOLDERS_HEAPS_HEAP_H

#include "exporter/holders/process/thread_data.h"
#include "exporter/profile/profile.h"

enum hs_block_flag {
    HS_BLOCK_FREE = 1,      /* until hs_heap_drop_free */
    HS_BLOCK_COLLECTED = 2, /* libgc's */
    HS_BLOCK_POINTER_FREE = 4,
    HS_BLOCK_UNSWEPT = 8, /* probably found dead by the last collection: it counts only if reachable */
    HS_BLOCK_UNCOLLECTABLE = 16,
    HS_BLOCK_PACKED = 32, /* it has no header, so the next block may start where it ends */
};

enum { HS_LABEL_BITS = 64 - HS_ADDRESS_BITS, HS_MAX_LABELS = 1 << HS_LABEL_BITS, HS_SEARCH_BATCH = 128 };

struct hs_block {
    uint64_t start : HS_ADDRESS_BITS;
    uint64_t label : HS_LABEL_BITS;
    uint64_t size : 56; /* usable bytes */
    uint64_t flags : 8;
};

struct hs_heap {
    struct hs_snapshot *snapshot;
    const struct hs_images *images;
    GArray *locals; /* struct hs_locals */

    GArray *blocks;                   /* struct hs_block; by address once indexed */
    GArray *spans;                    /* struct hs_area: all that the allocators own, used or not; likewise */
    GArray *bookkeeping;              /* struct hs_area: allocators' own pointers, which keep nothing alive */
    GArray *added_roots;              /* struct hs_area: given to GC_add_roots */
    GHashTable *gc_threads;           /* of struct hs_thread: those whose stacks libgc scans; empty if unknown */
    const struct hs_loaded *gc_image; /* that has libgc in it, or NULL */
    GArray *clusters;
    struct hs_area extent;
    uint32_t most_blocks; /* that there is room for */
    bool overflowed;      /* there are more, and hs_heap_add has dropped them */
};

struct hs_heap *hs_heap_new(struct hs_snapshot *snapshot, const struct hs_images *images);
void hs_heap_free(struct hs_heap *heap);

static inline struct hs_block *hs_block_at(const struct hs_heap *heap, uint32_t index)
{
    return &g_array_index(heap->blocks, struct hs_block, index);
}

static inline struct hs_area hs_block_range(const struct hs_block *block)
{
    return (struct hs_area){block->start, (uint64_t)block->start + block->size};
}

/* Each allocator adds its blocks in order of address, and then calls hs_heap_index. */
void hs_heap_add(struct hs_heap *heap, uint64_t start, uint64_t size, unsigned flags);
/* Packed blocks of one size, side by side. */
void hs_heap_add_row(struct hs_heap *heap, uint64_t start, uint64_t size, uint64_t count);
void hs_areas_add(GArray *ranges, uint64_t start, uint64_t end);
void hs_heap_index(struct hs_heap *heap);
/* Marks as free, and adds to `count`, the blocks of a list whose links are their first words. False if it leads to
 * anything but a used block of that size. */
bool hs_heap_free_list(struct hs_heap *heap, uint64_t link, uint64_t size, uint64_t *count);
void hs_heap_drop_free(struct hs_heap *heap);

/* As hs_heap_find, for addresses within `extent`. A batch waits for all its cache misses at once. */
uint32_t hs_heap_search(const struct hs_heap *heap, uint64_t address);
void hs_heap_search_batch(const struct hs_heap *heap, const uint64_t *addresses, size_t count, uint32_t *blocks);

/* The index of the block around `address`, or HS_NONE. */
static inline uint32_t hs_heap_find(const struct hs_heap *heap, uint64_t address)
{
    return hs_area_has(heap->extent, address) ? hs_heap_search(heap, address) : HS_NONE;
}

/* The block that starts at `address`, or NULL. */
struct hs_block *hs_heap_block(const struct hs_heap *heap, uint64_t address);

#endif
