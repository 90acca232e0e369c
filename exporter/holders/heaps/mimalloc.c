#include "exporter/holders/heaps/mimalloc.h"

#include <inttypes.h>

static bool add_blocks(struct walk *walk, GError **error)
{
    uint64_t end = 0;
    for (guint i = 0; i < walk->pages->len; i++) {
        const struct page *page = &g_array_index(walk->pages, struct page, i);
        if (page->room.start < end || page->room.end <= page->room.start || page->block_size < HS_WORD ||
            page->capacity > (page->room.end - page->room.start) / page->block_size)
            return hs_fail(error, "mimalloc's page at 0x%" PRIx64 " is broken", page->room.start);
        end = page->room.end;
        hs_heap_add_row(walk->heap, page->room.start, page->block_size, page->capacity);
    }
    hs_heap_index(walk->heap);
    return true;
}

/* A thread changes a list and the count without a lock, so they may differ by the one block that it is moving. */
static bool empty_page(struct walk *walk, const struct page *page)
{
    uint64_t count = 0, uncounted = 0;
    return hs_heap_free_list(walk->heap, page->free, page->block_size, &count) &&
           hs_heap_free_list(walk->heap, page->freed_by_owner, page->block_size, &count) &&
           hs_heap_free_list(walk->heap, page->freed_by_others, page->block_size, &uncounted) &&
           count + page->used + 1 - page->capacity <= 2;
}

static bool empty_delayed_list(struct walk *walk, uint64_t heap)
{
    for (uint64_t link = walk->delayed_at ? word(walk, heap + walk->delayed_at) : 0; link; link = word(walk, link)) {
        struct hs_block *block = hs_heap_block(walk->heap, link);
        if (!block || block->flags & HS_BLOCK_FREE)
            return false;
        block->flags |= HS_BLOCK_FREE;
    }
    return true;
}

static bool empty_lists(struct walk *walk, GError **error)
{
    g_autoptr(GHashTable) page_counts = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < walk->pages->len; i++) {
        const struct page *page = &g_array_index(walk->pages, struct page, i);
        if (!empty_page(walk, page))
            return hs_fail(error, "mimalloc's page at 0x%" PRIx64 " does not add up", page->room.start);
        void *key = GSIZE_TO_POINTER(page->heap);
        if (key)
            g_hash_table_insert(page_counts, key,
                                GSIZE_TO_POINTER(GPOINTER_TO_SIZE(g_hash_table_lookup(page_counts, key)) + 1));
    }
    GHashTableIter heaps;
    g_hash_table_iter_init(&heaps, page_counts);
    for (void *key, *count; g_hash_table_iter_next(&heaps, &key, &count);) {
        uint64_t heap = GPOINTER_TO_SIZE(key), own_count = word(walk, heap + walk->page_count_at);
        if (own_count != GPOINTER_TO_SIZE(count))
            return hs_fail(error, "a heap of mimalloc counts %" PRIu64 " pages, but %zu were found", own_count,
                           GPOINTER_TO_SIZE(count));
        if (!empty_delayed_list(walk, heap))
            return hs_fail(error, "mimalloc's heap at 0x%" PRIx64 " has a broken list", heap);
    }
    hs_heap_drop_free(walk->heap);
    return true;
}

static bool add_pages(struct walk *walk, GError **error)
{
    if (walk->broken_at)
        return hs_fail(error, "mimalloc's pages at 0x%" PRIx64 " do not add up", walk->broken_at);
    return add_blocks(walk, error) && empty_lists(walk, error);
}

bool hs_walk_mimalloc(struct hs_heap *heap, struct hs_loaded *image, GError **error)
{
    g_autoptr(GArray) pages = g_array_new(false, false, sizeof(struct page));
    struct walk walk = {.heap = heap, .image = image, .pages = pages};
    if (!hs_mimalloc_read_segments(&walk) && !hs_mimalloc_read_page_map(&walk))
        return hs_fail_usage(error, "it allocates with a mimalloc (in %s) whose layout is unknown", image->name);
    return add_pages(&walk, error);
}

bool hs_walk_mimalloc_of_python(struct hs_heap *heap, GError **error)
{
    struct hs_loaded *image = hs_images_defining(heap->images, "Py_GetConstant"); /* new in 3.13, like its mimalloc */
    if (!image)
        return true;
    g_autoptr(GArray) pages = g_array_new(false, false, sizeof(struct page));
    struct walk walk = {.heap = heap,
                        .image = image,
                        .build = hs_loaded_symbol(image, "_Py_DecRefShared").end ? OF_FREE_THREADED_PYTHON : OF_PYTHON,
                        .pages = pages};
    return !hs_mimalloc_read_segments(&walk) || add_pages(&walk, error);
}
