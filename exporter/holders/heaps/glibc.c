/* glibc's malloc on 64-bit machines: malloc/malloc.c and malloc/arena.c. */
#include <inttypes.h>

#include "exporter/base/text.h"
#include "exporter/holders/heaps/allocators.h"

enum {
    /* A chunk: the size of the one before if that is free, its own size and flags, then the block. */
    CHUNK_SIZE = 8,
    CHUNK_HEADER = 16,
    CHUNK_BACK_LINK = 24,
    MIN_CHUNK = 32,
    PREVIOUS_IN_USE = 1,
    IS_MAPPED = 2,
    CHUNK_FLAGS = 7,
    MAX_ALIGNMENT = 1 << 30,

    /* struct malloc_state */
    ARENA_FAST_BINS = 16,
    FAST_BIN_COUNT = 10,
    ARENA_TOP = 96,
    ARENA_BINS = 112,
    BIN_COUNT = 127,
    ARENA_NEXT = 2160,
    ARENA_SYSTEM_BYTES = 2184,
    ARENA_BYTES = 2200,
    MAX_ARENAS = 1 << 16,

    /* struct heap_info, at the start of each heap of the other arenas */
    HEAP_PREVIOUS = 8,
    HEAP_SIZE = 16,
    HEAP_ALIGNMENT = 64 << 20,

    /* struct tcache_perthread_struct */
    CACHE_BINS = 64,
    CACHE_ENTRIES = 2 * CACHE_BINS,
    CACHE_BYTES = CACHE_ENTRIES + HS_WORD * CACHE_BINS,

    PRIVATE_CODE_BYTES = 20 << 10, /* the functions without symbols, which come before `malloc` */
};

/* From struct malloc_par. */
struct parameters {
    uint64_t mapped_bytes, most_mapped_bytes, first_break, cache_bins;
};

/* A run of chunks, or one mapped chunk. */
struct segment {
    struct hs_area range;
    uint64_t first_chunk;
    bool mapped;
};

struct walk {
    struct hs_heap *heap;
    GArray *arenas; /* uint64_t, the main one first */
    GArray *segments;
    GHashTable *tops;
    struct parameters parameters;
};

static uint64_t word(const struct walk *walk, uint64_t address)
{
    return hs_snapshot_word(walk->heap->snapshot, address);
}

static uint64_t chunk_size(const struct walk *walk, uint64_t chunk)
{
    return word(walk, chunk + CHUNK_SIZE) & ~(uint64_t)CHUNK_FLAGS;
}

static uint64_t round_up(uint64_t value, uint64_t unit)
{
    return (value + unit - 1) & -unit;
}

struct hs_area hs_glibc_code(const struct hs_images *images)
{
    struct hs_area code = hs_loaded_symbol(images->libc, "__libc_malloc");
    if (!code.end)
        return code;
    static const char *const others[] = {"__libc_free", "__libc_calloc", "__libc_realloc", "malloc_trim"};
    for (size_t i = 0; i < G_N_ELEMENTS(others); i++)
        code.end = MAX(code.end, hs_loaded_symbol(images->libc, others[i]).end);
    code.start -= PRIVATE_CODE_BYTES;
    return code;
}

/* Each bin is a ring through the arena itself. One that is half-way through a change does not spoil the likeness. */
static bool is_arena(const struct walk *walk, uint64_t arena)
{
    int broken = 0;
    for (int i = 0; i < BIN_COUNT && broken <= 2; i++) {
        uint64_t links = arena + ARENA_BINS + 2 * HS_WORD * i;
        broken += word(walk, word(walk, links) + CHUNK_BACK_LINK) != links - CHUNK_HEADER;
    }
    return broken <= 2;
}

static bool find_arenas(struct walk *walk)
{
    for (struct hs_cursor at = hs_cursor_over(walk->heap->images->libc->range);
         hs_snapshot_next(walk->heap->snapshot, &at);) {
        uint64_t first = at.address - ARENA_NEXT, arena = first;
        if (!at.value || (at.value != first && at.value % HEAP_ALIGNMENT > HS_PAGE) || !is_arena(walk, first))
            continue;
        do {
            g_array_append_val(walk->arenas, arena);
            arena = word(walk, arena + ARENA_NEXT);
        } while (arena != first && walk->arenas->len < MAX_ARENAS && is_arena(walk, arena));
        if (arena == first)
            return true;
        g_array_set_size(walk->arenas, 0);
    }
    return false;
}

