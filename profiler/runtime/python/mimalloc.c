#include "profiler/runtime/python/mimalloc.h"

#include "profiler/hooks/count.h"
#include "profiler/ledger/names.h"
#include "profiler/process/visit.h"
#include "profiler/runtime/python/reuse.h"

/* The free-threaded collector finds objects by walking mimalloc's pages, so a sample cannot be moved into a block of
 * malloc as under pymalloc, and `free` needs a hook. */
static struct hs_python_allocator next[3];
static void *(*unsampled_malloc[3])(void *context, size_t size);
static uintptr_t mapper; /* the function in which mimalloc calls mmap; 0 while unknown */
static bool is_sampled;

static void *watchful_malloc(void *context, size_t size)
{
    if (!hs_python_reuse_look())
        HS_STORE(unsampled_malloc[HS_PYTHON_OBJECT_DOMAIN], next[HS_PYTHON_OBJECT_DOMAIN].malloc);
    return next[HS_PYTHON_OBJECT_DOMAIN].malloc(context, size);
}

static HS_NOINLINE void *malloc_due(void *context, size_t size, int domain)
{
    HS_VISIT;
    struct hs_block block = {.heap = hs_python_heap.id, .size = size};
    bool is_sample = hs_script_decide(&block);
    void *object = next[domain].malloc(context, size);
    if (!object) {
        hs_count_failure(block.heap, size);
    } else if (is_sample) {
        block.address = (uintptr_t)object;
        hs_script_record(&block, block.heap);
        if (hs_python_reuse_begin(&block))
            HS_STORE(unsampled_malloc[HS_PYTHON_OBJECT_DOMAIN], watchful_malloc);
    }
    return object;
}

static HS_NOINLINE void counted_free(void *context, void *block, int domain)
{
    hs_count_drop(hs_python_heap.id, block);
    next[domain].free(context, block);
}

#define DEFINE_HOOKS(name, domain) \
    static void *name##_calloc(void *context, size_t count, size_t size) \
    { \
        return HS_COUNT_CALL(hs_python_heap.id, count * size, next[domain].calloc(context, count, size)); \
    } \
    static void *name##_realloc(void *context, void *block, size_t size) \
    { \
        return HS_COUNT_RESIZE(hs_python_heap.id, block, size, next[domain].realloc(context, block, size)); \
    } \
    static void name##_free(void *context, void *block) \
    { \
        if (hs_address_may_matter(block)) \
            counted_free(context, block, domain); \
        else \
            next[domain].free(context, block); \
    }

#define DEFINE_MALLOC(name, domain) \
    static void *name##_malloc(void *context, size_t size) \
    { \
        if (hs_sampler_due(size)) \
            return malloc_due(context, size, domain); \
        return unsampled_malloc[domain](context, size); \
    }

DEFINE_HOOKS(raw, HS_PYTHON_RAW_DOMAIN)
DEFINE_HOOKS(memory, HS_PYTHON_MEMORY_DOMAIN)
DEFINE_HOOKS(object, HS_PYTHON_OBJECT_DOMAIN)
DEFINE_MALLOC(memory, HS_PYTHON_MEMORY_DOMAIN)
DEFINE_MALLOC(object, HS_PYTHON_OBJECT_DOMAIN)

/* The raw domain is mimalloc's from 3.15. Before, it goes on to malloc, whose hook then counts the block. */
static void *raw_malloc(void *context, size_t size)
{
    return HS_COUNT_CALL(hs_python_heap.id, size, next[HS_PYTHON_RAW_DOMAIN].malloc(context, size));
}

static const struct hs_python_allocator hooks[] = {
    [HS_PYTHON_RAW_DOMAIN] = {NULL, raw_malloc, raw_calloc, raw_realloc, raw_free},
    [HS_PYTHON_MEMORY_DOMAIN] = {NULL, memory_malloc, memory_calloc, memory_realloc, memory_free},
    [HS_PYTHON_OBJECT_DOMAIN] = {NULL, object_malloc, object_calloc, object_realloc, object_free},
};

/* True also if it is wrapped already. */
static bool wrap(int domain)
{
    struct hs_python_allocator found;
    if (!hs_python_plain_allocator(domain, &found))
        return found.malloc == hooks[domain].malloc;
    next[domain] = found;
    unsampled_malloc[domain] = found.malloc;
    hs_python_heap.set_allocator(domain, &hooks[domain]);
    return true;
}

static void start_sampling(void)
{
    is_sampled = wrap(HS_PYTHON_OBJECT_DOMAIN) && wrap(HS_PYTHON_MEMORY_DOMAIN) && wrap(HS_PYTHON_RAW_DOMAIN);
    if (!is_sampled)
        hs_python_note_unseen("its mimalloc lies below a debugging allocator, as under PYTHONDEVMODE.");
}

void hs_python_mimalloc_start(bool is_free_threaded)
{
    mapper = 0;
    is_sampled = false;
    if (is_free_threaded)
        start_sampling();
}

void hs_python_mimalloc_stop(void)
{
    for (int domain = 0; domain < (int)HS_COUNT(hooks); domain++)
        hs_python_unwrap(domain, hooks[domain].malloc, &next[domain]);
}

/* mimalloc maps memory for its first block, before any script runs. Nothing else does so early, except through the
 * hook on arenas, which is busy. By then the interpreter has chosen its allocators, and may have dropped our hooks. */
bool hs_python_mimalloc_maps(const struct link_map *object, uintptr_t caller, bool is_initialized)
{
    if (!mapper && !is_initialized && !hs_thread.busy && hs_python_heap.id != HS_NO_HEAP) {
        mapper = hs_script_function_at(object, caller);
        start_sampling();
    }
    return is_sampled && mapper && hs_script_function_at(object, caller) == mapper;
}
