/* The tcmalloc of gperftools 2 on 64-bit machines: src/span.h, pagemap.h, central_freelist.h and thread_cache.h.
 * Its variables are hidden, so they are found by shape, and by the totals that they must hold. */
#include <inttypes.h>
#include <string.h>

#include "exporter/holders/heaps/allocators.h"

enum {
    /* struct Span, a run of pages */
    SPAN_LENGTH = 8,
    SPAN_NEXT = 16,
    SPAN_PREVIOUS = 24,
    SPAN_OBJECTS = 32,
    SPAN_STATE = 40, /* 16 bits count the objects that have left it; then 8 of class, and 2 of place */
    SPAN_BYTES = 48,
    IN_USE = 0,
    PLACES = 4,
    LARGEST_SMALL_SPAN = 4 << 20,

    /* class CentralFreeList, from its field size_class_ on */
    CENTRAL_EMPTY_SPANS = 8,
    CENTRAL_SPAN_COUNT = CENTRAL_EMPTY_SPANS + 2 * SPAN_BYTES,
    CENTRAL_FREE_COUNT = CENTRAL_SPAN_COUNT + 8,
    CENTRAL_BATCHES = CENTRAL_FREE_COUNT + 8,
    BATCH_BYTES = 16,
    MOST_BATCHES = 64,
    CENTRAL_BATCH_COUNT = CENTRAL_BATCHES + MOST_BATCHES * BATCH_BYTES,

    /* class ThreadCache: a list for each class, then a few fields that include the links to the other caches */
    MOST_CLASSES = 128,
    LIST_LENGTH = 8,
    LIST_OBJECT_SIZE = 24,
    LIST_BYTES = 32,
    CACHE_FIELDS = MOST_CLASSES * LIST_BYTES,
    CACHE_BYTES = CACHE_FIELDS + 64,

    LARGEST_CLASS = 256 << 10,
    LEAST_PAGE_SHIFT = 13,
    MOST_PAGE_SHIFT = 18,
    MOST_TRIES = 64,
};

struct span {
    struct hs_area range;
    uint64_t descriptor;
};

struct size_class {
    uint64_t size, spans, free_objects;
};

struct walk {
    struct hs_heap *heap;
    struct hs_loaded *image;
    unsigned page_shift, leaf_bits;
    GArray *spans; /* struct span, by address */
    struct size_class classes[MOST_CLASSES];
    uint64_t bytes[PLACES];
};

static uint64_t word(const struct walk *walk, uint64_t address)
{
    return hs_snapshot_word(walk->heap->snapshot, address);
}

static uint32_t half_word(const struct walk *walk, uint64_t address)
{
    return hs_snapshot_number(walk->heap->snapshot, address, sizeof(uint32_t));
}

static unsigned class_of(const struct walk *walk, const struct span *span)
{
    return (uint8_t)(word(walk, span->descriptor + SPAN_STATE) >> 16);
}

static unsigned place_of(const struct walk *walk, const struct span *span)
{
    return (word(walk, span->descriptor + SPAN_STATE) >> 24) % PLACES;
}

/* class_to_size_ starts 0, 8, 16, and rises to the largest class. */
static bool find_classes(struct walk *walk)
{
    for (struct hs_cursor at = hs_cursor_over(walk->image->range); hs_snapshot_next(walk->heap->snapshot, &at);) {
        if (at.value != UINT64_C(8) << 32 && at.value != (UINT64_C(16) << 32 | 8))
            continue;
        uint64_t table = (uint32_t)at.value ? at.address - sizeof(uint32_t) : at.address;
        for (int i = 1; i < MOST_CLASSES; i++) {
            walk->classes[i].size = half_word(walk, table + sizeof(uint32_t) * i);
            if (walk->classes[i].size <= walk->classes[i - 1].size)
                break;
            if (walk->classes[i].size == LARGEST_CLASS)
                return true;
        }
        memset(walk->classes, 0, sizeof walk->classes);
    }
    return false;
}

/* The root of the page map is the array that leads, by way of a leaf, from the span's first page back to the span. */
static uint64_t root_that_maps(struct walk *walk, uint64_t descriptor)
{
    struct hs_snapshot *snapshot = walk->heap->snapshot;
    uint64_t page = word(walk, descriptor);
    for (walk->page_shift = LEAST_PAGE_SHIFT; walk->page_shift <= MOST_PAGE_SHIFT; walk->page_shift++) {
        const struct hs_region *region = hs_areas_find(snapshot->regions, page << walk->page_shift);
        walk->leaf_bits = (HS_ADDRESS_BITS - walk->page_shift + 1) / 2;
        uint64_t offset = page % (UINT64_C(1) << walk->leaf_bits) * HS_WORD;
        for (struct hs_cursor at = hs_cursor_over(walk->image->range);
             region && region->anonymous && hs_snapshot_next(snapshot, &at);)
            if (at.value && word(walk, at.value + offset) == descriptor)
                return at.address - (page >> walk->leaf_bits) * HS_WORD;
    }
    return 0;
}

