#include "exporter/symbols/later.h"

#include <string.h>

#include "exporter/base/lock.h"
#include "exporter/profile/unnamed.h"
#include "exporter/symbols/debuginfod.h"
#include "exporter/symbols/folders.h"
#include "exporter/symbols/missing.h"
#include "exporter/symbols/search.h"

/* A profile may claim any number of modules, and each costs a search. */
enum { MAX_MODULES = 4096 };

static GMutex lock;
static struct hs_symbols *symbols; /* NULL until started */
static GHashTable *modules;        /* "BUILD_ID PATH" -> struct hs_module, placed at the file's own addresses */
static char *command_line;

/* What is being done for one mapping. */
struct placement {
    struct hs_module *module; /* NULL if nothing can be added */
    uint64_t bias;
};

void hs_naming_start(const char *const *folders, const char *command)
{
    for (; *folders; folders++)
        hs_symbol_folders_add(*folders);
    hs_debuginfod_prepare();
    hs_search_widely();
    symbols = hs_symbols_new();
    modules = g_hash_table_new(g_str_hash, g_str_equal);
    command_line = g_strdup(command);
}

static struct hs_module *find_module(const struct hs_mapping *mapping)
{
    g_autofree char *build_id = g_ascii_strdown(mapping->build_id, -1);
    g_autofree char *key = g_strconcat(build_id, " ", mapping->path, NULL);
    struct hs_module *module = g_hash_table_lookup(modules, key);
    if (module || !hs_is_build_id(build_id) || g_hash_table_size(modules) == MAX_MODULES)
        return module;
    module = hs_module_open(
        symbols, &(struct hs_module_description){.path = mapping->path, .build_id = build_id, .limit = UINT64_MAX});
    g_hash_table_insert(modules, g_steal_pointer(&key), module);
    return module;
}

static struct placement *place_mappings(const struct hs_profile *profile)
{
    g_autofree enum hs_detail *details = hs_mapping_details(profile);
    struct placement *placements = g_new0(struct placement, profile->mapping_count + 1);
    for (uint32_t i = 0; i < profile->mapping_count; i++) {
        struct hs_module *module = details[i] < HS_DETAIL_LINE ? find_module(&profile->mappings[i]) : NULL;
        bool can_add = module && (details[i] < HS_DETAIL_NAME || hs_module_has_dwarf(module));
        if (can_add && hs_module_find_bias(module, &profile->mappings[i], &placements[i].bias))
            placements[i].module = module;
    }
    return placements;
}

/* Keeps the producer's answer unless ours tells more. Only partial DWARF can add to a place that has a line. */
static void name_location(struct hs_profile *profile, struct hs_location *location, const struct placement *placement)
{
    const struct hs_mapping *mapping = &profile->mappings[location->mapping];
    if (location->address < mapping->start || location->address >= mapping->limit)
        return;
    uint64_t address = location->address - placement->bias;
    const struct hs_code_frames *code = hs_module_find_code(placement->module, address, HS_READ_ALL);
    const struct hs_source_frame *outermost = code->count ? &code->frames[code->count - 1] : NULL;
    enum hs_detail had = hs_location_detail(profile, location), found = HS_DETAIL_ADDRESS;
    if (outermost && outermost->name)
        found = outermost->file ? HS_DETAIL_LINE : HS_DETAIL_NAME;
    else if (code->function_start)
        found = HS_DETAIL_FUNCTION_START;
    if (found < had || (found == had && code->count <= location->line_count))
        return;
    struct hs_line *lines = hs_profile_allocate(profile, code->count * sizeof *lines);
    hs_module_describe_code(placement->module, profile, address, code, lines);
    location->lines = lines;
    location->line_count = code->count;
}

static void forget_unread_dwarf(struct hs_profile *profile, const char *build_id)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < profile->fact_count; i++)
        if (profile->facts[i].value != build_id || strcmp(profile->facts[i].key, HS_DWARF_UNREAD) != 0)
            profile->facts[kept++] = profile->facts[i];
    profile->fact_count = kept;
}

void hs_name_later(struct hs_profile *profile)
{
    if (!symbols)
        return;
    HS_LOCK_FOR_SCOPE(&lock);
    g_autofree struct placement *placements = place_mappings(profile);
    for (struct hs_location *location = profile->locations; location < profile->locations + profile->location_count;
         location++)
        if (location->mapping != HS_NONE && placements[location->mapping].module)
            name_location(profile, location, &placements[location->mapping]);
    hs_note_missing_names(profile, command_line);
    for (uint32_t i = 0; i < profile->mapping_count; i++) {
        const char *problem = placements[i].module ? hs_module_problem(placements[i].module) : NULL;
        if (problem)
            hs_note_unreadable_symbols(profile, &profile->mappings[i], problem);
        else if (placements[i].module && hs_module_has_dwarf(placements[i].module))
            forget_unread_dwarf(profile, profile->mappings[i].build_id);
    }
}
