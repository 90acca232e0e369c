/* Globals, thread-locals and pthread keys as roots. */
#include <string.h>

#include "exporter/holders/heaps/allocators.h"
#include "exporter/holders/live/roots.h"

enum { KEYS_PER_GROUP = 32, KEY_GROUPS = 32, KEY_BYTES = 16 };

/* Rust's thread_local! hides the value in a static of its own, inside the one that the user named. */
static char *variable_name(const char *symbol)
{
    const char *inside = strstr(symbol, "::__getit") ?: strstr(symbol, "::{");
    bool hidden = inside && (g_str_has_suffix(symbol, "VAL") || g_str_has_suffix(symbol, "::__KEY"));
    return hidden ? g_strndup(symbol, (size_t)(inside - symbol)) : g_strdup(symbol);
}

/* libgc remembers where its mappings end, which is where another's first object starts. */
static bool is_of_collector(const struct hs_heap *heap, const struct hs_loaded *image, const struct hs_root *root)
{
    return image == heap->gc_image && (g_str_has_prefix(image->name, "libgc") || g_str_has_prefix(root->name, "GC_") ||
                                       g_str_equal(root->name, "last_addr"));
}

/* glibc's data and the loader's read-only tables are full of sizes, and point to no block's middle alone. */
static bool is_number(const struct hs_heap *heap, const struct hs_loaded *image, const struct hs_cursor *at,
                      uint32_t block)
{
    if (!hs_may_be_number(hs_block_at(heap, block), at->value))
        return false;
    const struct hs_region *region = hs_areas_find(heap->snapshot->regions, at->address);
    return image->is_of_glibc || !region->writable;
}

/* The program has its own copy of each variable of libc that it uses, such as `environ`. Linked statically, it has
 * them all, and most have reserved names. */
static bool is_of_libc(const struct hs_images *images, const struct hs_loaded *image, const char *name)
{
    if (image == images->libc && image->is_program)
        return name[0] == '_' && (name[1] == '_' || g_str_has_prefix(name, "_IO_") || g_str_has_prefix(name, "_dl_") ||
                                  g_str_has_prefix(name, "_nl_"));
    g_autofree char *plain = g_strndup(name, strcspn(name, "@"));
    uint64_t original = image->is_program ? hs_loaded_symbol(images->libc, plain).start : 0;
    return image->is_of_glibc ||
           (original && hs_module_find_variable(images->libc->module, original, &(struct hs_variable){0}));
}

static void describe_root(const struct hs_roots *roots, struct hs_root *root, const struct hs_loaded *image,
                          uint64_t start)
{
    if (root->image)
        return;
    root->image = image;
    root->start = start;
    if (is_of_libc(roots->heap->images, image, root->name))
        root->rank = HS_RANK_LIBC;
}

/* A thread-local is one root for all threads. The data of an image that no symbol covers is one root too: its words
 * may be fields of one variable, and then all that they point to would look shared. */
static void take_variables(struct hs_roots *roots, const struct hs_loaded *image, struct hs_area range,
                           enum hs_holder_kind kind)
{
    bool is_global = kind == HS_HOLDER_GLOBAL;
    uint64_t base = is_global ? 0 : range.start;
    struct hs_area known = {0};
    struct hs_root *root = NULL, *unnamed = NULL;
    for (struct hs_cursor at = hs_cursor_over(range); hs_snapshot_next(roots->heap->snapshot, &at);) {
        uint32_t block = hs_heap_find(roots->heap, at.value);
        if (image->is_profiler || block == HS_NONE || is_number(roots->heap, image, &at, block))
            continue;
        struct hs_variable variable;
        uint64_t place = at.address - base;
        if (root && hs_area_has(known, place)) {
            /* the same variable again */
        } else if ((is_global ? hs_module_find_variable : hs_module_find_thread_local)(image->module, place,
                                                                                       &variable)) {
            known = (struct hs_area){variable.start, variable.start + variable.size};
            char *key = g_strdup_printf("%d %p %" G_GINT64_MODIFIER "x", kind, (void *)image, variable.start);
            g_autofree char *name = variable_name(variable.name);
            root = hs_roots_by_key(roots, key, kind, name);
            describe_root(roots, root, image, variable.start);
        } else {
            known = (struct hs_area){0};
            root = unnamed =
                unnamed ?: hs_roots_get(roots, kind, "(unnamed %ss of %s)", hs_holder_kind_name(kind), image->name);
            root->is_unnamed = true;
            describe_root(roots, root, image, is_global ? place : 0);
        }
        bool is_users = root != unnamed && root->rank != HS_RANK_LIBC;
        bool doubtful = is_of_collector(roots->heap, image, root) ||
                        (!is_users && hs_may_be_number(hs_block_at(roots->heap, block), at.value));
        hs_root_point_from(roots, root, place - root->start, at.value,
                           HS_REACH_ALL | (doubtful ? HS_REACH_DOUBTFUL : 0));
    }
    hs_roots_forget(roots, range);
}

