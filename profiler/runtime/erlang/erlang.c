/* Erlang's VM: the heaps "binary", "process", "ets" and, for its other allocators, "erlang".
 *
 * Every block goes through the exported table erts_allctrs, whose functions we swap when the VM starts its first
 * thread: by then the table is filled, and nothing else runs. Stacks need nothing from here, since with +JPperf the JIT
 * keeps frame pointers, except where a heap is collected on a scheduler that is not running its process's code. */
#include <pthread.h>
#include <string.h>

#include "profiler/hooks/count.h"
#include "profiler/ledger/names.h"
#include "profiler/os/patch.h"
#include "profiler/os/redirect.h"
#include "profiler/os/system.h"
#include "profiler/process/process.h"
#include "profiler/runtime/runtime.h"
#include "profiler/sample/live.h"

struct allocator {
    void *(*allocate)(uint32_t type, void *extra, size_t size);
    void *(*resize)(uint32_t type, void *extra, void *block, size_t size);
    void (*free)(uint32_t type, void *extra, void *block);
    void *extra;
};

// clang-format off
#define PLACES(EACH) \
    EACH(0) EACH(1) EACH(2) EACH(3) EACH(4) EACH(5) EACH(6) EACH(7) \
    EACH(8) EACH(9) EACH(10) EACH(11) EACH(12) EACH(13) EACH(14) EACH(15)
// clang-format on

enum { MOST_ALLOCATORS = 16, PROCESS_WORDS_SEARCHED = 48 };

static struct allocator *table, next[MOST_ALLOCATORS];
static const char *const *names;
static size_t allocator_count;
static uint32_t heaps[MOST_ALLOCATORS], process_heap;
static __thread const uintptr_t *dirty_process; /* the one that this dirty scheduler works for */
static const void *(*function_at)(uintptr_t code);

/* A process's stack lies in its heap, and is unreadable once that has moved. So the sample is taken first, under the
 * old address, and then follows the block. The VM ends if this call fails. */
static HS_NOINLINE void *resize_process_heap(size_t place, uint32_t type, void *extra, void *block, size_t size)
{
    hs_count_free(process_heap, block);
    hs_count_block(process_heap, block, size);
    uint32_t sample = hs_address_may_matter(block) ? hs_count_detach(process_heap, block) : 0;
    hs_thread.busy++;
    void *moved = next[place].resize(type, extra, block, size);
    if (sample) {
        struct hs_block record = hs_live_block(sample);
        record.address = (uintptr_t)moved;
        hs_stacks_pin(record.stack);
        hs_live_end(sample);
        if ((sample = hs_live_add(&record)))
            hs_live_attach(sample);
    }
    hs_thread.busy--;
    return moved;
}

static HS_NOINLINE void counted_free(uint32_t type, void *extra, void *block, size_t place)
{
    hs_count_drop(heaps[place], block);
    next[place].free(type, extra, block);
}

#define DEFINE_HOOKS(place) \
    static void *allocate_##place(uint32_t type, void *extra, size_t size) \
    { \
        return HS_COUNT_CALL(heaps[place], size, next[place].allocate(type, extra, size)); \
    } \
    static void *resize_##place(uint32_t type, void *extra, void *block, size_t size) \
    { \
        if (heaps[place] == process_heap && block) \
            return resize_process_heap(place, type, extra, block, size); \
        return HS_COUNT_RESIZE(heaps[place], block, size, next[place].resize(type, extra, block, size)); \
    } \
    static void free_##place(uint32_t type, void *extra, void *block) \
    { \
        if (hs_address_may_matter(block)) \
            counted_free(type, extra, block, place); \
        else \
            next[place].free(type, extra, block); \
    }

PLACES(DEFINE_HOOKS)

#define HOOKS(place) {allocate_##place, resize_##place, free_##place, NULL},

static const struct allocator hooks[MOST_ALLOCATORS] = {PLACES(HOOKS)};

/* NULL for what goes on to malloc, and for what never outlives a call. */
static const char *heap_name(const char *allocator)
{
    static const char *const known[][2] = {{"binary_alloc", "binary"},
                                           {"eheap_alloc", "process"},
                                           {"ets_alloc", "ets"},
                                           {"sys_alloc", NULL},
                                           {"temp_alloc", NULL}};
    for (size_t i = 0; i < HS_COUNT(known); i++)
        if (strcmp(allocator, known[i][0]) == 0)
            return known[i][1];
    return "erlang";
}

static bool is_vm_code(const void *address)
{
    return hs_segment_at(hs_object_segments(hs_objects_next(NULL)), PT_LOAD, (uintptr_t)address);
}

static bool is_filled(size_t place)
{
    return is_vm_code(names[place]) && is_vm_code(table[place].allocate) && is_vm_code(table[place].resize) &&
           is_vm_code(table[place].free);
}

static void note_unknown(void)
{
    hs_ledger_note("This Erlang's allocators are unknown to heapsip, so its heaps are unseen. ",
                   "ERL_FLAGS='+Mea min' sends them through malloc, but disables erlang:memory().", "");
}

