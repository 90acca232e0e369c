/* Reads values that need not be whole words, nor in the copy: a type's name lies in a page of the program's file. */
#include "exporter/holders/script/reader.h"

enum { FILE_PAGE = 4096 };

uint64_t hs_reader_file_word(struct hs_script_reader *reader, uint64_t address)
{
    if (address % HS_WORD || !hs_areas_find(reader->heap->images->all, address))
        return 0;
    uint64_t start = address & -(uint64_t)FILE_PAGE;
    uint64_t *page = g_hash_table_lookup(reader->file_pages, GSIZE_TO_POINTER(start));
    if (!page) {
        page = g_malloc(FILE_PAGE);
        /* What is anonymous and not in the copy was zero at the pause, whatever it is by now. */
        const struct hs_region *region = hs_areas_find(reader->heap->snapshot->regions, start);
        if (!region || region->anonymous || !hs_images_read(reader->heap->images, start, page, FILE_PAGE))
            memset(page, 0, FILE_PAGE);
        g_hash_table_insert(reader->file_pages, GSIZE_TO_POINTER(start), page);
    }
    return page[(address - start) / HS_WORD];
}

struct hs_area hs_reader_variable(const struct hs_script_reader *reader, struct hs_loaded *image, const char *name)
{
    const struct hs_images *images = reader->heap->images;
    for (guint i = 0; i < images->all->len; i++)
        if (hs_loaded_at(images, i)->is_program && hs_loaded_symbol(hs_loaded_at(images, i), name).end)
            return hs_loaded_symbol(hs_loaded_at(images, i), name);
    return hs_loaded_symbol(image, name);
}

uint32_t hs_reader_number(struct hs_script_reader *reader, uint64_t address, unsigned bytes)
{
    uint64_t word = hs_reader_word(reader, address & -(uint64_t)HS_WORD) >> address % HS_WORD * 8;
    return (uint32_t)(word & ((UINT64_C(1) << bytes * 8) - 1));
}

char *hs_reader_text(struct hs_script_reader *reader, uint64_t address, uint64_t length)
{
    char text[HS_LONGEST_SCRIPT_NAME + 1] = {0};
    for (size_t i = 0; i < MIN(length, HS_LONGEST_SCRIPT_NAME) && (i == 0 || text[i - 1]); i++)
        text[i] = (char)hs_reader_number(reader, address + i, 1);
    return g_utf8_make_valid(text, -1);
}

uint64_t hs_reader_fit(struct hs_script_reader *reader, uint64_t address, uint64_t count, uint64_t element_bytes)
{
    const struct hs_heap *heap = reader->heap;
    uint32_t block = hs_heap_find(heap, address);
    if (block != HS_NONE)
        return MIN(count, (hs_block_range(hs_block_at(heap, block)).end - address) / element_bytes);
    const struct hs_area *around = hs_areas_find(heap->images->all, address);
    if (!around && !hs_areas_find(heap->spans, address))
        around = hs_areas_find(heap->snapshot->runs, address);
    return around ? MIN(count, (around->end - address) / element_bytes) : 0;
}

bool hs_is_identifier(const char *text)
{
    for (const char *letter = text; *letter; letter++)
        if (!g_ascii_isalnum(*letter) && *letter != '_' && (unsigned char)*letter < 0x80)
            return false;
    return *text && !g_ascii_isdigit(*text);
}
