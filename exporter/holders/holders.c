#include "exporter/holders/holders.h"

#include <string.h>

enum { TREE_BLOCKS, TREE_BYTES };

const char *hs_holder_kind_name(enum hs_holder_kind kind)
{
    static const char *const names[] = {
        [HS_HOLDER_GLOBAL] = "global",
        [HS_HOLDER_THREAD_LOCAL] = "thread-local",
        [HS_HOLDER_STACK] = "stack",
        [HS_HOLDER_FIBER] = "fiber",
        [HS_HOLDER_MAPPING] = "mapping",
        [HS_HOLDER_COLLECTOR] = "collector",
        [HS_HOLDER_CONSTANT] = "constant",
        [HS_HOLDER_CLASS_VARIABLE] = "class-variable",
        [HS_HOLDER_CACHE] = "cache",
        [HS_HOLDER_MODULE] = "module",
        [HS_HOLDER_THREAD] = "thread",
        [HS_HOLDER_TASK] = "task",
        [HS_HOLDER_INTERPRETER] = "interpreter",
        [HS_HOLDER_GARBAGE] = "garbage",
        [HS_HOLDER_LEAKED] = "leaked",
        [HS_HOLDER_PROCESS] = "process",
        [HS_HOLDER_ETS] = "ets",
        [HS_HOLDER_LITERALS] = "literals",
        [HS_HOLDER_ATOMS] = "atoms",
        [HS_HOLDER_SHARED] = "shared",
        [HS_HOLDER_UNREACHABLE] = "unreachable",
    };
    return names[kind];
}

const char *hs_erlang_place_name(enum hs_erlang_place place)
{
    static const char *const names[] = {"stack", "mailbox", "dictionary"};
    return names[place];
}

struct hs_holders *hs_holders_new(const char *subject)
{
    struct hs_holders *holders = g_new0(struct hs_holders, 1);
    holders->rows = g_ptr_array_new_with_free_func(g_free);
    holders->sharing = g_array_new(false, true, sizeof(struct hs_sharing));
    holders->sites = g_array_new(false, true, sizeof(struct hs_holder_site));
    holders->owners = g_ptr_array_new();
    holders->owned_sites = g_array_new(false, true, sizeof(struct hs_holder_site));
    holders->notes = g_ptr_array_new();
    holders->tree = hs_profile_new();
    hs_profile_add_type(holders->tree, "retained_objects", "count");
    hs_profile_add_type(holders->tree, "retained_space", "bytes");
    holders->subject = hs_profile_string(holders->tree, subject);
    return holders;
}

void hs_holders_free(struct hs_holders *holders)
{
    if (!holders)
        return;
    g_ptr_array_unref(holders->rows);
    g_array_unref(holders->sharing);
    g_array_unref(holders->sites);
    g_ptr_array_unref(holders->owners);
    g_array_unref(holders->owned_sites);
    g_ptr_array_unref(holders->notes);
    hs_profile_free(holders->tree);
    g_free(holders);
}

const char *hs_holders_text(struct hs_holders *holders, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return hs_profile_string(holders->tree, text);
}

struct hs_holder *hs_holders_add(struct hs_holders *holders, enum hs_holder_kind kind, const char *root)
{
    struct hs_holder *holder = g_new0(struct hs_holder, 1);
    holder->kind = kind;
    holder->root =
        root ? hs_profile_string(holders->tree, root) : hs_holders_text(holders, "(%s)", hs_holder_kind_name(kind));
    g_ptr_array_add(holders->rows, holder);
    return holder;
}

struct hs_owner *hs_holders_add_owner(struct hs_holders *holders, enum hs_holder_kind kind, const char *root)
{
    struct hs_owner *owner = hs_profile_allocate(holders->tree, sizeof *owner);
    *owner = (struct hs_owner){.root = hs_profile_string(holders->tree, root), .kind = kind};
    g_ptr_array_add(holders->owners, owner);
    return owner;
}

void hs_holders_add_branch(struct hs_holders *holders, const char *const *frames, uint32_t depth, uint64_t bytes,
                           uint64_t blocks)
{
    if (bytes == 0)
        return;
    uint32_t *locations = g_newa(uint32_t, depth);
    for (uint32_t i = 0; i < depth; i++)
        locations[depth - 1 - i] = hs_profile_named_location(holders->tree, frames[i], "", 0);
    const uint32_t *stack = hs_profile_add_stack(holders->tree, locations, depth);
    struct hs_sample *sample = hs_profile_add_sample(holders->tree, stack, depth);
    sample->values[TREE_BLOCKS] = (int64_t)blocks;
    sample->values[TREE_BYTES] = (int64_t)bytes;
}

static int larger_first(uint64_t left, uint64_t right)
{
    return (left < right) - (left > right);
}

static int compare_rows(const void *left, const void *right)
{
    const struct hs_holder *one = *(struct hs_holder *const *)left, *other = *(struct hs_holder *const *)right;
    return larger_first(one->retained, other->retained) ?: strcmp(one->root, other->root);
}

static int compare_owners(const void *left, const void *right)
{
    const struct hs_owner *one = *(struct hs_owner *const *)left, *other = *(struct hs_owner *const *)right;
    return larger_first(one->bytes, other->bytes) ?: strcmp(one->root, other->root);
}

static int compare_sharing(const void *left, const void *right)
{
    return larger_first(((const struct hs_sharing *)left)->bytes, ((const struct hs_sharing *)right)->bytes);
}

static int compare_sites(const void *left, const void *right)
{
    const struct hs_holder_site *one = left, *other = right;
    return larger_first(one->bytes, other->bytes) ?: strcmp(one->site, other->site);
}

void hs_holders_finish(struct hs_holders *holders)
{
    for (guint i = holders->rows->len; i-- > 0;) {
        const struct hs_holder *holder = holders->rows->pdata[i];
        holders->total += holder->retained;
        holders->blocks += holder->blocks;
        if (holder->retained == 0)
            g_ptr_array_remove_index_fast(holders->rows, i);
    }
    g_ptr_array_sort(holders->rows, compare_rows);
    g_ptr_array_sort(holders->owners, compare_owners);
    g_array_sort(holders->owned_sites, compare_sites);
    g_array_sort(holders->sharing, compare_sharing);
    g_array_sort(holders->sites, compare_sites);
    for (guint i = 0; i < holders->notes->len; i++)
        hs_profile_add_fact(holders->tree, "note", "%s", (const char *)holders->notes->pdata[i]);
}
