/* The entry points by which jemalloc, tcmalloc and mimalloc bypass malloc and free: their C++ operators and their own
 * interfaces. Each hook only passes the call on. libstdc++'s operators call malloc, and are left alone. */
#include <string.h>

#include "profiler/hooks/count.h"
#include "profiler/hooks/linked.h"
#include "profiler/ledger/names.h"
#include "profiler/os/redirect.h"
#include "profiler/process/process.h"

/* All of them take at most four integers or pointers, so one signature passes any of them on. */
#define PARAMETERS size_t first, size_t second, size_t third, size_t fourth
#define ARGUMENTS first, second, third, fourth

/* Each gives the size from the arguments, or from the resulting `block`. A resize moves `first`. */
#define ENTRY_POINTS(ALLOCATES, RESIZES, FREES) \
    ALLOCATES(_Znwm, first) \
    ALLOCATES(_Znam, first) \
    ALLOCATES(_ZnwmRKSt9nothrow_t, first) \
    ALLOCATES(_ZnamRKSt9nothrow_t, first) \
    ALLOCATES(_ZnwmSt11align_val_t, first) \
    ALLOCATES(_ZnamSt11align_val_t, first) \
    ALLOCATES(_ZnwmSt11align_val_tRKSt9nothrow_t, first) \
    ALLOCATES(_ZnamSt11align_val_tRKSt9nothrow_t, first) \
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
    FREES(cfree) \
    FREES(free_sized) \
    FREES(free_aligned_sized) \
    ALLOCATES(strdup, string_size(block)) \
    ALLOCATES(strndup, string_size(block)) \
    ALLOCATES(mallocx, first) \
    RESIZES(rallocx, second) \
    FREES(dallocx) \
    FREES(sdallocx) \
    ALLOCATES(tc_malloc, first) \
    ALLOCATES(tc_malloc_skip_new_handler, first) \
    ALLOCATES(tc_calloc, hs_product(first, second)) \
    ALLOCATES(tc_memalign, second) \
    ALLOCATES(tc_new, first) \
    ALLOCATES(tc_newarray, first) \
    RESIZES(tc_realloc, second) \
    FREES(tc_free) \
    FREES(tc_free_sized) \
    FREES(tc_cfree) \
    FREES(tc_delete) \
    FREES(tc_delete_sized) \
    FREES(tc_deletearray) \
    FREES(tc_deletearray_sized) \
    ALLOCATES(mi_malloc, first) \
    ALLOCATES(mi_malloc_small, first) \
    ALLOCATES(mi_malloc_aligned, first) \
    ALLOCATES(mi_zalloc, first) \
    ALLOCATES(mi_zalloc_aligned, first) \
    ALLOCATES(mi_calloc, hs_product(first, second)) \
    ALLOCATES(mi_mallocn, hs_product(first, second)) \
    ALLOCATES(mi_new, first) \
    ALLOCATES(mi_new_n, hs_product(first, second)) \
    ALLOCATES(mi_new_nothrow, first) \
    ALLOCATES(mi_new_aligned, first) \
    ALLOCATES(mi_new_aligned_nothrow, first) \
    ALLOCATES(mi_strdup, string_size(block)) \
    RESIZES(mi_realloc, second) \
    RESIZES(mi_realloc_aligned, second) \
    RESIZES(mi_rezalloc, second) \
    RESIZES(mi_reallocn, hs_product(second, third)) \
    RESIZES(mi_recalloc, hs_product(second, third)) \
    FREES(mi_free) \
    FREES(mi_cfree) \
    FREES(mi_free_size) \
    FREES(mi_free_aligned) \
    FREES(mi_free_size_aligned)

static size_t string_size(const char *text)
{
    return text ? strlen(text) + 1 : 1;
}

#define DEFINE_ALLOCATION(name, size) \
    static void *(*next_##name)(PARAMETERS); \
    static void *hook_##name(PARAMETERS) \
    { \
        void *block; \
        (void)HS_COUNT_CALL(HS_HEAP_MALLOC, size, block = next_##name(ARGUMENTS)); \
        return block; \
    }

#define DEFINE_RESIZE(name, size) \
    static void *(*next_##name)(PARAMETERS); \
    static void *hook_##name(PARAMETERS) \
    { \
        return HS_COUNT_RESIZE(HS_HEAP_MALLOC, (void *)first, size, next_##name(ARGUMENTS)); \
    }

static HS_NOINLINE void counted_free(PARAMETERS, void (*next)(PARAMETERS))
{
    hs_count_drop(HS_HEAP_MALLOC, (void *)first);
    next(ARGUMENTS);
}

#define DEFINE_FREE(name) \
    static void (*next_##name)(PARAMETERS); \
    static void hook_##name(PARAMETERS) \
    { \
        if (hs_address_may_matter((void *)first)) \
            counted_free(ARGUMENTS, next_##name); \
        else \
            next_##name(ARGUMENTS); \
    }

ENTRY_POINTS(DEFINE_ALLOCATION, DEFINE_RESIZE, DEFINE_FREE)

static size_t (*next_xallocx)(void *block, size_t size, size_t extra, int flags);

/* Resizes in place, and returns the size that the block has now. */
static size_t hook_xallocx(void *block, size_t size, size_t extra, int flags)
{
    size_t result = next_xallocx(block, size, extra, flags);
    if (result >= size) {
        hs_count_free(HS_HEAP_MALLOC, block);
        hs_count_block(HS_HEAP_MALLOC, block, result - size > extra ? size + extra : result);
    }
    return result;
}

#define REDIRECTION(name, ...) {#name, (void *)hook_##name, (void **)&next_##name},

static const struct hs_redirection redirections[] = {ENTRY_POINTS(REDIRECTION, REDIRECTION, REDIRECTION)
                                                         REDIRECTION(xallocx)};

static void start(void)
{
    const struct link_map *program = hs_objects_next(NULL), *self = hs_objects_self(), *libc = hs_objects_libc();
    const struct link_map *first = hs_objects_defining("malloc", NULL);
    bool is_patched = hs_linked_allocator_start();
    if (first == program && !is_patched)
        hs_ledger_note("The program has a malloc of its own, so its heap is unseen unless that calls the next one. ",
                       "Try the mmap view (--heap mmap).", "");
    else if (first != program && first != self)
        hs_ledger_note(first->l_name, " comes before libheapsip.so, so its heap may be unseen. ",
                       "Put libheapsip.so first in LD_PRELOAD.");
    /* With a free that we do not see, every sample would look like a leak. */
    if (first != self)
        return;
    for (const struct link_map *object = self; (object = hs_objects_defining("malloc", object));)
        if (object != libc && !hs_redirect(object, redirections, HS_COUNT(redirections)))
            hs_ledger_note("The system forbids hooking the C++ operators of ", object->l_name,
                           ", so some of its blocks are unseen.");
}

static const struct hs_part extensions = {.start = start};
HS_REGISTER_PART(extensions);
