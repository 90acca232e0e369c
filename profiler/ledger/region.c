#include "profiler/ledger/region.h"

#include <sys/mman.h>

#include "profiler/os/system.h"

enum { FIRST_MAPPING_BYTES = 128 * 1024, LARGEST_COMMIT_AHEAD = 32 * 1024, MOST_NAPS = 20 };

static long map_file(int descriptor, uint64_t offset, uintptr_t wish, uint64_t size)
{
    return HS_SYSTEM_CALL(mmap, wish, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, offset);
}

long hs_region_map(struct hs_region *region, struct hs_ledger_region *shared, int descriptor, uintptr_t wish)
{
    uint64_t size = HS_MIN(shared->capacity, FIRST_MAPPING_BYTES);
    long address = map_file(descriptor, shared->offset, wish, size);
    if (address < 0)
        return address;
    if ((uintptr_t)address != wish) { /* it has neighbours, so take all the room now */
        long whole = map_file(descriptor, shared->offset, 0, shared->capacity);
        if (whole >= 0) {
            hs_unmap((void *)address, size);
            address = whole;
            size = shared->capacity;
        }
    }
    *region =
        (struct hs_region){.base = (char *)address, .shared = shared, .mapped = size, .capacity = shared->capacity};
    return 0;
}

/* Doubles the mapping once half of it is needed, so that a thread which finds another at this rarely has to wait. */
static void extend_mapping(struct hs_region *region, uint64_t needed)
{
    for (unsigned naps = 0; HS_EXCHANGE(region->growing, 1); naps++) {
        if (needed <= HS_LOAD(region->mapped) || naps == MOST_NAPS)
            return;
        hs_nap(&region->growing, 1);
    }
    uint64_t size = HS_MIN(region->capacity, 2 * HS_MAX(needed, region->mapped));
    if (needed > region->mapped / 2 && HS_SYSTEM_CALL(mremap, region->base, region->mapped, size, 0) >= 0)
        HS_STORE(region->mapped, size);
    HS_STORE(region->growing, 0);
}

bool hs_region_commit(struct hs_region *region, uint64_t size)
{
    uint64_t committed = HS_LOAD(region->committed);
    if (size <= committed)
        return true;
    uint64_t goal = HS_ROUND_UP(size + HS_MIN(committed / 2, LARGEST_COMMIT_AHEAD), HS_PAGE_BYTES);
    uint64_t mapped = HS_LOAD(region->mapped);
    if (goal > mapped / 2 && mapped < region->capacity) {
        extend_mapping(region, goal);
        mapped = HS_LOAD(region->mapped);
    }
    goal = HS_MIN(goal, mapped);
    if (size > goal || !hs_commit_pages(region->base + committed, goal - committed))
        return false;
    hs_raise(&region->committed, goal);
    return true;
}

uint64_t hs_region_allocate(struct hs_region *region, uint64_t size)
{
    uint64_t offset = HS_LOAD(region->used);
    do {
        if (!hs_region_commit(region, offset + size))
            return HS_REGION_FULL;
    } while (!HS_REPLACE(region->used, offset, offset + size));
    hs_raise(&region->shared->used, offset + size);
    return offset;
}
