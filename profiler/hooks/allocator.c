#include "profiler/hooks/allocator.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#include "profiler/hooks/count.h"
#include "profiler/os/objects.h"

#define MALLOC HS_HEAP_MALLOC

static void first_free(void *block);
static void *counted_malloc(size_t size);
static void *counted_calloc(size_t count, size_t size);
static void *counted_realloc(void *block, size_t size);
static int counted_posix_memalign(void **result, size_t alignment, size_t size);
static void *counted_aligned_alloc(size_t alignment, size_t size);

/* `free` starts as a stub that finds the allocator, so that its hook needs no check. */
static struct {
    void *(*malloc)(size_t);
    void *(*calloc)(size_t, size_t);
    void *(*realloc)(void *, size_t);
    void (*free)(void *);
    int (*posix_memalign)(void **, size_t, size_t);
    void *(*aligned_alloc)(size_t, size_t);
    void *(*memalign)(size_t, size_t);
    void *(*valloc)(size_t);
    void *(*pvalloc)(size_t);
} next = {.free = first_free};

/* These hooks count down first, and pass a call that is not due to unsampled_NAME, as a tail call. That is the
 * allocator's own function where the result need not be seen. Otherwise it is counted_NAME, as for a call that is due,
 * which undoes the subtraction and counts the block once it is there. */
#define QUICK_HOOKS(EACH) EACH(malloc) EACH(calloc) EACH(realloc) EACH(posix_memalign) EACH(aligned_alloc)

#define DEFINE_POINTER(name) static __typeof__(next.name) unsampled_##name = counted_##name;
QUICK_HOOKS(DEFINE_POINTER)
static bool watches_failures;

void hs_allocator_watch_failures(void)
{
    watches_failures = true;
#define SEE_RESULTS(name) HS_STORE(unsampled_##name, counted_##name);
    QUICK_HOOKS(SEE_RESULTS)
}

/* Another allocator might call our hooks from its malloc, or have a limit of its own. */
static bool is_well_known(const struct link_map *allocator)
{
    return allocator == hs_objects_libc() || hs_object_definition(allocator, "mallocx") ||
           hs_object_definition(allocator, "tc_malloc") || hs_object_definition(allocator, "mi_malloc");
}

/* musl has no pvalloc, but a program that asks finds ours. */
static void *whole_pages(size_t size)
{
    return next.valloc(size > SIZE_MAX - HS_PAGE_BYTES ? SIZE_MAX : HS_ROUND_UP(size, HS_PAGE_BYTES));
}

/* glibc passes a new block on to its malloc. */
static void *realloc_unless_new(void *block, size_t size)
{
    return HS_LIKELY(block) ? next.realloc(block, size) : counted_realloc(block, size);
}

/* In a late copy the allocator's own calls reach our hooks too, and a tail call would count their bytes twice. So it is
 * only for functions that call no other entry point. A short malloc can do nothing else. */
static void skip_results_of_patched(const struct link_map *allocator)
{
    enum { SHORTEST_OWN_MALLOC = 48 };
    if (hs_object_definition(allocator, "malloc")->st_size < SHORTEST_OWN_MALLOC)
        return;
    unsampled_malloc = next.malloc;
    if (hs_object_definition(allocator, "mi_malloc"))
        return;
    unsampled_calloc = next.calloc;
    unsampled_realloc = allocator == hs_objects_libc() ? realloc_unless_new : next.realloc;
}

