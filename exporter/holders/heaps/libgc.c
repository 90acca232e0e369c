/* The Boehm collector, version 8, on 64-bit machines: include/private/gc_priv.h, gc_hdrs.h and thread_local_alloc.h. */
#include <inttypes.h>

#include "exporter/holders/heaps/allocators.h"

enum {
    GRANULE = 16,
    GC_PAGE = 4096, /* HBLKSIZE, whatever the machine's own pages are */
    LARGEST_SMALL_OBJECT = GC_PAGE / 2,

    /* struct bottom_index: for each of its pages a header, or a small number */
    INDEX_PAGES = 1024,
    INDEX_ABOVE = INDEX_PAGES * HS_WORD,
    INDEX_BELOW = INDEX_ABOVE + 8,
    INDEX_KEY = INDEX_ABOVE + 16,
    MAX_INDEX_KEY = 1 << 26,

    /* struct hblkhdr */
    HEADER_PAGE = 16,
    HEADER_STATE = 24, /* a byte of kind, a byte of flags, and the number of the collection that it was last swept in */
    HEADER_SIZE = 32,
    HEADER_DESCRIPTOR = 40,
    HEADER_MARKS = 64,
    FREE_PAGES = 4,
    KIND_UNCOLLECTABLE = 2,
    KIND_ATOMIC_UNCOLLECTABLE = 3,

    /* struct thread_local_freelists: for each of two to four kinds, a list or a small count for each size */
    LOCAL_SIZES = 25,
    LEAST_LOCAL_LISTS = 2 * LOCAL_SIZES,
    MOST_LOCAL_LISTS = 4 * LOCAL_SIZES,
};

struct walk {
    struct hs_heap *heap;
    struct hs_loaded *image;
    struct hs_area state; /* GC_arrays */
    uint16_t collections;
    uint64_t bytes;
};

static uint64_t word(const struct walk *walk, uint64_t address)
{
    return hs_snapshot_word(walk->heap->snapshot, address);
}

static uint64_t page_of(const struct walk *walk, uint64_t index, uint64_t slot)
{
    return (word(walk, index + INDEX_KEY) * INDEX_PAGES + slot) * GC_PAGE;
}

/* A header names the page that it describes. */
static bool is_index(const struct walk *walk, uint64_t index)
{
    uint64_t key = index > GC_PAGE ? word(walk, index + INDEX_KEY) : 0;
    for (int slot = 0; slot < INDEX_PAGES && key && key < MAX_INDEX_KEY; slot++) {
        uint64_t header = word(walk, index + HS_WORD * slot);
        if (header >= GC_PAGE && word(walk, header + HEADER_PAGE) == page_of(walk, index, slot))
            return true;
    }
    return false;
}

static uint64_t lowest_index(const struct walk *walk, struct hs_area data)
{
    for (struct hs_cursor at = hs_cursor_over(data); hs_snapshot_next(walk->heap->snapshot, &at);) {
        if (!is_index(walk, at.value))
            continue;
        uint64_t index = at.value;
        for (uint64_t below; (below = word(walk, index + INDEX_BELOW)) &&
                             word(walk, below + INDEX_KEY) < word(walk, index + INDEX_KEY);)
            index = below;
        return index;
    }
    return 0;
}

static uint8_t mark_at(const struct walk *walk, uint64_t header, uint64_t offset)
{
    uint64_t address = header + HEADER_MARKS + offset / GRANULE;
    return (uint8_t)(word(walk, address - address % HS_WORD) >> address % HS_WORD * 8);
}

static void add_objects(struct walk *walk, uint64_t header, uint64_t page, uint64_t size)
{
    uint64_t state = word(walk, header + HEADER_STATE);
    uint8_t kind = (uint8_t)state;
    unsigned flags = HS_BLOCK_COLLECTED | (word(walk, header + HEADER_DESCRIPTOR) ? 0 : HS_BLOCK_POINTER_FREE);
    if (kind == KIND_UNCOLLECTABLE || kind == KIND_ATOMIC_UNCOLLECTABLE)
        flags |= HS_BLOCK_UNCOLLECTABLE;
    if (size > LARGEST_SMALL_OBJECT) {
        hs_heap_add(walk->heap, page, size, flags);
        return;
    }
    uint64_t used = GC_PAGE / size * size;
    /* Where marks are bytes, the one after the last object's is always set. Other builds' marks go unread. */
    bool by_marks = mark_at(walk, header, used) == 1 &&
                    (flags & HS_BLOCK_UNCOLLECTABLE || (uint16_t)(state >> 16) != walk->collections);
    for (uint64_t offset = 0; offset < used; offset += size) {
        bool dead = by_marks && !mark_at(walk, header, offset);
        hs_heap_add(walk->heap, page + offset, size,
                    dead ? (flags & ~HS_BLOCK_UNCOLLECTABLE) | HS_BLOCK_UNSWEPT : flags);
    }
}

static bool add_pages(struct walk *walk, uint64_t lowest)
{
    GArray *spans = walk->heap->spans;
    uint64_t end = 0, key = 0;
    for (uint64_t index = lowest; index && word(walk, index + INDEX_KEY) > key;
         index = word(walk, index + INDEX_ABOVE)) {
        key = word(walk, index + INDEX_KEY);
        for (int slot = 0; slot < INDEX_PAGES; slot++) {
            uint64_t header = word(walk, index + HS_WORD * slot), page = page_of(walk, index, slot);
            if (header < GC_PAGE)
                continue;
            uint64_t size = word(walk, header + HEADER_SIZE), rounded = (size + GC_PAGE - 1) & -(uint64_t)GC_PAGE;
            bool is_free = word(walk, header + HEADER_STATE) >> 8 & FREE_PAGES;
            if (page < end || size < HS_WORD || size > word(walk, walk->state.start) ||
                (!is_free && word(walk, header + HEADER_PAGE) != page))
                return false;
            if (!is_free)
                add_objects(walk, header, page, size);
            if (page != end)
                hs_areas_add(spans, page, page);
            g_array_index(spans, struct hs_area, spans->len - 1).end = end = page + rounded;
            walk->bytes += rounded;
        }
    }
    return true;
}