static bool find_parameters(struct walk *walk)
{
    for (struct hs_cursor at = hs_cursor_over(walk->heap->images->libc->range);
         hs_snapshot_next(walk->heap->snapshot, &at);) {
        uint64_t bins = at.address;
        if (at.value == 0 || at.value > 2 * CACHE_BINS)
            continue;
        struct parameters found = {word(walk, bins - 3 * HS_WORD), word(walk, bins - 2 * HS_WORD),
                                   word(walk, bins - HS_WORD), at.value};
        uint64_t largest_cached = word(walk, bins + HS_WORD);
        const struct hs_region *region = hs_areas_find(walk->heap->snapshot->regions, found.first_break);
        if (region && region->anonymous && (found.mapped_bytes | found.most_mapped_bytes) % HS_PAGE == 0 &&
            largest_cached <= 2 * CACHE_BINS * CHUNK_HEADER &&
            largest_cached + 2 * MIN_CHUNK >= MIN(at.value, CACHE_BINS) * CHUNK_HEADER &&
            chunk_size(walk, round_up(found.first_break, CHUNK_HEADER)) >= MIN_CHUNK) {
            walk->parameters = found;
            return true;
        }
    }
    return false;
}

/* Follows chunks up to a top chunk or a fence, and returns where that ends: 0 if it is no chain, or passes `limit`. */
static uint64_t follow_chunks(const struct walk *walk, uint64_t chunk, uint64_t limit, bool add_blocks)
{
    for (uint64_t size = chunk_size(walk, chunk);;) {
        uint64_t next = chunk + size;
        if (size == 0 || size % CHUNK_HEADER || size > limit - chunk || word(walk, chunk + CHUNK_SIZE) & IS_MAPPED)
            return 0;
        /* A top chunk ends its segment, nearly always at a page's end. */
        if ((next % HS_PAGE == 0 || limit - next < HS_PAGE) &&
            g_hash_table_contains(walk->tops, GSIZE_TO_POINTER(chunk)))
            return next;
        uint64_t following = word(walk, next + CHUNK_SIZE);
        if (following == PREVIOUS_IN_USE && size <= MIN_CHUNK) /* the fence of a heap */
            return next + CHUNK_HEADER;
        if (size == CHUNK_HEADER) /* the fence of the main arena, which may have a third post */
            return chunk_size(walk, next) == CHUNK_HEADER ? next + CHUNK_HEADER : 0;
        if (!(following & PREVIOUS_IN_USE) && word(walk, next) != size)
            return 0;
        if (add_blocks && following & PREVIOUS_IN_USE)
            hs_heap_add(walk->heap, chunk + CHUNK_HEADER, size - HS_WORD, 0);
        chunk = next;
        size = following & ~(uint64_t)CHUNK_FLAGS;
    }
}

static void add_segment(struct walk *walk, struct segment segment)
{
    g_array_append_val(walk->segments, segment);
    g_array_append_val(walk->heap->spans, segment.range);
}

static bool add_heaps(struct walk *walk, uint64_t arena)
{
    uint64_t header_bytes = arena % HEAP_ALIGNMENT, unseen = word(walk, arena + ARENA_SYSTEM_BYTES);
    for (uint64_t heap = word(walk, arena + ARENA_TOP) & -(uint64_t)HEAP_ALIGNMENT; heap;
         heap = word(walk, heap + HEAP_PREVIOUS)) {
        uint64_t size = word(walk, heap + HEAP_SIZE), first = heap + header_bytes;
        if (word(walk, heap) != arena || size == 0 || size > MIN(unseen, HEAP_ALIGNMENT))
            return false;
        unseen -= size;
        first = round_up(first == arena ? arena + ARENA_BYTES : first, CHUNK_HEADER);
        add_segment(walk, (struct segment){{heap, heap + size}, first, false});
        hs_areas_add(walk->heap->bookkeeping, heap + size, heap + HEAP_ALIGNMENT); /* trimmed, but maybe not cleared */
    }
    return unseen == 0;
}

