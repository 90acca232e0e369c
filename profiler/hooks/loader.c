/* Where glibc lacks _dl_find_object, the loader's frees wait until no search of its list runs; see os/finder.h.
 * Only the blocks wait, and never a thread. The hook is in the loader's own pointer to `free`, so the host's frees do
 * not pay for it, and it works whichever allocator comes first. */
#include "profiler/hooks/count.h"
#include "profiler/ledger/names.h"
#include "profiler/os/finder.h"
#include "profiler/os/redirect.h"
#include "profiler/process/process.h"

/* Linked through their first word, of which a search makes no use. */
struct block {
    struct block *next;
};

static struct block *held;
static void (*host_free)(void *);

static void hold(struct block *block)
{
    struct block *next = HS_LOAD(held);
    do
        block->next = next;
    while (!HS_REPLACE(held, next, block));
}

static void free_for_loader(void *block)
{
    struct block *earlier = HS_EXCHANGE(held, NULL);
    bool must_wait = hs_finder_is_searching() && hs_process_ready();
    if (must_wait && block) {
        /* An unloaded object's rules go now, since another may be loaded in its place. */
        hs_count_free(HS_HEAP_MALLOC, block);
        hold(block);
    } else {
        host_free(block);
    }
    for (struct block *next; earlier; earlier = next) {
        next = earlier->next;
        if (must_wait)
            hold(earlier);
        else
            host_free(earlier);
    }
}

static void start(void)
{
    if (!hs_finder_needs_guard() || host_free)
        return;
    host_free = hs_first_symbol("free");
    if (hs_redirect_pointers(hs_objects_next_defining("_r_debug"), host_free, free_for_loader))
        hs_finder_guarded();
    else
        hs_ledger_note("The loader cannot be hooked, so stacks may end in libraries that were opened with dlopen.", "",
                       "");
}

static const struct hs_part loader = {.start = start, .after_fork = hs_finder_after_fork};
HS_REGISTER_PART(loader);