static struct hs_block *list_member(const struct walk *walk, uint64_t address, uint64_t granules)
{
    struct hs_block *block = hs_heap_block(walk->heap, address);
    return block && block->flags & HS_BLOCK_COLLECTED && block->size == MAX(granules, 1) * GRANULE ? block : NULL;
}

static void free_list(struct walk *walk, uint64_t link, uint64_t granules)
{
    for (struct hs_block *block; (block = list_member(walk, link, granules)) && !(block->flags & HS_BLOCK_FREE);) {
        block->flags |= HS_BLOCK_FREE;
        link = word(walk, link);
    }
}

static void free_global_lists(struct walk *walk)
{
    static const char *const names[] = {"GC_objfreelist_ptr", "GC_aobjfreelist_ptr", "GC_uobjfreelist_ptr",
                                        "GC_auobjfreelist_ptr"};
    for (size_t i = 0; i < G_N_ELEMENTS(names); i++) {
        uint64_t lists;
        if (!hs_images_read(walk->heap->images, hs_loaded_symbol(walk->image, names[i]).start, &lists, sizeof lists))
            continue;
        for (uint64_t granules = 1; granules <= LARGEST_SMALL_OBJECT / GRANULE; granules++)
            free_list(walk, word(walk, lists + HS_WORD * granules), granules);
    }
}

static bool free_local_lists(struct walk *walk, uint64_t lists)
{
    uint64_t count = 0, zeros = 0;
    for (; count < MOST_LOCAL_LISTS; count++) {
        uint64_t link = word(walk, lists + HS_WORD * count);
        if (link >= GC_PAGE && !list_member(walk, link, count % LOCAL_SIZES))
            break;
        zeros += link == 0 && count < LEAST_LOCAL_LISTS;
    }
    if (count < LEAST_LOCAL_LISTS || zeros > LOCAL_SIZES)
        return false;
    for (uint64_t i = 0; i < count; i++)
        free_list(walk, word(walk, lists + HS_WORD * i), i % LOCAL_SIZES);
    return true;
}

/* Only the threads that the collector knows have lists of their own. Its markers, whose stacks are full of old
 * pointers, do not. */
static void free_threads_lists(struct walk *walk)
{
    for (guint i = 0; i < walk->heap->locals->len; i++) {
        const struct hs_locals *locals = &g_array_index(walk->heap->locals, struct hs_locals, i);
        for (struct hs_cursor at = hs_cursor_over(locals->range);
             locals->image == walk->image && hs_snapshot_next(walk->heap->snapshot, &at);)
            if (free_local_lists(walk, at.value))
                g_hash_table_add(walk->heap->gc_threads, (void *)locals->thread);
    }
}

/* Each struct roots, a start, an end, a link and a flag, lies in GC_arrays and is linked from there. */
static void find_added_roots(struct walk *walk)
{
    const GArray *regions = walk->heap->snapshot->regions;
    for (struct hs_cursor at = hs_cursor_over(walk->state); hs_snapshot_next(walk->heap->snapshot, &at);) {
        if (!hs_area_has(walk->state, at.value) || at.value == walk->state.start)
            continue;
        uint64_t start = word(walk, at.value), end = word(walk, at.value + HS_WORD);
        uint64_t link = word(walk, at.value + 2 * HS_WORD);
        bool temporary = (uint32_t)word(walk, at.value + 3 * HS_WORD);
        if (!temporary && start < end && (!link || hs_area_has(walk->state, link)) && hs_areas_find(regions, start) &&
            hs_areas_find(regions, end - 1) && !hs_areas_find(walk->heap->images->all, start))
            hs_areas_add(walk->heap->added_roots, start, end);
    }
}

static bool check_none_hidden(const struct walk *walk, GError **error)
{
    for (guint i = 0; i < walk->heap->images->all->len; i++) {
        const struct hs_loaded *image = hs_loaded_at(walk->heap->images, i);
        if ((image->is_program || g_str_has_prefix(image->name, "libgc.so")) && lowest_index(walk, image->range))
            return hs_fail_usage(error, "it allocates with a libgc whose symbols were stripped from %s", image->name);
    }
    return true;
}

bool hs_walk_libgc(struct hs_heap *heap, GError **error)
{
    struct walk walk = {.heap = heap, .image = hs_images_defining(heap->images, "GC_arrays")};
    if (!walk.image)
        return check_none_hidden(&walk, error);
    heap->gc_image = walk.image;
    walk.state = hs_loaded_symbol(walk.image, "GC_arrays");
    walk.collections = (uint16_t)word(&walk, hs_loaded_symbol(walk.image, "GC_gc_no").start);
    g_array_append_val(heap->bookkeeping, walk.state);
    uint64_t heap_bytes = word(&walk, walk.state.start);
    if (!add_pages(&walk, lowest_index(&walk, walk.state)) || walk.bytes != heap_bytes)
        return hs_fail(error, "libgc has a heap of %" PRIu64 " bytes, but its headers describe %" PRIu64, heap_bytes,
                       walk.bytes);
    hs_heap_index(heap);
    free_global_lists(&walk);
    free_threads_lists(&walk);
    find_added_roots(&walk);
    hs_heap_drop_free(heap);
    return true;
}
