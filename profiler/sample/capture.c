#include "profiler/sample/capture.h"

#include "profiler/os/system.h"
#include "profiler/sample/sampler.h"
#include "profiler/unwind/rules.h"
#include "profiler/unwind/walk.h"

enum { BUFFERS = 512, MOST_EXTENDERS = 4 };

/* A trace is too large for a fiber's stack or for every thread's storage, so threads borrow one for each sample.
 * The first is static, for when the host has used up its address space. */
static struct hs_trace first_buffer;
static void *buffers[BUFFERS] = {&first_buffer};
static bool borrowed[BUFFERS];

static hs_trace_extender *extenders[MOST_EXTENDERS];
static uint32_t extender_count;

void hs_capture_add_extender(hs_trace_extender *extender)
{
    uint32_t place = HS_ADD(extender_count, 1) - 1;
    if (place < MOST_EXTENDERS)
        HS_STORE(extenders[place], extender);
}

struct hs_trace *hs_capture_after_fork(void)
{
    memset(borrowed, 0, sizeof borrowed);
    return &first_buffer;
}

static uint64_t hash_trace(const struct hs_trace *trace)
{
    uint64_t hash =
        hs_mix(HS_LOAD(hs_rules_generation), (uint64_t)trace->label << 32 | trace->heap << 4 | trace->flags);
#pragma GCC unroll 8
    for (uint32_t i = 0; i < trace->depth; i++)
        hash = (hash + trace->frames[i]) * UINT64_C(0xd1342543de82ef95);
    return hs_mix(hash, trace->depth);
}

static uint32_t capture_in(struct hs_trace *trace, uint32_t heap)
{
    hs_walk(trace);
    trace->heap = heap;
    trace->label = hs_thread.label;
    hs_trace_extender *extend;
    for (unsigned i = 0; i < MOST_EXTENDERS && (extend = HS_LOAD(extenders[i])); i++)
        extend(trace);

    uint64_t hash = hash_trace(trace);
    uint32_t stack = hs_stacks_find(hash);
    if (stack)
        return stack;
    hs_walk_name_modules(trace);
    return hs_stacks_add(hash, trace);
}

uint32_t hs_capture(uint32_t heap)
{
    for (unsigned i = 0; i < BUFFERS; i++) {
        if (HS_LOAD(borrowed[i]) || HS_EXCHANGE(borrowed[i], true))
            continue;
        struct hs_trace *trace = hs_map_once(&buffers[i], sizeof *trace);
        uint32_t stack = trace ? capture_in(trace, heap) : heap;
        HS_STORE(borrowed[i], false);
        return stack;
    }
    return heap;
}
