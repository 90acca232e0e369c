/* The pages of mimalloc 2.0.9 and 2.1.2, and of CPython's, after their types.h and src/segment.c. */
#include "exporter/holders/heaps/mimalloc.h"

enum {
    /* mi_heap_t, and mi_tld_t, which its first word points to */
    HEAP_DIRECT_PAGES = 129,   /* their number; they follow that word */
    HEAP_SMALLEST_SIZE = 1080, /* that of the blocks in its first queue of pages */
    HEAP_DELAYED = 2840,
    HEAP_COOKIE = 2864,
    HEAP_PAGE_COUNT = 3024,
    THREAD_HEAP = 16,

    /* mi_segment_t */
    SEGMENT_ALIGNMENT = 32 << 20,
    SEGMENT_BYTES = 32, /* in 2.1; 2.0 has a flag there */
    SEGMENT_USED = 208,
    SEGMENT_COOKIE = 216,
    SEGMENT_SLICE_COUNT = 224,
    SEGMENT_HEADER_SLICES = 232,
    SEGMENT_ENTRY_COUNT = 248,
    SEGMENT_ENTRIES = 264,

    /* mi_page_t, of which there is one for each slice; it starts with the number of slices in its page */
    PAGE_CAPACITY = 10,
    PAGE_FREE = 16,
    PAGE_USED = 24,
    PAGE_BLOCK_SIZE = 28,
    PAGE_FREED_BY_OWNER = 32,
    PAGE_FREED_BY_OTHERS = 40,
    PAGE_HEAP = 48,
    ENTRY_BYTES = 80,
    FREE_THREADED_ENTRY_BYTES = 96,
    LIST_FLAGS = 3,
    LARGEST_SHIFTED_BLOCK = 1024,
    SHIFT_BYTES = 384,
};

/* The first thread's heap is a variable. Its cookie, xor a segment's address, is in each segment. */
static uint64_t find_first_heap(const struct walk *walk)
{
    struct hs_area data = walk->image->range;
    for (struct hs_cursor at = hs_cursor_over(data); hs_snapshot_next(walk->heap->snapshot, &at);)
        if (hs_area_has(data, at.value) && word(walk, at.value + THREAD_HEAP) == at.address &&
            word(walk, at.address + HEAP_COOKIE) > UINT32_MAX && word(walk, at.address + HEAP_SMALLEST_SIZE) == HS_WORD)
            return at.address;
    return 0;
}

/* Small blocks start a little way into their page, so that pages do not compete for the same cache lines. */
static uint64_t shift_of(const struct walk *walk, uint64_t segment, uint64_t size)
{
    if (word(walk, segment + SEGMENT_BYTES) < SLICE_BYTES)
        return size <= LARGEST_SHIFTED_BLOCK ? SHIFT_BYTES : 0;
    return size <= 64 ? 3 * size : size <= 512 ? size : 0;
}

/* Until the first block is made, the page for each size is one constant. */
static bool is_unused(const struct walk *walk, uint64_t heap)
{
    for (uint64_t i = 2; i <= HEAP_DIRECT_PAGES; i++)
        if (word(walk, heap + i * HS_WORD) != word(walk, heap + HS_WORD))
            return false;
    return word(walk, heap + HEAP_PAGE_COUNT) == 0;
}

static struct page read_page(const struct walk *walk, uint64_t entry, struct hs_area room)
{
    uint64_t size = number(walk, entry + PAGE_BLOCK_SIZE, 4);
    room.start += shift_of(walk, entry & -(uint64_t)SEGMENT_ALIGNMENT, size);
    return (struct page){.room = room,
                         .block_size = size > INT32_MAX ? room.end - room.start : size,
                         .capacity = number(walk, entry + PAGE_CAPACITY, 2),
                         .used = number(walk, entry + PAGE_USED, 4),
                         .free = word(walk, entry + PAGE_FREE),
                         .freed_by_owner = word(walk, entry + PAGE_FREED_BY_OWNER),
                         .freed_by_others = word(walk, entry + PAGE_FREED_BY_OTHERS) & ~(uint64_t)LIST_FLAGS,
                         .heap = word(walk, entry + PAGE_HEAP)};
}

static bool read_segment(struct walk *walk, uint64_t segment, uint64_t slices)
{
    uint64_t entries = MIN(word(walk, segment + SEGMENT_ENTRY_COUNT), SEGMENT_ALIGNMENT / SLICE_BYTES), used = 0;
    uint64_t slice = word(walk, segment + SEGMENT_HEADER_SLICES);
    uint64_t entry_bytes = walk->build == OF_FREE_THREADED_PYTHON ? FREE_THREADED_ENTRY_BYTES : ENTRY_BYTES;
    for (uint64_t count; slice < entries; slice += count) {
        uint64_t entry = segment + SEGMENT_ENTRIES + slice * entry_bytes, start = segment + slice * SLICE_BYTES;
        count = number(walk, entry, 4);
        if (count == 0)
            return false;
        if (!number(walk, entry + PAGE_BLOCK_SIZE, 4))
            continue;
        struct page page = read_page(walk, entry, (struct hs_area){start, start + count * SLICE_BYTES});
        g_array_append_val(walk->pages, page);
        used++;
    }
    return slice == slices && used == word(walk, segment + SEGMENT_USED);
}

bool hs_mimalloc_read_segments(struct walk *walk)
{
    const GArray *runs = walk->heap->snapshot->runs;
    uint64_t heap = find_first_heap(walk), cookie = word(walk, heap + HEAP_COOKIE), segment = 0;
    bool any = false;
    for (guint i = 0; heap && i < runs->len; i++) {
        struct hs_area run = g_array_index(runs, struct hs_run, i).range;
        for (segment = MAX(segment, run.start);
             (segment = (segment + SEGMENT_ALIGNMENT - 1) & -(uint64_t)SEGMENT_ALIGNMENT) < run.end;) {
            uint64_t slices = (uint32_t)word(walk, segment + SEGMENT_SLICE_COUNT), size = 1;
            if (slices && (word(walk, segment + SEGMENT_COOKIE) ^ segment) == cookie) {
                /* An empty one waits to be used again, and what it says of its slices is out of date. */
                bool is_used = word(walk, segment + SEGMENT_USED);
                if (is_used && !read_segment(walk, segment, slices))
                    walk->broken_at = segment;
                size = is_used ? slices * SLICE_BYTES : MIN(slices * SLICE_BYTES, SEGMENT_ALIGNMENT);
                hs_areas_add(walk->heap->spans, segment, segment + size);
                any = true;
            }
            segment += size;
        }
    }
    walk->page_count_at = HEAP_PAGE_COUNT;
    walk->delayed_at = HEAP_DELAYED;
    return any || (heap && is_unused(walk, heap));
}
