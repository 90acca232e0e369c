#include "exporter/analysis/site/stacks.h"

#include <string.h>

#include "exporter/analysis/site/frames.h"
#include "exporter/base/hash.h"
#include "exporter/profile/filter.h"
#include "exporter/profile/known.h"
#include "exporter/profile/unnamed.h"

struct hs_stacks {
    struct hs_profile *storage; /* only for its memory */
    struct hs_codes *codes;
    struct hs_code unknown;
    bool by_line;
    GHashTable *known;
    GPtrArray *all;
    GArray *frames; /* scratch */
    uint64_t ranks; /* a hash of the codes' ranks and files when sites were last chosen */
};

static guint hash_stack(gconstpointer key)
{
    const struct hs_named_stack *stack = key;
    uint64_t hash = hs_mix((uintptr_t)stack->heap, stack->places);
    for (uint32_t i = 0; i < stack->depth; i++)
        hash = hs_mix(hash, (uintptr_t)stack->frames[i].code);
    return (guint)(hash >> 32);
}

static gboolean same_stack(gconstpointer left, gconstpointer right)
{
    const struct hs_named_stack *first = left, *second = right;
    bool same = first->heap == second->heap && first->places == second->places && first->depth == second->depth;
    for (uint32_t i = 0; same && i < first->depth; i++)
        same = first->frames[i].code == second->frames[i].code;
    return same;
}

struct hs_stacks *hs_stacks_new(bool by_line)
{
    struct hs_stacks *stacks = g_new0(struct hs_stacks, 1);
    stacks->storage = hs_profile_new();
    stacks->codes = hs_codes_new();
    const char *empty = hs_codes_text(stacks->codes, "");
    stacks->unknown =
        (struct hs_code){HS_NONE, hs_codes_text(stacks->codes, "[unknown]"), empty, empty, empty, .symbol = empty};
    hs_code_set_rank(&stacks->unknown, HS_RANK_RUNTIME);
    stacks->by_line = by_line;
    stacks->known = g_hash_table_new(hash_stack, same_stack);
    stacks->all = g_ptr_array_new();
    stacks->frames = g_array_sized_new(false, false, sizeof(struct hs_named_frame), 64);
    return stacks;
}

void hs_stacks_free(struct hs_stacks *stacks)
{
    if (!stacks)
        return;
    hs_profile_free(stacks->storage);
    hs_codes_free(stacks->codes);
    g_hash_table_unref(stacks->known);
    g_ptr_array_unref(stacks->all);
    g_array_unref(stacks->frames);
    g_free(stacks);
}

/* The caller of mmap decides. A language's own binding of mmap, or its maker of fibers, maps for the user, and so
 * does the program's own wrapper. */
static bool backs_a_heap(const struct hs_named_stack *stack)
{
    if (strcmp(stack->heap, "mmap") != 0 || stack->depth == 0)
        return false;
    const struct hs_code *caller = stack->frames[stack->depth - 1].code;
    return caller->kind >= HS_CODE_RUNTIME && !caller->is_learned_wrapper &&
           !hs_is_listed(HS_MAPPING_BINDINGS, caller->name);
}

static void choose_site(const struct hs_stacks *stacks, struct hs_named_stack *stack)
{
    struct hs_named_frame site = {&stacks->unknown, 0};
    for (uint32_t i = 0; i < stack->depth; i++) {
        if (i == 0 || stack->frames[i].code->rank <= site.code->rank) {
            site = stack->frames[i];
            stack->site_depth = i + 1;
        }
    }
    stack->code = site.code;
    stack->site = site.code->name;
    stack->file = site.code->file;
    stack->line = site.line;
}

static struct hs_named_stack *keep(struct hs_stacks *stacks, struct hs_named_stack stack)
{
    const char **names = hs_profile_allocate(stacks->storage, (stack.depth + 1) * sizeof *names);
    for (uint32_t i = 0; i < stack.depth; i++)
        names[i] = stack.frames[i].code->name;
    size_t size = stack.depth * sizeof *stack.frames;
    stack.frames = memcpy(hs_profile_allocate(stacks->storage, size), stack.frames, size);
    stack.names = names;
    stack.index = stacks->all->len;
    stack.backs_a_heap = backs_a_heap(&stack);
    struct hs_named_stack *kept = hs_profile_allocate(stacks->storage, sizeof *kept);
    *kept = stack;
    g_ptr_array_add(stacks->all, kept);
    g_hash_table_add(stacks->known, kept);
    return kept;
}

