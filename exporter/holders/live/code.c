#include "exporter/holders/live/code.h"

#include <string.h>

enum { PIECE_BYTES = 1 << 20 };

static void read_segment(const struct hs_loaded *image, struct hs_area range, hs_code_reader *reader, void *context)
{
    g_autofree uint8_t *code = g_malloc(PIECE_BYTES + HS_LONGEST_PATTERN);
    for (uint64_t at = range.start; at < range.end; at += PIECE_BYTES) {
        size_t size = MIN(range.end - at, PIECE_BYTES + HS_LONGEST_PATTERN);
        memset(code + size, 0, PIECE_BYTES + HS_LONGEST_PATTERN - size);
        if (!hs_images_read(image->images, at, code, size))
            return;
        reader(context, at, code, MIN(size, PIECE_BYTES));
    }
}

/* Gives the first segment of code from `*index` on, and moves that past it; empty at the end. */
static struct hs_area next_segment(const struct hs_loaded *image, int *index)
{
    GElf_Addr bias;
    GElf_Phdr segment;
    Elf *file = dwfl_module_getelf(image->unwinder, &bias);
    while (file && gelf_getphdr(file, (*index)++, &segment)) {
        uint64_t start = image->bias + segment.p_vaddr;
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X && hs_area_has(image->range, start))
            return (struct hs_area){start, start + MIN(segment.p_filesz, image->range.end - start)};
    }
    return (struct hs_area){0};
}

void hs_code_read(const struct hs_loaded *image, hs_code_reader *reader, void *context)
{
    int index = 0;
    for (struct hs_area range; (range = next_segment(image, &index)).end;)
        read_segment(image, range, reader, context);
}

uint64_t hs_code_size(const struct hs_loaded *image)
{
    uint64_t bytes = 0;
    int index = 0;
    for (struct hs_area range; (range = next_segment(image, &index)).end;)
        bytes += range.end - range.start;
    return bytes;
}

struct search {
    struct hs_area image;
    GArray *uses;
};

static void find_uses(void *context, uint64_t address, const uint8_t *code, size_t size)
{
    const struct search *search = context;
    struct hs_data_use use;
    for (size_t at = 0; at < size; at++)
        if (hs_code_uses_data(code + at, address + at, &use) && hs_area_has(search->image, use.target))
            g_array_append_val(search->uses, use);
}

GArray *hs_code_data_uses(const struct hs_loaded *image)
{
    struct search search = {image->range, g_array_new(false, false, sizeof(struct hs_data_use))};
    hs_code_read(image, find_uses, &search);
    return search.uses;
}
