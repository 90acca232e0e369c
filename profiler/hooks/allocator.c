#include "profiler/hooks/allocator.h"

#include <errno.h>
#include <malloc.h>
#include <stdlib.h>

#include "profiler/hooks/count.h"
#include "profiler/os/objects.h"

#define MALLOC HS_HEAP_MALLOC

static void *first_malloc(size_t size);
static void *first_calloc(size_t count, size_t size);
static void *first_realloc(void *block, size_t size);
static void first_free(void *block);
static void *counted_malloc(size_t size);

/* The first four start as stubs that find the allocator, so that their hooks need no check. */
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
} next = {.malloc = first_malloc, .calloc = first_calloc, .realloc = first_realloc, .free = first_free};

static void *(*unsampled_malloc)(size_t) = counted_malloc;
static bool watches_failures;

void hs_allocator_watch_failures(void)
{
    watches_failures = true;
    HS_STORE(unsampled_malloc, counted_malloc);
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
    if (!watches_failures && is_well_known(hs_objects_defining("malloc", hs_objects_self())))
        unsampled_malloc = next.malloc;
}

#define NEXT(function) (HS_LOAD(next.malloc) == first_malloc ? find_allocator() : (void)0, next.function)

static void *first_malloc(size_t size)
{
    return NEXT(malloc)(size);
}

static void *first_calloc(size_t count, size_t size)
{
    return NEXT(calloc)(count, size);
}

static void *first_realloc(void *block, size_t size)
{
    return NEXT(realloc)(block, size);
}

static void first_free(void *block)
{
    NEXT(free)(block);
}

/* Undoes the fast path's subtraction, and counts the block once it is there. */
static HS_NOINLINE void *counted_malloc(size_t size)
{
    hs_thread.countdown += size;
    return HS_COUNT_CALL(MALLOC, size, next.malloc(size));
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

HS_EXPORT void *calloc(size_t count, size_t size)
{
    size_t total = hs_product(count, size);
    return HS_COUNT_CALL(MALLOC, total, next.calloc(count, size));
}

HS_EXPORT void *realloc(void *block, size_t size)
{
    return HS_COUNT_RESIZE(MALLOC, block, size, next.realloc(block, size));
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

HS_EXPORT int posix_memalign(void **result, size_t alignment, size_t size)
{
    int error;
    (void)HS_COUNT_CALL(MALLOC, error == EINVAL ? 0 : size,
                        (error = NEXT(posix_memalign)(result, alignment, size)) ? NULL : *result);
    return error;
}

HS_EXPORT void *aligned_alloc(size_t alignment, size_t size)
{
    void *block;
    return HS_COUNT_CALL(MALLOC, size_if_valid(alignment, size, block), block = NEXT(aligned_alloc)(alignment, size));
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
