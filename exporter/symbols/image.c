#include "exporter/symbols/image.h"

#include <string.h>

#include "exporter/symbols/demangle.h"

/* More than the largest programs have calls that allocate; the cache starts afresh there. */
enum { MAX_ANSWERS = 250000 };

struct hs_image *hs_image_new(const struct hs_module_description *module)
{
    struct hs_image *image = g_rc_box_new0(struct hs_image);
    hs_search_files(module, image->files);
    image->last_read = g_get_monotonic_time();
    image->answers = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    image->strings = g_string_chunk_new(4096);
    image->variable_names = g_string_chunk_new(1024);
    return image;
}

static void forget_contents(struct hs_image *image)
{
    for (int kind = 0; kind < HS_SYMBOL_KINDS; kind++)
        g_clear_pointer(&image->tables[kind], g_array_unref);
    g_clear_pointer(&image->debug_info, hs_debug_info_free);
    image->debug_info_tried = false;
}

static void clear_image(gpointer data)
{
    struct hs_image *image = data;
    forget_contents(image);
    for (int role = 0; role < HS_FILE_ROLES; role++)
        hs_elf_file_close(image->files[role]);
    g_hash_table_unref(image->answers);
    g_string_chunk_free(image->strings);
    g_string_chunk_free(image->variable_names);
}

void hs_image_unref(struct hs_image *image)
{
    g_rc_box_release_full(image, clear_image);
}

/* Comes before every reading of the files. */
static void drop_overwritten_files(struct hs_image *image)
{
    for (int role = 0; role < HS_FILE_ROLES; role++) {
        if (image->files[role] && hs_elf_file_overwritten(image->files[role])) {
            forget_contents(image);
            g_clear_pointer(&image->files[role], hs_elf_file_close);
        }
    }
}

void hs_image_unload(struct hs_image *image)
{
    drop_overwritten_files(image);
    forget_contents(image);
    for (int role = 0; role < HS_FILE_ROLES; role++)
        if (image->files[role])
            hs_elf_file_release(image->files[role]);
}

static struct hs_elf_file *most_telling_file(const struct hs_image *image)
{
    return image->files[image->files[HS_FILE_DEBUG] ? HS_FILE_DEBUG : HS_FILE_PROGRAM];
}

enum hs_image_detail hs_image_detail(struct hs_image *image)
{
    drop_overwritten_files(image);
    struct hs_elf_file *file = most_telling_file(image);
    if (!file)
        return HS_IMAGE_MISSING;
    if (hs_elf_file_has_dwarf(file))
        return HS_IMAGE_LINES;
    return hs_elf_file_section(file, ".symtab", NULL) ? HS_IMAGE_SYMBOLS : HS_IMAGE_STRIPPED;
}

static const struct hs_range *find_symbol(struct hs_image *image, enum hs_symbol_kind kind, uint64_t address)
{
    drop_overwritten_files(image);
    image->last_read = g_get_monotonic_time();
    if (!image->tables[kind]) {
        image->tables[kind] = hs_ranges_new();
        for (int role = HS_FILE_PROGRAM; role <= HS_FILE_DEBUG; role++)
            if (image->files[role])
                hs_table_read(image->files[role], kind, image->tables[kind]);
        hs_ranges_sort(image->tables[kind]);
    }
    return hs_ranges_find(image->tables[kind], address);
}

static void find_source_frames(struct hs_image *image, uint64_t address, GArray *frames)
{
    if (!image->debug_info_tried && hs_elf_file_has_dwarf(most_telling_file(image)))
        image->debug_info = hs_debug_info_new(most_telling_file(image), image->files[HS_FILE_SUPPLEMENT]);
    image->debug_info_tried = true;
    if (image->debug_info)
        hs_debug_info_find(image->debug_info, address, image->strings, frames);
}

static void finish_names(struct hs_image *image, struct hs_source_frame *frame)
{
    if (!frame->system_name)
        return;
    g_autofree char *whole = hs_strip_symbol_suffixes(frame->system_name);
    g_autofree char *name = hs_demangle(whole);
    frame->name = g_string_chunk_insert_const(image->strings, name);
    /* pprof shortens a name that equals its system name and looks like C++. */
    bool at_risk = strcmp(name, whole) == 0 && strpbrk(name, "<[:");
    frame->system_name = at_risk ? NULL : g_string_chunk_insert_const(image->strings, whole);
}

static struct hs_answer *look_up(struct hs_image *image, uint64_t address)
{
    g_autoptr(GArray) frames = g_array_new(FALSE, TRUE, sizeof(struct hs_source_frame));
    const struct hs_range *symbol = find_symbol(image, HS_SYMBOL_FUNCTION, address);
    find_source_frames(image, address, frames);
    /* The symbol table has the better name for the function itself: glibc's public one, and Crystal's whole one. */
    if (symbol) {
        g_array_set_size(frames, MAX(frames->len, 1));
        g_array_index(frames, struct hs_source_frame, frames->len - 1).system_name = symbol->item;
    }
    struct hs_answer *answer = g_malloc0(sizeof *answer + frames->len * sizeof *answer->frames);
    answer->address = address;
    for (guint i = 0; i < frames->len; i++) {
        struct hs_source_frame *frame = &g_array_index(frames, struct hs_source_frame, i);
        finish_names(image, frame);
        if (frame->name || i == frames->len - 1)
            answer->frames[answer->count++] = *frame;
    }
    return answer;
}

static bool has_cut_file(const struct hs_image *image)
{
    for (int role = 0; role < HS_FILE_ROLES; role++)
        if (image->files[role] && image->files[role]->is_cut)
            return true;
    return false;
}

const struct hs_answer *hs_image_find_code(struct hs_image *image, uint64_t address)
{
    struct hs_answer *answer = g_hash_table_lookup(image->answers, &address);
    if (answer)
        return answer;
    if (g_hash_table_size(image->answers) == MAX_ANSWERS) {
        g_hash_table_remove_all(image->answers);
        g_string_chunk_clear(image->strings);
    }
    do { /* a second look drops a file that was cut during the first */
        g_free(answer);
        answer = look_up(image, address);
    } while (has_cut_file(image));
    g_hash_table_add(image->answers, answer);
    return answer;
}

bool hs_image_find_variable(struct hs_image *image, enum hs_symbol_kind kind, uint64_t address,
                            struct hs_variable *variable)
{
    const struct hs_range *symbol = find_symbol(image, kind, address);
    if (!symbol)
        return false;
    g_autofree char *name = hs_demangle(symbol->item);
    *variable = (struct hs_variable){g_string_chunk_insert_const(image->variable_names, name), symbol->start,
                                     symbol->end - symbol->start};
    return true;
}
