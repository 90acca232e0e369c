/* glibc's malloc on 64-bit machines, after malloc/malloc.c and malloc/arena.c. Private to glibc.c, which finds the
 * arenas and empties the free lists, and to glibc_chunks.c and glibc_remains.c, which find the chunks. */
#ifndef HS_HOLDERS_HEAPS_GLIBC_H
#define HS_HOLDERS_HEAPS_GLIBC_H

#include "exporter/holders/heaps/allocators.h"

enum {
    /* A chunk: the size of the one before if that is free, its own size and flags, then the block. */
    CHUNK_SIZE = 8,
    CHUNK_HEADER = 16,
    CHUNK_BACK_LINK = 24,
    MIN_CHUNK = 32,
    PREVIOUS_IN_USE = 1,
    IS_MAPPED = 2,
    IN_HUGE_PAGES = 1, /* from 2.43 on, in the first word of a mapped chunk */
    CHUNK_FLAGS = 7,
    MAX_ALIGNMENT = 1 << 30,

    /* struct malloc_state, from 2.27 on; `struct walk` says how it differs before */
    WITHOUT_FAST_BINS = 88,
    ARENA_FAST_BINS = 16,
    FAST_BIN_COUNT = 10,
    ARENA_TOP = 96,
    ARENA_BINS = 112,
    BIN_COUNT = 127,
    ARENA_NEXT = 2160,
    ARENA_SYSTEM_BYTES = 2184,
    ARENA_BYTES = 2200,
    ARENA_TEST = 8, /* the default of a field of struct malloc_par */
    MAX_ARENAS = 1 << 16,

    /* struct heap_info, at the start of each heap of the other arenas */
    HEAP_PREVIOUS = 8,
    HEAP_SIZE = 16,
    LARGEST_HEAP_HEADER = 64,
    USUAL_HEAP_ALIGNMENT = 64 << 20,
    HUGE_PAGES_PER_HEAP = 4,

    /* struct tcache_perthread_struct */
    CACHE_BINS = 64,
    LARGE_CACHE_BINS = 12, /* from 2.42 on */
    LARGEST_CACHED = 8 << 20,

    PRIVATE_CODE_BYTES = 20 << 10, /* the functions without symbols, which come before `malloc` */
};

/* From struct malloc_par. */
struct parameters {
    uint64_t mapped_bytes, most_mapped_bytes, first_break;
    uint64_t mapped_chunks;  /* read from 2.43 on */
    uint64_t huge_page_size; /* with glibc.malloc.hugetlb=2 or more; else 0 */
};

/* A run of chunks, or one mapped chunk. */
struct segment {
    struct hs_area range;
    uint64_t first_chunk;
    bool mapped;
    bool abutting; /* it meets another mapped chunk, or an end of its mapping */
};

struct walk {
    struct hs_heap *heap;
    GArray *arenas; /* uint64_t, the main one first */
    GArray *segments;
    GHashTable *tops;
    struct parameters parameters;
    uint64_t shift; /* an arena's fields lie a word lower before 2.27, and WITHOUT_FAST_BINS lower from 2.43 on */
};

static inline uint64_t word(const struct walk *walk, uint64_t address)
{
    return hs_snapshot_word(walk->heap->snapshot, address);
}

/* The address of one of the ARENA_ fields. */
static inline uint64_t field(const struct walk *walk, uint64_t arena, uint64_t offset)
{
    return arena + offset - walk->shift;
}

static inline bool is_from_2_43(const struct walk *walk)
{
    return walk->shift == WITHOUT_FAST_BINS;
}

static inline uint64_t main_arena_bytes(const struct walk *walk)
{
    return word(walk, field(walk, g_array_index(walk->arenas, uint64_t, 0), ARENA_SYSTEM_BYTES));
}

static inline uint64_t chunk_size(const struct walk *walk, uint64_t chunk)
{
    return word(walk, chunk + CHUNK_SIZE) & ~(uint64_t)CHUNK_FLAGS;
}

static inline uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) & -unit;
}

/* Adds each chunk that its neighbour does not show as free, and indexes the heap. */
bool hs_glibc_add_chunks(struct walk *walk, GError **error);
/* The mapped chunk whose mapping starts at that page, if `mapped` is set. */
struct segment hs_glibc_mapped_chunk(const struct walk *walk, uint64_t page);
void hs_glibc_add_mapped_block(struct walk *walk, const struct segment *segment);
/* As hs_glibc_add_chunks, without the arenas. Each of its segments has only a `first_chunk`. */
void hs_glibc_add_remains(struct walk *walk);

#endif