/* The end of the anonymous memory around `address`. The kernel joins and splits mappings as it sees fit. */
static uint64_t anonymous_end(const struct walk *walk, uint64_t address, uint64_t enough)
{
    const GArray *regions = walk->heap->snapshot->regions;
    for (guint i = hs_areas_search(regions, address); i < regions->len && address < enough; i++) {
        const struct hs_region *region = &g_array_index(regions, struct hs_region, i);
        if (!region->anonymous || region->range.start > address)
            break;
        address = region->range.end;
    }
    return address;
}

static uint64_t try_segment(struct walk *walk, uint64_t chunk, uint64_t limit)
{
    bool may_be_first = (word(walk, chunk + CHUNK_SIZE) & CHUNK_FLAGS) == PREVIOUS_IN_USE &&
                        chunk_size(walk, chunk) >= MIN_CHUNK && word(walk, chunk) == 0;
    uint64_t end = may_be_first ? follow_chunks(walk, chunk, limit, false) : 0;
    if (end)
        add_segment(walk, (struct segment){{chunk, end}, chunk, false});
    return end;
}

/* The main arena grows by sbrk. Where the program calls that too, the arena has gaps, which it counts as its own. */
static bool add_break_segments(struct walk *walk, uint64_t end)
{
    uint64_t first = round_up(walk->parameters.first_break, CHUNK_HEADER);
    uint64_t reached = follow_chunks(walk, first, end, false);
    if (!reached)
        return false;
    add_segment(walk, (struct segment){{first, reached}, first, false});
    for (uint64_t chunk = reached; chunk < end;) {
        uint64_t found = try_segment(walk, chunk, end);
        reached = found ?: reached;
        chunk = found ?: chunk + CHUNK_HEADER;
    }
    return reached == end;
}

/* memalign moves the header of a mapped chunk forward, and only that one follows a later realloc. That may
 * move the pages, so only the place within a page is certain. */
static uint64_t mapped_chunk(const struct walk *walk, uint64_t start)
{
    uint64_t limit = MIN(chunk_size(walk, start), MAX_ALIGNMENT);
    for (uint64_t block = 2 * MIN_CHUNK; block < limit; block += MIN(block, HS_PAGE)) {
        uint64_t chunk = start + block - CHUNK_HEADER;
        if (word(walk, chunk) == chunk - start && (word(walk, chunk + CHUNK_SIZE) & CHUNK_FLAGS) == IS_MAPPED &&
            (chunk + chunk_size(walk, chunk)) % HS_PAGE == 0)
            return chunk;
    }
    return start;
}

static uint64_t try_mapped_chunk(struct walk *walk, uint64_t page)
{
    if (word(walk, page + CHUNK_SIZE) % HS_PAGE != IS_MAPPED || word(walk, page) != 0)
        return 0;
    uint64_t chunk = mapped_chunk(walk, page), end = chunk + chunk_size(walk, chunk);
    if (end <= chunk || end - page > walk->parameters.mapped_bytes || anonymous_end(walk, page, end) < end)
        return 0;
    g_array_append_val(walk->segments, ((struct segment){{page, end}, chunk, true}));
    return end;
}

/* Nothing lists mapped chunks, nor the pieces that the main arena maps once sbrk has failed. Both start a page. */
static void search_pages(struct walk *walk, bool with_main_arena)
{
    g_autoptr(GArray) known = g_array_copy(walk->heap->spans);
    g_array_sort(known, hs_areas_compare);
    const GArray *runs = walk->heap->snapshot->runs;
    uint64_t page = 0;
    for (guint i = 0; i < runs->len; i++) {
        struct hs_area run = g_array_index(runs, struct hs_run, i).range;
        for (page = MAX(page, run.start); page < run.end;) {
            const struct hs_area *span = hs_areas_find(known, page);
            uint64_t end = span ? span->end : try_mapped_chunk(walk, page);
            if (!end && with_main_arena)
                end = try_segment(walk, page, anonymous_end(walk, page, UINT64_MAX));
            page = end ? round_up(end, HS_PAGE) : page + HS_PAGE;
        }
    }
}

