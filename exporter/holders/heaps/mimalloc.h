/* mimalloc on 64-bit machines, built as it is by default. Private to mimalloc.c, which turns pages into blocks, and to
 * the two files that find the pages: mimalloc_segments.c for 2.0, and mimalloc_page_map.c for 3.0. */
#ifndef HS_HOLDERS_HEAPS_MIMALLOC_H
#define HS_HOLDERS_HEAPS_MIMALLOC_H

#include "exporter/holders/heaps/allocators.h"

enum { SLICE_BYTES = 64 << 10 };

/* Blocks of one size. */
struct page {
    struct hs_area room;
    uint64_t block_size;
    uint64_t capacity; /* the blocks that it has made so far */
    uint64_t used;     /* those in neither of the next two lists */
    uint64_t free, freed_by_owner, freed_by_others;
    uint64_t heap; /* 0 if its thread has ended */
};

struct walk {
    struct hs_heap *heap;
    struct hs_loaded *image;
    enum { PLAIN, OF_PYTHON, OF_FREE_THREADED_PYTHON } build; /* CPython carries a changed 2.1.2 */
    GArray *pages;                                            /* struct page, by address */
    uint64_t broken_at;                                       /* where pages were found not to add up, or 0 */
    uint64_t page_count_at;                                   /* these two are offsets in mi_heap_t */
    uint64_t delayed_at; /* of the blocks that other threads freed in full pages; 0 if there is no such list */
};

static inline uint64_t word(const struct walk *walk, uint64_t address)
{
    return hs_snapshot_word(walk->heap->snapshot, address);
}

static inline uint64_t number(const struct walk *walk, uint64_t address, unsigned bytes)
{
    return hs_snapshot_number(walk->heap->snapshot, address, bytes);
}

/* Each adds the pages and the heap's spans. For another layout it gives false, and adds nothing. */
bool hs_mimalloc_read_segments(struct walk *walk);
bool hs_mimalloc_read_page_map(struct walk *walk);

#endif
