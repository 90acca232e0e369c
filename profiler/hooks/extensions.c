/* The entry points by which jemalloc, tcmalloc and mimalloc bypass malloc and free: their C++ operators and their own
 * interfaces. Each hook only passes the call on. libstdc++'s operators call malloc, and are left alone. */
#include "profiler/hooks/entry_points.h"
#include "profiler/hooks/linked.h"
#include "profiler/hooks/mimalloc.h"
#include "profiler/hooks/mmap.h"
#include "profiler/ledger/names.h"
#include "profiler/os/redirect.h"
#include "profiler/process/process.h"

#define ENTRY_POINTS(ALLOCATES, RESIZES, FREES) \
    HS_SHARED_ENTRY_POINTS(ALLOCATES, RESIZES, FREES) \
    ALLOCATES(_ZnwmSt11align_val_t, first) \
    ALLOCATES(_ZnamSt11align_val_t, first) \
    ALLOCATES(_ZnwmSt11align_val_tRKSt9nothrow_t, first) \
    ALLOCATES(_ZnamSt11align_val_tRKSt9nothrow_t, first) \
    ALLOCATES(__libc_malloc, first) \
    ALLOCATES(__libc_valloc, first) \
    ALLOCATES(__libc_pvalloc, first) \
    ALLOCATES(__libc_calloc, hs_product(first, second)) \
    ALLOCATES(__libc_memalign, second) \
    ALLOCATES(strdup, hs_string_size(block)) \
    ALLOCATES(strndup, hs_string_size(block)) \
    RESIZES(__libc_realloc, first, second) \
    FREES(cfree) \
    FREES(__libc_free) \
    FREES(__libc_cfree) \
    ALLOCATES(tc_malloc, first) \
    ALLOCATES(tc_malloc_skip_new_handler, first) \
    ALLOCATES(tc_valloc, first) \
    ALLOCATES(tc_pvalloc, first) \
    ALLOCATES(tc_new, first) \
    ALLOCATES(tc_new_nothrow, first) \
    ALLOCATES(tc_new_aligned, first) \
    ALLOCATES(tc_new_aligned_nothrow, first) \
    ALLOCATES(tc_newarray, first) \
    ALLOCATES(tc_newarray_nothrow, first) \
    ALLOCATES(tc_newarray_aligned, first) \
    ALLOCATES(tc_newarray_aligned_nothrow, first) \
    ALLOCATES(tc_calloc, hs_product(first, second)) \
    ALLOCATES(tc_memalign, second) \
    RESIZES(tc_realloc, first, second) \
    FREES(tc_free) \
    FREES(tc_free_sized) \
    FREES(tc_free_aligned_sized) \
    FREES(tc_cfree) \
    FREES(tc_delete) \
    FREES(tc_delete_sized) \
    FREES(tc_delete_nothrow) \
    FREES(tc_delete_aligned) \
    FREES(tc_delete_sized_aligned) \
    FREES(tc_delete_aligned_nothrow) \
    FREES(tc_deletearray) \
    FREES(tc_deletearray_sized) \
    FREES(tc_deletearray_nothrow) \
    FREES(tc_deletearray_aligned) \
    FREES(tc_deletearray_sized_aligned) \
    FREES(tc_deletearray_aligned_nothrow)

ENTRY_POINTS(HS_DEFINE_ALLOCATION, HS_DEFINE_RESIZE, HS_DEFINE_FREE)
HS_DEFINE_MEMALIGN(__posix_memalign)
HS_DEFINE_MEMALIGN(tc_posix_memalign)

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
                                                         HS_REDIRECTION(__posix_memalign)
                                                             HS_REDIRECTION(tc_posix_memalign) HS_REDIRECTION(xallocx)};

/* mimalloc can be built to leave malloc alone. */
static bool is_allocator(const struct link_map *object)
{
    return hs_object_definition(object, "malloc") || hs_object_definition(object, "mi_malloc");
}

/* Its blocks are sampled, so its mappings are left out. libc's own never reach the hooks on mmap. */
static void take_over(const struct link_map *allocator)
{
    hs_mmap_leave_out_object(allocator);
    bool is_whole = hs_redirect(allocator, redirections, HS_COUNT(redirections));
    if (!hs_mimalloc_redirect(allocator) || !is_whole)
        hs_ledger_note("Some entry points of ", allocator->l_name,
                       " cannot be hooked, so blocks that they make are unseen, and those that they free look live.");
}

static void start(void)
{
    const struct link_map *program = hs_objects_next(NULL), *self = hs_objects_self(), *libc = hs_objects_libc();
    const struct link_map *first = hs_objects_defining("malloc", NULL);
    bool is_patched = hs_linked_allocator_start();
    if (first == program && !is_patched)
        hs_ledger_note("The program has a malloc of its own, so its heap is unseen unless that calls the next one. ",
                       "Try the mmap view (--heap mmap).", "");
    else if (first != program && first != self && !hs_is_late)
        hs_ledger_note(first->l_name, " comes before libheapsip.so, so its heap may be unseen. ",
                       "Put libheapsip.so first in LD_PRELOAD.");
    /* With a free that we do not see, every sample would look like a leak. */
    if (hs_is_late ? first == program : first != self)
        return;
    for (const struct link_map *object = hs_is_late ? program : self; (object = hs_objects_next(object));)
        if (object != libc && is_allocator(object))
            take_over(object);
}

static const struct hs_part extensions = {.start = start};
HS_REGISTER_PART(extensions);
