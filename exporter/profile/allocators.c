#include "exporter/profile/allocators.h"

#include <string.h>

#include "exporter/profile/known.h"

/* An allocator's own frames are never further apart than this. */
enum { MOST_ALLOCATOR_FRAMES = 16 };

/* `push` of `ns::List<ns::Item>::push`. */
static const char *own_name(const char *name)
{
    const char *own = name;
    int depth = 0;
    for (const char *at = name; *(at += strcspn(at, "<>():")); at++) {
        depth += (*at == '<' || *at == '(') - (*at == '>' || *at == ')');
        if (depth == 0 && at[0] == ':' && at[1] == ':')
            own = at + 2;
    }
    return own;
}

static bool is_new_operator(const char *name)
{
    return g_str_has_prefix(name, "operator new");
}

bool hs_is_allocator(const struct hs_function *function)
{
    const char *name = function->name, *own = own_name(name);
    if (is_new_operator(own) || strstr(name, "::GlobalAlloc>::") ||
        hs_starts_with_listed(HS_ALLOCATOR_NAMES, name, "(") ||
        (own != name && hs_starts_with_listed(HS_ALLOCATOR_METHODS, own, "(<")))
        return true;
    /* Crystal writes `new` itself, and gives it the place of the user's `initialize`. */
    if (strcmp(own, "new") == 0 && (g_str_has_suffix(function->file, ".cr") || *function->system_name == '*'))
        return true;
    /* Few names get past these, which spares the others a regular expression. */
    return (strstr(own, "lloc") || strstr(own, "dup") || strstr(own, "align")) &&
           hs_is_listed(HS_ALLOCATOR_WRAPPERS, own);
}

bool hs_is_allocator_module(const char *path)
{
    return hs_is_listed(HS_ALLOCATOR_MODULES, path);
}

bool hs_sounds_like_allocator(const char *name)
{
    return hs_is_listed(HS_ALLOCATING_NAMES, own_name(name));
}

/* The function that the others of the location were inlined into. */
static const char *outermost_name(const struct hs_profile *profile, const struct hs_location *location)
{
    return profile->functions[location->lines[location->line_count - 1].function].name;
}

uint32_t hs_count_new_operators(const struct hs_profile *profile, const uint32_t *stack, uint32_t depth)
{
    uint32_t count = 0;
    while (count + 1 < depth && is_new_operator(outermost_name(profile, &profile->locations[stack[count]])))
        count++;
    return count;
}

static bool is_entry(const struct hs_profile *profile, const struct hs_location *location)
{
    const char *path = location->mapping == HS_NONE ? "" : profile->mappings[location->mapping].path;
    return hs_is_listed(HS_ALLOCATOR_ENTRY_MODULES, path) ||
           hs_is_listed(HS_ALLOCATOR_ENTRIES, outermost_name(profile, location));
}

void hs_drop_allocator_frames(struct hs_profile *profile)
{
    g_autofree bool *inside = g_new0(bool, profile->location_count + 1);
    for (uint32_t i = 0; i < profile->location_count; i++)
        inside[i] = is_entry(profile, &profile->locations[i]);
    for (uint32_t row = 0; row < profile->sample_count; row++) {
        struct hs_sample *sample = &profile->samples[row];
        uint32_t dropped = 0;
        for (uint32_t i = 0; i + 1 < sample->depth && i < dropped + MOST_ALLOCATOR_FRAMES; i++)
            if (inside[sample->stack[i]])
                dropped = i + 1;
        sample->stack += dropped;
        sample->depth -= dropped;
    }
}
