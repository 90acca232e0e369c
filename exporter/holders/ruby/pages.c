/* Ruby's slots. A page of them is aligned to its size and starts with the address of its record, which points back. */
#include "exporter/holders/ruby/ruby.h"

enum { LARGEST_SLOT = 640, RECORD_HEAD = 128 };
enum { TRANSIENT_HEAP = 32 << 20, TRANSIENT_ALIGNMENT = 32 << 10, TRANSIENT_MAGIC = 0xfeab, TRANSIENT_HEADER = 16 };

struct page {
    uint64_t first, slot_bytes, slot_count;
};

static bool read_page(const struct hs_ruby *ruby, uint64_t address, struct page *page)
{
    uint64_t record = hs_ruby_word(ruby, address), end = address + ruby->layout->page_bytes;
    if (!hs_heap_block(ruby->reader->heap, record))
        return false;
    page->slot_bytes = hs_reader_number(ruby->reader, record, 2);
    page->slot_count = hs_reader_number(ruby->reader, record + 2, 2);
    if (!page->slot_bytes || page->slot_bytes % HS_RUBY_SMALLEST_SLOT || page->slot_bytes > LARGEST_SLOT)
        return false;
    for (uint64_t offset = HS_WORD; offset < RECORD_HEAD; offset += HS_WORD) {
        page->first = hs_ruby_word(ruby, record + offset);
        if (page->first > address && page->first <= address + HS_WORD + 2 * page->slot_bytes)
            return end - (page->first + page->slot_count * page->slot_bytes) < 2 * page->slot_bytes;
    }
    return false;
}

static GArray *find_pages(struct hs_ruby *ruby)
{
    struct hs_heap *heap = ruby->reader->heap;
    GArray *pages = g_array_new(false, false, sizeof(struct page));
    g_autoptr(GArray) spans = g_array_new(false, false, sizeof(struct hs_area));
    uint64_t bytes = ruby->layout->page_bytes;
    for (guint i = 0; i < heap->snapshot->runs->len; i++) {
        struct hs_area run = g_array_index(heap->snapshot->runs, struct hs_run, i).range;
        for (uint64_t address = (run.start + bytes - 1) & -bytes; address < run.end; address += bytes) {
            struct page page;
            if (!read_page(ruby, address, &page))
                continue;
            uint64_t record = hs_ruby_word(ruby, address);
            g_array_append_val(pages, page);
            g_hash_table_add(ruby->page_records, GSIZE_TO_POINTER(record));
            struct hs_block *block = hs_heap_block(heap, address); /* where the system's pages are larger */
            if (block)
                block->flags |= HS_BLOCK_FREE;
            else if (!hs_areas_find(heap->spans, address))
                hs_areas_add(spans, address, address + bytes);
        }
    }
    g_array_append_vals(heap->spans, spans->data, spans->len);
    return pages;
}

/* Each part of the arena starts with a header, in which a part leads to the next on its list, or to none. */
static bool is_transient_heap(const struct hs_ruby *ruby, struct hs_area arena)
{
    bool has_links = false;
    for (uint64_t part = arena.start; part < arena.end; part += TRANSIENT_ALIGNMENT) {
        uint64_t next = hs_ruby_word(ruby, part + HS_WORD);
        if (!hs_ruby_word(ruby, part) || (next && (next % TRANSIENT_ALIGNMENT || !hs_area_has(arena, next))))
            return false;
        has_links |= next != 0;
    }
    return has_links;
}

/* Up to 3.2, young objects keep small contents in one large arena, which is from mmap in 3.1 and from malloc in 3.2. */
static struct hs_area take_transient_heap(const struct hs_ruby *ruby)
{
    struct hs_heap *heap = ruby->reader->heap;
    for (struct hs_cursor at = hs_cursor_over(ruby->image->range);
         ruby->layout->version <= 32 && hs_snapshot_next(heap->snapshot, &at);) {
        struct hs_area arena = {at.value, at.value + TRANSIENT_HEAP};
        if (!at.value || at.value % TRANSIENT_ALIGNMENT || !is_transient_heap(ruby, arena))
            continue;
        struct hs_block *block = hs_heap_block(heap, arena.start);
        if (block)
            block->flags |= HS_BLOCK_FREE;
        else if (!hs_areas_find(heap->spans, arena.start))
            hs_areas_add(heap->spans, arena.start, arena.end);
        return arena;
    }
    return (struct hs_area){0};
}

/* A piece starts with its size and its object, and is in use if that still points to it. */
static void add_transient_pieces(const struct hs_ruby *ruby, struct hs_area arena)
{
    struct hs_heap *heap = ruby->reader->heap;
    uint64_t taken = 0;
    for (struct hs_cursor at = hs_cursor_over(arena); hs_snapshot_next(heap->snapshot, &at);) {
        uint64_t size = at.value >> 16 & UINT16_MAX, contents = at.address + TRANSIENT_HEADER;
        if ((at.value & UINT16_MAX) != TRANSIENT_MAGIC || size <= TRANSIENT_HEADER || at.address < taken)
            continue;
        uint64_t object = hs_ruby_word(ruby, at.address + HS_WORD);
        bool is_used = false;
        for (uint64_t offset = HS_RUBY_BODY; offset < HS_RUBY_SMALLEST_SLOT; offset += HS_WORD)
            is_used |= hs_ruby_word(ruby, object + offset) == contents;
        if (is_used && hs_ruby_word(ruby, object) & HS_RUBY_TYPE_MASK && at.address + size <= arena.end) {
            hs_heap_add(heap, contents, size - TRANSIENT_HEADER, 0);
            taken = at.address + size;
        }
    }
}

bool hs_ruby_add_slots(struct hs_ruby *ruby)
{
    struct hs_script_reader *reader = ruby->reader;
    g_autoptr(GArray) pages = find_pages(ruby);
    g_array_sort(reader->heap->spans, hs_areas_compare);
    struct hs_area arena = take_transient_heap(ruby);
    hs_heap_drop_free(reader->heap);
    add_transient_pieces(ruby, arena);
    hs_heap_index(reader->heap);
    for (const struct page *page = (struct page *)pages->data; page < (struct page *)pages->data + pages->len; page++)
        for (uint64_t i = 0, slot = page->first; i < page->slot_count; i++, slot += page->slot_bytes)
            if (hs_ruby_word(ruby, slot) & HS_RUBY_TYPE_MASK)
                hs_heap_add(reader->heap, slot, page->slot_bytes, 0);
    if (!hs_reader_begin(reader))
        return false;
    const struct page *page = (struct page *)pages->data, *end = page + pages->len;
    for (uint32_t block = 0; block < reader->heap->blocks->len; block++) {
        uint64_t start = hs_block_at(reader->heap, block)->start;
        while (page < end && page->first + page->slot_count * page->slot_bytes <= start)
            page++;
        hs_reader_block(reader, block)->is_object = page < end && page->first <= start;
    }
    return true;
}
