#include "exporter/holders/heaps/allocators.h"

#include <inttypes.h>
#include <string.h>

#include "exporter/holders/heaps/end_pointers.h"

/* These keep their blocks from glibc even where they do not replace `malloc`, as in a Rust program. */
static const struct allocator {
    const char *name, *symbols[5];
    bool (*walk)(struct hs_heap *, struct hs_loaded *, GError **); /* NULL if we cannot */
    bool (*check)(const struct hs_loaded *, GError **);
} allocators[] = {
    {"a sanitizer", {"__asan_init", "__tsan_init", "__lsan_init"}, NULL, NULL},
    {"Go's allocator", {"runtime.mallocgc"}, NULL, NULL},
    {"Google's newer TCMalloc", {"TCMallocInternalMalloc"}, NULL, NULL},
    {"jemalloc", {"mallctl", "je_mallctl", "_rjem_malloc", "_rjem_mallocx"}, hs_walk_jemalloc, hs_check_jemalloc},
    {"tcmalloc", {"tc_malloc"}, hs_walk_tcmalloc, hs_check_tcmalloc},
    {"mimalloc", {"mi_malloc", "mi_malloc_aligned"}, hs_walk_mimalloc, NULL},
};

/* CPython carries a mimalloc for its own objects. */
static bool is_python(struct hs_loaded *image)
{
    return hs_loaded_symbol(image, "Py_Initialize").end;
}

static const struct allocator *allocator_named_by(const char *path)
{
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    for (size_t i = 0; i < G_N_ELEMENTS(allocators); i++)
        if (g_str_has_prefix(name, "lib") && g_str_has_prefix(name + strlen("lib"), allocators[i].name))
            return &allocators[i];
    return NULL;
}

static const struct allocator *allocator_in(struct hs_loaded *image)
{
    if (image->images->core && !image->file)
        return allocator_named_by(image->name);
    for (size_t i = 0; i < G_N_ELEMENTS(allocators) && !image->is_profiler; i++)
        for (const char *const *symbol = allocators[i].symbols; *symbol; symbol++)
            if (hs_loaded_symbol(image, *symbol).end && !(allocators[i].walk == hs_walk_mimalloc && is_python(image)))
                return &allocators[i];
    return NULL;
}

bool hs_has_other_allocator(struct hs_loaded *image)
{
    return allocator_in(image) != NULL;
}

bool hs_check_allocators(const struct hs_images *images, GError **error)
{
    if (!images->libc)
        return hs_fail(error, "it is not a 64-bit program, or has no memory of its own");
    for (guint i = 0; i < images->all->len; i++) {
        struct hs_loaded *image = hs_loaded_at(images, i);
        const struct allocator *allocator = allocator_in(image);
        if (allocator && !allocator->walk)
            return hs_fail_usage(error, "it allocates with %s (in %s)", allocator->name, image->name);
        if (allocator && allocator->check && !allocator->check(image, error))
            return false;
    }
    return true;
}

/* The functions of an allocator that is linked into something else cannot be told from the others. */
struct hs_area hs_allocator_code(const struct hs_images *images)
{
    for (guint i = 0; i < images->all->len; i++) {
        struct hs_loaded *image = hs_loaded_at(images, i);
        if (allocator_named_by(image->name) && allocator_in(image))
            return image->range;
    }
    return hs_glibc_code(images);
}

static bool check_order(const struct hs_heap *heap, GError **error)
{
    for (guint i = 1; i < heap->blocks->len; i++)
        if (hs_block_at(heap, i)->start < hs_block_range(hs_block_at(heap, i - 1)).end)
            return hs_fail(error, "two blocks overlap at 0x%" PRIx64, (uint64_t)hs_block_at(heap, i)->start);
    return true;
}

/* One that is linked into a stripped program is known by its shape alone. A walk that does not find it adds no block.
 */
static bool walk_unnamed(struct hs_heap *heap, struct hs_loaded *program, GError **error)
{
    for (size_t i = 0; i < G_N_ELEMENTS(allocators) && !is_python(program); i++) {
        guint before = heap->blocks->len;
        g_autoptr(GError) cause = NULL;
        if (allocators[i].walk && !allocators[i].walk(heap, program, &cause) &&
            (heap->blocks->len != before || cause->code != HS_ERROR_USAGE)) {
            g_propagate_error(error, g_steal_pointer(&cause));
            return false;
        }
        if (heap->blocks->len != before)
            return !allocators[i].check || allocators[i].check(program, error);
    }
    return true;
}

/* glibc's walk searches the pages that no other allocator has claimed, and libgc's looks up malloc's blocks. */
bool hs_walk_heaps(struct hs_heap *heap, GError **error)
{
    for (guint i = 0; i < heap->images->all->len; i++) {
        struct hs_loaded *image = hs_loaded_at(heap->images, i);
        const struct allocator *allocator = allocator_in(image);
        if (allocator && allocator->walk && !allocator->walk(heap, image, error))
            return false;
        if (!allocator && image->is_program && !walk_unnamed(heap, image, error))
            return false;
    }
    if (heap->blocks->len)
        hs_mark_end_pointers(heap);
    return hs_walk_mimalloc_of_python(heap, error) && hs_walk_glibc(heap, error) && hs_walk_libgc(heap, error) &&
           check_order(heap, error);
}

bool hs_walk_remains(struct hs_heap *heap)
{
    const GArray *regions = heap->snapshot->regions;
    for (guint i = 0; i < regions->len; i++)
        if (allocator_named_by(g_array_index(regions, struct hs_region, i).path))
            return false;
    for (guint i = 0; i < heap->images->all->len; i++)
        if (allocator_in(hs_loaded_at(heap->images, i)))
            return false;
    hs_walk_glibc_remains(heap);
    return heap->blocks->len && !heap->overflowed && hs_walk_libgc(heap, NULL) && check_order(heap, NULL);
}
