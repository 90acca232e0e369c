#include "exporter/analysis/site/stacks.h"

#include <inttypes.h>
#include <string.h>

#include "exporter/analysis/site/frames.h"
#include "exporter/profile/filter.h"

struct hs_stacks {
    struct hs_profile *storage; /* only for its strings and memory */
    bool by_line;
    GHashTable *known;
    GPtrArray *all;
    GPtrArray *names; /* scratch */
};

static guint hash_stack(gconstpointer key)
{
    const struct hs_named_stack *stack = key;
    uint64_t hash = (uintptr_t)stack->heap ^ stack->places;
    for (uint32_t i = 0; i < stack->depth; i++)
        hash = (hash ^ (uintptr_t)stack->names[i]) * UINT64_C(0x9e3779b97f4a7c15);
    return (guint)(hash >> 32);
}

static gboolean same_stack(gconstpointer left, gconstpointer right)
{
    const struct hs_named_stack *first = left, *second = right;
    return first->heap == second->heap && first->places == second->places && first->depth == second->depth &&
           memcmp(first->names, second->names, first->depth * sizeof *first->names) == 0;
}

struct hs_stacks *hs_stacks_new(bool by_line)
{
    struct hs_stacks *stacks = g_new(struct hs_stacks, 1);
    stacks->storage = hs_profile_new();
    stacks->by_line = by_line;
    stacks->known = g_hash_table_new(hash_stack, same_stack);
    stacks->all = g_ptr_array_new();
    stacks->names = g_ptr_array_new();
    return stacks;
}

void hs_stacks_free(struct hs_stacks *stacks)
{
    if (!stacks)
        return;
    hs_profile_free(stacks->storage);
    g_hash_table_unref(stacks->known);
    g_ptr_array_unref(stacks->all);
    g_ptr_array_unref(stacks->names);
    g_free(stacks);
}

/* The caller of mmap decides. A language's own binding of mmap, or its maker of fibers, maps for the user. */
static bool backs_a_heap(const struct hs_profile *profile, const struct hs_frames *frames, const struct hs_sample *row)
{
    if (strcmp(row->heap, "mmap") != 0 || row->depth == 0)
        return false;
    const struct hs_location *caller = &profile->locations[row->stack[0]];
    g_autofree char *name = g_ascii_strdown(profile->functions[caller->lines[0].function].name, -1);
    enum hs_code_kind kind = hs_frames_kind(frames, row->stack[0], 0);
    bool is_binding = g_str_has_prefix(name, "mmap") || strstr(name, "mmap_object") || strstr(name, "::mmap") ||
                      strstr(name, "allocate_stack");
    return kind >= HS_CODE_RUNTIME && !is_binding;
}

static struct hs_named_stack *keep(struct hs_stacks *stacks, struct hs_named_stack stack)
{
    const char **names = hs_profile_allocate(stacks->storage, (stack.depth + 1) * sizeof *names);
    stack.names = memcpy(names, stack.names, stack.depth * sizeof *names);
    stack.index = stacks->all->len;
    struct hs_named_stack *kept = hs_profile_allocate(stacks->storage, sizeof *kept);
    *kept = stack;
    g_ptr_array_add(stacks->all, kept);
    g_hash_table_add(stacks->known, kept);
    return kept;
}

static uint32_t add_row(struct hs_stacks *stacks, const struct hs_profile *profile, const struct hs_frames *frames,
                        const char **function_names, const struct hs_sample *row)
{
    struct hs_site site = hs_frames_site(frames, row->stack, row->depth);
    struct hs_named_stack stack = {.heap = hs_profile_string(stacks->storage, hs_sample_heap(row))};
    for (uint32_t i = 0; i < row->depth; i++)
        stack.depth += profile->locations[row->stack[i]].line_count;
    if (stack.depth >= stacks->names->len)
        g_ptr_array_set_size(stacks->names, (gint)stack.depth + 1);
    const char **next = (const char **)stacks->names->pdata;
    stack.names = next;
    for (uint32_t i = row->depth; i-- > 0;) {
        const struct hs_location *location = &profile->locations[row->stack[i]];
        if (i == site.position)
            stack.site_depth = (uint32_t)(next - stack.names) + location->line_count - site.inlined;
        if (stacks->by_line)
            stack.places = stack.places * 1000003 + location->address + (uint64_t)location->lines[0].line;
        for (uint32_t line = location->line_count; line-- > 0;)
            *next++ = function_names[location->lines[line].function];
    }

    struct hs_named_stack *kept = g_hash_table_lookup(stacks->known, &stack);
    if (!kept) {
        stack.backs_a_heap = backs_a_heap(profile, frames, row);
        kept = keep(stacks, stack);
    }
    if (stack.site_depth <= kept->site_depth) {
        kept->site_depth = stack.site_depth;
        kept->site = kept->depth ? kept->names[kept->site_depth - 1] : hs_profile_string(stacks->storage, "[unknown]");
        kept->file = hs_profile_string(stacks->storage, kept->depth ? profile->functions[site.function].file : "");
        kept->line = site.line;
    }
    return kept->index;
}

uint32_t *hs_stacks_add(struct hs_stacks *stacks, const struct hs_profile *profile)
{
    g_autoptr(hs_frames) frames = hs_frames_new(profile);
    g_autofree const char **function_names = g_new(const char *, profile->function_count + 1);
    for (uint32_t i = 0; i < profile->function_count; i++)
        function_names[i] = hs_profile_string(stacks->storage, profile->functions[i].name);
    uint32_t *indexes = g_new(uint32_t, profile->sample_count + 1);
    for (uint32_t i = 0; i < profile->sample_count; i++) {
        const struct hs_sample *row = &profile->samples[i];
        bool repeats = i && row[-1].stack == row->stack && row[-1].depth == row->depth && row[-1].heap == row->heap;
        indexes[i] = repeats ? indexes[i - 1] : add_row(stacks, profile, frames, function_names, row);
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

char *hs_format_place(const char *file, int64_t line)
{
    const char *slash = strrchr(file, '/'), *name = slash ? slash + 1 : file;
    return *name && line > 0 ? g_strdup_printf("%s:%" PRId64, name, line) : g_strdup(name);
}
