#include "exporter/holders/live/code.h"

#include <string.h>

#include "exporter/analysis/site/describe.h"

enum { PIECE_BYTES = 1 << 20, MOST_USERS = 2 };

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

void hs_code_read(const struct hs_loaded *image, hs_code_reader *reader, void *context)
{
    GElf_Addr bias;
    GElf_Phdr segment;
    Elf *file = dwfl_module_getelf(image->unwinder, &bias);
    for (int i = 0; file && gelf_getphdr(file, i, &segment); i++) {
        uint64_t start = image->bias + segment.p_vaddr;
        if (segment.p_type == PT_LOAD && segment.p_flags & PF_X && hs_area_has(image->range, start))
            read_segment(image, (struct hs_area){start, start + MIN(segment.p_filesz, image->range.end - start)},
                         reader, context);
    }
}

struct users {
    const struct hs_loaded *image;
    uint64_t address;
    char *names[MOST_USERS + 1];
    size_t count;
};

static void find_users(void *context, uint64_t address, const uint8_t *code, size_t size)
{
    struct users *users = context;
    for (size_t at = 0; at < size && users->count < MOST_USERS; at++) {
        if (!hs_code_refers_to(code + at, (int64_t)(users->address - address - at)))
            continue;
        const char *whole = hs_module_function_name(users->image->module, address + at);
        g_autofree char *name = whole ? hs_shorten_name(whole) : NULL;
        if (name && !g_strv_contains((const char *const *)users->names, name))
            users->names[users->count++] = g_steal_pointer(&name);
    }
}

char *hs_code_users_of(const struct hs_loaded *image, uint64_t address)
{
    struct users users = {.image = image, .address = address};
    hs_code_read(image, find_users, &users);
    char *text = g_strjoinv(" and ", users.names);
    for (size_t i = 0; i < users.count; i++)
        g_free(users.names[i]);
    return text;
}
