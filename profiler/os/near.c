#include "profiler/os/near.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include "profiler/os/libc.h"
#include "profiler/os/objects.h"
#include "profiler/os/system.h"

enum { NEAREST = 1 << 20 };

static void *map_at(uintptr_t wish, size_t size, int protection)
{
    long address = HS_SYSTEM_CALL(mmap, wish, size, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    return address > 0 ? (void *)address : NULL;
}

static void *map_exactly(uintptr_t wish, size_t size, int protection)
{
    void *memory = map_at(wish & -HS_PAGE_BYTES, size, protection);
    if ((uintptr_t)memory == (wish & -HS_PAGE_BYTES))
        return memory;
    hs_unmap(memory, size);
    return NULL;
}

/* The break grows above the program, and the first stack grows down towards the libraries. */
static uintptr_t ceiling_for(uintptr_t code)
{
    uintptr_t stack = (uintptr_t)hs_first_stack, room = HS_MIN(hs_soft_limit(RLIMIT_STACK), stack / 2) + 2 * NEAREST;
    return hs_segment_at(hs_object_segments(hs_objects_next(NULL)), PT_LOAD, code) ? code : stack - room;
}

/* A process that has run for long has filled the addresses below its libraries. Those above stay free. */
void *hs_map_near(uintptr_t code, size_t size, int protection)
{
    uintptr_t ceiling = ceiling_for(code);
    void *memory = NULL;
    for (uintptr_t distance = NEAREST; !memory && distance <= HS_DETOUR_REACH; distance *= 2) {
        if (distance < code)
            memory = map_exactly(code - distance, size, protection);
        if (!memory && code + distance + size < ceiling)
            memory = map_exactly(code + distance, size, protection);
    }
    /* A large program at a fixed address leaves room only at the very bottom. */
    return memory ?: map_at(code < HS_DETOUR_REACH ? NEAREST : 0, size, protection);
}
