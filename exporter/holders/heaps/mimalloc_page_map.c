/* The pages of mimalloc 3.0, after include/mimalloc/types.h and src/page-map.c of 3.0.1. */
#include "exporter/holders/heaps/mimalloc.h"

enum {
    LEAF_ENTRIES = 1 << 13,
    LEAST_ROOT_BYTES = 4 << 10,
    MOST_ROOT_BYTES = 4 << 20,
    HEAP_PAGE_COUNT = 160,

    /* mi_page_t, at the start of its page; its first word has the id of its thread, or a small number */
    LEAST_THREAD_ID = 4096,
    PAGE_FREE = 8,
    PAGE_USED = 16,
    PAGE_CAPACITY = 18,
    PAGE_RESERVED = 20,
    PAGE_FREED_BY_OWNER = 24,
    PAGE_FREED_BY_OTHERS = 32,
    PAGE_BLOCK_SIZE = 40,
    PAGE_FIRST_BLOCK = 48,
    PAGE_HEAP = 64,
    PAGE_MEMORY = 96,
    LIST_FLAGS = 1,

    /* mi_memid_t: a mapping and its size, or an arena, a first slice and their number; then which of these it is */
    MEMORY_SIZE = 8,
    MEMORY_SLICE_COUNT = 12,
    MEMORY_KIND = 16,
    KIND_MAPPED = 4,
    KIND_IN_ARENA = 7,

    /* mi_arena_t, at the start of its arena, and the mi_subproc_t that lists all arenas after their number */
    ARENA_LIST = 24,
    ARENA_SLICE_COUNT = 32,
    MOST_ARENAS = 1 << 12,
};

/* The root is followed by the leaf for the lowest addresses, which leads NULL to an empty page among the constants. */
static struct hs_area find_root(const struct walk *walk)
{
    for (struct hs_cursor at = hs_cursor_over(walk->image->range); hs_snapshot_next(walk->heap->snapshot, &at);) {
        uint64_t leaf = at.value && at.value % HS_PAGE == 0 ? word(walk, at.value) : 0, size = leaf - at.value;
        if (size >= LEAST_ROOT_BYTES && size <= MOST_ROOT_BYTES && !(size & (size - 1)) &&
            hs_area_has(walk->image->range, word(walk, leaf)))
            return (struct hs_area){at.value, leaf};
    }
    return (struct hs_area){0};
}

/* The end of the memory that the page was given; 0 if it is no page of this layout. */
static uint64_t page_end(const struct walk *walk, uint64_t page)
{
    uint64_t memory = page + PAGE_MEMORY, kind = number(walk, memory + MEMORY_KIND, 4), start = word(walk, memory);
    if (kind == KIND_IN_ARENA && start + number(walk, memory + MEMORY_SIZE, 4) * SLICE_BYTES == page)
        return page + number(walk, memory + MEMORY_SLICE_COUNT, 4) * SLICE_BYTES;
    /* The size that is noted for a mapping may leave out what alignment added. */
    uint64_t end = word(walk, page + PAGE_FIRST_BLOCK) +
                   word(walk, page + PAGE_BLOCK_SIZE) * number(walk, page + PAGE_RESERVED, 2);
    return kind == KIND_MAPPED && start <= page && end > page && end >> HS_ADDRESS_BITS == 0 ? end : 0;
}

static void add_arenas(struct walk *walk, uint64_t list)
{
    for (uint64_t i = 1; i <= MIN(word(walk, list), MOST_ARENAS); i++) {
        uint64_t arena = word(walk, list + i * HS_WORD);
        if (arena && word(walk, arena + ARENA_LIST) == list)
            hs_areas_add(walk->heap->spans, arena,
                         arena + (uint64_t)(uint32_t)word(walk, arena + ARENA_SLICE_COUNT) * SLICE_BYTES);
    }
}

static void add_page(struct walk *walk, uint64_t address, GHashTable *lists)
{
    struct page page = {.room = {word(walk, address + PAGE_FIRST_BLOCK), page_end(walk, address)},
                        .block_size = word(walk, address + PAGE_BLOCK_SIZE),
                        .capacity = number(walk, address + PAGE_CAPACITY, 2),
                        .used = number(walk, address + PAGE_USED, 2),
                        .free = word(walk, address + PAGE_FREE),
                        .freed_by_owner = word(walk, address + PAGE_FREED_BY_OWNER),
                        .freed_by_others = word(walk, address + PAGE_FREED_BY_OTHERS) & ~(uint64_t)LIST_FLAGS,
                        .heap = word(walk, address) < LEAST_THREAD_ID ? 0 : word(walk, address + PAGE_HEAP)};
    if (page.room.start - address > SLICE_BYTES || !page.room.end) {
        walk->broken_at = address;
        return;
    }
    g_array_append_val(walk->pages, page);
    uint64_t list = word(walk, word(walk, address + PAGE_MEMORY) + ARENA_LIST);
    if (number(walk, address + PAGE_MEMORY + MEMORY_KIND, 4) == KIND_MAPPED)
        hs_areas_add(walk->heap->spans, address, page.room.end);
    else if (g_hash_table_add(lists, GSIZE_TO_POINTER(list)))
        add_arenas(walk, list);
}

/* The map leads from each slice of a page to the page's start. */
bool hs_mimalloc_read_page_map(struct walk *walk)
{
    struct hs_snapshot *snapshot = walk->heap->snapshot;
    struct hs_area root = find_root(walk);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (struct hs_cursor slot = hs_cursor_over(root); hs_snapshot_next(snapshot, &slot);) {
        if (!slot.value || !g_hash_table_add(seen, GSIZE_TO_POINTER(slot.value)))
            continue;
        struct hs_area leaf = {slot.value, slot.value + LEAF_ENTRIES * HS_WORD};
        uint64_t first = (slot.address - root.start) / HS_WORD * LEAF_ENTRIES;
        for (struct hs_cursor at = hs_cursor_over(leaf); hs_snapshot_next(snapshot, &at);)
            if (at.value && at.value == (first + (at.address - leaf.start) / HS_WORD) * SLICE_BYTES)
                add_page(walk, at.value, seen);
    }
    walk->page_count_at = HEAP_PAGE_COUNT;
    walk->delayed_at = 0;
    return walk->pages->len > 0;
}
