/* Linked into a copy of the library: compares every walk with libunwind's, and prints the tally at exit. */
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

#include "profiler/arch/cpu.h"
#include "profiler/process/process.h"
#include "profiler/sample/capture.h"

enum { OWN_FRAMES = 16 };

static int (*reference_walk)(void **frames, int capacity);
static unsigned long same, different;

static bool is_own(void *address)
{
    struct dl_find_object own, other;
    return _dl_find_object(&same, &own) == 0 && _dl_find_object(address, &other) == 0 &&
           own.dlfo_link_map == other.dlfo_link_map;
}

/* On arm64, libunwind gives the last byte of most calls, and not the instruction after it. */
static bool is_same_frame(uint64_t ours, uintptr_t theirs)
{
    return ours == theirs || (HS_HAS_LINK_REGISTER && ours == theirs + 1);
}

static void compare(struct hs_trace *trace)
{
    void *frames[HS_MAX_DEPTH + OWN_FRAMES];
    uint32_t matched = 0;
    bool equal = trace->flags != HS_STACK_BROKEN;
    for (int i = 0, count = reference_walk(frames, HS_COUNT(frames)); i < count && matched < HS_MAX_DEPTH; i++)
        if (!is_own(frames[i]))
            equal = equal && matched < trace->depth && is_same_frame(trace->frames[matched++], (uintptr_t)frames[i]);
    HS_ADD(*(equal && matched == trace->depth ? &same : &different), 1);
}

static void construct(void)
{
    reference_walk = dlsym(dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL), "unw_backtrace");
    if (!reference_walk)
        abort();
    hs_capture_add_extender(compare);
}

__attribute__((destructor)) static void report(void)
{
    FILE *tally = fopen(getenv("WALK_TALLY"), "a");
    fprintf(tally, "%lu %lu\n", same, different);
    fclose(tally);
}

static const struct hs_part oracle = {.construct = construct};
HS_REGISTER_PART(oracle);
