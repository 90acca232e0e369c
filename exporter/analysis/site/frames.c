#include "exporter/analysis/site/frames.h"

#include <string.h>

#include "exporter/analysis/site/origin.h"
#include "exporter/profile/allocators.h"

struct place {
    size_t first_kind; /* in `kinds` */
    uint32_t best_line;
    uint8_t best_kind;
    bool settled; /* by note_callers */
};

struct hs_frames {
    const struct hs_profile *profile;
    struct place *places; /* one for each location */
    uint8_t *kinds;       /* one for each line of each location */
};

/* What the stacks show of a function that calls the allocator. */
struct helper {
    const char *caller, *inlined_into; /* the first seen */
    bool sounds_like_allocator, wrapper;
};

/* A frame of a stack, moving outwards. */
struct cursor {
    const struct hs_sample *sample;
    uint32_t position, inlined;
};

static const char *name_at(const struct hs_profile *profile, uint32_t location, uint32_t inlined)
{
    return profile->functions[profile->locations[location].lines[inlined].function].name;
}

/* Without a mapping, `libc.so.6+0x2724a` still tells its module, and `0x7f12` that it is nobody's that we know. */
static enum hs_code_kind judge_unmapped(struct hs_origins *origins, const char *name)
{
    if (g_str_has_prefix(name, "0x"))
        return HS_CODE_LIBRARY;
    const char *offset = strstr(name, "+0x");
    g_autofree char *module = offset ? g_strndup(name, offset - name) : NULL;
    return module ? hs_module_origin(origins, module) : HS_CODE_USER;
}

static bool has_ruby_frames(const struct hs_profile *profile)
{
    for (uint32_t i = 0; i < profile->function_count; i++)
        if (g_str_has_suffix(profile->functions[i].file, ".rb"))
            return true;
    return false;
}

static void judge_locations(struct hs_frames *frames)
{
    const struct hs_profile *profile = frames->profile;
    struct hs_origins *origins = hs_origins_new();
    uint8_t *functions = g_new(uint8_t, profile->function_count + 1);
    uint8_t *unmapped = g_new(uint8_t, profile->function_count + 1);
    uint8_t *mappings = g_new(uint8_t, profile->mapping_count + 1);
    bool ruby = has_ruby_frames(profile);
    for (uint32_t i = 0; i < profile->function_count; i++) {
        const struct hs_function *function = &profile->functions[i];
        functions[i] = hs_function_origin(origins, function);
        /* A Ruby method without a file is written in C. */
        unmapped[i] = ruby && !*function->file ? HS_CODE_RUNTIME : judge_unmapped(origins, function->name);
    }
    for (uint32_t i = 0; i < profile->mapping_count; i++)
        mappings[i] = hs_module_origin(origins, profile->mappings[i].path);
    hs_origins_free(origins);

    for (uint32_t i = 0; i < profile->location_count; i++) {
        const struct hs_location *location = &profile->locations[i];
        for (uint32_t line = 0; line < location->line_count; line++) {
            uint32_t function = location->lines[line].function;
            uint8_t module = location->mapping == HS_NONE ? unmapped[function] : mappings[location->mapping];
            frames->kinds[frames->places[i].first_kind + line] = MAX(functions[function], module);
        }
    }
    g_free(functions);
    g_free(unmapped);
    g_free(mappings);
}

static bool step_outwards(const struct hs_profile *profile, struct cursor *cursor)
{
    if (++cursor->inlined == profile->locations[cursor->sample->stack[cursor->position]].line_count)
        *cursor = (struct cursor){cursor->sample, cursor->position + 1, 0};
    return cursor->position < cursor->sample->depth;
}

static bool is_second(const char **first, const char *name)
{
    if (!*first)
        *first = name;
    return *first != name;
}

static struct helper *find_helper(GHashTable *helpers, const char *name)
{
    struct helper *helper = g_hash_table_lookup(helpers, name);
    if (!helper) {
        helper = g_new0(struct helper, 1);
        helper->sounds_like_allocator = hs_sounds_like_allocator(name);
        g_hash_table_insert(helpers, (gpointer)name, helper);
    }
    return helper;
}

/* A function that calls the allocator is a wrapper if it is inlined into several others, or if it has several callers
 * and an allocator's name. With one caller it is as good a site as that caller, and the more exact.
 * Gives true if the innermost location decided alone, so that other stacks which begin with it tell nothing new. */
