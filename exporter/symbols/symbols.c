#include "exporter/symbols/symbols.h"

#include <string.h>

#include "exporter/profile/unnamed.h"
#include "exporter/symbols/calls.h"
#include "exporter/symbols/image.h"
#include "exporter/symbols/segments.h"

/* The cache keeps an image after its last process, for the next run of the same program. */
enum { MAX_CACHED_IMAGES = 512, IDLE_SECONDS = 300 };

struct cached_image {
    struct hs_image *image;
    unsigned modules;
    int64_t last_closed;
};

struct hs_symbols {
    GHashTable *images; /* build id, or the identity of a file that has none -> struct cached_image */
};

struct hs_module {
    struct hs_symbols *symbols;
    struct hs_image *image; /* NULL if no file fits */
    char *key, *path, *build_id;
    uint64_t start, limit, file_offset, bias;
    struct hs_code_span code; /* of size 0 if unknown */
};

static void free_cached_image(gpointer data)
{
    hs_image_unref(((struct cached_image *)data)->image);
    g_free(data);
}

struct hs_symbols *hs_symbols_new(void)
{
    struct hs_symbols *symbols = g_new0(struct hs_symbols, 1);
    symbols->images = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, free_cached_image);
    return symbols;
}

void hs_symbols_free(struct hs_symbols *symbols)
{
    if (!symbols)
        return;
    g_hash_table_unref(symbols->images);
    g_free(symbols);
}

static gboolean closed_before(gpointer key G_GNUC_UNUSED, gpointer value, gpointer moment)
{
    const struct cached_image *cached = value;
    return cached->modules == 0 && cached->last_closed <= *(int64_t *)moment;
}

void hs_symbols_release(struct hs_symbols *symbols, unsigned idle_seconds)
{
    int64_t before = g_get_monotonic_time() - (int64_t)idle_seconds * G_USEC_PER_SEC;
    g_hash_table_foreach_remove(symbols->images, closed_before, &before);
}

void hs_symbols_trim(struct hs_symbols *symbols)
{
    hs_symbols_release(symbols, IDLE_SECONDS);
}

static char *image_key(const struct hs_image *image)
{
    const struct hs_elf_file *file = hs_image_loaded_file(image);
    if (*file->build_id)
        return g_strdup(file->build_id);
    return g_strdup_printf("%jx %jx %jx %jx.%lx", (uintmax_t)file->status.st_dev, (uintmax_t)file->status.st_ino,
                           (uintmax_t)file->status.st_size, (uintmax_t)file->status.st_mtim.tv_sec,
                           file->status.st_mtim.tv_nsec);
}

/* Gives the module the cached image of its build, unless `found` tells more: a stripped copy has the same build id. */
static void share_image(struct hs_module *module, struct hs_image *found)
{
    GHashTable *images = module->symbols->images;
    struct cached_image *cached = g_hash_table_lookup(images, module->key);
    if (!cached && !found)
        return;
    if (!cached) {
        if (g_hash_table_size(images) >= MAX_CACHED_IMAGES)
            hs_symbols_release(module->symbols, 0);
        cached = g_new0(struct cached_image, 1);
        cached->image = g_rc_box_acquire(found);
        g_hash_table_insert(images, g_strdup(module->key), cached);
    } else if (found && hs_image_detail(found) > hs_image_detail(cached->image)) {
        hs_image_unref(cached->image);
        cached->image = g_rc_box_acquire(found);
    }
    cached->modules++;
    module->image = g_rc_box_acquire(cached->image);
}

/* A dump has no build ids, so the code itself must show that this is the build that ran: calls end at the return
 * addresses. A few may not, such as that of a signal frame. */
static bool calls_fit(const struct hs_elf_file *program, const struct hs_module_description *description, uint64_t bias)
{
    size_t misses = 0;
    for (size_t i = 0; i < description->return_address_count; i++)
        misses += !hs_follows_call(program, description->return_addresses[i] - bias);
    return misses * 4 <= description->return_address_count;
}

