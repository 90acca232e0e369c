#include "profiler/runtime/libgc/allocations.h"

#include <string.h>

#include "profiler/hooks/count.h"
#include "profiler/runtime/libgc/slots.h"

/* All entry points take at most six integers or pointers, so one signature passes any of them on. */
#define PARAMETERS size_t first, size_t second, size_t third, size_t fourth, size_t fifth, size_t sixth
#define ARGUMENTS first, second, third, fourth, fifth, sixth

/* Each gives the size from the arguments, or from the resulting `block`. */
#define ALLOCATIONS(EACH) \
    EACH(GC_malloc_uncollectable, first) \
    EACH(GC_malloc_atomic_uncollectable, first) \
    EACH(GC_malloc_ignore_off_page, first) \
    EACH(GC_malloc_atomic_ignore_off_page, first) \
    EACH(GC_malloc_stubborn, first) \
    EACH(GC_malloc_explicitly_typed, first) \
    EACH(GC_malloc_explicitly_typed_ignore_off_page, first) \
    EACH(GC_calloc_explicitly_typed, hs_product(first, second)) \
    EACH(GC_finalized_malloc, first) \
    EACH(GC_gcj_malloc, first) \
    EACH(GC_gcj_malloc_ignore_off_page, first) \
    EACH(GC_memalign, second) \
    EACH(GC_strdup, strlen(block) + 1) \
    EACH(GC_strndup, strlen(block) + 1)

/* These are hooked only in a shared libgc. Linked in, the first five lie below GC_malloc, which could then be no tail
 * call, and the others are seen through the entry points that they call. */
#define SHARED_ALLOCATIONS(EACH) \
    EACH(GC_malloc_kind, first) \
    EACH(GC_malloc_kind_global, first) \
    EACH(GC_generic_malloc, first) \
    EACH(GC_generic_malloc_uncollectable, first) \
    EACH(GC_generic_malloc_ignore_off_page, first) \
    EACH(GC_generic_or_special_malloc, first) \
    EACH(GC_debug_malloc, first) \
    EACH(GC_debug_malloc_atomic, first) \
    EACH(GC_debug_malloc_uncollectable, first) \
    EACH(GC_debug_malloc_atomic_uncollectable, first) \
    EACH(GC_debug_malloc_ignore_off_page, first) \
    EACH(GC_debug_malloc_atomic_ignore_off_page, first) \
    EACH(GC_debug_malloc_stubborn, first) \
    EACH(GC_debug_malloc_replacement, first) \
    EACH(GC_debug_generic_or_special_malloc, first) \
    EACH(GC_debug_gcj_malloc, first) \
    EACH(GC_debug_strdup, strlen(block) + 1) \
    EACH(GC_debug_strndup, strlen(block) + 1)

HS_INLINE void count(const void *block, size_t size)
{
    if (hs_sampler_due(size)) {
        hs_count_due(hs_libgc_heap.id, block, size);
        hs_libgc_take_awaited_slots();
        hs_libgc_wipe_stack();
    }
}

/* The call may have reached another of our hooks, which counted the block. A smaller step is a finalizer's work. */
HS_INLINE void count_unless_nested(const void *block, size_t size, uint64_t countdown_before)
{
    uint64_t step = countdown_before - hs_thread.countdown;
    if (HS_LIKELY(step == 0) ||
        (step < size && hs_thread.hidden_last_sample != ~(uintptr_t)hs_libgc_heap.base((void *)block)))
        count(block, size);
}