static uint64_t segment_bytes(const struct walk *walk, guint from, bool mapped)
{
    uint64_t bytes = 0;
    for (guint i = from; i < walk->segments->len; i++) {
        const struct segment *segment = &g_array_index(walk->segments, struct segment, i);
        bytes += segment->mapped == mapped ? segment->range.end - segment->range.start : 0;
    }
    return bytes;
}

static bool find_segments(struct walk *walk, GError **error)
{
    const uint64_t *arenas = (const uint64_t *)walk->arenas->data;
    for (guint i = 0; i < walk->arenas->len; i++) {
        g_hash_table_add(walk->tops, GSIZE_TO_POINTER(word(walk, arenas[i] + ARENA_TOP)));
        if (i > 0 && !add_heaps(walk, arenas[i]))
            return hs_fail(error, "the heaps of the arena at 0x%" PRIx64 " do not add up", arenas[i]);
    }
    hs_areas_add(walk->heap->bookkeeping, arenas[0], arenas[0] + ARENA_BYTES);
    uint64_t top = word(walk, arenas[0] + ARENA_TOP), end = top + chunk_size(walk, top);
    uint64_t bytes = word(walk, arenas[0] + ARENA_SYSTEM_BYTES);
    bool contiguous = end - walk->parameters.first_break + CHUNK_HEADER - bytes < 2 * CHUNK_HEADER;
    guint first = walk->segments->len;
    if (contiguous && !add_break_segments(walk, end))
        return hs_fail(error, "the chunks of the main arena do not join up");
    if (!contiguous)
        try_segment(walk, round_up(walk->parameters.first_break, CHUNK_HEADER),
                    anonymous_end(walk, walk->parameters.first_break, UINT64_MAX));
    search_pages(walk, !contiguous);
    uint64_t found = segment_bytes(walk, first, false), mapped = segment_bytes(walk, first, true);
    if (!contiguous && bytes - found > (uint64_t)MIN_CHUNK * (walk->segments->len - first))
        return hs_fail(error, "the main arena has %" PRIu64 " bytes, but %" PRIu64 " were found", bytes, found);
    if (mapped != walk->parameters.mapped_bytes)
        return hs_fail(error, "malloc has mapped %" PRIu64 " bytes for large blocks, but %" PRIu64 " were found",
                       walk->parameters.mapped_bytes, mapped);
    return true;
}

static bool add_blocks(struct walk *walk, GError **error)
{
    g_array_sort(walk->segments, hs_areas_compare);
    for (guint i = 0; i < walk->segments->len; i++) {
        const struct segment *segment = &g_array_index(walk->segments, struct segment, i);
        uint64_t block = segment->first_chunk + CHUNK_HEADER;
        if (segment->mapped) {
            hs_heap_add(walk->heap, block, segment->range.end - block, 0);
            g_array_append_val(walk->heap->spans, segment->range);
        } else if (follow_chunks(walk, segment->first_chunk, segment->range.end, true) != segment->range.end) {
            return hs_fail(error, "the chunks of the heap at 0x%" PRIx64 " do not join up", segment->range.start);
        }
    }
    hs_heap_index(walk->heap);
    return true;
}

/* To their neighbours, the chunks of fast bins and thread caches look used. Each link is stored xor its own page
 * number. It leads to a chunk in a fast bin, and to a block in a cache: `offset` is the way on to the block. */
static bool free_list(struct walk *walk, uint64_t link, uint64_t offset, int bin)
{
    while (link) {
        struct hs_block *block = hs_heap_block(walk->heap, link + offset);
        if (!block || block->flags || block->size + HS_WORD != MIN_CHUNK + (uint64_t)bin * CHUNK_HEADER)
            return false;
        block->flags = HS_BLOCK_FREE;
        link = word(walk, link + offset) ^ (link + offset) >> 12;
    }
    return true;
}

