#include <inttypes.h>
#include <stdlib.h>

#include "exporter/holders/heaps/glibc.h"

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
    uint64_t alignment = walk->parameters.huge_page_size * HUGE_PAGES_PER_HEAP ?: USUAL_HEAP_ALIGNMENT;
    uint64_t header_bytes = arena % HS_PAGE, unseen = word(walk, field(walk, arena, ARENA_SYSTEM_BYTES));
    for (uint64_t heap = word(walk, field(walk, arena, ARENA_TOP)) & -alignment; heap;
         heap = word(walk, heap + HEAP_PREVIOUS)) {
        uint64_t size = word(walk, heap + HEAP_SIZE), first = heap + header_bytes;
        if (word(walk, heap) != arena || size == 0 || size > MIN(unseen, alignment))
            return false;
        unseen -= size;
        first = round_up(first == arena ? field(walk, arena, ARENA_BYTES) : first, CHUNK_HEADER);
        add_segment(walk, (struct segment){{heap, heap + size}, .first_chunk = first});
        hs_areas_add(walk->heap->bookkeeping, heap + size, heap + alignment); /* trimmed, but maybe not cleared */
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
        add_segment(walk, (struct segment){{chunk, end}, .first_chunk = chunk});
    return end;
}

/* The main arena grows by sbrk. Where the program calls that too, the arena has gaps, which it counts as its own. */
static bool add_break_segments(struct walk *walk, uint64_t end)
{
    uint64_t first = round_up(walk->parameters.first_break, CHUNK_HEADER);
    uint64_t reached = follow_chunks(walk, first, end, false);
    if (!reached)
        return false;
    add_segment(walk, (struct segment){{first, reached}, .first_chunk = first});
    struct hs_snapshot *snapshot = walk->heap->snapshot;
    for (uint64_t chunk = reached; chunk < end && hs_snapshot_seek(snapshot, chunk);) {
        chunk = MAX(chunk, snapshot->latest.range.start);
        if (chunk >= end)
            break;
        uint64_t found = try_segment(walk, chunk, end);
        reached = found ?: reached;
        chunk = found ?: chunk + CHUNK_HEADER;
    }
    return reached == end;
}

/* From 2.43 on, a mapped chunk ends before its mapping does, as if the header of another followed. */
static uint64_t mapped_end(const struct walk *walk, uint64_t chunk)
{
    return chunk + chunk_size(walk, chunk) + (is_from_2_43(walk) ? CHUNK_HEADER : 0);
}

static bool is_mapped_chunk(const struct walk *walk, uint64_t start, uint64_t chunk)
{
    return (word(walk, chunk + CHUNK_SIZE) & CHUNK_FLAGS) == IS_MAPPED && mapped_end(walk, chunk) % HS_PAGE == 0 &&
           (word(walk, chunk) & ~(uint64_t)(is_from_2_43(walk) ? IN_HUGE_PAGES : 0)) == chunk - start;
}

/* memalign moves the header of a mapped chunk forward, and only that one follows a later realloc. That may
 * move the pages, so only the place within a page is certain. */
static uint64_t mapped_chunk(const struct walk *walk, uint64_t start)
{
    uint64_t limit = MIN(chunk_size(walk, start), MAX_ALIGNMENT);
    for (uint64_t block = MIN_CHUNK; block < limit; block += MIN(block, HS_PAGE)) {
        uint64_t chunk = start + block - CHUNK_HEADER;
        if (is_mapped_chunk(walk, start, chunk))
            return chunk;
    }
    return start;
}

struct segment hs_glibc_mapped_chunk(const struct walk *walk, uint64_t page)
{
    if (!is_mapped_chunk(walk, page, page))
        return (struct segment){0};
    uint64_t chunk = mapped_chunk(walk, page), end = mapped_end(walk, chunk);
    return (struct segment){{page, end}, .first_chunk = chunk, .mapped = end > chunk + MIN_CHUNK};
}

void hs_glibc_add_mapped_block(struct walk *walk, const struct segment *segment)
{
    uint64_t block = segment->first_chunk + CHUNK_HEADER;
    hs_heap_add(walk->heap, block, segment->range.end - block - (is_from_2_43(walk) ? HS_WORD : 0), 0);
    g_array_append_val(walk->heap->spans, segment->range);
}

