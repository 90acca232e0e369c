#include "profiler/os/patch.h"

#include <stddef.h>
#include <string.h>
#include <sys/mman.h>

#include "profiler/os/near.h"
#include "profiler/os/objects.h"
#include "profiler/os/plan.h"
#include "profiler/os/system.h"

union island {
    struct hs_detour detour;
    max_align_t alignment;
};

static void write_code(uint8_t *place, const uint8_t *bytes, size_t size)
{
    __builtin___clear_cache((char *)place, mempcpy(place, bytes, size));
}

bool hs_patch_all(const struct hs_patch *patches, size_t count)
{
    if (hs_is_late)
        return hs_plan_all(patches, count);
    uintptr_t low = UINTPTR_MAX, high = 0;
    for (size_t i = 0; i < count; i++) {
        low = HS_MIN(low, (uintptr_t)patches[i].function & -HS_PAGE_BYTES);
        high = HS_MAX(high, (uintptr_t)patches[i].function + HS_DETOUR_BYTES);
    }
    /* Each detour starts with its island, and is built in place. */
    size_t size = count * sizeof(union island);
    union island *islands = count ? hs_map_near(low, size, PROT_READ | PROT_WRITE) : NULL;
    if (!islands)
        return false;
    bool is_ready = true;
    for (size_t i = 0; i < count && is_ready; i++)
        is_ready = hs_detour_build(&islands[i].detour, (uintptr_t)&islands[i], patches[i].function, patches[i].size,
                                   patches[i].hook);
    __builtin___clear_cache((char *)islands, (char *)islands + size);
    if (!is_ready || HS_SYSTEM_CALL(mprotect, islands, size, PROT_READ | PROT_EXEC) != 0 ||
        HS_SYSTEM_CALL(mprotect, low, high - low, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) {
        hs_unmap(islands, size);
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        struct hs_detour *detour = &islands[i].detour;
        *patches[i].original = detour->island + detour->moved[0];
        write_code(patches[i].function, detour->jump, detour->jump_size);
    }
    HS_SYSTEM_CALL(mprotect, low, high - low, hs_program_code_protection());
    return true;
}
