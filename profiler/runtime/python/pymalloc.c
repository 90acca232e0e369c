#include "profiler/runtime/python/pymalloc.h"

#include "profiler/hooks/count.h"
#include "profiler/ledger/names.h"
#include "profiler/process/process.h"
#include "profiler/runtime/python/reuse.h"

enum { LARGEST_SMALL = 512, SMALLEST_ARENA = 256 << 10, CHARGED_BYTES = 8 << 20 };

/* CPython's public PyObjectArenaAllocator. */
struct arena_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void (*release)(void *context, void *arena, size_t size);
};

static struct hs_python_allocator small;
static void *(*unsampled_malloc)(void *context, size_t size);
static struct arena_allocator arenas;
static void (*get_arenas)(struct arena_allocator *), (*set_arenas)(const struct arena_allocator *);
/* Where another hook has wrapped ours, ours stays after a detach, and must not come to wrap that one. */
static const struct link_map *watched;

static struct {
    uint64_t arena_bytes;
    bool samples_objects;
} python;

static void *watchful_malloc(void *context, size_t size)
{
    if (!hs_python_reuse_look())
        HS_STORE(unsampled_malloc, small.malloc);
    return small.malloc(context, size);
}

/* Moves a sampled object out of its arena and into a block of malloc, as the interpreter does with one that outgrows
 * its arena. The interpreter will then call `free` on it, so other objects' deaths need no hook and cost nothing. */
static void *record(void *context, void *object, struct hs_block *block)
{
    hs_thread.busy++;
    void *moved = small.realloc(context, object, LARGEST_SMALL + 1);
    void *shrunk = moved ? small.realloc(context, moved, block->size) : NULL;
    hs_thread.busy--;
    if (!moved)
        return object;
    block->address = (uintptr_t)(shrunk ? shrunk : moved);
    hs_script_record(block, hs_python_heap.id);
    if (hs_python_reuse_begin(block))
        HS_STORE(unsampled_malloc, watchful_malloc);
    return (void *)block->address;
}

/* Other sizes go on to malloc, which counts them. Gaps have no memory, so counting them down here too is harmless. */
static bool is_sample(struct hs_block *block)
{
    if (block->size - 1 < LARGEST_SMALL)
        return hs_script_decide(block);
    hs_sampler_skip(0);
    return false;
}

static HS_NOINLINE void *malloc_due(void *context, size_t size)
{
    HS_VISIT;
    struct hs_block block = {.heap = HS_HEAP_MALLOC, .size = size};
    bool sampled = is_sample(&block);
    void *object = small.malloc(context, size);
    return sampled && object ? record(context, object, &block) : object;
}

static void *hook_malloc(void *context, size_t size)
{
    if (hs_sampler_due(size))
        return malloc_due(context, size);
    return unsampled_malloc(context, size);
}

static HS_NOINLINE void *calloc_due(void *context, size_t count, size_t size)
{
    HS_VISIT;
    struct hs_block block = {.heap = HS_HEAP_MALLOC, .size = count * size};
    bool sampled = is_sample(&block);
    void *object = small.calloc(context, count, size);
    return sampled && object ? record(context, object, &block) : object;
}

/* The interpreter has checked the product. */
static void *hook_calloc(void *context, size_t count, size_t size)
{
    if (hs_sampler_due(count * size))
        return calloc_due(context, count, size);
    return small.calloc(context, count, size);
}

/* A block of malloc stays one when it shrinks, and then the hook below has had its say. */
static HS_NOINLINE void *realloc_due(void *context, void *old, size_t size)
{
    HS_VISIT;
    struct hs_block block = {.heap = HS_HEAP_MALLOC, .size = size};
    bool sampled = is_sample(&block);
    uint64_t before = hs_thread.countdown;
    void *object = small.realloc(context, old, size);
    bool is_counted = hs_thread.countdown != before || (sampled && hs_live_find(HS_HEAP_MALLOC, (uintptr_t)object));
    return sampled && object && !is_counted ? record(context, object, &block) : object;
}

