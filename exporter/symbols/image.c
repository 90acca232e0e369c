#include "exporter/symbols/image.h"

#include <inttypes.h>
#include <string.h>

#include "exporter/symbols/demangle.h"
#include "exporter/symbols/go_table.h"
#include "exporter/symbols/unwind_table.h"

/* More than the largest programs have calls that allocate; the cache starts afresh there. */
enum { MAX_ANSWERS = 250000 };

struct answer {
    uint64_t address; /* first, as the key */
    struct hs_code_frames code;
    struct hs_source_frame frames[];
};

struct hs_image *hs_image_new(const struct hs_module_description *module)
{
    struct hs_image *image = g_rc_box_new0(struct hs_image);
    hs_search_files(module, image->files);
    if (hs_image_loaded_file(image))
        image->unsearched = g_strdup(module->path);
    else
        hs_search_elsewhere(module->path, module->build_id, image->files);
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
    g_free(image->unsearched);
    g_free(image->problem);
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

const struct hs_elf_file *hs_image_loaded_file(const struct hs_image *image)
{
    return image->files[image->files[HS_FILE_PROGRAM] ? HS_FILE_PROGRAM : HS_FILE_DEBUG];
}

void hs_image_finish_search(struct hs_image *image)
{
    const struct hs_elf_file *file = hs_image_loaded_file(image);
    g_autofree char *path = g_steal_pointer(&image->unsearched),
                    *build_id = path && file ? g_strdup(file->build_id) : NULL;
    if (build_id)
        hs_search_elsewhere(path, build_id, image->files);
}

enum hs_file_detail hs_image_detail(struct hs_image *image)
{
    drop_overwritten_files(image);
    return hs_elf_file_detail(hs_most_telling_file(image->files));
}

/* Takes over `problem`, which may be NULL. */
static void keep_problem(struct hs_image *image, char *problem)
{
    if (image->problem)
        g_free(problem);
    else
        image->problem = problem;
}

static const struct hs_range *find_symbol(struct hs_image *image, enum hs_symbol_kind kind, uint64_t address)
{
    hs_image_finish_search(image);
    drop_overwritten_files(image);
    if (!image->tables[kind]) {
        image->tables[kind] = hs_ranges_new();
        for (int role = HS_FILE_PROGRAM; role <= HS_FILE_DEBUG; role++)
            if (image->files[role] && !hs_table_read(image->files[role], kind, image->tables[kind]))
                keep_problem(image,
                             g_strdup("its .gnu_debugdata is damaged, or is not an ELF file compressed with xz"));
        if (kind == HS_SYMBOL_FUNCTION && image->files[HS_FILE_PROGRAM])
            hs_go_table_read(image->files[HS_FILE_PROGRAM], image->tables[kind]);
        hs_ranges_sort(image->tables[kind]);
    }
    return hs_ranges_find(image->tables[kind], address);
}

static struct hs_debug_info *debug_info_of(struct hs_image *image)
{
    char *problem = NULL;
    if (!image->debug_info_tried && hs_elf_file_has_dwarf(hs_most_telling_file(image->files)))
        image->debug_info =
            hs_debug_info_new(hs_most_telling_file(image->files), image->files[HS_FILE_SUPPLEMENT], &problem);
    image->debug_info_tried = true;
    keep_problem(image, problem);
    return image->debug_info;
}

static void find_source_frames(struct hs_image *image, uint64_t address, GArray *frames)
{
    if (debug_info_of(image))
        keep_problem(image, hs_debug_info_find(image->debug_info, address, image->strings, frames));
}

uint64_t hs_image_dwarf_cost(struct hs_image *image)
{
    hs_image_finish_search(image);
    if (hs_image_detail(image) != HS_FILE_HAS_DWARF || image->debug_info_tried)
        return 0;
    struct hs_elf_file *supplement = image->files[HS_FILE_SUPPLEMENT];
    return hs_debug_info_cost(hs_most_telling_file(image->files)) + (supplement ? hs_debug_info_cost(supplement) : 0);
}

void hs_image_list_units(struct hs_image *image, GArray *units)
{
    hs_image_finish_search(image);
    drop_overwritten_files(image);
    if (debug_info_of(image))
        hs_debug_info_list_units(image->debug_info, units);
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

static struct hs_source_frame *outermost_frame(GArray *frames)
{
    g_array_set_size(frames, MAX(frames->len, 1));
    return &g_array_index(frames, struct hs_source_frame, frames->len - 1);
}

/* Gives the function's start, or 0. */
static uint64_t shape_unnamed_function(struct hs_image *image, uint64_t address, struct hs_source_frame *frame)
{
    const struct hs_elf_file *program = image->files[HS_FILE_PROGRAM];
    struct hs_function_extent extent;
    if (!program || !hs_unwind_table_find(program, address, &extent))
        return 0;
    g_autofree char *shape = g_strdup_printf("%" PRIu64 ":%08x", extent.size, extent.rules_hash);
    frame->system_name = g_string_chunk_insert_const(image->strings, shape);
    return extent.start;
}

/* The result points into `frames`. */
static struct hs_code_frames look_up(struct hs_image *image, uint64_t address, enum hs_effort effort, GArray *frames)
{
    g_array_set_size(frames, 0);
    const struct hs_range *symbol = find_symbol(image, HS_SYMBOL_FUNCTION, address);
    struct hs_code_frames code = {.effort =
                                      hs_elf_file_has_dwarf(hs_most_telling_file(image->files)) ? effort : HS_READ_ALL};
    if (effort == HS_READ_ALL)
        find_source_frames(image, address, frames);
    struct hs_source_frame *outermost = outermost_frame(frames), *all = (void *)frames->data;
    /* The symbol table has the better name for the function itself: glibc's public one, and Crystal's whole one. */
    if (symbol)
        outermost->system_name = symbol->item;
    for (struct hs_source_frame *frame = all; frame <= outermost; frame++) {
        finish_names(image, frame);
        if (!frame->name && frame == outermost)
            code.function_start = shape_unnamed_function(image, address, frame);
        if (frame->name || frame == outermost)
            all[code.count++] = *frame;
    }
    code.frames = all;
    code.partial = image->problem != NULL;
    return code;
}

static bool has_cut_file(const struct hs_image *image)
{
    for (int role = 0; role < HS_FILE_ROLES; role++)
        if (image->files[role] && image->files[role]->is_cut)
            return true;
    return false;
}

static const char *keep_text(struct hs_image *image, const char *text)
{
    return text ? g_string_chunk_insert_const(image->strings, text) : NULL;
}

static void make_room(struct hs_image *image)
{
    if (g_hash_table_size(image->answers) < MAX_ANSWERS)
        return;
    g_hash_table_remove_all(image->answers);
    g_string_chunk_clear(image->strings);
}

const struct hs_code_frames *hs_image_keep_code(struct hs_image *image, uint64_t address,
                                                const struct hs_code_frames *code)
{
    make_room(image);
    struct answer *answer = g_malloc(sizeof *answer + code->count * sizeof *answer->frames);
    answer->address = address;
    answer->code = *code;
    answer->code.frames = answer->frames;
    for (uint32_t i = 0; i < code->count; i++) {
        const struct hs_source_frame *frame = &code->frames[i];
        answer->frames[i] =
            (struct hs_source_frame){keep_text(image, frame->name), keep_text(image, frame->system_name),
                                     keep_text(image, frame->file), frame->line, frame->start_line};
    }
    g_hash_table_add(image->answers, answer);
    return &answer->code;
}

const struct hs_code_frames *hs_image_find_code(struct hs_image *image, uint64_t address, enum hs_effort effort)
{
    static const struct hs_code_frames unread = {.effort = HS_READ_NOTHING};
    const struct answer *answer = g_hash_table_lookup(image->answers, &address);
    const struct hs_code_frames *known = answer ? &answer->code : &unread;
    if (known->effort >= effort)
        return known;
    make_room(image); /* now, so that it does not happen while the new strings are in use */
    g_autoptr(GArray) frames = g_array_new(FALSE, TRUE, sizeof(struct hs_source_frame));
    struct hs_code_frames code;
    do /* a second look drops a file that was cut during the first */
        code = look_up(image, address, effort, frames);
    while (has_cut_file(image));
    return hs_image_keep_code(image, address, &code);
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