static void wrap_allocators(void)
{
    bool is_wrapped = false;
    for (size_t place = 0; place < allocator_count; place++) {
        const char *name = is_filled(place) ? heap_name(names[place]) : NULL;
        if (!name || (heaps[place] = hs_names_heap(name)) == HS_NO_HEAP)
            continue;
        next[place] = table[place];
        HS_STORE(table[place].free, hooks[place].free);
        HS_STORE(table[place].resize, hooks[place].resize);
        HS_STORE(table[place].allocate, hooks[place].allocate);
        is_wrapped = true;
    }
    if (!is_wrapped)
        note_unknown();
}

static __typeof__(pthread_create) *next_pthread_create;

static int hook_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*run)(void *),
                               void *argument)
{
    static bool has_tried;
    if (is_vm_code(__builtin_return_address(0)) && !HS_EXCHANGE(has_tried, true) && hs_process_ready())
        wrap_allocators();
    return next_pthread_create(thread, attributes, run, argument);
}

/* The layout of a process is private. Its stack is known by three words in a row: the heap's top, the stack's top and
 * the frame pointer, which lie in that order in one block. */
static uintptr_t saved_frame_pointer(const uintptr_t *process)
{
    for (const uintptr_t *word = process; word + 2 < process + PROCESS_WORDS_SEARCHED; word++)
        if (word[0] && word[0] <= word[1] && word[1] <= word[2] && word[2] - word[1] < HS_PAGE_BYTES &&
            (word[0] | word[1] | word[2]) % sizeof *word == 0)
            return word[2];
    return 0;
}

/* The first word of a process that points into Erlang code is where it will go on. */
static uint32_t read_process_stack(const uintptr_t *process, uint64_t *frames, uint32_t room)
{
    uint32_t depth = 0;
    for (size_t i = 0; i < PROCESS_WORDS_SEARCHED && depth == 0 && room > 0; i++)
        if (function_at(process[i]))
            frames[depth++] = process[i] + 1;
    uintptr_t readable = 0, frame = saved_frame_pointer(process);
    while (frame && depth < room && frame % sizeof frame == 0) {
        const uintptr_t *words = (const uintptr_t *)frame;
        for (uintptr_t page = HS_MAX(readable, frame & -HS_PAGE_BYTES); page < (uintptr_t)(words + 2);
             page += HS_PAGE_BYTES) {
            if (!hs_page_is_readable(page))
                return depth;
            readable = page + HS_PAGE_BYTES;
        }
        if (!function_at(words[1]))
            break;
        frames[depth++] = words[1];
        frame = words[0] > frame ? words[0] : 0;
    }
    return depth;
}

/* A large heap, which is the kind that leaks, is collected on a dirty scheduler. This hangs the collector's frames
 * below the stack of the process that it works for. */
static void add_process_stack(struct hs_trace *trace)
{
    const uintptr_t *process = trace->heap == process_heap ? dirty_process : NULL;
    uint32_t added =
        process ? read_process_stack(process, trace->frames + trace->depth, HS_MAX_DEPTH - trace->depth) : 0;
    if (added == 0)
        return;
    uint32_t kept = 0;
    while (kept < HS_MIN(trace->depth, 4) && is_vm_code((const void *)trace->frames[kept]))
        kept++;
    memmove(trace->frames + kept, trace->frames + trace->depth, added * sizeof *trace->frames);
    trace->depth = kept + added;
    trace->flags = 0;
}

static void (*next_dirty_task)(const uintptr_t *process);

static void hook_dirty_task(const uintptr_t *process)
{
    dirty_process = process;
    next_dirty_task(process);
    dirty_process = NULL;
}

static void follow_dirty_tasks(const struct link_map *vm)
{
    const Elf64_Sym *symbol = hs_object_definition(vm, "erts_execute_dirty_system_task");
    function_at = hs_object_symbol(vm, "erts_find_function_from_pc");
    if (!symbol || !function_at)
        return;
    struct hs_patch patch = {(uint8_t *)(vm->l_addr + symbol->st_value), symbol->st_size, (void *)hook_dirty_task,
                             (void **)&next_dirty_task};
    hs_patch_all(&patch, 1);
}

static bool start(void)
{
    const struct link_map *vm = hs_objects_next(NULL);
    const Elf64_Sym *table_symbol = hs_object_definition(vm, "erts_allctrs");
    if (!table_symbol)
        return false;
    const Elf64_Sym *names_symbol = hs_object_definition(vm, "erts_alc_a2ad");
    const struct link_map *threads = hs_objects_defining("pthread_create", NULL);
    const struct hs_redirection trigger = {"pthread_create", (void *)hook_pthread_create,
                                           (void **)&next_pthread_create};
    allocator_count = table_symbol->st_size / sizeof *table;
    table = hs_object_symbol(vm, "erts_allctrs");
    names = hs_object_symbol(vm, "erts_alc_a2ad");
    /* The names end in a NULL. */
    if (!names_symbol || table_symbol->st_size % sizeof *table || allocator_count > MOST_ALLOCATORS ||
        names_symbol->st_size != (allocator_count + 1) * sizeof *names || !hs_redirect(threads, &trigger, 1)) {
        note_unknown();
        return false;
    }
    hs_mmap_leave_out_object(vm);
    process_heap = hs_names_heap("process");
    follow_dirty_tasks(vm);
    return true;
}

const struct hs_runtime hs_erlang = {.start = start, .extend = add_process_stack};