/* Each list of spans is a ring through one of the library's variables. */
static uint64_t find_page_map(struct walk *walk)
{
    int tries = 0;
    for (struct hs_cursor at = hs_cursor_over(walk->image->range);
         tries < MOST_TRIES && hs_snapshot_next(walk->heap->snapshot, &at);) {
        if (!at.value || hs_area_has(walk->image->range, at.value) ||
            word(walk, at.value + SPAN_PREVIOUS) != at.address - SPAN_NEXT)
            continue;
        tries++;
        uint64_t root = root_that_maps(walk, at.value);
        if (root)
            return root;
    }
    return 0;
}

/* Descriptors fill pages of their own. One that is no longer used keeps old pointers, and starts with a link to the
 * next such. */
static void forget_descriptors(struct walk *walk, GHashTable *seen, uint64_t descriptor)
{
    while (descriptor && g_hash_table_add(seen, GSIZE_TO_POINTER(descriptor))) {
        uint64_t page = descriptor & -(uint64_t)HS_PAGE;
        if (g_hash_table_add(seen, GSIZE_TO_POINTER(page + 1)))
            hs_areas_add(walk->heap->bookkeeping, page, page + HS_PAGE + SPAN_BYTES);
        uint64_t first = word(walk, descriptor);
        const struct hs_region *region = hs_areas_find(walk->heap->snapshot->regions, first << walk->page_shift);
        descriptor = region && first >> (HS_ADDRESS_BITS - walk->page_shift) == 0 ? 0 : first;
    }
}

/* The map is true for the first page of each span. For other pages it may lead to any old descriptor. */
static void find_spans(struct walk *walk, uint64_t root)
{
    struct hs_snapshot *snapshot = walk->heap->snapshot;
    unsigned page_bits = HS_ADDRESS_BITS - walk->page_shift;
    struct hs_area slots = {root, root + ((uint64_t)HS_WORD << (page_bits - walk->leaf_bits))};
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (struct hs_cursor slot = hs_cursor_over(slots); hs_snapshot_next(snapshot, &slot);) {
        if (!slot.value || !g_hash_table_add(seen, GSIZE_TO_POINTER(slot.value)))
            continue;
        struct hs_area leaf = {slot.value, slot.value + ((uint64_t)HS_WORD << walk->leaf_bits)};
        hs_areas_add(walk->heap->bookkeeping, leaf.start, leaf.end);
        for (struct hs_cursor at = hs_cursor_over(leaf); hs_snapshot_next(snapshot, &at);) {
            uint64_t page = ((slot.address - root) / HS_WORD << walk->leaf_bits) + (at.address - leaf.start) / HS_WORD;
            uint64_t length = at.value ? word(walk, at.value + SPAN_LENGTH) : 0;
            struct span span = {{page << walk->page_shift, (page + length) << walk->page_shift}, at.value};
            if (length && word(walk, at.value) == page && (length | (page + length)) >> page_bits == 0)
                g_array_append_val(walk->spans, span);
            forget_descriptors(walk, seen, at.value);
        }
    }
}

static bool add_blocks(struct walk *walk, GError **error)
{
    uint64_t end = 0;
    for (guint i = 0; i < walk->spans->len; i++) {
        const struct span *span = &g_array_index(walk->spans, struct span, i);
        uint64_t bytes = span->range.end - span->range.start;
        unsigned class = place_of(walk, span) == IN_USE ? class_of(walk, span) : 0;
        if (span->range.start < end ||
            (class && (class >= MOST_CLASSES || !walk->classes[class].size || bytes > LARGEST_SMALL_SPAN)))
            return hs_fail(error, "tcmalloc's span at 0x%" PRIx64 " is broken", span->range.start);
        end = span->range.end;
        hs_areas_extend(walk->heap->spans, span->range);
        walk->bytes[place_of(walk, span)] += bytes;
        uint64_t size = class ? walk->classes[class].size : bytes;
        if (place_of(walk, span) == IN_USE)
            hs_heap_add_row(walk->heap, span->range.start, size, bytes / size);
    }
    hs_heap_index(walk->heap);
    return true;
}

/* PageHeap::Stats starts with the bytes taken from the system, those that are free, and those given back. */
static bool has_totals(const struct walk *walk)
{
    const uint64_t *bytes = walk->bytes;
    for (struct hs_cursor at = hs_cursor_over(walk->image->range); hs_snapshot_next(walk->heap->snapshot, &at);)
        if (at.value == bytes[0] + bytes[1] + bytes[2] && word(walk, at.address + HS_WORD) == bytes[1] &&
            word(walk, at.address + 2 * HS_WORD) == bytes[2])
            return true;
    return false;
}

static bool empty_spans(struct walk *walk, GError **error)
{
    for (guint i = 0; i < walk->spans->len; i++) {
        const struct span *span = &g_array_index(walk->spans, struct span, i);
        if (place_of(walk, span) != IN_USE || !class_of(walk, span))
            continue;
        struct size_class *class = &walk->classes[class_of(walk, span)];
        uint64_t count = 0, given = (uint16_t)word(walk, span->descriptor + SPAN_STATE);
        if (!hs_heap_free_list(walk->heap, word(walk, span->descriptor + SPAN_OBJECTS), class->size, &count) ||
            count + given != (span->range.end - span->range.start) / class->size)
            return hs_fail(error, "tcmalloc's span at 0x%" PRIx64 " does not add up", span->range.start);
        class->spans++;
        class->free_objects += count;
    }
    return true;
}