static struct hs_root *key_root(struct hs_roots *roots, uint64_t keys, unsigned key)
{
    uint64_t destructor = keys ? hs_snapshot_word(roots->heap->snapshot, keys + key * KEY_BYTES + HS_WORD) : 0;
    const struct hs_loaded *image = hs_areas_find(roots->heap->images->all, destructor);
    const char *name = image ? hs_module_function_name(image->module, destructor) : NULL;
    return name ? hs_roots_get(roots, HS_HOLDER_THREAD_LOCAL, "pthread key %u (freed by %s)", key, name)
                : hs_roots_get(roots, HS_HOLDER_THREAD_LOCAL, "pthread key %u", key);
}

/* A value counts only while its sequence number is the key's, which pthread_key_delete changes. */
static void take_keys(struct hs_roots *roots, uint64_t groups, uint64_t keys)
{
    struct hs_snapshot *snapshot = roots->heap->snapshot;
    for (unsigned key = 0; key < KEY_GROUPS * KEYS_PER_GROUP; key++) {
        uint64_t group = hs_snapshot_word(snapshot, groups + key / KEYS_PER_GROUP * HS_WORD);
        uint64_t entry = group + key % KEYS_PER_GROUP * KEY_BYTES;
        struct hs_area value = {entry + HS_WORD, entry + KEY_BYTES};
        if (!group || hs_heap_find(roots->heap, hs_snapshot_word(snapshot, value.start)) == HS_NONE)
            continue;
        if (keys && hs_snapshot_word(snapshot, entry) != hs_snapshot_word(snapshot, keys + key * KEY_BYTES))
            hs_roots_forget(roots, value);
        else
            hs_root_take(roots, key_root(roots, keys, key), value, HS_REACH_ALL);
    }
}

void hs_roots_add_thread_locals(struct hs_roots *roots)
{
    const struct hs_heap *heap = roots->heap;
    for (guint i = 0; i < heap->locals->len; i++) {
        const struct hs_locals *locals = &g_array_index(heap->locals, struct hs_locals, i);
        take_variables(roots, locals->image, locals->range, HS_HOLDER_THREAD_LOCAL);
    }
    uint32_t groups_at = hs_libc_offset_of(heap->images, "pthread_specific");
    uint64_t keys = hs_loaded_symbol(heap->images->libc, "__pthread_keys").start;
    for (guint i = 0; groups_at && i < heap->snapshot->threads->len; i++)
        take_keys(roots,
                  hs_roots_descriptor(roots, &g_array_index(heap->snapshot->threads, struct hs_thread, i)) + groups_at,
                  keys);
}

void hs_roots_add_globals(struct hs_roots *roots)
{
    const struct hs_images *images = roots->heap->images;
    for (guint i = 0; i < images->all->len; i++) {
        const struct hs_loaded *image = hs_loaded_at(images, i);
        struct hs_area whole = image->range, gap = image->gap;
        take_variables(roots, image, (struct hs_area){whole.start, MIN(gap.start, whole.end)}, HS_HOLDER_GLOBAL);
        take_variables(roots, image, (struct hs_area){MIN(gap.end, whole.end), whole.end}, HS_HOLDER_GLOBAL);
    }
}
