/* Each round describes every function that is still unmatched by some of its traits. Where both builds have equally
 * many functions of one description, they are paired in the order of their offsets, which a linker keeps. */
#include "exporter/analysis/site/builds.h"

#include <string.h>

#include "exporter/base/hash.h"
#include "exporter/profile/filter.h"
#include "exporter/profile/unnamed.h"

enum trait {
    SHAPE = 1,      /* its code, and where in it the call is */
    STACK = 2,      /* its position in a stack, and that stack's names and modules */
    NEIGHBOURS = 4, /* its caller and its callee, as far as they are named or matched */
    SIZE = 8,       /* of a block that was allocated below it */
    ANY_NUMBER = 16 /* pairs as many as it can, even if one build has more */
};

/* The surest first. A function that was edited has another shape, and one with a new caller has other stacks. */
static const unsigned rounds[] = {
    SHAPE | STACK | SIZE,
    SHAPE | STACK,
    SHAPE | NEIGHBOURS,
    STACK | SIZE,
    SHAPE,
    NEIGHBOURS | SIZE,
    SHAPE | STACK | SIZE | ANY_NUMBER,
    STACK,
    NEIGHBOURS,
};

/* A module is loaded at a multiple of this, so addresses and offsets agree in the bits below it. */
enum { SMALLEST_PAGE = 4096 };

struct function {
    uint64_t module;  /* a hash of its module's name if it is to be matched, and otherwise 0 */
    uint64_t offset;  /* of its start; for one with a name, of some place in it */
    uint64_t name;    /* a hash that both builds share; 0 until it is matched */
    const char *twin; /* the name of its partner in the other build */
};

struct build {
    struct hs_profile *profile;
    struct function *functions;
    GHashTable *names, *build_ids;
    GHashTable *stripped; /* hashes of the modules that have unnamed functions */
};

struct sighting {
    uint64_t description, offset;
    uint32_t is_new, function;
};

/* The program may be called anything, and a library's version follows its name. */
static uint64_t hash_module(const struct hs_profile *profile, uint32_t mapping)
{
    const char *path = profile->mappings[mapping].path;
    g_autofree char *name = g_path_get_basename(path);
    char *ending = strstr(name, ".so");
    if (ending)
        *ending = '\0';
    return path == profile->mappings[0].path ? 1 : 2 + (uint64_t)g_str_hash(name);
}

static uint32_t function_at(const struct hs_profile *profile, uint32_t location)
{
    return profile->locations[location].lines[profile->locations[location].line_count - 1].function;
}

static bool has_offset(const char *name)
{
    return hs_is_unnamed(name) && strchr(name, '+');
}

static struct build open_build(struct hs_profile *profile)
{
    struct build build = {profile, g_new0(struct function, profile->function_count + 1),
                          g_hash_table_new(g_str_hash, g_str_equal), g_hash_table_new(g_str_hash, g_str_equal),
                          g_hash_table_new(NULL, NULL)};
    for (uint32_t i = 0; i < profile->mapping_count; i++)
        if (*profile->mappings[i].build_id)
            g_hash_table_add(build.build_ids, (gpointer)profile->mappings[i].build_id);
    for (uint32_t i = 0; i < profile->location_count; i++) {
        const char *name = profile->functions[function_at(profile, i)].name;
        g_hash_table_add(build.names, (gpointer)name);
        if (profile->locations[i].mapping != HS_NONE && has_offset(name))
            g_hash_table_add(build.stripped, GSIZE_TO_POINTER(hash_module(profile, profile->locations[i].mapping)));
    }
    return build;
}

static void close_build(struct build *build)
{
    g_free(build->functions);
    g_hash_table_unref(build->names);
    g_hash_table_unref(build->build_ids);
    g_hash_table_unref(build->stripped);
}

/* A function with a name needs a partner too if only the other build of its module is stripped. */
static struct function describe(const struct build *build, const struct build *other, uint32_t index)
{
    const struct hs_profile *profile = build->profile;
    const struct hs_location *location = &profile->locations[index];
    const char *name = profile->functions[function_at(profile, index)].name;
    struct function settled = {.name = hs_mix(1, g_str_hash(name))};
    if (location->mapping == HS_NONE ||
        g_hash_table_contains(other->build_ids, profile->mappings[location->mapping].build_id))
        return settled;
    uint64_t module = hash_module(profile, location->mapping);
    if (has_offset(name))
        return (struct function){.module = module, .offset = g_ascii_strtoull(strrchr(name, '+') + 1, NULL, 16)};
    if (g_hash_table_contains(build->stripped, GSIZE_TO_POINTER(module)) ||
        !g_hash_table_contains(other->stripped, GSIZE_TO_POINTER(module)) || g_hash_table_contains(other->names, name))
        return settled;
    return (struct function){.module = module, .offset = location->address};
}

static const struct function *frame_of(const struct build *build, const struct hs_sample *row, uint32_t position)
{
    static const struct function none;
    return position < row->depth ? &build->functions[function_at(build->profile, row->stack[position])] : &none;
}

