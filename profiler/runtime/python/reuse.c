#include "profiler/runtime/python/reuse.h"

#include "profiler/ledger/names.h"
#include "profiler/process/process.h"
#include "profiler/sample/sampler.h"

enum { MOST_LOOKS = 200, COLLECTOR_HEADER = 16, OBJECT_TYPE = 8, FLOAT_BYTES = 24 };

static uintptr_t dict_type, list_type, tuple_type, float_type;

/* Subinterpreters may each have a GIL, so this has a lock, and only the thread that made the block reads it. */
static struct {
    uint32_t is_locked;
    uint32_t looks;
    const struct hs_thread *owner;
    uint32_t sample;
    uintptr_t address, size;
    uintptr_t references; /* the address of its count; 0 before the first look, since a new block is blank */
} watch;

void hs_python_reuse_start(const struct link_map *object)
{
    dict_type = (uintptr_t)hs_script_variable(object, "PyDict_Type");
    list_type = (uintptr_t)hs_script_variable(object, "PyList_Type");
    tuple_type = (uintptr_t)hs_script_variable(object, "PyTuple_Type");
    float_type = (uintptr_t)hs_script_variable(object, "PyFloat_Type");
}

bool hs_python_reuse_begin(const struct hs_block *block)
{
    if (block->size < FLOAT_BYTES || HS_EXCHANGE(watch.is_locked, 1))
        return false;
    watch.looks = MOST_LOOKS;
    watch.owner = &hs_thread;
    watch.sample = hs_live_find(HS_HEAP_MALLOC, block->address);
    watch.address = block->address;
    watch.size = block->size;
    watch.references = 0;
    HS_STORE(watch.is_locked, 0);
    return true;
}

/* A dict's smallest table is no object, but has a count too, and then its 8 places: from 3.11 as two logarithms. */
static bool is_smallest_table(uintptr_t block, size_t size)
{
    enum { BYTES = 120, BYTES_BEFORE_3_11 = 168, PLACES = 8 };
    return (size == BYTES && HS_FIELD(uint16_t, block, PLACES) == 0x0303) ||
           (size == BYTES_BEFORE_3_11 && HS_POINTER(block, PLACES) == 8);
}

/* 0 for a block that no free list takes. */
static uintptr_t find_references(uintptr_t block, size_t size)
{
    if (size == FLOAT_BYTES)
        return HS_POINTER(block, OBJECT_TYPE) == float_type ? block : 0;
    uintptr_t type = size >= COLLECTOR_HEADER + FLOAT_BYTES ? HS_POINTER(block, COLLECTOR_HEADER + OBJECT_TYPE) : 0;
    if (type && (type == dict_type || type == list_type || type == tuple_type))
        return block + COLLECTOR_HEADER;
    return is_smallest_table(block, size) ? block : 0;
}

static HS_COLD void disown(uint32_t shown_heap)
{
    static struct hs_trace trace = {.depth = 1};
    uint32_t sample = hs_live_detach(HS_HEAP_MALLOC, watch.address);
    if (!sample)
        return;
    struct hs_block block = hs_live_block(sample);
    hs_live_end(sample);
    trace.heap = shown_heap;
    trace.frames[0] = hs_script_frame("[reused dicts, lists, tuples and floats]", "", 0);
    uint64_t hash = hs_mix(hs_mix(shown_heap, trace.frames[0]), trace.depth);
    if (!(block.stack = hs_stacks_find(hash)))
        block.stack = hs_stacks_add(hash, &trace);
    if ((sample = hs_live_add(&block)))
        hs_live_attach(sample);
}

static bool look(uint32_t shown_heap)
{
    if (!watch.sample || hs_live_find(HS_HEAP_MALLOC, watch.address) != watch.sample)
        return false;
    if (!watch.references && !(watch.references = find_references(watch.address, watch.size)))
        return false;
    uint64_t count = HS_FIELD(uint64_t, watch.references, 0);
    if (count != 0 && count <= UINT32_MAX) /* from 3.14, a dead one has a link there */
        return true;
    hs_thread.busy++;
    disown(shown_heap);
    hs_thread.busy--;
    return false;
}

bool hs_python_reuse_look(uint32_t shown_heap)
{
    if (hs_thread.busy || !hs_process_ready() || HS_EXCHANGE(watch.is_locked, 1))
        return false;
    bool goes_on = watch.looks > 0 && (watch.owner != &hs_thread || look(shown_heap));
    watch.looks = goes_on ? watch.looks - 1 : 0;
    HS_STORE(watch.is_locked, 0);
    return goes_on;
}
