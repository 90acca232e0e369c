#include "exporter/holders/heaps/glibc.h"

#include <inttypes.h>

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
        uint64_t links = field(walk, arena, ARENA_BINS) + 2 * HS_WORD * i;
        broken += word(walk, word(walk, links) + CHUNK_BACK_LINK) != links - CHUNK_HEADER;
    }
    return broken <= 2;
}

static bool find_arenas(struct walk *walk, uint64_t shift)
{
    walk->shift = shift;
    for (struct hs_cursor at = hs_cursor_over(walk->heap->images->libc->range);
         hs_snapshot_next(walk->heap->snapshot, &at);) {
        uint64_t first = at.address - field(walk, 0, ARENA_NEXT), arena = first;
        if (!at.value || (at.value != first && at.value % HS_PAGE > LARGEST_HEAP_HEADER) || !is_arena(walk, first))
            continue;
        do {
            g_array_append_val(walk->arenas, arena);
            arena = word(walk, field(walk, arena, ARENA_NEXT));
        } while (arena != first && walk->arenas->len < MAX_ARENAS && is_arena(walk, arena));
        if (arena == first)
            return true;
        g_array_set_size(walk->arenas, 0);
    }
    return false;
}

static bool take_parameters(struct walk *walk, uint64_t mapped_bytes_at, uint64_t first_break_at)
{
    enum { HUGE_PAGE_SIZE_BELOW = 32, MAPPED_CHUNKS_BELOW = 20, LEAST_HUGE_PAGE = 64 << 10 };
    /* Before 2.35 there are no huge pages, and a small number lies there. */
    uint64_t huge = word(walk, mapped_bytes_at - HUGE_PAGE_SIZE_BELOW);
    struct parameters found = {
        word(walk, mapped_bytes_at), word(walk, mapped_bytes_at + HS_WORD), word(walk, first_break_at),
        hs_snapshot_number(walk->heap->snapshot, mapped_bytes_at - MAPPED_CHUNKS_BELOW, sizeof(int)),
        !walk->shift && huge >= LEAST_HUGE_PAGE && !(huge & (huge - 1)) ? huge : 0};
    const struct hs_region *region = hs_areas_find(walk->heap->snapshot->regions, found.first_break);
    walk->parameters = found;
    if ((found.mapped_bytes | found.most_mapped_bytes) % (is_from_2_43(walk) ? CHUNK_HEADER : HS_PAGE))
        return false;
    if (!main_arena_bytes(walk))
        return !found.first_break && word(walk, first_break_at + HS_WORD) &&
               found.mapped_bytes <= found.most_mapped_bytes;
    return region && region->anonymous && chunk_size(walk, round_up(found.first_break, CHUNK_HEADER)) >= MIN_CHUNK;
}

/* Without a first break to check, this looks for the threshold of mapped chunks, and the default of `arena_test`. */
static bool follows_defaults(const struct walk *walk, uint64_t cache_bins_at)
{
    for (uint64_t below = 7 * HS_WORD; below <= 11 * HS_WORD; below += HS_WORD)
        if (word(walk, cache_bins_at - below) == ARENA_TEST && word(walk, cache_bins_at - below - HS_WORD))
            return true;
    return false;
}

/* By the number of cache bins, which follows the first break. */
static bool find_parameters(struct walk *walk)
{
    for (struct hs_cursor at = hs_cursor_over(walk->heap->images->libc->range);
         hs_snapshot_next(walk->heap->snapshot, &at);) {
        if (at.value == 0 || at.value > 2 * CACHE_BINS)
            continue;
        uint64_t largest_cached = word(walk, at.address + HS_WORD);
        if (largest_cached <= (at.value == CACHE_BINS ? LARGEST_CACHED : 2 * CACHE_BINS * CHUNK_HEADER) &&
            (main_arena_bytes(walk) || follows_defaults(walk, at.address)) &&
            largest_cached + 2 * MIN_CHUNK >= MIN(at.value, CACHE_BINS) * CHUNK_HEADER &&
            take_parameters(walk, at.address - 3 * HS_WORD, at.address - HS_WORD))
            return true;
    }
    return false;
}