static void skip_results_of(const struct link_map *allocator)
{
    if (!is_well_known(allocator))
        return;
    if (hs_is_late) {
        skip_results_of_patched(allocator);
        return;
    }
    if (hs_is_musl() && allocator == hs_objects_libc()) { /* its other functions call the first malloc */
        unsampled_malloc = next.malloc;
        return;
    }
#define SKIP_RESULTS(name) \
    if (hs_object_symbol(allocator, #name) == (void *)next.name) \
        unsampled_##name = next.name;
    QUICK_HOOKS(SKIP_RESULTS)
}

static HS_COLD void find_allocator(void)
{
    hs_objects_start();
    next.posix_memalign = hs_next_symbol("posix_memalign");
    next.aligned_alloc = hs_next_symbol("aligned_alloc");
    next.memalign = hs_next_symbol("memalign");
    next.valloc = hs_next_symbol("valloc");
    next.pvalloc = hs_next_symbol("pvalloc") ?: (void *)whole_pages;
    next.calloc = hs_next_symbol("calloc");
    next.realloc = hs_next_symbol("realloc");
    next.free = hs_next_symbol("free");
    HS_STORE(next.malloc, hs_next_symbol("malloc"));
    if (!watches_failures)
        skip_results_of(hs_objects_next_defining("malloc"));
}

#define NEXT(function) (HS_LOAD(next.malloc) ? (void)0 : find_allocator(), next.function)

static void first_free(void *block)
{
    NEXT(free)(block);
}

static HS_NOINLINE void *counted_malloc(size_t size)
{
    hs_thread.countdown += size;
    return HS_COUNT_CALL(MALLOC, size, NEXT(malloc)(size));
}

HS_EXPORT void *malloc(size_t size)
{
    if (hs_sampler_due(size))
        return counted_malloc(size);
    return unsampled_malloc(size);
}

static HS_NOINLINE void counted_free(void *block)
{
    hs_count_drop(MALLOC, block);
    next.free(block);
}

HS_EXPORT void free(void *block)
{
    if (hs_address_may_matter(block))
        counted_free(block);
    else
        next.free(block);
}

static HS_NOINLINE void *counted_calloc(size_t count, size_t size)
{
    hs_thread.countdown += count * size;
    return HS_COUNT_CALL(MALLOC, count * size, NEXT(calloc)(count, size));
}

static HS_COLD void *impossible_calloc(size_t count, size_t size)
{
    return HS_COUNT_CALL(MALLOC, SIZE_MAX, NEXT(calloc)(count, size));
}

HS_EXPORT void *calloc(size_t count, size_t size)
{
    size_t total;
    if (HS_UNLIKELY(__builtin_mul_overflow(count, size, &total)))
        return impossible_calloc(count, size);
    if (hs_sampler_due(total))
        return counted_calloc(count, size);
    return unsampled_calloc(count, size);
}

static HS_NOINLINE void *counted_realloc(void *block, size_t size)
{
    hs_thread.countdown += size;
    return HS_COUNT_RESIZE(MALLOC, block, size, NEXT(realloc)(block, size));
}

HS_EXPORT void *realloc(void *block, size_t size)
{
    if (hs_sampler_due(size) || hs_address_may_matter(block))
        return counted_realloc(block, size);
    return unsampled_realloc(block, size);
}

/* As libc's does, this goes to the first realloc, which may be the program's own. */
HS_EXPORT void *reallocarray(void *block, size_t count, size_t size)
{
    size_t total;
    if (!__builtin_mul_overflow(count, size, &total))
        return realloc(block, total);
    hs_count_failure(MALLOC, SIZE_MAX);
    errno = ENOMEM;
    return NULL;
}

/* A refused alignment is no lack of memory, and a size of 0 is never counted as one. */
static size_t size_if_valid(size_t alignment, size_t size, const void *block)
{
    return block || (alignment && (alignment & (alignment - 1)) == 0) ? size : 0;
}

static HS_NOINLINE int counted_posix_memalign(void **result, size_t alignment, size_t size)
{
    int error;
    hs_thread.countdown += size;
    (void)HS_COUNT_CALL(MALLOC, error == EINVAL ? 0 : size,
                        (error = NEXT(posix_memalign)(result, alignment, size)) ? NULL : *result);
    return error;
}

HS_EXPORT int posix_memalign(void **result, size_t alignment, size_t size)
{
    if (hs_sampler_due(size))
        return counted_posix_memalign(result, alignment, size);
    return unsampled_posix_memalign(result, alignment, size);
}

static HS_NOINLINE void *counted_aligned_alloc(size_t alignment, size_t size)
{
    void *block;
    hs_thread.countdown += size;
    return HS_COUNT_CALL(MALLOC, size_if_valid(alignment, size, block), block = NEXT(aligned_alloc)(alignment, size));
}

HS_EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    if (hs_sampler_due(size))
        return counted_aligned_alloc(alignment, size);
    return unsampled_aligned_alloc(alignment, size);
}

HS_EXPORT void *memalign(size_t alignment, size_t size)
{
    void *block;
    return HS_COUNT_CALL(MALLOC, size_if_valid(alignment, size, block), block = NEXT(memalign)(alignment, size));
}

HS_EXPORT void *valloc(size_t size)
{
    return HS_COUNT_CALL(MALLOC, size, NEXT(valloc)(size));
}

HS_EXPORT void *pvalloc(size_t size)
{
    return HS_COUNT_CALL(MALLOC, size, NEXT(pvalloc)(size));
}