static bool note_callers(const struct hs_frames *frames, const struct hs_sample *sample, GHashTable *helpers)
{
    for (struct cursor frame = {sample, 0, 0}, next = frame; step_outwards(frames->profile, &next); frame = next) {
        enum hs_code_kind kind = hs_frames_kind(frames, sample->stack[frame.position], frame.inlined);
        if (kind == HS_CODE_ALLOCATOR)
            continue;
        if (kind == HS_CODE_RUNTIME)
            return frame.position == 0;
        const char *name = name_at(frames->profile, sample->stack[frame.position], frame.inlined);
        const char *caller = name_at(frames->profile, sample->stack[next.position], next.inlined);
        struct helper *helper = find_helper(helpers, name);
        if (caller != name && next.position == frame.position)
            helper->wrapper |= is_second(&helper->inlined_into, caller);
        if (!helper->sounds_like_allocator)
            return frame.position == 0;
        if (caller != name)
            helper->wrapper |= is_second(&helper->caller, caller);
    }
    return false;
}

/* So is a `grow_allocation` that only a wrapper calls. */
static bool is_wrapper(GHashTable *helpers, const char *name)
{
    enum { LONGEST_CHAIN = 8 };
    for (int i = 0; i < LONGEST_CHAIN; i++) {
        const struct helper *helper = g_hash_table_lookup(helpers, name);
        if (!helper || helper->wrapper)
            return helper != NULL;
        name = helper->caller;
    }
    return false;
}

static bool counts_bytes(const struct hs_profile *profile)
{
    for (uint32_t i = 0; i < profile->type_count; i++)
        if (strcmp(profile->types[i].unit, "bytes") == 0)
            return true;
    return false;
}

static void find_wrappers(struct hs_frames *frames)
{
    const struct hs_profile *profile = frames->profile;
    g_autoptr(GHashTable) helpers = g_hash_table_new_full(NULL, NULL, NULL, g_free); /* by interned name */
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        const struct hs_sample *sample = &profile->samples[i];
        if (sample->depth > 0 && !frames->places[sample->stack[0]].settled)
            frames->places[sample->stack[0]].settled = note_callers(frames, sample, helpers);
    }
    for (uint32_t i = 0; i < profile->location_count; i++)
        for (uint32_t line = 0; line < profile->locations[i].line_count; line++)
            if (is_wrapper(helpers, name_at(profile, i, line)))
                frames->kinds[frames->places[i].first_kind + line] = HS_CODE_ALLOCATOR;
}

struct hs_frames *hs_frames_new(const struct hs_profile *profile)
{
    struct hs_frames *frames = g_new(struct hs_frames, 1);
    frames->profile = profile;
    frames->places = g_new0(struct place, profile->location_count + 1);
    size_t line_count = 0;
    for (uint32_t i = 0; i < profile->location_count; i++) {
        frames->places[i].first_kind = line_count;
        line_count += profile->locations[i].line_count;
    }
    frames->kinds = g_new0(uint8_t, line_count + 1);
    judge_locations(frames);
    if (counts_bytes(profile))
        find_wrappers(frames);
    for (uint32_t i = 0; i < profile->location_count; i++) {
        struct place *place = &frames->places[i];
        const uint8_t *kinds = frames->kinds + place->first_kind;
        for (uint32_t line = 1; line < profile->locations[i].line_count; line++)
            if (kinds[line] < kinds[place->best_line])
                place->best_line = line;
        place->best_kind = kinds[place->best_line];
    }
    return frames;
}

void hs_frames_free(struct hs_frames *frames)
{
    if (!frames)
        return;
    g_free(frames->places);
    g_free(frames->kinds);
    g_free(frames);
}

enum hs_code_kind hs_frames_kind(const struct hs_frames *frames, uint32_t location, uint32_t inlined)
{
    return frames->kinds[frames->places[location].first_kind + inlined];
}

const char *hs_code_kind_name(enum hs_code_kind kind)
{
    static const char *const names[] = {"user", "library", "runtime", "allocator"};
    return names[kind];
}

struct hs_site hs_frames_site(const struct hs_frames *frames, const uint32_t *stack, uint32_t depth)
{
    if (depth == 0)
        return (struct hs_site){.function = HS_NONE};
    uint32_t best = 0;
    for (uint32_t i = 1; i < depth && frames->places[stack[best]].best_kind != HS_CODE_USER; i++)
        if (frames->places[stack[i]].best_kind < frames->places[stack[best]].best_kind)
            best = i;
    uint32_t inlined = frames->places[stack[best]].best_line;
    struct hs_line line = frames->profile->locations[stack[best]].lines[inlined];
    return (struct hs_site){line.function, line.line, best, inlined};
}
