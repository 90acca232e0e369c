/* Defines hooks from a list of an allocator's entry points. NAME gets hook_NAME, which calls through next_NAME. */
#ifndef HS_HOOKS_ENTRY_POINTS_H
#define HS_HOOKS_ENTRY_POINTS_H

#include "profiler/hooks/count.h"

/* All of them take at most four integers or pointers, so one signature passes any of them on. */
#define HS_PARAMETERS size_t first, size_t second, size_t third, size_t fourth
#define HS_ARGUMENTS first, second, third, fourth

/* Hooked whether the allocator is a library or inside the program.
 * An entry gives the size from the arguments, or from the resulting `block`. A resize moves `first`. */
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
    RESIZES(rallocx, second) \
    FREES(dallocx) \
    FREES(sdallocx)

#define HS_DEFINE_ALLOCATION(name, size) \
    static void *(*next_##name)(HS_PARAMETERS); \
    static void *hook_##name(HS_PARAMETERS) \
    { \
        void *block; \
        (void)HS_COUNT_CALL(HS_HEAP_MALLOC, size, block = next_##name(HS_ARGUMENTS)); \
        return block; \
    }

#define HS_DEFINE_RESIZE(name, size) \
    static void *(*next_##name)(HS_PARAMETERS); \
    static void *hook_##name(HS_PARAMETERS) \
    { \
        return HS_COUNT_RESIZE(HS_HEAP_MALLOC, (void *)first, size, next_##name(HS_ARGUMENTS)); \
    }

static HS_NOINLINE void hs_counted_free(HS_PARAMETERS, void (*next)(HS_PARAMETERS))
{
    hs_count_drop(HS_HEAP_MALLOC, (void *)first);
    next(HS_ARGUMENTS);
}

#define HS_DEFINE_FREE(name) \
    static void (*next_##name)(HS_PARAMETERS); \
    static void hook_##name(HS_PARAMETERS) \
    { \
        if (hs_address_may_matter((void *)first)) \
            hs_counted_free(HS_ARGUMENTS, next_##name); \
        else \
            next_##name(HS_ARGUMENTS); \
    }

/* An element of an array of struct hs_redirection. */
#define HS_REDIRECTION(name, ...) {#name, (void *)hook_##name, (void **)&next_##name},

#endif