static bool place_mapped_file(struct hs_module *module, const struct hs_elf_file *program,
                              const struct hs_module_description *description)
{
    uint64_t bias;
    if (!program ||
        !hs_elf_file_match_segment(program, module->start, module->limit - module->start, module->file_offset, &bias) ||
        !calls_fit(program, description, bias))
        return false;
    module->bias = bias;
    g_free(module->build_id);
    module->build_id = g_strdup(program->build_id);
    return true;
}

struct hs_module *hs_module_open(struct hs_symbols *symbols, const struct hs_module_description *description)
{
    struct hs_module *module = g_new(struct hs_module, 1);
    *module = (struct hs_module){
        .symbols = symbols,
        .path = g_strdup(description->path ? description->path : ""),
        .build_id = g_strdup(description->build_id ? description->build_id : ""),
        .start = description->start,
        .limit = description->limit,
        .file_offset = description->from_maps ? description->file_offset : 0,
        .bias = description->from_maps ? description->start - description->file_offset : description->bias,
    };
    struct hs_module_description wanted = *description;
    wanted.path = module->path;
    wanted.build_id = module->build_id;

    struct hs_image *found = hs_image_new(&wanted);
    if (!description->from_maps || place_mapped_file(module, found->files[HS_FILE_PROGRAM], description)) {
        bool missing = hs_image_detail(found) == HS_FILE_MISSING;
        module->key = missing ? g_strdup(module->build_id) : image_key(found);
        share_image(module, missing ? NULL : found);
    }
    if (found->files[HS_FILE_PROGRAM] && !description->from_maps)
        module->code = hs_elf_file_code_span(found->files[HS_FILE_PROGRAM]);
    hs_image_unref(found);
    return module;
}

void hs_module_close(struct hs_module *module)
{
    if (!module)
        return;
    if (module->image) {
        struct cached_image *cached = g_hash_table_lookup(module->symbols->images, module->key);
        cached->modules--;
        cached->last_closed = g_get_monotonic_time();
        hs_image_unref(module->image);
    }
    g_free(module->key);
    g_free(module->path);
    g_free(module->build_id);
    g_free(module);
}

bool hs_module_found(const struct hs_module *module)
{
    return module->image != NULL;
}

bool hs_module_has_dwarf(const struct hs_module *module)
{
    if (!module->image)
        return false;
    hs_image_finish_search(module->image);
    return hs_image_detail(module->image) == HS_FILE_HAS_DWARF;
}

uint64_t hs_module_dwarf_cost(const struct hs_module *module)
{
    return module->image ? hs_image_dwarf_cost(module->image) : 0;
}

const char *hs_module_problem(const struct hs_module *module)
{
    return module->image ? module->image->problem : NULL;
}

bool hs_module_find_bias(const struct hs_module *module, const struct hs_mapping *mapping, uint64_t *bias)
{
    const struct hs_elf_file *file = module->image ? hs_image_loaded_file(module->image) : NULL;
    if (!file)
        return false;
    *bias = hs_elf_file_bias(file, mapping->start, mapping->limit - mapping->start, mapping->file_offset);
    return true;
}

/* pprof expects a mapping to be the code alone, as a line of /proc/PID/maps is. Only the file tells where that lies. */
uint32_t hs_module_add_mapping(const struct hs_module *module, struct hs_profile *profile)
{
    struct hs_mapping mapping = {module->start, module->limit, module->file_offset, module->path, module->build_id};
    if (module->code.size) {
        mapping.start = module->bias + module->code.address;
        mapping.limit = mapping.start + module->code.size;
        mapping.file_offset = module->code.file_offset;
    }
    return hs_profile_add_mapping(profile, mapping);
}

const char *hs_module_key(const struct hs_module *module)
{
    return module->image ? module->key : NULL;
}

