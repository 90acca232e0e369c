#include "profiler/runtime/python/objects.h"

#include "profiler/hooks/count.h"
#include "profiler/ledger/names.h"
#include "profiler/process/process.h"
#include "profiler/runtime/python/reuse.h"

enum { MEMORY_DOMAIN = 1, OBJECT_DOMAIN = 2 };
enum { LARGEST_SMALL = 512, SMALLEST_ARENA = 256 << 10, CHARGED_BYTES = 8 << 20 };

/* These two are CPython's public PyMemAllocatorEx and PyObjectArenaAllocator. The hooks keep the original context,
 * so a thread that sees half of a change still makes a valid call. */
struct allocator {
    void *context;
    void *(*malloc)(void *context, size_t size);
    void *(*calloc)(void *context, size_t count, size_t size);
    void *(*realloc)(void *context, void *block, size_t size);
    void (*free)(void *context, void *block);
};

struct arena_allocator {
    void *context;
    void *(*allocate)(void *context, size_t size);
    void (*release)(void *context, void *arena, size_t size);
};

static struct allocator small;
static void *(*unsampled_malloc)(void *context, size_t size);
static struct arena_allocator arenas;

static struct {
    void (*get_allocator)(int domain, struct allocator *allocator);
    void (*set_allocator)(int domain, const struct allocator *allocator);
    struct hs_range code;
    uint32_t heap;
    uint64_t arena_bytes;
    bool samples_objects;
} python;

static void *watchful_malloc(void *context, size_t size)
{
    if (!hs_python_reuse_look(python.heap))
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
    hs_script_record(block, python.heap);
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

/* Only the plain allocator is wrapped. One with a context, as for debugging or tracemalloc, may move or wrap blocks. */
static bool start_sampling(void)
{
    struct allocator memory, objects;
    python.get_allocator(MEMORY_DOMAIN, &memory);
    python.get_allocator(OBJECT_DOMAIN, &objects);
    if (objects.context || memcmp(&memory, &objects, sizeof objects) != 0 ||
        !hs_range_holds(python.code, (uintptr_t)objects.malloc))
        return false;
    small = objects;
    unsampled_malloc = objects.malloc;
    const struct allocator hooks = {NULL, hook_malloc, hook_calloc, hook_realloc, objects.free};
    python.set_allocator(MEMORY_DOMAIN, &hooks);
    python.set_allocator(OBJECT_DOMAIN, &hooks);
    return true;
}

static void count_arena(void *arena, size_t size)
{
    uint64_t total = HS_ADD(python.arena_bytes, size);
    if (total > CHARGED_BYTES || hs_ledger.header->settings.small_objects)
        python.samples_objects |= start_sampling();
    if (python.samples_objects)
        return;
    struct hs_block block = {.heap = python.heap, .address = (uintptr_t)arena, .size = size, .weight = size};
    hs_script_record(&block, python.heap);
}

/* What is smaller than an arena is a piece of a thread's frame stack. */
static void *hook_allocate_arena(void *context, size_t size)
{
    hs_thread.busy++; /* keeps it out of the direct mappings */
    void *arena = arenas.allocate(context, size);
    hs_thread.busy--;
    if (!arena || size < SMALLEST_ARENA)
        hs_count_block(python.heap, arena, size);
    else if (!hs_thread.busy && hs_process_ready())
        count_arena(arena, size);
    return arena;
}

static void hook_release_arena(void *context, void *arena, size_t size)
{
    hs_count_free(python.heap, arena);
    if (size >= SMALLEST_ARENA)
        HS_SUBTRACT(python.arena_bytes, HS_MIN(size, HS_LOAD(python.arena_bytes)));
    arenas.release(context, arena, size);
}

void hs_python_watch_objects(const struct link_map *object, struct hs_range code)
{
    void (*get_arenas)(struct arena_allocator *) = hs_object_symbol(object, "PyObject_GetArenaAllocator");
    void (*set_arenas)(const struct arena_allocator *) = hs_object_symbol(object, "PyObject_SetArenaAllocator");
    python = (__typeof__(python)){.get_allocator = hs_object_symbol(object, "PyMem_GetAllocator"),
                                  .set_allocator = hs_object_symbol(object, "PyMem_SetAllocator"),
                                  .code = code,
                                  .heap = hs_names_heap("python")};
    if (!get_arenas || !set_arenas || !python.get_allocator || !python.set_allocator || python.heap == HS_NO_HEAP)
        return;
    hs_python_reuse_start(object);
    get_arenas(&arenas);
    set_arenas(&(struct arena_allocator){arenas.context, hook_allocate_arena, hook_release_arena});
}
