/* The Boehm collector, and so Crystal: the heap "gc". Its entry points are redirected where it is a shared library, and
 * patched where it is linked into the program. Deaths are learnt from the mark bits at the end of each collection, and
 * failures from its out-of-memory function. Both have one slot, which we hold on the host's behalf. */
#include <string.h>

#include "profiler/hooks/count.h"
#include "profiler/ledger/names.h"
#include "profiler/os/finder.h"
#include "profiler/os/patch.h"
#include "profiler/os/program.h"
#include "profiler/os/redirect.h"
#include "profiler/os/system.h"
#include "profiler/process/process.h"
#include "profiler/runtime/runtime.h"
#include "profiler/sample/live.h"

enum { EVENT_RECLAIM_END = 4, MOST_LINKED_FUNCTIONS = 2048 };

typedef void event_function(int event);
typedef void *failure_function(size_t size);

static uint32_t heap;
static void *(*gc_base)(void *pointer);
static int (*gc_is_marked)(const void *base);
static event_function *host_on_event;
static failure_function *host_on_failure;

/* Setting a slot takes libgc's lock. The thread that attaches may not wait for that, since it could not answer a
 * collection meanwhile. So there the slots are taken by the first hook, and stay ours after a detach. */
static bool awaits_slots;
static void take_slots(void);

HS_INLINE void take_awaited_slots(void)
{
    if (HS_UNLIKELY(HS_LOAD(awaits_slots)) && HS_EXCHANGE(awaits_slots, false))
        take_slots();
}

/* Counting */

/* All entry points take at most six integers or pointers, so one signature passes any of them on. */
#define PARAMETERS size_t first, size_t second, size_t third, size_t fourth, size_t fifth, size_t sixth
#define ARGUMENTS first, second, third, fourth, fifth, sixth

/* Each gives the size from the arguments, or from the resulting `block`. */
#define ALLOCATIONS(EACH) \
    EACH(GC_malloc_uncollectable, first) \
    EACH(GC_malloc_atomic_uncollectable, first) \
    EACH(GC_malloc_ignore_off_page, first) \
    EACH(GC_malloc_atomic_ignore_off_page, first) \
    EACH(GC_malloc_stubborn, first) \
    EACH(GC_malloc_explicitly_typed, first) \
    EACH(GC_malloc_explicitly_typed_ignore_off_page, first) \
    EACH(GC_calloc_explicitly_typed, hs_product(first, second)) \
    EACH(GC_finalized_malloc, first) \
    EACH(GC_gcj_malloc, first) \
    EACH(GC_gcj_malloc_ignore_off_page, first) \
    EACH(GC_memalign, second) \
    EACH(GC_strdup, strlen(block) + 1) \
    EACH(GC_strndup, strlen(block) + 1)

/* These are hooked only in a shared libgc. Linked in, the first five lie below GC_malloc, which could then be no tail
 * call, and the others are seen through the entry points that they call. */
#define SHARED_ALLOCATIONS(EACH) \
    EACH(GC_malloc_kind, first) \
    EACH(GC_malloc_kind_global, first) \
    EACH(GC_generic_malloc, first) \
    EACH(GC_generic_malloc_uncollectable, first) \
    EACH(GC_generic_malloc_ignore_off_page, first) \
    EACH(GC_generic_or_special_malloc, first) \
    EACH(GC_debug_malloc, first) \
    EACH(GC_debug_malloc_atomic, first) \
    EACH(GC_debug_malloc_uncollectable, first) \
    EACH(GC_debug_malloc_atomic_uncollectable, first) \
    EACH(GC_debug_malloc_ignore_off_page, first) \
    EACH(GC_debug_malloc_atomic_ignore_off_page, first) \
    EACH(GC_debug_malloc_stubborn, first) \
    EACH(GC_debug_malloc_replacement, first) \
    EACH(GC_debug_generic_or_special_malloc, first) \
    EACH(GC_debug_gcj_malloc, first) \
    EACH(GC_debug_strdup, strlen(block) + 1) \
    EACH(GC_debug_strndup, strlen(block) + 1)

/* A copy of an address that we left below the stack pointer could keep its object alive. */
static HS_NOINLINE void wipe_stack(void)
{
    char dead[768];
    memset(dead, 0, sizeof dead);
    __asm__ volatile("" : : "r"(dead) : "memory");
}

HS_INLINE void count(const void *block, size_t size)
{
    if (hs_sampler_due(size)) {
        hs_count_due(heap, block, size);
        take_awaited_slots();
        wipe_stack();
    }
}