static bool can_tell(const struct hs_module *module, uint64_t address)
{
    return module->image && address >= module->start && address < module->limit;
}

const struct hs_code_frames *hs_module_find_code(struct hs_module *module, uint64_t address, enum hs_effort effort)
{
    static const struct hs_code_frames nothing = {.effort = HS_READ_ALL};
    return can_tell(module, address) ? hs_image_find_code(module->image, address - module->bias, effort) : &nothing;
}

void hs_module_keep_code(struct hs_module *module, uint64_t address, const struct hs_code_frames *code)
{
    if (can_tell(module, address))
        hs_image_keep_code(module->image, address - module->bias, code);
}

static struct hs_line add_line(const struct hs_module *module, struct hs_profile *profile, uint64_t offset,
                               struct hs_source_frame frame)
{
    g_autofree char *place = NULL, *with_shape = NULL;
    if (!frame.name || !*frame.name) {
        frame.name = place = hs_unnamed_name(module->path, offset + (*module->path ? 0 : module->bias));
        if (frame.system_name)
            with_shape = g_strconcat(place, HS_SHAPE_MARK, frame.system_name, NULL);
        frame.system_name = with_shape;
    }
    struct hs_function function = {frame.name, frame.system_name, frame.file, frame.start_line};
    return (struct hs_line){hs_profile_add_function(profile, function), frame.line};
}

void hs_module_describe_code(const struct hs_module *module, struct hs_profile *profile, uint64_t address,
                             const struct hs_code_frames *code, struct hs_line *lines)
{
    uint64_t offset = code->function_start ? code->function_start : address - module->bias;
    for (uint32_t i = 0; i < MAX(code->count, 1); i++)
        lines[i] = add_line(module, profile, offset, code->count ? code->frames[i] : (struct hs_source_frame){0});
}

static uint32_t add_location(struct hs_module *module, struct hs_profile *profile, uint32_t mapping, uint64_t address,
                             enum hs_effort effort)
{
    const struct hs_code_frames *code = hs_module_find_code(module, address, effort);
    if ((code->effort < HS_READ_ALL || code->partial) && !hs_is_dwarf_unread(profile, module->build_id))
        hs_profile_add_fact(profile, HS_DWARF_UNREAD, "%s", module->build_id);
    uint32_t count = MAX(code->count, 1);
    g_autofree struct hs_line *lines = g_new(struct hs_line, count);
    hs_module_describe_code(module, profile, address, code, lines);
    return hs_profile_add_location(profile, (struct hs_location){address, mapping, count, lines});
}

uint32_t hs_module_add_location(struct hs_module *module, struct hs_profile *profile, uint32_t mapping,
                                uint64_t address)
{
    return add_location(module, profile, mapping, address, HS_READ_ALL);
}

uint32_t hs_module_add_known_location(struct hs_module *module, struct hs_profile *profile, uint32_t mapping,
                                      uint64_t address)
{
    return add_location(module, profile, mapping, address, HS_READ_NOTHING);
}

const char *hs_module_function_name(struct hs_module *module, uint64_t address)
{
    const struct hs_code_frames *code = hs_module_find_code(module, address, HS_READ_SYMBOLS);
    return code->count ? code->frames[code->count - 1].name : NULL;
}

bool hs_module_find_variable(struct hs_module *module, uint64_t address, struct hs_variable *variable)
{
    if (!module->image || !hs_image_find_variable(module->image, HS_SYMBOL_VARIABLE, address - module->bias, variable))
        return false;
    variable->start += module->bias;
    return true;
}

bool hs_module_find_thread_local(struct hs_module *module, uint64_t offset, struct hs_variable *variable)
{
    return module->image && hs_image_find_variable(module->image, HS_SYMBOL_THREAD_LOCAL, offset, variable);
}

void hs_module_list_units(struct hs_module *module, GArray *units)
{
    if (module->image)
        hs_image_list_units(module->image, units);
}
