#include "profiler/runtime/libgc/slots.h"

#include "profiler/hooks/count.h"
#include "profiler/process/process.h"
#include "profiler/sample/live.h"

enum { EVENT_RECLAIM_END = 4 };

typedef void event_function(int event);
typedef void *failure_function(size_t size);

bool hs_libgc_awaits_slots;
static event_function *host_on_event;
static failure_function *host_on_failure;

/* Aligned and debugging blocks start inside their object. */
static bool is_dead(uintptr_t address, void *unused)
{
    (void)unused;
    void *base = hs_libgc_heap.base((void *)address);
    return !base || !hs_libgc_heap.is_marked(base);
}

static void sweep(void)
{
    HS_VISIT;
    if (!hs_process_ready())
        return;
    hs_thread.busy++;
    hs_live_sweep(hs_libgc_heap.id, is_dead, NULL);
    hs_thread.busy--;
}

/* Runs under libgc's lock, after objects with finalizers have been marked again. A host that took the slot while we
 * were detached may pass events on to us in turn. */
static void on_event(int event)
{
    static bool is_passing_on;
    if (event == EVENT_RECLAIM_END) {
        sweep();
        hs_libgc_wipe_stack();
    }
    event_function *host = HS_LOAD(host_on_event);
    if (host && !is_passing_on) {
        is_passing_on = true;
        host(event);
        is_passing_on = false;
    }
}

static void *on_failure(size_t size)
{
    hs_count_failure(hs_libgc_heap.id, size);
    return HS_LOAD(host_on_failure)(size);
}

static void (*next_GC_set_on_collection_event)(event_function *);
static event_function *(*next_GC_get_on_collection_event)(void);
static void (*next_GC_set_oom_fn)(failure_function *);
static failure_function *(*next_GC_get_oom_fn)(void);
static void (*next_GC_exclude_static_roots)(uintptr_t start, uintptr_t end);

static void hook_GC_set_on_collection_event(event_function *function)
{
    hs_libgc_take_awaited_slots();
    HS_STORE(host_on_event, function);
}

static event_function *hook_GC_get_on_collection_event(void)
{
    hs_libgc_take_awaited_slots();
    return HS_LOAD(host_on_event);
}

static void hook_GC_set_oom_fn(failure_function *function)
{
    if (function != on_failure)
        HS_STORE(host_on_failure, function);
    next_GC_set_oom_fn(on_failure);
}

/* libgc itself gets the function in this way when it fails, and old hosts assign to the variable GC_oom_fn. */
static failure_function *hook_GC_get_oom_fn(void)
{
    failure_function *function = next_GC_get_oom_fn();
    return function != on_failure || hs_libgc_heap.is_own_code((uintptr_t)__builtin_return_address(0))
               ? function
               : HS_LOAD(host_on_failure);
}

/* Our data holds no roots, and would be scanned at each collection. The linker defines these. */
extern HS_HIDDEN char __bss_start[], _end[];
#define OUR_DATA_START HS_ROUND_UP((uintptr_t)__bss_start, sizeof(void *))
#define OUR_DATA_END ((uintptr_t)_end & -sizeof(void *))

/* libgc aborts if exclusions overlap. */
static void hook_GC_exclude_static_roots(uintptr_t start, uintptr_t end)
{
    if (start < OUR_DATA_START)
        next_GC_exclude_static_roots(start, HS_MIN(end, OUR_DATA_START));
    if (end > OUR_DATA_END)
        next_GC_exclude_static_roots(HS_MAX(start, OUR_DATA_END), end);
}

static const struct hs_redirection hooks[] = {
    /* clang-format off */
    HS_LIBGC_HOOK(GC_set_on_collection_event) HS_LIBGC_HOOK(GC_get_on_collection_event) HS_LIBGC_HOOK(GC_set_oom_fn)
    HS_LIBGC_HOOK(GC_get_oom_fn) HS_LIBGC_HOOK(GC_exclude_static_roots)
    /* clang-format on */
};

const struct hs_libgc_hooks hs_libgc_slot_hooks = {hooks, HS_COUNT(hooks)};

void hs_libgc_take_slots(void)
{
    event_function *present = next_GC_get_on_collection_event ? next_GC_get_on_collection_event() : NULL;
    if (present != on_event)
        host_on_event = present;
    next_GC_set_on_collection_event(on_event);
    if (next_GC_get_oom_fn && next_GC_set_oom_fn && !host_on_failure)
        hook_GC_set_oom_fn(next_GC_get_oom_fn());
    if (next_GC_exclude_static_roots && !hs_is_late) /* the host's own exclusions may cover us already */
        next_GC_exclude_static_roots(OUR_DATA_START, OUR_DATA_END);
}

void hs_libgc_want_slots(void)
{
    HS_STORE(hs_libgc_awaits_slots, true);
    if (!hs_is_late)
        hs_libgc_take_awaited_slots();
}