/* Before 2.26 there are no caches, so this goes by the default of `arena_test`. 2.24 removed a word before the break.
 */
static bool find_early_parameters(struct walk *walk)
{
    enum { MAPPED_BYTES = 4 * HS_WORD, FIRST_BREAK = 6 * HS_WORD };
    for (struct hs_cursor at = hs_cursor_over(walk->heap->images->libc->range);
         hs_snapshot_next(walk->heap->snapshot, &at);)
        if (at.value == ARENA_TEST &&
            (take_parameters(walk, at.address + MAPPED_BYTES, at.address + FIRST_BREAK) ||
             take_parameters(walk, at.address + MAPPED_BYTES, at.address + FIRST_BREAK + HS_WORD)))
            return true;
    return false;
}

static bool fits_bin(uint64_t chunk_bytes, int bin)
{
    uint64_t exact = MIN_CHUNK + (uint64_t)MIN(bin, CACHE_BINS) * CHUNK_HEADER;
    return bin < CACHE_BINS ? chunk_bytes == exact : chunk_bytes >= exact;
}

/* To their neighbours, the chunks of fast bins and thread caches look used. Where glibc has safe-linking, as from
 * 2.32 on, each link is stored xor its own page number. It leads to a chunk in a fast bin, and to a block in a cache:
 * `offset` is the way on to the block. */
static bool free_list(struct walk *walk, uint64_t link, uint64_t offset, int bin)
{
    while (link) {
        struct hs_block *block = hs_heap_block(walk->heap, link + offset);
        if (!block || block->flags || !fits_bin(block->size + HS_WORD, bin))
            return false;
        block->flags = HS_BLOCK_FREE;
        uint64_t stored = word(walk, block->start), revealed = stored ^ (uint64_t)block->start >> 12;
        link = !revealed || hs_heap_block(walk->heap, revealed + offset) ? revealed : stored;
    }
    return true;
}

/* The lists of a block that has the size of a thread's cache, or all zeros. They follow a count for each. */
static struct hs_area cache_lists(const struct hs_block *block)
{
    static const struct {
        uint64_t bins, count_bytes;
    } layouts[] = {{CACHE_BINS, 1}, {CACHE_BINS, 2} /* 2.30 */, {CACHE_BINS + LARGE_CACHE_BINS, 2} /* 2.42 */};
    for (size_t i = 0; i < G_N_ELEMENTS(layouts); i++) {
        uint64_t start = block->start + layouts[i].bins * layouts[i].count_bytes,
                 end = start + layouts[i].bins * HS_WORD;
        if (hs_block_range(block).end - end < MIN_CHUNK)
            return (struct hs_area){start, end};
    }
    return (struct hs_area){0};
}

static bool is_cache(const struct walk *walk, const struct hs_block *block)
{
    if (!block || block->flags || !cache_lists(block).end)
        return false;
    struct hs_area lists = cache_lists(block);
    for (struct hs_cursor at = hs_cursor_over(lists); hs_snapshot_next(walk->heap->snapshot, &at);)
        if (at.value &&
            !fits_bin(chunk_size(walk, at.value - CHUNK_HEADER), (int)((at.address - lists.start) / HS_WORD)))
            return false;
    return true;
}

/* False only for a cache that is broken. */
static bool free_cache(struct walk *walk, uint64_t address)
{
    struct hs_block *cache = hs_heap_block(walk->heap, address);
    if (!is_cache(walk, cache))
        return true;
    cache->flags = HS_BLOCK_FREE; /* it is not the program's */
    struct hs_area lists = cache_lists(cache);
    for (int bin = 0; lists.start + HS_WORD * bin < lists.end; bin++)
        if (!free_list(walk, word(walk, lists.start + HS_WORD * bin), 0, bin))
            return false;
    return true;
}