static void *hook_realloc(void *context, void *old, size_t size)
{
    if (hs_sampler_due(size))
        return realloc_due(context, old, size);
    return small.realloc(context, old, size);
}

static bool start_sampling(void)
{
    struct hs_python_allocator memory, objects;
    if (!hs_python_plain_allocator(HS_PYTHON_MEMORY_DOMAIN, &memory) ||
        !hs_python_plain_allocator(HS_PYTHON_OBJECT_DOMAIN, &objects) || memcmp(&memory, &objects, sizeof objects) != 0)
        return false;
    small = objects;
    unsampled_malloc = objects.malloc;
    const struct hs_python_allocator hooks = {NULL, hook_malloc, hook_calloc, hook_realloc, objects.free};
    hs_python_heap.set_allocator(HS_PYTHON_MEMORY_DOMAIN, &hooks);
    hs_python_heap.set_allocator(HS_PYTHON_OBJECT_DOMAIN, &hooks);
    return true;
}

static void count_arena(void *arena, size_t size)
{
    uint64_t total = HS_ADD(python.arena_bytes, size);
    bool wants_objects =
        total > CHARGED_BYTES || hs_ledger.header->settings.small_objects == HS_SMALL_OBJECTS_ALL || hs_is_late;
    if (wants_objects)
        python.samples_objects |= start_sampling();
    if (python.samples_objects)
        return;
    if (wants_objects)
        hs_ledger_note("Python's allocator is wrapped, as under PYTHONDEVMODE or tracemalloc. So its small objects ",
                       "are charged by the arena, to the function that needed the next one.", "");
    struct hs_block block = {.heap = hs_python_heap.id, .address = (uintptr_t)arena, .size = size, .weight = size};
    hs_script_record(&block, hs_python_heap.id);
}

/* What is smaller than an arena is a piece of a thread's frame stack. */
static void *hook_allocate_arena(void *context, size_t size)
{
    HS_VISIT;
    hs_thread.busy++; /* keeps it out of the direct mappings */
    void *arena = arenas.allocate(context, size);
    hs_thread.busy--;
    if (!arena || size < SMALLEST_ARENA)
        hs_count_block(hs_python_heap.id, arena, size);
    else if (!hs_thread.busy && hs_process_ready())
        count_arena(arena, size);
    return arena;
}

static void hook_release_arena(void *context, void *arena, size_t size)
{
    hs_count_free(hs_python_heap.id, arena);
    if (size >= SMALLEST_ARENA)
        HS_SUBTRACT(python.arena_bytes, HS_MIN(size, HS_LOAD(python.arena_bytes)));
    arenas.release(context, arena, size);
}

void hs_python_watch_arenas(const struct link_map *object)
{
    get_arenas = hs_object_symbol(object, "PyObject_GetArenaAllocator");
    set_arenas = hs_object_symbol(object, "PyObject_SetArenaAllocator");
    python = (__typeof__(python)){0};
    if (!get_arenas || !set_arenas) {
        hs_python_note_unseen("this build does not let its arenas be hooked.");
        return;
    }
    if (object == watched)
        return;
    get_arenas(&arenas);
    set_arenas(&(struct arena_allocator){arenas.context, hook_allocate_arena, hook_release_arena});
}

void hs_python_leave_arenas(const struct link_map *object)
{
    struct arena_allocator present;
    if (!get_arenas || !set_arenas)
        return;
    hs_python_unwrap(HS_PYTHON_MEMORY_DOMAIN, hook_malloc, &small);
    hs_python_unwrap(HS_PYTHON_OBJECT_DOMAIN, hook_malloc, &small);
    get_arenas(&present);
    watched = present.allocate == hook_allocate_arena ? NULL : object;
    if (!watched)
        set_arenas(&arenas);
}