static void sight_row(GArray *sightings, const struct build *build, bool is_new, const struct hs_sample *row,
                      unsigned traits)
{
    uint64_t stack = 0;
    for (uint32_t i = 0; i < row->depth; i++)
        stack = hs_mix(stack, frame_of(build, row, i)->module ?: frame_of(build, row, i)->name);
    for (uint32_t i = 0; i < row->depth; i++) {
        const struct function *function = frame_of(build, row, i);
        if (function->name)
            continue;
        uint32_t index = (uint32_t)(function - build->functions);
        const char *shape = hs_unnamed_shape(&build->profile->functions[index]);
        uint64_t call = (build->profile->locations[row->stack[i]].address - function->offset) % SMALLEST_PAGE;
        uint64_t caller = frame_of(build, row, i + 1)->name, callee = frame_of(build, row, i - 1)->name;
        if ((traits & SHAPE && !*shape) || (traits & NEIGHBOURS && !caller && !callee))
            continue;
        uint64_t description = hs_mix(function->module, traits & SIZE ? row->size : 0);
        description = traits & SHAPE ? hs_mix(hs_mix(description, g_str_hash(shape)), call) : description;
        description = traits & STACK ? hs_mix(hs_mix(description, stack), i) : description;
        description = traits & NEIGHBOURS ? hs_mix(hs_mix(description, caller), callee) : description;
        g_array_append_vals(sightings, &(struct sighting){description, function->offset, is_new, index}, 1);
    }
}

static int by_description(gconstpointer left, gconstpointer right)
{
    const struct sighting *first = left, *second = right;
    if (first->description != second->description)
        return first->description < second->description ? -1 : 1;
    return (first->offset > second->offset) - (first->offset < second->offset);
}

static void pair_off(struct build builds[2], GPtrArray *alike[2], unsigned traits)
{
    for (guint i = 0; (alike[0]->len == alike[1]->len || traits & ANY_NUMBER) && i < MIN(alike[0]->len, alike[1]->len);
         i++) {
        struct function *old = alike[0]->pdata[i], *new = alike[1]->pdata[i];
        old->twin = builds[1].profile->functions[new - builds[1].functions].name;
        new->twin = builds[0].profile->functions[old - builds[0].functions].name;
        old->name = new->name = hs_mix(1, g_str_hash(old->twin));
    }
    g_ptr_array_set_size(alike[0], 0);
    g_ptr_array_set_size(alike[1], 0);
}

static void play_round(struct build builds[2], unsigned traits)
{
    g_autoptr(GArray) sightings = g_array_new(false, false, sizeof(struct sighting));
    for (int side = 0; side < 2; side++) {
        const struct hs_sample *row;
        for (size_t i = 0; (row = hs_any_row(builds[side].profile, i)); i++)
            if (row->size || !(traits & SIZE))
                sight_row(sightings, &builds[side], side, row, traits);
    }
    g_array_sort(sightings, by_description);

    g_autoptr(GPtrArray) old = g_ptr_array_new();
    g_autoptr(GPtrArray) new = g_ptr_array_new();
    GPtrArray *alike[] = {old, new};
    for (guint i = 0; i < sightings->len; i++) {
        const struct sighting *sighting = &g_array_index(sightings, struct sighting, i);
        struct function *function = &builds[sighting->is_new].functions[sighting->function];
        GPtrArray *list = alike[sighting->is_new];
        if (!function->name && !(list->len && list->pdata[list->len - 1] == function))
            g_ptr_array_add(list, function);
        if (i + 1 == sightings->len || sighting[1].description != sighting->description)
            pair_off(builds, alike, traits);
    }
}

/* A stripped build shows no inlined functions, so its partner must not either. */
static void drop_inlined_functions(const struct build *build)
{
    for (uint32_t i = 0; i < build->profile->location_count; i++) {
        struct hs_location *location = &build->profile->locations[i];
        if (build->functions[function_at(build->profile, i)].twin) {
            location->lines += location->line_count - 1;
            location->line_count = 1;
        }
    }
}

/* A name wins over an offset, and a new offset over an old one. An old function without a partner must not pass for
 * the one that has its offset in the new build. Gives true if any took another name from its partner. */
static bool rename_functions(const struct build *build, const struct build *other, bool is_old)
{
    bool any = false;
    for (uint32_t i = 0; i < build->profile->function_count; i++) {
        const char **name = &build->profile->functions[i].name, *twin = build->functions[i].twin;
        if (!build->functions[i].module || !has_offset(*name))
            continue;
        if (twin && (is_old || !has_offset(twin))) {
            any |= strcmp(*name, twin) != 0;
            *name = hs_profile_string(build->profile, twin);
        } else if (is_old && g_hash_table_contains(other->names, *name)) {
            g_autofree char *marked = g_strconcat("old ", *name, NULL);
            *name = hs_profile_string(build->profile, marked);
        }
    }
    return any;
}

static bool has_unmatched(const struct build *build)
{
    for (uint32_t i = 0; i < build->profile->function_count; i++)
        if (build->functions[i].module && !build->functions[i].name)
            return true;
    return false;
}

bool hs_match_builds(struct hs_profile *old, struct hs_profile *new)
{
    struct build builds[] = {open_build(old), open_build(new)};
    for (int side = 0; side < 2; side++)
        for (uint32_t i = 0; i < builds[side].profile->location_count; i++)
            builds[side].functions[function_at(builds[side].profile, i)] = describe(&builds[side], &builds[!side], i);
    for (size_t i = 0; i < G_N_ELEMENTS(rounds) && has_unmatched(&builds[0]) && has_unmatched(&builds[1]); i++)
        play_round(builds, rounds[i]);
    bool renamed = false;
    for (int side = 0; side < 2; side++) {
        drop_inlined_functions(&builds[side]);
        renamed |= rename_functions(&builds[side], &builds[!side], side == 0);
    }
    close_build(&builds[0]);
    close_build(&builds[1]);
    return renamed;
}
