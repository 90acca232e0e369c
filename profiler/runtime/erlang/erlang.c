/* Erlang's VM. It is hooked when it starts its first thread: by then its tables are filled, and nothing else runs.
 * A late copy of the library hooks it at once. */
#include <pthread.h>

#include "profiler/ledger/names.h"
#include "profiler/os/redirect.h"
#include "profiler/process/process.h"
#include "profiler/runtime/erlang/allocators.h"
#include "profiler/runtime/erlang/frames.h"
#include "profiler/runtime/runtime.h"

static __typeof__(pthread_create) *next_pthread_create;

static void note_unseen(const char *reason)
{
    hs_ledger_note("Erlang's heaps are unseen: ", reason,
                   " ERL_FLAGS='+Mea min' sends them through malloc, but disables erlang:memory().");
}

static void hook_vm(void)
{
    hs_erlang_frames_start();
    if (!hs_erlang_wrap_allocators())
        note_unseen("the allocators of this VM are unknown to heapsip.");
}

static int hook_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                               void *argument)
{
    static bool has_tried;
    if (hs_erlang_is_vm_code((uintptr_t)__builtin_return_address(0)) && !HS_EXCHANGE(has_tried, true) &&
        hs_process_ready())
        hook_vm();
    return next_pthread_create(thread, attributes, run, argument);
}

/* Every VM exports the interface for NIFs, whatever else it hides. */
static bool start(void)
{
    const struct link_map *vm = hs_objects_defining("enif_alloc_binary", NULL);
    const struct hs_redirection trigger = {"pthread_create", (void *)hook_pthread_create,
                                           (void **)&next_pthread_create};
    if (!vm)
        return false;
    if (vm != hs_objects_next(NULL)) {
        note_unseen("the VM is in a library.");
    } else if (!hs_erlang_find_symbols()) {
        note_unseen("from OTP 29 they are found through the symbol table of beam.smp, which is stripped or unreadable. "
                    "Run an unstripped copy.");
    } else if (!hs_erlang_knows_allocators()) {
        note_unseen("the allocators of this VM are unknown to heapsip.");
    } else if (!hs_is_late && !hs_redirect(hs_objects_defining("pthread_create", NULL), &trigger, 1)) {
        note_unseen("the system forbids hooking them.");
    } else {
        if (hs_is_late)
            hook_vm();
        hs_mmap_leave_out_object(vm);
        return true;
    }
    return false;
}

const struct hs_runtime hs_erlang = {.start = start, .extend = hs_erlang_extend, .stop = hs_erlang_unwrap_allocators};