/* The call may have reached another of our hooks, which counted the block. A smaller step is a finalizer's work. */
HS_INLINE void count_unless_nested(const void *block, size_t size, uint64_t countdown_before)
{
    uint64_t step = countdown_before - hs_thread.countdown;
    if (HS_LIKELY(step == 0) || (step < size && hs_thread.hidden_last_sample != ~(uintptr_t)gc_base((void *)block)))
        count(block, size);
}

#define DEFINE_ALLOCATION(name, size) \
    static void *(*next_##name)(PARAMETERS); \
    static void *hook_##name(PARAMETERS) \
    { \
        uint64_t before = hs_thread.countdown; \
        void *block = next_##name(ARGUMENTS); \
        if (block) \
            count_unless_nested(block, size, before); \
        return block; \
    }

ALLOCATIONS(DEFINE_ALLOCATION)
SHARED_ALLOCATIONS(DEFINE_ALLOCATION)

/* Finalizers may allocate during the call, so they get a gap of their own. */
static HS_NOINLINE void *counted_allocation(size_t size, void *(*next)(size_t))
{
    struct hs_thread due = hs_thread;
    hs_sampler_skip(0);
    take_awaited_slots();
    void *block = next(size);
    if (block) {
        hs_thread.countdown = due.countdown;
        hs_thread.interval = due.interval;
        hs_count_due(heap, block, size);
        wipe_stack();
    }
    return block;
}

#define DEFINE_COMMON_ALLOCATION(name) \
    static void *(*next_##name)(size_t); \
    static void *hook_##name(size_t size) \
    { \
        return hs_sampler_due(size) ? counted_allocation(size, next_##name) : next_##name(size); \
    }

DEFINE_COMMON_ALLOCATION(GC_malloc)
DEFINE_COMMON_ALLOCATION(GC_malloc_atomic)

#define DEFINE_RESIZE(name) \
    static void *(*next_##name)(PARAMETERS); \
    static void *hook_##name(PARAMETERS) \
    { \
        uint32_t sample = hs_address_may_matter((void *)first) ? hs_count_detach(heap, (void *)first) : 0; \
        uint64_t before = hs_thread.countdown; \
        void *block = next_##name(ARGUMENTS); \
        if (sample) \
            hs_count_settle(sample, block || second == 0); \
        if (block) \
            count_unless_nested(block, second, before); \
        return block; \
    }

DEFINE_RESIZE(GC_realloc)
DEFINE_RESIZE(GC_debug_realloc)
DEFINE_RESIZE(GC_debug_realloc_replacement)

#define DEFINE_FREE(name) \
    static void (*next_##name)(void *); \
    static void hook_##name(void *block) \
    { \
        hs_count_free(heap, block); \
        next_##name(block); \
    }

DEFINE_FREE(GC_free)
DEFINE_FREE(GC_debug_free)

static int (*next_GC_posix_memalign)(void **result, size_t alignment, size_t size);
static void *(*next_GC_malloc_many)(size_t size);
static void (*next_GC_generic_malloc_many)(size_t size, int kind, void **result);

static int hook_GC_posix_memalign(void **result, size_t alignment, size_t size)
{
    uint64_t before = hs_thread.countdown;
    int error = next_GC_posix_memalign(result, alignment, size);
    if (!error)
        count_unless_nested(*result, size, before);
    return error;
}

static void *count_list(void **list, size_t size)
{
    for (void **block = list; block; block = *block)
        count(block, size);
    return list;
}

static void *hook_GC_malloc_many(size_t size)
{
    return count_list(next_GC_malloc_many(size), size);
}

static void hook_GC_generic_malloc_many(size_t size, int kind, void **result)
{
    next_GC_generic_malloc_many(size, kind, result);
    count_list(*result, size);
}

/* Deaths and failures */

/* Aligned and debugging blocks start inside their object. */
static bool is_dead(uintptr_t address, void *unused)
{
    (void)unused;
    void *base = gc_base((void *)address);
    return !base || !gc_is_marked(base);
}

static void sweep(void)
{
    HS_VISIT;
    if (!hs_process_ready())
        return;
    hs_thread.busy++;
    hs_live_sweep(heap, is_dead, NULL);
    hs_thread.busy--;
}

/* Runs under libgc's lock, after objects with finalizers have been marked again. A host that took the slot while we
 * were detached may pass events on to us in turn. */
static void on_event(int event)
{
    static bool is_passing_on;
    if (event == EVENT_RECLAIM_END) {
        sweep();
        wipe_stack();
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
    hs_count_failure(heap, size);
    return HS_LOAD(host_on_failure)(size);
}

static void (*next_GC_set_on_collection_event)(event_function *);
static event_function *(*next_GC_get_on_collection_event)(void);
static void (*next_GC_set_oom_fn)(failure_function *);
static failure_function *(*next_GC_get_oom_fn)(void);
static void (*next_GC_exclude_static_roots)(uintptr_t start, uintptr_t end);

static void hook_GC_set_on_collection_event(event_function *function)
{
    take_awaited_slots();
    HS_STORE(host_on_event, function);
}

static event_function *hook_GC_get_on_collection_event(void)
{
    take_awaited_slots();
    return HS_LOAD(host_on_event);
}

static void hook_GC_set_oom_fn(failure_function *function)
{
    if (function != on_failure)
        HS_STORE(host_on_failure, function);
    next_GC_set_oom_fn(on_failure);
}

static bool is_libgc_code(uintptr_t address);

/* libgc itself gets the function in this way when it fails, and old hosts assign to the variable GC_oom_fn. */
static failure_function *hook_GC_get_oom_fn(void)
{
    failure_function *function = next_GC_get_oom_fn();
    return function != on_failure || is_libgc_code((uintptr_t)__builtin_return_address(0)) ? function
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

/* Finding libgc */

#define HOOK(name, ...) {#name, (void *)hook_##name, (void **)&next_##name},

static const struct hs_redirection hooks[] = {
    /* clang-format off */
    HOOK(GC_malloc) HOOK(GC_malloc_atomic) HOOK(GC_realloc) HOOK(GC_free) HOOK(GC_posix_memalign) HOOK(GC_malloc_many)
    HOOK(GC_set_on_collection_event) HOOK(GC_get_on_collection_event) HOOK(GC_set_oom_fn) HOOK(GC_get_oom_fn)
    HOOK(GC_exclude_static_roots) ALLOCATIONS(HOOK)
};

static const struct hs_redirection shared_hooks[] = {
    HOOK(GC_debug_realloc) HOOK(GC_debug_realloc_replacement) HOOK(GC_debug_free) HOOK(GC_generic_malloc_many)
    SHARED_ALLOCATIONS(HOOK)
    /* clang-format on */
};

static struct linked {
    struct hs_patch patches[HS_COUNT(hooks)];
    struct {
        uintptr_t start, size;
    } functions[MOST_LINKED_FUNCTIONS];
    size_t patch_count, function_count;
    bool has_malloc, has_events, is_too_large;
} * linked;

static const struct link_map *first_libgc; /* among the objects that the process started with */
static const struct link_map *last_object; /* that mapped memory */
static bool may_be_stripped, knows_mappers;

static bool is_libgc_code(uintptr_t address)
{
    for (size_t i = 0; linked && i < linked->function_count; i++)
        if (address - linked->functions[i].start < linked->functions[i].size)
            return true;
    return hs_is_late && first_libgc && first_libgc != hs_objects_next(NULL) &&
           hs_segment_at(hs_object_segments(first_libgc), PT_LOAD, address);
}

static void note_unseen(const char *reason)
{
    hs_ledger_note("The heap of libgc is unseen: ", reason, " The mmap view (--heap mmap) shows only its growth.");
}

static bool program_holds_text(const char *text)
{
    struct hs_segments segments = hs_object_segments(hs_objects_next(NULL));
    for (const Elf64_Phdr *segment = segments.headers; segment < segments.headers + segments.count; segment++)
        if (segment->p_type == PT_LOAD && segment->p_flags == PF_R &&
            memmem((const void *)(segments.bias + segment->p_vaddr), segment->p_filesz, text, strlen(text)))
            return true;
    return false;
}

/* A libgc that we could not hook shows itself when it maps its heap. */
static void notice_unseen(uintptr_t caller)
{
    struct dl_find_object found;
    if (!hs_find_running_code(caller, &found) || HS_LOAD(last_object) == found.dlfo_link_map)
        return;
    HS_STORE(last_object, found.dlfo_link_map);
    if (found.dlfo_link_map != hs_objects_next(NULL)) {
        if (found.dlfo_link_map != first_libgc && hs_object_definition(found.dlfo_link_map, "GC_malloc"))
            note_unseen("it was loaded with dlopen. Add it to LD_PRELOAD, after libheapsip.so.");
    } else if (HS_EXCHANGE(may_be_stripped, false) && program_holds_text("GC_INITIAL_HEAP_SIZE")) {
        note_unseen("it is linked into a program that has no symbol table. Run an unstripped copy.");
    }
}

static bool maps_the_heap(uintptr_t caller, size_t size)
{
    (void)size;
    notice_unseen(caller);
    return knows_mappers && is_libgc_code(caller);
}

static void take_slots(void)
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

static void want_slots(void)
{
    HS_STORE(awaits_slots, true);
    if (!hs_is_late)
        take_awaited_slots();
}

static void start_shared(const struct link_map *library)
{
    gc_base = hs_object_symbol(library, "GC_base");
    gc_is_marked = hs_object_symbol(library, "GC_is_marked");
    if (!gc_base || !gc_is_marked || hs_objects_defining("GC_set_on_collection_event", NULL) != library) {
        note_unseen("it is older than version 7.6.");
        return;
    }
    heap = hs_names_heap("gc");
    bool is_hooked = hs_redirect(library, hooks, HS_COUNT(hooks));
    /* A late copy patches the library, and so is as if libgc were linked in. */
    if ((hs_is_late || hs_redirect(library, shared_hooks, HS_COUNT(shared_hooks))) && is_hooked)
        hs_mmap_leave_out_object(library);
    else
        note_unseen("the system forbids hooking it.");
    want_slots();
}

static void visit_function(const char *name, uint8_t *code, size_t size)
{
    if (!hs_map_once((void **)&linked, sizeof *linked))
        return;
    if (linked->function_count == MOST_LINKED_FUNCTIONS) {
        linked->is_too_large = true;
        return;
    }
    linked->functions[linked->function_count].start = (uintptr_t)code;
    linked->functions[linked->function_count++].size = size;
    if (strcmp(name, "GC_base") == 0)
        gc_base = (void *)code;
    if (strcmp(name, "GC_is_marked") == 0)
        gc_is_marked = (void *)code;
    linked->has_malloc |= strcmp(name, "GC_malloc") == 0 || strcmp(name, "GC_malloc_atomic") == 0;
    linked->has_events |= strcmp(name, "GC_set_on_collection_event") == 0;
    /* Two names for one function get one patch. */
    for (size_t i = 0; i < linked->patch_count; i++)
        if (linked->patches[i].function == code)
            return;
    for (const struct hs_redirection *entry = hooks; entry < hooks + HS_COUNT(hooks); entry++)
        if (strcmp(name, entry->name) == 0 && linked->patch_count < HS_COUNT(hooks))
            linked->patches[linked->patch_count++] = (struct hs_patch){code, size, entry->hook, entry->original};
}

/* libgc walks the loaded objects, and needs the stack's end or a way to stop threads. Few other programs do both. */
static bool may_be_linked(void)
{
    return hs_program_imports("dl_iterate_phdr") &&
           (hs_program_imports("sigsuspend") || hs_program_imports("getcontext") ||
            hs_program_imports("__libc_stack_end"));
}

static void start_linked(void)
{
    bool has_table = hs_program_functions("GC_", visit_function);
    if (linked && linked->is_too_large) {
        note_unseen("the program has too many functions whose names start with GC_.");
        return;
    }
    if (!linked || !linked->has_malloc) {
        may_be_stripped = !has_table;
        return;
    }
    heap = hs_names_heap("gc");
    if (!gc_base || !gc_is_marked || !linked->has_events) {
        note_unseen("the program lacks the functions that tell which objects die. Link it to the shared libgc.");
    } else if (!hs_patch_all(linked->patches, linked->patch_count)) {
        note_unseen("its code in the program cannot be patched. Link it to the shared libgc.");
    } else {
        want_slots();
        /* Only exported functions are known without the table, and those that map the heap are not among them. */
        knows_mappers = has_table;
        if (!has_table)
            hs_mmap_leave_out_object(hs_objects_next(NULL));
    }
}

/* True in every host, since a libgc that is not found here may yet show itself. */
static bool start(void)
{
    first_libgc = hs_objects_defining("GC_malloc", NULL);
    if (first_libgc && first_libgc != hs_objects_next(NULL))
        start_shared(first_libgc);
    else if (first_libgc || may_be_linked())
        start_linked();
    return true;
}

static void stop(void)
{
    HS_STORE(awaits_slots, false);
    last_object = NULL;
    if (linked)
        linked->function_count = 0;
}

const struct hs_runtime hs_libgc = {.start = start, .backs_a_heap = maps_the_heap, .stop = stop};
