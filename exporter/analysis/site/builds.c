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
    uint64_t module; /* a hash of its module's name if it is to be matched, and otherwise 0 */
    uint64_t offset;
    uint64_t name; /* a hash that both builds share; 0 until it is matched */
    const struct hs_function *twin;
};

struct build {
    const struct hs_profile *profile;
    struct function *functions;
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

static struct function *list_functions(const struct hs_profile *profile, const struct hs_profile *other)
{
    g_autoptr(GHashTable) shared_builds = g_hash_table_new(g_str_hash, g_str_equal);
    for (uint32_t i = 0; i < other->mapping_count; i++)
        if (*other->mappings[i].build_id)
            g_hash_table_add(shared_builds, (gpointer)other->mappings[i].build_id);
    struct function *functions = g_new0(struct function, profile->function_count + 1);
    for (uint32_t i = 0; i < profile->location_count; i++) {
        uint32_t mapping = profile->locations[i].mapping, index = function_at(profile, i);
        const char *name = profile->functions[index].name;
        if (mapping != HS_NONE && hs_is_unnamed(name) && strchr(name, '+') &&
            !g_hash_table_contains(shared_builds, profile->mappings[mapping].build_id))
            functions[index] = (struct function){.module = hash_module(profile, mapping),
                                                 .offset = g_ascii_strtoull(strrchr(name, '+') + 1, NULL, 16)};
        else if (!functions[index].name)
            functions[index].name = hs_mix(1, g_str_hash(name));
    }
    return functions;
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
        old->twin = &builds[1].profile->functions[new - builds[1].functions];
        old->name = new->name = hs_mix(1, g_str_hash(old->twin->name));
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

/* One that found no twin must not pass for the function that has its offset in the new build. */
static uint32_t rename_functions(struct hs_profile *old, const struct function *functions, const struct hs_profile *new)
{
    g_autoptr(GHashTable) taken = g_hash_table_new(g_str_hash, g_str_equal);
    for (uint32_t i = 0; i < new->function_count; i++)
        g_hash_table_add(taken, (gpointer) new->functions[i].name);
    uint32_t moved = 0;
    for (uint32_t i = 0; i < old->function_count; i++) {
        struct hs_function *function = &old->functions[i];
        if (functions[i].twin) {
            moved += strcmp(function->name, functions[i].twin->name) != 0;
            function->name = hs_profile_string(old, functions[i].twin->name);
        } else if (functions[i].module && g_hash_table_contains(taken, function->name)) {
            g_autofree char *name = g_strconcat("old ", function->name, NULL);
            function->name = hs_profile_string(old, name);
        }
    }
    return moved;
}

uint32_t hs_match_builds(struct hs_profile *old, const struct hs_profile *new)
{
    g_autofree struct function *old_functions = list_functions(old, new), *new_functions = list_functions(new, old);
    struct build builds[] = {{old, old_functions}, {new, new_functions}};
    for (size_t i = 0; i < G_N_ELEMENTS(rounds); i++)
        play_round(builds, rounds[i]);
    return rename_functions(old, old_functions, new);
}
