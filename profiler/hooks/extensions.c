/* The entry points by which jemalloc, tcmalloc and mimalloc bypass malloc and free: their C++ operators and their own
 * interfaces. Each hook only passes the call on. libstdc++'s operators call malloc, and are left alone. */
#include <string.h>

#include "profiler/hooks/entry_points.h"
#include "profiler/hooks/linked.h"
#include "profiler/ledger/names.h"
#include "profiler/os/redirect.h"
#include "profiler/process/process.h"

#define ENTRY_POINTS(ALLOCATES, RESIZES, FREES) \
    HS_SHARED_ENTRY_POINTS(ALLOCATES, RESIZES, FREES) \
    ALLOCATES(_ZnwmSt11align_val_t, first) \
    ALLOCATES(_ZnamSt11align_val_t, first) \
    ALLOCATES(_ZnwmSt11align_val_tRKSt9nothrow_t, first) \
    ALLOCATES(_ZnamSt11align_val_tRKSt9nothrow_t, first) \
    FREES(cfree) \
    ALLOCATES(strdup, string_size(block)) \
    ALLOCATES(strndup, string_size(block)) \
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

ENTRY_POINTS(HS_DEFINE_ALLOCATION, HS_DEFINE_RESIZE, HS_DEFINE_FREE)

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

static const struct hs_redirection redirections[] = {ENTRY_POINTS(HS_REDIRECTION, HS_REDIRECTION, HS_REDIRECTION)
                                                         HS_REDIRECTION(xallocx)};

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
