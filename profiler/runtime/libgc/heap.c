#include "profiler/runtime/libgc/heap.h"

#include <string.h>

struct hs_libgc_heap hs_libgc_heap;

HS_NOINLINE void hs_libgc_wipe_stack(void)
{
    char dead[768];
    memset(dead, 0, sizeof dead);
    __asm__ volatile("" : : "r"(dead) : "memory");
}
