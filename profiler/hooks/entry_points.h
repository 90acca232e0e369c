/* Defines hooks from a list of an allocator's entry points. NAME gets hook_NAME, which calls through next_NAME. */
#ifndef HS_HOOKS_ENTRY_POINTS_H
#define HS_HOOKS_ENTRY_POINTS_H

#include <errno.h>
#include <string.h>

#include "profiler/hooks/count.h"

/* All of them take at most six integers or pointers, and those that free at most four. So two signatures pass any of
 * them on, with its result. */
#define HS_FREE_PARAMETERS size_t first, size_t second, size_t third, size_t fourth
#define HS_FREE_ARGUMENTS first, second, third, fourth
#define HS_PARAMETERS HS_FREE_PARAMETERS, size_t fifth, size_t sixth
#define HS_ARGUMENTS HS_FREE_ARGUMENTS, fifth, sixth

/* Hooked whether the allocator is a library or inside the program.
 * An entry gives the size from the arguments, or from the resulting `block`. A resize names the old block too. */
#define HS_SHARED_ENTRY_POINTS(ALLOCATES, RESIZES, FREES) \
    ALLOCATES(_Znwm, first) \
    ALLOCATES(_Znam, first) \
    ALLOCATES(_ZnwmRKSt9nothrow_t, first) \
    ALLOCATES(_ZnamRKSt9nothrow_t, first) \
    FREES(_ZdlPv) \
    FREES(_ZdaPv) \
    FREES(_ZdlPvm) \
    FREES(_ZdaPvm) \
    FREES(_ZdlPvRKSt9nothrow_t) \
    FREES(_ZdaPvRKSt9nothrow_t) \
    FREES(_ZdlPvSt11align_val_t) \
    FREES(_ZdaPvSt11align_val_t) \
    FREES(_ZdlPvmSt11align_val_t) \
    FREES(_ZdaPvmSt11align_val_t) \
    FREES(_ZdlPvSt11align_val_tRKSt9nothrow_t) \
    FREES(_ZdaPvSt11align_val_tRKSt9nothrow_t) \
    FREES(free_sized) \
    FREES(free_aligned_sized) \
    ALLOCATES(mallocx, first) \
    RESIZES(rallocx, first, second) \
    FREES(dallocx) \
    FREES(sdallocx)

HS_INLINE size_t hs_string_size(const char *text)
{
    return text ? strlen(text) + 1 : 1;
}

#define HS_DEFINE_ALLOCATION(name, size) \
    static void *(*next_##name)(HS_PARAMETERS); \
    static void *hook_##name(HS_PARAMETERS) \
    { \
        void *block; \
        (void)HS_COUNT_CALL(HS_HEAP_MALLOC, size, block = next_##name(HS_ARGUMENTS)); \
        return block; \
    }

#define HS_DEFINE_RESIZE(name, old, size) \
    static void *(*next_##name)(HS_PARAMETERS); \
    static void *hook_##name(HS_PARAMETERS) \
    { \
        return HS_COUNT_RESIZE(HS_HEAP_MALLOC, (void *)(old), size, next_##name(HS_ARGUMENTS)); \
    }

/* For a function that is like posix_memalign. A refused alignment is no lack of memory. */
#define HS_DEFINE_MEMALIGN(name) \
    static int (*next_##name)(void **result, size_t alignment, size_t size); \
    static int hook_##name(void **result, size_t alignment, size_t size) \
    { \
        int error; \
        (void)HS_COUNT_CALL(HS_HEAP_MALLOC, error == EINVAL ? 0 : size, \
                            (error = next_##name(result, alignment, size)) ? NULL : *result); \
        return error; \
    }

static HS_NOINLINE __attribute__((unused)) size_t hs_counted_free(HS_FREE_PARAMETERS,
                                                                  size_t (*next)(HS_FREE_PARAMETERS))
{
    hs_count_drop(HS_HEAP_MALLOC, (void *)first);
    return next(HS_FREE_ARGUMENTS);
}

#define HS_DEFINE_FREE(name) \
    static size_t (*next_##name)(HS_FREE_PARAMETERS); \
    static size_t hook_##name(HS_FREE_PARAMETERS) \
    { \
        if (hs_address_may_matter((void *)first)) \
            return hs_counted_free(HS_FREE_ARGUMENTS, next_##name); \
        return next_##name(HS_FREE_ARGUMENTS); \
    }

/* An element of an array of struct hs_redirection. */
#define HS_REDIRECTION(name, ...) {#name, (void *)hook_##name, (void **)&next_##name},

#endif
