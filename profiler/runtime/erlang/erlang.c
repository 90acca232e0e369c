/* Erlang's VM. It is hooked when it starts its first thread: by then its tables are filled, and nothing else runs.
 * A late copy of the library hooks it at once. */
#include <pthread.h>
#include <string.h>
#include <sys/mman.h>

#include "profiler/ledger/names.h"
#include "profiler/os/libc.h"
#include "profiler/os/redirect.h"
#include "profiler/os/system.h"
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

static bool can_map_writable_code(void)
{
    long page = HS_SYSTEM_CALL(mmap, NULL, 1, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (page >= 0)
        HS_SYSTEM_CALL(munmap, page, 1);
    return page >= 0;
}

/* With the flag that `run` adds, the VM aborts where writable code is forbidden. `run` cannot foresee a sandbox that
 * COMMAND itself enters, so the flag is taken back here. The trial is the call that the VM would make next. */
static void withdraw_fatal_flag(void)
{
    static char off[] = "false";
    for (char **word = (char **)(hs_first_stack + 1); word[0] && word[1] && strcmp(*word, "--") != 0; word++)
        if (strcmp(word[0], "-JPperf") == 0 && strcmp(word[1], "map") == 0 && !can_map_writable_code())
            word[1] = off;
}

/* Every VM exports the interface for NIFs, whatever else it hides. */
static bool start(void)
{
    const struct link_map *vm = hs_objects_defining("enif_alloc_binary", NULL);
    const struct hs_redirection trigger = {"pthread_create", (void *)hook_pthread_create,
                                           (void **)&next_pthread_create};
    if (!vm)
        return false;
    if (!hs_is_late)
        withdraw_fatal_flag();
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
