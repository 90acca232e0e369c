#include "exporter/holders/live/roots.h"

#include <string.h>

#include "exporter/holders/heaps/allocators.h"

enum { KEYS_PER_GROUP = 32, KEY_GROUPS = 32, KEY_BYTES = 16 };

static void free_root(void *element)
{
    struct hs_root *root = element;
    g_free(root->name);
    g_clear_pointer(&root->targets, g_array_unref);
    g_clear_pointer(&root->frames, g_array_unref);
    g_clear_pointer(&root->frame_of, g_hash_table_unref);
    g_free(root);
}

void hs_roots_free(struct hs_roots *roots)
{
    g_hash_table_unref(roots->by_name);
    g_ptr_array_unref(roots->all);
    g_free(roots);
}

static struct hs_root *add_root(struct hs_roots *roots, enum hs_holder_kind kind, const char *name)
{
    struct hs_root *root = g_new0(struct hs_root, 1);
    *root =
        (struct hs_root){.kind = kind, .name = g_strdup(name), .targets = g_array_new(false, false, sizeof(uint32_t))};
    g_ptr_array_add(roots->all, root);
    return root;
}

/* Takes `key`. */
static struct hs_root *root_by_key(struct hs_roots *roots, char *key, enum hs_holder_kind kind, const char *name)
{
    struct hs_root *root = g_hash_table_lookup(roots->by_name, key) ?: add_root(roots, kind, name);
    g_hash_table_insert(roots->by_name, key, root);
    return root;
}

struct hs_root *hs_roots_get(struct hs_roots *roots, enum hs_holder_kind kind, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *name = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    return root_by_key(roots, g_strdup_printf("%d %s", kind, name), kind, name);
}

uint32_t hs_reached_block(const struct hs_heap *heap, uint64_t value, enum hs_reach reach)
{
    uint32_t block = hs_heap_find(heap, value);
    if (block != HS_NONE && !(reach & HS_REACH_ALL) && hs_block_at(heap, block)->flags & HS_BLOCK_COLLECTED)
        return HS_NONE;
    return block;
}

void hs_root_point(struct hs_roots *roots, struct hs_root *root, uint64_t value, enum hs_reach reach)
{
    uint32_t target = hs_reached_block(roots->heap, value, reach);
    if (target == HS_NONE)
        return;
    bool is_variable = root->kind == HS_HOLDER_GLOBAL || root->kind == HS_HOLDER_THREAD_LOCAL;
    if (reach & HS_REACH_DOUBTFUL || (!is_variable && hs_may_be_chunk_link(hs_block_at(roots->heap, target), value)))
        target |= HS_EDGE_DOUBTFUL;
    g_array_append_val(root->targets, target);
}

void hs_root_take(struct hs_roots *roots, struct hs_root *root, struct hs_area range, enum hs_reach reach)
{
    for (struct hs_cursor at = hs_cursor_over(range); hs_snapshot_next(roots->heap->snapshot, &at);) {
        hs_root_point(roots, root, at.value, reach);
        hs_cursor_clear(&at);
    }
}

void hs_roots_forget(struct hs_roots *roots, struct hs_area range)
{
    for (struct hs_cursor at = hs_cursor_over(range); hs_snapshot_next(roots->heap->snapshot, &at);)
        hs_cursor_clear(&at);
}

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
        if (image->is_profiler || hs_heap_find(roots->heap, at.value) == HS_NONE)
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
            root = root_by_key(roots, key, kind, name);
        } else {
            known = (struct hs_area){0};
            root = unnamed =
                unnamed ?: hs_roots_get(roots, kind, "(unnamed %ss of %s)", hs_holder_kind_name(kind), image->name);
        }
        hs_root_point(roots, root, at.value,
                      HS_REACH_ALL | (is_of_collector(roots->heap, image, root) ? HS_REACH_DOUBTFUL : 0));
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

static void take_thread_locals(struct hs_roots *roots)
{
    const struct hs_heap *heap = roots->heap;
    for (guint i = 0; i < heap->locals->len; i++) {
        const struct hs_locals *locals = &g_array_index(heap->locals, struct hs_locals, i);
        take_variables(roots, locals->image, locals->range, HS_HOLDER_THREAD_LOCAL);
    }
    uint32_t groups_at = hs_libc_offset_of(heap->images, "pthread_specific");
    uint64_t keys = hs_loaded_symbol(heap->images->libc, "__pthread_keys").start;
    for (guint i = 0; groups_at && i < heap->snapshot->threads->len; i++)
        take_keys(roots, hs_thread_pointer(&g_array_index(heap->snapshot->threads, struct hs_thread, i)) + groups_at,
                  keys);
}

