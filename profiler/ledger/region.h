/* A part of the ledger file, mapped so that it can grow after the descriptor is closed.
 *
 * Mapping its whole capacity would count against the host's RLIMIT_AS and mlockall. So a region starts small, far from
 * the host's mappings, and grows in place with mremap. Its address never changes, and readers need no lock. */
#ifndef HS_LEDGER_REGION_H
#define HS_LEDGER_REGION_H

#include "profiler/arch/compiler.h"
#include "profiler/ledger/layout.h"

#define HS_REGION_FULL UINT64_MAX

struct hs_region {
    char *base;
    struct hs_ledger_region *shared;
    /* Private, so that a fork child knows them as they were at the fork. used <= committed <= mapped <= capacity. */
    uint64_t used, committed, mapped, capacity;
    uint32_t growing;
};

/* `wish` is an address with room for the capacity. Returns 0, or an error number negated. */
long hs_region_map(struct hs_region *region, struct hs_ledger_region *shared, int descriptor, uintptr_t wish);

/* Makes the first `size` bytes safe to touch. May wait a few milliseconds for another thread. */
bool hs_region_commit(struct hs_region *region, uint64_t size);
/* The offset of `size` zeroed bytes, or HS_REGION_FULL. */
uint64_t hs_region_allocate(struct hs_region *region, uint64_t size);

#endif
