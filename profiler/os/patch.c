#include "profiler/os/patch.h"

#include <sys/mman.h>

#include "profiler/os/system.h"

static uint8_t *map_at(uintptr_t wish, size_t size)
{
    long address = HS_SYSTEM_CALL(mmap, wish, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    return address > 0 ? (uint8_t *)address : NULL;
}

/* Looks below the code, since the program's break grows above it. */
static uint8_t *map_near(uintptr_t code, size_t size)
{
    enum { NEAREST = 1 << 20 };
    for (uintptr_t distance = NEAREST; distance < code && distance <= HS_DETOUR_REACH; distance *= 2) {
        uintptr_t wish = (code - distance) & -HS_PAGE_BYTES;
        uint8_t *memory = map_at(wish, size);
        if ((uintptr_t)memory == wish)
            return memory;
        hs_unmap(memory, size);
    }
    /* A large program at a fixed address leaves room only at the very bottom. */
    return map_at(NEAREST, size);
}

bool hs_patch_all(const struct hs_patch *patches, size_t count)
{
    uintptr_t low = UINTPTR_MAX, high = 0;
    for (size_t i = 0; i < count; i++) {
        low = HS_MIN(low, (uintptr_t)patches[i].function & -HS_PAGE_BYTES);
        high = HS_MAX(high, (uintptr_t)patches[i].function + HS_DETOUR_BYTES);
    }
    /* The islands are followed by the address of each one's copy of its function. */
    size_t size = count * (HS_ISLAND_BYTES + sizeof(void *));
    uint8_t *islands = count ? map_near(low, size) : NULL;
    if (!islands)
        return false;
    void **originals = (void **)(islands + count * HS_ISLAND_BYTES);
    bool is_ready = true;
    for (size_t i = 0; i < count && is_ready; i++) {
        originals[i] =
            hs_detour_build(islands + i * HS_ISLAND_BYTES, patches[i].function, patches[i].size, patches[i].hook);
        is_ready = originals[i];
    }
    if (!is_ready || HS_SYSTEM_CALL(mprotect, islands, size, PROT_READ | PROT_EXEC) != 0 ||
        HS_SYSTEM_CALL(mprotect, low, high - low, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) {
        hs_unmap(islands, size);
        return false;
    }
    for (size_t i = 0; i < count; i++) {
        *patches[i].original = originals[i];
        hs_detour_install(patches[i].function, islands + i * HS_ISLAND_BYTES);
    }
    HS_SYSTEM_CALL(mprotect, low, high - low, hs_program_code_protection());
    return true;
}
