#include "profiler/runtime/python/reuse.h"

#include "profiler/ledger/names.h"
#include "profiler/process/process.h"
#include "profiler/sample/sampler.h"

enum { MOST_LOOKS = 200, COLLECTOR_HEADER = 16, FLOAT_BYTES = 24, LARGEST_REUSED = 512 };

static uintptr_t dict_type, list_type, tuple_type, float_type, integer_type;
static size_t longer_header; /* a free-threaded build has that, and no header for the collector */
static HS_LARGE struct hs_trace nobody;

/* Threads may not share a GIL, so this has a lock, and only the thread that made the block reads it. */
static struct {
    uint32_t is_locked;
    uint32_t looks;
    const struct hs_thread *owner;
    uint32_t heap, sample;
    uintptr_t address, size;
    uintptr_t object; /* 0 before the first look, since a new block is blank */
    bool is_table;
} watch;

void hs_python_reuse_start(const struct link_map *object, const struct hs_python_layout *layout, uint32_t shown_heap)
{
    longer_header = layout->header;
    nobody.heap = shown_heap;
    nobody.depth = 1;
    watch.looks = 0;
    dict_type = (uintptr_t)hs_script_variable(object, "PyDict_Type");
    list_type = (uintptr_t)hs_script_variable(object, "PyList_Type");
    tuple_type = (uintptr_t)hs_script_variable(object, "PyTuple_Type");
    float_type = (uintptr_t)hs_script_variable(object, "PyFloat_Type");
    integer_type = (uintptr_t)hs_script_variable(object, "PyLong_Type");
}

bool hs_python_reuse_begin(const struct hs_block *block)
{
    if (block->size < FLOAT_BYTES || block->size > LARGEST_REUSED || HS_EXCHANGE(watch.is_locked, 1))
        return false;
    watch.looks = MOST_LOOKS;
    watch.owner = &hs_thread;
    watch.heap = block->heap;
    watch.sample = hs_live_find(block->heap, block->address);
    watch.address = block->address;
    watch.size = block->size;
    watch.object = 0;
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

/* The type of an object that starts at that offset in the block; 0 if there is no room for one. */
static uintptr_t type_at(size_t offset)
{
    bool has_room = offset + longer_header + FLOAT_BYTES <= watch.size;
    return has_room ? HS_POINTER(watch.address, offset + longer_header + HS_PYTHON_OBJECT_TYPE) : 0;
}

/* False for a block that no free list takes. Integers have one from 3.14. */
static bool find_object(void)
{
    size_t offset = longer_header ? 0 : COLLECTOR_HEADER;
    uintptr_t number = type_at(0), container = type_at(offset);
    bool is_number = number && (number == float_type || number == integer_type);
    bool is_container = container && (container == dict_type || container == list_type || container == tuple_type);
    watch.is_table = !is_number && !is_container;
    watch.object = watch.address + (is_container && !is_number ? offset : 0);
    return !watch.is_table || is_smallest_table(watch.address, watch.size);
}

/* A free-threaded object has two counts: its owner's, and the other threads' with two flags below it. */
static bool is_alive(void)
{
    enum { OWN_COUNT = 12, SHARED_COUNT = 16, SHARED_FLAG_BITS = 2 };
    if (longer_header && !watch.is_table)
        return HS_FIELD(uint32_t, watch.object, OWN_COUNT) ||
               HS_POINTER(watch.object, SHARED_COUNT) >> SHARED_FLAG_BITS;
    uint64_t count = HS_FIELD(uint64_t, watch.object, 0);
    return count != 0 && count <= UINT32_MAX; /* from 3.14, a dead one has a link there */
}

static HS_COLD void disown(void)
{
    uint32_t sample = hs_live_detach(watch.heap, watch.address);
    if (!sample)
        return;
    struct hs_block block = hs_live_block(sample);
    hs_live_end(sample);
    nobody.frames[0] = hs_script_frame("[reused dicts, lists, tuples and floats]", "", 0);
    uint64_t hash = hs_mix(hs_mix(nobody.heap, nobody.frames[0]), nobody.depth);
    if (!(block.stack = hs_stacks_find(hash)))
        block.stack = hs_stacks_add(hash, &nobody);
    if ((sample = hs_live_add(&block)))
        hs_live_attach(sample);
}

static bool look(void)
{
    if (!watch.sample || hs_live_find(watch.heap, watch.address) != watch.sample)
        return false;
    if (!watch.object && !find_object())
        return false;
    if (is_alive())
        return true;
    hs_thread.busy++;
    disown();
    hs_thread.busy--;
    return false;
}

bool hs_python_reuse_look(void)
{
    HS_VISIT;
    if (hs_thread.busy || !hs_process_ready() || HS_EXCHANGE(watch.is_locked, 1))
        return false;
    bool goes_on = watch.looks > 0 && (watch.owner != &hs_thread || look());
    watch.looks = goes_on ? watch.looks - 1 : 0;
    HS_STORE(watch.is_locked, 0);
    return goes_on;
}