static uint64_t try_mapped_chunk(struct walk *walk, uint64_t page)
{
    struct segment segment = hs_glibc_mapped_chunk(walk, page);
    uint64_t end = segment.range.end;
    if (!segment.mapped || end - page > walk->parameters.mapped_bytes || anonymous_end(walk, page, end) < end)
        return 0;
    g_array_append_val(walk->segments, segment);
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

static int compare_likelihood(const void *left, const void *right)
{
    const struct segment *one = left, *other = right;
    uint64_t size = one->range.end - one->range.start, other_size = other->range.end - other->range.start;
    return other->abutting - one->abutting ?: (size < other_size) - (size > other_size);
}

/* Data in another mapping can look like a header. It seldom meets a neighbour, and mostly claims a small size. */
static void drop_lookalikes(struct walk *walk, guint from, uint64_t excess)
{
    struct segment *all = (struct segment *)walk->segments->data;
    guint count = walk->segments->len;
    for (guint i = from; i < count; i++) {
        struct hs_area range = all[i].range;
        const struct hs_region *region = hs_areas_find(walk->heap->snapshot->regions, range.start);
        all[i].abutting = region->range.start == range.start || region->range.end <= range.end ||
                          (i > from && all[i - 1].range.end == range.start) ||
                          (i + 1 < count && all[i + 1].range.start == range.end);
    }
    qsort(all + from, count - from, sizeof *all, compare_likelihood);
    for (guint i = count; i-- > from;) {
        uint64_t size = all[i].range.end - all[i].range.start;
        if (all[i].mapped && size <= excess) {
            excess -= size;
            g_array_remove_index(walk->segments, i);
        }
    }
}

/* In 2.43 each realloc of a mapped chunk adds 16 bytes too many to the total. Then the number of chunks must do. */
static bool has_all_mapped_chunks(const struct walk *walk, guint from)
{
    uint64_t bytes = segment_bytes(walk, from, true), count = 0;
    for (guint i = from; i < walk->segments->len; i++)
        count += g_array_index(walk->segments, struct segment, i).mapped;
    return bytes == walk->parameters.mapped_bytes ||
           (is_from_2_43(walk) && bytes < walk->parameters.mapped_bytes && count == walk->parameters.mapped_chunks);
}

static bool find_segments(struct walk *walk, GError **error)
{
    const uint64_t *arenas = (const uint64_t *)walk->arenas->data;
    for (guint i = 0; i < walk->arenas->len; i++) {
        g_hash_table_add(walk->tops, GSIZE_TO_POINTER(word(walk, field(walk, arenas[i], ARENA_TOP))));
        if (i > 0 && !add_heaps(walk, arenas[i]))
            return hs_fail(error, "the heaps of the arena at 0x%" PRIx64 " do not add up", arenas[i]);
    }
    hs_areas_add(walk->heap->bookkeeping, arenas[0], field(walk, arenas[0], ARENA_BYTES));
    uint64_t top = word(walk, field(walk, arenas[0], ARENA_TOP)), end = top + chunk_size(walk, top);
    uint64_t bytes = main_arena_bytes(walk);
    bool contiguous = bytes && end - walk->parameters.first_break + CHUNK_HEADER - bytes < 2 * CHUNK_HEADER;
    guint first = walk->segments->len;
    if (contiguous && !add_break_segments(walk, end))
        return hs_fail(error, "the chunks of the main arena do not join up");
    if (!contiguous && bytes)
        try_segment(walk, round_up(walk->parameters.first_break, CHUNK_HEADER),
                    anonymous_end(walk, walk->parameters.first_break, UINT64_MAX));
    search_pages(walk, !contiguous && bytes);
    uint64_t found = segment_bytes(walk, first, false), mapped = segment_bytes(walk, first, true);
    if (!contiguous && bytes - found > (uint64_t)MIN_CHUNK * (walk->segments->len - first))
        return hs_fail(error, "the main arena has %" PRIu64 " bytes, but %" PRIu64 " were found", bytes, found);
    if (mapped > walk->parameters.mapped_bytes)
        drop_lookalikes(walk, first, mapped - walk->parameters.mapped_bytes);
    if (!has_all_mapped_chunks(walk, first))
        return hs_fail(error, "malloc has mapped %" PRIu64 " bytes for large blocks, but %" PRIu64 " were found",
                       walk->parameters.mapped_bytes, mapped);
    return true;
}

static bool add_blocks(struct walk *walk, GError **error)
{
    g_array_sort(walk->segments, hs_areas_compare);
    for (guint i = 0; i < walk->segments->len; i++) {
        const struct segment *segment = &g_array_index(walk->segments, struct segment, i);
        if (segment->mapped) {
            hs_glibc_add_mapped_block(walk, segment);
        } else if (follow_chunks(walk, segment->first_chunk, segment->range.end, true) != segment->range.end) {
            return hs_fail(error, "the chunks of the heap at 0x%" PRIx64 " do not join up", segment->range.start);
        }
    }
    hs_heap_index(walk->heap);
    return true;
}

bool hs_glibc_add_chunks(struct walk *walk, GError **error)
{
    return find_segments(walk, error) && add_blocks(walk, error);
}