/* The central list of a class keeps whole batches that threads gave back. It is found only if its counts are ours. */
static bool empty_central_lists(struct walk *walk, GError **error)
{
    for (struct hs_cursor at = hs_cursor_over(walk->image->range); hs_snapshot_next(walk->heap->snapshot, &at);) {
        struct size_class *class = at.value < MOST_CLASSES ? &walk->classes[at.value] : NULL;
        uint64_t ring = at.address + CENTRAL_EMPTY_SPANS, count = 0;
        if (!class || !class->spans || word(walk, word(walk, ring + SPAN_NEXT) + SPAN_PREVIOUS) != ring ||
            word(walk, at.address + CENTRAL_SPAN_COUNT) != class->spans ||
            word(walk, at.address + CENTRAL_FREE_COUNT) != class->free_objects)
            continue;
        uint32_t batches = half_word(walk, at.address + CENTRAL_BATCH_COUNT);
        for (uint64_t i = 0; i < MIN(batches, MOST_BATCHES); i++)
            if (!hs_heap_free_list(walk->heap, word(walk, at.address + CENTRAL_BATCHES + i * BATCH_BYTES), class->size,
                                   &count))
                return hs_fail(error, "tcmalloc's batches of %" PRIu64 "-byte blocks are broken", class->size);
        hs_areas_add(walk->heap->bookkeeping, at.address, at.address + CENTRAL_BATCH_COUNT);
        class->spans = 0;
    }
    for (const struct size_class *class = walk->classes; class < walk->classes + MOST_CLASSES; class ++)
        if (class->spans)
            return hs_fail(error, "tcmalloc counts other %" PRIu64 "-byte blocks than its spans have", class->size);
    return true;
}

static void note_caches(const struct walk *walk, struct hs_area words, GArray *caches, GHashTable *seen)
{
    for (struct hs_cursor at = hs_cursor_over(words); hs_snapshot_next(walk->heap->snapshot, &at);) {
        int class = 1;
        while (at.value && walk->classes[class].size != LARGEST_CLASS &&
               half_word(walk, at.value + LIST_BYTES * class + LIST_OBJECT_SIZE) == walk->classes[class].size)
            class ++;
        if (walk->classes[class].size == LARGEST_CLASS && g_hash_table_add(seen, GSIZE_TO_POINTER(at.value)))
            g_array_append_val(caches, at.value);
    }
}

/* A thread changes a list and its length without a lock, so they may differ by the one block that it is moving. */
static bool empty_thread_caches(struct walk *walk, GError **error)
{
    g_autoptr(GArray) caches = g_array_new(false, false, sizeof(uint64_t));
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    note_caches(walk, walk->image->range, caches, seen);
    for (guint i = 0; i < caches->len; i++) {
        uint64_t cache = g_array_index(caches, uint64_t, i);
        note_caches(walk, (struct hs_area){cache + CACHE_FIELDS, cache + CACHE_BYTES}, caches, seen);
        hs_areas_add(walk->heap->bookkeeping, cache, cache + CACHE_BYTES);
        for (int class = 1; class < MOST_CLASSES && walk->classes[class].size; class ++) {
            uint64_t list = cache + LIST_BYTES * class, count = 0;
            if (!hs_heap_free_list(walk->heap, word(walk, list), walk->classes[class].size, &count) ||
                count + 1 - half_word(walk, list + LIST_LENGTH) > 2)
                return hs_fail(error, "tcmalloc's thread cache at 0x%" PRIx64 " does not add up", cache);
        }
    }
    return caches->len ||
           hs_fail_usage(error, "it allocates with a tcmalloc (in %s) whose caches are unknown", walk->image->name);
}

/* The debugging variant puts headers on blocks, and keeps freed ones in a queue. */
bool hs_check_tcmalloc(const struct hs_loaded *image, GError **error)
{
    return !strstr(image->name, "_debug.so") ||
           hs_fail_usage(error, "it allocates with the debugging tcmalloc (in %s)", image->name);
}

bool hs_walk_tcmalloc(struct hs_heap *heap, struct hs_loaded *image, GError **error)
{
    g_autoptr(GArray) spans = g_array_new(false, false, sizeof(struct span));
    struct walk walk = {.heap = heap, .image = image, .spans = spans};
    uint64_t root = find_classes(&walk) ? find_page_map(&walk) : 0;
    if (!root)
        return hs_fail_usage(error, "it allocates with a tcmalloc (in %s) whose layout is unknown", image->name);
    find_spans(&walk, root);
    if (!add_blocks(&walk, error))
        return false;
    if (!has_totals(&walk))
        return hs_fail(error, "tcmalloc counts other pages than its spans have");
    if (!empty_spans(&walk, error) || !empty_central_lists(&walk, error) || !empty_thread_caches(&walk, error))
        return false;
    hs_heap_drop_free(heap);
    return true;
}