/* Where a location has no line, its offset in its module stands for one. Compiled scripts have no lasting address. */
static uint64_t place_in_function(const struct hs_profile *profile, const struct hs_location *location, uint32_t line)
{
    if (location->lines[line].line || location->mapping == HS_NONE)
        return (uint64_t)location->lines[line].line;
    return location->address - profile->mappings[location->mapping].start;
}

static uint32_t add_row(struct hs_stacks *stacks, const struct hs_profile *profile, const struct hs_frames *frames,
                        const struct hs_sample *row)
{
    struct hs_named_stack stack = {.heap = hs_codes_text(stacks->codes, hs_sample_heap(row))};
    for (uint32_t i = 0; i < row->depth; i++)
        stack.depth += profile->locations[row->stack[i]].line_count;
    if (stack.depth > stacks->frames->len)
        g_array_set_size(stacks->frames, stack.depth);
    struct hs_named_frame *next = (struct hs_named_frame *)(void *)stacks->frames->data;
    stack.frames = next;
    for (uint32_t i = row->depth; i-- > 0;) {
        const struct hs_location *location = &profile->locations[row->stack[i]];
        for (uint32_t line = location->line_count; line-- > 0;) {
            *next++ = (struct hs_named_frame){hs_frames_code(frames, row->stack[i], line), location->lines[line].line};
            if (stacks->by_line)
                stack.places = hs_mix(stack.places, place_in_function(profile, location, line));
        }
    }

    struct hs_named_stack *kept = g_hash_table_lookup(stacks->known, &stack);
    if (kept)
        memcpy((void *)kept->frames, stack.frames, stack.depth * sizeof *stack.frames);
    else
        kept = keep(stacks, stack);
    choose_site(stacks, kept);
    return kept->index;
}

static uint64_t hash_ranks(const struct hs_codes *codes, uint32_t count)
{
    uint64_t hash = 0;
    for (uint32_t i = 0; i < count; i++)
        hash = hs_mix(hash, (uintptr_t)hs_codes_at(codes, i)->file + hs_codes_at(codes, i)->rank);
    return hash;
}

uint32_t *hs_stacks_add(struct hs_stacks *stacks, const struct hs_profile *profile)
{
    uint32_t known_codes = hs_codes_count(stacks->codes);
    g_autoptr(hs_frames) frames = hs_frames_new_in(stacks->codes, profile);
    if (hash_ranks(stacks->codes, known_codes) != stacks->ranks)
        for (guint i = 0; i < stacks->all->len; i++)
            choose_site(stacks, stacks->all->pdata[i]);
    stacks->ranks = hash_ranks(stacks->codes, hs_codes_count(stacks->codes));

    uint32_t *indexes = g_new(uint32_t, profile->sample_count + 1);
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        const struct hs_sample *row = &profile->samples[i];
        bool repeats = i && row[-1].stack == row->stack && row[-1].depth == row->depth && row[-1].heap == row->heap;
        indexes[i] = repeats ? indexes[i - 1] : add_row(stacks, profile, frames, row);
    }
    return indexes;
}

uint32_t hs_stacks_count(const struct hs_stacks *stacks)
{
    return stacks->all->len;
}

const struct hs_named_stack *hs_stacks_at(const struct hs_stacks *stacks, uint32_t index)
{
    return stacks->all->pdata[index];
}

const struct hs_codes *hs_stacks_codes(const struct hs_stacks *stacks)
{
    return stacks->codes;
}

char *hs_stacks_label(const struct hs_stacks *stacks, const struct hs_code *code)
{
    return hs_codes_label(stacks->codes, code);
}

const struct hs_code *hs_named_caller(const struct hs_named_stack *stack)
{
    for (uint32_t i = hs_is_unnamed(stack->site) ? stack->site_depth : 0; i-- > 0;)
        if (hs_is_landmark(stack->frames[i].code))
            return stack->frames[i].code;
    return NULL;
}