static bool free_lists(struct walk *walk, GError **error)
{
    for (guint i = 0; i < walk->arenas->len && !is_from_2_43(walk); i++) {
        uint64_t bins = field(walk, g_array_index(walk->arenas, uint64_t, i), ARENA_FAST_BINS);
        for (int bin = 0; bin < FAST_BIN_COUNT; bin++)
            if (!free_list(walk, word(walk, bins + HS_WORD * bin), CHUNK_HEADER, bin))
                return hs_fail(error, "a fast bin at 0x%" PRIx64 " is broken", bins);
    }
    for (guint i = 0; i < walk->heap->locals->len; i++) {
        const struct hs_locals *locals = &g_array_index(walk->heap->locals, struct hs_locals, i);
        for (struct hs_cursor at = hs_cursor_over(locals->range);
             locals->image == walk->heap->images->libc && hs_snapshot_next(walk->heap->snapshot, &at);)
            if (!free_cache(walk, at.value))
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
            !hs_loaded_symbol(image, "_rtld_global").end && !hs_has_other_allocator(image))
            return hs_fail_usage(error, "it allocates with the malloc of %s", image->name);
    }
    return hs_glibc_code(images).end || images->libc->is_of_glibc ||
           hs_fail_usage(error, "it does not allocate with glibc's malloc");
}

/* Before 2.42, until the first malloc, the main arena is all zeros but for its link to itself and its count of threads.
 */
static bool has_untouched_arena(const struct walk *walk)
{
    for (struct hs_cursor at = hs_cursor_over(walk->heap->images->libc->range);
         hs_snapshot_next(walk->heap->snapshot, &at);)
        if (at.value == at.address - ARENA_NEXT && word(walk, at.address + 2 * HS_WORD) == 1 &&
            word(walk, at.value + ARENA_SYSTEM_BYTES) == 0)
            return true;
    return false;
}

static bool find_any_arenas(struct walk *walk)
{
    return find_arenas(walk, 0) || find_arenas(walk, HS_WORD) || find_arenas(walk, WITHOUT_FAST_BINS);
}

/* Lists are emptied as far as they hold. Where thread-locals are lost, the first chunk of an arena may be a cache. */
void hs_walk_glibc_remains(struct hs_heap *heap)
{
    g_autoptr(GArray) arenas = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(GArray) segments = g_array_new(false, false, sizeof(struct segment));
    struct walk walk = {.heap = heap, .arenas = arenas, .segments = segments};
    if (find_any_arenas(&walk) && !find_parameters(&walk))
        walk.parameters = (struct parameters){0};
    uint64_t shift = walk.shift;
    hs_glibc_add_remains(&walk);
    walk.shift = shift;
    if (arenas->len)
        hs_areas_add(heap->bookkeeping, g_array_index(arenas, uint64_t, 0),
                     field(&walk, g_array_index(arenas, uint64_t, 0), ARENA_BYTES));
    for (guint i = 0; i < segments->len; i++)
        free_cache(&walk, g_array_index(segments, struct segment, i).first_chunk + CHUNK_HEADER);
    if (!free_lists(&walk, NULL))
        hs_heap_drop_free(heap);
}

bool hs_walk_glibc(struct hs_heap *heap, GError **error)
{
    g_autoptr(GArray) arenas = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(GArray) segments = g_array_new(false, false, sizeof(struct segment));
    g_autoptr(GHashTable) tops = g_hash_table_new(NULL, NULL);
    struct walk walk = {heap, arenas, segments, tops, {0}, 0};
    if (has_untouched_arena(&walk))
        return check_unused(heap->images, error);
    if (!find_any_arenas(&walk))
        return hs_fail_usage(error, "it does not allocate with a version of glibc's malloc that heapsip knows");
    if (!find_parameters(&walk) && !(walk.shift == HS_WORD && find_early_parameters(&walk)))
        return hs_fail(error, "the start of the main arena was not found");
    if (!main_arena_bytes(&walk) && arenas->len == 1 && !walk.parameters.mapped_bytes)
        return check_unused(heap->images, error);
    return hs_glibc_add_chunks(&walk, error) && free_lists(&walk, error);
}
