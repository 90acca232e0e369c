#include "profiler/hooks/mimalloc.h"

#include "profiler/hooks/entry_points.h"
#include "profiler/ledger/names.h"
#include "profiler/os/redirect.h"
#include "profiler/process/process.h"

#define ENTRY_POINTS(ALLOCATES, RESIZES, FREES) \
    ALLOCATES(mi_malloc, first) \
    ALLOCATES(mi_malloc_aligned, first) \
    ALLOCATES(mi_malloc_aligned_at, first) \
    ALLOCATES(mi_zalloc, first) \
    ALLOCATES(mi_zalloc_aligned, first) \
    ALLOCATES(mi_zalloc_aligned_at, first) \
    ALLOCATES(mi_malloc_small, first) \
    ALLOCATES(mi_zalloc_small, first) \
    ALLOCATES(mi_umalloc, first) \
    ALLOCATES(mi_umalloc_small, first) \
    ALLOCATES(mi_umalloc_aligned, first) \
    ALLOCATES(mi_uzalloc_small, first) \
    ALLOCATES(mi_uzalloc_aligned, first) \
    ALLOCATES(mi_valloc, first) \
    ALLOCATES(mi_pvalloc, first) \
    ALLOCATES(mi_new, first) \
    ALLOCATES(mi_new_nothrow, first) \
    ALLOCATES(mi_new_aligned, first) \
    ALLOCATES(mi_new_aligned_nothrow, first) \
    ALLOCATES(mi_calloc, hs_product(first, second)) \
    ALLOCATES(mi_calloc_aligned, hs_product(first, second)) \
    ALLOCATES(mi_calloc_aligned_at, hs_product(first, second)) \
    ALLOCATES(mi_ucalloc, hs_product(first, second)) \
    ALLOCATES(mi_mallocn, hs_product(first, second)) \
    ALLOCATES(mi_new_n, hs_product(first, second)) \
    ALLOCATES(_aligned_malloc, second) \
    ALLOCATES(mi_memalign, second) \
    ALLOCATES(mi_aligned_alloc, second) \
    ALLOCATES(mi_heap_malloc, second) \
    ALLOCATES(mi_heap_malloc_aligned, second) \
    ALLOCATES(mi_heap_malloc_aligned_at, second) \
    ALLOCATES(mi_heap_zalloc, second) \
    ALLOCATES(mi_heap_zalloc_aligned, second) \
    ALLOCATES(mi_heap_zalloc_aligned_at, second) \
    ALLOCATES(mi_heap_malloc_small, second) \
    ALLOCATES(mi_heap_zalloc_small, second) \
    ALLOCATES(mi_heap_alloc_new, second) \
    ALLOCATES(mi_theap_malloc, second) \
    ALLOCATES(mi_theap_malloc_small, second) \
    ALLOCATES(mi_theap_malloc_aligned, second) \
    ALLOCATES(mi_theap_zalloc, second) \
    ALLOCATES(mi_theap_zalloc_small, second) \
    ALLOCATES(mi_heap_calloc, hs_product(second, third)) \
    ALLOCATES(mi_heap_calloc_aligned, hs_product(second, third)) \
    ALLOCATES(mi_heap_calloc_aligned_at, hs_product(second, third)) \
    ALLOCATES(mi_heap_mallocn, hs_product(second, third)) \
    ALLOCATES(mi_heap_alloc_new_n, hs_product(second, third)) \
    ALLOCATES(mi_theap_calloc, hs_product(second, third)) \
    ALLOCATES(mi_strdup, hs_string_size(block)) \
    ALLOCATES(mi_strndup, hs_string_size(block)) \
    ALLOCATES(mi_mbsdup, hs_string_size(block)) \
    ALLOCATES(mi_heap_strdup, hs_string_size(block)) \
    ALLOCATES(mi_heap_strndup, hs_string_size(block)) \
    RESIZES(mi_realloc, first, second) \
    RESIZES(mi_realloc_aligned, first, second) \
    RESIZES(mi_realloc_aligned_at, first, second) \
    RESIZES(mi_rezalloc, first, second) \
    RESIZES(mi_rezalloc_aligned, first, second) \
    RESIZES(mi_rezalloc_aligned_at, first, second) \
    RESIZES(mi_urealloc, first, second) \
    RESIZES(mi_new_realloc, first, second) \
    RESIZES(mi_recalloc, first, hs_product(second, third)) \
    RESIZES(mi_recalloc_aligned, first, hs_product(second, third)) \
    RESIZES(mi_recalloc_aligned_at, first, hs_product(second, third)) \
    RESIZES(mi_reallocn, first, hs_product(second, third)) \
    RESIZES(mi_reallocarray, first, hs_product(second, third)) \
    RESIZES(mi_new_reallocn, first, hs_product(second, third)) \
    RESIZES(mi_aligned_recalloc, first, hs_product(second, third)) \
    RESIZES(mi_aligned_offset_recalloc, first, hs_product(second, third)) \
    RESIZES(mi_heap_realloc, second, third) \
    RESIZES(mi_heap_realloc_aligned, second, third) \
    RESIZES(mi_heap_realloc_aligned_at, second, third) \
    RESIZES(mi_heap_rezalloc, second, third) \
    RESIZES(mi_heap_rezalloc_aligned, second, third) \
    RESIZES(mi_heap_rezalloc_aligned_at, second, third) \
    RESIZES(mi_theap_realloc, second, third) \
    RESIZES(mi_heap_recalloc, second, hs_product(third, fourth)) \
    RESIZES(mi_heap_recalloc_aligned, second, hs_product(third, fourth)) \
    RESIZES(mi_heap_recalloc_aligned_at, second, hs_product(third, fourth)) \
    RESIZES(mi_heap_reallocn, second, hs_product(third, fourth)) \
    FREES(vfree) \
    FREES(mi_free) \
    FREES(mi_cfree) \
    FREES(mi_ufree) \
    FREES(mi_free_size) \
    FREES(mi_free_aligned) \
    FREES(mi_free_size_aligned) \
    FREES(mi_free_small) \
    FREES(mi_free_small_nonnull) \
    FREES(mi_free_small_local) \
    FREES(mi_free_small_local_nonnull)

