/* The patches of a late copy of the library, which `heapsip attach` writes and takes back; see ledger/attach.h.
 *
 * A function is planned once and keeps its island for good, since a thread may be in there at any time. An `original`
 * must not be called before the hooks run: until then its island is blank. One thread plans at a time. */
#ifndef HS_OS_PLAN_H
#define HS_OS_PLAN_H

#include "profiler/arch/cpu.h"
#include "profiler/os/objects.h"
#include "profiler/os/patch.h"

enum { HS_MOST_PLANNED = 384 };

struct hs_planned {
    uint8_t *function;
    uintptr_t island;
    uint8_t before[HS_DETOUR_BYTES];
    struct hs_detour detour;
};

/* All or none. Of two names for one function, the first keeps its hook. */
bool hs_plan_all(const struct hs_patch *patches, size_t count);
/* The same for an exported function. `original` may be NULL. True also if the object has no such function. */
bool hs_plan_symbol(const struct link_map *object, const char *name, void *hook, void **original);

/* Code that does what the function did, which is the function itself unless it is planned. Any thread may call. */
void *hs_plan_original(void *function);

const struct hs_planned *hs_plan_list(size_t *count);

#endif
