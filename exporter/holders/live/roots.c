#include "exporter/holders/live/roots.h"

#include "exporter/holders/heaps/allocators.h"

enum { LINK_MAP_BYTES = 1024, SPARE_ROOTS = 32 };

static void free_root(void *element)
{
    struct hs_root *root = element;
    g_free(root->name);
    g_clear_pointer(&root->pointers, g_array_unref);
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

static enum hs_root_rank usual_rank(enum hs_holder_kind kind)
{
    if (kind == HS_HOLDER_STACK || kind == HS_HOLDER_FIBER)
        return HS_RANK_STACK;
    return kind == HS_HOLDER_MAPPING ? HS_RANK_MAPPING : HS_RANK_VARIABLE;
}

static struct hs_root *add_root(struct hs_roots *roots, enum hs_holder_kind kind, const char *name)
{
    struct hs_root *root = g_new0(struct hs_root, 1);
    *root = (struct hs_root){.kind = kind,
                             .rank = usual_rank(kind),
                             .name = g_strdup(name),
                             .pointers = g_array_new(false, false, sizeof(struct hs_pointer))};
    g_ptr_array_add(roots->all, root);
    return root;
}

void hs_roots_add_exact(struct hs_roots *roots, const struct hs_objects *objects)
{
    for (guint i = 0; objects && i < objects->roots->len; i++) {
        const struct hs_object_root *given = &g_array_index(objects->roots, struct hs_object_root, i);
        struct hs_root *root = add_root(roots, given->kind, objects->names->pdata[given->name]);
        root->rank = given->rank;
        root->is_exact = true;
        for (uint32_t j = 0; j < given->count; j++) {
            struct hs_reference reference = g_array_index(objects->references, struct hs_reference, given->first + j);
            struct hs_pointer pointer = {reference.block, hs_place_of_step(reference.step)};
            g_array_append_val(root->pointers, pointer);
        }
    }
}

struct hs_root *hs_roots_by_key(struct hs_roots *roots, char *key, enum hs_holder_kind kind, const char *name)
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
    return hs_roots_by_key(roots, g_strdup_printf("%d %s", kind, name), kind, name);
}

static uint32_t reached_block(const struct hs_heap *heap, uint64_t value, enum hs_reach reach)
{
    uint32_t block = hs_heap_find(heap, value);
    if (block != HS_NONE && !(reach & HS_REACH_ALL) && hs_block_at(heap, block)->flags & HS_BLOCK_COLLECTED)
        return HS_NONE;
    return block;
}

void hs_root_point_from(struct hs_roots *roots, struct hs_root *root, uint64_t offset, uint64_t value,
                        enum hs_reach reach)
{
    value = hs_without_tag(value);
    uint32_t target = reached_block(roots->heap, value, reach);
    if (target == HS_NONE)
        return;
    const struct hs_block *block = hs_block_at(roots->heap, target);
    struct hs_pointer pointer = {target, hs_place_of_word(offset, value - block->start)};
    bool is_variable = root->kind == HS_HOLDER_GLOBAL || root->kind == HS_HOLDER_THREAD_LOCAL;
    if (reach & HS_REACH_DOUBTFUL || (!is_variable && hs_may_be_no_pointer(block, value)))
        pointer.target |= HS_EDGE_DOUBTFUL;
    g_array_append_val(root->pointers, pointer);
}

void hs_root_point(struct hs_roots *roots, struct hs_root *root, uint64_t value, enum hs_reach reach)
{
    hs_root_point_from(roots, root, 0, value, reach);
}

void hs_root_take(struct hs_roots *roots, struct hs_root *root, struct hs_area range, enum hs_reach reach)
{
    for (struct hs_cursor at = hs_cursor_over(range); hs_snapshot_next(roots->heap->snapshot, &at);) {
        hs_root_point(roots, root, at.value, reach);
        hs_cursor_clear(&at);
    }
}

uint64_t hs_roots_descriptor(const struct hs_roots *roots, const struct hs_thread *thread)
{
    return hs_thread_pointer(thread) - hs_descriptor_distance(roots->descriptor_size);
}

void hs_roots_forget(struct hs_roots *roots, struct hs_area range)
{
    for (struct hs_cursor at = hs_cursor_over(range); hs_snapshot_next(roots->heap->snapshot, &at);)
        hs_cursor_clear(&at);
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
        uint64_t descriptor = at.address - HS_DESCRIPTOR_SELF;
        if (at.value != at.address || descriptor % HS_DESCRIPTOR_ALIGNMENT)
            continue;
        struct hs_area stack = hs_descriptor_stack(snapshot, descriptor, roots->descriptor_size);
        if (!stack.end)
            continue;
        uint64_t thread_pointer = descriptor + hs_descriptor_distance(roots->descriptor_size);
        hs_root_point(roots, hs_roots_get(roots, HS_HOLDER_MAPPING, "(stacks of ended threads)"),
                      hs_snapshot_word(snapshot, thread_pointer + HS_TLS_VECTOR_AT), HS_REACH_MALLOC);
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

static void forget_numbers_around(const struct hs_heap *heap, uint64_t address)
{
    uint32_t block = hs_heap_find(heap, address);
    uint64_t page = address & -(uint64_t)HS_PAGE;
    struct hs_area range =
        block == HS_NONE ? (struct hs_area){page, page + HS_PAGE} : hs_block_range(hs_block_at(heap, block));
    if (block == HS_NONE ? hs_areas_find(heap->spans, address) || hs_areas_find(heap->images->all, address)
                         : range.start != address)
        return;
    for (struct hs_cursor at = hs_cursor_over(range); hs_snapshot_next(heap->snapshot, &at);) {
        block = hs_heap_find(heap, at.value);
        if (block != HS_NONE && hs_may_be_number(hs_block_at(heap, block), at.value))
            hs_cursor_clear(&at);
    }
}

/* The loader's records hold inode numbers and hashes of symbol versions, which often fall in a low heap. */
static void forget_loaders_numbers(const struct hs_heap *heap)
{
    g_autoptr(GArray) maps = hs_link_maps(heap->snapshot, heap->images);
    for (guint i = 0; heap->extent.start <= UINT32_MAX && i < maps->len; i++) {
        uint64_t map = g_array_index(maps, uint64_t, i);
        forget_numbers_around(heap, map);
        for (struct hs_cursor at = hs_cursor_over((struct hs_area){map, map + LINK_MAP_BYTES});
             hs_snapshot_next(heap->snapshot, &at);)
            forget_numbers_around(heap, at.value);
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
        struct hs_pointer pointer = {.target = i | HS_EDGE_DOUBTFUL};
        if (hs_block_at(heap, i)->flags & HS_BLOCK_UNCOLLECTABLE)
            g_array_append_val(root->pointers, pointer);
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
    hs_roots_add_thread_locals(roots);
    forget_loaders_numbers(heap);
    hs_roots_add_threads(roots, images);
    hs_roots_add_globals(roots);
    take_collector_roots(roots);
    visit_rest(roots, forget_ended_threads);
    visit_rest(roots, take_mapping);
    for (int i = 0; i < SPARE_ROOTS; i++)
        add_root(roots, HS_HOLDER_GLOBAL, "")->is_spare = true;
    return roots;
}