#define DEFINE_ALLOCATION(name, size) \
    static void *(*next_##name)(PARAMETERS); \
    static void *hook_##name(PARAMETERS) \
    { \
        uint64_t before = hs_thread.countdown; \
        void *block = next_##name(ARGUMENTS); \
        if (block) \
            count_unless_nested(block, size, before); \
        return block; \
    }

ALLOCATIONS(DEFINE_ALLOCATION)
SHARED_ALLOCATIONS(DEFINE_ALLOCATION)

/* Finalizers may allocate during the call, so they get a gap of their own. */
static HS_NOINLINE void *counted_allocation(size_t size, void *(*next)(size_t))
{
    struct hs_thread due = hs_thread;
    hs_sampler_skip(0);
    hs_libgc_take_awaited_slots();
    void *block = next(size);
    if (block) {
        hs_thread.countdown = due.countdown;
        hs_thread.interval = due.interval;
        hs_count_due(hs_libgc_heap.id, block, size);
        hs_libgc_wipe_stack();
    }
    return block;
}

#define DEFINE_COMMON_ALLOCATION(name) \
    static void *(*next_##name)(size_t); \
    static void *hook_##name(size_t size) \
    { \
        return hs_sampler_due(size) ? counted_allocation(size, next_##name) : next_##name(size); \
    }

DEFINE_COMMON_ALLOCATION(GC_malloc)
DEFINE_COMMON_ALLOCATION(GC_malloc_atomic)

#define DEFINE_RESIZE(name) \
    static void *(*next_##name)(PARAMETERS); \
    static void *hook_##name(PARAMETERS) \
    { \
        uint32_t sample = hs_address_may_matter((void *)first) ? hs_count_detach(hs_libgc_heap.id, (void *)first) : 0; \
        uint64_t before = hs_thread.countdown; \
        void *block = next_##name(ARGUMENTS); \
        if (sample) \
            hs_count_settle(sample, block || second == 0); \
        if (block) \
            count_unless_nested(block, second, before); \
        return block; \
    }

DEFINE_RESIZE(GC_realloc)
DEFINE_RESIZE(GC_debug_realloc)
DEFINE_RESIZE(GC_debug_realloc_replacement)

#define DEFINE_FREE(name) \
    static void (*next_##name)(void *); \
    static void hook_##name(void *block) \
    { \
        hs_count_free(hs_libgc_heap.id, block); \
        next_##name(block); \
    }

DEFINE_FREE(GC_free)
DEFINE_FREE(GC_debug_free)

static int (*next_GC_posix_memalign)(void **result, size_t alignment, size_t size);
static void *(*next_GC_malloc_many)(size_t size);
static void (*next_GC_generic_malloc_many)(size_t size, int kind, void **result);

static int hook_GC_posix_memalign(void **result, size_t alignment, size_t size)
{
    uint64_t before = hs_thread.countdown;
    int error = next_GC_posix_memalign(result, alignment, size);
    if (!error)
        count_unless_nested(*result, size, before);
    return error;
}

static void *count_list(void **list, size_t size)
{
    for (void **block = list; block; block = *block)
        count(block, size);
    return list;
}

static void *hook_GC_malloc_many(size_t size)
{
    return count_list(next_GC_malloc_many(size), size);
}

static void hook_GC_generic_malloc_many(size_t size, int kind, void **result)
{
    next_GC_generic_malloc_many(size, kind, result);
    count_list(*result, size);
}

static const struct hs_redirection hooks[] = {
    /* clang-format off */
    HS_LIBGC_HOOK(GC_malloc) HS_LIBGC_HOOK(GC_malloc_atomic) HS_LIBGC_HOOK(GC_realloc) HS_LIBGC_HOOK(GC_free)
    HS_LIBGC_HOOK(GC_posix_memalign) HS_LIBGC_HOOK(GC_malloc_many) ALLOCATIONS(HS_LIBGC_HOOK)
};

static const struct hs_redirection shared_hooks[] = {
    HS_LIBGC_HOOK(GC_debug_realloc) HS_LIBGC_HOOK(GC_debug_realloc_replacement) HS_LIBGC_HOOK(GC_debug_free)
    HS_LIBGC_HOOK(GC_generic_malloc_many) SHARED_ALLOCATIONS(HS_LIBGC_HOOK)
    /* clang-format on */
};

const struct hs_libgc_hooks hs_libgc_allocation_hooks = {hooks, HS_COUNT(hooks)};
const struct hs_libgc_hooks hs_libgc_shared_hooks = {shared_hooks, HS_COUNT(shared_hooks)};