static bool is_cache(const struct walk *walk, const struct hs_block *block)
{
    if (!block || block->flags || block->size < CACHE_BYTES || block->size >= CACHE_BYTES + MIN_CHUNK)
        return false;
    for (int bin = 0; bin < CACHE_BINS; bin++) {
        uint64_t entry = word(walk, block->start + CACHE_ENTRIES + HS_WORD * bin);
        if (entry && chunk_size(walk, entry - CHUNK_HEADER) != MIN_CHUNK + (uint64_t)bin * CHUNK_HEADER)
            return false;
    }
    return true;
}

static bool free_cache(struct walk *walk, const struct hs_locals *locals)
{
    for (struct hs_cursor at = hs_cursor_over(locals->range); hs_snapshot_next(walk->heap->snapshot, &at);) {
        struct hs_block *cache = hs_heap_block(walk->heap, at.value);
        if (!is_cache(walk, cache))
            continue;
        cache->flags = HS_BLOCK_FREE; /* it is not the program's */
        for (int bin = 0; bin < CACHE_BINS; bin++)
            if (!free_list(walk, word(walk, at.value + CACHE_ENTRIES + HS_WORD * bin), 0, bin))
                return false;
    }
    return true;
}

static bool free_lists(struct walk *walk, GError **error)
{
    for (guint i = 0; i < walk->arenas->len; i++) {
        uint64_t bins = g_array_index(walk->arenas, uint64_t, i) + ARENA_FAST_BINS;
        for (int bin = 0; bin < FAST_BIN_COUNT; bin++)
            if (!free_list(walk, word(walk, bins + HS_WORD * bin), CHUNK_HEADER, bin))
                return hs_fail(error, "a fast bin at 0x%" PRIx64 " is broken", bins);
    }
    for (guint i = 0; i < walk->heap->locals->len; i++) {
        const struct hs_locals *locals = &g_array_index(walk->heap->locals, struct hs_locals, i);
        if (locals->image == walk->heap->images->libc && !free_cache(walk, locals))
            return hs_fail(error, "the malloc cache of thread %d is broken", locals->thread->id);
    }
    hs_heap_drop_free(walk->heap);
    return true;
}

/* Then it must be glibc's own `malloc` that was never called. */
static bool check_unused(const struct hs_images *images, GError **error)
{
    for (guint i = 0; i < images->all->len; i++) {
        struct hs_loaded *image = hs_loaded_at(images, i);
        if (image != images->libc && !image->is_profiler && hs_loaded_symbol(image, "malloc").end &&
            !hs_loaded_symbol(image, "_rtld_global").end)
            return hs_fail_usage(error, "it allocates with the malloc of %s", image->name);
    }
    return hs_glibc_code(images).end || hs_fail_usage(error, "it does not allocate with glibc's malloc");
}

/* Until the first malloc, the main arena is all zeros but for its link to itself and its count of threads. */
static bool has_untouched_arena(const struct walk *walk)
{
    for (struct hs_cursor at = hs_cursor_over(walk->heap->images->libc->range);
         hs_snapshot_next(walk->heap->snapshot, &at);)
        if (at.value == at.address - ARENA_NEXT && word(walk, at.address + 2 * HS_WORD) == 1 &&
            word(walk, at.value + ARENA_SYSTEM_BYTES) == 0)
            return true;
    return false;
}

bool hs_walk_glibc(struct hs_heap *heap, GError **error)
{
    g_autoptr(GArray) arenas = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(GArray) segments = g_array_new(false, false, sizeof(struct segment));
    g_autoptr(GHashTable) tops = g_hash_table_new(NULL, NULL);
    struct walk walk = {heap, arenas, segments, tops, {0}};
    if (has_untouched_arena(&walk))
        return check_unused(heap->images, error);
    if (!find_arenas(&walk))
        return hs_fail_usage(error, "it does not allocate with a version of glibc's malloc that heapsip knows");
    if (!find_parameters(&walk))
        return hs_fail(error, "the start of the main arena was not found");
    return find_segments(&walk, error) && add_blocks(&walk, error) && free_lists(&walk, error);
}
