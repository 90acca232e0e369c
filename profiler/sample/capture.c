#include "profiler/sample/capture.h"

#include "profiler/ledger/roster.h"
#include "profiler/os/system.h"
#include "profiler/sample/sampler.h"
#include "profiler/unwind/rules.h"
#include "profiler/unwind/walk.h"

enum { BUFFERS = 512 };

/* A trace is too large for a fiber's stack or for every thread's storage, so threads borrow one for each sample.
 * The first is static, for when the host has used up its address space. */
static HS_LARGE struct hs_trace first_buffer;
static HS_LARGE void *buffers[BUFFERS];
static bool borrowed[BUFFERS];

static struct hs_roster extenders;

void hs_capture_add_extender(hs_trace_extender *extender)
{
    hs_roster_add(&extenders, extender, "runtimes");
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
    HS_FOR_EACH_IN(extenders, extend)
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
        struct hs_trace *trace = i == 0 ? &first_buffer : hs_map_once(&buffers[i], sizeof *trace);
        uint32_t stack = trace ? capture_in(trace, heap) : heap;
        HS_STORE(borrowed[i], false);
        return stack;
    }
    return heap;
}