ENTRY_POINTS(HS_DEFINE_ALLOCATION, HS_DEFINE_RESIZE, HS_DEFINE_FREE)
HS_DEFINE_MEMALIGN(mi_posix_memalign)

/* These free the old block also when they fail. */
#define DEFINE_REALLOCF(name, old, size) \
    static void *(*next_##name)(HS_PARAMETERS); \
    static void *hook_##name(HS_PARAMETERS) \
    { \
        hs_count_free(HS_HEAP_MALLOC, (void *)(old)); \
        return HS_COUNT_CALL(HS_HEAP_MALLOC, size, next_##name(HS_ARGUMENTS)); \
    }

DEFINE_REALLOCF(reallocf, first, second)
DEFINE_REALLOCF(mi_reallocf, first, second)
DEFINE_REALLOCF(mi_heap_reallocf, second, third)

#define DEFINE_REALLOCARR(name) \
    static int (*next_##name)(void **block, size_t count, size_t size); \
    static int hook_##name(void **block, size_t count, size_t size) \
    { \
        int error; \
        if (!block || size == 0) /* this may be refused with the block left alone */ \
            return next_##name(block, count, size); \
        (void)HS_COUNT_RESIZE(HS_HEAP_MALLOC, *block, hs_product(count, size), \
                              (error = next_##name(block, count, size)) ? NULL : *block); \
        return error; \
    }

DEFINE_REALLOCARR(reallocarr)
DEFINE_REALLOCARR(mi_reallocarr)

/* The start of mi_heap_area_t. */
struct area {
    const char *blocks;
    size_t reserved_bytes;
};

typedef bool area_visitor(const void *heap, const struct area *area, void *block, size_t size, void *context);

static bool (*visit_blocks)(const void *heap, bool each_block, area_visitor *visit, void *context);
static void (*next_mi_heap_destroy)(void *heap);

static bool free_area(const void *heap, const struct area *area, void *block, size_t size, void *context)
{
    (void)heap, (void)block, (void)size, (void)context;
    hs_count_free_within(HS_HEAP_MALLOC, area->blocks, area->reserved_bytes);
    return true;
}

static HS_COLD void note_unvisited(void)
{
    HS_VISIT;
    if (hs_process_ready())
        hs_ledger_note("This mimalloc has no mi_heap_visit_blocks, so the blocks of a destroyed heap look live.", "",
                       "");
}

/* Frees all of a heap's blocks at once. */
static void hook_mi_heap_destroy(void *heap)
{
    if (heap && visit_blocks)
        visit_blocks(heap, false, free_area, NULL);
    else if (heap)
        note_unvisited();
    next_mi_heap_destroy(heap);
}

#define OTHER_HOOKS(EACH) \
    EACH(mi_posix_memalign) \
    EACH(reallocf) \
    EACH(mi_reallocf) \
    EACH(mi_heap_reallocf) \
    EACH(reallocarr) \
    EACH(mi_reallocarr) \
    EACH(mi_heap_destroy)

static const struct hs_redirection redirections[] = {ENTRY_POINTS(HS_REDIRECTION, HS_REDIRECTION, HS_REDIRECTION)
                                                         OTHER_HOOKS(HS_REDIRECTION)};

bool hs_mimalloc_redirect(const struct link_map *allocator)
{
    if (hs_objects_defining("mi_malloc", NULL) != allocator)
        return true;
    visit_blocks = hs_object_symbol(allocator, "mi_heap_visit_blocks");
    return hs_redirect(allocator, redirections, HS_COUNT(redirections));
}