/* Calls `visit` for each range that was copied and is no allocator's. */
static void visit_rest(struct hs_roots *roots, void (*visit)(struct hs_roots *, struct hs_area))
{
    const GArray *runs = roots->heap->snapshot->runs, *spans = roots->heap->spans;
    for (guint i = 0; i < runs->len; i++) {
        struct hs_area rest = g_array_index(runs, struct hs_run, i).range;
        for (guint next = hs_areas_search(spans, rest.start); rest.start < rest.end; next++) {
            struct hs_area span = {rest.end, rest.end};
            if (next < spans->len)
                span = g_array_index(spans, struct hs_area, next);
            if (span.start > rest.start)
                visit(roots, (struct hs_area){rest.start, MIN(span.start, rest.end)});
            rest.start = span.end;
        }
    }
}

/* glibc keeps the stacks of ended threads for reuse. Only their vectors of thread-locals are still in use. */
static void forget_ended_threads(struct hs_roots *roots, struct hs_area range)
{
    struct hs_snapshot *snapshot = roots->heap->snapshot;
    for (struct hs_cursor at = hs_cursor_over(range); hs_snapshot_next(snapshot, &at);) {
        if (at.value != at.address || at.address % HS_DESCRIPTOR_ALIGNMENT)
            continue;
        struct hs_area stack = hs_descriptor_stack(snapshot, at.address, roots->descriptor_size);
        if (!stack.end)
            continue;
        hs_root_point(roots, hs_roots_get(roots, HS_HOLDER_MAPPING, "(stacks of ended threads)"),
                      hs_snapshot_word(snapshot, at.address + HS_DESCRIPTOR_TLS_VECTOR), HS_REACH_MALLOC);
        hs_roots_forget(roots, stack);
    }
}

static void take_mapping(struct hs_roots *roots, struct hs_area range)
{
    struct hs_root *root = hs_roots_get(roots, HS_HOLDER_MAPPING, "(anonymous mappings)");
    for (uint64_t page = range.start; page < range.end; page += HS_PAGE) {
        bool written = false;
        for (struct hs_cursor at = hs_cursor_over((struct hs_area){page, MIN(page + HS_PAGE, range.end)});
             hs_snapshot_next(roots->heap->snapshot, &at);) {
            written |= at.value != 0;
            hs_root_point(roots, root, at.value, HS_REACH_MALLOC);
        }
        roots->unwalked_bytes += written ? HS_PAGE : 0;
    }
}

static void take_collector_roots(struct hs_roots *roots)
{
    const struct hs_heap *heap = roots->heap;
    for (guint i = 0; i < heap->added_roots->len; i++)
        hs_root_take(roots, hs_roots_get(roots, HS_HOLDER_COLLECTOR, "(ranges given to GC_add_roots)"),
                     g_array_index(heap->added_roots, struct hs_area, i), HS_REACH_ALL);
    /* These are roots only where nothing with a better name leads to them. */
    struct hs_root *root = hs_roots_get(roots, HS_HOLDER_COLLECTOR, "(uncollectable objects)");
    for (uint32_t i = 0; i < heap->blocks->len; i++) {
        uint32_t target = i | HS_EDGE_DOUBTFUL;
        if (hs_block_at(heap, i)->flags & HS_BLOCK_UNCOLLECTABLE)
            g_array_append_val(root->targets, target);
    }
}

struct hs_roots *hs_roots_find(struct hs_heap *heap, struct hs_images *images)
{
    struct hs_roots *roots = g_new0(struct hs_roots, 1);
    roots->all = g_ptr_array_new_with_free_func(free_root);
    roots->by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    roots->heap = heap;
    roots->descriptor_size = hs_descriptor_size(images);
    for (guint i = 0; i < heap->bookkeeping->len; i++)
        hs_roots_forget(roots, g_array_index(heap->bookkeeping, struct hs_area, i));
    take_thread_locals(roots);
    hs_roots_add_threads(roots, images);
    for (guint i = 0; i < images->all->len; i++)
        take_variables(roots, hs_loaded_at(images, i), hs_loaded_at(images, i)->range, HS_HOLDER_GLOBAL);
    take_collector_roots(roots);
    visit_rest(roots, forget_ended_threads);
    visit_rest(roots, take_mapping);
    return roots;
}
